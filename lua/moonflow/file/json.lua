-- Reads JSON with Jansson, which checks that the text is UTF-8 and that no key is repeated.
local ffi = require "ffi"
local files = require "moonflow.file"

local open_jansson = require "moonflow.shared_library" {
  purpose = "reading JSON, as in a .safetensors file,",
  install = "Debian's libjansson4",
  files = { "libjansson.so.4" },
}

-- Jansson's macros read a value's first field, so that is part of its binary interface.
ffi.cdef [[
  typedef struct { int kind; } mf_json;
  typedef struct { int line, column, position; char source[80], text[160]; } mf_json_error;
  mf_json *mf_json_load(const char *, size_t, size_t flags, mf_json_error *) asm("json_loadb");
  void mf_json_delete(mf_json *) asm("json_delete");
  void *mf_json_first(mf_json *object) asm("json_object_iter");
  void *mf_json_next(mf_json *object, void *member) asm("json_object_iter_next");
  const char *mf_json_key(void *member) asm("json_object_iter_key");
  mf_json *mf_json_value(void *member) asm("json_object_iter_value");
  size_t mf_json_count(mf_json *array) asm("json_array_size");
  mf_json *mf_json_item(mf_json *array, size_t index) asm("json_array_get");
  const char *mf_json_text(mf_json *string) asm("json_string_value");
  size_t mf_json_length(mf_json *string) asm("json_string_length");
  double mf_json_number(mf_json *number) asm("json_number_value");
]]

local OBJECT, ARRAY, STRING, INTEGER, REAL, TRUE, FALSE = 0, 1, 2, 3, 4, 5, 6
local REJECT_DUPLICATES, ALLOW_NUL = 0x1, 0x10

local json = {}

---Stands for `null`, so that an array has no holes.
json.null = newproxy(false)

---The metatable of decoded arrays, which tells an empty one from an empty object.
json.array = {}

local function convert(jansson, value)
  local kind = value.kind
  if kind == OBJECT then
    local object, member = {}, jansson.mf_json_first(value)
    while member ~= nil do
      local key = ffi.string(jansson.mf_json_key(member))
      object[key] = convert(jansson, jansson.mf_json_value(member))
      member = jansson.mf_json_next(value, member)
    end
    return object
  elseif kind == ARRAY then
    local array = setmetatable({}, json.array)
    for k = 1, tonumber(jansson.mf_json_count(value)) do
      array[k] = convert(jansson, jansson.mf_json_item(value, k - 1))
    end
    return array
  elseif kind == STRING then
    return ffi.string(jansson.mf_json_text(value), jansson.mf_json_length(value))
  elseif kind == INTEGER or kind == REAL then
    return jansson.mf_json_number(value)
  elseif kind == TRUE or kind == FALSE then
    return kind == TRUE
  end
  return json.null
end

---Decodes an object or an array.
---@param text string
---@return table? value
---@return string? problem
function json.decode(text)
  local jansson, problem = open_jansson(), ffi.new("mf_json_error") --[[@as table]]
  local root = jansson.mf_json_load(text, #text, REJECT_DUPLICATES + ALLOW_NUL, problem)
  if root == nil then
    return nil, ("%s, at byte %d"):format(ffi.string(problem.text), problem.position)
  end
  return files.finally(function() jansson.mf_json_delete(root) end, convert, jansson, root)
end

---A JSON string that holds the text, which must be UTF-8.
---@param text string
---@return string
function json.quote(text)
  local escaped = text:gsub('[%z\1-\31"\\]', function(character)
    return ("\\u%04x"):format(character:byte())
  end)
  return '"' .. escaped .. '"'
end

return json
