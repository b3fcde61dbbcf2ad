-- A dam break, by smoothed particles. Each step sorts the particles by cell and scans the cells'
-- counts, so that a particle finds its neighbours in three runs of the sorted order.
--
--     luajit examples/fluid.lua [SIDE [STEPS [PICTURE.png]]]
package.path = (arg[0]:match("^.*/") or "") .. "?.lua;" .. package.path
local mf = require "moonflow"
local picture, program = require "common.picture", require "common.program"

-- The unit of length is a cell's side, which is also the reach of a particle.
local DT, GRAVITY, STIFFNESS, VISCOSITY, SPACING, REST, ZOOM = 0.01, 1, 150, 1, 0.5, 2.35, 6
local side, steps = program.count(1, "SIDE", 40, 2), program.count(2, "STEPS", 1200, 1)
local ctx, n, width = program.try(mf.context), side * side, side + 4
local x, v, force = ctx:data(mf.vec2f, n), ctx:zeros(mf.vec2f, n), ctx:data(mf.vec2f, n)
local cell, order, density = ctx:data("i32", n), ctx:data("i32", n), ctx:data("f32", n)
local starts = ctx:data("i32", width * width + 1)

---Sums `term(j, offset, weight)` over the particles j in reach of a point. Their cells must exist.
local function around(point, sum, term)
  for row = -1, 1 do
    local middle = (math.floor(point.y) + row) * width + math.floor(point.x)
    for k = starts[middle - 1], starts[middle + 2] - 1 do
      local offset = point - x[order[k]]
      sum = sum + term(order[k], offset, math.max(1 - mf.length(offset), 0))
    end
  end
  return sum
end

local function squared(_, _, weight) return weight * weight end
local function within_walls(at) return math.min(math.max(at, 1), width - 1.01) end

local function step()
  local counts = ctx:temp("i32", width * width):fill(0)
  ctx:parallel_for(n, function(i)
    cell[i], order[i] = math.floor(x[i].y) * width + math.floor(x[i].x), i
    mf.atomic_add(counts, cell[i], 1)
  end)
  ctx:sort(cell, order)
  ctx:offsets(starts, #counts, function(c) return counts[c] end)
  ctx:parallel_for(n, function(i) density[i] = around(x[i], 0, squared) end)
  ctx:parallel_for(n, function(i)
    force[i] = around(x[i], mf.vec2f(0, -GRAVITY), function(j, offset, weight)
      local push = STIFFNESS * math.max(density[i] + density[j] - 2 * REST, 0)
      return weight * (push / (mf.length(offset) + 1e-3) * offset + VISCOSITY * (v[j] - v[i]))
    end)
  end)
  ctx:parallel_for(n, function(i)
    local free = x[i] + DT * (v[i] + DT * force[i])
    local held = mf.vec2f(within_walls(free.x), within_walls(free.y))
    x[i], v[i] = held, (held - x[i]) / DT
  end)
end

ctx:parallel_for(n, function(i) x[i] = 1 + SPACING * mf.vec2f(i % side, math.floor(i / side)) end)
local energy = mf.map(function(at, u) return GRAVITY * at.y + mf.dot(u, u) / 2 end, x, v)
local before = energy:mean():get()
ctx:loop(steps, step)
local after = energy:mean():get()
program.check(after <= 1.05 * before, "the energy rose from %g to %g", before, after)

local pixels = ctx:data(picture.Pixel, (width - 2) * ZOOM, (width - 2) * ZOOM)
ctx:parallel_for(pixels.shape, function(row, column)
  local wet = around(mf.vec2f(1 + column / ZOOM, width - 1 - (row + 1) / ZOOM), 0, squared)
  pixels[row][column] = picture.pixel(1 - wet, 1 - wet / 4, 1)
end)
print(("device: %s\nenergy: %.3f, from %.3f"):format(ctx.device, after, before))
picture.save(pixels, arg[3] or "fluid.png")
ctx:finalize()
