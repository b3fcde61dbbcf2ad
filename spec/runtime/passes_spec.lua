local ffi = require "ffi"
local support = require "spec.support.backends"
local dot = require "spec.support.dot"
local fixtures = require "spec.support.fixtures"
local programs = require "spec.support.programs"
local mf = require "moonflow"

ffi.cdef "int usleep(unsigned microseconds);"

local kernels = fixtures.kernels
local N = 3000
local COUNTERS = { "automatic_graphs", "fused_tasks", "overlapped_edges", "unrolled_loops",
  "fused_loops" }

local function grow(i, y, x)
  y[i] = y[i] * 1.0009765625 + x[i] / 3
end

local function grow_by_next(i, y, x)
  y[i] = y[i] * 1.0009765625 + x[(i + 1) % #x] / 3
end

local function third(i, y, x)
  y[i] = x[i] / 3
end

local function square(i, x)
  return x[i] * x[i]
end

--- Values whose sums round differently in every order.
local function uneven(ctx, count)
  local values = ffi.new("double[?]", count)
  for i = 0, count - 1 do
    values[i] = 1 / (1 + i % 997) + i % 13
  end
  return ctx:data("f64", count):set(values)
end

local function bits_of(data)
  local values = ffi.new("double[?]", #data)
  data:get(values)
  return ffi.string(values, ffi.sizeof(values))
end

support.describe("The passes", function(device)
  --- Calls `body(ctx, x, y, z)` with the passes on and off, and asserts that the three data end
  --- with the same bits. Gives the stats of each run, with what the body returned as `result`.
  local function both_ways(body, count)
    local stats, bits = {}, {}
    for k, optimize in ipairs { true, false } do
      local ctx = mf.context { device = device, optimize = optimize }
      local x, y, z = uneven(ctx, count or N), uneven(ctx, count or N), uneven(ctx, count or N)
      local result = body(ctx, x, y, z)
      bits[k] = bits_of(x) .. bits_of(y) .. bits_of(z)
      stats[k] = ctx:stats()
      stats[k].result = result
      ctx:finalize()
    end
    assert.is_true(bits[1] == bits[2], "the passes changed the result")
    for _, name in ipairs(COUNTERS) do
      assert.equal(0, stats[2][name], name)
    end
    return stats[1], stats[2]
  end

  --- The same for a graph that is launched twice; each `result` is its picture.
  local function recorded(body, count)
    return both_ways(function(ctx, ...)
      local data = { ... }
      local graph = ctx:record(function()
        body(ctx, unpack(data))
      end)
      graph:launch()
      graph:launch()
      return dot.parse(graph:dot())
    end, count)
  end

  describe("automatic graphs", function()
    local function three_steps(ctx, x, y, turn)
      ctx:launch(kernels.add, #x, #x, turn, x)
      ctx:launch(kernels.axpy, #x, #x, 0.25, x, y)
      ctx:launch(kernels.scale, #x, #x, 0.5, y)
    end

    --- Repeats `body` until the runtime has replayed it a few times.
    local function warm_up(ctx, body)
      for _ = 1, 2000 do
        body()
        ctx:sync()
        if ctx:stats().automatic_graphs >= 3 then
          return
        end
      end
      error("no automatic graph started")
    end

    it("start in a plain loop, whose numbers may change", function()
      local on, off = both_ways(function(ctx, x, y)
        for turn = 1, 2000 do
          three_steps(ctx, x, y, turn)
        end
      end)
      assert.is_true(on.automatic_graphs > 0)
      assert.equal(off.kernel_launches, on.kernel_launches)
      assert.equal(0, off.graph_launches)
    end)

    it("start in a loop that swaps its buffers and reads a value at every turn", function()
      local on, off = both_ways(function(ctx, x, y)
        local seen = {}
        for turn = 1, 100 do
          three_steps(ctx, x, y, turn)
          seen[turn] = y:slice(0, 1):get()[1]
          x, y = y, x
        end
        return seen
      end)
      assert.is_true(on.automatic_graphs > 0)
      assert.same(off.result, on.result)
    end)

    it("leave alone a sequence that never repeats, and a launch that is waited for", function()
      local on = both_ways(function(ctx, x, y)
        for first = 0, 499 do
          ctx:launch(kernels.add, 1, 1, 1, x:slice(first, 1))
        end
        for _ = 1, 100 do
          ctx:launch(kernels.add, N, N, 1, y)
          ctx:sync()
        end
      end)
      assert.equal(0, on.graph_launches + on.instantiations)
    end)

    it("start in a loop that follows a long random sequence of the same tasks", function()
      local on = both_ways(function(ctx, x, y)
        local state = 1
        for _ = 1, 5000 do
          state = state * 48271 % 2147483647
          ctx:launch(state % 2 == 0 and kernels.add or kernels.scale, #x, #x, 0.5, x)
        end
        ctx:sync()
        local before = ctx:stats().automatic_graphs
        for turn = 1, 2000 do
          three_steps(ctx, x, y, turn)
        end
        return ctx:stats().automatic_graphs - before
      end)
      assert.is_true(on.result > 0)
    end)

    it("hand their work to the device though the script never calls again", function()
      local ctx = mf.context { device = device }
      local x, y, flag = uneven(ctx, N), uneven(ctx, N), fixtures.flags(ctx, 1)()
      local function signal(value)
        three_steps(ctx, x, y, 1)
        ctx:launch(kernels.slow_write, fixtures.ONE, flag, value)
      end
      warm_up(ctx, function()
        signal(0)
      end)
      for value = 1, 3 do
        signal(value)
        local deadline = os.time() + 60
        while flag[0] ~= value and os.time() < deadline do
          ffi.C.usleep(1000)
        end
        assert.equal(value, flag[0])
        -- Long enough for the thread that hands work over to go to sleep.
        ffi.C.usleep(value == 2 and 300000 or 0)
      end
      ctx:finalize()
    end)

    it("hand their work over at a flush, a poll and a fence", function()
      local ctx = mf.context { device = device }
      local x, y = uneven(ctx, N), uneven(ctx, N)
      warm_up(ctx, function()
        three_steps(ctx, x, y, 1)
      end)
      for _, name in ipairs { "flush", "poll", "fence" } do
        local before = ctx:stats().kernel_launches
        three_steps(ctx, x, y, 1)
        ctx[name](ctx)
        assert.equal(before + 3, ctx:stats().kernel_launches, name)
      end
      ctx:finalize()
    end)

    it("still raise a failure on the device, once, and a wrong argument at its call", function()
      local ctx = mf.context { device = device }
      local x, y, index = uneven(ctx, N), uneven(ctx, N), ctx:scalar("i32")
      local function gather()
        three_steps(ctx, x, y, 1)
        ctx:parallel_for(N, function(i)
          y[i] = x[index[0]]
        end)
      end
      warm_up(ctx, gather)
      index:set(N)
      gather()
      support.raises("invalid_value", "argument", function()
        ctx:launch(kernels.add, N, N, 1, index)
      end)
      support.raises("out_of_bounds", "passes_spec.lua", function()
        ctx:sync()
      end)
      ctx:sync()
      ctx:finalize()
    end)
  end)

  describe("fusion", function()
    local function assert_kernels(count, stats)
      assert.equal(count, #stats.result.nodes)
    end

    it("makes one kernel of neighbours that meet only in one element", function()
      local on, off = recorded(function(ctx, x, y, z)
        ctx:parallel_for(#x, grow, y, x)
        ctx:parallel_for(#x, grow, z, y)
        ctx:parallel_for(#x, grow, y, z)
      end, 2 ^ 20 + 77)
      assert_kernels(1, on)
      assert_kernels(3, off)
      assert.matches("fused (3)", on.result.nodes[1].label, nil, true)
      assert.is_true(on.fused_tasks >= 2)
      assert.equal(off.kernel_launches - on.fused_tasks, on.kernel_launches)
    end)

    it("makes several of a chain whose loops a compiler would unroll", function()
      local on = recorded(function(ctx, x)
        for _ = 1, 8 do
          ctx:parallel_for(#x, function(i)
            for _ = 1, 100 do x[i] = (x[i] % 1) ^ 0.3 end
          end)
        end
      end)
      assert_kernels(4, on)
    end)

    it("joins a reduction and a one-thread step to their producer, with the same bits", function()
      assert_kernels(1, recorded(function(ctx, x, y, z)
        local total = z:slice(0, 1)
        ctx:parallel_for(#x, grow, y, x)
        ctx:reduce(total:reshape(), "sum", #x, square, y)
        ctx:parallel_for(1, third, z:slice(1, 1), total)
      end, 300007))
    end)

    it("joins a loop's condition to its body", function()
      local on = recorded(function(ctx, x, y)
        ctx:loop_until(function()
          ctx:launch(kernels.add, N, N, 1, x)
          ctx:parallel_for(N, grow, y, x)
        end, function()
          return y[0] > 50
        end, { max = 100 })
      end)
      assert.equal(1, #dot.find(on.result, "fused (3)"))
    end)

    it("sees through views that name the same elements", function()
      assert_kernels(1, recorded(function(ctx, x, y, z)
        ctx:parallel_for(100, grow, y:slice(50, 100), x)
        ctx:parallel_for(100, grow, z, y:slice(20, 500):slice(30, 100))
      end))
    end)

    local APART = {
      ["reads a neighbour's element"] = function(ctx, _, y, z)
        ctx:parallel_for(N - 1, grow_by_next, z, y)
      end,
      ["reads a shifted view of what the first wrote"] = function(ctx, _, y, z)
        ctx:parallel_for(N - 1, grow, z, y:slice(1, N - 1))
      end,
      ["writes a shifted view of what the first read"] = function(ctx, x, _, z)
        ctx:parallel_for(N - 1, grow, x:slice(1, N - 1), z)
      end,
      ["has another range"] = function(ctx, _, y, z)
        ctx:parallel_for(N - 2, grow, z, y)
      end,
      ["is CUDA C"] = function(ctx, _, y, z)
        ctx:launch(kernels.axpy, N - 1, N - 1, 2, y, z)
      end,
    }
    for what, second in pairs(APART) do
      it("keeps apart a kernel that " .. what, function()
        assert_kernels(2, recorded(function(ctx, x, y, z)
          ctx:parallel_for(N - 1, grow, y, x)
          second(ctx, x, y, z)
        end))
      end)
    end

    it("keeps apart tiles that start alike and have different strides", function()
      assert_kernels(2, recorded(function(ctx, x, y)
        local function add(i, j, a, b)
          a[i][j] = a[i][j] + b[i][j]
        end
        ctx:parallel_for({ 30, 30 }, add, y:reshape(30, 100), x:reshape(30, 100))
        ctx:parallel_for({ 30, 30 }, add, x:reshape(30, 100), y:reshape(60, 50))
      end))
    end)

    it("keeps a reduction apart from a kernel that reads its result", function()
      assert_kernels(2, recorded(function(ctx, x, y)
        local total = ctx:temp("f64")
        ctx:reduce(total, "sum", N, square, x)
        ctx:parallel_for(N, function(i)
          y[i] = y[i] / total[0]
        end)
      end))
    end)

    it("gives no memory to a temp that lives inside one kernel", function()
      local count = 2 ^ 18
      local on, off = both_ways(function(ctx, x, y)
        local graph = ctx:record(function()
          local between = ctx:temp("f64", count)
          ctx:parallel_for(count, third, between, x)
          ctx:parallel_for(count, grow, y, between)
        end)
        graph:exec()
        graph:launch()
      end, count)
      assert.is_true(on.bytes_peak < 3.5 * 8 * count)
      assert.is_true(off.bytes_peak >= 4 * 8 * count)
    end)

    it("keeps the memory of a temp that carries values from pass to pass", function()
      recorded(function(ctx, x, y)
        local carried = ctx:temp("f64", N)
        ctx:launch(kernels.assign, N, N, x, carried)
        ctx:loop(40, function(pass)
          ctx:launch(kernels.add_counter, fixtures.ONE, pass, x)
          ctx:parallel_for(N, grow, carried, x)
          ctx:parallel_for(N, grow, y, carried)
        end)
      end)
    end)

    --- Runs a script with an empty disk cache, which fills with an entry for each compile. The
    --- script calls `mark()` wherever it wants to know their number; gives the increases.
    local function compiles_in(text)
      local folder = programs.new_folder()
      local cache = "XDG_CACHE_HOME=" .. folder
      local output = programs.succeed { device = device, cache, "luajit", "-e", [[
        local ctx = require("moonflow").context()
        local x, y = ctx:zeros("f64", 100), ctx:zeros("f64", 100)
        local function step(i, a, b) a[i] = a[i] + b[i] + 1 end
        local function mark()
          ctx:sync()
          local entries = 0
          for name in require("lfs").dir(os.getenv("XDG_CACHE_HOME") .. "/moonflow") do
            entries = entries + (name:find("^%.") and 0 or 1)
          end
          print(entries)
        end
        ctx:parallel_for(100, step, x, y)
        mark()
      ]] .. text }
      programs.remove(folder)
      local increases, previous = {}, nil
      for entries in output:gmatch("%d+") do
        increases[#increases + 1], previous = previous and entries - previous, entries
      end
      return increases
    end

    it("compiles nothing for a sequence until it comes again", function()
      assert.same({ 0, 1, 0 }, compiles_in [[
        for _ = 1, 3 do
          ctx:scope(function()
            ctx:parallel_for(100, step, x, y)
            ctx:parallel_for(100, step, y, x)
          end)
          mark()
        end]])
    end)

    it("compiles a few kernels for a chain of thousands", function()
      local increases = compiles_in [[
        local graph = ctx:record(function()
          for _ = 1, 5001 do ctx:parallel_for(100, step, x, y) end
        end)
        graph:launch()
        graph:launch()
        mark()
        assert(x:get()[1] == 10003 and ctx:stats().fused_tasks > 4500)]]
      assert.is_true(increases[1] <= 3)
    end)
  end)

  describe("unrolling", function()
    it("turns a short fixed loop into copies of its body", function()
      local on, off = recorded(function(ctx, x)
        ctx:loop(4, function(pass)
          ctx:launch(kernels.add_counter, fixtures.ONE, pass, x)
        end)
      end)
      assert.equal(1, on.unrolled_loops)
      assert.same({ 4, 0 }, { #dot.find(on.result, "add_counter"), #on.result.clusters })
      assert.same({ 1, 1 }, { #dot.find(off.result, "add_counter"), #off.result.clusters })
    end)

    it("keeps the number of passes of a long loop", function()
      for _, passes in ipairs { 33, 64, 1001 } do
        local on = both_ways(function(ctx, x)
          return ctx:loop(passes, function()
            ctx:launch(kernels.add, N, N, 1, x)
          end):get()
        end)
        assert.same({ 1, passes }, { on.unrolled_loops, on.result })
      end
    end)

    it("stops a loop with a condition at the very pass, and at its max", function()
      local on = both_ways(function(ctx, x, y)
        local left, done, large = ctx:scalar("i32"), {}, ctx:data("u8", 2 ^ 23)
        local function body()
          large:fill(0) -- so that the loop is not one kernel
          ctx:parallel_for(N, grow, y, x)
          ctx:parallel_for(1, function()
            left[0] = left[0] - 1
          end)
        end
        for passes = 0, 20 do
          left:set(passes)
          done[passes] = ctx:loop_while(left, body, { max = 18 }):get()
        end
        return done
      end)
      assert.same({ 21, 0 }, { on.unrolled_loops, on.fused_loops })
      for passes = 0, 20 do
        assert.equal(math.min(passes, 18), on.result[passes])
      end
    end)

    it("leaves alone a loop whose body moves its counter", function()
      local on = both_ways(function(ctx, x)
        return ctx:loop(6, function(pass)
          ctx:launch(kernels.add, N, N, 1, x)
          ctx:parallel_for(1, function()
            pass[0] = pass[0] + 1
          end)
        end):get()
      end)
      assert.same({ 0, 6 }, { on.unrolled_loops, on.result })
    end)
  end)

  describe("overlapped edges", function()
    local function dashed_edges(stats)
      local count = 0
      for _, edge in ipairs(stats.result.edges) do
        count = count + (edge.dashed and 1 or 0)
      end
      return count
    end

    it("join generated kernels from compute capability 9.0 on, and never CUDA C", function()
      local on, off = recorded(function(ctx, x, y)
        for _ = 1, 5 do
          ctx:parallel_for(#x, grow_by_next, y, x)
          x, y = y, x
        end
        ctx:launch(kernels.axpy, #x, #x, 2, x, y)
        ctx:parallel_for(#x, grow_by_next, x, y)
      end, 2 ^ 19)
      local expected = device == "cuda" and mf.devices()[1].capability >= 90 and 4 or 0
      assert.same({ expected, 2 * expected }, { dashed_edges(on), on.overlapped_edges })
      assert.equal(0, dashed_edges(off))
    end)
  end)
end)
