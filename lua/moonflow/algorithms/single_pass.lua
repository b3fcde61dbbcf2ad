-- scan and select of numbers on a GPU, as one kernel that reads and writes once. A Lua kernel calls
-- the script's function for one thread's indices and stores the results in `items`. It is compiled
-- as any other, and then wrapped in kernels/scan.cuh, which passes it the thread's own array for
-- `items`.
local kernels = require "moonflow.kernels"
local runtime = require "moonflow.algorithms.runtime"
local template = require "moonflow.algorithms.template"

local native, format, fill, names = runtime.native, string.format, template.fill, template.names

local single_pass = {}

local THREADS, WARP = 256, 32
-- A thread takes an odd number of packs of 16 bytes: many, if the tiles still fill a GPU.
local FEW_PACKS, MANY_PACKS, MANY_FROM = 3, 7, 2 ^ 22
local MOST_INDICES = 2 ^ 31 - 1
local MAX_BODIES = 256

-- Where no index is past the end, nothing stands between the loads.
local PRODUCE = [[
  function(thread, items, kept, out, count, board, n, op, fn $arguments)
    local first = floor(thread / 32) * $span + thread % 32
    if first < n - $reach then
      $loops $produce end end
    else
      $loops if j < n then $produce end end end
    end
  end]]
-- Two loops, since only short ones are unrolled.
local LOOPS = "for p = 0, %d do for q = 0, %d do local k = p * %d + q local j = first + 32 * k"
local ARGUMENTS = { items = 1, kept = 2, out = 3, count = 4, board = 5, n = 6, op = 7 }

local WRAPPER = [[
$library
namespace produce {
$source}
template <$classes>
MF_INLINE void run(const mf_guard &guard, i64, $parameters)
{
    $call, board.data, n, [&](u32 thread, const auto &items$kept) MF_LAMBDA {
        produce::run($given);
    });
}
]]

local function wrap(request)
  local plan, slots, roles = kernels.compile(request), {}, {}
  for _, slot in ipairs(plan.slots) do
    slots[slot.source == "argument" and slot.key or 0] = slot
  end
  roles[slots[ARGUMENTS.items]], roles[slots[ARGUMENTS.kept]] = "items", "kept"
  local parameters, declared, given = {}, {}, { "guard", "thread" }
  local function add(parameter, name)
    parameters[#parameters + 1] = parameter
    declared[#parameters] = format("const P%d &%s", #parameters, name)
  end
  for k, parameter in ipairs(plan.parameters) do
    given[k + 2] = roles[parameter.slot] or ("p" .. k)
    if not roles[parameter.slot] then
      add(parameter, "p" .. k)
    end
  end
  local op, items = request.arguments[ARGUMENTS.op], #request.arguments[ARGUMENTS.items]
  for _, name in ipairs { "out", "board", op == "select" and "count" or nil } do
    local slot = slots[ARGUMENTS[name]]
    slot.use = { reads = name == "board", writes = true }
    add({ kind = "array", type = slot.type, slot = slot }, name)
  end
  add({ kind = "value", type = "i64", slot = slots[ARGUMENTS.n] }, "n")
  local _, sites = string.gsub(plan.sites, "[^\n]+", "")
  plan.source = fill(WRAPPER, {
    library = native.embedded_text("kernels/scan.cuh"),
    source = plan.source,
    classes = names("class P", #parameters),
    parameters = declared,
    call = op == "select" and format("mf_select<%d>(guard, %d, out, count.data", items, sites)
      or format("mf_scan<%d, MF_%s>(out", items, string.upper(op)),
    kept = op == "select" and ", const auto &kept" or "",
    given = given,
  })
  if op == "select" then
    plan.sites = plan.sites .. (sites > 0 and "\n" or "") .. plan.name .. ": out"
  end
  -- The compiler cannot tell that neighbouring threads have neighbouring indices.
  plan.hints = string.gsub(plan.hints, "[^\n]*: scattered access[^\n]*", "")
  plan.parameters, plan.traits.loops, plan.traits.has_barriers = parameters, true, true
  return plan
end

local bodies, body_count = {}, 0

local function remember(code, body)
  body_count = body_count % MAX_BODIES + 1
  for old in pairs(body_count == 1 and bodies or {}) do
    bodies[old] = nil
  end
  bodies[code] = bodies[code] or {}
  table.insert(bodies[code], body)
end

local parallel_for = native.bodies(bodies, wrap, remember)

--- Whether `n` results of this type can go this way. A restricted state's cannot: a cancel may cut
--- short the fill of the board.
---@param ctx moonflow.Context
---@param element any
---@param n number
---@return boolean
function single_pass.suits(ctx, element, n)
  local number = runtime.NUMBERS[element]
  return runtime.maps_as_gpu(ctx) and number ~= nil and not number.half and n > 0
    and n <= MOST_INDICES and not native.limits()
end

--- `produce` stores the result at `j` in `items[k]`; for "select", it also sets bit k of `kept[0]`.
---@param ctx moonflow.Context
---@param out any data
---@param count? moonflow.Data
---@param op string
---@param n number
---@param produce string
---@param rule fun(kernel: function): function
---@param fn function
function single_pass.run(ctx, out, count, op, n, produce, rule, fn, ...)
  local packs = n < MANY_FROM and FEW_PACKS or MANY_PACKS
  local pack = runtime.NUMBERS[out.type].bits == 64 and 2 or 4
  local each, arguments = packs * pack, names(", a", select("#", ...))
  local kernel = template.kernel(fill(PRODUCE, { arguments = table.concat(arguments),
    span = WARP * each, reach = WARP * (each - 1), produce = produce,
    loops = format(LOOPS, packs - 1, pack - 1, pack) }))
  local items, kept = ctx:data(out.type, each), ctx:data("i32", 1)
  local tiles = math.ceil(n / (THREADS * each))
  local board = ctx:temp("u64", 3 * tiles + 16):fill(0)
  parallel_for(ctx, tiles * THREADS, rule(kernel), items, kept, out, count, board, n, op, fn, ...)
  runtime.free(items, kept, board)
end

return single_pass
