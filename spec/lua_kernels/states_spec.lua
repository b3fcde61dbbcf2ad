-- Several Lua states on one context, and restricted ones.
local states = require "spec.support.states"
local support = require "spec.support.backends"

local C, run, new_state, pass = states.C, states.run, states.new, states.pass

support.describe("states that share a context", function(device)
  local first, second
  before_each(function()
    first, second = new_state(), new_state()
    run(first, ("ctx = mf.context { device = %q } x = ctx:scalar('i32', 1)"):format(device))
    pass(first, second, "context", "ctx")
    pass(first, second, "data", "x")
  end)
  after_each(function()
    C.lua_close(first)
  end)

  it("see the same data and graphs, and have heads of their own", function()
    run(first, "graph = ctx:record(function() x:fill(5) end) ctx:push()")
    pass(first, second, "graph", "graph")
    run(second, "assert(ctx:depth() == 0) graph:launch() assert(ctx:wait(x) == 5) before = ctx")
    pass(first, second, "context", "ctx")
    run(second, "assert(rawequal(ctx, before) and graph:use_count() == 2)")
    C.lua_close(second)
  end)

  it("have their host tasks run when one closes, and its memory let go", function()
    run(second, [[
      wrapped = ctx:wrap("i32", require("ffi").new("int[1]", 4)):fill(6)
      ctx:host_launch(function(from, to) to[0] = from[0] + 1 end, wrapped:read(), x)
      graph = ctx:record(function() ctx:host_launch(print) end)
      ctx:push()
      x:fill(100)]])
    pass(second, first, "data", "wrapped")
    pass(second, first, "graph", "graph")
    C.lua_close(second)
    run(first, "ctx:sync() assert(x:get() == 7 and #ctx:children(ctx:root()) == 0)")
    support.raises("invalid_state", nil, function() run(first, "wrapped:get()") end)
    assert.error_matches(function() run(first, "graph:launch() ctx:sync()") end, "moonflow: ")
  end)

  it("keep a host task though the script has dropped every handle", function()
    run(second, [[
      graph = ctx:record(function() ctx:host_launch(function(p) p[0] = 9 end, x) end)]])
    pass(second, first, "graph", "graph")
    run(second, "ctx, x, graph = nil collectgarbage() collectgarbage()")
    run(first, "graph:launch() assert(x:get() == 9)")
    C.lua_close(second)
  end)
end)

