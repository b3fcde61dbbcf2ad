-- Failures that come after their call has returned, and waits that must not last for ever.
local support = require "spec.support.backends"
local fixtures = require "spec.support.fixtures"
local programs = require "spec.support.programs"
local mf = require "moonflow"

local raises = support.raises

--- A function that makes its calls in a coroutine of its own.
local function caller()
  local resume = coroutine.wrap(function(body)
    while true do
      body = coroutine.yield(pcall(body))
    end
  end)
  return function(body)
    local ok, result = resume(body)
    return ok and result or ok or error(result, 0)
  end
end

fixtures.describe("a task's failure", function(device, current)
  local ctx, guilty, other, bad, good
  current(function(context)
    ctx, guilty, other = context, caller(), caller()
    bad, good = ctx:zeros("f64", 4), ctx:scalar("f64", 7)
  end)

  local function scatter(x, index)
    local at = ctx:scalar("i32", index)
    ctx:parallel_for(1, function() x[at[0]] = 1 end)
  end

  --- Lets all work end, from a caller that no failure concerns.
  local function settle()
    repeat until ctx:poll()
  end

  local function get(data)
    return function() return data:get() end
  end

  local WAYS = {
    { "a kernel", "out_of_bounds", function() scatter(bad, 9) end },
    { "a scope", "out_of_bounds", function() ctx:scope(function() scatter(bad, 9) end) end },
    { "a loop", "out_of_bounds", function() ctx:loop(40, function() scatter(bad, 9) end) end },
    { "a host task", "task_failed", function() ctx:host_launch(error, bad) end },
    { "a kernel behind a host task", "out_of_bounds", function()
      ctx:host_launch(os.clock, bad)
      scatter(bad, 9)
    end },
    { "a kernel in a batch", "out_of_bounds", function()
      local x, at = bad, ctx:scalar("i32", 0)
      for k = 1, 600 do
        at:fill(k == 590 and 9 or 0)
        ctx:parallel_for(1, function() x[at[0]] = 1 end)
      end
    end },
  }

  for _, way in ipairs(WAYS) do
    local name, code, fail = unpack(way)

    it("in " .. name .. " passes other readers by, and reaches its submitter once", function()
      guilty(fail)
      settle()
      assert.equal(7, other(get(good)))
      raises(code, nil, function() guilty(get(good)) end)
      guilty(get(bad))
      ctx:sync()
    end)

    it("in " .. name .. " reaches a reader of what was computed from its data", function()
      guilty(fail)
      local x, sum = bad, ctx:scalar("f64")
      ctx:reduce(sum, "sum", 4, function(i) return x[i] end)
      ctx:scope(function() good:copy(sum) end)
      raises(code, nil, function() other(get(good)) end)
      guilty(get(bad))
    end)
  end

  it("reaches anyone's sync, fence or finalize", function()
    for _, wait in ipairs { "sync", "fence", "finalize" } do
      guilty(function() scatter(bad, 9) end)
      settle()
      raises("out_of_bounds", nil, function() ctx[wait](ctx) end)
    end
  end)

  it("spares its submitter's other data, another slice, and data that is overwritten", function()
    local halves, later = ctx:zeros("f64", 8):split(2), ctx:data("f64", 1)
    guilty(function()
      ctx:host_launch(os.clock, good)
      ctx:host_launch(error, bad)
      scatter(halves[1], 9)
      later:fill(3)
    end)
    bad:fill(2)
    settle()
    for _, data in ipairs { good, halves[2], later, bad } do
      other(get(data))
    end
    raises("out_of_bounds", nil, function() other(get(halves[1])) end)
    raises("task_failed", nil, function() ctx:sync() end)
  end)

  it("is kept for each of many submitters of one kernel or graph", function()
    local at = ctx:scalar("i32", 0)
    local graph = ctx:record(function()
      local x = bad
      ctx:parallel_for(1, function() x[at[0]] = 1 end)
    end)
    local callers = {}
    for k = 1, 40 do
      callers[k] = caller()
      callers[k](function()
        if k % 2 == 0 then
          return scatter(ctx:zeros("f64", 4), 100 + k)
        end
        at:fill(100 + k)
        graph:launch()
      end)
    end
    settle()
    for k = 40, 1, -1 do
      raises("out_of_bounds", "index " .. 100 + k, function() callers[k](get(good)) end)
    end
    ctx:sync()
  end)

  it("is counted by finalize if another is raised", function()
    guilty(function() scatter(bad, 9) end)
    other(function() scatter(bad, 9) end)
    raises("out_of_bounds", "1 more failed", function() ctx:finalize() end)
  end)

  for name, options in pairs {
    ["on the device"] = {}, ["not unrolled"] = { optimize = false },
    ["driven by the host"] = { host_loops = true },
  } do
    --- Halves a number until it is small, which a bad index keeps from happening.
    local function halve(context, index, nested)
      local r, x = context:scalar("f64", 2 ^ 80), context:zeros("f64", 4)
      local at = context:scalar("i32", index)
      local function step()
        context:parallel_for(1, function() r[0] = r[0] / 2 + x[at[0]] end)
      end
      if nested then
        return context:loop_until(function() context:loop(40, step) end,
          function() return r[0] <= 1 end, { max = 1e4 })
      end
      return context:loop_while(function() return r[0] > 1 end, step, { max = 1e4 })
    end

    it("ends its own loop and no other, " .. name, function()
      options.device = device
      local context = mf.context(options)
      finally(function() context:finalize() end)
      for _, nested in ipairs { false, true } do
        local before, ended, after = halve(context, 0), halve(context, 4, nested), halve(context, 0)
        raises("out_of_bounds", "index 4", function() context:sync() end)
        context:sync()
        assert.is_true(ended:get() <= 32)
        assert.same({ 80, 80 }, { before:get(), after:get() })
      end
    end)
  end

  it("lets a fixed loop run to its end", function()
    local sum = ctx:scalar("f64", 0)
    ctx:loop(2000, function()
      scatter(bad, 9)
      ctx:parallel_for(1, function() sum[0] = sum[0] + 1 end)
    end)
    raises("out_of_bounds", nil, function() ctx:sync() end)
    assert.equal(2000, sum:get())
  end)
end)

