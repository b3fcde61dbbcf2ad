-- Which way memory runs: whether an access moves to a neighbouring element when a counter or an
-- index steps. Threads of a warp should differ in a variable that does.

local ir = require "moonflow.compiler.ir"
local operations = require "moonflow.compiler.operations"

local strides = {}

local STILL, NEAR, FAR = 0, 1, 2
strides.STILL, strides.NEAR, strides.FAR = STILL, NEAR, FAR

-- A factor up to this still uses most of the memory that a warp fetches.
local SMALL_FACTOR = 4

local KEEPS_NEIGHBOURS = { cast = true, add = true, sub = true, neg = true, wrap = true,
  floor_mod = true, min = true, max = true, clamp = true }

--- Finds how far each value of a program moves when `variable` steps.
---@param program mf.compiler.Program
---@param variable? mf.compiler.Value
---@return fun(access: mf.compiler.Value): integer movement STILL, NEAR or FAR
function strides.along(program, variable)
  local moves = { [variable or program] = NEAR }
  local function of(value)
    return moves[value] or STILL
  end
  ir.each(program.body, function(value)
    local most = STILL
    for _, source in ipairs(value.op == "counter" and { (ir.bounds(value.owner)) }
      or ir.sources(value)) do
      most = math.max(most, of(source))
    end
    local factor = value.op == "mul" and (value[1].constant or value[2].constant)
    local keeps = KEEPS_NEIGHBOURS[value.op] or value.owner
      or factor and math.abs(factor) <= SMALL_FACTOR
    local own = variable and variable.op == "index" and operations[value.op].access
      and value.slot.use.element
    moves[value] = moves[value] or (own or most == NEAR and not keeps) and FAR or most
  end)
  return function(access)
    local last = #access.extents
    while last > 1 and access[last].constant do
      last = last - 1
    end
    for dimension = 1, last - 1 do
      if of(access[dimension]) ~= STILL then
        return FAR
      end
    end
    return of(access[last])
  end
end

--- Calls `visit` on each access to an array in a list of instructions.
---@param list mf.compiler.Value[]
---@param visit fun(access: mf.compiler.Value)
function strides.each_access(list, visit)
  ir.each(list, function(value)
    if operations[value.op].access and not value.slot.use.element then
      visit(value)
    end
  end)
end

return strides
