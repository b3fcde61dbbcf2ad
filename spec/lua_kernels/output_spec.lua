-- print, assert and error in kernels.
local programs = require "spec.support.programs"
local support = require "spec.support.backends"
local mf = require "moonflow"

support.describe("a kernel", function(device)
  it("prints as plain Lua does, at the next wait, and only so much", function()
    local output, errors = programs.succeed { "luajit", "-e", ([[
      local mf = require "moonflow"
      local ctx = mf.context { device = "%s" }
      local function show(i)
        print("at " .. i, (i + 1) / 3, i > 0, 5LL - i, nil, "a\nb", mf.vec2f(i, 0.1),
          string.format("%%5.2f%%%% %%d", i + 2.5, i - 0.5))
      end
      show(0)
      ctx:parallel_for(1, show)
      ctx:sync()
      print("waited")
      ctx:parallel_for(5000, function(i) print("many", i) end)
      ctx:sync()
      ctx:parallel_for(1, show)
      ctx:finalize()]]):format(device) }
    local line = output:match("^at 0.-\nb.-\n")
    assert.equal(line .. line .. "waited\n", output:sub(1, 2 * #line + 7))
    assert.equal(1024, select(2, output:gsub("many\t%d+\n", "")))
    assert.matches("the rest are dropped", errors)
    assert.equal(line, output:sub(-#line))
  end)

  it("fails with the line and the index, and the other indices run", function()
    local ctx = mf.context { device = device }
    local x, how = ctx:zeros("i32", 3, 4), ctx:scalar("i32")
    local function run(choice)
      how:fill(choice)
      ctx:parallel_for({ 3, 4 }, function(i, j)
        local bad = i == 2 and j == 1
        assert(not (bad and how[0] == 1))
        if bad and how[0] == 2 then
          error("no good")
        end
        x[i][j] = choice
      end)
      ctx:sync()
    end
    support.raises("task_failed", "output_spec.lua:%d+: assertion failed! %(at index 2, 1%)",
      function()
      run(1)
    end)
    support.raises("task_failed", "output_spec.lua:%d+: no good %(at index 2, 1%)", function()
      run(2)
    end)
    assert.equal(2, x:reshape(12):get()[12])
    run(0)
    ctx:finalize()
  end)
end)
