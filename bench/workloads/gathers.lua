-- The time that compiling takes for each checked gather of one kernel. Its jobs need a cold cache.

local PERIOD = 10

local workloads = {}

-- The indices repeat, so the mean is the same for every multiple of the period.
function workloads.gathers(bench, job)
  local ctx, n, count = bench.ctx, 64, job.count
  local values, indices, lines = {}, {}, { "return function(i, x, at, y) local sum = 0" }
  for k = 1, n + count do
    values[k], indices[k] = k, 3 * k % PERIOD
  end
  for k = 1, count do
    lines[k + 1] = ("sum = sum + x[at[i + %d]]"):format(k - 1)
  end
  local kernel = assert(load(("%s y[i] = sum / %d end"):format(table.concat(lines, "\n"), count)))()
  local x, at, y = ctx:from("f32", values), ctx:from("i32", indices), ctx:data("f32", n)
  local seconds = bench:time_once(1, function() ctx:parallel_for(n, kernel, x, at, y) end)
  return seconds / count, y:get()
end

return workloads
