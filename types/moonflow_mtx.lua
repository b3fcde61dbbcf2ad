---@meta moonflow.mtx
-- Matrix Market files; see docs/files.md.

--- Compressed sparse rows, counted from 0. Row i is entries offsets[i] to offsets[i + 1] - 1.
---@class moonflow.Matrix
---@field rows integer
---@field columns integer
---@field count integer stored entries
---@field offsets ffi.cdata* int32_t[rows + 1]
---@field indices ffi.cdata* int32_t[count]: columns, ascending within a row
---@field values ffi.cdata* double[count]

local mtx = {}

--- Reads a file, which gzip may have compressed.
---@param path string
---@param options? moonflow.ReadOptions
---@return moonflow.Matrix
function mtx.read(path, options) end

return mtx
