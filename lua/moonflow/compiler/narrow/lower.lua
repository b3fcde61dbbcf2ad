-- Rewrites a program in machine terms: numbers get machine types (numbers.lua), checks become
-- instructions, and a `for` gets the `test` that ends it. What is then unused is dropped.

local Builder = require "moonflow.compiler.narrow.builder"
local Numbers = require "moonflow.compiler.narrow.numbers"
local elements = require "moonflow.compiler.elements"
local integers = require "moonflow.compiler.narrow.integers"
local ir = require "moonflow.compiler.ir"
local operations = require "moonflow.compiler.operations"
local prune = require "moonflow.compiler.narrow.prune"

---@class mf.compiler.Lowering
---@field builder mf.compiler.Builder
---@field numbers mf.compiler.Numbers
---@field intervals mf.compiler.Intervals
---@field request mf.compiler.Request
---@field made table<table, mf.compiler.Value> the twin of each construct, and each check's stray
local Lowering = {}
Lowering.__index = Lowering

-- ---- Memory ----

local function site_of(check)
  local access = check.access
  local part = #access.extents > 1 and string.format("dimension %d of ", check.dimension) or ""
  return string.format("%s: %s%s", access.where, part, access.slot.name)
end

function Lowering:extent(check)
  return self.numbers:get(check.access.extents[check.dimension], "integer")
end

