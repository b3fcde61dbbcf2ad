-- What Lua's operators mean in a kernel. Each checks the kinds of its operands (see values.lua) and
-- adds instructions; which type of number they give is left to types.lua. The methods for data and
-- for tables are in data.lua and tables.lua.

local call_library = require "moonflow.compiler.specialise.library"
local evaluate = require "moonflow.compiler.specialise.evaluate"
local layouts = require "moonflow.values.layouts"
local operations = require "moonflow.compiler.operations"
local refuse = require "moonflow.compiler.refuse"
local types = require "moonflow.compiler.specialise.types"
local values = require "moonflow.compiler.specialise.values"

local NIL = values.NIL
local MAX_TEXT = 1024
local describe = refuse.describe

---@class mf.compiler.Operators
---@field program mf.compiler.Program
---@field captures mf.compiler.Captures
---@field frame any the mf.compiler.Frame of the call that runs
local Operators = {}
Operators.__index = Operators

for _, part in ipairs { "data", "tables" } do
  for name, method in pairs(require("moonflow.compiler.specialise." .. part)) do
    Operators[name] = method
  end
end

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
  ---@type any
  local value = { op = op, kind = row.type == "comparison" and "boolean" or "number", ... }
  for k, operand in ipairs { ... } do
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

--- What a value is on the path at hand.
---@param value? mf.compiler.Value
---@return mf.compiler.Value
function Operators:resolve(value)
  return values.resolve(self.program, self.frame.registers.heap, value or NIL)
end

-- The layout of a value that one of Moonflow's types has made.
local function layout_of(self, value)
  local metatable = values.is_table(value) and self:raw_get(value, values.METATABLE).slot
  local code = metatable and layouts.code_by_metatable[metatable.object]
  return code and layouts.by_code[code]
end

--- Returns `value` if it is a number.
---@param value? mf.compiler.Value
---@param role string what needs the number
---@return mf.compiler.Value
function Operators:number(value, role)
  value = self:resolve(value)
  if value.kind ~= "number" then
    local scalar = value.kind == "data" and #value.slot.extents == 0
    local hint = scalar and string.format("; a scalar's value is %s[0]", value.name) or ""
    local layout = layout_of(self, value)
    if layout then
      self:refuse("%s needs a number, not a %s; take its parts, as in v.x, or see mf.componentwise",
        role, layout.name)
    end
    self:refuse("%s needs a number, not %s%s", role, describe(value), hint)
  end
  return value
end

--- Whether `value` is true, as a boolean of the program.
---@param value mf.compiler.Value
---@param allows_number? boolean
---@return mf.compiler.Value
function Operators:truth(value, allows_number)
  if value.kind == "number" and not allows_number then
    self:refuse("a number is used as a condition, and 0 is true in Lua; compare it, as in x ~= 0")
  elseif value.kind == "mixed" then
    self:refuse("a condition cannot be %s", describe(value))
  end
  return value.kind == "optional" and value[1] or value.kind == "boolean" and value
    or self.program:constant(value.kind ~= "nil")
end

function Operators:invert(value)
  return self:apply("not", self:truth(value))
end

--- Calls a value. There are no results if the call never returns, which ends the path.
---@param callee mf.compiler.Value
---@param ... mf.compiler.Value
---@return mf.compiler.Value[] results
function Operators:call(callee, ...)
  callee = self:resolve(callee)
  local method = self:metamethod(callee, "__call")
  local arguments = method and { callee, ... } or { ... }
  callee = method or callee
  if callee.kind == "builtin" then
    return call_library(self, callee.builtin, arguments)
  elseif callee.kind ~= "function" then
    self:refuse("%s cannot be called", describe(callee))
  end
  return evaluate(self, callee, arguments) or {}
end

function Operators:arithmetic(op, a, b)
  a, b = self:resolve(a), b and self:resolve(b)
  local name = op == "neg" and "__unm" or "__" .. op
  local method = self:metamethod(a, name) or b and self:metamethod(b, name)
  if method then
    return self:call(method, a, b or a)[1] or NIL
  end
  a = self:number(a, "arithmetic")
  return self:apply(op, a, b and self:number(b, "arithmetic"))
end

