-- The parts that cases are made of. Equal jobs are one job, so they run once.

local clock = require "bench.clock"

---@class bench.Row
---@field label string
---@field jobs bench.Job[]
---@field figure fun(row: bench.Row, case: bench.Case): number?, string? default: the best time
---@field target number? the most that its ratio to the baseline may be
---@field margin number? or the most that it may exceed the baseline by, in the case's unit
---@field limit number? or the most that it may be, in that unit
---@field tolerance number? in place of the case's
---@field same_bits boolean? its result must have the baseline's bits
---@field optional boolean? a peer, whose failure does not fail the run

---@class bench.Case
---@field name string
---@field title string
---@field group string
---@field unit string
---@field scale number from a figure (seconds or bytes) to the unit
---@field tolerance number? relative, between the values of two contenders
---@field sketched boolean? the values are a sketch, and the tolerance is for it as a whole
---@field rows bench.Row[]

---@class bench.Settings
---@field device string for the GPU cases
---@field small boolean
---@field multiprocessors integer
---@field matrices string
---@field turns integer? of the cases that the host limits; 4

local IN_LUA = { moonflow = true, start = true, twenty = true }

local function words_of(parameters)
  local words = {}
  for key, value in pairs(parameters) do
    if type(key) == "string" then
      words[#words + 1] = key .. "=" .. (value == true and "1" or value)
    end
  end
  table.sort(words)
  return words
end

---@class bench.Builder
---@field settings bench.Settings
---@field jobs table<string, bench.Job>
---@field cases bench.Case[]
---@field group string of the cases that are being added
local Builder = {}
Builder.__index = Builder

function Builder:size(full, small)
  return self.settings.small and small or full
end

-- `work` is {workload, sizes...}; `options` change how it is done, and never the values.
function Builder:job(program, work, options, batch)
  local runs = { warmups = self:size(4, 3), runs = self:size(5, 1) }
  local words = { work[1], unpack(words_of(work)) }
  local job = { program = program, work = table.concat(words, " "), batch = batch or program }
  for _, more in ipairs { runs, options or {} } do
    for _, word in ipairs(words_of(more)) do
      words[#words + 1] = word
    end
  end
  job.words, job.in_lua = words, IN_LUA[program]
  local key = job.batch .. " " .. table.concat(words, " ")
  self.jobs[key] = self.jobs[key] or job
  return self.jobs[key]
end

function Builder:lua_job(work, options, batch)
  options = options or {}
  options.device = options.device or self.settings.device
  return self:job("moonflow", work, options, batch or ("moonflow on " .. options.device))
end

function Builder:add(case)
  case.group, case.unit = case.group or self.group, case.unit or "us per task"
  case.scale = case.scale or 1e6
  self.cases[#self.cases + 1] = case
  return case
end

function Builder.row(label, job, fields)
  fields = fields or {}
  fields.label, fields.jobs = label, { job }
  return fields
end

-- The host's speed wanders over seconds, so the cases that it limits are run in turns. The rows
-- have their first; `jobs_of` gives a job for each row in a later one.
function Builder:add_turns(rows, jobs_of)
  for turn = 2, self:size(self.settings.turns or 4, 1) do
    for i, job in ipairs { jobs_of(turn) } do
      job.turn = turn
      table.insert(rows[i].jobs, job)
    end
  end
end

---Skips the case unless its matrix is there.
function Builder.require_file(case, path)
  local file = io.open(path)
  if file then
    file:close()
    return
  end
  for _, each in ipairs(case.rows) do
    each.jobs[1].skipped = "no " .. path .. "; set MOONFLOW_MATRICES"
  end
end

function Builder.figure_named(name)
  return function(of_row)
    local figures = of_row.jobs[1].figures
    return figures and figures[name]
  end
end

-- The first start fills the disk cache.
function Builder.median_start(of_row)
  local times = {}
  for turn = 2, #of_row.jobs do
    local figures = of_row.jobs[turn].figures
    times[#times + 1] = figures and figures.elapsed
  end
  return #times > 0 and clock.median(times) or nil
end

return Builder
