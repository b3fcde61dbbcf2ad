-- Writes a field of values from 0 to 1 as a PNG picture, black through red and yellow to white.
-- The pixels are stored uncompressed, which needs no library.
local ffi = require "ffi"

local picture = {}

local CRC_TABLE = {}
for index = 0, 255 do
  local value = index
  for _ = 1, 8 do
    value = bit.bxor(bit.rshift(value, 1), value % 2 * 0xedb88320)
  end
  CRC_TABLE[index] = value
end

---@param bytes ffi.cdata* `uint8_t *`
---@param count integer
---@return integer
function picture.crc32(bytes, count)
  local crc = -1
  for k = 0, count - 1 do
    crc = bit.bxor(bit.rshift(crc, 8), CRC_TABLE[bit.band(bit.bxor(crc, bytes[k]), 255)])
  end
  return bit.bnot(crc) % 2 ^ 32
end

local function big_endian(value)
  return string.char(bit.rshift(value, 24), bit.band(bit.rshift(value, 16), 255),
    bit.band(bit.rshift(value, 8), 255), bit.band(value, 255))
end

local function chunk(kind, content)
  local body = kind .. content
  local crc = picture.crc32(ffi.cast("const uint8_t *", body), #body)
  return big_endian(#content) .. body .. big_endian(crc)
end

local function zlib_stream(bytes)
  local pieces, low, high = { "\120\1" }, 1, 0
  for first = 1, #bytes, 0xffff do
    local block = bytes:sub(first, first + 0xfffe)
    local last = first + 0xffff > #bytes and "\1" or "\0"
    local length_and_complement = big_endian((0xffff - #block) * 0x10000 + #block):reverse()
    pieces[#pieces + 1] = last .. length_and_complement .. block
  end
  for k = 1, #bytes do
    low = (low + bytes:byte(k)) % 65521
    high = (high + low) % 65521
  end
  return table.concat(pieces) .. big_endian(high * 65536 + low)
end

local function level(value)
  return math.floor(255 * math.min(math.max(value, 0), 1))
end

---@param values ffi.cdata* `side` rows of `side` numbers
---@param side integer
---@return string png
function picture.png(values, side)
  local palette, rows = {}, {}
  for k = 0, 255 do
    palette[k + 1] = string.char(level(k / 85), level(k / 85 - 1), level(k / 85 - 2))
  end
  for i = 0, side - 1 do
    local pixels = { "\0" }
    for j = 0, side - 1 do
      pixels[j + 2] = string.char(level(values[i * side + j]))
    end
    rows[i + 1] = table.concat(pixels)
  end
  return "\137PNG\r\n\26\n" .. chunk("IHDR", big_endian(side):rep(2) .. "\8\3\0\0\0")
    .. chunk("PLTE", table.concat(palette)) .. chunk("IDAT", zlib_stream(table.concat(rows)))
    .. chunk("IEND", "")
end

return picture
