-- Puts the module together: loads the parts that are written in Lua and hands them the natives.
--
-- A restricted script must not reach the natives, nor change what these parts call. So they come
-- from a `require` of their own, and get the standard library as locals, copied now: neither
-- package.loaded, setfenv nor a change to `string` reaches them.

local GLOBALS = {
  "assert", "collectgarbage", "error", "getfenv", "getmetatable", "ipairs", "loadstring",
  "newproxy", "next", "pairs", "pcall", "print", "rawequal", "rawget", "rawset", "select",
  "setmetatable", "tonumber", "tostring", "type", "unpack", "xpcall",
}
local COPIED_LIBRARIES = { "bit", "coroutine", "debug", "math", "string", "table" }
local SHARED_LIBRARIES = { "io", "jit", "os" }
local PARTS = {
  "values", "hosts", "scopes", "control", "tasks", "sources", "storage", "display", "profile",
  "kernels", "algorithms", "await",
}

---@param library table?
---@return table?
local function copy(library)
  if not library then
    return nil
  end
  local result = {}
  for key, value in pairs(library) do
    result[key] = value
  end
  return result
end

--- The FFI, without putting it in package.loaded, from where a host may be withholding it.
---@param native table
---@param loaded table
---@param preload table
---@return table
local function open_ffi(native, loaded, preload)
  if loaded.ffi then
    return loaded.ffi
  end
  local ffi = native.open_ffi("ffi")
  loaded.ffi = nil
  -- Opening it a second time would forget every C type.
  preload.ffi = preload.ffi and function()
    return ffi
  end
  return ffi
end

---@param modules table<string, any> the standard libraries, and later all that has been loaded
---@param globals table<string, any>
---@param native table
---@return fun(name: string): any
local function private_require(modules, globals, native)
  local embedded, fail, setfenv, unpack = native.embedded, native.fail, setfenv, unpack
  local find, interpret = string.find, modules.jit and modules.jit.off
  local names, values = { "require" }, {}
  local function require(name)
    if modules[name] == nil then
      local chunk = embedded(name, names.opening, "\nend")
      if not chunk then
        fail("unsupported", "the module " .. name .. " was not available when Moonflow was opened")
      end
      -- The compiler runs too briefly for traces to pay, and they would crowd out the script's.
      if interpret and find(name, "^moonflow%.compiler") then
        interpret(chunk, true)
      end
      modules[name] = setfenv(chunk, {})(unpack(values))(name) or true
    end
    return modules[name]
  end
  values[1] = require
  for name, value in pairs(globals) do
    names[#names + 1], values[#values + 1] = name, value
  end
  names.opening = "local " .. table.concat(names, ",") .. " = ... return function(...) "
  return require
end

--- Loads the submodules and the file formats, which restricted states never run. They see the
--- script's globals and libraries, but their own parts stay out of package.loaded.
---@param native table
---@param require fun(name: string): any the script's
---@return fun(name: string): any
local function script_require(native, require)
  local embedded, modules = native.embedded, {}
  local function require_part(name)
    if modules[name] == nil then
      local chunk = embedded(name, "local require = ... return function(...) ", "\nend")
      if not chunk then
        return require(name)
      end
      modules[name] = chunk(require_part)(name) or true
    end
    return modules[name]
  end
  return require_part
end

---@param mf table the module
---@param Context table the methods of contexts
---@param native table
---@param loaded table package.loaded
---@param preload table package.preload
---@return table helpers in the order of mf_lua_helper
return function(mf, Context, native, loaded, preload)
  local globals, modules = {}, { moonflow = mf }
  for _, name in ipairs(GLOBALS) do
    globals[name] = rawget(loaded._G or _G, name)
  end
  for _, name in ipairs(COPIED_LIBRARIES) do
    modules[name] = copy(loaded[name])
    globals[name] = modules[name]
  end
  for _, name in ipairs(SHARED_LIBRARIES) do
    modules[name], globals[name] = loaded[name], loaded[name]
  end
  local open_util = preload["jit.util"]
  modules["jit.util"] = copy(loaded["jit.util"] or open_util and open_util("jit.util"))
  modules.ffi = copy(open_ffi(native, loaded, preload))

  local require_privately = private_require(modules, globals, native)
  native.script_require = require and script_require(native, require) or require_privately
  native.loaded = loaded
  local require = require_privately
  for _, part in ipairs(PARTS) do
    require("moonflow." .. part).install(mf, Context, native)
  end
  local cdata, layouts = require "moonflow.cdata", require "moonflow.values.layouts"
  return { cdata[1], cdata[2], cdata[3], layouts.code_by_object, layouts.code_by_metatable,
    layouts.object_by_code, layouts.metatable_by_code, native.bytes_of }
end
