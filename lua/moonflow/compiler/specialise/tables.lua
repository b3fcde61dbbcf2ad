-- Tables in a kernel. Each field of one that the kernel makes is a variable of its own, so nothing
-- of the table is left in the IR. A key that is known only on the device chooses among the entries.

local ir = require "moonflow.compiler.ir"
local layouts = require "moonflow.values.layouts"
local operations = require "moonflow.compiler.operations"
local refuse = require "moonflow.compiler.refuse"
local values = require "moonflow.compiler.specialise.values"

local NIL, METATABLE = values.NIL, values.METATABLE
local MAX_SHORT_LOOP = 64
local MAX_CHOICES = 64
local MAX_CONSTANTS = 16384
local MAX_INDEX_CHAIN = 100

---@class mf.compiler.Operators
local Tables = {}

---@param container mf.compiler.Value
---@param key any
---@return mf.compiler.Value
function Tables:raw_get(container, key)
  if container.kind == "object" then
    return self.frame.registers.heap[container].fields[key] or NIL
  end
  return key == METATABLE and self.captures:metatable(container)
    or self.captures:field(container, key, true)
end

---@param container mf.compiler.Value
---@param key any
---@param value mf.compiler.Value
function Tables:raw_set(container, key, value)
  local heap = self.frame.registers.heap
  if container.kind ~= "object" then
    self:refuse("assigning to a field of %s is not supported in a kernel, which can change only "
      .. "data and the tables that it makes", refuse.describe(container))
  elseif heap[container].ambiguous then
    refuse.for_want_of_constant(self.program.where, "this table cannot be changed, since the "
      .. "variables that share it depend on the path; make a new table instead")
  end
  local fields = values.copy(heap[container].fields)
  fields[key] = value.kind ~= "nil" and value or nil
  heap[container] = { fields = fields }
end

---@param value mf.compiler.Value
---@param name string such as "__add"
---@return mf.compiler.Value?
function Tables:metamethod(value, name)
  local metatable = values.is_table(value) and self:raw_get(value, METATABLE) or NIL
  if metatable.kind == "nil" then
    return nil
  elseif not values.is_table(metatable) then
    self:refuse("a metatable cannot be %s", refuse.describe(metatable))
  end
  local method = self:resolve(self:raw_get(metatable, name))
  return method.kind ~= "nil" and method or nil
end

-- ---- Keys ----

--- Whether a `for` is known to have few iterations at this call.
---@param bounds mf.compiler.Value[]
---@return boolean
function Tables:is_short(bounds)
  local first, last, step = unpack(self.captures:peek(bounds) or {})
  return first ~= nil and step ~= 0 and (last - first) / step < MAX_SHORT_LOOP
end

