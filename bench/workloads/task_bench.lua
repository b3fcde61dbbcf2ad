-- Task Bench's dependence patterns, 8 columns wide. A task updates its column's buffer from those
-- of some columns one step earlier; steps alternate between two rows of buffers. A round of
-- `steps` steps is a scope, except for the random pattern, where no round is like another.

local new_random = require "bench.workloads.random"

local WIDTH = 8

local function inside(...)
  local columns = {}
  for _, column in ipairs { ... } do
    if column >= 0 and column < WIDTH then
      columns[#columns + 1] = column
    end
  end
  return columns
end

-- The columns that the task at (step, column) reads, or nil where the pattern has no task.
local patterns = {}

function patterns.trivial()
  return {}
end

function patterns.stencil(_, column)
  return inside(column - 1, column, column + 1)
end

function patterns.fft(step, column)
  local distance = 2 ^ (step % 3)
  return inside(column - distance, column, column + distance)
end

function patterns.sweep(step, column, steps)
  return column <= step and column >= step + WIDTH - steps and inside(column - 1, column) or nil
end

function patterns.tree(step, column)
  return column < 2 ^ step and { math.floor(column / 2) } or nil
end

local function cell(step, column)
  return step % 2 * WIDTH + column % WIDTH + 1
end

-- A round's tasks, each a list of its output and its inputs.
local function plan(pattern, steps, data)
  local tasks = {}
  for step = 0, steps - 1 do
    for column = 0, WIDTH - 1 do
      local inputs = pattern(step, column, steps)
      if inputs then
        local task = { data[cell(step + 1, column)] }
        for k, input in ipairs(inputs) do
          task[k + 1] = data[cell(step, input)]
        end
        tasks[#tasks + 1] = task
      end
    end
  end
  return tasks
end

local function planned_round(ctx, job, data, submit)
  local tasks = plan(patterns[job.pattern], job.steps, data)
  local function body()
    for _, task in ipairs(tasks) do
      submit(#task - 1, task[1], task[2], task[3], task[4])
    end
  end
  return function() ctx:scope(body) end, #tasks
end

-- One to three distinct columns, evenly spaced from a random one.
local function random_round(_, job, data, submit)
  local random = new_random()
  local function round()
    for step = 0, job.steps - 1 do
      for column = 0, WIDTH - 1 do
        local draw = random()
        local stride = 1 + math.floor(draw / (3 * WIDTH)) % 3
        submit(1 + math.floor(draw / WIDTH) % 3, data[cell(step + 1, column)],
          data[cell(step, draw)], data[cell(step, draw + stride)],
          data[cell(step, draw + 2 * stride)])
      end
    end
  end
  return round, job.steps * WIDTH
end

local function task_bench(bench, job)
  local ctx, kernels, iterations = bench.ctx, bench.kernels, job.iterations
  local config = { grid = job.blocks, block = 256 }
  local function submit(inputs, out, a, b, c)
    if inputs == 0 then
      ctx:launch(kernels.work0, config, iterations, out)
    elseif inputs == 1 then
      ctx:launch(kernels.work1, config, iterations, out, a)
    elseif inputs == 2 then
      ctx:launch(kernels.work2, config, iterations, out, a, b)
    else
      ctx:launch(kernels.work3, config, iterations, out, a, b, c)
    end
  end
  local data = bench:tiny_data(2 * WIDTH)
  local make_round = job.pattern == "random" and random_round or planned_round
  local round, tasks = make_round(ctx, job, data, submit)
  return bench:time(round) / tasks, bench:checksums(data)
end

return { task_bench = task_bench }
