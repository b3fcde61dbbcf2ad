-- Wall time, and the median of a list.

local ffi = require "ffi"

ffi.cdef [[
  typedef struct { long seconds, nanoseconds; } bench_time;
  int bench_clock_gettime(int clock, bench_time *time) __asm__("clock_gettime");
]]

local CLOCK_MONOTONIC = 1
local time = ffi.new("bench_time") --[[@as table]]

local clock = {}

---@return number seconds
function clock.now()
  ffi.C.bench_clock_gettime(CLOCK_MONOTONIC, time)
  return tonumber(time.seconds) + tonumber(time.nanoseconds) * 1e-9
end

---@param numbers number[] sorted in place
---@return number
function clock.median(numbers)
  table.sort(numbers)
  return numbers[math.floor(#numbers / 2) + 1]
end

return clock
