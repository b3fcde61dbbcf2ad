-- A ripple tank in a LÖVE window: waves pass two slits and interfere. A click drops a stone.
-- One recorded graph moves the water and colours it, and the window never waits for that graph.
--
--     love examples/hosts/love [FRAMES [PICTURE.png]]
--
-- With FRAMES, it stops there and checks the window's picture.
local ffi = require "ffi"
local love = require "love"
local mf = require "moonflow"

local STEPS = 4 -- in one frame; even, since the two heights take turns
local PERIOD = 40 -- of the source, in steps
local BEACH = 50 -- the width of the border that absorbs waves, in cells
local WALL, SLIT, SLIT_OFFSET = 240, 10, 60 -- the wall's column; a slit's half-width and its place

local Pixel = mf.vec("u8", 4)
local width, height = love.graphics.getDimensions()

local ctx = mf.context()
local now, before = ctx:zeros("f32", height, width), ctx:zeros("f32", height, width)
local clock = ctx:scalar("f64")

-- Kernels write the pixels on the device, and `flush` copies them into LÖVE's own memory.
local memory = love.image.newImageData(width, height)
local pixels = ctx:wrap(Pixel, memory:getFFIPointer(), height, width, { owner = memory })
local image = love.graphics.newImage(memory)

local function from_middle(i)
  return math.abs(i - (height - 1) / 2)
end

local function is_wall(i, j)
  return math.abs(j - WALL) < 4 and math.abs(from_middle(i) - SLIT_OFFSET) > SLIT
end

-- One step of the wave equation. The next height replaces the previous one, in `other`.
local function step(u, other)
  ctx:parallel_for(mf.box({ 1, height - 1 }, { 1, width - 1 }), function(i, j)
    local ashore = math.max(BEACH - math.min(i, j, height - 1 - i, width - 1 - j), 0) / BEACH
    local around = (u[i - 1][j] + u[i + 1][j]) + (u[i][j - 1] + u[i][j + 1])
    local velocity = (u[i][j] - other[i][j]) * mf.f32(1 - 0.3 * ashore * ashore)
    local level = u[i][j] + velocity + 0.4 * (around - 4 * u[i][j])
    if j == BEACH then
      level = level + mf.f32(0.15 * math.sin(2 * math.pi * clock[0] / PERIOD))
    end
    other[i][j] = is_wall(i, j) and 0 or level
  end)
  ctx:parallel_for(1, function() clock[0] = clock[0] + 1 end)
end

local frame = ctx:record(function()
  for _ = 1, STEPS / 2 do
    step(now, before)
    step(before, now)
  end
  ctx:parallel_for(pixels.shape, function(i, j)
    local light = 0.5 + 0.5 * math.tanh(2 * now[i][j])
    pixels[i][j] = is_wall(i, j) and Pixel(230, 180, 90, 255)
      or Pixel(255 * light ^ 3, 30 + 225 * light ^ 2, 70 + 185 * light, 255)
  end)
end)

function love.mousepressed(x, y)
  local reach = mf.box({ math.max(y - 30, 1), math.min(y + 30, height - 1) },
    { math.max(x - 30, 1), math.min(x + 30, width - 1) })
  ctx:parallel_for(reach, function(i, j)
    local squared = ((i - y) ^ 2 + (j - x) ^ 2) / 64
    local bump = 8 * (1 - squared) * math.exp(-squared)
    now[i][j], before[i][j] = now[i][j] + bump, before[i][j] + bump
  end)
end

local frames, last_frame, picture_path = 0, nil, nil

function love.load(arguments)
  last_frame, picture_path = tonumber(arguments[1]), arguments[2]
  if arguments[1] then
    assert(last_frame and last_frame >= 1 and last_frame % 1 == 0, "FRAMES must be 1, 2, 3, ...")
  end
end

-- The window must show the computed pixels, and undisturbed water must mirror about the middle.
local function check(screenshot)
  local shown = ffi.cast("uint32_t *", screenshot:getFFIPointer())
  local computed = ffi.cast("uint32_t *", memory:getFFIPointer())
  local wrong, moving = 0, 0
  for i = 0, height - 1 do
    for j = 0, width - 1 do
      local pixel = shown[i * width + j]
      wrong = wrong + (pixel ~= computed[(height - 1 - i) * width + j] and 1 or 0)
      moving = moving + (j > WALL + 4 and pixel ~= shown[0] and 1 or 0)
    end
  end
  if picture_path then
    local file = assert(io.open(picture_path, "wb"))
    assert(file:write(screenshot:encode("png"):getString()))
    assert(file:close())
  end
  print(("%s: %d frames, %d pixels of waves behind the wall, %d wrong"):format(
    ctx.device, frames, moving, wrong))
  love.event.quit(wrong == 0 and 0 or 1)
end

-- Until the device has finished a frame, the window goes on showing the previous one.
function love.update()
  if not ctx:poll() then
    return
  end
  image:replacePixels(memory)
  if frames == last_frame then
    love.graphics.captureScreenshot(check)
  else
    frame:launch()
    pixels:flush()
    frames = frames + 1
  end
end

function love.draw()
  love.graphics.draw(image)
end

function love.quit()
  ctx:finalize()
end
