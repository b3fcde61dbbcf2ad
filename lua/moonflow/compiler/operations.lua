-- Every instruction of the IR, a row each. A new math function needs its row here and its
-- `mf_name` in kernels/lua.cuh.

---@class mf.compiler.Operation
---@field arity? integer its operands; none if that varies
---@field lua? string[] the library functions that it stands for
---@field type? string the rule of specialise/types.lua that types it; "real" by default
---@field fold? function its result for constant doubles, or nil to leave it to the device
---@field interval? string the formula of body_interval.c, or rule of narrow/integers.lua
---@field closed? boolean it takes integers to integers
---@field rounds? boolean it takes any number to an integer
---@field negative_zero? "always"|"all"|"any"|"first" which operands must be -0 for it to give -0
---@field lower? string the rule of narrow/lower.lua that converts its operands
---@field c? string its C++, with $1 for an operand and $* for all; `mf_name($*)` by default
---@field infix? string or else the C++ operator between its operands
---@field wraps? string its C++ on 64-bit elements, which wrap around and never trap
---@field fast? string its C++ on f32 under fast arithmetic
---@field cost? integer roughly, in machine instructions; 1 by default
---@field pinned? boolean it may run only where the script has it
---@field effect? boolean it must run even if its value is unused
---@field access? "load"|"store"|"atomic" its operands are the indices, and then any values. It has
--- the `element` type of the number that it reaches, and in a record that number's `offset`
---@field public private? boolean only the thread of its own index may run it
---@field needs_integers? boolean its data may not be of floats
---@field values? integer those of an atomic operation
---@field merge? string the reduction that joins the results of threads that each fold with it

local extremes = require "moonflow.values.extremes"

local floor, abs = math.floor, math.abs

-- LuaJIT's builds agree on the bit operations of such numbers only.
local function on_integers(fold)
  return fold and function(...)
    for _, number in ipairs { ... } do
      if number ~= floor(number) or abs(number) > 2 ^ 51 then
        return nil
      end
    end
    return fold(...)
  end
end

local function library(name, arity, row)
  row.lua, row.arity = { name }, arity
  return row
end

local function elementary(name, arity, fast)
  return library("math." .. name, arity, { cost = 20, fast = fast })
end

local function bitwise(name, arity, row)
  row.type = row.type or "bits"
  row.interval = row.interval or "bits"
  row.lower, row.rounds = "bits", true
  row.fold = on_integers(bit and bit[name])
  return library("bit." .. name, arity, row)
end

local function atomic(name, values, needs_integers)
  return { lua = { "mf." .. name }, access = "atomic", type = "element", interval = "element",
    values = values or 1, needs_integers = needs_integers, effect = true, cost = 4 }
end

local function comparison(infix, fold)
  return { arity = 2, type = "comparison", lower = "comparison", infix = infix, fold = fold }
end

