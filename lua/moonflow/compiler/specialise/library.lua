-- The functions that the compiler knows by name. Most are a row of operations.lua. The others are
-- here: each gets the operators and its arguments, and returns a list of results.

local bitcast = require "moonflow.values.bitcast"
local elements = require "moonflow.compiler.elements"
local layouts = require "moonflow.values.layouts"
local objects = require "moonflow.values.objects"
local operations = require "moonflow.compiler.operations"
local refuse = require "moonflow.compiler.refuse"
local values = require "moonflow.compiler.specialise.values"

local NIL, METATABLE, describe = values.NIL, values.METATABLE, refuse.describe
local MAX_RESULTS = 256
local MAX_PRINTED = 30 -- MF_LINE_VALUES

local BY_NAME = {}
for op, row in pairs(operations) do
  for _, name in ipairs(row.lua or {}) do
    BY_NAME[name] = op
  end
end

local library = {}

local function check_count(self, value, name)
  local numbers = self.captures:freeze { self:number(value, name) }
  if not numbers then
    refuse.for_want_of_constant(self.program.where, "%s needs a constant or a captured number",
      name)
  end
  return numbers[1]
end

-- ---- Numbers ----

library["math.modf"] = function(self, x)
  x = self:number(x, "math.modf")
  return { self:apply("trunc", x), self:apply("fraction", x) }
end

library["math.frexp"] = function(self, x)
  x = self:number(x, "math.frexp")
  return { self:apply("mantissa", x), self:apply("exponent", x) }
end

library["math.log"] = function(self, x, base)
  x = self:number(x, "math.log")
  return { self:apply(base and "log_base" or "log", x, base and self:number(base, "math.log")) }
end

for _, op in ipairs { "min", "max" } do
  library["math." .. op] = function(self, result, ...)
    result = self:number(result, "math." .. op)
    for _, operand in ipairs { ... } do
      result = self:apply(op, result, self:number(operand, "math." .. op))
    end
    return { result }
  end
end

-- ---- Element types ----

local function check_type(self, value, name, allows_records)
  value = self:resolve(value)
  local layout = layouts.of(value.text or value.kind == "table" and value.slot.object)
  if not layout or layout.kind ~= "number" and not allows_records then
    self:refuse("%s needs %s, not %s", name, allows_records and "an element type"
      or "the name of a number type", value.text and refuse.printable(value.text)
      or describe(value))
  elseif value.kind == "table" then
    self.captures:are_equal(value, self.captures:constant(layout.object, layout.name))
  end
  return layout
end

local CONVERSIONS = { f32 = "f32", f64 = "tonumber", f16 = "round_half", bf16 = "round_half" }

library["mf.cast"] = function(self, name, number)
  name, number = check_type(self, name, "mf.cast").name, self:number(number, "mf.cast")
  local op, element, known = CONVERSIONS[name] or "convert", elements[name], number.constant
  if known and element.low and known % 1 == 0 and known >= element.low
    and known <= element.high then
    return { self.program:integer(known + 0) }
  end
  return { operations[op].type ~= "element" and self:apply(op, number)
    or self.program:add { op = op, kind = "number", element = name, number } }
end

library["mf.bitcast"] = function(self, name, number, from)
  name, number = check_type(self, name, "mf.bitcast").name, self:number(number, "mf.bitcast")
  local source = from and check_type(self, from, "mf.bitcast").name or bitcast.SOURCES[name]
  local given = not from and number.extents and number.element
  if not source or elements[source].bytes ~= elements[name].bytes then
    self:refuse("mf.bitcast to %s needs a type of the same size as its third argument", name)
  elseif given and given ~= source and (elements[given].real or elements[source].real)
    and not (elements[given].wide and elements[name].wide) then
    self:refuse("mf.bitcast to %s takes the bits of an %s, and this element is an %s; name the "
      .. "type to take them from as its third argument", name, source, given)
  end
  return { self.program:add { op = "bitcast", kind = "number", element = name, from = source,
    is_default = not from, number } }
end

