local ffi = require "ffi"
local fixtures = require "spec.support.fixtures"
local support = require "spec.support.backends"
local mf = require "moonflow"

local raises = support.raises
local vec3f, complex = mf.vec3f, mf.complex64
local mat2 = mf.mat("f64", 2, 2)
local Particle = mf.struct { { "alive", "u8" }, { "position", vec3f }, { "mass", "f64" } }

local function particle(k)
  return { alive = k % 2, position = vec3f(k, 2 * k, 0.1), mass = k / 3 }
end

describe("an element type", function()
  it("is laid out as in C", function()
    local Mixed = mf.struct { { "int", "i8" }, { "z", complex }, { "p", Particle }, { "h", "f16" } }
    for T, expected in pairs {
      [vec3f] = { 12, 4 }, [mat2] = { 32, 8 }, [complex] = { 8, 8 }, [mf.complex128] = { 16, 16 },
      [Particle] = { 24, 8 }, [Mixed] = { 48, 8 }, [mf.vec("f16", 3)] = { 6, 2 },
    } do
      assert.same(expected, { T.size, T.alignment })
      assert.same(expected, { ffi.sizeof(T.ctype), ffi.alignof(T.ctype) })
    end
    assert.equal(16, ffi.offsetof(Mixed.ctype, "p"))
  end)

  it("is the same object for the same layout", function()
    assert.equal(vec3f, mf.vec("f32", 3))
    assert.equal(mf.struct { { "a", vec3f } }, mf.struct { { "a", "vec(f32, 3)" } })
    assert.not_equal(mf.struct { { "a", vec3f } }, mf.struct { { "b", vec3f } })
    assert.equal("struct{alive: u8, position: vec(f32, 3), mass: f64}", tostring(Particle))
    raises("invalid_value", "cannot be changed", function() vec3f.size = 1 end)
  end)

  it("is refused with the cause", function()
    raises("invalid_value", "1 to 256", function() mf.vec("f32", 0) end)
    raises("invalid_value", "1 to 256", function() mf.mat("f32", 2 ^ 16, 2 ^ 16) end)
    raises("invalid_value", "number type", function() mf.vec(vec3f, 2) end)
    for pattern, fields in pairs {
      ["1 to 256 fields"] = {},
      ["field 1 must be {name, type}"] = { "a" },
      ["must be a list"] = { a = "f32" },
      ["C identifier"] = { { "a b", "f32" } },
      ["two fields are called a"] = { { "a", "f32" }, { "a", "f32" } },
      ["unknown type 'float'"] = { { "a", "float" } },
      ["257 numbers"] = { { "a", mf.vec("u8", 256) }, { "b", "u8" } },
    } do
      raises("invalid_value", pattern, function() mf.struct(fields) end)
    end
  end)
end)

