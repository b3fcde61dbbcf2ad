-- Work that runs far too long, for a restricted state to submit and cancel. Each function takes a
-- context, an i32 scalar that it sets to 1 only if it runs to its end, and `size`, which turns a
-- count that takes a GPU about a second into the one to use.
local mf = require "moonflow"

local runaways = {}

local function add(name, submit)
  runaways[#runaways + 1] = { name = name, submit = submit }
end

local function spin(ctx, ended, n)
  ctx:parallel_for(1, function()
    local k, x = 0, 1
    while k < n do
      k, x = k + 1, x * 0.5 + 1
    end
    ended[0] = x > 0 and 1 or 2
  end)
end

local function series(n)
  local sum = 0
  for k = 1, n do
    sum = sum * 0.5 + k
  end
  return sum
end

add("a while loop", function(ctx, ended, size)
  spin(ctx, ended, size(2 ^ 26))
end)

add("nested loops at many indices", function(ctx, ended, size)
  local n = size(2 ^ 14)
  ctx:parallel_for(2 ^ 18, function(i)
    local x = i
    for k = 0, n do
      for j = k, k + 99 + i % 2 do
        x = x * 0.5 + j
      end
    end
    if x > 0 and i == 2 ^ 18 - 1 then ended[0] = 1 end
  end)
end)

add("a long range", function(ctx, ended, size)
  local n = size(2 ^ 39)
  ctx:parallel_for(n, function(i)
    if i == n - 1 then ended[0] = 1 end
  end)
end)

add("a range of two dimensions", function(ctx, ended, size)
  local n = size(2 ^ 39) / 1024
  ctx:parallel_for({ n, 1024 }, function(i, j)
    if i == n - 1 and j == 0 then ended[0] = 1 end
  end)
end)

add("a reduction", function(ctx, ended, size)
  local n = size(2 ^ 39)
  ctx:reduce(ended, "max", n, function(i)
    return i == n - 1 and 1 or 0
  end)
end)

add("a shared loop in order", function(ctx, ended, size)
  local n = size(2 ^ 26)
  ctx:parallel_for(4, function(i)
    local sum = 0
    for k = 0, n do
      sum = sum + math.sqrt(k + i)
    end
    ended[0] = sum > 0 and 1 or 2
  end)
end)

add("a loop that blocks share", function(ctx, ended, size)
  local n = size(2 ^ 36)
  ctx:parallel_for(2, mf.fast(function(i)
    local sum = 0
    for k = 0, n do
      sum = sum + math.sqrt(k + i)
    end
    ended[0] = sum > 0 and 1 or 2
  end))
end)

add("a loop inside a shared one", function(ctx, ended, size)
  local n = size(2 ^ 23)
  ctx:parallel_for(2, function(i)
    local sum = 0
    for k = 0, 63 do
      sum = sum + series(n + k + i)
    end
    ended[0] = sum > 0 and 1 or 2
  end)
end)

add("a scan", function(ctx, ended, size)
  local n, out = size(2 ^ 21), ctx:data("f64", 16)
  ctx:scan(out, "sum", #out, function(i)
    return series(n + i)
  end)
  spin(ctx, ended, size(2 ^ 25))
end)

add("a matrix product", function(ctx, ended, size)
  local n = math.min(size(1024), 2048)
  local a, c = ctx:data("f32", n, n):fill(1), ctx:data("f32", n, n)
  ctx:matmul(c, a, a)
  spin(ctx, ended, size(2 ^ 25))
end)

add("a device loop", function(ctx, ended, size)
  local n, count = size(2 ^ 20), ctx:zeros("f64", 64)
  ctx:loop(n, function()
    ctx:parallel_for(#count, function(i)
      count[i] = count[i] + 1
      ended[0] = count[i] == n and 1 or 0
    end)
  end)
end)

add("a queue of launches", function(ctx, ended, size)
  local x, n, launches = ctx:zeros("f64", 2 ^ 20), size(2 ^ 14), 200
  for launch = 1, launches do
    x:fill(launch)
    ctx:parallel_for(#x, function(i)
      x[i] = x[i] + series(n + i % 2)
      if launch == launches and i == #x - 1 then ended[0] = 1 end
    end)
  end
end)

return runaways
