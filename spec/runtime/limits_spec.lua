-- The caps of mf_lua_limits on tasks, contexts, compiles and copies, and matmul under them.
local states = require "spec.support.states"
local support = require "spec.support.backends"

local TASKS, CONTEXTS, COMPILES, COPY_BYTES = 200, 2, 1000, 2 ^ 16

support.describe("a restricted state", function(device)
  local host, state

  local function run(script)
    states.run(state, script)
  end

  local function refused(code, pattern, script)
    support.raises(code, pattern, function() run(script) end)
  end

  before_each(function()
    host, state = states.new(), states.new()
    states.run(host, ("ctx = mf.context { device = %q } lent = ctx:zeros('u8', 2 ^ 17) ctx:sync()")
      :format(device))
    states.restrict(state, 2 ^ 24, 100, TASKS, CONTEXTS, COMPILES, COPY_BYTES)
    states.pass(host, state, "context", "ctx")
    states.pass(host, state, "data", "lent")
    run [[
      x = ctx:zeros("u8", 2 ^ 15)
      function fills(count)
        return function() for k = 1, count do x:fill(k % 100) end end
      end]]
  end)
  after_each(function()
    if state then
      states.C.lua_close(state)
    end
    states.C.lua_close(host)
  end)

  describe("with a cap on tasks", function()
    for what, script in pairs {
      ["a scope"] = "ctx:scope(fills(201))",
      ["a loop"] = "ctx:loop(2, fills(201))",
      ["graphs together"] = "kept = {} for k = 1, 3 do kept[k] = ctx:record(fills(70)) end",
      ["a graph that doubles"] = [[
        local graph = ctx:record(fills(1))
        for _ = 1, 30 do graph = ctx:record(function() graph:launch() graph:launch() end) end]],
      ["host tasks"] = [[
        local token = ctx:token()
        ctx:scope(function() for _ = 1, 201 do ctx:host_launch(type, token) end end)]],
      ["empty temps"] = "ctx:scope(function() for _ = 1, 201 do ctx:temp('u8', 0) end end)",
      ["names"] = "local y = x for k = 1, 300 do y:named('name' .. k) end",
      ["a long name"] = "x:named(('x'):rep(2 ^ 20))",
    } do
      it("cannot pass it by " .. what, function()
        refused("out_of_memory", "the host allows 200 recorded tasks", script)
      end)
    end

    it("gets back the tasks of closed scopes and of dropped graphs", function()
      run [[
        for _ = 1, 5 do ctx:scope(fills(200)) end
        for _ = 1, 5 do ctx:record(fills(150)):launch() end
        fills(1001)()
        assert(x:get()[1] == 1)]]
    end)

    it("cannot hold tokens or empty data without end", function()
      for _, new in ipairs { "ctx:token()", "ctx:data('u8', 0)" } do
        refused("out_of_memory", "the host's cap", ([[
          local rest, kept = ctx:data("u8", 2 ^ 24 - 2 ^ 16), {}
          for k = 1, 200 do kept[k] = %s end
          rest:free()]]):format(new))
      end
    end)

    it("has no trace, and no sections with very long names", function()
      refused("forbidden", "trace", "mf.context { trace = true }")
      refused("forbidden", "sections", "ctx:section(('x'):rep(2000), fills(1))")
    end)
  end)

  it("has only so many contexts open, and gets back those that end", function()
    run "first, second = mf.context { device = 'cpu' }, mf.context { device = 'cpu' }"
    refused("forbidden", "the host allows 2 contexts", "mf.context { device = 'cpu' }")
    run "first:finalize() first:finalize() third = mf.context { device = 'cpu' }"
    refused("forbidden", "contexts", "mf.context { device = 'cpu' }")
    run "second = nil for _ = 1, 5 do mf.context { device = 'cpu' } end"
  end)

  it("compiles only so many kernels, fused ones included, and can still run those", function()
    states.restrict(state, 0, 0, 0, 0, 2)
    run [[
      function one(i) x[i] = 1 end
      function more(i) x[i] = x[i] + 1 end
      ctx:parallel_for(#x, one)
      ctx:parallel_for(#x, more)]]
    refused("forbidden", "the host allows 2 compiles", "ctx:parallel_for(0, function() end)")
    refused("forbidden", "compiles", [[
      ctx:scope(function() ctx:parallel_for(#x, one) ctx:parallel_for(#x, more) end)]])
    run "ctx:parallel_for(#x, more) assert(x:get()[1] == 3)"
  end)

  it("copies only so much to other devices, be it the host's data", function()
    run [[
      function touch(data, number)
        ctx:push_affinity(mf.place.device("cpu:" .. number))
        local ok, message = pcall(data.fill, data, number)
        ctx:pop_affinity()
        assert(ok, message)
      end
      touch(x, 1)
      touch(x, 2)]]
    refused("out_of_memory", "the host allows 65536 bytes of copies", "touch(x, 3)")
    run "assert(x:get()[1] == 2) x:free() touch(ctx:data('u8', 2 ^ 16), 3)"
    refused("out_of_memory", "copies", "touch(lent, 1)")
    states.C.lua_close(state)
    state = nil
    states.run(host, "ctx:push_affinity(mf.place.device 'cpu:1') lent:fill(1) ctx:sync()")
  end)

  it("counts the values that a recorded set keeps as copies", function()
    run [[
      local values = x:get()
      function sets(count)
        return function() for _ = 1, count do x:set(values) end end
      end
      for _ = 1, 3 do ctx:scope(sets(2)) end]]
    refused("out_of_memory", "copies", "ctx:scope(sets(3))")
  end)

  it("multiplies matrices as the library does, beyond its cap on passes too", function()
    local script = [[
      results = {}
      local function counting(type, ...)
        local data = ctx:data("f64", ...)
        local flat = data:reshape(#data)
        ctx:parallel_for(#data, function(i) flat[i] = i % 7 - 2 end)
        return data:cast(type):eval()
      end
      local function product(c, ...)
        ctx:matmul(c, ...)
        results[#results + 1] = table.concat(c:cast("f64"):eval():reshape(#c):get(), " ")
      end
      product(counting("f64", 2, 3, 4), counting("f64", 2, 3, 130), counting("f64", 1, 130, 4),
        { alpha = 2, beta = -1 })
      product(ctx:data("f16", 3), counting("f16", 5, 3):transpose(), counting("f16", 5))
      product(ctx:data("f64"), counting("f64", 5), counting("f64", 5))
      local z = ctx:data(mf.complex64, 2, 2):fill(mf.complex64(1, 2))
      ctx:matmul(z, z, z)
      error(table.concat(results, ";") .. tostring(z:get()[1][1]), 0)]]
    local _, expected = pcall(states.run, host, script)
    assert.matches("^[-%d ]+;[-%d ]+;%d+", expected)
    assert.equal(expected, select(2, pcall(run, script)))
  end)
end)
