-- Data in a kernel: rows, loads, stores and atomics. A value of this kind has the indices so far as
-- its parts. It is the one of its `choices` whose position is `which`; all have the type and the
-- rank of its `slot`. With all its indices it is a place, which holds a `layout`, at an `offset` if
-- that is inside a record. A script sees the place of a struct, and the value at any other.

local elements = require "moonflow.compiler.elements"
local layouts = require "moonflow.values.layouts"
local operations = require "moonflow.compiler.operations"
local refuse = require "moonflow.compiler.refuse"
local values = require "moonflow.compiler.specialise.values"

---@class mf.compiler.Operators
local Data = {}

-- The dimensions that data, or a row of it, has left to index.
local function rank_left(data)
  return math.max(#data.slot.extents, 1) - #data
end

-- What `action` gives for the slot that `data` is.
function Data:with_slot(data, action)
  local slot = data.choices[data.which.constant]
  if slot then
    return action(slot)
  end
  return self.frame:choose(data.which, values.keys { data.choices }, function(position)
    return action(data.choices[position])
  end)
end

function Data:extent(data, dimension)
  return self:with_slot(data, function(slot)
    return self.captures:extent(slot, dimension)
  end)
end

local function part_of(place, layout, offset)
  local part = values.copy(place)
  part.layout, part.offset = layout, (place.offset or 0) + offset
  return part
end

-- The places of the components of a vector, a matrix or a complex number.
local function components_of(place)
  local list, component = {}, layouts.of(place.layout.component)
  for k = 0, place.layout.count - 1 do
    list[k + 1] = part_of(place, component, k * component.size)
  end
  return list
end

-- The row, the element or the field that a key names.
function Data:descend(data, key)
  key = self:resolve(key)
  if rank_left(data) > 0 and key.kind ~= "string" then
    local row = values.copy(data)
    row[#row + 1], row.made_at = self:number(key, "an index of " .. data.name), self.program.count
    return row
  end
  local fields = rank_left(data) == 0 and data.layout.fields_by_name or {}
  local field = fields[key.text]
  if not field then
    self:refuse("%s has no field %s in a kernel%s", refuse.describe(data),
      refuse.printable(key.text or ("that is " .. refuse.describe(key))),
      (data.layout.fields_by_name or fields)[key.text] and "; its elements do, so index it first"
      or "")
  end
  return part_of(data, field.layout, field.offset)
end

-- Adds a load, store or atomic operation on a number. Its operands are the indices, then `...`.
function Data:access(op, place, ...)
  local operands = { ... }
  return self:with_slot(place, function(slot)
    local access = { op = op, kind = "number", slot = slot, extents = {},
      element = place.layout.name, offset = place.offset, unpack(place) }
    if slot.is_local and op ~= "load" and op ~= "store" then
      self:refuse("a local array belongs to one index, and needs no mf.%s; assign to it", op)
    end
    for dimension = 1, #place do
      access.extents[dimension] = self.captures:extent(slot, dimension)
    end
    for _, operand in ipairs(operands) do
      access[#access + 1] = operand
    end
    self.program:add(access)
    return op ~= "store" and access or nil
  end)
end

-- The value with these components, in the form that moonflow.values gives it.
function Data:assemble(layout, numbers)
  local heap, parts = self.frame.registers.heap, {}
  for k, number in ipairs(numbers) do
    parts[k - 1] = number
  end
  return values.new_object(heap, { parts = values.new_object(heap, parts),
    [values.METATABLE] = self.captures:constant(layout.metatable, layout.name) })
end

-- Lists each number of a value with its place. Nothing is stored yet, since the value may be a
-- place.
function Data:take_apart(place, value, list)
  local layout = place.layout
  value = self:resolve(value)
  if layout.kind == "number" then
    local is_boolean = value.kind == "boolean" and not value.may_be_nil
    list[#list + 1] = { place,
      is_boolean and value or self:number(value, place.role or "an element") }
  elseif layout.fields and (values.is_table(value) or value.layout and value.layout.fields) then
    for _, field in ipairs(layout.fields) do
      local part = part_of(place, field.layout, field.offset)
      part.role = "the field " .. field.name
      self:take_apart(part, self:index(value, values.of(self.program, field.name)), list)
    end
  elseif layout.kind == "complex" and value.kind == "number" then
    self:take_apart(place, self:assemble(layout, { value, self.program:constant(0) }), list)
  elseif values.is_table(value) and self.captures.are_same(self:raw_get(value, values.METATABLE),
    self.captures:constant(layout.metatable, layout.name)) then
    local parts = self:raw_get(value, "parts")
    for k, component in ipairs(components_of(place)) do
      self:take_apart(component, self:index(parts, self.program:constant(k - 1)), list)
    end
  else
    self:refuse("%s of %s needs a %s, not %s; make one by calling the type",
      place.role or "an element", place.name, layout.name, refuse.describe(value))
  end
  return list
end

function Data:check_place(place)
  if rank_left(place) > 0 then
    self:refuse("%s has %d dimensions, and an element needs an index for each", place.name,
      #place.slot.extents)
  end
  return place
end

function Data:index_data(data, key)
  if #data == 0 and key.text == "shape" then
    return { kind = "shape", name = data.name .. ".shape", data }
  end
  local place, numbers = self:descend(data, key), {}
  if rank_left(place) > 0 or place.layout.fields then
    return place
  elseif place.layout.kind == "number" then
    return self:access("load", place)
  end
  for k, component in ipairs(components_of(place)) do
    numbers[k] = self:access("load", component)
  end
  return self:assemble(place.layout, numbers)
end

-- Whether two places, or the operands of two numbers, are evidently computed alike.
local function are_alike(a, b, depth)
  for k = 1, math.max(#a, #b) do
    local p, q = a[k], b[k]
    if not (p and q and (values.are_same(p, q)
      or depth > 0 and p.op == q.op and operations[p.op].infix and are_alike(p, q, depth - 1))) then
      return false
    end
  end
  return a.offset == b.offset
end

-- `d[i], d[j] = d[j], d[i]` does not swap structs, since the right side only refers to them.
function Data:watch_for_swap(place, source)
  if not (values.is_struct(source) and source.slot == place.slot) then
    return
  end
  local last = self.last_copy
  self.last_copy = { from = source, to = place }
  if last and last.to.slot == place.slot and last.to.made_at >= source.made_at
    and are_alike(last.to, source, 3) and are_alike(last.from, place, 3) then
    self.program:warn(self.program.where, "this does not swap, since %s[i] refers to a struct and "
      .. "holds no copy of it; copy one by calling its type, as in T(%s[i])", place.name,
      place.name)
  end
end

function Data:store_data(data, key, value)
  local place = self:check_place(self:descend(data, key))
  self:watch_for_swap(place, self:resolve(value))
  for _, pair in ipairs(self:take_apart(place, value, {})) do
    self:access("store", pair[1], pair[2])
  end
end

--- A new array of the kernel's own. Its position is negative, since no call fetches it.
---@param layout mf.values.Layout
---@param length integer
---@param name string
---@param contents? table
---@return mf.compiler.Value
function Data:new_array(layout, length, name, contents)
  local program = self.program
  local slot = { is_local = true, position = -program:spend(), name = name, type = layout.name,
    layout = layout, extents = { length }, contents = contents,
    lengths = { program:integer(length) } }
  if not contents then
    program:add { op = "array_clear", array = slot }
  end
  return values.data(program, slot)
end

-- An expression has a Lua function for its elements, which takes all the indices at once.
function Data:index_expression(expression, key)
  local captures = self.captures
  if key.kind == "string" and #expression == 0 then
    return captures:field(expression, key.text)
  end
  local row = values.copy(expression)
  row[#row + 1] = self:number(key, "an index of " .. expression.name)
  if #row < captures:freeze({ captures:field(expression, "rank") })[1] then
    return row
  end
  return self:call(captures:field(expression, "element"), unpack(row))[1] or values.NIL
end

function Data:index_shape(shape, key)
  local extents = shape[1].slot.extents
  if not extents[key.constant] then
    refuse.for_want_of_constant(self.program.where, "%s takes a constant from 1 to %d", shape.name,
      #extents)
  end
  return self:extent(shape[1], key.constant)
end

function Data:count_elements(data)
  local count = self:extent(data, #data + 1)
  for dimension = #data + 2, #data.slot.extents do
    count = self:apply("mul", count, self:extent(data, dimension))
  end
  return count
end

--- An atomic operation. Its arguments are data, the keys that lead to a place, and the values.
---@param op string
---@param arguments mf.compiler.Value[]
---@return mf.compiler.Value old
function Data:atomic(op, arguments)
  local name, row, place, used = "mf." .. op, operations[op], self:resolve(arguments[1]), 1
  if place.kind ~= "data" then
    self:refuse("%s needs data, not %s", name, refuse.describe(place))
  end
  while (rank_left(place) > 0 or place.layout.fields) and used + row.values < #arguments do
    used = used + 1
    place = self:descend(place, arguments[used])
  end
  local layout = self:check_place(place).layout
  if #arguments > used + row.values then
    self.program:warn(self.program.where, "%s ignores its arguments after the first %d, since it "
      .. "takes one index for each dimension of %s", name, used + row.values, place.name)
  end
  if layout.kind == "number" and not (row.needs_integers and elements[layout.name].real) then
    return self:access(op, place, self:number(arguments[used + 1], name),
      row.values == 2 and self:number(arguments[used + 2], name) or nil)
  elseif op ~= "atomic_add" or layout.fields then
    self:refuse("%s cannot change a %s%s", name, layout.name,
      layout.fields and "; name one of its fields after the indices" or "")
  end
  local old = {}
  for k, pair in ipairs(self:take_apart(place, arguments[used + 1], {})) do
    old[k] = self:access(op, pair[1], pair[2])
  end
  return self:assemble(layout, old)
end

return Data
