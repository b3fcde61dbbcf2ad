-- Type objects, such as mf.vec3f: read-only tables that make a value when they are called. The
-- constructors also run in kernels.

local cast = require "moonflow.values.cast"
local ctypes = require "moonflow.values.ctypes"
local fail = require "moonflow.values.fail"
local layouts = require "moonflow.values.layouts"
local operators = require "moonflow.values.operators"
local text = require "moonflow.values.text"

local type_of = operators.type_of

local objects = {}

-- The type in which components are computed, unless it is f64.
local WORKING_TYPES = { f16 = "f32", bf16 = "f32", f32 = "f32", i64 = "i64", u64 = "u64" }

local native

---@param natives table
function objects.open(natives)
  native = natives
end

function objects.vector(...)
  return layouts.by_code[native.vector_type(...)].object
end

function objects.matrix(...)
  return layouts.by_code[native.matrix_type(...)].object
end

function objects.struct(...)
  return layouts.by_code[native.struct_type(...)].object
end

-- ---- Constructors ----

--- Puts a number, or the components of a value, in `parts` from `count` on. Gives the new count.
local function append(parts, count, value)
  local T = type_of(value)
  if not T then
    parts[count] = value
    return count + 1
  end
  for k = 0, T.count - 1 do
    parts[count + k] = value.parts[k]
  end
  return count + T.count
end

local function is_list(value)
  return type(value) == "table" and not getmetatable(value)
end

local function append_row(parts, count, row)
  if not is_list(row) then
    return append(parts, count, row)
  end
  for k = 1, #row do
    count = append(parts, count, row[k])
  end
  return count
end

local function construct(T, ...)
  local given, length, parts, count = { ... }, select("#", ...), {}, 0
  if length == 1 and is_list(given[1]) then
    given = given[1]
    length = #given
  end
  for k = 1, length do
    count = append_row(parts, count, given[k])
  end
  if count > 1 and count ~= T.count then
    fail.invalid("a value is made of all its components, or one, or none")
  end
  for k = count, T.count - 1 do
    parts[k] = count == 1 and T.kind ~= "complex" and parts[0] or 0
  end
  return T.of_parts(parts)
end

---@param layout mf.values.Layout
---@param metatable table
---@return function
local function struct_constructor(layout, metatable)
  local names, types, count = {}, {}, #layout.fields
  for k, field in ipairs(layout.fields) do
    names[k], types[k] = field.name, field.layout.object
  end
  return function(_, given)
    local struct = {}
    for k = 1, count do
      local T, value = types[k], given and given[names[k]]
      if given and value == nil then
        fail.invalid("a struct is made of all its fields by name, or none")
      elseif type(T) == "string" then
        struct[names[k]] = cast(T, value or 0)
      elseif given then
        struct[names[k]] = T(value)
      else
        struct[names[k]] = T()
      end
    end
    return setmetatable(struct, metatable)
  end
end

-- ---- Type objects ----

--- The fields of a type object that are made when first asked for.
---@type table<string, fun(layout: mf.values.Layout): any>
local related = {}

function related.row(layout)
  return objects.vector(layout.component, layout.columns)
end

function related.column(layout)
  return objects.vector(layout.component, layout.rows)
end

function related.transposed(layout)
  return objects.matrix(layout.component, layout.columns, layout.rows)
end

--- The matrices with as many rows, by their columns.
function related.products(layout)
  return setmetatable({}, {
    __index = function(products, columns)
      products[columns] = objects.matrix(layout.component, layout.rows, columns)
      return products[columns]
    end,
  })
end

---@param layout mf.values.Layout
---@return table
local function fields_of(layout)
  local fields = { working_type = layout.component and (WORKING_TYPES[layout.component] or "f64") }
  for _, key in ipairs { "name", "kind", "size", "alignment", "component", "count", "rows",
    "columns" } do
    fields[key] = layout[key]
  end
  return setmetatable(fields, {
    __index = function(_, key)
      if key == "ctype" then
        native.allow("FFI types")
        return ctypes.of(layout)
      elseif related[key] and (layout.kind == "matrix" or key == "products") then
        fields[key] = related[key](layout)
        return fields[key]
      end
    end,
  })
end

---@param layout mf.values.Layout
---@return table type, table metatable of its values
function objects.define(layout)
  local T, fields = {}, fields_of(layout)
  local metatable, call = {}, construct
  if layout.kind == "struct" then
    metatable.__metatable = layout.name
    call = struct_constructor(layout, metatable)
  else
    metatable, fields.of_parts = operators.define(T, layout)
  end
  function metatable.__tostring(value)
    return text.of(layout, value)
  end
  return setmetatable(T, {
    __index = fields,
    __call = call,
    __metatable = "type",
    __tostring = function()
      return layout.name
    end,
    __concat = function(left, right)
      return tostring(left) .. tostring(right)
    end,
    __newindex = function()
      native.fail("invalid_value", "a type cannot be changed")
    end,
  }), metatable
end

return objects
