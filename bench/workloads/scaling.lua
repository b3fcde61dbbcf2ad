-- Work whose cost per unit must not depend on a size. Each runs at two sizes.

local new_random = require "bench.workloads.random"

local N, RATE = 256, 0.01
local WINDOW, ROUND = 10, 100

local scaling = {}

-- `count` data, or slices of one datum, each written by a task of its own.
local function make_live(bench, job)
  if not job.slices then
    return bench:tiny_data(job.count)
  end
  local slices = bench.ctx:data("f64", job.count * N):split(job.count)
  for i, slice in ipairs(slices) do
    bench:patterned(slice, i - 1)
  end
  return slices
end

-- A round is a chain through a window of the live data. The window moves on after each round, so
-- at either size the rounds have one structure and changing arguments.
function scaling.live(bench, job)
  local ctx, axpy = bench.ctx, bench.kernels.axpy
  local live, hub = make_live(bench, job), bench:tiny_data(1)[1]
  local first = 0
  local function round()
    for k = 1, ROUND / 2 do
      local other = live[(first + k % WINDOW) % job.count + 1]
      ctx:launch(axpy, N, N, RATE, other, hub)
      ctx:launch(axpy, N, N, -RATE, hub, other)
    end
    first = first + 10007
  end
  local seconds = bench:time(job.scopes and function() ctx:scope(round) end or round)
  return seconds / ROUND, bench:checksums { hub, live[1] }
end

-- Ten entries a row, in no order. Returns their sum.
local function write_matrix(path, entries)
  local random, rows, sum = new_random(), entries / 10, 0
  local file = assert(io.open(path, "w"))
  assert(file:write("%%MatrixMarket matrix coordinate real general\n"))
  assert(file:write(("%d %d %d\n"):format(rows, rows, entries)))
  for _ = 1, entries do
    local row, column, value = random() % rows + 1, random() % rows + 1, random() % 65536 / 64
    assert(file:write(("%d %d %.10e\n"):format(row, column, value)))
    sum = sum + value
  end
  assert(file:close())
  return sum
end

function scaling.read_matrix(bench, job)
  local mtx, path = require "moonflow.mtx", os.tmpname()
  local written, matrix = write_matrix(path, job.entries), nil
  local ok, seconds = pcall(bench.time, bench, function() matrix = mtx.read(path) end)
  os.remove(path)
  assert(ok and matrix, seconds)
  local sum = 0
  for k = 0, matrix.count - 1 do
    sum = sum + matrix.values[k]
  end
  assert(sum == written, "the entries read do not add up to those written")
  return seconds / job.entries, { sum }
end

return scaling
