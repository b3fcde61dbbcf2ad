-- Splits the body of a `for` into the three parts that threads can share out:
--
--   load    the loads that no earlier iteration affects, which a thread issues many at a time
--   apply   the rest that no earlier iteration affects, stores included
--   fold    what does depend on earlier iterations, such as the `s + t` of a sum
--
-- Run in this order, iteration by iteration, the parts do what the body did.

local ir = require "moonflow.compiler.ir"
local operations = require "moonflow.compiler.operations"

local split = {}

local function writes(value)
  return operations[value.op].access and operations[value.op].access ~= "load"
end

local function is_element(value)
  return operations[value.op].access and value.slot.use.element
end

-- The values that belong to the fold. An element lives in a register of its index's own thread, so
-- once the loop stores one, that thread makes all accesses to elements.
local function find_carried(loop)
  local carried = {}
  local stores_element = ir.holds_any(loop, function(value)
    return writes(value) and is_element(value)
  end)
  for _, phi in ipairs(loop.phis) do
    carried[phi] = true
  end
  local function visit(region)
    local found = false
    for _, value in ipairs(region) do
      local depends = stores_element and is_element(value)
      for _, operand in ipairs(value) do
        depends = depends or carried[operand]
      end
      for _, inner in ipairs(value.regions or {}) do
        depends = visit(inner) or depends
      end
      for _, phi in ipairs(depends and value.phis or {}) do
        carried[phi] = true
      end
      carried[value] = depends or nil
      found = found or depends
    end
    return found
  end
  visit(loop.regions[1])
  return carried, stores_element
end

local function may_run_early(value)
  return not operations[value.op].pinned and not operations[value.op].effect
end

