-- mf.cast outside a kernel.

local ctypes = require "moonflow.values.ctypes"
local fail = require "moonflow.values.fail"
local halves = require "moonflow.values.halves"

local istype = require("ffi").istype
local int64, uint64 = ctypes.typeof "int64_t", ctypes.typeof "uint64_t"

local NARROW_INTEGERS = { i8 = true, u8 = true, i16 = true, u16 = true, i32 = true, u32 = true }

local cells = {}
for name, declaration in pairs(ctypes.numbers) do
  cells[name] = ctypes.typeof(declaration .. "[1]")()
end

--- The value as a store to that type would leave it.
---@param name string
---@param value number|ffi.cdata*
---@return any
return function(name, value)
  local cell = cells[name]
  if not cell or type(value) ~= "number" and not (type(value) == "cdata" and tonumber(value)) then
    fail.invalid("expected a number, and the name of a number type to cast it to")
  elseif name == "f16" or name == "bf16" then
    return halves.round(name, tonumber(value) --[[@as number]])
  end
  value = (istype(int64, value) or istype(uint64, value)) and value or tonumber(value)
  -- LuaJIT's builds differ on a double that does not fit a narrow integer.
  cell[0] = NARROW_INTEGERS[name] and int64(value) or value
  return cell[0]
end
