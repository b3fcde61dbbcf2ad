-- Writes a program as a body (see src/moonflow_private.h), an instruction a line. The text consists
-- of fixed words, generated names and numbers: nothing that the script named gets into it.

local elements = require "moonflow.compiler.elements"
local ir = require "moonflow.compiler.ir"
local literal = require "moonflow.compiler.literal"
local operations = require "moonflow.compiler.operations"
local strip_length = require "moonflow.compiler.strips"

local format, concat = string.format, table.concat

local MAX_INDENT = 16

--- A parameter of the body.
---@class mf.compiler.Parameter
---@field kind "value"|"array"|"element"
---@field type string
---@field slot mf.compiler.Slot
---@field dimension? integer for an extent
---@field name string

---@class mf.compiler.Printer
---@field parameters mf.compiler.Parameter[]
---@field by_key table<any, mf.compiler.Parameter> by slot for data, and else by leaf
---@field sites string[]
---@field arrays table<mf.compiler.Slot, string> their names
---@field tables string[] the declarations of those that are constant,
---@field locals string[] and of the others
---@field lines string[]
---@field depth integer
---@field declared table<mf.compiler.Value, boolean> ahead of their region
---@field leave string the statement that ends the index
---@field in_while? boolean the nearest loop of this function is a `loop`
---@field counts? boolean the iterations of its loops
---@field owned? boolean
---@field stoppable? boolean its loops test for a cancel; see kernels/stop.cuh
---@field tests? boolean one of them does
---@field helping? boolean it is in a shared loop, where a thread cannot end the index
local Printer = {}
Printer.__index = Printer

