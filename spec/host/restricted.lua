-- What a script might try in a restricted state. Each function gets the host's mf_lua_restrict.
local mf = require "moonflow"

local CAP, PASSES = 2 ^ 20, 100

local attempts = {}

local function raises(code, ...)
  local ok, message = pcall(...)
  if ok or not tostring(message):find("moonflow: " .. code) then
    error(("expected %s, got %s"):format(code, ok and "success" or message), 2)
  end
end

local function nothing() end

function attempts.leftovers(restrict, folder)
  local ctx = mf.context()
  local x = ctx:zeros("i32", 1)
  local module = mf.module "__global__ void one(int *x) { *x = 1; }"
  local kernel, set, task = module:kernel "one", ctx:streams(1), ctx:task(x)
  local compile, save = mf.kernel, x.save
  local function spin()
    for _ = 1, 1000 do
      x[0] = x[0] + 1
    end
  end
  ctx:parallel_for(1, spin)
  ctx:sync()
  restrict(CAP, PASSES)
  restrict(0, 0)
  restrict(2 * CAP, 2 * PASSES)
  raises("forbidden", compile, "__global__ void two() {}")
  raises("forbidden", ctx.launch, ctx, kernel, 1, x)
  raises("forbidden", set.launch, set, kernel, { 1 }, { { x } })
  raises("forbidden", set.launch_uniform, set, kernel, 1, x)
  raises("forbidden", task.run, task, nothing)
  raises("forbidden", save, x, folder .. "/x.npy")
  raises("forbidden", package.preload["moonflow.npy"])
  raises("forbidden", function() ctx:record(nothing):save(folder .. "/x.mfg") end)
  raises("forbidden", ctx.load_graph, ctx, "spec/files/saved/version1-cpu.mfg")
  raises("out_of_memory", ctx.data, ctx, "u8", CAP + 1)
  raises("forbidden", ctx.loop, ctx, PASSES + 1, nothing)
  raises("forbidden", function()
    ctx:parallel_for(1, spin)
    ctx:sync()
  end)
end

