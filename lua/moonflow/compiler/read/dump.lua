-- Reads LuaJIT 2.1's dump format into prototypes. A dump always comes from the running VM, which
-- has undone the JIT's patches in it, so only its version needs checking.

local refuse = require "moonflow.compiler.refuse"

local byte, floor = string.byte, math.floor

---@class mf.compiler.Prototype
---@field source string the chunk's name, as messages show it
---@field module? string the name of Moonflow's own module that it is from; never a file's
---@field where string where the function starts
---@field parameter_count integer
---@field is_vararg boolean
---@field call_gap integer registers between a function and its first argument, plus one
---@field words integer[][] each instruction's opcode and its A, C and B bytes
---@field lines integer[] empty if stripped
---@field upvalues integer[] where a closure finds each upvalue, from 0
---@field upvalue_names string[] from 0
---@field parameter_names string[] from 0
---@field objects any[] strings, prototypes, tables and cdata constants, from 0
---@field numbers number[] from 0
---@field code? mf.compiler.Code what read/structure.lua has made of it

local VERSION = 2
local STRIPPED, TWO_SLOT_FRAMES, KNOWN_FLAGS = 2, 8, 15
local CHILD, TABLE, INT64, UINT64, COMPLEX, STRING = 0, 1, 2, 3, 4, 5
local ENTRY_NIL, ENTRY_TRUE, ENTRY_INTEGER, ENTRY_NUMBER = 0, 2, 3, 4
local VARARG = 2

local Reader = {}
Reader.__index = Reader

function Reader:bytes(count)
  self.at = self.at + count
  return string.sub(self.text, self.at - count, self.at - 1)
end

function Reader:unsigned(size)
  local value = 0
  for k = size - 1, 0, -1 do
    value = value * 256 + byte(self.text, self.at + k)
  end
  self.at = self.at + size
  return value
end

function Reader:leb128()
  local value, scale = 0, 1
  repeat
    local part = self:unsigned(1)
    value = value + part % 128 * scale
    scale = scale * 128
  until part < 128
  return value
end

function Reader:name()
  local name = self:bytes(string.find(self.text, "\0", self.at, true) - self.at)
  self.at = self.at + 1
  return refuse.printable(name)
end

local function double_from(low, high)
  local sign = high >= 2 ^ 31 and -1 or 1
  local exponent = floor(high / 2 ^ 20) % 2048
  local fraction = high % 2 ^ 20 * 2 ^ 32 + low
  if exponent == 2047 then
    return fraction == 0 and sign * math.huge or 0 / 0
  elseif exponent == 0 then
    return sign * fraction * 2 ^ -537 * 2 ^ -537
  end
  return sign * math.ldexp(fraction + 2 ^ 52, exponent - 1075)
end

local function signed(word)
  return word >= 2 ^ 31 and word - 2 ^ 32 or word
end

function Reader:number()
  local tagged = self:leb128()
  local low = floor(tagged / 2)
  if tagged % 2 == 1 then
    return double_from(low, self:leb128())
  end
  return signed(low)
end

function Reader:entry()
  local tag = self:leb128()
  if tag >= STRING then
    return self:bytes(tag - STRING)
  elseif tag == ENTRY_INTEGER then
    return signed(self:leb128())
  elseif tag == ENTRY_NUMBER then
    local low = self:leb128()
    return double_from(low, self:leb128())
  elseif tag ~= ENTRY_NIL then
    return tag == ENTRY_TRUE
  end
end

-- The constant part of a table constructor.
function Reader:template()
  local template, listed = {}, self:leb128()
  local keyed = self:leb128()
  for key = 0, listed - 1 do
    template[key] = self:entry()
  end
  for _ = 1, keyed do
    local key = self:entry()
    template[key] = self:entry()
  end
  return template
end

function Reader:object()
  local tag = self:leb128()
  if tag >= STRING then
    return self:bytes(tag - STRING)
  elseif tag == CHILD then
    return table.remove(self.finished)
  elseif tag == TABLE then
    return self:template()
  end
  local low = self:leb128()
  local high = self:leb128()
  if tag == COMPLEX then
    self:leb128()
    self:leb128()
  end
  local types = { [INT64] = "i64", [UINT64] = "u64" }
  return { type = types[tag], low = low, high = high }
end

function Reader:debug_names(prototype, upvalue_count, first_line, line_count)
  local size = line_count < 256 and 1 or line_count < 65536 and 2 or 4
  for pc = 1, #prototype.words do
    prototype.lines[pc] = first_line + self:unsigned(size)
  end
  for k = 0, upvalue_count - 1 do
    prototype.upvalue_names[k] = self:name()
  end
  for k = 0, prototype.parameter_count - 1 do
    prototype.parameter_names[k] = self:name()
    self:leb128()
    self:leb128()
  end
end

function Reader:prototype()
  local flags, parameter_count, _, upvalue_count = byte(self:bytes(4), 1, 4)
  local object_count = self:leb128()
  local number_count = self:leb128()
  local word_count = self:leb128()
  local first_line = not self.stripped and self:leb128() > 0 and self:leb128()
  local line_count = first_line and self:leb128()
  local prototype = {
    source = self.source,
    module = self.module,
    where = self.source .. ":" .. (first_line or "?"),
    parameter_count = parameter_count,
    is_vararg = floor(flags / VARARG) % 2 == 1,
    call_gap = self.call_gap,
    words = {},
    lines = {},
    upvalues = {},
    upvalue_names = {},
    parameter_names = {},
    objects = {},
    numbers = {},
  }
  for pc = 1, word_count do
    prototype.words[pc] = { byte(self:bytes(4), 1, 4) }
  end
  for k = 0, upvalue_count - 1 do
    prototype.upvalues[k] = self:unsigned(2)
  end
  for k = object_count - 1, 0, -1 do
    prototype.objects[k] = self:object()
  end
  for k = 0, number_count - 1 do
    prototype.numbers[k] = self:number()
  end
  if first_line then
    self:debug_names(prototype, upvalue_count, first_line, line_count)
  end
  return prototype
end

local function short_source(name)
  local file = string.match(name, "^[@=](.*)")
  if file then
    return refuse.printable(file)
  elseif byte(name) == 27 then
    return "(bytecode)"
  end
  local start = string.sub(string.match(name, "^%C*"), 1, 45)
  return string.format('[string "%s%s"]', start, #start < #name and "..." or "")
end

---@param text string a function's dump
---@return mf.compiler.Prototype
return function(text)
  local reader = setmetatable({ text = text, at = 4, finished = {} }, Reader)
  local version = reader:unsigned(1)
  local flags = reader:leb128()
  -- The lowest flag marks a big-endian machine.
  if version ~= VERSION or flags > KNOWN_FLAGS or flags % 2 == 1 then
    refuse.with_code("unsupported", "kernel", "this LuaJIT's bytecode (version %d, flags %d) is "
      .. "not known; Lua kernels need LuaJIT 2.1 on a little-endian machine", version, flags)
  end
  reader.stripped = floor(flags / STRIPPED) % 2 == 1
  reader.call_gap = flags >= TWO_SLOT_FRAMES and 2 or 1
  local name = not reader.stripped and reader:bytes(reader:leb128())
  reader.source = name and short_source(name) or "(bytecode)"
  reader.module = name and string.match(name, "^=(moonflow%..*)") or nil
  local size = reader:leb128()
  while size > 0 do
    local following = reader.at + size
    local prototype = reader:prototype()
    table.insert(reader.finished, prototype)
    reader.at = following
    size = reader:leb128()
  end
  return reader.finished[1]
end