support.describe("a restricted state", function(device)
  local state
  before_each(function()
    state = new_state()
    run(state, "require 'moonflow.npy'")
    states.restrict(state, 2 ^ 20, 100)
    run(state, ("ctx = mf.context { device = %q } x = ctx:scalar('f64')"):format(device))
  end)
  after_each(function()
    C.lua_close(state)
  end)

  local function raises(code, script)
    support.raises(code, "^script.lua:", function() run(state, script) end)
  end

  it("refuses CUDA C, raw pointers, files and abort", function()
    run(state, "array, graph = require('ffi').new('double[1]'), ctx:record(function() end)")
    for _, script in ipairs {
      "mf.kernel('')", "mf.module('')", "mf.load_module('k.cu')", "ctx:wrap('f64', array, 1)",
      "ctx:pinned('f64', 1)", "x:get(array)", "x:set(array)", "ctx:task(x)", "ctx:fence()",
      "ctx:host_launch(print, x)", "x:acquire(array)", "x:release(array)", "graph:exec()",
      "graph:graph()", "graph:stream()", "mf.place.stream(array)", "mf.place.green('cuda', 8)",
      "ctx:resources():pools(ctx:current_place()).data:next()", "ctx:load('a.npy')",
      "x:save('a.npy')", "require 'moonflow.npy'", "require 'moonflow.mtx'",
      "ctx:save('a.npz', {})", "x:to_dlpack()", "ctx:from_dlpack(array)",
      "require 'moonflow.mpi'", "require 'moonflow.boot'", "ctx:pop { policy = 'abort' }",
    } do
      raises("forbidden", script)
    end
  end)

  it("runs Lua kernels that no change to the script's libraries can reach", function()
    run(state, [[
      local function spy() error("reached") end
      package.loaded["moonflow.compiler"], package.preload["moonflow.compiler.emit"] = spy, spy
      setfenv(ctx.scope, setmetatable({}, { __index = spy }))
      table.concat, pcall, require, debug = spy, spy, spy, nil
      local x = x
      ctx:scope(function() ctx:parallel_for(1, function() x[0] = 3 end) end)
      assert(x:get() == 3)]])
  end)

  it("has checked arrays, bounded counts, and no way to forge a value from bits", function()
    run(state, [[
      for tag = 0, 31 do
        local wide = mf.bitcast("f64", -1ULL - tag * 2 ^ 47)
        local narrow = mf.bitcast("f32", 2 ^ 32 - 1 - tag * 2 ^ 18)
        assert(type(wide) == "number" and type(narrow) == "number" and narrow ~= narrow)
      end]])
    raises("out_of_bounds", "ctx:parallel_for(1, function() mf.array('u8', 2)[x[0] + 2] = 1 end) "
      .. "ctx:sync()")
    raises("forbidden", "ctx:parallel_for(ctx:scalar('i64', 2 ^ 40), function() end) ctx:sync()")
  end)

  it("caps the data of all its contexts together, and takes back what is dropped", function()
    run(state, "kept = mf.context({ device = 'cpu' }):zeros('u8', 600000)")
    raises("out_of_memory", "ctx:data('u8', 600000)")
    run(state, "kept = nil for _ = 1, 20 do ctx:zeros('u8', 600000) end")
  end)

  it("does not count what is freed in another context, even behind a task", function()
    run(state, [[
      collectgarbage("stop")
      local other = mf.context { device = "cpu" }
      other:zeros("u8", 600000):free()
      ctx:data("u8", 600000):free()
      local held = other:zeros("u8", 600000)
      for _ = 1, 500 do held:fill(1) end
      held:free()
      ctx:scope(function() ctx:temp("u8", 600000) end)
      held = other:data("u8", 600000)
      other:scope(function()
        other:host_launch(function() end, other:token())
        held:fill(1)
      end)
      held:free()
      ctx:data("u8", 600000)]])
  end)

  it("counts data that only a graph or a view still holds", function()
    run(state, "kept = ctx:record(function() ctx:zeros('u8', 600000):free() end)")
    raises("out_of_memory", "ctx:data('u8', 600000)")
    run(state, "kept:reset() kept = ctx:data('u8', 600000):slice(0, 1)")
    raises("out_of_memory", "ctx:scope(function() ctx:temp('u8', 600000) end)")
  end)

  it("caps the passes of loops, nested ones together", function()
    run(state, [[
      function nothing() end
      assert(ctx:loop_until(nothing, x):get() == 100)
      assert(ctx:loop_until(function() ctx:loop(20, nothing) end, x):get() == 5)
      graph = ctx:record(function() ctx:loop(20, nothing) end)]])
    raises("forbidden", "ctx:loop(101, nothing)")
    raises("forbidden", "ctx:loop(6, function() graph:launch() end)")
    raises("forbidden", "ctx:loop_until(function() ctx:loop_until(nothing, x) end, x)")
    run(state, "assert(ctx:depth() == 0)")
  end)

  it("caps the passes of the loops inside a kernel, nested ones together", function()
    run(state, [[
      function spin(outer, inner)
        local x = x
        ctx:parallel_for(1, function() for _ = 1, outer do for k = 1, inner do x[0] = k end end end)
        ctx:sync()
      end
      spin(100, 0)]])
    raises("forbidden", "spin(101, 0)")
    raises("forbidden", "spin(10, 10)")
    raises("forbidden", "ctx:parallel_for(4, function() while true do end end) ctx:sync()")
  end)
end)
