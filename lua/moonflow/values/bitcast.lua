-- mf.bitcast outside a kernel. A Lua number has no type of its own, so the type to give decides the
-- type whose bits are taken, unless the caller names that too.

local cast = require "moonflow.values.cast"
local ctypes = require "moonflow.values.ctypes"
local fail = require "moonflow.values.fail"
local halves = require "moonflow.values.halves"
local layouts = require "moonflow.values.layouts"

local bitcast = {}

bitcast.SOURCES = { f16 = "u16", bf16 = "u16", i16 = "f16", u16 = "f16", f32 = "u32", i32 = "f32",
  u32 = "f32", f64 = "u64", i64 = "f64", u64 = "f64" }

local members = {}
for name, declaration in pairs(ctypes.numbers) do
  members[#members + 1] = string.format("%s %s;", declaration, name)
end
local cell = ctypes.typeof("union { " .. table.concat(members) .. " }")()

-- LuaJIT keeps its other values in the bits of NaNs, so the FFI must never load a chosen one.
local function holds_nan(name)
  return name == "f32" and cell.u32 % 2 ^ 31 > 0x7f800000
    or name == "f64" and cell.u64 % 0x8000000000000000ULL > 0x7ff0000000000000ULL
end

---@param name any the name of a number type, as is `from`
---@param value number|ffi.cdata*
---@param from? any
---@return number|ffi.cdata*
function bitcast.plain(name, value, from)
  local is_wide = type(value) == "cdata" and (name == "i64" or name == "u64")
  from = from or is_wide and name or bitcast.SOURCES[name]
  if not (ctypes.numbers[name] and ctypes.numbers[from])
    or layouts.of(name).size ~= layouts.of(from).size then
    fail.invalid("bitcast takes number types of one size, by name")
  end
  value = cast(from, value)
  cell[from] = halves.includes(from) and halves.to_bits(from, value --[[@as number]]) or value
  if holds_nan(name) then
    return 0 / 0
  end
  return halves.includes(name) and halves.from_bits(name, cell[name]) or cell[name]
end

return bitcast
