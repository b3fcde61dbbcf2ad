-- Nested scopes. A function opens a scope without knowing whether its caller has one open; the
-- outermost becomes one graph, which is built once and then found in the cache.
local mf = require "moonflow"

local ctx = mf.context()
local n, steps = 1024, 100
local position, velocity = ctx:zeros("f64", n), ctx:zeros("f64", n)

local add_scaled = mf.kernel [[
  __global__ void add_scaled(int n, double a, const double *x, double *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
  }]]

local function accelerate(dt)
  ctx:scope(function()
    local force = ctx:temp("f64", n):fill(2)
    ctx:launch(add_scaled, n, n, dt, force, velocity)
  end)
end

local time = 0
for step = 1, steps do
  -- A new number changes the graph's arguments, not its shape.
  local dt = step / 64
  ctx:scope(function()
    accelerate(dt / 2)
    ctx:launch(add_scaled, n, n, dt, velocity, position)
    accelerate(dt / 2)
  end)
  time = time + dt
end

-- Leapfrog is exact under a constant force.
for _, value in ipairs(position:get() --[[@as table]]) do
  assert(value == time ^ 2, "wrong position")
end
local stats = ctx:stats()
print(("%s: %d scopes, %d graphs built, %d found in the cache"):format(
  ctx.device, steps, stats.instantiations, stats.cache_hits))
ctx:finalize()
