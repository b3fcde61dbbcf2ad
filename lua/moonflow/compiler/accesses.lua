-- How the kernel uses each datum, and where each index is checked. In order of preference a check
-- is settled by the call, made once before a loop, or made on the spot.
--
-- Sets on an access `checks`, the dimensions left to check, and on a slot `use`.

local Graph = require "moonflow.compiler.graph"
local Intervals = require "moonflow.compiler.intervals"
local integers = require "moonflow.compiler.integers"
local refuse = require "moonflow.compiler.refuse"

---@class mf.compiler.Use
---@field accesses mf.compiler.Value[]
---@field element boolean only the element at the kernel's own index is touched
---@field reads boolean
---@field writes boolean
---@field always_writes boolean

local function collect(graph)
  local slots = {}
  graph:each(function(value)
    if value.extents then
      if not value.slot.use then
        value.slot.use = { accesses = {}, reads = false, writes = false, always_writes = false }
        slots[#slots + 1] = value.slot
      end
      local use = value.slot.use
      table.insert(use.accesses, value)
      use.reads = use.reads or value.op ~= "store"
      use.writes = use.writes or value.op ~= "load"
    end
  end)
  return slots
end

local function is_element(slot, rank, intervals)
  if rank == 0 or #slot.extents ~= rank then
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

-- Follows an element along every path. Back edges can be ignored, since a write is never undone.
local function trace_element(graph, slot)
  local use, written = slot.use, {}
  use.reads = false
  for _, block in ipairs(graph.blocks) do
    local done = #block.predecessors > 0
    for _, predecessor in ipairs(block.predecessors) do
      done = done and written[predecessor] ~= false
    end
    for _, value in ipairs(block.values) do
      if value.slot == slot then
        use.reads = use.reads or value.op == "load" and not done
        done = done or value.op == "store"
      end
    end
    written[block] = done
  end
  use.always_writes = written[graph.exit] == true
end

local function settle(access, intervals)
  access.checks = {}
  for dimension, extent in ipairs(access.slot.use.element and {} or access.extents) do
    local interval = integers.interval_in(intervals, access[dimension], access.block)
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

local function refute_all(graph, slots, range, intervals)
  local always, at_corners = Graph.dominators(graph.exit), nil
  for _, slot in ipairs(slots) do
    for _, access in ipairs(slot.use.accesses) do
      for _, check in ipairs(always[access.block] and access.checks or {}) do
        at_corners = at_corners or corners(range, intervals)
        refute(check, at_corners)
      end
    end
  end
end

-- Moves the checks of `x[k]` ahead of a loop over k. Returns whether the loop is then known to be
-- no longer than some data.
local function hoist(header, body)
  local loop, bounded = header.loop, false
  local every_pass = Graph.dominators(header.predecessors[2], header)
  for _, access in ipairs(body.accesses) do
    if every_pass[access.block] then
      for k = #access.checks, 1, -1 do
        if access[access.checks[k].dimension] == loop.counter then
          table.insert(loop.hoisted, table.remove(access.checks, k))
        end
      end
      for dimension in ipairs(access.extents) do
        bounded = bounded or access[dimension] == loop.counter
      end
    end
  end
  return bounded
end

-- A branch out of a loop keeps a GPU from overlapping the loads of several passes. In a short loop
-- that only reads, a failed load therefore gives 0, and the kernel stops when the loop ends.
local function defer(loop, body)
  for _, access in ipairs(body.accesses) do
    for _, check in ipairs(access.checks) do
      access.deferred = true
      table.insert(loop.deferred, check)
    end
  end
end

-- The accesses of each loop, less those of its inner loops. A block belongs to the loop whose
-- header's `yes` arm dominates it, which is exact for a `for` with one exit.
local function loop_bodies(graph)
  local bodies, body_of = {}, {}
  for _, block in ipairs(graph.blocks) do
    local above = block.dominator
    local body = above and (above.yes == block and bodies[above] or body_of[above])
    body_of[block] = body
    if block.loop then
      bodies[block] = block.loop.counter and { accesses = {}, plain = true }
    end
    if body then
      body.plain = body.plain and not block.loop
      for _, value in ipairs(block.values) do
        body.accesses[#body.accesses + 1] = value.extents and value or nil
        body.plain = body.plain and (not value.extents or value.op == "load")
      end
    end
  end
  return bodies
end

local function lighten_loops(graph)
  for header, body in pairs(loop_bodies(graph)) do
    local loop = header.loop
    local unit_step = math.abs(loop.counter.step.constant or 0) == 1
    if loop.single_exit and loop.counter.integer and unit_step and header.predecessors[2] then
      loop.hoisted = {}
      loop.deferred = {}
      if hoist(header, body) and body.plain then
        defer(loop, body)
      end
    end
  end
end

---@param graph mf.compiler.Graph
---@param request mf.compiler.Request
---@param intervals mf.compiler.Intervals
---@return mf.compiler.Slot[] slots the data that the kernel touches
return function(graph, request, intervals)
  local slots = collect(graph)
  for _, slot in ipairs(slots) do
    slot.use.element = is_element(slot, #request.range, intervals)
    if slot.use.element then
      trace_element(graph, slot)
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
    refute_all(graph, slots, request.range, intervals)
  end
  lighten_loops(graph)
  return slots
end
