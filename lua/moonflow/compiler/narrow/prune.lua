-- Drops the values that no effect needs, phis included. Then finds the data that is only updated,
-- and the captured numbers that are only used as f32.

local elements = require "moonflow.compiler.elements"
local ir = require "moonflow.compiler.ir"
local operations = require "moonflow.compiler.operations"

-- The atomics whose results a kernel may gather before it applies them.
local UPDATES = { atomic_add = true, atomic_min = true, atomic_max = true }

-- The values that something uses. An edge needs an operand only if its phi is used.
local function find_used(program)
  local used, pending = {}, {}
  local function use(list, first)
    for k = first, #list do
      pending[#pending + 1] = not used[list[k]] and list[k] or nil
      used[list[k]] = true
    end
  end
  ir.each(program.body, function(value)
    if operations[value.op].effect and value.op ~= "exit" then
      use(value, ir.repeats(value) and #value.phis + 1 or 1)
    end
  end)
  while #pending > 0 do
    use(ir.sources(table.remove(pending)), 1)
  end
  return used
end

local function drop_phis(construct, used)
  for k = #construct.phis, 1, -1 do
    if not used[construct.phis[k]] then
      table.remove(construct.phis, k)
      for _, edge in ipairs(construct.edges) do
        table.remove(edge, k)
      end
    end
  end
  for k, phi in ipairs(construct.phis) do
    phi.position = k
  end
end

local function sweep(list, used)
  local count = 0
  for k, value in ipairs(list) do
    list[k] = nil
    if used[value] or operations[value.op].effect then
      count = count + 1
      list[count] = value
    end
    if value.regions then
      drop_phis(value, used)
      for _, region in ipairs(value.regions) do
        sweep(region, used)
      end
    end
  end
end

local function find_updates(program, used)
  local updates = {}
  ir.each(program.body, function(value)
    local access = operations[value.op].access
    if access then
      local update = UPDATES[value.op] and not used[value] and not value.offset
        and not elements[value.element].read_as and value.op
      updates[value.slot] = (updates[value.slot] == nil or updates[value.slot] == update) and update
    end
  end)
  for slot, update in pairs(updates) do
    slot.use.update = update or nil
  end
end

-- The host rounds these once. A GPU converts slowly, and would spend a register on each.
local function pass_as_f32(program)
  local only_rounded = {}
  ir.each(program.body, function(value)
    for _, operand in ipairs(value) do
      if operand.op == "capture" and operand.type == "f64" then
        only_rounded[operand] = only_rounded[operand] ~= false and value.op == "cast"
          and value.type == "f32"
      end
    end
  end)
  for capture, only in pairs(only_rounded) do
    capture.type = only and "f32" or "f64"
  end
end

---@param program mf.compiler.Program
return function(program)
  local used = find_used(program)
  sweep(program.leaves, used)
  sweep(program.body, used)
  find_updates(program, used)
  pass_as_f32(program)
end
