-- What Lua's operators and the library's functions mean in a kernel. Each checks the kinds of its
-- operands and adds values to the graph; which type of number they are is left to a later stage.

local Graph = require "moonflow.compiler.graph"
local refuse = require "moonflow.compiler.refuse"

local describe = refuse.describe

---@class mf.compiler.Operations
---@field graph mf.compiler.Graph
---@field captures mf.compiler.Captures
local Operations = {}
Operations.__index = Operations

---@param graph mf.compiler.Graph
---@param captures mf.compiler.Captures
---@return mf.compiler.Operations
function Operations.new(graph, captures)
  return setmetatable({ graph = graph, captures = captures }, Operations)
end

function Operations:refuse(format, ...)
  refuse.at(self.graph.where, format, ...)
end

--- Returns `value` if it is a number.
---@param value? mf.compiler.Value
---@param role string what needs the number
---@return mf.compiler.Value
function Operations:number(value, role)
  value = value or Graph.NIL
  if value.kind ~= "number" then
    local scalar = value.kind == "data" and #value.slot.extents == 0
    local hint = scalar and string.format("; a scalar's value is %s[0]", value.name) or ""
    self:refuse("%s needs a number, not %s%s", role, describe(value), hint)
  end
  return value
end

--- Whether `value` is true, as a boolean of the graph.
---@param value mf.compiler.Value
---@return mf.compiler.Value
function Operations:truth(value)
  if value.kind == "number" then
    self:refuse("a number is used as a condition, and 0 is true in Lua; compare it, as in x ~= 0")
  elseif value.kind == "mixed" then
    self:refuse("a condition cannot be %s", describe(value))
  end
  return value.kind == "boolean" and value or self.graph:constant(value.kind ~= "nil")
end

function Operations:invert(value)
  value = self:truth(value)
  if value.op == "constant" then
    return self.graph:constant(not value.constant)
  end
  return self.graph:add { op = "not", kind = "boolean", value }
end

function Operations:arithmetic(op, a, b)
  return self.graph:add {
    op = op,
    self:number(a, "arithmetic"),
    b and self:number(b, "arithmetic"),
  }
end

local function is_constant(value)
  return value.constant ~= nil
end

function Operations:equal(a, b)
  local comparable = a.kind == "number" or a.kind == "boolean" or a.kind == "nil"
  if a.kind == "mixed" or b.kind == "mixed" or a.kind == b.kind and not comparable then
    self:refuse("comparing %s with %s is not supported in a kernel", describe(a), describe(b))
  elseif a.may_be_nil or b.may_be_nil then
    self:refuse("a comparison cannot take a value that is nil or a boolean, depending on the path")
  elseif a.kind ~= b.kind or a.kind == "nil" then
    return self.graph:constant(a.kind == b.kind)
  elseif is_constant(a) and is_constant(b) then
    return self.graph:constant(a.constant == b.constant)
  end
  return self.graph:add { op = "eq", kind = "boolean", a, b }
end

function Operations:compare(test, a, b)
  if test == "eq" then
    return self:equal(a, b)
  end
  a = self:number(a, "a comparison")
  return self.graph:add { op = test, kind = "boolean", a, self:number(b, "a comparison") }
end

