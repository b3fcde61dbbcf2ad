-- The interval that a number lies in, as a formula of the call's range, extents and numbers. The
-- compiler evaluates each formula for the call at hand. Where it acts on the result it makes a
-- claim, and the kernel then serves only calls for which the claims hold.
--
-- The arithmetic is in src/binding/kernels/interval.c, which also checks the claims at each call.
-- An interval is finite, and then holds no NaN, or else it is the whole line. One with low > high
-- belongs to code that does not run.

---@class mf.compiler.Interval
---@field op string
---@field low number
---@field high number
---@field id integer
---@field varies? boolean whether another call may give other ends
---@field slot? mf.compiler.Slot
---@field dimension? integer
---@field [integer] mf.compiler.Interval

---@class mf.compiler.Intervals
---@field host mf.compiler.Host
---@field varying mf.compiler.Interval[] operands first
---@field claims table<mf.compiler.Interval, boolean>
---@field known table<string, mf.compiler.Interval>
---@field count integer
---@field whole mf.compiler.Interval
local Intervals = {}
Intervals.__index = Intervals

---@param host mf.compiler.Host
---@return mf.compiler.Intervals
function Intervals.new(host)
  local intervals = { host = host, varying = {}, claims = {}, known = {}, count = 0 }
  setmetatable(intervals, Intervals)
  intervals.whole = intervals:constant(-math.huge, math.huge)
  return intervals
end

function Intervals:intern(key, interval)
  if not self.known[key] then
    self.count = self.count + 1
    interval.id = self.count
    self.known[key] = interval
    self.varying[#self.varying + 1] = interval.varies and interval or nil
  end
  return self.known[key]
end

---@param low number
---@param high? number
---@return mf.compiler.Interval
function Intervals:constant(low, high)
  high = high or low
  if self.whole and low - low + (high - high) ~= 0 then
    return self.whole
  end
  local key = string.format("%.17g %.17g", low, high)
  return self:intern(key, { op = "constant", low = low, high = high })
end

--- An input of the call: "index", "extent" or "number".
---@param op string
---@param value mf.compiler.Value
---@param low number
---@param high number
---@return mf.compiler.Interval
function Intervals:input(op, value, low, high)
  low, high = self.host.interval("union", low, high, low, high)
  return self:intern(op .. value.id, {
    op = op,
    low = low,
    high = high,
    varies = true,
    slot = value.slot,
    dimension = value.dimension,
  })
end

-- What an unknown second operand does not make unknown.
local REFINEMENTS = { below = true, above = true, at_most = true, at_least = true, except = true }

---@param op string
---@param a mf.compiler.Interval
---@param b? mf.compiler.Interval
---@return mf.compiler.Interval
function Intervals:apply(op, a, b)
  b = b or a
  local varies = a.varies or b.varies
  -- A formula brings at most two constants along, and every call has room for `max_intervals`.
  local full = varies and 3 * #self.varying >= self.host.max_intervals
  if a == self.whole or b == self.whole or full then
    return REFINEMENTS[op] and a or self.whole
  end
  local low, high = self.host.interval(op, a.low, a.high, b.low, b.high)
  if not varies then
    return self:constant(low, high)
  end
  local key = string.format("%s %d %d", op, a.id, b.id)
  return self:intern(key, { op = op, low = low, high = high, varies = true, a, b })
end

--- Whether a test, "inside" or "indexes", passes for this call.
---@param test mf.compiler.Interval
---@return boolean
function Intervals.holds(test)
  return test.low == 1
end

--- Claims that a test passes, if it does for this call.
---@param op "inside"|"indexes"
---@param a mf.compiler.Interval
---@param b mf.compiler.Interval
---@return boolean claimed
function Intervals:claim(op, a, b)
  local test = self:apply(op, a, b)
  if test.varies and Intervals.holds(test) then
    self.claims[test] = true
  end
  return Intervals.holds(test)
end

--- The ends of every varying interval, at one point of the range.
---@param point number[]
---@return table<mf.compiler.Interval, mf.compiler.Interval>
function Intervals:at(point)
  local ends = {}
  for _, interval in ipairs(self.varying) do
    local low, high = interval.low, interval.high
    if interval.op == "index" then
      low, high = point[interval.dimension], point[interval.dimension]
    elseif interval[1] then
      local a, b = ends[interval[1]] or interval[1], ends[interval[2]] or interval[2]
      low, high = self.host.interval(interval.op, a.low, a.high, b.low, b.high)
    end
    ends[interval] = { low = low, high = high }
  end
  return ends
end

--- The claims and what they rest on, operands first. Each gets its `position` in the list.
---@param wanted? mf.compiler.Interval another that each call must compute
---@return mf.compiler.Interval[]
function Intervals:program(wanted)
  local list = {}
  local function include(interval)
    if not interval.position then
      for _, operand in ipairs(interval) do
        include(operand)
      end
      list[#list + 1] = interval
      interval.position = #list
    end
  end
  for _, interval in ipairs(self.varying) do
    if self.claims[interval] then
      include(interval)
    end
  end
  if wanted then
    include(wanted)
  end
  return list
end

return Intervals