fixtures.describe("a long backlog", function(_, current)
  local ctx
  current(function(context) ctx = context end)

  it("keeps program order, whether it is polled or waited for", function()
    for _, polls in ipairs { true, false } do
      local x, rows, seen = ctx:scalar("f64", 0), ctx:zeros("f64", 700), {}
      local function note(value) seen[#seen + 1] = value[0] end
      local graph = ctx:record(function()
        for k = 1, 700 do
          ctx:host_launch(note, x:fill(k):read())
          ctx:host_launch(note, rows:slice(k % 300, 1):fill(-k):read())
        end
      end)
      graph:launch()
      repeat until not polls or ctx:poll()
      ctx:sync()
      for k = 1, 700 do
        assert(seen[2 * k - 1] == k and seen[2 * k] == -k, k)
      end
    end
  end)
end)

support.describe("a script", function(device)
  -- The loops have a bound, so that nothing outlasts a spec that fails.
  local PRELUDE = [[
    local ffi, ctx = require "ffi", require("moonflow").context()
    ffi.cdef "int getpid(void);"
    local x = ctx:scalar("f64", 1)
    local function step() ctx:parallel_for(1, function() x[0] = x[0] + 1 end) end
    local function interrupt()
      os.execute(("(sleep 0.3; kill -INT %d) &"):format(ffi.C.getpid()))
    end
  ]]

  local function run(script)
    return programs.run { "timeout", "-s", "KILL", "60", "luajit", "-e", PRELUDE .. script,
      device = device }
  end

  for name, case in pairs {
    ["a get"] = { "ctx:loop_while(x, step, { max = 1e9 })", "x:get()" },
    ["a sync after a fixed loop"] = { "ctx:loop(1e9, step)", "ctx:sync()" },
    ["a finalize"] = { "ctx:loop(1e9, step) ctx:host_launch(print, x)", "ctx:finalize()" },
    ["a pop"] = { "ctx:loop(1e9, step) ctx:push()", "ctx:pop { wait = true, policy = 'notify' }" },
    ["a loop that the host drives"] = { "ctx:loop(1e9, step)", "ctx:sync()",
      "ctx = require('moonflow').context { host_loops = true } x = ctx:scalar('f64', 1)" },
  } do
    it("is ended by one Ctrl-C during " .. name, function()
      local status, output, stderr =
        run(("%s %s interrupt() %s"):format(case[3] or "", case[1], case[2]))
      assert.same({ 1, "" }, { status, output })
      assert.matches("^luajit: [^\n]*interrupted!", stderr)
    end)
  end

  it("may catch the interrupt of a wait, and go on", function()
    local status, output = run [[
      ctx:loop_while(x, step, { max = 1e9 })
      local y = ctx:scalar("f64", 7)
      interrupt()
      print(pcall(ctx.sync, ctx) == false, y:get())]]
    assert.same({ 0, "true\t7\n" }, { status, output })
  end)

  it("has its error printed while its work still runs", function()
    local script = PRELUDE .. [[
      ctx:loop(1e9, step)
      io.stderr:write(ffi.C.getpid(), "\n")
      error "early"]]
    local first_line = [[timeout -s KILL 60 luajit -e "$1" 2>&1 |
      { read -r pid; read -r line; kill -KILL "$pid"; echo "$line"; }]]
    local _, output = programs.run { "sh", "-c", first_line, "sh", script, device = "cpu" }
    assert.matches("^luajit: .*early", output)
  end)

  it("hears of a failure that comes after its own error", function()
    local status, _, stderr = run [=[
      local at = ctx:scalar("i32", 9)
      ctx:loop(2e4, step)
      coroutine.wrap(function() ctx:parallel_for(1, function() x[at[0]] = 1 end) end)()
      error "early"]=]
    assert.equal(1, status)
    assert.matches("moonflow: out_of_bounds", stderr)
  end)

  it("hears at os.exit of what has failed", function()
    local status, _, stderr = run [=[
      local at = ctx:scalar("i32", 9)
      coroutine.wrap(function()
        ctx:parallel_for(1, function() x[at[0]] = 1 end)
        ctx:host_launch(function() error "no luck" end)
      end)()
      repeat until ctx:poll()
      os.exit(3)]=]
    assert.equal(3, status)
    assert.matches("moonflow: task_failed: [^\n]*no luck\nmoonflow: out_of_bounds", stderr)
  end)
end)
