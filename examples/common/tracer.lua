-- A path tracer for spheres on a plain under the sky. The spheres lie in a bounding-volume
-- hierarchy: box 1 holds them all, and box k holds boxes 2k and 2k + 1.
local mf = require "moonflow"

local vec3, dot, f32 = mf.vec3f, mf.dot, mf.f32
local min, max, sqrt = mf.fmin, mf.fmax, math.sqrt

local FAR, NEAR, BOUNCES, GROUND = 1e30, 1e-3, 6, -1

local tracer = {
  Box = mf.struct { { "low", vec3 }, { "high", vec3 } },
  Sphere = mf.struct {
    { "centre", vec3 }, { "radius", "f32" }, { "colour", vec3 }, { "is_mirror", "i32" },
  },
}

---@class tracer.Scene
---@field count integer of the spheres, a power of two; sphere k is alone in box count + k
---@field spheres moonflow.Data
---@field boxes moonflow.Data

---Splits the spheres in halves, along x and z in turn.
local function build(spheres, axis, node, boxes, leaves)
  if #spheres == 1 then
    local centre, radius = spheres[1].centre, spheres[1].radius
    boxes[node + 1] = { low = centre - radius, high = centre + radius }
    leaves[#leaves + 1] = spheres[1]
    return
  end
  table.sort(spheres, function(a, b) return a.centre[axis] < b.centre[axis] end)
  build({ unpack(spheres, 1, #spheres / 2) }, 2 - axis, 2 * node, boxes, leaves)
  build({ unpack(spheres, #spheres / 2 + 1) }, 2 - axis, 2 * node + 1, boxes, leaves)
  local left, right = boxes[2 * node + 1], boxes[2 * node + 2]
  boxes[node + 1] = { low = min(left.low, right.low), high = max(left.high, right.high) }
end

---@param ctx moonflow.Context
---@param side integer the spheres in a row, a power of two
---@return tracer.Scene
function tracer.scene(ctx, side)
  local spheres, boxes, leaves = {}, { tracer.Box() }, {}
  for k = 0, side * side - 1 do
    local rng = mf.rng(1, k)
    local radius, x, z = 0.15 + 0.2 * rng:uniform(), rng:uniform(), rng:uniform()
    spheres[k + 1] = tracer.Sphere {
      centre = vec3(k % side - side / 2 + 0.3 * x, radius, math.floor(k / side) + 0.3 * z),
      radius = radius,
      colour = vec3(rng:uniform(), rng:uniform(), rng:uniform()),
      is_mirror = rng:uniform() < 0.25 and 1 or 0,
    }
  end
  build(spheres, 0, 1, boxes, leaves)
  return {
    count = #leaves, spheres = ctx:from(tracer.Sphere, leaves), boxes = ctx:from(tracer.Box, boxes),
  }
end

---How far along the ray the sphere is, or FAR.
function tracer.distance(sphere, origin, direction)
  local offset = sphere.centre - origin
  local along = dot(offset, direction)
  local aside = offset - along * direction
  local inside = sphere.radius * sphere.radius - dot(aside, aside)
  local distance = along - sqrt(max(inside, 0))
  return inside > 0 and distance > NEAR and distance or FAR
end

local function meets(box, origin, inverse, limit)
  local a, b = (box.low - origin) * inverse, (box.high - origin) * inverse
  local enter, leave = min(a, b), max(a, b)
  return max(enter.x, enter.y, enter.z, 0) <= min(leave.x, leave.y, leave.z, limit)
end

---The distance to the nearest sphere before `limit`, and its number; else `limit` and GROUND.
function tracer.nearest(scene, origin, direction, limit)
  local stack, depth, found, inverse = mf.array("i32", 32), 1, GROUND, 1 / direction
  stack[0] = 1
  while depth > 0 do
    depth = depth - 1
    local node = stack[depth]
    if node >= scene.count then
      local distance = tracer.distance(scene.spheres[node - scene.count], origin, direction)
      if distance < limit then
        limit, found = distance, node - scene.count
      end
    elseif meets(scene.boxes[node], origin, inverse, limit) then
      stack[depth], stack[depth + 1], depth = 2 * node + 1, 2 * node, depth + 2
    end
  end
  return limit, found
end

local function random_direction(rng)
  local y, angle = 2 * f32(rng:uniform()) - 1, 2 * math.pi * f32(rng:uniform())
  local radius = sqrt(1 - y * y)
  return vec3(radius * math.cos(angle), y, radius * math.sin(angle))
end

---The light that comes back along a ray.
local function radiance(scene, origin, direction, rng)
  local colour = vec3(1)
  for _ = 1, BOUNCES do
    local ground = direction.y < 0 and -origin.y / direction.y or FAR
    local distance, found = tracer.nearest(scene, origin, direction, ground)
    if distance >= FAR then
      return colour * (1 - direction.y * vec3(0.6, 0.4, 0))
    end
    origin = origin + distance * direction
    local normal, tint, is_mirror = vec3(0, 1, 0), vec3(0.5), false
    if found ~= GROUND then
      local sphere = scene.spheres[found]
      normal, tint = (origin - sphere.centre) / sphere.radius, sphere.colour
      is_mirror = sphere.is_mirror == 1
    end
    if is_mirror then
      direction, tint = direction - 2 * dot(direction, normal) * normal, 0.6 + 0.4 * tint
    else
      direction = 1.001 * normal + random_direction(rng)
    end
    colour, direction = colour * tint, mf.normalize(direction)
  end
  return vec3()
end

---The ray through a point of a picture that is `width` wide.
function tracer.camera(y, x, width)
  return vec3(0.6, 1.8, -3), mf.normalize(vec3(x / width - 0.5, 0.06 - y / width, 0.9))
end

---The mean of `samples` paths through a pixel.
function tracer.pixel(scene, y, x, width, samples)
  local rng, sum = mf.rng(2, y * width + x), vec3()
  for _ = 1, samples do
    local origin, direction =
      tracer.camera(f32(y) + f32(rng:uniform()), f32(x) + f32(rng:uniform()), f32(width))
    sum = sum + radiance(scene, origin, direction, rng)
  end
  return sum / samples
end

return tracer
