-- The shapes that kernels/driver_cpu.cuh gives loops, so that they can be vectorised.
local ffi = require "ffi"
local cuda_c = require "spec.support.cuda_c"
local support = require "spec.support.backends"
local mf = require "moonflow"

local list = cuda_c.tabulate

support.describe("a vectorised kernel", function(device)
  local ctx

  before_each(function() ctx = mf.context { device = device, math = "fast" } end)
  after_each(function() ctx:finalize() end)

  -- Checks the first launch, and one of kernels whose sizes are constants.
  local function relaunch(submit, check)
    local graph = ctx:record(submit)
    for _ = 1, 4 do
      graph:launch()
      check()
    end
    ctx:profile(function() graph:launch() end)
    check()
  end

  it("runs each index of a long row once, its ends included", function()
    local n, m, launches = 7, 301, 0
    local a, b = ctx:data("i32", n, m), ctx:zeros("i32", n, m)
    a:set(ffi.new("int[?]", n * m, list(n * m, function(k) return k end)))
    relaunch(function()
      ctx:parallel_for(a.shape, function(i, j) b[i][j] = b[i][j] + a[(i + 1) % n][(j - 2) % m] end)
    end, function()
      local got = ffi.new("int[?]", n * m)
      b:get(got)
      launches = launches + 1
      for k = 0, n * m - 1 do
        assert(got[k] == launches * ((math.floor(k / m) + 1) % n * m + (k - 2) % m), k)
      end
    end)
  end)

  it("runs each index of a transposed box once", function()
    local layers, n, m = 300, 37, 19
    local a, b = ctx:data("i32", layers, m, n), ctx:zeros("i32", layers, n, m)
    local values = ffi.new("int[?]", #a, list(#a, function(k) return k + 1 end))
    a:set(values)
    ctx:parallel_for(mf.box({ 0, layers }, { 2, n }, { 1, m }), function(l, i, j)
      b[l][i][j] = b[l][i][j] + a[l][j][i]
    end)
    local got = ffi.new("int[?]", #b)
    b:get(got)
    for k = 0, #b - 1 do
      local l, i, j = math.floor(k / (n * m)), math.floor(k / m) % n, k % m
      assert(got[k] == (i >= 2 and j >= 1 and values[(l * m + j) * n + i] or 0), k)
    end
  end)

  it("gives a sum the same bits once it is fused and specialised", function()
    local n, first = 10007, nil
    local x, y = ctx:from("f32", list(n, math.sin)), ctx:data("f32", n)
    local total, expected = ctx:scalar("f32"), 0
    for k = 0, n - 1 do
      expected = expected + math.exp(math.sin(k))
    end
    relaunch(function()
      ctx:parallel_for(n, function(i) y[i] = math.exp(x[i]) end)
      ctx:reduce(total, "sum", n, function(i) return y[i] end)
    end, function()
      first = first or total:get()
      assert.equal(first, total:get())
    end)
    assert.near(expected, first, 1e-5 * expected)
  end)
end)

describe("fast exp and log on the CPU", function()
  it("are within three units of the last place, and keep the special values", function()
    local ctx = mf.context { device = "cpu", math = "fast" }
    local inputs = { 0, -1, 1, math.huge, -math.huge, 0 / 0, 2 ^ -149, 3e38, 88.7, 89, -103, -105 }
    for k = 1, 4000 do
      inputs[#inputs + 1] = k % 2 == 0 and 100 * math.sin(k) or 1.7 ^ (160 * math.sin(k) ^ 5)
    end
    local x, a, b = ctx:from("f32", inputs), ctx:data("f32", #inputs), ctx:data("f32", #inputs)
    ctx:parallel_for(#x, function(i) a[i], b[i] = math.exp(x[i]), math.log(x[i]) end)
    for fn, results in pairs { [math.exp] = a:get(), [math.log] = b:get() } do
      for k, input in ipairs(x:get()) do
        local got, expected = results[k], mf.f32(fn(input))
        local allowed = 3 * math.max(2 ^ -24 * math.abs(expected), 2 ^ -149)
        assert(got == expected or got ~= got and expected ~= expected
          or allowed < math.huge and math.abs(got - expected) <= allowed, input)
      end
    end
    ctx:finalize()
  end)
end)
