-- `ctx:load`, which tells a file's format by its content, and `ctx:save` and `d:save`.
local elements = require "moonflow.file.elements"
local files = require "moonflow.file"
local npy = require "moonflow.file.npy"
local npz = require "moonflow.file.npz"
local safetensors = require "moonflow.file.safetensors"

local START_BYTES = 64

---@class moonflow.Format
---@field recognises fun(start: string): boolean
---@field read fun(ctx: moonflow.Context, file: moonflow.File, options: moonflow.ReadOptions): any

---@type moonflow.Format[]
local FORMATS = { npy, npz, safetensors }

-- By the path's extension: the format that is written, and whose element types it has.
local WRITERS = {
  npz = { format = npz, types = "npy" },
  safetensors = { format = safetensors, types = "safetensors" },
}

-- The sequences of more than one byte that UTF-8 allows.
local UTF8 = {
  "^[\194-\223][\128-\191]",
  "^\224[\160-\191][\128-\191]",
  "^[\225-\236\238\239][\128-\191][\128-\191]",
  "^\237[\128-\159][\128-\191]",
  "^\240[\144-\191][\128-\191][\128-\191]",
  "^[\241-\243][\128-\191][\128-\191][\128-\191]",
  "^\244[\128-\143][\128-\191][\128-\191]",
}

local arrays = {}

local function load(ctx, path, options)
  options = files.check_options(options)
  return files.read(path, function(file)
    local start = file:peek(START_BYTES)
    for _, format in ipairs(FORMATS) do
      if format.recognises(start) then
        return format.read(ctx, file, options)
      end
    end
    if start:find("^version https://git%-lfs") then
      file:fail("invalid_value", "a Git LFS pointer: fetch the file itself with `git lfs pull`")
    end
    file:fail("invalid_value", "not a .npy file, a .npz archive or a .safetensors file")
  end)
end

local function is_utf8_text(name)
  local position = name:find("[^\1-\127]")
  while position do
    local last
    for _, sequence in ipairs(UTF8) do
      last = last or select(2, name:find(sequence, position))
    end
    if not last then
      return false
    end
    position = name:find("[^\1-\127]", last + 1)
  end
  return true
end

---Data that is to be saved.
---@class moonflow.NamedArray
---@field name string
---@field data moonflow.Data
---@field type moonflow.StoredType

local function save(path, named)
  local writer = WRITERS[path:lower():match("%.(%w+)$")]
    or files.fail("invalid_value", "%s: the path must end in .safetensors or .npz", path)
  local list = {}
  for name, data in pairs(named) do
    if not is_utf8_text(name) then
      files.fail("invalid_value", "the name %s is not UTF-8 text", files.quote(name))
    end
    local stored = elements.type_of(data, writer.types, files.quote(name))
    list[#list + 1] = { name = name, data = data, type = stored }
  end
  table.sort(list, function(a, b) return a.name < b.name end)
  files.replace(path, function(file)
    writer.format.write(file, list)
  end)
end

---@param ctx moonflow.Context
---@param path string
---@param options moonflow.ReadOptions?
---@return moonflow.Data|table<string, moonflow.Data>
function arrays.load(ctx, path, options)
  return files.guard(load, ctx, path, options)
end

---@param path string
---@param named table<string, moonflow.Data>
function arrays.save(_, path, named)
  return files.guard(save, path, named)
end

arrays.save_one = require("moonflow.npy").save

return arrays
