-- Flow past a cylinder by the Lattice Boltzmann method, written as in a textbook: a loop over
-- tables of directions and weights. The wake must shed vortices at the known rate.
--
--     luajit examples/cylinder.lua [DIAMETER [PICTURE.png]]
package.path = (arg[0]:match("^.*/") or "") .. "?.lua;" .. package.path
local mf = require "moonflow"
local picture = require "common.picture"
local program = require "common.program"

local CX = { [0] = 0, 1, 0, -1, 0, 1, -1, -1, 1 }
local CY = { [0] = 0, 0, 1, 0, -1, 1, 1, -1, -1 }
local OPPOSITE = { [0] = 0, 3, 4, 1, 2, 7, 8, 5, 6 }
local WEIGHT = { [0] = 4 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 36, 1 / 36, 1 / 36, 1 / 36 }
local SPEED, REYNOLDS = 0.1, 100

local diameter, path = program.count(1, "DIAMETER", 12, 12), arg[2] or "cylinder.png"
local width, height = 15 * diameter, 7 * diameter
local relaxation = 1 / (3 * SPEED * diameter / REYNOLDS + 0.5)

local vec2, dot = mf.vec2f, mf.dot
local ctx = program.try(mf.context, { math = "fast" })
local f, spare = ctx:data("f32", 9, height, width), ctx:data("f32", 9, height, width)
local velocity, solid = ctx:data(vec2, height, width), ctx:data("u8", height, width)

ctx:parallel_for(solid.shape, function(y, x)
  solid[y][x] = mf.length(vec2(x - 4 * diameter, y - height / 2)) < diameter / 2 and 1 or 0
end)

local function equilibrium(k, density, u)
  local along = CX[k] * u.x + CY[k] * u.y
  return WEIGHT[k] * density * (1 + 3 * along + 4.5 * along * along - 1.5 * dot(u, u))
end

-- What would come from inside the cylinder bounces back. Both ends hold the free stream.
local function step(y, x, from, to)
  local arrived, density, momentum = {}, 0, vec2()
  for k = 0, 8 do
    local j, i = (y - CY[k]) % height, x - CX[k]
    if i < 0 or i >= width then
      arrived[k] = equilibrium(k, 1, vec2(SPEED, 0))
    elseif solid[j][i] == 1 then
      arrived[k] = from[OPPOSITE[k]][y][x]
    else
      arrived[k] = from[k][j][i]
    end
    density, momentum = density + arrived[k], momentum + arrived[k] * vec2(CX[k], CY[k])
  end
  local u = momentum / density
  for k = 0, 8 do
    to[k][y][x] = arrived[k] + relaxation * (equilibrium(k, density, u) - arrived[k])
  end
  velocity[y][x] = u
end

-- A sideways push behind the cylinder starts the shedding early.
ctx:parallel_for(f.shape, function(k, y, x)
  local push = x > 4 * diameter and x < 6 * diameter and SPEED / 2 or 0
  f[k][y][x] = equilibrium(k, 1, vec2(SPEED, push))
end)

-- The flow behind the cylinder turns upwards once for each pair of vortices.
local probe = velocity:view({ math.floor(height / 2), 1 }, { 6 * diameter, 1 })
local turns, previous = {}, 0
for time = 1, 140 do
  ctx:loop(diameter, function()
    ctx:parallel_for(velocity.shape, step, f, spare)
    ctx:parallel_for(velocity.shape, step, spare, f)
  end)
  local upwards = probe:get()[1][1].y
  turns[#turns + 1] = previous < 0 and upwards >= 0 and 2 * diameter * time or nil
  previous = upwards
end
program.check(#turns > 3, "the wake sheds no vortices")
local strouhal = diameter / SPEED / ((turns[#turns] - turns[#turns - 3]) / 3)
-- It is 0.165 in open water. The flow is somewhat faster between neighbouring cylinders.
program.check(strouhal > 0.16 and strouhal < 0.2, "the Strouhal number is %g", strouhal)

local pixels = ctx:data(picture.Pixel, height, width):fill(picture.pixel(1, 1, 1))
ctx:parallel_for(mf.box({ 1, height - 1 }, { 1, width - 1 }), function(y, x)
  local curl = velocity[y][x + 1].y - velocity[y][x - 1].y
    - velocity[y + 1][x].x + velocity[y - 1][x].x
  local spin = curl * diameter / SPEED / 5
  pixels[y][x] = picture.pixel(1 + spin, 1 - math.abs(spin), 1 - spin) * (1 - solid[y][x])
end)
print("device: " .. ctx.device)
print(("Strouhal number: %.3f"):format(strouhal))
picture.save(pixels, path)
ctx:finalize()
