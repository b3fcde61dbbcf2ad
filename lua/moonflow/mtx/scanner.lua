-- Cuts a text file into lines of blank-separated fields, a block at a time, so that pipes work and
-- the text is never held whole. Lines end in LF, CRLF or CR.
local ffi = require "ffi"
local files = require "moonflow.file"

ffi.cdef [[
  void *mf_mtx_newlocale(int, const char *, void *) asm("newlocale");
  double mf_mtx_strtod(const char *, const char **, void *) asm("strtod_l");
]]

local byte, sub = string.byte, string.sub

local BLOCK_BYTES = 2 ^ 20
local MOST_FIELDS = 5
local LF, CR, SPACE, PERCENT, MINUS, ZERO, NINE = byte("\n\r %-09", 1, 7)
local NO_BREAK_SPACE = "\194\160"
local C_LOCALE = ffi.C.mf_mtx_newlocale(0, "C", nil) -- the host's may write 1.5 as 1,5
local CHARACTERS = ffi.typeof("const char *")

local number_end = ffi.new("const char *[1]")

---@class moonflow.Scanner
---@field file moonflow.File
---@field line integer the number of the latest line
---@field fields (string|number)[] its first fields; most finite numbers come as numbers
---@field private text string whole lines only
---@field private position integer
---@field private rest string the unfinished line after `text`
local Scanner = {}
Scanner.__index = Scanner

---@param file moonflow.File
---@param start string what has been read from the file already
---@return moonflow.Scanner
function Scanner.new(file, start)
  return setmetatable(
    { file = file, line = 0, fields = {}, text = "", position = 1, rest = start }, Scanner)
end

---Raises an error that names the latest line.
---@param code string
---@param format string
function Scanner:fail(code, format, ...)
  files.fail(code, "%s:%d: %s", self.file.path, self.line, format:format(...))
end

---A field of the latest line, for a message.
---@param index integer
---@return string
function Scanner:quote(index)
  local field = self.fields[index]
  local text = tostring(field)
  local exact = type(field) == "string" or tonumber(text) == field
  return files.quote(exact and text or ("%.17g"):format(field))
end

---Text that was copied from a web page has no-break spaces, which count as spaces.
---@param text string
---@return string
function Scanner.with_plain_spaces(text)
  return text:find(NO_BREAK_SPACE, 1, true) and text:gsub(NO_BREAK_SPACE, " ") or text
end

---@private
---@return boolean more
function Scanner:refill()
  local block = self.file:read(BLOCK_BYTES)
  local text = Scanner.with_plain_spaces(self.rest .. block)
  self.position = 1
  if block == "" then
    self.text, self.rest = text .. "\n", ""
    return text ~= ""
  end
  -- A CR at the very end may be half of a CRLF, so it waits for the next block.
  local last = byte(text, -1) == CR and #text - 1 or #text
  while last > 0 and byte(text, last) ~= LF and byte(text, last) ~= CR do
    last = last - 1
  end
  self.text, self.rest = sub(text, 1, last), sub(text, last + 1)
  if #self.rest > BLOCK_BYTES then
    self.file:fail("invalid_value", "a line is longer than %d bytes", BLOCK_BYTES)
  end
  return true
end

---Numbers never become strings, each of which would cost more the larger the heap has grown.
---@return string|number field
---@return integer position after the field
local function cut_field(text, first)
  local position, code, whole = first, byte(text, first), 0
  repeat
    whole = (code >= ZERO and code <= NINE) and 10 * whole + (code - ZERO) or math.huge
    position = position + 1
    code = byte(text, position)
  until code <= SPACE and (code == SPACE or (code >= 9 and code <= 13))
  if whole < 1e14 then
    return whole, position
  end
  -- LuaJIT keeps its other values in the bits of negative NaNs, which "-nan(...)" would choose.
  if byte(text, first) == MINUS and byte(text, first + 1) > NINE then
    return sub(text, first, position - 1), position
  end
  local start = ffi.cast(CHARACTERS, text) + (first - 1)
  local value = ffi.C.mf_mtx_strtod(start, number_end, C_LOCALE)
  local is_number = number_end[0] - start == position - first and math.abs(value) < math.huge
  return is_number and value or sub(text, first, position - 1), position
end

---Reads one line, up to a field that starts with `%`, into `fields`.
---@private
---@return integer count
function Scanner:split_line()
  local text, position, count = self.text, self.position, 0
  local code = byte(text, position)
  while code ~= LF and code ~= CR do
    if code == PERCENT then
      position = text:find("[\r\n]", position) --[[@as integer]]
    elseif code == SPACE or (code >= 9 and code <= 12) then
      position = position + 1
    else
      count = count + 1
      self.fields[math.min(count, MOST_FIELDS)], position = cut_field(text, position)
    end
    code = byte(text, position)
  end
  self.position = position + ((code == CR and byte(text, position + 1) == LF) and 2 or 1)
  self.line = self.line + 1
  return count
end

---Moves to the next line that is neither blank nor a comment.
---@return integer count its number of fields; 0 at the end of the file
function Scanner:next()
  local count = 0
  while count == 0 do
    if self.position <= #self.text then
      count = self:split_line()
    elseif not self:refill() then
      break
    end
  end
  return count
end

return Scanner
