-- Turns cases into comparisons of Moonflow with itself under another environment, such as the
-- LUA_CPATH of another build. Each of Moonflow's rows becomes a case; the other contenders sit out.

local TARGET = 1.05

local function copy(original)
  local twin = {}
  for key, value in pairs(original) do
    twin[key] = value
  end
  return twin
end

---@param cases bench.Case[]
---@param setting string NAME=VALUE
---@return bench.Case[]
return function(cases, setting)
  local compared, twins = {}, {}
  local function twin_of(job)
    if not twins[job] then
      twins[job] = copy(job)
      twins[job].batch = job.batch .. ", other"
      twins[job].environment = { setting, unpack(job.environment or {}) }
    end
    return twins[job]
  end
  for _, case in ipairs(cases) do
    for _, row in ipairs(case.rows) do
      if row.jobs[1].in_lua then
        local other = { label = "other", jobs = {}, figure = row.figure }
        for i, job in ipairs(row.jobs) do
          other.jobs[i] = twin_of(job)
        end
        local pair = copy(case)
        pair.name, pair.group = ("%s (%s)"):format(case.name, row.label), "against"
        pair.rows =
          { other, { label = "this", jobs = row.jobs, figure = row.figure, target = TARGET } }
        compared[#compared + 1] = pair
      end
    end
  end
  return compared
end
