-- What a kernel takes from outside: arguments, upvalues, globals and fields. Each is a slot that
-- says how to fetch the value from earlier slots and what the compiler assumed of it. Every call
-- replays the slots (src/binding/kernels/specialisation.c), so a stage may rely on a slot's kind
-- but never on a number's value, unless it has frozen it.
--
-- The functions of moonflow.values never change what they capture. Each is therefore compared by
-- identity, and what is reached from it is `fixed`: a constant, which no call fetches again.

local layouts = require "moonflow.values.layouts"
local operations = require "moonflow.compiler.operations"
local read_dump = require "moonflow.compiler.read.dump"
local refuse = require "moonflow.compiler.refuse"
local values = require "moonflow.compiler.specialise.values"

local MAX_ENTRIES = 256
local MAX_OFFSET = 8

---@class mf.compiler.Slot
---@field position? integer in the list of slots, if a call fetches it
---@field source string how it is fetched: one of `source_names`, in specialisation.c
---@field parent? mf.compiler.Slot
---@field key? any an argument's or upvalue's number, a field's key, or another slot
---@field expect? string one of `expectation_names` there
---@field constant? any for "same", the value; for "code", the dump
---@field alias? mf.compiler.Slot an earlier slot with the same table or function
---@field fixed? boolean what is reached from it is constant
---@field object any what it held at this call
---@field name string
---@field value mf.compiler.Value
---@field type? string of data, with `extents`
---@field layout? mf.values.Layout
---@field is_local? boolean it is no capture, but an array in the kernel
---@field contents? table the numbers of a constant one, with `low` and `high` if all are whole
---@field extents? number[]
---@field lengths? mf.compiler.Value[] the extents, as values
---@field frozen? boolean a number whose value the kernel relies on
---@field use? mf.compiler.Use of data that the kernel touches

---@class mf.compiler.Captures
---@field slots mf.compiler.Slot[]
---@field program mf.compiler.Program
---@field host mf.compiler.Host
---@field known table<any, table<string, mf.compiler.Slot>> by parent, then by source and key
---@field by_object table<any, mf.compiler.Slot>[] the first slot of each, unfixed and fixed
---@field are_same fun(a: mf.compiler.Value, b: mf.compiler.Value): boolean
---@field is_first? boolean the function has not been compiled before
---@field prototypes table<string, mf.compiler.Prototype>
---@field sorted_keys table<mf.compiler.Slot, any[]> of the tables whose keys have been asked for
local Captures = {}
Captures.__index = Captures

---@param program mf.compiler.Program
---@param host mf.compiler.Host
---@return mf.compiler.Captures
function Captures.new(program, host)
  local captures = setmetatable({ slots = {}, program = program, host = host, known = {},
    by_object = { {}, {} }, prototypes = {}, sorted_keys = {} }, Captures)
  function captures.are_same(a, b)
    return values.are_same(a, b) or a.kind == "table" and b.kind == "table"
      and rawequal(a.slot.object, b.slot.object) and captures:are_equal(a, b)
  end
  return captures
end

local function same(slot, value)
  slot.expect = "same"
  slot.constant = slot.object
  return value
end

function Captures:prototype(fn)
  local dump = type(fn) == "function" and self.host.bytecode(fn)
  if dump then
    self.prototypes[dump] = self.prototypes[dump] or read_dump(dump)
  end
  return dump and self.prototypes[dump], dump
end

-- Whether a function, a type or a metatable belongs to moonflow.values.
local function is_fixed(slot, prototype)
  if layouts.code_by_object[slot.object] or layouts.code_by_metatable[slot.object] then
    return true
  end
  return prototype and slot.source ~= "kernel"
    and string.find(prototype.module or "", "^moonflow%.values%f[.%z]") ~= nil
end

-- A table or a Lua function has one value, however often it is reached.
function Captures:classify_object(slot)
  local prototype, dump = self:prototype(slot.object)
  if not prototype and type(slot.object) == "function" then
    refuse.construct(self.program.where, "the C function " .. slot.name)
  end
  slot.fixed = slot.fixed or is_fixed(slot, prototype)
  local seen = self.by_object[slot.fixed and 2 or 1]
  local earlier = seen[slot.object]
  seen[slot.object] = earlier or slot
  if slot.fixed then
    same(slot)
  elseif earlier then
    slot.expect, slot.alias = "alias", earlier
  else
    slot.expect, slot.constant = prototype and "code" or "table", dump
  end
  return earlier and earlier.value
    or { kind = type(slot.object), prototype = prototype or nil, slot = slot }
