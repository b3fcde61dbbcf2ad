-- Adds machine instructions to a program, simplified on the way in. An instruction that is there
-- already is used again. One that is cheap and the same for every index goes to the program's
-- `prologue`, and is `uniform`, as are all leaves but the indices.

local elements = require "moonflow.compiler.elements"
local ir = require "moonflow.compiler.ir"
local operations = require "moonflow.compiler.operations"

local MAX_HOISTED_COST = 12

---@class mf.compiler.Builder
---@field program mf.compiler.Program
---@field known table<string, mf.compiler.Value> by operation and operands
---@field epoch integer changes whenever memory may have
---@field stays? boolean what is added now is right only under the branches around it
local Builder = {}
Builder.__index = Builder

---@param where string
---@return mf.compiler.Builder
function Builder.new(where)
  local program = ir.new(where, math.huge)
  program.prologue = {}
  return setmetatable({ program = program, known = {}, epoch = 0 }, Builder)
end

---@param key string tells it from other leaves of its type
---@param leaf table
---@return mf.compiler.Value
function Builder:leaf(key, leaf)
  key = leaf.type .. " " .. key
  leaf.uniform = leaf.op ~= "index"
  self.known[key] = self.known[key] or self.program:leaf(leaf)
  return self.known[key]
end

---@param constant number|boolean
---@param type_name string
---@return mf.compiler.Value
function Builder:constant(constant, type_name)
  local key = type(constant) == "number" and string.format("%.17g", constant) or tostring(constant)
  return self:leaf(key, { op = "constant", type = type_name, constant = constant })
end

---@param value table
---@return mf.compiler.Value
function Builder:add(value)
  local row = operations[value.op]
  if row.effect and value.op ~= "check" or value.op == "stray" then
    self.epoch = self.epoch + ((row.access or value.array) and 1 or 0)
    return self.program:add(value)
  end
  local words = { value.op, value.type or "", value.variant or "" }
  local uniform = not (self.stays or row.pinned or row.effect)
    and (row.cost or 1) <= MAX_HOISTED_COST
  for _, operand in ipairs(value) do
    words[#words + 1] = operand.id
    uniform = uniform and operand.uniform
  end
  local memory = row.access and value.slot or value.array
  words[#words + 1] = memory and string.format("%d+%d@%d", memory.position, value.offset or 0,
    self.epoch) or nil
  local key = table.concat(words, " ")
  if not (self.known[key] and ir.is_visible(self.known[key])) then
    value.uniform = uniform
    self.known[key] = self.program:add(value, uniform and self.program.prologue or nil)
  end
  return self.known[key]
end

---@param op string
---@param type_name? string
---@param ... mf.compiler.Value
---@return mf.compiler.Value
function Builder:apply(op, type_name, ...)
  return self:add { op = op, type = type_name, ... }
end

-- Whether a conversion keeps every value.
local function widens(from, to)
  return from == "f32" and to == "f64" or elements[from].low and elements[to].bytes == 8
    and to ~= "u64"
end

-- Whether a double is an i32 times a power of two, which rounds to f32 as the i32 does.
local function is_scaled_integer(value)
  local scale = value.op == "mul" and value.type == "f64" and value[2].constant
  return scale and math.frexp(scale) == 0.5 and scale >= 2 ^ -64 and scale <= 2 ^ 64
    and value[1].op == "cast" and value[1][1].type == "i32"
end

--- A conversion of C++'s.
---@param value mf.compiler.Value
---@param target string
---@return mf.compiler.Value
function Builder:cast(value, target)
  local constant, element = value.constant, elements[target]
  if value.type == target then
    return value
  elseif type(constant) == "number" and value.type ~= "f32" and not elements[value.type].read_as
    and (element.real or not elements[value.type].real and (target == "i64"
      or target == "i32" and value.type == "i64" and math.abs(constant) < 2 ^ 31)) then
    return self:constant(constant, target)
  elseif value.op == "cast" and widens(value[1].type, value.type)
    and (element.real or not elements[value.type].real) then
    return self:cast(value[1], target)
  elseif target == "f32" and is_scaled_integer(value) then
    return self:add { op = "mul", type = target, self:cast(value[1], target),
      self:cast(value[2], target) }
  end
  return self:apply("cast", target, value)
end

return Builder
