-- What the functions that kernels have built in do in plain Lua, where there is one thread.

local bitcast = require "moonflow.values.bitcast"
local cast = require "moonflow.values.cast"
local layouts = require "moonflow.values.layouts"

local MAX_ARRAY_BYTES = 16384 -- as in the compiler

local native

-- ---- Atomics ----

local function is_container(value)
  return type(value) == "table" or type(value) == "userdata"
    or type(value) == "cdata" and not tonumber(value)
end

local function is_operand(value)
  return type(value) == "number" or type(value) == "cdata" and tonumber(value)
    or type(value) == "table" and layouts.of(getmetatable(value))
end

-- The keys lead to the element, and `count` values follow them.
local function update(combine, count, array, ...)
  local last, key = select("#", ...) - count, 1
  while key < last and is_container(array[(select(key, ...))]) do
    array, key = array[(select(key, ...))], key + 1
  end
  local index, value, second = select(key, ...)
  local old = array[index]
  assert(is_operand(old) and is_operand(value) and (count == 1 or is_operand(second)))
  array[index] = combine(old, value, second)
  return old
end

local function atomic(name, combine, count)
  return function(...)
    local updated, result = pcall(update, combine, count or 1, ...)
    if not updated then
      native.fail("invalid_value", name .. " outside a kernel takes an FFI array, an index and a "
        .. "number")
    end
    return result
  end
end

-- The FFI wraps the 64-bit result to the element's type. A table gets an unsigned word back as one.
local function bitwise(operation)
  return function(old, value)
    local result = operation(cast("i64", old), cast("i64", value))
    return type(old) == "number" and tonumber(result) or result
  end
end

local ATOMICS = {
  atomic_add = function(old, value)
    return old + value
  end,
  atomic_min = function(old, value)
    return value < old and value or old
  end,
  atomic_max = function(old, value)
    return value > old and value or old
  end,
  atomic_exchange = function(_, value)
    return value
  end,
  atomic_cas = function(old, expected, value)
    return old == expected and value or old
  end,
  atomic_and = bitwise(bit and bit.band),
  atomic_or = bitwise(bit and bit.bor),
  atomic_xor = bitwise(bit and bit.bxor),
}

-- ---- Arrays ----

local BOOLEANS = { [false] = 0, [true] = 1 }

local stored

-- A table whose entries are converted as a store converts them. `find` gives a key and its layout.
local function typed_place(entries, find, place, metatable)
  function metatable.__index(_, key)
    return entries[find(key)]
  end
  function metatable.__newindex(_, given, value)
    local key, layout = find(given)
    entries[key] = stored(layout, value, entries[key])
  end
  return place
end

local function new_struct(layout)
  local entries, metatable = {}, { __metatable = layout.name,
    __tostring = layout.metatable.__tostring }
  for _, field in ipairs(layout.fields) do
    entries[field.name] = stored(field.layout)
  end
  return typed_place(entries, function(name)
    local field = layout.fields_by_name[name]
      or native.fail("invalid_value", layout.name .. " has no field " .. tostring(name))
    return name, field.layout
  end, setmetatable({}, metatable), metatable)
end

-- What a place holds after a store, or at first if it has no `old` value.
function stored(layout, value, old)
  if old == nil then
    return layout.fields and new_struct(layout) or layout.kind == "number" and cast(layout.name, 0)
      or layout.object()
  elseif layout.kind == "number" then
    return cast(layout.name, BOOLEANS[value] or value)
  elseif not layout.fields then
    return layout.object(value)
  end
  for _, field in ipairs(layout.fields) do
    old[field.name] = value[field.name]
  end
  return old
end

local function array(element_type, length)
  local layout, entries = layouts.of(element_type), {}
  if not layout or type(length) ~= "number" or length < 1 or length % 1 ~= 0
    or length * layout.size > MAX_ARRAY_BYTES then
    native.fail("invalid_value", string.format("array takes an element type and a whole length "
      .. "from 1, for at most %d bytes", MAX_ARRAY_BYTES))
  end
  for index = 0, length - 1 do
    entries[index] = stored(layout)
  end
  local proxy = newproxy(true)
  local metatable = getmetatable(proxy)
  metatable.__metatable = "moonflow.array"
  function metatable.__len()
    return length
  end
  return typed_place(entries, function(key)
    local index = type(key) ~= "string" and tonumber(key) or 0 / 0
    if not (index > -1 and index < length) then
      native.fail("out_of_bounds", string.format("an array: index %s is outside [0, %d)",
        tostring(key), length))
    end
    return math.floor(math.abs(index)), layout
  end, proxy, metatable)
end

---@param natives table
---@return table<string, function> intrinsics by their names in the module
return function(natives)
  native = natives
  local intrinsics = { fma = native.fma, f32 = native.f32, cast = cast, bitcast = bitcast.plain,
    array = array }
  for name, combine in pairs(ATOMICS) do
    intrinsics[name] = atomic(name, combine, name == "atomic_cas" and 2 or 1)
  end
  return intrinsics
end
