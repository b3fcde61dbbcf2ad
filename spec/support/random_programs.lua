-- Seeded programs from program_forms.lua, with their sizes and inputs. A program is run on a
-- context, or as plain Lua on the host's side of the same arrays.
local forms = require "spec.support.program_forms"
local random_functions = require "spec.support.random_functions"
local twins = require "spec.support.twins"
local mf = require "moonflow"

local random_programs = {}

-- The type R of the results, where it is not the type T of the inputs.
local RESULT_TYPES = { u8 = "i64", i16 = "i32", i32 = "f64" }

local ROW_LOOPS = { "0, m - 1", "0, m - 1", "0, m - 1", "0, w.shape[1] - 1", "0, #w - 1",
  "1, m - 1", "m - 1, 0, -1" }

-- The choices of n, and of m. A program takes the kinds by turns.
local SIZES = {
  { { 1, 2, 3, 7 }, { 1025, 2048, 4099, 8191 } },
  { { 1023, 3001, 4096, 8191 }, { 1, 2, 3, 5, 8 } },
  { { 31, 33, 64, 131, 257 }, { 31, 32, 33, 100, 127, 255 } },
  { { 1, 2, 3, 5 }, { 1, 2, 3, 4, 9 } },
  { { 9, 17, 33 }, { 511, 513, 1000, 1024 } },
  { { 601, 1025 }, { 15, 17, 37 } },
  { { 1, 2 }, { 20011, 40000 } },
}
local LARGE = { { 300007, 3 }, { 5003, 129 }, { 1031, 1027 }, { 150, 4100 }, { 5, 131071 } }
local DEPTHS = { 1, 2, 3, 5, 17, 33, 65 }

-- Sums of these round at every step, so that their order shows, and they seldom cancel.
local function real(generator)
  return generator:below(1000000007) / 500000003 - 0.5
end

local function number(generator, _, type_name)
  if type_name == "i64" then
    return (generator:below(2 ^ 31) - 2 ^ 30) * 0x1234567891LL
  elseif type_name == "i16" then
    return generator:below(150) - 50
  elseif type_name == "u8" or type_name == "i32" then
    return generator:below(type_name == "u8" and 256 or 2 ^ 31)
  end
  return real(generator)
end

local function small(generator)
  return generator:below(10)
end

local TIES, RARE = { 0, -1 / math.huge, -1 / math.huge, -1, -2.5 }, { 0 / 0, 0 / 0, -math.huge, 1 }

-- The greatest of a row is often a zero of either sign, and about half the rows have a NaN.
local function tie(generator, sizes)
  return generator:pick(generator:below(sizes.m + 2) == 0 and RARE or TIES)
end

local function column(generator, sizes)
  return generator:below(sizes.m)
end

local function length(generator, sizes)
  return generator:below(4) == 0 and generator:below(2) * sizes.m or generator:below(sizes.m + 1)
end

local function slot(generator, sizes)
  return generator:below(3) == 0 and sizes.k - 1 or generator:below(sizes.k)
end

-- The arrays that a form may name: the type, the sizes and what makes an element. `limit` is the
-- size whose value is the first bad index. The offsets come from `sparse_rows`.
local INPUTS = {
  x = { "T", "n m", number },
  z = { "T", "n m", number },
  xt = { "T", "m n", number },
  u = { "T", "n", number },
  w = { "T", "m", number },
  tall = { "T", "n p", number },
  wide = { "T", "p m", number },
  cube = { "T", "n m p", number },
  ties = { "T", "n m", tie },
  values = { "T", "entries", number },
  picks = { "i32", "n m", column, limit = "m" },
  lengths = { "i32", "n", length, limit = "past_row" },
  slots = { "i32", "elements", slot, limit = "k" },
  columns = { "i32", "entries", column, limit = "m" },
  offsets = { "i32", "ends", small, limit = "past_entries" },
}

-- An index that strays leaves its own row of these unspecified, but none of the `shared` ones.
local OUTPUTS = {
  a = { "R", "n" },
  b = { "R", "n" },
  c = { "R", "n" },
  y = { "R", "n m" },
  yt = { "R", "m n" },
  block = { "R", "n m p" },
  turned = { "R", "p m n" },
  rolled = { "R", "m p n" },
  swapped = { "R", "n p m" },
  entries = { "R", "entries" },
  where = { "i32", "n" },
  total = { "i64", "one" },
  bins = { "T", "k", shared = true },
  grid = { "T", "three k", shared = true },
}

