-- Raises an error at the script's line, however deep in these files it arises. In a kernel, the
-- compiler takes these functions for `error`, so their texts are literals.

local fail = {}

local native

---@param natives table
function fail.open(natives)
  native = natives
end

---@param text string
function fail.invalid(text)
  native.fail("invalid_value", text)
end

---@param text string
function fail.out_of_bounds(text)
  native.fail("out_of_bounds", text)
end

--- A value's operator has met userdata. With data or an expression, the result is an expression.
---@param text string
---@param operator string
---@return any
function fail.unless_data(text, operator, left, right)
  if native.kind(right) ~= "data" and getmetatable(right) ~= "moonflow.expression" then
    fail.invalid(text)
  end
  return require("moonflow.algorithms.expression")[operator](left, right)
end

return fail
