local support = require "spec.support.backends"
local dot = require "spec.support.dot"
local fixtures = require "spec.support.fixtures"
local programs = require "spec.support.programs"
local mf = require "moonflow"

local kernels, ONE, raises = fixtures.kernels, fixtures.ONE, support.raises

fixtures.describe("control flow", function(_, current)
  local ctx, x
  current(function(context)
    ctx = context
    x = ctx:scalar("f64")
  end)

  local function bump()
    ctx:launch(kernels.add, 1, 1, 1, x)
  end

  it("runs a branch alone inside another, and beside its neighbours at the top", function()
    local flag, cells = ctx:scalar("i32", 1), ctx:zeros("f64", 3)
    local function add(name, index)
      ctx:launch(kernels.add, { threads = 1, name = name }, 1, 1, cells:slice(index, 1))
    end
    local function neighbours()
      add("before", 0)
      ctx:branch(flag, function() add("inside", 1) end)
      add("after", 2)
    end
    local function order_in(body)
      local picture = dot.parse(ctx:record(body):dot())
      local function reaches(from, to)
        return dot.reaches(dot.find(picture, from)[1], dot.find(picture, to)[1])
      end
      return { reaches("before", "inside"), reaches("before", "after") }
    end
    assert.same({ false, false }, order_in(neighbours))
    assert.same({ true, true }, order_in(function() ctx:branch(flag, neighbours) end))
  end)

  it("stops at the right pass wherever that falls in an unrolled loop", function()
    local values, limit, passes = ctx:data("f64", 3000), ctx:scalar("f64"), nil
    local total = ctx:scalar("f64")
    local graph = ctx:record(function()
      values:fill(0)
      total:fill(0)
      passes = ctx:loop_while(function() return total[0] < limit[0] end, function()
        ctx:parallel_for(#values, function(i) values[i] = values[i] + 1 end)
        ctx:reduce(total, "max", #values, function(i) return values[i] end)
      end, { max = 19 })
    end)
    for wanted = 0, 21 do
      limit:set(wanted)
      graph:launch()
      local done = math.min(wanted, 19)
      assert.same({ done, done, done }, { passes:get(), total:get(), values:get()[3000] })
    end
    assert.equal(1, ctx:stats().unrolled_loops)
  end)

  it("records a loop's body once, and counts its passes from 0", function()
    for _, passes in ipairs { 0, 1, 4, 100 } do
      local calls = 0
      x:set(0)
      local done = ctx:loop(passes, function(counter)
        calls = calls + 1
        ctx:launch(kernels.add_counter, ONE, counter, x)
      end)
      assert.same({ 1, "i64", passes }, { calls, done.type, done:get() })
      assert.equal(passes * (passes - 1) / 2, x:get())
    end
  end)

  it("makes 24 passes of a loop of 4 in a loop of 3 that is launched twice", function()
    local graph = ctx:record(function()
      ctx:loop(3, function() ctx:loop(4, bump) end)
    end)
    graph:launch()
    graph:launch()
    assert.equal(24, x:get())
  end)

  it("tests a scalar before each pass of loop_while", function()
    local going = ctx:scalar("i32", 1)
    local function body()
      bump()
      ctx:launch(kernels.below, ONE, x, 5, going)
    end
    assert.equal(2, ctx:loop_while(going, body, { max = 2 }):get())
    assert.equal(3, ctx:loop_while(going, body):get())
    assert.equal(0, ctx:loop_while(going, body):get())
    assert.equal(5, x:get())
  end)

  it("tests a scalar after each pass of loop_until", function()
    assert.equal(1, ctx:loop_until(bump, x):get())
    assert.equal(7, ctx:loop_until(bump, ctx:scalar("u8"), { max = 7 }):get())
    assert.equal(8, x:get())
  end)

  it("takes functions as conditions, within one graph launch", function()
    local x = x -- luacheck: ignore 431
    ctx:sync()
    local before = ctx:stats().graph_launches
    assert.equal(5, ctx:loop_while(function() return x[0] < 5 end, bump):get())
    assert.equal(before + 1, ctx:stats().graph_launches)
    assert.equal(0, ctx:loop_while(function() return x[0] < 5 end, bump):get())
    assert.equal(4, ctx:loop_until(bump, function() return x[0] >= 9 end):get())
    ctx:branch(function() return x[0] == 9 end, bump)
    assert.equal(10, x:get())
  end)

  it("chooses a branch's arm at each launch", function()
    local choice = ctx:scalar("f32")
    local graph = ctx:record(function()
      ctx:branch(choice, bump, function() ctx:launch(kernels.add, 1, 1, 100, x) end)
      ctx:branch(choice, bump)
    end)
    for _, value in ipairs { 0.5, 0, -1 } do
      choice:set(value)
      graph:launch()
    end
    assert.equal(104, x:get())
  end)

  it("nests loops, branches, scopes and graphs", function()
    local graph, small = ctx:record(bump), ctx:scalar("i32")
    ctx:loop(20, function()
      ctx:launch(kernels.below, ONE, x, 30, small)
      ctx:branch(small, function()
        ctx:scope(function()
          ctx:loop(10, function() graph:launch() end)
        end)
      end, bump)
    end)
    assert.equal(47, x:get())
  end)

  it("leaves nothing behind if a body raises", function()
    local function broken()
      bump()
      error("broken")
    end
    for _, run in ipairs {
      function() ctx:loop(2, broken) end,
      function() ctx:loop_until(broken, x) end,
      function() ctx:loop_while(function() return true end, broken) end,
      function() ctx:branch(x, broken, bump) end,
      function() ctx:branch(x, bump, broken) end,
    } do
      assert.error_matches(run, "broken")
      assert.same({}, ctx:children(ctx:root()))
    end
    assert.equal(0, x:get())
  end)

  it("refuses wrong counts, conditions and options", function()
    raises("invalid_value", "passes", function() ctx:loop(-1, bump) end)
    raises("invalid_value", "condition", function() ctx:loop_while(true, bump) end)
    raises("invalid_value", nil, function() ctx:branch(ctx:zeros("i32", 2), bump) end)
    raises("invalid_value", "unknown option 'most'", function()
      ctx:loop_until(bump, x, { most = 1 })
    end)
    assert.same({ 0, 0 }, { ctx:depth(), x:get() })
  end)
end)

-- In processes of their own, since a driver that fails them takes the whole GPU context along.
support.describe("loops whose bodies have independent kernels", function(device)
  it("run side by side, in one graph and in several", function()
    local output = programs.succeed { device = device, "luajit", "-e", [[
      local mf = require "moonflow"
      local add = mf.kernel "__global__ void add(double *x) { *x += 1; }"
      for _, optimize in ipairs { false, true } do
        local ctx = mf.context { optimize = optimize }
        local going, totals, spares, graphs = ctx:scalar("i32", 1), {}, {}, {}
        local function loop(k)
          local x = totals[k]
          local bodies = {
            function() ctx:launch(add, 1, x) end,
            function() ctx:parallel_for(1, function() x[0] = x[0] + 1 end) end,
            function() end,
            function()
              ctx:launch(add, 1, spares[k])
              ctx:launch(add, 1, spares[k])
              ctx:launch(add, 1, x)
            end,
          }
          ctx:loop_while(going, bodies[k > 6 and 4 or k % 3 + 1], { max = 50 })
        end
        for k = 1, 9 do
          totals[k], spares[k] = ctx:scalar("f64"), ctx:scalar("f64")
          graphs[k] = ctx:record(function() loop(k) end)
        end
        graphs[10] = ctx:record(function() for k = 1, 9 do loop(k) end end)
        for _, graph in ipairs(graphs) do
          graph:launch()
        end
        for turn = 1, 1000 do
          graphs[turn > 900 and 10 or turn % 9 + 1]:launch()
        end
        for k = 1, 9 do
          io.write(totals[k]:get() / 50, " ")
        end
      end]] }
    assert.equal(("202 0 202 202 0 202 202 202 202 "):rep(2), output)
  end)

  it("finish when they lie in a loop, and a kernel there waits for them all", function()
    local output = programs.succeed { device = device, "timeout", "60", "luajit", "-e", [[
      local mf = require "moonflow"
      local add = mf.kernel "__global__ void add(double *x) { *x += 1; }"
      local ctx = mf.context { optimize = false }
      local x = ctx:zeros("f64", 3)
      local graph = ctx:record(function()
        ctx:loop(4, function()
          ctx:launch(add, 1, x:slice(0, 1))
          for k = 1, 2 do
            ctx:loop(2, function()
              ctx:launch(add, 1, x:slice(k, 1))
              ctx:launch(add, 1, x:slice(k, 1))
            end)
          end
          ctx:launch(add, 1, x)
        end)
      end)
      for _ = 1, 20 do
        graph:launch()
      end
      print(unpack(x:get()))]] }
    assert.equal("160\t320\t320\n", output)
  end)
end)

support.describe("under host_loops", function(device)
  local ctx, x

  local function bump()
    ctx:parallel_for(1, function() x[0] = x[0] + 1 end)
  end

  --- Launches the body's graph, and gives what it added to x and whether it is one CUDA graph.
  local function run(body)
    x:set(0)
    local graph = ctx:record(body)
    graph:launch()
    return { x:get(), (pcall(graph.graph, graph)) }
  end

  before_each(function()
    ctx = mf.context { device = device, host_loops = true }
    x = ctx:scalar("f64")
  end)

  after_each(function()
    ctx:finalize()
  end)

  it("no kind of loop stays on the device", function()
    local function below_ten()
      return x[0] < 10
    end
    assert.same({ 100, false }, run(function() ctx:loop(100, bump) end))
    assert.same({ 10, false }, run(function() ctx:loop_while(below_ten, bump) end))
    assert.same({ 7, false }, run(function() ctx:loop_while(below_ten, bump, { max = 7 }) end))
    assert.same({ 1, false }, run(function() ctx:loop_until(bump, below_ten) end))
    assert.same({ 80, false }, run(function()
      ctx:branch(below_ten, function()
        ctx:loop(2, function() ctx:loop(40, bump) end)
      end)
    end))
  end)

  it("branches and short fixed loops stay in one graph", function()
    assert.same({ 4, true }, run(function()
      ctx:loop(3, bump)
      ctx:branch(x, bump)
    end))
  end)

  it("a variable does for the option", function()
    local output = programs.succeed { device = device, "MOONFLOW_HOST_LOOPS=1", "luajit", "-e", [[
      local ctx = require("moonflow").context()
      local x = ctx:scalar("f64")
      local graph = ctx:record(function() ctx:loop(100, function() x:fill(1) end) end)
      print(pcall(graph.graph, graph))]] }
    assert.matches("^false.*loops that the host drives", output)
  end)
end)
