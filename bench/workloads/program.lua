-- Makes a workload of a whole program: its inputs are random, it is recorded once and relaunched,
-- and its values are a sketch (inputs.h) of the result of one launch on fresh data.

local FOLDER = debug.getinfo(1, "S").source:match("^@(.*)/")
local SKETCH_SIZE, SKETCH_CHUNKS = 64, 65536
local C_TYPES = { f32 = "float", f64 = "double", i32 = "int", u8 = "unsigned char",
  complex64 = "float" }

local function numbers_in(data)
  return tostring(data.type) == "complex64" and 2 * #data or #data
end

---@class bench.Setting what a program is given
---@field mf any
---@field ctx any
---@field resets table<any, function> by data
local Setting = {}
Setting.__index = Setting

-- inputs.cu, for each implementation of Moonflow.
local modules = {}

function Setting:kernel(template, data)
  modules[self.mf] = modules[self.mf] or self.mf.load_module(FOLDER .. "/../inputs.cu")
  return modules[self.mf]:kernel(("%s<%s>"):format(template, C_TYPES[tostring(data.type)]))
end

---Data with random values from `low` up to `high`.
function Setting:uniform(type, shape, seed, low, high)
  local data = self.ctx:data(type, shape)
  local fill = self:kernel("fill_uniform", data)
  self.resets[data] = function()
    self.ctx:launch(fill, numbers_in(data), numbers_in(data), seed, low, high, data:write())
  end
  self.resets[data]()
  return data
end

---The `offsets` and `indices` of a matrix as data.
---@param matrix bench.Matrix
function Setting:upload(matrix)
  return self.ctx:data("i32", matrix.rows + 1):set(matrix.offsets),
    self.ctx:data("i32", matrix.count):set(matrix.indices)
end

-- A result that is no input is spoilt first, so that an element left unwritten shows.
function Setting:launch_afresh(graph, result)
  if self.resets[result] then
    self.resets[result]()
  else
    result:fill(result.type == "i32" and -1e9 or 0 / 0)
  end
  graph:launch()
  local sketch, hash = self.ctx:zeros("f64", SKETCH_SIZE), self.ctx:scalar("u32")
  local config = { grid = SKETCH_CHUNKS / 256, block = 256 }
  self.ctx:launch(self:kernel("summarize", result), config, numbers_in(result), result, sketch,
    hash)
  return sketch:get(), hash:get()
end

-- Waits for the kernels that are being compiled in the background.
function Setting:settle(graph)
  self.ctx:profile(function() graph:launch() end)
end

---A program returns its result, the function that submits it, and, unless that is one step, a
---function that tells how many steps were made.
---@param program fun(setting: bench.Setting, job: table): any, function, (fun(): integer)?
---@return fun(bench: bench.Harness, job: table): number, number[]
local function as_workload(program)
  return function(bench, job)
    local setting = setmetatable({ mf = bench.mf, ctx = bench.ctx, resets = {} }, Setting)
    local result, submit, steps = program(setting, job)
    local graph = bench.ctx:record(submit)
    local function launch() graph:launch() end
    local _, first_bits = setting:launch_afresh(graph, result)
    bench:time_once(2, launch)
    setting:settle(graph)
    job.repeats = math.floor(1 + job.window / 1000 / bench:time_once(1, launch))
    local seconds = bench:time(launch)
    local sketch, bits = setting:launch_afresh(graph, result)
    assert(bits == first_bits, "the last launch gave other bits than the first")
    bench.figures.bits = bits
    return seconds / (steps and steps() or 1), sketch
  end
end

---@param programs table<string, function> by name
---@return table<string, function> workloads by the same names
return function(programs)
  local workloads = {}
  for name, program in pairs(programs) do
    workloads[name] = as_workload(program)
  end
  return workloads
end
