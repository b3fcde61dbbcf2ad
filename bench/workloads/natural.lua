-- Real workloads in plain Lua, as a user would first write them. They are not tuned to the
-- compiler, and must stay so. program.lua says what each returns.

local inputs = require "bench.workloads.inputs"
local as_workloads = require "bench.workloads.program"

local sqrt, exp, log, abs, max = math.sqrt, math.exp, math.log, math.abs, math.max

---@type table<string, fun(setting: bench.Setting, job: table): any, function, function?>
local programs = {}

function programs.nbody(setting, job)
  local ctx, n = setting.ctx, job.n
  local p, a = setting:uniform("f32", { n, 4 }, 1, 0, 2), ctx:data("f32", n, 3)
  return a, function()
    ctx:parallel_for(n, function(i)
      local x, y, z, ax, ay, az = p[i][0], p[i][1], p[i][2], 0, 0, 0
      for j = 0, n - 1 do
        local dx, dy, dz = p[j][0] - x, p[j][1] - y, p[j][2] - z
        local inverse = 1 / sqrt(dx * dx + dy * dy + dz * dz + 0.01)
        local pull = p[j][3] * inverse * inverse * inverse
        ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
      end
      a[i][0], a[i][1], a[i][2] = ax, ay, az
    end)
  end
end

