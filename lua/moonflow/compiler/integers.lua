-- Finds each number's interval, and the doubles that may be computed as integers. Such a value is
-- whole and at most 2^51 in size, so both forms are exact and differ only in the sign of zero. The
-- emitter takes the double only where that sign could show.
--
-- A captured number counts as an integer only if an index or a loop's counter depends on it. Other
-- numbers can therefore change freely from call to call.

local Intervals = require "moonflow.compiler.intervals"
local refuse = require "moonflow.compiler.refuse"
local types = require "moonflow.compiler.types"

local integers = {}

-- bit.tobit rounds beyond this, and sums and `%` are exact well past it.
local EXACT = 2 ^ 51
-- A variable that a `while` changes is an integer if no pass can take it out of this range.
local INVARIANT = 2 ^ 32
-- With a step up to this, a counter needs days to reach EXACT, and so needs no known limit.
local SMALL_STEP = 16
local MAX_FACTS = 32
local MAX_ROUNDS = 6

local ELEMENT_RANGES = {
  i8 = { -2 ^ 7, 2 ^ 7 - 1 },
  u8 = { 0, 2 ^ 8 - 1 },
  i16 = { -2 ^ 15, 2 ^ 15 - 1 },
  u16 = { 0, 2 ^ 16 - 1 },
  i32 = { -2 ^ 31, 2 ^ 31 - 1 },
  u32 = { 0, 2 ^ 32 - 1 },
}

-- Operations that take integers to integers.
local CLOSED = {}
for op in string.gmatch("add sub mul mod neg abs min max bound tonumber step phi", "%S+") do
  CLOSED[op] = true
end

local function is_whole(number)
  return number == math.floor(number) and math.abs(number) <= EXACT
end