end

function Captures:classify_handle(slot)
  local kind, element_type, extents = self.host.inspect(slot.object)
  self:list(slot).expect = kind
  if self.host.is_expression(slot.object) then
    slot.expect = "expression"
    return { kind = "expression", slot = slot }
  elseif kind == "i64" or kind == "u64" then
    return self.program:leaf { op = "capture", kind = "number", slot = slot, type = kind }
  elseif not kind then
    refuse.at(self.program.where, "%s (a %s) is not supported in a kernel, which takes logical "
      .. "data, numbers, booleans, strings, tables and Lua functions", slot.name, type(slot.object))
  end
  slot.type = element_type
  slot.extents = extents
  if element_type == "token" then
    return { kind = "token", slot = slot }
  end
  slot.layout = layouts.of(element_type)
  return values.data(self.program, slot)
end

-- Hosts and test frameworks put their own in the place of these globals.
local REPLACED = { print = "function", error = "function", assert = "table" }

function Captures:is_replaced_builtin(slot)
  return slot.source == "field" and REPLACED[slot.name] == type(slot.object)
    and not self:prototype(slot.object)
end

-- A list of small offsets, such as a stencil's, is worth compiling in, unless it has been seen to
-- change.
function Captures:is_offset(slot)
  if not self.is_first or slot.source ~= "field" or type(slot.key) ~= "number"
    or slot.parent.value.kind ~= "table" then
    return false
  end
  local least = math.huge
  for _, number in next, slot.parent.object do
    if type(number) ~= "number" or number % 1 ~= 0 or math.abs(number) > MAX_OFFSET then
      return false
    end
    least = math.min(least, number)
  end
  return least <= 0 and rawget(slot.parent.object, slot.key) ~= nil
end

function Captures:classify(slot)
  local kind = type(slot.object)
  if kind == "nil" then
    return same(slot, { kind = "nil" })
  elseif kind == "boolean" or kind == "string"
    or kind == "number" and (slot.fixed or self:is_offset(slot)) then
    return same(slot, values.of(self.program, slot.object))
  elseif kind == "number" then
    slot.expect = kind
    return self.program:leaf { op = "capture", kind = "number", slot = slot, type = "weak" }
  elseif self.host.builtins[slot.object] then
    return same(slot, { kind = "builtin", builtin = self.host.builtins[slot.object] })
  elseif self:is_replaced_builtin(slot) then
    return same(slot, { kind = "builtin", builtin = slot.name })
  elseif kind == "table" or kind == "function" then
    return self:classify_object(slot)
  end
  return self:classify_handle(slot)
end

