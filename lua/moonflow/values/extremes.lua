-- mf.fmin and mf.fmax of two numbers, outside a kernel. They skip a NaN, and put -0 below 0.

local extremes = {}

local function is_negative_zero(number)
  return type(number) == "number" and number == 0 and 1 / number < 0
end

function extremes.fmin(a, b)
  return (a < b or b ~= b or a == b and is_negative_zero(a)) and a or b
end

function extremes.fmax(a, b)
  return (b < a or b ~= b or a == b and is_negative_zero(b)) and a or b
end

return extremes
