-- Raises an error at the script's line, however deep in these files it arises. In a kernel, the
-- compiler takes both functions for `error`, so their texts are literals.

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

return fail
