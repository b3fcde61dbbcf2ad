-- What the script's variables hold where paths meet. Numbers and booleans that differ become phis,
-- and all else is merged part by part. Where paths hold different tables, a new object stands for
-- them. That is exact unless one table comes to be part of two objects, which are then ambiguous.
--
-- The methods take a list with a value for each edge, or false where the value does not matter.

local ir = require "moonflow.compiler.ir"
local refuse = require "moonflow.compiler.refuse"
local values = require "moonflow.compiler.specialise.values"

local NIL = values.NIL

---@class mf.compiler.Merge
---@field program mf.compiler.Program
---@field captures mf.compiler.Captures
---@field construct mf.compiler.Value
---@field heaps mf.compiler.Heap[] one for each edge
---@field heap mf.compiler.Heap the result, with the objects that the merged values reach
---@field made table<any, any> the objects and phis so far, in a tree with a level for each edge
---@field owners table<mf.compiler.Value, mf.compiler.Value>[] on each edge, what an object became
local Merge = {}
Merge.__index = Merge

---@param captures mf.compiler.Captures
---@param construct mf.compiler.Value
---@param heaps mf.compiler.Heap[]
---@return mf.compiler.Merge
function Merge.new(captures, construct, heaps)
  local heap, owners = values.outcomes(heaps[1]), {}
  for k, other in ipairs(heaps) do
    owners[k] = {}
    for condition, outcome in pairs(heap) do
      if other[condition] ~= outcome then
        heap[condition] = nil
      end
    end
  end
  return setmetatable({ program = captures.program, captures = captures, construct = construct,
    heaps = heaps, heap = heap, made = {}, owners = owners }, Merge)
end

local function map(list, transform)
  local results = {}
  for k, value in ipairs(list) do
    results[k] = value and transform(value, k) or false
  end
  return results
end

-- The first value that matters, and the first that is not `related` to it.
local function compare(list, related)
  local first
  for _, value in ipairs(list) do
    first = first or value
    if value and not related(first, value) then
      return first, value
    end
  end
  return first
end

local function mixed(a, b)
  return a.kind == "mixed" and a or b.kind == "mixed" and b or values.mixed(
    string.format("%s or %s, depending on the path", refuse.describe(a), refuse.describe(b)))
end

-- The node of `made` for a list. Its `result` is shared by all lists like it.
function Merge:node(list)
  local node = self.made
  for _, value in ipairs(list) do
    local key = value and type(value.constant) == "boolean" and tostring(value.constant) or value
    node[key] = node[key] or {}
    node = node[key]
  end
  return node
end

-- Equal phis are one, so that a test of one result of a call tells about the others.
function Merge:phi(list, kind)
  local node = self:node(list)
  if not node.result then
    local phi = self.program:phi(self.construct, { kind = kind })
    for k, value in ipairs(list) do
      phi.may_be_nil = phi.may_be_nil or value and (value.may_be_nil or value.kind == "nil")
      self.construct.edges[k][phi.position] = value and value.kind ~= "nil" and value
        or self.program:constant(kind == "number" and 0)
    end
    node.result = phi
  end
  return node.result
end

function Merge:parts(list, first, same)
  local merged, count = values.copy(first), 0
  for _, value in ipairs(list) do
    count = math.max(count, value and #value or 0)
  end
  for position = 1, count do
    merged[position] = self:values(map(list, function(value)
      return value[position] or NIL
    end))
    same = same and merged[position] == first[position]
  end
  if first.kind == "data" then
    merged.choices = {}
    merged.which = self:values(map(list, function(data)
      for position, slot in pairs(data.choices) do
        merged.choices[position] = slot
      end
      return data.which
    end))
    same = same and merged.which == first.which
  end
  return same and first or merged
end

function Merge:fields(records)
  local fields, tables = {}, {}
  for k, record in ipairs(records) do
    tables[k] = record and record.fields or nil
  end
  for _, key in ipairs(values.keys(tables)) do
    local list = map(records, function(record)
      return record.fields[key] or NIL
    end)
    local first, other = compare(list, self.captures.are_same)
    local merged = key == values.METATABLE and other and mixed(first, other) or self:values(list)
    fields[key] = merged.kind ~= "nil" and merged or nil
  end
  return fields
end

function Merge:tables(list, first, other)
  for k, heap in ipairs(self.heaps) do
    list[k] = list[k] or not other and heap[first] and first or false
  end
  local node = self:node(list)
  if node.result then
    return node.result
  end
  local object, record, records = other and { kind = "object" } or first, {}, {}
  for k, value in ipairs(list) do
    records[k] = value and self.captures:record(self.heaps[k], value)
    if records[k] == nil then
      return mixed(first, other)
    end
  end
  node.result, self.heap[object] = object, record
  for k, value in ipairs(list) do
    local rival = value and self.owners[k][value]
    record.ambiguous = record.ambiguous or value and records[k].ambiguous
    if rival then
      record.ambiguous, self.heap[rival].ambiguous = true, true
    end
    self.owners[k][value] = object
  end
  record.fields = self:fields(records)
  return object
end

-- Values that are nil or false on some paths, and alike on the others.
function Merge:optional(list)
  local merged = { kind = "optional" }
  local optionals = map(list, function(value, k)
    local optional = values.as_optional(self.program, self.heaps[k], value)
    merged.may_be_nil = merged.may_be_nil or optional.may_be_nil
    merged.may_be_false = merged.may_be_false or optional.may_be_false
    return optional
  end)
  local present = map(optionals, function(optional)
    return optional[2]
  end)
  local first, other = compare(present, values.are_alike)
  if other or first.kind == "mixed" then
    return mixed(first, other or first)
  end
  merged[1] = self:values(map(optionals, function(optional)
    return optional[1]
  end))
  merged[2] = self:values(present)
  return merged
end

--- The one value that stands for a list after the construct.
---@param list (mf.compiler.Value|false)[]
---@return mf.compiler.Value
function Merge:values(list)
  local first, other = compare(list, self.captures.are_same)
  if not other and first.kind == "optional" and ir.is_visible(first[1]) then
    return self:parts(list, first, true)
  end
  list = map(list, function(value, k)
    return values.resolve(self.program, self.heaps[k], value)
  end)
  if select(2, compare(list, values.are_alike))
    or compare(list, values.are_same).kind == "optional" then
    return self:optional(list)
  end
  first, other = compare(list, self.captures.are_same)
  if values.phi_kind(first) then
    return not other and ir.is_visible(first) and first or self:phi(list, values.phi_kind(first))
  elseif first.kind == "object" or first.kind == "table" and other then
    return self:tables(list, first, other)
  end
  return self:parts(list, first, not other)
end

return Merge
