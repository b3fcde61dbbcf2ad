-- Expressions. A script holds a proxy, and behind it is a graph of nodes that never change. A task
-- that uses one has it written out as a Lua kernel, by element.lua.
local layouts = require "moonflow.values.layouts"
local probe = require "moonflow.algorithms.probe"
local promote = require "moonflow.algorithms.promotion"
local runtime = require "moonflow.algorithms.runtime"
local template = require "moonflow.algorithms.template"
local write_element = require "moonflow.algorithms.element"

local native, nodes, NUMBERS = runtime.native, runtime.nodes, runtime.NUMBERS
local refuse, show, fill = runtime.refuse, runtime.show, template.fill

--- Its list part holds the operands.
---@class mf.algorithms.Node
---@field kind "data"|"number"|"operator"|"map"|"cast"|"transpose" a vector counts as a number
---@field shape number[]
---@field depth integer
---@field type? any none for a Lua number
---@field context? moonflow.Context none for a number
---@field captures? boolean a function in it reaches data that is no operand
---@field rule? function mf.exact if a function in it has that rule, else mf.fast if one has that
---@field [any] any

local expression = {}

local MAX_DEPTH = 2000
local OPERATORS = { add = "+", sub = "-", mul = "*", div = "/", mod = "%", pow = "^" }

local prototype = newproxy(true)

local function proxy_of(node)
  local proxy = newproxy(prototype)
  nodes[proxy] = node
  return proxy
end

--- The node of an expression or of data.
---@param value any
---@param what? string
---@return mf.algorithms.Node
function expression.node_of(value, what)
  if nodes[value] then
    return nodes[value]
  elseif native.kind(value) ~= "data" then
    native.wrong(value, what or "self", "data or an expression")
  elseif value.type == "token" then
    refuse("%s must be data or an expression, not a token", what or "self")
  end
  return { kind = "data", data = value, type = value.type, shape = value.shape, depth = 0,
    context = native.context_of(value) }
end
local node_of = expression.node_of

local function operand_of(value)
  local wide = type(value) == "cdata" and native.compiler_host.inspect(value)
  if type(value) == "number" or NUMBERS[wide] then
    return { kind = "number", value = value, type = wide or nil, shape = {}, depth = 0 }
  end
  local layout = type(value) == "table" and layouts.of(getmetatable(value))
  if layout and layout.kind ~= "struct" then
    return { kind = "number", value = value, type = layout.object, shape = {}, depth = 0 }
  end
  return node_of(value, "an operand that is no number, vector, matrix or complex number")
end

