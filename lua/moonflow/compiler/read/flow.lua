-- The control flow of one Lua function: its straight runs of instructions, its loops, and the
-- registers that are live where each run starts. Every loop has one way in, its header.

local decode = require "moonflow.compiler.read.decode"
local refuse = require "moonflow.compiler.refuse"

---@class mf.compiler.Run
---@field first integer
---@field last integer
---@field successors mf.compiler.Run[]
---@field predecessors mf.compiler.Run[]
---@field live table<integer, boolean>
---@field rank integer its place in the flow's order
---@field loop? mf.compiler.Loop the loop whose header it is
---@field copy? integer the register that its last instruction writes if it jumps
---@field [string] any

---@class mf.compiler.Loop
---@field members table<mf.compiler.Run, boolean> the runs that lead back to its header
---@field changes table<integer, boolean> the registers that they write
---@field first integer its first instruction in the source
---@field last integer
---@field live table<integer, boolean> its header's

---@class mf.compiler.Flow
---@field instructions mf.compiler.Instruction[]
---@field runs mf.compiler.Run[] the reachable ones; only a loop's back edge points backwards
---@field run_at table<integer, mf.compiler.Run>
---@field shared table<integer, boolean> the registers that inner functions may change
---@field surviving fun(flow: mf.compiler.Flow, instruction: table): table<integer, boolean>

-- Bounds the work of finding the loops' bodies, which may overlap.
local MAX_LOOPS = 256

local function split(instructions)
  local starts = { true }
  for _, instruction in ipairs(instructions) do
    if instruction.target then
      starts[instruction.target] = true
      starts[instruction.next or instruction.target] = true
    end
  end
  local run_at = {}
  for first in pairs(starts) do
    local last = first
    while instructions[last].next == last + 1 and not starts[last + 1] do
      last = last + 1
    end
    run_at[first] = { first = first, last = last, successors = {}, predecessors = {}, live = {} }
  end
  return run_at
end

local function link(run, flow)
  local final = flow.instructions[run.last]
  for _, pc in ipairs { final.target or false, final.next } do
    if pc then
      table.insert(run.successors, flow.run_at[pc])
      table.insert(flow.run_at[pc].predecessors, run)
    end
  end
end

