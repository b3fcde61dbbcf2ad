local support = require "spec.support.backends"
local mf = require "moonflow"

local against = require "bench.cases.against"
local clock = require "bench.clock"
local granularity = require "bench.driver.granularity"
local judge = require "bench.driver.judge"
local make_cases = require "bench.cases"
local results = require "bench.driver.results"
local sequential = require "bench.sequential"
local tables = require "bench.report.tables"
local workers = require "bench.driver.workers"
local workloads = require "bench.workloads.init"

support.describe("The benchmark's Lua cases", function(device)
  local cases = make_cases {
    device = device, small = true, multiprocessors = 2,
    matrices = os.getenv("MOONFLOW_MATRICES") or "../shared/matrices",
  }

  local seen = {}
  for _, case in ipairs(cases) do
    for _, row in ipairs(case.rows) do
      local job = row.jobs[1]
      local parameters = workloads.parse_jobs(job.words)[1]
      local title = ("compute what plain Lua does: %s, %s"):format(case.name, row.label)
      -- A whole program is tried once: its other cases differ only in sizes and types.
      local key = case.sketched and parameters.workload .. (parameters.math or "") or job
      if job.program == "moonflow" and parameters.device == device and not seen[key] then
        seen[key] = true
        local skipped = job.skipped
        if skipped then
          pending(("%s (%s)"):format(title, skipped))
        else
          it(title, function()
            local _, expected = workloads.run(sequential, parameters)
            local _, values = workloads.run(mf, parameters)
            assert.is_true(#expected > 0)
            assert.is_nil(judge.mismatch(case, values, expected, row.tolerance))
          end)
        end
      end
    end
  end
end)

describe("The benchmark's driver", function()
  local WORKER = [[
    for job in $0 "$@"; do
      case $job in
        answer) echo "@ time=2 value=3" ;;
        fail) echo "the cause"; exit 1 ;;
        crash) kill -KILL $$ ;;
        setting) echo "@ time=1 value=$BENCH_SETTING" ;;
        hang) exec sleep 60 ;;
        absent) echo "no such library"; exit 77 ;;
      esac
    done]]

  local function run(names, command, environment)
    local jobs = {}
    for i, name in ipairs(names) do
      jobs[i] = { program = "worker", batch = "worker", work = name, words = { name } }
      jobs[i].environment = environment
    end
    local runner = {
      commands = { worker = command or { "sh", "-c", WORKER } },
      limit = 1, deadline = clock.now() + 60, log = io.tmpfile(),
    }
    workers.run(runner, jobs, function() end)
    runner.log:close()
    return jobs
  end

  it("goes on after a job that fails, crashes or hangs", function()
    local jobs = run { "fail", "crash", "answer", "hang", "answer" }
    assert.equal("the cause (exit status 1)", jobs[1].failed)
    assert.equal("signal 9", jobs[2].failed)
    assert.equal(2, jobs[3].figures.time)
    assert.equal("no answer in 1 s", jobs[4].failed)
    assert.same({ 3 }, jobs[5].values)
  end)

  it("skips a peer that is not installed", function()
    assert.equal("no such library", run({ "absent", "answer" })[2].skipped)
    assert.matches("cannot run", run({ "answer" }, { "./no such program" })[1].skipped)
  end)

  it("gives a job its environment", function()
    assert.same({ 5 }, run({ "setting" }, nil, { "BENCH_SETTING=5" })[1].values)
  end)

  local function judged(time, value, bits)
    local function job(figures, answer)
      return { program = "any", work = "work", figures = figures, values = { answer } }
    end
    local ours = job({ time = time, bits = bits or 1 }, value)
    local rows = {
      { label = "baseline", jobs = { job({ time = 2, bits = 1 }, 7) } },
      { label = "ours", jobs = { ours }, target = 1.5, same_bits = true },
    }
    local case = { name = "case", group = "all", title = "A", unit = "s", scale = 1, rows = rows }
    return judge.case(case, {}, true)
  end

  it("compares a ratio with its target", function()
    assert.equal("met", judged(3, 7)[2].verdict)
    assert.equal("missed", judged(3.5, 7)[2].verdict)
  end)

  it("gives no figure for values that differ, vanish or are not finite", function()
    for _, value in ipairs { 7.001, 0, 0 / 0, math.huge } do
      local records, sound = judged(1, value)
      assert.equal("wrong", records[2].verdict)
      assert.is_nil(records[2].figure)
      assert.is_false(sound)
    end
  end)

  it("refuses equal values with other bits, where a row must keep them", function()
    assert.equal("wrong", judged(1, 7, 2)[2].verdict)
  end)

  it("compares sketches as a whole", function()
    assert.is_nil(judge.distance({ 100, 0.001, 0 }, { 100, -0.001, 0 }, 1e-4))
    assert.matches("off by 0.001", judge.distance({ 100, 0.1 }, { 100, 0 }, 1e-4))
    assert.matches("not finite", judge.distance({ 100, 0 / 0 }, { 100, 0 }, 1e-4))
    assert.matches("vanish", judge.distance({ 0 }, { 0 }, 1e-4))
  end)

  local function cases_where(wanted)
    local settings, found = { device = "cuda", multiprocessors = 1, matrices = "." }, {}
    for _, case in ipairs(make_cases(settings)) do
      found[#found + 1] = wanted(case) and case or nil
    end
    return found
  end

  it("pairs each of Moonflow's rows with the same jobs under another setting", function()
    local found = against(cases_where(function(case) return case.name == "chain_root" end), "A=b")
    assert.same({ "chain_root (optimize = false)", "chain_root (Moonflow)" },
      { found[1].name, found[2].name, found[3] })
    local other, this = found[2].rows[1].jobs[3], found[2].rows[2].jobs[3]
    assert.same({ this.words, { "A=b" } }, { other.words, other.environment })
    assert.is_nil(this.environment)
    assert.are_not.equal(this.batch, other.batch)
  end)

  it("reports every case, and the mean of the real workloads", function()
    local all = {}
    for i, case in ipairs(cases_where(function(each) return each.group ~= "metg" end)) do
      for position, row in ipairs(case.rows) do
        row.figure = function() return position end
        for _, job in ipairs(row.jobs) do
          job.skipped = nil
        end
      end
      all[i] = judge.case(case, {}, true)
    end
    local page = tables(all)
    for _, records in ipairs(all) do
      assert.matches("\n| " .. records[1].title, page, 1, true)
    end
    assert.matches("mean** |  | 2.00 x | 3.00 x |", page, 1, true)
  end)

  it("reads back the results that it wrote", function()
    local path, cases = os.tmpname(), { (judged(3, 7)) }
    finally(function() os.remove(path) end)
    results.write(path, "a machine", cases)
    assert.same({ "a machine", cases }, { results.read(path) })
  end)

  it("finds the task length at which a fixed overhead takes half of the time", function()
    local row = { jobs = {} }
    for power = 0, 20 do
      local iterations = 2 ^ power
      row.jobs[power + 1] =
        { work = "iterations=" .. iterations, figures = { time = iterations + 24 } }
    end
    assert.near(48, granularity.smallest_efficient(row, { rows = { row } }), 2)
  end)
end)