--- Joins strings and numbers. If some are known only on the device, the result is a `text`.
---@param ... mf.compiler.Value
---@return mf.compiler.Value
function Operators:concatenate(...)
  local text = { kind = "text", pieces = { "" }, formats = {} }
  local pieces = text.pieces
  for _, given in ipairs { ... } do
    local value = self:resolve(given) --[[@as table]]
    if value.kind == "number" and not value.constant then
      value = { pieces = { "", "" }, formats = {}, value }
    elseif value.kind ~= "text" and value.kind ~= "string" and value.kind ~= "number" then
      self:refuse("string concatenation takes strings and numbers, not %s", describe(value))
    end
    pieces[#pieces] = pieces[#pieces] .. (value.pieces and value.pieces[1] or values.known(value))
    for k, operand in ipairs(value) do
      text[#text + 1], pieces[#pieces + 1] = operand, value.pieces[k + 1]
      text.formats[#text] = value.formats[k]
    end
    if #pieces[#pieces] > MAX_TEXT or #pieces > MAX_TEXT then
      self:refuse("a string in a kernel may have %d bytes", MAX_TEXT)
    end
  end
  return #text > 0 and text or values.of(self.program, pieces[1])
end

-- Whether two tables or functions are one, if that is the same on every path.
function Operators:are_identical(a, b)
  local heap = self.frame.registers.heap
  if a == b or a.kind == "builtin" or b.kind == "builtin" then
    return values.are_same(a, b)
  elseif a.kind == b.kind and a.slot and not a.origin and not b.origin then
    return self.captures:are_equal(a, b)
  elseif values.is_table(a) and not ((heap[a] or { ambiguous = true }).ambiguous
    and (heap[b] or { ambiguous = true }).ambiguous) then
    return false
  end
end

-- The result of a comparison's metamethod, which both tables must have.
function Operators:compare_tables(name, a, b)
  local method, other = self:metamethod(a, name), self:metamethod(b, name)
  if method and other and self:are_identical(method, other) then
    return self:truth(self:call(method, a, b)[1] or NIL, true)
  end
end

local function has_identity(value)
  return values.is_table(value) or value.kind == "function" or value.kind == "builtin"
end

function Operators:equal(a, b, raw)
  local program = self.program
  if b.kind == "optional" then
    a, b = b, a
  end
  if a.kind == "optional" and b.kind == "nil" and not a.may_be_false then
    return self:apply("not", a[1])
  elseif a.kind == "optional" or a.kind == "mixed" or b.kind == "mixed" or a.pieces or b.pieces then
    self:refuse("comparing %s with %s is not supported in a kernel", describe(a), describe(b))
  elseif a.may_be_nil or b.may_be_nil then
    self:refuse("a comparison cannot take a value that is nil or a boolean, depending on the path")
  elseif has_identity(a) and has_identity(b) and values.is_table(a) == values.is_table(b) then
    local identical = self:are_identical(a, b)
    local result = not identical and not raw and self:compare_tables("__eq", a, b)
    if result or identical ~= nil then
      return result or program:constant(identical)
    end
  elseif a.kind ~= b.kind or a.kind == "nil" or a.kind == "string" then
    return program:constant(values.are_same(a, b))
  elseif values.phi_kind(a) then
    return self:apply("eq", a, b)
  end
  self:refuse("comparing %s with %s is not supported in a kernel", describe(a), describe(b))
end

function Operators:compare(test, a, b)
  a, b = self:resolve(a), self:resolve(b)
  if test == "eq" then
    return self:equal(a, b)
  end
  local result = self:compare_tables("__" .. test, a, b)
  if result then
    return result
  end
  local opposite = test == "le" and self:compare_tables("__lt", b, a)
  if opposite then
    return self:apply("not", opposite)
  end
  a = self:number(a, "a comparison")
  return self:apply(test, a, self:number(b, "a comparison"))
end

local INDEXERS = { table = "index_table", object = "index_table", data = "index_data",
  shape = "index_shape", expression = "index_expression" }
local STORERS = { table = "store_table", object = "store_table", data = "store_data" }

function Operators:index(container, key)
  container = self:resolve(container)
  if not INDEXERS[container.kind] then
    self:refuse("%s cannot be indexed", describe(container))
  end
  return self[INDEXERS[container.kind]](self, container, self:resolve(key))
end

function Operators:store(container, key, value)
  container = self:resolve(container)
  if not STORERS[container.kind] then
    self:refuse("assigning to an element of %s is not supported in a kernel", describe(container))
  end
  self[STORERS[container.kind]](self, container, self:resolve(key), value)
end

function Operators:length(value)
  value = self:resolve(value)
  local layout = layout_of(self, value)
  if layout then
    self:refuse("# gives 0 for a %s, as LuaJIT does; write the number of its components",
      layout.name)
  elseif values.is_table(value) then
    return self:count_entries(value)
  elseif value.kind == "shape" then
    return self.program:constant(#value[1].slot.extents)
  elseif value.kind == "expression" and #value == 0 then
    return self.captures:field(value, "count")
  elseif value.kind ~= "data" or #value > 0 and #value >= #value.slot.extents then
    self:refuse("%s has no length in a kernel", describe(value))
  end
  return self:count_elements(value)
end

return Operators
