-- The operations of reduce and scan, as pieces of a kernel's text. A fold has a state, `s`, and
-- takes in terms, `x`. Either may be two variables.
local layouts = require "moonflow.values.layouts"
local runtime = require "moonflow.algorithms.runtime"
local template = require "moonflow.algorithms.template"

local format = string.format

---@class mf.algorithms.Fold
---@field carriers any[] the element types in which a state is stored
---@field start string the identity
---@field take string statements that make the term from the kernel's result `v`, at position `j`
---@field load string a format that makes a variable of a term from a stored one
---@field step string statements that take the term into the state
---@field result string what is stored in the end
---@field combine? function with `identity`, for the kernel's parameters of those names
---@field identity? any

local folds = {}

local NAMES = "sum product min max band bor bxor all any"
local INTEGER_STARTS = { sum = 0, product = 1, band = -1, bor = 0, bxor = 0, all = 1, any = 0 }
local STEPS = {
  sum = "s = s + x",
  product = "s = s * x",
  min = "if x < s then s = x end",
  max = "if x > s then s = x end",
  band = "s = bit.band(s, x)",
  bor = "s = bit.bor(s, x)",
  bxor = "s = bit.bxor(s, x)",
  all = "s = bit.band(s, x)",
  any = "s = bit.bor(s, x)",
}
local LEAST_I64 = "-0x7fffffffffffffffLL - 1"

local function new(carrier, start, term, load, step)
  return { carriers = { carrier }, start = start, take = "local x = " .. format(load, term),
    load = load, step = step, result = "s" }
end

local function custom(op, element)
  runtime.check_options(op, { combine = "function", identity = type(rawget(op, "identity")) })
  local combine, identity = rawget(op, "combine"), rawget(op, "identity")
  if combine == nil or identity == nil then
    runtime.refuse("an operation needs both combine and identity")
  end
  local convert = runtime.NUMBERS[element] and format("cast('%s', %%s)", element) or "%s"
  local fold = new(element, format(convert, "identity"),
    runtime.NUMBERS[element] and format(convert, "term(v)") or "v", "%s",
    "s = " .. format(convert, "combine(s, x)"))
  fold.combine, fold.identity = template.unwrap(combine), identity
  return fold
end

-- Vectors, matrices and complex numbers.
local function composite(op, element)
  local layout = layouts.of(element)
  if layout.kind == "struct" or op ~= "sum" and (op ~= "product" or layout.kind == "matrix") then
    runtime.refuse("%s is not defined on %s; pass {combine =, identity =}", op, layout.name)
  end
  local parts = {}
  for k = 1, layout.count do
    parts[k] = op == "product" and (k == 1 or layout.kind == "vector") and 1 or 0
  end
  local fold = new(element, "identity", "v", "%s", STEPS[op])
  fold.identity = element(unpack(parts))
  return fold
end

local function extreme_of(op, element, number)
  if number.real then
    return op == "min" and "1 / 0" or "-1 / 0"
  elseif element == "i64" then
    return op == "min" and "0x7fffffffffffffffLL" or LEAST_I64
  end
  return format("cast('%s', %s)", element,
    number.signed and format("%.0f", op == "min" and number.most or -number.most - 1)
    or op == "min" and "-1LL" or "0")
end

--- The fold of an operation in an element type.
---@param op any
---@param element any
---@return mf.algorithms.Fold
function folds.of(op, element)
  local number = runtime.NUMBERS[element]
  if type(op) == "table" then
    return custom(op, element)
  elseif type(op) ~= "string" then
    runtime.native.wrong(op, "the operation", "a name or {combine =, identity =}")
  elseif not STEPS[op] then
    runtime.refuse('"%.40s" is not one of the reductions: %s', op, NAMES)
  elseif not number then
    return composite(op, element)
  end
  local carrier, term = number.half and "f32" or element, format("cast('%s', term(v))", element)
  if op == "min" or op == "max" then
    return new(carrier, extreme_of(op, element, number), term, "%s",
      STEPS[op] .. (number.real and " if x ~= x then s = x end" or ""))
  elseif op == "all" or op == "any" then
    return new(element, INTEGER_STARTS[op] .. "LL", "(v and 1 or 0)", "0LL + (%s ~= 0 and 1 or 0)",
      STEPS[op])
  elseif not number.real then
    -- 64 bits wrap as the narrower type does, and doubles do not.
    return new(carrier, INTEGER_STARTS[op] .. "LL", term, "cast('i64', %s)", STEPS[op])
  elseif op ~= "sum" and op ~= "product" then
    runtime.refuse("%s needs an integer type, not %s", op, element)
  end
  return new(carrier, tostring(INTEGER_STARTS[op]), term, "%s", STEPS[op])
end

--- Statements that make `key` from the number `v`: a signed integer of 32 or 64 bits that is in the
--- same order, with one key for both zeros. NaN is the greatest, whether `reversed` or not.
---@param element string
---@param reversed boolean
---@return string
function folds.key(element, reversed)
  local number = runtime.NUMBERS[element]
  local wide, reverse = number.bits == 64, reversed and " key = bit.bnot(key)" or ""
  if not number.real then
    return "local key = " .. (element == "u64" and "bit.bxor(cast('i64', v), " .. LEAST_I64 .. ")"
      or element == "u32" and "v - 2 ^ 31" or "v") .. reverse
  end
  -- These few instructions decide the speed of an argmax on a GPU.
  return template.fill([[
    local key = bit.band(bitcast('$integer', cast('$real', v)), $magnitude)
    if key > $nan then key = $nan end
    if v $comparison 0 then key = bit.bnot(key) end]], {
    integer = wide and "i64" or "i32",
    real = wide and "f64" or "f32",
    magnitude = wide and "0x7fffffffffffffffLL" or "0x7fffffff",
    nan = wide and "0x7ff0000000000001LL" or "0x7f800001",
    comparison = reversed and ">" or "<",
  })
end

--- The fold that finds the first position of the least or greatest value. A key and a position that
--- fit in one integer need only a maximum, which may be taken in any order.
---@param op "argmin"|"argmax"
---@param element string the type of the values
---@param length number
---@return mf.algorithms.Fold
function folds.position(op, element, length)
  local key = folds.key(element, op == "argmin")
  if runtime.NUMBERS[element].bits <= 32 and length <= 2 ^ 32 then
    return { carriers = { "i64" }, start = LEAST_I64, load = "%s", step = STEPS.max,
      take = key .. " local x = bit.bor(bit.lshift(0LL + key, 32), cast('u32', bit.bnot(j)))",
      result = "0xffffffff - bit.band(s, 0xffffffffLL)" }
  end
  return { carriers = { "i64", "i64" }, start = LEAST_I64 .. ", 0LL", load = "%s",
    step = "if x > s then s, s2 = x, x2 end", take = key .. " local x, x2 = 0LL + key, 0LL + j",
    result = "s2" }
end

return folds
