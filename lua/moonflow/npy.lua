-- NumPy's .npy files, behind `ctx:load` and `d:save`. A header is checked against the size of its
-- file before anything is allocated. Data is always row-major and in the host's byte order.
local ffi = require "ffi"
local files = require "moonflow.file"

-- An FFI array holds less than 2 GiB, and data may hold more.
ffi.cdef [[
  uint8_t *mf_npy_malloc(size_t size) asm("malloc");
  void mf_npy_free(void *pointer) asm("free");
]]

local npy = {}

local MAGIC = "\147NUMPY"
local MOST_HEADER_BYTES, MOST_DIMENSIONS = 2 ^ 20, 4
local BLOCK_BYTES, ALIGNMENT = 2 ^ 20, 64
local NATIVE, FOREIGN = "<", ">"
if ffi.abi("be") then
  NATIVE, FOREIGN = FOREIGN, NATIVE
end

local TYPES = {
  i1 = "i8", u1 = "u8", i2 = "i16", u2 = "u16", i4 = "i32", u4 = "u32", i8 = "i64", u8 = "u64",
  f4 = "f32", f8 = "f64", b1 = "u8",
}

local function element_size(type_name)
  return type_name:sub(2) / 8
end

---Lends `body` a block of host memory.
local function with_memory(size, body)
  local memory = ffi.C.mf_npy_malloc(math.max(size, 1))
  if memory == nil then
    files.fail("out_of_memory", "the host has no room for %.0f bytes", size)
  end
  local ok, result = pcall(body, memory)
  ffi.C.mf_npy_free(memory)
  if not ok then
    error(result, 0)
  end
  return result
end

local function read_exactly(file, count)
  local bytes = file:read(count)
  if #bytes < count then
    file:fail("invalid_value", "truncated: the file ends early")
  end
  return bytes
end

