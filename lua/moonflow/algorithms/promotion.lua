-- The type of an operator's result, by NumPy's rules. A Lua number has no type of its own: it takes
-- the other operand's, unless that is an integer type that cannot hold it.
local layouts = require "moonflow.values.layouts"
local runtime = require "moonflow.algorithms.runtime"

local NUMBERS, COMPLEX = runtime.NUMBERS, runtime.COMPLEX

local function of_numbers(a, b)
  local x, y = NUMBERS[a], NUMBERS[b]
  if a == b then
    return a
  elseif x.real and y.real then
    return "f" .. math.max(x.bits, y.bits, 32)
  elseif y.real or y.signed and not x.signed and not x.real then
    return of_numbers(b, a)
  elseif x.real then
    return x.bits > y.bits and a or "f" .. math.min(2 * y.bits, 64)
  elseif x.signed == y.signed or x.bits > y.bits then
    return x.bits > y.bits and a or b
  end
  return y.bits < 64 and "i" .. 2 * y.bits or "f64"
end

local function beside_number(element, value)
  local number = NUMBERS[element]
  if not number or number.real then
    return element
  end
  local least = number.signed and -2 ^ (number.bits - 1) or 0
  return value % 1 == 0 and value >= least and value < least + 2 ^ number.bits and element or "f64"
end

local function of_types(a, b)
  local x, y = COMPLEX[tostring(a)] or a, COMPLEX[tostring(b)] or b
  if NUMBERS[x] and NUMBERS[y] then
    local real = of_numbers(x, y)
    return x == a and y == b and real or runtime.mf[real == "f64" and "complex128" or "complex64"]
  end
end

local OPERATIONS = {
  ["+"] = function(a, b) return a + b end,
  ["-"] = function(a, b) return a - b end,
  ["*"] = function(a, b) return a * b end,
  ["/"] = function(a, b) return a / b end,
}

local function check_operand(operator, element)
  if element and not NUMBERS[element]
    and (layouts.of(element).kind == "struct" or not OPERATIONS[operator]) then
    runtime.refuse("%s is not defined on %s; use mf.map", operator, tostring(element))
  end
end

--- Vectors and matrices have their own rules, which a trial on values applies.
local function of_values(operator, a, b)
  return OPERATIONS[operator](NUMBERS[a] and 1 or a(1), NUMBERS[b] and 1 or b(1)).type
end

---@param operator string
---@param a mf.algorithms.Node
---@param b? mf.algorithms.Node none for a negation
---@return any type
return function(operator, a, b)
  check_operand(operator, a.type)
  if not b then
    return a.type
  end
  check_operand(operator, b.type)
  local element = not a.type and beside_number(b.type, a.value)
    or not b.type and beside_number(a.type, b.value) or of_types(a.type, b.type)
    or of_values(operator, a.type, b.type)
  return operator == "/" and NUMBERS[element] and not NUMBERS[element].real and "f64" or element
end
