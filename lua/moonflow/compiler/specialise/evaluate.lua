-- Runs a function's statements on symbolic values, which leaves the IR of one index. Calls are
-- inlined. A branch on a constant, such as a captured boolean, keeps only the arm that it takes.
-- A `for` is unrolled if its body needs the counter as a constant, as in `weights[k]`.

local ir = require "moonflow.compiler.ir"
local merge = require "moonflow.compiler.specialise.merge"
local refuse = require "moonflow.compiler.refuse"
local structure = require "moonflow.compiler.read.structure"

local NIL = merge.NIL
local MAX_CALL_DEPTH = 64
local MAX_UNROLLED = 512
local MAX_ELSE = 32

--- One inlined call.
---@class mf.compiler.Frame
---@field operators mf.compiler.Operators
---@field program mf.compiler.Program
---@field closure mf.compiler.Value
---@field caller? mf.compiler.Frame
---@field depth integer
---@field registers? table by number, or none once the path has ended; "results" are a call's
---@field arrivals table<mf.compiler.Label, table[]> the exits so far to each label that is open
---@field leave? fun(values: mf.compiler.Value[]) takes what the kernel itself returns
local Frame = {}
Frame.__index = Frame

local function copy(original)
  local result = {}
  for key, value in pairs(original) do
    result[key] = value
  end
  return result
end

-- In order, so that one function always gives the same source.
local function live_registers(label)
  if not label.live_list then
    label.live_list = {}
    for register in pairs(label.live) do
      table.insert(label.live_list, register)
    end
    table.sort(label.live_list)
  end
  return label.live_list
end

-- ---- Control ----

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

