-- Turns a function's jumps into nested statements, so that no later stage sees a jump.
--
--   block   runs `body`; an `exit` with its label goes on after it
--   loop    runs `body`; an `exit` with its label starts the next iteration
--   for     likewise, for each value of a counter
--   branch  runs `taken` or `skipped`, by its test
--
-- A run of instructions that has one way in is written where that way starts. Any other follows a
-- block, which lies at the end of the run that dominates it. Any flow whose loops have one entry
-- can be written so, which is why `goto` needs no case of its own.

local analyse_flow = require "moonflow.compiler.read.flow"

---@class mf.compiler.Label
---@field live table<integer|string, boolean> the registers that are used after it

---@class mf.compiler.Code
---@field body table[] statements, and the instructions of read/decode.lua
---@field flow mf.compiler.Flow
---@field ending mf.compiler.Label where a return leads, with its values in the register "results"

-- Larger arms are not nested, which keeps a long chain of `elseif` flat.
local MAX_NESTED_RUNS = 16

local function forward_predecessors(run)
  local list = {}
  for _, predecessor in ipairs(run.predecessors) do
    list[#list + 1] = predecessor.rank < run.rank and predecessor or nil
  end
  return list
end

local function common_dominator(a, b)
  while a ~= b do
    if a.rank < b.rank then
      a, b = b, a
    end
    a = a.dominator
  end
  return a
end

-- The header of the innermost loop that a run is written in.
local function enclosing(run)
  return run.loop and run or run.within
end

-- The code ahead of a `break` never repeats, but stays in the loop as it does in the source.
local function belongs(run, header)
  if header.loop.members[run] then
    return true
  end
  for _, predecessor in ipairs(forward_predecessors(run)) do
    local around = enclosing(predecessor)
    while around and around ~= header do
      around = around.within
    end
    if not around then
      return false
    end
  end
  return run.first >= header.loop.first and run.first <= header.loop.last
end

-- Gives each run its `followers`, and each header the runs that come `after` its loop.
local function arrange(runs)
  for _, run in ipairs(runs) do
    local ways_in = forward_predecessors(run)
    run.followers, run.after, run.size, run.has_loop = {}, {}, 1, run.loop ~= nil
    for _, predecessor in ipairs(ways_in) do
      run.dominator = common_dominator(run.dominator or predecessor, predecessor)
    end
    local header, left = run.dominator and enclosing(run.dominator), nil
    while header and not belongs(run, header) do
      header, left = header.within, header
    end
    run.within = header
    run.labelled = left ~= nil or #ways_in > 1
    if run.labelled then
      table.insert(left and left.after or run.dominator.followers, run)
    end
  end
  for rank = #runs, 2, -1 do
    local run = runs[rank]
    run.dominator.size = run.dominator.size + run.size
    run.dominator.has_loop = run.dominator.has_loop or run.has_loop
  end
end

-- Whether a test is the `or` of `c and a or b`, which selects `a` and does not ask about it. Such a
-- test copies its operand, or jumps over the other alternatives, which end in the same register.
local function selects(instructions, test)
  if not test.jump_if or test.copy or test.target < test.next then
    return test.jump_if and test.copy ~= nil
  end
  local last = instructions[test.target - 1]
  -- The `b` of `v = c and a or v` has no code, so the jump of the alternative before it is last.
  if last.target == test.target then
    last = instructions[test.target - 2]
  end
  return (last.copy or last.op == "test" and last.reads[1] or last.writes[1]) == test.reads[1]
end

-- Adds to `found` the labels that `body` leaves for.
local function exits(body, found)
  for _, statement in ipairs(body) do
    if statement.op == "exit" then
      found[statement.label] = true
    elseif statement.op == "branch" then
      exits(statement.taken, found)
      exits(statement.skipped, found)
    elseif statement.op == "block" then
      for label in pairs(exits(statement.body, {})) do
        found[label] = label ~= statement.label or found[label]
      end
    end
  end
  return found
end

local Writer = {}
Writer.__index = Writer

function Writer:jump(from, pc, out)
  local run = self.flow.run_at[pc]
  if run.rank > from.rank and not run.labelled then
    return self:run(run, out)
  end
  out[#out + 1] = { op = "exit", label = run.rank > from.rank and run or run.loop }
end

-- Writes `count` nested blocks around what `fill` writes, each followed by its run.
function Writer:blocks(followers, count, out, fill)
  if count == 0 then
    return fill(out)
  end
  local block = { op = "block", label = followers[count], body = {} }
  out[#out + 1] = block
  self:blocks(followers, count - 1, block.body, fill)
  return self:run(followers[count], out)
end

function Writer:arm_size(from, pc)
  local run = self.flow.run_at[pc]
  return run.rank > from.rank and not run.labelled and run.size or 0
end

-- Arms that leave for one label first meet. Otherwise the larger arm goes on after the branch.
function Writer:branch(run, test, out)
  local branch = { op = "branch", where = test.where, test = test, taken = {}, skipped = {} }
  branch.selects = test.op == "test" and selects(self.flow.instructions, test)
  if test.copy then
    branch.taken[1] = { op = "move", where = test.where, reads = test.reads,
      writes = { test.copy } }
  end
  self:jump(run, test.target, branch.taken)
  self:jump(run, test.next, branch.skipped)
  local small = run.size <= MAX_NESTED_RUNS and not run.has_loop
  local labels = #run.followers == 0 and small and exits({ branch }, {}) or {}
  local label = next(labels)
  if label and not next(labels, label) then
    out[#out + 1] = { op = "block", label = label, body = { branch } }
    out[#out + 1] = { op = "exit", label = label }
    return
  elseif #run.followers == 0 then
    local taken_is_larger = self:arm_size(run, test.target) > self:arm_size(run, test.next)
    branch.goes_on = taken_is_larger and "taken" or "skipped"
  end
  out[#out + 1] = branch
end

function Writer:contents(run, out)
  local final = self.flow.instructions[run.last]
  for pc = run.first, run.last - (final.target and final.op ~= "close" and 1 or 0) do
    out[#out + 1] = self.flow.instructions[pc]
  end
  return self:blocks(run.followers, #run.followers, out, function(body)
    if final.op == "compare" or final.op == "test" then
      return self:branch(run, final, body)
    elseif final.op == "for_test" then
      return self:jump(run, final.next, body)
    elseif final.target or final.next then
      return self:jump(run, final.target or final.next, body)
    end
    body[#body + 1] = { op = "exit", label = self.ending }
  end)
end

function Writer:run(run, out)
  if not run.loop then
    return self:contents(run, out)
  end
  return self:blocks(run.after, #run.after, out, function(body)
    local first = self.flow.instructions[run.first]
    local loop = { op = "loop", where = first.where, label = run.loop, body = {},
      iterates = first.iterates }
    body[#body + 1] = loop
    self:contents(run, loop.body)
    if first.op == "for_test" then
      loop.op, loop.reads, loop.counter = "for", first.reads, first.writes[1]
      self:jump(run, first.target, body)
    end
  end)
end

---@param prototype mf.compiler.Prototype
---@return mf.compiler.Code
return function(prototype)
  if not prototype.code then
    local flow = analyse_flow(prototype)
    local writer = setmetatable({ flow = flow, ending = { live = { results = true } } }, Writer)
    local code = { body = {}, ending = writer.ending, flow = flow }
    arrange(flow.runs)
    writer:run(flow.runs[1], code.body)
    prototype.code = code
  end
  return prototype.code
end
