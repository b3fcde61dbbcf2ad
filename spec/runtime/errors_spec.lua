local ffi = require "ffi"
local support = require "spec.support.backends"
local fixtures = require "spec.support.fixtures"
local programs = require "spec.support.programs"
local mf = require "moonflow"

local kernels, raises = fixtures.kernels, support.raises

--- A handle that has been finalized, and that another finalizer brought back.
local function resurrected(make)
  local found
  do
    local proxy, handle = newproxy(true), make()
    getmetatable(proxy).__gc = function() found = handle end
  end
  fixtures.collect()
  return assert(found)
end

--- Every public function, as { object, name, valid arguments... }, on fresh objects.
local function public_calls(ctx)
  local x, flag = ctx:zeros("f64", 2, 2), ctx:scalar("i32")
  local array, place = ffi.new("double[4]"), ctx:current_place()
  local function body() end
  local function one() return 1 end
  local line = ctx:zeros("f64", 2)
  local graph, set, source = ctx:record(body), ctx:streams(1), "__global__ void k() {}"
  local scope, registry = ctx:launchable_scope(), mf.resources()
  local vector, matrix = mf.vec3f(1), mf.mat("f32", 1, 1)(1)
  scope:launch()
  return {
    { mf, "context", { device = "cpu" } }, { mf, "devices" }, { mf, "resources", {} },
    { mf, "kernel", source, "k", {} }, { mf, "module", source, {} }, { mf, "load_module", "", {} },
    { mf.place, "device", "cpu" }, { mf.place, "host" }, { mf.place, "stream", 0 },
    { mf.place, "green", "cpu", 1 }, { mf.module(source), "kernel", "k", nil },
    { registry, "size" }, { registry, "pools", place }, { registry:pools(place).data, "next" },
    { ctx, "sync" }, { ctx, "fence" }, { ctx, "flush" }, { ctx, "poll" }, { ctx, "wait", x },
    { ctx, "cancel" }, { ctx, "await", x }, { ctx, "fd" }, { mf, "scheduler", nil },
    { ctx, "load_graph", "" }, { graph, "save", "", {} },
    { ctx, "stats" }, { ctx, "task_count" }, { ctx, "depth" }, { ctx, "dot" }, { ctx, "token" },
    { ctx, "data", "f64", 1 }, { ctx, "temp", "f64", 1 }, { ctx, "zeros", "f64", 1 },
    { ctx, "from", "f64", { 1 } }, { ctx, "scalar", "i8", 1 }, { ctx, "pinned", "f64", 1 },
    { ctx, "wrap", "f64", array, 4, {} }, { ctx, "load", "" },
    { ctx, "launch", kernels.add, 1, 0, 1, x }, { ctx, "streams", 1 },
    { set, "launch", kernels.add, { 1 }, { { 0, 1, x } } },
    { set, "launch_uniform", kernels.add, 1, 0, 1, x },
    { ctx, "parallel_for", 0, body }, { ctx, "reduce", flag, "sum", 0, function() return 1 end },
    { mf, "box", { 0, 1 } }, { mf, "explain", body }, { mf, "fma", 1, 1, 1 }, { mf, "f32", 1 },
    { mf, "fast", body }, { mf, "exact", body },
    { mf, "atomic_add", { 0 }, 1, 1 }, { mf, "atomic_min", { 0 }, 1, 1 },
    { mf, "atomic_max", { 0 }, 1, 1 }, { mf, "atomic_exchange", { 0 }, 1, 1 },
    { mf, "atomic_cas", { 0 }, 1, 0, 1 }, { mf, "atomic_and", { 0 }, 1, 1 },
    { mf, "atomic_or", { 0 }, 1, 1 }, { mf, "atomic_xor", { 0 }, 1, 1 },
    { mf, "array", "f32", 1 }, { mf, "bitcast", "u32", 1, "f32" },
    { mf, "vec", "f32", 2 }, { mf, "mat", "f32", 1, 1 }, { mf, "struct", { { "a", "u8" } } },
    { mf, "cast", "u8", 1 }, { mf, "rng", 1, 1, 1 }, { mf, "conjugate", mf.complex64() },
    { mf, "dot", vector, vector }, { mf, "cross", vector, vector }, { mf, "length", vector },
    { mf, "normalize", vector }, { mf, "transpose", matrix }, { mf, "determinant", matrix },
    { mf, "inverse", matrix }, { mf, "fmin", vector, 1 }, { mf, "fmax", 1, 2 },
    { mf, "outer", vector, vector }, { mf, "componentwise", function() return 1 end, vector, 2 },
    { ctx, "save", "", {} }, { ctx, "profile", body }, { ctx, "from_dlpack", 0 },
    { x, "to_dlpack" },
    { ctx, "push" }, { ctx, "pop", {} }, { ctx, "discard" }, { ctx, "scope", body },
    { ctx, "pop_prologue" }, { ctx, "pop_prologue_shared" }, { ctx, "pop_epilogue", {} },
    { ctx, "record", body }, { ctx, "launchable_scope", body }, { ctx, "section", "s", body },
    { ctx, "head" }, { ctx, "set_head", nil }, { ctx, "has_head" }, { ctx, "root" },
    { ctx, "parent", ctx:root() }, { ctx, "children", ctx:root() },
    { ctx, "loop", 0, body }, { ctx, "loop_while", flag, body, { max = 1 } },
    { ctx, "loop_until", body, ctx:scalar("i32", 1), { max = 1 } },
    { ctx, "branch", flag, body, body }, { ctx, "host_launch", body, x }, { ctx, "task", x },
    { ctx:task(), "add_deps", x }, { ctx:task(), "named", "t" }, { ctx:task(), "on", place },
    { ctx:task(), "scratch", 1 }, { ctx:task(), "run", body },
    { ctx, "push_affinity", place }, { ctx, "pop_affinity" }, { ctx, "current_affinity" },
    { ctx, "current_place" }, { ctx, "resources" },
    { ctx, "scan", line, "sum", 0, one }, { ctx, "offsets", line, 0, one },
    { ctx, "select", line, flag, 0, function() return true, 1 end },
    { ctx, "sort", line:slice(0, 0), ctx:data("f64", 0), {} }, { ctx, "matmul", x, x, x, {} },
    { ctx, "fft", ctx:data("complex128", 2, 2), x, {} }, { mf, "map", one, x },
    { x, "at", 0 }, { x, "cast", "f32" }, { x, "transpose", 2, 1 }, { x, "eval" }, { x, "sum", 1 },
    { x, "mean", 1 }, { x, "min", 1 }, { x, "max", 1 }, { x, "argmin", 1 }, { x, "argmax", 1 },
    { x, "get", array }, { x, "set", array }, { x, "fill", 1 }, { x, "copy", x },
    { x, "slice", 0, 1 }, { x, "split", 1 }, { x, "view", { 0, 1 } }, { x, "reshape", 4 },
    { x, "read" }, { x, "write" }, { x, "rw" }, { x, "named", "x" }, { x, "touch" },
    { x, "prefetch", place }, { x, "flush" }, { x, "ready" }, { x, "acquire", 0 },
    { x, "release", 0 }, { x, "save", 0 }, { x, "detach" }, { x:slice(0, 1), "read_only" },
    { x:slice(0, 1), "free" },
    { graph, "launch", {} }, { graph, "exec" }, { graph, "graph" }, { graph, "stream" },
    { graph, "valid" }, { graph, "share" }, { graph, "use_count" }, { graph, "dot" },
    { graph, "reset" }, { scope, "launch", {} }, { scope, "exec" }, { scope, "graph" },
    { scope, "stream" }, { scope, "dot" }, { scope, "release" }, { ctx, "finalize" },
  }
