-- parallel_for and reduce over a count that only the device knows. A fixed number of workers is
-- launched, and each runs its share of the indices in a loop. On a GPU neighbouring workers take
-- neighbouring indices; on the CPU each takes a stretch.

local cast = require "moonflow.values.cast"
local elements = require "moonflow.compiler.elements"
local maps_as_gpu = require("moonflow.algorithms.runtime").maps_as_gpu

local counted = {}

local GPU_WORKERS, CPU_WORKERS = 2 ^ 17, 2 ^ 8
local MAX_COUNT = 2 ^ 49

local min, max = math.min, math.max

local native, parallel_for, reduce

--- The compiler knows this function, and has failures report its argument as the index.
---@param index integer
---@param _ function the script's kernel
---@return integer
function counted.index(index, _)
  return index
end
local script_index = counted.index

local function take_count(_, taken, count)
  taken[0] = min(max(tonumber(count[0]) --[[@as number]], 0), MAX_COUNT)
end

-- The first index of a worker, the last that it may take, and its step. The count is an
-- i64, so it divides to whole numbers.
local function share(worker, count, on_gpu)
  if on_gpu then
    return worker, count - 1, GPU_WORKERS
  end
  return count * worker / CPU_WORKERS, count * (worker + 1) / CPU_WORKERS - 1, 1
end

local function visit(worker, taken, on_gpu, fn, ...)
  local first, last, step = share(worker, taken[0], on_gpu)
  for index = first, last, step do
    fn(script_index(index, fn), ...)
  end
end

-- As in a reduction, NaN wins.
local COMBINE = {
  sum = function(a, b) return a + b end,
  product = function(a, b) return a * b end,
  min = function(a, b) return (b < a or b ~= b) and b or a end,
  max = function(a, b) return (b > a or b ~= b) and b or a end,
  band = function(a, b) return bit.band(a, b) end,
  bor = function(a, b) return bit.bor(a, b) end,
  bxor = function(a, b) return bit.bxor(a, b) end,
  all = function(a, b) return b and a or false end,
  any = function(a, b) return b and true or a end,
}

local function identity_of(op, name)
  local element, signed = elements[name], name == "i64"
  local least = element.low or element.real and -math.huge or signed and -0x7fffffffffffffffLL - 1
    or 0
  local greatest = element.high or element.real and math.huge or signed and 0x7fffffffffffffffLL
    or -1
  return ({ sum = 0, product = 1, min = greatest, max = least, band = -1, bor = 0, bxor = 0,
    all = true, any = false })[op]
end

-- Values take the result's type, and are folded in one in which nothing more is lost.
local function fold(worker, taken, on_gpu, job, fn, ...)
  local first, last, step = share(worker, taken[0], on_gpu)
  local logical = type(job.identity) == "boolean"
  local total = job.identity
  if not logical then
    total = cast(job.wide, total)
  end
  for index = first, last, step do
    local value = fn(script_index(index, fn), ...)
    if not logical then
      value = cast(job.wide, cast(job.narrow, value))
    end
    total = job.combine(total, value)
  end
  return total
end

---@param natives table
---@param plain_parallel_for function
---@param plain_reduce function
function counted.open(natives, plain_parallel_for, plain_reduce)
  native, parallel_for, reduce = natives, plain_parallel_for, plain_reduce
end

--- A copy of the count, since the kernel may change it, as one i64 from 0 to 2^49.
---@param ctx any
---@param count any
---@return any
function counted.take(ctx, count)
  local _, name, shape = native.compiler_host.inspect(count)
  if not elements[name] or elements[name].real or shape[2] or (shape[1] or 1) ~= 1 then
    native.fail("invalid_value", "a count that is data must be a scalar of an integer type")
  end
  local taken = ctx:data("i64", 1)
  parallel_for(ctx, 1, take_count, taken, count)
  return taken
end

--- The call for a range that is data. It is a reduction if it has `out`.
---@param ctx any
---@param out any
---@param op? string
---@param count any
---@param kernel function
---@param ... any
function counted.run(ctx, out, op, count, kernel, ...)
  local fn, fast = native.unwrap(kernel)
  if not native.compiler_host.bytecode(fn) then
    native.fail("invalid_value", "the kernel must be a Lua function")
  end
  local taken, worker, on_gpu = counted.take(ctx, count), out and fold or visit, maps_as_gpu(ctx)
  local workers = on_gpu and GPU_WORKERS or CPU_WORKERS
  worker = fn == kernel and worker or (fast and native.fast or native.exact)(worker)
  if not out then
    return parallel_for(ctx, workers, worker, taken, on_gpu, fn, ...)
  end
  local _, name = native.compiler_host.inspect(out)
  local narrow = elements[name].read_as or name
  local job = { combine = COMBINE[op], identity = identity_of(op, name), narrow = narrow,
    wide = elements[name].low and "i64" or narrow }
  return reduce(ctx, out, op, workers, worker, taken, on_gpu, job, fn, ...)
end

return counted
