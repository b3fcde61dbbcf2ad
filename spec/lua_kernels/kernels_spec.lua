local ffi = require "ffi"
local fixtures = require "spec.support.fixtures"
local support = require "spec.support.backends"
local mf = require "moonflow"

fixtures.describe("a Lua kernel", function(device, current)
  local ctx
  current(function(context)
    ctx = context
  end)

  -- What `fn` returns for 0 to count - 1.
  local function map(count, fn)
    local y = ctx:data("f64", count)
    ctx:parallel_for(count, function(i)
      y[i] = fn(i)
    end)
    return y:get()
  end

  local function plain_map(count, fn)
    local values = {}
    for i = 0, count - 1 do
      values[i + 1] = fn(i)
    end
    return values
  end

  it("takes the bits and the exponent of a NaN or an infinity as the host does", function()
    local x, out = ctx:from("f32", { 0, math.huge }), ctx:zeros("f64", 2, 2)
    ctx:parallel_for(2, function(i)
      local _, exponent = math.frexp(x[i] / x[0])
      out[i][0], out[i][1] = bit.bor(x[i] / x[0], 1), exponent
    end)
    assert.same({ { 1, 0 }, { 1, 0 } }, out:get())
  end)

  it("keeps NaN and the sign of zero apart when it chooses by a constant", function()
    local inputs = { 0 / 0, -1 / math.huge, 0, 0.25, 1, -1 }
    local function choose(v, out)
      out[0] = math.max(0.5, v, 0.5)
      out[1] = math.min(0.5, v, 0.5)
      out[2] = 1 / math.min(v, 0)
      out[3] = 1 / (v < 0 and v or 0)
      local raised = v < 0.5 and 0.5 or v
      out[4] = raised > 0.5 and raised or 0.5
    end
    jit.off(choose) -- traces differ from the interpreter here
    local expected = {}
    for k, v in ipairs(inputs) do
      local row = {}
      choose(v, row)
      expected[k] = { unpack(row, 0, 4) }
    end
    for _, name in ipairs { "f64", "f32" } do
      local x, out = ctx:from(name, inputs), ctx:zeros(name, #inputs, 5)
      ctx:parallel_for(#inputs, function(i)
        choose(x[i], out[i])
      end)
      assert.same(expected, out:get())
    end
  end)

  it("takes data and numbers as upvalues or arguments, and reads numbers at the call", function()
    local x, y, a = ctx:from("f64", { 1, 2, 3 }), ctx:zeros("f64", 3), 2
    local function step(i, target, b)
      target[i] = target[i] + a * x[i] + b
    end
    ctx:parallel_for(3, step, y, 10)
    a = 0.5
    ctx:parallel_for(3, step, y, 0.25)
    assert.same({ 12.75, 15.25, 17.75 }, y:get())
  end)

  it("takes no script for one of Moonflow's own modules, whatever it is called", function()
    for _, name in ipairs { "@moonflow.values.lua", "@moonflow.values_demo.lua",
      "=moonflow.values_demo.lua" } do
      local get, set = assert(loadstring([[local scale
        return function() return scale end, function(to) scale = to end]], name))()
      local y = ctx:zeros("f64", 1)
      for scale = 1, 3 do
        set(scale)
        ctx:parallel_for(1, function(i) y[i] = get() end)
        assert.same({ scale }, y:get(), name)
      end
    end
    local fail = assert(loadstring("return function() error('no') end", "@moonflow.mine.lua"))()
    assert.error_matches(function()
      ctx:parallel_for(1, function() fail() end)
      ctx:sync()
    end, "moonflow.mine.lua:1", 1, true)
  end)

  it("runs over a shape, a box and an empty range, and keeps what it does not write", function()
    local a = ctx:data("i32", 3, 4)
    ctx:parallel_for(a.shape, function(i, j)
      a[i][j] = 10 * i + j
    end)
    for _, range in ipairs { mf.box({ 1, 2 }, { 1, 3 }), mf.box({ 2, 0 }, { 0, 4 }), { 3, 0 } } do
      ctx:parallel_for(range, function(i, j)
        a[i][j] = -1
      end)
    end
    assert.same({ { 0, 1, 2, 3 }, { 10, -1, -1, 13 }, { 20, 21, 22, 23 } }, a:get())
  end)

  it("indexes tiles, rows, scalars and negative ranges, and knows their sizes", function()
    local whole = ctx:from("f64", { { 1, 2, 3 }, { 4, 5, 6 }, { 7, 8, 9 } })
    local tile, s, y = whole:view({ 1, 2 }, { 0, 2 }), ctx:scalar("f32", 0.5), ctx:zeros("f64", 2)
    ctx:parallel_for(mf.box { -2, 0 }, function(i)
      local row = tile[i + 2]
      y[i + 2] = row[0] + row[#row - 1] * s[0] + 100 * #tile + 1000 * whole.shape[2]
    end)
    assert.same({ 3406.5, 3411 }, y:get())
  end)

  it("has branches, loops, break, goto and early returns", function()
    local function collatz(i)
      local n, steps = i + 1, 0
      while true do
        if n == 1 then
          break
        end
        n = n % 2 == 0 and n / 2 or 3 * n + 1
        steps = steps + 1
      end
      for k = 10, 1, -3 do
        if k == i then
          goto continue
        elseif k < i - 7 then
          return -k
        end
        steps = steps + k
        ::continue::
      end
      local found
      repeat
        steps = steps - 7
        found = found or steps == 2
      until steps < 0
      return found and 100 or steps
    end
    assert.same(plain_map(12, collatz), map(12, collatz))
  end)

  it("exchanges variables in a loop all at once", function()
    local function rotate(i)
      local a, b, c = 0.5, 20, 300
      for _ = 1, i do
        a, b, c = c, a, b
      end
      return a - 2 * b + 4 * c
    end
    assert.same(plain_map(4, rotate), map(4, rotate))
  end)

  it("calls other functions, with several results, defaults and methods", function()
    local point = setmetatable({ x = 3, weights = { 2, 5 } }, {
      __index = {
        scaled = function(self, by)
          return self.x * (by or 10), self.weights[2] + #self.weights
        end,
      },
    })
    local which = 1
    local function fn(i)
      local offset = point.weights[which]
      local function shifted(v)
        return v + offset
      end
      local p, q = point:scaled()
      return shifted(math.max(point:scaled(i))) + p * q
    end
    assert.same(plain_map(4, fn), map(4, fn))
    which = 2
    assert.same(plain_map(4, fn), map(4, fn))
  end)

  it("follows a changed function, field, boolean, type or rank", function()
    local state = { flip = false, f = math.sqrt, y = ctx:zeros("f64", 1) }
    local function run()
      ctx:parallel_for(1, function()
        state.y[0] = state.flip and -1 or state.f(6.25)
      end)
      return state.y:get()
    end
    assert.same({ 2.5 }, run())
    state.f = function(v)
      return v + 1
    end
    assert.same({ 7.25 }, run())
    state.y = ctx:scalar("i32")
    assert.equal(7, run())
    state.flip = true
    assert.equal(-1, run())
  end)

  it("gives the same answer when a number in an index turns from integer to fraction", function()
    local x, scale = ctx:from("f64", { 10, 11, 12, 13, 14, 15, 16 }), 2
    local function fn(i)
      return x[i * scale]
    end
    assert.same({ 10, 12, 14, 16 }, map(4, fn))
    scale = 0.5
    assert.same({ 10, 10, 11, 11 }, map(4, fn))
  end)

  it("compares an index with any captured number as doubles compare", function()
    local v
    local function fn(i)
      return (i < v and 1 or 0) + (i <= v and 2 or 0) + (i > v and 4 or 0) + (i >= v and 8 or 0)
        + (i == v and 16 or 0) + (i - 3 ~= -v and 32 or 0)
    end
    for _, number in ipairs { 2, 1.5, -0.5, 0, 2 ^ 60, math.huge, -math.huge, 0 / 0 } do
      v = number
      assert.same(plain_map(4, fn), map(4, fn))
    end
  end)

  it("rounds products beyond 2^53, and keeps -0, as doubles do", function()
    local function remainder(i)
      return (i + 94906267) * (i + 94906267) * 3 % 8
    end
    assert.same(plain_map(3, remainder), map(3, remainder))
    assert.same({ -math.huge, math.huge }, map(2, function(i)
      return 1 / ((i - 1) * 0)
    end))
  end)

  it("has the functions of math, within rounding", function()
    local function fn(i)
      local v = i / 8 + 0.05
      return math.sin(v) + 2 * math.cos(v) + 3 * math.tan(v) + math.asin(v) + 5 * math.acos(v)
        + math.atan(v) + math.atan2(v, -2) + math.sinh(v) + 7 * math.cosh(v) + math.tanh(v)
        + math.exp(v) + math.log(v) + math.log(v, 3) + math.log10(v) + v ^ 1.5 + math.pow(2, v)
        + math.ldexp(v, i) + math.rad(v) + v ^ 2
    end
    for k, value in ipairs(map(7, fn)) do
      assert.near(fn(k - 1), value, 1e-12)
    end
  end)

  it("keeps f32 beside a literal or a captured number, and else widens it", function()
    local x, y, a = ctx:from("f32", { 0.1, 0.1 }), ctx:data("f64", 3), 1 / 3
    ctx:parallel_for(mf.box { 1, 2 }, function(i)
      y[0] = x[i] * a + 0.7
      y[1] = x[i] / (i + 2)
      y[2] = tonumber(x[i]) * a
    end)
    local f32 = mf.f32
    local narrow = f32(f32(f32(0.1) * f32(a)) + f32(0.7))
    assert.same({ narrow, f32(0.1) / 3, f32(0.1) * a }, y:get())
  end)

  it("contracts a product and a sum only in mf.fma", function()
    local x = ctx:from("f64", { 1 + 2 ^ -30 })
    assert.same({ 0, 2 ^ -60 }, map(2, function(i)
      local c = -(1 + 2 ^ -29)
      return i == 0 and x[0] * x[0] + c or mf.fma(x[0], x[0], c)
    end))
    assert.equal(2 ^ -60, mf.fma(1 + 2 ^ -30, 1 + 2 ^ -30, -(1 + 2 ^ -29)))
  end)

  it("computes in 64 bits with captured integers, and loops between 64-bit offsets", function()
    local offsets, y, big = ctx:from("i64", { 0, 2, 5 }), ctx:data("i64", 2), 2LL ^ 60
    ctx:parallel_for(2, function(i)
      local sum = 0
      for k = offsets[i], offsets[i + 1] - 1 do
        sum = sum + big + k
      end
      y[i] = sum
    end)
    local result = ffi.new("int64_t[2]")
    y:get(result)
    assert.is_true(result[0] == 2 * big + 1 and result[1] == 3 * big + 9)
  end)

  it("sees its own writes when two names are one datum", function()
    local x = ctx:from("f64", { 1, 2 })
    ctx:parallel_for(2, function(i, a, b)
      a[i] = a[i] + 1
      b[i] = b[i] * 10
      a[i] = a[i] + b[i]
    end, x, x)
    assert.same({ 40, 60 }, x:get())
  end)

  it("is ordered by the tokens and explicit accesses among its arguments", function()
    local token, x, log = ctx:token(), ctx:zeros("f64", 1), {}
    ctx:host_launch(function()
      log[#log + 1] = "host"
    end, token:write())
    ctx:parallel_for(1, function(i, out)
      out[i] = 1
    end, x:rw(), token:read())
    assert.same({ 1 }, x:get())
    assert.same({ "host" }, log)
    support.raises("compile_error", "a token %(t%) cannot be indexed", function()
      ctx:parallel_for(1, function(i, t)
        x[i] = t[0]
      end, token)
    end)
  end)

  it("has atomics for every type, which work in plain Lua too", function()
    local function update(i, x)
      mf.atomic_add(x, i % 2, 1)
      mf.atomic_min(x, 2, 20 + i % 50)
      mf.atomic_max(x, 3, 20 + i % 50)
    end
    local x = {}
    for k, name in ipairs { "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f32", "f64" } do
      x[k] = ctx:from(name, { 0, 1, 60, 60 })
    end
    ctx:parallel_for(200, function(i)
      update(i, x[1]) update(i, x[2]) update(i, x[3]) update(i, x[4]) update(i, x[5])
      update(i, x[6]) update(i, x[7]) update(i, x[8]) update(i, x[9]) update(i, x[10])
    end)
    for _, data in ipairs(x) do
      assert.same({ 100, 101, 20, 69 }, data:get())
    end
    local plain = ffi.new("double[4]", 0, 1, 60, 60)
    for i = 0, 199 do
      update(i, plain)
    end
    assert.same({ 100, 101, 20, 69 }, { plain[0], plain[1], plain[2], plain[3] })
  end)

  it("gets an element's old value from an atomic, so threads can take distinct places", function()
    local count, places = ctx:scalar("i32"), ctx:zeros("i32", 100000)
    ctx:parallel_for(#places, function()
      places[mf.atomic_add(count, 0, 1)] = 1
    end)
    assert.equal(string.rep("1", #places), table.concat(places:get()))
  end)

  it("compiles from a string, from stripped bytecode and after the JIT has patched it", function()
    local chunk = assert(loadstring [[
      local scale = ...
      return function(i) local s = 0 for k = 1, 200 do s = s + scale * k * i end return s end]])
    local hot = chunk(2)
    local expected = plain_map(300, hot)
    assert.same(expected, map(300, hot))
    assert.same(expected, map(300, assert(loadstring(string.dump(chunk, true)))(2)))
  end)

  local with_operators = loadstring [[
    return function(i) return (i & 3) + (~i | 8) * (i ~ 5) + (i << 29 >> 2) + (-i ~>> 1) end]]
  local it_if_supported = with_operators and it or pending
  local reason = with_operators and "" or " (needs a LuaJIT that has them)"
  it_if_supported("has the bit operators" .. reason, function()
    assert.same(plain_map(8, with_operators()), map(8, with_operators()))
  end)

  it("keeps neither data nor closures alive", function()
    local weak = setmetatable({}, { __mode = "v" })
    local function run()
      local x = ctx:data("f64", 4)
      weak.x, weak.fn = x, function(i)
        x[i] = i
      end
      ctx:parallel_for(4, weak.fn)
    end
    collectgarbage("stop")
    run()
    collectgarbage("restart")
    collectgarbage()
    collectgarbage()
    assert.is_nil(next(weak))
  end)

  it("is compiled once for fresh closures, new numbers and new sizes", function()
    -- The compiler reads a field once more than a call does.
    local reads = 0
    local settings = setmetatable({}, {
      __index = function()
        reads = reads + 1
        return 1
      end,
    })
    for n = 2, 21 do
      local x, y, a = ctx:zeros("f64", 2 * n), ctx:data("f64", n), n / 4
      ctx:parallel_for(n, function(i)
        y[i] = x[i + n] + a * settings.unit
      end)
      assert.equal(a, y:get()[n])
    end
    assert.is_true(reads <= 20 + 1)
  end)

  it("is forgotten, oldest first, once its function has 64 newer forms", function()
    local y, reads = ctx:zeros("f64", 1), 0
    local function compiles(constant)
      local inner = assert(loadstring("return " .. constant, device))
      local counted = setmetatable({}, {
        __index = function()
          reads = reads + 1
          return 1
        end,
      })
      reads = 0
      ctx:parallel_for(0, function(i)
        y[i] = inner() * counted.unit
      end)
      return reads > 1
    end
    for constant = 0, 64 do
      assert.is_true(compiles(constant))
    end
    assert.is_false(compiles(1))
    assert.is_true(compiles(0))
  end)

  it("refuses a wrong range or function", function()
    local function nothing() end
    local ranges = { -1, 0.5, 0 / 0, 2 ^ 60, "3", { 1, 1, 1, 1, 1 }, { n = 3 }, { 2, -2 } }
    for _, range in ipairs(ranges) do
      support.raises("invalid_value", "range", function()
        ctx:parallel_for(range, nothing)
      end)
    end
    for _, fn in ipairs { 3, print, {} } do
      support.raises("invalid_value", "a Lua function", function()
        ctx:parallel_for(1, fn)
      end)
    end
    for _, side in ipairs { 3, { 1 }, { 1, 2, 3 }, { 0, 1.5 }, { "0", 1 } } do
      support.raises("invalid_value", "box", function()
        mf.box(side)
      end)
    end
  end)
end)
