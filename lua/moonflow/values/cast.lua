-- mf.cast outside a kernel.

local ctypes = require "moonflow.values.ctypes"
local fail = require "moonflow.values.fail"
local halves = require "moonflow.values.halves"

local istype = require("ffi").istype
local int64, uint64 = ctypes.typeof "int64_t", ctypes.typeof "uint64_t"

local cells = {}
for name, declaration in pairs(ctypes.numbers) do
  cells[name] = ctypes.typeof(declaration .. "[1]")()
end

-- As a kernel converts. LuaJIT's builds differ on a double that does not fit.
local function to_integer(name, number)
  if math.abs(number) < 2 ^ 63 then
    return int64(number)
  elseif name == "u64" and number >= 2 ^ 63 and number < 2 ^ 64 then
    return uint64(number)
  end
  return 0x8000000000000000ULL
end

--- The value as a store to that type would leave it.
---@param name string
---@param value number|ffi.cdata*
---@return any
return function(name, value)
  local cell = cells[name]
  if not cell or type(value) ~= "number" and not (type(value) == "cdata" and tonumber(value)) then
    fail.invalid("expected a number, and the name of a number type to cast it to")
  elseif halves.includes(name) then
    return halves.round(name, tonumber(value) --[[@as number]])
  end
  if not (istype(int64, value) or istype(uint64, value)) then
    value = tonumber(value) --[[@as number]]
    value = (name == "f32" or name == "f64") and value or to_integer(name, value)
  end
  cell[0] = value
  return cell[0]
end
