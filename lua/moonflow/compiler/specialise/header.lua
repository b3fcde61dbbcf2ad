-- What the script's variables hold at the start of a loop's iteration. That is found by trial: the
-- body runs on the assumption that nothing changes but what is known to, and runs again for as long
-- as its edges show more. A place is named by its path from a variable, as in "3.position.x".
--
-- A number or a boolean that changes becomes a phi. A table that is replaced becomes a new object,
-- which is ambiguous if a table may be reached through it and through another (see merge.lua).

local refuse = require "moonflow.compiler.refuse"
local values = require "moonflow.compiler.specialise.values"

local NIL = values.NIL

--- What the trials so far have shown of a place, apart from that it changes.
---@class mf.compiler.Finding
---@field ambiguous? boolean
---@field may_be_nil? boolean
---@field may_be_false? boolean
---@field optional? boolean
---@field example? mf.compiler.Value what it comes to hold if it starts as nil, with its `heap`
---@field heap? mf.compiler.Heap
---@field choices? table<integer, mf.compiler.Slot> the data that it may be
---@field keys table<any, boolean> those that its table gains
---@field mixed? mf.compiler.Value

---@class mf.compiler.Header
---@field program mf.compiler.Program
---@field captures mf.compiler.Captures
---@field loop mf.compiler.Value
---@field changes table<string, boolean> by path
---@field findings table<string, mf.compiler.Finding>
---@field before mf.compiler.Heap
---@field heap mf.compiler.Heap at the start of an iteration
---@field paths table<mf.compiler.Value, string> of its objects
---@field owners table<mf.compiler.Value, mf.compiler.Value> the object that a table became
---@field replaced table<mf.compiler.Value, boolean> the new objects
---@field stale? boolean an edge has shown more than this trial assumed
---@field reshaped? boolean and that was a change of form
local Header = {}
Header.__index = Header

local NOTHING = {}

---@param captures mf.compiler.Captures
---@param loop mf.compiler.Value
---@param before mf.compiler.Heap
---@param changes table<string, boolean>
---@param findings table<string, mf.compiler.Finding>
---@return mf.compiler.Header
function Header.new(captures, loop, before, changes, findings)
  return setmetatable({ program = captures.program, captures = captures, loop = loop,
    changes = changes, findings = findings, before = values.copy(before),
    heap = values.outcomes(before), paths = {}, owners = {}, replaced = {} }, Header)
end

local function below(path, key)
  return string.format(type(key) == "number" and "%s[%.17g]" or "%s.%q", path,
    key == values.METATABLE and "\0" or type(key) == "number" and key or tostring(key))
end

function Header:feed(phi, edge, value)
  edge[phi.position] = value.kind == "nil" and self.program:constant(false) or value
end

-- ---- Before the body ----

-- A value of the same form that can be used ahead of the loop.
function Header:blank(example, heap, made)
  if example.region or example.owner then
    return self.program:constant(example.kind == "number" and 0)
  elseif example.kind == "object" and not self.before[example] and not made[example] then
    local fields = {}
    made[example] = values.new_object(self.before, fields)
    for _, key in ipairs(values.keys { heap[example].fields }) do
      fields[key] = self:blank(heap[example].fields[key], heap, made)
    end
  elseif #example > 0 or example.which then
    local blank = values.copy(example)
    for k, part in ipairs(example) do
      blank[k] = self:blank(part, heap, made)
    end
    blank.which = example.which and self.program:constant(example.slot.position)
    return blank
  end
  return made[example] or example
end

function Header:enter_table(value, path, finding)
  local original = self.changes[path] and self.captures:record(self.before, value)
  if not original and (value.kind == "table" or self.heap[value]) then
    return value
  end
  local object, rival = original and { kind = "object" } or value, self.owners[value]
  self.replaced[object] = original and true
  original = original or self.before[value]
  local record = { fields = {}, ambiguous = original.ambiguous or finding.ambiguous
    or rival ~= nil }
  self.heap[object], self.paths[object], self.owners[value] = record, path, object
  if rival then
    self.heap[rival].ambiguous = true
  end
  for _, key in ipairs(values.keys { original.fields, finding.keys }) do
    local field = self:enter(original.fields[key] or NIL, below(path, key))
    record.fields[key] = field.kind ~= "nil" and field or nil
  end
  return object
end

function Header:enter_parts(value, path, finding)
  local entered, same = values.copy(value), not finding.choices
  for k, part in ipairs(value) do
    entered[k] = self:enter(part, below(path, k))
    same = same and entered[k] == part
  end
  if value.which then
    entered.which = self:enter(value.which, below(path, "which"))
    entered.choices = values.copy(value.choices)
    for position, slot in pairs(finding.choices or NOTHING) do
      entered.choices[position] = slot
    end
  end
  return same and entered.which == value.which and value or entered
end

--- What a place holds at the start of an iteration, given what it holds before the loop.
---@param value mf.compiler.Value
---@param path string
---@return mf.compiler.Value
function Header:enter(value, path)
  local finding = self.findings[path] or NOTHING
  if finding.mixed then
    return finding.mixed
  elseif self.changes[path] then
    value = values.resolve(self.program, self.before, value)
  end
  if finding.optional then
    value = values.copy(values.as_optional(self.program, self.before, value))
    value[2] = value[2] or self:blank(finding.example, finding.heap, {})
    value.may_be_nil = value.may_be_nil or finding.may_be_nil
    value.may_be_false = value.may_be_false or finding.may_be_false
  end
  if values.is_table(value) then
    return self:enter_table(value, path, finding)
  elseif not values.phi_kind(value) then
    return self:enter_parts(value, path, finding)
  elseif not self.changes[path] or value.kind == "nil" and not finding.may_be_nil then
    return value
  end
  local phi = self.program:phi(self.loop, { kind = values.phi_kind(value),
    may_be_nil = value.may_be_nil or finding.may_be_nil })
  self:feed(phi, self.loop, value)
  return phi
