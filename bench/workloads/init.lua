-- Runs one workload in a context of its own. A workload is a function of a Harness and its job;
-- it returns the seconds per unit of work and the values that every contender must agree on.
-- Only whole programs (program.lua) reset their data; other values depend on every run.

local clock = require "bench.clock"

local workloads = {}

local GROUPS = {
  "launches", "arrays", "cg", "scaling", "task_bench", "natural", "sweep", "frames", "gathers",
  "loops", "library", "values", "llm",
}

-- A group is loaded only when it is reached, because an older build cannot load the last.
local function find(name)
  for _, group in ipairs(GROUPS) do
    local workload = require("bench.workloads." .. group)[name]
    if workload then
      return workload
    end
  end
  error("no workload is called " .. name, 0)
end

local function read_kernels()
  local folder = debug.getinfo(1, "S").source:match("^@(.*)/")
  local file = assert(io.open(folder .. "/../kernels.cuh"))
  local source = file:read("*a")
  file:close()
  return source
end

-- The kernels of kernels.cuh by name, for each implementation of the module.
local kernels_of = {}

local function shared_kernels(mf)
  if not kernels_of[mf] then
    local module = mf.module(read_kernels())
    kernels_of[mf] = setmetatable({}, {
      __index = function(kernels, name)
        kernels[name] = module:kernel(name)
        return kernels[name]
      end,
    })
  end
  return kernels_of[mf]
end

---@class bench.Harness
---@field mf any Moonflow, or bench.sequential
---@field ctx any
---@field kernels table<string, any>
---@field job table<string, any>
---@field figures table<string, number> what the job reports besides its time and values
local Harness = {}
Harness.__index = Harness

---Fills `data` with whole numbers from 1 to 1009.
function Harness:patterned(data, seed)
  self.ctx:launch(self.kernels.fill_pattern, #data, #data, seed, data:write())
  return data
end

---A list of data of 256 doubles each, with the seeds 0, 1, ...
function Harness:tiny_data(count)
  local list = {}
  for i = 1, count do
    list[i] = self:patterned(self.ctx:data("f64", 256), i - 1)
  end
  return list
end

---@return number[]
function Harness:checksums(list)
  local values = {}
  for i, data in ipairs(list) do
    local total = self.ctx:scalar("f64")
    local config = { grid = math.min(math.ceil(#data / 256), 256), block = 256 }
    self.ctx:launch(self.kernels.checksum, config, #data, data, total)
    values[i] = total:get()
  end
  return values
end

---The wall time of `count` calls of `submit` and the wait for their work.
---@return number seconds
function Harness:time_once(count, submit)
  local start = clock.now()
  for _ = 1, count do
    submit()
  end
  self.ctx:sync()
  return clock.now() - start
end

---Median seconds per call of `submit`. A run is the job's `repeats` calls.
---@return number
function Harness:time(submit)
  local repeats = self.job.repeats or 1
  self.ctx:sync()
  for _ = 1, self.job.warmups do
    self:time_once(repeats, submit)
  end
  local times = {}
  for run = 1, self.job.runs do
    times[run] = self:time_once(repeats, submit) / repeats
  end
  local median = clock.median(times)
  self.figures.spread = (times[#times] - times[1]) / median
  return median
end

---@param words string[] for each job, its workload and then its `key=value` words
---@return table<string, any>[]
function workloads.parse_jobs(words)
  local jobs = {}
  for _, word in ipairs(words) do
    local key, value = word:match("^(.-)=(.*)$")
    if key then
      jobs[#jobs][key] = tonumber(value) or value
    else
      jobs[#jobs + 1] = { workload = word }
    end
  end
  return jobs
end

local COUNTERS = {
  "tasks", "kernel_launches", "graph_launches", "instantiations", "nodes_patched", "fused_tasks",
  "overlapped_edges", "fused_loops",
}

---@param mf any
---@param job table<string, any> `workload` and its parameters; `plain` switches the passes off
---@return table<string, number> figures `time` among them
---@return number[] values
function workloads.run(mf, job)
  local workload = find(job.workload)
  local ctx = mf.context { device = job.device, optimize = not job.plain, math = job.math }
  local harness = { mf = mf, ctx = ctx, kernels = shared_kernels(mf), job = job, figures = {} }
  local time, values = workload(setmetatable(harness, Harness), job)
  local stats = ctx:stats()
  for _, name in ipairs(COUNTERS) do
    harness.figures[name] = stats[name]
  end
  harness.figures.time = time
  ctx:finalize()
  return harness.figures, values
end

return workloads
