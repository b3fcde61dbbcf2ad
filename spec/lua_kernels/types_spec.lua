-- Vectors, matrices, complex numbers, structs and random numbers in kernels.
local emulator = require "spec.support.emulator"
local fixtures = require "spec.support.fixtures"
local nvrtc = require "spec.support.nvrtc"
local support = require "spec.support.backends"
local mf = require "moonflow"

local raises = support.raises
local vec3f, half3, complex = mf.vec3f, mf.vec("f16", 3), mf.complex64
local mat3, mat4, wide = mf.mat("f32", 3, 3), mf.mat("f64", 4, 4), mf.mat("f32", 2, 3)
local Particle = mf.struct { { "alive", "u8" }, { "position", vec3f }, { "mass", "f64" } }

fixtures.describe("a kernel", function(_, current)
  local ctx
  current(function(context)
    ctx = context
  end)

  local function agrees(T, count, fn)
    local out, expected = ctx:data(T, count), {}
    ctx:parallel_for(count, function(i) out[i] = fn(i) end)
    for i = 1, count do
      expected[i] = fn(i - 1)
    end
    assert.same(expected, out:get())
  end

  it("gives the bits of plain Lua for every operation on values", function()
    local Results = mf.struct {
      { "vector", vec3f }, { "matrix", mat3 }, { "inverse", mat4 }, { "small", mf.vec2f },
      { "z", complex }, { "whole", mf.vec3i }, { "half", half3 }, { "length", "f32" },
      { "same", "u8" },
    }
    local shift, scale = vec3f(0.1, 0.2, 0.3), 0.7
    agrees(Results, 50, function(i)
      local rng = mf.rng(3, i)
      local a = vec3f(rng:uniform(), rng:uniform(), rng:uniform()) - shift
      local b = scale / (2 * a + 3) * -a
      local m, z = mat3(a, b, mf.cross(a, b)), complex(a.x, b[i % 3])
      local flat = wide(a, b)
      return Results {
        vector = mf.normalize(m * a) + mf.dot(a, b) * m[i % 3],
        matrix = mf.inverse(m) * mf.transpose(m) / mf.determinant(m),
        inverse = mf.inverse(mat4(a, 1, 2, b, m[2], 3, i, shift)),
        small = flat * mf.transpose(flat) * (flat * shift),
        z = (z * z + 1) / mf.conjugate(z) * 0.3,
        whole = mf.vec3i(1000 * a) * 7 / 2,
        half = half3(a) * 0.1,
        length = mf.length(z),
        same = (a == a + 0 and 1 or 0) + (a == b and 2 or 0),
      }
    end)
  end)

  it("draws the random numbers of plain Lua, in loops and branches too", function()
    agrees(mf.vec4d, 64, function(i)
      local rng, sum = mf.rng(0x299f31d0a4093822ULL, i, 2 ^ 32 - 1), 0
      for _ = 1, rng:integer(9) do
        sum = sum + (rng:uniform() < 0.5 and rng:uniform() or 0)
      end
      return mf.vec4d(sum, rng:bits(), rng:integer(i + 1), mf.f32(rng:normal()))
    end)
  end)

  it("rounds 16-bit floats as the host does", function()
    local given = { 0, -2 ^ -25, 3 * 2 ^ -25, 2 ^ -133, 2049, 2049 + 2 ^ -30, 257 + 2 ^ -40, 65519,
      65520, -1e300, 1 / 3, 2 ^ -14 - 2 ^ -26 }
    local x, pair = ctx:from("f64", given), mf.struct { { "f16", "f16" }, { "bf16", "bf16" } }
    local out, back = ctx:data(pair, #given), ctx:data(mf.vec2d, #given)
    ctx:parallel_for(#x, function(i) out[i] = { f16 = x[i], bf16 = x[i] } end)
    ctx:parallel_for(#x, function(i) back[i] = mf.vec2d(out[i].f16, out[i].bf16) end)
    for k, found in ipairs(back:get()) do
      assert.equal(mf.vec2d(mf.cast("f16", given[k]), mf.cast("bf16", given[k])), found)
    end
    local ones, total = ctx:data("f16", 5000):fill(1), ctx:scalar("f16")
    ctx:reduce(total, "sum", #ones, function(i) return ones[i] end)
    assert.equal(5000, total:get())
  end)

  it("fuses with others on structs, and leaves the fields that it does not set", function()
    local d = ctx:data(Particle, 4):fill { alive = 1, position = { 1, 2, 3 }, mass = 5 }
    for _ = 1, 3 do
      ctx:loop(2, function()
        ctx:parallel_for(4, function(i) d[i].position = d[i].position * 2 end)
        ctx:parallel_for(4, function(i)
          if i == 3 then
            d[i].mass = d[i].position.z
          end
        end)
      end)
    end
    assert.same({ alive = 1, position = vec3f(64, 128, 192), mass = 5 }, d:get()[1])
    assert.equal(192, d:get()[4].mass)
    assert.is_true(ctx:stats().fused_tasks > 0)
  end)

  it("is refused, or fails, for what plain Lua refuses", function()
    local d = ctx:zeros(vec3f, 4)
    for pattern, kernel in pairs {
      ["cannot be changed"] = function(i) d[i].x = 1 end,
      ["differ in type"] = function(i) d[i] = d[i] + mf.vec3d() end,
      ["no such component"] = function(i) d[i] = vec3f(d[i][i]) end,
    } do
      local succeeded, message = pcall(function()
        ctx:parallel_for(4, kernel)
        ctx:sync()
      end)
      assert.is_false(succeeded)
      assert.matches("types_spec.lua:%d+.*" .. pattern, message)
    end
    raises("invalid_value", "must be a number", function()
      ctx:loop_while(ctx:scalar(vec3f), function() end)
    end)
  end)
end)

if not nvrtc.present then
  pending("further types under NVRTC (needs a build with the CUDA Toolkit)")
  return
end

it("NVRTC compiles fills, copies and kernels of further types", function()
  local _, sources = emulator.run [[
    local mf = require "moonflow"
    local ctx = mf.context()
    local T = mf.struct { { "h", "f16" }, { "z", mf.complex128 }, { "b", mf.vec("bf16", 3) } }
    local d, total = ctx:data(T, 8):copy(ctx:zeros(T, 8)), ctx:data("f16")
    ctx:reduce(total, "sum", 8, function(i)
      d[i].z, d[i].h = d[i].z * d[i].b.x, mf.rng(1, i):normal()
      return d[i].h
    end)
    ctx:sync()]]
  nvrtc.assert_compiles(sources)
end)
