-- How the kernel uses each datum, and where each index is checked. In order of preference a check
-- is settled by the call, made once before a loop, or made on the spot.
--
-- Sets on a slot `use`; on an access `checks`, the dimensions left to check there; and on a `for`
-- the checks that are `hoisted` ahead of it, or whose failure is `deferred` to its end.

local Intervals = require "moonflow.compiler.narrow.intervals"
local integers = require "moonflow.compiler.narrow.integers"
local ir = require "moonflow.compiler.ir"
local refuse = require "moonflow.compiler.refuse"

---@class mf.compiler.Use
---@field accesses mf.compiler.Value[]
---@field element boolean only the element at the kernel's own index is touched
---@field own_row boolean the first index of every access is the kernel's first
---@field update? string the atomic operation that is every access, if no old value is used
---@field reads boolean
---@field writes boolean
---@field always_writes boolean

local function collect(program)
  local slots = {}
  program:each(function(value)
    if value.extents then
      if not value.slot.use then
        value.slot.use = { accesses = {}, reads = false, writes = false, always_writes = false,
          own_row = #value.slot.extents > 0 }
        slots[#slots + 1] = value.slot
      end
      local use = value.slot.use
      table.insert(use.accesses, value)
      use.reads = use.reads or value.op ~= "store"
      use.writes = use.writes or value.op ~= "load"
      use.own_row = use.own_row and value[1] == program.indices[1]
    end
  end)
  return slots
end

local function is_element(slot, rank, intervals)
  if rank == 0 or #slot.extents ~= rank or slot.is_local then
    return false
  end
  for _, access in ipairs(slot.use.accesses) do
    for dimension, extent in ipairs(access.extents) do
      local index = access[dimension]
      local own = index.op == "index" and index.dimension == dimension
      if not own or access.op ~= "load" and access.op ~= "store" then
        return false
      elseif not Intervals.holds(intervals:apply("indexes", index.interval, extent.interval)) then
        return false
      end
    end
  end
  return true
end

-- A whole record is too large to pass to the threads that may share a loop, so the numbers that the
-- loop reads of an element are loaded `ahead` of it. A loop that stores an element of that type
-- needs none passed. If it stores to an array of that type, which may be the same data, the
-- elements are made arrays too.
local function keep_records_out_of_loops(program)
  local loops, crowded = {}, {}
  for _, loop in ipairs(program.body) do
    local uses = { loop = loop, written = {} }
    ir.each({ loop.op == "for" and loop or nil }, function(access)
      local slot = access.extents and access.slot
      if slot and slot.layout.kind ~= "number" and not slot.is_local then
        uses[#uses + 1] = access
        uses.written[slot.layout] = uses.written[slot.layout] or access.op ~= "load"
        crowded[slot.layout] = crowded[slot.layout] or access.op ~= "load" and not slot.use.element
      end
    end)
    loops[#loops + 1] = uses[1] and uses
  end
  for _, uses in ipairs(loops) do
    uses.loop.ahead = {}
    for _, access in ipairs(uses) do
      local slot = access.slot
      slot.use.element = slot.use.element and not crowded[slot.layout]
      if slot.use.element and not uses.written[slot.layout] then
        table.insert(uses.loop.ahead, access)
      end
    end
  end
end

-- Follows one number of an element along every path. `written` has, for each construct, whether all
-- its edges so far come after a store. The edges that repeat a loop can be ignored: a write is
-- never undone.
local function trace_number(slot, offset, region, done, written)
  for _, value in ipairs(region) do
    if value.slot == slot and (value.offset or 0) == offset then
      slot.use.reads = slot.use.reads or value.op == "load" and not done
      done = done or value.op == "store"
    elseif value.op == "exit" then
      written[value.target] = done and written[value.target] ~= false
    elseif value.op == "return" then
      slot.use.always_writes = slot.use.always_writes and done
    end
    for _, inner in ipairs(value.regions or {}) do
      trace_number(slot, offset, inner, done, written)
    end
    done = done or not ir.repeats(value) and written[value] == true
  end
end

local function trace_element(program, slot, layout, offset)
  for _, field in ipairs(layout.fields or {}) do
    trace_element(program, slot, field.layout, offset + field.offset)
  end
  local count = layout.fields and 0 or layout.kind == "number" and 1 or layout.count
  for k = 0, count - 1 do
    trace_number(slot, offset + k * layout.size / count, program.body, false, {})
  end
end

local function settle(access, intervals)
  access.checks = {}
  for dimension, extent in ipairs(access.slot.use.element and {} or access.extents) do
    local interval = integers.interval_at(intervals, access[dimension], access)
    if not intervals:claim("indexes", interval, extent.interval) then
      table.insert(access.checks, { access = access, dimension = dimension, interval = interval })
    end
  end
end

-- Every interval at each corner of the range, where an affine index has its extremes.
local function corners(range, intervals)
  local list = {}
  for corner = 0, 2 ^ #range - 1 do
    local point = {}
    for dimension, ends in ipairs(range) do
      if ends[1] >= ends[2] then
        return {}
      end
      point[dimension] = math.floor(corner / 2 ^ (dimension - 1)) % 2 == 0 and ends[1]
        or ends[2] - 1
    end
    list[#list + 1] = intervals:at(point)
  end
  return list
end

local function refute(check, at_corners)
  local access = check.access
  local extent = access.extents[check.dimension].interval.low
  for _, ends in ipairs(at_corners) do
    local index = ends[check.interval] or check.interval
    if index.low <= index.high and (index.high <= -1 or index.low >= extent) then
      local part = #access.extents > 1 and string.format("dimension %d of ", check.dimension) or ""
      refuse.with_code("out_of_bounds", access.where, "%s%s: index %.17g is outside [0, %.17g)",
        part, access.slot.name, index.high <= -1 and index.high or index.low, extent)
    end
  end
end

local function refute_all(program, range, intervals)
  local at_corners
  ir.each_certain(program.body, function(value)
    for _, check in ipairs(value.checks or {}) do
      at_corners = at_corners or corners(range, intervals)
      refute(check, at_corners)
    end
  end)
end

-- Moves ahead of a loop the checks of indices that it does not change, and with a step of 1 or -1
-- those of its counter. Returns whether the loop is then known to be no longer than some data.
local function hoist(loop, step)
  local counter, inside, bounded = math.abs(step) == 1 and loop.counter, {}, false
  ir.each({ loop }, function(value)
    inside[value] = true
  end)
  ir.each_certain(loop.regions[1], function(access)
    for k = access.checks and #access.checks or 0, 1, -1 do
      local index = access[access.checks[k].dimension]
      if index == counter or not inside[index.owner or index] then
        table.insert(loop.hoisted, table.remove(access.checks, k))
      end
    end
    for dimension in ipairs(access.extents or {}) do
      bounded = bounded or access[dimension] == counter
    end
  end)
  return bounded
end

-- A branch out of a loop keeps a GPU from overlapping the loads of several iterations. In a loop
-- that only reads, a failed load therefore gives 0, and the index stops when the loop ends.
local function defer(loop)
  if not ir.holds_any(loop, function(value)
    return value ~= loop and ir.repeats(value) or value.op == "print"
      or value.extents and (value.op ~= "load" or value.slot.is_local)
  end) then
    ir.each(loop.regions[1], function(access)
      for _, check in ipairs(access.checks or {}) do
        table.insert(loop.deferred, check)
      end
    end)
  end
end

-- A `for` is regular if the number of its iterations is known when it starts.
local function lighten(loop, intervals)
  local step = select(3, ir.bounds(loop)).constant or 0
  loop.hoisted, loop.deferred = {}, {}
  loop.regular = loop.counter.integer and step ~= 0 and #loop.edges > 1 and not ir.escapes(loop)
  if loop.regular
    and (hoist(loop, step) or integers.are_narrow(intervals, loop.counter.interval)) then
    defer(loop)
  end
end

---@param program mf.compiler.Program
---@param request mf.compiler.Request
---@param intervals mf.compiler.Intervals
---@return mf.compiler.Slot[] slots the data that the kernel touches
return function(program, request, intervals)
  local slots = collect(program)
  for _, slot in ipairs(slots) do
    slot.use.element = is_element(slot, #request.range, intervals)
  end
  keep_records_out_of_loops(program)
  for _, slot in ipairs(slots) do
    if slot.use.element then
      slot.use.reads, slot.use.always_writes = false, program.ends == true
      trace_element(program, slot, slot.layout, 0)
      for dimension, extent in ipairs(slot.use.accesses[1].extents) do
        intervals:claim("indexes", slot.use.accesses[1][dimension].interval, extent.interval)
      end
    end
  end
  for _, slot in ipairs(slots) do
    for _, access in ipairs(slot.use.accesses) do
      settle(access, intervals)
    end
  end
  if not request.guessed then
    refute_all(program, request.range, intervals)
  end
  program:each(function(value)
    if value.op == "for" then
      lighten(value, intervals)
    end
  end)
  local data = {}
  for _, slot in ipairs(slots) do
    data[#data + 1] = not slot.is_local and slot or nil
  end
  return data
end
