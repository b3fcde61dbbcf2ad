-- The functions of vectors, matrices and complex numbers. Like their operators, these are ordinary
-- Lua that rounds each step as a kernel does.

local cast = require "moonflow.values.cast"
local extremes = require "moonflow.values.extremes"
local fail = require "moonflow.values.fail"
local operators = require "moonflow.values.operators"

local each, inner, type_of = operators.each, operators.inner, operators.type_of

local algebra = {}

--- The value's type, if that is of this kind.
---@return any
local function type_if(kind, value)
  local T = type_of(value)
  return T and T.kind == kind and T
end

--- a * b - c * d
local function difference(working, a, b, c, d)
  return cast(working, cast(working, a * b) - cast(working, c * d))
end

function algebra.dot(a, b)
  local T = type_if("vector", a)
  if not T or type_of(b) ~= T then
    fail.invalid("dot takes two vectors of one type")
  end
  return inner(T.working_type, T.count, a.parts, 0, 1, b.parts, 0, 1)
end

function algebra.cross(left, right)
  local T = type_if("vector", left)
  if not T or type_of(right) ~= T or T.count ~= 3 then
    fail.invalid("cross takes two vectors of one type, with 3 components")
  end
  local a, b, parts = left.parts, right.parts, {}
  for k = 0, 2 do
    local i, j = (k + 1) % 3, (k + 2) % 3
    parts[k] = difference(T.working_type, a[i], b[j], a[j], b[i])
  end
  return T.of_parts(parts)
end

function algebra.length(value)
  local T = type_of(value)
  if not T or T.kind == "matrix" then
    fail.invalid("length takes a vector or a complex number")
  end
  local real = T.working_type == "f32" and "f32" or "f64"
  local square = inner(T.working_type, T.count, value.parts, 0, 1, value.parts, 0, 1)
  return cast(real, math.sqrt(cast(real, square)))
end

function algebra.normalize(value)
  local T = type_of(value)
  if not T or T.working_type ~= "f32" and T.component ~= "f64" then
    fail.invalid("normalize takes a vector of floats or a complex number")
  end
  return value / algebra.length(value)
end

function algebra.outer(a, b)
  local A, B, parts = type_if("vector", a), type_if("vector", b), {}
  if not (A and B and A.component == B.component) then
    fail.invalid("outer takes two vectors of one number type")
  end
  for k = 0, A.count * B.count - 1 do
    parts[k] = cast(A.working_type, a.parts[math.floor(k / B.count)] * b.parts[k % B.count])
  end
  return A.products[B.count].of_parts(parts)
end

function algebra.componentwise(fn, value, other)
  local T, U = type_of(value), other ~= nil and type_of(other)
  if type(fn) ~= "function" or not (T or U) then
    fail.invalid("componentwise takes a function, a value, and perhaps another value or a number")
  elseif other == nil then
    return each(T, function(part) return fn(part) end, value, value)
  end
  return each(T or U, fn, value, other)
end

--- Folds numbers or values, component by component.
local function extreme(choose, result, ...)
  local others = { ... }
  for k = 1, math.max(select("#", ...), 1) do
    local A, B = type_of(result), type_of(others[k])
    if not (A or B) then
      result = choose(result, others[k])
    elseif (A or B).kind == "complex" then
      fail.invalid("complex numbers have no order")
    else
      result = each(A or B, choose, result, others[k])
    end
  end
  return result
end

function algebra.fmin(...)
  return (extreme(extremes.fmin, ...))
end

function algebra.fmax(...)
  return (extreme(extremes.fmax, ...))
end

function algebra.conjugate(value)
  local T = type_if("complex", value)
  if not T then
    fail.invalid("conjugate takes a complex number")
  end
  return T.of_parts { [0] = value.parts[0], -value.parts[1] }
end

function algebra.transpose(matrix)
  local T = type_if("matrix", matrix)
  if not T then
    fail.invalid("transpose takes a matrix")
  end
  local parts = {}
  for row = 0, T.rows - 1 do
    for column = 0, T.columns - 1 do
      parts[column * T.rows + row] = matrix.parts[row * T.columns + column]
    end
  end
  return T.transposed.of_parts(parts)
end

-- ---- Determinants, by cofactors, which need no branch and are exact for small integers ----

--- The parts of a square matrix of side `n`, without one row and one column.
local function minor(parts, n, row, column)
  local rest = {}
  for i = 0, n - 2 do
    for j = 0, n - 2 do
      rest[i * (n - 1) + j] = parts[(i < row and i or i + 1) * n + (j < column and j or j + 1)]
    end
  end
  return rest
end

-- By the side of the matrix.
local determinants = {}

determinants[0] = function()
  return 1
end

determinants[1] = function(_, parts)
  return parts[0]
end

determinants[2] = function(working, parts)
  return difference(working, parts[0], parts[3], parts[1], parts[2])
end

determinants[3] = function(working, parts)
  local cofactors = {}
  for k = 0, 2 do
    local i, j = (k + 1) % 3, (k + 2) % 3
    cofactors[k] = difference(working, parts[3 + i], parts[6 + j], parts[3 + j], parts[6 + i])
  end
  return inner(working, 3, parts, 0, 1, cofactors, 0, 1)
end

local function signed(position, value)
  if position % 2 == 1 then
    return -value
  end
  return value
end

determinants[4] = function(working, parts)
  local cofactors = {}
  for k = 0, 3 do
    cofactors[k] = signed(k, determinants[3](working, minor(parts, 4, 0, k)))
  end
  return inner(working, 4, parts, 0, 1, cofactors, 0, 1)
end

local function square_type(matrix)
  local T = type_if("matrix", matrix)
  if not T or T.rows ~= T.columns or T.rows > 4 then
    fail.invalid("expected a square matrix of at most 4 rows")
  end
  return T
end

function algebra.determinant(matrix)
  local T = square_type(matrix)
  return (determinants[T.rows](T.working_type, matrix.parts))
end

function algebra.inverse(matrix)
  local T = square_type(matrix)
  if T.working_type ~= "f32" and T.component ~= "f64" then
    fail.invalid("inverse takes a matrix of floats")
  end
  local n, working, parts = T.rows, T.working_type, {}
  local determinant = determinants[n](working, matrix.parts)
  for row = 0, n - 1 do
    for column = 0, n - 1 do
      local cofactor = determinants[n - 1](working, minor(matrix.parts, n, column, row))
      parts[row * n + column] = cast(working, signed(row + column, cofactor) / determinant)
    end
  end
  return T.of_parts(parts)
end

return algebra