-- Reverse postorder. Following jumps first leaves the runs close to the order of the source.
local function order(flow)
  local entry = flow.run_at[1]
  local stack, visited, finished = { entry }, { [entry] = 0 }, {}
  link(entry, flow)
  while #stack > 0 do
    local run = stack[#stack]
    visited[run] = visited[run] + 1
    local successor = run.successors[visited[run]]
    if not successor then
      finished[#finished + 1] = table.remove(stack)
    elseif not visited[successor] then
      visited[successor] = 0
      link(successor, flow)
      stack[#stack + 1] = successor
    end
  end
  for rank = 1, #finished do
    flow.runs[rank] = finished[#finished + 1 - rank]
    flow.runs[rank].rank = rank
  end
end

-- The runs that lead back to `header`, or nothing if it is not a loop's header.
local function loop_body(header, flow)
  local body, pending = { [header] = true }, {}
  for _, predecessor in ipairs(header.predecessors) do
    if predecessor.rank >= header.rank then
      pending[#pending + 1] = predecessor
    end
  end
  if #pending == 0 then
    return nil
  end
  while #pending > 0 do
    local run = table.remove(pending)
    if run.rank < header.rank then
      refuse.construct(flow.instructions[header.first].where, "a goto into the middle of a loop")
    elseif not body[run] then
      body[run] = true
      for _, predecessor in ipairs(run.predecessors) do
        pending[#pending + 1] = predecessor
      end
    end
  end
  return body
end

local function describe_loop(header, members, flow)
  local first = flow.instructions[header.first]
  local last = first.op == "for_test" and first.target - 1 or header.last
  local loop = { changes = {}, members = members, last = last, live = header.live }
  -- A generic `for` has its header after its body.
  loop.first = first.iterates and flow.instructions[header.last].target or header.first
  for run in pairs(members) do
    loop.last = first.op == "for_test" and last or math.max(loop.last, run.last)
    for pc = run.first, run.last do
      local instruction = flow.instructions[pc]
      for _, register in ipairs(instruction.op ~= "for_step" and instruction.writes or {}) do
        loop.changes[register] = true
      end
      if instruction.copy then
        loop.changes[instruction.copy] = true
      end
    end
  end
  return loop
end

local function find_loops(flow)
  local count = 0
  for _, run in ipairs(flow.runs) do
    -- A `for` is a loop even if its body always breaks.
    local is_for = flow.instructions[run.first].op == "for_test"
    local members = loop_body(run, flow) or is_for and { [run] = true }
    if members then
      run.loop = describe_loop(run, members, flow)
      count = count + 1
      if count > MAX_LOOPS then
        refuse.at(flow.instructions[run.first].where, "a function has over %d loops", MAX_LOOPS)
      end
    end
  end
end

-- Marks a register live from the start of `run` back to the writes that reach it.
local function spread(register, run, written)
  local pending = { run }
  while #pending > 0 do
    run = table.remove(pending)
    if not run.live[register] then
      run.live[register] = true
      for _, predecessor in ipairs(run.predecessors) do
        -- `a or b` copies only on the way to its jump's target.
        local copied = predecessor.copy == register and predecessor.successors[1] == run
          and predecessor.successors[2] ~= run
        if not copied and not written[predecessor][register] then
          pending[#pending + 1] = predecessor
        end
      end
    end
  end
end

local function find_live(flow)
  local written, uses = {}, {}
  for _, run in ipairs(flow.runs) do
    written[run] = {}
    run.copy = flow.instructions[run.last].copy
    for pc = run.first, run.last do
      for _, operand in ipairs(flow.instructions[pc].reads) do
        if type(operand) == "number" and not written[run][operand] then
          uses[#uses + 1] = { register = operand, run = run }
        end
      end
      for _, register in ipairs(flow.instructions[pc].writes) do
        written[run][register] = true
      end
    end
  end
  for _, use in ipairs(uses) do
    spread(use.register, use.run, written)
  end
end

-- A local that an inner function shares is live until its scope ends.
local function keep_shared(register, run, kept, flow)
  local pending = { run }
  while #pending > 0 do
    run = table.remove(pending)
    local final = flow.instructions[run.last]
    for _, successor in ipairs(final.op == "close" and final.first <= register and {}
      or run.successors) do
      if not kept[successor] then
        kept[successor], successor.live[register] = true, true
        pending[#pending + 1] = successor
      end
    end
  end
end

local function find_shared(flow)
  local kept = {}
  for _, run in ipairs(flow.runs) do
    for pc = run.first, run.last do
      local instruction = flow.instructions[pc]
      instruction.run, instruction.pc = run, pc
      for register in pairs(instruction.shares or {}) do
        flow.shared[register], kept[register] = true, kept[register] or {}
        keep_shared(register, run, kept[register], flow)
      end
    end
  end
end

-- The registers whose values from before an instruction are used after it.
local function surviving(flow, instruction)
  local run, live = instruction.run, {}
  for _, successor in ipairs(run.successors) do
    for register in pairs(successor.live) do
      live[register] = true
    end
  end
  for pc = run.last, instruction.pc, -1 do
    for _, register in ipairs(flow.instructions[pc].writes) do
      live[register] = nil
    end
    for _, operand in ipairs(pc > instruction.pc and flow.instructions[pc].reads or {}) do
      live[type(operand) == "number" and operand or -1] = true
    end
  end
  return live
end

---@param prototype mf.compiler.Prototype
---@return mf.compiler.Flow
return function(prototype)
  local instructions = decode(prototype)
  local flow = { instructions = instructions, run_at = split(instructions), runs = {}, shared = {},
    surviving = surviving }
  order(flow)
  find_loops(flow)
  find_live(flow)
  find_shared(flow)
  return flow
end
