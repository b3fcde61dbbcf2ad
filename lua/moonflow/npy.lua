-- Loads and saves one .npy file. The format itself is in file/npy.lua.
local elements = require "moonflow.file.elements"
local files = require "moonflow.file"
local format = require "moonflow.file.npy"

local npy = {}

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
    return format.read(ctx, file)
  end)
end

local function save(data, path)
  if not has_method(data, "get") then
    files.fail("invalid_value", "save needs data, then a path")
  end
  local stored = elements.type_of(data, "npy", "the data")
  files.replace(path, function(file)
    format.write(data, stored, function() return file end)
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
