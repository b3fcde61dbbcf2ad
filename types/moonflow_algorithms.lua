---@meta _
-- Algorithms and expressions; see docs/algorithms.md.

--- An associative operation. It need not commute.
---@class moonflow.CustomOperation
---@field combine fun(earlier: any, later: any): any
---@field identity any

---@alias moonflow.NamedOperation "sum"|"product"|"min"|"max"|"band"|"bor"|"bxor"|"all"|"any"
---@alias moonflow.Operation moonflow.NamedOperation|moonflow.CustomOperation

--- What data and expressions have in common. Axes count from 1.
---@class moonflow.Array
---@operator add(any): moonflow.Expression
---@operator sub(any): moonflow.Expression
---@operator mul(any): moonflow.Expression
---@operator div(any): moonflow.Expression
---@operator mod(any): moonflow.Expression
---@operator pow(any): moonflow.Expression
---@operator unm: moonflow.Expression
local Array = {}

---@param type moonflow.Type
---@return moonflow.Expression
function Array:cast(type) end

--- Takes every axis, in its new order; with none, reverses them.
---@param ... integer|integer[]
---@return moonflow.Expression
function Array:transpose(...) end

--- Computes the values into new data.
---@return moonflow.Data
function Array:eval() end

--- Integers are summed in 64 bits.
---@param axis? integer All by default.
---@return moonflow.Data
function Array:sum(axis) end

---@param axis? integer All by default.
---@return moonflow.Data
function Array:mean(axis) end

---@param axis? integer All by default.
---@return moonflow.Data
function Array:min(axis) end

---@param axis? integer All by default.
---@return moonflow.Data
function Array:max(axis) end

--- The first position of the least value, from 0, as `i64`.
---@param axis? integer All by default, which gives a flat position.
---@return moonflow.Data
function Array:argmin(axis) end

--- The first position of the greatest value, from 0, as `i64`.
---@param axis? integer All by default, which gives a flat position.
---@return moonflow.Data
function Array:argmax(axis) end

--- Values that are computed when a task uses them.
---@class moonflow.Expression: moonflow.Array
---@field type moonflow.Type
---@field shape integer[]
---@field [number] any An element or a row, inside a Lua kernel.
---@operator len: integer
local Expression = {}

--- Computes the values and waits for them, as `Data:get` does.
---@param target? moonflow.Pointer
---@return any
function Expression:get(target) end

---@class moonflow.Context
local Context = {}

--- `out[i]` folds `fn(0, ...)` to `fn(i, ...)`.
---@param out moonflow.Data
---@param op moonflow.Operation
---@param n moonflow.Number
---@param fn function
---@param ... any
function Context:scan(out, op, n, fn, ...) end

--- The sum of `fn` before each index, then the total: n + 1 elements.
---@param out moonflow.Data
---@param n moonflow.Number
---@param fn function
---@param ... any
function Context:offsets(out, n, fn, ...) end

--- Stores the values that are kept in `out`, in order, and their number in the scalar `count`.
---@param out moonflow.Data
---@param count moonflow.Data
---@param n moonflow.Number
---@param fn fun(i: integer, ...: any): boolean, any
---@param ... any
function Context:select(out, count, n, fn, ...) end

--- Stable, and in place. NaN is the greatest.
---@param keys moonflow.Data
---@param values? moonflow.Data|{ descending: boolean? } Moved with the keys; or the options.
---@param options? { descending: boolean? }
function Context:sort(keys, values, options) end

--- `c = alpha * a * b + beta * c`, with NumPy's shapes.
---@param c moonflow.Data
---@param a moonflow.Array
---@param b moonflow.Array
---@param options? { alpha: number?, beta: number? }
function Context:matmul(c, a, b, options) end

--- The Fourier transform of the last `dimensions`, with NumPy's signs, scaling and shapes.
---@param out moonflow.Data
---@param x moonflow.Array
---@param options? { inverse: boolean?, dimensions: integer? }
function Context:fft(out, x, options) end
