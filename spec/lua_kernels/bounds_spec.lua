local random_functions = require "spec.support.random_functions"
local support = require "spec.support.backends"
local mf = require "moonflow"

support.describe("an index out of range", function(device)
  local ctx, whole, x

  -- `x` lies in the middle of `whole`, so that a stray write would show.
  before_each(function()
    ctx = mf.context { device = device }
    whole = ctx:zeros("f64", 12)
    x = whole:slice(4, 4)
  end)

  after_each(function()
    ctx:finalize()
  end)

  local function line_in(fn, offset)
    return "bounds_spec.lua:" .. debug.getinfo(fn, "S").linedefined + offset .. ": "
  end

  local function fails_at_the_wait(fn, offset, pattern, ...)
    ctx:parallel_for(4, fn, ...)
    local message = support.raises("out_of_bounds", line_in(fn, offset), function()
      ctx:sync()
    end)
    assert.matches(pattern, message)
  end

  it("fails at the call where the range proves it, even after calls that were in range", function()
    local shift = 0
    local function shifted(i)
      x[i + shift] = 1
    end
    ctx:parallel_for(3, shifted)
    for offset, index in pairs { [2] = "4", [-1] = "%-1" } do
      shift = offset
      support.raises("out_of_bounds", line_in(shifted, 1) .. "x: index " .. index, function()
        ctx:parallel_for(3, shifted)
      end)
    end
    assert.same({ 0, 0, 0, 0, 1, 1, 1, 0, 0, 0, 0, 0 }, whole:get())
  end)

  it("is checked in each dimension, and against data that is shorter than the range", function()
    local a = ctx:zeros("f64", 3, 3)
    support.raises("out_of_bounds", "dimension 2 of a: index 3 ", function()
      ctx:parallel_for({ 2, 3 }, function(i, j)
        a[i][j] = a[i][j + 1]
      end)
    end)
    support.raises("out_of_bounds", "x: index 4 ", function()
      ctx:parallel_for(5, function(i)
        x[i] = 1
      end)
    end)
  end)

  it("is no failure on a path that does not run", function()
    local wanted = ctx:from("i32", { 1, 0, 1, 0, 0, 0 })
    ctx:parallel_for(6, function(i)
      if wanted[i] ~= 0 then
        x[i] = 1
      end
    end)
    assert.same({ 1, 0, 1, 0 }, x:get())
  end)

  it("fails at the next wait where data decides, touches nothing, and is raised once", function()
    local function scatter(i, where)
      x[where[i]] = 1
    end
    for name, strays in pairs { i32 = { 4, -1 }, i64 = { 2 ^ 32 }, f64 = { -1, 0 / 0, 1e300 } } do
      for _, stray in ipairs(strays) do
        fails_at_the_wait(scatter, 1, ": x: index", ctx:from(name, { 0, stray, 3, 3 }))
      end
    end
    assert.same({ 0, 0, 0, 0, 1, 0, 0, 1, 0, 0, 0, 0 }, whole:get())
  end)

  it("is found in a sparse product, in a row's offsets and in its columns", function()
    local values = ctx:from("f64", { 1, 2, 3, 4 })
    local y = ctx:data("f64", 4)
    local function product(i, offsets, columns)
      local sum = 0
      for k = offsets[i], offsets[i + 1] - 1 do
        local column = columns[k]
        sum = sum + values[column]
      end
      y[i] = sum
    end
    local offsets, columns = ctx:from("i32", { 0, 2, 2, 2, 3 }), ctx:from("i32", { 0, 3, 1 })
    fails_at_the_wait(product, 3, "columns", ctx:from("i32", { 0, 1, 2, 3, 9 }), columns)
    fails_at_the_wait(product, 3, "columns", ctx:from("i32", { -1, 1, 2, 3, 3 }), columns)
    fails_at_the_wait(product, 4, "77", offsets, ctx:from("i32", { 0, 77, 1 }))
    ctx:parallel_for(4, product, offsets, columns)
    assert.same({ 5, 0, 0, 2 }, y:get())
  end)

  it("is found before a loop that does not change it, unless the loop is empty", function()
    local a = ctx:from("f64", { { 1, 2, 3 }, { 4, 5, 6 } })
    local function add_up(i, rows, lasts)
      local row, sum = rows[i], 0
      for k = 0, lasts[i] do sum = sum + a[row][k] end
      for k = lasts[i], 0, -2 do sum = sum + a[row][0] * k end
      x[i] = sum
    end
    local rows, lasts = ctx:from("i32", { 1, 0, 2, -1 }), ctx:from("i32", { 2, 1, -1, -1 })
    ctx:parallel_for(4, add_up, rows, lasts)
    assert.same({ 23, 4, 0, 0 }, x:get())
    assert.not_matches("probe", (mf.explain(add_up, mf.box { 0, 4 }, rows, lasts)))
    fails_at_the_wait(add_up, 2, "dimension 1 of a: index 2 ", rows, lasts:set { 2, 1, 0, -1 })
  end)

  it("is found in an atomic, in a scalar and in a read whose value is not used", function()
    local s, where = ctx:scalar("f64"), ctx:from("i32", { 0, 0, 0, 4 })
    fails_at_the_wait(function(i)
      mf.atomic_add(s, where[i], 1)
    end, 1, ": s: index 4 ")
    fails_at_the_wait(function(i)
      local _ = x[where[i]]
    end, 1, ": x: index 4 ")
  end)
end)

