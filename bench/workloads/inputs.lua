-- Inputs that are made on the host: the random numbers of inputs.h, and the sparse matrices of
-- peers/matrix.hpp in the form that moonflow.mtx returns.

local bit = require "bit"
local ffi = require "ffi"

local inputs = {}

---@class bench.Matrix
---@field rows integer
---@field count integer
---@field offsets ffi.cdata*
---@field indices ffi.cdata*
---@field values ffi.cdata*?

local function multiply(bits, factor)
  return bit.tobit(bits * bit.band(factor, 0xffff) + bit.lshift(bits * bit.rshift(factor, 16), 16))
end

---@return integer bits 32 of them, with no sign
function inputs.draw(index, seed)
  local bits = bit.tobit(index + multiply(seed, 0x9e3779b9))
  bits = multiply(bit.bxor(bits, bit.rshift(bits, 16)), 0x7feb352d)
  bits = multiply(bit.bxor(bits, bit.rshift(bits, 15)), 0x846ca68b)
  return bit.bxor(bits, bit.rshift(bits, 16)) % 2 ^ 32
end

---@return number
function inputs.uniform(index, seed, low, high)
  return low + (high - low) * bit.rshift(inputs.draw(index, seed), 8) / 2 ^ 24
end

-- The 5-point Laplacian of a square grid.
local function poisson(side)
  local rows, count = side * side, 0
  local offsets = ffi.new("int32_t[?]", rows + 1)
  local indices, values = ffi.new("int32_t[?]", 5 * rows), ffi.new("double[?]", 5 * rows)
  local function add(present, column, value)
    if present then
      indices[count], values[count] = column, value
      count = count + 1
    end
  end
  for row = 0, rows - 1 do
    add(row >= side, row - side, -1)
    add(row % side > 0, row - 1, -1)
    add(true, row, 4)
    add(row % side < side - 1, row + 1, -1)
    add(row < rows - side, row + side, -1)
    offsets[row + 1] = count
  end
  return { rows = rows, count = count, offsets = offsets, indices = indices, values = values }
end

---@param job { file: string?, side: integer? }
---@return bench.Matrix
function inputs.linear_system(job)
  local matrix = job.file and require("moonflow.mtx").read(job.file) or poisson(job.side)
  return matrix --[[@as bench.Matrix]]
end

---The places of a matrix's entries. Those of a row are in order, and spread over all columns.
---@param length_of fun(row: integer): number
---@return bench.Matrix
function inputs.sparse(rows, columns, length_of)
  local offsets = ffi.new("int32_t[?]", rows + 1)
  for row = 0, rows - 1 do
    offsets[row + 1] = offsets[row] + math.floor(length_of(row))
  end
  local indices = ffi.new("int32_t[?]", offsets[rows])
  for row = 0, rows - 1 do
    local first, length = offsets[row], offsets[row + 1] - offsets[row]
    local gap = math.floor(columns / length)
    for k = 0, length - 1 do
      indices[first + k] = k * gap + inputs.draw(first + k, 102) % gap
    end
  end
  return { rows = rows, count = offsets[rows], offsets = offsets, indices = indices }
end

---A square matrix whose row lengths follow Pareto's law: the median is 6, and the mean about 16.
---@return bench.Matrix
function inputs.power_law(n)
  return inputs.sparse(n, n, function(row)
    return math.min(4 * (1 - inputs.uniform(row, 101, 0, 1)) ^ (-1 / 1.3), n / 32)
  end)
end

return inputs
