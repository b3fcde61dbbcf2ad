-- The Specialise stage: from a function and one call of it to a typed program for one index.

local Captures = require "moonflow.compiler.specialise.captures"
local Operators = require "moonflow.compiler.specialise.operators"
local evaluate = require "moonflow.compiler.specialise.evaluate"
local ir = require "moonflow.compiler.ir"
local refuse = require "moonflow.compiler.refuse"
local types = require "moonflow.compiler.specialise.types"

local MAX_STEPS = 300000
local MAX_RANK = 4
local UNKNOWN_LENGTH = 2 ^ 20

local function entry_values(request, captures, prototype)
  local program, values = captures.program, {}
  for dimension = 1, #request.range do
    values[dimension] = program:leaf { op = "index", kind = "number", dimension = dimension,
      type = program.integer_type }
  end
  program.indices = { unpack(values) }
  for k = #values + 1, request.condition and 0 or prototype.parameter_count do
    local name = prototype.parameter_names[k - 1]
    values[k] = captures:argument(request.arguments, k - #request.range, name)
  end
  -- The nil after the last argument is a slot too, so that a call with more does not fit.
  while prototype.is_vararg and not request.condition do
    local position = #values + 1 - #request.range
    local value = captures:argument(request.arguments, position)
    if value.kind == "nil" and position > table.maxn(request.arguments) then
      break
    end
    values[#values + 1] = value
  end
  return values
end

-- For mf.explain, which shows a function that returns a value as a reduction.
local function guess_reduction(request, value)
  if value and (value.kind == "number" or value.kind == "boolean") then
    request.reduction = value.kind == "number" and "sum" or "any"
    request.result_type = value.kind == "number" and "f64" or "i32"
  end
end

local function leave(request, operators, value)
  local program = operators.program
  if request.explain and not program.ends then
    guess_reduction(request, value)
  end
  program.ends = true
  if not request.reduction and not request.condition or request.selects and not value then
    return program:add { op = "return" }
  end
  local logical = request.condition or request.reduction == "all" or request.reduction == "any"
  if not value then
    refuse.at(program.where, "the function returns nothing here, and must return a %s",
      logical and "boolean" or "number")
  end
  logical = logical or request.selects and value.kind == "boolean" and not value.may_be_nil
  value = logical and operators:truth(value)
    or operators:number(value, request.selects and "an element" or "a reduction or a scan")
  if request.condition then
    local out = operators.captures:argument(request.arguments, 1, "the condition")
    operators:store(out, program:constant(0), value)
  end
  return program:add { op = "return", request.reduction and value or nil }
end

-- For mf.explain: every parameter that gets no argument is an index.
local function guess_rank(request, prototype)
  request.guessed, request.range = true, {}
  for dimension = 1, math.min(prototype.parameter_count - request.explain, MAX_RANK) do
    request.range[dimension] = { 0 }
  end
end

-- The range is as long as all the data that it indexes directly.
local function guess_range(request, program)
  program:each(function(value)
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

---@param request mf.compiler.Request
---@param host mf.compiler.Host
---@return mf.compiler.Program
return function(request, host)
  local program = ir.new("kernel", MAX_STEPS)
  program.integer_type, program.warnings = request.fast and "weak" or "f64", {}
  program.returns_value = request.reduction ~= nil
  local captures = Captures.new(program, host)
  captures.is_first = request.is_first
  local operators = Operators.new(program, captures)
  local closure = captures:kernel(request.fn)
  program.slots, program.prototype = captures.slots, closure.prototype
  program.where = closure.prototype.where
  if not request.range then
    guess_rank(request, closure.prototype)
  end
  evaluate(operators, closure, entry_values(request, captures, closure.prototype), function(values)
    leave(request, operators, values[1])
  end)
  if not program.ends and not request.loop_passes then
    refuse.at(closure.prototype.where, "the kernel never ends")
  elseif request.guessed then
    guess_range(request, program)
  end
  types.infer(program)
  return program
end
