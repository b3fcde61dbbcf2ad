-- Random numbers by Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), in kernels and elsewhere.
-- It enciphers a 128-bit counter under a 64-bit key, so any stream and any place in it are at hand
-- at once. Words are signed, as the bit library has them, and multiplied in 64 bits.

local cast = require "moonflow.values.cast"
local fail = require "moonflow.values.fail"

local bxor, rshift, tobit = bit.bxor, bit.rshift, bit.tobit

local Generator = {}
local metatable = { __index = Generator, __metatable = "rng" }

local function halves(wide)
  return tobit(wide), tobit(rshift(wide, 32))
end

local function refill(self)
  local a, b = halves(self.offset)
  local c, d = halves(self.stream)
  local key0, key1 = halves(self.seed)
  for _ = 1, 10 do
    local low0, high0 = halves(cast("u32", a) * 0xd2511f53ULL)
    local low1, high1 = halves(cast("u32", c) * 0xcd9e8d57ULL)
    a, b, c, d = bxor(high1, b, key0), low1, bxor(high0, d, key1), low0
    key0, key1 = tobit(key0 + 0x9e3779b9), tobit(key1 + 0xbb67ae85)
  end
  self.a, self.b, self.c, self.d = a, b, c, d
  self.offset, self.left = self.offset + 1, 4
end

local function next_word(self)
  if self.left == 0 then
    refill(self)
  end
  local word = self.a
  self.a, self.b, self.c = self.b, self.c, self.d
  self.left = tobit(self.left - 1) -- which keeps it out of doubles in a kernel's loops
  return word
end

--- The next word, from 0 to 2^32 - 1.
function Generator:bits()
  return cast("u32", next_word(self))
end

--- A multiple of 2^-24 in [0, 1), so that it stays below 1 as an f32.
function Generator:uniform()
  return rshift(next_word(self), 8) * 2 ^ -24
end

--- By Box and Muller's method, from two words.
function Generator:normal()
  local radius = math.sqrt(-2 * math.log((self:bits() + 0.5) * 2 ^ -32))
  return radius * math.cos(self:bits() * (2 ^ -31 * math.pi))
end

--- Takes two words as a fraction, so that no result is more likely by over one part in 2^32.
function Generator:integer(count)
  if not (count >= 1 and count <= 2 ^ 32 and count % 1 == 0) then
    fail.invalid("integer takes a whole number from 1 to 2^32")
  end
  local wide = cast("u64", count)
  local high = self:bits() * wide
  return cast("u32", rshift(high + rshift(self:bits() * wide, 32), 32))
end

return function(seed, stream, offset)
  if seed == nil or stream == nil then
    fail.invalid("rng takes a seed and a stream, such as the kernel's index")
  end
  return setmetatable({
    seed = cast("u64", seed), stream = cast("u64", stream), offset = cast("u64", offset or 0),
    a = 0, b = 0, c = 0, d = 0, left = 0,
  }, metatable)
end
