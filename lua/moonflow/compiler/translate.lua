-- Runs a function's instructions on symbolic values to build the graph. Calls are inlined, and a
-- branch on a constant, such as a captured boolean, keeps only the arm that it takes.

local Graph = require "moonflow.compiler.graph"
local analyse_flow = require "moonflow.compiler.flow"
local refuse = require "moonflow.compiler.refuse"

local NIL = Graph.NIL
local MAX_CALL_DEPTH = 64
local LAST_REGISTER = 255

--- One inlined call.
---@class mf.compiler.Frame
---@field operations mf.compiler.Operations
---@field graph mf.compiler.Graph
---@field closure mf.compiler.Value
---@field caller? mf.compiler.Frame
---@field depth integer
---@field flow mf.compiler.Flow
---@field registers table by number; `open` holds the results of the latest call
---@field arrivals table<mf.compiler.Run, table[]> the blocks and registers that reach each run
---@field headers table<mf.compiler.Run, table> the block and registers of each loop entered
---@field returns table[] the block and values of each return
local Frame = {}
Frame.__index = Frame

local function is_logical(value)
  return value.kind == "boolean" or value.kind == "nil"
end

local function alternatives(a, b)
  if a.kind == "mixed" or b.kind == "mixed" then
    return a.kind == "mixed" and a.name or b.name
  end
  return string.format("%s or %s, depending on the path", refuse.describe(a), refuse.describe(b))
end

