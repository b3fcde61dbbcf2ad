-- Compiles a Lua function to a body, for one call and all calls like it. The stages are:
--
--   dump, decode, flow    bytecode to instructions and loops
--   translate             those to a graph of values, with calls inlined and captures listed
--   types                 the type of each number
--   integers              its interval, and whether it can be an integer
--   accesses              how data is used, and which indices the device must check
--   thresholds            comparisons with captured numbers, as integers
--   emit                  C++

local Captures = require "moonflow.compiler.captures"
local Graph = require "moonflow.compiler.graph"
local Operations = require "moonflow.compiler.operations"
local emit = require "moonflow.compiler.emit"
local infer_accesses = require "moonflow.compiler.accesses"
local integers = require "moonflow.compiler.integers"
local refuse = require "moonflow.compiler.refuse"
local round_thresholds = require "moonflow.compiler.thresholds"
local translate = require "moonflow.compiler.translate"
local types = require "moonflow.compiler.types"

--- What the compiler needs of the VM and the binding. It uses no `debug` and no `ffi`.
---@class mf.compiler.Host
---@field builtins table<function, string> the library's functions, by name
---@field bytecode fun(fn: function): string?
---@field upvalue fun(fn: function, number: integer): any
---@field environment fun(fn: function): table
---@field length fun(list: table): integer
---@field inspect fun(value: any): string?, string?, number[]?
---@field interval fun(op: string, ...: number): number, number
---@field max_slots integer
---@field max_intervals integer
---@field max_parameters integer

---@class mf.compiler.Request
---@field fn function
---@field arguments any[]
---@field range number[][] the first index and the end of each dimension
---@field reduction? string
---@field result_type? string
---@field condition? boolean store the function's boolean in the scalar that is the first argument
---@field explain? integer nothing will run: the number of arguments. The rest may be left to guess
---@field guessed? boolean the range was
---@field loop_passes? number a cap on the passes of all loops of one index

--- A body, and the calls that it serves: those whose slots are as expected and whose claims hold.
---@class mf.compiler.Plan
---@field name string
---@field source string
---@field sites string
---@field parameters mf.compiler.Parameter[]
---@field slots mf.compiler.Slot[]
---@field intervals mf.compiler.Interval[]

local MAX_RANK = 4
local UNKNOWN_LENGTH = 2 ^ 20

local function entry_values(request, captures, prototype)
  local values = {}
  for dimension = 1, #request.range do
    values[dimension] = captures.graph:leaf { op = "index", dimension = dimension, type = "f64" }
  end
  for k = #values + 1, request.condition and 0 or prototype.parameter_count do
    local name = prototype.parameter_names[k - 1]
    values[k] = captures:argument(request.arguments, k - #request.range, name)
  end
  return values
end

local function deliver(request, operations, value)
  local graph = operations.graph
  local logical = request.condition or request.reduction == "all" or request.reduction == "any"
  if not value then
    refuse.at(graph.where, "the function returns nothing here, and must return a %s",
      logical and "boolean" or "number")
  end
  value = logical and operations:truth(value) or operations:number(value, "a reduction")
  if request.condition then
    local out = operations.captures:argument(request.arguments, 1, "the condition")
    operations:access({ op = "store" }, out, graph:constant(0), value)
  else
    graph:add { op = "result", value }
  end
end

-- For mf.explain: every parameter that gets no argument is an index.
local function guess_rank(request, prototype)
  request.range = {}
  for dimension = 1, math.min(prototype.parameter_count - request.explain, MAX_RANK) do
    request.range[dimension] = { 0 }
  end
end

-- The range is as long as all the data that it indexes directly.
local function guess_range(request, graph)
  graph:each(function(value)
    for dimension = 1, value.extents and #value.extents or 0 do
      local ends = value[dimension].op == "index" and request.range[value[dimension].dimension]
      if ends then
        ends[2] = math.min(ends[2] or math.huge, value.slot.extents[dimension] or 1)
      end
    end
  end)
  for _, ends in ipairs(request.range) do
    ends[2] = ends[2] or UNKNOWN_LENGTH
  end
end

local function guess_reduction(request, returns)
  local value = returns[1] and returns[1].values[1]
  if value and (value.kind == "number" or value.kind == "boolean") then
    request.reduction = value.kind == "number" and "sum" or "any"
    request.result_type = value.kind == "number" and "f64" or "i32"
  end
end

local function build_graph(request, host)
  local graph = Graph.new("kernel")
  local captures = Captures.new(graph, host)
  local operations = Operations.new(graph, captures)
  local closure = captures:kernel(request.fn)
  graph.where = closure.prototype.where
  if not request.range then
    request.guessed = true
    guess_rank(request, closure.prototype)
  end
  local returns = translate(operations, closure, entry_values(request, captures, closure.prototype))
  if request.explain then
    guess_reduction(request, returns)
  end
  local ends = {}
  for k, exit in ipairs(returns) do
    graph.current, graph.where = exit.block, exit.where
    if request.reduction or request.condition then
      deliver(request, operations, exit.values[1])
    end
    ends[k] = exit.block
  end
  if #ends > 0 then
    graph:join(ends)
    graph.exit = graph.current
    table.insert(graph.blocks, graph.exit)
  elseif not request.loop_passes then
    refuse.at(closure.prototype.where, "the kernel never ends")
  end
  return graph, captures.slots, closure.prototype.where
end

---@param request mf.compiler.Request
---@param host mf.compiler.Host
---@return mf.compiler.Plan plan; raises an mf.compiler.Refusal
return function(request, host)
  local graph, slots, where = build_graph(request, host)
  if request.guessed then
    guess_range(request, graph)
  end
  types.infer(graph)
  local intervals = integers.infer(graph, request.range, host)
  local data = infer_accesses(graph, request, intervals)
  round_thresholds(graph, intervals)
  local body = emit(graph, request, data)
  if #body.parameters > host.max_parameters then
    refuse.at(where, "the kernel uses over %d data and numbers", host.max_parameters)
  end
  return {
    name = where,
    source = body.source,
    sites = body.sites,
    parameters = body.parameters,
    slots = slots,
    intervals = intervals:program(),
  }
end
