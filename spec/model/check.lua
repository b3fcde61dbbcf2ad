-- Runs a program on the model, then on the runtime with the passes on and off, and compares all
-- that it saw.
local ffi = require "ffi"
local mf = require "moonflow"
local generate = require "spec.model.generate"
local generate_nests = require "spec.model.nests"
local kernels = require "spec.model.kernels"
local new_kit = require "spec.model.kit"
local new_model = require "spec.model.sequential"
local script = require "spec.model.script"
local View = require "spec.model.view"

ffi.cdef [[
  void mf_testing_cpu_seed(unsigned long seed);
  void mf_testing_drop_edges(int kind);
  int setenv(const char *name, const char *value, int overwrite);
]]

local EDGES = { read_after_write = 1, write_after_read = 2, write_after_write = 3,
  memory_reuse = 4 }
local COUNTERS = { "tasks", "graph_launches", "cache_hits", "nodes_patched", "evictions",
  "automatic_graphs", "fused_tasks", "overlapped_edges", "unrolled_loops", "fused_loops" }
-- Statements whose effect no counter of the runtime's shows.
local STATEMENTS = { changes = "kit%.change", aliases = "%f[%w]alias%d+[:,]",
  variables = "kit%.cuda%.%a+_[vh]", failures = "kit%.case" }
-- A statement that is taken out changes the order, so a program is tried in several.
local SHRINK_ORDERS = 6
local REPEAT_ORDERS = 100
local SHRINK_SECONDS = 15

jit.off() -- each program runs three times, which never pays for a trace

local library = ffi.load(assert(package.searchpath("moonflow", package.cpath)))
local has_hooks = pcall(function()
  return library.mf_testing_drop_edges
end)

local MODEL = {
  compiled = kernels.twins,
  element = "double",
  array = ffi.typeof("double[?]"),
  places = { own = 1, other = 2, third = 3, host = 4, stream = 5 },
  stream = 6,
  is_model = true,
}

function MODEL.variable(model, name)
  model:wrap("i32", kernels.variables.hidden, 1) -- so that it knows of all memory
  return model:wrap("i32", kernels.variables[name], 24)
end

local Check = {}
Check.__index = Check

--- Settings: the `device`; `free`, to fuse any neighbours; `threads`, for the CPU's usual order
--- instead of the hostile one; `reuse`, to keep contexts; `small`, to do without large temps;
--- `nests`, for the programs of nests.lua; the kind of edge to `drop`.
function Check.new(settings)
  local on_cpu = settings.device:find("^cpu") ~= nil
  local self = setmetatable({ settings = settings, contexts = {}, pools = {}, totals = {} }, Check)
  self.refused, self.warned = 0, 0
  self.hostile = on_cpu and not settings.threads
  if self.hostile then
    ffi.C.setenv("MOONFLOW_CPU_SEED", "1", 0)
  end
  if settings.drop then
    assert(has_hooks, "dropping edges needs a build with -DMF_TESTING")
    library.mf_testing_drop_edges((assert(EDGES[settings.drop], "no such kind of edge")))
  end
  local module = mf.module(kernels.SOURCE, { device = settings.device })
  local own = mf.place.device(settings.device)
  self.streams = mf.resources():pools(own).compute
  local stream = self.streams:next()
  self.world = { compiled = {}, element = "int", array = ffi.typeof("int[?]"), stream = stream }
  self.world.places = { own = own, host = mf.place.host(), stream = mf.place.stream(stream),
    other = mf.place.device(on_cpu and "cpu:1" or "cpu:0"), third = mf.place.device("cpu:2") }
  function self.world.variable(ctx, name)
    return module:variable(ctx, name, "i32", 24)
  end
  for name in pairs(kernels.twins) do
    self.world.compiled[name] = module:kernel(name)
  end
  return self
end

function Check:open(options, optimize)
  local streams = options.streams or 4
  local key = ("%s %s %s %s %s %s"):format(streams, optimize, options.memory_bytes,
    options.cache_bytes, options.check, options.trace)
  self.pools[streams] = self.pools[streams] or mf.resources { compute = streams, data = streams }
  local kept = self.contexts[key]
  self.contexts[key] = nil
  return kept or mf.context {
    device = self.settings.device,
    resources = self.pools[streams],
    optimize = optimize,
    memory_bytes = options.memory_bytes,
    cache_bytes = options.cache_bytes,
    check = options.check,
    trace = options.trace,
  }, key
end

function Check:finalize(ctx)
  local stats = ctx:stats()
  for _, name in ipairs(COUNTERS) do
    self.totals[name] = (self.totals[name] or 0) + stats[name]
  end
  ctx:finalize()
end

