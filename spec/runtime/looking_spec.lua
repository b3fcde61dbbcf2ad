local ffi = require "ffi"
local fixtures = require "spec.support.fixtures"
local programs = require "spec.support.programs"

local mf = require "moonflow"
require "moonflow.busted"

fixtures.describe("Looking at data", function(device, current)
  local ctx
  current(function(context)
    ctx = context
  end)

  local function shown(data)
    return (assert(tostring(data):match("^moonflow%.data: 0x%x+ (.*)$")))
  end

  local function counting(...)
    local data, values = ctx:data("i32", ...), {}
    for k = 1, #data do
      values[k] = k - 1
    end
    return data:set(values)
  end

  describe("with tostring", function()
    it("gives the name, the type, the shape and the values", function()
      local x = ctx:from("f32", { 0.1, -2, 1 / 0 }):named("x")
      assert.equal("'x' f32[3] {0.1, -2, inf}", shown(x))
      assert.equal("i64 7", shown(ctx:scalar("i64", 7)))
      assert.equal("u64 18446744073709551615ULL", shown(ctx:scalar("u64", -1ULL)))
      assert.equal("i32[2, 2, 1]\n{{{0},\n  {1}},\n\n {{2},\n  {3}}}", shown(counting(2, 2, 1)))
      assert.equal("f64[1000000000, 0] {}", shown(ctx:data("f64", 1e9, 0)))
      assert.equal("token", shown(ctx:token()))
    end)

    it("shows a view's own elements, and structs by field", function()
      assert.equal("i32[2, 2]\n{{5, 6},\n {9, 10}}", shown(counting(3, 4):view({ 1, 2 }, { 1, 2 })))
      local T = mf.struct { { "mass", "f32" }, { "at", mf.vec2i } }
      local data = ctx:from(T, { { mass = 0.1, at = { 1, 2 } } })
      assert.matches("{{mass = 0.1, at = " .. tostring(mf.vec2i(1, 2)), shown(data), 1, true)
    end)

    it("leaves out the middle of more than 1,000 elements", function()
      assert.not_matches("...", shown(counting(1000)), 1, true)
      assert.equal("i32[1001] {0, 1, 2, ..., 998, 999, 1000}", shown(counting(1001)))
      assert.matches("\n {4, 5},\n ...,\n {1994, 1995},\n", shown(counting(1000, 2)), 1, true)
    end)

    it("waits for kernels and host tasks", function()
      local x = ctx:zeros("f64", 2)
      ctx:host_launch(function(p) p[1] = 4 end, x:rw())
      ctx:parallel_for(2, function(i) x[i] = x[i] + 1 end)
      assert.equal("f64[2] {1, 5}", shown(x))
    end)

    it("has no values where it may not wait, or there are none", function()
      local x, texts = ctx:zeros("f64", 2), {}
      ctx:scope(function() texts[1], texts[2] = shown(x), ctx:temp("f64", 2):fill(1) end)
      ctx:host_launch(function() texts[3] = shown(x) end, x:read())
      ctx:sync()
      texts[2], texts[4] = shown(texts[2]), shown(ctx:data("f64", 2))
      local freed = ctx:zeros("f64", 2)
      freed:free()
      texts[5] = shown(freed)
      ctx:finalize()
      texts[6] = shown(x)
      assert.equal(("f64[2]"):rep(6), table.concat(texts))
    end)

    it("leaves the failure of a kernel or a host task to the next wait", function()
      local x, index = ctx:zeros("f64", 2), ctx:scalar("i32", 2)
      ctx:parallel_for(1, function() x[index[0]] = 1 end)
      assert.equal("f64[2] {0, 0}", shown(x))
      assert.error_matches(function() x:get() end, "out_of_bounds")
      ctx:host_launch(function() error("mine") end, x:rw())
      assert.matches("^f64%[2%]", shown(x))
      assert.error_matches(function() ctx:sync() end, "mine")
    end)

    it("writes no wrapped memory back", function()
      local memory = ffi.new("double[2]", 1, 2)
      local x = ctx:wrap("f64", memory, 2)
      assert.equal("f64[2] {1, 2}", shown(x))
      x:slice(1, 1):fill(7)
      assert.same({ "f64[2] {1, 7}", 2 }, { shown(x), memory[1] })
    end)
  end)

  describe("with busted", function()
    local function fails(message, assertion, ...)
      local ok, failure = pcall(assertion, ...)
      assert.is_false(ok)
      assert.matches(message, tostring(failure), 1, true)
    end

    local function equal(...) assert.data_equal(...) end
    local function near(...) assert.data_near(...) end

    it("compares data with data, expressions, tables and elements", function()
      equal(counting(2, 2), ctx:from("f64", { { 0, 1 }, { 2, 3 } }))
      equal({ 0.1, 0 / 0, 1 / 0 }, ctx:from("f32", { 0.1, 0 / 0, 1 / 0 }))
      equal({ 1, 2 }, counting(2) + 1)
      equal(3, ctx:scalar("u8", 3))
      equal({ mf.vec2f(1, 2), { 0.1, 4 } }, ctx:from(mf.vec2f, { { 1, 2 }, { 0.1, 4 } }))
      near({ 0.05, 1, 1 / 0 }, ctx:from("f64", { 0, 1, 1 / 0 }), 0.1)
      assert.is_not.data_equal({ 1 }, counting(1))
    end)

    it("names the first index that differs, both values, and how many differ", function()
      fails("2 of 4 values differ, first at [0][1]: expected 5, got 1", equal,
        { { 0, 5 }, { 2, 9 } }, counting(2, 2))
      fails("note: 1 of 2 values differ by more than 0.5, first at [1]: expected nan, got 1", near,
        { 0.5, 0 / 0 }, counting(2), 0.5, "note")
      local T = mf.struct { { "mass", "f64" } }
      fails("at [0].mass: expected 0.3, got 0.30000000000000004", equal, { { mass = 0.3 } },
        ctx:from(T, { { mass = 0.1 + 0.2 } }))
      fails("got 1152921504606846977LL", equal, 2LL ^ 60, ctx:scalar("i64", 2LL ^ 60 + 1))
      fails("found none", function() assert.is_not.data_equal({ 0 }, counting(1)) end)
    end)

    it("refuses other shapes and other values", function()
      fails("shapes differ: expected a list of 3, got a list of 2", equal, { 0, 1, 2 }, counting(2))
      fails("shapes differ at [0]: expected 0, got a list of 1", equal, { 0, 1 }, counting(2, 1))
      fails("the actual value must be data", equal, { 0 }, nil)
      fails("the tolerance must be a number", near, { 0 }, counting(1))
    end)

    it("runs the example's spec", function()
      local runner = programs.root .. "/spec/support/runner.lua"
      assert.matches("3 successes / 0 failures / 0 errors", (programs.succeed { device = device,
        folder = programs.root .. "/examples/testing", "luajit", runner, "-o", "plainTerminal",
        "smooth_spec.lua" }))
    end)
  end)
end)