describe("a value in plain Lua", function()
  it("is made of numbers, lists and other values, rounded to its type", function()
    assert.equal(mf.f32(0.1), vec3f(0.1).z)
    assert.equal(vec3f(0, 0, 0), vec3f())
    assert.equal(mf.vec4i(1, 2, 3, 4), mf.vec4i(vec3f { 1.5, 2, 3 }, 4))
    assert.equal(mat2(1, 2, 3, 4), mat2 { { 1, 2 }, mf.vec2d(3, 4) })
    assert.same({ 2, 0, 3 }, { complex(2).re, complex(2).im, mat2(1, 2, 3, 4)[1][0] })
    assert.same(particle(1), Particle { alive = 1, position = { 1, 2, 0.1 }, mass = 1 / 3 })
    assert.same({ alive = 0, position = vec3f(), mass = 0 }, Particle())
    assert.equal("(1, 2, 0.1) ((1, 2), (3, 4)) 1-2i",
      ("%s %s %s"):format(vec3f(1, 2, 0.1), mat2(1, 2, 3, 4), complex(1, -2)))
  end)

  it("refuses changes, wrong indices and mixed types", function()
    local v = vec3f(1, 2, 3)
    for _, key in ipairs { 3, -1, 0.5, "w", "re" } do
      raises("out_of_bounds", nil, function() return v[key] + 0 end)
    end
    raises("invalid_value", "cannot be changed", function() v.x = 1 end)
    raises("invalid_value", "cannot be changed", function() v[1] = 1 end)
    raises("invalid_value", "differ in type", function() return v + mf.vec3d() end)
    raises("invalid_value", "do not match", function() return mat2() * v end)
    raises("invalid_value", "all its components", function() vec3f(1, 2) end)
    raises("invalid_value", "a number", function() vec3f(1, nil, 3) end)
    raises("invalid_value", "all its fields", function() Particle { alive = 1, mas = 2 } end)
  end)

  it("has the algebra of vectors, matrices and complex numbers", function()
    local a, b = vec3f(1, 2, 3), vec3f(4, 5, 6)
    assert.equal(vec3f(4, 6.5, 10), (a * b + 2 * a - -b + 1 - 3) / 2 - vec3f(0, 2, 4))
    assert.same({ 32, 5 }, { mf.dot(a, b), mf.length(complex(3, 4)) })
    assert.equal(vec3f(-3, 6, -3), mf.cross(a, b))
    assert.equal(vec3f(0.6, 0, 0.8), mf.normalize(vec3f(3, 0, 4)))
    support.raises("invalid_value", "of floats", function() mf.normalize(mf.vec2i(3, 4)) end)
    local wide = mf.mat("f32", 2, 3)(a, b)
    assert.equal(mf.vec2f(14, 32), wide * a)
    assert.equal(vec3f(9, 12, 15), mf.vec2f(1, 2) * wide)
    assert.equal(mf.mat("f32", 2, 2)(14, 32, 32, 77), wide * mf.transpose(wide))
    local mat4 = mf.mat("f64", 4, 4)
    local m = mat4(2, 1, 0, 3, 0, 1, 4, 1, 1, 0, 2, 0, 1, 1, 1, 1)
    assert.equal(16, mf.determinant(mat4(2, 9, 9, 9, 0, 2, 9, 9, 0, 0, 2, 9, 0, 0, 0, 2)))
    for row = 0, 3 do
      for column = 0, 3 do
        assert.near(row == column and 1 or 0, (m * mf.inverse(m))[row][column], 1e-14)
      end
    end
    assert.equal(mf.mat("f32", 2, 3)(1, 2, 3, 2, 4, 6), mf.outer(mf.vec2f(1, 2), vec3f(1, 2, 3)))
    assert.equal(vec3f(-1, 1, 2), mf.componentwise(math.floor, vec3f(-0.5, 1, 2.5)))
    assert.equal(vec3f(2, 4, 8), mf.componentwise(math.pow, 2, vec3f(1, 2, 3)))
    assert.equal(complex(-5, 10), complex(1, 2) * complex(3, 4))
    assert.equal(complex(1, 2), complex(-5, 10) * 2 ^ 100 / complex(3 * 2 ^ 100, 2 ^ 102))
    assert.equal(complex(3, -2), mf.conjugate(complex(1, 2)) + 2)
  end)
end)

describe("mf.rng", function()
  -- The lines for "philox4x32 10" in tests/kat_vectors of Random123 1.14.0, by D. E. Shaw Research.
  it("gives Random123's known answers for Philox4x32-10", function()
    for _, case in ipairs {
      { 0, 0, 0, { 0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8 } },
      { -1ULL, -1ULL, -1ULL, { 0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd } },
      { 0x299f31d0a4093822ULL, 0x0370734413198a2eULL, 0x85a308d3243f6a88ULL,
        { 0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1 } },
    } do
      local rng = mf.rng(case[1], case[2], case[3])
      assert.same(case[4], { rng:bits(), rng:bits(), rng:bits(), rng:bits() })
      assert.equal(mf.rng(case[1], case[2], case[3] + 1):bits(), rng:bits())
    end
  end)

  it("wraps a negative seed, and needs a stream", function()
    assert.equal(mf.rng(-1ULL, -2ULL):bits(), mf.rng(-1, -2):bits())
    raises("invalid_value", "a seed and a stream", function() mf.rng(1) end)
  end)

  it("draws from the stated distributions", function()
    local rng, count = mf.rng(7, 1), 20000
    local uniform, normal, square, faces = 0, 0, 0, { [0] = 0, 0, 0 }
    for _ = 1, count do
      local x, face = rng:normal(), rng:integer(3)
      uniform, normal, square = uniform + rng:uniform(), normal + x, square + x * x
      faces[face] = faces[face] + 1
    end
    for expected, sum in pairs { [0.5] = uniform, [0] = normal, square, [1 / 3] = faces[2] } do
      assert.near(expected, sum / count, 0.02)
    end
    raises("invalid_value", "from 1 to", function() rng:integer(0) end)
  end)
end)

