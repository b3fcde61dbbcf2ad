local support = require "spec.support.backends"
local mf = require "moonflow"

support.describe("fast arithmetic", function(device)
  local ctx, fast

  before_each(function()
    ctx, fast = mf.context { device = device }, mf.context { device = device, math = "fast" }
  end)

  after_each(function()
    ctx:finalize()
    fast:finalize()
  end)

  -- Whether a product and a sum are rounded once.
  local function contracts(context, rule)
    local x, y = context:from("f64", { 1 + 2 ^ -30, 1 + 2 ^ -29 }), context:scalar("f64")
    local function kernel() y[0] = x[0] * x[0] - x[1] end
    context:parallel_for(1, rule and rule(kernel) or kernel)
    return y:get() == 2 ^ -60
  end

  it("is a context's rule, unless the kernel has its own", function()
    assert.same({ false, true, false }, { contracts(ctx), contracts(ctx, mf.fast),
      contracts(ctx, mf.exact) })
    assert.same({ true, false }, { contracts(fast), contracts(fast, mf.exact) })
    assert.is_false(contracts(fast, function(fn) return mf.exact(mf.fast(fn)) end))
  end)

  it("leaves a function callable in plain Lua, and usable as a reduction or a condition", function()
    local twice = mf.fast(function(i) return 2 * i, "more" end)
    assert.same({ 6, "more" }, { twice(3) })
    local total = ctx:scalar("f64")
    ctx:reduce(total, "sum", 4, mf.fast(function(i) return 2 * i end))
    ctx:loop_while(mf.fast(function() return total[0] < 20 end), function()
      ctx:parallel_for(1, function() total[0] = total[0] + 3 end)
    end)
    assert.equal(21, total:get())
  end)

  it("keeps f32 beside an index or an integer element", function()
    for context, expected in pairs { [ctx] = mf.f32(0.1) * 3, [fast] = mf.f32(mf.f32(0.1) * 3) } do
      local x, n = context:scalar("f32", 0.1), context:scalar("i32", 3)
      local y = context:zeros("f64", 2)
      context:parallel_for(mf.box { 3, 4 }, function(i) y[0], y[1] = x[0] * i, x[0] * n[0] end)
      assert.same({ expected, expected }, y:get())
    end
  end)

  it("keeps infinities, NaN, huge quotients and integer arithmetic", function()
    local x, y = fast:from("f32", { 0, math.huge, 2 ^ 127, -1 }), fast:zeros("f64", 8)
    local n = fast:from("u32", { 4000000001, 2 ^ 31 + 1 })
    fast:parallel_for(1, function()
      y[0], y[1], y[2] = 1 / x[0], math.exp(-x[1]), math.log(x[0])
      y[3], y[4], y[5] = x[2] / x[2], 1 / math.sqrt(x[1]), math.sqrt(x[1])
      y[6], y[7] = n[0] * n[1] - n[1] * n[0], math.sqrt(x[3])
    end)
    local values = y:get()
    local last = table.remove(values)
    assert.same({ math.huge, 0, -math.huge, 1, 0, math.huge, 0 }, values)
    assert.is_true(last ~= last)
  end)

  it("still checks bounds", function()
    local x, at = fast:zeros("f32", 4), fast:from("f32", { 1.5 })
    fast:parallel_for(1, function(i) x[at[i] * 2 + 1] = 1 end)
    support.raises("out_of_bounds", "x: index 4 ", function() fast:sync() end)
  end)

  it("multiplies out small powers", function()
    local x = ctx:from("f32", { -1.5, math.huge })
    local cube = mf.fast(function(i) x[i] = x[i] ^ 3 end)
    assert.is_nil(mf.explain(cube):find("mf_pow"))
    ctx:parallel_for(2, cube)
    assert.same({ -3.375, math.huge }, x:get())
  end)

  it("is refused for anything but a Lua function, and by any other name", function()
    support.raises("invalid_value", "a Lua function", function() mf.fast(print) end)
    support.raises("invalid_value", "'exact' or 'fast'", function()
      mf.context { device = device, math = "quick" }
    end)
  end)
end)
