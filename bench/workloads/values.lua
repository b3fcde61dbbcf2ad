-- Programs that use vectors, structs and tables. The first two compute what their namesakes in
-- natural.lua do, which are written out in scalars.

local mf = require "moonflow"
local as_workloads = require "bench.workloads.program"

local FOLDER = debug.getinfo(1, "S").source:match("^@(.*)/")
local tracer = dofile(FOLDER .. "/../../examples/common/tracer.lua")

local vec3, dot, sqrt = mf.vec3f, mf.dot, math.sqrt

local Body = mf.struct { { "position", vec3 }, { "mass", "f32" } }

local CX = { [0] = 0, 1, 0, -1, 0, 1, -1, -1, 1 }
local CY = { [0] = 0, 0, 1, 0, -1, 1, 1, -1, -1 }
local WEIGHT = { [0] = 4 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 36, 1 / 36, 1 / 36, 1 / 36 }

local programs = {}

function programs.nbody_vectors(setting, job)
  local ctx, n = setting.ctx, job.n
  local p, a = setting:uniform("f32", { n, 4 }, 1, 0, 2), ctx:data("f32", n, 3)
  local bodies = ctx:data(Body, n)
  ctx:parallel_for(n, function(i)
    bodies[i] = { position = vec3(p[i][0], p[i][1], p[i][2]), mass = p[i][3] }
  end)
  return a, function()
    ctx:parallel_for(n, function(i)
      local position, sum = bodies[i].position, vec3()
      for j = 0, n - 1 do
        local offset = bodies[j].position - position
        local inverse = 1 / sqrt(dot(offset, offset) + 0.01)
        sum = sum + bodies[j].mass * inverse * inverse * inverse * offset
      end
      a[i][0], a[i][1], a[i][2] = sum.x, sum.y, sum.z
    end)
  end
end

function programs.lbm_tables(setting, job)
  local ctx, n, omega = setting.ctx, job.n, 1.2
  local a = setting:uniform("f32", { 9, n, n }, 1, 0.0625, 0.15625)
  local b = ctx:data("f32", a.shape)
  local function step(y, x, f, g)
    local arrived, rho, ux, uy = {}, 0, 0, 0
    for k = 0, 8 do
      arrived[k] = f[k][(y - CY[k]) % n][(x - CX[k]) % n]
      rho, ux, uy = rho + arrived[k], ux + CX[k] * arrived[k], uy + CY[k] * arrived[k]
    end
    ux, uy = ux / rho, uy / rho
    for k = 0, 8 do
      local cu = CX[k] * ux + CY[k] * uy
      local equilibrium = WEIGHT[k] * rho * (1 + 3 * cu + 4.5 * cu * cu - 1.5 * (ux * ux + uy * uy))
      g[k][y][x] = arrived[k] + omega * (equilibrium - arrived[k])
    end
  end
  return a, function()
    for _ = 1, job.steps / 2 do
      ctx:parallel_for({ n, n }, step, a, b)
      ctx:parallel_for({ n, n }, step, b, a)
    end
  end, function() return job.steps end
end

function programs.tracer(setting, job)
  local ctx, width, samples = setting.ctx, job.n, job.samples
  local scene, light = tracer.scene(ctx, 32), ctx:data("f32", width / 2, width, 3)
  return light, function()
    ctx:parallel_for({ width / 2, width }, function(y, x)
      local mean = tracer.pixel(scene, y, x, width, samples)
      light[y][x][0], light[y][x][1], light[y][x][2] = mean.x, mean.y, mean.z
    end)
  end
end

return as_workloads(programs)
