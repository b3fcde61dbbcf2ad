local ffi = require "ffi"
local support = require "spec.support.backends"
local fixtures = require "spec.support.fixtures"

local kernels, raises = fixtures.kernels, support.raises

fixtures.describe("a host task", function(_, current)
  local ctx, x
  current(function(context)
    ctx = context
    x = ctx:from("f64", { 1, 2 })
  end)

  it("gets typed pointers, const for reads and nil for tokens", function()
    local out, seen = ctx:data("i32", 1), nil
    ctx:launch(kernels.add, 2, 2, 10, x)
    ctx:host_launch(function(source, token, target)
      seen = { ffi.istype("const double *", source), token == nil, tostring(target):match("<.*>") }
      seen[4] = pcall(function() source[0] = 0 end)
      target[0] = source[0] + source[1]
    end, x:read(), ctx:token(), out:write())
    assert.same({ 23 }, out:get())
    assert.same({ true, true, "<int *>", false }, seen)
  end)

  it("runs when its thread polls", function()
    local ran = false
    ctx:host_launch(function() ran = true end, x)
    repeat until ctx:poll()
    assert.is_true(ran)
  end)

  it("runs at every launch and pass", function()
    local seen = {}
    local graph = ctx:record(function()
      ctx:loop(2, function()
        ctx:launch(kernels.add, 2, 2, 1, x)
        ctx:host_launch(function(p)
          seen[#seen + 1] = p[0]
          p[0] = p[0] * 10
        end, x)
      end)
    end)
    graph:launch()
    graph:launch()
    raises("unsupported", nil, function() graph:graph() end)
    graph:reset()
    ctx:sync()
    assert.same({ 2, 21, 211, 2111 }, seen)
  end)

  it("alternates with 10,000 kernels, whether or not the JIT is on", function()
    finally(function() jit.on() end)
    for _, switch in ipairs { jit.on, jit.off } do
      switch()
      x:fill(0)
      for i = 1, 10000 do
        ctx:launch(kernels.add, 2, 2, 1, x)
        ctx:host_launch(function(p) p[1] = p[1] + (p[0] == i and 1 or 0) end, x)
      end
      assert.same({ 10000, 20000 }, x:get())
    end
  end)

  it("reports its error at the next wait, once", function()
    ctx:host_launch(function() error("no luck") end, x)
    raises("task_failed", "no luck", function() ctx:sync() end)
    ctx:sync()
    ctx:host_launch(function() error {} end, x)
    raises("task_failed", "table", function() ctx:sync() end)
  end)

  it("can neither yield nor call the runtime", function()
    local bodies = { coroutine.yield, function() ctx:finalize() end, function() x:get() end }
    for _, body in ipairs(bodies) do
      raises("task_failed", nil, coroutine.wrap(function()
        ctx:host_launch(body)
        ctx:sync()
      end))
    end
    assert.same({ 1, 2 }, x:get())
  end)

  it("lets go of its function after its last run", function()
    local alive = setmetatable({}, { __mode = "k" })
    local function submit()
      local function body() return alive end
      alive[body] = true
      ctx:host_launch(body, x)
    end
    submit()
    ctx:scope(submit)
    ctx:record(submit):launch()
    ctx:push()
    submit()
    ctx:discard()
    for _ = 1, 2 do
      fixtures.collect()
      ctx:sync()
    end
    fixtures.collect()
    assert.is_nil(next(alive))
  end)
end)

fixtures.describe("a library task", function(device, current)
  local ctx, x
  current(function(context)
    ctx = context
    x = ctx:zeros("i32", 4)
  end)

  --- Stands for a library: sets `count` words on the task's stream.
  local function set_words(stream, pointer, value, count)
    if device == "cuda" then
      local cuda = require "spec.support.cuda"
      return cuda.call("cuMemsetD32Async", pointer, value, count, stream)
    end
    assert.is_nil(stream)
    for i = 0, count - 1 do
      ffi.cast("int *", pointer)[i] = value
    end
  end

  it("runs its body during run, between the tasks around it", function()
    local calls = 0
    x:fill(1)
    ctx:task(x:rw()):named("set"):on(ctx:current_place()):run(function(stream, p)
      calls = calls + 1
      set_words(stream, p, 7, 3)
    end)
    assert.equal(1, calls)
    x:slice(0, 1):fill(9)
    assert.same({ 9, 7, 7, 1 }, x:get())
  end)

  it("merges the accesses that are added to it", function()
    ctx:task(x:read()):add_deps(x:write()):run(function(stream, first, second)
      assert.is_true(first == second)
      set_words(stream, second, 5, 2)
    end)
    assert.same({ 5, 5, 0, 0 }, x:get())
  end)

  it("is part of a graph, with its scratch memory", function()
    local graph = ctx:record(function()
      ctx:task(x):scratch(64):run(function(stream, p, scratch)
        set_words(stream, scratch, 1, 16)
        set_words(stream, p, 3, 4)
      end)
    end)
    for _ = 1, 2 do
      assert.same({ 0, 0, 0, 0 }, x:fill(0):get())
      graph:launch()
      assert.same({ 3, 3, 3, 3 }, x:get())
    end
  end)

  it("runs though handles are collected inside its body", function()
    local doomed = { ctx:zeros("f64", 1024), ctx:record(function() x:fill(1) end) }
    doomed[2]:launch()
    doomed[3] = require("moonflow").context({ device = device }):scalar("i32")
    ctx:scope(function()
      ctx:task(x):run(function(stream, p)
        doomed[1], doomed[2], doomed[3] = nil, nil, nil
        fixtures.collect()
        set_words(stream, p, 4, 2)
      end)
    end)
    assert.same({ 4, 4, 1, 1 }, x:get())
  end)

  it("lets its body's error through, and runs only once", function()
    assert.error_matches(function()
      ctx:task(x):run(function() error("broken") end)
    end, "broken")
    raises("invalid_state", "body of a task", function()
      ctx:task(x):run(function() x:fill(1) end)
    end)
    local task = ctx:task(x)
    task:run(function() end)
    raises("invalid_state", "already", function() task:run(print) end)
    assert.same({ 0, 0, 0, 0 }, x:get())
  end)
end)