-- A type that is named in a kernel is made when the kernel is compiled.
for name, make in pairs { ["mf.vec"] = objects.vector, ["mf.mat"] = objects.matrix } do
  library[name] = function(self, component, ...)
    local sizes = {}
    for k, size in ipairs { ... } do
      sizes[k] = check_count(self, size, name)
    end
    local made, result = pcall(make, check_type(self, component, name).name, unpack(sizes))
    if not made then
      self:refuse("%s", (string.gsub(tostring(result), "^.*moonflow: [%l_]+: ", "")))
    end
    return { self.captures:constant(result, tostring(result)) }
  end
end

library["mf.array"] = function(self, element_type, length)
  local layout = check_type(self, element_type, "mf.array", true)
  length = check_count(self, length, "mf.array")
  if length < 1 or length % 1 ~= 0 then
    self:refuse("the length of an array must be a whole number from 1, not %.14g", length)
  end
  return { self:new_array(layout, length, "an array") }
end

-- ---- Tables ----

local function check_table(self, value, name)
  value = self:resolve(value)
  if not values.is_table(value) then
    self:refuse("%s needs a table, not %s", name, describe(value))
  end
  return value
end

local TYPE_NAMES = { object = "table", shape = "table", builtin = "function", data = "userdata",
  token = "userdata", expression = "userdata", text = "string" }

function library.type(self, value)
  value = self:resolve(value)
  if value.kind == "mixed" or value.kind == "optional" or value.may_be_nil then
    self:refuse("%s needs a value of one type, not %s",
      self.frame.hidden and "this operation" or "type", describe(value))
  end
  return { values.of(self.program, values.is_struct(value) and "table" or TYPE_NAMES[value.kind]
    or value.kind) }
end

function library.setmetatable(self, container, metatable)
  container, metatable = check_table(self, container, "setmetatable"), self:resolve(metatable)
  if self:metamethod(container, "__metatable") then
    self:refuse("a protected metatable cannot be changed")
  end
  self:raw_set(container, METATABLE,
    metatable.kind == "nil" and NIL or check_table(self, metatable, "setmetatable"))
  return { container }
end

function library.getmetatable(self, value)
  value = self:resolve(value)
  if values.phi_kind(value) or value.kind == "data" then
    return { NIL }
  end
  value = check_table(self, value, "getmetatable")
  return { self:metamethod(value, "__metatable") or self:raw_get(value, METATABLE) }
end

function library.rawget(self, container, key)
  return { self:index_table(check_table(self, container, "rawget"), self:resolve(key), true) }
end

function library.rawset(self, container, key, value)
  self:store_table(check_table(self, container, "rawset"), self:resolve(key), value or NIL, true)
  return { container }
end

function library.rawequal(self, a, b)
  return { self:equal(self:resolve(a), self:resolve(b), true) }
end