-- The dimensions that data, or a row of it, has left to index.
local function rank_left(data)
  return math.max(#data.slot.extents, 1) - #data.indices
end

function Operations:row(data, index)
  local indices = { unpack(data.indices) }
  indices[#indices + 1] = self:number(index, "an index of " .. data.name)
  return { kind = "data", slot = data.slot, indices = indices, name = data.name }
end

-- Adds a load, store or atomic operation on `data[index]`. Its operands are the indices, then the
-- value if it has one.
function Operations:access(access, data, index, value)
  if data.kind ~= "data" then
    self:refuse("assigning to an element of %s is not supported in a kernel", describe(data))
  elseif rank_left(data) > 1 then
    self:refuse("%s has %d dimensions, and an element needs an index for each", data.name,
      #data.slot.extents)
  end
  access.slot = data.slot
  access.extents = {}
  for dimension, operand in ipairs(self:row(data, index).indices) do
    access[dimension] = operand
    access.extents[dimension] = self.captures:extent(data.slot, dimension)
  end
  access[#access + 1] = value
  return self.graph:add(access)
end

function Operations:store(data, index, value)
  if value.kind ~= "boolean" or value.may_be_nil then
    self:number(value, "an element")
  end
  self:access({ op = "store" }, data, index, value)
end

function Operations:index_table(container, key)
  if key.op == "capture" and key.type == "weak" then
    return self.captures:entry(container, key)
  elseif not is_constant(key) then
    self:refuse("the table %s can be indexed only by a constant or a captured number; make it "
      .. "data with ctx:from", container.name)
  end
  return self.captures:field(container, key.constant)
end

function Operations:index(container, key)
  if container.kind == "table" then
    return self:index_table(container, key)
  elseif container.kind == "shape" then
    if not is_constant(key) or not container.slot.extents[key.constant] then
      self:refuse("%s takes a constant from 1 to %d", container.name, #container.slot.extents)
    end
    return self.captures:extent(container.slot, key.constant)
  elseif container.kind ~= "data" then
    self:refuse("%s cannot be indexed", describe(container))
  elseif rank_left(container) > 1 then
    return self:row(container, key)
  end
  return self:access({ op = "load" }, container, key)
end

function Operations:field(container, key)
  if container.kind == "table" then
    return self.captures:field(container, key)
  elseif container.kind ~= "data" or #container.indices > 0 or key ~= "shape" then
    self:refuse("%s has no field %s in a kernel", describe(container), refuse.printable(key))
  end
  return { kind = "shape", slot = container.slot, name = container.name .. ".shape" }
end

function Operations:length(value)
  if value.kind == "table" then
    return self.captures:length(value)
  elseif value.kind == "shape" then
    return self.graph:constant(#value.slot.extents)
  elseif value.kind ~= "data" then
    self:refuse("%s has no length", describe(value))
  end
  local first = #value.indices + 1
  local count = self.captures:extent(value.slot, first)
  for dimension = first + 1, #value.slot.extents do
    count = self:arithmetic("mul", count, self.captures:extent(value.slot, dimension))
  end
  return count
end

-- The library. A function's value has its name, less the module's, as its `op`.

-- How many arguments each takes; a negative count means any number but none.
local ARITIES = {}
for arity, names in pairs {
  [1] = "math.abs math.acos math.asin math.atan math.ceil math.cos math.cosh math.exp math.floor "
    .. "math.frexp math.log math.log10 math.modf math.sin math.sinh math.sqrt math.tan math.tanh "
    .. "bit.tobit bit.bnot bit.bswap tonumber mf.f32",
  [2] = "math.atan2 math.fmod math.ldexp math.pow bit.lshift bit.rshift bit.arshift bit.rol "
    .. "bit.ror",
  [3] = "mf.fma mf.atomic_add mf.atomic_min mf.atomic_max",
  [-1] = "math.min math.max bit.band bit.bor bit.bxor",
} do
  for name in string.gmatch(names, "%S+") do
    ARITIES[name] = arity
  end
end

local composites = {}

function composites.modf(graph, call)
  return { graph:add { op = "trunc", call[1] }, graph:add { op = "fraction", call[1] } }
end

function composites.frexp(graph, call)
  return { graph:add { op = "mantissa", call[1] }, graph:add { op = "exponent", call[1] } }
end

function composites.min(graph, call)
  local result = call[1]
  for k = 2, #call do
    result = graph:add { op = call.op, result, call[k] }
  end
  return { result }
end
composites.max = composites.min

---@param name string such as "math.sin"
---@param arguments mf.compiler.Value[]
---@return mf.compiler.Value[] results
function Operations:call(name, arguments)
  local call = { op = string.match(name, "[^.]*$") }
  local arity = ARITIES[name]
  if not arity then
    refuse.construct(self.graph.where, name)
  elseif string.find(name, "^mf.atomic") then
    local value = self:number(arguments[3], name)
    return { self:access(call, arguments[1], arguments[2], value) }
  elseif call.op == "log" and arguments[2] then
    call.op = "log_base"
    arity = 2
  end
  for k = 1, arity < 0 and math.max(#arguments, 1) or arity do
    call[k] = self:number(arguments[k], name)
  end
  local composite = composites[call.op]
  return composite and composite(self.graph, call) or { self.graph:add(call) }
end

return Operations