local function mark_index_operands(graph)
  local pending = {}
  graph:each(function(value)
    for dimension = 1, value.extents and #value.extents or 0 do
      pending[#pending + 1] = value[dimension]
    end
    pending[#pending + 1] = value.limit and value or nil
  end)
  while #pending > 0 do
    local value = table.remove(pending)
    if not value.in_index and types.is_double(value.type) then
      value.in_index = true
      for _, operand in ipairs(CLOSED[value.op] and value or {}) do
        pending[#pending + 1] = operand
      end
    end
  end
end

-- Gives equal expressions one `key`, so that a test of `i - 1` also narrows a later `i - 1`.
local function number_values(graph)
  local keys = {}
  graph:each(function(value)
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

-- What a comparison's outcome says of its left operand and of its right one.
local CONSEQUENCES = {
  lt = { [true] = { "below", "above" }, [false] = { "at_least", "at_most" } },
  le = { [true] = { "at_most", "at_least" }, [false] = { "above", "below" } },
  eq = { [true] = { "equal", "equal" }, [false] = { "except", "except" } },
}

local function narrow(intervals, interval, value, fact)
  local condition, holds = fact.condition, fact.holds
  if condition.op == "not" then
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

--- The interval of `value` inside `block`, given the branches that lead there.
---@param intervals mf.compiler.Intervals
---@param value mf.compiler.Value
---@param block mf.compiler.Block
---@return mf.compiler.Interval
function integers.interval_in(intervals, value, block)
  local interval, fact = value.interval, block.facts
  for _ = 1, value.integer and value.op ~= "constant" and MAX_FACTS or 0 do
    if not fact then
      break
    end
    interval = narrow(intervals, interval, value, fact)
    fact = fact.outer
  end
  return interval
end

local function fits(intervals, interval, size)
  return intervals:claim("inside", interval, intervals:constant(-size, size))
end

local function all_integers(value)
  for _, operand in ipairs(value) do
    if not operand.integer then
      return false
    end
  end
  return true
end

-- A rule gives a value's interval, and whether the value is whole. It gets the analysis, the value
-- and the intervals of its operands.
local rules = {}

function rules.constant(analysis, value)
  return analysis.intervals:constant(value.constant), is_whole(value.constant)
end

function rules.capture(analysis, value)
  local number = value.slot.object
  local interval = analysis.intervals:input("number", value, number, number)
  local whole = value.in_index and is_whole(number)
  value.slot.expect = whole and "integer" or "number"
  return interval, whole
end

function rules.index(analysis, value)
  local ends = analysis.range[value.dimension]
  return analysis.intervals:input("index", value, ends[1], ends[2] - 1), true
end

function rules.extent(analysis, value)
  local extent = value.slot.extents[value.dimension]
  return analysis.intervals:input("extent", value, extent, extent), true
end

function rules.load(analysis, value)
  local range = ELEMENT_RANGES[value.slot.type]
  return range and analysis.intervals:constant(range[1], range[2]), range ~= nil
end

for _, op in ipairs { "atomic_add", "atomic_min", "atomic_max" } do
  rules[op] = rules.load
end

for _, op in ipairs { "add", "sub", "mul", "div", "min", "max", "abs" } do
  rules[op] = function(analysis, value, a, b)
    return analysis.intervals:apply(op, a, b), CLOSED[op] and all_integers(value)
  end
end

function rules.mod(analysis, value, a, b)
  return all_integers(value) and analysis.intervals:apply("mod", a, b), all_integers(value)
end

function rules.neg(analysis, value, a)
  return analysis.intervals:apply("sub", analysis.intervals:constant(0), a), value[1].integer
end

for _, op in ipairs { "floor", "ceil" } do
  rules[op] = function(analysis, _, a)
    return analysis.intervals:apply(op, a), true
  end
end

function rules.tonumber(_, value, a)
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

for op in string.gmatch("tobit bor bxor bnot bswap lshift arshift rol ror exponent", "%S+") do
  rules[op] = function(analysis)
    return analysis.intervals:constant(-2 ^ 31, 2 ^ 31 - 1), true
  end
end

function rules.band(analysis, value)
  for _, mask in ipairs(value) do
    if mask.integer and mask.constant and mask.constant >= 0 and mask.constant < 2 ^ 31 then
      return analysis.intervals:constant(0, mask.constant), true
    end
  end
  return rules.tobit(analysis)
end

function rules.rshift(analysis, value)
  local count = value[2].integer and value[2].constant and value[2].constant % 32 or 0
  if count == 0 then
    return rules.tobit(analysis)
  end
  return analysis.intervals:constant(0, 2 ^ (32 - count) - 1), true
end

local function incoming(intervals, phi, k)
  return integers.interval_in(intervals, phi[k], phi.block.predecessors[k])
end

-- The interval is that of the counter inside the loop's body, where alone the script sees it.
local function counter(intervals, phi)
  local start, step = incoming(intervals, phi, 1), phi.step.constant
  local limit = integers.interval_in(intervals, phi.limit, phi.block)
  local whole = phi[1].integer and phi.step.integer
  if whole and not phi.limit.integer and not fits(intervals, limit, EXACT) then
    whole = step and math.abs(step) <= SMALL_STEP and fits(intervals, start, EXACT / 2)
    limit = whole and intervals:constant(-EXACT, EXACT) or limit
  end
  if not step or step == 0 then
    return intervals:apply("union", start, limit), whole
  end
  return intervals:apply("span", step > 0 and start or limit, step > 0 and limit or start), whole
end

function rules.step(_, value)
  return value[1].interval, value[1].integer
end

function rules.phi(analysis, value)
  local intervals = analysis.intervals
  if value.limit then
    return counter(intervals, value)
  elseif value.block.loop then
    local hopeful = analysis.hopeful and not analysis.failed[value] and value[1].integer
    analysis.assumed[#analysis.assumed + 1] = hopeful and value or nil
    return hopeful and intervals:constant(-INVARIANT, INVARIANT), hopeful
  end
  local interval = incoming(intervals, value, 1)
  for k = 2, #value do
    interval = intervals:apply("union", interval, incoming(intervals, value, k))
  end
  return interval, all_integers(value)
end

-- These are within EXACT by construction.
local function is_bounded(value)
  return value.op == "index" or value.op == "capture" or value.op == "step" or value.limit ~= nil
end

local function analyse(analysis, value)
  local intervals = analysis.intervals
  local rule = types.is_double(value.type) and rules[value.op]
  local interval, whole
  if rule then
    local operands = {}
    for k = 1, value.op == "phi" and 0 or math.min(#value, 2) do
      operands[k] = integers.interval_in(intervals, value[k], value.block)
    end
    interval, whole = rule(analysis, value, operands[1], operands[2])
  end
  value.interval = interval or intervals.whole
  value.integer = whole and (is_bounded(value) or fits(intervals, value.interval, EXACT)) or false
end

-- Whether every loop keeps the variables that were assumed to be integers within INVARIANT.
local function confirm(analysis)
  local confirmed = true
  for _, phi in ipairs(analysis.assumed) do
    for k, operand in ipairs(phi) do
      local interval = incoming(analysis.intervals, phi, k)
      if not operand.integer or not fits(analysis.intervals, interval, INVARIANT) then
        analysis.failed[phi] = true
        confirmed = false
      end
    end
  end
  return confirmed
end

local function may_be_negative_zero(value)
  local op, first = value.op, value[1]
  if op == "constant" then
    return 1 / value.constant == -math.huge
  elseif op == "add" or op == "step" then
    return first.signed_zero and value[2].signed_zero
  elseif op == "sub" or op == "bound" or op == "tonumber" then
    return first.signed_zero
  elseif op == "floor" and first.op == "div" and first[1].integer and first[2].integer then
    return first[1].signed_zero or (first[2].constant or 0) <= 0
  elseif op == "min" or op == "max" or op == "phi" then
    for _, operand in ipairs(value) do
      if operand.signed_zero then
        return true
      end
    end
  end
  return op == "capture" or op == "mul" or op == "neg" or op == "floor" or op == "ceil"
end

-- Sets `signed_zero` on the integers whose double may be -0, and so must be computed as a double.
local function mark_signed_zeros(graph)
  repeat
    local changed = false
    graph:each(function(value)
      if value.integer and not value.signed_zero and may_be_negative_zero(value) then
        value.signed_zero = true
        changed = true
      end
    end)
  until not changed
end

-- A variable that is a 64-bit integer on one path is one on all, which must lose no fraction.
local function check_wide_phi(value)
  for _, operand in ipairs(value.op == "phi" and types.is_wide(value.type) and value or {}) do
    local fractional = operand.constant and operand.constant ~= math.floor(operand.constant)
    local harmless = operand.integer or operand.type == "weak" and not fractional
    if not harmless and not types.is_wide(operand.type) then
      refuse.at(value.where, "a variable is a number or an %s, depending on the path; convert the "
        .. "%s with tonumber", value.type, value.type)
    end
  end
end

---@param graph mf.compiler.Graph
---@param range number[][] the first index and the end of each dimension
---@param host mf.compiler.Host
---@return mf.compiler.Intervals
function integers.infer(graph, range, host)
  mark_index_operands(graph)
  number_values(graph)
  local analysis = { range = range, failed = {} }
  local round = 0
  repeat
    round = round + 1
    analysis.intervals = Intervals.new(host)
    analysis.assumed = {}
    analysis.hopeful = round < MAX_ROUNDS
    graph:each(function(value)
      analyse(analysis, value)
    end)
  until confirm(analysis)
  mark_signed_zeros(graph)
  graph:each(check_wide_phi)
  return analysis.intervals
end

return integers
