-- Programs that the compiler was not tuned on, for any element `type` and any sizes `n` and `m`.
-- program.lua says what each returns.

local inputs = require "bench.workloads.inputs"
local as_workloads = require "bench.workloads.program"

---@type table<string, fun(setting: bench.Setting, job: table): any, function, function?>
local programs = {}

-- One kernel with an index for each row or column of `a`. `body` takes the index, `a`, the result
-- and the length of its loop. The result has a number for each index, or else the shape of `a`.
local function along(axis, result, body)
  return function(setting, job)
    local ctx, shape = setting.ctx, { job.n, job.m }
    local a = setting:uniform(job.type, shape, 1, -1, 2)
    local out = ctx:data(job.type, result == "numbers" and shape[axis] or shape)
    return out, function() ctx:parallel_for(shape[axis], body, a, out, shape[3 - axis]) end
  end
end

programs.row_sum = along(1, "numbers", function(i, a, out, m)
  local sum = 0
  for j = 0, m - 1 do sum = sum + a[i][j] end
  out[i] = sum
end)

programs.row_range = along(1, "numbers", function(i, a, out, m)
  local least, most = math.huge, -math.huge
  for j = 0, m - 1 do
    least, most = math.min(least, a[i][j]), math.max(most, a[i][j])
  end
  out[i] = most - least
end)

programs.row_unit = along(1, "matrix", function(i, a, out, m)
  local squares = 0
  for j = 0, m - 1 do squares = squares + a[i][j] * a[i][j] end
  local length = math.sqrt(squares)
  for j = 0, m - 1 do out[i][j] = a[i][j] / length end
end)

-- Each iteration needs the one before.
programs.row_filter = along(1, "matrix", function(i, a, out, m)
  local level = 0
  for j = 0, m - 1 do
    level = 0.75 * level + a[i][j]
    out[i][j] = level
  end
end)

-- The loop ends early, after 60 iterations on average.
programs.row_search = along(1, "numbers", function(i, a, out, m)
  local sum = 0
  for j = 0, m - 1 do
    if a[i][j] > 1.95 then break end
    sum = sum + a[i][j]
  end
  out[i] = sum
end)

programs.column_variance = along(2, "numbers", function(j, a, out, n)
  local sum, squares = 0, 0
  for i = 0, n - 1 do
    sum, squares = sum + a[i][j], squares + a[i][j] * a[i][j]
  end
  out[j] = squares / n - (sum / n) ^ 2
end)

programs.column_positive = along(2, "numbers", function(j, a, out, n)
  local sum = 0
  for i = 0, n - 1 do
    if a[i][j] > 0 then sum = sum + a[i][j] end
  end
  out[j] = sum
end)

-- Every one of n points looks at the same m sources.
function programs.pairs(setting, job)
  local ctx, n, m = setting.ctx, job.n, job.m
  local x, y = setting:uniform(job.type, n, 1, 0, 1), setting:uniform(job.type, m, 2, 0, 1)
  local out = ctx:data(job.type, n)
  return out, function()
    ctx:parallel_for(n, function(i)
      local sum = 0
      for j = 0, m - 1 do sum = sum + 1 / (1 + (x[i] - y[j]) ^ 2) end
      out[i] = sum
    end)
  end
end

-- Rows have from 0 to m entries. With `skewed`, the middle row has m, and the others at most 4.
function programs.sparse(setting, job)
  local ctx, n, columns = setting.ctx, job.n, math.max(job.n, job.m)
  local offsets, indices = setting:upload(inputs.sparse(n, columns, function(row)
    local is_middle = row == math.floor(n / 2)
    return is_middle and job.m or inputs.draw(row, 101) % (1 + (job.skewed and 4 or job.m))
  end))
  local values = setting:uniform(job.type, #indices, 1, -1, 2)
  local x, y = setting:uniform(job.type, columns, 2, 0, 1), ctx:data(job.type, n)
  return y, function()
    ctx:parallel_for(n, function(i)
      local sum = 0
      for k = offsets[i], offsets[i + 1] - 1 do sum = sum + values[k] * x[indices[k]] end
      y[i] = sum
    end)
  end
end

function programs.flip(setting, job)
  local ctx, a = setting.ctx, setting:uniform(job.type, { job.n, job.m }, 1, -1, 2)
  local b = ctx:data(job.type, job.m, job.n)
  return b, function() ctx:parallel_for(b.shape, function(j, i) b[j][i] = 2 * a[i][j] end) end
end

-- The transposed access is the write.
function programs.scatter(setting, job)
  local ctx, a = setting.ctx, setting:uniform(job.type, { job.n, job.m }, 1, -1, 2)
  local b = ctx:data(job.type, job.m, job.n)
  return b, function() ctx:parallel_for(a.shape, function(i, j) b[j][i] = a[i][j] end) end
end

-- n keys in m bins. Whole counts add up to the same bits in any order.
function programs.bins(setting, job)
  local ctx, mf = setting.ctx, setting.mf
  local keys, bins = setting:uniform("i32", job.n, 1, 0, job.m), ctx:data(job.type, job.m)
  return bins, function()
    bins:fill(0)
    ctx:parallel_for(#keys, function(i) mf.atomic_add(bins, keys[i], 1) end)
  end
end

function programs.blur(setting, job)
  local ctx, shape = setting.ctx, { job.n, job.m }
  local a, b = setting:uniform(job.type, shape, 1, -1, 2), setting:uniform(job.type, shape, 2, 0, 1)
  return b, function()
    ctx:parallel_for(setting.mf.box({ 1, job.n - 1 }, { 1, job.m - 1 }), function(i, j)
      local sum = 0
      for di = -1, 1 do
        for dj = -1, 1 do sum = sum + a[i + di][j + dj] end
      end
      b[i][j] = sum / 9
    end)
  end
end

-- On n x n x m points, with periodic edges.
function programs.laplace(setting, job)
  local ctx, n, m = setting.ctx, job.n, job.m
  local a, b = setting:uniform(job.type, { n, n, m }, 1, -1, 2), ctx:data(job.type, n, n, m)
  return b, function()
    ctx:parallel_for(a.shape, function(i, j, k)
      b[i][j][k] = a[(i - 1) % n][j][k] + a[(i + 1) % n][j][k] + a[i][(j - 1) % n][k]
        + a[i][(j + 1) % n][k] + a[i][j][(k - 1) % m] + a[i][j][(k + 1) % m] - 6 * a[i][j][k]
    end)
  end
end

return as_workloads(programs)
