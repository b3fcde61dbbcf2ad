-- The reductions that the core does not do itself: into shaped data, to positions, and by a
-- script's own operation. An index folds its row in a loop, which the compiler shares among
-- threads. Rows that are few and long are cut into chunks, whose results are folded in turn. The
-- chunks follow from the sizes alone and are taken in order, so the bits repeat and an operation
-- need not commute. A count that only the device knows is cut into a fixed number of chunks.
local counted = require "moonflow.counted"
local folds = require "moonflow.algorithms.folds"
local probe = require "moonflow.algorithms.probe"
local runtime = require "moonflow.algorithms.runtime"
local template = require "moonflow.algorithms.template"

local native, format, fill, names = runtime.native, string.format, template.fill, template.names

local reduce = {}

local MAX_RANK = 4
local ENOUGH_ROWS = 4096 -- to keep a GPU busy
local WANTED_CHUNKS = 32768
local LEAST_CHUNK = 1024
local COUNTED_CHUNKS = 8192

local FOLD = [[
  function($indices, out, out2, combine, identity, length, chunk, $parameters)
    local $state = $start
    $loop
      $take $step
    $close
    $store
  end]]
local RANK_POSITION = "function($all) local v, j = fn($given), $j $take return x end"
local STORE_POSITION = "function(_, out, best) local s = best[0] out[0] = $result end"
local WHOLE_LOOP = "for j = 0, length - 1 do"
local CHUNK_LOOP = "for k = 0, chunk - 1 do local j = c * chunk + k"
local COUNTED_LOOP = format("for j = length[0] * c / %d, length[0] * (c + 1) / %d - 1 do",
  COUNTED_CHUNKS, COUNTED_CHUNKS)
local CHECK_COUNT = [[
  function(_, length, most)
    if length[0] == 0 then error("argmin or argmax of no values has no result") end
    if length[0] - 1 > most then error("the result cannot hold the positions of so many values") end
  end]]

---@class mf.algorithms.Reduction
---@field ctx moonflow.Context
---@field out moonflow.Data
---@field accumulates boolean
---@field shape number[] the dimensions that are kept
---@field fold mf.algorithms.Fold
---@field rule fun(kernel: function): function

--- The first index and the count of each dimension.
local function check_range(range)
  local sides, firsts, counts = native.box_range(range), {}, {}
  if sides then
    for k, side in ipairs(sides) do
      firsts[k], counts[k] = side[1], side[2] - side[1]
    end
  elseif type(range) == "table" then
    if #range > MAX_RANK or next(range) ~= nil and #range == 0 then
      runtime.refuse("the range must be a list of at most %d counts", MAX_RANK)
    end
    for k = 1, #range do
      firsts[k], counts[k] = 0, runtime.check_count(rawget(range, k), "a count of the range")
    end
  else
    firsts[1], counts[1] = 0, runtime.check_count(range, "the range of this reduction")
  end
  return firsts, counts
end

local function chunk_of(rows, length)
  local chunk = length
  if rows < ENOUGH_ROWS and length > 2 * LEAST_CHUNK then
    chunk = math.ceil(length * rows / WANTED_CHUNKS / LEAST_CHUNK) * LEAST_CHUNK
  end
  return math.min(chunk, runtime.longest_loop())
end

local function last_store(job, place)
  local fold = job.fold
  local accumulate = job.accumulates
    and format("local x = s s = %s %s ", format(fold.load, "out" .. place), fold.step) or ""
  return format("%sout%s = %s", accumulate, place, fold.result)
end

--- Folds `length` terms for each row. `take` makes term `j` from the `parameters`, which are `...`.
---@param job mf.algorithms.Reduction
---@param length any a number, or data from counted.take
local function fold_rows(job, length, take, parameters, ...)
  local ctx, fold, rank = job.ctx, job.fold, #job.shape
  local chunk = type(length) == "number" and chunk_of(runtime.product(job.shape), length) or nil
  local indices, paired = names("i", rank), fold.carriers[2]
  local fields = { indices = rank > 0 and indices or "_", parameters = parameters, take = take,
    state = paired and "s, s2" or "s", start = fold.start, step = fold.step, close = "end" }
  if chunk == length then
    local place = rank < #job.out.shape and string.rep("[0]", #job.out.shape)
      or template.subscripts(indices)
    fields.loop, fields.store = WHOLE_LOOP, last_store(job, place)
    local kernel = job.rule(template.kernel(fill(FOLD, fields)))
    return ctx:parallel_for(rank > 0 and job.shape or 1, kernel, job.out, nil, fold.combine,
      fold.identity, length, nil, ...)
  end

  local shape = { chunk and math.ceil(length / chunk) or COUNTED_CHUNKS, unpack(job.shape) }
  local row = rank > 0 and template.subscripts(indices) or ""
  local partial, partial2 = ctx:temp(fold.carriers[1], shape), paired and ctx:temp(paired, shape)
  fields.indices, fields.loop = { "c", unpack(indices) }, chunk and CHUNK_LOOP or COUNTED_LOOP
  fields.store = format(paired and "out[c]%s, out2[c]%s = s, s2" or "out[c]%s = s", row, row)
  if chunk and length % chunk > 0 then
    fields.loop, fields.close = CHUNK_LOOP .. " if j < length then", "end end"
  end
  ctx:parallel_for(shape, job.rule(template.kernel(fill(FOLD, fields))), partial, partial2,
    fold.combine, fold.identity, length, chunk, ...)
  take = "local x = " .. format(fold.load, "partial[j]" .. row)
    .. (paired and " local x2 = partial2[j]" .. row or "")
  fold_rows(job, shape[1], take, "partial, partial2", partial, partial2)
  runtime.free(partial, partial2)
