---@meta _
-- A context, and the objects that its methods make.

---@class moonflow.Context
---@field device string Such as "cuda:0".
local Context = {}

--- Waits for all work and writes wrapped memory back.
---@param options? { timeout?: number } After so many seconds it raises `timeout`; the work goes on.
function Context:sync(options) end

--- `sync`, or with data `wait`, but gives the thread to the scheduler meanwhile. Blocks if there
--- is no scheduler.
---@param data? moonflow.Data
---@return any
function Context:await(data) end

--- A descriptor that becomes readable when `poll` has something to do or report. `poll` clears it.
---@return integer
function Context:fd() end

--- A stream that is ordered after all work so far.
---@return ffi.cdata* stream
function Context:fence() end

--- Hands all work to the device, without waiting.
function Context:flush() end

--- Flushes, and runs the Lua host tasks that are ready.
---@return boolean idle True when nothing is left.
function Context:poll() end

--- Drops the work that waits, and ends loops at their next iteration; in a restricted state,
--- running kernels too. The next wait raises `cancelled`. What those tasks write is unspecified.
function Context:cancel() end

--- `data:get()`; for a token, only waits.
---@param data moonflow.Data
---@return any
function Context:wait(data) end

--- Syncs, then frees everything.
function Context:finalize() end

---@class moonflow.Stats
---@field tasks integer
---@field kernel_launches integer After fusion; a device loop or branch counts its kernels once.
---@field graph_launches integer
---@field instantiations integer
---@field cache_hits integer
---@field cache_bytes integer
---@field nodes_patched integer
---@field bytes_in_use integer
---@field bytes_peak integer
---@field bytes_reserved integer
---@field bytes_copied integer
---@field evictions integer
---@field automatic_graphs integer
---@field fused_tasks integer
---@field overlapped_edges integer
---@field unrolled_loops integer Loops that qualified for unrolling, fused ones too.
---@field fused_loops integer Loops that were launched as one kernel.

---@return moonflow.Stats
function Context:stats() end

--- Graphviz text of all tasks so far. Needs the option `trace`.
---@return string
function Context:dot() end

---@class moonflow.ProfileRow
---@field where string The line that defines a Lua kernel or launches another; may be empty.
---@field name string Of a fused kernel, its tasks' names with " + " between them.
---@field calls integer
---@field seconds number In all calls.
---@field bytes integer Read and written, in all calls.
---@field mapping string How its indices are assigned to threads.
---@field hints string[]

--- The rows, slowest first. It prints as a table.
---@class moonflow.Profile
---@field seconds number Of all rows.
---@field [integer] moonflow.ProfileRow

--- Runs `body`, waits, and gives the time of each kernel, in graphs and device loops too.
---@param body fun()
---@return moonflow.Profile
function Context:profile(body) end

--- Labels the tasks that `body` submits, in pictures, timelines and NVTX ranges.
---@param name string
---@param body fun(): ...
---@return any ...
function Context:section(name, body) end

-- Making data

--- Data that is allocated at first use.
---@param type moonflow.Type
---@param ... moonflow.Number|moonflow.Number[] The dimensions, or one list of them.
---@return moonflow.Data
function Context:data(type, ...) end

--- Data that is private to the current scope.
---@param type moonflow.Type
---@param ... moonflow.Number|moonflow.Number[]
---@return moonflow.Data
function Context:temp(type, ...) end

---@param type moonflow.Type
---@param ... moonflow.Number|moonflow.Number[]
---@return moonflow.Data
function Context:zeros(type, ...) end

---@param type moonflow.Type
---@param elements table Nested tables give the shape.
---@return moonflow.Data
function Context:from(type, elements) end

---@param type moonflow.Type
---@param value? moonflow.Number|table
---@return moonflow.Data
function Context:scalar(type, value) end

---@class moonflow.WrapOptions
---@field place? moonflow.Place Where the memory lies; by default the host.
---@field owner? any Kept alive with the cdata.

--- Data over the caller's memory.
---@param type moonflow.Type
---@param pointer moonflow.Pointer
---@param ... moonflow.Number|moonflow.Number[]|moonflow.WrapOptions Dimensions, then options.
---@return moonflow.Data
function Context:wrap(type, pointer, ...) end

--- Data over page-locked host memory, and the pointer to that.
---@param type moonflow.Type
---@param ... moonflow.Number|moonflow.Number[]
---@return moonflow.Data data
---@return ffi.cdata* pointer
function Context:pinned(type, ...) end

--- Ordering without storage.
---@return moonflow.Data
function Context:token() end

---@class moonflow.ReadOptions
---@field unpacked_bytes? number The most that a compressed file may expand to.

