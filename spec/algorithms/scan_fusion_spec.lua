local mf = require "moonflow"
local cuda_c = require "spec.support.cuda_c"
local fixtures = require "spec.support.fixtures"
local programs = require "spec.support.programs"
local support = require "spec.support.backends"

local list = cuda_c.tabulate

local N = 10007

fixtures.describe("a scan or a selection among other kernels", function(device, current)
  local ctx
  current(function(context)
    ctx = context
  end)

  --- The profile of a graph of `body`, once it is fused.
  local function launch(body)
    local graph = ctx:record(body)
    for _ = 1, 2 do
      ctx:profile(function() graph:launch() end)
    end
    return ctx:profile(function() graph:launch() end)
  end

  it("is one kernel with those before and after it, whose temp needs no memory", function()
    local sums, halves = ctx:data("i32", N), ctx:data("f32", N)
    local rows = launch(function()
      local odd = ctx:temp("i32", N)
      ctx:parallel_for(N, function(i) odd[i] = i % 2 end)
      ctx:scan(sums, "sum", N, function(i) return odd[i] end)
      ctx:parallel_for(N, function(i) halves[i] = sums[i] / 2 end)
    end)
    assert.same(list(N, function(i) return math.ceil(i / 2) / 2 end), halves:get())
    assert.same({ 1, 8 * N }, { #rows, rows[1].bytes })
    assert.matches("scanned in one pass", rows[1].mapping)
  end)

  it("is one kernel with what computes the values, and with what reads the count", function()
    local out, count, twice = ctx:zeros("f64", N), ctx:scalar("i32"), ctx:scalar("i32")
    local rows = launch(function()
      local squares = ctx:temp("f64", N)
      ctx:parallel_for(N, function(i) squares[i] = i * i end)
      ctx:select(out, count, N, function(i) return i % 1000 == 0, squares[i] end)
      ctx:parallel_for(1, function() twice[0] = 2 * count[0] end)
    end)
    assert.same(list(11, function(k) return (1000 * k) ^ 2 end), out:slice(0, 11):get())
    assert.same({ 1, 22 }, { #rows, twice:get() })
  end)

  it("stays apart from a kernel that reads other results than its own, or has a loop", function()
    local x, sums, last = ctx:data("i32", N), ctx:data("i32", N), ctx:data("i32", N)
    local rows = launch(function()
      ctx:parallel_for(N, function(i)
        x[i] = 0
        while x[i] * x[i] <= i % 4 do x[i] = x[i] + 1 end
      end)
      ctx:scan(sums, "max", N, function(i) return x[i] + i end)
      ctx:parallel_for(N, function(i) last[i] = sums[N - 1] end)
    end)
    assert.same({ 3, N + 1, N + 1 }, { #rows, last:min():get(), last:max():get() })
  end)

  it("has the same bits fused as alone", function()
    local function sums_with(optimize)
      local own = mf.context { device = device, optimize = optimize }
      local x, sums = own:data("f32", N), own:data("f32", N)
      own:loop(1, function()
        own:parallel_for(N, function(i) x[i] = 1 / (i % 97 + 3) end)
        own:scan(sums, "sum", N, function(i) return x[i] end)
      end)
      local values = sums:get()
      own:finalize()
      return values
    end
    assert.same(sums_with(false), sums_with(true))
  end)

  it("is right on a stream that has run larger and smaller ones, and reductions", function()
    local sums, total = ctx:data("f64", 30 * N), ctx:scalar("f64")
    for round, n in ipairs { 5, 30 * N, N, 1, 20 * N, N } do
      ctx:scan(sums, "sum", n, function() return round end)
      ctx:reduce(total, "sum", n, function(i) return sums[i] end)
      assert.equal(round * n * (n + 1) / 2, total:get())
    end
  end)

  it("reports an out that is too small from inside a fused kernel", function()
    local x, out, count = ctx:data("i32", N), ctx:zeros("i32", 3), ctx:scalar("i32")
    support.raises("out_of_bounds", "scan_fusion_spec.lua:%d+: out", function()
      ctx:scope(function()
        ctx:parallel_for(N, function(i) x[i] = i + 1 end)
        ctx:select(out, count, N, function(i) return true, x[i] end)
      end)
      ctx:sync()
    end)
    assert.same({ 1, 2, 3 }, out:get())
  end)

  it("is right in a saved graph, launch after launch", function()
    local folder, x, count = programs.new_folder(), ctx:data("i32", N):fill(1), ctx:scalar("i32")
    finally(function() programs.remove(folder) end)
    ctx:record(function()
      ctx:scan(x, "max", N, function(i) return x[i] + i end)
      ctx:select(x, count, N, function(i) return x[i] % 3 == 1, x[i] end)
    end):save(folder .. "/scan.graph", { x = x, count = count })
    local graph, data = ctx:load_graph(folder .. "/scan.graph")
    for _ = 1, 3 do
      data.x:fill(1)
      graph:launch()
      assert.same({ 3336, N - 1 }, { data.count:get(), data.x:at(3335):get() })
    end
  end)

  it("gives plain Lua's results beside random neighbours", function()
    local fused = programs.succeed { "luajit", "spec/support/random_scans.lua", 1, 16,
      device = device }
    assert.is_true(tonumber(fused) > 0)
  end)
end)
