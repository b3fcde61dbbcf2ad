-- Vectors, structs and 16-bit floats as elements in kernels; arrays, conversions and atomics.
local fixtures = require "spec.support.fixtures"
local support = require "spec.support.backends"
local mf = require "moonflow"

local Particle = mf.struct { { "position", mf.vec3f }, { "tag", "u8" }, { "mass", "f16" } }

fixtures.describe("elements in kernels", function(device, current)
  local ctx
  current(function(context)
    ctx = context
  end)

  it("change only the fields of a struct that they store", function()
    local particles, copies = ctx:zeros(Particle, 3), ctx:data(Particle, 3)
    local gravity = mf.vec3f(0, -2, 0.5)
    ctx:parallel_for(3, function(i)
      particles[i] = { position = mf.vec3f(i, 1, 2), tag = 256 + i, mass = 2049 + i }
    end)
    ctx:parallel_for(3, function(i)
      local p = particles[i]
      p.position = p.position + i * gravity
    end)
    ctx:parallel_for(3, function(i)
      copies[i] = particles[2 - i]
    end)
    local first = copies:get()[1]
    assert.equal(mf.vec3f(2, -3, 3), first.position)
    assert.same({ 2, 2052 }, { first.tag, first.mass })
    local source, accesses = mf.explain(function(i)
      particles[i].tag = 1
    end)
    assert.is_true(accesses[1].elementwise)
    assert.is_nil(source:find("get<"))
  end)

  it("compute with vectors, matrices, complex and random numbers as plain Lua does", function()
    local seed = 7
    local function compute(i)
      local rng, v = mf.rng(seed, i), mf.vec2d(0)
      for _ = 0, i do
        v = v + mf.mat("f64", 2, 2)(1, 2, 3, i) * mf.vec2d(rng:uniform(), rng:integer(10))
      end
      return mf.normalize(v), mf.complex128(v[i % 2], 1) * mf.complex128(2, i)
    end
    local vectors, numbers = ctx:data(mf.vec2d, 6), ctx:data(mf.complex128, 6)
    ctx:parallel_for(6, function(i)
      vectors[i], numbers[i] = compute(i)
    end)
    for i = 0, 5 do
      assert.same({ compute(i) }, { vectors:get()[i + 1], numbers:get()[i + 1] })
    end
  end)

  it("fuse though a loop touches them, and see its stores under another name", function()
    local vec3 = mf.vec3f
    local from, to, table_of = ctx:data(vec3, 3):fill(vec3(1, 2, 3)), ctx:zeros(vec3, 3),
      ctx:zeros("f32", 3, 40)
    local function reads(i)
      for j = 0, 39 do table_of[i][j] = from[i].y * j end
    end
    local function sums(i)
      for j = 0, 39 do to[i] = to[i] + from[i] * table_of[i][j] end
    end
    for _, kernel in ipairs { reads, sums } do
      for _, access in ipairs((select(2, mf.explain(kernel)))) do
        assert.equal(access.name ~= "table_of", access.elementwise)
      end
      ctx:parallel_for(3, kernel)
    end
    assert.equal(vec3(1, 2, 3) * 1560, to:get()[3])
    ctx:parallel_for(1, function(i, same)
      for j = 0, 2 do same[2 - j] = from[i] + from[j] end
    end, from)
    assert.same({ "(3, 6, 9)", "(2, 4, 6)" }, { tostring(from:get()[1]), tostring(from:get()[2]) })
  end)

  it("have a least and a greatest that skip NaN and order zeros", function()
    local zero = -1 / math.huge
    local a, b = mf.vec4f(0 / 0, 1, 0, zero), mf.vec4f(2, 0 / 0, zero, 0)
    local given, found = ctx:from(mf.vec4f, { a, b }), ctx:data(mf.vec4f, 2, 2)
    ctx:parallel_for(2, function(i)
      found[i][0], found[i][1] = mf.fmin(given[i], given[1 - i]), mf.fmax(given[i], given[1 - i])
    end)
    for _, pair in ipairs { { mf.fmin(a, b, 5), mf.fmax(b, a) }, unpack(found:get()) } do
      assert.equal(mf.vec4f(0.5, 1, -math.huge, -math.huge), 1 / pair[1])
      assert.equal(mf.vec4f(0.5, 1, math.huge, math.huge), 1 / pair[2])
    end
  end)

  it("take a captured number as an f32, however large or small", function()
    local x = ctx:scalar("f32", 1)
    for _, number in ipairs { 0.1, -1e300, 1e-40, 1e-300 } do
      ctx:parallel_for(1, function() x[0] = mf.f32(1) * number end)
      assert.equal(mf.f32(number), x:get())
    end
  end)

  it("keep arrays, long tables and conversions as plain Lua does", function()
    local squares = {}
    for k = 1, 300 do
      squares[k] = k * k
    end
    local function compute(i)
      local stack, points, top = mf.array("u8", 8), mf.array(Particle, 2), 0
      for k = 0, i do
        stack[top], top = squares[k * 40 + 1], top + 1
        points[k % 2].position = points[k % 2].position + mf.vec3f(k)
        points[0].mass = points[0].mass + 0.1
      end
      local total = #stack + stack[7] + points[i % 2].position.y + points[0].mass * 1024
      for k = 0, top - 1 do
        total = mf.cast("f64", total) * 3 + stack[k]
      end
      return total, mf.cast("i8", i * 100.5), mf.cast("bf16", i / 3), mf.bitcast("u32", i / 3),
        mf.bitcast("f16", 15360 + i), mf.bitcast("f64", mf.bitcast("i64", i + 0.5) + 1),
        mf.bitcast("u16", i / 7, "bf16"), mf.bitcast("i32", 2 ^ 32 - 1 - i, "u32")
    end
    local out, expected = ctx:data("f64", 6, 8), {}
    ctx:parallel_for(6, function(i)
      for k, value in ipairs { compute(i) } do
        out[i][k - 1] = value
      end
    end)
    for i = 0, 5 do
      for _, value in ipairs { compute(i) } do
        expected[#expected + 1] = value
      end
    end
    assert.same(expected, out:reshape(48):get())
  end)

  it("follow a long table's numbers from call to call, and check its keys", function()
    local list, out, at = {}, ctx:zeros("f64", 1), ctx:scalar("f64", 99)
    for k = 0, 99 do
      list[k] = k / 2
    end
    local function run()
      ctx:parallel_for(1, function(i)
        out[i] = list[at[0]]
      end)
      return out:get()[1]
    end
    assert.equal(49.5, run())
    list[99] = -1
    assert.equal(-1, run())
    for _, key in ipairs { 100, -1, 0.5 } do
      at:fill(key)
      support.raises("out_of_bounds", "list has no entry", run)
    end
  end)

  it("check the indices of an array, and give each index its own in a long loop", function()
    local x, out = ctx:zeros("i32", 2, 4096), ctx:zeros("i32", 2)
    local function run()
      ctx:parallel_for(2, function(i)
        local bins = mf.array("i32", 4)
        for k = 0, 4095 do
          bins[k % 4] = k
        end
        out[i] = bins[x[i][0]]
      end)
      return out:get()
    end
    assert.same({ 4092, 4092 }, run())
    x:fill(4)
    support.raises("out_of_bounds", "an array: index 4 is outside %[0, 4%)", run)
    support.raises("out_of_bounds", "index 4 is outside", function()
      mf.array("i32", 4)[4] = 1
    end)
  end)

  it("update atomically, with one index for each dimension", function()
    local function update(i, words, bytes, sums, particles)
      mf.atomic_or(words, 0, 0, bit.lshift(1, i))
      mf.atomic_xor(words, 0, 1, i + 1)
      mf.atomic_and(words[1], 0, bit.bnot(bit.lshift(1, i)))
      if mf.atomic_cas(words, 1, 1, 255, 7) == 255 then
        mf.atomic_add(bytes, 0, 1)
      end
      mf.atomic_add(bytes, 1, mf.atomic_exchange(bytes, 2, 0))
      mf.atomic_add(sums, 0, mf.vec2f(1, i))
      mf.atomic_add(particles, 0, "mass", 0.5)
    end
    local words, bytes = ctx:data("u32", 2, 2), ctx:from("u8", { 0, 0, 9 })
    local sums, particles = ctx:zeros(mf.vec2f, 1), ctx:zeros(Particle, 1)
    words:set { 0, 0, 255, 255 }
    ctx:parallel_for(4, update, words, bytes, sums, particles)
    assert.same({ 15, 4, 240, 7 }, words:reshape(4):get())
    assert.same({ 1, 9, 0 }, bytes:get())
    assert.equal(mf.vec2f(4, 6), sums:get()[1])
    assert.equal(2, particles:get()[1].mass)

    words, sums = { [0] = { [0] = 0, 0 }, { [0] = 255, 255 } }, { [0] = mf.vec2f() }
    for i = 0, 3 do
      update(i, words, { [0] = 0, 0, 9 }, sums, { [0] = { mass = 0 } })
    end
    assert.same({ [0] = { [0] = 15, 4 }, { [0] = 240, 7 } }, words)
    assert.equal(mf.vec2f(4, 6), sums[0])
  end)

  it("of one type after another go through one function", function()
    local function spread(i, data, value) data[i] = value end
    local Tagged = mf.struct { { "tag", "u8" } }
    for _, case in ipairs { { Tagged, { tag = 7 } }, { mf.vec2f, mf.vec2f(1, 2) } } do
      local data = ctx:data(case[1], 2)
      ctx:parallel_for(2, spread, data, case[2])
      assert.same(case[2], data:get()[2])
    end
  end)

  it("are swapped by way of a copy, and get a warning without one", function()
    local strict = mf.context { device = device, warnings = "error" }
    local Pair = mf.struct { { "key", "i32" }, { "value", "f32" } }
    local d = strict:from(Pair, { { key = 1, value = 0 }, { key = 2, value = 0 } })
    for _, swap in ipairs {
      function(i) d[i], d[i + 1] = d[i + 1], d[i] end,
      function(i) local kept = d[i] d[i] = d[i + 1] d[i + 1] = kept end,
    } do
      assert.error_matches(function() strict:parallel_for(1, swap) end, "does not swap")
    end
    strict:parallel_for(1, function(i) d[i], d[i + 1] = Pair(d[i + 1]), Pair(d[i]) end)
    assert.equal("{key = 2, value = 0}", tostring(Pair(d:get()[1])))
    strict:finalize()
  end)

  it("are refused, at the script's line, where they do not fit", function()
    local vectors, particles, x = ctx:zeros(mf.vec3f, 2), ctx:zeros(Particle, 2), ctx:zeros("f32",
      2)
    for cause, kernel in pairs {
      ["needs a vec%(f32, 3%), not a number"] = function(i) vectors[i] = 1 end,
      ["needs a vec%(f32, 3%), not a table"] = function(i) vectors[i] = mf.vec2f(1, 2) end,
      ["has no field speed"] = function(i) particles[i].speed = 1 end,
      ["the field tag needs a number"] = function(i) particles[i] = { position = vectors[i] } end,
      ["all its components"] = function(i) vectors[i] = mf.vec3f(1, 2) end,
      ["an index of x needs a number, not a vec%(f32, 3%)"] = function(i) x[vectors[i]] = 1 end,
      ["start it in that form"] = function(i)
        local sum = 0
        for j = 0, i do sum = sum + vectors[j] end
        vectors[i] = sum
      end,
      ["# gives 0"] = function(i) x[i] = #vectors[i] end,
      ["cannot change a f32"] = function(i) mf.atomic_or(x, i, 1) end,
      ["16384 bytes in all"] = function(i) x[i] = mf.array("f64", 4096)[i] end,
      ["mf.vec needs the name"] = function(i) x[i] = mf.vec("f33", 2)().x end,
      ["needs a constant"] = function(i) x[i] = mf.array("f64", i + 1)[0] end,
      ["no fixed form"] = function(i)
        local old = mf.array("f32", 2)
        for _ = 0, i do
          local new = mf.array("f32", 2)
          new[0], old = old[0] + 1, new
        end
        x[i] = old[0]
      end,
      ["name the type"] = function(i) x[i] = mf.bitcast("f32", x[i]) end,
    } do
      support.raises("compile_error", "elements_spec.lua:%d+: .*" .. cause, function()
        ctx:parallel_for(2, kernel)
      end)
    end
  end)
end)
