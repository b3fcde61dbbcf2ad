-- A script that fails halfway through its graph. What it has recorded by then must never run.
local ctx, particles = ...

return ctx:record(function()
  particles:fill(0)
  ctx:parallel_for(particles.shape[1], function(i)
    particles[i][0] = "left"
  end)
end)
