-- The Map stage. It prepares an index's loops to be shared among the threads of a block, and
-- describes the body, so that the core can choose a mapping from the sizes of each call.
--
-- In a shared body only one thread runs what lies between the loops, so those stretches become
-- `owned` regions: a failed check or a `return` ends the region and not the thread, which still
-- has barriers to meet. A loop that stayed serial would then run on few threads, so the long loops
-- are shared all together or not at all.

local elements = require "moonflow.compiler.elements"
local ir = require "moonflow.compiler.ir"
local operations = require "moonflow.compiler.operations"
local reorder = require "moonflow.compiler.map.reorder"
local split = require "moonflow.compiler.map.split"
local strides = require "moonflow.compiler.map.strides"

--- See mf_body_traits, in src/moonflow_private.h.
---@class mf.compiler.Traits
---@field sharing "none"|"along"|"across"|"ragged"
---@field length? mf.compiler.Interval whose high end is the length of the longest shared loop
---@field [string] any

local MAX_UNROLLED = 16
-- These bound the code of a kernel, in which each shared loop is written out several times.
local MAX_SHARED_LOOPS, MAX_SHARED_VALUES = 8, 6000
-- For one value each of what passes between threads.
local MAX_PASSED_BYTES = 96
local ELEMENT_BYTES = 16

local function is_long_loop(value)
  return ir.repeats(value) and value.kind ~= "unrolled"
end

