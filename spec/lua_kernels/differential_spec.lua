-- Random functions give the same bits as kernels and in plain LuaJIT.
--
-- A compile costs more than all the rest, so a batch of functions shares one kernel, and a scalar
-- selects the one that a launch runs. $MOONFLOW_FUZZ is the number of functions in the first spec,
-- and the others grow with it. MOONFLOW_SEED=s MOONFLOW_FUZZ=1 runs one function alone.
local ffi = require "ffi"
local printed = require "spec.support.printed"
local random_functions = require "spec.support.random_functions"
local support = require "spec.support.backends"
local twins = require "spec.support.twins"
local mf = require "moonflow"

local TYPES, ROWS = random_functions.TYPES, random_functions.ROWS
local LENGTH, FUNCTIONS = 16, 192
-- In a larger kernel the compiler stops following intervals, and leaves every check to the device.
local BATCH = 8
local WEIGHTS = { 0.1, -3, 2 ^ 24 + 1, 1 / 3 }

local REALS = { 0, -1 / math.huge, 1, -1, 0.1, -2.5, 3, 1e15, 1e-3, 7.25, 0 / 0, math.huge, 2 ^ 53 }
local WHOLES = { 0, 1, -1, 2, 5, 127, -128, 40000, 2 ^ 31 - 1, -2 ^ 31, 2 ^ 40 + 3, -2 ^ 63, 9 }

-- The captured numbers of a batch, by turns. A second pair may break what the compiler has assumed
-- of the first, and so cost another compile.
local NUMBERS = {
  { { k = 3, a = 2 } },
  { { k = 1.5, a = 0.1 } },
  { { k = 0, a = -1.75 } },
  { { k = 2, a = 0.5 } },
  { { k = 1, a = 3 }, { k = -2.5, a = -0.5 } },
}

-- The reduction of a batch, by turns. The result of each is the same in any order.
local REDUCTIONS = {
  { "sum", "i64", "<signed>", function(p, q) return p + q end },
  { "min", "f64", "<real> + 0", function(p, q) return (q < p or q ~= q) and q or p end },
  { "any", "u8", "<truth> and <truth>", math.max },
  { "bxor", "u64", "<unsigned>", bit.bxor },
  { "max", "f32", "@(<single> + 0)", function(p, q) return (q > p or q ~= q) and q or p end },
  { "sum", "f32", "<small>", function(p, q) return p + q end },
  { "product", "u64", "bit.bor(<unsigned>, 1ULL)", function(p, q) return p * q end },
  { "all", "i32", "<truth> or <truth>", math.min },
  { "band", "i32", "bit.bor(<whole>, 0x5a5a)", bit.band },
  { "max", "i16", "tame(<whole>)", math.max },
  { "bor", "u8", "<small>", bit.bor },
}

-- The arrays that the functions see. `kernel` and `plain` hold their two sides under their names.
local function new_arrays(ctx)
  local arrays = { kernel = {}, plain = {} }
  local function add(group, name, shape, initial)
    local twin = twins.new(ctx, name or "u8", shape, 1)
    arrays[#arrays + 1] = { name = name and group .. "." .. name or group, twin = twin,
      group = group, initial = initial }
    for side, array in pairs { kernel = twin.data, plain = twin:checked() } do
      arrays[side][group] = arrays[side][group] or name and {} or array
      if name then
        arrays[side][group][name] = array
      end
    end
  end
  for _, name in ipairs(TYPES) do
    add("x", name, { LENGTH })
    add("out", name, { ROWS, LENGTH }, 0)
    add("bins", name, { 6, LENGTH }, 50)
  end
  for _, name in ipairs { "i16", "i64", "f32", "f64" } do
    add("tile", name, { LENGTH, 3 })
  end
  add("cube", nil, { LENGTH, 2, 3 })
  return arrays
end

local Thing = mf.struct(random_functions.thing_fields(mf))
local THINGS = { given = Thing, own = Thing, spots = mf.vec3f, sums = mf.vec3f }

-- Plain Lua holds records in the arrays of mf.array.
local function add_things(ctx, arrays)
  arrays.kernel.things, arrays.plain.things = {}, {}
  for name, element_type in pairs(THINGS) do
    arrays.kernel.things[name] = ctx:data(element_type, LENGTH)
    arrays.plain.things[name] = mf.array(element_type, LENGTH)
  end
end

local function random_thing(generator)
  local function reals(count)
    local list = {}
    for k = 1, count do
      list[k] = generator:below(8) > 0 and generator:below(64) / 7 - 4 or generator:pick(REALS)
    end
    return list
  end
  return Thing { tag = generator:below(256), place = reals(3), half = reals(1)[1], wave = reals(2),
    inner = { count = generator:pick(WHOLES), cell = { generator:below(2 ^ 31), -7 } },
    turn = reals(9) }
end

