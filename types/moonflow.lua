---@meta moonflow
-- The module: contexts, CUDA C kernels, places, and what Lua kernels may call.

---@alias moonflow.NumberType "i8"|"u8"|"i16"|"u16"|"i32"|"u32"|"i64"|"u64"|"f16"|"bf16"|"f32"|"f64"
---@alias moonflow.Type moonflow.NumberType|moonflow.TypeObject

--- A Lua number, or `int64_t` or `uint64_t` cdata.
---@alias moonflow.Number number|ffi.cdata*

--- An FFI pointer or array, or a light userdata.
---@alias moonflow.Pointer ffi.cdata*|lightuserdata

---@class moonflow
---@field version string
---@field on_warning? fun(message: string) Gets warnings and "notify" failures in place of stderr.
local mf = {}

---@class moonflow.ContextOptions
---@field device? string "auto", "cuda", "cuda:N", "cpu" or "cpu:N"; default $MOONFLOW_DEVICE.
---@field cache_bytes? moonflow.Number The budget of the graph cache.
---@field memory_bytes? moonflow.Number A cap per device.
---@field resources? moonflow.Resources A registry of stream pools to share.
---@field optimize? boolean False turns automatic graphs, fusion and the other optimisations off.
---@field check? boolean Waits after each task, and names the one that failed.
---@field trace? boolean Remembers the tasks, for `ctx:dot()`.
---@field host_loops? boolean The host drives loops; for a GPU that other processes use too.
---@field math? "exact"|"fast" The arithmetic of Lua kernels; default "exact".
---@field warnings? "on"|"off"|"error" For legal code that is almost surely a mistake; default "on".

---@param options? moonflow.ContextOptions
---@return moonflow.Context
function mf.context(options) end

---@class moonflow.Scheduler
---@field wait fun(fd: integer) Suspends the caller until the descriptor is readable.
---@field current? fun(): any Names the request or fiber that runs.

--- Sets how `ctx:await` gives up its thread. With nil it blocks again.
---@param scheduler? moonflow.Scheduler|"luv"|"nginx"|"tarantool"
function mf.scheduler(scheduler) end

---@class moonflow.Device
---@field name string
---@field model string
---@field memory_bytes number
---@field multiprocessors integer Cores, on the CPU.
---@field capability integer 90 for compute capability 9.0; 0 on the CPU.

--- The GPUs, then "cpu:0".
---@return moonflow.Device[]
function mf.devices() end

-- CUDA C

---@class moonflow.CompileOptions
---@field defines? table<integer|string, string|number|boolean> "NAME=value", or NAME = value.
---@field include_dirs? string[]
---@field flags? string[] NVRTC's options.
---@field device? string The device to compile for first.

---@class moonflow.Kernel
---@field name string

--- Compiles the only `__global__` function of the source, or the one named.
---@param source string
---@param name? string
---@param options? moonflow.CompileOptions
---@return moonflow.Kernel
---@overload fun(source: string, options: moonflow.CompileOptions): moonflow.Kernel
function mf.kernel(source, name, options) end

---@class moonflow.Module
local Module = {}

---@param name string
---@param signature? string The C parameter list, for a .ptx, .cubin or .fatbin file.
---@return moonflow.Kernel
function Module:kernel(name, signature) end

--- A `__device__` or `__constant__` variable as data. The size must be the variable's.
---@param ctx moonflow.Context
---@param name string
---@param type moonflow.Type
---@param ... integer|integer[]
---@return moonflow.Data
function Module:variable(ctx, name, type, ...) end

---@param source string
---@param options? moonflow.CompileOptions
---@return moonflow.Module
function mf.module(source, options) end

--- Reads a .cu, .cuh, .ptx, .cubin or .fatbin file.
---@param path string
---@param options? moonflow.CompileOptions
---@return moonflow.Module
function mf.load_module(path, options) end

-- Places and pools

---@class moonflow.Place
---@field kind "device"|"host"|"stream"|"green"
---@field device string The device that runs its kernels.

mf.place = {}

---@param name? string As for `mf.context`.
---@return moonflow.Place
function mf.place.device(name) end

--- Host memory. A kernel placed here runs on "cpu:0".
---@return moonflow.Place
function mf.place.host() end

---@param stream moonflow.Pointer The caller's CUstream.
---@return moonflow.Place
function mf.place.stream(stream) end

