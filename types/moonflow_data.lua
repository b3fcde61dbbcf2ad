---@meta _
-- Data. Offsets count from 0, and the layout is row-major.

--- An explicit access to data.
---@class moonflow.Access

---@alias moonflow.Dependency moonflow.Data|moonflow.Access

---@class moonflow.Data: moonflow.Array
---@field type moonflow.Type|"token"
---@field shape integer[]
---@field strides integer[] In elements.
---@field [number] any An element or a row, inside a Lua kernel.
---@operator len: integer
local Data = {}

--- Waits for this datum alone. Gives a number for a scalar, else nested tables; or fills `target`.
---@param target? moonflow.Pointer
---@return any
function Data:get(target) end

--- A task that stores the elements, which are copied at the call.
---@param value moonflow.Number|table|moonflow.Pointer
---@return moonflow.Data self
function Data:set(value) end

---@param value moonflow.Number|table
---@return moonflow.Data self
function Data:fill(value) end

--- Data must have the same type and number of elements. An expression is broadcast and converted.
---@param source moonflow.Data|moonflow.Expression
---@return moonflow.Data self
function Data:copy(source) end

--- Writes a NumPy .npy file.
---@param path string
---@return moonflow.Data self
function Data:save(path) end

--- A `DLManagedTensorVersioned *` over the data's memory, whose receiver must call its deleter.
---@param stream? moonflow.Pointer Follows the tasks on the data; without it the call waits.
---@return ffi.cdata*
function Data:to_dlpack(stream) end

--- A view along the first dimension.
---@param first moonflow.Number
---@param count moonflow.Number
---@return moonflow.Data
function Data:slice(first, count) end

--- The view of one entry of the first dimension, with one dimension less.
---@param index moonflow.Number From 0.
---@return moonflow.Data
function Data:at(index) end

--- Near-equal views along the first dimension.
---@param parts integer
---@return moonflow.Data[]
function Data:split(parts) end

--- A tile, with one `{first, count}` per dimension.
---@param ... moonflow.Number[]
---@return moonflow.Data
function Data:view(...) end

--- Contiguous data under another shape.
---@param ... moonflow.Number|moonflow.Number[]
---@return moonflow.Data
function Data:reshape(...) end

---@return moonflow.Access
function Data:read() end

--- A promise to overwrite every element.
---@return moonflow.Access
function Data:write() end

---@return moonflow.Access
function Data:rw() end

--- Names the data in messages and pictures.
---@param name string
---@return moonflow.Data self
function Data:named(name) end

--- Refuses later writes.
---@return moonflow.Data self
function Data:read_only() end

--- Refuses later use. Tasks and graphs that use the data still run.
function Data:free() end

--- Declares that the wrapped host memory was changed by hand. Earlier tasks see pageable memory as
--- it was at their call; where they may not, it warns.
---@return moonflow.Data self
function Data:touch() end

--- Waits, writes back and lets go of wrapped memory.
function Data:detach() end

--- Orders later tasks on the data after the caller's stream.
---@param stream moonflow.Pointer
---@return moonflow.Data self
function Data:acquire(stream) end

--- Orders the caller's stream after the tasks on the data.
---@param stream moonflow.Pointer
---@return moonflow.Data self
function Data:release(stream) end

--- Starts a copy to a place; by default the current one.
---@param place? moonflow.Place
---@return moonflow.Data self
function Data:prefetch(place) end

--- Starts the write-back of wrapped host memory.
---@return moonflow.Data self
function Data:flush() end

--- Whether no task or copy that uses the data is left. Does not block.
---@return boolean
function Data:ready() end