describe("the checks that the compiler settles", function()
  local TERMS = { "i", "i", "j", "n", "k", "[[0|1|2|3|-1|0.5]]", "(<term> [[+|-|*|%|/]] <term>)",
    "(<term> [[+|-]] [[1|k]])", "math.[[min|max]](<term>, <term>)", "(- <term>)",
    "math.[[floor|ceil|abs]](<term>)", "(<test> and <term> or <term>)" }
  local PATHS = { "<touch>", "if <test> then <path> end", "if <test> then return end <path>",
    "if <test> then j = <term> end <path>",
    "for j = <bound>, <bound>[[||, -1|, 2]] do <path> end",
    "for _ = 1, 3 do <path> if j < n then j = j + 1 end end", "j = <term> <path>" }

  local function random_body(seed)
    local generator = random_functions.generator(seed)
    function generator:term(depth)
      return self:expand(TERMS[self:below(depth > 0 and #TERMS or 6) + 1], depth)
    end
    function generator:bound()
      return self:expand("[[|-]] [[i|n|k|1|2.5]] [[|+ 1|- 1|* i]]", 0)
    end
    function generator:test()
      return self:expand("[[i|j|i - 1|<term>]] [[<|<=|>|>=|==|~=]] <term>", 2)
    end
    function generator:touch()
      return self:expand("x[ [[j|<term>|<term>]] ] = 1", 3)
    end
    function generator:path(depth)
      return self:expand(depth > 0 and self:pick(PATHS) or PATHS[1], depth)
    end
    return generator:path(3)
  end

  -- Whether plain Lua strays from an array of `length` elements.
  local function strays(make, length, k)
    local strayed = false
    local fn = make(setmetatable({}, {
      __newindex = function(_, index)
        strayed = strayed or not (index > -1 and index < length and length > 0)
      end,
    }), length, k)
    for i = 0, 3 do
      fn(i)
    end
    return strayed
  end

  it("agree with plain Lua on random indices", function()
    local ctx = mf.context { device = "cpu" }
    local outcomes = { settled = 0, refused = 0, checked = 0 }
    local first = random_functions.first_seed()
    for seed = first, first + 5 * random_functions.case_count(200) - 1 do
      local source = "local x, n, k = ... return function(i) local j = i %s end"
      local make = assert(loadstring(source:format(random_body(seed))))
      local length, k = seed % 7, ({ 0, 1, 2, -1, 0.5 })[seed % 5 + 1]
      local ok, text = pcall(mf.explain, make(ctx:data("f64", length), length, k), mf.box { 0, 4 })
      local outcome = not ok and "refused" or text:find("guard.fail") and "checked" or "settled"
      outcomes[outcome] = outcomes[outcome] + 1
      local note = ("MOONFLOW_SEED=%d: %s\n%s"):format(seed, random_body(seed), text)
      assert(ok or text:find("out_of_bounds"), note)
      assert(outcome == "checked" or strays(make, length, k) == not ok, note)
    end
    ctx:finalize()
    assert.is_true(outcomes.settled > 0 and outcomes.refused > 0 and outcomes.checked > 0)
  end)
end)
