-- What a command-line example needs besides its idea: arguments, a clock, and failures of one line.
local ffi = require "ffi"

ffi.cdef [[ int example_clock_gettime(int clock, long time[2]) asm("clock_gettime"); ]]

local CLOCK_MONOTONIC = 1

local program = {}

---Ends the program with one line on stderr, unless `condition` holds.
---@param condition any
---@param format string
function program.check(condition, format, ...)
  if not condition then
    io.stdout:flush()
    io.stderr:write(arg[0]:match("[^/]*$"), ": ", format:format(...), "\n")
    os.exit(1)
  end
end

---Calls `body`; an error from it ends the program with one line, not a traceback.
---@generic T
---@param body fun(...): T
---@return T
function program.try(body, ...)
  local ok, result = pcall(body, ...)
  program.check(ok, "%s", ok or tostring(result):gsub("^.-moonflow: ", ""))
  return result
end

---A whole number from the command line.
---@param position integer
---@param name string
---@param default integer
---@param least integer
---@return integer
function program.count(position, name, default, least)
  local value = tonumber(arg[position] or default)
  program.check(value and value >= least and value < 2 ^ 31 and value % 1 == 0,
    "%s must be a whole number from %d to 2^31 - 1, not '%s'", name, least, arg[position])
  return value --[[@as integer]]
end

---Takes `--name=VALUE` out of the command line.
---@param name string
---@return string?
function program.option(name)
  for position, word in ipairs(arg) do
    if word:sub(1, #name + 3) == "--" .. name .. "=" then
      return table.remove(arg, position):sub(#name + 4)
    end
  end
end

---@return number seconds of wall time, from an arbitrary start
function program.now()
  local time = ffi.new("long[2]")
  ffi.C.example_clock_gettime(CLOCK_MONOTONIC, time)
  return tonumber(time[0]) + 1e-9 * tonumber(time[1])
end

return program