fixtures.describe("data of further types", function(_, current)
  local ctx
  current(function(context)
    ctx = context
  end)

  it("rounds 16-bit floats to nearest even, once", function()
    local given = { 2049, 2051, 2049 + 2 ^ -30, 65519, 2 ^ -25, 3 * 2 ^ -25, -math.huge }
    assert.same({ 2048, 2052, 2050, 65504, 0, 2 ^ -23, -math.huge }, ctx:from("f16", given):get())
    assert.same({ 256, 260, 2 ^ -133 }, ctx:from("bf16", { 257, 259, 2 ^ -133 }):get())
    raises("invalid_value", "65520 does not fit f16", function() ctx:scalar("f16", 65520) end)
    assert.equal(0x3c00, ctx:zeros("f16", 2):fill(1):get(ffi.new("uint16_t[2]"))[1])
  end)

  it("takes values or lists, and gives values", function()
    local d = ctx:from(vec3f, { { 1, 2, 3 }, vec3f(4) })
    assert.same({ { 2 }, { vec3f(1, 2, 3), vec3f(4) } }, { d.shape, d:get() })
    assert.equal(vec3f, d.type)
    assert.same({ 1, 2 }, ctx:from(vec3f, { { vec3f(), vec3f() } }).shape)
    assert.same({ mat2(1, 2, 3, 4) }, ctx:from(mat2, { { { 1, 2 }, { 3, 4 } } }):get())
    assert.same({ complex(1), complex(2, 3) }, ctx:from("complex64", { 1, complex(2, 3) }):get())
    assert.equal(vec3f(5), ctx:scalar(vec3f):set(mf.vec3d(5)):get())
  end)

  it("fills, copies and views structs", function()
    local d = ctx:zeros(Particle, 2, 3)
    d:view({ 0, 2 }, { 1, 1 }):fill(particle(1))
    ctx:scope(function()
      d:view({ 0, 2 }, { 2, 1 }):set { particle(2), particle(3) }
    end)
    assert.same({ Particle(), particle(1), particle(2), Particle(), particle(1), particle(3) },
      ctx:data(d.type, 6):copy(d):get())
  end)

  it("survives eviction", function()
    local small = mf.context { device = ctx.device, memory_bytes = 2 ^ 22 }
    finally(function() small:finalize() end)
    local list = {}
    for k = 1, 6 do
      list[k] = small:data(Particle, 50000):fill(particle(k))
    end
    for k, d in ipairs(list) do
      assert.same({ particle(k) }, d:slice(49999, 1):get())
    end
    assert.is_true(small:stats().evictions > 0)
  end)

  it("names the place of a wrong value", function()
    local d = ctx:data(Particle, 1)
    raises("invalid_value", "entry %[1%].position must be vec%(f32, 3%), not vec%(f32, 2%)",
      function() d:set { { alive = 1, position = mf.vec2f(), mass = 1 } } end)
    raises("invalid_value", "value.alive: 300 does not fit", function() d:fill { alive = 300 } end)
    raises("invalid_value", "no field", function()
      d:fill { alive = 1, position = vec3f(), mass = 1, charge = 2 }
    end)
    raises("invalid_value", "cannot copy", function() d:copy(ctx:zeros(mf.vec3d, 1)) end)
  end)

  it("wraps FFI memory, which host tasks see with its fields", function()
    local memory = ffi.new(require("moonflow.values.ctypes").typeof("$[2]", Particle.ctype))
    local d = ctx:wrap(Particle, memory, 2):set { particle(1), particle(2) }
    ctx:host_launch(function(p)
      p[1].position = p[0].position + 2 * vec3f(1, 0, 0)
      p[1].position.z = 7
    end, d:rw())
    assert.equal(vec3f(3, 2, 7), d:get()[2].position)
    assert.is_true(memory[1].position == vec3f(3, 2, 7))
    local floats = ffi.new("float[4]", 0, 1, 2, 3)
    assert.equal(vec3f(1, 2, 3), ctx:wrap(vec3f, floats + 1, 1, { owner = floats }):get()[1])
    raises("invalid_value", "24%-byte structs", function() ctx:wrap(vec3f, memory, 1) end)
    raises("invalid_value", "4%-byte floats", function() ctx:wrap(mf.vec2d, floats, 1) end)
  end)

  it("goes to CUDA C, as data and by value", function()
    local kernel = mf.kernel [[
      #include <cuda_fp16.h>
      struct Particle { unsigned char alive; float3 position; double mass; };
      __global__ void mix(Particle *p, const float *v, __half *h, Particle q, float3 a, __half b) {
        p[1] = q;
        p[1].position.y = v[5] + a.z + float(h[0]);
        h[0] = b;
      }]]
    local p, v, h = ctx:zeros(Particle, 2), ctx:from(vec3f, { vec3f(), vec3f(10) }),
      ctx:scalar("f16", 0.5)
    local function mix(...)
      local a, b, c = ...
      ctx:launch(kernel, { grid = 1, block = 1 }, a, b, c, Particle(particle(1)), vec3f(3), 2051)
    end
    mix(p, v, h)
    assert.same({ alive = 1, position = vec3f(1, 13.5, 0.1), mass = 1 / 3 }, p:get()[2])
    assert.equal(2052, h:get())
    raises("invalid_value", "elements of 24 bytes", function() mix(v, v, h) end)
    raises("invalid_value", "expected f32 data", function() mix(p, p, h) end)
    raises("invalid_value", "expected f16 data", function() mix(p, v, ctx:scalar("bf16")) end)
  end)
end)
