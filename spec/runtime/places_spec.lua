local support = require "spec.support.backends"
local fixtures = require "spec.support.fixtures"
local mf = require "moonflow"

local kernels, ONE, raises = fixtures.kernels, fixtures.ONE, support.raises

local function address(pointer)
  return tostring(pointer)
end

fixtures.describe("a stream set", function(device, current)
  local ctx
  current(function(context)
    ctx = context
  end)

  it("has distinct places", function()
    local set = ctx:streams(3)
    assert.equal(3, #set)
    assert.equal(set[1], set[1])
    assert.is_true(set[1] ~= set[2] and set[2] ~= set[3])
    assert.same({ ctx.device }, { set[3].device, set[4], set[0] })
    assert.equal(2, #ctx:streams { mf.place.device(device), mf.place.device(device) })
  end)

  it("gives each stream its own configuration and arguments", function()
    local d, configs, args = ctx:zeros("f64", 7), {}, {}
    for k, part in ipairs(d:split(3)) do
      configs[k], args[k] = k == 1 and { grid = 1, block = 32 } or #part, { #part, k, part }
    end
    local set = ctx:streams(3)
    set:launch(kernels.add, configs, args)
    ctx:launch(kernels.scale, 7, 7, 10, d)
    ctx:scope(function() set:launch(kernels.add, configs, args) end)
    assert.same({ 11, 11, 11, 22, 22, 33, 33 }, d:get())
  end)

  it("launches the same on every stream", function()
    local total = ctx:scalar("u32")
    ctx:streams(5):launch_uniform(kernels.count, { grid = 2, block = 3 }, total)
    assert.equal(30, total:get())
  end)

  it("runs the launches of one call at the same time, in a scope too", function()
    local set = ctx:streams(2)
    local function submit(...)
      set:launch(kernels.meet, { ONE, ONE }, { ... })
    end
    fixtures.assert_overlap(ctx, submit)
    fixtures.assert_overlap(ctx, function(first, second)
      ctx:scope(function() submit(first, second) end)
    end)
  end)

  it("refuses an empty set and unequal lengths before anything starts", function()
    local x = ctx:scalar("f64")
    raises("invalid_value", "empty", function() ctx:streams(0) end)
    raises("invalid_value", "empty", function() ctx:streams {} end)
    raises("invalid_value", "2 streams", function()
      ctx:streams(2):launch(kernels.add, { 1, 1 }, { { 1, 1, x } })
    end)
    assert.equal(0, x:get())
  end)

  it("stops at a launch that fails, and gives its index", function()
    for _, bad in ipairs { 0.5, "one" } do
      local parts = ctx:zeros("f64", 3):split(3)
      raises("invalid_value", "invalid_value: launch 2 of the set: argument 1", function()
        local args = { { 1, 1, parts[1] }, { bad, 1, parts[2] }, { 1, 1, parts[3] } }
        ctx:streams(3):launch(kernels.add, { 1, 1, 1 }, args)
      end)
      assert.same({ { 1 }, { 0 }, { 0 } }, { parts[1]:get(), parts[2]:get(), parts[3]:get() })
    end
  end)
end)

support.describe("a registry of pools", function(device)
  it("makes one pair per device, when it is first asked", function()
    local resources, place = mf.resources { compute = 3, data = 2 }, mf.place.device(device)
    assert.equal(0, resources:size())
    local pools = resources:pools(place)
    assert.equal(pools.compute, resources:pools(mf.place.device(device)).compute)
    assert.same({ 1, 3, 2 }, { resources:size(), #pools.compute, #pools.data })
    resources:pools(mf.place.device("cpu:1"))
    assert.equal(2, resources:size())
  end)

  it("hands out a pool's streams in turn, even after the registry is dropped", function()
    local pool = mf.resources({ compute = 2 }):pools(mf.place.device(device)).compute
    fixtures.collect()
    local first, second, third = address(pool:next()), address(pool:next()), address(pool:next())
    assert.is_true(first ~= second and first == third)
  end)

  it("can be shared by contexts", function()
    local resources = mf.resources()
    for value = 1, 2 do
      local ctx = mf.context { device = device, resources = resources }
      assert.equal(resources, ctx:resources())
      assert.equal(value, ctx:scalar("i32", value):get())
      ctx:finalize()
    end
    assert.equal(1, resources:size())
  end)
end)

fixtures.describe("places", function(device, current)
  local ctx
  current(function(context)
    ctx = context
  end)

  local function on(name)
    return { threads = 4, place = mf.place.device(name) }
  end

  it("have a kind and a device", function()
    local place = mf.place.device(device)
    assert.same({ "device", ctx.device }, { place.kind, place.device })
    assert.equal("host", mf.place.host().kind)
    assert.equal(place, ctx:current_place())
  end)

  it("follow the affinity stack", function()
    local first, second = mf.place.device("cpu:1"), mf.place.device("cpu:2")
    assert.same({}, ctx:current_affinity())
    ctx:push_affinity(first, second)
    ctx:push_affinity(second)
    assert.equal(second, ctx:current_place())
    ctx:pop_affinity()
    assert.same({ first, second }, ctx:current_affinity())
    assert.equal(3, ctx:scalar("i32", 3):get())
    ctx:pop_affinity()
    raises("invalid_state", nil, function() ctx:pop_affinity() end)
  end)

  for name, run in pairs {
    ["at the root"] = function(body) body() body() end,
    ["in scopes"] = function(body) ctx:scope(body) ctx:scope(body) end,
    ["in a loop"] = function(body) ctx:loop(2, body) end,
  } do
    it("get the copies that they need on several devices, " .. name, function()
      local x, y = ctx:from("f64", { 1, 2, 3, 4 }), ctx:zeros("f64", 4)
      run(function()
        ctx:launch(kernels.axpy, on("cpu:1"), 4, 1, x, y)
        ctx:launch(kernels.scale, on("cpu:2"), 2, 2, y:slice(0, 2))
        ctx:launch(kernels.axpy, on(device), 4, 1, y, x)
      end)
      assert.same({ { 13, 26, 15, 20 }, { 10, 20, 9, 12 } }, { x:get(), y:get() })
    end)
  end

  it("spread a stream set over devices", function()
    local d = ctx:zeros("f64", 2)
    local set = ctx:streams { mf.place.device(device), mf.place.device("cpu:1") }
    set:launch(kernels.add, { 1, 1 }, { { 1, 1, d:slice(0, 1) }, { 1, 2, d:slice(1, 1) } })
    assert.same({ 1, 2 }, d:get())
  end)

  it("take a prefetch, a graph and a kernel on the host", function()
    local x, other = ctx:data("f64", 4):fill(1), mf.place.device("cpu:1")
    x:prefetch(other)
    local graph = ctx:record(function() ctx:launch(kernels.add, 4, 4, 1, x) end)
    graph:launch { place = ctx:streams(1)[1] }
    ctx:launch(kernels.scale, { threads = 4, place = mf.place.host() }, 4, 3, x)
    assert.same({ 6, 6, 6, 6 }, x:get())
  end)
end)
