---@meta moonflow.npy
-- `ctx:load` and `d:save` for .npy files alone; see docs/files.md.

local npy = {}

---@param ctx moonflow.Context
---@param path string
---@return moonflow.Data
function npy.load(ctx, path) end

---@param data moonflow.Data
---@param path string
---@return moonflow.Data data
function npy.save(data, path) end

return npy
