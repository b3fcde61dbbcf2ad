-- A count that is an integer scalar is read on the device.
local fixtures = require "spec.support.fixtures"
local support = require "spec.support.backends"
local mf = require "moonflow"

fixtures.describe("a count on the device", function(device, current)
  local ctx
  current(function(context)
    ctx = context
  end)

  it("runs each index once, though the kernel changes the count, and in a graph's replays",
    function()
    local count, visits = ctx:scalar("i32", 0), ctx:zeros("i32", 1200)
    local graph = ctx:record(function()
      ctx:parallel_for(count, function(i, step)
        visits[i] = visits[i] + step
        mf.atomic_add(count, 0, 1)
      end, 2)
    end)
    for _, length in ipairs { 1000, -5, 3 } do
      count:fill(length)
      graph:launch()
    end
    local found = visits:get()
    for i = 0, 1199 do
      assert.equal(i < 3 and 4 or i < 1000 and 2 or 0, found[i + 1])
    end
    assert.equal(6, count:get())
  end)

  it("reduces as a count on the host does", function()
    for _, case in ipairs { { "sum", "f32" }, { "min", "i8" }, { "max", "i64" },
      { "all", "u8" } } do
      local op, expected, found = case[1], ctx:scalar(case[2]), ctx:scalar(case[2])
      local function term(i)
        if op == "all" then
          return i < 500
        end
        return i - 900
      end
      for _, length in ipairs { 700, 0 } do
        ctx:reduce(expected, op, length, term)
        ctx:reduce(found, op, ctx:scalar("u64", length), term)
        assert.equal(expected:get(), found:get())
      end
    end
  end)

  it("reports the script's index in a failure", function()
    ctx:parallel_for(ctx:scalar("i32", 1000), function(i)
      assert(i ~= 777, "unlucky")
    end)
    support.raises("task_failed", "counted_spec.lua:%d+: unlucky %(at index 777%)", function()
      ctx:sync()
    end)
  end)

  it("names the script's function, and warns of a race", function()
    local strict = mf.context { device = device, warnings = "error" }
    local count, x = strict:scalar("i32", 4), strict:zeros("f32", 4)
    local profile = strict:profile(function()
      strict:parallel_for(count, function(i) x[i] = x[i] + 1 end)
    end)
    assert.matches("counted_spec.lua:%d+", tostring(profile))
    assert.error_matches(function()
      strict:parallel_for(count, function(i) x[0] = x[0] + i end)
    end, "counted_spec.lua:%d+: .*updates would be lost")
    support.raises("compile_error", "counted_spec.lua:%d+: [^:]*not nil", function()
      strict:reduce(count, "sum", count, function() end)
    end)
    strict:finalize()
  end)

  it("must be an integer scalar", function()
    for _, count in ipairs { ctx:scalar("f32", 1), ctx:zeros("i32", 2) } do
      support.raises("invalid_value", "a scalar of an integer type", function()
        ctx:parallel_for(count, function() end)
      end)
    end
  end)
end)