local function mark_short_loops(program)
  ir.each(program.body, function(value)
    local span = value.op == "for" and value.span
    if span and not span.varies and span.low == span.high then
      value.trips = math.max(math.floor(span.low / value[#value].constant) + 1, 0)
    end
    if value.op == "for" then
      value.kind = value.trips and value.trips <= MAX_UNROLLED and "unrolled" or "serial"
    end
  end)
end

local function instructions(value)
  return value.variant == "fast" and 2 or operations[value.op].cost or 1
end

local function accesses(value)
  return operations[value.op].access and 1 or 0
end

-- The sum of `weigh` over a list, with a short loop's body counted for each iteration.
local function cost_of(list, weigh)
  local cost = 0
  for _, value in ipairs(list) do
    local inner = 0
    for _, region in ipairs(value.regions or {}) do
      inner = inner + cost_of(region, weigh)
    end
    cost = cost + weigh(value) + inner * (value.kind == "unrolled" and value.trips or 1)
  end
  return cost
end

-- ---- What passes between the parts of a loop ----

local function defined_in(list)
  local set = {}
  ir.each(list, function(value)
    set[value] = true
  end)
  return set
end

-- The operands in `lists` that pass `test`, each once, in order.
local function used_in(lists, test)
  local found, seen = {}, {}
  for _, list in ipairs(lists) do
    ir.each(list, function(value)
      for _, operand in ipairs(value) do
        found[#found + 1] = not seen[operand] and test(operand) and operand or nil
        seen[operand] = true
      end
    end)
  end
  return found
end

-- As a struct of them has, at most.
local function bytes_of(values)
  local bytes, widest = 0, 1
  for _, value in ipairs(values) do
    local size = value.use and ELEMENT_BYTES or elements[value.type].bytes
    bytes, widest = math.ceil(bytes / size) * size + size, math.max(widest, size)
  end
  return math.max(math.ceil(bytes / widest), 1) * widest
end

-- The values of the index that other threads need, with the slots of the elements that they read.
local function state_of(loop)
  local inside, seen = defined_in { loop }, {}
  local state = used_in(loop.regions, function(value)
    return not inside[value] and not value.uniform and value.op ~= "stray"
  end)
  for k = 1, math.min(#loop.regions, 2) do
    ir.each(loop.regions[k], function(value)
      local slot = operations[value.op].access and value.slot.use.element and value.slot
      state[#state + 1] = not seen[slot] and slot or nil
      seen[slot or seen] = true
    end)
  end
  return state
end

local function describe_parts(loop)
  local load, apply, fold = unpack(loop.regions)
  local loaded, applied = defined_in(load), defined_in(apply)
  loop.state = state_of(loop)
  loop.loaded = used_in({ apply, fold }, function(value)
    return loaded[value]
  end)
  loop.terms = used_in({ fold }, function(value)
    return loaded[value] or applied[value]
  end)
end

-- ---- Owned regions ----

local function enclose(program, stretch, body)
  if #stretch > 0 then
    local owned = program:add({ op = "owned", regions = { stretch }, phis = {}, edges = {} }, body)
    owned.exports = {}
  end
end

local function find_exports(body)
  for k, owned in ipairs(body) do
    if owned.op == "owned" then
      local inside = defined_in(owned.regions[1])
      owned.exports = used_in({ { unpack(body, k + 1) } }, function(value)
        return inside[value]
      end)
    end
  end
end

local function share(program, loops, fast)
  local body, stretch, strays = {}, {}, {}
  for position, value in ipairs(program.body) do
    local following = position
    while program.body[following].op == "stray" do
      following = following + 1
    end
    if value.uniform or value.op == "stray" and loops[program.body[following]]
      or value.op == "report" and strays[value[1]] then
      strays[value], value.goes_on = true, value.op == "report"
      ir.append(body, value)
    elseif loops[value] then
      reorder(program, value, split.apply(program, value), stretch, fast)
      value.kind = "shared"
      describe_parts(value)
      enclose(program, stretch, body)
      ir.append(body, value)
      stretch = {}
    else
      ir.append(stretch, value)
    end
  end
  enclose(program, stretch, body)
  find_exports(body)
  program.body = body
end

-- ---- The description ----

-- The interval of a loop's length, and whether it is of all indices together. Bounds that come from
-- data say nothing, but the data that the counter runs through does.
local function length_of(program, loop, along)
  local intervals, start, stop, step = program.intervals, ir.bounds(loop)
  local function is_load(value)
    return operations[value.op].access
  end
  if not ir.depends(start, is_load, {}) and not ir.depends(stop, is_load, {}) then
    return intervals:apply("add", intervals:constant(1),
      intervals:apply("div", loop.span, intervals:constant(step.constant)))
  end
  local length, in_all
  strides.each_access({ loop }, function(access)
    if not length and along(access) == strides.NEAR then
      length, in_all = access.extents[#access.extents].interval, #access.extents == 1
    end
  end)
  return length, in_all
end

local function describe_loops(program, loops, traits)
  local across, votes, uniform = strides.along(program, program:index(program.rank)), 0, true
  for _, loop in ipairs(loops) do
    local along, start, stop = strides.along(program, loop.counter), ir.bounds(loop)
    strides.each_access({ loop }, function(access)
      local by_counter, by_index = along(access), across(access)
      loop.scattered = loop.scattered or by_counter == strides.FAR
      if by_index == strides.NEAR and by_counter == strides.FAR then
        votes = votes - 1
      elseif by_counter == strides.NEAR and (by_index == strides.FAR or program.rank == 0) then
        votes = votes + 1
      end
    end)
    local length, in_all = length_of(program, loop, along)
    if not length or length == program.intervals.whole then
      return false
    end
    traits.length = program.intervals:apply("max", traits.length or length, length)
    traits.length_in_all = traits.length_in_all or in_all
    loop.uniform_bounds = start.uniform and stop.uniform or false
    uniform = uniform and loop.uniform_bounds
  end
  traits.sharing = votes <= 0 and "across" or uniform and "along" or "ragged"
  return true
end

local function describe_sizes(loops, traits)
  traits.load_bytes, traits.term_bytes, traits.state_bytes, traits.carried_bytes = 1, 1, 1, 1
  for _, loop in ipairs(loops) do
    local merges = traits.sharing == "ragged" and loop.unordered and not loop.disorder
    traits.ordered = traits.ordered or not loop.unordered
    traits.load_bytes = math.max(traits.load_bytes, bytes_of(loop.loaded))
    traits.term_bytes = math.max(traits.term_bytes, bytes_of(merges and loop.phis or loop.terms))
    traits.state_bytes = math.max(traits.state_bytes, bytes_of(loop.state))
    traits.carried_bytes = math.max(traits.carried_bytes, bytes_of(loop.phis))
  end
  if math.max(traits.term_bytes, traits.state_bytes, traits.carried_bytes) > MAX_PASSED_BYTES then
    traits.sharing = "none"
  end
end

-- Several blocks can share a loop if each may run all that comes before it.
local function may_span_blocks(program, loops)
  for _, value in ipairs(#loops == 1 and program.body or {}) do
    if value == loops[1] then
      return value.unordered
    elseif ir.holds_any(value, function(inner)
      local access = operations[inner.op].access
      return access and access ~= "load" and not inner.slot.use.element
    end) then
      return false
    end
  end
  return false
end

-- Whether more accesses run along the last index but one than along the last.
local function is_transposed(program)
  local by_row, votes = strides.along(program, program:index(program.rank - 1)), 0
  local by_column = strides.along(program, program:index(program.rank))
  strides.each_access(program.body, function(access)
    local row, column = by_row(access), by_column(access)
    votes = votes + (row == strides.NEAR and column == strides.FAR and 1 or 0)
      - (column == strides.NEAR and row == strides.FAR and 1 or 0)
  end)
  return votes > 0
end

---@param program mf.compiler.Program
---@param request mf.compiler.Request
---@return mf.compiler.Program
return function(program, request)
  program.rank = #request.range
  mark_short_loops(program)
  local traits, loops = { sharing = "none", cost = cost_of(program.body, instructions) }, {}
  traits.accesses = cost_of(program.body, accesses)
  local possible = program.count <= MAX_SHARED_VALUES
  for _, value in ipairs(program.body) do
    if ir.holds_any(value, is_long_loop) then
      possible = possible and value.kind == "serial" and split.is_possible(value)
      loops[#loops + 1], loops[value] = value, true
      traits.diverges = traits.diverges or ir.holds_any(value, function(inner)
        return is_long_loop(inner) and not inner.regular
      end)
    end
  end
  traits.loops = #loops > 0
  -- A cancel can leave a `while` only by ending its index, which a helping thread cannot do.
  possible = possible and not (request.stoppable and traits.diverges)
  traits.transposed = program.rank > 1 and not traits.loops and is_transposed(program)
  if traits.loops and possible and #loops <= MAX_SHARED_LOOPS
    and describe_loops(program, loops, traits) then
    share(program, loops, request.fast)
    describe_sizes(loops, traits)
    traits.spans_blocks = may_span_blocks(program, loops)
    traits.takes_team = true
  end
  program.traits = traits
  return program
end