end

--- The script's indices, from those of a row and the position `j` among the folded dimensions.
local function indices_of(rank, firsts)
  local indices, divisor = names("i", rank), nil
  for k = #firsts, rank + 1, -1 do
    local index = divisor and format("floor(j / (%s))", divisor) or "j"
    indices[k] = k > rank + 1 and format("%s %% counts[%d]", index, k) or index
    divisor = (divisor and divisor .. " * " or "") .. format("counts[%d]", k)
  end
  for k, first in ipairs(firsts) do
    indices[k] = indices[k] .. (first ~= 0 and format(" + firsts[%d]", k) or "")
  end
  return indices
end

local function type_of_values(job, rank, fn, ...)
  local count, range = select("#", ...), { unpack({ 0, 0, 0, 0 }, 1, rank) }
  local kernel = template.kernel(fill("function($all) " .. probe.ENDING .. " end", {
    all = names("i", rank, { "sink", "names", "fn", unpack(names("a", count)) }),
    result = fill("fn($given)", { given = names("i", rank, names("a", count)) }),
  }))
  local answer = probe.run(job.ctx, rank > 0 and range or 0, job.rule(kernel), fn, ...)
  if not runtime.NUMBERS[answer.type] then
    native.fail("compile_error", "the kernel of argmin or argmax must return a number")
  end
  return answer.stored or answer.type
end

--- A position whose fold is one maximum, over a whole range, is the core's fastest reduction.
local function find_in_all(job, range, firsts, counts, fn, ...)
  local ctx, rank, arguments, position = job.ctx, #counts, names("a", select("#", ...)), nil
  for k, first in ipairs(firsts) do
    position = (position and format("(%s) * counts[%d] + ", position, k) or "") .. "i" .. k
      .. (first ~= 0 and format(" - firsts[%d]", k) or "")
  end
  local best = ctx:temp("i64")
  local kernel = template.kernel(fill(RANK_POSITION, {
    all = names("i", rank, { "firsts", "counts", "fn", unpack(arguments) }),
    given = names("i", rank, arguments),
    j = position,
    take = job.fold.take,
  }))
  runtime.reduce(ctx, best, "max", range, job.rule(kernel), firsts, counts, fn, ...)
  ctx:parallel_for(1, template.kernel(fill(STORE_POSITION, job.fold)), job.out:reshape(1), best)
  best:free()
end

local function check_positions(job, op, length)
  local number = runtime.NUMBERS[job.out.type]
  if job.accumulates then
    runtime.refuse("%s cannot accumulate", op)
  elseif length == 0 then
    runtime.refuse("%s of no values has no result", op)
  elseif not number then
    runtime.refuse("%s cannot hold a position", tostring(job.out.type))
  elseif type(length) ~= "number" then
    job.ctx:parallel_for(1, template.kernel(CHECK_COUNT), length, number.most)
  elseif length - 1 > number.most then
    runtime.refuse("%s cannot hold the positions of %.0f values", job.out.type, length)
  end
end

--- ctx:reduce(out, op, range, fn, args...)
function reduce.reduce(ctx, out, op, range, kernel, ...)
  local mode
  if native.kind(out) == "access" then
    out, mode = native.data_of(out)
  end
  runtime.check_data(ctx, out, "the result of a reduction")
  local is_counted = native.kind(range) == "data" or native.kind(range) == "access"
  if is_counted and #out ~= 1 then
    runtime.refuse("a reduction over a count that is data needs a scalar for its result")
  end
  local firsts, counts = check_range(is_counted and 0 or range)
  local fn, rule = template.unwrap(kernel)
  local shape = out.shape
  if not runtime.same(shape, { unpack(counts, 1, #shape) }) then
    shape = #out == 1 and {} or runtime.refuse("the result of a reduction must be a scalar, or "
      .. "shaped like the first dimensions of the range %s, not %s", runtime.show(counts),
      runtime.show(shape))
  end
  if mode == "read" then
    runtime.refuse("the result of a reduction must be data to write")
  end
  local job = { ctx = ctx, out = out, accumulates = mode == "rw", shape = shape, rule = rule }
  local length = is_counted and counted.take(ctx, range) or runtime.product(counts, #shape + 1)
  if op == "argmin" or op == "argmax" then
    check_positions(job, op, length)
    job.fold = folds.position(op, type_of_values(job, #counts, fn, ...),
      is_counted and math.huge or length)
    if #shape == 0 and #counts > 0 and not job.fold.carriers[2] then
      return find_in_all(job, range, firsts, counts, fn, ...)
    end
  else
    job.fold = folds.of(op, out.type)
  end
  local arguments, given = names("a", select("#", ...)), indices_of(#shape, firsts)
  for _, name in ipairs(arguments) do
    given[#given + 1] = name
  end
  local take = format("local v = call(%s) %s", table.concat({ #counts, "fn", unpack(given) }, ", "),
    job.fold.take)
  -- One row's result must not replace what another row has yet to read.
  local scratch = #out > 1 and length > 0 and probe.overlap(ctx, out, range, #counts, kernel, ...)
    and ctx:temp(out.type, shape)
  job.out = scratch and job.accumulates and scratch:copy(out) or scratch or out
  fold_rows(job, length, take, { "firsts", "counts", "fn", unpack(arguments) }, firsts, counts, fn,
    ...)
  if scratch then
    out:copy(scratch)
    scratch:free()
  end
end

return reduce
