-- The .safetensors format: the length of a JSON header in 8 bytes, the header, and the tensors,
-- which fill the rest of the file without gaps. All is checked before the first one is loaded.
local elements = require "moonflow.file.elements"
local files = require "moonflow.file"
local json = require "moonflow.file.json"

local LENGTH_BYTES, MOST_HEADER_BYTES, ALIGNMENT = 8, 2 ^ 24, 8
local METADATA = "__metadata__"

local safetensors = {}

---@param start string the first bytes of a file
---@return boolean
function safetensors.recognises(start)
  return start:find("^%s*{", LENGTH_BYTES + 1) ~= nil
end

local function read_header(file)
  local length = file:read_integer(LENGTH_BYTES)
  if LENGTH_BYTES + length > file.size then
    file:fail("invalid_value", "truncated: the header claims %.0f bytes, but the file has %d",
      LENGTH_BYTES + length, file.size)
  elseif length > MOST_HEADER_BYTES then
    file:fail("unsupported", "a header of %d bytes; the limit is %d", length, MOST_HEADER_BYTES)
  end
  local header, problem = json.decode(file:read_exactly(length))
  if not header then
    file:fail("invalid_value", "the header is not valid JSON: %s", files.printable(problem or ""))
  end
  return header, file.size - LENGTH_BYTES - length
end

local function is_list_of_counts(list)
  if getmetatable(list) ~= json.array then
    return false
  end
  for _, count in ipairs(list) do
    if type(count) ~= "number" or count < 0 or count ~= math.floor(count) then
      return false
    end
  end
  return true
end

local function parse_tensor(file, name, fields)
  local part = file:part(name)
  if not (type(fields) == "table" and type(fields.dtype) == "string"
      and is_list_of_counts(fields.shape) and is_list_of_counts(fields.data_offsets)
      and #fields.data_offsets == 2) then
    part:fail("invalid_value", "the header lacks a valid dtype, shape or data_offsets")
  end
  local stored = elements.find_type("safetensors", fields.dtype)
    or part:fail("unsupported", "elements of type %s", files.quote(fields.dtype))
  local first, last = unpack(fields.data_offsets)
  local bytes = elements.measure(part, stored, fields.shape)
  if bytes ~= last - first then
    part:fail("invalid_value", "its shape claims %.0f bytes, but its offsets %.0f",
      bytes, last - first)
  end
  return { name = name, type = stored, shape = fields.shape, bytes = bytes, first = first }
end

---The tensors in the order of the file.
local function read_tensors(file)
  local header, room = read_header(file)
  local tensors, position = {}, 0
  header[METADATA] = nil
  for name, fields in pairs(header) do
    tensors[#tensors + 1] = parse_tensor(file, name, fields)
  end
  table.sort(tensors, function(a, b)
    return a.first < b.first or (a.first == b.first and a.bytes < b.bytes)
  end)
  for _, tensor in ipairs(tensors) do
    if tensor.first ~= position then
      file:part(tensor.name):fail("invalid_value",
        "it starts at byte %.0f, but the tensors before it end at %.0f", tensor.first, position)
    end
    position = position + tensor.bytes
  end
  if position ~= room then
    file:fail("invalid_value", "%s: the header claims %.0f bytes of data, but the file has %d",
      position > room and "truncated" or "the file goes on after its tensors", position, room)
  end
  return tensors
end

---@param ctx moonflow.Context
---@param file moonflow.File
---@return table<string, moonflow.Data>
function safetensors.read(ctx, file)
  local result = {}
  for _, tensor in ipairs(read_tensors(file)) do
    result[tensor.name] = elements.load(ctx, tensor, function(memory)
      file:read_into(memory, tensor.bytes)
    end)
  end
  return result
end

local function header_for(arrays)
  local members, position = {}, 0
  for k, array in ipairs(arrays) do
    if array.name == METADATA then
      files.fail("invalid_value", "the .safetensors format reserves the name %s", METADATA)
    end
    local last = position + #array.data * array.type.size
    members[k] = ('%s:{"dtype":"%s","shape":[%s],"data_offsets":[%.0f,%.0f]}'):format(
      json.quote(array.name), array.type.safetensors, elements.list_extents(array.data, ","),
      position, last)
    position = last
  end
  local text = "{" .. table.concat(members, ",") .. "}"
  text = text .. (" "):rep(-#text % ALIGNMENT)
  if #text > MOST_HEADER_BYTES then
    files.fail("unsupported", "a header of %d bytes; the limit is %d", #text, MOST_HEADER_BYTES)
  end
  return files.integer_bytes(#text, LENGTH_BYTES) .. text
end

---@param file moonflow.File
---@param arrays moonflow.NamedArray[]
function safetensors.write(file, arrays)
  -- With the widest elements first, each tensor is aligned for readers that map the file.
  table.sort(arrays, function(a, b)
    return a.type.size > b.type.size or (a.type.size == b.type.size and a.name < b.name)
  end)
  file:write(header_for(arrays))
  for _, array in ipairs(arrays) do
    elements.save(file, array.data, array.type)
  end
end

return safetensors