---@type table<string, mf.compiler.Operation>
return {
  -- Leaves
  constant = { arity = 0, type = "given", interval = "constant" },
  wide_constant = { arity = 0, type = "given" },
  capture = { arity = 0, type = "given", interval = "capture", negative_zero = "always" },
  index = { arity = 0, type = "given", interval = "index" },
  extent = { arity = 0, type = "given", interval = "extent" },

  -- Control; see ir.lua
  ["if"] = { arity = 1, type = "none", effect = true },
  block = { arity = 0, type = "none", effect = true },
  loop = { type = "none", effect = true },
  ["for"] = { type = "none", effect = true },
  exit = { type = "none", effect = true, cost = 0 },
  ["return"] = { type = "none", effect = true, cost = 0 },
  phi = { arity = 0, type = "joined", interval = "phi", closed = true, negative_zero = "any",
    cost = 0 },
  counter = { arity = 0, type = "integer", interval = "counter", closed = true,
    negative_zero = "first" },

  -- Memory
  load = { access = "load", type = "element", interval = "element", pinned = true },
  store = { access = "store", type = "none", effect = true },
  atomic_add = atomic("atomic_add"),
  atomic_min = atomic("atomic_min"),
  atomic_max = atomic("atomic_max"),
  atomic_exchange = atomic("atomic_exchange"),
  atomic_cas = atomic("atomic_cas", 2),
  atomic_and = atomic("atomic_and", 1, true),
  atomic_or = atomic("atomic_or", 1, true),
  atomic_xor = atomic("atomic_xor", 1, true),

  -- The `array` of an index's own, or a table of constants. Narrow makes all but the first out of
  -- loads and stores.
  array_clear = { arity = 0, type = "none", effect = true, private = true },
  array_load = { arity = 1, pinned = true, private = true },
  array_store = { arity = 2, effect = true, private = true },
  table_load = { arity = 1, pinned = true },

  -- Its operands are the numbers and booleans among its `pieces` of text.
  print = { type = "none", effect = true, private = true, cost = 50 },

  -- Failures, which Narrow turns into checks. Each takes a condition, and then what it reports: the
  -- kernel's indices, or a key that a table does not have.
  assert = { type = "none", effect = true },
  expect_entry = { arity = 2, type = "key", effect = true },

  -- Operators
  add = { arity = 2, type = "joined", interval = "add", closed = true, negative_zero = "all",
    infix = "+", wraps = "mf_add($*)", merge = "sum", fold = function(a, b) return a + b end },
  sub = { arity = 2, type = "joined", interval = "sub", closed = true, negative_zero = "first",
    infix = "-", wraps = "mf_sub($*)", merge = "sum", fold = function(a, b) return a - b end },
  mul = { arity = 2, type = "joined", interval = "mul", closed = true, negative_zero = "always",
    infix = "*", wraps = "mf_mul($*)", merge = "product", fold = function(a, b) return a * b end },
  div = { arity = 2, type = "joined", interval = "div", cost = 8, infix = "/",
    wraps = "mf_div($*)", fast = "mf_fast_div($*)", fold = function(a, b) return a / b end },
  mod = { arity = 2, type = "joined", interval = "mod", closed = true, lower = "mod", cost = 12,
    fold = function(a, b) return a - floor(a / b) * b end },
  pow = { arity = 2, type = "joined", lower = "pow", cost = 60,
    fold = function(a, b) return a ^ b end },
  neg = { arity = 1, type = "joined", interval = "neg", closed = true, negative_zero = "always",
    c = "-$1", wraps = "mf_sub(0, $1)", fold = function(a) return -a end },
  lt = comparison("<", function(a, b) return a < b end),
  le = comparison("<=", function(a, b) return a <= b end),
  eq = comparison("==", function(a, b) return a == b end),
  ["not"] = { arity = 1, type = "comparison", c = "!$1", fold = function(a) return not a end },

  -- Conversions. `convert` makes an `element` that is an integer, `round_half` one of 16 bits, and
  -- `bound` the bound of a `for`.
  tonumber = library("tonumber", 1, { type = "double", interval = "same", closed = true,
    negative_zero = "first", lower = "convert", fold = tonumber }),
  f32 = library("mf.f32", 1, { type = "f32", lower = "convert" }),
  convert = { arity = 1, type = "element", interval = "convert", lower = "element", rounds = true },
  round_half = { arity = 1, type = "element", lower = "element" },
  bitcast = { arity = 1, type = "element", interval = "element", lower = "bitcast",
    c = "mf_bits<$T>($1)", cost = 0 },
  bound = { arity = 1, type = "double", interval = "bound", closed = true, negative_zero = "first",
    lower = "bound", fold = tonumber },

  -- The library
  abs = library("math.abs", 1, { interval = "abs", closed = true, fold = abs }),
  min = library("math.min", 2, { interval = "min", closed = true, negative_zero = "any",
    merge = "min", fold = function(a, b) return a < b and a or b end }),
  max = library("math.max", 2, { interval = "max", closed = true, negative_zero = "any",
    merge = "max", fold = function(a, b) return b < a and a or b end }),
  fmin = library("fmin of numbers", 2, { type = "joined", interval = "min", closed = true,
    negative_zero = "any", fold = extremes.fmin }),
  fmax = library("fmax of numbers", 2, { type = "joined", interval = "max", closed = true,
    negative_zero = "any", fold = extremes.fmax }),
  floor = library("math.floor", 1, { type = "rounded", interval = "floor", rounds = true,
    negative_zero = "always", lower = "round", fold = floor }),
  ceil = library("math.ceil", 1, { type = "rounded", interval = "ceil", rounds = true,
    negative_zero = "always", lower = "round", fold = math.ceil }),
  trunc = { arity = 1, type = "rounded", rounds = true, lower = "round" },
  fraction = { arity = 1, cost = 4 },
  mantissa = { arity = 1, cost = 10 },
  exponent = { arity = 1, type = "exponent", interval = "bits", rounds = true, lower = "exponent",
    cost = 10 },
  ldexp = library("math.ldexp", 2, { type = "ldexp", lower = "ldexp", cost = 10 }),
  sqrt = library("math.sqrt", 1, { cost = 8, fast = "mf_fast_sqrt($1)", fold = math.sqrt }),
  fma = library("mf.fma", 3, { merge = "sum" }),
  power = library("math.pow", 2, { lower = "pow", cost = 60 }),
  log_base = { arity = 2, cost = 40 },
  acos = elementary("acos", 1),
  asin = elementary("asin", 1),
  atan = elementary("atan", 1),
  atan2 = elementary("atan2", 2),
  cos = elementary("cos", 1, "mf_fast_cos($1)"),
  cosh = elementary("cosh", 1),
  exp = elementary("exp", 1, "mf_fast_exp($1)"),
  fmod = elementary("fmod", 2),
  log = elementary("log", 1, "mf_fast_log($1)"),
  log10 = elementary("log10", 1),
  sin = elementary("sin", 1, "mf_fast_sin($1)"),
  sinh = elementary("sinh", 1),
  tan = elementary("tan", 1),
  tanh = elementary("tanh", 1),

  tobit = bitwise("tobit", 1, { type = "integer", c = "$1" }),
  bnot = bitwise("bnot", 1, { c = "~$1" }),
  bswap = bitwise("bswap", 1, {}),
  band = bitwise("band", nil, { infix = "&", interval = "band", merge = "band" }),
  bor = bitwise("bor", nil, { infix = "|", merge = "bor" }),
  bxor = bitwise("bxor", nil, { infix = "^", merge = "bxor" }),
  lshift = bitwise("lshift", 2, { type = "shift" }),
  rshift = bitwise("rshift", 2, { type = "shift", interval = "rshift" }),
  arshift = bitwise("arshift", 2, { type = "shift" }),
  rol = bitwise("rol", 2, { type = "shift" }),
  ror = bitwise("ror", 2, { type = "shift" }),

  -- What Narrow and Map add. All but the first four are described in kernels/lua.cuh.
  cast = { arity = 1, c = "$T($1)" },
  select = { arity = 3, c = "$1 ? $2 : $3" },
  ["and"] = { arity = 2, infix = "&" },
  ["or"] = { arity = 2, infix = "|" },
  whole = { arity = 1, cost = 0 },
  conditional = { arity = 1, cost = 0 },
  to_i64 = { arity = 1 },
  to_u64 = { arity = 1 },
  to_bits = { arity = 1 },
  compared = { arity = 1, cost = 0 },
  clamp = { arity = 1 },
  last_up = { arity = 1 },
  last_down = { arity = 1 },
  last_below = { arity = 1 },
  last_above = { arity = 1 },
  exactly = { arity = 1 },
  floor_div = { arity = 2, pinned = true, cost = 20 },
  floor_mod = { arity = 2, pinned = true, cost = 20 },
  wrap = { arity = 2, cost = 3 },
  rsqrt = { arity = 1, c = "mf_fast_rsqrt($1)" },
  reciprocal = { arity = 1, c = "mf_fast_reciprocal($1)" },
  is_unordered = { arity = 1 },
  inside = { arity = 2 },
  all_inside = { arity = 3 },
  trips = { arity = 3 },

  -- Checks. `check` takes a condition, then the index and the extent to report if it is false, or
  -- else what its `failure` reports.
  check = { effect = true },
  count_iterations = { arity = 1, effect = true },
  -- A check whose failure waits for the end of a loop: `probe` notes a bad index in a `stray`,
  -- `load_if` then gives 0, and `report` fails.
  stray = { arity = 0, pinned = true },
  probe = { arity = 3, effect = true, c = "$1.probe(guard, $2, $3)" },
  load_if = { access = "load", pinned = true },
  report = { arity = 2, effect = true },
  -- Holds a region that only the thread with an index runs; see map/share.lua.
  owned = { arity = 0, effect = true },
  outlined = { arity = 0, effect = true },
}
