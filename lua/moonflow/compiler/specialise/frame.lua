-- One inlined call: its variables along the path at hand, and the constructs that paths make where
-- they part and meet. evaluate.lua runs statements on it.

local Header = require "moonflow.compiler.specialise.header"
local Merge = require "moonflow.compiler.specialise.merge"
local ir = require "moonflow.compiler.ir"
local refuse = require "moonflow.compiler.refuse"
local values = require "moonflow.compiler.specialise.values"

local NIL = values.NIL
local MAX_ELSE = 32
local MAX_TRIALS = 64

---@class mf.compiler.Frame
---@field operators mf.compiler.Operators
---@field program mf.compiler.Program
---@field closure mf.compiler.Value
---@field flow? mf.compiler.Flow
---@field caller? mf.compiler.Frame
---@field instruction? mf.compiler.Instruction the one that runs
---@field site table what earlier runs of this call have found, by statement
---@field depth integer
---@field registers any by number, with the path's "heap" and a call's "results"; none once the
--- path has ended. One that an inner function may change holds an object with its `value`
---@field varargs? mf.compiler.Value
---@field arrivals table<mf.compiler.Label, table[]> the exits so far to each label that is open
---@field [string] any
local Frame = {}
Frame.__index = Frame

---@param operators mf.compiler.Operators
---@param closure mf.compiler.Value
---@param caller? mf.compiler.Frame
---@return mf.compiler.Frame
function Frame.new(operators, closure, caller)
  local sites, key = caller and caller.site or {}, caller and caller.instruction or Frame
  sites[key] = sites[key] or {}
  return setmetatable({ operators = operators, program = operators.program, closure = closure,
    caller = caller, depth = caller and caller.depth + 1 or 0, site = sites[key], arrivals = {},
    registers = { heap = caller and caller.registers.heap or {} } }, Frame)
end

local function fork(registers)
  local copy = values.copy(registers)
  copy.heap = values.copy(registers.heap)
  return copy
end

-- ---- Variables ----

--- The object that holds a local which inner functions may change.
---@param register integer
---@return mf.compiler.Value
function Frame:cell(register)
  local registers = self.registers
  registers[register] = registers[register] or values.new_object(registers.heap, {})
  return registers[register]
end

---@param register integer
---@return mf.compiler.Value
function Frame:read(register)
  local value = self.registers[register]
  if value and self.flow.shared[register] then
    return self.operators:raw_get(value, "value")
  end
  return value or NIL
end

---@param register integer
---@param value mf.compiler.Value
function Frame:write(register, value)
  if self.flow.shared[register] then
    return self.operators:raw_set(self:cell(register), "value", value)
  end
  self.registers[register] = value
end

local function live_registers(label)
  label.live_list = label.live_list or values.keys { label.live }
  return label.live_list
end

