-- What Lua's operators and the library's functions mean in a kernel. Each checks the kinds of its
-- operands and adds instructions; which type of number they give is left to types.lua.
--
-- Numbers and booleans are values of the IR. The other kinds exist only while it is built: nil,
-- data (or a row of it, whose parts are its indices), token, shape, table, function and builtin.

local merge = require "moonflow.compiler.specialise.merge"
local operations = require "moonflow.compiler.operations"
local refuse = require "moonflow.compiler.refuse"
local types = require "moonflow.compiler.specialise.types"

local describe = refuse.describe

---@class mf.compiler.Operators
---@field program mf.compiler.Program
---@field captures mf.compiler.Captures
local Operators = {}
Operators.__index = Operators

---@param program mf.compiler.Program
---@param captures mf.compiler.Captures
---@return mf.compiler.Operators
function Operators.new(program, captures)
  return setmetatable({ program = program, captures = captures }, Operators)
end

function Operators:refuse(format, ...)
  refuse.at(self.program.where, format, ...)
end

local function is_constant(value)
  return value.constant ~= nil
end

--- Adds an operation, or gives its result if its operands are constants.
---@param op string
---@param ... mf.compiler.Value
---@return mf.compiler.Value
function Operators:apply(op, ...)
  local row, constants = operations[op], {}
  local value = { op = op, kind = row.type == "comparison" and "boolean" or "number", ... }
  for k, operand in ipairs(value) do
    constants[k] = operand.constant
    if not (row.fold and is_constant(operand)) then
      return self.program:add(value)
    end
  end
  local result = row.fold(unpack(constants))
  if result == nil then
    return self.program:add(value)
  end
  return self.program:constant(result, types.of(self.program, value))
end

--- Returns `value` if it is a number.
---@param value? mf.compiler.Value
---@param role string what needs the number
---@return mf.compiler.Value
function Operators:number(value, role)
  value = value or merge.NIL
  if value.kind ~= "number" then
    local scalar = value.kind == "data" and #value.slot.extents == 0
    local hint = scalar and string.format("; a scalar's value is %s[0]", value.name) or ""
    self:refuse("%s needs a number, not %s%s", role, describe(value), hint)
  end
  return value
end

--- Whether `value` is true, as a boolean of the program.
---@param value mf.compiler.Value
---@return mf.compiler.Value
function Operators:truth(value)
  if value.kind == "number" then
    self:refuse("a number is used as a condition, and 0 is true in Lua; compare it, as in x ~= 0")
  elseif value.kind == "mixed" then
    self:refuse("a condition cannot be %s", describe(value))
  end
  return value.kind == "boolean" and value or self.program:constant(value.kind ~= "nil")
end

function Operators:invert(value)
  return self:apply("not", self:truth(value))
end

function Operators:arithmetic(op, a, b)
  a = self:number(a, "arithmetic")
  return self:apply(op, a, b and self:number(b, "arithmetic"))
end

function Operators:equal(a, b)
  local comparable = a.kind == "number" or a.kind == "boolean" or a.kind == "nil"
  if a.kind == "mixed" or b.kind == "mixed" or a.kind == b.kind and not comparable then
    self:refuse("comparing %s with %s is not supported in a kernel", describe(a), describe(b))
  elseif a.may_be_nil or b.may_be_nil then
    self:refuse("a comparison cannot take a value that is nil or a boolean, depending on the path")
  elseif a.kind ~= b.kind or a.kind == "nil" then
    return self.program:constant(a.kind == b.kind)
  end
  return self:apply("eq", a, b)
end

function Operators:compare(test, a, b)
  if test == "eq" then
    return self:equal(a, b)
  end
  a = self:number(a, "a comparison")
  return self:apply(test, a, self:number(b, "a comparison"))
end

