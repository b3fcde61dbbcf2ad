-- Moves the elements of data between a file and a context, for every format of arrays.
local ffi = require "ffi"
local files = require "moonflow.file"

-- An FFI array holds less than 2 GiB, and data may hold more.
ffi.cdef [[
  uint8_t *mf_file_malloc(size_t size) asm("malloc");
  void mf_file_free(void *pointer) asm("free");
]]

local MOST_DIMENSIONS = 4

---An element type, and what each format calls it if it has it.
---@class moonflow.StoredType
---@field name string
---@field size integer
---@field npy string?
---@field safetensors string?

-- Booleans are read as `u8`. A type is written as its first row says.
---@type moonflow.StoredType[]
local TYPES = {
  { name = "i8", size = 1, npy = "i1", safetensors = "I8" },
  { name = "u8", size = 1, npy = "u1", safetensors = "U8" },
  { name = "u8", size = 1, npy = "b1", safetensors = "BOOL" },
  { name = "i16", size = 2, npy = "i2", safetensors = "I16" },
  { name = "u16", size = 2, npy = "u2", safetensors = "U16" },
  { name = "i32", size = 4, npy = "i4", safetensors = "I32" },
  { name = "u32", size = 4, npy = "u4", safetensors = "U32" },
  { name = "i64", size = 8, npy = "i8", safetensors = "I64" },
  { name = "u64", size = 8, npy = "u8", safetensors = "U64" },
  { name = "f16", size = 2, npy = "f2", safetensors = "F16" },
  { name = "bf16", size = 2, safetensors = "BF16" },
  { name = "f32", size = 4, npy = "f4", safetensors = "F32" },
  { name = "f64", size = 8, npy = "f8", safetensors = "F64" },
  { name = "complex64", size = 8, npy = "c8", safetensors = "C64" },
  { name = "complex128", size = 16, npy = "c16" },
}

local elements = {}

---@param column "name"|"npy"|"safetensors"
---@param value string
---@return moonflow.StoredType?
function elements.find_type(column, value)
  for _, row in ipairs(TYPES) do
    if row[column] == value then
      return row
    end
  end
end

---The type of data that is to be saved in a format.
---@param data moonflow.Data
---@param format "npy"|"safetensors"
---@param what string names the data in a message
---@return moonflow.StoredType
function elements.type_of(data, format, what)
  local name = tostring(data.type)
  local row = elements.find_type("name", name)
  if name == "token" then
    files.fail("invalid_value", "%s is a token, which has no elements to save", what)
  elseif not (row and row[format]) then
    files.fail("unsupported", "%s has the type %s, which the .%s format lacks", what, name, format)
  end
  return row --[[@as moonflow.StoredType]]
end

---The extents of data, as a header lists them.
---@param data moonflow.Data
---@param separator string
---@return string
function elements.list_extents(data, separator)
  local extents = {}
  for k, extent in ipairs(data.shape) do
    extents[k] = ("%.0f"):format(extent)
  end
  return table.concat(extents, separator)
end

---The bytes of an array whose shape a header claims.
---@param file moonflow.File
---@param stored moonflow.StoredType
---@param shape integer[]
---@return integer
function elements.measure(file, stored, shape)
  if #shape > MOST_DIMENSIONS then
    file:fail("unsupported", "%d dimensions; data has at most %d", #shape, MOST_DIMENSIONS)
  end
  local bytes = stored.size
  for _, extent in ipairs(shape) do
    if extent >= 2 ^ 53 then
      file:fail("invalid_value", "the header claims a dimension of %g", extent)
    end
    bytes = bytes * extent
  end
  return bytes
end

---Lends `body` a block of host memory.
local function with_memory(size, body)
  local memory = ffi.C.mf_file_malloc(math.max(size, 1))
  if memory == nil then
    files.fail("out_of_memory", "the host has no room for %.0f bytes", size)
  end
  return files.finally(function() ffi.C.mf_file_free(memory) end, body, memory)
end

---What a header says of an array.
---@class moonflow.StoredArray
---@field type moonflow.StoredType
---@field shape integer[]
---@field bytes integer

---New data, whose elements `fill` puts into host memory.
---@param ctx moonflow.Context
---@param array moonflow.StoredArray
---@param fill fun(memory: ffi.cdata*)
---@return moonflow.Data
function elements.load(ctx, array, fill)
  return with_memory(array.bytes, function(memory)
    fill(memory)
    return ctx:data(array.type.name, unpack(array.shape)):set(memory)
  end)
end

---Waits for the data, and appends its elements to the file.
---@param file moonflow.File
---@param data moonflow.Data
---@param stored moonflow.StoredType
function elements.save(file, data, stored)
  local bytes = #data * stored.size
  with_memory(bytes, function(memory)
    data:get(memory)
    file:write_from(memory, bytes)
  end)
end

return elements
