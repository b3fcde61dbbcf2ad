-- The few kernels that random programs use. Each CUDA C kernel has a twin in Lua for the model; the
-- Lua kernels are their own twins. All arithmetic is exact, and no two updates commute.
local ffi = require "ffi"

local kernels = {}

kernels.SOURCE = [[
#define EACH(i, n) int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n)

// A view of three dimensions, less its first extent and its last stride.
__device__ int offset(int i, int rows, int columns, int plane, int row) {
  return i / (rows * columns) * plane + i / columns % rows * row + i % columns;
}

// Some launches take far longer than others, so that a GPU shows a missing edge too.
__device__ void dawdle(int k) {
#ifndef MF_CPU
  if (k % 8 == 0) __nanosleep(20000);
#endif
}

__global__ void mix(int n, int k, int keep, int *y, int y1, int y2, int y3, int y4,
                    const int *x, int x1, int x2, int x3, int x4) {
  EACH(i, n) {
    dawdle(k);
    int *target = y + offset(i, y1, y2, y3, y4);
    *target = ((keep ? 3u * *target : 0u) + x[offset(i, x1, x2, x3, x4)] + k) % 10007;
  }
}

__global__ void add(int n, int k, int *y) { EACH(i, n) atomicAdd(y + i, k); }
__global__ void count(int *y, const long long *n) { EACH(i, 1) *y = (3u * *y + *n) % 10007; }
__global__ void test(int *flag, const int *x) { EACH(i, 1) *flag = *x % 3; }
__global__ void nothing() {}

// Programs take the first two as data, and reach the third only through kernels.
__device__ int variable[24];
__constant__ int weights[24];
__device__ int hidden;

__global__ void to_variable(int n, int k, const int *x) {
  EACH(i, n) { dawdle(k); variable[i] = (3u * variable[i] + x[i] + k) % 10007; }
}
__global__ void from_variable(int n, int k, int *y) {
  EACH(i, n) { dawdle(k); y[i] = (3u * y[i] + variable[i] + weights[i] + k) % 10007; }
}
__global__ void to_hidden(int k, int keep, const int *x) {
  EACH(i, 1) { dawdle(k); hidden = (keep ? 3u * hidden + *x + k : k) % 10007; }
}
__global__ void from_hidden(int k, int *y) { EACH(i, 1) *y = (3u * *y + hidden + k) % 10007; }
]]

-- The model's memory for the variables, which outlives a context as the module's does.
local variable, weights = ffi.new("double[24]"), ffi.new("double[24]")
local hidden = ffi.new("double[1]")
kernels.variables = { variable = variable, weights = weights, hidden = hidden }

local function offset(i, rows, columns, plane, row)
  local line = math.floor(i / columns)
  return math.floor(line / rows) * plane + line % rows * row + i % columns
end

kernels.twins = {
  mix = function(i, _, k, keep, y, y1, y2, y3, y4, x, ...)
    local target = offset(i, y1, y2, y3, y4)
    y[target] = ((keep == 1 and 3 * y[target] or 0) + x[offset(i, ...)] + k) % 10007
  end,
  add = function(i, _, k, y)
    y[i] = y[i] + k
  end,
  count = function(_, y, passes)
    y[0] = (3 * y[0] + passes[0]) % 10007
  end,
  test = function(_, flag, x)
    flag[0] = x[0] % 3
  end,
  nothing = function() end,
  to_variable = function(i, _, k, x)
    variable[i] = (3 * variable[i] + x[i] + k) % 10007
  end,
  from_variable = function(i, _, k, y)
    y[i] = (3 * y[i] + variable[i] + weights[i] + k) % 10007
  end,
  to_hidden = function(_, k, keep, x)
    hidden[0] = (keep == 1 and 3 * hidden[0] + x[0] + k or k) % 10007
  end,
  from_hidden = function(_, k, y)
    y[0] = (3 * y[0] + hidden[0] + k) % 10007
  end,
}

kernels.lua = {
  mix = function(i, y, x, k)
    y[i] = (3 * y[i] + x[i] + k) % 10007
  end,
  assign = function(i, y, x, k)
    y[i] = (x[i] + k) % 10007
  end,
  mix_even = function(i, y, x, k)
    if i % 2 == 0 then
      y[i] = (x[i] + k) % 10007
    end
  end,
  mix_next = function(i, y, x, k, n)
    y[i] = (3 * y[i] + x[(i + 1) % n] + k) % 10007
  end,
  -- A GPU shares these three loops: across indices, along the loop, and laid end to end.
  mix_next_across = function(i, y, x, k, n)
    local sum = k
    for j = 0, 39 do sum = sum + x[(i + j) % n] end
    y[i] = (3 * y[i] + sum) % 10007
  end,
  mix_next_along = function(i, y, x, k, n)
    local most, sum = 0, k -- the sum keeps an undefined value, which math.max may drop
    for j = 0, 63 do
      local value = x[(i * 7 + j) % n]
      most, sum = math.max(most, value), sum + value
    end
    y[i] = (3 * y[i] + most + sum) % 10007
  end,
  mix_next_ragged = function(i, y, x, k, n)
    local sum = k
    for j = 0, 20 + i do sum = sum + x[(i * 7 + j) % n] end
    y[i] = (3 * y[i] + sum) % 10007
  end,
  mix_first = function(i, y, x, k)
    y[i] = (3 * y[i] + x[0] + k) % 10007
  end,
  mix_tile = function(i, j, y, x, k)
    y[i][j] = (3 * y[i][j] + x[i][j] + k) % 10007
  end,
  add_passes = function(i, y, passes, k)
    y[i] = (3 * y[i] + tonumber(passes[0]) + k) % 10007
  end,
  scatter = function(i, y, at)
    y[at[i]] = 1
  end,
  nothing = function() end,
  digest = function(i, x)
    return x[i] % 101
  end,
}

--- A condition for a loop or branch.
function kernels.indivisible(x)
  return function()
    return x[0] % 3 ~= 0
  end
end

return kernels
