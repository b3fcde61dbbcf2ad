-- Bodies under their own gravity, by leapfrog. Each body is a struct of vectors, and kernels call
-- ordinary Lua functions on those. Energy and momentum must be conserved.
--
--     luajit examples/nbody.lua [BODIES [STEPS]]
package.path = (arg[0]:match("^.*/") or "") .. "?.lua;" .. package.path
local mf = require "moonflow"
local program = require "common.program"

local DT, SOFTENING = 1 / 256, 0.1

local n, steps = program.count(1, "BODIES", 512, 2), program.count(2, "STEPS", 100, 0)
local mass = 1 / n

local vec3, dot = mf.vec3d, mf.dot
local ctx = program.try(mf.context)
local bodies = ctx:zeros(mf.struct { { "position", vec3 }, { "velocity", vec3 } }, n)

ctx:parallel_for(n, function(i)
  local rng = mf.rng(1, i)
  bodies[i].position = 2 * vec3(rng:uniform(), rng:uniform(), rng:uniform()) - 1
end)

---The vector from body i to body j, and one over its softened length.
local function separation(i, j)
  local offset = bodies[j].position - bodies[i].position
  return offset, 1 / math.sqrt(dot(offset, offset) + SOFTENING * SOFTENING)
end

local function kick(i)
  local acceleration = vec3()
  for j = 0, n - 1 do
    local offset, inverse = separation(i, j)
    acceleration = acceleration + mass * inverse * inverse * inverse * offset
  end
  bodies[i].velocity = bodies[i].velocity + DT * acceleration
end

local function half_drift(i)
  local body = bodies[i]
  body.position = body.position + DT / 2 * body.velocity
end

local function energy_of(i)
  local energy = mass / 2 * dot(bodies[i].velocity, bodies[i].velocity)
  for j = 0, i - 1 do
    local _, inverse = separation(i, j)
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
  ctx:parallel_for(n, half_drift)
  ctx:parallel_for(n, kick)
  ctx:parallel_for(n, half_drift)
end)
local after = sum(energy_of)

local drift = math.abs(after / before - 1)
program.check(drift < 1e-3, "the energy went from %g to %g", before, after)
for axis = 0, 2 do
  local momentum = sum(function(i, k) return mass * bodies[i].velocity[k] end, axis)
  program.check(math.abs(momentum) < 1e-9, "the momentum along axis %d is %g", axis, momentum)
end
print("device: " .. ctx.device)
print(("energy: %.9f"):format(after))
print(("drift: %.1e after %d steps of %d bodies"):format(drift, steps, n))
ctx:finalize()
