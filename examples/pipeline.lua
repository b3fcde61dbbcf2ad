-- Upload, compute and download, overlapped. Pinned data is cut into chunks; `prefetch` and `flush`
-- move only their own chunk, so one chunk is computed while the next arrives and the last leaves.
--
--     luajit examples/pipeline.lua [ELEMENTS]
package.path = (arg[0]:match("^.*/") or "") .. "?.lua;" .. package.path
local ffi = require "ffi"
local mf = require "moonflow"
local program = require "common.program"

local CHUNKS, STREAMS, BLOCK, REPEATS = 16, 4, 256, 5

local ctx = program.try(mf.context)
local on_gpu = ctx.device:find("^cuda")
local n = program.count(1, "ELEMENTS", on_gpu and 2 ^ 26 or 2 ^ 20, CHUNKS)

-- Overlap pays most when computing takes about as long as a copy.
local rounds = on_gpu and 192 or 4

local scramble = mf.kernel [[
  __global__ void scramble(unsigned n, int rounds, const int *input, int *output) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    unsigned value = input[i];
    for (int round = 0; round < rounds; round++) {
      value ^= value << 13;
      value ^= value >> 17;
      value ^= value << 5;
    }
    output[i] = value;
  }]]

local function scrambled(value)
  for _ = 1, rounds do
    value = bit.bxor(value, bit.lshift(value, 13))
    value = bit.bxor(value, bit.rshift(value, 17))
    value = bit.bxor(value, bit.lshift(value, 5))
  end
  return value
end

local input, input_memory = ctx:pinned("i32", n)
local output, output_memory = ctx:pinned("i32", n)
local streams = ctx:streams(STREAMS)

local function process(chunks)
  local sources, targets = input:split(chunks), output:split(chunks)
  for k, source in ipairs(sources) do
    local place = streams[(k - 1) % STREAMS + 1]
    source:prefetch()
    ctx:launch(scramble, { grid = math.ceil(#source / BLOCK), block = BLOCK, place = place },
      #source, rounds, source, targets[k]:write())
    targets[k]:flush()
  end
  ctx:sync()
end

---The best time from host memory to host memory. Every run starts with nothing on the device.
local function measure(chunks)
  local best = math.huge
  for _ = 1, REPEATS do
    ffi.fill(output_memory, 4 * n)
    input:touch()
    output:touch()
    local started = program.now()
    process(chunks)
    best = math.min(best, program.now() - started)
  end
  -- No result is 0, which finds every element left out; a sample is computed again.
  for i = 0, n - 1 do
    if output_memory[i] == 0 or (i % 1009 == 0 and output_memory[i] ~= scrambled(i + 1)) then
      program.check(false, "element %d is wrong with %d chunks", i, chunks)
    end
  end
  return best
end

for i = 0, n - 1 do
  input_memory[i] = i + 1
end
local serial, overlapped = measure(1), measure(CHUNKS)
print("device: " .. ctx.device)
print(("serial: %.2f ms"):format(1e3 * serial))
print(("overlapped: %.2f ms"):format(1e3 * overlapped))
print(("speed-up: %.2f x%s"):format(serial / overlapped,
  on_gpu and "" or " (on the CPU, copies and kernels share the same cores)"))
ctx:finalize()
