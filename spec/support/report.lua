-- The busted output handler: a line of progress per file, then the skips under their reasons, the
-- failures, and last of all the line "N passed, N failed, N skipped".
local pretty = require "pl.pretty"

local MARKS = { success = "+", pending = ".", failure = "F", error = "E" }

local function text_of(message)
  return type(message) == "string" and message or pretty.write(message)
end

--- The reason is the message given to `pending`, or else the parentheses that end the name.
local function name_and_reason(skip)
  if skip.message then
    return skip.name, (text_of(skip.message):gsub("^.-:%d+: ", ""))
  end
  local name, reason = skip.name:match("^(.*) %((.-)%)$")
  return name or skip.name, reason or "no reason given"
end

local function write_skips(skips)
  local reasons, names = {}, {}
  for _, skip in ipairs(skips) do
    local name, reason = name_and_reason(skip)
    if not names[reason] then
      reasons[#reasons + 1] = reason
      names[reason] = {}
    end
    table.insert(names[reason], name)
  end
  for _, reason in ipairs(reasons) do
    io.write("\nSkipped (", reason, "):\n  ", table.concat(names[reason], "\n  "), "\n")
  end
end

local function write_failures(failures, verbose)
  for _, failure in ipairs(failures) do
    io.write("\nFailed: ", failure.name, "\n", text_of(failure.message), "\n")
    if (verbose or failure.isError) and failure.trace and failure.trace.traceback then
      io.write((failure.trace.traceback:gsub("^\n", "")), "\n")
    end
  end
end

return function(options)
  local busted = require "busted"
  local handler = require("busted.outputHandlers.base")()

  -- Flushed at once, so that a crash or a hang shows where it happened.
  local function on(event, write)
    busted.subscribe(event, function(...)
      write(...)
      io.flush()
      return nil, true
    end)
  end

  on({ "file", "start" }, function(file)
    io.write(file.name, " ")
  end)
  on({ "test", "end" }, function(_, _, status)
    io.write(MARKS[status])
  end)
  on({ "file", "end" }, function(file)
    io.write((" %.1f s\n"):format(file.duration or 0))
  end)
  on({ "exit" }, function()
    write_skips(handler.pendings)
    write_failures(handler.failures, options.verbose)
    write_failures(handler.errors, options.verbose)
    local failed = #handler.failures + #handler.errors
    io.write(("\n%d passed, %d failed, %d skipped\n"):format(
      handler.successesCount, failed, handler.pendingsCount))
  end)

  return handler
end
