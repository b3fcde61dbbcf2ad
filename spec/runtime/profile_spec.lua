local json = require "dkjson"
local fixtures = require "spec.support.fixtures"
local programs = require "spec.support.programs"

local mf = require "moonflow"

local N = 1000

fixtures.describe("A profile", function(device, current)
  local ctx, x, y
  current(function(context)
    ctx = context
    x, y = ctx:zeros("f64", N), ctx:zeros("f64", N)
  end)

  local function add_one(i, data) data[i] = data[i] + 1 end
  local UP = "spec/runtime/profile_spec.lua:" .. debug.getinfo(add_one).linedefined

  local function increment(data)
    ctx:parallel_for(N, add_one, data)
  end

  local function axpy(name)
    ctx:launch(fixtures.kernels.axpy, { threads = N, name = name }, N, 1, x, y)
  end

  --- The calls of the kernels that hold the task.
  local function calls(profile, name)
    local count = 0
    for _, row in ipairs(profile) do
      count = count + (row.name:find(name, 1, true) and row.calls or 0)
    end
    return count
  end

  it("has a row for each kernel of the body, slowest first, and none for earlier work", function()
    increment(x)
    local profile = ctx:profile(function()
      increment(x)
      increment(x)
      axpy("axpy")
      assert.equal(3, y:get()[1])
    end)
    assert.equal(2, #profile)
    assert.is_true(profile[1].seconds >= profile[2].seconds and profile[2].seconds > 0)
    assert.equal(profile[1].seconds + profile[2].seconds, profile.seconds)
    local rows = { [profile[1].name] = profile[1], [profile[2].name] = profile[2] }
    assert.same({ UP, 2, 2 * 16 * N, {} },
      { rows[UP].where, rows[UP].calls, rows[UP].bytes, rows[UP].hints })
    assert.same({ 1, 24 * N }, { rows.axpy.calls, rows.axpy.bytes })
    assert.matches("profile_spec.lua:%d+$", rows.axpy.where)
    assert.matches(" per ", rows[UP].mapping)
    assert.matches("^%d+ blocks of %d+ threads$", rows.axpy.mapping)
    local printed = "^ *time +share +calls [^\n]+\n[^\n]+ %s [^\n]+\n[^\n]+ %s .+ in all$"
    assert.matches(printed:format(profile[1].name, profile[2].name), tostring(profile))
  end)

  it("is empty for a body that runs nothing", function()
    local profile = ctx:profile(function() end)
    assert.same({ seconds = 0 }, profile)
    assert.matches("0.0 us in all$", tostring(profile))
  end)

  it("shows a graph's fused kernel from the first launch, without its temp's bytes", function()
    local graph = ctx:record(function()
      local t = ctx:temp("f64", N)
      ctx:parallel_for(N, function(i) t[i] = x[i] + 2 end)
      ctx:parallel_for(N, function(i) y[i] = y[i] + t[i] end)
    end)
    local profile = ctx:profile(function()
      graph:launch()
      graph:launch()
    end)
    graph:launch()
    assert.same({ 1, 2, 2 * 24 * N }, { #profile, profile[1].calls, profile[1].bytes })
    assert.matches("^%S+:%d+ %+ %S+:%d+$", profile[1].name)
    assert.equal(6, y:get()[N])
  end)

  it("tells how many copies of an unrolled loop's body a kernel holds", function()
    local profile = ctx:profile(function() ctx:loop(3, function() increment(x) end) end)
    assert.same({ 1, 3 }, { calls(profile, UP .. " x3"), x:get()[1] })
  end)

  it("follows a scope whose data changes between launches", function()
    local profile = ctx:profile(function()
      for _, data in ipairs { x, y, y } do
        ctx:scope(function() increment(data) end)
      end
    end)
    assert.same({ 3, 1, 2 }, { calls(profile, UP), x:get()[1], y:get()[1] })
  end)

  it("counts each iteration of nested loops, and only the branch that is taken", function()
    local no = ctx:scalar("i32", 0)
    local profile = ctx:profile(function()
      ctx:loop(40, function()
        axpy("outer")
        ctx:loop(50, function() axpy("inner") end)
        ctx:branch(no, function() axpy("skipped") end, function() increment(x) end)
      end)
    end)
    assert.same({ 40, 2000, 0, 40 }, { calls(profile, "outer"), calls(profile, "inner"),
      calls(profile, "skipped"), calls(profile, UP) })
    assert.equal(51 * 39 * 40 / 2, y:get()[1])
  end)

  it("leaves out the copies of an unrolled loop's body that did nothing", function()
    local large = ctx:data("u8", 2 ^ 23) -- so that the loop is not one kernel
    local profile = ctx:profile(function()
      ctx:loop_until(function()
        increment(x)
        large:fill(0)
      end, function() return x[0] >= 11 end, { max = 100 })
    end)
    assert.same({ 11, 11 }, { calls(profile, UP), x:get()[1] })
  end)

  it("counts every call of a long run at the root, batched or not", function()
    local profile = ctx:profile(function()
      for _ = 1, 5000 do
        axpy("axpy")
      end
    end)
    assert.equal(5000, calls(profile, "axpy"))
  end)

  it("may nest, yield, and be abandoned", function()
    local inner
    local suspended = coroutine.wrap(function() return ctx:profile(coroutine.yield) end)
    coroutine.wrap(function() ctx:profile(coroutine.yield) end)()
    suspended()
    collectgarbage()
    local outer = ctx:profile(function()
      axpy("axpy")
      inner = ctx:profile(function() axpy("axpy") end)
    end)
    axpy("axpy")
    assert.same({ 1, 2, 3 }, { inner[1].calls, outer[1].calls, suspended()[1].calls })
  end)

  it("raises the failures of the body and its tasks, and can be used again", function()
    local index = ctx:scalar("i32", N)
    assert.error_matches(function() ctx:profile(function() error("mine") end) end, "mine")
    assert.error_matches(function()
      ctx:profile(function()
        ctx:scope(function() ctx:parallel_for(1, function() y[index[0]] = 1 end) end)
      end)
    end, "out_of_bounds")
    assert.error_matches(function() ctx:profile(3) end, "invalid_value")
    assert.error_matches(function()
      ctx:scope(function() ctx:profile(function() end) end)
    end, "invalid_state.*profile")
    assert.equal(1, #ctx:profile(function() axpy("axpy") end))
  end)

  it("hints at doubles, a loop that folds in order and scattered access, and only then", function()
    local a, out, order = ctx:zeros("f32", 64, 64), ctx:zeros("f32", 64), ctx:zeros("i32", 64)
    local v = ctx:zeros("f32", 64)
    local function hints(kernel)
      local profile = ctx:profile(function() ctx:parallel_for(64, kernel) end)
      for _, hint in ipairs(profile[1].hints) do
        assert.matches("hint: " .. hint, tostring(profile), 1, true)
      end
      return table.concat(profile[1].hints, "\n")
    end
    local function scale(i) out[i] = v[i] * i end
    local function sum(i)
      local s = 0
      for k = 0, 63 do
        s = s + a[i][k] * v[k]
      end
      out[i] = s
    end
    assert.matches("^[^\n]*_spec.lua:%d+: computes in doubles[^\n]*$", hints(scale))
    assert.matches("^[^\n]*fast arithmetic[^\n]*$", hints(sum))
    assert.matches("scattered access to v", hints(function(i) out[i] = v[order[i]] end))
    assert.equal("", hints(mf.fast(scale)))
    assert.equal("", hints(mf.fast(sum)))
    assert.equal("", hints(function(i) out[i] = 0.5 * v[63 - i] end))
  end)

  it("shares with the Perfetto trace the kernels and sections inside graphs", function()
    local script, path = os.tmpname(), os.tmpname()
    finally(function() os.remove(script) os.remove(path) end)
    programs.write(script, [[
      local mf = require "moonflow"
      local ctx = mf.context()
      local x = ctx:zeros("f64", 8)
      local add = mf.kernel "__global__ void add(double *x) { *x += 1; }"
      local function step(name) ctx:launch(add, { threads = 1, name = name }, x) end
      ctx:scope(function()
        step("before")
        ctx:section("solve", function()
          ctx:loop(100, function() ctx:section("sweep", function() step("inside") end) end)
          step("after")
        end)
      end)
      assert(#ctx:profile(function() step("alone") end) == 1 and x:get()[1] == 103)
      ctx:finalize()]])
    assert.equal(0, (programs.run { device = device, "MOONFLOW_TRACE=" .. path, "luajit", script }))
    local found = setmetatable({}, { __index = function(t, k) t[k] = {} return t[k] end })
    for _, event in ipairs(json.decode(programs.read(path)).traceEvents) do
      table.insert(found[event.name], event)
    end
    local function holds(outer, inner)
      return outer.ts <= inner.ts and inner.ts + inner.dur <= outer.ts + outer.dur + 2
    end
    assert.same({ 1, 100, 1, 1 }, { #found.before, #found.inside, #found.solve, #found.alone })
    assert.is_true(holds(found.graph[1], found.solve[1]) and holds(found.solve[1], found.after[1]))
    assert.is_true(holds(found.solve[1], found.sweep[1]) and holds(found.sweep[1], found.inside[1]))
    assert.is_true(found.before[1].ts < found.solve[1].ts)
  end)
end)

describe("The kernel that times a graph's nodes", function()
  local nvrtc = require "spec.support.nvrtc"
  local test = nvrtc.present and it or pending

  test("compiles under NVRTC", function()
    local source = programs.read("kernels/stamp.h") .. programs.read("kernels/stamp.cuh")
    nvrtc.assert_compiles { source }
  end)
end)