end

-- Like Lua's own functions, these ignore extra arguments.
local TAKES_MORE = {
  atomic_add = true, atomic_max = true, atomic_min = true, f32 = true, fma = true,
  atomic_exchange = true, atomic_cas = true, atomic_and = true, atomic_or = true, atomic_xor = true,
  array = true, bitcast = true, cast = true, rng = true, conjugate = true, cross = true,
  length = true, normalize = true, transpose = true, determinant = true, inverse = true,
  outer = true, componentwise = true,
  explain = true, parallel_for = true, reduce = true, scan = true, offsets = true, select = true,
}

--- Values that are wrong in most places. A raw pointer is not among them: nothing can check one.
local function hostile_values(device)
  local other, finalized = mf.context { device = device }, mf.context { device = device }
  local cyclic, freed, reset = {}, other:zeros("f64", 1), other:record(os.clock)
  cyclic[1], cyclic.grid = cyclic, cyclic
  freed:free()
  reset:reset()
  local values = {
    true, "", "\0", "%s/%n", -1, 0.5, 0 / 0, 1 / 0, 2 ^ 63, -1LL, -1ULL, 1i, {}, cyclic,
    { 1, nil, 3 }, { [true] = 1 }, { { {} }, 1 }, setmetatable({}, { __index = error }),
    coroutine.create(print), io.stdout, newproxy(), newproxy(true), ffi.new("char[1]"),
    ffi.typeof("double[64]"), other:zeros("f64", 2, 2), other:token(), other:root(),
    other:token():read(), other:record(os.clock), other:streams(1), finalized:zeros("f64", 2, 2),
    finalized, freed, reset, mf.resources(), kernels.count,
    resurrected(function() return other:zeros("f64", 1) end),
    resurrected(function() return mf.context { device = device } end),
  }
  finalized:finalize()
  return values
