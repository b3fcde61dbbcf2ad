-- A stand-in for the part of Moonflow that the workloads use. It runs each task at once, in plain
-- Lua, and so gives the right values at small sizes on a machine with no other contender.

local BLOCK = 256

-- ---- The kernels of kernels.cuh ----

local kernels = {}

local function wrap_around(value)
  return value - math.floor(value * (1 / 1000003)) * 1000003
end

function kernels.fill_pattern(n, seed, out)
  for i = 0, n - 1 do
    out.flat[i] = 1 + (i * 37 + seed * 101) % 1009
  end
end

function kernels.checksum(n, data, total)
  for i = 0, n - 1 do
    total[0] = total[0] + (1 + i % 7) * data.flat[i] ^ 2
  end
end

function kernels.axpy(n, a, x, y)
  for i = 0, n - 1 do
    y[i] = y[i] + a * x[i]
  end
end

function kernels.axpy_mirrored(n, a, x, y)
  for i = 0, n - 1 do
    y[i] = y[i] + a * x[n - 1 - i]
  end
end

function kernels.blend(n, left, middle, right, out)
  for i = 0, n - 1 do
    out[i] = wrap_around(left[i] + 2 * middle[i] + 3 * right[i])
  end
end

function kernels.accumulate(step, total)
  total[0] = total[0] + step
end

local function work(iterations, out, a, b, c)
  for i = 0, BLOCK - 1 do
    local sum = 4 * i + 6
    for _ = 1, iterations do
      sum = sum * 0.999 + 2
    end
    local input = (a and 2 * a[i] or 0) + (b and 3 * b[i] or 0) + (c and 5 * c[i] or 0)
    out[i] = wrap_around(out[i] + input + math.floor(sum))
  end
end

kernels.work0, kernels.work1, kernels.work2, kernels.work3 = work, work, work, work

-- ---- Data: tables that count from 0. `flat` numbers the elements of a grid in one row. ----

local Data = {}
Data.__index = Data

-- `#` must count elements, and LuaJIT asks only userdata for its length.
---@return any
local function new_data(length, fields)
  local data = newproxy(true)
  local meta = getmetatable(data)
  meta.__index, meta.__newindex = setmetatable(fields, Data), fields
  meta.__len = function() return length end
  fields.flat = fields.flat or fields
  return data
end

local function new_grid(rows, columns)
  local fields = {}
  for i = 0, rows - 1 do
    fields[i] = {}
  end
  fields.flat = setmetatable({}, {
    __index = function(_, at) return fields[math.floor(at / columns)][at % columns] end,
    __newindex = function(_, at, value) fields[math.floor(at / columns)][at % columns] = value end,
  })
  return new_data(rows * columns, fields)
end

function Data:write()
  return self
end

function Data:get()
  return self[0]
end

function Data:set(source)
  for i = 0, #self - 1 do
    self[i] = source[i]
  end
  return self
end

-- The workloads split only unwritten data, and never use the whole again.
function Data:split(count)
  local parts = {}
  for i = 1, count do
    parts[i] = new_data(#self / count, {})
  end
  return parts
end

-- ---- The context ----

local Context = {}

function Context.data(_, _, rows, columns)
  return columns and new_grid(rows, columns) or new_data(rows or 1, {})
end

function Context:zeros(type, length)
  local zeros = setmetatable({}, { __index = function() return 0 end })
  return Data.set(self:data(type, length), zeros)
end

Context.temp, Context.scalar = Context.data, Context.zeros

function Context.launch(_, kernel, _, ...)
  kernel(...)
end

function Context.parallel_for(_, range, body)
  if type(range) == "number" then
    for i = 0, range - 1 do
      body(i)
    end
    return
  end
  for i = range[1][1], range[1][2] - 1 do
    for j = range[2][1], range[2][2] - 1 do
      body(i, j)
    end
  end
end

function Context:reduce(out, operation, range, body)
  local result = operation == "max" and -math.huge or 0
  self:parallel_for(range, function(i, j)
    result = operation == "max" and math.max(result, body(i, j)) or result + body(i, j)
  end)
  out[0] = result
end

function Context:loop_while(condition, body, options)
  local passes = self:scalar("i64")
  while passes[0] < options.max and condition() do
    body()
    passes[0] = passes[0] + 1
  end
  return passes
end

function Context:loop_until(body, condition, options)
  local first = true
  return self:loop_while(function() return first or not condition() end, function()
    first = false
    body()
  end, options)
end

function Context.scope(_, body)
  body()
end

function Context.record(_, body)
  return { launch = body }
end

function Context.stats()
  return {}
end

function Context.sync() end

Context.finalize = Context.sync

return {
  context = function() return Context end,
  box = function(...) return { ... } end,
  module = function()
    return { kernel = function(_, name) return kernels[name] end }
  end,
}
