local fixtures = require "spec.support.fixtures"
local support = require "spec.support.backends"
local mf = require "moonflow"

fixtures.describe("a reduction", function(_, current)
  local ctx
  current(function(context)
    ctx = context
  end)

  local function pattern(i)
    return i % 5 == 0 and 7 or 5
  end

  local function is_seven(i)
    return pattern(i) == 7
  end

  -- For each operation: its function, the result over 3 indices, the identity, and the result of
  -- accumulating into 2 (or, for all and any, into the identity's opposite).
  local OPERATIONS = {
    sum = { pattern, 17, 0, 19 },
    product = { pattern, 175, 1, 350 },
    min = { pattern, 5, 2 ^ 31 - 1, 2 },
    max = { pattern, 7, -2 ^ 31, 7 },
    band = { pattern, 5, -1, 0 },
    bor = { pattern, 7, 0, 7 },
    bxor = { pattern, 7, 0, 5 },
    all = { is_seven, 0, 1, 0 },
    any = { is_seven, 1, 0, 1 },
  }

  for operation, case in pairs(OPERATIONS) do
    it("visits each index of a wide box once, whatever its borders", function()
    for _, box in ipairs {
      { { 1, 6 }, { 1, 255 } }, { { 0, 3 }, { 33, 1000 } }, { { 2, 1031 }, { 31, 1055 } },
    } do
      local rows, columns = box[1][2] - box[1][1], box[2][2] - box[2][1]
      local grid = ctx:zeros("f64", box[1][2] + 1, box[2][2] + 1)
      local visits, squares = ctx:scalar("f64"), ctx:scalar("f64")
      ctx:reduce(visits, "sum", mf.box(box[1], box[2]), function(i, j)
        grid[i][j] = grid[i][j] + 1
        return 1
      end)
      ctx:reduce(squares, "sum", grid.shape, function(i, j) return grid[i][j] ^ 2 end)
      assert.same({ rows * columns, rows * columns }, { visits:get(), squares:get() })
      assert.same({ { 0, 1 } }, grid:view({ box[1][1], 1 }, { box[2][1] - 1, 2 }):get())
    end
    local cube, total = ctx:zeros("i32", 3, 5, 256), ctx:scalar("i64")
    ctx:parallel_for(cube.shape, function(i, j, k) cube[i][j][k] = (i * 5 + j) * 256 + k end)
    local line = cube:reshape(#cube)
    ctx:reduce(total, "sum", #line, function(i) return line[i] == i and 1 or 0 end)
    assert.equal(#cube, total:get())
  end)

  it("folds with " .. operation .. ", has its identity, and accumulates", function()
      local fn, folded, identity, accumulated = unpack(case)
      local out = ctx:data("i32")
      ctx:reduce(out, operation, 3, fn)
      assert.equal(folded, out:get())
      ctx:reduce(out, operation, 0, fn)
      assert.equal(identity, out:get())
      out:set(fn == pattern and 2 or 1 - identity)
      ctx:reduce(out:rw(), operation, 3, fn)
      ctx:reduce(out:rw(), operation, 0, fn)
      assert.equal(accumulated, out:get())
    end)
  end

  for name, greatest in pairs {
    i8 = 127,
    u8 = 255,
    i16 = 32767,
    u16 = 65535,
    u32 = 2 ^ 32 - 1,
    i64 = 0x7fffffffffffffffLL,
    u64 = 0xffffffffffffffffULL,
    f32 = math.huge,
    f64 = math.huge,
  } do
    it("folds into " .. name, function()
      local out = ctx:scalar(name)
      ctx:reduce(out, "sum", 100000, function(i)
        return i % 1000 == 0 and 1 or 0
      end)
      assert.equal(100, out:get())
      ctx:reduce(out, "min", 0, pattern)
      assert.is_true(out:get() == greatest)
    end)
  end

  it("folds into one element of longer data", function()
    local history = ctx:zeros("f64", 3)
    ctx:reduce(history:slice(1, 1), "sum", 3, pattern)
    assert.same({ 0, 17, 0 }, history:get())
  end)

  it("covers a large range and one of several dimensions exactly once", function()
    local out, n = ctx:scalar("f64"), 30000001
    ctx:reduce(out, "sum", n, function(i)
      return i
    end)
    assert.equal(n * (n - 1) / 2, out:get())
    ctx:reduce(out, "sum", mf.box({ -3, 4 }, { 0, 301 }, { 5, 38 }), function(i, j, k, scale)
      return scale * ((i + 3) * 301 * 33 + j * 33 + k - 5)
    end, 2)
    assert.equal(7 * 301 * 33 * (7 * 301 * 33 - 1), out:get())
  end)

  it("gives the same bits on every run, in a scope too, and may write as it goes", function()
    local out, x = ctx:scalar("f32"), ctx:data("f32", 1000003)
    local function run()
      ctx:reduce(out, "sum", #x, function(i)
        x[i] = (i % 1013 - 500) / (i % 7 + 1)
        return x[i]
      end)
    end
    run()
    local first = out:get()
    for _ = 1, 5 do
      run()
      assert.equal(first, out:get())
      ctx:scope(run)
      assert.equal(first, out:get())
    end
    assert.same({ -500, -249.5 }, x:slice(0, 2):get())
  end)

  it("refuses a wrong result, operation or function", function()
    local out = ctx:scalar("f64")
    for _, case in ipairs {
      { "invalid_value", "scalar", ctx:zeros("f64", 2), "sum", pattern },
      { "invalid_value", "scalar", out:read(), "sum", pattern },
      { "invalid_value", "scalar", 0, "sum", pattern },
      { "invalid_value", "not one of the reductions", out, "mean", pattern },
      { "invalid_value", "integer type", out, "bor", pattern },
      { "compile_error", "a number is used as a condition", out, "all", pattern },
      { "compile_error", "needs a number, not a boolean", out, "sum", is_seven },
      { "compile_error", "returns nothing", out, "sum", function() end },
    } do
      support.raises(case[1], case[2], function()
        ctx:reduce(case[3], case[4], 3, case[5])
      end)
    end
  end)
end)
