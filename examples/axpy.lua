-- y = y + a x, by a kernel in CUDA C and then by one in Lua. Neither says what it reads or writes:
-- the runtime learns that from the signature and from the function's body.
local mf = require "moonflow"

local ctx = mf.context()
local n, a = 1e6, 2
local x, y = ctx:data("f64", n):fill(1), ctx:zeros("f64", n)

local axpy = mf.kernel [[
  __global__ void axpy(int n, double a, const double *x, double *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
  }]]

ctx:launch(axpy, n, n, a, x, y)
ctx:parallel_for(n, function(i) y[i] = y[i] + a * x[i] end)

local sum = ctx:scalar("f64")
ctx:reduce(sum, "sum", n, function(i) return y[i] end)
assert(sum:get() == 2 * a * n, "wrong sum")
print(("%s: the sum of y is %d"):format(ctx.device, sum:get()))
ctx:finalize()
