-- Seeded random Lua functions, for comparing kernels with plain LuaJIT. They keep to what every
-- build of LuaJIT defines alike, and every loop ends.
--
-- A function's text sees `i`, the inputs `x.f64` and so on, the numbers `n`, `k` and `a`, and the
-- helpers in PRELUDE. It writes `out.f64[row][i]` and so on. An "@" stands where f32 arithmetic
-- rounds: a kernel does that by itself, and plain Lua needs mf.f32. FEATURES add to the language,
-- and to what the text sees.

local random_functions = {}

random_functions.TYPES = { "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f32", "f64" }

random_functions.ROWS = 32

random_functions.PRELUDE = [[
local floor, min, max = math.floor, math.min, math.max
local function tame(v) return v == v and max(min(v, 1e9), -1e9) or 0 end
local function at(array, j) if j >= 0 and j < n then return array[j] end return -1 end
local function sorted(p, q) if q < p then return q, p end return p, q end
local function difference(p, q) return p - q end
local function maybe(c) if c then return true end end
local function find(array, limit)
  for j = 0, n - 1 do if array[j] > limit then return j, array[j] end end
  return -1, limit
end
local Pair = {}
Pair.__index = Pair
local function pair(p, q) return setmetatable({ p = p, rest = { q } }, Pair) end
function Pair.__add(u, v) return pair(u.p + v.rest[1], u.rest[1] - v.p) end
function Pair:total() return self.p + self.rest[1] end
local origin, primes = pair(0.5, -2), { 2, 3, 5, 7 }
local function pair_if(c, v) if c then return v end end
local function upto(last) return function(_, j) if j < last then return j + 1 end end, nil, 0 end
]]

local Generator = {}
Generator.__index = Generator

function Generator:below(count)
  self.state = self.state * 48271 % 2147483647
  return self.state % count
end

