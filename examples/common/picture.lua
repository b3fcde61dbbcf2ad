-- Turns a field of values from 0 to 1 into a PNG picture, black through red and yellow to white.
local ffi = require "ffi"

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

local picture = {}

---@param bytes ffi.cdata* `uint8_t *`
---@param count integer
---@return integer
function picture.crc32(bytes, count)
  return tonumber(zlib.crc32_z(0, bytes, count)) --[[@as integer]]
end

---@param values ffi.cdata* `side` rows of `side` numbers
---@param side integer
---@return string png
function picture.png(values, side)
  local pixels = ffi.new("uint8_t[?][3]", side * side)
  for k = 0, side * side - 1 do
    for channel = 0, 2 do
      pixels[k][channel] = 255 * math.min(math.max(3 * values[k] - channel, 0), 1)
    end
  end
  local image = ffi.new("png_image",
    { version = PNG_IMAGE_VERSION, width = side, height = side, format = PNG_FORMAT_RGB })
  local room = 4 * side * side + 1024 -- enough even if nothing compresses
  local memory, size = ffi.new("uint8_t[?]", room), ffi.new("size_t[1]", room)
  assert(libpng.png_image_write_to_memory(image, memory, size, 0, pixels, 0, nil) ~= 0,
    "libpng cannot encode the picture")
  return ffi.string(memory, size[0])
end

return picture
