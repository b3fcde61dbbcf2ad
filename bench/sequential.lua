-- A stand-in for the part of Moonflow that the workloads use. It runs each task at once, in plain
-- Lua, and so gives the right values at small sizes on a machine with no other contender.

local ffi = require "ffi"
local inputs = require "bench.workloads.inputs"

local BLOCK = 256

-- ---- The kernels of kernels.cuh and inputs.cu ----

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

function kernels.fill_uniform(n, seed, low, high, out)
  for i = 0, n - 1 do
    out.flat[i] = inputs.uniform(i, seed, low, high)
  end
end

-- Plain Lua computes in doubles, so its bits are not hashed.
function kernels.summarize(n, data, sketch)
  local chunk_length = math.ceil(n / 65536)
  for i = 0, n - 1 do
    local k = math.floor(i / chunk_length) % #sketch
    sketch[k] = sketch[k] + (inputs.draw(i, 0) % 2 == 1 and -1 or 1) * data.flat[i]
  end
end

-- ---- Data: its elements are in the FFI array `flat`, and its rows point into that. ----
-- Structs are in a plain list.

local C_TYPES = { f32 = "float[?]", i32 = "int32_t[?]", u8 = "uint8_t[?]", complex64 = "float[?]" }

local Data = {}

local function entries(pointer, length, shape, axis)
  if axis >= #shape then
    return pointer
  end
  local list, stride = {}, length / shape[axis]
  for i = 0, shape[axis] - 1 do
    list[i] = entries(pointer + i * stride, stride, shape, axis + 1)
  end
  return list
end

-- `#` must count elements, and LuaJIT asks only userdata for its length.
---@return any
local function new_data(element_type, shape)
  local length = 1
  for _, size in ipairs(shape) do
    length = length * size
  end
  local flat = type(element_type) == "table" and {} or ffi.new(C_TYPES[element_type] or "double[?]",
    element_type == "complex64" and 2 * length or length)
  local fields = { type = element_type, shape = shape, flat = flat }
  local first = entries(flat, length, shape, 1)
  local data = newproxy(true)
  local meta = getmetatable(data)
  meta.__index = function(_, key)
    return type(key) == "number" and first[key] or fields[key] or Data[key]
  end
  meta.__newindex = function(_, key, value) flat[key] = value end
  meta.__len = function() return length end
  return data
end

function Data:write()
  return self
end

function Data:get()
  local list = {}
  for i = 1, #self do
    list[i] = self.flat[i - 1]
  end
  return #self.shape == 0 and list[1] or list
end

function Data:fill(value)
  for i = 0, #self - 1 do
    self.flat[i] = value
  end
  return self
end

function Data:copy(source)
  return self:set(source.flat)
end

function Data:set(source)
  for i = 0, #self - 1 do
    self.flat[i] = source[i]
  end
  return self
end

-- The workloads split only unwritten data, and never use the whole again.
function Data:split(count)
  local parts = {}
  for i = 1, count do
    parts[i] = new_data(self.type, { #self / count })
  end
  return parts
end

-- ---- The context ----

local Context = { device = "plain Lua" }

function Context.data(_, element_type, first, ...)
  return new_data(element_type, type(first) == "table" and first or { first, ... })
end

Context.zeros, Context.temp, Context.scalar = Context.data, Context.data, Context.data

function Context:from(element_type, list)
  local data = self:data(element_type, #list)
  for i, value in ipairs(list) do
    data[i - 1] = value
  end
  return data
end

function Context.launch(_, kernel, _, ...)
  kernel(...)
end

-- Puts the indices of the sides up to `axis` before the other arguments.
local function visit(sides, axis, body, ...)
  if axis == 0 then
    return body(...)
  end
  local side = type(sides[axis]) == "table" and sides[axis] or { 0, sides[axis] }
  for i = side[1], side[2] - 1 do
    visit(sides, axis - 1, body, i, ...)
  end
end

function Context.parallel_for(_, range, body, ...)
  local sides = type(range) == "number" and { range } or range
  visit(sides, #sides, body, ...)
end

local FOLDS = { sum = function(a, b) return a + b end, min = math.min, max = math.max }

function Context:reduce(out, operation, range, body)
  local result
  if operation == "argmax" then
    for i = 0, range - 1 do
      result = result and body(result) >= body(i) and result or i
    end
    out[0] = result
    return
  end
  self:parallel_for(range, function(...)
    result = result and FOLDS[operation](result, body(...)) or body(...)
  end)
  out[0] = result
end

function Context.scan(_, out, operation, n, body)
  for i = 0, n - 1 do
    out[i] = i > 0 and FOLDS[operation](out[i - 1], body(i)) or body(i)
  end
end

function Context.select(_, out, count, n, body)
  local kept = 0
  for i = 0, n - 1 do
    local keep, value = body(i)
    if keep then
      out[kept], kept = value, kept + 1
    end
  end
  count[0] = kept
end

function Context.sort(_, keys)
  local list = keys:get()
  table.sort(list)
  for i, key in ipairs(list) do
    keys[i - 1] = key
  end
end

function Context:matmul(c, a, b)
  self:parallel_for(c.shape, function(i, j)
    local sum = 0
    for k = 0, a.shape[2] - 1 do
      sum = sum + a[i][k] * b[k][j]
    end
    c[i][j] = sum
  end)
end

-- Of each row.
function Context:fft(out, x)
  local m = x.shape[2]
  self:parallel_for(x.shape, function(i, j)
    local row, re, im = x.flat + 2 * i * m, 0, 0
    for k = 0, m - 1 do
      local cos, sin = math.cos(2 * math.pi * j * k / m), math.sin(2 * math.pi * j * k / m)
      re, im = re + row[2 * k] * cos + row[2 * k + 1] * sin,
        im + row[2 * k + 1] * cos - row[2 * k] * sin
    end
    out.flat[2 * (i * m + j)], out.flat[2 * (i * m + j) + 1] = re, im
  end)
end

function Context:loop_while(condition, body, options)
  local passes = self:scalar("i64")
  while passes[0] < options.max and condition() do
    body()
    passes[0] = passes[0] + 1
  end
  return passes
end

function Context:loop(count, body)
  return self:loop_while(function() return true end, body, { max = count })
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

Context.profile = Context.scope

function Context.record(_, body)
  return { launch = body }
end

function Context.stats()
  return {}
end

function Context.sync() end

Context.finalize = Context.sync

local function module()
  return { kernel = function(_, name) return kernels[name:match("^[^<]*")] end }
end

return {
  context = function() return Context end,
  box = function(...) return { ... } end,
  f32 = function(value) return ffi.new("float[1]", value)[0] end,
  atomic_add = function(data, i, value) data[i] = data[i] + value end,
  module = module,
  load_module = module,
}
