-- A script with hardly any data, whose graph doubles until it would fill the host's memory.
local ctx, x = ...

local graph = ctx:record(function() x:fill(1) end)
for _ = 1, 40 do
  graph = ctx:record(function()
    graph:launch()
    graph:launch()
  end)
end
