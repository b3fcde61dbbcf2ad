-- scan, offsets and select. The core does those of numbers, as one kernel that fuses. For the rest,
-- each index works through one chunk in order, the chunks' totals are scanned, and a second kernel
-- brings them in. The script's kernel is called once for each index, and the chunks follow from the
-- sizes alone, so the bits repeat.
local folds = require "moonflow.algorithms.folds"
local kernels = require "moonflow.kernels"
local probe = require "moonflow.algorithms.probe"
local runtime = require "moonflow.algorithms.runtime"
local template = require "moonflow.algorithms.template"

local format, fill, names = string.format, template.fill, template.names

local scan = {}

local GPU_CHUNK, CPU_CHUNK = 16, 4096
local MOST_IN_ONE_KERNEL = 2 ^ 31 - 1

local EACH_OF_CHUNK = "for j = c * chunk, min(c * chunk + chunk, n) - 1 do"

local RUN = [[
  function(c, out, totals, combine, identity, n, chunk, $parameters)
    local s = $start
    $loop
      $take $step
      out[j] = s
    end
    if totals then totals[c] = s end
  end]]

local ADD_EARLIER = [[
  function(j, out, running, totals, combine, chunk)
    local s = $own
    if j >= chunk then
      local x = s
      s = $earlier
      $step
    end
    out[j] = s
  end]]

local CHOOSE = [[
  local keep, value = call(1, fn, $given)
  if keep then value = selected(value, j) $store end]]

local RETURN_CHOSEN = "function(j, $parameters) $choose end"

local GATHER = [[
  function(c, kept, counts, n, chunk, $parameters)
    local count = 0
    $loop $choose end
    counts[c] = count
  end]]

local KEEP_IN_CHUNK = "kept[c][count], count = value, count + 1"

local DELIVER = [[
  function(c, k, out, count, kept, counts, ends)
    if k < counts[c] then out[ends[c] - counts[c] + k] = kept[c][k] end
    if k == 0 and c == #ends - 1 then count[0] = ends[c] end
  end]]

local function chunk_of(ctx)
  return math.min(runtime.maps_as_gpu(ctx) and GPU_CHUNK or CPU_CHUNK, runtime.longest_loop())
end

--- Not in a restricted state: a cancel does not end the core's scan, and no cap counts its ledger.
local function suits_core(element, n)
  local number = runtime.NUMBERS[element]
  return number and not number.half and n > 0 and n <= MOST_IN_ONE_KERNEL
    and not runtime.native.limits()
end

--- Scans `n` terms into `out`. `take` makes term `j` from the `parameters`, which are `...`.
local function run(ctx, out, fold, rule, n, take, parameters, ...)
  local chunk, carrier = chunk_of(ctx), fold.carriers[1]
  local chunks = math.ceil(n / chunk)
  local totals = chunks > 1 and ctx:temp(carrier, chunks)
  local wider = totals and carrier ~= out.type and ctx:temp(carrier, n)
  ctx:parallel_for(chunks, rule(template.kernel(fill(RUN, { parameters = parameters, take = take,
    start = fold.start, loop = EACH_OF_CHUNK, step = fold.step }))), wider or out, totals,
    fold.combine, fold.identity, n, chunk, ...)
  if totals then
    run(ctx, totals, fold, rule, chunks, "local x = " .. format(fold.load, "out[j]"), "_")
    ctx:parallel_for(n, rule(template.kernel(fill(ADD_EARLIER, {
      own = format(fold.load, wider and "running[j]" or "out[j]"),
      earlier = format(fold.load, "totals[floor(j / chunk) - 1]"),
      step = fold.step,
    }))), out, wider, totals, fold.combine, chunk)
  end
  runtime.free(totals, wider)
end

local function check_room(ctx, out, count)
  if #runtime.check_data(ctx, out, "out", 1) < count then
    runtime.native.fail("out_of_bounds", format("out has %.0f elements, and needs %.0f", #out,
      count))
  end
end

--- Whether an index may need an element of `out` that another has already overwritten.
local function reads_others(ctx, out, n, kernel, ...)
  return n > 0 and probe.overlap(ctx, out, n, 1, kernel, ...) == "other"
end

--- ctx:scan(out, op, n, fn, args...)
function scan.scan(ctx, out, op, count, kernel, ...)
  local n = runtime.check_count(count, "the count")
  check_room(ctx, out, n)
  local fold, results = folds.of(op, out.type), out:slice(0, n)
  local fn, rule = template.unwrap(kernel)
  local scratch = reads_others(ctx, results, n, kernel, ...) and ctx:temp(out.type, n)
  if type(op) == "string" and suits_core(out.type, n) then
    kernels.scan(ctx, scratch or results, op, n, kernel, ...)
  else
    local arguments = names("a", select("#", ...))
    local take = fill("local v = call(1, fn, $given) $take",
      { given = { "j", unpack(arguments) }, take = fold.take })
    run(ctx, scratch or results, fold, rule, n, take, { "fn", unpack(arguments) }, fn, ...)
  end
  if scratch then
    results:copy(scratch)
    scratch:free()
  end
end

--- ctx:offsets(out, n, fn, args...)
function scan.offsets(ctx, out, count, kernel, ...)
  local n = runtime.check_count(count, "the count")
  check_room(ctx, out, n + 1)
  local zero = folds.of("sum", out.type).identity
  scan.scan(ctx, out:slice(1, n), "sum", n, kernel, ...)
  out:slice(0, 1):fill(zero or 0)
end

--- ctx:select(out, count, n, fn, args...)
function scan.select(ctx, out, count, length, kernel, ...)
  local n = runtime.check_count(length, "the count")
  runtime.check_data(ctx, out, "out", 1)
  local number = runtime.NUMBERS[runtime.check_data(ctx, count, "count").type]
  if #count ~= 1 or not number or number.most < math.min(n, #out) then
    runtime.refuse("count must be a scalar of a type that holds %.0f", math.min(n, #out))
  elseif runtime.native.overlaps(out, count) then
    runtime.refuse("count must not be an element of out")
  end
  local fn, rule = template.unwrap(kernel)
  local arguments = names("a", select("#", ...))
  local given, parameters = { "j", unpack(arguments) }, { "fn", unpack(arguments) }
  if suits_core(out.type, n) and not number.half and not reads_others(ctx, out, n, kernel, ...) then
    return kernels.scan(ctx, out, count:reshape(1), n, rule(template.kernel(fill(RETURN_CHOSEN, {
      choose = fill(CHOOSE, { given = given, store = "return value" }),
      parameters = parameters }))), fn, ...)
  end
  local chunk = math.max(math.min(chunk_of(ctx), n), 1)
  local chunks = math.max(math.ceil(n / chunk), 1)
  local kept, counts = ctx:temp(out.type, chunks, chunk), ctx:temp("i32", chunks)
  kept:slice(0, 1):fill(0) -- else it has no value, if the compiler sees that nothing is kept
  ctx:parallel_for(chunks, rule(template.kernel(fill(GATHER, { loop = EACH_OF_CHUNK,
    parameters = parameters, choose = fill(CHOOSE, { given = given, store = KEEP_IN_CHUNK }) }))),
    kept, counts, n, chunk, fn, ...)
  local ends = ctx:temp("i64", chunks)
  scan.scan(ctx, ends, "sum", chunks, template.kernel("function(c, counts) return counts[c] end"),
    counts)
  ctx:parallel_for(kept.shape, template.kernel(DELIVER), out, count:reshape(1), kept, counts, ends)
  runtime.free(kept, counts, ends)
end

return scan
