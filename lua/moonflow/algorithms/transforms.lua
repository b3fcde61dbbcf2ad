-- Unscaled Fourier transforms of contiguous data, by cuFFT or FFTW. Each back end gives the body of
-- a library task. Plans are kept, since making one costs far more than running it.
local ffi = require "ffi"
local nvidia = require "moonflow.algorithms.nvidia"
local open_library = require "moonflow.shared_library"
local runtime = require "moonflow.algorithms.runtime"

---@class mf.algorithms.Transform
---@field kind "complex"|"from_real"|"to_real"
---@field double boolean
---@field inverse boolean
---@field sizes number[] those that are transformed; of the real data, if there is some
---@field count number the transforms
---@field recorded boolean it goes into a graph

local transforms = {}

local MAX_PLANS = 64

-- ---- Plans ----

-- `recent` is a ring of the keys. A plan that a graph may use is never destroyed.
local plans, recent, made = {}, {}, 0

local function find_plan(transform, detail, make)
  local key = string.format("%s %s %s %.0f %s %s", transform.kind, tostring(transform.double),
    tostring(transform.inverse), transform.count, table.concat(transform.sizes, " "), detail)
  if not plans[key] then
    local place = made % MAX_PLANS + 1
    local oldest = plans[recent[place]]
    if oldest and not oldest.kept then
      plans[recent[place]] = nil
      oldest.destroy()
    end
    plans[key], recent[place], made = make(), key, made + 1
  end
  return plans[key]
end

