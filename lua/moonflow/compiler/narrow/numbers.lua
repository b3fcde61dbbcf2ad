-- Lowers arithmetic: from Lua's numbers to machine types, with every conversion written out.
--
-- A value becomes up to two. Its `integer` form is an i32 or an i64, if integers.lua allows one.
-- Its `typed` form has its own type, and an integer has that only where the sign of zero could
-- show.

local elements = require "moonflow.compiler.elements"
local integers = require "moonflow.compiler.narrow.integers"
local operations = require "moonflow.compiler.operations"
local types = require "moonflow.compiler.specialise.types"

---@class mf.compiler.Numbers
---@field builder mf.compiler.Builder
---@field intervals mf.compiler.Intervals
---@field fast? boolean
---@field integer table<mf.compiler.Value, mf.compiler.Value>
---@field typed table<mf.compiler.Value, mf.compiler.Value>
local Numbers = {}
Numbers.__index = Numbers

---@param builder mf.compiler.Builder
---@param intervals mf.compiler.Intervals
---@param fast? boolean
---@return mf.compiler.Numbers
function Numbers.new(builder, intervals, fast)
  local numbers = { builder = builder, intervals = intervals, fast = fast, integer = {},
    typed = {} }
  return setmetatable(numbers, Numbers)
end

--- The machine type of a form.
---@param value mf.compiler.Value
---@param form "integer"|"typed"
---@return string
function Numbers:type_of(value, form)
  if form == "typed" then
    return value.type ~= "weak" and value.type or "f64"
  elseif value.narrow == nil then
    value.narrow = integers.are_narrow(self.intervals, value.interval)
  end
  return value.narrow and "i32" or "i64"
end

--- The forms that a value has.
---@param value mf.compiler.Value
---@return string[]
function Numbers.forms(value)
  return not value.integer and { "typed" } or { "integer", value.signed_zero and "typed" or nil }
end

function Numbers:leaf(value, form)
  local builder, type_name = self.builder, self:type_of(value, form)
  if value.op == "constant" then
    return builder:constant(form == "integer" and value.constant + 0 or value.constant, type_name)
  end
  -- An integer is passed in 64 bits, whatever it is cut to.
  local passed = form == "integer" and value.op ~= "index" and "i64" or type_name
  return builder:cast(builder:leaf(value.op .. value.id, { op = value.op, type = passed,
    slot = value.slot, dimension = value.dimension, bits = value.bits }), type_name)
end

---@param value mf.compiler.Value
---@param form "integer"|"typed"
---@return mf.compiler.Value
function Numbers:get(value, form)
  if form == "typed" and value.integer and not value.signed_zero then
    return self.builder:cast(self:get(value, "integer"), "f64")
  end
  return self[form][value] or self:leaf(value, form)
end

--- `value` converted as the FFI converts it on a store.
---@param value mf.compiler.Value
---@param target string
---@return mf.compiler.Value
function Numbers:as(value, target)
  local builder, real = self.builder, elements[target].real
  target = target == "weak" and "f64" or target
  if value.integer and not (real and value.signed_zero) then
    return builder:cast(self:get(value, "integer"), target)
  end
  local source = self:get(value, "typed")
  if real == elements[source.type].real or source.type == "bool" then
    return builder:cast(source, target)
  elseif real then
    return builder:cast(builder:apply("cast", "f64", source), target)
  end
  local wide = target == "u64" and "u64" or "i64"
  return builder:cast(builder:apply("to_" .. wide, wide, builder:cast(source, "f64")), target)
end

function Numbers:all_as(value, target)
  local operands = {}
  for k, operand in ipairs(value) do
    operands[k] = self:as(operand, target)
  end
  return operands
end

--- The type of an index: an integer, or an f64 that is yet to be truncated.
---@param value mf.compiler.Value
---@return string
function Numbers:index_type(value)
  return value.integer and self:type_of(value, "integer")
    or types.is_wide(value.type) and value.type or "f64"
end

---@param value mf.compiler.Value
---@return mf.compiler.Value
function Numbers:index(value)
  return self:as(value, self:index_type(value))
end

-- The wider of a type and those of the operands' integer forms.
function Numbers:widest(type_name, operands)
  for _, operand in ipairs(operands) do
    type_name = operand.integer and self:type_of(operand, "integer") == "i64" and "i64" or type_name
  end
  return type_name
end

-- Under fast arithmetic. An interval would not hold of a contracted value, and an index may rest on
-- it, so a value that has one stays as it is.
function Numbers:contract(value, made)
  local builder, a, b = self.builder, made[1], made[2]
  if made.op == "div" and made.type == "f32" and b.op == "sqrt" then
    local inverse = builder:apply("rsqrt", "f32", b[1])
    return a.constant == 1 and inverse or builder:apply("mul", "f32", a, inverse)
  elseif made.op == "div" and made.type == "f32" and a.constant == 1 then
    return builder:apply("reciprocal", "f32", b)
  elseif made.op ~= "add" and made.op ~= "sub" or value.interval ~= self.intervals.whole then
    return nil
  end
  local function signed(operand)
    return made.op == "sub" and builder:apply("neg", made.type, operand) or operand
  end
  if a.op == "mul" and not a.whole then
    return builder:apply("fma", made.type, a[1], a[2], signed(b))
  end
  return b.op == "mul" and not b.whole and builder:apply("fma", made.type, signed(b[1]), b[2], a)
end

-- A rule gets the numbers, a value, the type to compute it in, and the form.
local rules = {}

