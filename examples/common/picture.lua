-- PNG pictures, of pixels or of a field of values.
local ffi = require "ffi"
local mf = require "moonflow"
local program = require "common.program"

ffi.cdef [[
  typedef struct {
    void *opaque;
    uint32_t version, width, height, format, flags, colormap_entries, warning_or_error;
    char message[64];
  } png_image;
  int png_image_write_to_memory(png_image *image, void *memory, size_t *bytes, int to_8_bits,
    const void *pixels, int32_t row_stride, const void *colormap);
  unsigned long crc32_z(unsigned long crc, const uint8_t *bytes, size_t count);
]]

local libpng, zlib = ffi.load("libpng16.so.16"), ffi.load("libz.so.1")
local PNG_IMAGE_VERSION, PNG_FORMAT_RGB = 1, 2

local picture = { Pixel = mf.vec("u8", 3) }

---@param bytes ffi.cdata* `uint8_t *`
---@param count integer
---@return integer
function picture.crc32(bytes, count)
  return tonumber(zlib.crc32_z(0, bytes, count)) --[[@as integer]]
end

local function level(value)
  return 255 * math.min(math.max(value, 0), 1)
end

---A Pixel, from shares of red, green and blue that are cut to [0, 1].
---@param red number
---@param green number
---@param blue number
---@return moonflow.Value
function picture.pixel(red, green, blue)
  return picture.Pixel(level(red), level(green), level(blue))
end

local function encode(pixels, width, height)
  local image = ffi.new("png_image",
    { version = PNG_IMAGE_VERSION, width = width, height = height, format = PNG_FORMAT_RGB })
  local room = 4 * width * height + 1024 -- enough even if nothing compresses
  local memory, size = ffi.new("uint8_t[?]", room), ffi.new("size_t[1]", room)
  assert(libpng.png_image_write_to_memory(image, memory, size, 0, pixels, 0, nil) ~= 0,
    "libpng cannot encode the picture")
  return ffi.string(memory, size[0])
end

---Values from 0 to 1 go from black through red and yellow to white.
---@param values ffi.cdata* `side` rows of `side` numbers
---@param side integer
---@return string png
function picture.png(values, side)
  local pixels = ffi.new("uint8_t[?][3]", side * side)
  for k = 0, side * side - 1 do
    for channel = 0, 2 do
      pixels[k][channel] = level(3 * values[k] - channel)
    end
  end
  return encode(pixels, side, side)
end

---@param png string
---@param path string
function picture.write(png, path)
  local file, problem = io.open(path, "wb")
  program.check(file, "%s", problem)
  ---@cast file file*
  local _, write_problem = file:write(png)
  local _, close_problem = file:close()
  problem = write_problem or close_problem
  program.check(not problem, "%s: %s", path, problem)
  print("picture: " .. path)
end

---@param pixels moonflow.Data rows of Pixels
---@param path string
function picture.save(pixels, path)
  local memory = pixels:get(ffi.new("uint8_t[?][3]", #pixels))
  picture.write(encode(memory, pixels.shape[2], pixels.shape[1]), path)
end

return picture
