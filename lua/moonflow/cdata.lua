-- What the C API cannot do with cdata: tell its kinds apart, and make it.
-- src/binding/support/value.c calls these and then reads or writes the bytes itself.
local bit = require "bit"
local ctypes = require "moonflow.values.ctypes"
local ffi = require "ffi"
local layouts = require "moonflow.values.layouts"

local band, rshift = bit.band, bit.rshift
local find = string.find
local typeinfo = rawget(ffi, "typeinfo")

local typeof = ctypes.typeof

-- The kinds that `describe` gives.
local OTHER, REAL, SIGNED, UNSIGNED, POINTER, AGGREGATE, REFERENCE = 0, 1, 2, 3, 4, 5, 6

-- The fields of ffi.typeinfo's `info`: a class in the top four bits, flags, and a child's id.
local NUMBER_CLASS, STRUCT_CLASS, POINTER_CLASS, ARRAY_CLASS, ATTRIBUTE_CLASS = 0, 1, 2, 3, 8
local ENUM_CLASS, QUALIFIER_ATTRIBUTE = 5, 1
local IS_FLOAT, IS_CONST, IS_UNSIGNED, IS_REFERENCE = 0x04000000, 0x02000000, 0x800000, 0x800000

---@class moonflow.CType
---@field class integer
---@field info integer
---@field size integer?
---@field const boolean

---@param id integer
---@return moonflow.CType
local function resolve(id)
  local entry, const = typeinfo(id), false
  while rshift(entry.info, 28) == ATTRIBUTE_CLASS do
    local is_qualifier = band(rshift(entry.info, 16), 0xff) == QUALIFIER_ATTRIBUTE
    const = const or is_qualifier and band(entry.size, IS_CONST) ~= 0
    entry = typeinfo(band(entry.info, 0xffff))
  end
  const = const or band(entry.info, IS_CONST) ~= 0
  return { class = rshift(entry.info, 28), info = entry.info, size = entry.size, const = const }
end

---@param ctype moonflow.CType
---@return moonflow.CType
local function child(ctype)
  return resolve(band(ctype.info, 0xffff))
end

--- Describes memory that holds `element`s, or arrays of them.
---@param kind integer
---@param element moonflow.CType
---@return table
local function memory_of(kind, element)
  while element.class == ARRAY_CLASS do
    element = child(element)
  end
  local is_number = element.class == NUMBER_CLASS
  return {
    kind = kind,
    element_size = is_number and element.size or 0,
    real = is_number and band(element.info, IS_FLOAT) ~= 0,
    const = element.const,
    struct_size = element.class == STRUCT_CLASS and element.size or 0,
  }
end

---@param ctype moonflow.CType
---@return table
local function classify(ctype)
  local class, info = ctype.class, ctype.info
  if class == NUMBER_CLASS and ctype.size == 8 and band(info, IS_FLOAT) == 0 then
    return { kind = band(info, IS_UNSIGNED) ~= 0 and UNSIGNED or SIGNED }
  elseif class == NUMBER_CLASS or class == ENUM_CLASS then
    return { kind = REAL }
  elseif class == STRUCT_CLASS or class == ARRAY_CLASS then
    return memory_of(AGGREGATE, ctype)
  elseif class == POINTER_CLASS then
    return memory_of(band(info, IS_REFERENCE) ~= 0 and REFERENCE or POINTER, child(ctype))
  end
  return { kind = OTHER }
end

local classified = {}

--- Gives the kind; the value of a REAL or the size of memory, -1 if unknown; and what memory holds.
---@param value ffi.cdata*
---@return integer kind, number? value, integer? element_size, boolean? real, boolean? const
---@return integer? struct_size
local function describe(value)
  local id = tonumber(typeof(value)) --[[@as integer]]
  local number = tonumber(value)
  -- A C type passes for a value of that type everywhere but in its text.
  if number == id and find(tostring(value), "^ctype<") then
    return OTHER
  end
  local found = classified[id]
  if not found then
    found = classify(resolve(id))
    classified[id] = found
  end
  local kind = found.kind
  if kind < POINTER then
    return kind == REAL and not number and OTHER or kind, number
  end
  local size = kind ~= POINTER and ffi.sizeof(value) or -1
  return kind, size, found.element_size, found.real, found.const, found.struct_size
end

local TOKEN = 10 -- MF_TOKEN, which stands for void

local pointers, const_pointers = {}, {}

---@param code integer an mf_type
---@param const boolean
---@return ffi.cdata*
local function make_pointer(code, const)
  local known = const and const_pointers or pointers
  if not known[code] then
    local element = code == TOKEN and typeof("void") or ctypes.of(layouts.by_code[code])
    known[code] = typeof(const and "const $ *" or "$ *", element)
  end
  return known[code]()
end

local int64, uint64 = typeof("int64_t"), typeof("uint64_t")

---@param signed boolean
---@return ffi.cdata*
local function make_integer(signed)
  return (signed and int64 or uint64)()
end

return { describe, make_pointer, make_integer }
