-- The values of a script while it is specialised. Numbers and booleans are values of the IR. The
-- other kinds exist only in this stage:
--
--   nil, string  known at compile time; a string has its `text`
--   data         data or a row of it, whose parts are its indices. See data.lua
--   table        a table of the script's, which a kernel only reads. It has a `slot`
--   object       a table that the kernel made. It is only an identity: its fields are in the heap
--   function     a captured function, or an inner one, whose parts are the locals that it uses
--   optional     its second part if its first is true, and else nil or false
--   list         the results of a call
--   mixed        what differs too much between paths. Only its use is an error
--   text         strings and numbers joined, which only print takes
--   expression   an expression of data, whose parts are its indices
--   builtin, token, shape
--
-- A heap is what one path knows: the record of each object, and the outcome of each condition that
-- the path has tested. A record never changes, so heaps can share it.

local values = {}

---@class mf.compiler.Record
---@field fields table<any, mf.compiler.Value> with the metatable under `values.METATABLE`
---@field ambiguous? boolean whether it is the same table as another depends on the path

---@alias mf.compiler.Heap table<mf.compiler.Value, any>

values.NIL = { kind = "nil" }
values.METATABLE = {}

---@generic T: table
---@param original T
---@return T
function values.copy(original)
  local result = {}
  for key, value in next, original do
    result[key] = value
  end
  return result
end

---@param program mf.compiler.Program
---@param constant? number|boolean|string
---@return mf.compiler.Value
function values.of(program, constant)
  if type(constant) == "string" then
    return { kind = "string", text = constant }
  end
  return constant == nil and values.NIL or program:constant(constant --[[@as number|boolean]])
end

--- The number, boolean or string that a value is known to be.
---@param value mf.compiler.Value
---@return any
function values.known(value)
  return value.text or value.constant
end

---@param program mf.compiler.Program
---@param slot mf.compiler.Slot
---@return mf.compiler.Value
function values.data(program, slot)
  return { kind = "data", slot = slot, name = slot.name, layout = slot.layout,
    which = program:constant(slot.position), choices = { [slot.position] = slot } }
end

---@param value mf.compiler.Value
---@return boolean
function values.is_table(value)
  return value.kind == "table" or value.kind == "object"
end

--- Whether a value refers to a struct in data.
---@param value mf.compiler.Value
---@return boolean
function values.is_struct(value)
  return value.kind == "data" and value.layout.fields ~= nil
    and #value >= math.max(#value.slot.extents, 1)
end

--- The kind of a phi that could hold `value`, if there is one. A phi takes nil for false.
---@param value mf.compiler.Value
---@return string?
function values.phi_kind(value)
  return value.kind == "nil" and "boolean"
    or (value.kind == "number" or value.kind == "boolean") and value.kind or nil
end

--- Whether two values are evidently one.
---@param a mf.compiler.Value
---@param b mf.compiler.Value
---@return boolean
function values.are_same(a, b)
  if a == b or a.kind ~= b.kind then
    return a == b
  elseif type(a.constant) == "number" then
    return a.constant == b.constant and 1 / a.constant == 1 / b.constant and a.type == b.type
  end
  local known = a.builtin or values.known(a)
  return a.kind == "nil" or known ~= nil and known == (b.builtin or values.known(b))
end

--- Whether one value could stand for both, with phis for the numbers and booleans in it.
---@param a mf.compiler.Value
---@param b mf.compiler.Value
---@return boolean
function values.are_alike(a, b)
  if values.phi_kind(a) then
    return values.phi_kind(a) == values.phi_kind(b)
  elseif values.is_table(a) or a.kind ~= b.kind then
    return values.is_table(a) and values.is_table(b)
  elseif a.kind == "data" then
    return #a == #b and a.slot.type == b.slot.type and #a.slot.extents == #b.slot.extents
      and a.offset == b.offset and a.layout == b.layout
  elseif a.origin and b.origin then
    return a.prototype == b.prototype and a.origin.root == b.origin.root and #a == #b
  end
  return a.kind == "list" or values.are_same(a, b)
end

---@param name string says what it is
---@return mf.compiler.Value
function values.mixed(name)
  return { kind = "mixed", name = name }
end

--- A new heap with the outcomes that another knows, and none of its objects.
---@param heap mf.compiler.Heap
---@return mf.compiler.Heap
function values.outcomes(heap)
  local outcomes = {}
  for condition, outcome in pairs(heap) do
    if type(outcome) == "boolean" then
      outcomes[condition] = outcome
    end
  end
  return outcomes
end

-- ---- Optional values ----

--- What an optional value is on a path that has tested it.
---@param program mf.compiler.Program
---@param heap mf.compiler.Heap
---@param value mf.compiler.Value
---@return mf.compiler.Value
function values.resolve(program, heap, value)
  if value.kind ~= "optional" then
    return value
  end
  local present = value[1].constant or heap[value[1]]
  if present then
    return value[2]
  elseif (present == false or value[1].constant == false)
    and not (value.may_be_nil and value.may_be_false) then
    return value.may_be_false and program:constant(false) or values.NIL
  end
  return value
end

--- Any value in the form of an optional one. It has no second part if it is surely nil or false.
---@param program mf.compiler.Program
---@param heap mf.compiler.Heap
---@param value mf.compiler.Value
---@return mf.compiler.Value
function values.as_optional(program, heap, value)
  if value.kind == "optional" then
    return value
  end
  local is_nil, is_false = value.kind == "nil", value.constant == false or heap[value] == false
  return { kind = "optional", may_be_nil = is_nil or is_false and value.may_be_nil,
    may_be_false = is_false, program:constant(not (is_nil or is_false)),
    not (is_nil or is_false) and value or nil }
end

-- ---- Objects ----

---@param heap mf.compiler.Heap
---@param fields table<any, mf.compiler.Value>
---@return mf.compiler.Value
function values.new_object(heap, fields)
  local object = { kind = "object" }
  heap[object] = { fields = fields }
  return object
end

local function precedes(a, b)
  if type(a) ~= type(b) then
    return type(a) < type(b)
  end
  return type(a) == "boolean" and b and not a or (type(a) == "number" or type(a) == "string")
    and a < b
end

--- The keys of some tables, in order, so that one function always gives the same source.
---@param tables table[]
---@return any[]
function values.keys(tables)
  local keys, seen = {}, {}
  for _, fields in pairs(tables) do
    for key in next, fields do
      if not seen[key] then
        keys[#keys + 1], seen[key] = key, true
      end
    end
  end
  table.sort(keys, precedes)
  return keys
end

return values
