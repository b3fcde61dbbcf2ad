-- NumPy's .npz files: zip archives of .npy files. The sizes that the members claim are checked
-- before any is unpacked, and none is read beyond its claim.
local files = require "moonflow.file"
local npy = require "moonflow.file.npy"
local zip = require "moonflow.file.zip"

-- An archive may always expand to this much: arrays of mostly zeros shrink a thousandfold.
local ALLOWED_BYTES = 2 ^ 30
local MOST_NAME_BYTES = 0xffff - #".npy"

local npz = {}

---@param start string the first bytes of a file
---@return boolean
function npz.recognises(start)
  return start:find("^PK\3\4") ~= nil or start:find("^PK\5\6") ~= nil
end

---The name of a member's array; nil for a folder, and for what macOS adds to an archive.
local function array_name(name)
  local ignored = name:find("/$") or name:find("^__MACOSX/") or ("/" .. name):find("/%.DS_Store$")
  return not ignored and name:gsub("%.npy$", "") or nil
end

local function check_claims(file, options)
  local seen, total = {}, 0
  zip.read(file, function(member_name, member)
    local name = array_name(member_name)
    if member_name:find("/data%.pkl$") then
      file:fail("unsupported", "a PyTorch checkpoint: save it as .safetensors")
    elseif seen[name] then
      member:fail("invalid_value", "the archive has two arrays of this name")
    elseif name then
      seen[name] = true
    end
    total = total + math.max(member.size, 0)
    file:check_expansion(total, file.size, ALLOWED_BYTES, options)
  end)
end

---@param ctx moonflow.Context
---@param file moonflow.File
---@param options moonflow.ReadOptions
---@return table<string, moonflow.Data>
function npz.read(ctx, file, options)
  local result = {}
  check_claims(file, options)
  zip.read(file, function(member_name, member)
    local name = array_name(member_name)
    if name then
      result[name] = npy.read(ctx, member)
      -- Reading to the end is also what has the checksum verified.
      if member:read(1) ~= "" then
        member:fail("invalid_value", "the member goes on after its array")
      end
    end
  end)
  return result
end

---@param file moonflow.File
---@param arrays moonflow.NamedArray[]
function npz.write(file, arrays)
  zip.write(file, function(add)
    for _, array in ipairs(arrays) do
      local name = array.name .. ".npy"
      if #array.name > MOST_NAME_BYTES or array_name(name) ~= array.name or name:find("\\") then
        files.fail("invalid_value", "a zip archive cannot keep the name %s",
          files.quote(array.name))
      end
      npy.write(array.data, array.type, function(size)
        return add(name, size)
      end)
    end
  end)
end

return npz
