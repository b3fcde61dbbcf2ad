-- A halo exchange between two ranks, in Moonflow and in C by turns. Every run's values are checked.
-- On a GPU both stage through pinned memory.
--
--     mpirun -n 2 luajit bench/mpi/halo.lua FOLDER_OF_THE_C_LIBRARIES
package.path = (arg[0]:match("^.*/") or "") .. "../?.lua;" .. package.path
local ffi = require "ffi"
local clock = require "clock"
local mpi = require "moonflow.mpi"

ffi.cdef [[ double halo_run(double *grid, int device, int width, int steps, bool update); ]]

local WIDTHS = { 1024, 16384, 131072 }
local ROWS, LEAST_STEPS, SECONDS_PER_RUN, SECONDS_PER_ROW = 5, 10, 0.001, 1.2

local ctx = mpi.context()
local backend, ordinal = ctx.device:match("^(%a+):(%d+)$")
local comm = mpi.world(ctx, { staged = backend == "cuda" })
local peer = ffi.load(("%s/halo_%s.so"):format(assert(arg[1], "which folder?"), backend))
assert(comm.size == 2, "the benchmark takes two ranks")
local other = 1 - comm.rank

local function initial(rank, row, j)
  return (rank * ROWS + row) * 2 ^ 32 + j * 2 ^ 12
end

--- After an even number of steps, an updated edge has been to the other rank and back.
local function expected(row, j, steps, update)
  if row == 1 or row == 3 then
    return initial(comm.rank, row, j) + (update and steps or 0)
  elseif row == 2 then
    return initial(comm.rank, row, j)
  elseif update then
    return initial(comm.rank, row == 0 and 1 or 3, j) + steps - 1
  end
  return initial(other, row == 0 and 3 or 1, j)
end

local function slowest(seconds)
  local scalar = ctx:scalar("f64", seconds)
  comm:allreduce(scalar, "max")
  return scalar:get()
end

--- The contenders, each a function from values and steps to seconds.
local function contenders(width, update)
  local grid = ctx:data("f64", ROWS, width)
  local function row(k)
    return grid:slice(k, 1):reshape(width)
  end
  local top_ghost, top, bottom, bottom_ghost = row(0), row(1), row(3), row(4)
  local function follow_ghosts(j)
    top[j] = top_ghost[j] + 1
    bottom[j] = bottom_ghost[j] + 1
  end
  local function step()
    comm:sendrecv(top, other, bottom_ghost)
    comm:sendrecv(bottom, other, top_ghost)
    if update then
      ctx:parallel_for(width, follow_ghosts)
    end
  end
  local function timed(submit)
    return function(values, steps)
      grid:set(values)
      ctx:sync()
      slowest(0)
      local started = clock.now()
      submit(steps)
      ctx:sync()
      local seconds = clock.now() - started
      grid:get(values)
      return seconds
    end
  end
  local function in_c(values, steps)
    return peer.halo_run(values, tonumber(ordinal), width, steps, update)
  end
  -- The size of the pages changes the speed of a copy between processes twofold.
  local function in_c_on_the_same_memory(values, steps)
    local seconds
    ctx:task(grid:set(values)):run(function(_, pointer) seconds = in_c(pointer, steps) end)
    grid:get(values)
    return seconds
  end
  return {
    backend == "cpu" and in_c_on_the_same_memory or in_c,
    timed(function(steps) ctx:loop(steps, step) end),
    timed(function(steps)
      for _ = 1, steps do
        step()
      end
    end),
  }
end

--- The seconds that one step takes.
local function run(contender, values, width, steps, update)
  for row = 0, ROWS - 1 do
    for j = 0, width - 1 do
      values[row * width + j] = initial(comm.rank, row, j)
    end
  end
  local seconds = contender(values, steps)
  for row = 0, ROWS - 1 do
    for j = 0, width - 1 do
      if values[row * width + j] ~= expected(row, j, steps, update) then
        error(("row %d is wrong at %d after %d steps"):format(row, j, steps))
      end
    end
  end
  return slowest(seconds) / steps
end

--- The best time of a step for each contender. Runs are short, so that on a busy machine some have
--- both ranks running throughout.
local function measure(width, update)
  local values, all = ffi.new("double[?]", ROWS * width), contenders(width, update)
  local best = {}
  for k, contender in ipairs(all) do
    best[k] = run(contender, values, width, 2, update)
  end
  local started = clock.now()
  repeat
    local steps = 2 * math.ceil(math.max(SECONDS_PER_RUN / best[1], LEAST_STEPS) / 2)
    for k, contender in ipairs(all) do
      best[k] = math.min(best[k], run(contender, values, width, steps, update))
    end
  until slowest(clock.now() - started) > SECONDS_PER_ROW
  return unpack(best)
end

local function say(format, ...)
  if comm.rank == 0 then
    print(format:format(...))
  end
end

say("Two rows each way between 2 ranks on %s; the best run, in microseconds a step.\n", ctx.device)
say("| Step | Row | C | `ctx:loop` | Ratio | Plain calls | Ratio |")
say("|---|--:|--:|--:|--:|--:|--:|")
-- Without the update, Moonflow would rightly leave a GPU's rows on the host, and C would not.
for _, update in ipairs(backend == "cuda" and { true } or { false, true }) do
  for _, width in ipairs(WIDTHS) do
    local c, loop, plain = measure(width, update)
    say("| %s | %d KiB | %.1f | %.1f | %.2f | %.1f | %.2f |",
      update and "exchange, then a kernel" or "exchange", width / 128, c * 1e6, loop * 1e6,
      loop / c, plain * 1e6, plain / c)
  end
end
ctx:finalize()
