-- Finds the first GPU without Moonflow, so that a fault in Moonflow cannot stop the driver. This
-- also keeps NVIDIA's driver initialised between workers, as persistence mode would.

local ffi = require "ffi"

ffi.cdef [[
  int cuInit(unsigned flags);
  int cuDriverGetVersion(int *version);
  int cuDeviceGet(int *device, int ordinal);
  int cuDeviceGetName(char *name, int size, int device);
  int cuDeviceGetAttribute(int *value, int attribute, int device);
]]

local MULTIPROCESSOR_COUNT = 16

local gpu = {}

---@return { model: string, multiprocessors: integer }?
function gpu.find()
  -- Loaded globally, which keeps the collector from unloading it.
  if not pcall(ffi.load, "libcuda.so.1", true) then
    return nil
  end
  local C, device, name = ffi.C, ffi.new("int[1]"), ffi.new("char[128]")
  local version, count = ffi.new("int[1]"), ffi.new("int[1]")
  if C.cuInit(0) ~= 0 or C.cuDeviceGet(device, 0) ~= 0 then
    return nil
  end
  C.cuDriverGetVersion(version)
  C.cuDeviceGetName(name, 128, device[0])
  C.cuDeviceGetAttribute(count, MULTIPROCESSOR_COUNT, device[0])
  local major, minor = math.floor(version[0] / 1000), version[0] % 1000 / 10
  local model = ("%s, CUDA %d.%d"):format(ffi.string(name), major, minor)
  return { model = model, multiprocessors = count[0] }
end

return gpu
