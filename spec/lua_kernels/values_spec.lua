-- Tables, inner functions and iterators give the same results in kernels and in plain Lua. All the
-- cases share one kernel, since a compile costs more than the rest.
local random_functions = require "spec.support.random_functions"
local support = require "spec.support.backends"
local mf = require "moonflow"

local COUNT = 12

local HEAD = [[
local mf, x, y, selected, n = ...
local V = {}
V.__index = V
local function vec(a, b) return setmetatable({ x = a, y = b }, V) end
function V.__add(a, b) return vec(a.x + b.x, a.y + b.y) end
function V.__mul(a, b) if type(a) == "number" then a, b = b, a end return vec(a.x * b, a.y * b) end
function V.__unm(a) return vec(-a.x, -a.y) end
function V.__eq(a, b) return a.x == b.x and a.y == b.y end
function V.__lt(a, b) return a.x < b.x end
function V.__call(a, k) return a.x * k end
function V:dot(b) return self.x * b.x + self.y * b.y end
local red, green, weights, opposite = vec(1, 2), vec(3, 5), { 0.5, 2, -3 }, { 3, 2, 1 }
local points, both, squares = { vec(1, 2), vec(3, 4), vec(5, 7) }, { x, y }, {}
for k = 0, 299 do squares[k] = k * k + 0.5 end
local function range(last)
  return function(_, k) if k < last then return k + 1, k * k end end, nil, 0
end
local function counter(last)
  local k = 0
  return function() k = k + 1 if k <= last then return k end end
end
local function root(v) if v > 4 then return { value = v / 2 } end end
local function sum(...)
  local total = 0
  for k = 1, select("#", ...) do total = total + select(k, ...) end
  return total
end
]]

