-- Finds each number's interval, and the doubles that may be computed as integers. Such a value is
-- whole and at most 2^51 in size, so both forms are exact and differ only in the sign of zero.
--
-- A captured number counts as an integer only if an index or a loop's counter depends on it, or is
-- tested for equality with it. Other numbers can therefore change freely from call to call.

local Intervals = require "moonflow.compiler.narrow.intervals"
local elements = require "moonflow.compiler.elements"
local ir = require "moonflow.compiler.ir"
local operations = require "moonflow.compiler.operations"
local types = require "moonflow.compiler.specialise.types"

--- The outcome of a branch on the way to an instruction, or an `index` that has passed its check.
---@class mf.compiler.Fact
---@field condition? mf.compiler.Value
---@field holds? boolean
---@field index? mf.compiler.Value
---@field extent? mf.compiler.Value
---@field outer? mf.compiler.Fact
---@field depth integer

local integers = {}

-- bit.tobit rounds beyond this, and sums and `%` are exact well past it.
local EXACT = 2 ^ 51
-- A variable that a loop changes is an integer if no iteration can take it out of one of these.
local INVARIANTS = { { -2 ^ 30, 2 ^ 30 }, { -2 ^ 31, 2 ^ 31 - 1 }, { -2 ^ 32, 2 ^ 32 } }
-- With a step up to this, a counter needs days to reach EXACT, and so needs no known limit.
local SMALL_STEP = 16
local MAX_FACTS = 64
local MAX_ROUNDS = 10

local function is_whole(number)
  return number == math.floor(number) and math.abs(number) <= EXACT
end

