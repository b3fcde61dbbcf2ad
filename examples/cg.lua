-- Solves A x = b by Jacobi-preconditioned conjugate gradients. The kernels are Lua, and the whole
-- solve is one graph launch: the loop and its test run on the device. saved/run.c can run
-- what --save writes.
--
--     luajit examples/cg.lua [--save=FILE] [FILE.mtx]
package.path = (arg[0]:match("^.*/") or "") .. "?.lua;" .. package.path
local mf = require "moonflow"
local System = require "common.system"
local program = require "common.program"

local saved = program.option("save")
local ctx = program.try(mf.context)
local A = System.new(ctx, arg[1])
local n = A.size

local x, r, p = ctx:data("f64", n), ctx:data("f64", n), ctx:data("f64", n)
local rr, rz, goal = ctx:scalar("f64"), ctx:scalar("f64"), ctx:scalar("f64")

local function dot(out, u, v)
  ctx:reduce(out, "sum", n, function(i) return u[i] * v[i] end)
end

local function multiply(out, v)
  ctx:parallel_for(n, function(i)
    local sum = 0
    for k = A.offsets[i], A.offsets[i + 1] - 1 do
      sum = sum + A.values[k] * v[A.indices[k]]
    end
    out[i] = sum
  end)
end

local function start()
  ctx:parallel_for(n, function(i)
    x[i] = 0
    r[i] = 1
    p[i] = r[i] / A.diagonal[i]
  end)
  dot(rz, r, p)
  dot(rr, r, r)
end

local function iterate()
  local q, z = ctx:temp("f64", n), ctx:temp("f64", n)
  local pq, old_rz = ctx:temp("f64"), ctx:temp("f64"):copy(rz)
  multiply(q, p)
  dot(pq, p, q)
  ctx:parallel_for(n, function(i)
    local alpha = old_rz[0] / pq[0]
    x[i] = x[i] + alpha * p[i]
    r[i] = r[i] - alpha * q[i]
    z[i] = r[i] / A.diagonal[i]
  end)
  dot(rz, r, z)
  dot(rr, r, r)
  ctx:parallel_for(n, function(i)
    local beta = rz[0] / old_rz[0]
    p[i] = z[i] + beta * p[i]
  end)
end

local iterations
local solve = ctx:record(function()
  start()
  iterations = ctx:loop_while(function() return rr[0] > goal[0] end, iterate,
    { max = A.most_iterations })
end)

-- A goal that is met at once keeps compiling and uploading out of the timing.
goal:set(math.huge)
solve:launch()
goal:set(A.goal)
ctx:sync()
if saved then
  program.try(solve.save, solve, saved, { x = x, goal = goal, iterations = iterations })
end

local started = program.now()
solve:launch()
local count = tonumber(iterations:get()) --[[@as integer]]
A:report(x, count, program.now() - started)
ctx:finalize()
