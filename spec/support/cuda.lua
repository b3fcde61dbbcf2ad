-- The CUDA driver and cuBLAS through the FFI, as a host program would call them. Every handle and
-- device address is declared as `void *`, under a name that no other file declares.
local ffi = require "ffi"

local DRIVER = {
  cuCtxPopCurrent_v2 = "void **",
  cuCtxPushCurrent_v2 = "void *",
  cuDevicePrimaryCtxRetain = "void **, int",
  cuGraphAddChildGraphNode = "void **, void *, void *, size_t, void *",
  cuGraphCreate = "void **, unsigned",
  cuGraphDestroy = "void *",
  cuGraphExecDestroy = "void *",
  cuGraphInstantiateWithFlags = "void **, void *, unsigned long long",
  cuGraphLaunch = "void *, void *",
  cuMemAlloc_v2 = "void **, size_t",
  cuMemFree_v2 = "void *",
  cuMemcpyDtoHAsync_v2 = "void *, void *, size_t, void *",
  cuMemsetD32Async = "void *, unsigned, size_t, void *",
  cuStreamCreate = "void **, unsigned",
  cuStreamDestroy_v2 = "void *",
  cuStreamSynchronize = "void *",
  cuStreamWaitValue32_v2 = "void *, volatile void *, unsigned, unsigned",
}

local BLAS = {
  cublasCreate_v2 = "void **",
  cublasDaxpy_v2 = "void *, int, const double *, const double *, int, double *, int",
  cublasDestroy_v2 = "void *",
  cublasSetStream_v2 = "void *, void *",
}

for _, functions in ipairs { DRIVER, BLAS } do
  for name, parameters in pairs(functions) do
    ffi.cdef(('int spec_%s(%s) __asm__("%s");'):format(name, parameters, name))
  end
end

local cuda = {}

local driver = ffi.load("libcuda.so.1")
local blas

local home = os.getenv("CUDA_HOME") or "/usr/local/cuda"
for _, name in ipairs { "cublas", home .. "/lib64/libcublas.so" } do
  local found, library = pcall(ffi.load, name)
  blas = blas or found and library
end
cuda.has_blas = blas and true

--- Calls a function and asserts that it succeeds.
function cuda.call(name, ...)
  local result = (BLAS[name] and blas or driver)["spec_" .. name](...)
  assert(result == 0, name .. " gave " .. result)
end

--- Calls a function that stores a handle through its first parameter, and returns the handle.
function cuda.make(name, ...)
  local out = ffi.new("void *[1]")
  cuda.call(name, out, ...)
  return out[0]
end

--- Runs `body` with the first GPU's primary context current.
function cuda.with_context(body)
  cuda.call("cuCtxPushCurrent_v2", cuda.make("cuDevicePrimaryCtxRetain", 0))
  local ok, failure = pcall(body)
  cuda.make("cuCtxPopCurrent_v2")
  if not ok then
    error(failure, 0)
  end
end

return cuda
