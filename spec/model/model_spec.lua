local support = require "spec.support.backends"
local programs = require "spec.support.programs"

local TESTING = programs.build .. "/testing"

--- Runs a Lua file, against the build with the test hooks if there is one.
local function run(...)
  local cpath = ("LUA_CPATH=%s/?.so;%s/?.so;;"):format(TESTING, programs.build)
  return programs.run { cpath, "luajit", ... }
end

--- Gives the runtime's counters, summed over the programs.
local function assert_agree(...)
  local status, output, errors = run("spec/model/run.lua", ...)
  assert(status == 0, output .. errors)
  local totals = {}
  for name, value in output:gmatch("([%w_]+)=(%d+)") do
    totals[name] = tonumber(value)
  end
  return totals
end

support.describe("Random programs", function(device)
  it("give the model's results with the passes on and off, and reach every mechanism", function()
    local totals = assert_agree(device, 1, 500, device == "cuda" and "--reuse" or nil)
    assert.is_true(totals.redrawn < 50)
    assert.is_true(totals.warned < 20)
    for _, name in ipairs { "cache_hits", "nodes_patched", "evictions", "automatic_graphs",
      "fused_tasks", "unrolled_loops", "changes", "aliases", "variables", "failures" } do
      assert.is_true(totals[name] > 100, name)
    end
  end)

  it("do so on worker threads, in contexts that earlier programs have used", function()
    assert_agree(device, 1001, 150, "--threads", "--reuse")
  end)

  it("do so where any neighbours may fuse", function()
    assert.is_true(assert_agree(device, 1, 4, "--free").fused_tasks > 0)
  end)

  it("do so where loops and branches lie side by side and inside each other", function()
    local totals = assert_agree(device, 1, 150, "--nests", "--reuse")
    assert.is_true(totals.unrolled_loops > 100 and totals.fused_loops > 100)
  end)

  it("do so where such nests become one kernel", function()
    assert.is_true(assert_agree(device, 1, 4, "--nests", "--free").fused_loops > 4)
  end)

  it("that have once failed do so too", function()
    assert.same({ 0, "", "" }, { run("spec/model/regressions.lua", device) })
  end)
end)

describe("The model check", function()
  it("names the step that hangs, and ends the process", function()
    local status, _, errors = run("-e", [[
      local begin = require "spec.model.watchdog"(1)
      begin "seed 6"
      begin "seed 7"
      while true do end]])
    assert.are_not.equal(0, status)
    assert.matches("^seed 7 has not ended after 1 s\n", errors)
  end)

  -- A wrong value is seen by a look, or sooner if a kernel takes it for an index.
  local function assert_wrong_value(report)
    assert(report:find "value %d+ of look" or report:find "index %-?%d+ is outside", report)
  end

  local hooked = io.open(TESTING .. "/moonflow.so")
  local hooked_it = hooked and hooked:close() and it or pending

  for _, edge in ipairs { "read_after_write", "write_after_read", "write_after_write",
    "memory_reuse" } do
    hooked_it(("catches dropped %s edges (needs `make testing`)"):format(edge), function()
      -- A compile in the background changes the order, so the search is made until it needs none.
      local status, script, errors, before
      for _ = 1, 5 do
        before = script
        status, script, errors = run("spec/model/run.lua", "cpu", 1, 500, "--drop=" .. edge)
        if script == before then
          break
        end
      end
      assert.equal(1, status, errors)
      assert.matches("^%-%- seed %d+: with the passes o%a+, ", script)
      assert_wrong_value(script)
      -- Memory is reused only in a program that is long enough to run short of it.
      local too_long = edge == "memory_reuse" and 30 or 20
      assert.is_true(select(2, script:gsub("\n", "")) < too_long, script)

      -- The script fails by itself, and only for want of those edges.
      local path = programs.write(os.tmpname(), script)
      assert_wrong_value((select(3, run(path))))
      programs.write(path, (script:gsub('drop = "[%a_]+", ', "")))
      assert.same({ 0, "", "" }, { run(path) })
      os.remove(path)
    end)
  end
end)
