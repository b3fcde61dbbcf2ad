-- Task Bench's METG(50%): the least wall time per task at which a contender still does half of
-- the arithmetic per second that the best contender does at any size.

local granularity = {}

local function iterations_of(job)
  return tonumber(job.work:match("iterations=(%d+)"))
end

local function peak_rate(case)
  local peak = 0
  for _, row in ipairs(case.rows) do
    for _, job in ipairs(row.jobs) do
      if job.figures then
        peak = math.max(peak, iterations_of(job) / job.figures.time)
      end
    end
  end
  return peak
end

-- The row's best time at each size, with its efficiency, largest size first.
local function curve(row, peak)
  local best, points = {}, {}
  for _, job in ipairs(row.jobs) do
    if job.figures then
      local iterations = iterations_of(job)
      best[iterations] = math.min(best[iterations] or math.huge, job.figures.time)
    end
  end
  for iterations, time in pairs(best) do
    points[#points + 1] = { size = iterations, time = time, efficiency = iterations / time / peak }
  end
  table.sort(points, function(a, b) return a.size > b.size end)
  return points
end

---Interpolates between the smallest size that is efficient enough and the next smaller one.
---@param row bench.Row
---@param case bench.Case
---@return number? seconds
---@return string? note
function granularity.smallest_efficient(row, case)
  local points = curve(row, peak_rate(case))
  for i = #points, 1, -1 do
    local above, below = points[i], points[i + 1]
    if above.efficiency >= 0.5 and not below then
      return above.time, "or less: efficient at the smallest size"
    elseif above.efficiency >= 0.5 then
      local part = (0.5 - below.efficiency) / (above.efficiency - below.efficiency)
      return below.time + part * (above.time - below.time)
    end
  end
  return points[1] and points[1].time, points[1] and "or more: efficient at no size"
end

return granularity
