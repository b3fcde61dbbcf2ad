-- g:save and ctx:load_graph. spec/host/saved.c fuzzes the loader and tries the C interface.
local ffi = require "ffi"
local lfs = require "lfs"
local mf = require "moonflow"
local mutate = require "spec.support.mutate"
local programs = require "spec.support.programs"
local stand_in = require "spec.support.stand_in_driver"
local support = require "spec.support.backends"

local raises = support.raises
local RUN = programs.build .. "/examples/run_saved"
local VERSION_1 = { cpu = "spec/files/saved/version1-cpu.mfg",
  cuda = "spec/files/saved/version1-cuda.mfg" }

local folder, path

setup(function()
  folder = programs.new_folder()
  path = folder .. "/graph.mfg"
end)

teardown(function()
  programs.remove(folder)
end)

-- A script that gets `path` in `arg[1]`, and has no C++ compiler and an empty disk cache.
local function without_compiler(device, script, file)
  return { "CXX=none", "XDG_CACHE_HOME=" .. folder .. "/empty", "luajit",
    programs.write(folder .. "/script.lua", script), file, device = device }
end

local function assert_nothing_was_compiled()
  assert.is_nil(lfs.attributes(folder .. "/empty"))
end

support.describe("a saved graph", function(device)
  local ctx, other

  before_each(function()
    ctx, other = mf.context { device = device }, mf.context { device = device }
  end)

  after_each(function()
    ctx:finalize()
    other:finalize()
  end)

  local function reload(graph, named, context)
    graph:save(path, named)
    return (context or other):load_graph(path)
  end

  local function doubler(x)
    return ctx:record(function()
      ctx:parallel_for(#x, function(i) x[i] = 2 * x[i] end)
    end)
  end

  -- Fused kernels, reductions, temps that share memory, a tile, and loops and branches in a loop.
  local function record_solver()
    local n = 150000
    local x, total = ctx:data("f64", n), ctx:data("f64")
    ctx:parallel_for(n, function(i) x[i] = math.sin(i) end)
    local rounds, odd = ctx:scalar("i32", 0), ctx:scalar("i32", 0)
    local graph = ctx:record(function()
      ctx:loop(40, function()
        local a, b, c = ctx:temp("f64", n), ctx:temp("f64", n), ctx:temp("f64", 300, 500)
        ctx:parallel_for(n, function(i) a[i] = x[n - 1 - i] / 3 end)
        ctx:parallel_for(n, function(i) b[i] = a[n - 1 - i] + x[i] end)
        c:copy(b)
        c:view({ 10, 200 }, { 7, 300 }):fill(0.5)
        x:copy(c)
        ctx:reduce(total, "sum", n, function(i) return x[i] end)
        ctx:branch(odd, function()
          ctx:loop_until(function()
            ctx:parallel_for(1, function() rounds[0] = rounds[0] + 1 end)
          end, function() return rounds[0] % 5 == 0 end)
          odd:fill(0)
        end, function() odd:fill(1) end)
      end)
    end)
    return graph, { x = x, total = total, rounds = rounds }
  end

  local function assert_same_values(expected, actual)
    for name, data in pairs(expected) do
      assert.same(data:get(), actual[name]:get(), name)
    end
  end

  it("gives the bits of the graph that was saved, launch after launch", function()
    local graph, named = record_solver()
    local loaded, data = reload(graph, named)
    assert.equal(0, other:stats().kernel_launches)
    for launches = 1, 2 do
      graph:launch()
      loaded:launch()
      assert_same_values(named, data)
      assert.equal(100 * launches, data.rounds:get())
    end
    local saved, now = ctx:stats(), other:stats()
    assert.equal(0, now.fused_tasks)
    assert.is_true(saved.fused_tasks > 0)
    assert.is_true(now.bytes_peak < saved.bytes_peak + 8 * #data.x) -- not one more temp
    assert.equal(saved.overlapped_edges > 0, now.overlapped_edges > 0)
  end)

  it("runs under check and without the passes, and can be saved again", function()
    local graph, named = record_solver()
    graph:save(path, named)
    graph:launch()
    for _, options in ipairs { { check = true }, { optimize = false } } do
      options.device = device
      local context = mf.context(options)
      local loaded, data = context:load_graph(path)
      loaded:launch()
      assert_same_values(named, data)
      context:finalize()
    end
    local loaded, data = other:load_graph(path)
    loaded, data = reload(loaded, data)
    loaded:launch()
    assert_same_values(named, data)
  end)

  it("holds data of several parts, and finds damage in any of them", function()
    local x, wrong = ctx:data(mf.vec3f, 1e6 + 7), other:scalar("i32")
    ctx:parallel_for(#x, function(i) x[i] = mf.vec3f(i, 1, -i) end)
    ctx:record(function() end):save(path, { x = x })
    local y = select(2, other:load_graph(path)).x
    other:reduce(wrong, "sum", #y, function(i) return y[i] == mf.vec3f(i, 1, -i) and 0 or 1 end)
    assert.same({ #x, 0 }, { #y, wrong:get() })
    local bytes = programs.read(path)
    for _, at in ipairs { #bytes - 100, #bytes - 6e6, #bytes - 11e6 } do
      programs.write(path, bytes:sub(1, at - 4) .. "oops" .. bytes:sub(at + 1))
      raises("invalid_value", "a checksum is wrong", function() other:load_graph(path) end)
    end
  end)

  it("with a loop node is refused under `host_loops`", function()
    local large = ctx:data("u8", 2 ^ 23) -- so that the loop is not one kernel
    ctx:record(function() ctx:loop(1000, function() large:fill(0) end) end):save(path)
    local guarded = mf.context { device = device, host_loops = true }
    raises("unsupported", "host_loops", function() guarded:load_graph(path) end)
    guarded:finalize()
  end)

  it("keeps the order of random tasks on tiles and temps", function()
    programs.succeed { "MOONFLOW_CPU_SEED=1", "luajit", "spec/files/saved/random.lua", path,
      40 * mutate.scale, device = device }
  end)

  it("joins scopes and loops, beside the script's own kernels", function()
    local x = ctx:from("i32", { 1, 2, 3 })
    local loaded, data = reload(doubler(x), { x = x })
    local y = data.x
    other:loop(3, function()
      loaded:launch()
      other:parallel_for(3, function(i) y[i] = y[i] + 1 end)
    end)
    assert.same({ 15, 23, 31 }, y:get())
    assert.same({ 1, 2, 3 }, x:get())
    local rows = other:profile(function() loaded:launch() end)
    assert.matches("saved_graphs_spec.lua:%d+", rows[1].where)
    assert.matches("digraph", loaded:dot())
  end)

  it("keeps data that was freed or wrapped, or set in the graph", function()
    local weights, out = ctx:from("f32", { 1, 2, 3 }), ctx:data("f32", 3)
    local wrapped = ctx:wrap("f32", ffi.new("float[3]", { 10, 20, 30 }), 3)
    local graph = ctx:record(function()
      out:set { 100, 200, 300 }
      ctx:parallel_for(3, function(i) out[i] = out[i] + weights[i] + wrapped[i] end)
    end)
    weights:free()
    local loaded, data = reload(graph, { out = out })
    loaded:launch()
    assert.same({ 111, 222, 333 }, data.out:get())
  end)

  it("stores what a launch reads, and not what it overwrites", function()
    local input, output, unset = ctx:zeros("u8", 5e6), ctx:zeros("u8", 5e6), ctx:data("u8", 5e6)
    input:slice(5e6 - 1, 1):fill(9)
    local loaded, data = reload(ctx:record(function()
      ctx:parallel_for(#input, function(i) output[i] = input[i] + unset[i] end)
    end), { output = output, unset = unset })
    assert.near(5.4e6, lfs.attributes(path, "size"), 0.4e6)
    raises("invalid_value", "'output' is read before any write", function() data.output:get() end)
    raises("invalid_value", "'unset' is read before any write", function() loaded:launch() end)
    data.unset:fill(1)
    loaded:launch()
    assert.same({ 1, 10 }, data.output:slice(5e6 - 2, 2):get())
  end)

  it("names views, tokens and data that it does not use, of every kind of type", function()
    local Cell = mf.struct { { "z", mf.complex128 }, { "v", mf.vec("u8", 3) }, { "h", "bf16" } }
    local grid = ctx:from("i16", { { 1, 2, 3 }, { 4, 5, 6 } })
    local named = { grid = grid, corner = grid:view({ 0, 2 }, { 1, 2 }), row = grid:at(1),
      cells = ctx:zeros(Cell, 2), turn = ctx:scalar(mf.mat("f32", 2, 2)),
      none = ctx:data("f32", 0, 4) }
    named.fixed, named.token = ctx:from("u8", { 1, 2 }):read_only(), ctx:token()
    local _, data = reload(ctx:record(function() end), named)
    for name, original in pairs(named) do
      assert.same({ original.type, original.shape }, { data[name].type, data[name].shape })
    end
    named.token = nil
    assert_same_values(named, data)
    data.corner:fill(0)
    assert.same({ 4, 0, 0 }, data.row:get())
    raises("invalid_value", "read%-only", function() data.fixed:fill(0) end)
  end)

  it("fills, sets, copies and gets its data with no compiler", function()
    local Wide = mf.vec("u8", 3)
    ctx:record(function() end):save(path, { box = ctx:data("i16", 3, 4, 5, 6),
      wide = ctx:data(Wide, 4, 4), long = ctx:data("f64", 1e5), one = ctx:data("f32") })
    programs.succeed(without_compiler(device, [[
      local mf = require "moonflow"
      local ctx = mf.context()
      local _, data = ctx:load_graph(arg[1])
      local box, wide, long = data.box, data.wide, data.long
      local flat = box:reshape(360)
      local numbers = {}
      for k = 1, 360 do numbers[k] = k - 1 end
      flat:set(numbers)
      local tile = box:view({ 1, 2 }, { 1, 2 }, { 2, 3 }, { 3, 2 })
      assert(tile:get()[2][1][3][2] == 2 * 120 + 30 + 4 * 6 + 4)
      box:view({ 0, 2 }, { 2, 2 }, { 0, 3 }, { 0, 2 }):copy(tile)
      assert(box:get()[2][3][3][2] == 2 * 120 + 30 + 4 * 6 + 4)
      tile:fill(-1)
      local filled = 0
      for _, value in ipairs(flat:get()) do filled = filled + (value == -1 and 1 or 0) end
      assert(filled == 24 and box:get()[3][3][5][5] == -1)
      ctx:scope(function() tile:set { unpack(numbers, 1, 24) } end)
      assert(box:get()[3][3][5][5] == 23 and box:get()[2][2][3][5] == 1)
      wide:fill(wide.type(1, 2, 3)):view({ 1, 2 }, { 1, 2 }):fill(wide.type(4, 5, 6))
      assert(wide:get()[3][3] == wide.type(4, 5, 6) and wide:get()[3][4] == wide.type(1, 2, 3))
      long:fill(0.5):slice(0, 2):set { 7, 8 }
      long:slice(1, 99999):copy(long:slice(0, 99999))
      assert(long:get()[3] == 8 and long:get()[1e5] == 0.5)
      assert(data.one:set(2.5):get() == 2.5)
    ]], path))
    assert_nothing_was_compiled()
  end)

  it("carries CUDA C with its variables, structs and shared memory", function()
    local module = mf.module [[
      __constant__ int scale; __device__ int calls;
      struct alignas(16) Offset { char unused; int by; };
      __global__ void count(char step) { calls += step; }
      __global__ void flip(Offset offset, int *x, const int *none) {
        extern __shared__ int kept[];
        kept[threadIdx.x] = x[threadIdx.x];
        __syncthreads();
        x[threadIdx.x] = scale * kept[3 - threadIdx.x] + offset.by + calls + !!none;
      }]]
    local x, calls = ctx:from("i32", { 1, 2, 3, 4 }), module:variable(ctx, "calls", "i32")
    module:variable(ctx, "scale", "i32"):set(10)
    calls:set(5)
    local offset = ffi.new("struct __attribute__((aligned(16))) { char unused; int by; }", 0, 100)
    local function record(pointer)
      return ctx:record(function()
        ctx:launch(module:kernel "count", 1, 1)
        ctx:launch(module:kernel "flip", { grid = 1, block = 4, shared = 16 }, offset, x, pointer)
      end)
    end
    local first, data = reload(record(ffi.cast("int *", 0)), { x = x, calls = calls })
    local _, untouched = other:load_graph(path)
    first:launch()
    assert.same({ 146, 136, 126, 116 }, data.x:get())
    assert.same({ 6, 5, 5 }, { data.calls:get(), untouched.calls:get(), calls:get() })
    raises("unsupported", "'flip' takes a raw pointer", function()
      record(ffi.cast("int *", 256)):save(path)
    end)
  end)

  it("reports a failed check with its line, and that ends its loop", function()
    local x, at = ctx:zeros("i32", 4), ctx:scalar("i32", 4)
    local loaded, data = reload(ctx:record(function()
      ctx:loop_while(at, function()
        ctx:parallel_for(1, function() x[at[0]] = 1 end)
      end)
    end), { at = at })
    loaded:launch()
    raises("out_of_bounds", "saved_graphs_spec.lua:%d+: x: index 4 is outside", function()
      other:sync()
    end)
    data.at:set(3)
    loaded:launch()
    other:cancel()
    raises("cancelled", nil, function() other:sync() end)
  end)

  it("refuses host and library tasks by name, and leaves no file", function()
    os.remove(path)
    local x = ctx:zeros("f64", 2, 2)
    for name, body in pairs {
      ["host task"] = function() ctx:loop(100, function() ctx:host_launch(print, x) end) end,
      mine = function() ctx:task(x):named("mine"):run(function() end) end,
      matmul = function() ctx:matmul(x, x, x) end,
    } do
      raises("unsupported", "the task '" .. name .. "'.- is a host task or a library task",
        function() ctx:record(body):save(path) end)
    end
    local driven = mf.context { device = device, host_loops = true }
    raises("unsupported", "driven by the host", function()
      local flag = driven:scalar("i32", 0)
      driven:record(function() driven:loop_while(flag, function() flag:fill(0) end) end):save(path)
    end)
    driven:finalize()
    assert.is_nil(lfs.attributes(path))
  end)

  it("names what is wrong with a call", function()
    local x, freed = ctx:from("i32", { 1, 2, 3 }), ctx:data("i32", 1)
    local graph = doubler(x)
    freed:free()
    raises("invalid_value", "the path must be", function() graph:save() end)
    raises("invalid_value", "path is empty", function() graph:save("") end)
    raises("invalid_value", "named data must be a table", function() graph:save(path, x) end)
    raises("invalid_value", "a name must be", function() graph:save(path, { x }) end)
    raises("invalid_value", "y must be data", function() graph:save(path, { y = 1 }) end)
    raises("invalid_state", "'y': .* is freed", function() graph:save(path, { y = freed }) end)
    raises("invalid_value", "another context", function()
      graph:save(path, { y = other:token() })
    end)
    raises("io_error", "missing/a: No such file", function() graph:save(folder .. "/missing/a") end)
    raises("io_error", "not a regular file", function() graph:save(folder) end)
    raises("io_error", "not a regular file", function() ctx:load_graph(folder) end)
    raises("io_error", "missing: No such file", function() ctx:load_graph(folder .. "/missing") end)
    ctx:scope(function()
      raises("invalid_state", "open scope", function() graph:save(path) end)
      raises("invalid_state", "open scope", function() ctx:load_graph(path) end)
    end)
    graph:reset()
    raises("invalid_state", "released", function() graph:save(path) end)
  end)

  it("replaces a file whole or not at all, through a link and with its permissions", function()
    local place = programs.new_folder()
    local file, link = programs.write(place .. "/file", "old"), place .. "/link"
    assert(lfs.link(file, link, true))
    programs.succeed { "chmod", "640", file }
    local x = ctx:from("i32", { 1, 2, 3 })
    local graph = doubler(x)
    ctx:parallel_for(1, function() x[x[2]] = 0 end)
    raises("out_of_bounds", nil, function() graph:save(link) end)
    assert.equal("old", programs.read(file))
    graph:save(link)
    assert.same({ "file", "link" }, programs.list(place))
    assert.equal("rw-r-----", lfs.attributes(file, "permissions"))
    other:load_graph(file):launch()
    programs.remove(place)
  end)

  it("lets a C program with no Lua and no compiler solve the CG example, to the bit", function()
    local expected = programs.succeed { "luajit", "-e", [[
      package.path = "examples/?.lua;" .. package.path
      require("common.system").report = function(_, x, iterations)
        io.write("iterations: ", iterations, "\nx:")
        for _, value in ipairs(x:get()) do io.write((" %.17g"):format(value)) end
      end]], "examples/cg.lua", "--save=" .. path, device = device }
    local function run(...)
      return (programs.succeed { "CXX=none", "XDG_CACHE_HOME=" .. folder .. "/empty",
        "LD_DEBUG=files", "LD_DEBUG_OUTPUT=" .. folder .. "/libraries", RUN, path, device = device,
        ... })
    end
    local output = run("iterations", "x")
    assert.matches("\nready: [%d.]+ ms after the driver's start", output)
    assert.is_true(expected .. "\n" == output:match("\n(iterations: .*)"))
    assert.matches("\niterations: 0\n", run("goal=1e300", "iterations"))
    assert_nothing_was_compiled()
    local libraries = programs.read(folder .. "/" .. programs.list(folder, "^libraries")[1])
    assert.matches("libmoonflow", libraries)
    assert.is_nil(libraries:match("libnvrtc") or libraries:match("luajit"))
  end)

  it("of version 1 still runs", function()
    if device == "cpu" and jit.arch ~= "x64" then
      pending("needs an x86-64 CPU")
    elseif device == "cuda" and mf.devices()[1].capability < 80 then
      pending("needs compute capability 8.0")
    end
    local output = programs.succeed(without_compiler(device, [[
      local ctx = require("moonflow").context()
      local graph, data = ctx:load_graph(arg[1])
      graph:launch()
      print(data.steps:get(), table.concat(data.grid:reshape(12):get(), " "))
      print(data.pairs:get()[2].at.y, data.pairs.type.size, data.middle:fill(0):get()[2][2])
      for _, wrong in ipairs { 4, 7 } do
        data.pick:set { wrong }
        graph:launch()
        print((select(2, pcall(ctx.sync, ctx)):match("moonflow: (.*)")))
      end
    ]], VERSION_1[device]))
    assert.equal(table.concat({ "picked\t3",
      device == "cpu" and "4\t11 3 2 1 5 0 0 8 9 0 0 12" or "4\t1 2 3 4 5 0 0 8 9 0 0 12",
      "2\t16\t0",
      "out_of_bounds: version1.lua:28: dimension 2 of grid: index 4 is outside [0, 4)",
      "task_failed: version1.lua:27: seven (at index 0)", "" }, "\n"), output)
    assert_nothing_was_compiled()
  end)
end)

describe("a saved graph's file", function()
  local ctx, whole

  setup(function()
    ctx = mf.context { device = "cpu" }
    ctx:record(function() end):save(path, { x = ctx:from("u8", { 1, 2, 3 }) })
    whole = programs.read(path)
  end)

  teardown(function()
    ctx:finalize()
  end)

  local function refuses(code, pattern, bytes)
    raises(code, "graph.mfg: .*" .. pattern, function()
      ctx:load_graph(programs.write(path, bytes))
    end)
  end

  local function with_byte(position, byte)
    return whole:sub(1, position - 1) .. string.char(byte) .. whole:sub(position + 1)
  end

  it("is refused by name if it is damaged, or of another kind or a later version", function()
    refuses("invalid_value", "not a saved graph", "")
    refuses("invalid_value", "not a saved graph", "\147NUMPY\1\0")
    refuses("invalid_value", "unpack it first", "\31\139\8\0")
    refuses("invalid_value", "text mode", (whole:gsub("\n", "\r\n")))
    refuses("invalid_value", "cut short", whole:sub(1, -2))
    refuses("invalid_value", "bytes after its end", whole .. "\n")
    for _, position in ipairs { 30, math.floor(#whole / 2), #whole - 9, #whole } do
      refuses("invalid_value", "checksum is wrong", with_byte(position, 255 - whole:byte(position)))
    end
    refuses("unsupported", "format 2 .* later release", with_byte(9, 2))
    refuses("unsupported", "kernel interface 2, .* later release", with_byte(13, 2))
    refuses("unsupported", "saved on a cuda device .* cpu:0", programs.read(VERSION_1.cuda))
  end)

  it("is not written past the process's limit on file size", function()
    local _, _, errors = programs.run { "sh", "-c", 'ulimit -f 512; exec "$@"', "sh", "luajit",
      "-e", ([[local ctx = require("moonflow").context()
        local x = ctx:wrap("u8", require("ffi").new("uint8_t[?]", 1e6), 1e6)
        ctx:record(function() end):save(%q, { x = x })]]):format(programs.write(path, "old")),
      device = "cpu" }
    assert.matches("io_error: .*File too large", errors)
    assert.equal("old", programs.read(path))
    assert.same({}, programs.list(folder, "%.tmp$"))
  end)

  it("names the instructions that this CPU lacks", function()
    if jit.arch ~= "x64" or programs.read("/proc/cpuinfo"):find(" xop ") then
      pending("needs an x86-64 CPU without XOP")
    end
    programs.succeed { "CXX=" .. (os.getenv("CXX") or "c++") .. " -march=bdver1", "luajit", "-e",
      ('require("moonflow").context():record(function() end):save(%q)'):format(path),
      device = "cpu" }
    raises("unsupported", "lacks instructions that the code has:.* xop", function()
      ctx:load_graph(path)
    end)
  end)

  local function on_gpu(capability, script)
    if not stand_in.present then
      pending(stand_in.ABSENT)
    end
    return select(2, programs.run { "LD_LIBRARY_PATH=" .. stand_in.folder, "LOADS=1",
      "CAPABILITY=" .. capability, "luajit", "-e", 'local ctx = require("moonflow").context() '
      .. script:format(path), device = "cuda" })
  end

  it("gives each GPU the best code that it can run", function()
    assert.same({ "loaded a cubin\n", "" }, { on_gpu(90, "ctx:record(function() end):save(%q)") })
    assert.equal("loaded a cubin\n", (on_gpu(90, "ctx:load_graph(%q)")))
    assert.equal("loaded PTX for sm_90\n", (on_gpu(120, "ctx:load_graph(%q)")))
    assert.matches("^loaded PTX for sm_[67]%d\n$", (on_gpu(86, "ctx:load_graph(%q)")))
    assert.matches("unsupported: .*%(compute capability 5.2%) cannot run code for compute_[67]%d",
      (select(2, on_gpu(52, "ctx:load_graph(%q)"))))
  end)

  it("runs a loop with separate kernels on a GPU that cannot run it as one", function()
    local saved, problem = on_gpu(90, [[
      local x, sum = ctx:data("f32", 4000), ctx:data("f32")
      ctx:record(function()
        x:fill(1)
        ctx:loop_until(function()
          ctx:parallel_for(#x, function(i) x[i] = x[i] + 1 end)
          ctx:reduce(sum, "sum", #x, function(i) return x[i] end)
        end, function() return sum[0] > 1e5 end, { max = 1000 })
      end):save(%q)]])
    assert.same({ "loaded a cubin\n", "" }, { saved:match("^[^\n]*\n"), problem })
    local with_clusters = on_gpu(90, "ctx:load_graph(%q):launch()")
    assert.matches("a node of 16 blocks", with_clusters)
    assert.is_nil(with_clusters:match("conditional"))
    assert.matches("a conditional node", (on_gpu(86, "ctx:load_graph(%q):launch()")))
  end)
end)