--- The shape that two shapes broadcast to, if there is one.
---@param a number[]
---@param b number[]
---@return number[]?
function expression.broadcast(a, b)
  local shape, rank = {}, math.max(#a, #b)
  for k = 1, rank do
    local x, y = a[k - rank + #a] or 1, b[k - rank + #b] or 1
    if x ~= y and x ~= 1 and y ~= 1 then
      return nil
    end
    shape[k] = x == 1 and y or x
  end
  return shape
end

--- Completes a node from its operands.
local function join(node)
  node.shape, node.depth = {}, 0
  for _, operand in ipairs(node) do
    if node.context and operand.context and not rawequal(node.context, operand.context) then
      refuse("the operands belong to different contexts")
    elseif operand.depth >= MAX_DEPTH then
      refuse("an expression is at most %d operations deep; eval a part of it", MAX_DEPTH)
    end
    node.shape = expression.broadcast(node.shape, operand.shape)
      or refuse("the shapes %s and %s do not broadcast", show(node.shape), show(operand.shape))
    node.context, node.depth = node.context or operand.context, math.max(node.depth,
      operand.depth + 1)
    node.captures = node.captures or operand.captures
    node.rule = node.rule == runtime.mf.exact and node.rule or operand.rule or node.rule
  end
  return node
end

-- ---- Making expressions ----

for name, operator in pairs(OPERATORS) do
  expression[name] = function(a, b)
    local node = join { kind = "operator", operator = operator, operand_of(a), operand_of(b) }
    node.type = promote(operator, node[1], node[2])
    return proxy_of(node)
  end
end

function expression.unm(a)
  local operand = node_of(a)
  return proxy_of(join { kind = "operator", operator = "-", type = promote("-", operand), operand })
end

--- A kernel with the indices of `shape`, then `parameters`, that computes `element` and does
--- `last`.
local function kernel_of(element, shape, parameters, last)
  local text = fill("function($indices, $parameters) $text " .. last .. " end", {
    indices = template.names("i", math.max(#shape, 1)),
    own = template.subscripts(template.names("i", #shape)),
    parameters = parameters,
    text = element.text,
    result = element.result,
  })
  return element.rule and element.rule(template.kernel(text)) or template.kernel(text)
end

function expression.map(kernel, ...)
  local fn, rule = template.unwrap(kernel, "the function")
  local node = { kind = "map", fn = fn, rule = fn ~= kernel and rule or nil }
  for k = 1, select("#", ...) do
    node[k] = operand_of((select(k, ...)))
  end
  if not join(node).context then
    refuse("map needs data or an expression among its operands")
  end
  local element, range = write_element(node, node.shape), { 0, 0, 0, 0 }
  local answer = probe.run(node.context, { unpack(range, 1, math.max(#node.shape, 1)) },
    kernel_of(element, node.shape, "sink, names, operand", probe.ENDING), element.values)
  node.logical, node.captures = answer.type == "bool", node.captures or answer.captures
  node.type = node.logical and "u8" or answer.type
  return proxy_of(node)
end

local function check_conversion(from, to)
  local complex = runtime.COMPLEX
  if not layouts.of(to) then
    refuse("cannot convert to %s, which is no element type", tostring(to))
  elseif from ~= to and not (NUMBERS[from] and NUMBERS[to]
    or complex[tostring(to)] and (NUMBERS[from] or complex[tostring(from)])) then
    refuse("cannot convert %s to %s", tostring(from), tostring(to))
  end
end

local function converted(node, element)
  check_conversion(node.type, element)
  return element == node.type and node or join { kind = "cast", type = element, node }
end

function expression.cast(self, element, ...)
  native.check_none(...)
  element = runtime.COMPLEX[element] and runtime.mf[element] or element
  return proxy_of(converted(node_of(self), element))
end

local function check_axis(node, axis)
  if type(axis) ~= "number" or not node.shape[axis] then
    native.wrong(axis, "an axis", string.format("a dimension of the shape %s, counted from 1",
      show(node.shape)))
  end
end

local function transposed(operand, axes)
  local node = join { kind = "transpose", axes = axes, type = operand.type, operand }
  for k, axis in ipairs(axes) do
    node.shape[k] = operand.shape[axis]
  end
  return node
end

function expression.transpose(self, ...)
  local node, count, given, axes, seen = node_of(self), select("#", ...), { ... }, {}, {}
  if count == 1 and type(given[1]) == "table" then
    given, count = given[1], #given[1]
  end
  if count ~= 0 and count ~= #node.shape then
    refuse("transpose takes no axes or all %d, not %d", #node.shape, count)
  end
  for k = 1, #node.shape do
    axes[k] = count == 0 and #node.shape + 1 - k or given[k]
    check_axis(node, axes[k])
    seen[axes[k]] = not seen[axes[k]] or refuse("transpose takes axis %d twice", axes[k])
  end
  return proxy_of(transposed(node, axes))
end

-- ---- Using them ----

--- Whether an index would read an element of `out` that another index writes.
local function reads_others(out, element)
  local own = template.subscripts(template.names("i", #out.shape))
  for _, read in ipairs(element.reads) do
    local data = read.data
    if native.overlaps(data, out) and (read.subscripts ~= own
      or native.byte_offset(data) ~= native.byte_offset(out)
      or not runtime.same(data.strides, out.strides)) then
      return true
    end
  end
  return false
end

local function submit(ctx, out, element)
  local shape = out.shape
  ctx:parallel_for(shape[1] and shape or 1, kernel_of(element, shape, "out, operand",
    "out$own = $result"),
    out, element.values)
  return out
end

--- Computes a node into data that it does not read.
---@param node mf.algorithms.Node
---@param out moonflow.Data
---@return moonflow.Data out
function expression.store(node, out)
  check_conversion(node.type, out.type)
  return submit(node.context, out, write_element(node, out.shape, out.type))
end

--- d:copy(e)
function expression.assign(out, source, ...)
  native.check_none(...)
  local node = nodes[source]
  local ctx = node.context --[[@as moonflow.Context]]
  local shape = runtime.check_data(ctx, out, "the target").shape
  if not runtime.same(expression.broadcast(node.shape, shape) or { -1 }, shape) then
    refuse("the shape %s does not broadcast to %s", show(node.shape), show(shape))
  end
  check_conversion(node.type, out.type)
  local element = write_element(node, shape, out.type)
  if not node.captures and not reads_others(out, element) then
    return submit(ctx, out, element)
  end
  local scratch = submit(ctx, ctx:temp(out.type, shape), element)
  out:copy(scratch)
  scratch:free()
  return out
end

function expression.eval(self, ...)
  native.check_none(...)
  local node = node_of(self)
  return expression.store(node, node.context:data(node.type, node.shape))
end

local function get(self, ...)
  local data = expression.eval(self)
  local values = data:get(...)
  data:free()
  return values
end

--- The function of the indices, and then of the table that it also gives, for one element.
local function element_function(node)
  local element = write_element(node, node.shape)
  return kernel_of(element, node.shape, "operand", "return $result"), element.values
end

--- Folds one axis, or all, into new data. Gives also the number of values in each fold.
local function fold(node, op, element, axis, ...)
  native.check_none(...)
  local kept, axes = {}, {}
  if axis ~= nil then
    check_axis(node, axis)
    for k, extent in ipairs(node.shape) do
      if k ~= axis then
        kept[#kept + 1], axes[#axes + 1] = extent, k
      end
    end
    axes[#axes + 1] = axis
    node = transposed(node, axes)
  end
  local length = runtime.product(node.shape, #kept + 1)
  if length == 0 and op ~= "sum" then
    refuse("%s of no values has no result", op)
  end
  local out = node.context:data(element, kept)
  node.context:reduce(out, op, node.shape[1] and node.shape or 1, element_function(node))
  return out, length
end

function expression.sum(self, ...)
  local node = node_of(self)
  local number = NUMBERS[node.type]
  local integer = number and not number.real and (number.signed and "i64" or "u64")
  return (fold(node, "sum", integer or node.type, ...))
end

function expression.mean(self, ...)
  local node = node_of(self)
  local number = NUMBERS[node.type]
  local element = number and not number.real and "f64" or node.type
  local half = number and number.half
  local sums, length = fold(node, "sum", half and "f32" or element, ...)
  local out = half and node.context:data(element, sums.shape) or sums
  out:copy(expression.div(sums, length))
  runtime.free(half and sums)
  return out
end

for op, element in pairs { min = false, max = false, argmin = "i64", argmax = "i64" } do
  expression[op] = function(self, ...)
    local node = node_of(self)
    return (fold(node, op, element or node.type, ...))
  end
end

-- ---- The proxy ----

local FIELDS = {}

function FIELDS.type(node)
  return node.type
end

function FIELDS.shape(node)
  return { unpack(node.shape) }
end

-- The next three are what the compiler asks of an expression that a kernel indexes.
function FIELDS.rank(node)
  return #node.shape
end

function FIELDS.count(node)
  return runtime.product(node.shape)
end

function FIELDS.element(node)
  if not node.element then
    local element = write_element(node, node.shape)
    local text = fill("function(operand) return function($indices) $text return $result end end",
      { indices = template.names("i", #node.shape), text = element.text, result = element.result })
    node.element = template.kernel(text)(element.values)
  end
  return node.element
end

local methods = { get = get }
for _, name in ipairs(runtime.METHODS) do
  methods[name] = expression[name]
end

local metatable = getmetatable(prototype)
for _, name in ipairs(runtime.METAMETHODS) do
  metatable["__" .. name] = expression[name]
end
metatable.__metatable = "moonflow.expression"

function metatable.__index(self, key)
  if type(key) == "number" then
    refuse("an expression is indexed only inside a kernel; use get")
  elseif not methods[key] and native.Data[key] then
    return function()
      refuse("%s needs data, not an expression (eval makes it data)", key)
    end
  end
  return methods[key] or FIELDS[key] and FIELDS[key](nodes[self])
end

function metatable.__newindex()
  refuse("an expression has no storage to assign to")
end

function metatable.__len(self)
  return FIELDS.count(nodes[self])
end

function metatable.__tostring(self)
  return string.format("moonflow.expression: %s %s", tostring(self.type), show(self.shape))
end

return expression
