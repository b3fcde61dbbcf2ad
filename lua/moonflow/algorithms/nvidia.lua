-- What cuBLAS and cuFFT have in common: where they are, how they fail, and the device that their
-- handles belong to.
local ffi = require "ffi"
local open_library = require "moonflow.shared_library"

local nvidia = {}

ffi.cdef [[
  int mf_cu_device(int *device, int ordinal) asm("cuDeviceGet");
  int mf_cu_retain(void **context, int device) asm("cuDevicePrimaryCtxRetain");
  int mf_cu_push(void *context) asm("cuCtxPushCurrent_v2");
  int mf_cu_pop(void **context) asm("cuCtxPopCurrent_v2");
]]

--- The cudaDataType of each element type, by its name.
nvidia.TYPES = { f32 = 0, f64 = 1, f16 = 2, bf16 = 14, complex64 = 4, complex128 = 5 }

--- Gives a function that opens one of the toolkit's libraries.
---@param purpose string
---@param name string such as "cublas"
---@param versions string[] the newest first
---@return fun(): any
function nvidia.library(purpose, name, versions)
  local files, home = {}, os and os.getenv and os.getenv("CUDA_HOME")
  for _, folder in ipairs { home and home .. "/lib64/" or "", "", "/usr/local/cuda/lib64/" } do
    for _, version in ipairs(versions) do
      files[#files + 1] = string.format("%slib%s.so.%s", folder, name, version)
    end
  end
  return open_library { purpose = purpose, install = "the CUDA Toolkit's lib" .. name,
    files = files }
end

--- Raises unless a call has succeeded. In both libraries, a failed allocation has its own status.
---@param call string
---@param status integer
---@param out_of_memory integer
function nvidia.check(call, status, out_of_memory)
  if status ~= 0 then
    error(string.format("moonflow: %s: %s failed with status %d",
      status == out_of_memory and "out_of_memory" or "device_error", call, status), 0)
  end
end

local open_driver = open_library { purpose = "a GPU", install = "NVIDIA's driver",
  files = { "libcuda.so.1" } }
local contexts = {}

--- Calls `make` with the device current. Handles and plans are made here, before the task, because
--- making one allocates and may wait for the device, which a stream capture does not allow.
---@generic T
---@param device string such as "cuda:0"
---@param make fun(): T
---@return T
function nvidia.on_device(device, make)
  local driver, context = open_driver(), ffi.new("void *[1]")
  if not contexts[device] then
    local handle = ffi.new("int[1]")
    nvidia.check("cuDeviceGet", driver.mf_cu_device(handle, tonumber(string.match(device, "%d+"))),
      2)
    nvidia.check("cuDevicePrimaryCtxRetain", driver.mf_cu_retain(context, handle[0]), 2)
    contexts[device] = context[0]
  end
  nvidia.check("cuCtxPushCurrent", driver.mf_cu_push(contexts[device]), 2)
  local made, result = pcall(make)
  driver.mf_cu_pop(context)
  return made and result or error(result, 0)
end

return nvidia
