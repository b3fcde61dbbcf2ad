-- Seeded random Lua functions, for comparing kernels with plain LuaJIT. They keep to what every
-- build of LuaJIT defines alike, and every loop ends.
--
-- A function's text sees `i`, the inputs `x.f64` and so on, the numbers `n`, `k` and `a`, and the
-- helpers in PRELUDE. It writes `out.f64[row][i]` and so on. An "@" stands where f32 arithmetic
-- rounds: a kernel does that by itself, and plain Lua needs mf.f32.

local random_functions = {}

random_functions.TYPES = { "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f32", "f64" }

random_functions.ROWS = 32

random_functions.PRELUDE = [[
local floor, min, max = math.floor, math.min, math.max
local function tame(v) return v == v and max(min(v, 1e9), -1e9) or 0 end
local function at(array, j) if j >= 0 and j < n then return array[j] end return -1 end
local function sorted(p, q) if q < p then return q, p end return p, q end
local function difference(p, q) return p - q end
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
    "min(i + 1, n - 1)" },
}

local FORMS = {
  whole = { "(<whole> [[+|-|*]] <whole>)", "(<whole> [[+|-|*]] <whole>)", "(- <whole>)",
    "(<whole> % [[2|3|n|-4|1000|k]])", "floor(<whole> / [[2|3|n|-2|k]])", "math.abs(<whole>)",
    "[[min|max]](<whole>, <whole>)", "(<truth> and <whole> or <whole>)", "at(x.i32, <whole>)",
    "math.floor(<real>)", "bit.[[band|bor|bxor]](<whole>, <whole>)",
    "math.ceil(<real>) + 0", -- older builds give ceil(-0.75) the wrong sign
    "bit.[[lshift|rshift|arshift|rol|ror]](<whole>, <whole>)", "bit.[[bnot|bswap|tobit]](<whole>)",
    "bit.tobit(tame(<real>))", "bit.tobit(<signed>)", "difference(sorted(<whole>, <whole>))" },
  real = { "(<real> [[+|-|*|/|%]] <real>)", "(<real> [[+|-|*|/]] <whole>)", "(- <real>)",
    "(1 / <whole>)", "math.[[sqrt|abs|modf|frexp|deg|rad]](<real>) * 1", "at(x.f64, <real>)",
    "[[min|max]](<real>, <real>, <real>)", "(<truth> and <real> or <real>)",
    "math.fmod(<real>, <real>)", "tonumber(<single>)", "tonumber([[<signed>|<unsigned>]])",
    "mf.fma(<real>, <real>, <real>)", "difference(math.[[modf|frexp]](<real>))" },
  single = { "@(<single> [[+|-|*|/]] <single>)", "@(<single> [[+|*|/]] @([[a|0.1|3]]))",
    "@(math.[[sqrt|abs|floor]](<single>))", "mf.f32(<real>)", "(- <single>)",
    "(<single> < @(0.3) and <single> or <single>)" },
  signed = { "(<signed> [[+|-|*|/|%]] <signed>)", "(<signed> [[+|*|/|%]] tame(<real>))",
    "(- <signed>)", "(<signed> ^ [[2|3|-1|0]])", "bit.[[band|bor|bxor]](<signed>, <signed>)",
    "bit.[[lshift|rshift|arshift|rol|ror]](<signed>, floor(tame(<whole>)))",
    "bit.[[bnot|bswap]](<signed>)" },
  unsigned = { "(<unsigned> [[+|-|*|/|%]] [[<unsigned>|<signed>]])",
    "(<unsigned> + math.abs(tame(<real>)))", "bit.bxor(<signed>, <unsigned>)",
    "bit.[[rshift|arshift|rol]](<unsigned>, [[1|33|64]])" },
  truth = { "(<whole> [[<|<=|>|>=|==|~=]] <whole>)", "(<real> [[<|<=|>|>=|==|~=]] <real>)",
    "(<truth> [[and|or|==]] <truth>)", "(not <truth>)", "(<signed> [[<|==]] <signed>)",
    "(<signed> <= <unsigned>)" },
}

local STATEMENTS = {
  "if <truth> then <block> end",
  "if <truth> then <block> elseif <truth> then <block> else <block> end",
  "for <counter> = [[0|i|k|-k|2]], [[3|i|n - 1|a|x.u8[i] % 5]][[||, 2|, 0.75|, n]] do <loop> end",
  "for <counter> = [[4|i|0.5]], [[0|-1.5|k]], [[-1|-2|-n]] do <loop> end",
  "do local fuel = 0 while fuel < 4 and <truth> do fuel = fuel + 1 <loop> end end",
  "do local fuel = 3 repeat fuel = fuel - 1 do <loop> end until fuel <= 0 or <truth> end",
  "if <truth> and <truth> and <truth> then return end",
}

