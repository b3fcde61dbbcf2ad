-- Compares what a kernel prints with what plain Lua does. Each line starts with its index.
local ffi = require "ffi"

ffi.cdef [[
int printed_dup(int) __asm__("dup");
int printed_dup2(int, int) __asm__("dup2");
int printed_close(int) __asm__("close");
int printed_fileno(void *) __asm__("fileno");
]]

local MAX_LINES = 1024 -- that a device keeps

local printed = {}

local Lines = {}
Lines.__index = Lines

--- What the process writes to its standard output while `fn` runs.
function printed.capture(fn)
  local file, saved = assert(io.tmpfile()), ffi.C.printed_dup(1)
  io.stdout:flush()
  ffi.C.printed_dup2(ffi.C.printed_fileno(file), 1)
  fn()
  io.stdout:flush()
  ffi.C.printed_dup2(saved, 1)
  ffi.C.printed_close(saved)
  file:seek("set")
  local text = file:read("*a")
  file:close()
  return text
end

--- An empty list of lines, with a `print` that adds to it.
function printed.new()
  local lines = setmetatable({}, Lines)
  function lines.print(...)
    local texts = {}
    for k = 1, select("#", ...) do
      texts[k] = tostring((select(k, ...)))
    end
    lines[#lines + 1] = table.concat(texts, "\t") .. "\n"
  end
  return lines
end

--- Describes how a kernel's `output` differs from these lines, which are in the order of indices.
function Lines:difference(output)
  local by_index, last = {}, 0
  for line in output:gmatch(".-\n") do
    local index = tonumber(line:match("^%d+")) or 0
    by_index[index], last = (by_index[index] or "") .. line, math.max(last, index)
  end
  local got, want = "", table.concat(self)
  for index = 0, last do
    got = got .. (by_index[index] or "")
  end
  if got ~= want and #self <= MAX_LINES then
    return ("it prints\n%sand not\n%s"):format(got, want)
  end
end

return printed
