local support = require "spec.support.backends"
local fixtures = require "spec.support.fixtures"
local mf = require "moonflow"

local kernels, ONE, raises = fixtures.kernels, fixtures.ONE, support.raises

local GIB = 2 ^ 30

fixtures.describe("a scope", function(device, current)
  local ctx, x, y
  current(function(context)
    ctx = context
    x, y = ctx:data("f64", 8):fill(1), ctx:zeros("f64", 8)
  end)

  local function bump(d, amount)
    ctx:launch(kernels.add, #d, #d, amount or 1, d)
  end

  it("runs when it is popped, as one graph", function()
    ctx:sync()
    local before = ctx:stats().graph_launches
    ctx:push()
    bump(y)
    ctx:launch(kernels.axpy, 8, 8, 2, y, x)
    assert.same({ 1, 2 }, { ctx:depth(), ctx:task_count() })
    ctx:pop { wait = true }
    assert.is_true(x:ready())
    assert.same({ 0, 3, before + 1 }, { ctx:depth(), x:get()[8], ctx:stats().graph_launches })
  end)

  it("returns its body's results, or discards its tasks and lets the error through", function()
    assert.same({ 1, nil, 3 }, { ctx:scope(function() return 1, nil, 3 end) })
    local failure = {}
    local _, caught = pcall(ctx.scope, ctx, function()
      bump(y)
      error(failure)
    end)
    assert.equal(failure, caught)
    ctx:push()
    bump(y)
    ctx:discard()
    assert.equal(0, y:get()[1])
  end)

  it("lets a deeper scope write what it has read", function()
    ctx:scope(function()
      ctx:launch(kernels.assign, 8, 8, x, y)
      ctx:scope(function() bump(x, 5) end)
      ctx:launch(kernels.axpy, 8, 8, 10, x, y)
    end)
    assert.same({ 6, 61 }, { x:get()[1], y:get()[1] })
  end)

  for kind, nest in pairs {
    scopes = function(body) ctx:scope(body) end,
    loops = function(body) ctx:loop(100, body) end,
  } do
    it("orders sibling " .. kind .. " only where they conflict", function()
      local function siblings(second_target)
        return ctx:record(function()
          nest(function() ctx:launch(kernels.assign, { threads = 8, name = "elder" }, 8, x, y) end)
          nest(function()
            ctx:launch(kernels.assign, { threads = 8, name = "younger" }, 8, x, second_target)
          end)
        end):dot()
      end
      assert.is_false(fixtures.has_path(siblings(ctx:data("f64", 8)), "elder", "younger"))
      assert.is_true(fixtures.has_path(siblings(y), "elder", "younger"))
    end)
  end

  it("is found in the cache, and follows whatever has changed", function()
    local other = ctx:zeros("f64", 8)
    local expected = { [y] = y:get(), [other] = other:get() }
    local function run(kernel, threads, length, amount, target)
      ctx:scope(function()
        ctx:launch(kernels[kernel], { grid = threads, block = 1 }, length, amount, target)
        bump(x)
      end)
      for i, value in ipairs(expected[target]) do
        if i <= math.min(threads, length) then
          expected[target][i] = kernel == "add" and value + amount or value * amount
        end
      end
      assert.same(expected[target], target:get())
    end
    run("add", 8, 8, 1, y)
    local before = ctx:stats()
    run("add", 8, 8, 2, y)
    run("add", 8, 5, 2, y)
    run("add", 3, 5, 2, y)
    run("add", 3, 5, 2, other)
    assert.equal(before.instantiations, ctx:stats().instantiations)
    assert.equal(before.cache_hits + 4, ctx:stats().cache_hits)
    run("scale", 3, 5, 2, other)
    assert.same(expected[y], y:get())
  end)

  it("overlaps an independent scope of the same shape", function()
    fixtures.assert_overlap(ctx, function(...)
      for _, args in ipairs { ... } do
        ctx:scope(function()
          ctx:launch(kernels.meet, ONE, unpack(args))
          ctx:launch(kernels.add, ONE, 1, 0, args[3])
        end)
      end
    end)
  end)

  it("gives the right values as it moves over slices that meet, part and start at zero", function()
    local line, expected = ctx:zeros("f64", 8), { 0, 0, 0, 0, 0, 0, 0, 0 }
    for _, firsts in ipairs {
      { 0, 4 }, { 0, 4 }, { 4, 0 }, { 2, 6 }, { 2, 3 }, { 1, 1 }, { 6, 0 },
    } do
      local a, b = line:slice(firsts[1], 2), line:slice(firsts[2], 2)
      ctx:scope(function()
        ctx:parallel_for(2, function(i) a[i] = a[i] + 1 end)
        ctx:parallel_for(2, function(i) line[i] = 2 * line[i] end)
        ctx:parallel_for(2, function(i) b[i] = 3 * b[i] + 1 end)
      end)
      for step, first in ipairs { firsts[1], 0, firsts[2] } do
        for i = first + 1, first + 2 do
          expected[i] = step * expected[i] + step % 2
        end
      end
      assert.same(expected, line:get())
    end
  end)

  it("charges the cache far more for kernels side by side than in a chain", function()
    local cells = ctx:zeros("f64", 32)
    local function charge(width)
      local before = ctx:stats().cache_bytes
      ctx:scope(function()
        for k = 0, 31 do
          ctx:launch(kernels.add, 1, 1, 1, cells:slice(k % width, 1))
        end
      end)
      return ctx:stats().cache_bytes - before
    end
    assert.is_true(charge(32) > 5 * charge(1))
  end)

  it("keeps the cache within its budget over 5,000 shapes", function()
    local small = mf.context { device = device, cache_bytes = 2 ^ 20 }
    local d, resident = small:scalar("f64"), nil
    local add, scale = kernels.add, kernels.scale
    local expected = 0
    for shape = 1, 5000 do
      small:scope(function()
        for place = 0, 12 do
          local set = bit.band(shape, 2 ^ place) ~= 0
          small:launch(set and add or scale, 1, 1, 1, d)
          expected = expected + (set and 1 or 0)
        end
      end)
      if shape % 500 == 0 then
        assert.equal(expected, d:get())
        assert.is_true(small:stats().cache_bytes <= 2 ^ 20)
        resident = shape == 2000 and fixtures.resident_bytes() or resident
      end
    end
    assert.is_true(fixtures.resident_bytes() - resident < 2 ^ 24)
    small:finalize()
  end)

  it("survives 1,000 errors two scopes deep", function()
    for _ = 1, 1000 do
      assert.is_false(pcall(ctx.scope, ctx, function()
        bump(ctx:temp("f64", 1024):fill(0))
        ctx:scope(function()
          bump(y)
          error("broken")
        end)
      end))
    end
    assert.equal(0, ctx:depth())
    assert.same({}, ctx:children(ctx:root()))
    ctx:scope(function() bump(y) end)
    assert.equal(1, y:get()[1])
    assert.is_true(ctx:stats().bytes_in_use < 8192)
  end)

  it("refuses calls that wait or fence", function()
    ctx:push()
    for _, call in ipairs { ctx.sync, ctx.fence, ctx.finalize } do
      raises("invalid_state", "inside an open scope", function() call(ctx) end)
    end
    raises("invalid_state", "inside an open scope", function() x:get() end)
    raises("invalid_state", "inside an open scope", function() ctx:wait(x) end)
    assert.equal(1, ctx:depth())
    ctx:pop()
  end)

  it("refuses pops that do not match", function()
    for _, call in ipairs { ctx.pop, ctx.discard, ctx.pop_prologue } do
      raises("invalid_state", "at the root", function() call(ctx) end)
      raises("invalid_state", "inside a body", function()
        ctx:scope(function() call(ctx) end)
      end)
    end
    raises("invalid_state", "did not pop", function()
      ctx:scope(function()
        bump(y)
        ctx:push()
      end)
    end)
    assert.same({ 0, 0 }, { ctx:depth(), y:get()[1] })
  end)

  it("gives a failure to the policy once it is closed", function()
    local warnings = {}
    mf.on_warning = function(message) table.insert(warnings, message) end
    finally(function() mf.on_warning = nil end)
    local function push_failing()
      ctx:push()
      ctx:host_launch(function() error("no luck") end)
    end
    push_failing()
    raises("invalid_value", "unknown policy", function() ctx:pop { policy = "ignore" } end)
    raises("task_failed", "no luck", function() ctx:pop { wait = true } end)
    push_failing()
    ctx:pop { wait = true, policy = "notify" }
    assert.equal(0, ctx:depth())
    assert.matches("moonflow: task_failed: .*no luck", warnings[1])
  end)

  it("has a place in the scope tree", function()
    assert.is_false(ctx:has_head())
    local root = ctx:head()
    assert.equal(ctx:root(), root)
    assert.is_nil(ctx:parent(root))
    ctx:push()
    local first = ctx:head()
    bump(y)
    ctx:set_head(root)
    ctx:push()
    local second = ctx:head()
    ctx:launch(kernels.scale, 8, 8, 0, y)
    assert.same({ first, second }, ctx:children(root))
    assert.equal(root, ctx:parent(second))
    ctx:pop()
    assert.equal(root, ctx:head())
    ctx:set_head(first)
    assert.is_true(ctx:has_head())
    ctx:pop()
    assert.equal(1, y:get()[1])
    raises("invalid_state", "closed", function() ctx:set_head(first) end)
  end)

  it("runs though a graph, a kernel and a buffer are collected inside it", function()
    ctx:scope(function()
      local triple = mf.kernel "__global__ void k(const double *a, double *b) { *b += 3 * *a; }"
      ctx:launch(triple, ONE, ctx:scalar("f64", 2), y)
      triple = nil -- luacheck: ignore 311
      fixtures.collect()
    end)
    local holder = { ctx:record(function() bump(y) end) }
    ctx:scope(function()
      table.remove(holder):launch()
      fixtures.collect()
    end)
    assert.equal(7, y:get()[1])
  end)

  it("is not waited for by the collector", function()
    local total = ctx:scalar("f64")
    fixtures.behind_gate(ctx, function(gate)
      ctx:record(function()
        ctx:launch(kernels.gated, ONE, gate, total)
        ctx:launch(kernels.axpy, 1, 1, 1, ctx:scalar("f64", 10), total)
      end):launch()
      ctx:flush()
      fixtures.collect()
    end)
    assert.equal(22, total:get())
  end)

  describe("with temps", function()
    it("refuses them after the pop, and keeps other data", function()
      local temp, data = ctx:scope(function()
        return ctx:temp("f64", 8):fill(1), ctx:from("f64", { 4, 5 })
      end)
      raises("invalid_state", nil, function() temp:get() end)
      assert.same({ 4, 5 }, data:get())
    end)

    it("does not hand their memory on before their tasks are done", function()
      local total = ctx:scalar("f64")
      fixtures.behind_gate(ctx, function(gate)
        ctx:scope(function()
          local temp = ctx:temp("f64", 4096):fill(1)
          ctx:launch(kernels.gated, ONE, gate, temp)
          ctx:loop(50, function() ctx:launch(kernels.axpy, 1, 1, 1, temp, total) end)
        end)
        ctx:data("f64", 4096):fill(-7)
        ctx:flush()
      end)
      assert.equal(200, total:get())
    end)

    it("shares memory between stages", function()
      local total = ctx:scalar("f64", 1)
      ctx:scope(function()
        for _ = 1, 3 do
          local part = ctx:temp("f64", GIB / 8):slice(0, 1)
          ctx:launch(kernels.assign, 1, 1, total, part:write())
          ctx:launch(kernels.axpy, 1, 1, 1, part, total)
        end
      end)
      assert.equal(8, total:get())
      assert.is_true(ctx:stats().bytes_peak < 1.5 * GIB)
    end)

    it("gives one answer at the root, in a scope, in a loop and in a nested loop", function()
      local function double_into_y()
        local temp = ctx:temp("f64", 8):fill(0)
        ctx:launch(kernels.axpy, 8, 8, 2, x, temp)
        y:copy(temp)
      end
      for _, run in ipairs {
        double_into_y,
        function() ctx:scope(double_into_y) end,
        function() ctx:loop(3, double_into_y) end,
        function()
          ctx:loop(2, function() ctx:loop(30, double_into_y) end)
        end,
      } do
        y:fill(0)
        run()
        assert.equal(2, y:get()[8])
      end
    end)
  end)
end)
