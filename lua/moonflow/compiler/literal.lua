-- A constant as C++ writes it, with its type.

local elements = require "moonflow.compiler.elements"

local format = string.format

local function double(number)
  if number ~= number then
    return "mf_nan()"
  elseif math.abs(number) == math.huge then
    return number > 0 and "mf_infinity()" or "-mf_infinity()"
  end
  local text = format("%.15g", number)
  text = tonumber(text) == number and text or format("%.17g", number)
  return string.find(text, "[.e]") and text or text .. ".0"
end

---@param value table a value, or only its `constant` and `type`
---@return string
return function(value)
  local constant, type_name = value.constant, value.type
  if value.bits then
    return format("%s(0x%08x%08xULL)", type_name, value.bits.high, value.bits.low)
  elseif type_name == "bool" then
    return tostring(constant)
  end
  local text = elements[type_name or ""].real and double(constant) or format("%.0f", constant)
  local bare = type_name == "f64" or type_name == "weak"
    or type_name == "i32" and constant > -2 ^ 31
  return not bare and format("%s(%s)", type_name, text)
    or string.find(text, "^-") and "(" .. text .. ")" or text
end