--- A new green context with at least `sm_count` multiprocessors, or the caller's CUgreenCtx.
---@param name string
---@param sm_count integer
---@return moonflow.Place
---@overload fun(green_context: moonflow.Pointer): moonflow.Place
function mf.place.green(name, sm_count) end

---@class moonflow.Pool
---@operator len: integer
local Pool = {}

--- The pool's next stream in turn.
---@return ffi.cdata* stream
function Pool:next() end

---@class moonflow.Resources
local Resources = {}

--- The number of places that have pools.
---@return integer
function Resources:size() end

---@param place moonflow.Place
---@return { compute: moonflow.Pool, data: moonflow.Pool }
function Resources:pools(place) end

---@param sizes? { compute?: integer, data?: integer } Streams per pool; 4 by default.
---@return moonflow.Resources
function mf.resources(sizes) end

-- Kernels in Lua

---@class moonflow.Box

---@alias moonflow.Range moonflow.Number|moonflow.Number[]|moonflow.Box|moonflow.Data

--- A range with one half-open `{lo, hi}` per index.
---@param ... moonflow.Number[]
---@return moonflow.Box
function mf.box(...) end

---@class moonflow.ExplainedAccess
---@field name string
---@field data moonflow.Data
---@field mode "read"|"write"|"rw"
---@field elementwise boolean

--- The CUDA C for a function, and the accesses inferred from it.
---@param fn function
---@param ... any A box, if the range matters, and the kernel's arguments.
---@return string source
---@return moonflow.ExplainedAccess[] accesses
---@return table<"read"|"specialise"|"narrow"|"map", string> stages The result of each, as text.
function mf.explain(fn, ...) end

--- `fn` as a kernel with fast arithmetic, whatever the context's rule.
---@generic F: function
---@param fn F
---@return F
function mf.fast(fn) end

--- `fn` as a kernel with exact arithmetic, whatever the context's rule.
---@generic F: function
---@param fn F
---@return F
function mf.exact(fn) end

--- An expression that applies a Lua kernel to the elements of data, expressions and numbers.
---@param fn function
---@param ... moonflow.Array|moonflow.Number
---@return moonflow.Expression
function mf.map(fn, ...) end

--- Adds a number or a vector to an element atomically, and gives the old value. After `x` come one
--- index for each dimension, the name of a field if the element is a struct, and the value.
---@param x moonflow.Data|ffi.cdata*|table
---@param i number
---@param ... any
---@return any old
function mf.atomic_add(x, i, ...) end

---@param x moonflow.Data|ffi.cdata*|table
---@param i number
---@param ... any
---@return any old
function mf.atomic_min(x, i, ...) end

---@param x moonflow.Data|ffi.cdata*|table
---@param i number
---@param ... any
---@return any old
function mf.atomic_max(x, i, ...) end

--- Stores the value.
---@param x moonflow.Data|ffi.cdata*|table
---@param i number
---@param ... any
---@return any old
function mf.atomic_exchange(x, i, ...) end

--- Takes two values, and stores the second if the element equals the first.
---@param x moonflow.Data|ffi.cdata*|table
---@param i number
---@param ... any
---@return any old
function mf.atomic_cas(x, i, ...) end

--- For integers, as are the next two.
---@param x moonflow.Data|ffi.cdata*|table
---@param i number
---@param ... any
---@return any old
function mf.atomic_and(x, i, ...) end

---@param x moonflow.Data|ffi.cdata*|table
---@param i number
---@param ... any
---@return any old
function mf.atomic_or(x, i, ...) end

---@param x moonflow.Data|ffi.cdata*|table
---@param i number
---@param ... any
---@return any old
function mf.atomic_xor(x, i, ...) end

--- A zeroed array of one index's own, from 0, with checked indices.
---@param type moonflow.Type|table
---@param length integer a literal or a captured number
---@return any
function mf.array(type, length) end

--- The value as a store to that type would leave it.
---@param type moonflow.Type
---@param value moonflow.Number
---@return any
function mf.cast(type, value) end

--- The bits of a number as another type of the same size.
---@param type moonflow.Type
---@param value moonflow.Number
---@param from? moonflow.Type by default the float of that size for an integer, and the reverse
---@return any
function mf.bitcast(type, value, from) end

--- `a * b + c`, rounded once.
---@param a number
---@param b number
---@param c number
---@return number
function mf.fma(a, b, c) end

--- Rounds to single precision.
---@param value number
---@return number
function mf.f32(value) end

return mf