-- A phi takes nil for false, and remembers that it did.
local function extend_phi(graph, phi, value)
  phi.may_be_nil = phi.may_be_nil or value.may_be_nil or value.kind == "nil"
  phi[#phi + 1] = value.kind == "nil" and graph:constant(false) or value
end

-- The one value that stands for `values`, which come from the current block's predecessors.
local function merge(graph, values)
  local first, differ = values[1], false
  for _, value in ipairs(values) do
    if value ~= first and (value.kind ~= "nil" or first.kind ~= "nil") then
      local numbers = value.kind == "number" and first.kind == "number"
      if not numbers and not (is_logical(value) and is_logical(first)) then
        return { kind = "mixed", name = alternatives(first, value) }
      end
      differ = true
    end
  end
  if not differ then
    return first
  end
  local phi = graph:phi { kind = is_logical(first) and "boolean" or "number" }
  for _, value in ipairs(values) do
    extend_phi(graph, phi, value)
  end
  return phi
end

-- Continues where `arrivals` meet, and returns the merged values that they have under `keys`.
local function meet(graph, arrivals, keys)
  graph.current = arrivals[1].block
  if #arrivals > 1 then
    local blocks = {}
    for k, arrival in ipairs(arrivals) do
      blocks[k] = arrival.block
    end
    graph:join(blocks)
  end
  local merged = { open = arrivals[1].values.open }
  for _, key in ipairs(keys) do
    local values = {}
    for k, arrival in ipairs(arrivals) do
      values[k] = arrival.values[key] or NIL
    end
    merged[key] = merge(graph, values)
  end
  return merged
end

-- In order, so that one function always gives the same source.
local function live_registers(run)
  if not run.live_list then
    run.live_list = {}
    for register = 0, LAST_REGISTER do
      run.live_list[#run.live_list + 1] = run.live[register] and register or nil
    end
  end
  return run.live_list
end

local function copy(registers)
  local result = {}
  for key, value in pairs(registers) do
    result[key] = value
  end
  return result
end

function Frame:prepare_counter(instruction)
  for _, register in ipairs(instruction.reads) do
    local bound = self.operations:number(self.registers[register], "a for loop")
    self.registers[register] = bound.constant and bound or self.graph:add { op = "bound", bound }
  end
end

function Frame:enter_loop(run)
  local graph, registers = self.graph, self.registers
  local first = self.flow.instructions[run.first]
  -- The test of a `for` whose body always breaks is no header, and gets no phi from here.
  if first.op == "for_test" then
    self:prepare_counter(first)
  end
  graph:join { graph.current }
  graph.current.loop = { where = graph.where, single_exit = run.loop.single_exit }
  for _, register in ipairs(live_registers(run)) do
    local value = registers[register]
    if run.loop.changes[register] and (value.kind == "number" or is_logical(value)) then
      registers[register] = graph:phi { kind = is_logical(value) and "boolean" or "number" }
      extend_phi(graph, registers[register], value)
    end
  end
  if first.op == "for_test" then
    local counter = registers[first.reads[1]]
    counter.limit = registers[first.reads[2]]
    counter.step = registers[first.reads[3]]
    graph.current.loop.counter = counter
  end
  self.headers[run] = { block = graph.current, values = copy(registers) }
end

function Frame:repeat_loop(run, block, registers)
  local header = self.headers[run]
  for _, register in ipairs(live_registers(run)) do
    local before, after = header.values[register], registers[register] or NIL
    local is_phi = before.op == "phi" and before.block == header.block
    if is_phi and (after.kind == before.kind or is_logical(after) and is_logical(before)) then
      extend_phi(self.graph, before, after)
    elseif after ~= before then
      before = before.may_be_nil and NIL or before
      refuse.at(self.graph.where, "a loop changes a variable from %s to %s; only numbers and "
        .. "booleans may change", refuse.describe(before), refuse.describe(after))
    end
  end
  self.graph:jump(block, header.block)
end

function Frame:go(pc, block, registers)
  local run = self.flow.run_at[pc]
  if self.headers[run] then
    self:repeat_loop(run, block, registers)
  else
    self.arrivals[run] = self.arrivals[run] or {}
    table.insert(self.arrivals[run], { block = block, values = registers })
  end
end

-- Takes the instruction's jump if `condition` is `jump_if`, and else falls through.
function Frame:branch(instruction, condition, jump_if)
  local jumping = copy(self.registers)
  if instruction.copy then
    jumping[instruction.copy] = self.registers[instruction.reads[1]]
  end
  local taken, fallen
  if condition.op ~= "constant" then
    local yes, no = self.graph:branch(condition)
    taken, fallen = jump_if and yes or no, jump_if and no or yes
  elseif condition.constant == jump_if then
    taken = self.graph.current
  else
    fallen = self.graph.current
  end
  if fallen then
    self:go(instruction.next, fallen, self.registers)
  end
  if taken then
    self:go(instruction.target, taken, jumping)
  end
end

function Frame:operand(operand)
  if type(operand) == "number" then
    return self.registers[operand] or NIL
  elseif type(operand.constant) == "string" then
    refuse.construct(self.graph.where, "a string")
  elseif operand.cdata and not operand.cdata.type then
    refuse.construct(self.graph.where, "a complex number")
  elseif operand.cdata then
    return self.graph:leaf { op = "wide_constant", type = operand.cdata.type, bits = operand.cdata }
  end
  return operand.constant == nil and NIL or self.graph:constant(operand.constant)
end

-- A handler gets the frame, the instruction and its operands, and returns the value that it writes.
-- One that ends the path sets `frame.ended`.
local handlers = {}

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
    return frame.operations[name](frame.operations, unpack(operands))
  end
end

function handlers.negate(frame, _, operands)
  return frame.operations:arithmetic("neg", operands[1])
end

function handlers.arithmetic(frame, instruction, operands)
  return frame.operations:arithmetic(instruction.operator, operands[1], operands[2])
end

function handlers.field(frame, instruction, operands)
  return frame.operations:field(operands[1], instruction.key)
end

function handlers.upvalue(frame, instruction)
  return frame.operations.captures:upvalue(frame.closure, instruction.index)
end

function handlers.global(frame, instruction)
  return frame.operations.captures:global(frame.closure, instruction.key)
end

-- An inner function has its parent's slot, for the globals, and fetches upvalues on first use.
function handlers.closure(frame, instruction)
  local outer, registers = frame.closure, copy(frame.registers)
  local closure = { kind = "function", prototype = instruction.prototype, slot = outer.slot }
  registers[instruction.writes[1]] = closure
  closure.upvalues = {}
  for k, source in pairs(instruction.sources) do
    closure.upvalues[k] = function()
      if source.upvalue then
        return frame.operations.captures:upvalue(outer, source.upvalue)
      end
      return registers[source.register] or NIL
    end
  end
  return closure
end

function handlers.compare(frame, instruction, operands)
  local condition = frame.operations:compare(instruction.test, operands[1], operands[2])
  frame:branch(instruction, condition, instruction.jump_if)
  frame.ended = true
end

-- Whether a test is the `or` of `c and a or b`, which selects `a` and does not ask about it. Such a
-- test copies its operand, or jumps over the other alternatives, which end in the same register.
local function selects(frame, instruction)
  local instructions, register = frame.flow.instructions, instruction.reads[1]
  if not instruction.jump_if or instruction.copy or instruction.target < instruction.next then
    return instruction.jump_if and instruction.copy ~= nil
  end
  local last = instructions[instruction.target - 1]
  -- The `b` of `v = c and a or v` has no code, so the jump of the alternative before it is last.
  if last.target == instruction.target then
    last = instructions[instruction.target - 2]
  end
  return (last.copy or last.op == "test" and last.reads[1] or last.writes[1]) == register
end

function handlers.test(frame, instruction, operands)
  local selected = operands[1].kind == "number" and selects(frame, instruction)
  local condition = selected and frame.graph:constant(true) or frame.operations:truth(operands[1])
  frame:branch(instruction, condition, instruction.jump_if)
  frame.ended = true
end

function handlers.for_test(frame, instruction, operands)
  for _, operand in ipairs(operands) do
    frame.operations:number(operand, "a for loop")
  end
  local counter = operands[1]
  if not frame.headers[frame.run] or frame.flow.instructions[frame.run.first] ~= instruction then
    frame:prepare_counter(instruction)
    for k, register in ipairs(instruction.reads) do
      operands[k] = frame.registers[register]
    end
    counter = frame.graph:add { op = "tonumber", operands[1] }
  end
  frame.registers[instruction.writes[1]] = counter
  local within = { op = "within", kind = "boolean", counter, operands[2], operands[3] }
  frame:branch(instruction, frame.graph:add(within), false)
  frame.ended = true
end

function handlers.for_step(frame, _, operands)
  return frame.graph:add { op = "step", operands[1], operands[2] }
end

function handlers.leave(frame, _, operands)
  local arrival = { block = frame.graph.current, values = operands, where = frame.graph.where }
  table.insert(frame.returns, arrival)
  frame.ended = true
end

local translate

-- Returns the results, or nothing if the call never returns.
function Frame:call(operands)
  local callee = table.remove(operands, 1)
  if callee.kind == "builtin" then
    return self.operations:call(callee.builtin, operands)
  elseif callee.kind ~= "function" then
    refuse.at(self.graph.where, "%s cannot be called", refuse.describe(callee))
  end
  local where = self.graph.where
  local returns = translate(self.operations, callee, operands, self)
  self.graph.where = where
  local keys = {}
  for _, arrival in ipairs(returns) do
    for k = #keys + 1, #arrival.values do
      keys[k] = k
    end
  end
  return returns[1] and meet(self.graph, returns, keys)
end

function handlers.call(frame, instruction, operands)
  local results = frame:call(operands)
  frame.ended = not results
  frame.registers.open = results
  for k, register in ipairs(instruction.writes) do
    frame.registers[register] = results and results[k] or NIL
  end
end

function handlers.tail_call(frame, instruction, operands)
  local results = frame:call(operands)
  if results then
    handlers.leave(frame, instruction, results)
  end
  frame.ended = true
end

function Frame:execute(instruction)
  self.graph.where = instruction.where
  self.graph:spend()
  local operands = {}
  for k, operand in ipairs(instruction.reads) do
    operands[k] = self:operand(operand)
  end
  for _, value in ipairs(instruction.open and self.registers.open or {}) do
    operands[#operands + 1] = value
  end
  local result = handlers[instruction.op](self, instruction, operands)
  for _, register in ipairs(result and instruction.writes or {}) do
    self.registers[register] = result
  end
end

function Frame:translate_run(run)
  local instructions = self.flow.instructions
  self.graph.where = instructions[run.first].where
  self.registers = meet(self.graph, self.arrivals[run], live_registers(run))
  self.run = run
  self.ended = false
  if run.loop then
    self:enter_loop(run)
  end
  for pc = run.first, run.last do
    self:execute(instructions[pc])
    if self.ended then
      return
    end
  end
  local final = instructions[run.last]
  self:go(final.target or final.next, self.graph.current, self.registers)
end

local function identity(closure)
  return closure.upvalues and closure or closure.slot.object
end

local function check_nesting(frame)
  local caller = frame.caller
  while caller do
    if identity(caller.closure) == identity(frame.closure) then
      refuse.construct(frame.graph.where, "recursion")
    end
    caller = caller.caller
  end
  if frame.depth > MAX_CALL_DEPTH then
    refuse.at(frame.graph.where, "calls nest over %d deep; recursion is not supported in a kernel",
      MAX_CALL_DEPTH)
  end
end

--- Adds a call of `closure` to the graph, from its current block.
---@param operations mf.compiler.Operations
---@param closure mf.compiler.Value
---@param arguments mf.compiler.Value[]
---@param caller? mf.compiler.Frame
---@return { block: mf.compiler.Block, values: mf.compiler.Value[], where: string }[] returns
function translate(operations, closure, arguments, caller)
  local prototype, graph = closure.prototype, operations.graph
  local frame = setmetatable({
    operations = operations,
    graph = graph,
    closure = closure,
    caller = caller,
    depth = caller and caller.depth + 1 or 0,
    arrivals = {},
    headers = {},
    returns = {},
  }, Frame)
  check_nesting(frame)
  prototype.flow = prototype.flow or analyse_flow(prototype)
  frame.flow = prototype.flow
  local registers = {}
  for k = 1, prototype.parameter_count do
    registers[k - 1] = arguments[k]
  end
  frame:go(1, graph.current, registers)
  for _, run in ipairs(frame.flow.runs) do
    if frame.arrivals[run] then
      frame:translate_run(run)
    end
  end
  return frame.returns
end

return translate
