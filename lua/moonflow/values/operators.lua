-- The metatables of vectors, matrices and complex numbers. A value is a table whose `parts` are its
-- components, from 0 and row by row, or the like in FFI memory.
--
-- This is ordinary Lua, which kernels compile like the caller's own. Each operation is rounded with
-- `cast`, which costs a kernel nothing and gives plain Lua the kernel's bits.

local cast = require "moonflow.values.cast"
local fail = require "moonflow.values.fail"

local istype, ffi_complex = require("ffi").istype, require("ffi").typeof "complex"

local operators = {}

local AXES = { x = 0, y = 1, z = 2, w = 3 }
local COMPLEX_PARTS = { re = 0, im = 1 }
local NO_OPERAND = "expected a number, a vector, a matrix or a complex number"

local function is_number(value)
  return type(value) == "number" or type(value) == "cdata" and tonumber(value) ~= nil
    and not istype(ffi_complex, value)
end

local function parts_field(value)
  return value.parts
end

-- The FFI raises for a field that is not there. A kernel's only cdata are numbers.
local function is_value(value)
  if type(value) == "table" then
    return rawget(value, "parts") ~= nil
  end
  return type(value) == "cdata" and not is_number(value) and (pcall(parts_field, value))
end

--- The type of a vector, a matrix or a complex number, and nil for a number.
---@return any
local function type_of(value)
  if is_number(value) then
    return nil
  elseif not is_value(value) then
    fail.invalid(NO_OPERAND)
  end
  return value.type
end
operators.type_of = type_of

--- The sum of `count` products, of components that start at `i` and `j` and move by these steps.
local function inner(working, count, a, i, i_step, b, j, j_step)
  local sum = cast(working, a[i] * b[j])
  for k = 1, count - 1 do
    sum = cast(working, sum + cast(working, a[i + k * i_step] * b[j + k * j_step]))
  end
  return sum
end
operators.inner = inner

--- The components of an operand. A number stands for each one, or for the real part.
local function parts_of(T, operand)
  local own = type_of(operand)
  if own == T then
    return operand.parts
  elseif own then
    fail.invalid("the operands differ in type; convert one, as in mf.vec3f(v)")
  end
  local parts, number = {}, cast(T.working_type, operand)
  for k = 0, T.count - 1 do
    parts[k] = k > 0 and T.kind == "complex" and 0 or number
  end
  return parts
end

local function each(T, operation, left, right)
  local a, b, parts = parts_of(T, left), parts_of(T, right), {}
  for k = 0, T.count - 1 do
    parts[k] = cast(T.working_type, operation(a[k], b[k]))
  end
  return T.of_parts(parts)
end
operators.each = each

local function add(a, b)
  return a + b
end

local function subtract(a, b)
  return a - b
end

local function multiply(a, b)
  return a * b
end

local function divide(a, b)
  return a / b
end

-- ---- Products and quotients ----

local function matrix_product(left, right)
  local A, B = left.type, right.type
  local rows, depth, columns, Product = A.rows, A.columns, B.columns, nil
  if A.kind == "vector" then
    rows, depth, Product = 1, A.rows, B.row
  elseif B.kind == "vector" then
    Product = A.column
  end
  local is_complex = A.kind == "complex" or B.kind == "complex"
  if depth ~= B.rows or A.component ~= B.component or is_complex then
    fail.invalid("the factors do not match in size or type")
  end
  local parts = {}
  for row = 0, rows - 1 do
    for column = 0, columns - 1 do
      parts[row * columns + column] =
        inner(A.working_type, depth, left.parts, row * depth, 1, right.parts, column, columns)
    end
  end
  return (Product or A.products[columns]).of_parts(parts)
end

local function complex_product(T, a, b)
  local real = T.working_type
  return T.of_parts {
    [0] = cast(real, a[0] * b[0]) - cast(real, a[1] * b[1]),
    cast(real, a[0] * b[1]) + cast(real, a[1] * b[0]),
  }
end

--- Applies an operation with one real number to both parts.
local function complex_scaled(T, operation, value, number)
  number = cast(T.working_type, number)
  return T.of_parts { [0] = operation(value.parts[0], number), operation(value.parts[1], number) }
end

