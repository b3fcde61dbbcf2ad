-- The 16-bit floats, "f16" and "bf16", as Lua numbers and as bits.

local halves = {}

local native

---@param natives table
function halves.open(natives)
  native = natives
end

--- Whether a number type is one of these.
---@param name any
---@return boolean
function halves.includes(name)
  return name == "f16" or name == "bf16"
end

--- The bits of the nearest value, with ties to even.
---@param name string "f16" or "bf16"
---@param number number
---@return integer
function halves.to_bits(name, number)
  return native.half_to_bits(name, number)
end

---@param name string "f16" or "bf16"
---@param bits integer
---@return number
function halves.from_bits(name, bits)
  return native.half_from_bits(name, bits)
end

---@param name string "f16" or "bf16"
---@param number number
---@return number
function halves.round(name, number)
  return halves.from_bits(name, halves.to_bits(name, number))
end

return halves