local function mark_index_operands(program)
  local pending = {}
  program:each(function(value)
    for dimension = 1, value.extents and #value.extents or 0 do
      pending[#pending + 1] = value[dimension]
    end
    pending[#pending + 1] = value.counter
  end)
  while #pending > 0 do
    local value = table.remove(pending)
    if not value.in_index and types.is_double(value.type) then
      value.in_index = true
      local passes = operations[value.op].closed or value.op == "convert"
      for _, operand in ipairs(passes and ir.sources(value) or {}) do
        pending[#pending + 1] = operand
      end
    end
  end
  program:each(function(value)
    for side = 1, value.op == "eq" and 2 or 0 do
      value[side].in_index = value[side].in_index
        or value[side].op == "capture" and value[3 - side].in_index
    end
  end)
end

-- Gives equal expressions one `key`, so that a test of `i - 1` also narrows a later `i - 1`.
local function number_values(program)
  local keys = {}
  program:each(function(value)
    local text = value.id
    if value.op == "constant" and value.kind == "number" then
      text = string.format("%s %.17g", value.type, value.constant)
    elseif value.op == "add" or value.op == "sub" or value.op == "mul" then
      text = string.format("%s %d %d", value.op, value[1].key, value[2].key)
    end
    keys[text] = keys[text] or value.id
    value.key = keys[text]
  end)
end

local function common_facts(a, b)
  while a and b and a ~= b do
    if a.depth < b.depth then
      a, b = b, a
    end
    a = a.outer
  end
  return a and b
end

local function with_fact(facts, fact)
  fact.outer, fact.depth = facts, facts and facts.depth + 1 or 1
  return fact
end

-- Whether a value has an interval that only a check on the device can narrow.
local function is_open(value)
  return value.extents or value.op == "phi" and ir.repeats(value.owner)
end

-- Gives each instruction the `facts` that hold where it is. In a `for`, a load of data gives none,
-- since its failure may wait for the loop's end (see accesses.lua).
local function gather_facts(region, facts, in_for, open)
  for _, value in ipairs(region) do
    value.facts = facts
    for dimension, extent in ipairs(value.extents or {}) do
      if not (in_for and value.op == "load" and not value.slot.is_local)
        and ir.depends(value[dimension], is_open, open) then
        facts = with_fact(facts, { index = value[dimension], extent = extent })
      end
    end
    for arm, inner in ipairs(value.regions or {}) do
      gather_facts(inner,
        value.op == "if" and with_fact(facts, { condition = value[1], holds = arm == 1 }) or facts,
        value.op == "for" or in_for and value.op ~= "loop", open)
    end
    for k, edge in ipairs(value.edges or {}) do
      facts = common_facts(k == 1 and edge.facts or facts, edge.facts)
    end
  end
end

-- What a comparison's outcome says of its left operand and of its right one.
local CONSEQUENCES = {
  lt = { [true] = { "below", "above" }, [false] = { "at_least", "at_most" } },
  le = { [true] = { "at_most", "at_least" }, [false] = { "above", "below" } },
  eq = { [true] = { "equal", "equal" }, [false] = { "except", "except" } },
}

local function narrow(intervals, interval, value, fact)
  local condition, holds = fact.condition, fact.holds
  if fact.index then
    return fact.index.key ~= value.key and interval or intervals:apply("below",
      intervals:apply("at_least", interval, intervals:constant(0)), fact.extent.interval)
  elseif condition.op == "not" then
    condition, holds = condition[1], not holds
  end
  if not CONSEQUENCES[condition.op] or not types.is_double(condition.operand_type) then
    return interval
  end
  for side, op in ipairs(CONSEQUENCES[condition.op][holds]) do
    local other = condition[3 - side].interval
    if condition[side].key == value.key and op == "equal" then
      interval = intervals:apply("at_most", intervals:apply("at_least", interval, other), other)
    elseif condition[side].key == value.key then
      interval = intervals:apply(op, interval, other)
    end
  end
  return interval
end

--- The interval of `value` at the instruction `user`, given the branches and checks before it.
---@param intervals mf.compiler.Intervals
---@param value mf.compiler.Value
---@param user mf.compiler.Value
---@return mf.compiler.Interval
function integers.interval_at(intervals, value, user)
  local interval, fact = value.interval, user.facts
  for _ = 1, value.integer and value.op ~= "constant" and MAX_FACTS or 0 do
    if not fact then
      break
    end
    interval = narrow(intervals, interval, value, fact)
    fact = fact.outer
  end
  return interval
end
local interval_at = integers.interval_at

local function fits(intervals, interval, size)
  return intervals:claim("inside", interval, intervals:constant(-size, size))
end

--- Whether the integers of an interval have 32 bits, which is then claimed of all calls.
---@param intervals mf.compiler.Intervals
---@param interval mf.compiler.Interval
---@return boolean
function integers.are_narrow(intervals, interval)
  return intervals:claim("inside", interval, intervals:constant(elements.i32.low,
    elements.i32.high))
end

local function all_integers(list)
  for _, operand in ipairs(list) do
    if not operand.integer then
      return false
    end
  end
  return true
end

-- A rule gives a value's interval, and whether the value is whole. It gets the analysis, the value
-- and the intervals of its operands.
local rules = {}

local function by_formula(analysis, value, a, b)
  local row = operations[value.op]
  return analysis.intervals:apply(row.interval, a, b),
    row.rounds or row.closed and all_integers(value)
end

function rules.constant(analysis, value)
  return analysis.intervals:constant(value.constant), is_whole(value.constant)
end

function rules.capture(analysis, value)
  local slot = value.slot
  local whole = value.in_index and is_whole(slot.object)
  slot.expect = slot.frozen and "same" or whole and "integer" or "number"
  slot.constant = slot.frozen and slot.object
  return analysis.intervals:input("number", value, slot.object, slot.object), whole
end

function rules.index(analysis, value)
  local ends = analysis.range[value.dimension]
  return analysis.intervals:input("index", value, ends[1], ends[2] - 1), true
end

function rules.extent(analysis, value)
  local extent = value.slot.extents[value.dimension]
  return analysis.intervals:input("extent", value, extent, extent), true
end

function rules.element(analysis, value)
  local element = value.slot and value.slot.contents or elements[value.element]
  return element.low and analysis.intervals:constant(element.low, element.high), element.low ~= nil
end

function rules.convert(analysis, value, a)
  local range = rules.element(analysis, value)
  return value[1].integer and analysis.intervals:claim("inside", a, range) and a or range, true
end

function rules.mod(analysis, value, a, b)
  return all_integers(value) and analysis.intervals:apply("mod", a, b), all_integers(value)
end

function rules.neg(analysis, value, a)
  return analysis.intervals:apply("sub", analysis.intervals:constant(0), a), value[1].integer
end

function rules.same(_, value, a)
  return a, value[1].integer
end

-- LuaJIT has no `for` over 64-bit integers. Here they are clamped, which spares sparse matrices
-- with such offsets a conversion to double.
function rules.bound(analysis, value, a)
  if types.is_wide(value[1].type) then
    return analysis.intervals:constant(-EXACT / 2, EXACT / 2), true
  end
  return a, value[1].integer
end

function rules.bits(analysis)
  return analysis.intervals:constant(elements.i32.low, elements.i32.high), true
end

function rules.band(analysis, value)
  for _, mask in ipairs(value) do
    if mask.integer and mask.constant and mask.constant >= 0 and mask.constant < 2 ^ 31 then
      return analysis.intervals:constant(0, mask.constant), true
    end
  end
  return rules.bits(analysis)
end

function rules.rshift(analysis, value)
  local count = value[2].integer and value[2].constant and value[2].constant % 32 or 0
  if count == 0 then
    return rules.bits(analysis)
  end
  return analysis.intervals:constant(0, 2 ^ (32 - count) - 1), true
end

function rules.counter(analysis, counter)
  local intervals, loop = analysis.intervals, counter.owner
  local first, last, stride = ir.bounds(loop)
  local start, limit = interval_at(intervals, first, loop), interval_at(intervals, last, loop)
  local whole, step = first.integer and stride.integer, stride.constant
  if whole and not last.integer and not fits(intervals, limit, EXACT) then
    whole = step and math.abs(step) <= SMALL_STEP and fits(intervals, start, EXACT / 2)
    limit = whole and intervals:constant(-EXACT, EXACT) or limit
  end
  if not step or step == 0 then
    return intervals:apply("union", start, limit), whole
  end
  return intervals:apply("span", step > 0 and start or limit, step > 0 and limit or start), whole
end

function rules.phi(analysis, phi)
  local intervals, interval = analysis.intervals, nil
  if ir.repeats(phi.owner) then
    local ends = INVARIANTS[analysis.tries[phi] or 1]
    local hopeful = analysis.hopeful and ends and phi.owner[phi.position].integer
    analysis.assumed[#analysis.assumed + 1] = hopeful and phi or nil
    return hopeful and intervals:constant(ends[1], ends[2]), hopeful
  end
  for _, edge in ipairs(phi.owner.edges) do
    local incoming = interval_at(intervals, edge[phi.position], edge)
    interval = interval and intervals:apply("union", interval, incoming) or incoming
  end
  return interval, all_integers(ir.sources(phi))
end

local function analyse(analysis, value)
  local intervals, name = analysis.intervals, operations[value.op].interval
  local interval, whole
  value.narrowed, value.narrow = false, nil
  if name and types.is_double(value.type) then
    local operands = {}
    for k = 1, value.extents and 0 or math.min(#value, 2) do
      operands[k] = interval_at(intervals, value[k], value)
      value.narrowed = value.narrowed or operands[k] ~= value[k].interval
    end
    interval, whole = (rules[name] or by_formula)(analysis, value, operands[1], operands[2])
  end
  value.interval = interval or intervals.whole
  -- A leaf or a counter is within EXACT by construction, and gets its width when it is used.
  if whole and (value.region or value.op == "phi" or value.op == "constant") then
    value.narrow = integers.are_narrow(intervals, value.interval)
    whole = value.narrow or fits(intervals, value.interval, EXACT)
  end
  value.integer = whole or false
end

-- Whether every loop keeps the variables that were assumed to be integers within their intervals.
local function confirm(analysis)
  local confirmed, intervals = true, analysis.intervals
  for _, phi in ipairs(analysis.assumed) do
    local try = analysis.tries[phi] or 1
    for _, edge in ipairs(phi.owner.edges) do
      local operand = edge[phi.position]
      if not operand.integer
        or not intervals:claim("inside", interval_at(intervals, operand, edge), phi.interval) then
        analysis.tries[phi] = operand.integer and math.max(try + 1, analysis.tries[phi] or 1)
          or math.huge
        confirmed = false
      end
    end
  end
  return confirmed
end

local function may_be_negative_zero(value)
  local sources, rule = ir.sources(value), operations[value.op].negative_zero
  local first, count = sources[1], 0
  if value.op == "constant" then
    return 1 / value.constant == -math.huge
  elseif value.op == "floor" and first.op == "div" and all_integers(first) then
    return first[1].signed_zero or (first[2].constant or 0) <= 0
  end
  for _, source in ipairs(sources) do
    count = count + (source.signed_zero and 1 or 0)
  end
  return rule == "always" or rule == "all" and count == #sources or rule == "any" and count > 0
    or rule == "first" and first.signed_zero
end

-- Sets `signed_zero` on the integers whose double may be -0, and so must be computed as a double.
local function mark_signed_zeros(program)
  repeat
    local changed = false
    program:each(function(value)
      if value.integer and not value.signed_zero and may_be_negative_zero(value) then
        value.signed_zero = true
        changed = true
      end
    end)
  until not changed
end

--- Sets on each number `interval`, `integer`, `narrow` (it has 32 bits), `signed_zero` and
--- `narrowed` (its interval rests on the branches and checks before it).
---@param program mf.compiler.Program
---@param range number[][] the first index and the end of each dimension
---@param host mf.compiler.Host
---@return mf.compiler.Intervals
function integers.infer(program, range, host)
  mark_index_operands(program)
  number_values(program)
  gather_facts(program.body, nil, false, {})
  local analysis = { range = range, tries = {} }
  local round = 0
  repeat
    round = round + 1
    analysis.intervals = Intervals.new(host)
    analysis.assumed = {}
    analysis.hopeful = round < MAX_ROUNDS
    program:each(function(value)
      analyse(analysis, value)
    end)
  until confirm(analysis)
  mark_signed_zeros(program)
  return analysis.intervals
end

return integers
