---@meta moonflow.mpi
-- Transfers between MPI ranks, as tasks; see docs/mpi.md.

---@class moonflow.mpi
local mpi = {}

--- The ranks of the job, for one context. Its methods submit tasks, and do not wait.
---@class moonflow.Communicator
---@field rank integer Counted from 0.
---@field size integer
---@field staged boolean Whether data passes through pinned host memory.
local Communicator = {}

--- Sends the data. Between two ranks, the n-th send meets the n-th receive.
---@param data moonflow.Data
---@param to integer|false A rank; false sends nothing.
function Communicator:send(data, to) end

--- Overwrites the data with a message of the same type and number of elements.
---@param data moonflow.Data
---@param from integer|false A rank; false receives nothing.
function Communicator:recv(data, from) end

--- A send and a receive in one task. The two data may overlap, or be the same.
---@param outgoing moonflow.Data
---@param to integer|false
---@param incoming moonflow.Data
---@param from? integer|false The default is `to`.
function Communicator:sendrecv(outgoing, to, incoming, from) end

--- Replaces each element, on every rank, by its fold over all ranks.
---@param data moonflow.Data
---@param operation? "sum"|"product"|"min"|"max"|"band"|"bor"|"bxor"|"all"|"any" Default "sum".
function Communicator:allreduce(data, operation) end

--- Overwrites the data on every other rank with the root's.
---@param data moonflow.Data
---@param root? integer Default 0.
function Communicator:broadcast(data, root) end

--- Overwrites the root's `whole` with the parts of all ranks, in order. Parts may differ in size.
---@param part moonflow.Data
---@param whole moonflow.Data? Ignored on the other ranks.
---@param root? integer Default 0.
function Communicator:gather(part, whole, root) end

--- `mf.context`, which spreads the ranks of a node over its GPUs unless a number names one. Ranks
--- that then share a GPU get `host_loops`.
---@param options? moonflow.ContextOptions
---@return moonflow.Context
function mpi.context(options) end

--- The communicator of all ranks. The first call of this or `mpi.context` waits for all of them.
---@param context moonflow.Context
---@param options? { staged?: boolean } `staged = true` keeps device pointers from MPI.
---@return moonflow.Communicator
function mpi.world(context, options) end

return mpi
