-- Runs a function's statements on symbolic values, which leaves the IR of one index. Calls are
-- inlined. A branch on a constant, such as a captured boolean, keeps only the arm that it takes.
-- A `for` is unrolled if its body needs the counter as a constant, as in `weights[k]`.

local Frame = require "moonflow.compiler.specialise.frame"
local refuse = require "moonflow.compiler.refuse"
local structure = require "moonflow.compiler.read.structure"
local values = require "moonflow.compiler.specialise.values"

local NIL = values.NIL
local MAX_CALL_DEPTH = 64
local MAX_UNROLLED = 512

-- A handler gets the frame, the statement and its operands, and returns the value that it writes.
local handlers = {}

local function operand_of(frame, operand)
  local program = frame.program
  if type(operand) == "number" then
    return frame:read(operand)
  elseif operand.cdata and not operand.cdata.type then
    refuse.at(program.where, "a complex number of the FFI's is not supported in a kernel; use "
      .. "mf.complex128")
  elseif operand.cdata then
    local bits = operand.cdata
    return program:leaf { op = "wide_constant", kind = "number", type = bits.type, bits = bits }
  end
  return values.of(program, operand.constant)
end

local function locate(frame, statement)
  frame.instruction = statement.pc and statement or nil
  if statement.where then
    frame.program.where = frame.hidden and frame.called_at or statement.where
    frame.program:spend()
  end
end

