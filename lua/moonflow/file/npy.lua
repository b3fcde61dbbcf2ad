-- NumPy's .npy files, alone or in an archive. A header is checked against the size of its
-- file before anything is allocated. Data is always row-major and in the host's byte order.
local elements = require "moonflow.file.elements"
local ffi = require "ffi"
local files = require "moonflow.file"

ffi.cdef "typedef struct { uint64_t halves[2]; } mf_npy_widest;"

local npy = {}

local MAGIC = "\147NUMPY"
local MOST_HEADER_BYTES, BLOCK_BYTES, ALIGNMENT = 2 ^ 20, 2 ^ 20, 64
local NATIVE, FOREIGN = "<", ">"
if ffi.abi("be") then
  NATIVE, FOREIGN = FOREIGN, NATIVE
end

---@param start string the first bytes of a file
---@return boolean recognised also for a file that ends within the magic
function npy.recognises(start)
  return start:sub(1, #MAGIC) == MAGIC:sub(1, #start)
end

---Returns the header's text and the offset of the data.
local function read_header_text(file)
  if not npy.recognises(file:read(#MAGIC)) then
    file:fail("invalid_value", "not a .npy file")
  end
  local major, minor = file:read_exactly(2):byte(1, 2)
  if major < 1 or major > 3 or minor ~= 0 then
    file:fail("unsupported", "version %d.%d of the .npy format", major, minor)
  end
  local length_bytes = major == 1 and 2 or 4
  local length = file:read_integer(length_bytes)
  local offset = #MAGIC + 2 + length_bytes + length
  if offset > file.size then
    file:fail("invalid_value", "truncated: the header claims %d bytes, but the file has %d",
      offset, file.size)
  elseif length > MOST_HEADER_BYTES then
    file:fail("unsupported", "a header of %d bytes", length)
  end
  local text = file:read_exactly(length)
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
  local stored = elements.find_type("npy", code)
    or file:fail("unsupported", "elements of type %s: convert them to integers, or to floats or "
      .. "complex numbers of at most double precision", files.quote(description))
  return {
    type = stored, shape = parse_shape(file, extents),
    word_size = code:find("^c") and stored.size / 2 or stored.size,
    swapped = byte_order == FOREIGN, column_major = order == "True",
  }
end

local function read_header(file)
  if not file.size then
    file:fail("io_error", "not a regular file")
  end
  local text, offset = read_header_text(file)
  local header = parse_header(file, text)
  header.bytes = elements.measure(file, header.type, header.shape)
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
  local size = header.type.size
  local pointer = size == 16 and "mf_npy_widest *" or ("uint%d_t *"):format(8 * size)
  local target, shape = ffi.cast(pointer, memory), header.shape
  local rows, second, third, fourth = shape[1], shape[2], shape[3] or 1, shape[4] or 1
  local row_length, row, column, position = second * third * fourth, 0, 0, 0
  return function(block, bytes)
    local source = ffi.cast(pointer, block)
    for k = 0, bytes / size - 1 do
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
    file:read_into(block, bytes)
    if header.swapped then
      swap_bytes(block, bytes, header.word_size)
    end
    if reorder then
      reorder(block, bytes)
    end
  end
end

---@param ctx moonflow.Context
---@param file moonflow.File
---@return moonflow.Data
function npy.read(ctx, file)
  local header = read_header(file)
  return elements.load(ctx, header, function(memory)
    read_elements(file, header, memory)
  end)
end

local function header_for(data, stored)
  local text = ("{'descr': '%s%s', 'fortran_order': False, 'shape': (%s%s), }"):format(
    stored.size == 1 and "|" or NATIVE, stored.npy, elements.list_extents(data, ", "),
    #data.shape == 1 and "," or "")
  text = text .. (" "):rep(-(#MAGIC + 4 + #text + 1) % ALIGNMENT) .. "\n"
  return MAGIC .. "\1\0" .. files.integer_bytes(#text, 2) .. text
end

---@param data moonflow.Data
---@param stored moonflow.StoredType
---@param open fun(size: integer): moonflow.File gives the file for that many bytes
function npy.write(data, stored, open)
  local header = header_for(data, stored)
  local file = open(#header + #data * stored.size)
  file:write(header)
  elements.save(file, data, stored)
end

return npy
