local fixtures = require "spec.support.fixtures"
local mf = require "moonflow"

fixtures.describe("a swap of variables that hold data", function(device, current)
  local ctx, a, b, c, warnings
  current(function(context)
    ctx, warnings = context, {}
    a, b, c = ctx:scalar("f64"), ctx:scalar("f64"), ctx:scalar("f64")
    mf.on_warning = function(text) warnings[#warnings + 1] = text end
  end)
  after_each(function() mf.on_warning = nil end)

  local function step()
    b:copy(a)
    a, b = b, a
  end

  it("gets one warning, at the line of the loop", function()
    local line = debug.getinfo(1, "l").currentline + 2
    for _ = 1, 3 do
      ctx:loop(4, function() a, b = b, a end)
    end
    assert.equal(1, #warnings)
    assert.matches("swaps_spec.lua:" .. line .. ": moonflow: warning: .*two steps", warnings[1])
  end)

  it("is found in each kind of loop and in either arm of a branch", function()
    ctx:loop_while(c, step, { max = 2 })
    ctx:loop_until(step, c, { max = 2 })
    ctx:branch(c, step)
    ctx:branch(c, function() end, step)
    assert.equal(4, #warnings)
    assert.matches("whichever arm", warnings[4])
  end)

  it("is found in a helper, in a table, and among three variables", function()
    local grid = { buffers = { a, b } }
    ctx:loop(4, function() step() end)
    ctx:loop(4, function() grid.buffers[1], grid.buffers[2] = grid.buffers[2], grid.buffers[1] end)
    ctx:loop(4, function() a, b, c = b, c, a end)
    assert.equal(3, #warnings)
  end)

  it("gets none where it is undone, or the body runs once", function()
    ctx:loop(4, function()
      step()
      step()
    end)
    ctx:loop(1, step)
    ctx:scope(step)
    local ping, pong = ctx:record(step), ctx:record(step)
    ping:launch()
    pong:launch()
    assert.same({}, warnings)
  end)

  it("is not taken for an assignment of new data, or for a second name", function()
    ctx:loop(4, function() a = ctx:scalar("f64", 1):copy(b) end)
    ctx:loop(4, function() c = b:copy(a) end)
    assert.same({}, warnings)
  end)

  it("discards the loop where warnings are errors", function()
    local strict = mf.context { device = device, warnings = "error" }
    local from, to = strict:scalar("f64", 1), strict:scalar("f64", 2)
    local ok, message = pcall(strict.loop, strict, 4, function()
      to:copy(from)
      from, to = to, from
    end)
    assert.is_false(ok)
    assert.matches("swaps variables", message)
    assert.same({ 0, 2 }, { strict:depth(), from:get() })
    strict:finalize()
  end)
end)