-- Runs statements until the path ends.
local function run(frame, statements)
  for _, statement in ipairs(statements) do
    if not frame.registers then
      return
    end
    local operands = {}
    locate(frame, statement)
    for k, operand in ipairs(statement.reads or operands) do
      operands[k] = operand_of(frame, operand)
    end
    for _, value in ipairs(statement.open and frame.registers.results or {}) do
      operands[#operands + 1] = value
    end
    local result = handlers[statement.op](frame, statement, operands)
    for _, register in ipairs(frame.registers and result and statement.writes or {}) do
      frame:write(register, result)
    end
  end
end

local function body_of(frame, statement)
  return function()
    run(frame, statement.body)
  end
end

-- ---- Control ----

function handlers.block(frame, statement)
  frame:block(statement.label, body_of(frame, statement))
end

function handlers.exit(frame, statement)
  frame:exit(statement.label)
end

-- Adds a loop. If only unrolling it can help, adds nothing and returns the refusal.
local function try_loop(frame, statement, bounds, can_unroll)
  local undo, mark = frame:checkpoint(), frame.program.count
  local compiled, refusal = pcall(frame.loop, frame, statement, bounds, body_of(frame, statement),
    can_unroll)
  if compiled then
    return nil
  end
  local loop = type(refusal) == "table" and refusal.loop
  if not (loop and loop.statement == statement and loop.id > mark or refusal.needs_constant) then
    error(refusal, 0)
  end
  undo()
  return refusal
end

function handlers.loop(frame, statement)
  if not statement.iterates then
    return frame:loop(statement, nil, body_of(frame, statement))
  end
  local refusal = try_loop(frame, statement)
  for _ = 0, refusal and MAX_UNROLLED or -1 do
    if frame.registers then
      frame:block(statement.label, body_of(frame, statement))
    end
  end
  if frame.registers then
    error(refusal, 0)
  end
end

handlers["for"] = function(frame, statement, operands)
  local operators, program, bounds = frame.operators, frame.program, {}
  for k, operand in ipairs(operands) do
    bounds[k] = operators:apply("bound", operators:number(operand, "a for loop"))
  end
  local _, slots = operators.captures:peek(bounds)
  local refusal = try_loop(frame, statement, bounds, operators:is_short(bounds) and not next(slots))
  if not refusal then
    return
  end
  local first, last, step = unpack(operators.captures:freeze(bounds) or {})
  if not (first and step ~= 0 and (last - first) / step < MAX_UNROLLED) then
    error(refusal, 0)
  end
  for counter = first, last, step do
    if frame.registers then
      frame:write(statement.counter, program:integer(counter))
      frame:block(statement.label, body_of(frame, statement))
    end
  end
end

local function condition_of(frame, branch)
  local test, operators = branch.test, frame.operators
  local a = operand_of(frame, test.reads[1])
  frame.instruction = test
  if test.op == "compare" then
    return operators:compare(test.test, a, operand_of(frame, test.reads[2]))
  end
  return operators:truth(a, branch.selects)
end

function handlers.branch(frame, branch)
  local condition, jump_if = condition_of(frame, branch), branch.test.jump_if
  local goes_on = branch.goes_on and (branch.goes_on == "taken") == jump_if
  if frame.registers and frame:branch(condition, goes_on, function(outcome)
    run(frame, outcome == jump_if and branch.taken or branch.skipped)
  end) then
    return run(frame, branch[branch.goes_on])
  end
end

-- ---- Values ----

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

for _, name in ipairs { "invert", "length", "index", "store", "concatenate" } do
  handlers[name] = function(frame, _, operands)
    return frame.operators[name](frame.operators, unpack(operands))
  end
end

function handlers.arithmetic(frame, instruction, operands)
  return frame.operators:arithmetic(instruction.operator, operands[1], operands[2])
end

function handlers.global(frame, instruction)
  return frame.operators.captures:global(frame.closure, instruction.key)
end

function handlers.table(frame, instruction)
  local fields = {}
  for _, key in ipairs(values.keys { instruction.template }) do
    fields[key] = values.of(frame.program, instruction.template[key])
  end
  return values.new_object(frame.registers.heap, fields)
end

function handlers.append(frame, instruction, operands)
  for k = 2, #operands do
    frame.operators:raw_set(operands[1], instruction.first + k - 2, operands[k])
  end
end

-- ---- Inner functions ----

-- Where a closure has an upvalue: a value, which is a cell if it is `shared`, or else the `index`
-- of an upvalue of the captured function that made it.
local function find_upvalue(closure, index)
  local source = closure.origin and closure.origin.sources[index] or { index = index }
  return source.itself and closure or closure[source.part], source
end

-- An inner function's parts are the locals that it uses. It has its maker's slot, for the globals.
function handlers.closure(frame, instruction, operands)
  local outer, sources = frame.closure, {}
  local closure = { kind = "function", prototype = instruction.prototype, slot = outer.slot,
    origin = { root = outer.origin and outer.origin.root or outer, sources = sources } }
  for k = 0, instruction.sources[0] and #instruction.sources or -1 do
    local source = instruction.sources[k]
    local part = source.shared and frame:cell(source.shared) or operands[source.operand]
    if source.upvalue then
      part, source = find_upvalue(outer, source.upvalue)
    end
    closure[#closure + 1] = part
    sources[k] = part and { part = #closure, shared = source.shared } or source
  end
  return closure
end

function handlers.upvalue(frame, instruction)
  local closure = frame.closure
  local part, source = find_upvalue(closure, instruction.index)
  if source.shared then
    return frame.operators:raw_get(part, "value")
  end
  return part
    or frame.operators.captures:upvalue(closure.origin and closure.origin.root or closure,
    source.index)
end

function handlers.set_upvalue(frame, instruction, operands)
  local cell, source = find_upvalue(frame.closure, instruction.index)
  if not source.shared then
    refuse.at(frame.program.where, "assigning to an upvalue (%s) is not supported in a kernel; "
      .. "store to data, or use ctx:reduce",
      frame.closure.prototype.upvalue_names[instruction.index] or "?")
  end
  frame.operators:raw_set(cell, "value", operands[1])
end

-- The inner functions keep the cells that they have, and the registers get others.
function handlers.close(frame, instruction)
  for register in pairs(frame.flow.shared) do
    if register >= instruction.first then
      local value = frame:read(register)
      frame.registers[register] = nil
      frame:write(register, value)
    end
  end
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

local function receive(frame, instruction, results)
  if frame.registers then
    frame.registers.results = results
    for k, register in ipairs(instruction.writes) do
      frame:write(register, results[k] or NIL)
    end
  end
end

function handlers.varargs(frame, instruction)
  receive(frame, instruction, frame.varargs)
end

function handlers.call(frame, instruction, operands)
  receive(frame, instruction, frame.operators:call(unpack(operands)))
end

function handlers.tail_call(frame, instruction, operands)
  local results = frame.operators:call(unpack(operands))
  if frame.registers then
    handlers.leave(frame, instruction, results)
  end
end

-- A function may call itself where constants end that, as a metamethod does for a matrix's rows.
local function check_depth(frame)
  if frame.depth <= MAX_CALL_DEPTH then
    return
  end
  local seen, caller = {}, frame
  while caller do
    local identity = caller.closure.origin or caller.closure.slot or caller
    if seen[identity] then
      refuse.at(frame.program.where, "recursion is not supported in a kernel, unless constants end "
        .. "it within %d calls; use a loop, with mf.array for a stack", MAX_CALL_DEPTH)
    end
    seen[identity], caller = true, caller.caller
  end
  refuse.at(frame.program.where, "calls nest over %d deep", MAX_CALL_DEPTH)
end

--- Adds a call of a Lua function to the program.
---@param operators mf.compiler.Operators
---@param closure mf.compiler.Value
---@param arguments mf.compiler.Value[]
---@param leave? fun(values: mf.compiler.Value[]) takes each return of the kernel itself
---@return mf.compiler.Value[]? results none if the call never returns
return function(operators, closure, arguments, leave)
  local frame, prototype = Frame.new(operators, closure, operators.frame), closure.prototype
  local code = structure(prototype)
  check_depth(frame)
  frame.flow, frame.leave = code.flow, leave
  -- What happens in Moonflow's own functions is reported at the script's line.
  frame.called_at, frame.region = frame.program.where, frame.program.region
  frame.hidden = frame.caller and prototype.module ~= nil
  frame.varargs = prototype.is_vararg
    and { kind = "list", unpack(arguments, prototype.parameter_count + 1) } or nil
  return frame:call_with(code.ending, function()
    for k = 1, prototype.parameter_count do
      frame:write(k - 1, arguments[k] or NIL)
    end
    run(frame, code.body)
  end)
end