-- Row lengths by a power law, about m on average. Many are 0, and one of many rows is very long.
local function sparse_rows(generator, n, m)
  local offsets, longest, giant = { [0] = 0 }, 0, generator:below(n)
  for i = 0, n - 1 do
    local tail = ((generator:below(1e6) + 1) / 1e6) ^ -0.8 - 1
    local count = math.min(math.floor(m / 4 * tail), math.max(2 * m, 5000))
    count = i == giant and (n > 100 and 4099 or m) or count
    offsets[i + 1], longest = offsets[i] + count, math.max(longest, count)
  end
  return offsets, longest
end

local function names(text, name)
  return text:find("%f[%w_]" .. name .. "%f[^%w_]") ~= nil
end

---@class spec.Program
local Program = {}
Program.__index = Program

--- How many forms there are. Seeds take them by turns.
random_programs.FORMS = #forms

---@param seed integer from 1
---@return spec.Program
function random_programs.draw(seed)
  local generator = random_functions.generator(seed)
  local position, round = (seed - 1) % #forms, math.floor((seed - 1) / #forms)
  local form = forms[position + 1]
  -- The first round is each form at its plainest, and the second has one of its other types.
  local function pick(list)
    return round == 0 and list[1] or generator:pick(list)
  end
  local text = form.text:gsub("<<(.-)>>", function(alternatives)
    local list = {}
    for alternative in (alternatives .. "|"):gmatch("(.-)|") do
      list[#list + 1] = alternative
    end
    return pick(list)
  end):gsub("%$row", function()
    return ("for j = %s do"):format(pick(ROW_LOOPS))
  end):gsub("\n *\n", "\n")
  local type_name = round == 1 and form.types[2 + position % (#form.types - 1)] or pick(form.types)
  return setmetatable({ seed = seed, form = form, text = text, turn = position + 3 * round,
    T = type_name, R = RESULT_TYPES[type_name] or type_name }, Program)
end

--- The sizes of the program's `trial`th trial. Now and then those of the first are large.
function Program:sizes(trial)
  local generator = random_functions.generator(self.seed * 16 + trial)
  local kind = SIZES[(self.turn + 2 * trial) % #SIZES + 1]
  local n, m, p = generator:pick(kind[1]), generator:pick(kind[2]), 1
  if trial == 1 and self.seed % 23 == 0 then
    n, m = unpack(generator:pick(LARGE))
  end
  if names(self.text, "p") then
    p = generator:pick(DEPTHS)
    local shrunk = math.ceil(math.max(n, m) / math.ceil(p / 3))
    n, m = n >= m and shrunk or n, n < m and shrunk or m
    if generator:below(3) == 0 then
      m, p = p, m
    end
  end
  return { n = n, m = m, p = p, k = generator:pick(self.form.bins or { 3, 256, 1000, 20011 }),
    seed = generator:below(2 ^ 30), views = generator:below(2) == 0 }
end

---@class spec.Trial a program with its arrays
local Trial = {}
Trial.__index = Trial

function Trial:add(generator, name, array, list)
  local type_name, shape = self.program[array[1]] or array[1], {}
  for size in array[2]:gmatch("%S+") do
    shape[#shape + 1] = self.sizes[size]
  end
  local margin = self.sizes.views and generator:below(3) > 0 and 1 or 0
  local twin = twins.new(self.ctx, type_name, shape, margin)
  local element = array[3] or type_name:find("f") and not array.shared and real or small
  twin:fill(function()
    return element(generator, self.sizes, type_name)
  end)
  twin.name, twin.shared = name, array.shared
  self.arrays[name], list[#list + 1] = twin, twin
end

local function sorted_keys(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  return keys
end

--- Makes the arrays. `longest` is the most terms that one sum may have.
---@return spec.Trial
function Program:trial(ctx, sizes)
  local generator = random_functions.generator(sizes.seed)
  local trial = { program = self, ctx = ctx, sizes = sizes, arrays = {}, inputs = {}, outputs = {} }
  setmetatable(trial, Trial)
  local n, m = sizes.n, sizes.m
  local offsets, longest = sparse_rows(generator, names(self.text, "offsets") and n or 1, m)
  trial.longest = math.max(longest, m * sizes.p)
  sizes.one, sizes.three, sizes.elements, sizes.ends, sizes.past_row = 1, 3, n * m, n + 1, m + 1
  sizes.entries, sizes.past_entries = offsets[#offsets], offsets[#offsets] + 1
  for _, group in ipairs { { INPUTS, trial.inputs }, { OUTPUTS, trial.outputs } } do
    for _, name in ipairs(sorted_keys(group[1])) do
      if names(self.text, name) then
        trial:add(generator, name, group[1][name], group[2])
      end
    end
  end
  local twin = trial.arrays.offsets
  if twin then
    for i = 0, n do
      twin.host[twin.first + i] = offsets[i]
    end
    twin.whole:set(twin.host)
  end
  return trial
end

--- Puts one, a few or many bad indices into an input.
function Trial:spoil()
  local generator = random_functions.generator(self.sizes.seed + 1)
  local name = generator:pick(self.program.form.spoiled)
  local twin, limit = self.arrays[name], self.sizes[INPUTS[name].limit]
  local array, rows = twin:checked(), twin.shape[1]
  for left = generator:pick { 1, 1, 3, name == "offsets" and 2 or 500 }, 1, -1 do
    -- A low or a first offset may only make a loop empty, so the last one put is neither.
    local bad = generator:pick(left > 1 and { -1, -2 ^ 31, limit } or { limit, limit, 2 ^ 31 - 1 })
    local i = name == "offsets" and 1 + generator:below(rows - 1) or generator:below(rows)
    if twin.shape[2] then
      array[i][generator:below(twin.shape[2])] = bad
    else
      array[i] = bad
    end
  end
  twin.whole:set(twin.host)
end

function Trial:instantiate(ctx, library, rounding, side)
  local sizes, declared, arrays = self.sizes, sorted_keys(self.arrays), {}
  for k, name in ipairs(declared) do
    arrays[k] = side(self.arrays[name])
  end
  local chunk = assert(loadstring(("local ctx, mf, R, n, m, p, k, %s = ... %s"):format(
    table.concat(declared, ", "), self.program.text:gsub("@", rounding)), "=program"))
  -- The interpreter is the reference: traces differ from it, and between builds, on NaN and -0.
  jit.off(chunk, true)
  return function()
    chunk(ctx, library, self.program.R, sizes.n, sizes.m, sizes.p, sizes.k, unpack(arrays))
  end
end

--- A function that submits the program, with each kernel passed through `rule`.
function Trial:submitter(rule)
  local ctx = self.ctx
  return self:instantiate({
    parallel_for = function(_, range, fn)
      ctx:parallel_for(range, rule(fn))
    end,
    reduce = function(_, out, op, range, fn)
      ctx:reduce(out, op, range, rule(fn))
    end,
    temp = function(_, ...)
      return ctx:temp(...)
    end,
  }, mf, "", function(twin)
    return twin.data
  end)
end

local function each_index(sides, visit, ...)
  local side = sides[select("#", ...) + 1]
  if not side then
    return visit(...)
  end
  local i, j = ...
  side = type(side) == "table" and side or { 0, side }
  for index = side[1], side[2] - 1 do
    if j then
      each_index(sides, visit, i, j, index)
    elseif i then
      each_index(sides, visit, i, index)
    else
      each_index(sides, visit, index)
    end
  end
end

local FOLDS = { sum = function(s, t) return s + t end, max = math.max, bxor = bit.bxor }

--- Runs the program as plain Lua. Returns the set of the first indices that strayed.
function Trial:run_plain()
  local plain, strayed, temps, text = {}, {}, {}, self.program.text
  function plain.parallel_for(_, range, fn)
    each_index(type(range) == "table" and range or { range }, function(i, ...)
      local ok, failure = pcall(fn, i, ...)
      if not ok then
        assert(failure == twins.STRAY, failure)
        strayed[i] = true
      end
    end)
  end
  function plain.reduce(_, out, op, count, fn)
    local result = fn(0)
    for i = 1, count - 1 do
      result = FOLDS[op](result, fn(i))
    end
    out[0] = result
  end
  function plain.temp(_, type_name, ...)
    temps[#temps + 1] = twins.new(self.ctx, type_name, { ... }, 0) -- outlives its pointers
    return temps[#temps]:unchecked()
  end
  local library = setmetatable({ box = function(...) return { ... } end },
    { __index = twins.plain_mf })
  self:instantiate(plain, library, self.program.T == "f32" and "mf.f32" or "", function(twin)
    local is_data = text:find("#" .. twin.name) or text:find("%f[%w]" .. twin.name .. "[.:]")
    return (is_data or self.program.form.spoiled) and twin:checked() or twin:unchecked()
  end)()
  return strayed
end

--- The program and its arrays, for a failure's message.
function Trial:describe()
  local sizes, lines = self.sizes, { (self.program.text:gsub("@", "")) }
  lines[2] = ("n, m, p, k = %d, %d, %d, %d"):format(sizes.n, sizes.m, sizes.p, sizes.k)
  for _, name in ipairs(sorted_keys(self.arrays)) do
    local twin = self.arrays[name]
    lines[#lines + 1] = ("%s: %s, %s%s"):format(name, twin.type, table.concat(twin.shape, " x "),
      twin.first > 0 and ", a view" or "")
  end
  return table.concat(lines, "\n")
end

return random_programs
