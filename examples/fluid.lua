-- A dam break, by smoothed particles. Each step sorts the particles by cell and scans the cells'
-- counts, so that a particle finds its neighbours in three runs of the sorted order.
--
--     luajit examples/fluid.lua [SIDE [STEPS]]
package.path = (arg[0]:match("^.*/") or "") .. "?.lua;" .. package.path
local mf = require "moonflow"
local program = require "common.program"

-- The unit of length is a cell's side, which is also the reach of a particle.
local DT, GRAVITY, STIFFNESS, VISCOSITY, SPACING, REST = 0.01, 1, 150, 1, 0.5, 2.1

local side, steps = program.count(1, "SIDE", 24, 2), program.count(2, "STEPS", 1000, 0)
local n, width = side * side, side + 4
local ctx = program.try(mf.context)
local x, v, force = ctx:data(mf.vec2f, n), ctx:data(mf.vec2f, n), ctx:data(mf.vec2f, n)
local cell, order, density = ctx:data("i32", n), ctx:data("i32", n), ctx:data("f32", n)
local counts, starts = ctx:data("i32", width * width), ctx:data("i32", width * width + 1)

---Folds `add(total, j, offset, weight)` over the particles within reach of particle i.
local function neighbours(i, total, add)
  for row = -1, 1 do
    local middle = cell[i] + row * width
    for k = starts[middle - 1], starts[middle + 2] - 1 do
      local offset = x[order[i]] - x[order[k]]
      total = add(total, order[k], offset, math.max(1 - mf.length(offset), 0))
    end
  end
  return total
end

local function step()
  counts:fill(0)
  ctx:parallel_for(n, function(i)
    cell[i], order[i] = math.floor(x[i].y) * width + math.floor(x[i].x), i
    mf.atomic_add(counts, cell[i], 1)
  end)
  ctx:sort(cell, order)
  ctx:offsets(starts, #counts, function(c) return counts[c] end)
  ctx:parallel_for(n, function(i)
    density[order[i]] = neighbours(i, 0, function(sum, _, _,
      weight) return sum + weight * weight end)
  end)
  ctx:parallel_for(n, function(k)
    local i = order[k]
    force[i] = neighbours(k, mf.vec2f(0, -GRAVITY), function(sum, j, offset, weight)
      local push = STIFFNESS * math.max(density[i] + density[j] - 2 * REST, 0) * weight
      return sum + push / (mf.length(offset) + 1e-3) * offset + VISCOSITY * weight * (v[j] - v[i])
    end)
  end)
  -- The walls are one cell in, so that every particle has eight cells around its own.
  ctx:parallel_for(n, function(i)
    local free = x[i] + DT * (v[i] + DT * force[i])
    local function inside(at) return math.min(math.max(at, 1), width - 1.01) end
    local held = mf.vec2f(inside(free.x), inside(free.y))
    x[i], v[i] = held, (held - x[i]) / DT
  end)
end

ctx:parallel_for(n, function(i)
  x[i], v[i] = mf.vec2f(1 + i % side * SPACING, 1 + math.floor(i / side) * SPACING), mf.vec2f(0, 0)
end)
local height = mf.map(function(at) return at.y end, x)
local energy = GRAVITY * height + mf.map(mf.dot, v, v) / 2
local before = energy:mean():get()
ctx:loop(steps, step)
local after = energy:mean():get()
program.check(after <= 1.05 * before, "the energy rose from %g to %g", before, after)
print("device: " .. ctx.device)
print(("energy: %.3f, from %.3f; the fluid is %.1f high"):format(after, before, height:max():get()))
ctx:finalize()