-- Whether all that the fold has of a branch can be computed on either path, and then selected.
local function can_flatten(choice, carried, wholly)
  wholly = wholly or carried[choice[1]]
  for _, region in ipairs(choice.regions) do
    if region[#region].target ~= choice then
      return false
    end
    for k = 1, #region - 1 do
      local value = region[k]
      if value.op == "if" and (wholly or carried[value]) then
        if not can_flatten(value, carried, wholly) then
          return false
        end
      elseif (wholly or carried[value]) and not may_run_early(value) then
        return false
      end
    end
  end
  return true
end

-- Whether no two iterations reach one element that either writes, atomics apart.
local function iterations_are_apart(loop, inside)
  local first_of, written = {}, {}
  ir.each(loop.regions[1], function(value)
    if writes(value) and not is_element(value) then
      written[value.slot] = true
    end
  end)
  return not ir.holds_any(loop, function(value)
    if not operations[value.op].access or not written[value.slot] or value.slot.use.update then
      return false
    end
    local first, moves = first_of[value.slot] or value, false
    first_of[value.slot] = first
    for k = 1, #value.extents do
      local index = value[k]
      local offset = index.op == "add" and (index[1] == loop.counter and index[2]
        or index[2] == loop.counter and index[1])
      moves = moves or index == loop.counter or offset and not inside[offset]
      if index ~= first[k] then
        return true
      end
    end
    return not moves
  end)
end

--- Whether a loop can be split, and its iterations run at once.
---@param loop mf.compiler.Value
---@return boolean
function split.is_possible(loop)
  local body, inside = loop.regions[1], {}
  if not loop.regular or #loop.edges ~= 2 or body[#body].target ~= loop then
    return false
  end
  local carried, stores_element = find_carried(loop)
  local has_stored = false
  for k = 1, #body - 1 do
    local value = body[k]
    local folds = may_run_early(value) or is_element(value)
      or value.op == "if" and can_flatten(value, carried)
    -- The fold's stores come last. Two names may be one datum, so nothing may pass them.
    local passes = not carried[value] and stores_element and ir.holds_any(value, function(inner)
      return writes(inner) or has_stored and operations[inner.op].access
    end)
    if carried[value] and not folds or passes or stores_element and value.regions and carried[value]
      or value.regions and ir.escapes(value) then
      return false
    end
    has_stored = has_stored or carried[value] and writes(value)
  end
  return not ir.holds_any(loop, function(value)
    inside[value] = true
    return value.op == "check" or value.op == "report" or value.op == "count_iterations"
      or operations[value.op].private
  end) and iterations_are_apart(loop, inside)
end

---@class mf.compiler.Splitter
---@field program mf.compiler.Program
---@field carried table<mf.compiler.Value, boolean>
---@field fold mf.compiler.Value[]
local Splitter = {}
Splitter.__index = Splitter

-- Turns a phi into a choice. `if x > most then most = x end` becomes a maximum.
local function become_select(phi, condition, yes, no)
  phi.op, phi.owner, phi.position = "select", nil, nil
  phi[1], phi[2], phi[3] = condition, yes, no
  local left = condition.op == "lt" and (condition[1].op == "compared" and condition[1][1]
    or condition[1])
  if left == yes and condition[2] == no or left == no and condition[2] == yes then
    phi.op, phi[1], phi[2], phi[3] = left == yes and "min" or "max", yes, no, nil
  end
end

-- What `value` of one arm is called after the branch; 0 if the other arm ran.
function Splitter:export(choice, arm, value)
  if (value.owner or value).region ~= choice.regions[arm] or self.carried[value] then
    return value
  end
  local phi = self.program:phi(choice, { type = value.type })
  local zero = self.program:constant(value.type ~= "bool" and 0, value.type)
  zero.uniform = true
  for k, region in ipairs(choice.regions) do
    region[#region][phi.position] = k == arm and value or zero
  end
  return phi
end

-- Moves a branch's carried values to the fold, and leaves the others in it, or else in `terms`.
function Splitter:flatten(choice, terms)
  local wholly, phis, given, users = self.carried[choice[1]], choice.phis, {}, {}
  choice.phis = {}
  for arm, region in ipairs(choice.regions) do
    local exit = region[#region]
    given[arm] = { unpack(exit) }
    for k = #exit, 1, -1 do
      exit[k] = nil
    end
  end
  for arm, region in ipairs(choice.regions) do
    local exit, values, start = table.remove(region), {}, #self.fold
    for k, value in ipairs(region) do
      values[k], region[k] = value, nil
    end
    self:distribute(values, wholly and terms or region)
    ir.append(region, exit)
    users[arm] = { given[arm], unpack(self.fold, start + 1) }
  end
  for arm = 1, 2 do
    for _, user in ipairs(users[arm]) do
      for k, operand in ipairs(user) do
        user[k] = self:export(choice, arm, operand)
      end
    end
  end
  self.carried[choice] = nil
  if not wholly then
    ir.append(terms, choice)
  end
  for k, phi in ipairs(phis) do
    become_select(phi, choice[1], given[1][k], given[2][k])
    ir.append(self.fold, phi)
  end
end

function Splitter:distribute(values, terms)
  for _, value in ipairs(values) do
    if value.op == "if" and self.carried[value] then
      self:flatten(value, terms)
    else
      ir.append(self.carried[value] and self.fold or terms, value)
    end
  end
end

-- The fold's operands that come from the terms, as a set.
local function passed_to(fold, terms)
  local passed = {}
  for _, value in ipairs(fold) do
    for _, operand in ipairs(value) do
      passed[operand] = (operand.owner or operand).region == terms or nil
    end
  end
  return passed
end

-- A term that is one step from others, such as `x * x` beside `x`, is cheaper to compute again than
-- to pass through shared memory. Returns the fold with its own copies of those.
local function recompute(program, fold, terms)
  local passed, copies, result = passed_to(fold, terms), {}, {}
  local function is_near(value, depth)
    local near = may_run_early(value) and #value > 0 and (operations[value.op].cost or 1) <= 1
    for _, operand in ipairs(value) do
      near = near
        and (operand.uniform or passed[operand] or depth > 0 and is_near(operand, depth - 1))
    end
    return near and value.region == terms
  end
  local function copy(value)
    if not copies[value] and is_near(value, 1) then
      local twin = { op = value.op, type = value.type, variant = value.variant }
      for k, operand in ipairs(value) do
        twin[k] = copy(operand)
      end
      copies[value] = program:add(twin, result)
    end
    return copies[value] or value
  end
  for _, value in ipairs(fold) do
    for k, operand in ipairs(value) do
      value[k] = copy(operand)
    end
    ir.append(result, value)
  end
  return result
end

-- The loads ahead of the first store, and what they need.
local function separate_loads(terms)
  local needed, load, apply, count = {}, {}, {}, 0
  while terms[count + 1] and not ir.holds_any(terms[count + 1], writes) do
    count = count + 1
  end
  for k = count, 1, -1 do
    needed[terms[k]] = ir.holds_any(terms[k], function(value)
      return needed[value] or operations[value.op].access or value.op == "probe"
    end)
    ir.each(needed[terms[k]] and { terms[k] } or {}, function(value)
      for _, operand in ipairs(value) do
        needed[operand] = true
      end
    end)
  end
  for k, value in ipairs(terms) do
    ir.append(k <= count and needed[value] and load or apply, value)
  end
  return load, apply
end

--- Gives the loop three regions, each of which sees the values of those before it.
---@param program mf.compiler.Program
---@param loop mf.compiler.Value
---@return table<mf.compiler.Value, boolean> carried the values that depend on earlier iterations
function split.apply(program, loop)
  local body, terms = loop.regions[1], {}
  local splitter = setmetatable({ program = program, carried = find_carried(loop), fold = {} },
    Splitter)
  local exit = table.remove(body)
  splitter:distribute(body, terms)
  ir.append(splitter.fold, exit)
  local fold = recompute(program, splitter.fold, terms)
  local load, apply = separate_loads(terms)
  loop.regions = { load, apply, fold }
  return splitter.carried
end

return split