end

fixtures.describe("errors", function(device, current)
  local ctx, x
  current(function(context)
    ctx = context
    x = ctx:zeros("f64", 4)
  end)

  it("name the script's own line, through every layer", function()
    for _, statement in ipairs {
      "ctx:launch(add, 4, 4, 1)",
      "ctx:zeros('f65', 1)",
      "ctx:scope(5)",
      "ctx:scope(function() ctx:push() end)",
      "ctx:loop(2, function() x:get() end)",
      "ctx:loop_while(x, print, { most = 1 })",
      "ctx:task(x):on('cpu')",
      "ctx:streams(1):launch(add, { 1 }, { { 'four' } })",
      "ctx:load(5)",
      "mf.kernel('__global__ void k() {}', { define = {} })",
      "assert(select(2, pcall(ctx.data, ctx)):find('^script.lua:2: ')) ctx.sync()",
    } do
      local script = assert(loadstring("local mf, ctx, x, add = ...\n" .. statement, "@script.lua"))
      local _, message = pcall(script, mf, ctx, x, kernels.add)
      assert.matches("^script.lua:2: moonflow: invalid_%l+: ", message)
    end
  end)

  it("name the argument that does not match the kernel's signature", function()
    for pattern, arguments in pairs {
      ["argument 1"] = { 2 ^ 31, 1, x },
      ["argument 2"] = { 4, x, x },
      ["argument 3"] = { 4, 1, ctx:zeros("f32", 4) },
      ["argument 2 .* not a string"] = { 4, "1", x },
      ["3 arguments"] = { 4, 1 },
    } do
      raises("invalid_value", pattern, function() ctx:launch(kernels.add, 4, unpack(arguments)) end)
    end
    assert.same({ 0, 0, 0, 0 }, x:get())
  end)

  it("name the call that waits inside a scope", function()
    ctx:scope(function()
      raises("invalid_state", "wait is not allowed", function() ctx:wait(x) end)
      raises("invalid_state", "get is not allowed", function() x:get() end)
    end)
  end)

  it("refuse launch configurations that make no sense", function()
    for _, config in ipairs {
      -1, {}, { grid = 0 }, { grid = { 1, 1, 1, 1 } }, { grid = 1, threads = 1 },
      { grid = 1, block = 4096 }, { grid = 1, blocks = 1 }, { grid = 1, deps = x },
      { grid = 1, deps = { 1 } }, { grid = 1, place = "cpu" }, { grid = 1, shared = 2 ^ 30 },
    } do
      raises("invalid_value", nil, function() ctx:launch(kernels.add, config, 4, 1, x) end)
    end
  end)

  it("refuse data of another context, or of a finalized one", function()
    local other = mf.context { device = device }
    local foreign = other:zeros("f64", 4)
    for _, use in ipairs {
      function() ctx:launch(kernels.add, 4, 4, 1, foreign) end,
      function() ctx:wait(foreign) end,
      function() ctx:host_launch(print, foreign) end,
      function() ctx:set_head(other:root()) end,
      function() x:copy(foreign) end,
    } do
      raises("invalid_value", "another context", use)
    end
    other:finalize()
    assert.error_matches(function() x:copy(foreign) end, "moonflow: invalid")
  end)

  it("are swept for in every method of contexts, data and graphs, and in the module", function()
    local swept, graph = {}, ctx:record(function() end)
    for _, call in ipairs(public_calls(ctx)) do
      swept[call[1][call[2]]] = true
    end
    for _, owner in ipairs { mf, mf.place, ctx, x, graph } do
      local functions = type(owner) == "table" and owner or debug.getmetatable(owner).methods
      for name, value in pairs(functions) do
        assert(type(value) ~= "function" or swept[value], name .. " is missing from the sweep")
      end
    end
  end)

  it("are named, whatever any function is given", function()
    local hostile = hostile_values(device)
    local victim = mf.context { device = device }
    local function attempt(call, arguments, count)
      local ok, message = pcall(call[1][call[2]], unpack(arguments, 1, count))
      if not ok and not tostring(message):find("errors_spec.lua:%d+: moonflow: [%l_]+: ") then
        error(call[2] .. " gave " .. tostring(message))
      end
      while select(2, pcall(victim.depth, victim)) == 1 do
        victim:discard()
      end
      return ok
    end
    for _, call in ipairs(public_calls(victim)) do
      local is_method = call[1] ~= mf and call[1] ~= mf.place
      local valid = is_method and { call[1], unpack(call, 3) } or { unpack(call, 3) }
      local count = table.maxn(valid)
      for position = 1, count + 1 do
        attempt(call, valid, position - 1)
        local arguments = { unpack(valid, 1, count) }
        for _, value in ipairs(hostile) do
          arguments[position] = value
          attempt(call, arguments, math.max(count, position))
        end
        arguments[position] = io.stdout
        local took_file = attempt(call, arguments, math.max(count, position))
        local takes_more = TAKES_MORE[call[2]] or call[1][call[2]] == mf.dot
        assert(not took_file or position > count and takes_more, call[2] .. " took a file")
      end
    end
    assert.same({ 1, 1, 1, 1 }, x:fill(1):get())
  end)

  it("keep the metatables of handles out of reach", function()
    assert.same({ "moonflow.context", "moonflow.data" }, { getmetatable(ctx), getmetatable(x) })
    assert.is_nil(next(getfenv(ctx.scope)))
    raises("invalid_value", "inside a kernel", function() return x[0] end)
  end)

  it("are all that finalizers can cause in the middle of a call", function()
    local pause, step = collectgarbage("setpause", 0), collectgarbage("setstepmul", 10 ^ 6)
    finally(function()
      collectgarbage("setpause", pause)
      collectgarbage("setstepmul", step)
    end)
    local rows, fired = { { 1LL, 2LL }, { 3LL, 2LL ^ 60 } }, 0
    for _, sabotage in ipairs { "finalize", "free", "discard" } do
      for delay = 0, 24, 3 do
        local victim = mf.context { device = device }
        local d = victim:from("i64", rows)
        local function arm(turns)
          local proxy = newproxy(true)
          getmetatable(proxy).__gc = function()
            if turns > 0 then
              return arm(turns - 1)
            end
            local target = sabotage == "free" and d or victim
            fired = fired + 1
            pcall(target[sabotage], target)
          end
        end
        collectgarbage()
        arm(delay)
        local ok, message = pcall(function()
          d:set(rows):split(2)[2]:get()
          victim:push()
          local config = { grid = 1LL, block = 1, deps = { d:read() } }
          victim:launch(kernels.add_counter, config, d, victim:scalar("f64"))
          victim:host_launch(function() return {} end, d)
          victim:pop { wait = true }
          victim:stats()
        end)
        assert(ok or message:find("moonflow: invalid_state: "), message)
      end
    end
    assert.is_true(fired > 9)
  end)
end)

support.describe("a script that ends", function(device)
  local function run(script)
    local prelude = "local ctx = require('moonflow').context() "
    return programs.run { "luajit", "-e", prelude .. script, device = device }
  end

  it("has its host tasks run, and its open scopes dropped", function()
    assert.same({ 0, "7\t2\n", "" }, { run [[
      local x = ctx:wrap("f64", require("ffi").new("double[2]"), 2):fill(7)
      ctx:host_launch(function(p) print(p[1], #x) end, x)
      ctx:push()
      ctx:host_launch(print)]] })
  end)

  it("hears of a failure that it never waited for", function()
    local _, _, stderr = run [[ctx:host_launch(function() error("no luck") end)]]
    assert.matches("moonflow: task_failed: .*no luck", stderr)
  end)

  it("is warned on stderr by the policy notify, and ended by abort", function()
    local script = [[
      ctx:push()
      ctx:host_launch(error)
      ctx:pop { wait = true, policy = %q }
      print(1)]]
    for policy, expected in pairs { notify = "1\n", abort = "" } do
      local status, output, stderr = run(script:format(policy))
      assert.same({ policy == "notify", expected }, { status == 0, output })
      assert.matches("moonflow: task_failed", stderr)
    end
  end)
end)
