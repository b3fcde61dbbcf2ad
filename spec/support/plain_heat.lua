-- examples/heat.lua without Moonflow, as the reference for its bits.
package.path = "examples/?.lua;" .. package.path
local ffi = require "ffi"
local plate = require "common.plate"

local side, steps, path = plate.arguments()
local u, out = ffi.new("double[?]", side * side), ffi.new("double[?]", side * side)

local function sweep(value_at)
  for k = 0, side * side - 1 do
    out[k] = value_at(math.floor(k / side), k % side)
  end
  u, out = out, u
end

local function at(i, j)
  return u[math.min(math.max(i, 0), side - 1) * side + math.min(math.max(j, 0), side - 1)]
end

sweep(function(i, j)
  return plate.initial(i, j, side)
end)
for _ = 1, steps do
  sweep(function(i, j)
    return plate.next(at(i, j), at(i - 1, j), at(i + 1, j), at(i, j - 1), at(i, j + 1))
  end)
end
plate.report(u, side, steps, path)
