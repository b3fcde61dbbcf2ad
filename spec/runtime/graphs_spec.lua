local support = require "spec.support.backends"
local fixtures = require "spec.support.fixtures"

local kernels, raises = fixtures.kernels, support.raises

fixtures.describe("a launchable graph", function(_, current)
  local ctx, x
  current(function(context)
    ctx = context
    x = ctx:scalar("f64")
  end)

  local function bump()
    ctx:launch(kernels.add, 1, 1, 1, x)
  end

  it("runs at each launch, and is instantiated at the first", function()
    ctx:sync()
    local before = ctx:stats().instantiations
    ctx:push()
    bump()
    bump()
    local graph = ctx:pop_prologue()
    assert.same({ 0, 0, before }, { ctx:depth(), x:get(), ctx:stats().instantiations })
    for _ = 1, 5 do
      graph:launch()
    end
    assert.equal(10, x:get())
    assert.equal(before + 1, ctx:stats().instantiations)
    ctx:pop_epilogue()
    assert.is_false(graph:valid())
    raises("invalid_state", "released", function() graph:launch() end)
    raises("invalid_state", "without a graph", function() ctx:pop_epilogue() end)
  end)

  it("sees a scalar that is set between launches, with no wait", function()
    local dt = ctx:scalar("f64")
    local step = ctx:record(function() ctx:launch(kernels.axpy, 1, 1, 1, dt, x) end)
    for value = 1, 3 do
      dt:set(value)
      step:launch()
    end
    assert.equal(6, x:get())
  end)

  it("repeats the initialisation of data made inside it", function()
    local made
    local graph = ctx:record(function()
      made = ctx:from("f64", { 1, 2 })
      ctx:launch(kernels.scale, 2, 2, 3, made)
    end)
    graph:launch()
    graph:launch()
    assert.same({ 3, 6 }, made:get())
  end)

  it("lives beside others, in a cache by shape", function()
    local cache, sums = {}, {}
    for _, n in ipairs { 1, 2, 3, 2, 1, 2 } do
      if not cache[n] then
        sums[n] = ctx:zeros("f64", n)
        ctx:push()
        ctx:launch(kernels.add, n, n, n, sums[n])
        cache[n] = ctx:pop_prologue_shared()
      end
      cache[n]:launch()
    end
    assert.same({ { 2 }, { 6, 6 }, { 3, 3, 3 } }, { sums[1]:get(), sums[2]:get(), sums[3]:get() })
  end)

  it("is released by the epilogue that names it, else the latest first", function()
    local graphs = {}
    for k = 1, 3 do
      ctx:push()
      graphs[k] = ctx:pop_prologue()
    end
    local copy = graphs[1]:share()
    graphs[1]:reset()
    ctx:pop_epilogue { graph = graphs[2] }
    ctx:pop_epilogue()
    assert.same({ true, false, false }, { copy:valid(), graphs[2]:valid(), graphs[3]:valid() })
    ctx:pop_epilogue()
    assert.is_false(copy:valid())
    ctx:push()
    local shared = ctx:pop_prologue_shared()
    ctx:pop_epilogue()
    assert.is_false(shared:valid())
  end)

  it("is shared until its last handle is reset or collected", function()
    local graph = ctx:record(bump)
    local copies = { graph:share(), graph:share() }
    graph:launch()
    assert.equal(3, graph:use_count())
    graph:reset()
    graph:reset()
    assert.same({ false, 0 }, { graph:valid(), graph:use_count() })
    copies[2] = nil
    fixtures.collect()
    assert.equal(1, copies[1]:use_count())
    copies[1]:launch()
    copies[1]:reset()
    assert.equal(2, x:get())
  end)

  it("joins the scope that it is launched in", function()
    local inner = ctx:record(bump)
    local outer = ctx:record(function()
      inner:launch()
      ctx:launch(kernels.scale, 1, 1, 10, x)
      inner:launch()
    end)
    inner:reset()
    assert.equal(0, x:get())
    outer:launch()
    assert.equal(11, x:get())
  end)

  it("comes only from a top-level scope", function()
    ctx:push()
    raises("invalid_state", "top%-level", function() ctx:record(bump) end)
    ctx:push()
    bump()
    raises("invalid_state", "top%-level", function() ctx:pop_prologue() end)
    ctx:pop()
    ctx:pop()
    assert.equal(1, x:get())
  end)

  it("is not made if the body raises", function()
    assert.error_matches(function()
      ctx:record(function() error("broken") end)
    end, "broken")
    assert.equal(0, ctx:depth())
  end)

  describe("from a launchable scope", function()
    it("is closed by the first launch", function()
      local scope = ctx:launchable_scope()
      bump()
      assert.equal(1, ctx:depth())
      scope:launch()
      scope:launch()
      assert.equal(2, x:get())
      scope:release()
      scope:release()
      raises("invalid_state", "released", function() scope:launch() end)
    end)

    it("runs nothing if it is released first", function()
      local scope = ctx:launchable_scope()
      bump()
      scope:release()
      assert.same({ 0, 0 }, { ctx:depth(), x:get() })
    end)

    it("is released after its body, also on an error", function()
      local kept
      assert.error_matches(function()
        ctx:launchable_scope(function(scope)
          kept = scope
          bump()
          scope:launch()
          error("broken")
        end)
      end, "broken")
      assert.same({ 0, 1 }, { ctx:depth(), x:get() })
      raises("invalid_state", "released", function() kept:launch() end)
    end)
  end)
end)
