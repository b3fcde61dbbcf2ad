-- Asks about a kernel without running it. To find the type of what it returns, it is submitted over
-- an empty range, to a parallel_for that is offered one compiled body at a time. So the body that
-- fits is known, and a kernel that has been seen before needs no compiler.
local kernels = require "moonflow.kernels"
local layouts = require "moonflow.values.layouts"
local runtime = require "moonflow.algorithms.runtime"
local template = require "moonflow.algorithms.template"

local native = runtime.native

local probe = {}

--- The end of a kernel that is probed. It stores a number, or looks up the name of a value's type.
probe.ENDING = [[
  local result = $result
  if getmetatable(result) then local _ = names[getmetatable(result)] else sink[0] = result end]]

local NAMES = {}
local MAX_ANSWERS = 16
local MISFIT = {}

---@class mf.algorithms.Answer
---@field type any an element type, or "bool"
---@field stored? string the element type, if the result is an element as it was loaded
---@field captures boolean whether it reaches data that is not in its arguments
---@field code? string
---@field bodies? any[]

local offered = {}
local answers = setmetatable({}, { __mode = "k" })
local pending ---@type mf.algorithms.Answer?

local function is_given(slot)
  return slot.source == "argument" or slot.source == "field" and slot.parent.source == "argument"
end

local function describe(program, answer)
  program:each(function(value)
    if value.op == "store" and value.slot.source == "argument" and value.slot.key == 1 then
      local result = value[#value]
      answer.type = result.type == "weak" and "f64" or result.type
      answer.stored = result.op == "load" and result.slot.type or nil
    end
  end)
  for _, slot in ipairs(program.slots) do
    if slot.parent and rawequal(slot.parent.object, NAMES) and type(slot.key) == "string" then
      local layout = layouts.of(slot.key)
      answer.type = layout and layout.object
    end
    answer.captures = answer.captures or slot.expect == "data" and not is_given(slot)
  end
end

local function compile(request)
  local answer = pending or error(MISFIT)
  return kernels.compile(request, function(stage, program)
    if stage == "specialise" then
      describe(program, answer)
    end
  end)
end

local function remember(code, body)
  pending.code, pending.bodies = code, { body }
end

local parallel_for = native.bodies(offered, compile, remember)

---@param ctx moonflow.Context
---@param range number|number[] an empty one
---@param kernel function takes the indices, `sink`, `names` and `...`
---@return mf.algorithms.Answer
function probe.run(ctx, range, kernel, ...)
  local sink, key = ctx:data("f64"), native.unwrap(kernel)
  local known = answers[key] or {}
  answers[key], pending = known, nil
  for _, answer in ipairs(known) do
    offered[answer.code] = answer.bodies
    local fits = pcall(parallel_for, ctx, range, kernel, sink, NAMES, ...)
    offered[answer.code] = nil
    if fits then
      sink:free()
      return answer
    end
  end
  local answer = { captures = false }
  pending = answer
  parallel_for(ctx, range, kernel, sink, NAMES, ...)
  sink:free()
  if not answer.type then
    native.fail("compile_error", "the function must return a number, a boolean or a typed value")
  end
  table.insert(known, 1, answer)
  known[MAX_ANSWERS + 1] = nil
  return answer
end

--- What `kernel(indices..., ...)` touches of `data`: nothing, the element at its "own" index, or
--- "other" elements.
---@param ctx moonflow.Context
---@param data moonflow.Data
---@param range any
---@param rank integer of the range
---@param kernel function
---@return "own"|"other"|nil
function probe.overlap(ctx, data, range, rank, kernel, ...)
  local fn, rule = template.unwrap(kernel)
  local arguments = template.names("a", select("#", ...))
  return kernels.overlap(ctx, data, range, rule(template.kernel(
    template.fill("function($all) fn($given) end", {
      all = template.names("i", rank, { "fn", unpack(arguments) }),
      given = template.names("i", rank, arguments),
    }))), fn, ...)
end

return probe
