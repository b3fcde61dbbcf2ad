-- Finds the loops whose fold may be done in any order, so that each thread folds its own share.
--
-- That holds of integers, of minima and maxima, and under fast arithmetic of sums and products. A
-- minimum or maximum of floats depends on the order only if it meets NaN or -0. Such a loop also
-- carries whether it has, in its `disorder`, and is then run again in order.

local elements = require "moonflow.compiler.elements"
local ir = require "moonflow.compiler.ir"
local operations = require "moonflow.compiler.operations"

-- The one operand that may be carried, where the operation is not symmetric.
local CARRIED_OPERAND = { sub = 1, fma = 3 }

-- Whether `value` is `phi` combined with terms by one operation, which becomes `phi.merge`.
local function accumulates(value, phi, carried, seen)
  if value == phi or seen[value] then
    return true
  end
  seen[value] = true
  if value.op == "select" then
    return not carried[value[1]] and accumulates(value[2], phi, carried, seen)
      and accumulates(value[3], phi, carried, seen)
  end
  local merge, position, count = operations[value.op].merge, 0, 0
  for k, operand in ipairs(value) do
    if carried[operand] then
      position, count = k, count + 1
    end
  end
  phi.merge = phi.merge or merge
  return count == 1 and merge ~= nil and merge == phi.merge
    and position == (CARRIED_OPERAND[value.op] or position)
    and accumulates(value[position], phi, carried, seen)
end

local function is_extreme(value)
  local op = value.merge or value.op
  return (op == "min" or op == "max") and elements[value.type].real
end

-- Appends to `region` a test of `value` for NaN and -0, joined to the tests so far.
local function watch(program, region, so_far, value)
  local test = program:add({ op = "is_unordered", type = "bool", value }, region)
  return so_far and program:add({ op = "or", type = "bool", so_far, test }, region) or test
end

local function carry_disorder(program, loop, carried, before)
  local fold = loop.regions[3]
  local exit, initial = table.remove(fold), nil
  for _, phi in ipairs(loop.phis) do
    initial = is_extreme(phi) and watch(program, before, initial, loop[phi.position]) or initial
  end
  loop.disorder = program:phi(loop, { type = "bool", merge = "any" })
  local seen = loop.disorder
  for k = 1, #fold do
    local value = fold[k]
    if carried[value] and is_extreme(value) then
      seen = watch(program, fold, seen, carried[value[1]] and value[2] or value[1])
    end
  end
  table.insert(loop, loop.disorder.position, initial)
  exit[loop.disorder.position] = seen
  ir.append(fold, exit)
end

--- Sets `unordered` on a loop that has been split, if it is.
---@param program mf.compiler.Program
---@param loop mf.compiler.Value
---@param carried table<mf.compiler.Value, boolean>
---@param before mf.compiler.Region takes what must be computed ahead of the loop
---@param fast? boolean
return function(program, loop, carried, before, fast)
  local extremes, roundings = false, false
  for _, phi in ipairs(loop.phis) do
    if not accumulates(loop.edges[2][phi.position], phi, carried, {}) or not phi.merge then
      return
    end
    extremes = extremes or is_extreme(phi)
    roundings = roundings or elements[phi.type].real and not is_extreme(phi)
  end
  local folds_memory = ir.holds_any(loop, function(value)
    return operations[value.op].access and carried[value]
  end)
  local writes = ir.holds_any(loop, function(value)
    return operations[value.op].access and operations[value.op].access ~= "load"
  end)
  -- A second run must change neither memory nor the rounding of a sum.
  loop.unordered = not folds_memory and (fast or not roundings)
    and not (extremes and (writes or roundings))
  if loop.unordered and extremes then
    carry_disorder(program, loop, carried, before)
  end
end
