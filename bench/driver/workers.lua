-- Runs jobs in worker processes, one process at a time.
--
-- A worker takes its jobs as arguments: a workload's name, then its `key=value` words. It answers
-- each with a line `@ name=number ... value=number ...`, and exits at its first failure; status 77
-- means that its library is not installed. Opening a GPU costs more than most jobs, so a batch's
-- jobs share a process. Every job has its own time limit, and after a failure, a crash or a
-- time-out a new process takes the jobs that are left.

local clock = require "bench.clock"
local process = require "bench.driver.process"

local NOT_INSTALLED = 77
local START_SECONDS = 30 -- added to the limit of a process's first job
local EXIT_SECONDS = 10
local PRECOMPILE_SECONDS = 60
local MOST_FAILURES = 3 -- of one workload in one program

---@class bench.Job
---@field program string
---@field work string the workload and its sizes; jobs with the same must give the same values
---@field words string[]
---@field batch string jobs with the same share a process
---@field turn integer?
---@field in_lua boolean? its program is a script that uses Moonflow
---@field environment string[]? settings NAME=VALUE, the same throughout its batch
---@field cold boolean? it starts with empty disk caches
---@field precompiled boolean? it may run beside others beforehand, to fill the disk caches
---@field figures table<string, number>? set on success, with `values`
---@field values number[]?
---@field failed string?
---@field skipped string?

---@class bench.Runner
---@field commands table<string, string[]> by program
---@field limit number seconds for one job
---@field deadline number after which no job starts
---@field log file*

local function parse_answer(job, line, elapsed)
  job.figures, job.values = { elapsed = elapsed }, {}
  for name, text in line:gmatch("(%S+)=(%S+)") do
    local number = tonumber(text) or (0 / 0)
    if name == "value" then
      job.values[#job.values + 1] = number
    else
      job.figures[name] = number
    end
  end
end

-- Reads up to the next answer. Returns it, if it came, and the other lines.
local function next_answer(runner, child, seconds)
  local deadline, said = clock.now() + seconds, {}
  while true do
    local line = child:line(deadline)
    if line then
      runner.log:write("  ", line, "\n")
    end
    if not line or line:match("^@") then
      return line, said
    end
    said[#said + 1] = line
  end
end

-- Lua says the cause before its traceback, and Python after.
local function cause_of_exit(said, status, signal)
  local cause = (said[1] or ""):match("^Traceback") and said[#said] or said[1]
  local ending = signal ~= 0 and "signal " .. signal or "exit status " .. status
  return cause and ("%s (%s)"):format(cause:gsub("^%S*luajit%S*: ", ""), ending) or ending
end

local function skip_all(jobs, reason)
  for _, job in ipairs(jobs) do
    job.skipped = reason
  end
end

local function command_for(runner, jobs, more_words)
  local command = jobs[1].environment and { "env" } or {}
  local function append(words)
    for _, word in ipairs(words) do
      command[#command + 1] = word
    end
  end
  append(jobs[1].environment or {})
  append(runner.commands[jobs[1].program])
  for _, job in ipairs(jobs) do
    append(job.words)
    append(more_words or {})
  end
  return command
end

-- Runs jobs in one process until one fails, and returns that one.
local function run_process(runner, jobs)
  local started = clock.now()
  local child, cause = process.start(command_for(runner, jobs))
  if not child then
    return skip_all(jobs, cause)
  end
  for index, job in ipairs(jobs) do
    runner.log:write(job.program, " ", table.concat(job.words, " "), "\n")
    local limit = runner.limit + (index == 1 and START_SECONDS or 0)
    limit = math.max(0, math.min(limit, runner.deadline - clock.now()))
    local answer, said = next_answer(runner, child, limit)
    if not answer then
      local status, signal = child:finish()
      if status == NOT_INSTALLED then
        return skip_all(jobs, said[1] or "not installed")
      end
      job.failed = child.ended and cause_of_exit(said, status, signal)
        or ("no answer in %.0f s"):format(limit)
      return job
    end
    parse_answer(job, answer, clock.now() - started)
    runner.log:write(("  answered at %.2f s\n"):format(job.figures.elapsed))
  end
  next_answer(runner, child, EXIT_SECONDS)
  child:finish()
end

local function unsettled(jobs, failures)
  local left = {}
  for _, job in ipairs(jobs) do
    if not (job.figures or job.failed or job.skipped) then
      if (failures[job.words[1]] or 0) < MOST_FAILURES then
        left[#left + 1] = job
      else
        job.failed = "not tried, after this workload's earlier failures"
      end
    end
  end
  return left
end

local function run_batch(runner, jobs)
  local failures = {}
  while #jobs > 0 do
    if clock.now() >= runner.deadline then
      return skip_all(jobs, "the run's time was used up")
    end
    local failed = run_process(runner, jobs)
    if failed then
      failures[failed.words[1]] = (failures[failed.words[1]] or 0) + 1
      runner.log:write("  FAILED: ", failed.failed, "\n")
    end
    runner.log:flush()
    jobs = unsettled(jobs, failures)
  end
end

-- The unsettled jobs in lists that have the same key, in order of first use.
local function grouped(jobs, key_of)
  local by_key, groups = {}, {}
  for _, job in ipairs(unsettled(jobs, {})) do
    local key = key_of(job)
    if not by_key[key] then
      by_key[key] = {}
      groups[#groups + 1] = by_key[key]
    end
    table.insert(by_key[key], job)
  end
  return groups
end

local workers = {}

---Runs the jobs that allow it in about `count` processes at once, and ignores what they answer.
---@param runner bench.Runner
---@param jobs bench.Job[]
---@param count integer
function workers.precompile(runner, jobs, count)
  local chosen, children = {}, {}
  for _, job in ipairs(unsettled(jobs, {})) do
    chosen[#chosen + 1] = job.precompiled and job or nil
  end
  local function kind(job)
    return job.program .. table.concat(job.environment or {})
  end
  for _, group in ipairs(grouped(chosen, kind)) do
    local shares = math.ceil(count * #group / #chosen)
    for share = 1, math.min(shares, #group) do
      local part = {}
      for i = share, #group, shares do
        part[#part + 1] = group[i]
      end
      local command = command_for(runner, part, { "warmups=0", "runs=1", "window=0" })
      children[#children + 1] = process.start(command)
    end
  end
  local deadline = math.min(runner.deadline, clock.now() + PRECOMPILE_SECONDS)
  for _, child in ipairs(children) do
    repeat until not child:line(deadline)
    child:finish()
  end
end

---Settles every job: it gets `figures`, `failed` or `skipped`. Batches run in order of first use.
---@param runner bench.Runner
---@param jobs bench.Job[]
---@param on_batch fun(name: string, seconds: number)
function workers.run(runner, jobs, on_batch)
  for _, batch in ipairs(grouped(jobs, function(job) return job.batch end)) do
    local start = clock.now()
    run_batch(runner, batch)
    on_batch(batch[1].batch, clock.now() - start)
  end
end

return workers
