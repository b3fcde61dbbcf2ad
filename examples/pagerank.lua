-- PageRank by power iteration, with atomic adds, in a loop that the device ends by itself.
-- Each stored entry (i, j) of the matrix is a link from i to j, whatever its value.
--
--     luajit examples/pagerank.lua FILE.mtx
package.path = (arg[0]:match("^.*/") or "") .. "?.lua;" .. package.path
local mf = require "moonflow"
local mtx = require "moonflow.mtx"
local program = require "common.program"

local DAMPING, TOLERANCE, SHOWN = 0.85, 1e-11, 10

program.check(arg[1], "usage: pagerank.lua FILE.mtx")
local links = program.try(mtx.read, arg[1])
local n = links.rows
program.check(n == links.columns, "the matrix is not square: it is %d x %d", n, links.columns)
program.check(n > 0, "the matrix is empty")

local ctx = program.try(mf.context)
local offsets = ctx:wrap("i32", links.offsets, n + 1)
local targets = ctx:wrap("i32", links.indices, links.count)
local rank, change = ctx:data("f64", n):fill(1 / n), ctx:scalar("f64")

local iterations = ctx:loop_until(function()
  local received, stranded = ctx:temp("f64", n):fill(0), ctx:temp("f64")
  ctx:parallel_for(n, function(i)
    local first, stop = offsets[i], offsets[i + 1]
    for k = first, stop - 1 do
      mf.atomic_add(received, targets[k], rank[i] / (stop - first))
    end
  end)
  -- A vertex with no links shares its rank among all.
  ctx:reduce(stranded, "sum", n, function(i)
    if offsets[i] == offsets[i + 1] then
      return rank[i]
    end
    return 0
  end)
  ctx:reduce(change, "sum", n, function(i)
    local old = rank[i]
    rank[i] = (1 - DAMPING) / n + DAMPING * (received[i] + stranded[0] / n)
    return math.abs(rank[i] - old)
  end)
end, function() return change[0] < TOLERANCE end, { max = 1000 })

-- The check, in plain Lua: the ranks are a fixed point.
local ranks, errors, shared, order = rank:get() --[[@as table]], {}, 1 - DAMPING, {}
for i = 1, n do
  errors[i], order[i] = ranks[i], i
end
for i = 1, n do
  local first, stop = links.offsets[i - 1], links.offsets[i]
  shared = shared + (first == stop and DAMPING * ranks[i] or 0)
  for k = first, stop - 1 do
    local target = links.indices[k] + 1
    errors[target] = errors[target] - DAMPING * ranks[i] / (stop - first)
  end
end
local residual = 0
for i = 1, n do
  residual = residual + math.abs(errors[i] - shared / n)
end
program.check(residual < 100 * TOLERANCE, "PageRank did not converge: the residual is %g", residual)

-- Atomic adds round differently from run to run, which must not reorder ties.
table.sort(order, function(a, b)
  local left, right = math.floor(ranks[a] * 1e12 + 0.5), math.floor(ranks[b] * 1e12 + 0.5)
  return left > right or (left == right and a < b)
end)
print("device: " .. ctx.device)
print(("iterations: %d"):format(tonumber(iterations:get())))
for place = 1, math.min(SHOWN, n) do
  print(("vertex %d: %.8f"):format(order[place], ranks[order[place]]))
end
ctx:finalize()
