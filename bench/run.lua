-- The benchmark's driver. docs/speed.md has the method.

local folder = arg[0]:match("^(.*)/") or "."
package.path = folder .. "/../?.lua;" .. package.path

local against = require "bench.cases.against"
local clock = require "bench.clock"
local judge = require "bench.driver.judge"
local make_cases = require "bench.cases"
local process = require "bench.driver.process"
local results = require "bench.driver.results"
local summary = require "bench.driver.summary"
local workers = require "bench.driver.workers"

local USAGE = [[
usage: run.lua [OPTION...] [CASE...]
A CASE is the name of a case or a group, in which '*' stands for any text. The default is all.
  --list           name the cases and their groups
  --small          tiny sizes, checked against plain Lua; runs every case even without a GPU
  --no-peers       leave out CUDASTF and the Python libraries
  --brief          print a line for each case
  --against=N=V    compare Moonflow with itself under that setting of the environment
  --precompile=N   first compile the whole programs' kernels, in N processes at once
  --turns=N        of the cases that the host limits (4)
  --isolate        a process for each job
  --programs=DIR   the compiled workers (build/bench)
  --out=DIR        where results.tsv and log.txt go (build/bench)
  --python=NAME    the interpreter that has CuPy, PyTorch and Warp (python3)
  --limit=S        seconds for one job (30)
  --budget=S       seconds for the whole run (900)
]]

local PEERS = { cudastf = true, cupy = true, pytorch = true, warp = true, torch = true }
local COMPILED = {
  "launches", "arrays", "libraries", "programs", "solvers", "algorithms", "driver_start",
  "cudastf", "openmp",
  "openmp_exact", "openmp_fast",
}

local function quit(message)
  io.stderr:write("bench: ", message, "\n")
  os.exit(2)
end

