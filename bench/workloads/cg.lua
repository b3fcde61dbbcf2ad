-- Jacobi-preconditioned conjugate gradients with b all ones, one textbook step a kernel. A run is
-- one whole solve from x = 0.

local inputs = require "bench.workloads.inputs"

local TOLERANCE = 1e-8

local function upload(ctx, matrix)
  local n = matrix.rows
  local offsets = ctx:data("i32", n + 1):set(matrix.offsets)
  local indices = ctx:data("i32", matrix.count):set(matrix.indices)
  local values = ctx:data("f64", matrix.count):set(matrix.values)
  local inverse_diagonal = ctx:zeros("f64", n)
  ctx:parallel_for(n, function(i)
    for k = offsets[i], offsets[i + 1] - 1 do
      if indices[k] == i then
        inverse_diagonal[i] = 1 / values[k]
      end
    end
  end)
  return { offsets = offsets, indices = indices, values = values }, inverse_diagonal
end

local function multiply(ctx, y, A, x)
  ctx:parallel_for(#y, function(i)
    local sum = 0
    for k = A.offsets[i], A.offsets[i + 1] - 1 do
      sum = sum + A.values[k] * x[A.indices[k]]
    end
    y[i] = sum
  end)
end

local function dot(ctx, out, u, v)
  ctx:reduce(out, "sum", #u, function(i) return u[i] * v[i] end)
end

-- Returns the scalar that counts the iterations.
local function solve(ctx, A, inverse_diagonal, x, limit)
  local n = #x
  local r, z = ctx:temp("f64", n), ctx:temp("f64", n)
  local p, q = ctx:temp("f64", n), ctx:temp("f64", n)
  local rr, rz, next_rz, pq = ctx:temp("f64"), ctx:temp("f64"), ctx:temp("f64"), ctx:temp("f64")
  local small_enough = TOLERANCE ^ 2 * n
  ctx:parallel_for(n, function(i) x[i], r[i], p[i] = 0, 1, inverse_diagonal[i] end)
  dot(ctx, rr, r, r)
  dot(ctx, rz, r, p)
  return ctx:loop_while(function() return rr[0] > small_enough end, function()
    multiply(ctx, q, A, p)
    dot(ctx, pq, p, q)
    ctx:parallel_for(n, function(i) x[i] = x[i] + rz[0] / pq[0] * p[i] end)
    ctx:parallel_for(n, function(i) r[i] = r[i] - rz[0] / pq[0] * q[i] end)
    ctx:parallel_for(n, function(i) z[i] = inverse_diagonal[i] * r[i] end)
    dot(ctx, rr, r, r)
    dot(ctx, next_rz, r, z)
    ctx:parallel_for(n, function(i) p[i] = z[i] + next_rz[0] / rz[0] * p[i] end)
    ctx:parallel_for(1, function() rz[0] = next_rz[0] end)
  end, { max = limit })
end

local function cg(bench, job)
  local ctx = bench.ctx
  local matrix = inputs.linear_system(job)
  local A, inverse_diagonal = upload(ctx, matrix)
  local x = ctx:data("f64", matrix.rows)
  local iterations
  local graph = ctx:record(function()
    iterations = solve(ctx, A, inverse_diagonal, x, job.iterations)
  end)
  local seconds = bench:time(function() graph:launch() end)
  bench.figures.iterations = tonumber(iterations:get())
  return seconds / bench.figures.iterations, bench:checksums { x }
end

return { cg = cg }