local function reset_things(arrays, generator)
  for _, name in ipairs { "given", "own", "spots", "sums" } do
    local list = {}
    for k = 1, LENGTH do
      local thing = random_thing(generator)
      list[k] = name == "sums" and mf.vec3f() or name == "spots" and thing.place or thing
      arrays.plain.things[name][k - 1] = list[k]
    end
    arrays.kernel.things[name]:set(list)
  end
end

-- Describes the first number of a record that is not as expected.
local function record_difference(got, want, path)
  if type(got) ~= "table" then
    return not twins.identical(got, want)
      and ("%s is %s, not %s"):format(path, twins.show(got), twins.show(want))
  end
  for key, part in pairs(got) do
    local difference = record_difference(part, want[key], path .. "." .. key)
    if difference then
      return difference
    end
  end
end

local function things_difference(arrays)
  for name, data in pairs(arrays.kernel.things or {}) do
    for k, got in ipairs(data:get()) do
      local difference = record_difference(got, arrays.plain.things[name][k - 1],
        ("things.%s[%d]"):format(name, k - 1))
      if difference then
        return difference
      end
    end
  end
end

local function reset(arrays, seed)
  local generator = random_functions.generator(seed)
  for _, array in ipairs(arrays) do
    local real = array.twin.type:find("f")
    array.twin:fill(function()
      return array.initial or real and generator:pick(REALS) or 0LL + generator:pick(WHOLES)
    end)
  end
  if arrays.kernel.things then
    reset_things(arrays, generator)
  end
end

local HEAD = [[
local mf, arrays, selected, n, k, a, weights, yes, no, Thing, failure = ...
local things, print = arrays.things, arrays.print or print
local x, out, bins, tile, cube = arrays.x, arrays.out, arrays.bins, arrays.tile, arrays.cube
]] .. random_functions.PRELUDE

