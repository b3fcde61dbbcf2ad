-- Random chains of scans, selections and their neighbours, which must give what plain Lua does: at
-- the root, in a graph that is launched twice, and in a device loop.
--   luajit spec/support/random_scans.lua FIRST_SEED COUNT [MOST_ELEMENTS]
-- It prints how many tasks were fused, or the program that fails.
local mf = require "moonflow"
local Draw = require "spec.model.draw"
local sequential = require "bench.sequential"

-- X and Y are arrays, perhaps the same, and Z is another than X.
local STATEMENTS = {
  "ctx:parallel_for(n, function(i) X[i] = (Y[i] + i) % 50 end)",
  "ctx:parallel_for(n, function(i) if Y[i] % 3 == 0 then X[i] = 7 end end)",
  "ctx:parallel_for(n, function(i) X[i] = Z[n - 1 - i] % 11 end)",
  "ctx:parallel_for(1, function() count[0] = X[n - 1] % 9 end)",
  "ctx:parallel_for(1, function() X[0] = count[0] % 5 end)",
  "ctx:reduce(count, 'max', n, function(i) return X[i] % 100 end)",
  "ctx:scan(X, 'sum', n, function(i) return Y[i] % 7 end)",
  "ctx:scan(X, 'max', n, function(i) return (Y[i] + count[0]) % (i + 1) end)",
  "ctx:scan(X, 'sum', math.ceil(n / 3), function(i) return Z[n - 1 - i] % 5 end)",
  "ctx:scan(X, 'sum', n, function(i) local s = 0 for j = 0, 40 do s = s + Z[(i + j) % n] end "
    .. "return s % 3 end)",
  "ctx:select(X, count, n, function(i) return Y[i] % 3 ~= 1, Y[i] % 20 + i % 2 end)",
  "ctx:select(X, count, n, function(i) if i % 4 < count[0] % 4 then return true, Z[i] end end)",
  "do local t = ctx:temp(type, n) ctx:parallel_for(n, function(i) t[i] = Y[i] % 4 end) "
    .. "ctx:scan(X, 'sum', n, function(i) return t[i] end) end",
  "do local t = ctx:temp(type, n) ctx:scan(t, 'sum', n, function(i) return Y[i] % 2 end) "
    .. "ctx:parallel_for(n, function(i) X[i] = t[i] % 90 end) end",
}

local function draw_source(draw)
  local names = { "a", "b", "c" }
  local lines = { "local ctx, type, n, count, a, b, c = ..." }
  for k = 1, draw:between(2, 6) do
    local x = draw:between(1, 3)
    lines[k + 1] = draw:pick(STATEMENTS):gsub("%f[%w]%u%f[%W]",
      { X = names[x], Y = draw:pick(names), Z = names[x % 3 + 1] })
  end
  return table.concat(lines, "\n")
end

local WAYS = {
  root = function(_, body)
    body()
    body()
  end,
  graph = function(ctx, body)
    local graph = ctx:record(body)
    graph:launch()
    ctx:profile(function() graph:launch() end)
  end,
  loop = function(ctx, body)
    ctx:loop_while(function() return true end, body, { max = 2 })
  end,
}

local function check(source, type, n, way)
  -- A u8 maximum must wrap each term before it compares.
  source = type == "u8" and source:gsub("%(i %+ 1%)", "(i %% 256 + 1)") or source
  local program, ctx = assert(loadstring(source, "=program")), mf.context { warnings = "off" }
  local function run(context, submit)
    local data = { context:scalar("i32"):fill(2) }
    for k = 2, 4 do
      local array = context:data(type, n)
      context:parallel_for(n, function(i) array[i] = (i * 37 + k * 11) % 101 end)
      data[k] = array
    end
    submit(context, function() program(context, type, n, unpack(data)) end)
    return data
  end
  local got = run(ctx, WAYS[way])
  local expected = run(sequential.context(), WAYS.root)
  assert(got[1]:get() == expected[1]:get(), "the count differs")
  for k = 2, 4 do
    for i, value in ipairs(got[k]:get()) do
      assert(value == expected[k][i - 1], "an array differs")
    end
  end
  local fused = ctx:stats().fused_tasks
  ctx:finalize()
  return fused
end

local first, count, most = tonumber(arg[1]), tonumber(arg[2]), tonumber(arg[3] or 12000)
local fused = 0
for seed = first, first + count - 1 do
  local draw = Draw.new(seed)
  local source, n = draw_source(draw), draw:between(1, draw:pick { 3, 3000, most, most })
  local type = draw:pick { "u8", "i32", "i32", "f32", "f64" }
  local way = draw:pick { "root", "graph", "graph", "loop", "loop" }
  local ok, result = pcall(check, source, type, n, way)
  if not ok then
    error(("seed %d, %d of %s, %s: %s\n%s"):format(seed, n, type, way, result, source), 0)
  end
  fused = fused + result
end
print(fused)
