-- What a kernel takes from outside: arguments, upvalues, globals and fields. Each is a slot that
-- says how to fetch the value from earlier slots and what the compiler assumed of it. Every call
-- replays the slots (src/binding/kernels/specialisation.c), so a stage may rely on a slot's kind
-- but never on a number's value, unless it has frozen it.

local operations = require "moonflow.compiler.operations"
local read_dump = require "moonflow.compiler.read.dump"
local refuse = require "moonflow.compiler.refuse"

---@class mf.compiler.Slot
---@field position integer in the list of slots
---@field source "kernel"|"argument"|"upvalue"|"environment"|"field"|"entry"|"length"
---@field parent? mf.compiler.Slot
---@field key? any an argument's or upvalue's number, a field's key, or the slot of an entry's
---@field expect? "number"|"integer"|"i64"|"u64"|"data"|"table"|"code"|"same"
---@field constant? any for "same", the value; for "code", the dump
---@field object any what it held at this call
---@field name string
---@field value mf.compiler.Value
---@field type? string of data, with `extents`
---@field extents? number[]
---@field lengths? mf.compiler.Value[] the extents, as values
---@field frozen? boolean a number whose value the kernel relies on
---@field use? mf.compiler.Use of data that the kernel touches

---@class mf.compiler.Captures
---@field slots mf.compiler.Slot[]
---@field program mf.compiler.Program
---@field host mf.compiler.Host
---@field known table<any, table<string, mf.compiler.Slot>> by parent, then by source and key
---@field prototypes table<string, mf.compiler.Prototype>
local Captures = {}
Captures.__index = Captures

---@param program mf.compiler.Program
---@param host mf.compiler.Host
---@return mf.compiler.Captures
function Captures.new(program, host)
  local captures = { slots = {}, program = program, host = host, known = {}, prototypes = {} }
  return setmetatable(captures, Captures)
end

local function same(slot, value)
  slot.expect = "same"
  slot.constant = slot.object
  return value
end

function Captures:classify_function(slot)
  local builtin = self.host.builtins[slot.object]
  if builtin then
    return same(slot, { kind = "builtin", builtin = builtin })
  end
  local dump = self.host.bytecode(slot.object)
  if not dump then
    refuse.construct(self.program.where, "the C function " .. slot.name)
  end
  ---@cast dump string
  slot.expect = "code"
  slot.constant = dump
  self.prototypes[dump] = self.prototypes[dump] or read_dump(dump)
  return { kind = "function", prototype = self.prototypes[dump], slot = slot }
end

function Captures:classify_handle(slot)
  local kind, element_type, extents = self.host.inspect(slot.object)
  slot.expect = kind
  if kind == "i64" or kind == "u64" then
    return self.program:leaf { op = "capture", kind = "number", slot = slot, type = kind }
  elseif not kind then
    refuse.at(self.program.where, "%s (a %s) is not supported in a kernel, which takes logical "
      .. "data, numbers, booleans, tables and Lua functions", slot.name, type(slot.object))
  end
  slot.type = element_type
  slot.extents = extents
  return { kind = element_type == "token" and "token" or "data", slot = slot }
end

function Captures:classify(slot)
  local kind = type(slot.object)
  if kind == "nil" then
    return same(slot, { kind = "nil" })
  elseif kind == "boolean" then
    return same(slot, self.program:constant(slot.object))
  elseif kind == "number" then
    slot.expect = kind
    return self.program:leaf { op = "capture", kind = "number", slot = slot, type = "weak" }
  elseif kind == "table" then
    slot.expect = kind
    return { kind = kind, slot = slot }
  elseif kind == "function" then
    return self:classify_function(slot)
  end
  return self:classify_handle(slot)
end

