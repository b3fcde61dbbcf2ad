-- What the compiler makes of a function, seen through mf.explain. Nothing here runs a kernel.
local random_functions = require "spec.support.random_functions"
local support = require "spec.support.backends"
local mf = require "moonflow"

describe("the Lua compiler", function()
  local ctx, x, y, a, s

  setup(function()
    ctx = mf.context { device = "cpu" }
    x, y, a, s = ctx:zeros("f64", 8), ctx:zeros("f64", 8), ctx:zeros("f64", 8, 8), ctx:scalar("i64")
  end)

  teardown(function()
    ctx:finalize()
  end)

  -- A kernel whose body starts on line 3 of "script".
  local function kernel(body)
    local source = "local x, y, a, s, t, n, text, mf = ...\nreturn function(i)\n" .. body .. "\nend"
    return assert(loadstring(source, "=script"))(x, y, a, s, { 1, 2 }, 8, "text", mf)
  end

  local function modes(fn, ...)
    local found = {}
    for _, access in ipairs(select(2, mf.explain(fn, ...))) do
      found[access.name] = access.mode .. (access.elementwise and " element" or "")
    end
    return found
  end

  it("infers how each datum is used", function()
    assert.same({ x = "read element", y = "rw element" }, modes(kernel "y[i] = y[i] + x[i]"))
    assert.same({ y = "write element" }, modes(kernel "y[i] = #x y[i] = y[i] + 1"))
    assert.same({ y = "rw element" }, modes(kernel "if i > 2 then y[i] = 1 end y[i] = y[i] + 1"))
    assert.same({ a = "read", s = "rw", y = "write" },
      modes(kernel "y[7 - i] = a[i][i] mf.atomic_add(s, 0, 1)"))
    assert.same({ from = "read element", to = "write element" }, modes(function(i, to, from)
      to[i] = from[i]
    end, y, x))
  end)

  it("ignores what a captured boolean switches off", function()
    local debugging = false
    assert.same({ y = "write element" }, modes(function(i)
      y[i] = 1
      if debugging then
        print(x[i])
      end
    end))
  end)

  it("leaves no check and no double in an index that the range settles", function()
    for _, body in ipairs {
      "y[i] = a[i - 1][i + 1]",
      "y[i] = x[n - 1 - i] + x[(i + 5) % n] + x[math.floor(i / 2)] + x[bit.band(i * 9, 7)]",
      "local sum = 0 for j = 0, #x - 1 do sum = sum + a[i][j] * x[j] end y[i] = sum",
      "y[i] = (i > 2 and x[i - 3] or 0) + (i + 3 < n and x[i + 3] or 0)",
      "if i ~= 1 then y[i] = x[math.min(i + 4, n - 1)] + x[i - 2] end",
    } do
      local source = mf.explain(kernel(body), mf.box { 1, 7 })
      assert.is_nil(source:find("guard.fail", 1, true), source)
      for name in source:gmatch("const f64 (v%d+)") do
        assert.is_nil(source:find("p%d+%([^)]*" .. name .. "[,)]"), source)
      end
    end
  end)

  it("counts with integers in a while loop that bounds its variables", function()
    local source = mf.explain(kernel [[
      local low, high = 0, #x
      while low < high do
        local middle = math.floor((low + high) / 2)
        if x[middle] < i then low = middle + 1 else high = middle end
      end
      y[i] = low]])
    assert.matches("mf_floor_div", source)
    assert.is_nil(source:find("f64 v%d+;"), source)
  end)

  it("takes a check that has passed to bound its index", function()
    local source = mf.explain(function(i)
      local stack, depth = mf.array("i32", 8), 1
      while depth > 0 do
        depth = depth - 1
        if stack[depth] < i then
          stack[depth], depth = stack[depth] + 1, depth + 2
        end
      end
    end, mf.box { 0, 4 })
    assert.equal(1, select(2, source:gsub("guard.fail", "")))
    assert.is_nil(source:find("f64 v"))
  end)

  it("puts none of the script's names in the source", function()
    local fields = { ["*/ #error\n"] = x }
    local source = mf.explain(function(i)
      y[i] = fields["*/ #error\n"][i * i]
    end)
    assert.is_nil(source:find("error") or source:find("fields"))
  end)

  for body, cause in pairs {
    ['y[i] = "a"'] = "a string",
    ["y[i] = #text"] = "a string %(text%)",
    ["y[i] = i .. t"] = "string concatenation",
    ["local v = {} v[i] = 1"] = "this table can be indexed only by",
    ["local v = {} for k = 0, i do v[#v + 1] = k end"] = "the length of this table depends",
    ["local v, w = {}, {} local u = i > 1 and v or w u.a = 1 y[i] = v.a"] = "cannot be changed",
    ["local v = { a = 1 } local w = v for _ = 1, i do w.a = 2 w = { a = 3 } end y[i] = v.a"] =
      "cannot be changed",
    ["local v for _ = 1, i do v = { v } end y[i] = v[1]"] = "no fixed form",
    ["local v = {} setmetatable(v, { __index = v }) y[i] = v.a"] = "form a loop",
    ["y[i] = t[s[0]]"] = "an i64 is no key of t",
    ["n = n + 1"] = "assigning to an upvalue %(n%)",
    ["total = 1"] = "assigning to a global",
    ["t.count = 1"] = "assigning to a field",
    ["t[1] = 1"] = "assigning to a field of a table %(t%)",
    ["local function f(v) return v < 1 and 1 or f(v - 1) end y[i] = f(i)"] = "recursion",
    ["os.exit(i)"] = "the C function os.exit",
    ["print(t)"] = "a kernel can print numbers",
    ["error(i)"] = "needs a constant string",
    ["for _, v in pairs(t) do y[i] = v end"] = "use ipairs",
    ["y[i] = math.random()"] = "math.random",
    ["if x[i] then y[i] = 1 end"] = "a number is used as a condition",
    ["if not x[i] then y[i] = 1 end"] = "a number is used as a condition",
    ["y[i] = i % 2 and 1 or 0"] = "a number is used as a condition",
    ["while n do y[i] = 1 end"] = "a number is used as a condition",
    ["y[i] = math[i]"] = "the table math can be indexed only by",
    ["y[i] = missing + 1"] = "not nil %(missing%)",
    ["y[i] = math.sine(i)"] = "nil %(math.sine%) cannot be called",
    ["y[i] = s + 1"] = "a scalar's value is s%[0%]",
    ["a[i] = 1"] = "a has 2 dimensions",
    ["y[i] = x[i][0]"] = "a number cannot be indexed",
    ["y[i] = a.shape[3]"] = "a.shape takes a constant from 1 to 2",
    ["x:fill(1)"] = "has no field fill",
    ["y[i] = math.abs(s[0])"] = "convert it with tonumber",
    ["y[i] = i > 1 and s[0] or x[i]"] = "a number or an i64",
    ["local v if i > 1 then v = 1 end y[i] = v"] = "depending on the path",
    ["y[i] = (i > 1 and x or a)[i]"] = "depending on the path",
    ["local p, q = x, a for _ = 1, n do p[i] = 1 p, q = q, p end"] = "a loop changes a variable",
    ["if i > 1 then goto b end ::a:: y[i] = 1 ::b:: if x[i] > 0 then goto a end"] = "a goto into",
    ["y[i] = 2i"] = "a complex number",
  } do
    it("refuses, with its line: " .. body, function()
      local message = support.raises("compile_error", cause, function()
        ctx:parallel_for(8, kernel(body))
      end)
      assert.matches("compiler_spec.lua:%d+: moonflow: compile_error: script:3: ", message)
    end)
  end

  it("refuses a kernel that never ends", function()
    support.raises("compile_error", "script:2: the kernel never ends", function()
      ctx:parallel_for(8, kernel "while true do y[i] = 1 end")
    end)
  end)

  it("refuses calls that multiply or nest without bound", function()
    local function twice(f)
      return function(v)
        return f(f(v))
      end
    end
    local function once(f)
      return function(v)
        return f(v) + 1
      end
    end
    local wide, deep = math.sqrt, math.sqrt
    for level = 1, 100 do
      wide = level <= 40 and twice(wide) or wide
      deep = once(deep)
    end
    support.raises("compile_error", "too large", function()
      mf.explain(wide)
    end)
    support.raises("compile_error", "calls nest over 64 deep", function()
      mf.explain(deep)
    end)
  end)

  it("answers any function with a kernel or a named cause", function()
    local words = { "i", "x", "y", "a", "s", "t", "n", "nil", "true", "false", "0", "1LL", "-0.5",
      "text", "math", "math.max", "mf.atomic_add", "bit.bor", "a.shape", "p", "q", "f", "(0 / 0)" }
    local forms = { "<e>[<e>]", "<e>(<e>, <e>)", "<e>()", "#<e>", "not <e>", "- <e>",
      "<e> [[+|%|^|<|==|and|or]] <e>", "<e> and <e> or <e>", "x[<e>]", "a[<e>][<e>]",
      "function(p) <s> return <e>, <e> end" }
    local statements = { "p = <e>", "p, q = <e>, <e>", "local f = <e>", "y[<e>] = <e>",
      "f(<e>)", "if <e> then <s> else <s> end", "while <e> do <s> end", "<s> <s>", "<s> <s> <s>",
      "for q = <e>, <e>[[|, <e>]] do <s> [[|break]] end", "repeat <s> until <e>",
      "do return <e> end", "if <e> then goto [[top|middle|bottom]] end" }
    local first, compiled = random_functions.first_seed(), 0
    for seed = first, first + 10 * random_functions.case_count(300) - 1 do
      local generator = random_functions.generator(seed)
      function generator:e(depth)
        local form = depth > 0 and self:below(3) == 0 and self:pick(forms)
        local word = self:pick(self:below(3) == 0 and words or { "i", "p", "q", "n", "i < p" })
        return "(" .. (form and self:expand(form, depth) or word) .. ")"
      end
      function generator:s(depth)
        return depth > 0 and self:expand(self:pick(statements), depth) .. ";" or "q = p;"
      end
      local body = generator:expand("local p, q = i, n local function f(v) return v, 2 end "
        .. "::top:: do <s> end ::middle:: do <s> end ::bottom::", 4)
      local loaded, fn = pcall(kernel, body)
      local ok, message = pcall(mf.explain, loaded and fn or kernel "")
      compiled = compiled + (loaded and ok and 1 or 0)
      if not ok and not message:find("moonflow: compile_error: script:%d+: ") then
        error(("MOONFLOW_SEED=%d: %s\n%s"):format(seed, message, body))
      end
    end
    assert.is_true(compiled > 0)
  end)
end)