--- The divisor is first brought to about 1, so that its square does not overflow.
local function complex_quotient(T, a, b)
  local real = T.working_type
  local size = math.max(math.abs(b[0]), math.abs(b[1]))
  local reduced = { [0] = cast(real, b[0] / size), cast(real, -b[1] / size) }
  local norm = cast(real, cast(real, b[0] * reduced[0]) - cast(real, b[1] * reduced[1]))
  return complex_scaled(T, divide, complex_product(T, a, reduced), norm)
end

local function product(T, left, right)
  local A, B = type_of(left), type_of(right)
  if A and B and (A.kind == "matrix" or B.kind == "matrix") then
    return matrix_product(left, right)
  elseif T.kind ~= "complex" then
    return each(T, multiply, left, right)
  elseif A and B then
    return complex_product(T, parts_of(T, left), parts_of(T, right))
  end
  return complex_scaled(T, multiply, A and left or right, A and right or left)
end

local function quotient(T, left, right)
  if T.kind == "matrix" and type_of(right) then
    fail.invalid("a matrix is no divisor; multiply by mf.inverse(m)")
  elseif T.kind ~= "complex" then
    return each(T, divide, left, right)
  elseif type_of(right) then
    return complex_quotient(T, parts_of(T, left), parts_of(T, right))
  end
  return complex_scaled(T, divide, left, right)
end

-- ---- The metatable ----

local ARITHMETIC = { mul = product, div = quotient }

function ARITHMETIC.add(T, left, right)
  return each(T, add, left, right)
end

function ARITHMETIC.sub(T, left, right)
  return each(T, subtract, left, right)
end

local function equal(T, left, right)
  local same = true
  for k = 0, T.count - 1 do
    same = same and left.parts[k] == right.parts[k]
  end
  return same
end

local function row_of(T, matrix, row)
  local parts = {}
  for k = 0, T.columns - 1 do
    parts[k] = matrix.parts[row * T.columns + k]
  end
  return T.row.of_parts(parts)
end

--- Gives the metatable of a type's values, and the function that rounds and takes over their parts.
---@param T table
---@param layout mf.values.Layout
---@return table, fun(parts: table): table
function operators.define(T, layout)
  local component, count, rows, kind = layout.component, layout.count, layout.rows, layout.kind
  local names = kind == "complex" and COMPLEX_PARTS or kind == "vector" and AXES or {}
  local positions = {}
  for name, position in pairs(names) do
    positions[name] = position < count and position or nil
  end

  local function position_of(key)
    local position = type(key) == "string" and positions[key] or key
    if type(position) == "string" then
      fail.out_of_bounds("the value has no such component, and no methods; write v.x or v[0], "
        .. "and mf.length(v)")
    end
    if not (is_number(position) and position >= 0 and position < rows and position % 1 == 0) then
      fail.out_of_bounds("the value has no such component")
    end
    return tonumber(position)
  end

  ---@type table<string, any>
  local metatable = { __metatable = layout.name }

  local function of_parts(parts)
    for k = 0, count - 1 do
      parts[k] = cast(component, parts[k])
    end
    return setmetatable({ parts = parts }, metatable)
  end

  function metatable.__index(value, key)
    if key == "type" then
      return T
    end
    local position = position_of(key)
    if kind == "matrix" then
      return row_of(T, value, position)
    end
    return value.parts[position]
  end

  function metatable.__newindex(value, key, number)
    if type(value) ~= "cdata" or kind == "matrix" then
      fail.invalid("a value cannot be changed; make a new one, as in mf.vec3f(v.x, 0, v.z)")
    end
    value.parts[position_of(key)] = number
  end

  for name, operation in pairs(ARITHMETIC) do
    metatable["__" .. name] = function(left, right)
      if type(right) == "userdata" then
        return fail.unless_data(NO_OPERAND, name, left, right)
      end
      return operation(T, left, right)
    end
  end

  function metatable.__unm(value)
    local parts = {}
    for k = 0, count - 1 do
      parts[k] = -value.parts[k]
    end
    return of_parts(parts)
  end

  -- The FFI calls this whatever the other operand is, even nil.
  function metatable.__eq(left, right)
    return is_value(left) and is_value(right) and left.type == right.type and equal(T, left, right)
  end

  return metatable, of_parts
end

return operators
