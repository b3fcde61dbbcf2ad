-- MPI transfers as tasks. This part checks the arguments and chooses the memory; src/mpi moves the
-- bytes, which must be contiguous. A tile therefore travels through a temp, packed on its device.
local ffi = require "ffi"
local mf = require "moonflow"

local found, core = pcall(require, "moonflow.mpi_native")
if not found then
  local absent = tostring(core):find("module 'moonflow.mpi_native' not found", 1, true)
  error("moonflow: unsupported: moonflow.mpi needs MPI: install it (on Debian, libopenmpi-dev and "
    .. "openmpi-bin), then build and install Moonflow again" .. (absent and "" or "\n" .. core), 0)
end
local native = core.binding

local MOST_ELEMENTS = 2 ^ 31 - 1

-- Whether each operation takes floating-point data.
local OPERATIONS = {
  sum = true, product = true, min = true, max = true,
  band = false, bor = false, bxor = false, all = false, any = false,
}

-- types/moonflow_mpi.lua describes the functions of these two.
local mpi, Communicator = {}, {}
local COMMUNICATOR = { __index = Communicator, __metatable = "moonflow.communicator" }

--- What a script must not change.
---@class (private) moonflow.mpi.Link
---@field context moonflow.Context
---@field rank integer
---@field size integer
---@field place moonflow.Place? Where the pointers lie; nil for the host.
---@field on_gpu boolean
local LINK = {}

-- ---- Arguments ----

---@return moonflow.mpi.Link
local function link_of(self, ...)
  local link = type(self) == "table" and rawget(self, LINK)
  if not link then
    native.wrong(self, "self", "a communicator")
  elseif select("#", ...) > 0 then
    native.check_none(...)
  end
  return link --[[@as moonflow.mpi.Link]]
end

local function is_tile(data)
  local shape, strides, packed = data.shape, data.strides, 1
  for k = #shape, 1, -1 do
    if shape[k] > 1 and strides[k] ~= packed then
      return #data > 0
    end
    packed = packed * shape[k]
  end
  return false
end

--- The layouts of data that has passed `check_data`, which take longer to ask for than to send.
---@type table<moonflow.Data, { name: string, unit: string, units: integer, count: integer,
---  is_tile: boolean }>
local layouts = setmetatable({}, { __mode = "k" })