local STORES = {
  "out.f64[ROW][i] = [[<real>|<whole>|<signed>|<unsigned>|<single>]]",
  "do local row = out.f64[ROW] row[i] = row[i] + <real> end",
  "out.f32[ROW][i] = [[<real>|<single>|<signed>]]",
  "out.[[i8|u8|i16|u16|i32|u32|i64]][ROW][i] = [[tame(<real>)|tame(<whole>)|<signed>|<truth>]]",
  "out.[[i64|u64]][ROW][i] = [[<signed>|<unsigned>]]",
}

local KINDS = { "whole", "whole", "real", "real", "single", "signed", "unsigned", "truth" }

function Generator:expand(form, depth)
  form = form:gsub("%[%[(.-)%]%]", function(alternatives)
    local list = {}
    for alternative in (alternatives .. "|"):gmatch("(.-)|") do
      list[#list + 1] = alternative
    end
    return self:pick(list)
  end)
  return (form:gsub("<(%a+)>", function(kind)
    return (self[kind] or self.expression)(self, depth - 1, kind)
  end))
end

function Generator:variable(kind, assignable)
  local candidates = {}
  for _, variable in ipairs(self.variables) do
    if variable.kind == kind and not (assignable and variable.fixed) then
      candidates[#candidates + 1] = variable.name
    end
  end
  return candidates[1] and self:pick(candidates)
end

function Generator:expression(depth, kind)
  if depth > 0 and FORMS[kind] and self:below(4) > 0 then
    return "(" .. self:expand(self:pick(FORMS[kind]), depth) .. ")"
  end
  local variable = self:below(2) == 0 and self:variable(kind)
  return variable or "(" .. self:expand(self:pick(LEAVES[kind]), 0) .. ")"
end

function Generator:fresh_name()
  self.names = self.names + 1
  return "v" .. self.names
end

function Generator:counter()
  self.new_counter = self:fresh_name()
  return self.new_counter
end

function Generator:assignment()
  local kind = self:pick(KINDS)
  local first, second = self:variable(kind, true), self:variable(kind, true)
  local value = self:expression(3, kind)
  if first and first ~= second and self:below(3) == 0 then
    return ("%s, %s = %s, %s"):format(first, second, value, first)
  elseif first and self:below(3) > 0 then
    return first .. " = " .. value
  end
  local name = self:fresh_name()
  table.insert(self.variables, { name = name, kind = kind })
  return ("local %s = %s"):format(name, value)
end

function Generator:statement(depth)
  local choice = self:below(10)
  if choice < 3 and depth > 0 then
    return self:expand(self:pick(STATEMENTS), depth)
  end
  return choice < 8 and self:assignment() or self:expand(self:pick(STORES), 3)
end

-- Ends by storing the block's variables, so that none of them goes unchecked.
function Generator:block(depth, _, count)
  local outer, lines = #self.variables, {}
  for _ = 1, count or 1 + self:below(3) do
    lines[#lines + 1] = self:statement(depth)
  end
  while #self.variables > outer do
    local variable = table.remove(self.variables)
    local wide = variable.kind == "signed" or variable.kind == "unsigned"
    lines[#lines + 1] = ("out.%s[ROW][i] = %s"):format(wide and "u64" or "f64", variable.name)
  end
  return "\n" .. table.concat(lines, ";\n") .. "\n"
end

function Generator:loop(depth)
  local counter, label = self.new_counter, self:fresh_name()
  self.new_counter = nil
  table.insert(self.variables, { name = counter or "fuel", kind = "whole", fixed = true })
  local exit = ("[[|if <truth> then break end|if <truth> then goto %s end]]"):format(label)
  local text = ("do %s end %s do %s end ::%s::"):format(self:block(depth), self:expand(exit, 2),
    self:block(0), label)
  table.remove(self.variables)
  return text
end

--- A source of random numbers and text. `generator:expand(form, depth)` fills in a form.
function random_functions.generator(seed)
  local generator = setmetatable({ state = seed * 7919 % 2147483646 + 1 }, Generator)
  generator.variables = {}
  generator.names = 0
  for _ = 1, 3 do
    generator:below(2)
  end
  return generator
end

--- The body of the function for a seed, which writes ROWS rows of the outputs from `first_row`.
function random_functions.body(seed, first_row)
  local stores = 0
  return (random_functions.generator(seed):block(3, nil, 7):gsub("ROW", function()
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