local function difference(expected, actual)
  for label in pairs(actual) do
    expected[label] = expected[label] or {}
  end
  for label, values in pairs(expected) do
    local seen = actual[label] or {}
    if #seen ~= #values then
      return ("look %d saw %d values, not %d"):format(label, #seen, #values)
    end
    for k, value in ipairs(values) do
      if value % 1 == 0 and seen[k] ~= value then
        return ("value %d of look %d is %d, not %d"):format(k, label, seen[k], value)
      end
    end
  end
end

function Check:run(body, options, optimize, expected)
  local ctx, key = self:open(options, optimize)
  local kit = new_kit(ctx, self.world)
  local on_warning, warning = mf.on_warning, nil
  function mf.on_warning(text)
    warning = warning or not text:find("that nothing has written") and text
  end
  local ok, failure = pcall(function()
    body(ctx, kit)
    ctx:sync()
    if options.trace then
      ctx:dot()
    end
    if self.settings.reuse and not options.trace and not warning then -- it warns once a line
      repeat -- graphs from pop_prologue outlive their handles
      until not pcall(ctx.pop_epilogue, ctx)
      self.contexts[key] = ctx
    else
      self:finalize(ctx)
    end
  end)
  mf.on_warning = on_warning
  if not ok then
    repeat
    until not pcall(ctx.discard, ctx)
    pcall(ctx.finalize, ctx)
    return tostring(failure)
  end
  -- Short of memory, queued work may have to read wrapped memory late, but never in silence.
  if warning and options.memory_bytes and warning:find("had yet to use it") then
    self.warned = self.warned + 1
    return nil
  end
  return warning or difference(expected, kit.log)
end

--- Gives what went wrong, if anything; or false if the program's result is not defined.
function Check:compare(body, options, seed)
  -- A shrunk program may no longer set the variables, and must not see an earlier one's.
  for _, memory in pairs(kernels.variables) do
    for i = 0, ffi.sizeof(memory) / ffi.sizeof "double" - 1 do
      memory[i] = View.UNDEFINED
    end
  end
  local model = new_model()
  local kit = new_kit(model, MODEL)
  if not pcall(body, model, kit) then
    self.refused = self.refused + 1
    return false
  end
  for _, optimize in ipairs { false, true } do
    if self.hostile and has_hooks then
      library.mf_testing_cpu_seed(seed)
    end
    -- Under a tiny cap each new datum starts a collection, which only a few programs can afford.
    collectgarbage(options.memory_bytes and seed % 16 ~= 0 and "stop" or "restart")
    local failure = self:run(body, options, optimize, kit.log)
    collectgarbage("restart")
    if failure then
      return ("with the passes %s, %s"):format(optimize and "on" or "off", failure)
    end
  end
end

function Check:compare_in_orders(body, options, seed, orders)
  local failure
  for order = 0, orders - 1 do
    failure = failure or self:compare(body, options, seed + order)
  end
  return failure
end

-- A program that has lost a declaration must fail on the model.
local GLOBALS = setmetatable(
  { collectgarbage = collectgarbage, coroutine = coroutine, error = error },
  { __index = error, __newindex = error })

local function compile(program)
  return assert(load("return " .. script.body(program), "=program", "t", GLOBALS))()
end

--- Checks the program of a seed, perhaps under other `options` than its own. A failure gives its
--- cause and a short script that repeats it.
function Check:seed(seed, options)
  local program, failure
  for attempt = 0, 100 do
    -- One that the model refuses is drawn again.
    local draw = self.settings.nests and generate_nests or generate
    program = draw(seed + attempt * 1000000007, self.settings)
    program.seed, program.options = seed, options or program.options
    program.options.drop = self.settings.drop
    if self.settings.show then
      io.write(script.standalone(program, self.settings.device))
      io.flush()
    end
    failure = self:compare(compile(program), program.options, seed)
    if failure ~= false then
      break
    end
  end
  assert(failure ~= false, "the model refuses every program")
  if not failure then
    local text = script.body(program)
    for name, pattern in pairs(STATEMENTS) do
      self.totals[name] = (self.totals[name] or 0) + select(2, text:gsub(pattern, ""))
    end
    return nil
  end
  if failure:find("device_lost") then -- nothing more can run in this process
    return failure, script.standalone(program, self.settings.device)
  end
  self.settings.reuse, self.contexts = false, {}
  local code, deadline = failure:match("moonflow: ([%w_]+)"), os.time() + SHRINK_SECONDS
  script.shrink(program, function()
    local again = os.time() < deadline
      and self:compare_in_orders(compile(program), program.options, seed, SHRINK_ORDERS)
    local same = again and again:match("moonflow: ([%w_]+)") == code
    failure = same and again or failure
    return same
  end)
  return failure, script.standalone(program, self.settings.device)
end

--- Ends the contexts that were kept, and gives a line with what all programs made the runtime do.
function Check:close()
  for _, ctx in pairs(self.contexts) do
    self:finalize(ctx)
  end
  local words = { "redrawn=" .. self.refused, "warned=" .. self.warned }
  for name, total in pairs(self.totals) do
    words[#words + 1] = ("%s=%d"):format(name, total)
  end
  table.sort(words)
  return table.concat(words, " ")
end

--- What a printed script calls. It raises an error if the runtime and the model disagree.
function Check.repeat_program(options, body)
  local check = Check.new { device = options.device, drop = options.drop }
  local failure = check:compare_in_orders(body, options, options.seed, REPEAT_ORDERS)
  assert(failure ~= false, "the model refuses the program")
  assert(not failure, failure)
end

return Check