local function check_data(data, what)
  if layouts[data] then
    return data
  elseif native.kind(data) ~= "data" then
    native.wrong(data, what, "data")
  elseif data.type == "token" then
    native.fail("invalid_value", what .. " must be data with elements, not a token")
  end
  -- Elements that MPI lacks move as bytes.
  local element = data.type
  local is_half = element == "f16" or element == "bf16"
  local bytes = is_half and 2 or type(element) == "table" and element.size
  if bytes and #data * bytes > MOST_ELEMENTS then
    native.fail("unsupported", ("%s has %d bytes of %s, and MPI takes at most 2^31 - 1 at once")
      :format(what, #data * bytes, element))
  elseif #data > MOST_ELEMENTS then
    native.fail("unsupported", ("%s has %d elements, and MPI takes at most 2^31 - 1 at once")
      :format(what, #data))
  end
  layouts[data] = { name = tostring(element), unit = bytes and "u8" or element, units = bytes or 1,
    count = #data, is_tile = is_tile(data) }
  return data
end

local function check_rank(link, rank, what)
  if type(rank) ~= "number" or rank % 1 ~= 0 or rank < 0 or rank >= link.size then
    native.wrong(rank, what, ("a rank from 0 to %d"):format(link.size - 1))
  end
  return rank
end

--- The data for one half of an exchange, or nil if it has no peer.
local function check_half(link, data, peer, data_name, peer_name)
  if peer == false then
    return nil
  end
  check_rank(link, peer, peer_name)
  return check_data(data, data_name)
end

local function check_options(options)
  if options ~= nil and type(options) ~= "table" then
    native.wrong(options, "the options", "a table")
  end
  return options or {}
end

-- ---- Tasks ----

local function launch(link, name, task, source, target)
  native.foreign_launch(link.context, name, link.place, task, source, target)
end

--- Submits a transfer that reads `source` and overwrites `target`; either may be nil.
local function submit(link, name, task, source, target)
  local packs, unpacks = source and layouts[source].is_tile, target and layouts[target].is_tile
  if not packs and not unpacks then
    return launch(link, name, task, source, target)
  end
  local context = link.context
  context:scope(function()
    local outgoing = packs and context:temp(source.type, #source):copy(source) or source
    local incoming = target
    if unpacks then
      incoming = name == "allreduce" and outgoing or context:temp(target.type, #target)
    end
    launch(link, name, task, outgoing, incoming)
    if unpacks then
      target:copy(incoming)
    end
  end)
end

local function assign(i, target, source)
  target[i] = source[i]
end

--- Folds 16-bit floats as f32, so that they are rounded once.
local function allreduce_halves(communicator, context, data, operation)
  context:scope(function()
    local packed, wide = context:temp(data.type, #data):copy(data), context:temp("f32", #data)
    context:parallel_for(#data, assign, wide, packed)
    communicator:allreduce(wide, operation)
    context:parallel_for(#data, assign, packed, wide)
    data:copy(packed)
  end)
end

local function exchange(link, name, source, to, target, from)
  source = check_half(link, source, to, "the data to send", "the destination")
  target = check_half(link, target, from, "the data to receive", "the source")
  if source or target then
    local sent, received = layouts[source], layouts[target]
    local task = core.describe("message", nil, link.on_gpu, sent, sent and sent.count,
      to, received, received and received.count, from)
    submit(link, name, task, source, target)
  end
end

---@param data moonflow.Data
---@param to integer|false
function Communicator:send(data, to, ...)
  exchange(link_of(self, ...), "send", data, to, nil, false)
end

---@param data moonflow.Data
---@param from integer|false
function Communicator:recv(data, from, ...)
  exchange(link_of(self, ...), "recv", nil, false, data, from)
end

---@param outgoing moonflow.Data
---@param to integer|false
---@param incoming moonflow.Data
---@param from? integer|false
function Communicator:sendrecv(outgoing, to, incoming, from, ...)
  if from == nil then
    from = to
  end
  exchange(link_of(self, ...), "sendrecv", outgoing, to, incoming, from)
end

---@param data moonflow.Data
---@param operation? "sum"|"product"|"min"|"max"|"band"|"bor"|"bxor"|"all"|"any"
function Communicator:allreduce(data, operation, ...)
  local link = link_of(self, ...)
  check_data(data, "the data")
  local takes_floats = OPERATIONS[operation == nil and "sum" or operation]
  if takes_floats == nil then
    native.fail("invalid_value", ("unknown operation '%s'; the operations are sum, product, min, "
      .. "max, band, bor, bxor, all and any"):format(tostring(operation)))
  end
  -- Vectors, matrices and complex numbers are folded component by component.
  local element, folds = data.type, layouts[data]
  if type(element) == "table" then
    folds = { name = element.name, unit = element.component, units = element.count }
  elseif folds.unit ~= element then
    folds = { unit = folds.name }
  end
  if element.kind == "struct" or element.kind == "complex" and (operation or "sum") ~= "sum" then
    native.fail("invalid_value", ("allreduce has no %s of %s"):format(operation or "sum", element))
  elseif not takes_floats and folds.unit:find("f") then
    native.fail("invalid_value", ("%s takes integers, not %s"):format(operation, element))
  elseif folds.unit:find("f16") and folds.unit ~= element then
    native.fail("unsupported", ("allreduce takes no %s; convert it to f32 first"):format(element))
  elseif folds.unit:find("f16") then
    return allreduce_halves(self, link.context, data, operation)
  end
  if link.on_gpu and not core.folds_on_gpu(operation, folds.unit) then
    link = { context = link.context, rank = link.rank, size = link.size, on_gpu = false }
  end
  local task = core.describe("allreduce", operation, link.on_gpu, folds, #data, 0)
  submit(link, "allreduce", task, data, data)
end

---@param data moonflow.Data
---@param root? integer
function Communicator:broadcast(data, root, ...)
  local link = link_of(self, ...)
  check_data(data, "the data")
  root = check_rank(link, root == nil and 0 or root, "the root")
  local task = core.describe("broadcast", nil, link.on_gpu, layouts[data], #data, root)
  submit(link, "broadcast", task, link.rank == root and data, link.rank ~= root and data)
end

---@param part moonflow.Data
---@param whole moonflow.Data?
---@param root? integer
function Communicator:gather(part, whole, root, ...)
  local link = link_of(self, ...)
  check_data(part, "the part")
  root = check_rank(link, root == nil and 0 or root, "the root")
  local target = link.rank == root and check_data(whole, "the whole")
  local task = core.describe("gather", nil, link.on_gpu, layouts[part], #part, root,
    target and layouts[target], target and #target, root)
  submit(link, "gather", task, part, target)
end

-- ---- The job ----

ffi.cdef [[
  int moonflow_get_current(void **context) asm("cuCtxGetCurrent");
  int moonflow_set_current(void *context) asm("cuCtxSetCurrent");
  int moonflow_get_device(int *device, int ordinal) asm("cuDeviceGet");
  int moonflow_retain_primary(void **context, int device) asm("cuDevicePrimaryCtxRetain");
  int moonflow_get_uuid(char *uuid, int device) asm("cuDeviceGetUuid_v2");
]]

--- What names a GPU in every process, whichever GPUs each can see.
---@param ordinal integer?
---@return string|false
local function gpu_id(ordinal)
  if not ordinal then
    return false
  end
  local cuda, id, device = ffi.load("libcuda.so.1"), ffi.new("char[16]"), ffi.new("int[1]")
  return cuda.moonflow_get_device(device, ordinal) == 0
    and cuda.moonflow_get_uuid(id, device[0]) == 0 and ffi.string(id, 16)
end

--- Whether another rank of the node uses this GPU. Ranks tell each other only about their first
--- context, so the answer is nil if that of any rank had no GPU, or this one's had another.
---@param ordinal integer?
---@return boolean?
local function is_shared(ordinal)
  local id, node_rank = gpu_id(ordinal), select(3, core.join())
  local ids = core.exchange_gpus(id)
  local known = table.remove(ids, node_rank + 1) == id
  for _, other in ipairs(ids) do
    if other and other == id then
      return true
    end
    known = known and other
  end
  if known then
    return false
  end
end

--- A CUDA-aware MPI needs a current context from now on. One of the host's is left alone.
---@param ordinal integer
---@return boolean
local function make_current(ordinal)
  local cuda, context, device = ffi.load("libcuda.so.1"), ffi.new("void *[1]"), ffi.new("int[1]")
  if cuda.moonflow_get_current(context) == 0 and context[0] ~= nil then
    return true
  end
  return cuda.moonflow_get_device(device, ordinal) == 0
    and cuda.moonflow_retain_primary(context, device[0]) == 0
    and cuda.moonflow_set_current(context[0]) == 0
end

-- A context that is collected waits for its transfers. `luajit` collects before it prints why a
-- script has failed, so these are kept until they are finalized.
local kept = {}

---@param context moonflow.Context
local function keep(context)
  for other in pairs(kept) do
    kept[other] = pcall(other.depth, other) or nil
  end
  kept[context] = true
end

---@param options? table
---@return moonflow.Context
function mpi.context(options, ...)
  native.check_none(...)
  local chosen = {}
  for key, value in pairs(check_options(options)) do
    chosen[key] = value
  end
  local _, _, node_rank, node_size = core.join()
  local name = chosen.device
  if name == nil then
    name = (os.getenv("MOONFLOW_DEVICE") or ""):match(".+") or "auto"
  end
  local spreads = name == "cuda" or name == "auto" and not native.passes_over_gpu()
  local gpus = spreads and #mf.devices() - 1 or 0
  local ordinal = gpus > 0 and node_rank % gpus or nil
  local shared = is_shared(ordinal)
  if ordinal then
    chosen.device = "cuda:" .. ordinal
    if chosen.host_loops == nil then
      chosen.host_loops = shared or shared == nil and node_size > gpus
    end
  end
  return mf.context(chosen)
end

---@param context moonflow.Context
---@param options? { staged?: boolean }
---@return moonflow.Communicator
function mpi.world(context, options, ...)
  native.check_none(...)
  if native.kind(context) ~= "context" then
    native.wrong(context, "the context", "a context")
  end
  options = check_options(options)
  for key, value in pairs(options) do
    if key ~= "staged" then
      native.fail("invalid_value", ("unknown option '%s'; the only one is staged")
        :format(tostring(key)))
    elseif type(value) ~= "boolean" then
      native.wrong(value, "staged", "a boolean")
    end
  end
  context:depth() -- refuses a finalized context
  local gpu = tonumber(context.device:match("^cuda:(%d+)"))
  local rank, size = core.join()
  core.exchange_gpus(gpu_id(gpu))
  keep(context)
  native.foreign_open(context)
  local staged = options.staged or gpu ~= nil and not (core.is_cuda_aware() and make_current(gpu))
  local link = { context = context, rank = rank, size = size, on_gpu = gpu ~= nil and not staged,
    place = not staged and mf.place.device(context.device) or nil }
  return setmetatable({ rank = rank, size = size, staged = staged, [LINK] = link }, COMMUNICATOR)
end

return mpi