-- `slot.object` comes from `fetch`, unless the same slot exists already.
function Captures:take(slot, fetch)
  local siblings = self.known[slot.parent or self] or {}
  self.known[slot.parent or self] = siblings
  local key = type(slot.key) == "table" and slot.key.position or slot.key
  local pattern = type(key) == "number" and "%s %s %.17g" or "%s %s %s"
  local identity = string.format(pattern, slot.source, type(key), key)
  if siblings[identity] then
    return siblings[identity].value
  elseif #self.slots == self.host.max_slots then
    refuse.at(self.program.where, "the kernel captures over %d values", #self.slots)
  end
  local fetched, object = pcall(fetch)
  if not fetched then
    refuse.at(self.program.where, "reading %s failed: %s", slot.name, tostring(object))
  end
  siblings[identity] = slot
  slot.object = object
  slot.position = #self.slots + 1
  self.slots[slot.position] = slot
  slot.value = self:classify(slot)
  slot.value.name = slot.name
  return slot.value
end

---@param fn function
---@return mf.compiler.Value
function Captures:kernel(fn)
  return self:take({ source = "kernel", key = 0, name = "given as the kernel" }, function()
    return fn
  end)
end

---@param arguments any[]
---@param k integer from 1
---@param name? string
---@return mf.compiler.Value
function Captures:argument(arguments, k, name)
  local slot = { source = "argument", key = k, name = name or ("argument " .. k) }
  return self:take(slot, function()
    return arguments[k]
  end)
end

---@param closure mf.compiler.Value
---@param index integer from 0
---@return mf.compiler.Value
function Captures:upvalue(closure, index)
  local name = closure.prototype.upvalue_names[index] or ("upvalue " .. index + 1)
  local slot = { source = "upvalue", parent = closure.slot, key = index + 1, name = name }
  return self:take(slot, function()
    return self.host.upvalue(closure.slot.object, index + 1)
  end)
end

---@param container mf.compiler.Value a table
---@param key string|number|boolean
---@return mf.compiler.Value
function Captures:field(container, key)
  local name = string.format("%s[%s]", container.name, tostring(key))
  if type(key) == "string" then
    local prefix = container.slot.source == "environment" and "" or container.name .. "."
    name = prefix .. refuse.printable(key)
  end
  return self:take({ source = "field", parent = container.slot, key = key, name = name }, function()
    return container.slot.object[key]
  end)
end

--- The entry of a table under a captured number.
---@param container mf.compiler.Value
---@param key mf.compiler.Value
---@return mf.compiler.Value
function Captures:entry(container, key)
  local name = string.format("%s[%s]", container.name, key.name)
  local slot = { source = "entry", parent = container.slot, key = key.slot, name = name }
  return self:take(slot, function()
    return container.slot.object[key.slot.object]
  end)
end

---@param container mf.compiler.Value a table
---@return mf.compiler.Value
function Captures:length(container)
  local slot = { source = "length", parent = container.slot, key = 0, name = "#" .. container.name }
  return self:take(slot, function()
    return self.host.length(container.slot.object)
  end)
end

---@param closure mf.compiler.Value
---@param key string
---@return mf.compiler.Value
function Captures:global(closure, key)
  local slot = { source = "environment", parent = closure.slot, key = 0, name = "_G" }
  local environment = self:take(slot, function()
    return self.host.environment(closure.slot.object)
  end)
  return self:field(environment, key)
end

--- The length of one dimension of data. A scalar's only dimension has one element.
---@param slot mf.compiler.Slot
---@param dimension integer from 1
---@return mf.compiler.Value
function Captures:extent(slot, dimension)
  local program = self.program
  slot.lengths = slot.lengths or {}
  slot.lengths[dimension] = slot.lengths[dimension]
    or #slot.extents == 0 and program:constant(1, program.integer_type)
    or program:leaf { op = "extent", kind = "number", slot = slot, dimension = dimension,
      type = program.integer_type }
  return slot.lengths[dimension]
end

-- What a value comes to at this call, if it depends on constants and captured numbers alone.
local function compute(value, slots, known)
  if value.op == "capture" and value.type == "weak" then
    slots[value.slot] = true
    return value.slot.object
  elseif value.constant or known[value] or not operations[value.op].fold then
    return value.constant or known[value]
  end
  local operands = {}
  for k, operand in ipairs(value) do
    operands[k] = compute(operand, slots, known)
    if not operands[k] then
      return nil
    end
  end
  known[value] = operations[value.op].fold(unpack(operands))
  return known[value]
end

--- The numbers that a loop's bounds come to, if they can be known. The kernel then serves only
--- calls with the same captured numbers in them.
---@param bounds mf.compiler.Value[]
---@return number? first, number? last, number? step
function Captures.freeze(_, bounds)
  local slots, numbers = {}, {}
  for k, bound in ipairs(bounds) do
    numbers[k] = compute(bound, slots, {})
    if not numbers[k] or numbers[k] - numbers[k] ~= 0 then
      return nil
    end
  end
  for slot in pairs(slots) do
    slot.frozen = true
  end
  return numbers[1], numbers[2], numbers[3]
end

return Captures
