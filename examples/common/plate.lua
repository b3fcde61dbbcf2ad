-- The heat problem: a square plate with insulated edges and three hot shapes. `initial` and `next`
-- use only arithmetic that Lua kernels round as LuaJIT does, so every device, and every way of
-- dividing the plate, gives the same bits.
local ffi = require "ffi"
local picture = require "common.picture"
local program = require "common.program"

local RATE = 0.2

local plate = {}

---The command line, [SIDE [STEPS [PICTURE.png]]].
---@return integer side
---@return integer steps
---@return string path
function plate.arguments()
  return program.count(1, "SIDE", 384, 8), program.count(2, "STEPS", 400, 0), arg[3] or "heat.png"
end

---The temperature of row i and column j at the start.
---@param i integer
---@param j integer
---@param side integer
---@return number
function plate.initial(i, j, side)
  local y, x = (i + 0.5) / side, (j + 0.5) / side
  local disc = (x - 0.25) * (x - 0.25) + (y - 0.28) * (y - 0.28)
  local ring = (x - 0.68) * (x - 0.68) + (y - 0.42) * (y - 0.42)
  if disc < 0.02 or (ring > 0.02 and ring < 0.055) or (y > 0.78 and y < 0.9 and x < 0.6) then
    return 1
  end
  return 0
end

---One explicit step. A cell on an edge is its own neighbour there.
---@param centre number
---@param north number
---@param south number
---@param west number
---@param east number
---@return number
function plate.next(centre, north, south, west, east)
  return centre + RATE * (north + south + west + east - 4 * centre)
end

---Each cosine wave decays by a known factor a step; the flat one, the total heat, is conserved.
local function check_wave(values, side, steps, down, across)
  local before, after = 0, 0
  for i = 0, side - 1 do
    local height = math.cos(math.pi * down * (i + 0.5) / side)
    for j = 0, side - 1 do
      local wave = height * math.cos(math.pi * across * (j + 0.5) / side)
      before = before + wave * plate.initial(i, j, side)
      after = after + wave * values[i * side + j]
    end
  end
  local loss = 4 - 2 * math.cos(math.pi * down / side) - 2 * math.cos(math.pi * across / side)
  local expected = before * (1 - RATE * loss) ^ steps
  program.check(math.abs(after - expected) < 1e-9 * side * side,
    "wave (%d, %d) has the weight %.12g, not %.12g", down, across, after, expected)
end

---Checks the temperatures, prints their checksum and writes their picture.
---@param values ffi.cdata* `side` rows of `side` doubles
---@param side integer
---@param steps integer
---@param path string
function plate.report(values, side, steps, path)
  check_wave(values, side, steps, 0, 0)
  check_wave(values, side, steps, 2, 3)
  print(("checksum: %08x"):format(picture.crc32(ffi.cast("uint8_t *", values), 8 * side * side)))
  picture.write(picture.png(values, side), path)
end

return plate