local CASES = {
  { "fields", "local t = { 4, a = i, b = { c = 2 } } t.b.c = t.a + t[1] return t.b.c + #t" },
  { "fields that branches change",
    "local t = { a = 1 } local u = t if i > 3 then u.a = i end return t.a" },
  { "fields that loops change", [[local t = { a = 1, b = 0, c = 0 }
    for k = 1, i do t.c = t.b t.b = t.a t.a = t.a + k if t.a > 30 then break end end
    return t.a + 100 * t.c]] },
  { "a table that a call changes", [[local function bump(t) if t.a < 6 then t.a = t.a * 2 end end
    local t = { a = i } while t.a > 0 and t.a < 6 do bump(t) end return t.a]] },
  { "operators and methods", "local v = -(vec(i, 1) + 2 * red) * 3 return v:dot(green) + v(2)" },
  { "comparisons", [[local v = vec(i, 2)
    return (v == red and 1 or 0) + (v < green and 2 or 0) + (v >= green and 4 or 0)
      + (getmetatable(v) == getmetatable(red) and 8 or 0) + (rawequal(red, green) and 16 or 0)]] },
  { "a variable that takes new tables", [[local v = red
    for j = 0, i do for k = 1, j do v = v + vec(j, k) end end return v:dot(green)]] },
  { "a choice of captured tables", "return (i % 2 == 0 and red or green):dot(red)" },
  { "tables that are swapped and changed", [[local a, b = { v = 1 }, { v = 2 }
    for _ = 1, i do a.v = a.v + b.v a, b = b, a end return a.v]] },
  { "a table that may be nil", "local r = root(i) if r then return r.value end return -1" },
  { "the best so far", [[local best
    for k = 0, i do local r = root(x[k])
      if r and (not best or r.value < best.value) then best = r end end
    return best and best.value or -1]] },
  { "a flag beside a result", [[
    local function find(v) if v > 2 then return true, vec(v, 1) end return false end
    local found, v = find(i) if not found then return 0 end return v.x]] },
  { "tables that short loops fill", [[local f, g = {}, {}
    for k = 1, #weights do f[k] = weights[k] * i g[#g + 1] = k end
    local s = 0 for k = 1, 3 do s = s * 7 + f[opposite[k] ] + g[k] end return s]] },
  { "keys known only on the device", [[local t = { [0] = 1, 2, 3 } t[i % 3] = i
    return t[(i + 1) % 3] + t[0] + weights[i % 3 + 1]
      + points[i % 3 + 1].y + both[i % 2 + 1][i] ]] },
  { "__index and __newindex", [[local seen = { count = 0 }
    local t = setmetatable({}, { __index = function(_, k) return k == "a" and 5 or k * 2 end,
      __newindex = function(self, k, v) seen.count = seen.count + 1 rawset(self, k, v + 1) end })
    t.b = i t.b = t.b + 1 return t.a + t[i] + t.b + seen.count]] },
  { "varargs", "local t = { i, math.modf(i / 4) } return sum(1, unpack(t))" },
  { "shared locals", [[local total = 0
    local function add(v) local function inner() total = total + v end if v > 2 then inner() end end
    for k = 1, i do add(k) end add(7) total = total * 2 add(3) return total]] },
  { "a local for each closure", [[local a, b = counter(9), counter(9)
    a() if i > 4 then a() end return (a() or 0) * 10 + (b() or 0)]] },
  { "ipairs", [[local s = 0
    for k, v in ipairs(points) do if k > i then break end s = s + k * v.y end
    for _, d in ipairs { x, y } do s = s + d[i] end return s]] },
  { "iterators", [[local s = 0 for k, square in range(i) do s = s + k * square end
    for k in counter(i) do s = s + x[k - 1] end return s]] },
  { "a variable that holds one of several data", [[local p, q = x, y
    for _ = 1, i do p, q = q, p end return p[i] + #q + (i > 5 and x or y)[0] ]] },
  { "recursion that constants end", [[
    local function power(v, k) return k == 0 and 1 or v * power(v, k - 1) end
    return power(i, 3)]] },
}

local function instantiate(x, y, selected)
  local parts = { HEAD, "local cases = {}" }
  for k, case in ipairs(CASES) do
    parts[#parts + 1] = ("cases[%d] = function(i) %s end"):format(k, case[2])
  end
  parts[#parts + 1] = [[return function(i)
    for k, case in ipairs(cases) do if selected[0] == k then return case(i) end end
    return 0
  end]]
  return assert(loadstring(table.concat(parts, "\n"), "=cases"))(mf, x, y, selected, COUNT)
end

local function plain_array(formula)
  local array = newproxy(true)
  getmetatable(array).__index = function(_, k)
    return formula(k)
  end
  getmetatable(array).__len = function()
    return COUNT
  end
  return array
end

support.describe("values in kernels", function(device)
  local ctx, x, y, out, selected
  local plain_x = plain_array(function(k) return k * 7 % 11 end)
  local plain_y = plain_array(function(k) return -k - 0.25 end)

  setup(function()
    ctx = mf.context { device = device }
    local xs, ys = {}, {}
    for k = 1, COUNT do
      xs[k], ys[k] = plain_x[k - 1], plain_y[k - 1]
    end
    x, y = ctx:from("f64", xs), ctx:from("f64", ys)
    out, selected = ctx:zeros("f64", COUNT), ctx:scalar("i32")
  end)

  teardown(function()
    ctx:finalize()
  end)

  for k, case in ipairs(CASES) do
    it("are as in plain Lua: " .. case[1], function()
      local fn, expected = instantiate(x, y, selected), {}
      local plain = instantiate(plain_x, plain_y, { [0] = k })
      for i = 0, COUNT - 1 do
        expected[i + 1] = plain(i)
      end
      selected:fill(k)
      ctx:parallel_for(COUNT, function(i)
        out[i] = fn(i)
      end)
      assert.same(expected, out:get())
    end)
  end

  it("are as in plain Lua, or refused, however variables come to share tables", function()
    local statements = { "<t>.v = <t>.v * 3 + [[i|1]]", "<t>.v = <t>.v + 1", "[[p|q|r]] = <t>",
      "[[p|q|r]] = { v = <t>.v + 2 }", "p, q = q, p", "box.inner = <t>", "<s> <s>", "<s> <s> <s>",
      "if <c> then <s> [[|else <s>]] end", "for _ = 1, i % 3 do <s> [[|if <c> then break end]] end",
      "bump(<t>)", "do local function f() <s> end f() if <c> then f() end end",
      "extra = [[nil|false|<t>|<c> and <t>]]", "if extra then extra.v = extra.v + 5 end",
      "n = n * 2 + ([[<t> == <t>|extra]] and 1 or 0)" }
    local texts, first, drawn = {}, random_functions.first_seed(), 0
    local function load(bodies, ...)
      return assert(loadstring("local out = ... return function(i) " .. bodies .. " end"))(...)
    end
    local function check()
      local found, plain = ctx:zeros("f64", #texts, COUNT), {}
      ctx:parallel_for(COUNT, load(table.concat(texts), found))
      local rows = found:get()
      for k, text in ipairs(texts) do
        plain[k - 1] = {}
        local fn = load(text, plain)
        for i = 0, COUNT - 1 do
          fn(i)
          assert.equal(plain[k - 1][i], rows[k][i + 1], text)
        end
      end
      texts, drawn = {}, drawn + #texts
    end
    local room = ctx:data("f64", 32, COUNT)
    for seed = first, first + random_functions.case_count(60) - 1 do
      local generator = random_functions.generator(seed)
      function generator:t()
        return self:pick { "p", "q", "r", "box.inner" }
      end
      function generator:c()
        return self:expand("[[i % 2 == 0|i > 5|<t>.v % 2 == 1]]", 1)
      end
      function generator:s(depth)
        local form = statements[1 + self:below(depth > 0 and #statements or 6)]
        return "do " .. self:expand(form, depth) .. " end"
      end
      local text = generator:expand("do local p, q, r, box, n, extra = { v = 1 }, { v = 2 }, "
        .. "{ v = i }, { inner = { v = 4 } }, 0 local function bump(t) if i > 3 then t.v = -t.v "
        .. "end end <s> <s> <s> out[" .. #texts .. "][i] = n + <t>.v + 100 * <t>.v end ", 3)
      local compiled, message = pcall(mf.explain, load(text, room), mf.box { 0, COUNT })
      if not compiled then
        assert.is_truthy(message:find("cannot be changed") or message:find("comparing"), text
          .. message)
      end
      texts[#texts + 1] = compiled and text or nil
      if #texts == 32 then
        check()
      end
    end
    if texts[1] then
      check()
    end
    assert.is_true(drawn > 0)
  end)

  it("follow a captured table's fields, keys and metatable from call to call", function()
    local t, other = { 1, 2 }, { 5, 6 }
    local function run()
      ctx:parallel_for(3, function(i)
        out[i] = t[i + 1] + (t == other and 100 or 0)
      end)
      return { unpack(out:get(), 1, 3) }
    end
    setmetatable(t, { __index = function() return 9 end })
    assert.same({ 1, 2, 9 }, run())
    t[1], t[3] = 7, 8
    assert.same({ 7, 2, 8 }, run())
    other = t
    assert.same({ 107, 102, 108 }, run())
    t = { 1, 2 }
    support.raises("out_of_bounds", "values_spec.lua:%d+: t has no entry 3", run)
  end)
end)
