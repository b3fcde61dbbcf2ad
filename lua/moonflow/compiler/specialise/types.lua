-- Gives each number its type. Arithmetic takes the later of its operands' types in this list:
--
--   weak   a literal, a captured number or a rounded f32: a double that becomes f32 beside an f32
--   f32
--   f64    every other Lua number. Under fast arithmetic, indices, sizes and integers are weak
--   i64    as in LuaJIT, where a 64-bit integer converts the other operand
--   u64
--
-- A variable has one type wherever paths meet, so types only rise and the search ends.

local elements = require "moonflow.compiler.elements"
local ir = require "moonflow.compiler.ir"
local operations = require "moonflow.compiler.operations"
local refuse = require "moonflow.compiler.refuse"

local types = {}

--- Whether a type is a 64-bit integer.
---@param name? string
---@return boolean
function types.is_wide(name)
  return name ~= nil and elements[name].wide == true
end

--- Whether a type is held in a double.
---@param name? string
---@return boolean
function types.is_double(name)
  return name == "weak" or name == "f64"
end

-- A rule gets a value, and the type of an integer that is a Lua number.
local rules = {}

function rules.joined(value)
  local result, row = "weak", operations[value.op]
  for _, operand in ipairs(ir.sources(value)) do
    -- A rounded f32 is weak only where whole numbers stay whole.
    local rounded = operations[operand.op].type == "rounded" and operand[1].type == "f32"
    local name = rounded and not (row.closed or row.lower == "comparison") and "f32" or operand.type
    if name and elements[name].rank > elements[result].rank then
      result = name
    end
  end
  return result
end

function rules.real(value)
  local result = rules.joined(value)
  if types.is_wide(result) then
    refuse.at(value.where, "a math function takes no %s, as in LuaJIT; convert it with tonumber",
      result)
  end
  return result
end

function rules.given(value)
  return value.type
end

function rules.none() end

function rules.key(value)
  if types.is_wide(value[2].type) then
    refuse.at(value.where, "an %s is no key of %s, as in LuaJIT; convert it with tonumber",
      value[2].type, value.text)
  end
end

function rules.double()
  return "f64"
end

function rules.f32()
  return "f32"
end

function rules.integer(_, integer)
  return integer
end

function rules.element(value, integer)
  local element = elements[value.element]
  return value.slot and value.slot.contents and "weak" or element.rank and value.element
    or element.read_as or integer
end

-- Arithmetic on cell numbers must not round to f32, and `x - floor(x)` must not widen.
function rules.rounded(value)
  local result = rules.real(value)
  return result == "f32" and "weak" or result
end

function rules.bits(value, integer)
  local result = rules.joined(value)
  return types.is_wide(result) and result or integer
end

function rules.shift(value, integer)
  return types.is_wide(value[1].type) and value[1].type or integer
end

function rules.exponent(value, integer)
  rules.real(value)
  return integer
end

function rules.ldexp(value)
  rules.real(value)
  return value[1].type
end

function rules.comparison(value)
  value.operand_type = value[1].kind == "number" and rules.joined(value) or "bool"
  return "bool"
end

--- The type of a value, from those of its operands.
---@param program mf.compiler.Program
---@param value mf.compiler.Value
---@return string?
function types.of(program, value)
  if value.op == "phi" and value.kind == "boolean" then
    return "bool"
  end
  return rules[operations[value.op].type or "real"](value, program.integer_type)
end

---@param program mf.compiler.Program
function types.infer(program)
  repeat
    local changed = false
    program:each(function(value)
      local name = types.of(program, value)
      changed = changed or name ~= value.type
      value.type = name
    end)
  until not changed
end

return types