-- Runs `fill`, and goes on from where its exits to `label` meet.
function Frame:block(label, fill)
  local program, region = self.program, self.program.region
  local start = #region
  local arrivals = self:collect(label, fill)
  self.registers = arrivals[1] and arrivals[1].registers
  if #arrivals == 1 and arrivals[1].exit == region[#region] then
    region[#region] = nil
  elseif #arrivals > 0 then
    local construct = self:enclose(start, arrivals)
    for _, arrival in ipairs(arrivals) do
      ir.link(arrival.exit, construct)
    end
    self.registers = {}
    for _, register in ipairs(live_registers(label)) do
      local values = {}
      for k, arrival in ipairs(arrivals) do
        values[k] = arrival.registers[register] or NIL
      end
      self.registers[register] = merge.values(program, construct, values)
    end
  end
end

function Frame:repeat_loop(loop, before, label, arrival)
  ir.link(arrival.exit, loop)
  for _, register in ipairs(live_registers(label)) do
    local old, new = before[register] or NIL, arrival.registers[register] or NIL
    if old.owner == loop and merge.phi_kind(new) == old.kind then
      merge.feed(self.program, old, arrival.exit, new)
    elseif new ~= old and label.changes[register] then
      refuse.at(arrival.exit.where, "a loop changes a variable from %s to %s; only numbers and "
        .. "booleans may change", refuse.describe(old.may_be_nil and NIL or old),
        refuse.describe(new))
    end
  end
end

-- Adds a `loop`, or a `for` with its `bounds`.
function Frame:loop(statement, bounds)
  local program, label, before = self.program, statement.label, copy(self.registers)
  local loop = program:construct { op = statement.op }
  for _, register in ipairs(live_registers(label)) do
    local value = before[register] or NIL
    if label.changes[register] and merge.phi_kind(value) then
      before[register] = program:phi(loop, { kind = merge.phi_kind(value) })
      merge.feed(program, before[register], loop, value)
    end
  end
  self.registers = copy(before)
  if bounds then
    for _, bound in ipairs(bounds) do
      loop[#loop + 1] = bound
    end
    loop.counter = program:name { op = "counter", kind = "number", owner = loop }
    self.registers[statement.counter] = loop.counter
  end
  program:nest(loop, function()
    local arrivals = self:collect(label, function()
      self:run(statement.body)
    end)
    for _, arrival in ipairs(arrivals) do
      self:repeat_loop(loop, before, label, arrival)
    end
  end)
  self.registers = bounds and before
end

function Frame:unroll(statement, first, last, step)
  for counter = first, last, step do
    if self.registers then
      self.registers[statement.counter] = self.program:constant(counter, self.program.integer_type)
      self:block(statement.label, function()
        self:run(statement.body)
      end)
    end
  end
end

-- Returns a function that undoes all that is added from now on.
function Frame:checkpoint()
  local program, registers, open = self.program, copy(self.registers), copy(self.arrivals)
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
    program.region, self.registers, self.arrivals = region, registers, open
  end
end

-- A handler gets the frame, the statement and its operands, and returns the value that it writes.
local handlers = {}

function handlers.block(frame, statement)
  frame:block(statement.label, function()
    frame:run(statement.body)
  end)
end

function handlers.exit(frame, statement)
  local exit = frame.program:add { op = "exit" }
  table.insert(frame.arrivals[statement.label], { exit = exit, registers = frame.registers })
  frame.registers = nil
end

function handlers.loop(frame, statement)
  frame:loop(statement)
end

handlers["for"] = function(frame, statement, operands)
  local operators, bounds = frame.operators, {}
  for k, operand in ipairs(operands) do
    bounds[k] = operators:apply("bound", operators:number(operand, "a for loop"))
  end
  local undo = frame:checkpoint()
  local compiled, refusal = pcall(frame.loop, frame, statement, bounds)
  if compiled then
    return
  end
  local first, last, step
  if type(refusal) == "table" and refusal.needs_constant then
    first, last, step = operators.captures:freeze(bounds)
  end
  if not (first and step ~= 0 and (last - first) / step < MAX_UNROLLED) then
    error(refusal, 0)
  end
  undo()
  frame:unroll(statement, first, last, step)
end

function Frame:condition(branch)
  local test, operators = branch.test, self.operators
  local a = self:operand(test.reads[1])
  if test.op == "compare" then
    return operators:compare(test.test, a, self:operand(test.reads[2]))
  end
  return branch.selects and a.kind == "number" and self.program:constant(true) or operators:truth(a)
end

function handlers.branch(frame, branch)
  local program, condition, registers = frame.program, frame:condition(branch), frame.registers
  local arms = branch.test.jump_if and { "taken", "skipped" } or { "skipped", "taken" }
  if condition.op == "constant" then
    return frame:run(branch[arms[condition.constant and 1 or 2]])
  end
  local choice = program:construct { op = "if", condition }
  for _, arm in ipairs(arms) do
    program:nest(choice, function()
      if arm == branch.goes_on then
        ir.link(program:add { op = "exit" }, choice)
      else
        frame.registers = copy(registers)
        frame:run(branch[arm])
      end
    end)
  end
  if branch.goes_on then
    frame.registers = registers
    return frame:run(branch[branch.goes_on])
  end
end

-- ---- Values ----

function Frame:operand(operand)
  if type(operand) == "number" then
    return self.registers[operand] or NIL
  elseif type(operand.constant) == "string" then
    refuse.construct(self.program.where, "a string")
  elseif operand.cdata and not operand.cdata.type then
    refuse.construct(self.program.where, "a complex number")
  elseif operand.cdata then
    local bits = operand.cdata
    return self.program:leaf { op = "wide_constant", kind = "number", type = bits.type, bits = bits }
  end
  return operand.constant == nil and NIL or self.program:constant(operand.constant)
end

function handlers.nothing() end

function handlers.clear()
  return NIL
end

function handlers.refuse(_, instruction)
  refuse.construct(instruction.where, instruction.construct)
end

function handlers.move(_, _, operands)
  return operands[1]
end

for _, name in ipairs { "invert", "length", "index", "store" } do
  handlers[name] = function(frame, _, operands)
    return frame.operators[name](frame.operators, unpack(operands))
  end
end

function handlers.arithmetic(frame, instruction, operands)
  return frame.operators:arithmetic(instruction.operator, operands[1], operands[2])
end

function handlers.field(frame, instruction, operands)
  return frame.operators:field(operands[1], instruction.key)
end

function handlers.global(frame, instruction)
  return frame.operators.captures:global(frame.closure, instruction.key)
end

-- An inner function's parts are the locals that it uses. It has its maker's slot, for the globals.
function handlers.closure(frame, instruction, operands)
  local outer = frame.closure
  local origin = { outer = outer, sources = instruction.sources }
  return { kind = "function", prototype = instruction.prototype, slot = outer.slot, origin = origin,
    unpack(operands) }
end

function handlers.upvalue(frame, instruction)
  local closure, index = frame.closure, instruction.index
  while closure.origin do
    local source = closure.origin.sources[index]
    if not source.upvalue then
      return source.itself and closure or closure[source.part]
    end
    closure, index = closure.origin.outer, source.upvalue
  end
  return frame.operators.captures:upvalue(closure, index)
end

-- ---- Calls ----

function handlers.leave(frame, _, operands)
  if frame.leave then
    frame.leave(operands)
    frame.registers = nil
  else
    frame.registers.results = { kind = "list", unpack(operands) }
  end
end

local function identity(closure)
  return closure.origin or closure.slot.object
end

-- Returns the results, or nothing if the call never returns.
function Frame:enter(arguments)
  local caller, where = self.caller, self.program.where
  while caller do
    if identity(caller.closure) == identity(self.closure) then
      refuse.construct(where, "recursion")
    end
    caller = caller.caller
  end
  if self.depth > MAX_CALL_DEPTH then
    refuse.at(where, "calls nest over %d deep; recursion is not supported in a kernel",
      MAX_CALL_DEPTH)
  end
  local code = structure(self.closure.prototype)
  for k = 1, self.closure.prototype.parameter_count do
    self.registers[k - 1] = arguments[k]
  end
  self:block(code.ending, function()
    self:run(code.body)
  end)
  self.program.where = where
  return self.registers and self.registers.results
end

local function new_frame(operators, closure, caller)
  return setmetatable({ operators = operators, program = operators.program, closure = closure,
    caller = caller, depth = caller and caller.depth + 1 or 0, registers = {}, arrivals = {} }, Frame)
end

function Frame:call(operands)
  local callee = table.remove(operands, 1)
  if callee.kind == "builtin" then
    return self.operators:call(callee.builtin, operands)
  elseif callee.kind ~= "function" then
    refuse.at(self.program.where, "%s cannot be called", refuse.describe(callee))
  end
  return new_frame(self.operators, callee, self):enter(operands)
end

function handlers.call(frame, instruction, operands)
  local results = frame:call(operands)
  frame.registers.results = results
  for k, register in ipairs(instruction.writes) do
    frame.registers[register] = results and results[k] or NIL
  end
  frame.registers = results and frame.registers
end

function handlers.tail_call(frame, instruction, operands)
  local results = frame:call(operands)
  frame.registers = results and frame.registers
  if results then
    handlers.leave(frame, instruction, results)
  end
end

--- Runs statements until the path ends.
---@param statements table[]
function Frame:run(statements)
  for _, statement in ipairs(statements) do
    if not self.registers then
      return
    end
    local operands = {}
    if statement.where then
      self.program.where = statement.where
      self.program:spend()
    end
    for k, operand in ipairs(statement.reads or operands) do
      operands[k] = self:operand(operand)
    end
    for _, value in ipairs(statement.open and self.registers.results or {}) do
      operands[#operands + 1] = value
    end
    local result = handlers[statement.op](self, statement, operands)
    for _, register in ipairs(result and statement.writes or {}) do
      self.registers[register] = result
    end
  end
end

--- Adds a call of the kernel to the program. Each of its returns goes to `leave`.
---@param operators mf.compiler.Operators
---@param closure mf.compiler.Value
---@param arguments mf.compiler.Value[]
---@param leave fun(values: mf.compiler.Value[])
return function(operators, closure, arguments, leave)
  local frame = new_frame(operators, closure)
  frame.leave = leave
  frame:enter(arguments)
end
