-- Plays the host: makes more Lua states through the FFI, and calls the Lua section of moonflow.h.
local ffi = require "ffi"

local PARAMETERS = {
  luaL_newstate = "void *%s(void)",
  luaL_openlibs = "void %s(void *)",
  luaL_loadbuffer = "int %s(void *, const char *, size_t, const char *)",
  lua_pcall = "int %s(void *, int, int, int)",
  lua_tolstring = "const char *%s(void *, int, size_t *)",
  lua_getfield = "void %s(void *, int, const char *)",
  lua_setfield = "void %s(void *, int, const char *)",
  lua_settop = "void %s(void *, int)",
  lua_close = "void %s(void *)",
  luaopen_moonflow = "int %s(void *)",
  mf_lua_restrict = "void %s(void *, const uint64_t *)",
  mf_lua_push_context = "void %s(void *, void *)",
  mf_lua_push_data = "void %s(void *, void *)",
  mf_lua_push_graph = "void %s(void *, void *)",
  mf_lua_check_context = "void *%s(void *, int)",
  mf_lua_check_data = "void *%s(void *, int)",
  mf_lua_check_graph = "void *%s(void *, int)",
}
local GLOBALS = -10002

local library, C = ffi.load(assert(package.searchpath("moonflow", package.cpath))), {}
for name, declaration in pairs(PARAMETERS) do
  ffi.cdef(declaration:format("host_" .. name) .. (' __asm__("%s");'):format(name))
  C[name] = (name:find("^mf_") or name == "luaopen_moonflow") and library["host_" .. name]
    or ffi.C["host_" .. name]
end

local function run(state, script)
  if C.luaL_loadbuffer(state, script, #script, "@script.lua") ~= 0
    or C.lua_pcall(state, 0, 0, 0) ~= 0 then
    local message = ffi.string(C.lua_tolstring(state, -1, nil))
    C.lua_settop(state, 0)
    error(message, 0)
  end
end

--- A state with the module in the global `mf`, and no way to load it from a file.
local function new_state()
  local state = C.luaL_newstate()
  C.luaL_openlibs(state)
  run(state, "package.path, package.cpath = '', ''")
  C.luaopen_moonflow(state)
  C.lua_setfield(state, GLOBALS, "mf")
  return state
end

--- Copies a global handle from one state to another.
local function pass(from, to, kind, name)
  C.lua_getfield(from, GLOBALS, name)
  C["mf_lua_push_" .. kind](to, C["mf_lua_check_" .. kind](from, -1))
  C.lua_setfield(to, GLOBALS, name)
  C.lua_settop(from, 0)
end

--- Calls mf_lua_restrict with the fields of mf_lua_limits, in their order.
local function restrict(state, ...)
  local limits = ffi.new "uint64_t[8]"
  for k, cap in ipairs { ... } do
    limits[k - 1] = cap
  end
  C.mf_lua_restrict(state, limits)
end

return { C = C, GLOBALS = GLOBALS, run = run, new = new_state, pass = pass, restrict = restrict }
