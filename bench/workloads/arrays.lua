-- Lua kernels on whole arrays: Jacobi in a device loop, memory speed, and a chain of temps.

local arrays = {}

local function gigabytes(doubles)
  return doubles * 8 / 1e9
end

local function grids(bench, n)
  local a = bench:patterned(bench.ctx:data("f64", n, n), 0)
  local b = bench:patterned(bench.ctx:data("f64", n, n), 0)
  return a, b, bench.mf.box({ 1, n - 1 }, { 1, n - 1 })
end

local function average(a, i, j)
  return 0.25 * (a[i - 1][j] + a[i + 1][j] + a[i][j - 1] + a[i][j + 1])
end

-- The tolerance is tested at every pass but is out of reach, so every run does `passes` passes.
function arrays.jacobi(bench, job)
  local ctx = bench.ctx
  local a, b, inside = grids(bench, job.n)
  local residual = ctx:scalar("f64")
  local passes
  local solve = ctx:record(function()
    passes = ctx:loop_until(function()
      ctx:reduce(residual, "max", inside, function(i, j)
        local value = average(a, i, j)
        b[i][j] = value
        return math.abs(value - a[i][j])
      end)
      ctx:parallel_for(inside, function(i, j) a[i][j] = b[i][j] end)
    end, function() return residual[0] < 1e-12 end, { max = job.passes })
  end)
  local seconds = bench:time(function() solve:launch() end)
  local done = tonumber(passes:get())
  return seconds / done, { bench:checksums({ a })[1], residual:get(), done }
end

function arrays.sweeps(bench, job)
  local ctx = bench.ctx
  local a, b, inside = grids(bench, job.n)
  local seconds = bench:time(function()
    ctx:parallel_for(inside, function(i, j) b[i][j] = average(a, i, j) end)
    ctx:parallel_for(inside, function(i, j) a[i][j] = average(b, i, j) end)
  end)
  return seconds / 2, bench:checksums { a }
end

local function vector(bench, seed)
  return bench:patterned(bench.ctx:data("f64", bench.job.n), seed)
end

function arrays.triad(bench, job)
  local ctx, n, s = bench.ctx, job.n, 3
  local a, b, c = vector(bench, 2), vector(bench, 0), vector(bench, 1)
  local seconds = bench:time(function()
    ctx:parallel_for(n, function(i) a[i] = b[i] + s * c[i] end)
  end)
  return seconds / gigabytes(3 * n), bench:checksums { a }
end

function arrays.dot(bench, job)
  local ctx, n = bench.ctx, job.n
  local a, b, total = vector(bench, 0), vector(bench, 1), ctx:scalar("f64")
  local seconds = bench:time(function()
    ctx:reduce(total, "sum", n, function(i) return a[i] * b[i] end)
  end)
  return seconds / gigabytes(2 * n), { total:get() }
end

function arrays.temps(bench, job)
  local ctx, n = bench.ctx, job.n
  local x, y = vector(bench, 0), ctx:data("f64", n)
  local function eight_steps()
    local from = x
    for step = 1, 8 do
      local to = step < 8 and ctx:temp("f64", n) or y
      ctx:parallel_for(n, function(i) to[i] = from[i] * 0.75 + step end)
      from = to
    end
  end
  return bench:time(function() ctx:scope(eight_steps) end), bench:checksums { y }
end

return arrays