-- The dimensions that data, or a row of it, has left to index.
local function rank_left(data)
  return math.max(#data.slot.extents, 1) - #data
end

function Operators:row(data, index)
  local row = { kind = "data", slot = data.slot, origin = data.slot, name = data.name, unpack(data) }
  row[#row + 1] = self:number(index, "an index of " .. data.name)
  return row
end

-- Adds a load, store or atomic operation on `data[index]`. Its operands are the indices, then the
-- value if it has one.
function Operators:access(access, data, index, value)
  if data.kind ~= "data" then
    self:refuse("assigning to an element of %s is not supported in a kernel", describe(data))
  elseif rank_left(data) > 1 then
    self:refuse("%s has %d dimensions, and an element needs an index for each", data.name,
      #data.slot.extents)
  end
  access.kind, access.slot = "number", data.slot
  access.extents = {}
  for dimension, operand in ipairs(self:row(data, index)) do
    access[dimension] = operand
    access.extents[dimension] = self.captures:extent(data.slot, dimension)
  end
  access[#access + 1] = value
  return self.program:add(access)
end

function Operators:store(data, index, value)
  if value.kind ~= "boolean" or value.may_be_nil then
    self:number(value, "an element")
  end
  self:access({ op = "store" }, data, index, value)
end

function Operators:index_table(container, key)
  if key.op == "capture" and key.type == "weak" then
    return self.captures:entry(container, key)
  elseif not is_constant(key) then
    refuse.for_want_of_constant(self.program.where, "the table %s can be indexed only by a "
      .. "constant, a captured number or the counter of a short loop; make it data with ctx:from",
      container.name)
  end
  return self.captures:field(container, key.constant)
end

function Operators:index(container, key)
  if container.kind == "table" then
    return self:index_table(container, key)
  elseif container.kind == "shape" then
    if not is_constant(key) or not container.slot.extents[key.constant] then
      refuse.for_want_of_constant(self.program.where, "%s takes a constant from 1 to %d",
        container.name, #container.slot.extents)
    end
    return self.captures:extent(container.slot, key.constant)
  elseif container.kind ~= "data" then
    self:refuse("%s cannot be indexed", describe(container))
  elseif rank_left(container) > 1 then
    return self:row(container, key)
  end
  return self:access({ op = "load" }, container, key)
end

function Operators:field(container, key)
  if container.kind == "table" then
    return self.captures:field(container, key)
  elseif container.kind ~= "data" or #container > 0 or key ~= "shape" then
    self:refuse("%s has no field %s in a kernel", describe(container), refuse.printable(key))
  end
  return { kind = "shape", slot = container.slot, name = container.name .. ".shape" }
end

function Operators:length(value)
  if value.kind == "table" then
    return self.captures:length(value)
  elseif value.kind == "shape" then
    return self.program:constant(#value.slot.extents)
  elseif value.kind ~= "data" then
    self:refuse("%s has no length", describe(value))
  end
  local first = #value + 1
  local count = self.captures:extent(value.slot, first)
  for dimension = first + 1, #value.slot.extents do
    count = self:arithmetic("mul", count, self.captures:extent(value.slot, dimension))
  end
  return count
end

-- ---- The library ----

local BY_NAME = {}
for op, row in pairs(operations) do
  for _, name in ipairs(row.lua or {}) do
    BY_NAME[name] = op
  end
end

-- The functions that are more than one operation. Each gets its arguments, as numbers.
local composites = {}

composites["math.modf"] = function(self, x)
  return { self:apply("trunc", x), self:apply("fraction", x) }
end

composites["math.frexp"] = function(self, x)
  return { self:apply("mantissa", x), self:apply("exponent", x) }
end

composites["math.log"] = function(self, x, base)
  return { self:apply(base and "log_base" or "log", x, base) }
end

for _, op in ipairs { "min", "max" } do
  composites["math." .. op] = function(self, result, ...)
    for _, operand in ipairs { ... } do
      result = self:apply(op, result, operand)
    end
    return { result }
  end
end

function Operators:atomic(name, arguments)
  local value = self:number(arguments[3], name)
  if arguments[4] then
    table.insert(self.program.warnings, { where = self.program.where, text = name .. " ignores "
      .. "its arguments after the third; for data of more dimensions, pass a row, as in a[i]" })
  end
  return { self:access({ op = BY_NAME[name] }, arguments[1], arguments[2], value) }
end

---@param name string such as "math.sin"
---@param arguments mf.compiler.Value[]
---@return mf.compiler.Value[] results
function Operators:call(name, arguments)
  local row, composite, numbers = operations[BY_NAME[name]], composites[name], {}
  if not row and not composite then
    refuse.construct(self.program.where, name)
  elseif row and row.access then
    return self:atomic(name, arguments)
  end
  for k = 1, not composite and row.arity or math.max(#arguments, 1) do
    numbers[k] = self:number(arguments[k], name)
  end
  return composite and composite(self, unpack(numbers))
    or { self:apply(BY_NAME[name], unpack(numbers)) }
end

return Operators
