-- A short script, timed from its process's start to its answer: `start.lua start device=NAME`.

local mf = require "moonflow"

local ctx = mf.context { device = table.concat(arg, " "):match("device=(%S+)") }
local n = 256
local x, y = ctx:data("f64", n):fill(1), ctx:zeros("f64", n)

local axpy = mf.kernel [[
  __global__ void axpy(int n, double a, const double *x, double *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
  }]]

ctx:launch(axpy, n, n, 3, x, y)
ctx:parallel_for(n, function(i) y[i] = y[i] * y[i] end)
assert(y:get()[n] == 9, "the script's answer is wrong")
print("@")
io.flush()
