local support = require "spec.support.backends"
local fixtures = require "spec.support.fixtures"

local kernels, raises = fixtures.kernels, support.raises

fixtures.describe("coroutines", function(_, current)
  local ctx, x
  current(function(context)
    ctx = context
    x = ctx:scalar("f64")
  end)

  local function add(amount)
    ctx:launch(kernels.add, 1, 1, amount, x)
  end

  it("each keep their own scope while they yield inside its body", function()
    local function worker(amount, tasks)
      return coroutine.wrap(function()
        return ctx:scope(function()
          for _ = 1, tasks do
            add(amount)
            coroutine.yield()
          end
          return ctx:task_count()
        end)
      end)
    end
    local a, b = worker(1, 2), worker(10, 3)
    a()
    b()
    a()
    b()
    assert.same({ 0, false, 0 }, { ctx:depth(), ctx:has_head(), x:get() })
    assert.same({ 2, 2 }, { a(), x:get() })
    b()
    assert.same({ 3, 32 }, { b(), x:get() })
  end)

  it("can yield inside loops, branches, recordings and sections", function()
    local function pause_and_add()
      coroutine.yield()
      add(1)
    end
    local run = coroutine.wrap(function()
      ctx:loop(3, pause_and_add)
      ctx:branch(x, pause_and_add, pause_and_add)
      ctx:record(pause_and_add):launch()
      ctx:section("part", pause_and_add)
      return true
    end)
    while not run() do
      assert.equal(0, ctx:depth())
    end
    assert.equal(6, x:get())
  end)

  it("see the scope of whoever resumed them", function()
    local step = coroutine.wrap(function()
      while true do
        coroutine.wrap(add)(1)
        coroutine.yield(ctx:depth())
      end
    end)
    ctx:push()
    assert.equal(1, step())
    coroutine.wrap(function()
      ctx:scope(function() assert.equal(2, step()) end)
    end)()
    ctx:discard()
    assert.same({ 0, 1 }, { step(), x:get() })
  end)

  it("are refused where it is unclear whose scope is meant", function()
    local middle = coroutine.wrap(function()
      ctx:scope(function()
        coroutine.yield()
        add(1)
        local mine = ctx:head()
        coroutine.wrap(function()
          raises("invalid_state", "unclear", function() add(100) end)
          ctx:set_head(mine)
          add(10)
        end)()
      end)
    end)
    middle()
    ctx:scope(middle)
    assert.equal(11, x:get())
  end)

  it("lose their scopes when they end, fail or are collected", function()
    local function open_then(finish)
      local thread = coroutine.create(function()
        ctx:push()
        ctx:push()
        add(1)
        finish()
      end)
      coroutine.resume(thread)
      return thread
    end
    local threads = { open_then(error), open_then(os.clock), open_then(coroutine.yield) }
    assert.equal(1, #ctx:children(ctx:root()))
    threads[3] = nil
    fixtures.collect()
    assert.equal(0, #ctx:children(ctx:root()))
    assert.same({ 0, 2 }, { x:get(), #threads })
  end)

  it("never inherit the scope of a collected one at the same address", function()
    for _ = 1, 50 do
      coroutine.wrap(function()
        assert.equal(0, ctx:depth())
        ctx:push()
        coroutine.yield()
      end)()
      collectgarbage()
    end
  end)

  it("find the right scope among many that are suspended in scopes", function()
    local crowd = {}
    for k = 1, 500 do
      crowd[k] = coroutine.create(function()
        ctx:scope(function()
          coroutine.yield()
          assert(coroutine.resume(coroutine.create(function() coroutine.wrap(add)(k) end)))
          assert.same({ 1, 1 }, { ctx:depth(), ctx:task_count() })
        end)
      end)
      assert(coroutine.resume(crowd[k]))
    end
    ctx:scope(function()
      coroutine.wrap(function()
        ctx:scope(function() assert.equal(2, coroutine.wrap(ctx.depth)(ctx)) end)
      end)()
    end)
    assert.same({ false, 0 }, { ctx:has_head(), x:get() })
    for _, thread in ipairs(crowd) do
      assert(coroutine.resume(thread))
    end
    assert.equal(500 * 501 / 2, x:get())
  end)

  it("are told if the context was finalized while they slept", function()
    local sleeper = coroutine.wrap(function()
      ctx:scope(coroutine.yield)
    end)
    sleeper()
    ctx:finalize()
    raises("invalid_state", "finalized", sleeper)
  end)
end)