local function parse_arguments()
  local options = {
    list = false, small = false, ["no-peers"] = false, isolate = false, brief = false,
    against = "", precompile = 0, turns = 4,
    programs = "build/bench", out = "build/bench", python = "python3", limit = 30, budget = 900,
  }
  local names = {}
  for _, word in ipairs(arg) do
    local key, value = word:match("^%-%-([^=]*)=?(.*)$")
    local kind = type(options[key])
    if not key then
      names[#names + 1] = word
    elseif kind == "boolean" and value == "" then
      options[key] = true
    elseif kind == "string" and value ~= "" or kind == "number" and tonumber(value) then
      options[key] = kind == "number" and tonumber(value) or value
    else
      quit("bad option " .. word .. "\n" .. USAGE)
    end
  end
  return options, names
end

local function select_cases(cases, names)
  local wanted, selected = {}, {}
  for _, name in ipairs(names) do
    local pattern, found = "^" .. name:gsub("%p", "%%%0"):gsub("%%%*", ".*") .. "$", false
    for _, case in ipairs(cases) do
      if case.name:match(pattern) or case.group == name then
        wanted[case], found = true, true
      end
    end
    if not found then
      quit(("no case or group is called %s; --list names them"):format(name))
    end
  end
  for _, case in ipairs(cases) do
    selected[#selected + 1] = (#names == 0 or wanted[case]) and case or nil
  end
  return selected
end

local function commands(options)
  local interpreter = 0
  while arg[interpreter - 1] do
    interpreter = interpreter - 1
  end
  local luajit = arg[interpreter]
  local by_program = {
    moonflow = { luajit, folder .. "/worker.lua", "moonflow" },
    sequential = { luajit, folder .. "/worker.lua", "sequential" },
    start = { luajit, folder .. "/start.lua" },
    twenty = { luajit, folder .. "/twenty.lua" },
    warp = { options.python, "-B", folder .. "/peers/programs_warp.py" },
    torch = { options.python, "-B", folder .. "/peers/programs_torch.py" },
    cupy = { options.python, folder .. "/peers/python.py", "cupy" },
    pytorch = { options.python, folder .. "/peers/python.py", "pytorch" },
  }
  for _, name in ipairs(COMPILED) do
    by_program[name] = { options.programs .. "/" .. name }
  end
  return by_program
end

local function reason_to_skip(job, options, gpu)
  local needs_gpu = job.in_lua and table.concat(job.words, " "):find(" device=cuda", 1, true)
    or not job.in_lua and not job.program:match("^openmp")
  if needs_gpu and not gpu then
    return "no GPU"
  end
  return PEERS[job.program] and options["no-peers"] and "--no-peers" or nil
end

-- Baselines come first and peers last, so that a run that is short of time loses the least. The
-- cases that are run in turns alternate between their contenders.
local function rank(job)
  return PEERS[job.program] and 100 or job.turn and 1 + job.turn or job.program == "moonflow" and 1
    or 0
end

local function list_jobs(cases)
  local jobs, position = {}, {}
  for _, case in ipairs(cases) do
    for _, row in ipairs(case.rows) do
      for _, job in ipairs(row.jobs) do
        if not position[job] then
          jobs[#jobs + 1] = job
          position[job] = rank(job) * 1e4 + #jobs
        end
      end
    end
  end
  table.sort(jobs, function(a, b) return position[a] < position[b] end)
  return jobs
end

local function sequential_jobs(jobs)
  local references, seen = {}, {}
  for _, job in ipairs(jobs) do
    if job.program == "moonflow" and not job.skipped and not seen[job.work] then
      seen[job.work] = true
      references[#references + 1] =
        { program = "sequential", batch = "sequential", work = job.work, words = job.words }
    end
  end
  return references
end

local function describe_machine(gpu)
  local model, threads = "unknown CPU", 0
  for line in io.lines("/proc/cpuinfo") do
    model = line:match("^model name%s*: (.*)") or model
    threads = threads + (line:match("^processor") and 1 or 0)
  end
  return ("%s; %s, %d threads"):format(gpu and gpu.model or "no GPU", model, threads)
end

-- The first line, if the command succeeds.
local function output_of(command)
  local child = assert(process.start(command))
  local first = child:line(clock.now() + 60)
  repeat until not child:line(clock.now() + 60)
  return child:finish() == 0 and first or nil
end

local function run_jobs(jobs, options, gpu)
  local log, cause = io.open(options.out .. "/log.txt", "w")
  local runner = {
    commands = commands(options), limit = options.limit, deadline = clock.now() + options.budget,
    log = log or quit(cause),
  }
  local caches = output_of { "mktemp", "-d" } or quit("cannot make a temporary folder")
  for index, job in ipairs(jobs) do
    job.skipped = job.skipped or reason_to_skip(job, options, gpu)
    job.batch = options.isolate and job.batch .. " " .. index or job.batch
    if job.cold then
      local empty = ("%s/%d"):format(caches, index)
      job.environment =
        { "XDG_CACHE_HOME=" .. empty, "CUDA_CACHE_PATH=" .. empty, unpack(job.environment or {}) }
    end
  end
  local function progress(name, seconds)
    io.stderr:write(("[%s: %.1f s]\n"):format(name, seconds))
  end
  if options.precompile > 0 then
    local start = clock.now()
    workers.precompile(runner, jobs, options.precompile)
    progress("compiling", clock.now() - start)
  end
  workers.run(runner, jobs, progress)
  output_of { "rm", "-rf", caches }
  local references = options.small and sequential_jobs(jobs) or {}
  workers.run(runner, references, progress)
  runner.log:close()
  return references
end

local function main()
  local options, names = parse_arguments()
  local gpu = not options.list and require("bench.driver.gpu").find() or nil
  local cases = select_cases(make_cases {
    device = (gpu or not options.small) and "cuda" or "cpu",
    small = options.small,
    turns = options.turns,
    multiprocessors = gpu and gpu.multiprocessors or 1,
    matrices = os.getenv("MOONFLOW_MATRICES") or folder .. "/../../shared/matrices",
  }, names)
  if options.against ~= "" then
    local is_setting = options.against:match("^[%w_]+=")
    cases = is_setting and against(cases, options.against) or quit("--against takes NAME=VALUE")
  end
  if options.list then
    for _, case in ipairs(cases) do
      print(("%-32s %-10s %s"):format(case.name, case.group, case.title))
    end
    return true
  end

  local references = run_jobs(list_jobs(cases), options, gpu)
  local judged, all_sound = {}, true
  for _, job in ipairs(references) do
    if job.failed then
      io.stderr:write(("bench: plain Lua failed on %s: %s\n"):format(job.work, job.failed))
      all_sound = false
    end
  end
  for i, case in ipairs(cases) do
    local records, sound = judge.case(case, references, not options.small)
    judged[i], all_sound = records, all_sound and sound
  end
  local machine = describe_machine(gpu) .. (options.small and "; tiny sizes" or "")
  results.write(options.out .. "/results.tsv", machine, judged)
  print(machine)
  summary.print(judged, options.brief)
  return all_sound
end

os.exit(main() and 0 or 1)
