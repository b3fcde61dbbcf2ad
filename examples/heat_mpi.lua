-- heat.lua across MPI ranks, with the same bits. Each rank holds a band of rows between two ghost
-- rows, which travel while the inside of the band is computed.
--
--     mpirun -n 4 luajit examples/heat_mpi.lua [SIDE [STEPS [PICTURE.png]]]
package.path = (arg[0]:match("^.*/") or "") .. "?.lua;" .. package.path
local ffi = require "ffi"
local plate = require "common.plate"
local program = require "common.program"
local mpi = program.try(require, "moonflow.mpi") --[[@as moonflow.mpi]]

local side, steps, path = plate.arguments()
local ctx = program.try(mpi.context)
local comm = mpi.world(ctx)
program.check(side >= 2 * comm.size, "SIDE must be at least %d, two rows a rank", 2 * comm.size)

local first = math.floor(comm.rank * side / comm.size)
local rows = math.floor((comm.rank + 1) * side / comm.size) - first
local above, below = comm.rank > 0 and comm.rank - 1, comm.rank < comm.size - 1 and comm.rank + 1

-- Rows 1 to `rows` are this rank's.
local current, spare = ctx:zeros("f64", rows + 2, side), ctx:zeros("f64", rows + 2, side)

--- Updates `count` rows from `row` on. The slices tell the runtime which rows that involves.
local function update(from, to, row, count)
  local north = math.max(row - 1, above and 0 or 1)
  local south = math.min(row + count, below and rows + 1 or rows)
  local u, out = from:slice(north, south - north + 1), to:slice(row, count)
  local shift, bottom, last = row - north, south - north, side - 1
  ctx:parallel_for(out.shape, function(k, j)
    local i = k + shift
    out[k][j] = plate.next(u[i][j], u[math.max(i - 1, 0)][j], u[math.min(i + 1, bottom)][j],
      u[i][math.max(j - 1, 0)], u[i][math.min(j + 1, last)])
  end)
end

local function step(from, to)
  comm:sendrecv(from:slice(1, 1), above, from:slice(rows + 1, 1), below)
  comm:sendrecv(from:slice(rows, 1), below, from:slice(0, 1), above)
  update(from, to, 2, rows - 2)
  update(from, to, 1, 1)
  update(from, to, rows, 1)
end

local band = current:slice(1, rows)
ctx:parallel_for(band.shape, function(i, j) band[i][j] = plate.initial(first + i, j, side) end)

ctx:loop(math.floor(steps / 2), function()
  step(current, spare)
  step(spare, current)
end)
if steps % 2 == 1 then
  step(current, spare)
  current = spare
end

local whole = comm.rank == 0 and ctx:data("f64", side, side) or nil
comm:gather(current:slice(1, rows), whole)
if whole then
  local values = ffi.new("double[?]", side * side)
  whole:get(values)
  print("device: " .. ctx.device)
  print(("ranks: %d"):format(comm.size))
  print(("steps: %d"):format(steps))
  plate.report(values, side, steps, path)
end
ctx:finalize()
