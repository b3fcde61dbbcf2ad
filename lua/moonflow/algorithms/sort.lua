-- ctx:sort, a radix sort by bytes from the least significant. A GPU runs kernels/sort.cu. The CPU,
-- and a restricted state, which may launch no CUDA C, run Lua kernels: each index counts the digits
-- of one chunk, and after a scan of the counts moves that chunk's keys.
local folds = require "moonflow.algorithms.folds"
local runtime = require "moonflow.algorithms.runtime"
local scan = require "moonflow.algorithms.scan"
local template = require "moonflow.algorithms.template"

local native, fill = runtime.native, template.fill

local sort = {}

local DIGITS = 256

-- ---- In Lua kernels ----

local LEAST_CHUNK, MOST_CHUNKS_ON_CPU = 2048, 64

local PASS = [[
  function(c, counts, chunk, shift, flip, keys, sorted, values, moved)
    for j = c * chunk, min(c * chunk + chunk, #keys) - 1 do
      local v = keys[j]
      $key
      local digit = bit.bxor(tonumber(bit.band(bit.rshift(key, shift), 255)), flip)
      local place = counts[c][digit]
      counts[c][digit] = place + 1
      if sorted then sorted[place] = v end
      if moved then moved[place] = values[j] end
    end
  end]]
local COUNT_AT = "function(j, counts) local chunks = counts.shape[1] "
  .. "return counts[j % chunks][floor(j / chunks)] end"
local START_AT = "function(c, digit, counts, ends) "
  .. "counts[c][digit] = ends[digit * counts.shape[1] + c] - counts[c][digit] end"

local function sort_in_lua(ctx, keys, values, descending)
  local n, number = #keys, runtime.NUMBERS[keys.type]
  local chunk = runtime.maps_as_gpu(ctx) and LEAST_CHUNK
    or math.max(math.ceil(n / MOST_CHUNKS_ON_CPU), LEAST_CHUNK)
  chunk = math.min(chunk, runtime.longest_loop())
  local chunks, position = math.ceil(n / chunk), n < 2 ^ 31 and "i32" or "f64"
  local counts, ends = ctx:temp(position, chunks, DIGITS), ctx:temp(position, chunks * DIGITS)
  local spare_keys, spare_values = ctx:temp(keys.type, n), values and ctx:temp(values.type, n)
  local pass = runtime.mf.exact(template.kernel(fill(PASS, { key = folds.key(keys.type, false) })))
  local bits = number.half and 32 or number.bits
  local has_sign = number.real or number.signed or bits >= 32
  local from, to = { keys, values }, { spare_keys, spare_values }
  for shift = 0, bits - 8, 8 do
    local flip = bit.bxor(descending and 255 or 0, has_sign and shift == bits - 8 and 128 or 0)
    ctx:parallel_for(chunks, pass, counts:fill(0), chunk, shift, flip, from[1])
    scan.scan(ctx, ends, "sum", #ends, template.kernel(COUNT_AT), counts)
    ctx:parallel_for(counts.shape, template.kernel(START_AT), counts, ends)
    ctx:parallel_for(chunks, pass, counts, chunk, shift, flip, from[1], to[1], from[2], to[2])
    from, to = to, from
  end
  for k = 1, bits == 8 and #from or 0 do
    to[k]:copy(from[k])
  end
  runtime.free(counts, ends, spare_keys, spare_values)
end

-- ---- In CUDA C ----

local THREADS, COUNTING_BLOCKS = 256, 1024
local MOST_KEYS = 2 ^ 30 - 1 -- a count shares a word with two flags
local INFINITIES = { f16 = "0x7c00", bf16 = "0x7f80", f32 = "0x7f800000",
  f64 = "0x7ff0000000000000" }

local modules = {}

--- The kernels for keys of a type, and values of a size or none.
---@param element string
---@param value_bits integer
---@return { count: moonflow.Kernel, pass: moonflow.Kernel, tile: integer }
function sort.kernels(element, value_bits)
  local number, name = runtime.NUMBERS[element], element .. " " .. value_bits
  if not modules[name] then
    local widest = math.max(number.bits, value_bits)
    local items = widest > 32 and 14 or value_bits > 0 and 20 or 22
    local module = runtime.mf.module(native.embedded_text("kernels/sort.cu"), { defines = {
      KEY = "u" .. number.bits, VALUE = value_bits > 0 and "u" .. value_bits, ITEMS = items,
      IS_SIGNED = number.signed or false, INFINITE = INFINITIES[element] } })
    modules[name] = { count = module:kernel("count_digits"), pass = module:kernel("move_keys"),
      tile = items * THREADS }
  end
  return modules[name]
end

--- Sorts keys, and values that are numbers.
---@param ctx moonflow.Context
---@param keys any data
---@param values any data, or nil
---@param descending boolean
function sort.in_cuda(ctx, keys, values, descending)
  local n, passes = #keys, runtime.NUMBERS[keys.type].bits / 8
  local kernels = sort.kernels(keys.type, values and runtime.NUMBERS[values.type].bits or 0)
  local tiles = math.ceil(n / kernels.tile)
  -- For each pass: a row of counts, one for the ticket, and one for each tile.
  local state = ctx:temp("u32", passes, tiles + 2, DIGITS):fill(0)
  local spare_keys, spare_values = ctx:temp(keys.type, n), values and ctx:temp(values.type, n)
  ctx:launch(kernels.count, { grid = math.min(tiles, COUNTING_BLOCKS), block = THREADS,
    name = "sort" },
    keys, n, descending, state, tiles + 2)
  local from, to = { keys, values }, { spare_keys, spare_values }
  for pass = 0, passes - 1 do
    ctx:launch(kernels.pass, { grid = tiles, block = THREADS, name = "sort" }, state:at(pass), n,
      8 * pass, descending, from[1], to[1]:write(), unpack(values and { from[2],
      to[2]:write() } or {}))
    from, to = to, from
  end
  for k = 1, passes == 1 and #from or 0 do
    to[k]:copy(from[k])
  end
  runtime.free(state, spare_keys, spare_values)
end

--- Values that are no numbers follow a sort of their positions.
local function sort_positions(ctx, keys, values, descending)
  local order, old = ctx:temp("u32", #keys), ctx:temp(values.type, #keys):copy(values)
  ctx:parallel_for(#keys, template.kernel("function(i, order) order[i] = i end"), order)
  sort.in_cuda(ctx, keys, order, descending)
  ctx:parallel_for(#keys, template.kernel("function(i, values, old, order) "
    .. "values[i] = old[order[i]] end"), values, old, order)
  runtime.free(order, old)
end

--- ctx:sort(keys[, values][, options])
function sort.sort(ctx, keys, values, options, ...)
  if type(values) == "table" and options == nil then
    values, options = nil, values
  end
  local descending = runtime.check_options(options, { descending = "boolean" }, ...).descending
  if not runtime.NUMBERS[runtime.check_data(ctx, keys, "the keys", 1).type] then
    runtime.refuse("the keys must be numbers, not %s", tostring(keys.type))
  elseif values ~= nil and #runtime.check_data(ctx, values, "the values", 1) ~= #keys then
    runtime.refuse("there are %.0f keys, but %.0f values", #keys, #values)
  elseif values and native.overlaps(keys, values) then
    runtime.refuse("the keys and the values overlap")
  elseif #keys == 0 then
    return
  end
  -- Refuses what cannot be written, before anything is.
  ctx:parallel_for(0, template.kernel("function() end"), keys:rw(), values and values:rw())
  local launches = runtime.maps_as_gpu(ctx) and not native.limits() and #keys <= MOST_KEYS
  local method = not launches and sort_in_lua
    or (not values or runtime.NUMBERS[values.type]) and sort.in_cuda or sort_positions
  method(ctx, keys, values, descending or false)
end

return sort