function programs.scholes(setting, job)
  local ctx = setting.ctx
  local spot = setting:uniform("f32", job.n, 1, 5, 30)
  local strike = setting:uniform("f32", job.n, 2, 1, 100)
  local years = setting:uniform("f32", job.n, 3, 0.25, 10)
  local prices, rate, sigma = ctx:data("f32", 2, #spot), 0.02, 0.3
  local function cnd(d)
    local k = 1 / (1 + 0.2316419 * abs(d))
    local tail = 0.39894228 * exp(-0.5 * d * d) * k
      * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    return d > 0 and 1 - tail or tail
  end
  return prices, function()
    ctx:parallel_for(#spot, function(i)
      local s, k, t = spot[i], strike[i], years[i]
      local spread = sigma * sqrt(t)
      local d1 = (log(s / k) + (rate + 0.5 * sigma * sigma) * t) / spread
      local n1, n2, present = cnd(d1), cnd(d1 - spread), k * exp(-rate * t)
      prices[0][i] = s * n1 - present * n2
      prices[1][i] = present * (1 - n2) - s * (1 - n1)
    end)
  end
end

function programs.mandel(setting, job)
  local ctx, f32 = setting.ctx, setting.mf.f32
  local out, pixel = ctx:data("i32", job.n, job.n), 3 / job.n
  local function escape(cx, cy)
    local x, y, count = 0, 0, 0
    while count < 256 and x * x + y * y <= 4 do
      x, y, count = x * x - y * y + cx, 2 * x * y + cy, count + 1
    end
    return count
  end
  return out, function()
    ctx:parallel_for(out.shape, function(i, j)
      out[i][j] = escape(f32(j * pixel - 2), f32(i * pixel - 1.5))
    end)
  end
end

local function back_and_forth(job, step, a, b)
  local function submit()
    for _ = 1, job.steps / 2 do
      step(a, b)
      step(b, a)
    end
  end
  return a, submit, function() return job.steps end
end

function programs.lbm(setting, job)
  local ctx, n, omega = setting.ctx, job.n, 1.2
  local a = setting:uniform("f32", { 9, n, n }, 1, 0.0625, 0.15625)
  local function relax(f, weight, rho, cu, uu)
    return f + omega * (weight * rho * (1 + 3 * cu + 4.5 * cu * cu - 1.5 * uu) - f)
  end
  local function around(i)
    return (i - 1) % n, (i + 1) % n
  end
  return back_and_forth(job, function(f, g)
    ctx:parallel_for({ n, n }, function(y, x)
      local s, u = around(y)
      local w, e = around(x)
      local f0, f1, f2, f3, f4 = f[0][y][x], f[1][y][w], f[2][s][x], f[3][y][e], f[4][u][x]
      local f5, f6, f7, f8 = f[5][s][w], f[6][s][e], f[7][u][e], f[8][u][w]
      local rho = f0 + f1 + f2 + f3 + f4 + f5 + f6 + f7 + f8
      local ux, uy = (f1 - f3 + f5 - f6 - f7 + f8) / rho, (f2 - f4 + f5 + f6 - f7 - f8) / rho
      local uu = ux * ux + uy * uy
      g[0][y][x] = relax(f0, 4 / 9, rho, 0, uu)
      g[1][y][x], g[3][y][x] = relax(f1, 1 / 9, rho, ux, uu), relax(f3, 1 / 9, rho, -ux, uu)
      g[2][y][x], g[4][y][x] = relax(f2, 1 / 9, rho, uy, uu), relax(f4, 1 / 9, rho, -uy, uu)
      g[5][y][x], g[7][y][x] =
        relax(f5, 1 / 36, rho, ux + uy, uu), relax(f7, 1 / 36, rho, -ux - uy, uu)
      g[6][y][x], g[8][y][x] =
        relax(f6, 1 / 36, rho, uy - ux, uu), relax(f8, 1 / 36, rho, ux - uy, uu)
    end)
  end, a, ctx:data("f32", a.shape))
end

function programs.stencil(setting, job)
  local ctx, mf = setting.ctx, setting.mf
  local shape, inner = { job.n, job.n, job.n }, { 1, job.n - 1 }
  return back_and_forth(job, function(u, v)
    ctx:parallel_for(mf.box(inner, inner, inner), function(i, j, k)
      v[i][j][k] = 0.94 * u[i][j][k] + 0.01 * (u[i - 1][j][k] + u[i + 1][j][k]
        + u[i][j - 1][k] + u[i][j + 1][k] + u[i][j][k - 1] + u[i][j][k + 1])
    end)
  end, setting:uniform("f32", shape, 1, -1, 1), setting:uniform("f32", shape, 1, -1, 1))
end

function programs.softmax(setting, job)
  local ctx, n, m = setting.ctx, job.n, job.m
  local x, y = setting:uniform("f32", { n, m }, 1, -4, 5), ctx:data("f32", n, m)
  return y, function()
    local top, total = ctx:temp("f32", n), ctx:temp("f32", n)
    ctx:parallel_for(n, function(i)
      local most, sum = -math.huge, 0
      for j = 0, m - 1 do most = max(most, x[i][j]) end
      for j = 0, m - 1 do sum = sum + exp(x[i][j] - most) end
      top[i], total[i] = most, sum
    end)
    ctx:parallel_for(x.shape, function(i, j) y[i][j] = exp(x[i][j] - top[i]) / total[i] end)
  end
end

function programs.layernorm(setting, job)
  local ctx, n, m = setting.ctx, job.n, job.m
  local x, y = setting:uniform("f32", { n, m }, 1, -4, 5), ctx:data("f32", n, m)
  local gain, bias = setting:uniform("f32", m, 2, 0.5, 1.5), setting:uniform("f32", m, 3, -1, 1)
  return y, function()
    local mean, scale = ctx:temp("f32", n), ctx:temp("f32", n)
    ctx:parallel_for(n, function(i)
      local sum, squares = 0, 0
      for j = 0, m - 1 do sum = sum + x[i][j] end
      for j = 0, m - 1 do squares = squares + (x[i][j] - sum / m) ^ 2 end
      mean[i], scale[i] = sum / m, 1 / sqrt(squares / m + 1e-5)
    end)
    ctx:parallel_for(x.shape, function(i, j)
      y[i][j] = (x[i][j] - mean[i]) * scale[i] * gain[j] + bias[j]
    end)
  end
end

function programs.colsum(setting, job)
  local ctx, n = setting.ctx, job.n
  local a, out = setting:uniform("f32", { n, n }, 1, 0, 1), ctx:data("f32", n)
  return out, function()
    ctx:parallel_for(n, function(j)
      local sum = 0
      for i = 0, n - 1 do sum = sum + a[i][j] end
      out[j] = sum
    end)
  end
end

function programs.transpose(setting, job)
  local ctx, n = setting.ctx, job.n
  local a, b = setting:uniform("f32", { n, n }, 1, 0, 1), ctx:data("f32", n, n)
  return b, function() ctx:parallel_for(b.shape, function(i, j) b[i][j] = a[j][i] end) end
end

function programs.gemv(setting, job)
  local ctx, n = setting.ctx, job.n
  local a, x = setting:uniform("f32", { n, n }, 1, 0, 1), setting:uniform("f32", n, 2, -1, 1)
  local y = ctx:data("f32", n)
  return y, function()
    ctx:parallel_for(n, function(i)
      local sum = 0
      for j = 0, n - 1 do sum = sum + a[i][j] * x[j] end
      y[i] = sum
    end)
  end
end

function programs.matmul(setting, job)
  local ctx, n = setting.ctx, job.n
  local a = setting:uniform("f32", { n, n }, 1, -1, 1)
  local b, c = setting:uniform("f32", { n, n }, 2, -1, 1), ctx:data("f32", n, n)
  return c, function() ctx:matmul(c, a, b) end
end

local function multiplier(ctx, values, offsets, indices)
  return function(y, x)
    ctx:parallel_for(#y, function(i)
      local sum = 0
      for k = offsets[i], offsets[i + 1] - 1 do sum = sum + values[k] * x[indices[k]] end
      y[i] = sum
    end)
  end
end

function programs.spmv(setting, job)
  local ctx, matrix = setting.ctx, inputs.power_law(job.n)
  local values = setting:uniform("f32", matrix.count, 1, 0, 1)
  local multiply = multiplier(ctx, values, setting:upload(matrix))
  local x, y = setting:uniform("f32", job.n, 2, 0, 1), ctx:data("f32", job.n)
  return y, function() multiply(y, x) end
end

function programs.histogram(setting, job)
  local ctx, mf = setting.ctx, setting.mf
  local bytes, bins = setting:uniform("u8", job.n, 1, 0, 256), ctx:data("i32", 256)
  return bins, function()
    bins:fill(0)
    ctx:parallel_for(#bytes, function(i) mf.atomic_add(bins, bytes[i], 1) end)
  end
end

function programs.sum(setting, job)
  local ctx = setting.ctx
  local x, total = setting:uniform("f32", job.n, 1, 0, 1), ctx:scalar("f32")
  return total, function() ctx:reduce(total, "sum", #x, function(i) return x[i] end) end
end

function programs.argmax(setting, job)
  local ctx, peak = setting.ctx, math.floor(job.n * 5 / 7)
  local x, where = setting:uniform("f32", job.n, 1, 0, 1), ctx:scalar("i32")
  ctx:parallel_for(1, function() x[peak] = 2 end)
  return where, function() ctx:reduce(where, "argmax", #x, function(i) return x[i] end) end
end

local function diagonal_of(matrix)
  local diagonal = {}
  for row = 0, matrix.rows - 1 do
    for k = matrix.offsets[row], matrix.offsets[row + 1] - 1 do
      if matrix.indices[k] == row then
        diagonal[row + 1] = matrix.values[k]
      end
    end
  end
  return diagonal
end

-- Jacobi-preconditioned conjugate gradients with b all ones, to a relative residual of 1e-8.
function programs.conjugate(setting, job)
  local ctx, matrix = setting.ctx, inputs.linear_system(job)
  local n, diagonal = matrix.rows, ctx:from("f64", diagonal_of(matrix))
  local values = ctx:data("f64", matrix.count):set(matrix.values)
  local multiply = multiplier(ctx, values, setting:upload(matrix))
  local x, r, p = ctx:data("f64", n), ctx:data("f64", n), ctx:data("f64", n)
  local rr, rz = ctx:scalar("f64"), ctx:scalar("f64")
  local steps
  local function dot(out, u, v)
    ctx:reduce(out, "sum", n, function(i) return u[i] * v[i] end)
  end
  local function solve()
    ctx:parallel_for(n, function(i) x[i], r[i], p[i] = 0, 1, 1 / diagonal[i] end)
    dot(rz, r, p)
    dot(rr, r, r)
    steps = ctx:loop_while(function() return rr[0] > 1e-16 * n end, function()
      local q, z = ctx:temp("f64", n), ctx:temp("f64", n)
      local pq, old = ctx:temp("f64"), ctx:temp("f64"):copy(rz)
      multiply(q, p)
      dot(pq, p, q)
      ctx:parallel_for(n, function(i)
        local alpha = old[0] / pq[0]
        x[i], r[i] = x[i] + alpha * p[i], r[i] - alpha * q[i]
        z[i] = r[i] / diagonal[i]
      end)
      dot(rz, r, z)
      dot(rr, r, r)
      ctx:parallel_for(n, function(i) p[i] = z[i] + rz[0] / old[0] * p[i] end)
    end, { max = job.limit })
  end
  return x, solve, function() return steps:get() end
end

-- Jacobi's method: a sweep with its largest change, a copy back and a test.
function programs.plate(setting, job)
  local ctx, mf, n = setting.ctx, setting.mf, job.n
  local start, change = setting:uniform("f64", { n, n }, 1, 0, 1), ctx:scalar("f64")
  local steps
  local u, v = ctx:data("f64", n, n), ctx:data("f64", n, n)
  local inner = mf.box({ 1, n - 1 }, { 1, n - 1 })
  local function solve()
    u:copy(start)
    steps = ctx:loop_until(function()
      ctx:reduce(change, "max", inner, function(i, j)
        v[i][j] = 0.25 * (u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1])
        return abs(v[i][j] - u[i][j])
      end)
      ctx:parallel_for(inner, function(i, j) u[i][j] = v[i][j] end)
    end, function() return change[0] <= 1e-12 end, { max = job.limit })
  end
  return u, solve, function() return steps:get() end
end

return as_workloads(programs)
