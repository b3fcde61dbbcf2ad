-- A stream set over the chunks of one array. The chunks are disjoint, so the launches overlap, and
-- a later task on the whole array waits for all of them.
local mf = require "moonflow"

local ctx = mf.context()
local n, block = 100003, 256
local squares = ctx:data("f64", n)

local fill_squares = mf.kernel [[
  __global__ void fill_squares(int first, int count, double *chunk) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) chunk[i] = double(first + i) * (first + i);
  }]]

local streams = ctx:streams(4)
local configs, arguments, first = {}, {}, 0
for k, chunk in ipairs(squares:split(#streams)) do
  configs[k] = { grid = math.ceil(#chunk / block), block = block }
  arguments[k] = { first, #chunk, chunk:write() }
  first = first + #chunk
end
streams:launch(fill_squares, configs, arguments)

for k, value in ipairs(squares:get() --[[@as table]]) do
  assert(value == (k - 1) ^ 2, "wrong square")
end
print(("%s: %d squares on %d streams"):format(ctx.device, n, #streams))
ctx:finalize()