-- The values that this call cannot replace, but whose tables it may change.
function Frame:outer_values()
  local list, frame = {}, self
  while frame do
    list[#list + 1] = frame.closure
    list[#list + 1] = frame.varargs
    local instruction = frame ~= self and frame.instruction
    if instruction then
      instruction.kept = instruction.kept
        or values.keys { frame.flow:surviving(instruction), frame.flow.shared }
      for _, register in ipairs(instruction.kept) do
        list[#list + 1] = frame.registers[register]
      end
    end
    frame = frame.caller
  end
  return list
end

-- ---- Blocks and branches ----

--- Ends the path with a jump.
---@param label mf.compiler.Label
function Frame:exit(label)
  local exit = self.program:add { op = "exit" }
  table.insert(self.arrivals[label], { exit = exit, registers = self.registers })
  self.registers = nil
end

-- Returns the exits to `label` that `fill` makes, each with its registers.
function Frame:collect(label, fill)
  local outer, arrivals = self.arrivals[label], {}
  self.arrivals[label] = arrivals
  fill()
  self.arrivals[label] = outer
  return arrivals
end

local function move(region, first, to)
  for k = first, #region do
    ir.append(to, region[k])
    region[k] = nil
  end
  return to
end

-- The construct that holds all instructions after the first `start`, or at least all `arrivals`.
-- That is an `if` where one arm leaves, and the little that follows can go in the other.
function Frame:enclose(start, arrivals)
  local program, region, first = self.program, self.program.region, arrivals[1].exit
  if region[#region].op == "if" and first.id > region[#region].id then
    return region[#region]
  end
  for k = math.max(start + 1, #region - MAX_ELSE), #region do
    local choice = region[k]
    if choice.op == "if" and #choice.edges == 1 and #choice.phis == 0 then
      local arm = choice.edges[1].region
      local other = arm == choice.regions[1] and choice.regions[2]
        or arm == choice.regions[2] and choice.regions[1]
      if other == first.region then
        arm[#arm], choice.edges[1] = nil, nil
        move(region, k + 1, arm)
        return choice
      end
    end
  end
  local inner = move(region, start + 1, { closed = true })
  local block = program:construct { op = "block" }
  block.regions[1] = inner
  return block
end

function Frame:meet(construct, label, arrivals)
  local heaps = {}
  for k, arrival in ipairs(arrivals) do
    ir.link(arrival.exit, construct)
    heaps[k] = arrival.registers.heap
  end
  local merge = Merge.new(self.operators.captures, construct, heaps)
  local function merged(value_at)
    local list = {}
    for k, arrival in ipairs(arrivals) do
      list[k] = value_at(arrival.registers)
    end
    return merge:values(list)
  end
  self.registers = { heap = merge.heap }
  for _, register in ipairs(live_registers(label)) do
    local shared = self.flow and self.flow.shared[register]
    self.registers[register] = merged(function(registers)
      return registers[register] or shared and values.new_object(registers.heap, {}) or NIL
    end)
  end
  for _, value in ipairs(self:outer_values()) do
    merged(function()
      return value
    end)
  end
end

--- Runs `fill`, and goes on from where its exits to `label` meet.
---@param label mf.compiler.Label
---@param fill function
function Frame:block(label, fill)
  local region = self.program.region
  local start = #region
  local arrivals = self:collect(label, fill)
  self.registers = arrivals[1] and arrivals[1].registers
  if #arrivals == 1 and arrivals[1].exit == region[#region] then
    region[#region] = nil
  elseif #arrivals > 0 then
    self:meet(self:enclose(start, arrivals), label, arrivals)
  end
end

local function assume(registers, condition, outcome)
  registers.heap[condition] = outcome
  if condition.op == "not" then
    registers.heap[condition[1]] = not outcome
  end
  return registers
end

--- Calls `run` with each outcome that a condition may have. The path of `goes_on` is written after
--- the `if`, and the caller runs it if this returns true. Any other path must end.
---@param condition mf.compiler.Value
---@param goes_on? boolean
---@param run fun(outcome: boolean)
---@return boolean
function Frame:branch(condition, goes_on, run)
  local program, registers, known = self.program, self.registers, condition.constant
  if known == nil and condition.op == "phi" then
    known = registers.heap[condition]
  end
  if known ~= nil then
    if known ~= goes_on then
      run(known)
    end
    return known == goes_on
  end
  local choice = program:construct { op = "if", condition }
  for _, outcome in ipairs { true, false } do
    program:nest(choice, function()
      if outcome == goes_on then
        ir.link(program:add { op = "exit" }, choice)
      else
        self.registers = assume(fork(registers), condition, outcome)
        run(outcome)
      end
    end)
  end
  self.registers = goes_on ~= nil and assume(registers, condition, goes_on) or nil
  return goes_on ~= nil
end

--- Runs `fill` as a call's body, and returns the "results" with which it leaves for `ending`.
---@param ending mf.compiler.Label
---@param fill function
---@return mf.compiler.Value[]? results none if it never returns
function Frame:call_with(ending, fill)
  local caller, where = self.caller, self.program.where
  self.operators.frame = self
  self:block(ending, fill)
  self.operators.frame, self.program.where = caller, where
  if caller and self.registers then
    caller.registers.heap = self.registers.heap
  elseif caller then
    caller.registers = nil
  end
  return self.registers and self.registers.results
end

--- What `action` gives for the one of `keys` that a number equals. The last is not tested.
---@param number mf.compiler.Value
---@param keys any[]
---@param action fun(key: any): mf.compiler.Value?
---@return mf.compiler.Value
function Frame:choose(number, keys, action)
  local operators, ending = self.operators, { live = { results = true } }
  local frame = Frame.new(operators, NIL, self)
  local function run(key)
    local result = action(key)
    if frame.registers then
      frame.registers.results = { kind = "list", result }
      frame:exit(ending)
    end
  end
  local results = frame:call_with(ending, function()
    for k = 1, #keys - 1 do
      if not frame:branch(operators:apply("eq", number, self.program:constant(keys[k])), false,
        function()
          run(keys[k])
        end) then
        return
      end
    end
    run(keys[#keys])
  end)
  return results and results[1] or NIL
end

-- ---- Loops ----

--- Returns a function that undoes all that is added from now on.
---@return function
function Frame:checkpoint()
  local program, registers, open = self.program, fork(self.registers), values.copy(self.arrivals)
  local region, size, mark = program.region, #program.region, program.count
  return function()
    for k = #region, size + 1, -1 do
      region[k] = nil
    end
    for _, arrivals in pairs(open) do
      while arrivals[1] and arrivals[#arrivals].exit.id > mark do
        table.remove(arrivals)
      end
    end
    program.region, self.registers, self.arrivals = region, fork(registers), values.copy(open)
    self.operators.frame = self
  end
end

-- One trial of a loop; see header.lua.
function Frame:try_loop(statement, bounds, run, findings)
  local program, label, before = self.program, statement.label, self.registers
  local loop = program:construct { op = statement.op }
  local header = Header.new(self.operators.captures, loop, before.heap, self.site[statement],
    findings)
  local start, places = { heap = header.heap }, {}
  for _, register in ipairs(live_registers(label)) do
    start[register] = header:enter(before[register] or NIL, tostring(register))
    places[#places + 1] = { path = tostring(register), register = register, old = start[register] }
  end
  for k, value in ipairs(self:outer_values()) do
    places[#places + 1] = { path = "outer" .. k, old = header:enter(value, "outer" .. k),
      new = value }
  end
  self.registers = fork(start)
  if bounds then
    for _, bound in ipairs(bounds) do
      loop[#loop + 1] = bound
    end
    loop.counter = program:name { op = "counter", kind = "number", owner = loop }
    self:write(statement.counter, loop.counter)
  end
  loop.statement = statement
  program:nest(loop, function()
    for _, arrival in ipairs(self:collect(label, run)) do
      ir.link(arrival.exit, loop)
      for _, place in ipairs(places) do
        place.new = place.register and (arrival.registers[place.register] or NIL) or place.new
      end
      header:repeat_from(arrival.exit, arrival.registers.heap, places)
    end
  end)
  self.registers = bounds and start
  return header
end

--- Adds a `loop`, or a `for` with its `bounds`.
---@param statement table
---@param bounds? mf.compiler.Value[]
---@param run function runs its body
---@param can_unroll? boolean it should rather be unrolled than change the form of a variable
function Frame:loop(statement, bounds, run, can_unroll)
  local changes, findings = self.site[statement] or {}, {}
  self.site[statement] = changes
  for _, register in ipairs(live_registers(statement.label)) do
    if self.flow.shared[register] then
      self:cell(register)
    elseif statement.label.changes[register] and values.phi_kind(self:read(register)) then
      changes[tostring(register)] = true
    end
  end
  local undo = self:checkpoint()
  for _ = 1, MAX_TRIALS do
    local header = self:try_loop(statement, bounds, run, findings)
    if not header.stale then
      return
    elseif header.reshaped and can_unroll then
      refuse.unless_unrolled(header.loop)
    end
    undo()
  end
  refuse.for_want_of_constant(self.program.where, "a loop builds tables of no fixed form; use "
    .. "mf.array for a list or a stack")
end

return Frame
