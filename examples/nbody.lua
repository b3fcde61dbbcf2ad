-- Bodies under their own gravity, by leapfrog. Kernels call ordinary Lua functions, loop over all
-- bodies and return several values. Energy and momentum must be conserved.
--
--     luajit examples/nbody.lua [BODIES [STEPS]]
package.path = (arg[0]:match("^.*/") or "") .. "?.lua;" .. package.path
local mf = require "moonflow"
local program = require "common.program"

local DT, SOFTENING = 1 / 256, 0.1

local n, steps = program.count(1, "BODIES", 512, 2), program.count(2, "STEPS", 100, 0)
local mass = 1 / n

math.randomseed(1)
local points = {}
for i = 1, n do
  points[i] = { 2 * math.random() - 1, 2 * math.random() - 1, 2 * math.random() - 1 }
end

local ctx = program.try(mf.context)
local x, v = ctx:from("f64", points), ctx:zeros("f64", n, 3)

---The vector from body i to body j, and one over its softened length.
local function separation(i, j)
  local dx, dy, dz = x[j][0] - x[i][0], x[j][1] - x[i][1], x[j][2] - x[i][2]
  return dx, dy, dz, 1 / math.sqrt(dx * dx + dy * dy + dz * dz + SOFTENING * SOFTENING)
end

local function kick(i)
  local ax, ay, az = 0, 0, 0
  for j = 0, n - 1 do
    local dx, dy, dz, inverse = separation(i, j)
    local pull = mass * inverse * inverse * inverse
    ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
  end
  v[i][0], v[i][1], v[i][2] = v[i][0] + DT * ax, v[i][1] + DT * ay, v[i][2] + DT * az
end

local function half_drift(i, axis)
  x[i][axis] = x[i][axis] + DT / 2 * v[i][axis]
end

local function energy_of(i)
  local energy = mass / 2 * (v[i][0] * v[i][0] + v[i][1] * v[i][1] + v[i][2] * v[i][2])
  for j = 0, i - 1 do
    local _, _, _, inverse = separation(i, j)
    energy = energy - mass * mass * inverse
  end
  return energy
end

---@return number
local function sum(term, ...)
  local total = ctx:scalar("f64")
  ctx:reduce(total, "sum", n, term, ...)
  return total:get() --[[@as number]]
end

local before = sum(energy_of)
ctx:loop(steps, function()
  ctx:parallel_for(x.shape, half_drift)
  ctx:parallel_for(n, kick)
  ctx:parallel_for(x.shape, half_drift)
end)
local after = sum(energy_of)

local drift = math.abs(after / before - 1)
program.check(drift < 1e-3, "the energy went from %g to %g", before, after)
for axis = 0, 2 do
  local momentum = sum(function(i, k) return mass * v[i][k] end, axis)
  program.check(math.abs(momentum) < 1e-9, "the momentum along axis %d is %g", axis, momentum)
end
print("device: " .. ctx.device)
print(("energy: %.9f"):format(after))
print(("drift: %.1e after %d steps of %d bodies"):format(drift, steps, n))
ctx:finalize()
