-- The "minimal standard" generator, which the compiled workers compute too.

---@return fun(): integer
return function()
  local state = 1
  return function()
    state = state * 48271 % 2147483647
    return state
  end
end
