-- Folding, unrolling, and what mf.explain shows of each stage.
local fixtures = require "spec.support.fixtures"
local mf = require "moonflow"

fixtures.describe("the compiler", function(_, current)
  local ctx, cube, y
  current(function(context)
    ctx = context
    cube, y = ctx:zeros("f64", 2, 3, 5), ctx:zeros("f64", 1)
  end)

  it("unrolls a loop whose counter must be a constant, with its breaks and inner loops", function()
    local weights = { 1, 10, 100, 1000 }
    local function weigh()
      local sum = 0
      for k = 0, 2 do
        sum = sum + cube.shape[k + 1] * weights[k + 1]
        for j = k + 1, #weights do
          if weights[j] > 100 then
            break
          end
          sum = sum + weights[j] / 1024
        end
      end
      return sum
    end
    for _ = 1, 2 do
      ctx:parallel_for(1, function(i) y[i] = weigh() end)
      assert.same({ weigh() }, y:get())
      table.insert(weights, 2, 7)
    end
  end)

  it("folds constants, and keeps a loop that needs none", function()
    local _, _, stages = mf.explain(function(i)
      for k = 1, 9 do
        y[i] = y[i] + k * math.floor(math.max(2.5, 1) * 3)
      end
    end)
    assert.matches("mul %(v%d+, 7.0%)", stages.specialise)
    assert.matches("unrolled for", stages.map)
  end)

  it("shows every stage", function()
    local x, at = ctx:zeros("f32", 100), ctx:zeros("i32", 100)
    local function kernel(i)
      local sum = 0
      for k = 0, #x - 1 do
        sum = sum + x[at[k]]
      end
      y[i] = sum
    end
    local _, _, stages = mf.explain(kernel)
    assert.matches("\n *for L%d+ ", stages.read)
    assert.matches("f64 = load at", stages.specialise)
    assert.matches("i32 = load at.*probe.*report", stages.narrow)
    assert.matches("shared for", stages.map)
    assert.matches("shared unordered for", select(3, mf.explain(mf.fast(kernel))).map)
  end)
end)

describe("the verifier", function()
  local path = package.path
  local ir, verify

  setup(function()
    package.path = "lua/?.lua;" .. path
    ir, verify = require "moonflow.compiler.ir", require "moonflow.compiler.verify"
  end)

  teardown(function()
    package.path = path
  end)

  -- A branch that computes a sum, and then what `finish` adds.
  local function check(finish)
    local program, sum = ir.new("script:1", 100), nil
    local one = program:constant(1, "i32")
    local choice = program:construct { op = "if", program:constant(true) }
    for _ = 1, 2 do
      program:nest(choice, function()
        sum = program:add { op = "add", type = "i32", one, one }
        ir.link(program:add { op = "exit" }, choice)
      end)
    end
    finish(program, one, sum, choice)
    program:add { op = "return" }
    return select(2, pcall(verify, program, true))
  end

  it("accepts a valid program, and names what is wrong with another", function()
    assert.is_nil(check(function() end))
    assert.matches("cannot see an operand", check(function(program, one, sum)
      program:add { op = "add", type = "i32", one, sum }
    end))
    assert.matches("mixes types", check(function(program, one)
      program:add { op = "add", type = "i32", one, program:constant(1, "f64") }
    end))
    assert.matches("does not fit its phis", check(function(program, _, _, choice)
      program:phi(choice, { type = "i32" })
    end))
    assert.matches("is not last", check(function(program) program:add { op = "return" } end))
  end)
end)