function Lowering:access(access)
  local builder, numbers, slot = self.builder, self.numbers, access.slot
  local made = { op = access.op, slot = slot, extents = access.extents, element = access.element,
    offset = access.offset }
  local allowed
  for _, check in ipairs(access.checks) do
    local index, extent = numbers:index(access[check.dimension]), self:extent(check)
    if self.made[check] then
      local inside = builder:apply("probe", "bool", self.made[check], index, extent)
      allowed = allowed and builder:apply("and", "bool", allowed, inside) or inside
    else
      builder:add { op = "check", site = site_of(check),
        builder:apply("inside", "bool", index, extent), index, extent }
    end
  end
  for dimension = 1, slot.use.element and 0 or #access.extents do
    made[dimension] = numbers:index(access[dimension])
  end
  made.op = allowed and "load_if" or made.op
  made[#made + 1] = allowed
  for k = #access.extents + 1, #access do
    made[#made + 1] = numbers:as(access[k], access.element)
  end
  made.type = access.op ~= "store" and access.element or nil
  if slot.is_local then
    made.op = slot.contents and "table_load" or "array_" .. made.op
    made.array, made.slot, made.extents = slot, nil, nil
  end
  made = builder:add(made)
  for _, form in ipairs(made.type and Numbers.forms(access) or {}) do
    numbers[form][access] = builder:cast(made, numbers:type_of(access, form))
  end
end

function Lowering:array_clear(value)
  self.builder:add { op = "array_clear", array = value.array }
end

-- ---- Failures and output ----

-- The letters that stand for values in the site of a print; see src/core/streams/output.h.
local FORMATS = { bool = "b", i64 = "i", u64 = "u" }

function Lowering:print(value)
  local made, texts = { op = "print" }, {}
  for k, operand in ipairs(value) do
    local letter = not value.formats[k] and FORMATS[operand.type]
    made[k] = self.numbers:as(operand, letter and operand.type or "f64")
    texts[k] = value.pieces[k] .. "\1" .. (letter or value.formats[k] or "0.14g")
  end
  made.site = table.concat(texts) .. value.pieces[#value + 1] .. "\1n"
  self.builder:add(made)
end

function Lowering:assert(value)
  local check = { op = "check", failure = value.op, site = value.where .. ": " .. value.text,
    self.numbers:get(value[1], "typed") }
  for k = 2, #value do
    check[k] = self.numbers:index(value[k])
  end
  self.builder:add(check)
end
Lowering.expect_entry = Lowering.assert

-- ---- Control ----

-- Appends to `made` what an edge gives to each form of the phis of `construct`.
function Lowering:feed(made, construct, edge)
  for _, phi in ipairs(construct.phis) do
    for _, form in ipairs(Numbers.forms(phi)) do
      made[#made + 1] = self.numbers:as(edge[phi.position], self.numbers:type_of(phi, form))
    end
  end
  return made
end

-- In a restricted state, the loops of one index have a budget.
function Lowering:count_iterations(loop, count)
  self.builder:add { op = "count_iterations", site = loop.where, most = self.request.loop_passes,
    count }
end

function Lowering:exit(exit)
  local target = exit.target
  if self.request.loop_passes and ir.repeats(target) and not target.regular then
    self:count_iterations(target, self.builder:constant(1, "i64"))
  end
  ir.link(self.builder:add(self:feed({ op = "exit" }, target, exit)), self.made[target])
end

Lowering["return"] = function(self, value)
  local result = value[1]
    and (elements[self.request.result_type].read_as or self.request.result_type)
  self.builder:add { op = "return", result and self.numbers:as(value[1], result) }
end

-- `made` has its operands. `enter` adds the first instructions of its region.
function Lowering:construct(construct, made, enter)
  local builder, program = self.builder, self.builder.program
  self.made[construct] = program:construct(made)
  for _, phi in ipairs(construct.phis) do
    for _, form in ipairs(Numbers.forms(phi)) do
      self.numbers[form][phi] = program:phi(made, { type = self.numbers:type_of(phi, form) })
    end
  end
  if ir.repeats(construct) and ir.holds_any(construct, function(value)
    return value.extents and value.op ~= "load" or value.array
  end) then
    builder.epoch = builder.epoch + 1
  end
  for _, region in ipairs(construct.regions) do
    program:nest(made, function()
      if enter then
        enter()
      end
      self:region(region)
    end)
  end
end

Lowering["if"] = function(self, choice)
  self:construct(choice, { op = "if", self.numbers:get(choice[1], "typed") })
end

function Lowering:block(block)
  self:construct(block, { op = "block" })
end

function Lowering:loop(loop)
  self:construct(loop, self:feed({ op = "loop" }, loop, loop))
end

-- The last value that an integer counter may take, going up or down.
function Lowering:last(limit, up)
  return limit.integer and self.numbers:as(limit, "i64")
    or self.builder:apply(up and "last_up" or "last_down", "i64", self.numbers:as(limit, "f64"))
end

-- An integer counter with a constant step stops before its limit, as in C, and may have 32 bits.
function Lowering:bounds(loop)
  local builder, numbers, intervals = self.builder, self.numbers, self.intervals
  local first, last, step = ir.bounds(loop)
  if not loop.counter.integer then
    return "within", numbers:as(first, "f64"), numbers:as(last, "f64"), numbers:as(step, "f64")
  elseif (step.constant or 0) == 0 then
    local stride = numbers:as(step, "i64")
    local rises = builder:apply("le", "bool", builder:constant(0, "i64"), stride)
    return "within", numbers:as(first, "i64"),
      builder:apply("select", "i64", rises, self:last(last, true), self:last(last, false)), stride
  end
  local up = step.constant > 0
  -- The loop computes values from one to a step past its limit.
  local past = intervals:constant(up and 1 or step.constant, up and step.constant or -1)
  local reach = intervals:apply("union", integers.interval_at(intervals, first, loop),
    intervals:apply("add", integers.interval_at(intervals, last, loop), past))
  local type_name = step.narrow and integers.are_narrow(intervals, reach) and "i32" or "i64"
  local limit = last.integer and numbers:as(last, numbers:widest(type_name, { last }))
    or self:last(last, up)
  local stop = builder:apply("add", limit.type, limit, builder:constant(up and 1 or -1, limit.type))
  return up and "<" or ">", numbers:as(first, type_name), builder:cast(stop, type_name),
    numbers:as(step, type_name)
end

-- An index that a loop does not change matters only if the loop runs.
function Lowering:check_invariant(check, start, stop, step)
  local builder, extent = self.builder, self:extent(check)
  local index, up = self.numbers:index(check.access[check.dimension]), step.constant > 0
  local is_empty = builder:apply("le", "bool", up and stop or start, up and start or stop)
  builder:add { op = "check", site = site_of(check),
    builder:apply("or", "bool", is_empty, builder:apply("inside", "bool", index, extent)), index,
    extent }
end

function Lowering:check_counter(loop, check, start, step)
  local builder, extent, up = self.builder, self:extent(check), step.constant > 0
  local first, last = builder:cast(start, "i64"), self:last(select(2, ir.bounds(loop)), up)
  local culprit = builder:apply("select", "i64", builder:apply("inside", "bool", start, extent),
    up and builder:cast(extent, "i64") or builder:constant(-1, "i64"), first)
  builder:add { op = "check", site = site_of(check),
    builder:apply("all_inside", "bool", up and first or last, up and last or first, extent),
    culprit, extent }
end

-- Only a counter's first value can be -0.
function Lowering:start_counter(counter, made)
  local builder, numbers, first = self.builder, self.numbers, ir.bounds(counter.owner)
  numbers[counter.integer and "integer" or "typed"][counter] = made.counter
  if counter.signed_zero then
    numbers.typed[counter] = builder:apply("select", "f64",
      builder:apply("eq", "bool", made.counter, (ir.bounds(made))), numbers:as(first, "f64"),
      builder:cast(made.counter, "f64"))
  end
end

Lowering["for"] = function(self, loop)
  local builder, intervals = self.builder, self.intervals
  local made = self:feed({ op = "for", regular = loop.regular }, loop, loop)
  local test, start, stop, step = self:bounds(loop)
  local first, last = ir.bounds(loop)
  made.test, made[#made + 1], made[#made + 2], made[#made + 3] = test, start, stop, step
  made.counter = builder.program:name { op = "counter", type = start.type, owner = made }
  loop.counter.narrow = start.type == "i32"
  made.span = loop.regular and intervals:apply("sub", last.interval, first.interval)
  for _, load in ipairs(loop.ahead or {}) do
    self:access(load)
    load.is_done = true
  end
  for _, check in ipairs(loop.hoisted) do
    if check.access[check.dimension] == loop.counter then
      self:check_counter(loop, check, start, step)
    else
      self:check_invariant(check, start, stop, step)
    end
  end
  if self.request.loop_passes and loop.regular then
    self:count_iterations(loop, builder:apply("trips", "i64", start, stop, step))
  end
  for _, check in ipairs(loop.deferred) do
    local index = check.access[check.dimension]
    self.made[check] = builder:add { op = "stray", type = self.numbers:index_type(index) }
  end
  self:construct(loop, made, function()
    self:start_counter(loop.counter, made)
  end)
  for _, check in ipairs(loop.deferred) do
    builder:add { op = "report", site = site_of(check), self.made[check], self:extent(check) }
  end
end

local STATEMENTS = { ["if"] = true, block = true, loop = true, ["for"] = true, exit = true,
  ["return"] = true, assert = true, expect_entry = true, array_clear = true, print = true }

function Lowering:region(region)
  for _, value in ipairs(region) do
    self.builder.program.where = value.where
    if STATEMENTS[value.op] then
      self[value.op](self, value)
    elseif not operations[value.op].access then
      self.numbers:lower(value)
    elseif not value.is_done then
      self:access(value)
    end
  end
end

---@param program mf.compiler.Program
---@param request mf.compiler.Request
---@return mf.compiler.Program
return function(program, request)
  local builder, intervals = Builder.new(program.where), program.intervals
  local lowering = { builder = builder, intervals = intervals, request = request, made = {} }
  lowering.numbers = Numbers.new(builder, intervals, request.fast)
  setmetatable(lowering, Lowering):region(program.body)
  local lowered, body = builder.program, builder.program.prologue
  for _, value in ipairs(lowered.body) do
    ir.append(body, value)
  end
  lowered.body, lowered.region, lowered.prologue = body, body, nil
  for _, key in ipairs { "data", "intervals", "prototype", "slots", "warnings" } do
    lowered[key] = program[key]
  end
  prune(lowered)
  return lowered
end
