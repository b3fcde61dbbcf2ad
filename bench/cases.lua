-- Every case of the benchmark: its work, its contenders and its targets. A case is a list of rows,
-- of which the first is the baseline; a row's figure comes from one job or several. Sizes are
-- written here and in cases/programs.lua, and nowhere else.

---@class bench.Builder
local Builder = require "bench.cases.builder"
local granularity = require "bench.driver.granularity"
local programs = require "bench.cases.programs"

local row, figure_named, median_start = Builder.row, Builder.figure_named, Builder.median_start

local FLAT = 1.5 -- how much a cost per task may grow with the size and still count as flat

function Builder:cudastf_row(works, forms, batch)
  local jobs = {}
  for _, work in ipairs(works) do
    for _, form in ipairs(forms) do
      jobs[#jobs + 1] = self:job("cudastf", work, { form = form }, batch)
    end
  end
  return { label = "CUDASTF", jobs = jobs, optional = true }
end

-- A case beside hand-written CUDA. `targets` are those without and with the passes.
--
-- Once a process has launched about ten kernels on each of two streams, the driver runs all its
-- graphs more slowly. Each context has streams of its own, so each Lua job gets a process, as a
-- script would. In a case that is `apart`, so does every other job.
function Builder:versus(name, title, work, targets, more)
  local function batch_of(program, turn)
    return ("%s%s, turn %d"):format(program, more.apart and ", " .. name or "", turn or 1)
  end
  local function jobs_of(turn)
    local program, batch = more.program or "launches", ("%s, turn %d"):format(name, turn)
    return self:job(program, work, nil, batch_of(program, turn)),
      self:lua_job(work, { plain = true }, batch .. ", no passes"), self:lua_job(work, nil, batch)
  end
  local hand, plain, optimized = jobs_of(1)
  local rows = {
    more.baseline or row(more.label or "hand-written", hand),
    row("optimize = false", plain, { target = targets[1] }),
    row("Moonflow", optimized, { target = targets[2] }),
  }
  if self.group == "launches" and not more.steady then
    self:add_turns(rows, jobs_of)
  end
  local function add_if(wanted, extra)
    rows[#rows + 1] = wanted and extra or nil
  end
  local function peer(label, program)
    return row(label, self:job(program, work, nil, batch_of(program)), { optional = true })
  end
  add_if(more.baseline, row("hand-written", hand))
  add_if(more.fused, row("hand-fused", self:job(hand.program, work, { fused = true }, hand.batch)))
  add_if(more.cudastf, self:cudastf_row({ work }, more.cudastf or {}, batch_of "cudastf"))
  add_if(more.cupy, peer("CuPy", "cupy"))
  add_if(more.pytorch, peer("PyTorch", "pytorch"))
  return self:add {
    name = name, title = title, rows = rows,
    unit = more.unit, scale = more.scale, tolerance = more.tolerance,
  }
end

function Builder:launch_cases()
  local repeats, both = self:size(100, 3), { "stream", "graph" }
  local function chain(workload, more)
    more = more or {}
    more[1], more.length, more.repeats = workload, more.length or 100, more.repeats or repeats
    return more
  end
  self:versus("chain_root", "Chain at the root", chain("chain_root"), { 1.15, 0.4 },
    { cudastf = { "stream" }, cupy = true, pytorch = true })
  self:versus("stencil_root", "Stencil at the root",
    { "stencil_root", steps = 12, repeats = repeats }, { 1.6, 0.3 },
    { cudastf = { "stream" }, cupy = true, pytorch = true })
  self:versus("chain_scope", "Scope of a 100-chain", chain("chain_scope"), { 1.15, 1.1 },
    { cudastf = both })
  self:versus("chain_scalars", "Scope of a 100-chain, new scalars",
    chain("chain_scope", { drift = true }), { 1.3, 1.2 }, { cudastf = both })
  self:versus("stencil_scope", "Scope of an 8 x 12 stencil",
    { "stencil_scope", steps = 12, repeats = repeats }, { 1.75, 1.4 }, { cudastf = both })
  self:versus("short_scope", "Scope of a 4-chain",
    chain("chain_scope", { length = 4, repeats = 10 * repeats }), { 1.4, 1.2 },
    { cudastf = both, unit = "us per scope", scale = 4e6 })
  self:versus("relaunch", "Relaunch of a 100-chain", chain("chain_relaunch"), { 1.03, 1.03 },
    { cudastf = { "graph" }, cupy = true, pytorch = true, apart = true, steady = true })
  self:versus("relaunch_late", "The same, after work on two streams",
    chain("chain_relaunch", { streams = true }), { 1.03, 1.03 }, { apart = true, steady = true })
  self:versus("lua_chain", "100 Lua kernels, relaunched", chain("lua_chain"), { 1.05, 0.2 },
    { steady = true, fused = true })
  self:versus("lua_unfusable", "100 unfusable Lua kernels, relaunched",
    chain("lua_chain", { mirrored = true }), { 1.05, 0.75 }, { steady = true })
  self:versus("launch_and_get", "One launch, then get",
    { "launch_and_get", rounds = 10 * repeats }, { 1.1, 1.1 }, { unit = "us per round" })
  self:versus("never_repeats", "Root sequence that never repeats",
    { "never_repeats", tasks = 100 * repeats }, { 1.15, 1.15 }, {})
end

function Builder:array_cases()
  local function jacobi(side, small_side, passes, targets)
    self:versus("jacobi_" .. side, ("Jacobi %d x %d"):format(side, side),
      { "jacobi", n = self:size(side, small_side), passes = self:size(passes, 5), repeats = 1 },
      targets, { program = "arrays", fused = true, unit = "us per pass" })
  end
  jacobi(256, 16, 1000, { 1.2, 0.9 })
  jacobi(4096, 70, 50, { 1.05, 1.0 })

  -- One call a run: equal calls in a row could be fused, and would then move fewer bytes.
  local n = self:size(2 ^ 28, 5000)
  local copy = row("device copy", self:job("arrays", { "device_copy", n = n, repeats = 1 }))
  local more =
    { program = "arrays", baseline = copy, unit = "us per GB", cupy = true, pytorch = true }
  local targets = { 1 / 0.9, 1 / 0.9 }
  self:versus("triad", "Triad, 256M doubles", { "triad", n = n, repeats = 1 }, targets, more)
  self:versus("dot", "Dot product, 256M doubles", { "dot", n = n, repeats = 1 }, targets, more)
  self:versus("temps", "8 steps through temps, 64M doubles",
    { "temps", n = self:size(2 ^ 26, 5000), repeats = self:size(5, 1) }, { 1.05, 0.25 },
    { program = "arrays", fused = true, cupy = true, unit = "us per 8 steps" })
end

function Builder:cg_cases()
  local more = {
    program = "libraries", label = "cuSPARSE + cuBLAS", fused = true, unit = "us per step",
    tolerance = 1e-6,
  }
  local path = self.settings.matrices .. "/1138_bus.mtx"
  local bus = self:versus("cg_bus", "CG, 1138_bus",
    { "cg", file = path, iterations = self:size(2000, 20) }, { 0.5, 0.25 }, more)
  Builder.require_file(bus, path)
  self:versus("cg_poisson", "CG, Poisson 2048 x 2048",
    { "cg", side = self:size(2048, 20), iterations = self:size(100, 20) }, { 1.0, 0.8 }, more)
end

-- Sizes double; the number of rounds falls with them, to keep a run at some milliseconds.
function Builder:task_bench_works(pattern, smallest)
  local works, iterations = {}, smallest
  while iterations <= self:size(2048, 64) do
    works[#works + 1] = {
      "task_bench", pattern = pattern, steps = 24, iterations = iterations,
      blocks = self:size(self.settings.multiprocessors, 2),
      repeats = self:size(math.max(3, math.min(16, 2048 / iterations)), 1),
    }
    iterations = iterations * 2
  end
  return works
end

function Builder:task_bench_cases()
  for _, pattern in ipairs { "trivial", "stencil", "FFT", "sweep", "tree", "random" } do
    local key = pattern:lower()
    local peer = self:cudastf_row(self:task_bench_works(key, 64), { "stream", "graph" })
    local ours = { label = "Moonflow", jobs = {}, target = key ~= "random" and 0.2 or nil }
    for i, work in ipairs(self:task_bench_works(key, self:size(16, 64))) do
      ours.jobs[i] = self:lua_job(work)
    end
    peer.figure, ours.figure = granularity.smallest_efficient, granularity.smallest_efficient
    self:add { name = "metg_" .. key, title = "Task Bench, " .. pattern, rows = { peer, ours } }
  end
end

function Builder:many_scopes_cases()
  local work = { "many_scopes", length = 4, scopes = self:size(1e6, 100) }
  local job = self:lua_job(work, nil, "a million scopes")
  self:add {
    name = "million_time", title = "A million scopes: time", unit = "us per scope",
    rows = {
      row("early", job, { figure = figure_named("early_time") }),
      row("late", job, { target = 1.1 }),
    },
  }
  self:add {
    name = "million_memory", title = "A million scopes: resident memory",
    unit = "MiB", scale = 2 ^ -20,
    rows = {
      row("early", job, { figure = figure_named("early_resident") }),
      row("late", job, { figure = figure_named("resident"), margin = 4 }),
    },
  }
end

function Builder:growth_case(name, title, sizes, make_job, target)
  local small, large = make_job(self:size(sizes[1], 10)), make_job(self:size(sizes[2], 200))
  return self:add {
    name = name, title = title,
    rows = { row(tostring(sizes[1]), small), row(tostring(sizes[2]), large, { target = target }) },
  }
end

function Builder:scaling_cases()
  self:many_scopes_cases()
  self:growth_case("scope_size", "Tasks in a scope", { 1000, 100000 }, function(length)
    local repeats = self:size(math.max(20000 / length, 5), 1)
    return self:lua_job { "chain_scope", length = length, repeats = repeats }
  end, FLAT)
  for _, kind in ipairs { "data", "slices" } do
    for _, where in ipairs { "root", "scope" } do
      -- At the root only the small size comes back to the same data, and would get automatic
      -- graphs. Without the passes, the number of live data is the one difference.
      local plain = where == "root" or nil
      local title = ("Live %s, %s"):format(kind, plain and "at the root, no passes" or "in scopes")
      self:growth_case(("live_%s_%s"):format(kind, where), title, { 10, 100000 }, function(count)
        return self:lua_job({
          "live", count = count, repeats = self:size(50, 2),
          slices = kind == "slices" or nil, scopes = where == "scope" or nil,
        }, { plain = plain })
      end, FLAT)
    end
  end
  local reading = self:growth_case("read_matrix", "Entries in a .mtx file", { 30000, 300000 },
    function(entries)
      return self:lua_job({ "read_matrix", entries = entries }, { device = "cpu" })
    end, 1.2)
  reading.unit = "us per entry"
end

function Builder:start_case()
  local driver = { label = "driver alone", jobs = {}, figure = median_start }
  local script = { label = "Moonflow", jobs = {}, figure = median_start, margin = 50 }
  for turn = 1, self:size(6, 2) do
    local options = { device = self.settings.device }
    driver.jobs[turn] = self:job("driver_start", { "start" }, nil, "driver start " .. turn)
    script.jobs[turn] = self:job("start", { "start" }, options, "script start " .. turn)
    driver.jobs[turn].turn, script.jobs[turn].turn = turn, turn
  end
  self:add {
    name = "start", title = "Start-up, warm disk cache", unit = "ms", scale = 1e3,
    rows = { driver, script },
  }
end

function Builder:cpu_cases()
  local function add(name, title, work, unit)
    local function jobs_of(turn)
      return self:job("openmp", work, nil, "openmp, turn " .. turn),
        self:lua_job(work, { device = "cpu" }, "moonflow on cpu, turn " .. turn)
    end
    local openmp, ours = jobs_of(1)
    local rows = { row("OpenMP", openmp), row("Moonflow", ours, { target = 1.2 }) }
    self:add_turns(rows, jobs_of)
    self:add { name = name, title = title, unit = unit, rows = rows }
  end
  add("cpu_triad", "CPU triad, 32M doubles", { "triad", n = self:size(2 ^ 25, 5000), repeats = 1 },
    "us per GB")
  add("cpu_stencil", "CPU stencil, 4096 x 4096",
    { "sweeps", n = self:size(4096, 70), repeats = 2 }, "us per sweep")
end

local GROUPS = {
  { "kernels", programs.kernels },
  { "algorithms", programs.algorithms },
  { "library", programs.library },
  { "values", programs.values },
  { "compiles", programs.compiles },
  { "launches", Builder.launch_cases },
  { "arrays", Builder.array_cases },
  { "arrays", Builder.cg_cases },
  { "metg", Builder.task_bench_cases },
  { "scaling", Builder.scaling_cases },
  { "host", Builder.start_case },
  { "host", Builder.cpu_cases },
  { "sweep", programs.sweep },
  { "loops", require "bench.cases.loops" },
  { "cpu", programs.on_cpu },
}

---@param settings bench.Settings
---@return bench.Case[]
return function(settings)
  local builder = setmetatable({ settings = settings, jobs = {}, cases = {} }, Builder)
  for _, group in ipairs(GROUPS) do
    builder.group = group[1]
    group[2](builder)
  end
  return builder.cases
end
