-- Data in a kernel: rows, loads, stores and atomics. A value of this kind has the indices so far as
-- its parts. It is the one of its `choices` whose position is `which`; all have the type and the
-- rank of its `slot`.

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

function Data:row(data, index)
  local row = values.copy(data)
  row[#row + 1] = self:number(index, "an index of " .. data.name)
  return row
end

--- Adds a load, store or atomic operation on an element. Its operands are the indices, then `...`.
---@param op string
---@param element mf.compiler.Value data with all its indices
---@param ... mf.compiler.Value
---@return mf.compiler.Value
function Data:access(op, element, ...)
  local operands = { ... }
  if rank_left(element) ~= 0 then
    self:refuse("%s has %d dimensions, and an element needs an index for each", element.name,
      #element.slot.extents)
  end
  return self:with_slot(element, function(slot)
    local access = { op = op, kind = "number", slot = slot, extents = {}, unpack(element) }
    for dimension = 1, #element do
      access.extents[dimension] = self.captures:extent(slot, dimension)
    end
    for _, operand in ipairs(operands) do
      access[#access + 1] = operand
    end
    self.program:add(access)
    return op ~= "store" and access or nil
  end)
end

function Data:index_data(data, key)
  if key.kind == "string" then
    if #data > 0 or key.text ~= "shape" then
      self:refuse("%s has no field %s in a kernel", refuse.describe(data), refuse.printable(key.text))
    end
    return { kind = "shape", name = data.name .. ".shape", data }
  end
  local row = self:row(data, key)
  return rank_left(row) > 0 and row or self:access("load", row)
end

function Data:store_data(data, key, value)
  value = self:resolve(value)
  if value.kind ~= "boolean" or value.may_be_nil then
    self:number(value, "an element")
  end
  self:access("store", self:row(data, key), value)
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

--- An atomic operation, whose arguments are data, its indices and `count` numbers.
---@param op string
---@param arguments mf.compiler.Value[]
---@param count integer
---@return mf.compiler.Value old
function Data:atomic(op, arguments, count)
  local name, element, operands = "mf." .. op, self:resolve(arguments[1]), {}
  if element.kind ~= "data" then
    self:refuse("%s needs data, not %s", name, refuse.describe(element))
  end
  local rank = rank_left(element)
  if #arguments < 1 + rank + count then
    self:refuse("%s takes %s, %d %s and %s", name, element.name, rank,
      rank == 1 and "index" or "indices", count == 1 and "a value" or "two values")
  elseif #arguments > 1 + rank + count then
    table.insert(self.program.warnings, { where = self.program.where, text = string.format(
      "%s ignores its arguments after the first %d, since %s takes %d %s", name, 1 + rank + count,
      element.name, rank, rank == 1 and "index" or "indices") })
  end
  for k = 1, rank do
    element = self:row(element, arguments[k + 1])
  end
  for k = 1, count do
    operands[k] = self:number(arguments[1 + rank + k], name)
  end
  return self:access(op, element, unpack(operands))
end

return Data
