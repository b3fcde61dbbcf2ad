-- How soon a cancel ends a restricted state's work, and what its tests cost that state's kernels:
--
--     luajit bench/cancel.lua [DEVICE [latency|cost]]        from the project's root
package.path = "./?.lua;" .. package.path
package.cpath = "build/?.so;" .. package.cpath
local states = require "spec.support.states"

local device, part = arg[1] or "auto", arg[2]

-- The time from ctx:cancel() to the end of the next sync, once the work has run for 20 ms.
local LATENCY = [[
  local ended = ctx:scalar("i32", 0)
  local function size(count)
    return on_gpu and count or count > 2 ^ 30 and 2 ^ 51 or 2 ^ 40
  end
  for _, runaway in ipairs(require "spec.support.runaways") do
    local times, cut = {}, 0
    for trial = 1, 3 do
      ended:fill(0)
      ctx:sync()
      runaway.submit(ctx, ended, size)
      ctx:flush()
      local start = clock.now() + 0.02
      while clock.now() < start do end
      start = clock.now()
      ctx:cancel()
      assert(not pcall(ctx.sync, ctx))
      times[trial] = clock.now() - start
      cut = cut + (ended:get() == 0 and 1 or 0)
    end
    print(("%-30s %7.2f ms, at most %7.2f; cut short %d of 3 times"):format(runaway.name,
      1e3 * clock.median(times), 1e3 * times[3], cut))
  end]]

-- Each case is a graph. `measure` raises its name and its time, as the way out of the state.
local CASES = [[
  local n, side = on_gpu and 2 ^ 26 or 2 ^ 22, on_gpu and 8192 or 2048
  local x, y, sum = ctx:data("f32", n):fill(1), ctx:data("f32", n):fill(2), ctx:scalar("f32", 0)
  local a, b, small = x:reshape(side, side), y:reshape(side, side), ctx:zeros("f32", 256)
  local v, w = ctx:data("f32", side):fill(1), ctx:zeros("f32", side)
  local cases = {
    { "axpy", function() ctx:parallel_for(n, function(i) y[i] = y[i] + 2 * x[i] end) end },
    { "dot product", function() ctx:reduce(sum, "sum", n, function(i) return x[i] * y[i] end) end },
    { "stencil", function()
      ctx:parallel_for(mf.box({ 1, side - 1 }, { 1, side - 1 }), function(i, j)
        b[i][j] = a[i - 1][j] + a[i + 1][j] + a[i][j - 1] + a[i][j + 1]
      end)
    end },
    { "matrix times vector", function()
      ctx:parallel_for(side, function(i)
        local total = 0
        for j = 0, side - 1 do total = total + a[i][j] * v[j] end
        w[i] = total
      end)
    end },
    { "Mandelbrot set", function()
      ctx:parallel_for({ side / 4, side / 4 }, function(i, j)
        local re, im, k = 0, 0, 0
        while k < 100 and re * re + im * im < 4 do
          re, im, k = re * re - im * im + 12 * j / side - 2, 2 * re * im + 8 * i / side - 1, k + 1
        end
        b[i][j] = k
      end)
    end },
    { "200 small kernels", function()
      for _ = 1, 100 do
        ctx:parallel_for(256, function(i) small[i] = v[255 - i] end)
        ctx:parallel_for(256, function(i) v[i] = small[255 - i] end)
      end
    end },
  }
  local graphs = {}
  for k, case in ipairs(cases) do
    graphs[k] = ctx:record(case[2])
    ctx:profile(function() graphs[k]:launch() end) -- which waits for the final kernels
  end
  function measure(k)
    local start = clock.now()
    for _ = 1, 4 do graphs[k]:launch() end
    ctx:sync()
    error(("%s\t%.9f"):format(cases[k][1], (clock.now() - start) / 4), 0)
  end]]

local function new_state(restricted, script)
  local state = states.new()
  states.run(state, ([[
    package.path, package.loaded.moonflow = %q, mf
    clock, ctx = require "bench.clock", mf.context { device = %q }
    on_gpu = ctx.device:find "^cuda"]]):format(package.path, device))
  if restricted then
    states.restrict(state)
  end
  states.run(state, script)
  return state
end

if part ~= "cost" then
  states.C.lua_close(new_state(true, LATENCY))
end
if part ~= "latency" then
  local both = { new_state(false, CASES), new_state(true, CASES) }
  for case = 1, 6 do
    local name, least = nil, { math.huge, math.huge }
    for _ = 1, 15 do
      for k, state in ipairs(both) do
        local _, answer = pcall(states.run, state, ("measure(%d)"):format(case))
        local seconds
        name, seconds = tostring(answer):match "^(.*)\t(.*)$"
        least[k] = math.min(least[k], (assert(tonumber(seconds), answer)))
      end
    end
    print(("%-30s %9.1f us, restricted %9.1f us: %.2f times"):format(name, 1e6 * least[1],
      1e6 * least[2], least[2] / least[1]))
  end
end