-- Has every call fetch a slot. One that is fixed is then kept with the specialisation.
function Captures:list(slot)
  if not slot.position then
    if #self.slots == self.host.max_slots then
      refuse.at(self.program.where, "the kernel captures over %d values; make its large tables "
        .. "data, with ctx:from", #self.slots)
    elseif slot.fixed then
      slot.source, slot.key, slot.parent = "constant", slot.object, nil
    end
    slot.position = #self.slots + 1
    self.slots[slot.position] = slot
  end
  return slot
end

-- `slot.object` comes from `fetch`, unless the same slot exists already.
function Captures:take(slot, fetch)
  local siblings = self.known[slot.parent or self] or {}
  self.known[slot.parent or self] = siblings
  local key = slot.key
  local pattern = type(key) == "number" and "%s %s %.17g" or "%s %s %s"
  local identity = string.format(pattern, slot.source, type(key),
    type(key) == "number" and key or tostring(key))
  if siblings[identity] then
    return siblings[identity].value
  end
  local fetched, object = pcall(fetch)
  if not fetched then
    refuse.at(self.program.where, "reading %s failed: %s", slot.name, tostring(object))
  end
  slot.object = object
  slot.fixed = slot.source == "constant" or slot.parent and slot.parent.fixed
    and type(slot.key) ~= "table"
  if not slot.fixed then
    self:list(slot.parent or slot)
    self:list(type(slot.key) == "table" and slot.key or slot.parent or slot)
    self:list(slot)
  end
  slot.value = self:classify(slot)
  slot.value.name = slot.value.name or slot.name
  siblings[identity] = slot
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
---@param raw? boolean
---@return mf.compiler.Value
function Captures:field(container, key, raw)
  local name = string.format("%s[%s]", container.name, tostring(key))
  if type(key) == "string" then
    local prefix = container.slot.source == "environment" and "" or container.name .. "."
    name = prefix .. refuse.printable(key)
  end
  local slot = { source = raw and "raw" or "field", parent = container.slot, key = key,
    name = name }
  return self:take(slot, function()
    if raw then
      return rawget(container.slot.object, key)
    end
    return container.slot.object[key]
  end)
end

--- A table or a function of Moonflow's own, which never changes.
---@param object table|function
---@param name string
---@return mf.compiler.Value
function Captures:constant(object, name)
  return self:take({ source = "constant", key = object, name = name }, function()
    return object
  end)
end

---@param container mf.compiler.Value a table
---@return mf.compiler.Value
function Captures:metatable(container)
  local name = string.format("getmetatable(%s)", container.name)
  local slot = { source = "metatable", parent = container.slot, key = 0, name = name }
  return self:take(slot, function()
    return self.host.metatable(container.slot.object)
  end)
end

--- Whether two captured tables or functions are one, in all calls that the kernel serves.
---@param a mf.compiler.Value
---@param b mf.compiler.Value
---@return boolean
function Captures:are_equal(a, b)
  local equal = rawequal(a.slot.object, b.slot.object)
  if a ~= b and not (a.slot.fixed and b.slot.fixed) then
    self:take({ source = "equal", parent = a.slot, key = b.slot, name = a.name }, function()
      return equal
    end)
  end
  return equal
end

--- The keys of a captured table. The kernel then serves only calls in which it has as many.
---@param container mf.compiler.Value
---@return any[]
function Captures:keys(container)
  local slot = container.slot --[[@as mf.compiler.Slot]]
  local keys = self.sorted_keys[slot] or values.keys { slot.object }
  self.sorted_keys[slot] = keys
  local count = { source = "count", parent = slot, key = 0, name = container.name }
  self:freeze { self:take(count, function()
    return #keys
  end) }
  return keys
end

--- Has the kernel serve only calls in which a table has the numbers that it has now.
---@param container mf.compiler.Value
function Captures.freeze_contents(_, container)
  if container.slot.expect == "table" then
    container.slot.expect, container.slot.constant = "contents", values.copy(container.slot.object)
  end
end

--- The record of a table. A captured one has none if it is large or has other keys than constants.
---@param heap mf.compiler.Heap
---@param container mf.compiler.Value
---@return mf.compiler.Record?
function Captures:record(heap, container)
  if container.kind == "object" then
    return heap[container]
  end
  local keys, fields = self:keys(container), {}
  for _, key in ipairs(keys) do
    if #keys > MAX_ENTRIES or type(key) ~= "number" and type(key) ~= "string" then
      return nil
    end
    fields[key] = self:field(container, key, true)
  end
  local metatable = self:metatable(container)
  fields[values.METATABLE] = metatable.kind ~= "nil" and metatable or nil
  return { fields = fields, ambiguous = true }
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
    or #slot.extents == 0 and program:integer(1)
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

--- The numbers that some values come to at this call, if they can be known, and the slots that
--- they depend on.
---@param list mf.compiler.Value[]
---@return number[]? numbers, table<mf.compiler.Slot, boolean> slots
function Captures.peek(_, list)
  local slots, numbers = {}, {}
  for k, value in ipairs(list) do
    numbers[k] = compute(value, slots, {})
    if not numbers[k] or numbers[k] - numbers[k] ~= 0 then
      return nil, slots
    end
  end
  return numbers, slots
end

--- Likewise, and the kernel then serves only calls with the same captured numbers in them.
---@param list mf.compiler.Value[]
---@return number[]?
function Captures:freeze(list)
  local numbers, slots = self:peek(list)
  for slot in pairs(numbers and slots or {}) do
    slot.frozen = true
  end
  return numbers
end

return Captures