-- The function that runs `cases[selected[0]]`.
local function instantiate(cases, rounding, arrays, selected, numbers)
  local parts = { HEAD, "return function(i)" }
  for k, case in ipairs(cases) do
    local head = k < #cases and ("if selected[0] == %d then"):format(k) or "do"
    parts[#parts + 1] = ("%s %s end"):format(head, case.body:gsub("@", rounding))
  end
  parts[#parts + 1] = "end"
  local chunk = assert(loadstring(table.concat(parts, "\n"), "=random"))
  -- The interpreter is the reference: traces differ from it, and between builds, on NaN and -0.
  jit.off(chunk, true)
  local library = rounding == "" and mf or twins.plain_mf
  return chunk(library, arrays, selected, LENGTH, numbers.k, numbers.a, WEIGHTS, true, false, Thing,
    random_functions.FAILURE)
end

-- Returns the set of the indices that strayed or failed, and the fold of the results.
local function run_plain(fn, reduction)
  local strayed, total = {}, nil
  local cell = reduction and ffi.new(twins.C_TYPES[reduction[2]] .. "[1]")
  for i = 0, LENGTH - 1 do
    local ok, result = pcall(fn, i)
    if not ok then
      assert(result == twins.STRAY or result:find(random_functions.FAILURE), result)
      strayed[i] = true
    elseif reduction then
      cell[0] = result
      total = total and reduction[4](total, cell[0]) or cell[0]
    end
  end
  return strayed, total
end

-- Runs one function of a batch both ways. Returns what is wrong, and whether an index strayed.
local function check(batch, cases, position, numbers)
  local ctx, arrays, reduction = batch.ctx, batch.arrays, batch.reduction
  reset(arrays, cases[position].seed)
  local expected = printed.new()
  arrays.plain.print = expected.print
  local plain = instantiate({ cases[position] }, "mf.f32", arrays.plain, nil, numbers)
  local strayed, total = run_plain(plain, reduction)
  local strays = next(strayed) ~= nil

  local kernel = instantiate(cases, "", arrays.kernel, ctx:scalar("i32", position), numbers)
  local result = reduction and ctx:scalar(reduction[2])
  local range = batch.is_counted and ctx:scalar("i32", LENGTH) or LENGTH
  local launched, ok, failure
  local output = printed.capture(function()
    launched, failure = pcall(function()
      if reduction then
        ctx:reduce(result, reduction[1], range, kernel)
      else
        ctx:parallel_for(range, kernel)
      end
    end)
    if launched then
      ok, failure = pcall(ctx.sync, ctx)
    end
  end)
  local failed = not ok and failure:match(random_functions.FAILURE .. " %(at index (%d+)%)")
  if ok and strays then
    return ("index %d fails in plain Lua, but nothing was raised"):format(next(strayed))
  elseif not ok and not (strayed[tonumber(failed)] or strays and failure:find(": out_of_bounds: "))
  then
    return failure
  elseif not launched then
    -- Only a function that runs alone is sure to reach its bad index.
    return #cases > 1 and failure or nil, true
  end

  -- How much an index has done before it strays is not specified.
  for _, array in ipairs(arrays) do
    local twin = array.twin
    local difference = twin:difference(twin.host, twin:fetch(), function(indices)
      return array.group == "out" and strayed[indices[2]] or array.group == "bins" and strays
    end)
    if difference then
      return array.name .. difference
    end
  end
  if reduction and not twins.identical(total, result:get()) then
    return ("the %s in %s is %s, not %s"):format(reduction[1], reduction[2],
      twins.show(result:get()), twins.show(total))
  end
  return things_difference(arrays) or expected:difference(output), strays
end

local function report(batch, case, numbers, problem)
  local lines = { ("MOONFLOW_SEED=%d MOONFLOW_FUZZ=1: %s"):format(case.seed, problem),
    ("function(i)%s\nend"):format((case.body:gsub("@", ""))),
    ("n, k, a = %d, %s, %s"):format(LENGTH, numbers.k, numbers.a) }
  reset(batch.arrays, case.seed)
  for _, array in ipairs(batch.arrays) do
    if not array.initial and case.body:find(array.name, 1, true) then
      lines[#lines + 1] = array.name .. " = " .. array.twin:show()
    end
  end
  error(table.concat(lines, "\n"), 0)
end

-- Blames the first function that fails alone, because one that does not compile fails its batch.
local function blame(batch, cases, position, numbers, problem)
  local last = problem:find("moonflow: ") and #cases or position
  for k = position, last do
    local alone = check(batch, { cases[k] }, 1, numbers)
    if alone then
      report(batch, cases[k], numbers, alone)
    end
  end
  report(batch, cases[position], numbers, ("only with the seeds from %d to %d in one kernel, %s")
    :format(cases[1].seed, cases[#cases].seed, problem))
end

-- Checks `suite.share` of the functions. Returns how many runs strayed, and how many there were.
local function check_all(ctx, suite)
  local arrays, size = new_arrays(ctx), suite.batch or BATCH
  local seed, strays, runs = random_functions.first_seed(), 0, 0
  if suite.has_things then
    add_things(ctx, arrays)
  end
  local last = seed + math.ceil(suite.share * random_functions.case_count(FUNCTIONS)) - 1
  while seed <= last do
    -- All about a function follows from its seed, wherever the run starts.
    local turn, cases = math.floor((seed - 1) / size), {}
    local reduction = suite.reduces and REDUCTIONS[turn % #REDUCTIONS + 1]
    local batch = { ctx = ctx, arrays = arrays, reduction = reduction,
      is_counted = suite.counts and turn % 3 == 2 }
    while seed <= math.min(last, (turn + 1) * size) do
      local body = random_functions.body(seed + suite.offset, 0, suite.features,
        reduction and reduction[3])
      cases[#cases + 1] = { seed = seed, body = body }
      seed = seed + 1
    end
    for _, numbers in ipairs(NUMBERS[turn % #NUMBERS + 1]) do
      for position = 1, #cases do
        local problem, strayed = check(batch, cases, position, numbers)
        if problem then
          blame(batch, cases, position, numbers, problem)
        end
        strays, runs = strays + (strayed and 1 or 0), runs + 1
      end
    end
  end
  return strays, runs
end

support.describe("random functions", function(device)
  local ctx

  before_each(function()
    ctx = mf.context { device = device, warnings = "off" }
  end)

  after_each(function()
    ctx:finalize()
  end)

  it("give the same bits as kernels and in plain LuaJIT", function()
    assert.equal(0, (check_all(ctx, { share = 1, offset = 0, features = { "views" } })))
  end)

  it("give the same reductions", function()
    local suite = { share = 1 / 4, offset = 1e6, features = { "views" }, reduces = true, batch = 4 }
    assert.equal(0, (check_all(ctx, suite)))
  end)

  it("raise out_of_bounds just where plain LuaJIT strays, and run the other indices", function()
    local suite = { share = 1 / 4, offset = 2e6, features = { "views", "strays", "strays" } }
    local strays, runs = check_all(ctx, suite)
    assert.is_true(runs < 40 or strays > 0 and strays < runs)
  end)

  it("give the same bits with tables, shared locals, iterators, arrays and conversions", function()
    local features = { "views", "values", "values", "values" }
    assert.equal(0, (check_all(ctx, { share = 1 / 4, offset = 4e6, features = features,
      batch = 4 })))
  end)

  it("give the same bits with structs, vectors, matrices, complex and random numbers", function()
    local features = { "records", "records", "records" }
    assert.equal(0, (check_all(ctx, { share = 1 / 16, offset = 5e6, features = features,
      batch = 2, has_things = true, counts = true })))
  end)

  it("give the same atomics, lines and failures, with a count on the device too", function()
    local features = { "atomics", "output", "atomics", "output" }
    local failures, runs = check_all(ctx, { share = 1 / 8, offset = 6e6, features = features,
      batch = 4, counts = true })
    assert.is_true(runs < 20 or failures > 0 and failures < runs)
  end)

  it("give the same bits where constant loops index tables", function()
    local features = { "views", "tables", "tables", "tables", "tables", "tables" }
    assert.equal(0, (check_all(ctx, { share = 1 / 6, offset = 3e6, features = features })))
  end)
end)