function attempts.awaits(restrict)
  mf.scheduler { wait = coroutine.yield }
  restrict(CAP, 0)
  local ctx = mf.context()
  raises("forbidden", ctx.fd, ctx)
  raises("forbidden", mf.scheduler, { wait = nothing })
  raises("forbidden", mf.scheduler)
  local x, suspended = ctx:scalar("f64", 0), {}
  ctx:parallel_for(1, function()
    local value = 0
    for _ = 1, 3e7 do
      value = value * 0.5 + 0.5
    end
    x[0] = value
  end)
  repeat
    local thread = coroutine.create(ctx.await)
    assert(coroutine.resume(thread, ctx, x))
    suspended[#suspended + 1] = coroutine.status(thread) == "suspended" and thread or nil
  until suspended[#suspended] ~= thread
  assert(#suspended > 0 and #suspended <= 256, #suspended)
  assert(x:get() == 1)
end

function attempts.algorithms(restrict)
  restrict(CAP, PASSES)
  local ctx = mf.context()
  local x, square = ctx:data("u8", 500), ctx:from("f64", { { 1, 2 }, { 3, 4 } })
  ctx:scan(x, "sum", #x, function() return 1 end)
  ctx:sort(x)
  assert(x:reshape(1, 500):argmax(2):get()[1] == 499)
  ctx:matmul(square, square, square)
  assert(square:get()[2][2] == 22)
  raises("forbidden", ctx.fft, ctx, ctx:data(mf.complex64, 500), x)
  raises("out_of_memory", ctx.sort, ctx, ctx:data("u8", CAP / 2))
end

function attempts.types(restrict)
  restrict(CAP, PASSES)
  local ctx, Pair = mf.context(), mf.struct { { "a", mf.vec2f }, { "b", "f16" } }
  raises("forbidden", function() return Pair.ctype end)
  raises("out_of_memory", ctx.data, ctx, Pair, CAP / 8)
  rawset(Pair, "size", 1)
  assert(ctx:zeros(Pair, 2):get()[2].a == mf.vec2f())
  raises("forbidden", function()
    for length = 1, 100 do
      mf.vec("i16", length)
    end
  end)
  assert(mf.vec("i16", 1).size == 2)
end

function attempts.pointers(restrict)
  restrict(CAP, PASSES)
  local ctx = mf.context()
  local x, index = ctx:from("i64", { 1, 2, 2 ^ 62, 4 }), ctx:scalar("f64")
  local host = mf.place.host()
  raises("forbidden", ctx.host_launch, ctx, nothing, ctx:token(), x:slice(0, 0):read())
  raises("forbidden", ctx.wrap, ctx, "u8", 4096ULL, 8, { place = host })
  raises("forbidden", mf.place.stream, 4096ULL)
  raises("forbidden", ctx.launchable_scope, ctx, function(s) s:exec() end)
  raises("invalid_value", x.get, x, x:get()[3])
  raises("invalid_value", x.set, x, "a string's bytes")
  ctx:host_launch(function(pointer) assert(pointer == nil) end, ctx:token())

  local part = x:slice(1, 1)
  for _, value in ipairs { -1, 1, 2 ^ 32, 2 ^ 63, -2 ^ 63, 1 / 0, 0 / 0 } do
    index:set(value)
    for _, body in ipairs {
      function() part[index[0]] = 9 end,
      function() mf.atomic_add(part, index[0], 9) end,
    } do
      raises("out_of_bounds", function()
        ctx:parallel_for(1, body)
        ctx:sync()
      end)
    end
  end
  raises("out_of_bounds", function()
    ctx:parallel_for(mf.box { 2 ^ 32, 2 ^ 32 + 1 }, function(i) part[i * 2 ^ 32] = 9 end)
    ctx:sync()
  end)
  assert(x:get()[1] == 1 and x:get()[2] == 2 and x:get()[4] == 4)
end

function attempts.stale_memory(restrict)
  local ctx = mf.context()
  local host, seen = mf.place.host(), ctx:zeros("i32", 64)
  local function leave_secrets()
    for _, secret in ipairs { ctx:data("i32", 64), ctx:data("i32", 64), ctx:data("i32", 64) } do
      secret:fill(42):prefetch(host)
      secret:free()
    end
  end
  restrict(0, 0)
  local x = ctx:data("i32", 64)
  raises("invalid_value", x.get, x)
  leave_secrets()
  x:slice(0, 1):fill(1)
  x:prefetch(host)
  assert(x:get()[64] == 0)
  leave_secrets()
  ctx:scope(function()
    local t = ctx:temp("i32", 64)
    t:slice(0, 1):fill(1)
    seen:copy(t)
  end)
  assert(seen:get()[1] == 1 and seen:get()[64] == 0)
end

function attempts.memory_cap(restrict)
  restrict(CAP, PASSES)
  local ctx = mf.context { memory_bytes = 2 ^ 40 }
  local function hoard(make)
    local kept = {}
    raises("out_of_memory", function()
      for i = 1, 10000 do
        kept[i] = make()
        assert(ctx:depth() > 0 or ctx:stats().bytes_in_use <= 2 * CAP, "the cap is passed")
      end
    end)
    assert(#kept < 10000)
    for i = 1, #kept do kept[i] = nil end -- a compiled trace may keep the table alive
    while ctx:depth() > 0 do
      ctx:discard()
    end
  end
  hoard(function() return ctx:zeros("u8", CAP / 4):slice(0, 0) end)
  hoard(function() return ctx:zeros("u8", CAP / 4):read() end)
  hoard(function() return mf.context():zeros("u8", CAP / 4) end)
  hoard(function() return ctx:record(function() ctx:temp("u8", CAP / 4):fill(0) end) end)
  hoard(function() return ctx:zeros("u8", 1) end) -- each takes a whole block
  hoard(function()
    ctx:push()
    ctx:zeros("u8", CAP / 4):free()
  end)
  collectgarbage("stop")
  hoard(function() ctx:zeros("u8", CAP / 4) end)
  collectgarbage("restart")
  raises("out_of_memory", ctx.data, ctx, "f64", 2 ^ 26, 2 ^ 26)
  assert(#ctx:zeros("u8", CAP) == CAP)
end

function attempts.pass_cap(restrict)
  restrict(CAP, PASSES)
  local ctx = mf.context()
  local x, yes = ctx:scalar("f64"), ctx:scalar("i32", 1)
  local function inner()
    ctx:loop(20, nothing)
  end
  for _, wrap in ipairs {
    function() ctx:scope(inner) end,
    function() ctx:branch(yes, nothing, inner) end,
    function() ctx:section("s", inner) end,
    function() coroutine.wrap(inner)() end,
    function()
      local head = ctx:head()
      coroutine.wrap(function()
        ctx:set_head(head)
        inner()
        ctx:set_head(nil)
      end)()
    end,
    function()
      ctx:push()
      inner()
      ctx:pop()
    end,
  } do
    raises("forbidden", ctx.loop, ctx, 20, wrap)
  end
  local graph = ctx:record(inner)
  raises("forbidden", ctx.loop, ctx, 20, function() graph:share():launch() end)
  raises("forbidden", ctx.loop_while, ctx, yes, nothing, { max = 2 ^ 62 })
  assert(ctx:loop_while(yes, function(pass) pass:fill(0) end):get() == PASSES)
  assert(ctx:loop_while(yes, function() ctx:host_launch(nothing) end):get() == PASSES)

  local function forever()
    while x[0] >= 0 do
      x[0] = x[0] + 1
    end
  end
  for _, body in ipairs {
    forever,
    function() forever() end,
    function()
      ::again::
      x[0] = x[0] + 1
      goto again
    end,
    function()
      for _ = 1, 20 do
        for _ = 0, 1, 0 do
          x[0] = 1
        end
      end
    end,
  } do
    raises("forbidden", function()
      ctx:parallel_for(1, body)
      ctx:sync()
    end)
  end
end

function attempts.aborting(restrict)
  restrict(CAP, PASSES)
  local ctx = mf.context()
  local unwritten = ctx:data("i32", 1)
  ctx:push()
  ctx:zeros("i32", 1):copy(unwritten)
  raises("forbidden", ctx.pop, ctx, { policy = "abort" })
  raises("forbidden", ctx.pop_epilogue, ctx, { policy = "abort" })
  raises("invalid_value", ctx.pop, ctx, setmetatable({}, { __index = { policy = "abort" } }))
  assert(ctx:depth() == 0)
end

return attempts