function Generator:pick(list)
  return list[self:below(#list) + 1]
end

-- In a form, <kind> is an expression of that kind, and [[p|q]] is one of the alternatives.
local LEAVES = {
  whole = { "i", "i", "k", "n", "[[0|1|2|3|7|-1|-5|255|65536|2147483647|-2147483648|2^40]]",
    "x.[[i8|u8|i16|u16|i32|u32]][<index>]" },
  real = { "a", "[[0.5|-0.25|0.1|3.75|1e300|1e-310|math.pi]]", "x.f64[<index>]", "<whole>" },
  single = { "x.f32[<index>]" },
  signed = { "x.i64[<index>]", "[[3LL|-7LL|0LL|0x7fffffffffffffffLL]]" },
  unsigned = { "x.u64[<index>]", "[[5ULL|0ULL|0xfedcba9876543210ULL]]" },
  truth = { "(i [[<|<=|>|>=|==|~=]] [[k|3|n - 1|a|a * 2|2.5|a * 1e300|0 * a / 0]])", "[[yes|no]]" },
  index = { "i", "i", "n - 1 - i", "(i + k) % n", "floor(i / 2)", "i / 3", "0",
    "min(i + 1, n - 1)", "<count> % n", "x.u8[i] % n" },
  -- Unlike a literal or a captured number, these widen an f32.
  count = { "i", "x.i16[i]", "#x.f64" },
  small = { "x.u8[<index>] % 100", "i", "1" },
}

local FORMS = {
  whole = { "(<whole> [[+|-|*]] <whole>)", "(<whole> [[+|-|*]] <whole>)", "(- <whole>)",
    "(<whole> % [[2|3|n|-4|1000|k]])", "floor(<whole> / [[2|3|n|-2|k]])", "math.abs(<whole>)",
    "[[min|max]](<whole>, <whole>)", "(<truth> and <whole> or <whole>)", "at(x.i32, <whole>)",
    "math.floor(<real>)", "bit.[[band|bor|bxor]](<whole>, <whole>)",
    "math.ceil(<real>) + 0", -- older builds give ceil(-0.75) the wrong sign
    "bit.[[lshift|rshift|arshift|rol|ror]](<whole>, <whole>)", "bit.[[bnot|bswap|tobit]](<whole>)",
    "bit.tobit(tame(<real>))", "bit.tobit(<signed>)", "difference(sorted(<whole>, <whole>))",
    "(<truth> and <whole> or <truth> and <whole> or <whole>)", "difference(find(x.i16, <whole>))",
    "((<truth> [[and|or]] <truth>) and <whole> or <whole>)" },
  real = { "(<real> [[+|-|*|/|%]] <real>)", "(<real> [[+|-|*|/]] <whole>)", "(- <real>)",
    "(1 / <whole>)", "math.[[sqrt|abs|modf|frexp|deg|rad]](<real>) * 1", "at(x.f64, <real>)",
    "[[min|max]](<real>, <real>, <real>)", "(<truth> and <real> or <real>)",
    "math.fmod(<real>, <real>)", "tonumber(<single>)", "tonumber([[<signed>|<unsigned>]])",
    "mf.fma(<real>, <real>, <real>)", "difference(math.[[modf|frexp]](<real>))",
    "(<single> [[+|-|*|/]] [[<count>|x.f64[i] ]])", "(maybe(<truth>) and <real> or <real>)" },
  single = { "@(<single> [[+|-|*|/]] <single>)", "@(<single> [[+|*|/]] @([[a|0.1|3]]))",
    "@(math.[[sqrt|abs]](<single>))", "mf.f32(<real>)", "(- <single>)",
    "(<single> < @(0.3) and <single> or <single>)", "[[min|max]](<single>, <single>)" },
  signed = { "(<signed> [[+|-|*|/|%]] <signed>)", "(<signed> [[+|*|/|%]] tame(<real>))",
    "(- <signed>)", "(<signed> ^ [[2|3|-1|0]])", "bit.[[band|bor|bxor]](<signed>, <signed>)",
    "bit.[[lshift|rshift|arshift|rol|ror]](<signed>, floor(tame(<whole>)))",
    "bit.[[bnot|bswap]](<signed>)", "(<truth> and <signed> or <signed>)" },
  unsigned = { "(<unsigned> [[+|-|*|/|%]] [[<unsigned>|<signed>]])",
    "(<unsigned> + math.abs(tame(<real>)))", "bit.bxor(<signed>, <unsigned>)",
    "bit.[[rshift|arshift|rol]](<unsigned>, [[1|33|64]])" },
  truth = { "(<whole> [[<|<=|>|>=|==|~=]] <whole>)", "(<real> [[<|<=|>|>=|==|~=]] <real>)",
    "(<truth> [[and|or|==]] <truth>)", "(not <truth>)", "(<signed> [[<|==]] <signed>)",
    "(<signed> <= <unsigned>)", "(<single> [[<|>=|==]] [[<single>|<count>]])",
    "([[|not]] <truth> [[and|or]] <truth> [[and|or]] [[|not]] <truth>)",
    "((<truth> or <truth>) and [[|not]] (<truth> [[and|or]] <truth>))" },
}

-- In a statement, $a, $b and $c are fresh names. Its <body> is a block that may take its `exits`
-- and sees $a as a constant of the kind `counter`. Later statements see $c if it `declares` a kind.
local LOOP = { "break", "goto $b", "goto $c" }

local function loop(head, tail, counter)
  local text = ("do %s do <body> end ::$b:: %s ::$c:: end"):format(head, tail)
  return { text, exits = LOOP, counter = counter }
end

local function fold(kind, first, step)
  local text = "local $c = %s for $a = [[0, i|i, 0, -1|0, n - 1|1, 3]] do $c = %s end"
  return { text:format(first, step), declares = kind }
end

local STATEMENTS = {
  { "if <truth> then <block> end" },
  { "if <truth> then <block> else <block> end" },
  { "if <truth> then <block> elseif <truth> then <block> <exit> else <block> end" },
  loop("for $a = [[0|i|k|-k|2]], [[3|i|n - 1|a|x.u8[i] % 5]][[||, 2|, 0.75|, n]] do", "end",
    "count"),
  loop("for $a = [[4|i|0.5]], [[0|-1.5|k]], [[-1|-2|-n]] do", "end", "count"),
  loop("for $a = [[1, 3|0, 1|2, 2|1, 0|3, -1, -2|0, 1, 0.5]] do", "end", "count"),
  loop("for $a = i % 3, 1, x.u8[i] % 2 * 2 - 1 do", "end", "count"),
  loop("for $a = [[0, i|i, min(i + 2, n - 1)|n - 1, i, -1|0, 2]] do", "end", "index"),
  loop("local $a = 0 while $a < 4 and <truth> do $a = $a + 1", "end", "fuel"),
  loop("local $a = 0 while true do $a = $a + 1 if $a > i % 4 then break end", "end", "fuel"),
  { "do local $a = 3 repeat $a = $a - 1 local $b = <truth> do <body> end until $a <= 0 or $b end",
    exits = { "break" }, counter = "fuel" },
  { "do do <body> end ::$b:: end", exits = { "goto $b" } },
  { "do if <truth> then goto $b end do <body> end if <truth> then goto $c end do <body> end "
    .. "::$b:: do <block> end ::$c:: end", exits = { "goto $b", "goto $c" } },
  { "do if <truth> then do <body> end goto $b elseif <truth> then goto $c end do <body> end "
    .. "::$c:: do <block> end ::$b:: end", exits = { "goto $b", "goto $c" } },
  { "do local $a = 0 ::$b:: $a = $a + 1 do <body> end if $a < 3 and <truth> then goto $b end end",
    exits = { "if $a < 3 then goto $b end" }, counter = "fuel" },
  { "do local $a = 0 ::$b:: do <block> end ::$c:: $a = $a + 1 if $a < 3 and <truth> then goto $b "
    .. "end do <body> end if $a < 4 and <truth> then goto $c end end",
    exits = { "if $a < 4 then goto $c end" }, counter = "fuel" },
  { "<call>" },
  { "<call>" },
  { "<call>" },
  fold("single", "[[0|1|<single>]]", "@($c [[+|*|-]] x.f32[$a])"),
  fold("real", "[[0|a|<real>]]", "[[$c + x.f64[$a] * <real>|max($c, x.f64[$a])|$c + x.u32[$a] ]]"),
  fold("signed", "[[0|1|<signed>]]", "$c [[+|*]] x.i64[$a]"),
}

local STORES = {
  "out.f64[ROW][i] = [[<real>|<whole>|<signed>|<unsigned>|<single>]]",
  "do local row = out.f64[ROW] row[i] = row[i] + <real> end",
  "out.f32[ROW][i] = [[<real>|<single>|<signed>]]",
  "out.[[i8|u8|i16|u16|i32|u32|i64]][ROW][i] = [[tame(<real>)|tame(<whole>)|<signed>|<truth>]]",
  "out.[[i64|u64]][ROW][i] = [[<signed>|<unsigned>]]",
  "do local row = out.<type>[ROW] row[i] = <small> "
    .. "out.f64[ROW][i] = mf.atomic_[[add|min|max]](row, i, <small>) + row[i] end",
}

local FEATURES = {
  -- `tile.f64` and so on have n rows of 3, and `cube` has n by 2 by 3. Each of the six rows of
  -- `bins.f64` and so on takes one atomic operation, so the order of the indices does not matter.
  views = {
    whole = { "tile.i16[<index>][<column>]", "cube[<index>][i % 2][<column>]",
      "[[#cube|#cube[i]|#tile.f32[0]|cube.shape[3]|tile.f64.shape[1] ]]" },
    real = { "tile.f64[<index>][<column>]" },
    single = { "tile.f32[<index>][<column>]" },
    signed = { "tile.i64[<index>][<column>]" },
    column = { "0", "2", "i % 3", "<count> % 3" },
    stores = { "mf.atomic_add(bins.<type>[0], <index>, <small>)",
      "mf.atomic_[[min(bins.<type>[1]|max(bins.<type>[2] ]], <index>, <small>)" },
  },
  -- Indices that may be out of range. A store is to the index's own element if it is in range.
  strays = {
    stray = { "i [[+|-]] [[1|k|0.5]]", "i * 2", "<whole>", "<real>", "<signed>", "<unsigned>",
      "<count> [[|+ 1|- 1]]", "x.i8[i]" },
    stores = { "out.f64[ROW][i] = x.<type>[<stray>]",
      "out.f64[ROW][i] = tile.f64[ [[<stray>][0|i][<stray>]] ]",
      "out.<type>[ROW][<truth> and i or [[n|-1|i + n|2^32 + i]] ] = 1",
      "mf.atomic_add(bins.<type>[0], <stray>, 1)" },
    statements = { loop("for $a = [[i, i + 2|i, i - 2, -1|0, x.u8[i] % 20|1, n]] do "
      .. "out.f64[ROW][i] = x.<type>[$a]", "end", "count"),
      -- What follows a check may rely on it, unless its failure waits for the end of a loop.
      { "local $c = x.[[i8|u8|i32]][i] do <body> end out.f64[ROW][i] = x.f64[$c] "
        .. "+ x.u8[$c [[|+ 1|- 1|* 2]] ] + cube[0][0][ [[0|$c]] ]", exits = { "do end" },
        declares = "whole" },
      { "local $c = 0 for $a = 0, 2 do local $b = x.[[i8|u8]][$a] % 20 "
        .. "$c = $c + x.i16[$b] + x.u8[$b] end", declares = "whole" },
      { "local $c = i while $c > 0 and $c % 5 > 0 do $c = $c [[+|-]] 1 local $a = x.u8[$c] "
        .. "do <block> end if $a > 200 then break end end", declares = "whole" },
    },
  },
  -- Tables that only a loop's constant counter can index. `weights` has four numbers.
  tables = {
    statements = {
      { "local $c = <real> for $a = [[1, 4|4, 1, -1|1, #weights|2, 4, 2]] do "
        .. "if <truth> then $c = $c * 0.5 + weights[$a] [[|break]] end end", declares = "real" },
      { "local $c = <single> for $a = 1, 4 do $c = @($c + @(weights[$a])) end",
        declares = "single" },
      { "local $c = <whole> for $a = 0, 2 do $c = $c * 3 + cube.shape[$a + 1] end",
        declares = "whole" },
      loop("for $a = 1, 2 do out.f64[ROW][i] = weights[2 * $a - 1] * <real>", "end", "count"),
    },
  },
}

-- Tables, shared locals, iterators, arrays and conversions. Inner functions see outer variables.
FEATURES.values = {
  pair = { "origin", "pair(tonumber(<real>), tonumber(<real>))", "pair(i, 1) + origin" },
  real = { "<pair>.p", "<pair>:total()", "(<truth> and tile.f64[0] or tile.f64[i])[i % 3]",
    "(pair_if(<truth>, <pair>) or origin).p" },
  whole = { "primes[i % 4 + 1]", "mf.cast('[[i8|u16|i32]]', x.[[i32|i64|u8]][i])",
    "mf.cast('[[u8|i32|u32]]', <real>)", "mf.bitcast('i32', i / 3)",
    "select([[1|2]], i, k)" },
  signed = { "mf.cast('i64', <real>)" },
  unsigned = { "mf.cast('u64', <real>)" },
  single = { "mf.cast('[[f16|bf16]]', tame(x.f64[i]))" },
  statements = {
    { "local $c = <pair> + <pair>", declares = "pair" },
    { "local $c = <pair> for _ = 1, i % 4 do if <truth> then $c = $c + <pair> end end",
      declares = "pair" },
    { "local $c do local $b = { p = 0, q = { 1 } } for $a = 0, i % 4 do $b.p = $b.q[1] do <body> "
      .. "end if <truth> then $b.q[1] = tonumber(<real>) end end $c = $b.p end",
      exits = { "break" }, counter = "count", declares = "real" },
    { "local $c do local $b = mf.array('i16', 4) for $a = 0, i % 7 do $b[$a % 4] = $b[i % 4] + "
      .. "<small> do <body> end end $c = $b[k % 1] + $b[3] end",
      exits = { "break" }, counter = "count", declares = "whole" },
    { "local $c do local $b for $a = 0, i % 4 do if <truth> then $b = <pair> end do <body> end end "
      .. "$c = $b or origin end", exits = { "break" }, counter = "count", declares = "pair" },
    loop("for $a in upto([[2|i % 4]]) do", "end", "fuel"),
    loop("for _, $a in ipairs { i, 2 } do", "end", "fuel"),
    { "<call>" },
  },
}

--- The fields of the struct that the `records` feature draws.
function random_functions.thing_fields(mf)
  return { { "tag", "u8" }, { "place", mf.vec3f }, { "half", "f16" }, { "wave", mf.complex64 },
    { "inner", mf.struct { { "count", "i64" }, { "cell", mf.vec2i } } },
    { "turn", mf.mat("f32", 3, 3) } }
end

-- `things.given` and `things.own` have n structs, and `things.spots` and `things.sums` n vectors.
-- An index stores only to its own element, and `sums` only takes whole numbers.
FEATURES.records = {
  thing = { "things.given[<index>]", "things.own[i]", "things.own[i]",
    "(<truth> and things.given[<index>] or things.given[0])" },
  vector = { "<thing>.place", "things.spots[i]", "mf.vec3f(<single>, 1, i)", "mf.vec3f(a)",
    "<thing>.turn[i % 3]" },
  complex = { "<thing>.wave", "mf.complex64(<real>, -1)" },
  single = { "<vector>[[.x|.z|[1] |[i % 3] ]]", "<thing>.half", "<complex>.[[re|im]]" },
  whole = { "<thing>.tag", "<thing>.inner.cell.y", "(<thing>.inner.cell * 3 - 1).x" },
  signed = { "<thing>.inner.count" },
  truth = { "1 * <vector> == <vector>" }, -- a table equals itself, even with a NaN in it
  stores = { "things.spots[i] = <vector>", "things.own[i].place = <vector>",
    "things.own[i].[[half|wave]] = <single>", "things.own[i].wave = <complex>",
    "things.own[i].tag = tame(<whole>)", "things.own[i] = <thing>",
    "things.own[i].inner = { count = <signed>, cell = mf.vec2i(<small>, i) }",
    "things.own[i].turn = mf.[[transpose|inverse]](<thing>.turn) [[*|+]] <thing>.turn",
    "mf.atomic_add(things.sums, <index>, mf.vec3f(<small>, 1, -i))",
    "print(i, <thing>)",
    "out.f32[ROW][i] = [[mf.dot(<vector>, <vector>)|mf.length(<complex>)]]",
    "out.f32[ROW][i] = [[mf.determinant(<thing>.turn)|mf.fmin(<single>, <single>)]]",
    "out.f64[ROW][i] = mf.[[fmin|fmax]]([[<real>, <real>|<whole>, <whole>]])" },
  statements = {
    { "local $c = <vector>", declares = "vector" },
    { "local $c = <vector> for $a = 0, i do $c = $c * 0.5 + <vector> do <body> end end",
      exits = { "break" }, counter = "index", declares = "vector" },
    { "for $a = 0, i do things.spots[i] = things.own[i].place + things.given[$a].place end" },
    { "do local $b = things.own[i] do <block> end $b.place = $b.place - <vector> end" },
    { "do local $b = mf.array(Thing, 2) $b[i % 2] = <thing> do <block> end $b[0].tag = i "
      .. "things.own[i] = $b[k == 3 and 1 or 0] end" },
    { "local $c = 0 do local $b = mf.rng(<signed>, i, <small>) for $a = 0, i % 6 do "
      .. "$c = $c + $b:[[uniform()|bits()|integer(n)]] do <body> end end end",
      exits = { "break" }, counter = "count", declares = "real" },
  },
}
FORMS.vector = { "(<vector> [[+|-|*|/]] [[<vector>|<real>|<single>]])", "(- <vector>)",
  "mf.[[cross|fmin|fmax]](<vector>, <vector>)", "mf.normalize(<vector>)",
  "(mf.outer(<vector>, <vector>) * <vector>)", "mf.componentwise(math.[[abs|floor]], <vector>)",
  "(<truth> and <vector> or <vector>)", "(<thing>.turn * <vector>)" }
FORMS.complex = { "(<complex> [[+|-|*|/]] [[<complex>|<real>]])", "mf.conjugate(<complex>)" }

-- Atomics that only an index's own element sees, and ones whose order does not matter.
FEATURES.atomics = {
  stores = { "out.f64[ROW][i] = mf.atomic_[[exchange|add|max]](out.<type>, ROW, i, <small>)",
    "out.f64[ROW][i] = mf.atomic_cas(out.<type>, ROW, i, [[0|<small>]], <small>)",
    "out.u64[ROW][i] = mf.atomic_[[and|or|xor]](out.[[i8|u16|i32|u32|i64|u64]], ROW, i, "
      .. "[[<small>|<signed>]])",
    "out.f32[ROW][i] = mf.atomic_exchange(out.f32[ROW], i, <real>)",
    "mf.atomic_[[and(bins.u8, 3|or(bins.i64, 4|xor(bins.i16, 5]], <index>, <small>)" },
}

-- What `error` and `assert` raise in the `output` feature, whose lines start with their index.
random_functions.FAILURE = "the function gives up"

FEATURES.output = {
  stores = { "print(i, [[<real>|<whole>|<single>|<signed>|<unsigned>]], <truth>)",
    "print(i .. ' has ' .. <whole>, nil, mf.vec2f(<single>, 1))",
    "print(i, mf.[[complex64|complex128]](<real>, <real>), mf.vec('i64', 2)(<signed>, i))",
    "print(i, string.format('[[%d|%7.2f|%.3e|%g]] %s', tame(<real>), <real>))",
    "assert(<truth> or <truth> or i > 9, failure)",
    "if i > 11 and <truth> then error(failure) end" },
}

local KINDS = { "whole", "whole", "real", "real", "single", "signed", "unsigned", "truth" }

-- One of `list`, or of what the generator's features add to it under `key`.
function Generator:choose(list, key)
  local choices = { unpack(list or {}) }
  for _, feature in ipairs(self.features) do
    for _, choice in ipairs(FEATURES[feature][key] or {}) do
      choices[#choices + 1] = choice
    end
  end
  return self:pick(choices)
end

function Generator:expand(form, depth, scope)
  form = form:gsub("%[%[(.-)%]%]", function(alternatives)
    local list = {}
    for alternative in (alternatives .. "|"):gmatch("(.-)|") do
      list[#list + 1] = alternative
    end
    return self:pick(list)
  end)
  return (form:gsub("<(%a+)>", function(kind)
    return (self[kind] or self.expression)(self, depth - 1, kind, scope)
  end))
end

function Generator:type()
  return self:pick(random_functions.TYPES)
end

-- What else a loop's counter may be used as.
local ALSO = { index = { count = true, whole = true }, count = { whole = true },
  fuel = { whole = true } }

function Generator:variable(kind, assignable)
  local candidates = {}
  for _, variable in ipairs(self.variables) do
    local also = ALSO[variable.kind]
    if variable.kind == kind or also and also[kind] and not assignable then
      candidates[#candidates + 1] = variable.name
    end
  end
  return candidates[1] and self:pick(candidates)
end

function Generator:expression(depth, kind)
  if depth > 0 and FORMS[kind] and self:below(4) > 0 then
    return "(" .. self:expand(self:pick(FORMS[kind]), depth) .. ")"
  end
  local variable = self:below(3) > 0 and self:variable(kind)
  return variable or "(" .. self:expand(self:choose(LEAVES[kind], kind), 0) .. ")"
end

function Generator:fresh_name()
  self.names = self.names + 1
  return "v" .. self.names
end

function Generator:declare(kind, name)
  name = name or self:fresh_name()
  table.insert(self.variables, { name = name, kind = kind })
  return name
end

function Generator:assignment()
  local kind = self:pick(KINDS)
  local target = self.variables[1] and self:below(4) > 0 and self:pick(self.variables)
  if not target or ALSO[target.kind] then
    local value = self:expression(2, kind)
    return ("local %s = %s"):format(self:declare(kind), value)
  end
  local other, value = self:variable(target.kind, true), self:expression(2, target.kind)
  if other ~= target.name and self:below(2) == 0 then
    return ("%s, %s = %s, %s"):format(target.name, other, value, target.name)
  end
  return target.name .. " = " .. value
end

-- A way out of the blocks that enclose this one, most often out of the nearest.
function Generator:exit()
  local exits = self:below(3) > 0 and self.exits[#self.exits] or self:pick(self.exits)
  return self:expand(self:pick(exits), 2)
end

function Generator:compound(depth)
  local statement = self:choose(STATEMENTS, "statements")
  local names = { a = self:fresh_name(), b = self:fresh_name(), c = self:fresh_name() }
  local scope = { counter = statement.counter and { name = names.a, kind = statement.counter } }
  for k, exit in ipairs(statement.exits or {}) do
    scope[k] = exit:gsub("%$(%a)", names)
  end
  local text = self:expand(statement[1]:gsub("%$(%a)", names), depth, scope)
  if statement.declares then
    self:declare(statement.declares, names.c)
  end
  return text
end

function Generator:statement(depth)
  local choice = self:below(10)
  if choice < 4 and depth > 0 then
    return self:compound(depth)
  elseif choice == 4 and #self.exits > 1 then
    return self:expand("if <truth> then <exit> end", 2)
  end
  return choice < 8 and self:assignment() or self:expand(self:choose(STORES, "stores"), 2)
end

local SUMMARIES = { pair = "%s:total()", vector = "mf.dot(%s, mf.vec3f(1, 3, -5))" }

-- Stores and forgets all variables but the first `kept`, so that none of them goes unchecked.
function Generator:close(lines, kept)
  while #self.variables > kept do
    local variable = table.remove(self.variables)
    local wide = variable.kind == "signed" or variable.kind == "unsigned"
    lines[#lines + 1] = ("out.%s[ROW][i] = %s"):format(wide and "u64" or "f64",
      (SUMMARIES[variable.kind] or "%s"):format(variable.name))
  end
  return "\n" .. table.concat(lines, ";\n") .. "\n"
end

function Generator:statements(depth, count)
  local lines = {}
  for k = 1, count do
    lines[k] = self:statement(depth)
  end
  return lines
end

function Generator:block(depth)
  local kept = #self.variables
  return self:close(self:statements(depth, 1 + self:below(2)), kept)
end

function Generator:body(depth, _, scope)
  local kept = #self.variables
  self.variables[kept + 1] = scope.counter
  table.insert(self.exits, scope)
  local lines = self:statements(depth, self:below(2))
  if self:below(3) > 0 then
    lines[#lines + 1] = self:expand("if <truth> then <exit> end", 2)
  end
  lines[#lines + 1] = self:statement(depth)
  local text = self:close(lines, kept + (scope.counter and 1 or 0))
  table.remove(self.exits)
  self.variables[kept + 1] = nil
  return text
end

-- An inner function with two parameters and two results, and one or two calls of it.
function Generator:call(depth)
  local variables, exits, name = self.variables, self.exits, self:fresh_name()
  local p, q, r, s = self:pick(KINDS), self:pick(KINDS), self:pick(KINDS), self:pick(KINDS)
  local results = ("return <%s>, <%s>"):format(r, s)
  self.variables, self.exits = self.shares and { unpack(variables) } or {}, {}
  local head = ("local function %s(%s, %s)"):format(name, self:declare(p), self:declare(q))
  local text = ("%s do %s end %s end"):format(head, self:body(depth, nil, { results }),
    self:expand(results, 2))
  self.variables, self.exits = variables, exits
  local call = ("%s(<%s>, <%s>)"):format(name, p, q)
  local calls = self:expand(("%s[[||;\n%s]]"):format(call, call), 1)
  return ("%s\nlocal %s, %s = %s"):format(text, self:declare(r), self:declare(s), calls)
end

--- A source of random numbers and text. `generator:expand(form, depth)` fills in a form.
function random_functions.generator(seed)
  local generator = setmetatable({ state = seed * 7919 % 2147483646 + 1 }, Generator)
  generator.variables = {}
  generator.features = {}
  generator.names = 0
  for _ = 1, 3 do
    generator:below(2)
  end
  return generator
end

--- The body of the function for a seed, which writes ROWS rows of the outputs from `first_row`.
---@param seed integer
---@param first_row integer
---@param features? string[] keys of FEATURES
---@param result? string the form of what the function returns
---@return string
function random_functions.body(seed, first_row, features, result)
  local generator, stores = random_functions.generator(seed), 0
  local leave = "return " .. (result or "")
  generator.features = features or {}
  generator.shares = table.concat(generator.features):find("values")
  generator.exits = { { leave } }
  local lines = { generator:assignment(), generator:assignment() }
  lines[3] = generator:compound(2)
  lines[4] = generator:statement(2)
  lines[5] = generator:expand(generator:choose(STORES, "stores"), 3)
  local last = generator:expand(leave, 2)
  return ((generator:close(lines, 0) .. last):gsub("ROW", function()
    stores = stores + 1
    return first_row + stores % random_functions.ROWS
  end))
end

--- How many cases a fuzz spec runs: `quick` unless $MOONFLOW_FUZZ asks for a number.
function random_functions.case_count(quick)
  return tonumber(os.getenv("MOONFLOW_FUZZ")) or quick
end

--- The first seed, from $MOONFLOW_SEED.
function random_functions.first_seed()
  return tonumber(os.getenv("MOONFLOW_SEED")) or 1
end

return random_functions
