-- A soak, from the root of the checkout:
--   luajit spec/model/soak.lua SECONDS [DEVICE [FIRST_SEED]]
-- It runs random programs in contexts that live throughout and in ones that come and go, beside
-- large buffers that are dropped and evicted. It checks every result, and fails unless each kind of
-- memory is no higher in the last quarter of the time than in the second. The kinds: the process's
-- resident memory, malloc's blocks in use, the GPU's memory, and the runtime's pools and caches.
package.cpath = package.cpath .. ";" .. (os.getenv("MOONFLOW_BUILD") or "build") .. "/?.so"

local seconds, first_seed = tonumber(arg[1]), tonumber(arg[3] or 1)
if not seconds or seconds < 8 or not first_seed or #arg > 3 then
  io.stderr:write("usage: luajit spec/model/soak.lua SECONDS [DEVICE [FIRST_SEED]]; 8 s or more\n")
  os.exit(2)
end

local ffi = require "ffi"
local mf = require "moonflow"
local Check = require "spec.model.check"
local begin = require "spec.model.watchdog"(40)

ffi.cdef [[
  int soak_memory(size_t *free, size_t *total) __asm__("cuMemGetInfo_v2");
  struct soak_heap { size_t before[4], mapped, between[2], used, after[2]; };
  struct soak_heap soak_heap(void) __asm__("mallinfo2");
]]

local MIB = 2 ^ 20
local SLACK = { host = 8 * MIB, heap = 4 * MIB, driver = 16 * MIB, reserved = 8 * MIB, cache = MIB }
local LASTING_OPTIONS = { cache_bytes = MIB }
local COLUMNS = { "host", "heap", "driver", "reserved", "cache" }

local ctx = mf.context { device = arg[2], memory_bytes = 16 * MIB, cache_bytes = MIB }
local on_gpu = ctx.device:find("^cuda") ~= nil
-- Rare large temps would take hours to fill the pools, which keep spare blocks up to a bound.
local lasting = Check.new { device = ctx.device, reuse = true, threads = true, small = true }
local passing = Check.new { device = ctx.device, threads = true }

local function resident_bytes()
  local file = assert(io.open("/proc/self/statm"))
  local _, pages = file:read("*n", "*n")
  file:close()
  return pages * 4096
end

--- What all processes use of the GPU, so the soak needs it to itself.
local function driver_bytes()
  local sizes = ffi.new("size_t[2]")
  ctx:task():run(function()
    assert(ffi.load("libcuda.so.1").soak_memory(sizes, sizes + 1) == 0)
  end)
  return tonumber(sizes[1] - sizes[0])
end

local function sample()
  begin("a look at the memory")
  collectgarbage()
  ctx:sync()
  local sizes = { host = resident_bytes(), driver = on_gpu and driver_bytes() or 0 }
  local heap = ffi.C.soak_heap()
  sizes.heap, sizes.reserved, sizes.cache = tonumber(heap.used + heap.mapped), 0, 0
  local contexts = { ctx }
  for _, each in pairs(lasting.contexts) do
    contexts[#contexts + 1] = each
  end
  for _, each in ipairs(contexts) do
    local stats = each:stats()
    sizes.reserved = sizes.reserved + stats.bytes_reserved
    sizes.cache = sizes.cache + stats.cache_bytes
  end
  return sizes
end

local function add(i, y, x)
  y[i] = y[i] + x[i]
end

-- Twice the cap stays alive, and each turn leaves a buffer of another size to the collector.
local LENGTH = MIB / 4
local totals = {}
for k = 1, 16 do
  totals[k] = { data = ctx:zeros("f64", LENGTH), value = 0 }
end

local function churn(turn)
  begin("large buffer " .. turn)
  local total = totals[turn % #totals + 1]
  local fresh = ctx:data("f64", LENGTH + turn % 7 * 1000):fill(turn)
  ctx:scope(function()
    ctx:parallel_for(LENGTH, add, total.data, fresh)
  end)
  total.value = total.value + turn
  assert(total.data:slice(turn % LENGTH, 1):get()[1] == total.value, "a large buffer is wrong")
end

local function check(checker, seed, options)
  begin(("seed %d in a %s context"):format(seed, checker == lasting and "lasting" or "passing"))
  local failure, script = checker:seed(seed, options)
  if failure then
    error(("seed %d: %s\n%s"):format(seed, failure, script), 0)
  end
end

local turn = first_seed - 1

local function work()
  turn = turn + 1
  check(lasting, turn, LASTING_OPTIONS)
  if turn % 16 == 0 then
    check(passing, turn)
    churn(turn / 16)
  end
end

-- The driver keeps the memory of as many graphs as have ever lived at once. Rare programs would
-- raise that mark for hours, so it is set beforehand, above what any one of them needs.
local crowded = Check.new { device = ctx.device, reuse = true, threads = true, nests = true }
for seed = 1, 100 do
  check(crowded, seed, { cache_bytes = 128 * MIB })
end
crowded:close()

-- Compiling takes memory of its own, once, so the time starts after it.
for _ = 1, 300 do
  work()
end

print(("%8s %9s %9s %9s %9s %9s %9s  (MiB)"):format("seconds", "seed", unpack(COLUMNS)))
local started, peaks = os.time(), { {}, {}, {}, {} }
local steps = seconds >= 60 and 20 or 8
for step = 1, steps do
  repeat
    work()
  until os.time() - started >= seconds * step / steps
  -- A cache keeps its latest graphs whatever their size, so every sample follows the same ones.
  for seed = 1, 8 do
    check(lasting, seed, LASTING_OPTIONS)
  end
  local sizes, peak = sample(), peaks[math.ceil(4 * step / steps)]
  io.write(("%8d %9d"):format(os.time() - started, turn))
  for _, name in ipairs(COLUMNS) do
    io.write((" %9.1f"):format(sizes[name] / MIB))
    peak[name] = math.max(peak[name] or 0, sizes[name])
  end
  io.write("\n")
  io.flush()
end
lasting:close()
ctx:finalize()

local level = true
for _, name in ipairs(COLUMNS) do
  local growth = peaks[4][name] - peaks[2][name]
  if growth > SLACK[name] then
    level = false
    print(("%s memory grew by %.1f MiB"):format(name, growth / MIB))
  end
end
print(level and "memory is level on " .. ctx.device or "memory is not level")
os.exit(level and 0 or 1)
