-- ctx:cancel(). Work for a GPU ends by itself within seconds, and a flag shows if it got there.
local emulator = require "spec.support.emulator"
local ffi = require "ffi"
local nvrtc = require "spec.support.nvrtc"
local states = require "spec.support.states"
local fixtures = require "spec.support.fixtures"
local support = require "spec.support.backends"
local mf = require "moonflow"

ffi.cdef 'int cancel_usleep(unsigned) __asm__("usleep");'

fixtures.describe("a cancel", function(device, current)
  local ctx, count
  local LONG = device == "cpu" and 2 ^ 50 or 2 ^ 21

  local function step()
    ctx:parallel_for(1, function() count[0] = count[0] + 1 end)
  end

  local function raises_once(wait)
    support.raises("cancelled", "unspecified", wait)
    ctx:sync()
  end

  current(function(context)
    ctx = context
    count = ctx:scalar("f64", 0)
    ctx:sync()
  end)

  it("is raised once, by the next wait of any kind", function()
    for _, wait in ipairs { ctx.sync, ctx.poll, function() count:get() end } do
      ctx:cancel()
      ctx:cancel()
      raises_once(function() wait(ctx) end)
    end
    assert.equal(0, count:get())
  end)

  it("drops host tasks, and the work that waits for them", function()
    local ran = false
    step()
    ctx:flush()
    ctx:host_launch(function() ran = true end, count)
    step()
    ctx:cancel()
    raises_once(function() ctx:sync() end)
    assert.is_false(ran)
    assert.equal(1, count:get())
  end)

  it("ends a device loop, and spares one that is submitted after it", function()
    local later = ctx:scalar("f64", 0)
    ctx:loop(LONG, step)
    ffi.C.cancel_usleep(3000)
    ctx:cancel()
    ctx:loop(1000, function()
      ctx:parallel_for(1, function() later[0] = later[0] + 1 end)
    end)
    raises_once(function() ctx:sync() end)
    assert.is_true(count:get() < LONG)
    assert.equal(1000, later:get())
  end)

  it("ends nested loops with conditions in a graph, which can be launched again", function()
    local most = ctx:scalar("f64", LONG / 2)
    local function goes_on() return count[0] < most[0] end
    local graph = ctx:record(function()
      ctx:loop_while(goes_on, function() ctx:loop_while(goes_on, step) end)
    end)
    graph:launch()
    ffi.C.cancel_usleep(3000)
    ctx:cancel()
    raises_once(function() count:get() end)
    assert.is_true(count:get() < LONG / 2)
    count:fill(0)
    most:fill(100)
    graph:launch()
    assert.equal(100, count:get())
  end)

  it("ends a loop that the host drives", function()
    local calls = 0
    ctx:loop(LONG, function()
      ctx:host_launch(function() calls = calls + 1 end, count)
    end)
    while calls == 0 do
      ctx:poll()
    end
    local before = calls
    ctx:cancel()
    raises_once(function() ctx:sync() end)
    assert.equal(before, calls)
  end)

  it("takes the place of the failures of its work, but of no later one", function()
    local at, x = ctx:scalar("i32", 9), ctx:zeros("i32", 4)
    local function stray() x[at[0]] = 1 end
    ctx:sync()
    ctx:parallel_for(1, stray)
    ctx:cancel()
    raises_once(function() ctx:sync() end)
    ctx:cancel()
    ctx:parallel_for(1, stray)
    support.raises("cancelled", nil, function() ctx:sync() end)
    support.raises("out_of_bounds", nil, function() ctx:sync() end)
  end)

  it("is also raised to another coroutine whose loop it has ended", function()
    local other = ctx:scalar("f64", 0)
    local request = coroutine.wrap(function()
      ctx:loop(LONG, step)
      coroutine.yield()
      support.raises("cancelled", nil, function() count:get() end)
    end)
    request()
    ctx:cancel()
    support.raises("cancelled", nil, function() other:get() end)
    request()
    ctx:sync()
  end)

  it("leaves another context's loop running", function()
    local other = mf.context { device = device }
    other:cancel()
    ctx:loop(5000, step)
    other:cancel()
    assert.equal(5000, count:get())
    support.raises("cancelled", nil, function() other:finalize() end)
  end)
end)

-- Runs in a restricted state. The runaway must be cut short, and later kernels must run whole.
local RUNAWAY = [[
  local ctx = mf.context { device = %q }
  local ended, runaway = ctx:scalar("i32", 0), require("spec.support.runaways")[%d]
  runaway.submit(ctx, ended, function(count) return ctx.device:find "^cuda" and count or %s end)
  ctx:flush()
  local since = os.clock()
  while os.clock() < since + 0.02 do end
  ctx:cancel()
  local ok, message = pcall(ctx.sync, ctx)
  assert(not ok and message:find "moonflow: cancelled: ", message)
  assert(ended:get() == 0, runaway.name .. " ran to its end")
  local x = ctx:data("i32", 5000):fill(2)
  ctx:reduce(ended, "sum", #x, function(i) return x[i] end)
  assert(ended:get() == 10000)]]

local function script_of(device, number)
  return RUNAWAY:format(device, number, "count > 2 ^ 30 and 2 ^ 51 or 2 ^ 40")
end

local function restricted_state()
  local state = states.new()
  states.run(state, ("package.path, package.loaded.moonflow = %q, mf"):format(package.path))
  states.restrict(state)
  return state
end

support.describe("a cancel in a restricted state ends", function(device)
  local state
  setup(function() state = restricted_state() end)
  teardown(function() states.C.lua_close(state) end)

  for number, runaway in ipairs(require "spec.support.runaways") do
    it(runaway.name, function()
      states.run(state, script_of(device, number))
    end)
  end
end)

describe("a cancel ends the GPU's form of restricted kernels", function()
  local sources

  it("on the emulator", function()
    local lines = { ([[
      local states = require "spec.support.states"
      local state = states.new()
      states.run(state, %q)
      states.restrict(state)]]):format(
        ("package.path, package.loaded.moonflow = %q, mf"):format(package.path)) }
    for number in ipairs(require "spec.support.runaways") do
      lines[#lines + 1] = ("states.run(state, %q)"):format(script_of("cpu", number))
    end
    sources = select(2, emulator.run(table.concat(lines, "\n")))
  end)

  local declare = nvrtc.present and it or pending
  declare("which NVRTC compiles", function()
    local layouts, chosen = {}, {}
    for _, source in ipairs(sources) do
      local layout = source:match "layout = (%d+)" .. source:match "spans = (%d)"
      if not layouts[layout] then
        layouts[layout] = true
        chosen[#chosen + 1] = source
      end
    end
    assert.is_true(layouts["20"] and layouts["30"] and layouts["61"])
    nvrtc.assert_compiles(chosen)
  end)
end)
