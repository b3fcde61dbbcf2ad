-- The script after an edit: two kernels, and a wind from the left.
local ctx, particles, dt = ...
local n, VELOCITY = particles.shape[1], 2
local acceleration = ctx:from("f64", { 3, -9.81 })

return ctx:record(function()
  ctx:parallel_for({ n, 2 }, function(i, axis)
    particles[i][VELOCITY + axis] = particles[i][VELOCITY + axis] + acceleration[axis] * dt[0]
  end)
  ctx:parallel_for({ n, 2 }, function(i, axis)
    particles[i][axis] = particles[i][axis] + particles[i][VELOCITY + axis] * dt[0]
  end)
end)
