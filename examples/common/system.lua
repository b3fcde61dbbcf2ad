-- The linear system A x = b of the two CG examples, with b all ones: its set-up, and a report that
-- checks a solution in plain Lua, so that it trusts nothing that the device computed.
local ffi = require "ffi"
local mtx = require "moonflow.mtx"
local program = require "common.program"

local check = program.check

local TOLERANCE = 1e-8
local GRID = 128

-- CG updates its residual instead of recomputing it, and rounding lets the two drift apart. So it
-- aims a little below the tolerance, and only a true residual well above it is a failure.
local AIM, FAILURE = 0.9 * TOLERANCE, 10 * TOLERANCE

---@class example.System
---@field size integer
---@field goal number the squared norm of a residual that is small enough
---@field most_iterations integer
---@field offsets moonflow.Data
---@field indices moonflow.Data
---@field values moonflow.Data
---@field diagonal moonflow.Data
---@field private matrix moonflow.Matrix
---@field private device string
local System = {}
System.__index = System

---The five-point Laplacian on a square grid.
---@return moonflow.Matrix
local function poisson(side)
  local size, count = side * side, 0
  local offsets = ffi.new("int32_t[?]", size + 1)
  local indices, values = ffi.new("int32_t[?]", 5 * size), ffi.new("double[?]", 5 * size)
  local function add(inside, column, value)
    if inside then
      indices[count], values[count] = column, value
      count = count + 1
    end
  end
  for i = 0, size - 1 do
    add(i >= side, i - side, -1)
    add(i % side > 0, i - 1, -1)
    add(true, i, 4)
    add(i % side < side - 1, i + 1, -1)
    add(i + side < size, i + side, -1)
    offsets[i + 1] = count
  end
  return {
    rows = size, columns = size, count = count,
    offsets = offsets, indices = indices, values = values,
  }
end

local function check_symmetry(A)
  -- Rows are visited in order, so the search for mirror images only moves forward in each row.
  local cursors = ffi.new("int32_t[?]", A.rows)
  ffi.copy(cursors, A.offsets, 4 * A.rows)
  for i = 0, A.rows - 1 do
    for k = A.offsets[i], A.offsets[i + 1] - 1 do
      local j, value = A.indices[k], A.values[k]
      local at, stop = cursors[j], A.offsets[j + 1]
      while at < stop and A.indices[at] < i do
        at = at + 1
      end
      cursors[j] = at
      local image = at < stop and A.indices[at] == i and A.values[at] or 0
      check(math.abs(value - image) <= 1e-12 * math.abs(value),
        "the matrix is not symmetric: entry (%d, %d) is %.14g but (%d, %d) is %.14g",
        i + 1, j + 1, value, j + 1, i + 1, image)
    end
  end
end

local function diagonal_of(A)
  local diagonal = ffi.new("double[?]", A.rows)
  for i = 0, A.rows - 1 do
    for k = A.offsets[i], A.offsets[i + 1] - 1 do
      diagonal[i] = A.indices[k] == i and A.values[k] or diagonal[i]
    end
    check(diagonal[i] ~= 0, "the matrix is not positive definite: entry (%d, %d) on its diagonal "
      .. "is zero", i + 1, i + 1)
  end
  return diagonal
end

---@param ctx moonflow.Context
---@param path string? a Matrix Market file; without one, a 2-D Poisson problem
---@return example.System
function System.new(ctx, path)
  local A = path and program.try(mtx.read, path) or poisson(GRID)
  check(A.rows == A.columns, "the matrix is not square: it is %d x %d", A.rows, A.columns)
  check(A.rows > 0, "the matrix is empty")
  check_symmetry(A)
  return setmetatable({
    matrix = A,
    device = ctx.device,
    size = A.rows,
    goal = AIM ^ 2 * A.rows,
    most_iterations = math.min(1000 + 20 * A.rows, 100000),
    diagonal = ctx:wrap("f64", diagonal_of(A), A.rows),
    offsets = ctx:wrap("i32", A.offsets, A.rows + 1),
    indices = ctx:wrap("i32", A.indices, A.count),
    values = ctx:wrap("f64", A.values, A.count),
  }, System)
end

---Prints the result, or fails if `solution` does not solve the system.
---@param solution moonflow.Data
---@param iterations integer
---@param seconds number
function System:report(solution, iterations, seconds)
  local A, x = self.matrix, ffi.new("double[?]", self.size)
  solution:get(x)
  local squared_residual, squared_norm = 0, 0
  for i = 0, A.rows - 1 do
    local r = 1
    for k = A.offsets[i], A.offsets[i + 1] - 1 do
      r = r - A.values[k] * x[A.indices[k]]
    end
    squared_residual, squared_norm = squared_residual + r * r, squared_norm + x[i] * x[i]
  end
  local residual = math.sqrt(squared_residual / A.rows)
  check(residual <= FAILURE, "CG did not converge: the residual is %.3g after %d "
    .. "iterations; the matrix may be singular, indefinite or ill-conditioned",
    residual, iterations)
  print("device: " .. self.device)
  print(("iterations: %d"):format(iterations))
  print(("residual: %.3e"):format(residual))
  print(("norm: %.10e"):format(math.sqrt(squared_norm)))
  print(("time per iteration: %.2f us"):format(1e6 * seconds / iterations))
end

return System
