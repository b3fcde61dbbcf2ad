-- A script that behaves.
local ctx, x = ...

ctx:parallel_for(#x, function(i)
  x[i] = i * i
end)
