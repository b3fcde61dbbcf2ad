-- The element types, which are also the types of the compiler's numbers.

---@class mf.compiler.Element
---@field bytes integer
---@field real? boolean a floating-point type
---@field wide? boolean a 64-bit integer, which has LuaJIT's arithmetic for those
---@field rank? integer if a number can have this type: of two operands, the higher rank wins
---@field read_as? string the type in which it is computed, if that is another float
---@field low? number with `high`, the values of an integer that is read as a Lua number
---@field high? number

---@type table<string, mf.compiler.Element>
return {
  i8 = { bytes = 1, low = -2 ^ 7, high = 2 ^ 7 - 1 },
  u8 = { bytes = 1, low = 0, high = 2 ^ 8 - 1 },
  i16 = { bytes = 2, low = -2 ^ 15, high = 2 ^ 15 - 1 },
  u16 = { bytes = 2, low = 0, high = 2 ^ 16 - 1 },
  i32 = { bytes = 4, low = -2 ^ 31, high = 2 ^ 31 - 1 },
  u32 = { bytes = 4, low = 0, high = 2 ^ 32 - 1 },
  i64 = { bytes = 8, wide = true, rank = 4 },
  u64 = { bytes = 8, wide = true, rank = 5 },
  f16 = { bytes = 2, real = true, read_as = "f32" },
  bf16 = { bytes = 2, real = true, read_as = "f32" },
  f32 = { bytes = 4, real = true, rank = 2 },
  f64 = { bytes = 8, real = true, rank = 3 },

  -- No data has these two. A weak number is a double that becomes f32 beside an f32.
  weak = { bytes = 8, real = true, rank = 1 },
  bool = { bytes = 1 },
}
