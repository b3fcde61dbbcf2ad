local mf = require "moonflow"
local fixtures = require "spec.support.fixtures"
local support = require "spec.support.backends"

local raises = support.raises

fixtures.describe("an expression", function(device, current)
  local ctx, a
  current(function(context)
    ctx = context
    a = ctx:from("i32", { { 1, 2, 3 }, { 4, 5, 6 } })
  end)

  it("has NumPy's type and shape", function()
    local function of(name)
      return ctx:data(name, 2, 1)
    end
    for expression, name in pairs { [a + a] = "i32", [a / a] = "f64", [a * 2] = "i32",
      [a * 0.5] = "f64",
      [a + of "u32"] = "i64", [a + of "f32"] = "f64", [a:cast "u8" * of "f16"] = "f16",
      [a + of "u64"] = "f64", [-a:cast "f32" ^ 2] = "f32", [a * 1LL] = "i64",
      [mf.map(math.sqrt, a:cast "f32")] = "f32", [mf.map(function(v) return v > 2 end,
      a)] = "u8" } do
      assert.same({ name, { 2, 3 }, 6 }, { expression.type, expression.shape, #expression })
    end
  end)

  it("reads its data when it is used, and is one kernel however long", function()
    local expression = a:cast "f64"
    for k = 1, 300 do
      expression = expression + k
    end
    for _ = 1, 40 do
      expression = (expression + expression) / 2
    end
    a:fill(1)
    local tasks = ctx:stats().tasks
    local result = expression:eval()
    assert.equal(tasks + 1, ctx:stats().tasks)
    assert.same({ 45151, 45151, 45151 }, result:at(1):get())
  end)

  it("is copied with broadcasting and conversion", function()
    local out = ctx:data("f32", 2, 2, 3):copy(mf.map(function(v, by) return v % by end, a:at(1),
      4) / 2)
    assert.same({ { 0, 0.5, 1 }, { 0, 0.5, 1 } }, out:at(1):get())
  end)

  it("is copied rightly into data that it reads", function()
    local square = a:view({ 0, 2 }, { 0, 2 })
    square:copy(square:transpose())
    assert.same({ { 1, 4, 3 }, { 2, 5, 6 } }, a:get())
    a:copy(a - a:at(0))
    assert.same({ { 0, 0, 0 }, { 1, 1, 3 } }, a:get())
    local row = a:at(1)
    row:copy(mf.map(function(v) return v + row[0] end, row))
    assert.same({ 2, 2, 4 }, row:get())
  end)

  it("is reduced along an axis or wholly", function()
    assert.same({ 7, 9, 11 }, (a + 1):sum(1):get())
    assert.same({ 2, 5 }, a:mean(2):get())
    assert.equal(5, a:transpose():argmax():get())
  end)

  it("is indexed by a kernel", function()
    local out, doubled = ctx:data("i32", 2), (a * 2):transpose()
    ctx:parallel_for(2, function(i) out[i] = doubled[2][i] + #doubled + doubled.shape[1] end)
    assert.same({ 15, 21 }, out:get())
  end)

  it("takes complex numbers and vectors", function()
    local z = ctx:from(mf.complex64, { mf.complex64(0, 1) })
    assert.is_true(mf.complex128(-1, 2) == (z * z + z * a:at(0):slice(1, 1)):get()[1])
    local v = ctx:from(mf.vec2f, { mf.vec2f(3, 4) })
    assert.same({ 10 }, mf.map(mf.length, v * 2):get())
    assert.equal(mf.vec2f, mf.map(mf.normalize, v).type)
    assert.is_true(mf.vec2f(2, 6) == (v + ctx:scalar(mf.vec2f, { -1, 2 })):get()[1])
  end)

  it("takes a vector, a matrix or a complex number on either side", function()
    local v, wide = ctx:from(mf.vec2f, { { 3, 4 } }), mf.mat("f32", 3, 2)(1, 0, 0, 1, 1, 1)
    for _, y in ipairs { 1, 2 } do
      assert.equal(mf.vec3f(-2, y - 4, y - 6), (wide * (mf.vec2f(1, y) - v)):get()[1])
    end
    assert.equal(mf.complex128(0, 2), (a * mf.complex64(0, 1)):get()[1][2])
  end)

  it("names what is wrong", function()
    local v, structs = ctx:data(mf.vec2f, 1), ctx:data(mf.struct { { "mass", "f32" } }, 1)
    raises("invalid_value", "differ in type", function() return v + mf.vec3f() end)
    raises("invalid_value", "not defined on vec", function() return v ^ 2 end)
    raises("invalid_value", "not defined on struct", function() return -structs end)
    raises("invalid_value", "slice needs data", function() a:transpose():slice(0, 1) end)
    raises("invalid_value", "{2, 3} and {2} do not", function() return a + ctx:data("i32", 2) end)
    raises("invalid_value", "does not broadcast to", function() a:at(0):copy(a + 1) end)
    raises("invalid_value", "not a string", function() return a + "one" end)
    raises("invalid_value", "an axis", function() a:sum(0) end)
    raises("invalid_value", "twice", function() a:transpose { 1, 1 } end)
    raises("invalid_value", "not an expression", function() ctx:sort(a + 1) end)
    raises("invalid_value", "cannot convert", function() a:cast("int") end)
    raises("invalid_value", "entry 2 is outside", function() a:at(2) end)
    raises("invalid_value", "different contexts", function()
      return a + mf.context { device = device }:data("i32")
    end)
  end)
end)