end

-- ---- After it ----

-- The finding of a place, for the caller to add to.
function Header:finding(path)
  self.stale = true
  self.findings[path] = self.findings[path] or { keys = {} }
  return self.findings[path]
end

-- Likewise, for a place that changes.
function Header:find(path)
  self.changes[path] = true
  return self:finding(path)
end

function Header:give_up(old, new, path)
  self.reshaped = true
  self:find(path).mixed = new.kind == "mixed" and new or values.mixed(string.format(
    "not of one form: a loop changes a variable from %s to %s%s", refuse.describe(old),
    refuse.describe(new), old.kind == "number" and values.is_table(new)
      and "; start it in that form, as in sum = mf.vec3f()" or ""))
end

function Header:match_fields(old, record, path, edge)
  local fields = self.captures:record(self.heap, old).fields
  for _, key in ipairs(values.keys { fields, record and record.fields or nil }) do
    local before, after = fields[key] or NIL, record and (record.fields[key] or NIL)
    if not fields[key] then
      self:finding(path).keys[key] = true
    end
    if key == values.METATABLE and after and before.kind ~= "mixed"
      and not self.captures.are_same(before, after) then
      self:give_up(before, after, below(path, key))
    else
      self:match(before, after, below(path, key), edge)
    end
  end
end

function Header:match_table(old, new, path, edge)
  local stays = not self.replaced[old] and (not new or self.captures.are_same(old, new))
  new = stays and edge.heap[old] and old or new
  if stays and old.kind == "table" or edge.seen[old] == new then
    return
  end
  local record, rival = new and self.captures:record(edge.heap, new), edge.owners[new]
  if record == nil or not self.captures:record(self.heap, old) then
    return self:give_up(old, new, path)
  elseif stays then
    path = self.paths[old]
  elseif not self.replaced[old] then
    self:find(path)
    if edge.seen[old] then
      return
    end
  end
  edge.seen[old], edge.owners[new] = new, new and old or nil
  for _, object in ipairs(record and (rival or record.ambiguous) and { old, rival } or NOTHING) do
    if self.heap[object] and not self.heap[object].ambiguous then
      self:finding(self.paths[object]).ambiguous = true
    end
  end
  self:match_fields(old, record, path, edge)
end

function Header:match_parts(old, new, path, edge)
  for k, part in ipairs(old) do
    self:match(part, new and new[k] or false, below(path, k), edge)
  end
  for position, slot in pairs(new and new.choices or NOTHING) do
    if not old.choices[position] then
      local finding = self:find(path)
      finding.choices = finding.choices or {}
      finding.choices[position] = slot
    end
  end
  if old.which then
    self:match(old.which, new and new.which, below(path, "which"), edge)
  end
end

-- Where `old` and `new` are not alike, one of them may be nil or false.
function Header:match_optional(old, new, path, edge)
  local start = old.owner == self.loop and old.kind == "boolean" and self.loop[old.position] or old
  local before = values.as_optional(self.program, self.heap, start)
  local after = values.as_optional(self.program, edge.heap, new)
  if before[2] and after[2] and not values.are_alike(before[2], after[2]) or new.kind == "mixed"
    or not (before[2] or after[2]) then
    return self:give_up(old, new, path)
  elseif old.kind == "optional" and (old.may_be_nil or not after.may_be_nil)
    and (old.may_be_false or not after.may_be_false) then
    return self:match_parts(old, after, path, edge)
  end
  local finding = self:find(path)
  self.reshaped, finding.optional = true, true
  finding.may_be_nil = finding.may_be_nil or after.may_be_nil
  finding.may_be_false = finding.may_be_false or after.may_be_false
  if not before[2] then
    finding.example, finding.heap = after[2], edge.heap
  end
end

-- `new` is false where its value does not matter.
function Header:match(old, new, path, edge)
  if old.kind == "mixed" and (old == new or (self.findings[path] or NOTHING).mixed) then
    return
  elseif new and new ~= old then
    new = values.resolve(self.program, edge.heap, new)
    if old.kind == "optional" or not values.are_alike(old, new) then
      return self:match_optional(old, new, path, edge)
    end
  end
  if values.is_table(old) then
    return self:match_table(old, new, path, edge)
  elseif not values.phi_kind(old) then
    return self:match_parts(old, new, path, edge)
  elseif old.owner == self.loop then
    self:feed(old, edge.exit, new or old)
  elseif new and not values.are_same(old, new) then
    self:find(path).may_be_nil = old.kind == "nil" or new.kind == "nil" or new.may_be_nil
  end
  if new and (new.kind == "nil" or new.may_be_nil) and old.owner == self.loop
    and not old.may_be_nil then
    self:finding(path).may_be_nil = true
  end
end

--- Gives an edge that repeats the loop its operands, or else marks the header as stale.
---@param exit mf.compiler.Value
---@param heap mf.compiler.Heap
---@param places { path: string, old: mf.compiler.Value, new: mf.compiler.Value }[]
function Header:repeat_from(exit, heap, places)
  local edge = { exit = exit, heap = heap, seen = {}, owners = {} }
  for _, place in ipairs(places) do
    self:match(place.old, place.new, place.path, edge)
  end
end

return Header
