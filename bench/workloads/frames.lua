-- A frame loop: four kernels that can be fused, a reduction, and a wait for its result. Frames
-- start `pace` milliseconds apart, so that the loop outlasts whatever is compiled behind it.

local clock = require "bench.clock"

local FIRST_FRAMES = 3 -- which may wait for the compiler

local function frames(bench, job)
  local ctx, n, dt = bench.ctx, job.n, 0.01
  local x, v = bench:patterned(ctx:data("f64", n), 0), bench:patterned(ctx:data("f64", n), 1)
  local force, energy = ctx:data("f64", n), ctx:scalar("f64")
  local function submit()
    ctx:parallel_for(n, function(i) force[i] = -x[i] end)
    ctx:parallel_for(n, function(i) force[i] = force[i] - 0.1 * v[i] end)
    ctx:parallel_for(n, function(i) v[i] = v[i] + dt * force[i] end)
    ctx:parallel_for(n, function(i) x[i] = x[i] + dt * v[i] end)
    ctx:reduce(energy, "sum", n, function(i) return x[i] * x[i] + v[i] * v[i] end)
  end
  local times, total, longest = {}, 0, 0
  for frame = 1, job.frames do
    local start = clock.now()
    if job.scopes then
      ctx:scope(submit)
    else
      submit()
    end
    total = total + energy:get()
    times[frame] = clock.now() - start
    if frame > FIRST_FRAMES and times[frame] > longest then
      longest, bench.figures.longest_at = times[frame], frame
    end
    repeat until clock.now() >= start + job.pace / 1000
  end
  bench.figures.longest = longest
  return clock.median(times), { total }
end

return { frames = frames }
