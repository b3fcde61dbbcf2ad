local ffi = require "ffi"
local support = require "spec.support.backends"
local fixtures = require "spec.support.fixtures"
local mf = require "moonflow"

local kernels, raises = fixtures.kernels, support.raises

local LARGE = 2 ^ 18 -- elements: too many to pass through staging memory

--- Collects the warnings of each spec, and gives a function that returns them.
local function collect_warnings()
  local warnings
  before_each(function()
    warnings = {}
    mf.on_warning = function(text) table.insert(warnings, text) end
  end)
  after_each(function()
    mf.on_warning = nil
  end)
  return function()
    return warnings
  end
end

fixtures.describe("wrapped memory that the script changes", function(device, current)
  local ctx
  current(function(context)
    ctx = context
  end)
  local warnings = collect_warnings()

  local function accumulate(d, sum)
    ctx:launch(kernels.axpy, 1, 1, 1, d, sum)
  end

  local readers = {
    ["a kernel"] = accumulate,
    ["a scope"] = function(d, sum)
      ctx:scope(function() accumulate(d, sum) end)
    end,
    ["a kernel behind a host task"] = function(d, sum)
      ctx:host_launch(function() end, sum)
      accumulate(d, sum)
    end,
    ["a host task"] = function(d, sum)
      ctx:launch(kernels.add, 1, 1, 0, sum)
      ctx:host_launch(function(x, y) y[0] = y[0] + x[0] end, d:read(), sum)
    end,
    ["a loop that the host drives"] = function(d, sum)
      ctx:loop(1, function()
        ctx:host_launch(function() end, sum)
        accumulate(d, sum)
      end)
    end,
  }
  for name, read in pairs(readers) do
    for _, count in ipairs { 1, LARGE } do
      it(("is seen by %s as it was at the call, with %d elements"):format(name, count), function()
        local host = ffi.new("double[?]", count)
        local d, sum = ctx:wrap("f64", host, count), ctx:zeros("f64", 1)
        local turns = count == 1 and 300 or 20
        for turn = 1, turns do
          host[0] = turn
          read(d:touch(), sum)
        end
        assert.same({ turns * (turns + 1) / 2, {} }, { sum:get()[1], warnings() })
      end)
    end
  end

  it("is seen so by the first task, and by a graph's launches", function()
    local host = ffi.new("double[1]")
    local d, sum = ctx:wrap("f64", host, 1), ctx:zeros("f64", 1)
    local graph = ctx:record(function() accumulate(d, sum) end)
    host[0] = 1
    for turn = 2, 100 do
      graph:launch()
      host[0] = turn
      d:touch()
    end
    assert.same({ 4950, {} }, { sum:get()[1], warnings() })
  end)

  it("keeps a change that follows an eviction", function()
    local small = mf.context { device = device, memory_bytes = 512 }
    local host, sum = ffi.new("double[1]"), small:zeros("f64", 1)
    local d, other = small:wrap("f64", host, 1), small:zeros("f64", 1)
    for turn = 1, 100 do
      host[0] = turn
      small:launch(kernels.add, 1, 1, 1000, d:touch())
      small:launch(kernels.axpy, 1, 1, 1, d, sum)
      small:launch(kernels.axpy, 1, 1, 1, sum, other)
    end
    assert.same({ 105050, {} }, { sum:get()[1], warnings() })
    small:finalize()
  end)

  it("gets a warning under a copy of page-locked memory, and none after a wait", function()
    local d, host = ctx:pinned("f64", 1)
    fixtures.behind_gate(ctx, function(gate, closed)
      ctx:launch(kernels.gated, fixtures.ONE, gate, d)
      d:flush()
      if not closed then
        ctx:sync()
      end
      host[0] = 5
      d:touch()
      assert.equal(closed and 1 or 0, #warnings())
    end)
    assert.matches("wrapped_spec.lua:%d+: moonflow: warning: .* in flight", warnings()[1])
  end)

  it("gets a warning under a host task that could not run yet", function()
    local host, other = ffi.new("double[2]"), ctx:zeros("f64", 1)
    fixtures.behind_gate(ctx, function(gate, closed)
      local d = ctx:wrap("f64", host, 2)
      ctx:launch(kernels.gated, fixtures.ONE, gate, other)
      ctx:host_launch(function() end, d:slice(0, 1):read(), other)
      if closed then
        d:slice(1, 1):touch()
        assert.same({}, warnings())
        gate[0] = 1
        d:touch()
      end
    end)
    assert.matches("an earlier task had yet to use it", warnings()[1])
  end)

  it("gets a warning if queued work evicts it over the change", function()
    local small = mf.context { device = device, memory_bytes = 512 }
    local host, x, y = ffi.new("double[1]"), small:zeros("f64", 1), small:zeros("f64", 1)
    local d = small:wrap("f64", host, 1)
    small:launch(kernels.add, 1, 1, 1, d)
    small:host_launch(function() end, x)
    small:launch(kernels.axpy, 1, 1, 1, d, x)
    small:launch(kernels.axpy, 1, 1, 1, x, y)
    host[0] = 5
    d:touch()
    assert.matches("an earlier task had yet to use it", warnings()[1])
    small:finalize()
  end)

  it("gets a warning in a scope that has used those elements", function()
    local d, sum = ctx:wrap("f64", ffi.new("double[2]"), 2), ctx:zeros("f64", 1)
    ctx:scope(function()
      accumulate(d:slice(0, 1):touch(), sum)
      accumulate(d:slice(1, 1):touch(), sum)
      assert.same({}, warnings())
      ctx:scope(function() d:touch() end)
    end)
    assert.matches("a task of the open scope has used it", warnings()[1])
  end)
end)

fixtures.describe("memory that is wrapped twice", function(_, current)
  local ctx, host
  current(function(context)
    ctx, host = context, ffi.new("double[8]")
  end)
  local warnings = collect_warnings()

  local function add(d, value)
    ctx:launch(kernels.add, #d, #d, value, d)
  end

  local function values()
    ctx:sync()
    assert.same({}, warnings())
    return { host[0], host[3], host[7] }
  end

  for name, update in pairs {
    kernels = add,
    scopes = function(d, value) ctx:scope(function() add(d, value) end) end,
    ["host tasks"] = function(d, value)
      ctx:host_launch(function(p) for i = 0, #d - 1 do p[i] = p[i] + value end end, d)
    end,
    ["get and set"] = function(d, value)
      local list = d:get()
      for k = 1, #list do
        list[k] = list[k] + value
      end
      d:set(list)
    end,
  } do
    it("keeps all updates by " .. name, function()
      local low, high = ctx:wrap("f64", host, 4), ctx:wrap("f64", host + 3, 5)
      local all = ctx:wrap("f64", host, 8)
      for _ = 1, 30 do
        update(low, 1)
        add(high, 100)
        update(all, 10000)
      end
      assert.same({ 300030, 303030, 303000 }, values())
    end)
  end

  it("keeps them in page-locked memory, and in a device's", function()
    local pinned, pointer = ctx:pinned("f64", 8)
    local place = { place = mf.place.device("cpu:1") }
    for _, pair in ipairs {
      { pinned, ctx:wrap("f64", pointer, 8) },
      { ctx:wrap("f64", host, 8, place), ctx:wrap("f64", host, 8, place) },
    } do
      for _ = 1, 10 do
        add(pair[1], 1)
        ctx:launch(kernels.scale, 8, 8, 2, pair[2])
      end
      assert.equal(2046, pair[1]:get()[8])
    end
  end)

  it("shows one wrap's results through another type", function()
    local numbers, bytes = ctx:wrap("f64", host, 8), ctx:wrap("u8", ffi.cast("void *", host), 64)
    local copy = ctx:data("u8", 1)
    assert.same({ 0 }, copy:copy(bytes:slice(63, 1)):get())
    add(numbers, 2)
    assert.same({ 0x40 }, copy:copy(bytes:slice(63, 1)):get())
  end)

  it("shows a touch through all its wraps", function()
    local first, second = ctx:wrap("f64", host, 8), ctx:wrap("f64", host, 8)
    add(first, 1)
    host[3] = 50
    second:slice(3, 1):touch()
    add(first, 1)
    assert.same({ 2, 51, 2 }, values())
  end)

  it("may be read through both in one scope, with no copy after the first", function()
    local first, second = ctx:wrap("f64", host, 8), ctx:wrap("f64", host, 2, 4)
    local sum = ctx:zeros("f64", 8)
    host[0] = 1
    local before = ctx:stats().bytes_copied
    for _ = 1, 5 do
      ctx:scope(function()
        ctx:launch(kernels.axpy, 8, 8, 1, first, sum)
        ctx:launch(kernels.axpy, 8, 8, 2, second, sum)
      end)
    end
    assert.equal(128, ctx:stats().bytes_copied - before)
    assert.equal(15, sum:get()[1])
  end)

  it("may be read through one wrap and written through another by one task", function()
    local source, target = ctx:wrap("f64", host, 8), ctx:wrap("f64", host, 8)
    for _ = 1, 3 do
      ctx:parallel_for(8, function(i) target[i] = 2 * source[i] + 1 end)
    end
    assert.same({ 7, 7, 7 }, values())
  end)

  it("is refused by a task, scope or loop that would lose an update", function()
    local a, b = ctx:wrap("f64", host, 8):named("a"), ctx:wrap("f64", host, 8):named("b")
    for _, body in ipairs {
      function() ctx:parallel_for(4, function(i) a[i], b[i + 4] = 1, 2 end) end,
      function() ctx:scope(function() add(a, 1) add(b, 1) end) end,
      function() ctx:record(function() add(a, 1) ctx:data("f64", 8):copy(b) end):launch() end,
      function() ctx:loop(50, function() ctx:launch(kernels.axpy, 8, 8, 1, a, b) end) end,
    } do
      raises("invalid_value", "data '[ab]' and data '[ab]' wrap memory that overlaps", body)
    end
    ctx:scope(function() add(a:slice(0, 2), 1) add(b:slice(2, 6), 2) end)
    add(a, 10)
    assert.same({ 11, 12, 12 }, values())
  end)

  it("is refused while it lacks the first wrap's results, and taken after sync or free", function()
    local first = ctx:wrap("f64", host, 8):named("first")
    add(first:slice(0, 4), 1)
    raises("invalid_state", "overlaps that of data 'first'", function()
      ctx:wrap("f64", host + 3, 2)
    end)
    add(ctx:wrap("f64", host + 4, 4), 10)
    ctx:sync()
    local second = ctx:wrap("f64", host, 8)
    add(second, 100)
    assert.same({ 101, 101, 110 }, values())
    add(second, 1000)
    second:free()
    add(ctx:wrap("f64", host, 8), 1)
    assert.same({ 102, 102, 111 }, values())
  end)
end)
