-- The library's algorithms and expressions. program.lua says what each returns.

local as_workloads = require "bench.workloads.program"

---@type table<string, fun(setting: bench.Setting, job: table): any, function>
local programs = {}

function programs.scan(setting, job)
  local ctx = setting.ctx
  local x, sums = setting:uniform("i32", job.n, 1, 0, 16), ctx:data("i32", job.n)
  return sums, function() ctx:scan(sums, "sum", #x, function(i) return x[i] end) end
end

function programs.select(setting, job)
  local ctx, x = setting.ctx, setting:uniform("f32", job.n, 1, 0, 1)
  local kept, count = setting:uniform("f32", job.n, 2, 0, 1), ctx:scalar("i32")
  return kept, function() ctx:select(kept, count, #x, function(i) return x[i] > 0.5, x[i] end) end
end

function programs.sort(setting, job)
  local ctx = setting.ctx
  local x, keys = setting:uniform("f32", job.n, 1, -1, 1), ctx:data("f32", job.n)
  return keys, function() ctx:sort(keys:copy(x)) end
end

function programs.fft(setting, job)
  local x = setting:uniform("complex64", { job.n, job.m }, 1, -1, 1)
  local spectra = setting:uniform("complex64", x.shape, 2, -1, 1)
  return spectra, function() setting.ctx:fft(spectra, x, { dimensions = 1 }) end
end

-- The next two are kernels, or with the option `expression` the same work as one.

function programs.polynomial(setting, job)
  local ctx, x = setting.ctx, setting:uniform("f32", { job.n, job.m }, 1, -1, 1)
  local bias, y = setting:uniform("f32", job.m, 2, -1, 1), ctx:data("f32", x.shape)
  return y, job.expression and function() y:copy((x * 3 + 2) * x - bias) end or function()
    ctx:parallel_for(y.shape, function(i, j) y[i][j] = (x[i][j] * 3 + 2) * x[i][j] - bias[j] end)
  end
end

function programs.squares(setting, job)
  local ctx, m, x = setting.ctx, job.m, setting:uniform("f32", { job.n, job.m }, 1, -1, 1)
  local sums = ctx:data("f32", job.n)
  return sums, job.expression and function() sums:copy((x * x):sum(2)) end or function()
    ctx:parallel_for(#sums, function(i)
      local sum = 0
      for j = 0, m - 1 do sum = sum + x[i][j] * x[i][j] end
      sums[i] = sum
    end)
  end
end

return as_workloads(programs)
