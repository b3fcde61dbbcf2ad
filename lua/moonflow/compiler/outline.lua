-- The Outline stage. Every check is a branch, and a C++ compiler's time grows faster than the
-- square of the branches in one function. So a body with very many checks is cut into `outlined`
-- regions, which become functions that are not inlined. Their `exports` are used outside them.

local ir = require "moonflow.compiler.ir"

local MAX_INLINE_CHECKS = 256
local CHECKS_PER_REGION = 48

local STAYS = { stray = true, report = true, owned = true, exit = true, ["return"] = true }

local function count_checks(list)
  local count = 0
  ir.each(list, function(value)
    count = count + (value.site and 1 or 0)
  end)
  return count
end

local function may_move(value)
  return not STAYS[value.op] and value.kind ~= "shared"
    and not (value.regions and ir.escapes(value))
end

-- `homes` gets the outlined region of each value that is in one.
local function cut(program, region, homes)
  local values, stretch, checks = {}, {}, 0
  for k, value in ipairs(region) do
    values[k], region[k] = value, nil
  end
  local function flush()
    if checks >= CHECKS_PER_REGION then
      local outlined = program:add({ op = "outlined", regions = { stretch }, phis = {}, edges = {},
        exports = {} }, region)
      ir.each(stretch, function(value)
        homes[value] = outlined
      end)
    else
      for _, value in ipairs(stretch) do
        ir.append(region, value)
      end
    end
    stretch, checks = {}, 0
  end
  for _, value in ipairs(values) do
    local own = count_checks { value }
    if own <= CHECKS_PER_REGION and may_move(value) then
      ir.append(stretch, value)
      checks = checks + own
      if checks >= CHECKS_PER_REGION then
        flush()
      end
    else
      flush()
      ir.append(region, value)
      for _, inner in ipairs(own > CHECKS_PER_REGION and value.regions or {}) do
        cut(program, inner, homes)
      end
    end
  end
  flush()
end

---@param program mf.compiler.Program
---@return mf.compiler.Program
return function(program)
  if count_checks(program.body) <= MAX_INLINE_CHECKS then
    return program
  end
  local homes, exported = {}, {}
  cut(program, program.body, homes)
  ir.each(program.body, function(value)
    for _, operand in ipairs(value) do
      local home = homes[operand]
      if home and home ~= homes[value] and not exported[operand] then
        exported[operand] = true
        table.insert(home.exports, operand)
      end
    end
  end)
  return program
end
