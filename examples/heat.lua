-- Heat spreading through a plate: a two-dimensional stencil, in batches that are cached graphs.
--
--     luajit examples/heat.lua [SIDE [STEPS [PICTURE.png]]]
package.path = (arg[0]:match("^.*/") or "") .. "?.lua;" .. package.path
local ffi = require "ffi"
local mf = require "moonflow"
local plate = require "common.plate"
local program = require "common.program"

-- Even, so that every full batch starts from the same buffer.
local BATCH = 100

local side, steps, path = plate.arguments()
local ctx = program.try(mf.context)
local current, spare = ctx:data("f64", side, side), ctx:data("f64", side, side)

local function step(u, out)
  local last = side - 1
  ctx:parallel_for(out.shape, function(i, j)
    out[i][j] = plate.next(u[i][j], u[math.max(i - 1, 0)][j], u[math.min(i + 1, last)][j],
      u[i][math.max(j - 1, 0)], u[i][math.min(j + 1, last)])
  end)
end

ctx:parallel_for(current.shape, function(i, j) current[i][j] = plate.initial(i, j, side) end)

local started = program.now()
local reported = started
for first = 1, steps, BATCH do
  local done = math.min(first + BATCH - 1, steps)
  ctx:scope(function()
    for _ = first, done do
      step(current, spare)
      current, spare = spare, current
    end
  end)
  ctx:sync()
  if program.now() - reported > 2 and done < steps then
    reported = program.now()
    io.stderr:write(("step %d of %d, about %.0f s left\n"):format(
      done, steps, (reported - started) * (steps - done) / done))
  end
end

local values = ffi.new("double[?]", side * side)
current:get(values)
print("device: " .. ctx.device)
print(("steps: %d"):format(steps))
plate.report(values, side, steps, path)
ctx:finalize()
