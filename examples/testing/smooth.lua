-- The code under test: a three-point mean, whose ends repeat the nearest value.
return function(ctx, out, x)
  local last = #x - 1
  ctx:parallel_for(#x, function(i)
    out[i] = (x[math.max(i - 1, 0)] + x[i] + x[math.min(i + 1, last)]) / 3
  end)
  return out
end
