-- A picture of 1024 spheres, by the path tracer in common/tracer.lua. The hierarchy must find what
-- a search of all spheres finds, and plain Lua must see the same light.
--
--     luajit examples/spheres.lua [WIDTH [SAMPLES [PICTURE.png]]]
package.path = (arg[0]:match("^.*/") or "") .. "?.lua;" .. package.path
local mf = require "moonflow"
local picture = require "common.picture"
local program = require "common.program"
local tracer = require "common.tracer"

local width, samples = program.count(1, "WIDTH", 320, 16), program.count(2, "SAMPLES", 16, 1)
local height = math.floor(width * 9 / 16)

local ctx = program.try(mf.context, { math = "fast" })
local scene = tracer.scene(ctx, 32)
local light, pixels = ctx:data(mf.vec3f, height, width), ctx:data(picture.Pixel, height, width)

ctx:parallel_for(light.shape, function(y, x)
  local mean = tracer.pixel(scene, y, x, width, samples)
  light[y][x] = mean
  pixels[y][x] = picture.pixel(math.sqrt(mean.x), math.sqrt(mean.y), math.sqrt(mean.z))
end)

local missed = ctx:scalar("i32")
ctx:reduce(missed, "sum", light.shape, mf.exact(function(y, x)
  local origin, direction = tracer.camera(y, x, width)
  local nearest = tracer.nearest(scene, origin, direction, mf.f32(100))
  for k = 0, scene.count - 1 do
    if tracer.distance(scene.spheres[k], origin, direction) < nearest then
      return 1
    end
  end
  return 0
end))
program.check(missed:get() == 0, "the hierarchy misses a sphere for %d rays", missed:get())

-- Rounding sends a few paths elsewhere, so most pixels agree closely and the rest not at all.
local function from_zero(data)
  local list = data:get()
  list[0] = table.remove(list, 1)
  return list
end
local on_host =
  { count = scene.count, spheres = from_zero(scene.spheres), boxes = from_zero(scene.boxes) }
local rows, agreeing = light:get(), 0
for k = 0, 15 do
  local y, x = math.floor(k * height / 16), math.floor(k * width / 16)
  local difference = rows[y + 1][x + 1] - tracer.pixel(on_host, y, x, width, samples)
  agreeing = agreeing + (mf.length(difference) < 0.01 and 1 or 0)
end
program.check(agreeing >= 12, "only %d of 16 pixels are those of plain Lua", agreeing)

print("device: " .. ctx.device)
picture.save(pixels, arg[3] or "spheres.png")
ctx:finalize()
