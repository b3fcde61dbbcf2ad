-- The graph in version1-*.mfg. Those files are never written again: every release must run them as
-- they are. They were saved by `luajit version1.lua FILE`, one with
-- CXX="g++ -march=x86-64-v2 -Wl,-z,noseparate-code" and one on the stand-in driver, as sm_80.
local ffi = require "ffi"
local mf = require "moonflow"

local ctx = mf.context()
local Pair = mf.struct { { "at", mf.vec2f }, { "turn", mf.mat("i16", 2, 2) } }
local grid = ctx:wrap("f64", ffi.new("double[12]", { 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12 }), 3, 4)
local pick = ctx:wrap("i32", ffi.new("int32_t[1]", { 2 }), 1)
local pairs = ctx:wrap(Pair, ffi.new("uint8_t[32]"), 2)
local sum, middle = ctx:data("f64"), grid:view({ 1, 2 }, { 1, 2 })

local steps
local graph = ctx:record(function()
  local function add_up()
    ctx:reduce(sum, "sum", 2000, function(i) return grid[1][1 + i % 2] end)
  end
  add_up()
  steps = ctx:loop_while(sum, function()
    local halves = ctx:temp("f64", 2, 2)
    ctx:parallel_for({ 2, 2 }, function(i, j) halves[i][j] = math.floor(middle[j][i] / 2) end)
    middle:copy(halves)
    add_up()
  end, { max = 1e9 })
  ctx:parallel_for(1, function()
    assert(pick[0] ~= 7, "seven")
    print("picked", grid[0][pick[0]])
    pairs[1].at = mf.vec2f(1, 2)
  end)
  if ctx.device:find("^cpu") then
    ctx:launch(mf.kernel [[
      __device__ int launches = 10;
      __global__ void reverse(double *x) {
        __shared__ double kept[4];
        kept[threadIdx.x] = __shfl_xor_sync(15, x[threadIdx.x], 1);
        __syncthreads();
        x[threadIdx.x] = threadIdx.x ? kept[threadIdx.x ^ 2] : ++launches;
      }]], { grid = 1, block = 4 }, grid)
  end
end)
graph:save(arg[1], { grid = grid, middle = middle, pick = pick, pairs = pairs, steps = steps })
