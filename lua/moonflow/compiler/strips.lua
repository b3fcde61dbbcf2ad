-- How often a loop of a restricted state's kernel tests for a cancel. A loop that holds a long one
-- tests at every iteration. Any other runs a strip of iterations between two tests, so that the
-- test costs little and the strip can be vectorised.

local ir = require "moonflow.compiler.ir"
local operations = require "moonflow.compiler.operations"

-- A strip's instructions, roughly.
local STRIP_COST = 16384
-- A longer step would overflow when it is multiplied by a strip's length.
local MAX_STEP = 2 ^ 32

local function cost_of(value)
  local inner = 0
  for _, region in ipairs(value.regions or {}) do
    for _, each in ipairs(region) do
      inner = inner + cost_of(each) * (not ir.repeats(each) and 1
        or each.kind == "unrolled" and math.max(each.trips, 1) or math.huge)
    end
  end
  return inner + (operations[value.op].cost or 1)
end

---@param loop mf.compiler.Value
---@return integer? length a power of two; nil if the whole loop is no longer than a strip
return function(loop)
  local cost, length = math.max(cost_of(loop), 1), 1
  if loop.kind == "unrolled" then
    return cost * loop.trips > STRIP_COST and 1 or nil
  end
  local step = loop.op == "for" and select(3, ir.bounds(loop)).constant or 1
  while 2 * length * cost <= STRIP_COST and math.abs(step) <= MAX_STEP do
    length = 2 * length
  end
  return length
end