--- The elements of one transform's input and output.
local function distances(transform)
  local sizes = transform.sizes
  local whole = runtime.product(sizes)
  local half = runtime.product(sizes, 1, #sizes - 1) * (math.floor(sizes[#sizes] / 2) + 1)
  return transform.kind == "to_real" and half or whole, transform.kind == "from_real" and half
    or whole
end

-- ---- FFTW ----

local FFTW = [[
  void mf_@_make_safe(void) asm("@_make_planner_thread_safe");
  void *mf_@_plan_complex(int rank, const ptrdiff_t *dimensions, int batch_rank,
    const ptrdiff_t *batch, void *x, void *out, int sign, unsigned flags) asm("@_plan_guru64_dft");
  void *mf_@_plan_from_real(int rank, const ptrdiff_t *dimensions, int batch_rank,
    const ptrdiff_t *batch, void *x, void *out, unsigned flags) asm("@_plan_guru64_dft_r2c");
  void *mf_@_plan_to_real(int rank, const ptrdiff_t *dimensions, int batch_rank,
    const ptrdiff_t *batch, void *x, void *out, unsigned flags) asm("@_plan_guru64_dft_c2r");
  void mf_@_complex(void *plan, void *x, void *out) asm("@_execute_dft");
  void mf_@_from_real(void *plan, void *x, void *out) asm("@_execute_dft_r2c");
  void mf_@_to_real(void *plan, void *x, void *out) asm("@_execute_dft_c2r");
  void mf_@_destroy(void *plan) asm("@_destroy_plan");
]]
local FFTW_ESTIMATE, FFTW_ALIGNMENT = 64, 64

-- The libraries for threads bring the others with them, and the lock that several states need.
local open_fftw = {}
for prefix, form in pairs { fftw = { "fftw3", "double" }, fftwf = { "fftw3f", "single" } } do
  ffi.cdef((string.gsub(FFTW, "@", prefix)))
  open_fftw[prefix] = open_library { purpose = "ctx:fft on the CPU",
    install = "Debian's libfftw3-" .. form[2] .. "3",
    files = { "lib" .. form[1] .. "_threads.so.3" } }
end

local function plan_on_host(transform, fftw, prefix, x, out)
  local sizes, rank = transform.sizes, #transform.sizes
  local dimensions, from, to = ffi.new("ptrdiff_t[?]", 3 * rank), 1, 1
  for k = rank, 1, -1 do
    dimensions[3 * k - 3], dimensions[3 * k - 2], dimensions[3 * k - 1] = sizes[k], from, to
    from, to = distances { kind = transform.kind, sizes = { unpack(sizes, k) } }
  end
  local batch = ffi.new("ptrdiff_t[3]", transform.count, from, to)
  fftw[prefix .. "make_safe"]()
  local plan = fftw[prefix .. "plan_" .. transform.kind]
  local handle
  if transform.kind == "complex" then
    handle = plan(rank, dimensions, 1, batch, x, out, transform.inverse and 1 or -1, FFTW_ESTIMATE)
  else
    handle = plan(rank, dimensions, 1, batch, x, out, FFTW_ESTIMATE)
  end
  if handle == nil then
    error("moonflow: unsupported: FFTW has no plan for this transform", 0)
  end
  return { handle = handle, destroy = function()
    fftw[prefix .. "destroy"](handle)
  end }
end

local function alignment_of(pointer)
  return tonumber(ffi.cast("uintptr_t", pointer) % FFTW_ALIGNMENT)
end

---@param transform mf.algorithms.Transform
---@return function body
function transforms.on_host(transform)
  local name = transform.double and "fftw" or "fftwf"
  local fftw, prefix = open_fftw[name](), "mf_" .. name .. "_"
  return function(_, at_out, at_x)
    local out, x = ffi.cast("void *", at_out), ffi.cast("void *", at_x)
    local places = string.format("%d %d %s", alignment_of(x), alignment_of(out), tostring(x == out))
    local plan = find_plan(transform, places, function()
      return plan_on_host(transform, fftw, prefix, x, out)
    end)
    fftw[prefix .. transform.kind](plan.handle, x, out)
  end
end

-- ---- cuFFT ----

ffi.cdef [[
  int mf_cufft_create(int *plan) asm("cufftCreate");
  int mf_cufft_destroy(int plan) asm("cufftDestroy");
  int mf_cufft_set_allocation(int plan, int automatic) asm("cufftSetAutoAllocation");
  int mf_cufft_make(int plan, int rank, long long *sizes, long long *x_sizes, long long x_stride,
    long long x_distance, long long *out_sizes, long long out_stride, long long out_distance,
    int type, long long count, size_t *workspace) asm("cufftMakePlanMany64");
  int mf_cufft_set_stream(int plan, void *stream) asm("cufftSetStream");
  int mf_cufft_set_workspace(int plan, void *memory) asm("cufftSetWorkArea");
  int mf_cufft_run(int plan, void *x, void *out, int direction) asm("cufftXtExec");
]]

local CUFFT_TYPES, CUFFT_DOUBLE = { complex = 0x29, from_real = 0x2a, to_real = 0x2c }, 0x40
local CUFFT_ALLOCATION_FAILED = 2

local open_cufft = nvidia.library("ctx:fft on a GPU", "cufft", { "12", "11" })

local function check(call, status)
  nvidia.check(call, status, CUFFT_ALLOCATION_FAILED)
end

--- With `stride`, the transforms are interleaved: each has one dimension, with that stride.
local function plan_on_gpu(transform, device, stride)
  local cufft, handle, bytes = open_cufft(), ffi.new("int[1]"), ffi.new("size_t[1]")
  local sizes = ffi.new("long long[?]", #transform.sizes, transform.sizes)
  local layout, from, to = stride and sizes or nil, distances(transform)
  check("cufftCreate", cufft.mf_cufft_create(handle))
  cufft.mf_cufft_set_allocation(handle[0], 0)
  local status = cufft.mf_cufft_make(handle[0], #transform.sizes, sizes, layout, stride or 1,
    stride and 1 or from, layout, stride or 1, stride and 1 or to,
    CUFFT_TYPES[transform.kind] + (transform.double and CUFFT_DOUBLE or 0), transform.count, bytes)
  if status ~= 0 then
    cufft.mf_cufft_destroy(handle[0])
  end
  check("cufftMakePlanMany64", status)
  return { handle = handle[0], bytes = tonumber(bytes[0]), destroy = function()
    nvidia.on_device(device, function()
      return cufft.mf_cufft_destroy(handle[0])
    end)
  end }
end

local function step_on_gpu(transform, device, stride)
  local plan = find_plan(transform, device .. " " .. tostring(stride), function()
    return nvidia.on_device(device, function()
      return plan_on_gpu(transform, device, stride)
    end)
  end)
  plan.kept = plan.kept or transform.recorded
  local cufft = open_cufft()
  return function(stream, out, x, workspace)
    check("cufftSetStream", cufft.mf_cufft_set_stream(plan.handle, stream))
    if plan.bytes > 0 then
      check("cufftSetWorkArea", cufft.mf_cufft_set_workspace(plan.handle, workspace))
    end
    check("cufftXtExec", cufft.mf_cufft_run(plan.handle, ffi.cast("void *", x),
      ffi.cast("void *", out), transform.inverse and 1 or -1))
  end, plan.bytes
end

---@param transform mf.algorithms.Transform
---@param device string
---@return function body
---@return number workspace its bytes
function transforms.on_gpu(transform, device)
  local sizes, kind = transform.sizes, transform.kind
  if #sizes < 4 then
    return step_on_gpu(transform, device)
  end
  -- cuFFT has three dimensions, so the first takes a step of its own, in place on the complex side.
  local inner = { kind = kind, double = transform.double, inverse = transform.inverse,
    sizes = { unpack(sizes, 2) }, count = sizes[1], recorded = true }
  local stride = math.min(distances(inner))
  local last_three, inner_bytes = step_on_gpu(inner, device)
  local first, first_bytes = step_on_gpu({ kind = "complex", double = transform.double,
    inverse = transform.inverse, sizes = { sizes[1] }, count = stride, recorded = true }, device,
    stride)
  return function(stream, out, x, workspace)
    if kind == "to_real" then
      first(stream, x, x, workspace)
    end
    last_three(stream, out, x, workspace)
    if kind ~= "to_real" then
      first(stream, out, out, workspace)
    end
  end, math.max(inner_bytes, first_bytes)
end

return transforms
