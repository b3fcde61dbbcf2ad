-- Writes the statements that compute one element of an expression. Each node is computed once for
-- each way in which it is indexed, and a variable is used again after its last use, so an
-- expression may be far longer than a Lua function has locals. Data, numbers and functions come
-- from a table, `operand`.
local runtime = require "moonflow.algorithms.runtime"
local template = require "moonflow.algorithms.template"

local NUMBERS, COMPLEX, format = runtime.NUMBERS, runtime.COMPLEX, string.format

-- A number that is captured can change without a compile. Beyond these, numbers are written out.
local MAX_CAPTURED_NUMBERS = 64

---@class mf.algorithms.Element
---@field text string the statements
---@field result string
---@field rule? function its arithmetic, if not the context's
---@field values any[] the table `operand`
---@field reads { data: moonflow.Data, subscripts: string }[]

local Writer = {}
Writer.__index = Writer

function Writer:capture(value)
  local position = type(value) ~= "number" and self.positions[value] or #self.values + 1
  self.values[position] = value
  if type(value) ~= "number" then
    self.positions[value] = position
  end
  return format("operand[%d]", position)
end

function Writer:number(value, is_exponent)
  self.numbers = self.numbers + 1
  local written = self.numbers > MAX_CAPTURED_NUMBERS
    or is_exponent and value % 0.5 == 0 and math.abs(value) <= 4
  return written and type(value) == "number" and value - value == 0 and format("(%.17g)", value)
    or self:capture(value)
end

--- `text`, which has the type `from`, as a value of the type `to`.
function Writer:convert(text, from, to)
  if from == to then
    return text
  elseif COMPLEX[tostring(to)] then
    local parts = COMPLEX[tostring(from)] and "%s(%s.re, %s.im)" or "%s(%s, 0)"
    return format(parts, self:capture(to), text, text)
  end
  return NUMBERS[to] and format("cast('%s', %s)", to, text) or text
end

-- Each gives the text of a node, from that of its operands.
local writers = {}

function writers.data(self, node, _, indices)
  local subscripts = template.subscripts(indices)
  self.reads[#self.reads + 1] = { data = node.data, subscripts = subscripts }
  return self:capture(node.data) .. subscripts
end

function writers.cast(self, node, operands)
  return self:convert(operands[1], node[1].type, node.type)
end

function writers.map(self, node, operands)
  local call = format("%s(%s)", self:capture(node.fn), table.concat(operands, ", "))
  return node.logical and format("(%s and 1 or 0)", call)
    or NUMBERS[node.type] and self:convert(call, nil, node.type) or call
end

function writers.operator(self, node, operands)
  local number, operator = NUMBERS[node.type], node.operator
  -- A double cannot hold every product of two narrow integers, so those take 64 bits and wrap.
  local working = number and (number.half and "f32" or not number.real and number.bits < 64
    and (operator == "*" or operator == "^") and "i64") or node.type
  for k, operand in ipairs(node) do
    if operand.type then
      local real = NUMBERS[operand.type] and COMPLEX[tostring(working)]
      operands[k] = self:convert(operands[k], operand.type, real or working)
    elseif number and (number.half or not number.real) then
      operands[k] = self:convert(operands[k], nil, node.type)
    end
  end
  local text = node[2] and format("%s %s %s", operands[1], operator, operands[2])
    or "-" .. operands[1]
  return number and (number.half or not number.real) and self:convert(text, nil, node.type) or text
end

--- The step that computes a node at `indices`, which may be those of a shape that it broadcasts to.
function Writer:visit(node, indices, shape)
  local own, extra = {}, #indices - #node.shape
  for k, extent in ipairs(node.shape) do
    own[k] = extent == shape[k + extra] and indices[k + extra] or "0"
  end
  if node.kind == "transpose" then
    local exchanged = {}
    for k, axis in ipairs(node.axes) do
      exchanged[axis] = own[k]
    end
    return self:visit(node[1], exchanged, node[1].shape)
  end
  local known, key = self.known[node] or {}, table.concat(own, " ")
  self.known[node] = known
  if not known[key] then
    local step = { node = node, indices = own }
    for k, operand in ipairs(node) do
      step[k] = operand.kind ~= "number" and self:visit(operand, own, node.shape) or operand
    end
    for _, operand in ipairs(step) do
      self.last_user[operand] = step
    end
    known[key], self.steps[#self.steps + 1] = step, step
  end
  return known[key]
end

function Writer:write(step)
  local node, operands = step.node, {}
  for k, operand in ipairs(step) do
    operands[k] = operand.name or self:number(operand.value, k == 2 and node.operator == "^")
    if operand.name and self.last_user[operand] == step then
      self.last_user[operand], self.spare[#self.spare + 1] = nil, operand.name
    end
  end
  local reused = table.remove(self.spare)
  self.locals = self.locals + (reused and 0 or 1)
  step.name = reused or ("t" .. self.locals)
  return format("%s%s = %s", reused and "" or "local ", step.name,
    writers[node.kind](self, node, operands, step.indices))
end

---@param node mf.algorithms.Node
---@param shape number[] that the indices i1, i2, ... run over; the node broadcasts to it
---@param element? any the type to convert to
---@return mf.algorithms.Element
return function(node, shape, element)
  local writer = setmetatable({ values = {}, positions = {}, reads = {}, known = {}, steps = {},
    last_user = {}, spare = {}, locals = 0, numbers = 0 }, Writer)
  local last, lines = writer:visit(node, template.names("i", #shape), shape), {}
  for k, step in ipairs(writer.steps) do
    lines[k] = writer:write(step)
  end
  return { text = table.concat(lines, " "), values = writer.values, reads = writer.reads,
    rule = node.rule, result = writer:convert(last.name, node.type, element or node.type) }
end
