-- Opens other projects' shared libraries at first use, so that the module itself needs only libc.
local ffi = require "ffi"

ffi.cdef 'void *mf_shared_dlopen(const char *file, int flags) asm("dlopen");'

-- A library is never unloaded: its threads, and finalizers that call it, may outlast its handle.
local RTLD_LAZY, RTLD_NODELETE = 0x1, 0x1000

---@class moonflow.SharedLibrary
---@field purpose string what needs it, such as "ctx:fft on the CPU"
---@field install string the package that has it, such as "Debian's libfftw3-double3"
---@field files string[] the names or paths under which it may be found, the best first

---Gives a function that returns the library's FFI namespace, or raises `unsupported`. A failure
---is not remembered, so a library that is installed later is found.
---@param library moonflow.SharedLibrary
---@return fun(): ffi.namespace*
return function(library)
  local namespace
  return function()
    if namespace then
      return namespace
    end
    local cause
    for _, file in ipairs(library.files) do
      local found, result = pcall(ffi.load, file)
      if found then
        ffi.C.mf_shared_dlopen(file, RTLD_LAZY + RTLD_NODELETE)
        namespace = result
        return namespace
      end
      cause = cause or result
    end
    error(string.format("moonflow: unsupported: %s needs a library: install %s (%s)",
      library.purpose, library.install, cause), 0)
  end
end
