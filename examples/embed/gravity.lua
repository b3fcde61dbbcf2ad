-- The host's first script. It gets the host's objects, and returns the graph of one frame.
local ctx, particles, dt = ...
local X, Y, VX, VY = 0, 1, 2, 3

return ctx:record(function()
  ctx:parallel_for(particles.shape[1], function(i)
    particles[i][VY] = particles[i][VY] - 9.81 * dt[0]
    particles[i][X] = particles[i][X] + particles[i][VX] * dt[0]
    particles[i][Y] = particles[i][Y] + particles[i][VY] * dt[0]
  end)
end)