function Printer:line(text, ...)
  local indent = string.rep("    ", math.min(self.depth, MAX_INDENT))
  self.lines[#self.lines + 1] = indent .. format(text, ...)
end

-- Writes `opening`, what `fill` writes one level deeper, and `closing`.
function Printer:nested(opening, fill, closing)
  self:line("%s", opening)
  self.depth = self.depth + 1
  fill()
  self.depth = self.depth - 1
  self:line("%s", closing or "}")
end

function Printer:parameter(key, parameter)
  if not self.by_key[key] then
    parameter.name = "p" .. #self.parameters
    self.by_key[key], self.parameters[#self.parameters + 1] = parameter, parameter
  end
  return self.by_key[key].name
end

function Printer:data(slot)
  local kind = slot.use.element and "element" or "array"
  return self:parameter(slot, { kind = kind, type = slot.type, slot = slot })
end

--- What an operand is called, or a slot of data.
function Printer:name(value)
  if value.use then
    return self:data(value)
  elseif value.op == "constant" or value.op == "wide_constant" then
    return literal(value)
  elseif value.op == "extent" and value.slot.use and not value.slot.use.element then
    return format("%s.extent[%d]", self:data(value.slot), value.dimension - 1)
  elseif value.op == "capture" or value.op == "extent" then
    return self:parameter(value,
      { kind = "value", type = value.type, slot = value.slot, dimension = value.dimension })
  end
  return value.op == "index" and "index" .. value.dimension - 1 or "v" .. value.id
end

function Printer:names(values, last)
  local names = {}
  for k = 1, last or #values do
    names[k] = self:name(values[k])
  end
  return names
end

-- The number that an access reaches in an element.
local function part_of(access, element)
  return access.offset and format("mf_part_of<%s, %d>(%s)", access.element, access.offset, element)
    or element
end

function Printer:access(value)
  local data, names = self:data(value.slot), self:names(value)
  if value.slot.use.element then
    local method = names[1] and "set" or "get"
    return format("%s.%s(%s)", data, value.offset
      and format("template %s<%s, %d>", method, value.element, value.offset) or method,
      concat(names))
  end
  local place = part_of(value, format("%s(%s)", data, concat(names, ", ", 1, #value.extents)))
  local rest = concat(names, ", ", #value.extents + 1)
  return value.op == "load" and place or value.op == "store" and format("%s = %s", place, rest)
    or value.op == "load_if" and format("%s ? %s : %s(0)", rest, place, value.type)
    or format("mf_%s(&%s, %s, %s.exclusive)", value.op, place, rest, data)
end

-- The name of a local array or a table of constants, which is declared at its first use.
function Printer:array(array)
  if not self.arrays[array] then
    local name, numbers = "a" .. #self.tables + #self.locals, {}
    local declaration = format("%s %s[%d]", array.layout.device_name, name, array.extents[1])
    for k, number in ipairs(array.contents or {}) do
      numbers[k] = literal { constant = number, type = array.type }
    end
    self.arrays[array] = name
    table.insert(array.contents and self.tables or self.locals, array.contents
      and format("MF_TABLE %s = {%s};\n", declaration, concat(numbers, ", "))
      or format("    %s;\n", declaration))
  end
  return self.arrays[array]
end

function Printer:array_access(value)
  local array, index, stored = self:array(value.array), unpack(self:names(value))
  if not index then
    return format("mf_clear(%s)", array)
  end
  local place = part_of(value, format("%s[i32(%s)]", array, index))
  return stored and format("%s = %s", place, stored) or place
end

function Printer:expression(value)
  local row, names = operations[value.op], self:names(value)
  local text = value.variant and row[value.variant] or row.c
  if row.access then
    return self:access(value)
  elseif value.array then
    return self:array_access(value)
  elseif not text and row.infix then
    return concat(names, " " .. row.infix .. " ")
  end
  return (string.gsub(text or format("mf_%s($*)", value.op), "%$(.)", function(mark)
    return mark == "*" and concat(names, ", ") or mark == "T" and value.type
      or names[tonumber(mark)]
  end))
end

function Printer:define(value, text)
  if not value.type then
    return self:line("%s;", text)
  end
  self:line("%s%s = %s;", self.declared[value] and "" or format("const %s ", value.type),
    self:name(value), text)
end

-- The statement after a failed check.
function Printer:abandon()
  return self.in_while and format("if (mf_surely()) %s continue;", self.leave) or self.leave
end

-- Lists the text of a check or a print, and returns the number by which the device names it.
function Printer:site(value)
  self.sites[#self.sites + 1] = value.site
  return #self.sites - 1
end

function Printer:failure(value, condition, index, extent)
  self:line("if (%s) { guard.fail(%d, f64(%s), %s); %s}", condition, self:site(value), index,
    extent, value.goes_on and "" or self:abandon() .. " ")
end

-- The instructions that are no expression.
local statements = {}

function statements.check(self, check)
  local names = self:names(check)
  if check.failure then
    return self:line("if (!%s) { mf_fail_%s(%s); %s }", names[1], check.failure,
      concat({ "guard", self:site(check), unpack(names, 2) }, ", "), self:abandon())
  end
  local condition, index, extent = unpack(names)
  self:failure(check, "!" .. condition, index, extent)
end

function statements.print(self, value)
  self:line("mf_print(%s);", concat({ "guard", self:site(value), unpack(self:names(value)) }, ", "))
end

function statements.stray(self, stray)
  self:line("mf_stray<%s> %s = {};", stray.type, self:name(stray))
end

function statements.report(self, report)
  local stray, extent = unpack(self:names(report))
  self:failure(report, stray .. ".seen", stray .. ".index", extent)
end

function statements.count_iterations(self, count)
  local most = format("%.0fULL", count.most)
  self.counts = true
  self:failure(count, format("(iterations += %s) > %s", self:name(count[1]), most), most, "-1")
end

statements["return"] = function(self, value)
  if value[1] and self.owned then
    self:line("result = %s;", self:name(value[1]))
  end
  self:line("%s", value[1] and not self.owned and format("return %s;", self:name(value[1]))
    or self.leave)
end

-- Sets the phis all at once, since one may read another.
function Printer:assign(phis, edge)
  local names = self:names(edge, #phis)
  for k, phi in ipairs(phis) do
    if edge[k].owner == phi.owner and edge[k].op == "phi" and edge[k] ~= phi then
      self:line("const %s next%d_%d = %s;", phi.type, edge.id, k, names[k])
      names[k] = format("next%d_%d", edge.id, k)
    end
  end
  for k, phi in ipairs(phis) do
    if edge[k] ~= phi then
      self:line("%s = %s;", self:name(phi), names[k])
    end
  end
end

local function falls_through(exit)
  for _, region in ipairs(exit.target.regions) do
    if exit.region == region then
      return true
    end
  end
  return false
end

function statements.exit(self, exit)
  self:assign(exit.target.phis, exit)
  if not falls_through(exit) then
    self:line("goto end%d;", exit.target.id)
  end
end

function Printer:declare_phis(construct)
  for k, phi in ipairs(construct.phis) do
    local initial = ir.repeats(construct) and " = " .. self:name(construct[k]) or ""
    if initial ~= "" or not self.declared[phi] then
      self:line("%s%s%s;", self.declared[phi] and "" or phi.type .. " ", self:name(phi), initial)
    end
  end
end

local function needs_label(construct)
  for _, edge in ipairs(construct.edges) do
    if edge ~= construct and not falls_through(edge) then
      return true
    end
  end
  return false
end

function Printer:braces(opening, region)
  self:nested(opening .. "{", function()
    self:region(region)
  end)
end

function statements.block(self, construct)
  local first, second = construct.regions[1], construct.regions[2]
  self:declare_phis(construct)
  self:braces(second and format("if (%s) ", self:name(construct[1])) or "", first)
  if second and (#second > 1 or second[1].target ~= construct or #construct.phis > 0) then
    self:braces("else ", second)
  end
  if needs_label(construct) then
    self:line("end%d:;", construct.id)
  end
end
statements["if"] = statements.block

-- `start` and `stop` stand in for the loop's own bounds, if they are given.
function Printer:header(loop, start, stop)
  if loop.op == "loop" then
    return "for (;;) "
  end
  local counter, first, limit, step = unpack(self:names { loop.counter, ir.bounds(loop) })
  start, stop = start or first, stop or limit
  local test = loop.test == "within" and format("mf_within(%s, %s, %s)", counter, stop, step)
    or format("%s %s %s", counter, loop.test, stop)
  -- Unrolling a nest of loops could keep the compiler busy for hours, and no cancel ends NVRTC.
  local unrolls = loop.kind == "unrolled" and not (self.stoppable and strip_length(loop))
  return format("%sfor (%s %s = %s; %s; %s += %s) ", unrolls and "MF_UNROLL " or "",
    loop.counter.type, counter, start, test, counter, step)
end

-- `period` is the number of iterations for each test.
function Printer:test_for_cancel(period)
  self.tests = true
  self:line("if (cancel.%s()) %s", period > 1 and format("stops_every<%d>", period) or "stops",
    self.helping and "{ guard.strayed = true; break; }" or self.leave)
end

function Printer:iterations(loop, header, period)
  if not period and not needs_label(loop) then
    return self:braces(header, loop.regions[1])
  end
  self:nested(header .. "{", function()
    if period then
      self:test_for_cancel(period)
    end
    self:braces("", loop.regions[1])
    if needs_label(loop) then
      self:line("end%d:;", loop.id)
    end
  end)
end

-- A counted loop as strips of `length` iterations, with a test between each two.
function Printer:strips(loop, length)
  local start, stop, step = unpack(self:names { ir.bounds(loop) })
  local counter_type, from, to = loop.counter.type, "from" .. loop.id, "to" .. loop.id
  self:nested(format("for (%s %s = %s;;) {", counter_type, from, start), function()
    self:line("const %s %s = mf_strip_end<%s>(%s, %s, i64(%s) * %d);", counter_type, to,
      counter_type, from, stop, step, length)
    self:iterations(loop, self:header(loop, from, to))
    self:line("if ((%s = %s) == %s) break;", from, to, stop)
    self:test_for_cancel(1)
  end)
end

function statements.loop(self, loop)
  if loop.kind == "shared" then
    return self:shared(loop)
  end
  self:declare_phis(loop)
  local length = self.stoppable and strip_length(loop)
  if length and length > 1 and (loop.test == "<" or loop.test == ">") then
    return self:strips(loop, length)
  end
  self:iterations(loop, self:header(loop), length)
end
statements["for"] = statements.loop

function Printer:declare_exports(construct)
  for _, value in ipairs(construct.exports) do
    if not self.declared[value] then
      self.declared[value] = true
      self:line("%s %s = {};", value.type, self:name(value))
    end
  end
end

function statements.outlined(self, outlined)
  self:declare_exports(outlined)
  local leave = self.leave
  self.leave = "return false;"
  self:nested("if (!mf_outlined(guard, [&](mf_noting_guard &guard) MF_LAMBDA {", function()
    self:region(outlined.regions[1])
    self:line("return true;")
  end, "})) " .. leave)
  self.leave = leave
end

function statements.owned(self, owned)
  self:declare_exports(owned)
  local leave = self.leave
  self.leave, self.owned = "return false;", true
  self:nested("guard.alive = guard.alive && [&]() MF_LAMBDA {", function()
    local region = owned.regions[1]
    self:region(region)
    if region[#region].op ~= "return" then
      self:line("return true;")
    end
  end, "}();")
  self.leave, self.owned = leave, false
end

-- ---- Shared loops; see mf_share in kernels/share.cuh ----

function Printer:type_of(value)
  return value.use and "E" .. string.sub(self:data(value), 2) or value.type
end

function Printer:struct(name, values)
  local members = {}
  for k, value in ipairs(values) do
    members[k] = format(" %s %s;", self:type_of(value), self:name(value))
  end
  self:line("struct %s {%s };", name, concat(members))
end

-- Writes a part of the loop as a function. `inputs` names the structs that it unpacks.
function Printer:part(loop, part, inputs, result)
  local declarations = { format("const %s %s", loop.counter.type, self:name(loop.counter)) }
  for k, input in ipairs(inputs) do
    declarations[k + 1] = format("const %s &in_%s", input, input)
  end
  self:nested(format("[&](%s) MF_LAMBDA {", concat(declarations, ", ")), function()
    for _, input in ipairs(inputs) do
      for _, value in ipairs(loop[input]) do
        if not (value.use and result == "phis") then
          self:line("const auto %s = in_%s.%s;", self:name(value), input, self:name(value))
        end
      end
    end
    local region = loop.regions[part]
    local exit = result == "phis" and region[#region]
    self:region({ unpack(region, 1, #region - (exit and 1 or 0)) })
    self:line("return %s{%s};", result, concat(self:names(exit or loop[result]), ", "))
  end, "},")
end

function Printer:merge(loop)
  local identities, merges = {}, {}
  for k, phi in ipairs(loop.phis) do
    local fold, name = format("mf_fold<%s, MF_%s>", phi.type, string.upper(phi.merge)),
      self:name(phi)
    identities[k] = fold .. "::identity()"
    merges[k] = format("%s::combine(a.%s, b.%s)", fold, name, name)
  end
  self:line("mf_any_order<%s>(phis{%s},", tostring(loop.scattered or false),
    concat(identities, ", "))
  self:line("    [](const phis &a, const phis &b) MF_LAMBDA { return phis{%s}; },",
    concat(merges, ", "))
  self:line("    %s));", loop.disorder and format("[](const phis &a) MF_LAMBDA { return a.%s; }",
    self:name(loop.disorder)) or "mf_never{}")
end

function Printer:shared(loop)
  local start, stop, step = unpack(self:names { ir.bounds(loop) })
  self:declare_phis(loop)
  self:nested("{", function()
    for _, name in ipairs { "state", "loaded", "terms", "phis" } do
      self:struct(name, loop[name])
    end
    self:line("const phis after = mf_share<%s, %s%s>(guard, %s(%s), %s(%s), state{%s}, phis{%s},",
      step, tostring(loop.uniform_bounds), self.stoppable and ", " .. strip_length(loop) or "",
      loop.counter.type, start, loop.counter.type, stop, concat(self:names(loop.state), ", "),
      concat(self:names(loop.phis), ", "))
    self.helping = true
    self:part(loop, 1, { "state" }, "loaded")
    self:part(loop, 2, { "state", "loaded" }, "terms")
    self:part(loop, 3, { "state", "terms", "phis" }, "phis")
    self.helping = false
    if loop.unordered then
      self:merge(loop)
    else
      self:line("mf_ordered{});")
    end
    for _, name in ipairs(self:names(loop.phis)) do
      self:line("%s = after.%s;", name, name)
    end
  end)
end

-- ---- The function ----

function Printer:region(region)
  local in_while = self.in_while
  for _, value in ipairs(region) do
    self.in_while = value.op == "loop" or in_while and value.op ~= "for" and not value.exports
    if statements[value.op] then
      statements[value.op](self, value)
    else
      self:define(value, self:expression(value))
    end
  end
  self.in_while = in_while
end

function Printer:signature(program, result)
  local team = program.traits.takes_team
  local declarations = { team and "Team guard" or "const mf_guard &guard" }
  local templates, index_types = { team and "class Team" or nil }, {}
  for _, leaf in ipairs(program.leaves) do
    index_types[leaf.op == "index" and leaf.dimension or 0] = leaf.type
  end
  for dimension = 1, program.rank do
    declarations[dimension + 1] = format("%s index%d", index_types[dimension] or "i64",
      dimension - 1)
  end
  for k, parameter in ipairs(self.parameters) do
    templates[#templates + 1] = parameter.kind == "element" and "class E" .. k - 1 or nil
    declarations[#declarations + 1] = parameter.kind == "value" and parameter.type .. " p" .. k - 1
      or parameter.kind == "element" and format("E%d &p%d", k - 1, k - 1)
      or format("const mf_array<%s, %d> &p%d", parameter.slot.layout.device_name,
        #parameter.slot.extents, k - 1)
  end
  local template = #templates > 0 and format("template <%s>\n", concat(templates, ", ")) or ""
  return format("%sMF_INLINE %s run(%s)", template, result or "void", concat(declarations, ", "))
end

---@param program mf.compiler.Program
---@param request mf.compiler.Request
---@return { source: string, sites: string, parameters: mf.compiler.Parameter[] }
return function(program, request)
  local result = request.reduction
    and (elements[request.result_type].read_as or request.result_type)
  local sites = {}
  if request.selects then
    result, sites[1] = format("mf_choice<%s>", result), program.prototype.where .. ": out"
  end
  local printer = setmetatable({ parameters = {}, by_key = {}, sites = sites, lines = {}, depth = 1,
    declared = {}, arrays = {}, tables = {}, locals = {}, stoppable = request.stoppable,
    leave = result and "return {};" or "return;" }, Printer)
  for _, slot in ipairs(program.data) do
    printer:data(slot)
  end
  local keeps_result = result and program.traits.takes_team
  if keeps_result then
    printer:line("%s result = {};", result)
  end
  printer:region(program.body)
  if keeps_result then
    printer:line("return result;")
  end
  return {
    source = format("%s%s\n{\n%s%s%s%s\n}\n", concat(printer.tables),
      printer:signature(program, result), concat(printer.locals),
      printer.tests and "    mf_stopper<true> cancel(guard.record);\n" or "",
      printer.counts and "    u64 iterations = 0;\n" or "", concat(printer.lines, "\n")),
    sites = concat(printer.sites, "\n"),
    parameters = printer.parameters,
  }
end
