-- A script that never ends, and catches every error. On the CPU one launch would take weeks.
local ctx, x = ...
local n = ctx.device:sub(1, 3) == "cpu" and 2 ^ 51 or 2 ^ 39

while true do
  pcall(function()
    ctx:parallel_for(n, function(i)
      if i == n - 1 then x[0] = 1 end
    end)
    ctx:sync()
  end)
end
