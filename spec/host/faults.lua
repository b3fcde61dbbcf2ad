-- The trials of faults.c, as scripts. Each may raise at any step, and checks what it reads.
local ffi = require "ffi"
local mf = require "moonflow"

jit.off() -- so that the steps are the same each time

local scale = mf.kernel "__global__ void scale(int *x, int by) { x[threadIdx.x] *= by; }"

local trials = {}

function trials.data(ctx)
  local array = ffi.new("int[4]", 1, 2, 3, 4)
  local x, y = ctx:wrap("i32", array, 4):named("x"), ctx:from("i32", { 4, 3, 2, 1 })
  local halves = y:split(2)
  ctx:section("halves", function()
    ctx:streams(2):launch(scale, { 2, 2 }, { { halves[1], 2 }, { halves[2], 3 } })
  end)
  assert(table.concat(ctx:pinned("i32", 4):copy(y):get(), " ") == "8 6 6 3")
  ctx:launch(scale, 4, x, 5)
  x:detach()
  assert(array[3] == 20)
end

function trials.kernels(ctx)
  local x, total = ctx:zeros("f64", 100), ctx:scalar("f64")
  local graph = ctx:record(function()
    local t = ctx:temp("f64", 100)
    ctx:parallel_for(100, function(i) t[i] = i end)
    ctx:parallel_for(100, function(i) x[i] = x[i] + t[i] end)
    ctx:reduce(total, "sum", 100, function(i) return x[i] end)
  end)
  graph:launch()
  graph:launch()
  assert(graph:dot():find("}%s*$") and total:get() == 9900)
  ctx:reduce(total, "max", 100, function(i) return x[i] end)
  assert(total:get() == 198)
end

function trials.control(ctx)
  local x = ctx:scalar("f64", 1)
  local passes = ctx:loop_while(function() return x[0] < 100 end, function()
    ctx:loop(2, function()
      ctx:parallel_for(1, function() x[0] = 2 * x[0] end)
    end)
  end)
  ctx:branch(passes, function() x:fill(-1) end)
  assert(passes:get() == 4 and x:get() == -1)
end

function trials.tasks(ctx)
  local x = ctx:scalar("i32", 1)
  local function step()
    ctx:host_launch(function(p) p[0] = p[0] + 1 end, x)
    ctx:launch(scale, 1, x, 2)
  end
  step()
  coroutine.wrap(function() ctx:loop(2, step) end)()
  ctx:task(x:read()):scratch(8):run(function() end)
  assert(x:get() == 22)
end

local function check_named(step, ok, message)
  assert(ok or message:find "not enough memory" or message:find "moonflow: out_of_memory: "
    or message:find "moonflow: device_error: .*injected", ("step %d: %s"):format(step, message))
end

--- Gives whether the trial had that many steps.
local function fail_step(trial, fail_after, step)
  local ctx
  local ok, message = pcall(function()
    fail_after(step)
    ctx = mf.context()
    trial(ctx)
  end)
  local left = fail_after(0)
  check_named(step, ok, message)
  assert(ok or left == 0)
  if ctx then
    assert(ctx:depth() == 0, message)
    check_named(step, pcall(ctx.sync, ctx))
    trial(ctx)
    ctx:finalize()
  end
  collectgarbage()
  return left == 0
end

return function(fail_after, stride)
  for name, trial in pairs(trials) do
    -- This context keeps the generated kernels, which would otherwise be compiled in each round.
    local keeper = mf.context()
    trial(keeper)
    trial(keeper)
    local step = 1
    while fail_step(trial, fail_after, step) do
      step = step + stride
    end
    assert(step > 20)
    print(("%s: %d steps"):format(name, step))
    keeper:finalize()
  end
end
