local mf = require "moonflow"
local cuda_c = require "spec.support.cuda_c"
local fixtures = require "spec.support.fixtures"
local support = require "spec.support.backends"

local list, raises = cuda_c.tabulate, support.raises

-- The maps x -> a * x + b modulo 251, as a * 256 + b. Composing them does not commute.
local COMPOSE = { identity = 256, combine = function(f, g)
  local a, c = math.floor(f / 256), math.floor(g / 256)
  return a * c % 251 * 256 + (f % 256 * c + g % 256) % 251
end }

local function some_map(i)
  return (1 + i % 250) * 256 + i * 7 % 251
end

fixtures.describe("algorithms", function(_, current)
  local ctx
  current(function(context)
    ctx = context
  end)

  describe("reduce", function()
    it("reads a count on the device for positions, vectors and the script's operations", function()
      local count, at, map = ctx:scalar("i32", 0), ctx:scalar("i32"), ctx:scalar("i32")
      local total = ctx:zeros(mf.vec2d)
      local graph = ctx:record(function()
        ctx:reduce(at, "argmax", count, function(i, period) return i % period end, 7000)
        ctx:reduce(total, "sum", count, function(i) return mf.vec2d(1, i) end)
        ctx:reduce(map, COMPOSE, count, some_map)
      end)
      for _, n in ipairs { 20011, 1, 500 } do
        local composed = COMPOSE.identity
        for i = 0, n - 1 do
          composed = COMPOSE.combine(composed, some_map(i))
        end
        count:fill(n)
        graph:launch()
        assert.same({ math.min(n, 7000) - 1, composed }, { at:get(), map:get() })
        assert.is_true(mf.vec2d(n, n * (n - 1) / 2) == total:get())
      end
      ctx:reduce(total:rw(), "sum", count:fill(-3), function() return mf.vec2d(1, 1) end)
      assert.equal(500, total:get().x)
    end)

    it("reports a count on the device that gives no position, or too large a one", function()
      local at = ctx:scalar("u8")
      for n, text in pairs { [0] = "no values", [257] = "cannot hold" } do
        ctx:reduce(at, "argmin", ctx:scalar("i64", n), function(i) return -i end)
        raises("task_failed", text, function() at:get() end)
      end
      raises("invalid_value", "needs a scalar", function()
        ctx:reduce(ctx:data("i32", 2), "sum", at, function(i) return i end)
      end)
    end)

    it("folds the dimensions that out lacks, over a box, and accumulates", function()
      local out = ctx:from("i32", { 100, 200 })
      ctx:reduce(out:rw(), "sum", mf.box({ 1, 3 }, { 0, 3 }, { 2, 4 }), function(i, j, k, scale)
        return scale * i + j * k
      end, 10)
      assert.same({ 175, 335 }, out:get())
    end)

    it("gives the identity for empty rows", function()
      local out = ctx:data("u8", 2)
      ctx:reduce(out, "min", { 2, 0 }, function(i) return i end)
      assert.same({ 255, 255 }, out:get())
    end)

    it("keeps the order of an operation that does not commute", function()
      local out, expected = ctx:scalar("i32"), COMPOSE.identity
      for i = 0, 10006 do
        expected = COMPOSE.combine(expected, some_map(i))
      end
      ctx:reduce(out, COMPOSE, 10007, some_map)
      assert.equal(expected, out:get())
    end)

    it("lets fn read out, as it was before", function()
      local v = ctx:from("f64", { 1, 2, 3 })
      ctx:reduce(v, "sum", { 3, 3 }, function(i, j) return (i + 1) * v[j] end)
      assert.same({ 6, 12, 18 }, v:get())
      ctx:reduce(v:rw(), "sum", { 3, 3 }, function(_, j) return v[j] end)
      assert.same({ 42, 48, 54 }, v:get())
    end)

    it("sums vectors", function()
      local out = ctx:data(mf.vec2f)
      ctx:reduce(out, "sum", 3000, function(i) return mf.vec2f(1, i % 2) end)
      assert.is_true(mf.vec2f(3000, 1500) == out:get())
    end)

    it("finds the first position, in the values' own type, with NaN first", function()
      local out = ctx:scalar("i32")
      for _, case in ipairs {
        { "f32", { 1, 5, -1 / math.huge, 5 }, 1 },
        { "f32", { -1, -1 / math.huge, 0 }, 1 },
        { "f32", { 1 / 0, 0 / 0, 0 / 0 }, 1 },
        { "i64", { 2LL ^ 60, 2LL ^ 60 + 1, 2LL ^ 60 + 1 }, 1 },
      } do
        local x = ctx:from(case[1], case[2])
        ctx:reduce(out, "argmax", #x, function(i) return x[i] end)
        assert.equal(case[3], out:get())
      end
    end)

    it("names what is wrong", function()
      local function one() return 1 end
      raises("invalid_value", "shaped like", function()
        ctx:reduce(ctx:data("f32", 3), "sum", { 2, 3 }, one)
      end)
      raises("invalid_value", "no values", function()
        ctx:reduce(ctx:data("i32"), "argmin", 0, one)
      end)
      raises("invalid_value", "cannot hold", function()
        ctx:reduce(ctx:data("i8"), "argmin", 200, one)
      end)
      raises("invalid_value", "combine and identity", function()
        ctx:reduce(ctx:data("i8"), { combine = one }, 2, one)
      end)
      raises("compile_error", "algorithms_spec.lua", function()
        ctx:reduce(ctx:data("f32", 2), "sum", { 2, 3 }, function() end)
      end)
    end)
  end)

  describe("scan, offsets and select", function()
    it("scan in place, in a device loop, with integers that wrap", function()
      local n = 140001
      local x, expected = ctx:data("i32", n):fill(1), list(n, function() return 1 end)
      ctx:loop(2, function()
        ctx:scan(x, "sum", n, function(i) return x[i] end)
      end)
      for _ = 1, 2 do
        for k = 2, n do
          expected[k] = bit.tobit(expected[k] + expected[k - 1])
        end
      end
      assert.same(expected, x:get())
    end)

    it("are right when fn reads elements of out other than its own", function()
      local n, count = 9000, ctx:scalar("i32")
      local x = ctx:data("i32", n + 1):fill(2)
      ctx:offsets(x, n, function(i) return x[i] end)
      assert.same(list(n + 1, function(i) return 2 * i end), x:get())
      local reversed = mf.map(function(value) return x[n - value / 2] end, x)
      ctx:select(x, count, n + 1, function(i) return true, reversed[i] end)
      assert.same(list(n + 1, function(i) return 2 * (n - i) end), x:get())
      ctx:loop(1, function()
        ctx:scan(x, "max", n + 1, function(i, from) return from[n - i] end, x:reshape(n + 1))
      end)
      assert.same(list(n + 1, function(i) return 2 * i end), x:get())
    end)

    it("scan by an operation that does not commute", function()
      local out, state = ctx:data("i32", 5000), COMPOSE.identity
      ctx:scan(out, COMPOSE, #out, some_map)
      assert.same(list(#out, function(i)
        state = COMPOSE.combine(state, some_map(i))
        return state
      end), out:get())
    end)

    it("give offsets from 0 to the total", function()
      local out = ctx:data("i32", 5):fill(-1)
      for n, expected in pairs { [0] = { 0 }, [4] = { 0, 1, 3, 6, 10 } } do
        ctx:offsets(out, n, function(i) return i + 1 end)
        assert.same(expected, out:slice(0, n + 1):get())
      end
      raises("out_of_bounds", "needs 6", function() ctx:offsets(out, 5, function()
        return 1 end)
      end)
    end)

    it("select in order, leave the rest, and report an out that is too small", function()
      local out, count = ctx:data("i32", 3001):fill(-1), ctx:scalar("i32", 9)
      local function run(n)
        ctx:select(out, count, n, function(i) return i % 3 == 0, i end)
        return count:get()
      end
      assert.equal(0, run(0))
      assert.equal(3000, run(9000))
      assert.same(list(3001, function(i) return i < 3000 and 3 * i or -1 end), out:get())
      raises("out_of_bounds", "out", function() run(9006) end)
    end)
  end)

  describe("sort", function()
    it("is stable both ways, with equal zeros and NaN greatest, and replays in a graph", function()
      local keys, values = ctx:data("f32", 7), ctx:data("i32", 7)
      for descending, expected in pairs { [false] = { 7, 2, 4, 3, 6, 1, 5 },
        [true] = { 1, 5, 3, 6, 2, 4, 7 } } do
        local graph = ctx:record(function()
          keys:set { 0 / 0, 0, 2, -1 / math.huge, -(0 / 0), 2, -3 }
          values:set { 1, 2, 3, 4, 5, 6, 7 }
          ctx:sort(keys, values, { descending = descending })
        end)
        graph:launch()
        graph:launch()
        assert.same(expected, values:get())
      end
    end)

    it("orders many keys, and carries values of any type", function()
      local n = 50021
      local keys = ctx:from("u16", list(n, function(i) return i * 7919 % n end))
      local values = ctx:from(mf.vec3f, list(n, function(i) return mf.vec3f(i * 7919 % n, 0,
        1) end))
      ctx:sort(keys, values)
      assert.same(list(n, function(i) return i end), keys:get())
      assert.is_true(mf.vec3f(n - 2, 0, 1) == values:at(n - 2):get())
    end)

    it("refuses what it cannot sort, and changes nothing", function()
      local keys = ctx:from("f32", { 2, 1 })
      raises("invalid_value", "overlap", function() ctx:sort(keys, keys) end)
      raises("invalid_value", "2 keys, but 3", function() ctx:sort(keys, ctx:zeros("f32", 3)) end)
      raises("invalid_value", "read%-only", function()
        ctx:sort(keys, ctx:zeros("f32", 2):read_only())
      end)
      raises("invalid_value", "unknown option", function() ctx:sort(keys, { reverse = true }) end)
      assert.same({ 2, 1 }, keys:get())
    end)
  end)

  describe("matmul", function()
    it("takes tiles, transposes, vectors and batches in each type", function()
      for _, name in ipairs { "f32", "f64", "bf16", "f16" } do
        local a, c = ctx:from(name, { { 1, 2, 3 }, { 4, 5, 6 } }), ctx:data(name, 2, 2):fill(1)
        ctx:matmul(c, a, a:transpose(), { alpha = 2, beta = -1 })
        assert.same({ { 27, 63 }, { 63, 153 } }, c:get())
        if name == "f32" then
          ctx:matmul(c:at(1), a:view({ 0, 2 }, { 1, 2 }), a:at(0):slice(0, 2))
          assert.same({ { 27, 63 }, { 8, 17 } }, c:get())
          local batch = ctx:data(name, 2, 1, 2)
          ctx:matmul(batch, a:reshape(2, 1, 3), a:transpose())
          assert.same({ { { 14, 32 } }, { { 32, 77 } } }, batch:get())
        end
      end
    end)

    it("may write an operand, in a loop of a graph", function()
      local step, power = ctx:from("f64", { { 1, 1 }, { 1, 0 } }), ctx:from("f64", { { 1, 0 },
        { 0, 1 } })
      local graph = ctx:record(function()
        ctx:loop(20, function() ctx:matmul(power, power, step) end)
      end)
      graph:launch()
      graph:launch()
      assert.equal(102334155, power:get()[1][2])
    end)

    it("keeps every bit of f32 under exact arithmetic", function()
      local a, c = ctx:data("f32", 256, 256):fill(1 + 2 ^ -12), ctx:data("f32", 256, 256)
      ctx:matmul(c, a, ctx:data("f32", 256, 256):fill(1))
      assert.equal(256 + 2 ^ -4, c:at(7):at(9):get())
    end)

    it("names shapes and types that do not fit", function()
      local a = ctx:zeros("f32", 2, 3)
      raises("invalid_value", "cannot multiply", function() ctx:matmul(a, a, a) end)
      raises("invalid_value", "{2, 2}, not {2, 3}", function() ctx:matmul(a, a, a:transpose()) end)
      raises("invalid_value", "one type", function() ctx:matmul(a, a, ctx:zeros("f64", 3, 3)) end)
    end)
  end)

  describe("fft", function()
    it("has NumPy's signs and scaling, in place and in a graph", function()
      local z = ctx:data(mf.complex128, 4)
      ctx:fft(z, ctx:from("f64", { 0, 1, 0, 0 }))
      assert.is_true(mf.complex128(0, -1) == z:at(1):get())
      ctx:record(function() ctx:fft(z, z, { inverse = true }) end):launch()
      assert.is_true(mf.complex128(1, 0) == z:at(1):get())
    end)

    it("goes to half a spectrum and back, over one to four dimensions, and keeps its input",
      function()
      local values = list(120, function(i) return i * i % 17 end)
      local x, back = ctx:from("f64", values):reshape(2, 3, 4, 5), ctx:data("f64", 2, 3, 4, 5)
      local spectrum = ctx:data(mf.complex128, 2, 3, 4, 3)
      for dimensions, count in ipairs { 5, 20, 60, 120 } do
        ctx:fft(spectrum, x, { dimensions = dimensions })
        ctx:fft(back, spectrum, { dimensions = dimensions, inverse = true })
        local sum = 0
        for k, value in ipairs(back:reshape(120):get()) do
          assert.near(values[k], value, 1e-12)
          sum = sum + (k <= count and values[k] or 0)
        end
        assert.near(sum, spectrum:reshape(72):at(0):get().re, 1e-11)
      end
    end)

    it("names shapes that do not fit", function()
      raises("invalid_value", "cannot have the shape", function()
        ctx:fft(ctx:data(mf.complex64, 4), ctx:zeros("f32", 8))
      end)
      raises("invalid_value", "2 dimensions", function()
        ctx:fft(ctx:data(mf.complex64, 8), ctx:zeros("f32", 8), { dimensions = 2 })
      end)
    end)
  end)

  it("name the script's index in a failure", function()
    local out, count = ctx:zeros("f32", 5000), ctx:scalar("i32")
    local function checked(i, j)
      assert(i ~= 2 or j ~= 4000, "unlucky")
      return i
    end
    ctx:reduce(out:slice(0, 3), "sum", { 3, 5000 }, checked)
    raises("task_failed", "at index 2, 4000%)", function() ctx:sync() end)
    ctx:scan(out, "sum", 5000, checked, 4000)
    raises("task_failed", "at index 2%)", function() ctx:sync() end)
    ctx:select(out, count, 5000, function(i) return i == 4500, i < 9 and i or nil end)
    raises("task_failed", "a value after true .at index 4500%)", function() ctx:sync() end)
  end)

  it("let the fn of select return nothing for what it drops, but not that of scan", function()
    local out, count = ctx:zeros("i32", 2), ctx:scalar("i32")
    ctx:select(out, count, 4, function(i)
      if i > 1 then return true, i end
    end)
    assert.same({ 2, { 2, 3 } }, { count:get(), out:get() })
    raises("compile_error", "returns nothing here, and must return a number", function()
      ctx:scan(out, "sum", 2, function() end)
    end)
    raises("compile_error", "a scan needs a number, not nil", function()
      ctx:scan(out, "sum", 2, function() return nil end)
    end)
  end)

  it("select nothing when a captured flag rules everything out", function()
    local count, enabled = ctx:scalar("i32"), false
    local Pair = mf.struct { { "a", "i32" }, { "b", "f32" } }
    for _, element in ipairs { "i32", "f16", mf.vec2f, Pair } do
      local x, out = ctx:zeros(element, 4), ctx:zeros(element, 4)
      ctx:select(out, count:fill(9), 4, function(i) return enabled, x[i] end)
      assert.equal(0, count:get())
    end
  end)

  it("select values as a store converts them", function()
    local out, count = ctx:data("u8", 3), ctx:scalar("i32")
    ctx:select(out, count, 3, function(i) return true, i > 0 end)
    assert.same({ 0, 1, 1 }, out:get())
    ctx:select(out, count, 3, function(i) return true, 200.7 * i end)
    assert.same({ 0, 200, 145 }, out:get())
  end)

  it("refuse to update data that has no value", function()
    local a, z = ctx:zeros("f32", 2, 2), ctx:data(mf.complex64, 2)
    raises("invalid_value", "read before any write", function()
      ctx:matmul(ctx:data("f32", 2, 2), a, a, { beta = 1 })
    end)
    raises("invalid_value", "read before any write", function() ctx:fft(z, z) end)
  end)
end)