local function plain(self, value, target, form)
  local row, made = operations[value.op], self:all_as(value, target)
  made.op, made.type = value.op, target
  made.whole = value.op == "mul" and value[1].integer and value[2].integer
  if form == "typed" and types.is_wide(target) and row.wraps then
    made.variant = "wraps"
  elseif self.fast and target == "f32" and row.fast then
    made.variant = "fast"
  end
  if self.fast or not elements[target].real then
    return elements[target].real and self:contract(value, made) or self.builder:add(made)
  end
  local sums = row.merge == "sum" and value.facts and (made[1].owner or made[#made].owner)
  return sums and self.builder:apply("conditional", target, self.builder:add(made))
    or self.builder:add(made)
end

function rules.mod(self, value, target, form)
  if form == "typed" then
    return plain(self, value, target, form)
  end
  -- A dividend from -b up to 2b needs no division.
  local intervals = self.intervals
  local a = integers.interval_at(intervals, value[1], value)
  local b = integers.interval_at(intervals, value[2], value)
  local margin = intervals:apply("min", intervals:apply("add", a, b),
    intervals:apply("sub", intervals:apply("add", b, b), intervals:apply("add", a,
    intervals:constant(1))))
  local near = intervals:claim("inside", margin, intervals:constant(0, 2 ^ 53))
  return self.builder:apply(near and "wrap" or "floor_mod", target,
    unpack(self:all_as(value, target)))
end

local SMALL_POWERS = { [2] = true, [3] = true, [4] = true, [5] = true, [6] = true, [7] = true }

function rules.pow(self, value, target)
  local base, power = self:as(value[1], target), value[2].constant or 0
  if (value.op == "pow" and power == 2 or self.fast and SMALL_POWERS[power])
    and not types.is_wide(target) then
    local product = base
    for _ = 2, power do
      product = self.builder:apply("mul", target, product, base)
    end
    return product
  end
  return self.builder:apply("pow", target, base, self:as(value[2], target))
end

function rules.round(self, value, target, form)
  local operand = value[1]
  if form == "integer" and operand.integer then
    return self:as(operand, target)
  elseif form == "integer" and value.op == "floor" and operand.op == "div" and operand[1].integer
    and operand[2].integer then
    target = self:widest(target, operand)
    return self.builder:apply("floor_div", target, unpack(self:all_as(operand, target)))
  end
  local source = self:get(operand, "typed")
  local rounded = self.builder:apply(value.op, source.type, source)
  return form == "integer" and self.builder:apply("whole", source.type, rounded) or rounded
end

function rules.convert(self, value, target)
  return self:as(value[1], target)
end

function rules.element(self, value)
  return self:as(value[1], value.element)
end

function rules.bitcast(self, value)
  local wide = types.is_wide(value[1].type) and elements[value.element].wide and value[1].type
  local source = self:as(value[1], value.is_default and wide or value.from)
  return self.builder:apply("bitcast", value.element, source)
end

function rules.bound(self, value, target)
  if types.is_wide(value[1].type) then
    return self.builder:apply("clamp", "i64", self:get(value[1], "typed"))
  end
  return self:as(value[1], target)
end

function rules.ldexp(self, value, target)
  return self.builder:apply("ldexp", target, self:as(value[1], target), self:as(value[2], "i32"))
end

function rules.exponent(self, value)
  return self.builder:apply("exponent", "i32", self:as(value[1], "f64"))
end

-- A number is rounded to 32 bits unless the operation has 64. A shift's count always has 32.
function rules.bits(self, value)
  local made = { op = value.op, type = types.is_wide(value.type) and value.type or "i32" }
  for k, operand in ipairs(value) do
    local target = k == 2 and operations[value.op].type == "shift" and "i32" or made.type
    made[k] = (target ~= "i32" or operand.integer or types.is_wide(operand.type))
      and self:as(operand, target) or self.builder:apply("to_bits", "i32", self:as(operand, "f64"))
  end
  return self.builder:add(made)
end

-- How to round a double that an integer is compared with, as the left operand and as the right.
local ROUNDINGS = {
  lt = { "last_above", "last_below" },
  le = { "last_down", "last_up" },
  eq = { "exactly", "exactly" },
}

function rules.comparison(self, value)
  local builder, op, target = self.builder, value.op, value.operand_type
  if value[1].integer and value[2].integer then
    return builder:apply(op, "bool", unpack(self:all_as(value, self:widest("i32", value))))
  end
  -- In `i < n - 1`, rounding a captured `n` once is cheaper than converting every `i`.
  local operands, side = self:all_as(value, target), value[1].integer and 2 or 1
  if value[3 - side].integer and operands[side].uniform and types.is_double(target) then
    operands[3 - side] = self:as(value[3 - side], "i64")
    operands[side] = builder:apply(ROUNDINGS[op][side], "i64", operands[side])
    op = op == "lt" and "le" or op
  elseif op ~= "eq" and elements[target].real then
    operands[1] = builder:apply("compared", operands[1].type, operands[1])
  end
  return builder:apply(op, "bool", unpack(operands))
end

--- Adds the forms of a value that only computes.
---@param value mf.compiler.Value
function Numbers:lower(value)
  local rule = rules[operations[value.op].lower] or plain
  self.builder.stays = value.narrowed
  for _, form in ipairs(Numbers.forms(value)) do
    local type_name = self:type_of(value, form)
    local target = form == "integer" and self:widest(type_name, value) or type_name
    self[form][value] = self.builder:cast(rule(self, value, target, form), type_name)
  end
  self.builder.stays = false
end

return Numbers