-- Whether a number would be known if some short loops were unrolled. Adds those to `loops`.
function Tables:follows_loops(number, loops, seen)
  local loop, sources = number.owner, number
  if seen[number] or number.op == "constant" or number.op == "capture" then
    return true
  elseif loop and loop.op == "for" and not loop.regions[1].closed then
    local bounds = { ir.bounds(loop) }
    if self.captures:peek(bounds) then
      loops[#loops + 1], sources = loop, { loop[number.position] }
      if not self:is_short(bounds) then
        return false
      end
    else
      sources = bounds
    end
  elseif not operations[number.op].fold then
    return false
  end
  seen[number] = true
  for _, source in ipairs(sources) do
    if not self:follows_loops(source, loops, seen) then
      return false
    end
  end
  return true
end

-- The key as a constant, if it is one or is worth making one. A number out of a captured list, as
-- in `f[opposite[k]]`, is taken to stay the same from call to call.
function Tables:known_key(key)
  if key.kind ~= "number" and values.known(key) == nil or key.constant ~= key.constant then
    self:refuse("a table cannot be indexed by %s in a kernel", refuse.describe(key))
  elseif values.known(key) ~= nil then
    return values.known(key)
  end
  local loops = {}
  if self:follows_loops(key, loops, {}) and loops[1] then
    refuse.unless_unrolled(loops[1])
  end
  local numbers, slots = self.captures:peek { key }
  for slot in pairs(slots) do
    if slot.source == "argument" or slot.source == "upvalue" or type(slot.key) == "string" then
      return nil
    end
  end
  return numbers and self.captures:freeze({ key })[1] or nil
end

function Tables:number_keys(container)
  local keys = {}
  for _, key in ipairs(container.kind == "table" and self.captures:keys(container)
    or values.keys { self.frame.registers.heap[container].fields }) do
    keys[#keys + 1] = type(key) == "number" and key or nil
  end
  return keys
end

function Tables:expect_entry(container, condition, number)
  self.program:add { op = "expect_entry", text = container.name or "a table", condition, number }
end

-- The numbers of a long captured list, as an array of constants in the kernel.
function Tables:as_array(container, keys)
  local contents = { low = math.huge, high = -math.huge }
  for k, key in ipairs(keys) do
    local number = rawget(container.slot.object, key)
    if type(number) ~= "number" or number - number ~= 0 or key ~= math.floor(keys[1]) + k - 1 then
      return nil
    end
    contents[k] = number
    contents.low = contents.low and number % 1 == 0 and math.abs(number) < 2 ^ 31
      and 1 / number ~= -math.huge and math.min(contents.low, number) or nil
    contents.high = math.max(contents.high, number)
  end
  self.captures:freeze_contents(container)
  return self:new_array(layouts.of(contents.low and "i32" or "f64"), #keys, container.name,
    contents)
end

function Tables:index_long_list(container, number)
  local keys = self:number_keys(container)
  container.array = container.array
    or #keys > MAX_CHOICES and #keys <= MAX_CONSTANTS and self:as_array(container, keys)
  if not container.array then
    return nil
  end
  local first, last = self.program:constant(keys[1]), self.program:constant(keys[#keys])
  local whole = self:apply("floor", number)
  self:expect_entry(container, self:apply("le", first, number), number)
  self:expect_entry(container, self:apply("le", number, last), number)
  self:expect_entry(container, self:apply("eq", whole, number), number)
  return self:index_data(container.array, self:apply("sub", whole, first))
end

-- Calls `action` with the entry's key that a number equals on the device, and else `otherwise`.
function Tables:with_entry(container, number, action, otherwise)
  local keys = self:number_keys(container)
  if #keys == 0 and otherwise then
    return otherwise()
  end
  local fits = #keys > 0 and #keys <= MAX_CHOICES
  for _, key in ipairs(fits and keys or {}) do
    fits = fits and values.are_alike(self:raw_get(container, keys[1]), self:raw_get(container, key))
  end
  if not fits then
    local frozen = self.captures:freeze { number }
    if frozen then
      return action(frozen[1])
    end
    refuse.for_want_of_constant(self.program.where, "%s can be indexed only by a constant or the "
      .. "counter of a short loop, unless it has 1 to %d entries of one form, or is a captured "
      .. "list of up to %d finite numbers; use mf.array, or data",
      container.name and "the table " .. container.name or "this table", MAX_CHOICES, MAX_CONSTANTS)
  end
  local last = keys[#keys]
  keys[#keys + 1] = otherwise and "other" or nil
  return self.frame:choose(number, keys, function(key)
    if key == "other" then
      return otherwise()
    elseif key == last and not otherwise then
      self:expect_entry(container, self:apply("eq", number, self.program:constant(last)), number)
    end
    return action(key)
  end)
end

-- ---- Reading and writing ----

-- Where a table has no value for a key, its metamethod takes over.
function Tables:defer(method, container, key, value)
  self.chain = (self.chain or 0) + 1
  if self.chain > MAX_INDEX_CHAIN then
    self:refuse("the metatables of %s form a loop", refuse.describe(container))
  end
  local result
  if method.kind == "function" or method.kind == "builtin" then
    result = self:call(method, container, key, value)[1]
  else
    result = self[value and "store" or "index"](self, method, key, value)
  end
  self.chain = self.chain - 1
  return result or NIL
end

-- The metamethod that applies to a key, if the table may have no value for it.
function Tables:fallback(container, key, name)
  local value = self:resolve(self:raw_get(container, key))
  local absent = value.kind == "nil" or value.may_be_nil or value.kind == "mixed"
  local method = absent and self:metamethod(container, name)
  if method and value.kind ~= "nil" then
    refuse.for_want_of_constant(self.program.where, "whether %s applies to the field %s depends on "
      .. "the path; set the field when the table is made", name, refuse.printable(tostring(key)))
  end
  return method
end

function Tables:index_table(container, key, raw)
  if container.kind == "table" and not raw and key.op == "capture" and key.type == "weak" then
    return self.captures:entry(container, key)
  end
  local function get(known)
    if container.kind == "table" and not raw then
      return self.captures:field(container, known)
    end
    local method = not raw and self:fallback(container, known, "__index")
    return method and self:defer(method, container, values.of(self.program, known))
      or self:raw_get(container, known)
  end
  local known = self:known_key(key)
  if known ~= nil then
    return get(known)
  end
  local method = not raw and self:metamethod(container, "__index")
  local otherwise = method and (method.kind == "function" or #self:number_keys(container) == 0)
  return container.kind == "table" and not otherwise and self:index_long_list(container, key)
    or self:with_entry(container, key, get, otherwise and function()
      return self:defer(method, container, key)
    end)
end

function Tables:store_table(container, key, value, raw)
  local function set(known)
    local method = not raw and self:fallback(container, known, "__newindex")
    if method then
      self:defer(method, container, values.of(self.program, known), value)
    else
      self:raw_set(container, known, value)
    end
  end
  local known = self:known_key(key)
  if known ~= nil then
    return set(known)
  end
  local method = not raw and self:metamethod(container, "__newindex")
  self:with_entry(container, key, set, method and function()
    self:defer(method, container, key, value)
  end)
end

function Tables:count_entries(container)
  if container.kind == "table" then
    return self.captures:length(container)
  end
  local count = 0
  repeat
    count = count + 1
    local entry = self:resolve(self:raw_get(container, count))
    if entry.may_be_nil or entry.kind == "mixed" then
      refuse.for_want_of_constant(self.program.where, "the length of this table depends on the "
        .. "path; use mf.array and a count")
    end
  until entry.kind == "nil"
  return self.program:integer(count - 1)
end

return Tables