---Returns the header's text and the offset of the data.
local function read_header_text(file)
  local magic = file:read(#MAGIC)
  if magic:sub(1, 2) == "PK" then
    file:fail("unsupported", "a .npz archive: unzip it, and load the .npy files inside")
  elseif magic ~= MAGIC:sub(1, #magic) then
    file:fail("invalid_value", "not a .npy file")
  end
  local major, minor = read_exactly(file, 2):byte(1, 2)
  if major < 1 or major > 3 or minor ~= 0 then
    file:fail("unsupported", "version %d.%d of the .npy format", major, minor)
  end
  local digits, length = read_exactly(file, major == 1 and 2 or 4), 0
  for k = #digits, 1, -1 do
    length = 256 * length + digits:byte(k)
  end
  local offset = #MAGIC + 2 + #digits + length
  if offset > file.size then
    file:fail("invalid_value", "truncated: the header claims %d bytes, but the file has %d",
      offset, file.size)
  elseif length > MOST_HEADER_BYTES then
    file:fail("unsupported", "a header of %d bytes", length)
  end
  local text = read_exactly(file, length)
  if text:sub(-1) == "\r" then
    file:fail("invalid_value", "the file was copied as text, which has turned each LF byte into "
      .. "CRLF: copy it again, as binary")
  end
  return text, offset
end

local function parse_shape(file, text)
  local shape = {}
  local rest = text:gsub("%s*(%d+)L?%s*,?", function(digits)
    shape[#shape + 1] = tonumber(digits)
    return ""
  end)
  if rest:find("%S") or text:find("[%dL]%s+%d") then
    file:fail("invalid_value", "the shape %s is malformed", files.quote(text))
  elseif #shape > MOST_DIMENSIONS then
    file:fail("unsupported", "%d dimensions; data has at most %d", #shape, MOST_DIMENSIONS)
  end
  return shape
end

---The header is a Python dictionary with three keys, in any order.
local function parse_header(file, text)
  text = text:gsub("%s+", " "):gsub('"', "'")
  local description = text:match("'descr' ?: ?'([^']*)'")
  local order = text:match("'fortran_order' ?: ?(%a+)")
  local extents = text:match("'shape' ?: ?%(([%d ,L]*)%)")
  if text:find("'descr' ?: ?%[") then
    file:fail("unsupported", "a structured array: save its fields one by one")
  elseif not (description and extents and (order == "True" or order == "False")) then
    file:fail("invalid_value", "the header lacks a valid descr, fortran_order or shape")
  end
  local byte_order, code = description:match("^([<>|=]?)(.*)$")
  if not TYPES[code] then
    file:fail("unsupported", "elements of type %s: convert them to integers, float32 or float64",
      files.quote(description))
  end
  return {
    type = TYPES[code], size = element_size(TYPES[code]), shape = parse_shape(file, extents),
    swapped = byte_order == FOREIGN, column_major = order == "True",
  }
end

local function read_header(file)
  if not file.size then
    file:fail("io_error", "not a regular file")
  end
  local text, offset = read_header_text(file)
  local header = parse_header(file, text)
  header.bytes = header.size
  for _, extent in ipairs(header.shape) do
    if extent >= 2 ^ 53 then
      file:fail("invalid_value", "the header claims a dimension of %g", extent)
    end
    header.bytes = header.bytes * extent
  end
  if header.bytes > file.size - offset then
    file:fail("invalid_value",
      "truncated: the header claims %.0f bytes of data, but the file has %d",
      header.bytes, file.size - offset)
  end
  return header
end

local function swap_bytes(memory, bytes, size)
  for low = 0, size / 2 - 1 do
    local high = size - 1 - low
    for start = 0, bytes - 1, size do
      memory[start + low], memory[start + high] = memory[start + high], memory[start + low]
    end
  end
end

---Returns a function that puts each next piece of a column-major file in its row-major place.
local function column_major_writer(header, memory)
  local pointer = ("uint%d_t *"):format(8 * header.size)
  local target, shape = ffi.cast(pointer, memory), header.shape
  local rows, second, third, fourth = shape[1], shape[2], shape[3] or 1, shape[4] or 1
  local row_length, row, column, position = second * third * fourth, 0, 0, 0
  return function(block, bytes)
    local source = ffi.cast(pointer, block)
    for k = 0, bytes / header.size - 1 do
      target[row * row_length + position] = source[k]
      row = row + 1
      if row == rows then
        row, column = 0, column + 1
        local plane = math.floor(column / second)
        position = (column % second * third + plane % third) * fourth + math.floor(plane / third)
      end
    end
  end
end

local function read_elements(file, header, memory)
  local reorder = header.column_major and #header.shape > 1 and column_major_writer(header, memory)
  local staging = reorder and ffi.new("uint8_t[?]", math.min(BLOCK_BYTES, header.bytes))
  for done = 0, header.bytes - 1, BLOCK_BYTES do
    local bytes, block = math.min(BLOCK_BYTES, header.bytes - done), staging or memory + done
    ffi.copy(block, read_exactly(file, bytes), bytes)
    if header.swapped then
      swap_bytes(block, bytes, header.size)
    end
    if reorder then
      reorder(block, bytes)
    end
  end
end

local function header_for(data)
  local size, extents = element_size(data.type), {}
  for k, extent in ipairs(data.shape) do
    extents[k] = ("%.0f"):format(extent)
  end
  local text = ("{'descr': '%s%s%d', 'fortran_order': False, 'shape': (%s%s), }"):format(
    size == 1 and "|" or NATIVE, data.type:sub(1, 1), size,
    table.concat(extents, ", "), #extents == 1 and "," or "")
  text = text .. (" "):rep(-(#MAGIC + 4 + #text + 1) % ALIGNMENT) .. "\n"
  return MAGIC .. string.char(1, 0, #text % 256, math.floor(#text / 256)) .. text
end

local function has_method(handle, name)
  return type(handle) == "userdata" and select(2, pcall(function()
    return type(handle[name])
  end)) == "function"
end

local function load(ctx, path)
  if not has_method(ctx, "data") then
    files.fail("invalid_value", "load needs a context, then a path")
  end
  return files.read(path, function(file)
    local header = read_header(file)
    return with_memory(header.bytes, function(memory)
      read_elements(file, header, memory)
      return ctx:data(header.type, unpack(header.shape)):set(memory)
    end)
  end)
end

local function save(data, path)
  if not (has_method(data, "get") and tostring(data.type):find("^[iuf]%d+$")) then
    files.fail("invalid_value", "save needs data that has elements, then a path")
  end
  local bytes = #data * element_size(data.type)
  with_memory(bytes, function(memory)
    data:get(memory)
    files.replace(path, function(file)
      file:write(header_for(data))
      for done = 0, bytes - 1, BLOCK_BYTES do
        file:write(ffi.string(memory + done, math.min(BLOCK_BYTES, bytes - done)))
      end
    end)
  end)
  return data
end

---Reads versions 1 to 3, in either byte order and either layout. Booleans become `u8`.
---@param ctx moonflow.Context
---@param path string
---@return moonflow.Data
function npy.load(ctx, path)
  return files.guard(load, ctx, path)
end

---Waits for the data and writes it. If that fails, what was at `path` is still there.
---@param data moonflow.Data
---@param path string
---@return moonflow.Data data
function npy.save(data, path)
  return files.guard(save, data, path)
end

return npy
