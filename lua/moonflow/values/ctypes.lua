-- The FFI type of each element type.
--
-- That of a vector, a matrix or a complex number is a struct with one array, `parts`, and has the
-- metamethods of the values. So the two mix in arithmetic, and the FFI can store a value.

local ffi = require "ffi"
local halves = require "moonflow.values.halves"

local ctypes = {}

--- busted wraps ffi.typeof in a cache, which looks only at the first argument and keeps it alive.
---@param wrapper function
---@return function
local function unwrapped(wrapper)
  for index = 1, debug and debug.getinfo(wrapper, "u").nups or 0 do
    local name, value = debug.getupvalue(wrapper, index)
    if name == "original" then
      return value
    end
  end
  return wrapper
end

local typeof = unwrapped(ffi.typeof)
ctypes.typeof = typeof

--- The FFI has no 16-bit floats, so those are their bits.
ctypes.numbers = {
  i8 = "int8_t", u8 = "uint8_t", i16 = "int16_t", u16 = "uint16_t", i32 = "int32_t",
  u32 = "uint32_t", i64 = "int64_t", u64 = "uint64_t", f32 = "float", f64 = "double",
  f16 = "uint16_t", bf16 = "uint16_t",
}

---@param layout mf.values.Layout
---@return ffi.ctype*
local function of_struct(layout)
  local members = {}
  for k, field in ipairs(layout.fields) do
    members[2 * k - 1], members[2 * k] = ctypes.of(field.layout), field.name
  end
  return typeof("struct { " .. string.rep("$ $; ", #layout.fields) .. "}", unpack(members))
end

---@param layout mf.values.Layout
---@return ffi.ctype*
local function of_components(layout)
  local is_half = halves.includes(layout.component)
  local ctype = typeof(string.format("struct { __attribute__((aligned(%d))) %s %s[%d]; }",
    layout.alignment, ctypes.numbers[layout.component], is_half and "bits" or "parts",
    layout.count))
  return is_half and ctype or ffi.metatype(ctype, layout.metatable)
end

local known = {}

---@param layout mf.values.Layout
---@return ffi.ctype*
function ctypes.of(layout)
  known[layout] = known[layout]
    or layout.kind == "number" and typeof(ctypes.numbers[layout.name])
    or layout.kind == "struct" and of_struct(layout)
    or of_components(layout)
  return known[layout]
end

return ctypes
