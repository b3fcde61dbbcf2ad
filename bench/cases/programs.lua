-- The cases on whole programs: real workloads on a GPU and on the CPU, the sweep over other
-- programs and sizes, and the time that compiling takes from a script.

local Builder = require "bench.cases.builder"

local row = Builder.row

local programs = {}

-- Each has its name, title, work, and the targets for exact and for fast arithmetic. `cpu` and
-- `small` change sizes of the work. One with short steps is `apart`: see `versus` in cases.lua.
local KERNELS = {
  { "nbody", "n-body, 32,768", { "nbody", n = 32768 }, 4, 1.2,
    cpu = { n = 8192 }, small = { n = 70 } },
  { "scholes", "Black-Scholes", { "scholes", n = 2 ^ 24 }, 1.3, 1.05 },
  -- Rounding changes the counts of pixels near the set's border.
  { "mandel", "Mandelbrot", { "mandel", n = 4096 }, 1.2, 1.05,
    cpu = { n = 2048 }, tolerance = 0.05, without = "torch" },
  { "lbm2048", "Lattice Boltzmann 2048^2", { "lbm", n = 2048, steps = 100 }, 1.05, 1.0,
    cpu = { steps = 4 }, small = { n = 20, steps = 4 } },
  { "lbm256", "Lattice Boltzmann 256^2", { "lbm", n = 256, steps = 100 }, 1.1, 1.05,
    small = { n = 5, steps = 4 }, apart = true },
  { "stencil256", "7-point stencil 256^3", { "stencil", n = 256, steps = 100 }, 1.2, 1.2,
    cpu = { steps = 4 }, small = { n = 12, steps = 4 } },
  { "stencil64", "7-point stencil 64^3", { "stencil", n = 64, steps = 100 }, 1.2, 1.2,
    small = { n = 5, steps = 4 }, apart = true },
  { "softmax", "Softmax", { "softmax", n = 8192, m = 4096 }, 2, 1.2 },
  { "layernorm", "Layer norm", { "layernorm", n = 8192, m = 4096 }, 2, 1.2 },
  { "colsum", "Column sums", { "colsum", n = 8192 }, 1.15, 1.05 },
  { "transpose", "Transpose", { "transpose", n = 8192 }, 1.1, 1.1 },
  { "gemv", "Matrix-vector product", { "gemv", n = 8192 }, 1.15, 1.05 },
  { "spmv", "Sparse product, power-law rows", { "spmv", n = 2 ^ 20 }, 3, 1.5,
    small = { n = 1000 }, without = "torch" },
  { "histogram", "Histogram", { "histogram", n = 2 ^ 28 }, 1.3, 1.3,
    cpu = { n = 2 ^ 24 }, small = { n = 1000 }, tolerance = 0, without = "torch" },
  { "sum", "Sum", { "sum", n = 2 ^ 26 }, 1.03, 1.03 },
}

local function algorithms(matrices)
  local function solver(name, title, work, target, small)
    small.limit, work.limit = 20, work.limit or 5000
    return {
      name, title, work, target, target,
      small = small, solver = true, apart = true, without = "torch",
    }
  end
  return {
    { "argmax", "Argmax", { "argmax", n = 2 ^ 26 }, 1.05, 1.05, tolerance = 0, without = "warp" },
    { "matmul", "Matrix product", { "matmul", n = 4096 }, 1.02, 1.02, small = { n = 20 },
      fast_tolerance = 2e-3 }, -- TF32
    solver("cg1138", "CG, 1138_bus", { "conjugate", file = matrices .. "/1138_bus.mtx" }, 0.8, {}),
    solver("cg64", "CG, Poisson 64^2", { "conjugate", side = 64 }, 1.0, { side = 10 }),
    solver("cg256", "CG, Poisson 256^2", { "conjugate", side = 256 }, 1.05, { side = 20 }),
    solver("plate", "Jacobi 256^2", { "plate", n = 256, limit = 1000 }, 0.9, { n = 16 }),
  }
end

local function merged(first, second)
  local both = {}
  for _, part in ipairs { first, second or {} } do
    for key, value in pairs(part) do
      both[key] = value
    end
  end
  return both
end

