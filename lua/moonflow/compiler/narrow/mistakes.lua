-- Code that follows the rules and still gives a wrong answer. What is surely wrong is refused, and
-- what is almost surely so gets a warning.

local elements = require "moonflow.compiler.elements"
local integers = require "moonflow.compiler.narrow.integers"
local ir = require "moonflow.compiler.ir"
local operations = require "moonflow.compiler.operations"
local refuse = require "moonflow.compiler.refuse"
local types = require "moonflow.compiler.specialise.types"

-- ---- Fractions beside 64-bit integers ----

-- Whether a number has no fraction, in all calls that the kernel serves.
local function is_whole(intervals, value)
  local pending, seen = { value }, { [value] = true }
  while #pending > 0 do
    value = table.remove(pending)
    local row, interval = operations[value.op], value.interval
    local evident = value.integer or types.is_wide(value.type) or row.rounds
    if not evident and interval.low == interval.high then
      -- Either answer is claimed, so that another number gets a warning only if it needs one.
      local gap = intervals:apply("sub", intervals:apply("ceil", interval),
        intervals:apply("floor", interval))
      if intervals:claim("inside", gap, intervals:constant(1))
        or not intervals:claim("inside", gap, intervals:constant(0))
        or not intervals:claim("inside", interval, intervals:constant(-2 ^ 64, 2 ^ 64)) then
        return false
      end
    elseif not evident and not row.closed then
      return false
    elseif not evident then
      for _, source in ipairs(ir.sources(value)) do
        pending[#pending + 1] = not seen[source] and source or nil
        seen[source] = true
      end
    end
  end
  return true
end

-- A variable that is a 64-bit integer on one path is one on all, which must lose nothing.
local function check_wide_phi(program, phi)
  for _, source in ipairs(ir.sources(phi)) do
    local may_be_nan = operations[source.op].rounds and source[1].type == "f32"
    if not source.integer and not types.is_wide(source.type)
      and (source.type ~= "weak" or may_be_nan or not is_whole(program.intervals, source)) then
      refuse.at(phi.where, "a variable is a number or an %s, depending on the path; convert the "
        .. "%s with tonumber", phi.type, phi.type)
    end
  end
end

local function check_truncation(program, value, type_name)
  for _, operand in ipairs(value) do
    if not is_whole(program.intervals, operand) then
      program:warn(value.where, "%s loses its fraction beside an %s, as in LuaJIT; convert the %s "
        .. "with tonumber, or round the number with math.floor", refuse.describe(operand),
        type_name, type_name)
    end
  end
end

-- ---- Hashes ----

local function is_large_and_odd(interval)
  return interval.low == interval.high and math.abs(interval.low) > 2 ^ 22 and interval.low % 2 == 1
end

-- The product in a sum that multiplies as a hash does, and may be too large for a double.
local function rounded_product(intervals, value, depth)
  if value.integer or not types.is_double(value.type) then
    return nil
  elseif (value.op == "add" or value.op == "sub") and depth > 0 then
    return rounded_product(intervals, value[1], depth - 1)
      or rounded_product(intervals, value[2], depth - 1)
  end
  local hashes = value.op == "mul"
    and (is_large_and_odd(value[1].interval) or is_large_and_odd(value[2].interval))
  return hashes and is_whole(intervals, value[1]) and is_whole(intervals, value[2])
    and not intervals:claim("inside", value.interval, intervals:constant(-2 ^ 53, 2 ^ 53)) and value
end

local function check_low_bits(program, value)
  local stores = value.op == "store" and elements[value.element].low
  local operands = stores and { value[#value] } or value.op == "mod" and { value[1] }
    or operations[value.op].lower == "bits" and value or {}
  for _, operand in ipairs(operands) do
    local product = rounded_product(program.intervals, operand, 3)
    if product then
      program:warn(product.where, "this product is a double, which loses its low bits past 2^53; "
        .. "to hash, multiply in 64 bits, as in x * 747796405ULL")
    end
  end
end

-- ---- Races ----

local function same_expression(a, b, depth)
  if a.key == b.key then
    return true
  elseif a.op ~= b.op or a.slot ~= b.slot or a.offset ~= b.offset or a.element ~= b.element
    or #a ~= #b or #a == 0 or depth == 0 then
    return false
  end
  for k = 1, #a do
    if not same_expression(a[k], b[k], depth - 1) then
      return false
    end
  end
  return true
end

local function rewrites(store)
  return ir.depends(store[#store], function(load)
    local same = load.op == "load" and load.slot == store.slot and load.offset == store.offset
    for k = 1, same and #load or 0 do
      same = same and same_expression(load[k], store[k], 4)
    end
    return same
  end, {})
end

-- Whether the indices that differ only in `index` all store to one element.
local function ignores(store, index)
  local known = {}
  for k = 1, #store.extents do
    if ir.depends(store[k], function(value)
      return value == index or value.extents and value.slot.use.writes
    end, known) then
      return false
    end
  end
  return true
end

local RACE = "several indices read and rewrite one element of %s at once, so updates would be "
  .. "lost; use ctx:reduce, or mf.atomic_add, _min or _max"

local function check_race(program, store)
  local intervals = program.intervals
  if program.reported then -- a count on the device may be 1
    return ignores(store, program.reported[1]) and rewrites(store)
      and program:warn(store.where, RACE, store.slot.name)
  end
  for _, index in ipairs(program.indices) do
    if ignores(store, index) and rewrites(store) and index.interval.low <= index.interval.high then
      local spread = intervals:apply("sub", index.interval, index.interval)
      if not intervals:claim("inside", spread, intervals:constant(0)) then
        refuse.at(store.where, RACE, store.slot.name)
      end
    end
  end
end

local function surely_starts(intervals, loop)
  local first, last, step = ir.bounds(loop)
  local start = integers.interval_at(intervals, first, loop)
  local limit = integers.interval_at(intervals, last, loop)
  return step.constant and (step.constant > 0 and start.high <= limit.low
    or step.constant < 0 and start.low >= limit.high)
end

local function check_races(program, region)
  ir.each_certain(region, function(value)
    if value.op == "store" and value.slot.use.reads and not value.slot.use.element
      and not value.slot.is_local then
      check_race(program, value)
    elseif value.op == "for" and (surely_starts(program.intervals, value)
      or program.reported and program.reported[1] == value.counter) then
      check_races(program, value.regions[1])
    end
  end)
end

--- Adds to the program's `warnings`, or refuses.
---@param program mf.compiler.Program
---@param request mf.compiler.Request
return function(program, request)
  program:each(function(value)
    if value.op == "phi" and types.is_wide(value.type) then
      check_wide_phi(program, value)
    elseif operations[value.op].type == "joined" and types.is_wide(value.type) then
      check_truncation(program, value, value.type)
    elseif types.is_wide(value.operand_type) then
      check_truncation(program, value, value.operand_type)
    else
      check_low_bits(program, value)
    end
  end)
  if not request.guessed then
    check_races(program, program.body)
  end
end
