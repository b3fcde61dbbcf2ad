-- Turns a case whose jobs have run into records, one a row. A row whose values are wrong gets no
-- figure, so it can be neither a baseline nor a win.

local judge = {}

---@class bench.Record
---@field case string
---@field group string
---@field title string
---@field unit string
---@field label string
---@field figure number?
---@field ratio number?
---@field target string?
---@field verdict string? "met", "missed", "failed", "wrong" or "skipped"
---@field checked string? "yes" if another job computed the same values
---@field note string?

---Why `values` are not to be trusted, or nil.
---@param values number[]
---@param expected number[]
---@param tolerance number?
---@return string?
function judge.difference(values, expected, tolerance)
  if #values ~= #expected then
    return ("%d values, not %d"):format(#values, #expected)
  end
  for i, value in ipairs(values) do
    if value ~= value or value == 0 or math.abs(value) == math.huge then
      return ("value %d is %g"):format(i, value)
    elseif math.abs(value - expected[i]) > (tolerance or 1e-9) * math.abs(value) then
      return ("value %d is %.15g, not %.15g"):format(i, value, expected[i])
    end
  end
end

---The same for two sketches, whose distance is taken relative to the length of the expected one.
---@param values number[]
---@param expected number[]
---@param tolerance number
---@return string?
function judge.distance(values, expected, tolerance)
  if #values ~= #expected then
    return ("%d values, not %d"):format(#values, #expected)
  end
  local apart, length = 0, 0
  for i, value in ipairs(values) do
    apart, length = apart + (value - expected[i]) ^ 2, length + expected[i] ^ 2
  end
  local distance = math.sqrt(apart / length)
  if distance ~= distance then
    return "the values vanish or are not finite"
  end
  return distance > tolerance and ("the values are off by %.2g"):format(distance) or nil
end

---@param case bench.Case
---@param values number[]
---@param expected number[]
---@param tolerance? number in place of the case's
---@return string?
function judge.mismatch(case, values, expected, tolerance)
  local compare = case.sketched and judge.distance or judge.difference
  return compare(values, expected, tolerance or case.tolerance)
end

-- For each work, the jobs that answered with sound values; the first is the one to agree with.
local function answers_by_work(case, references)
  local answers = {}
  local function add(job)
    if job.values and not judge.mismatch(case, job.values, job.values) then
      answers[job.work] = answers[job.work] or {}
      table.insert(answers[job.work], job)
    end
  end
  for _, job in ipairs(references) do
    add(job)
  end
  for _, row in ipairs(case.rows) do
    for _, job in ipairs(row.jobs) do
      add(job)
    end
  end
  return answers
end

-- Returns what is wrong with the job's values, else whether another job agrees with them.
local function check_values(case, job, answers, tolerance)
  local first = answers and answers[1] or job
  local difference = judge.mismatch(case, job.values, first.values, tolerance)
  if difference then
    return ("%s (compared with %s)"):format(difference, first.program)
  end
  for _, other in ipairs(answers) do
    if other ~= job and not judge.mismatch(case, job.values, other.values, tolerance) then
      return nil, #job.values > 0
    end
  end
end

local function best_time(row, _)
  local best
  for _, job in ipairs(row.jobs) do
    best = job.figures and math.min(best or math.huge, job.figures.time) or best
  end
  return best
end

local function measure(case, row, answers, record)
  local failed, skipped
  for _, job in ipairs(row.jobs) do
    failed, skipped = failed or job.failed, skipped or job.skipped
    if job.values then
      local wrong, checked = check_values(case, job, answers[job.work], row.tolerance)
      local baseline = case.rows[1].jobs[1].figures
      if row.same_bits and baseline and baseline.bits ~= job.figures.bits then
        wrong = wrong or "the bits are not the baseline's"
      end
      if wrong then
        record.verdict, record.note, record.checked = "wrong", wrong, nil
        return
      end
      record.checked = checked and "yes" or record.checked
    end
  end
  local figure, note = (row.figure or best_time)(row, case)
  record.figure, record.note = figure and figure * case.scale, failed or skipped or note
  record.verdict = failed and "failed" or skipped and "skipped" or nil
end

local function compare(row, record, baseline)
  if row.target then
    record.target = ("%.3g x"):format(row.target)
  elseif row.margin then
    record.target = ("+%g %s"):format(row.margin, record.unit)
  elseif row.limit then
    record.target = ("%g %s"):format(row.limit, record.unit)
  end
  if not (record.figure and baseline.figure) or record == baseline then
    return
  end
  record.ratio = record.figure / baseline.figure
  if record.target and not record.verdict and not baseline.verdict then
    local most = row.target and row.target * baseline.figure or row.limit
      or baseline.figure + row.margin
    record.verdict = record.figure <= most and "met" or "missed"
  end
end

---@param case bench.Case
---@param references bench.Job[] jobs of no row, whose values are taken as right
---@param with_targets boolean
---@return bench.Record[]
---@return boolean sound nothing but a peer failed or was wrong
function judge.case(case, references, with_targets)
  local answers, records, sound = answers_by_work(case, references), {}, true
  for i, row in ipairs(case.rows) do
    local record = {
      case = case.name, group = case.group, title = case.title, unit = case.unit, label = row.label,
    }
    records[i] = record
    measure(case, row, answers, record)
    compare(with_targets and row or {}, record, records[1])
    sound = sound and (row.optional or record.verdict ~= "failed" and record.verdict ~= "wrong")
  end
  return records, sound
end

return judge
