-- Gives each number its type. Arithmetic takes the later of its operands' types in this list:
--
--   weak   a literal or a captured number: a double that becomes f32 beside an f32
--   f32
--   f64    every other Lua number, such as an index or an element of a type under 64 bits
--   i64    as in LuaJIT, where a 64-bit integer converts the other operand
--   u64
--
-- A variable has one type wherever paths meet, so types only rise and the search ends.

local refuse = require "moonflow.compiler.refuse"

local types = {}

local RANKS = { weak = 1, f32 = 2, f64 = 3, i64 = 4, u64 = 5 }

--- Whether a type is a 64-bit integer.
---@param name? string
---@return boolean
function types.is_wide(name)
  return name == "i64" or name == "u64"
end

--- Whether a type is held in a double.
---@param name? string
---@return boolean
function types.is_double(name)
  return name == "weak" or name == "f64"
end

local function joined(value)
  local result = "weak"
  for _, operand in ipairs(value) do
    if operand.type and RANKS[operand.type] > RANKS[result] then
      result = operand.type
    end
  end
  return result
end

local function unchanged(value)
  return value.type or "weak"
end

local function double()
  return "f64"
end

local function element(value)
  return RANKS[value.slot.type] and value.slot.type or "f64"
end

local function real(value)
  local result = joined(value)
  if types.is_wide(result) then
    refuse.at(value.where, "a math function takes no %s, as in LuaJIT; convert it with tonumber",
      result)
  end
  return result
end

local function bitwise(name)
  return types.is_wide(name) and name or "f64"
end

local rules = {}

local function define(names, rule)
  for name in string.gmatch(names, "%S+") do
    rules[name] = rule
  end
end

define("constant wide_constant capture index extent store result", unchanged)
define("add sub mul div mod pow neg", joined)
define("tonumber bound step tobit", double)
define("load atomic_add atomic_min atomic_max", element)
define("band bor bxor bnot bswap", function(value)
  return bitwise(joined(value))
end)
define("lshift rshift arshift rol ror", function(value)
  return bitwise(value[1].type)
end)

function rules.f32()
  return "f32"
end

function rules.exponent(value)
  real(value)
  return "f64"
end

function rules.ldexp(value)
  real(value)
  return value[1].type
end

function rules.phi(value)
  return value.limit and "f64" or joined(value)
end

local function type_of(value)
  if value.kind == "number" then
    return (rules[value.op] or real)(value)
  elseif value[2] and value[1].kind == "number" then
    value.operand_type = joined(value)
  end
  return "bool"
end

---@param graph mf.compiler.Graph
function types.infer(graph)
  repeat
    local changed = false
    graph:each(function(value)
      local name = type_of(value)
      changed = changed or name ~= value.type
      value.type = name
    end)
  until not changed
end

return types
