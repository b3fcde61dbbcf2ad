-- An array held twice, as data for kernels and in host memory for plain Lua, to compare the two.
-- Each may be a view inside a margin, which is compared as well, so that a stray write shows.
local ffi = require "ffi"
local mf = require "moonflow"

local twins = {}

twins.C_TYPES = { f32 = "float", f64 = "double" }
for bits in ("8 16 32 64"):gmatch("%d+") do
  twins.C_TYPES["i" .. bits] = "int" .. bits .. "_t"
  twins.C_TYPES["u" .. bits] = "uint" .. bits .. "_t"
end

--- What a checked array raises for an index out of range.
twins.STRAY = "an index is out of range"

---@class spec.Twin
---@field type string
---@field shape integer[]
---@field strides integer[]
---@field count integer the elements, with the margin
---@field first integer where the view starts
---@field host ffi.cdata* all elements
---@field whole any all elements, as data
---@field data any the view
local Twin = {}
Twin.__index = Twin

---@param ctx any
---@param type_name string
---@param shape integer[]
---@param margin integer elements on either side, in each dimension
---@return spec.Twin
function twins.new(ctx, type_name, shape, margin)
  local twin = { type = type_name, shape = shape, strides = {}, count = 1, first = 0 }
  local sizes, sides = {}, {}
  for k = #shape, 1, -1 do
    sizes[k], sides[k] = shape[k] + 2 * margin, { margin, shape[k] }
    twin.strides[k] = twin.count
    twin.first = twin.first + margin * twin.count
    twin.count = twin.count * sizes[k]
  end
  twin.host = ffi.new(twins.C_TYPES[type_name] .. "[?]", twin.count)
  twin.whole = ctx:data(type_name, sizes)
  twin.data = margin > 0 and twin.whole:view(unpack(sides)) or twin.whole
  return setmetatable(twin, Twin)
end

--- Sets each element of both to what `value()` returns.
function Twin:fill(value)
  for k = 0, self.count - 1 do
    self.host[k] = value()
  end
  self.whole:set(self.host)
end

-- The methods of data that a whole checked array has too.
local METHODS = {}

function METHODS.view(twin, ...)
  local view = { host = twin.host, strides = twin.strides, first = twin.first, shape = {} }
  for k, side in ipairs { ... } do
    view.first, view.shape[k] = view.first + side[1] * twin.strides[k], side[2]
  end
  return Twin.checked(view)
end

function METHODS.fill(twin, value)
  for k = 0, twin.count - 1 do
    if select(2, twin:indices(k)) then
      twin.host[k] = value
    end
  end
end

-- Userdata, because `#` ignores the metatable of a table.
local function checked(twin, dimension, first)
  local array, rows = newproxy(true), {}
  local size, last = twin.shape[dimension], dimension == #twin.shape
  local function place(index)
    index = tonumber(index)
    if not (index > -1 and index < size) then
      error(twins.STRAY, 0)
    end
    return first + math.floor(math.max(index, 0)) * twin.strides[dimension]
  end
  local meta = getmetatable(array)
  function meta.__index(_, index)
    if index == "shape" then
      return twin.shape
    elseif METHODS[index] then
      return function(_, ...)
        return METHODS[index](twin, ...)
      end
    elseif last then
      return twin.host[place(index)]
    end
    local start = place(index)
    rows[start] = rows[start] or checked(twin, dimension + 1, start)
    return rows[start]
  end
  function meta.__newindex(_, index, value)
    twin.host[place(index)] = value
  end
  -- A trace rounds twice when it stores a large u64 as a float.
  jit.off(meta.__newindex)
  function meta.__len()
    local count = 1
    for k = dimension, #twin.shape do
      count = count * twin.shape[k]
    end
    return count
  end
  return array
end

--- The host's view, indexed and checked as a kernel's data is.
function Twin:checked()
  return checked(self, 1, self.first)
end

--- The host's view as tables of pointers, which are much quicker, but only take good indices.
function Twin:unchecked(dimension, first)
  dimension, first = dimension or 1, first or self.first
  if dimension == #self.shape then
    return self.host + first
  end
  local rows = {}
  for k = 0, self.shape[dimension] - 1 do
    rows[k] = self:unchecked(dimension + 1, first + k * self.strides[dimension])
  end
  return rows
end

--- The `mf` of plain Lua. The real atomics would turn a checked array's error into their own.
twins.plain_mf = setmetatable({
  atomic_add = function(array, index, ...)
    local _ = array[index]
    return mf.atomic_add(array, index, ...)
  end,
}, { __index = mf })

--- The indices in the view of element `k`, and whether it lies in the view.
function Twin:indices(k)
  local indices, inside, first = {}, true, self.first
  for dimension, stride in ipairs(self.strides) do
    local index = math.floor(k / stride) - math.floor(first / stride)
    indices[dimension] = index
    inside = inside and index >= 0 and index < self.shape[dimension]
    k, first = k % stride, first % stride
  end
  return indices, inside
end

--- Whether two elements have the same bits, or are both NaN.
function twins.identical(a, b)
  if type(a) == "number" and type(b) == "number" then
    return a == b and 1 / a == 1 / b or a ~= a and b ~= b
  end
  return a == b
end
jit.off(twins.identical)

--- An element as text that gives all its bits.
function twins.show(value)
  return type(value) == "number" and ("%.17g"):format(value) or tostring(value)
end

local NEGATIVE_INFINITIES = { f32 = { "uint32_t *", 0xff800000 },
  f64 = { "uint64_t *", 0xfff0000000000000ULL } }

--- A copy of the data's elements. The FFI would read some of a GPU's negative NaNs as nil, so those
--- are replaced.
function Twin:fetch()
  local copy = ffi.new(twins.C_TYPES[self.type] .. "[?]", self.count)
  self.whole:get(copy)
  local infinity = NEGATIVE_INFINITIES[self.type]
  local bits = infinity and ffi.cast(infinity[1], copy)
  for k = 0, bits and self.count - 1 or -1 do
    if bits[k] > infinity[2] then
      copy[k] = 0 / 0
    end
  end
  return copy
end

ffi.cdef 'int twins_compare(const void *, const void *, size_t) __asm__("memcmp");'

--- Describes the first element of `actual` that is not as `expected`, if there is one.
--- `excused(indices, want, got)` may allow a difference inside the view.
function Twin:difference(expected, actual, excused)
  if ffi.C.twins_compare(expected, actual, ffi.sizeof(self.host)) == 0 then
    return nil
  end
  for k = 0, self.count - 1 do
    local want, got = expected[k], actual[k]
    if not twins.identical(want, got) then
      local indices, inside = self:indices(k)
      if not (inside and excused and excused(indices, want, got)) then
        return ("[%s] is %s, not %s"):format(table.concat(indices, "]["), twins.show(got),
          twins.show(want))
      end
    end
  end
end

--- The host's view as the text of nested tables.
function Twin:show(dimension, first)
  dimension, first = dimension or 1, first or self.first
  if dimension > #self.shape then
    return twins.show(self.host[first])
  end
  local parts = {}
  for k = 1, self.shape[dimension] do
    parts[k] = self:show(dimension + 1, first + (k - 1) * self.strides[dimension])
  end
  return "{ " .. table.concat(parts, ", ") .. " }"
end

return twins
