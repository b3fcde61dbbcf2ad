-- examples/embed/sandbox, against scripts that try to outlast or outgrow it. After each, the same
-- context must run a script that behaves.
local programs = require "spec.support.programs"
local support = require "spec.support.backends"

local EXAMPLE = "examples/embed/sandbox/"
local STOPPED, SQUARES = "stopped %-?%d+ ms after its time was up", "the last value is 998001"

support.describe("the sandbox", function(device)
  local folder
  setup(function() folder = programs.new_folder() end)
  teardown(function() programs.remove(folder) end)

  --- Each case has the seconds, a file or a script, and a pattern for the outcome.
  local function check(cases)
    local command = { programs.build .. "/examples/sandbox", device = device }
    cases[#cases + 1] = { 60, EXAMPLE .. "squares.lua", SQUARES }
    for k, case in ipairs(cases) do
      command[2 * k] = tostring(case[1])
      command[2 * k + 1] = case[2]:find "%.lua$" and case[2]
        or programs.write(("%s/%d.lua"):format(folder, k), "local ctx, x = ... " .. case[2])
    end
    local output, errors = programs.succeed(command)
    local lines = output:gmatch "[^\n]+"
    for _, case in ipairs(cases) do
      assert.matches(case[3], lines(), nil, nil, case[2])
    end
    assert.equal("", errors)
  end

  it("runs, stops and refuses its own three scripts", function()
    check {
      { 60, EXAMPLE .. "squares.lua", SQUARES },
      { 1, EXAMPLE .. "runaway.lua", STOPPED },
      { 60, EXAMPLE .. "greedy.lua", "out_of_memory: the host allows 10000 recorded tasks" },
    }
  end)

  it("stops Lua code wherever it spins", function()
    local cases = {}
    for k, script in ipairs {
      "while true do pcall(function() while true do end end) end",
      "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
      "ctx:host_launch(function() while true do end end, ctx:token())",
      "ctx:scope(function() x:fill(1) while true do end end)",
      "table.sort({ 1, 2, 3 }, function() while true do end end)",
      "local t = ctx:token() ctx:loop(2 ^ 50, function() ctx:host_launch(type, t) end)",
    } do
      cases[k] = { 0.1, script, STOPPED }
    end
    check(cases)
  end)

  it("stops a script that waits for the compiler", function()
    local unique = os.time() + os.clock()
    check { { 0.1, ([[
      ctx:parallel_for(#x, function(i)
        for _ = 0, 15 do for _ = 0, 15 do x[i] = math.sin(x[i]) ^ %.17g end end
      end)
      error "compiled"]]):format(unique), STOPPED } }
  end)

  it("stops a script whose queue of work is full", function()
    check {
      { 60, "ctx:data('f32', 2 ^ 21):fill(0)", "the last value is 0" },
      { 0.3, "local y = ctx:data('f32', 2 ^ 21) while true do y:fill(1) end", STOPPED },
    }
  end)

  it("runs nothing that a failed script has left", function()
    check { { 60, "ctx:host_launch(function() while true do end end, ctx:token()) error 'early'",
      "failed: .*early" } }
  end)

  it("withholds what would reach the host", function()
    local bytecode = programs.write(folder .. "/bytecode.lua", string.dump(function() end))
    check {
      { 60, "local t = {} for k = 1, 1e9 do t[k] = {} end", "not enough memory" },
      { 60, "local s = ('x'):rep(2 ^ 30)", "not enough memory" },
      { 60, "ctx:data('u8', 2 ^ 24 + 1)", "out_of_memory" },
      { 60, bytecode, "wrong mode" },
      { 60, "ctx:finalize()", "attempt to call method 'finalize'" },
      { 60, "x:free()", "the last value is 0" },
      { 60, "table.insert({}, -2 ^ 31, 1)", "position out of bounds" },
      { 60, [[assert(not (io or os or debug or jit or require or package or load or loadstring
        or getfenv or newproxy or xpcall or mf.context or ("").find or getmetatable ""))]],
        "the last value is 0" },
      { 60, "x:copy(x + 3) ctx:sort(x) x:copy(x * x:sum())", "the last value is 9000" },
    }
  end)
end)
