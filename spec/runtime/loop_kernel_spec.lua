-- A device loop as one kernel. What a GPU does is also run on the emulator, where the source shows
-- the barriers and goes to NVRTC too.
local dot = require "spec.support.dot"
local emulator = require "spec.support.emulator"
local fixtures = require "spec.support.fixtures"
local nvrtc = require "spec.support.nvrtc"
local programs = require "spec.support.programs"
local support = require "spec.support.backends"
local mf = require "moonflow"

local RANDOM_LOOPS = "spec/support/random_loops.lua"

--- Each iteration moves the values of `x` on by one place, and counts itself in `total`.
local function rotation(ctx, n)
  local x, total = ctx:data("f64", n), ctx:scalar("f64", 0)
  ctx:parallel_for(n, function(i) x[i] = i end)
  return x, total, function()
    local old = ctx:temp("f64", n):copy(x)
    ctx:parallel_for(n, function(i) x[i] = old[(i + 1) % n] end)
    ctx:reduce(total:rw(), "sum", n, function(i) return x[i] == 0 and 1 or 0 end)
  end
end

fixtures.describe("A loop as one kernel", function(device, current)
  local ctx
  current(function(context)
    ctx = context
  end)

  it("shows in the statistics, the picture and the profile", function()
    local x, total, body = rotation(ctx, 10000)
    local graph = ctx:record(function() ctx:loop(100, body) end)
    graph:launch()
    assert.equal(1, ctx:stats().fused_loops)
    local picture = dot.parse(graph:dot())
    assert.same({ 1, 0 }, { #dot.find(picture, "fused loop (3)"), #picture.clusters })
    local profile = ctx:profile(function() graph:launch() end)
    assert.same({ 1, 1 }, { #profile, profile[1].calls })
    assert.matches("^a loop as one kernel", profile[1].mapping)
    assert.same({ 200, 200, 2 }, { x:get()[1], total:get(), ctx:stats().fused_loops })
  end)

  it("is a pass, which `optimize = false` turns off, and so does `host_loops`", function()
    for _, options in ipairs { { optimize = false }, { host_loops = true } } do
      options.device = device
      local other = mf.context(options)
      local x, _, body = rotation(other, 50)
      other:loop(40, body)
      assert.same({ 40, 0 }, { x:get()[1], other:stats().fused_loops })
      other:finalize()
    end
  end)

  it("stops at the very iteration, be it none, and at its max", function()
    local x, total, body = rotation(ctx, 1000)
    local limit, iterations = ctx:scalar("f64"), nil
    local graph = ctx:record(function()
      total:fill(0)
      iterations = ctx:loop_while(function() return total[0] < limit[0] end, body, { max = 700 })
    end)
    local moved = 0
    for _, wanted in ipairs { 0, 1, 8, 9, 300, 5000 } do
      limit:set(wanted)
      graph:launch()
      moved = (moved + math.min(wanted, 700)) % 1000
      assert.same({ math.min(wanted, 700), moved }, { iterations:get(), x:get()[1] })
    end
    assert.equal(6, ctx:stats().fused_loops)
  end)

  it("runs many fused copies of an element-wise body in each iteration", function()
    local x = ctx:zeros("f64", 1000)
    local iterations = ctx:loop(1001, function()
      ctx:parallel_for(#x, function(i) x[i] = x[i] + i end)
    end)
    assert.same({ 1001, 999999 }, { iterations:get(), x:get()[1000] })
    assert.equal(1, ctx:stats().fused_loops)
    assert.is_true(ctx:stats().fused_tasks >= 31)
  end)

  it("makes no copies of a body that has a loop, or is long once unrolled", function()
    local x = ctx:data("f64", 100):fill(1)
    for _, trips in ipairs { 16, 100 } do
      local kernel = loadstring(("return function(i, x) for _ = 1, %d do "
        .. "x[i] = x[i] ^ x[i] end end"):format(trips))()
      ctx:loop(40, function() ctx:parallel_for(#x, kernel, x) end)
    end
    assert.same({ 1, 2 }, { x:get()[100], ctx:stats().fused_loops })
    assert.is_true(ctx:stats().fused_tasks < 10)
  end)

  it("leaves alone CUDA C, large ranges and long bodies", function()
    local x, total, body = rotation(ctx, 50)
    local large = ctx:zeros("u8", 2 ^ 23)
    for _, more in ipairs {
      function() ctx:launch(fixtures.kernels.add, 1, 1, 0, total) end,
      function() large:fill(1) end,
      function() for _ = 1, 30 do body() end end,
    } do
      ctx:loop(40, function()
        body()
        more()
      end)
    end
    assert.same({ 1320, 1320 % 50, 0 }, { total:get(), x:get()[1], ctx:stats().fused_loops })
  end)

  it("stands inside a loop that is left alone", function()
    local x, total, body = rotation(ctx, 9000)
    ctx:loop_while(function() return total[0] < 200 end, function()
      ctx:loop(50, body)
      ctx:launch(fixtures.kernels.add, 1, 1, 0, total)
    end, { max = 100 })
    assert.same({ 200, 1 }, { x:get()[1], ctx:stats().fused_loops })
  end)

  it("runs beside others, in one graph and in several", function()
    local all, graphs = {}, {}
    for k = 1, 3 do
      local bodies = {}
      for _, n in ipairs { 200, 3000, 60000, 60000 } do
        local x, _, body = rotation(ctx, n)
        all[#all + 1], bodies[#bodies + 1] = x, body
      end
      graphs[k] = ctx:record(function()
        for _, body in ipairs(bodies) do ctx:loop(35, body) end
      end)
    end
    for _ = 1, 4 do
      for _, graph in ipairs(graphs) do graph:launch() end
    end
    for _, x in ipairs(all) do
      assert.equal(140, x:get()[1])
    end
    assert.equal(48, ctx:stats().fused_loops)
  end)

  it("has the bits of the separate kernels, in random loops", function()
    local count = device == "cuda" and 12 or 3
    local output = programs.succeed { "luajit", RANDOM_LOOPS, 1, count, 60000, device = device }
    assert.equal(count, select(2, output:gsub("\n", "")))
    assert.is_true(select(2, output:gsub("left alone", "")) < count / 2)
  end)
end)

describe("A loop as one kernel", function()
  support.gpu_it("takes a block, a cluster or a grid, and fits a green context", function()
    local ctx = mf.context { device = "cuda" }
    local green = mf.place.green("cuda", 8)
    local middling = mf.devices()[1].capability >= 90 and "cluster" or "grid"
    for n, span in pairs { [200] = "one block", [4000] = middling, [100000] = "grid" } do
      local x, _, body = rotation(ctx, n)
      local graph = ctx:record(function() ctx:loop(60, body) end)
      assert.matches(span, ctx:profile(function() graph:launch() end)[1].mapping)
      graph:launch { place = green }
      assert.equal(120, x:get()[1])
    end
    ctx:finalize()
  end)

  support.gpu_it("leaves alone a middling loop that has no fold to save", function()
    local ctx = mf.context { device = "cuda" }
    for _, case in ipairs { { 10000, 1 }, { 100000, 0 } } do
      local n, before = case[1], ctx:stats().fused_loops
      local x, y = ctx:zeros("f32", n), ctx:data("f32", n)
      ctx:loop(40, function()
        ctx:parallel_for(n, function(i) y[i] = x[n - 1 - i] + 1 end)
        ctx:parallel_for(n, function(i) x[i] = y[n - 1 - i] end)
      end)
      assert.same({ 40, case[2] }, { x:get()[1], ctx:stats().fused_loops - before })
    end
    ctx:finalize()
  end)

  support.gpu_it("can be a child of the caller's graph", function()
    local cuda = require "spec.support.cuda"
    for _, n in ipairs { 200, 4000, 100000 } do
      local ctx = mf.context { device = "cuda" }
      local x, _, body = rotation(ctx, n)
      local graph = ctx:record(function() ctx:loop(60, body) end)
      cuda.with_context(function()
        local outer = cuda.make("cuGraphCreate", 0)
        cuda.make("cuGraphAddChildGraphNode", outer, nil, 0, graph:graph())
        local exec = cuda.make("cuGraphInstantiateWithFlags", outer, 0)
        cuda.call("cuGraphLaunch", exec, graph:stream())
        cuda.call("cuGraphLaunch", exec, graph:stream())
        assert.equal(120, x:get()[1])
        cuda.call("cuGraphExecDestroy", exec)
        cuda.call("cuGraphDestroy", outer)
      end)
      ctx:finalize()
    end
  end)
end)

-- Conjugate gradients on a ring, whose sixth iteration reads out of range if `bad` is set.
local SOLVER = [[
local mf = require "moonflow"
local n = %d
local function solve(optimize, bad)
  local ctx = mf.context { optimize = optimize }
  local x, r, p = ctx:zeros("f64", n), ctx:data("f64", n), ctx:data("f64", n)
  local left, rr, marks = ctx:data("i32", n), ctx:scalar("f64"), ctx:zeros("f64", n)
  ctx:parallel_for(n, function(i) r[i], p[i], left[i] = i %% 7, i %% 7, (i - 1) %% n end)
  ctx:reduce(rr, "sum", n, function(i) return r[i] * r[i] end)
  local steps = ctx:loop_while(function() return rr[0] >= 0 or rr[0] ~= rr[0] end, function(step)
    local q, pq, old = ctx:temp("f64", n), ctx:temp("f64"), ctx:temp("f64"):copy(rr)
    ctx:parallel_for(n, function(i)
      q[i] = 2.01 * p[i] - p[left[i] + (step[0] == 5 and i == 9 and bad or 0)] - p[(i + 1) %% n]
    end)
    ctx:reduce(pq, "sum", n, function(i) return p[i] * q[i] end)
    ctx:reduce(rr, "sum", n, function(i)
      x[i], r[i] = x[i] + old[0] / pq[0] * p[i], r[i] - old[0] / pq[0] * q[i]
      return r[i] * r[i]
    end)
    ctx:parallel_for(n, function(i) p[i], marks[i] = r[i] + rr[0] / old[0] * p[i], marks[i] + 1 end)
  end, { max = bad > 0 and 100000 or 4 })
  local ok, problem = pcall(ctx.sync, ctx)
  if not ok then
    assert(problem:find "out_of_bounds", problem)
    assert(steps:get() < 1000 and marks:get()[1] == steps:get() and marks:get()[n] == steps:get())
  end
  return ok and ("%%a %%a %%a"):format(rr:get(), x:get()[1], x:get()[n]), ctx:stats().fused_loops
end
local fused, count = solve(true, 0)
print(fused == solve(false, 0), count, solve(true, n))]]

-- Each iteration folds another row: random picks between two awkward values.
local EXTREMES = [[
local mf = require "moonflow"
local n, values = %d, { 0, -1 / math.huge, 1e-42, -1e-42, 1.5, 1.5 + 2 ^ -40, -2, -2 - 2 ^ -40,
  math.huge, -math.huge, 0 / 0 }
local rng, rows = mf.rng(1, 0), {}
for row = 0, #values * #values - 1 do
  local a, b = values[row %% #values + 1], values[math.floor(row / #values) + 1]
  for i = 1, n do rows[row * n + i] = rng:uniform() < (row %% 2 + 0.02) / 2 and a or b end
end
local function fold(optimize, type, op)
  local ctx = mf.context { optimize = optimize }
  local x, one, all = ctx:from(type, rows), ctx:scalar(type), ctx:zeros(type, #rows / n)
  ctx:loop(#all, function(step)
    ctx:reduce(one, op, n, function(i) return x[step[0] * n + i] end)
    ctx:parallel_for(1, function() all[step[0] ] = one[0] end)
  end)
  assert(ctx:stats().fused_loops == (optimize and 1 or 0))
  return table.concat(all:get(), " ")
end
for type, op in ("f32 min f32 max f64 min f64 max"):gmatch "(%%w+) (%%w+)" do
  io.write(tostring(fold(true, type, op) == fold(false, type, op)), " ")
end]]

describe("A GPU's loop kernel", function()
  local EXTREMES_TITLE = "picks the same zeros, NaN and infinities as its separate kernels"

  it(EXTREMES_TITLE, function()
    assert.equal(("true "):rep(4), (emulator.run(EXTREMES:format(70))))
  end)

  support.gpu_it(EXTREMES_TITLE, function()
    assert.equal(("true "):rep(4),
      (programs.succeed { "luajit", "-e", EXTREMES:format(1500), device = "cuda" }))
  end)

  -- The emulator is a small GPU, so it reaches each span with fewer elements.
  local SIZES = { { "block", 250, 250 }, { "cluster", 1200, 1500 }, { "grid", 3000, 50000 } }
  for span, case in ipairs(SIZES) do
    local title = ("solves in a %s with one barrier, and ends after a failed check"):format(case[1])

    it(title, function()
      local output, sources = emulator.run(SOLVER:format(case[2]))
      assert.equal("true\t1\tfalse\t1\n", output)
      local found = {}
      for _, source in ipairs(sources) do
        local loop = source:match("\ntypedef mf_loop_threads<.*")
        if loop then
          found[#found + 1] = source
          assert.equal(span, tonumber(loop:match("%d")))
          local _, barriers = loop:gsub("all%.barrier", "")
          local _, spreads = loop:gsub("all%.forward<[^>]*0>", "") -- which end as barriers
          assert.same(case[1] == "cluster" and { 0, 1 } or { 1, 0 }, { barriers, spreads })
          assert.equal(case[1] ~= "grid", loop:find("on_chip") ~= nil)
        end
      end
      assert.is_true(#found > 0)
      if nvrtc.present then
        nvrtc.assert_compiles(found)
      end
    end)

    support.gpu_it(title, function()
      assert.equal("true\t1\tfalse\t1\n",
        (programs.succeed { "luajit", "-e", SOLVER:format(case[3]), device = "cuda" }))
    end)
  end

  it("has the bits of the separate kernels, in random loops", function()
    local output = programs.succeed { "MOONFLOW_MAPPING=gpu", "luajit", RANDOM_LOOPS, 11, 3, 2500,
      device = "cpu" }
    assert.matches("^11: in.*\n13: in", output)
  end)
end)