local function work_of(builder, entry, sizes)
  local small = entry.small or { n = 50, m = entry[3].m and 70 }
  return merged(entry[3], builder:size(sizes, small))
end

-- A run lasts at least `window` milliseconds.
local function timing(builder, window, more)
  return merged({ warmups = builder:size(1, 0), window = builder:size(window, 0) }, more)
end

local function add_case(builder, name, title, entry, rows)
  return builder:add {
    name = name, title = title, rows = rows, sketched = true, tolerance = entry.tolerance or 1e-4,
    unit = (entry.solver or entry[3].steps) and "us per step" or "us",
  }
end

local function add_on_gpu(builder, entry)
  local name, work = entry[1], work_of(builder, entry)
  local function ours(math)
    local batch = ("%s, %s"):format(entry.apart and name or "programs", math or "exact")
    return builder:lua_job(work, timing(builder, 10, { math = math }), batch)
  end
  local baseline = builder:job(entry.solver and "solvers" or "programs", work, timing(builder, 10))
  baseline.skipped = builder.settings.small and "written for the full sizes" or nil
  local rows = {
    row("hand-written", baseline),
    row("Moonflow", ours(), { target = entry[4] }),
    row("fast", ours("fast"), { target = entry[5], tolerance = entry.fast_tolerance }),
  }
  for _, peer in ipairs { { "Warp", "warp" }, { "torch.compile", "torch" } } do
    if entry.without ~= peer[2] then
      local batch = entry.apart and ("%s, %s"):format(name, peer[2]) or nil
      local job = builder:job(peer[2], work, timing(builder, 10), batch)
      rows[#rows + 1] = row(peer[1], job, { optional = true })
    end
  end
  -- The driver can fail a device loop while other processes use the GPU.
  for i = 2, #rows do
    rows[i].jobs[1].precompiled = not entry.solver
  end
  local case = add_case(builder, name, entry[2], entry, rows)
  if work.file then
    Builder.require_file(case, work.file)
  end
end

---@param builder bench.Builder
function programs.kernels(builder)
  for _, entry in ipairs(KERNELS) do
    add_on_gpu(builder, entry)
  end
end

---@param builder bench.Builder
function programs.algorithms(builder)
  for _, entry in ipairs(algorithms(builder.settings.matrices)) do
    add_on_gpu(builder, entry)
  end
end

local LIBRARY = {
  { "scan", "Scan of 64M `i32`", { "scan", n = 2 ^ 26 }, "CUB", 1.15, tolerance = 0 },
  { "select", "Select half of 64M `f32`", { "select", n = 2 ^ 26 }, "CUB", 1.15,
  tolerance = 1e-12 },
  { "sort", "Copy and sort 64M `f32`", { "sort", n = 2 ^ 26 }, "CUB", 1.15, tolerance = 1e-12 },
  { "fft", "8,192 transforms of 4,096", { "fft", n = 8192, m = 4096 }, "cuFFT", 1.03 },
  { "polynomial", "An expression", { "polynomial", n = 8192, m = 4096 }, "`parallel_for`", 1.03 },
  { "squares", "Row sums of an expression", { "squares", n = 8192, m = 8192 }, "`parallel_for`",
  1.15 },
}

-- Plain Lua cannot run this one. PyTorch rounds its activations to bf16, hence the tolerance.
local function add_language_model(builder)
  local work = { "llm", n = 64 }
  local ours = builder:lua_job(work, timing(builder, 10, { math = "fast" }), "llm")
  local peer = { label = "`torch.compile`", optional = true, jobs = {} }
  for k, products in ipairs { "cublas", "fused" } do
    peer.jobs[k] = builder:job("torch", work, timing(builder, 10, { products = products }))
    peer.jobs[k].precompiled = true
  end
  for _, job in ipairs { ours, unpack(peer.jobs) } do
    job.skipped = builder.settings.small and "written for the full sizes" or nil
  end
  builder:add {
    name = "llm", title = "A token of a 135M language model", unit = "us", sketched = true,
    tolerance = 0.05, rows = { peer, row("Moonflow", ours, { limit = 1200 }) },
  }
end

---@param builder bench.Builder
function programs.library(builder)
  for _, entry in ipairs(LIBRARY) do
    local work, in_lua = work_of(builder, entry), entry[4] == "`parallel_for`" or nil
    local baseline = in_lua and builder:lua_job(work, timing(builder, 10), "library")
      or builder:job("algorithms", work, timing(builder, 10))
    baseline.skipped = builder.settings.small and not in_lua and "written for the full sizes" or nil
    add_case(builder, entry[1], entry[2], entry, {
      row(entry[4], baseline),
      row("Moonflow", builder:lua_job(work, timing(builder, 10, { expression = in_lua }),
      "library"),
        { target = entry[5] }),
    })
  end
  add_language_model(builder)
end

-- Each is timed beside the same program written out in scalars.
local REWRITTEN = {
  { "nbody_vectors", "n-body with vectors", { "nbody", n = 32768 }, 1.03, small = { n = 70 } },
  { "lbm_tables", "Lattice Boltzmann with tables", { "lbm", n = 2048, steps = 100 }, 1.05,
    small = { n = 20, steps = 4 } },
}

local function add_rewritten(builder, entry, rule)
  local work = work_of(builder, entry)
  local options = timing(builder, 10, { math = rule == "fast" and rule or nil })
  local scalars = builder:lua_job(work, options, "values, " .. rule)
  local rewritten = builder:lua_job(merged(work, { entry[1] }), options, scalars.batch)
  rewritten.work = scalars.work -- so that their values are compared
  add_case(builder, entry[1] .. "_" .. rule, entry[2] .. ", " .. rule, entry,
    { row("written out", scalars), row("Moonflow", rewritten, { target = entry[4] }) })
end

---@param builder bench.Builder
function programs.values(builder)
  for _, entry in ipairs(REWRITTEN) do
    add_rewritten(builder, entry, "exact")
    add_rewritten(builder, entry, "fast")
  end
  -- Rounding sends a few paths elsewhere.
  local entry = { [3] = { "tracer", n = 2048, samples = 16 }, small = { n = 12, samples = 4 },
    tolerance = 0.05 }
  local work = work_of(builder, entry)
  local baseline = builder:job("programs", work, timing(builder, 10))
  baseline.skipped = builder.settings.small and "written for the full sizes" or nil
  local ours = builder:lua_job(work, timing(builder, 10, { math = "fast" }), "values, fast")
  add_case(builder, "tracer", "Path tracer, fast", entry,
    { row("hand-written", baseline), row("Moonflow", ours, { target = 1.15 }) })
end

---@param builder bench.Builder
function programs.on_cpu(builder)
  for _, entry in ipairs(KERNELS) do
    local work = work_of(builder, entry, entry.cpu)
    for _, rule in ipairs { "exact", "fast" } do
      local math = rule == "fast" and rule or nil
      local function jobs_of(turn)
        local batch = ("%s on cpu, %s, turn %d"):format(entry[1], rule, turn)
        return builder:job("openmp_" .. rule, work, timing(builder, 20), batch .. ", OpenMP"),
          builder:lua_job(work, timing(builder, 20, { device = "cpu", math = math }), batch)
      end
      local openmp, ours = jobs_of(1)
      local rows = { row("OpenMP", openmp), row("Moonflow", ours, { target = 1.2 }) }
      builder:add_turns(rows, jobs_of)
      local title = ("%s, %s"):format(entry[2]:gsub(", [%d,]+$", ""), rule)
      add_case(builder, ("cpu_%s_%s"):format(entry[1], rule), title, entry, rows)
    end
  end
end

-- For each program of workloads/sweep.lua, its cases: the type, n and m.
local SWEEP = {
  { "row_sum", "f32 3 300007", "f32 131 100003", "f32 4099 4097", "f32 100003 129",
    "f32 1000003 13", "f32 4000037 3", "f32 257 255", "f64 7 100003", "f64 2053 4099",
    "f64 300007 33" },
  { "row_range", "f32 37 200003", "f32 500009 31", "f64 8191 1025" },
  { "row_unit", "f32 67 50021", "f32 16411 777", "f32 2000003 3", "f64 50021 100" },
  { "row_filter", "f32 4099 2049", "f64 500009 9" },
  { "row_search", "f32 8191 2049" },
  { "column_variance", "f32 100003 5", "f32 4099 4097", "f32 7 2000003", "f64 30011 301" },
  { "column_positive", "f32 61 200003", "f64 2053 4099" },
  { "pairs", "f32 101 100003", "f32 1000003 17", "f64 10007 3001" },
  { "sparse", "f32 1000003 6", "f32 20011 601", "f32 53 100003", "f64 200003 41",
    "f64 500009 100003 skewed" },
  { "flip", "f32 4099 4097", "f32 3 2000003", "f64 1000003 5", "f64 101 103" },
  { "scatter", "f32 3001 5003", "f64 7 1000003" },
  { "bins", "i32 4000037 3", "i32 4000037 5003", "i32 4000037 1000003", "i32 1009 251",
    "f64 4000037 101" },
  { "blur", "f32 4099 4097", "f32 1000003 5", "f64 5 1000003" },
  { "laplace", "f32 1001 7", "f64 201 203" },
}

local function add_to_sweep(builder, program, text)
  local type, n, m, skewed = text:match("^(%S+) (%d+) (%d+) ?(.*)$")
  local work = {
    program, type = type, skewed = skewed ~= "" or nil,
    n = builder:size(n, math.min(n, 37)), m = builder:size(m, math.min(m, 70)),
  }
  local function job(form, math)
    local made = builder:lua_job(work, timing(builder, 2, { math = math }), "sweep, " .. form)
    made.precompiled = true
    return made
  end
  local plain = job("thread")
  plain.environment = { "MOONFLOW_MAPPING=thread" }
  builder:add {
    name = ("%s_%s_%sx%s"):format(program, type, n, m),
    title = ("`%s`, %s, %s x %s"):format(program, type, n, m),
    unit = "us", sketched = true, tolerance = type == "f32" and 1e-3 or 1e-9,
    rows = {
      row("thread", plain),
      row("Moonflow", job("exact"), { target = 1.1, same_bits = true }),
      row("fast", job("fast", "fast"), { target = 1.1 }),
    },
  }
end

---@param builder bench.Builder
function programs.sweep(builder)
  for _, entry in ipairs(SWEEP) do
    for i = 2, #entry do
      add_to_sweep(builder, entry[1], entry[i])
    end
  end
end

local function add_twenty(builder)
  local warm = { label = "warm cache", jobs = {}, figure = Builder.median_start }
  local cold = { label = "cold cache", jobs = {}, figure = Builder.median_start, limit = 1000 }
  for turn = 1, builder:size(4, 2) do
    for _, each in ipairs { warm, cold } do
      local batch = ("twenty, %s, turn %d"):format(each.label, turn)
      local job = builder:job("twenty", { "twenty" }, { device = builder.settings.device }, batch)
      each.jobs[turn], job.cold = job, each == cold
    end
  end
  builder:add {
    name = "twenty", title = "Twenty kernels, from the process's start", unit = "ms", scale = 1e3,
    rows = { warm, cold },
  }
end

local function add_gathers(builder, name, title, device)
  local function job(count)
    local made = builder:lua_job({ "gathers", count = builder:size(count, count / 10) },
      { device = device }, ("%s, %d"):format(name, count))
    made.cold = true
    return made
  end
  builder:add {
    name = name, title = title, unit = "ms per gather", scale = 1e3,
    rows = { row("100 gathers", job(100)), row("1,000 gathers", job(1000), { target = 2 }) },
  }
end

---@param builder bench.Builder
function programs.compiles(builder)
  add_twenty(builder)
  add_gathers(builder, "gathers", "Compiling checked gathers")
  add_gathers(builder, "gathers_cpu", "Compiling checked gathers for the CPU", "cpu")
  for _, where in ipairs { "root", "scopes" } do
    local job = builder:lua_job({
      "frames", scopes = where == "scopes" or nil,
      n = builder:size(65536, 300), frames = builder:size(1000, 30), pace = builder:size(1, 0),
    }, nil, "frames, " .. where)
    job.cold = true
    builder:add {
      name = "frames_" .. where, unit = "ms", scale = 1e3,
      title = "A frame loop " .. (where == "root" and "at the root" or "of scopes"),
      rows = {
        row("median frame", job),
        row("longest frame", job, { figure = Builder.figure_named("longest"), limit = 16 }),
      },
    }
  end
end

return programs