function library.select(self, which, ...)
  local list = { ... }
  if which and which.text == "#" then
    if self:resolve(list[#list]).may_be_nil then
      self:refuse("the number of these values may depend on the path; test the last one first")
    end
    return { self.program:integer(#list) }
  end
  local first = check_count(self, which, "select")
  first = first < 0 and #list + 1 + first or first
  if first < 1 then
    self:refuse("the index of select is out of range")
  end
  return { unpack(list, math.min(first, #list + 1)) }
end

function library.unpack(self, container, first, last)
  container = check_table(self, container, "unpack")
  first = first and check_count(self, first, "unpack") or 1
  last = check_count(self, last or self:count_entries(container), "unpack")
  if last - first >= MAX_RESULTS then
    self:refuse("unpack gives at most %d values in a kernel", MAX_RESULTS)
  end
  local list = {}
  for key = first, last do
    list[#list + 1] = self:raw_get(container, key)
  end
  return list
end

function library.ipairs(self, container)
  if self:resolve(container).kind == "data" then
    self:refuse("ipairs takes no data, which counts from 0; write for k = 0, #x - 1")
  end
  return { { kind = "builtin", builtin = "the iterator of ipairs" },
    check_table(self, container, "ipairs"), self.program:integer(0) }
end

library["the iterator of ipairs"] = function(self, container, previous)
  if not (previous and type(previous.constant) == "number") then
    refuse.for_want_of_constant(self.program.where, "ipairs takes only a short table in a kernel; "
      .. "use a numeric for")
  end
  local key = self.program:integer(previous.constant + 1)
  local value = self:resolve(self:raw_get(check_table(self, container, "ipairs"), key.constant))
  if value.may_be_nil or value.kind == "mixed" then
    self:refuse("ipairs needs a table whose length is the same on every path")
  end
  return value.kind ~= "nil" and { key, value } or {}
end

-- ---- Failures and output ----

local function text_of(self, value, name)
  value = self:resolve(value)
  if value.kind ~= "string" then
    self:refuse("%s needs a constant string, not %s; print can show numbers", name, describe(value))
  end
  return refuse.printable(value.text)
end

-- Whether Moonflow's own functions, once the script has called them, surely come here.
local function is_certain_misuse(self)
  local frame = self.frame
  while frame.hidden and frame.region == self.program.region do
    for _, arrivals in pairs(frame.arrivals) do
      if arrivals[1] then
        return false
      end
    end
    frame = frame.caller
  end
  return frame ~= self.frame and not frame.hidden and frame.flow ~= nil
end

local function fail_unless(self, condition, text, indices)
  if condition.constant == false and is_certain_misuse(self) then
    self:refuse("%s", text)
  elseif not condition.constant then
    self.program:add { op = "assert", text = text, condition,
      unpack(indices or self.program.reported or self.program.indices) }
    self.frame.registers.heap[condition] = true
  end
  if condition.constant == false then
    self.program.ends = true
    self.program:add { op = "return", self.program.returns_value and self.program:constant(0)
      or nil }
    self.frame.registers = nil
  end
end

function library.assert(self, value, text, ...)
  fail_unless(self, self:truth(value or NIL, true),
    text and text_of(self, text, "assert") or "assertion failed!")
  return { value, text, ... }
end

function library.error(self, text, level)
  local frame = self.frame
  for _ = 2, level and not frame.hidden and check_count(self, level, "error") or 1 do
    if frame.caller then
      self.program.where, frame = frame.called_at or self.program.where, frame.caller
    end
  end
  fail_unless(self, self.program:constant(false), text_of(self, text, "error"))
  return {}
end

function library.tostring(self, value)
  value = self:resolve(value)
  local method = self:metamethod(value, "__tostring") or values.is_struct(value)
    and self:raw_get(self.captures:constant(value.layout.metatable, value.name), "__tostring")
  if method then
    return { self:call(method, value)[1] or NIL }
  elseif value.kind == "nil" or type(value.constant) == "boolean" then
    return { values.of(self.program, tostring(value.constant)) }
  elseif value.kind == "boolean" and not value.may_be_nil then
    return { { kind = "text", pieces = { "", "" }, formats = {}, value } }
  elseif value.kind ~= "number" and value.kind ~= "string" and value.kind ~= "text" then
    self:refuse("a kernel can print numbers, booleans, strings and tables with __tostring, but "
      .. "not %s", describe(value))
  end
  return { self:concatenate(value) }
end

library["table.concat"] = function(self, list, separator, first, last)
  local parts = {}
  for k, part in ipairs(library.unpack(self, list, first, last)) do
    parts[#parts + 1] = k > 1 and separator or nil
    parts[#parts + 1] = part
  end
  return { self:concatenate(unpack(parts)) }
end

local function convert(self, conversion, value)
  local width, precision, letter = string.match(conversion, "^([1-9]?%d?)%.?(%d?%d?)([defg])$")
  if conversion == "s" then
    return library.tostring(self, value)[1]
  elseif not letter or string.find(conversion, "^0") or string.find(conversion, "%.%a")
    or letter == "d" and precision ~= "" then
    self:refuse("string.format takes %%s, %%d, %%e, %%f and %%g in a kernel, with a width and a "
      .. "precision")
  end
  value = self:number(value, "string.format")
  if letter == "d" then
    value = self:apply("add", self:apply("trunc", self:apply("tonumber", value)),
      self.program:constant(0))
    precision, letter = "0", "f"
  end
  return { kind = "text", pieces = { "", "" }, value,
    formats = { (tonumber(width) or 0) .. "." .. (tonumber(precision) or 6) .. letter } }
end

library["a signed number"] = function(self, pattern, number)
  local text = convert(self, string.sub(pattern.text, 2), number)
  text.formats[1] = "+" .. text.formats[1]
  return { text }
end

library["string.format"] = function(self, pattern, ...)
  pattern = self:resolve(pattern)
  local parts, used = {}, 0
  for plain, conversion in string.gmatch(pattern.text or text_of(self, pattern, "string.format"),
    "([^%%]*)%%?([^%a%%]*.?)") do
    parts[#parts + 1] = values.of(self.program, conversion == "%" and plain .. "%" or plain)
    if conversion ~= "" and conversion ~= "%" and self.frame.registers then
      used = used + 1
      parts[#parts + 1] = convert(self, conversion, (select(used, ...)))
    end
  end
  return { self.frame.registers and self:concatenate(unpack(parts)) }
end

function library.print(self, ...)
  local parts = {}
  for k, value in ipairs { ... } do
    parts[#parts + 1] = k > 1 and values.of(self.program, "\t") or nil
    parts[#parts + 1] = self.frame.registers and library.tostring(self, value)[1]
  end
  if not self.frame.registers then
    return {}
  end
  local text, pieces = self:concatenate(unpack(parts)), {}
  if #text > MAX_PRINTED then
    self:refuse("one print takes at most %d numbers in a kernel", MAX_PRINTED)
  end
  for k, piece in ipairs(text.pieces or { text.text }) do
    pieces[k] = string.gsub(piece, "%c", function(control)
      return control == "\n" and "\1n" or control == "\t" and control or "?"
    end)
  end
  self.program:add { op = "print", pieces = pieces, formats = text.formats, unpack(text) }
  return {}
end

-- For moonflow.counted, whose kernels run many of the script's indices each. Messages and profiles
-- name the script's function.
library["the script's index"] = function(self, index, fn)
  self.program.reported, self.program.prototype = { index }, fn.prototype
  self.frame.hidden, self.frame.called_at = true, fn.prototype.where
  return { index }
end

-- For the algorithms, whose kernels have indices of their own. A failure inside the call names the
-- script's, which are its first `rank` arguments.
library["a call of the script's kernel"] = function(self, rank, fn, ...)
  local outer = self.program.reported
  self.program.reported = rank.constant > 0 and { unpack({ ... }, 1, rank.constant) } or outer
  local results = self:call(fn, ...)
  self.program.reported = outer
  return results
end

library["a term of a fold"] = function(self, value)
  return { self:number(value, "a reduction or a scan") }
end

-- The compiler may be unable to tell that there is a value whenever `keep` is true.
library["a selected value"] = function(self, value, index)
  local text = "the kernel of select must return a value after true"
  value = self:resolve(value)
  if value.kind == "nil" then
    self:refuse("%s", text)
  elseif value.kind == "optional" then
    fail_unless(self, self:truth(value), text, { index })
  end
  return { value }
end

local ADVICE = {
  ["math.random"] = "use mf.rng",
  pairs = "its order is not defined, so use ipairs or name the fields",
  next = "its order is not defined, so use ipairs or name the fields",
  ["table.insert"] = "write t[#t + 1] = v, or use mf.array",
  pcall = "return a value that says what went wrong",
}

--- Calls a function of the library.
---@param self mf.compiler.Operators
---@param name string such as "math.sin"
---@param arguments mf.compiler.Value[]
---@return mf.compiler.Value[] results
return function(self, name, arguments)
  local op, numbers = BY_NAME[name], {}
  local row = operations[op]
  if library[name] then
    return library[name](self, unpack(arguments))
  elseif not row then
    self:refuse("%s is not supported in a kernel%s", name,
      ADVICE[name] and "; " .. ADVICE[name] or "")
  elseif row.access then
    return { self:atomic(op, arguments) }
  end
  for k = 1, row.arity or math.max(#arguments, 1) do
    numbers[k] = self:number(arguments[k], name)
  end
  return { self:apply(op, unpack(numbers)) }
end
