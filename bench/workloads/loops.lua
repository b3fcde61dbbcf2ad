-- Device loops of several kinds, at any size `n`. program.lua says what each returns.

local as_workloads = require "bench.workloads.program"

local sqrt = math.sqrt

---@type table<string, fun(setting: bench.Setting, job: table): any, function, function?>
local programs = {}

local function repeated(setting, job, result, body)
  return result, function() setting.ctx:loop(job.limit, body) end, function() return job.limit end
end

-- Two light kernels, each of which reads its neighbours' results.
function programs.smoothing(setting, job)
  local ctx, inner = setting.ctx, setting.mf.box { 1, job.n - 1 }
  local u, v = setting:uniform("f32", job.n, 1, 0, 1), ctx:zeros("f32", job.n)
  return repeated(setting, job, u, function()
    ctx:parallel_for(inner, function(i) v[i] = (u[i - 1] + u[i + 1]) / 2 end)
    ctx:parallel_for(inner, function(i) u[i] = (v[i - 1] + v[i + 1]) / 2 end)
  end)
end

-- One light kernel, whose copies fuse.
function programs.decay(setting, job)
  local u = setting:uniform("f32", job.n, 1, 0, 1)
  return repeated(setting, job, u, function()
    setting.ctx:parallel_for(job.n, function(i) u[i] = 0.999 * u[i] + 0.001 end)
  end)
end

-- Power iteration on a dense matrix, whose rows threads share.
function programs.power(setting, job)
  local ctx, n = setting.ctx, job.n
  local a, x = setting:uniform("f32", { n, n }, 1, 0, 1), setting:uniform("f32", n, 2, 0, 1)
  local y, largest = ctx:data("f32", n), ctx:scalar("f32")
  return repeated(setting, job, x, function()
    ctx:parallel_for(n, function(i)
      local sum = 0
      for j = 0, n - 1 do sum = sum + a[i][j] * x[j] end
      y[i] = sum
    end)
    ctx:reduce(largest, "max", n, function(i) return y[i] end)
    ctx:parallel_for(n, function(i) x[i] = y[i] / largest[0] end)
  end)
end

-- Few elements and much arithmetic: points on a line that attract each other.
function programs.attraction(setting, job)
  local ctx, n = setting.ctx, job.n
  local x, force = setting:uniform("f32", n, 1, 0, 100), ctx:data("f32", n)
  return repeated(setting, job, x, function()
    ctx:parallel_for(n, function(i)
      local sum = 0
      for j = 0, n - 1 do sum = sum + (x[j] - x[i]) / sqrt((x[j] - x[i]) ^ 2 + 1) end
      force[i] = sum
    end)
    ctx:parallel_for(n, function(i) x[i] = x[i] + force[i] / n end)
  end)
end

return as_workloads(programs)
