-- Kernels and helpers that the specs of the Lua interface share.
local ffi = require "ffi"
local support = require "spec.support.backends"
local mf = require "moonflow"

local fixtures = {}

local SOURCE = [[
#define EACH(i, n) int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n)

__global__ void axpy(int n, double a, const double *x, double *y) { EACH(i, n) y[i] += a * x[i]; }
__global__ void add(int n, double a, double *y) { EACH(i, n) y[i] += a; }
__global__ void scale(int n, double a, double *y) { EACH(i, n) y[i] *= a; }
__global__ void assign(int n, const double *x, double *y) { EACH(i, n) y[i] = x[i]; }
__global__ void count(unsigned *total) { atomicAdd(total, 1u); }
__global__ void below(const double *x, double limit, int *flag) { *flag = *x < limit; }
__global__ void add_counter(const long long *counter, double *y) { *y += *counter; }

__global__ void add_tile(int rows, int columns, int stride, double a, double *tile) {
  EACH(i, rows * columns) tile[i / columns * stride + i % columns] += a;
}

struct pair { double scale; int offset; };
__global__ void by_value(pair p, long long big, bool negate, long long *out) {
  *out = (negate ? -1 : 1) * ((long long)p.scale * p.offset + big);
}

// Gives up after some seconds, so that a spec fails instead of hanging.
__device__ bool await(volatile int *flag) {
  for (int turn = 0; turn < 100000 && !*flag; turn++) __nanosleep(100000);
  return *flag;
}

__global__ void gated(volatile int *gate, double *y) { *y += await(gate) ? 1 : -1000; }

__global__ void meet(volatile int *mine, volatile int *other, double *met) {
  *mine = 1;
  __threadfence_system();
  *met = await(other);
}

__global__ void slow_write(volatile int *flag, int value) {
  for (int turn = 0; turn < 100; turn++) __nanosleep(100000);
  *flag = value;
  __threadfence_system();
}

__global__ void observe(volatile int *flag, double *seen) { *seen = *flag; }
]]

local module

--- The kernels above, by name.
fixtures.kernels = setmetatable({}, {
  __index = function(kernels, name)
    module = module or mf.module(SOURCE)
    kernels[name] = module:kernel(name)
    return kernels[name]
  end,
})

--- The configuration of a launch with one thread.
fixtures.ONE = { grid = 1, block = 1 }

--- Zeroed integers that the host and kernels both see, and that the runtime orders nothing by.
--- Returns `at`, where `at(k)` points at the k-th.
function fixtures.flags(ctx, count)
  local _, pointer = ctx:pinned("i32", count)
  return function(k)
    return ffi.cast("volatile int *", pointer) + (k or 0)
  end
end

--- Calls `run(gate)` twice, where `gate` is for the kernel `gated`. The first time it is open, so
--- that all that could wait for the device (loading kernels, growing pools) happens then. The
--- second time it opens only after `run` has returned, and `run` gets true as well.
function fixtures.behind_gate(ctx, run)
  local flags = fixtures.flags(ctx, 2)
  flags(0)[0] = 1
  run(flags(0), false)
  ctx:sync()
  local ok, failure = pcall(run, flags(1), true)
  flags(1)[0] = 1
  ctx:sync()
  assert(ok, failure)
  return flags
end

--- Asserts that two launches of `meet` run at the same time. `submit(first, second)` gets their
--- argument lists.
function fixtures.assert_overlap(ctx, submit)
  local flags = fixtures.flags(ctx, 2)
  local a, b = ctx:scalar("f64"), ctx:scalar("f64")
  for _, preset in ipairs { 1, 0 } do
    flags(0)[0], flags(1)[0] = preset, preset
    submit({ flags(0), flags(1), a }, { flags(1), flags(0), b })
    ctx:sync()
    assert(a:get() == 1 and b:get() == 1, "the launches did not overlap")
  end
end

--- Whether Graphviz text has a path between the nodes whose labels hold `from` and `to`.
function fixtures.has_path(dot, from, to)
  local successors, nodes = {}, {}
  for line in dot:gmatch("[^\n]+") do
    local tail, head = line:match('^%s*"?([%w_]+)"?%s*%->%s*"?([%w_]+)')
    if tail then
      successors[tail] = successors[tail] or {}
      table.insert(successors[tail], head)
    else
      local node, label = line:match('^%s*"?([%w_]+)"?%s*%[(.*)')
      for _, name in ipairs { from, to } do
        nodes[name] = node and label:find(name, 1, true) and node or nodes[name]
      end
    end
  end
  assert(nodes[from] and nodes[to], "a task is missing from the picture:\n" .. dot)
  local seen = {}
  local function reaches(node)
    if node == nodes[to] or seen[node] then
      return node == nodes[to]
    end
    seen[node] = true
    for _, successor in ipairs(successors[node] or {}) do
      if reaches(successor) then
        return true
      end
    end
    return false
  end
  return reaches(nodes[from])
end

--- Runs finalizers, and those of what they let go of.
function fixtures.collect()
  for _ = 1, 3 do
    collectgarbage()
  end
end

ffi.cdef 'size_t sanitized_bytes(void) __asm__("__sanitizer_get_current_allocated_bytes");'

--- The resident memory of this process, in bytes; under a sanitizer, which holds on to what is
--- freed, the bytes allocated.
function fixtures.resident_bytes()
  local sanitized, bytes = pcall(function() return ffi.C.sanitized_bytes() end)
  if sanitized then
    return tonumber(bytes)
  end
  local file = assert(io.open("/proc/self/statm"))
  local _, pages = file:read("*n", "*n")
  file:close()
  return pages * 4096
end

--- Like support.describe, with a fresh context for each spec: `body(device, current)`, where
--- `current(fn)` registers a function that is given that context before each spec.
function fixtures.describe(title, body)
  support.describe(title, setfenv(function(device)
    local busted, ctx = getfenv(1), nil
    setfenv(body, busted)(device, function(receive)
      busted.before_each(function()
        ctx = mf.context { device = device }
        receive(ctx)
      end)
      busted.after_each(function()
        ctx:finalize()
      end)
    end)
  end, getfenv(body)))
end

return fixtures