--- Reads a .npy file as data, or a .npz or .safetensors file as a table of data by name.
---@param path string
---@param options? moonflow.ReadOptions
---@return moonflow.Data|table<string, moonflow.Data>
function Context:load(path, options) end

--- Writes a .safetensors or .npz file, as the path's extension says.
---@param path string
---@param named table<string, moonflow.Data>
function Context:save(path, named) end

--- Wraps a `DLManagedTensorVersioned *` and takes it over, unless it is refused.
---@param pointer moonflow.Pointer
---@param stream? moonflow.Pointer What tasks follow on a GPU; by default CUDA's legacy stream.
---@return moonflow.Data
function Context:from_dlpack(pointer, stream) end

-- Tasks

---@class moonflow.LaunchOptions
---@field grid? integer|integer[] Either this or `threads`.
---@field threads? moonflow.Number Rounded up to whole blocks.
---@field block? integer|integer[]
---@field shared? integer Bytes of dynamic shared memory.
---@field cluster? integer|integer[] Blocks per thread-block cluster.
---@field cooperative? boolean All blocks are resident, so the grid may synchronise.
---@field place? moonflow.Place
---@field name? string
---@field deps? moonflow.Dependency[]

---@alias moonflow.Config moonflow.Number|moonflow.LaunchOptions
---@alias moonflow.Argument moonflow.Dependency|moonflow.Number|moonflow.Pointer|boolean

---@param kernel moonflow.Kernel
---@param config moonflow.Config A thread count, or a table.
---@param ... moonflow.Argument
function Context:launch(kernel, config, ...) end

--- Runs `fn` on the device for every index of the range.
---@param range moonflow.Range
---@param fn function Gets the indices, then the arguments.
---@param ... any
function Context:parallel_for(range, fn, ...) end

--- Folds what `fn` returns into `out`: a scalar, or data shaped like the range's first dimensions.
--- `out:rw()` accumulates.
---@param out moonflow.Dependency
---@param op moonflow.Operation|"argmin"|"argmax"
---@param range moonflow.Range
---@param fn function
---@param ... any
function Context:reduce(out, op, range, fn, ...) end

--- Calls `fn` with one host pointer per access, on the thread that owns the Lua state.
---@param fn fun(...: any)
---@param ... moonflow.Dependency
function Context:host_launch(fn, ...) end

---@class moonflow.Task
local Task = {}

---@param ... moonflow.Dependency
---@return moonflow.Task self
function Task:add_deps(...) end

---@param name string
---@return moonflow.Task self
function Task:named(name) end

---@param place moonflow.Place
---@return moonflow.Task self
function Task:on(place) end

--- Asks for a private workspace, which is passed last.
---@param bytes moonflow.Number
---@return moonflow.Task self
function Task:scratch(bytes) end

---@param body fun(stream: ffi.cdata*?, ...: any) Gets one pointer per access.
function Task:run(body) end

--- Begins a task whose work a library puts on a stream.
---@param ... moonflow.Dependency
---@return moonflow.Task
function Context:task(...) end

---@class moonflow.StreamSet
---@field [integer] moonflow.Place
---@operator len: integer
local StreamSet = {}

--- Stream i runs `configs[i]` with the list `args[i]`.
---@param kernel moonflow.Kernel
---@param configs moonflow.Config[]
---@param args moonflow.Argument[][]
function StreamSet:launch(kernel, configs, args) end

---@param kernel moonflow.Kernel
---@param config moonflow.Config
---@param ... moonflow.Argument
function StreamSet:launch_uniform(kernel, config, ...) end

---@param count_or_places integer|moonflow.Place[]
---@return moonflow.StreamSet
function Context:streams(count_or_places) end

-- Control flow on the device

--- A scalar that is true if it is not zero, or a kernel function that returns a boolean.
---@alias moonflow.Condition moonflow.Data|fun(): boolean

---@param count moonflow.Number
---@param body fun(iteration: moonflow.Data)
---@return moonflow.Data iterations
function Context:loop(count, body) end

---@param condition moonflow.Condition
---@param body fun(iteration: moonflow.Data)
---@param options? { max?: moonflow.Number }
---@return moonflow.Data iterations
function Context:loop_while(condition, body, options) end

---@param body fun(iteration: moonflow.Data)
---@param condition moonflow.Condition
---@param options? { max?: moonflow.Number }
---@return moonflow.Data iterations
function Context:loop_until(body, condition, options) end

---@param condition moonflow.Condition
---@param yes fun()
---@param no? fun()
function Context:branch(condition, yes, no) end

-- Places

--- Makes the first place this thread's default, until the matching pop.
---@param ... moonflow.Place
function Context:push_affinity(...) end

function Context:pop_affinity() end

---@return moonflow.Place[]
function Context:current_affinity() end

---@return moonflow.Place
function Context:current_place() end

---@return moonflow.Resources
function Context:resources() end
