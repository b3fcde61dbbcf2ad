-- Kernels that follow the rules and would still give a wrong answer.
local support = require "spec.support.backends"
local mf = require "moonflow"

support.describe("a mistake in a kernel", function(device)
  local ctx, heard, data

  before_each(function()
    ctx, heard = mf.context { device = device }, {}
    mf.on_warning = function(message) heard[#heard + 1] = message end
    data = { x = ctx:from("f64", { 1, 2, 3, 4 }), y = ctx:zeros("f64", 4), s = ctx:scalar("f64"),
      a = ctx:zeros("f64", 4, 4), big = ctx:from("i64", { 0, 3, 0, 5 }),
      word = ctx:from("u32", { 1, 2, 3, 4000000001 }), real = ctx:from("f32", { 1.5, 2, 3, 4 }) }
  end)

  after_each(function()
    mf.on_warning = nil
    ctx:finalize()
  end)

  -- The body is line 2 of "script".
  local function run(range, body, number)
    local text = "local mf, v, x, y, s, a, big, word, real = ... return function(i, j)\n%s\nend"
    ctx:parallel_for(range, assert(loadstring(text:format(body), "=script"))(mf, number, data.x,
      data.y, data.s, data.a, data.big, data.word, data.real))
  end

  for body, range in pairs {
    ["s[0] = s[0] + x[i]"] = 4,
    ["y[v] = math.max(y[v], x[i])"] = 4,
    ["y[i] = y[i] + a[i][j]"] = { 4, 4 },
    ["for k = 0, 3 do y[k] = y[k] + a[i][k] end"] = 4,
    ["local t = s[0] if x[i] > 2 then t = t + 1 end s[0] = t"] = 4,
  } do
    it("is refused where indices surely race: " .. body, function()
      support.raises("compile_error", "script:2: .*ctx:reduce.*atomic_add", function()
        run(range, body, 1)
      end)
    end)
  end

  it("is refused once the range has two indices, and not before", function()
    run(1, "s[0] = s[0] + x[i]")
    support.raises("compile_error", "reduce", function() run(2, "s[0] = s[0] + x[i]") end)
    assert.equal(1, data.s:get())
  end)

  it("is not seen where one index rewrites, or all store one flag", function()
    run(4, "if i == 0 then s[0] = s[0] + 1 end")
    run(4, "y[0] = 1")
    run(4, "a[3 - i][0] = a[3 - i][0] + 1")
    run(4, "for k = i, i do a[k][1] = a[k][1] + 1 end")
    assert.same({ 1, 1, { 1, 1, 0, 0 } }, { data.s:get(), data.y:get()[1], data.a:get()[4] })
  end)

  it("is refused where a fraction would meet a 64-bit path, even after whole numbers", function()
    for _, other in ipairs { "v", "v * 3", "(i > 1 and v or 1)" } do
      local body = "y[i] = big[i] > 0 and big[i] or " .. other
      run(4, body, 7)
      assert.equal(5, data.y:get()[4])
      for _, number in ipairs { 0.5, math.huge, 0 / 0 } do
        support.raises("compile_error", "script:2: .*a number or an i64", function()
          run(4, body, number)
        end)
      end
    end
  end)

  it("is not made by rounding an f32, which gives plain Lua's number", function()
    data.real:set { 300.5, 300.5, 1.25, 0.1 }
    run(1, [[y[0] = (math.floor(real[0]) * 512 + math.ceil(real[1])) * 512 + math.modf(real[2])
      y[1] = real[2] - math.floor(real[2]) + real[3] ]])
    assert.same({ (300 * 512 + 301) * 512 + 1, mf.f32(0.25 + mf.f32(0.1)), 0, 0 }, data.y:get())
  end)

  for body, remedy in pairs {
    ["y[i] = big[i] * v"] = "%(v%) loses its fraction beside an i64.*tonumber",
    ["y[i] = big[i] + x[i]"] = "loses its fraction",
    ["y[i] = big[i] < 0.5 and 1 or 0"] = "loses its fraction",
    ["word[i] = word[i] * 747796405 + 2891336453"] = "low bits.*ULL",
    ["y[i] = bit.band(bit.bxor(word[i], i) * 16777619, 255)"] = "low bits",
    ["local h = i for _ = 1, 3 do h = (h * 1103515245 + 12345) % 2 ^ 31 end y[i] = h"] = "low bits",
    ["mf.atomic_add(y, i, 1, 2)"] = "atomic_add ignores",
  } do
    it("gets a warning with its line and its remedy: " .. body, function()
      run(4, body, 0.25)
      assert.equal(1, #heard)
      assert.matches("^script:2: moonflow: warning: .*" .. remedy, heard[1])
    end)
  end

  it("gets its warning when a whole number first has a fraction", function()
    run(4, "y[i] = big[i] * v", 2)
    assert.same({}, heard)
    run(4, "y[i] = big[i] * v", 0.25)
    assert.equal(1, #heard)
  end)

  it("is an error every time where warnings are errors", function()
    local strict = mf.context { device = device, warnings = "error" }
    local big = strict:zeros("i64", 2)
    for _ = 1, 2 do
      support.raises("invalid_value", "fraction", function()
        strict:parallel_for(2, function(i) big[i] = big[i] * 0.5 end)
      end)
    end
    strict:finalize()
  end)

  it("is not seen in ordinary integer code", function()
    run(4, [[big[i] = big[i] * v + i + math.floor(x[i]) + word[i] * 747796405ULL
      word[i] = word[i] * word[i] % 7 + word[i] * 16807 % 2147483647 + i * 2654435761 % 16]], 3)
    ctx:sync()
    assert.same({}, heard)
  end)
end)
