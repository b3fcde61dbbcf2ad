-- The model: a context that runs one task at a time, in program order. A task is a function and a
-- scope is a list of them. It raises an error for a program whose result is not defined.
local ffi = require "ffi"
local View = require "spec.model.view"

local MOST_ELEMENTS = 48 -- programs use only the start of a large temp
local TAINT = 2 ^ -30

local Context = {}
Context.__index = Context

local function run(tasks)
  for _, task in ipairs(tasks) do
    task()
  end
end

--- The innermost scope that is open for the running coroutine, and its place among all open ones.
local function head(context)
  for k = #context.scopes, 1, -1 do
    local owner = context.scopes[k].owner
    if not owner or coroutine.status(owner) ~= "suspended" then
      return context.scopes[k], k
    end
  end
end

local function take(context)
  local scope, position = head(context)
  table.remove(context.scopes, assert(position, "no scope is open"))
  return scope
end

local function record(context, body, ...)
  context:push()
  local ok, failure = pcall(body, ...)
  local scope = take(context)
  if not ok then
    error(failure, 0)
  end
  return scope
end

--- Sets the fraction of every value that has one.
local function set_taints(context, fraction)
  for _, store in ipairs(context.stores) do
    local values = store.values
    for i = 0, store.count - 1 do
      if values[i] % 1 > 0 then
        values[i] = math.floor(values[i]) + fraction
      end
    end
  end
end

function Context:submit(views, work)
  local function task()
    work()
    if self.failed then
      set_taints(self, TAINT) -- or it would grow into a whole number
    end
  end
  for _, view in ipairs(views) do
    assert(not view.store.freed, "the data is freed")
  end
  local scope = head(self)
  if scope then
    scope[#scope + 1] = task
  else
    task()
  end
end

--- Raises the pending failure to its submitter, or to anyone if `concerned`.
function Context:wait(_, concerned)
  assert(not head(self), "a wait inside a scope")
  if not self.failed or not (concerned or self.failed == coroutine.running()) then
    return true
  end
  self.failed = nil
  set_taints(self, View.UNDEFINED)
  error("moonflow: task_failed: as planned")
end

function Context:sync()
  return self:wait(nil, true)
end
Context.fence = Context.sync

--- A task that fails, and so spoils the view. It must come from a coroutine.
function Context:fail(view)
  local submitter, pointer = assert(coroutine.running()), view:pointer()
  self:submit({ view }, function()
    self.failed = submitter
    for i = 0, view.count - 1 do
      pointer[i] = pointer[i] + TAINT
    end
  end)
end

for name in ("flush poll push_affinity pop_affinity"):gmatch("%S+") do
  Context[name] = function()
    return true
  end
end

function Context.section(_, _, body)
  body()
end

-- Data

function Context:data(_, ...)
  return View.new(self, { ... }, nil, MOST_ELEMENTS)
end
Context.token = Context.data

function Context:temp(...)
  return self:data(...):fill(View.UNDEFINED)
end

function Context:zeros(...)
  return self:data(...):fill(0)
end

function Context:scalar(type, value)
  return self:data(type):fill(value)
end

function Context:from(type, values)
  return self:data(type, #values):set(values)
end

function Context:wrap(_, memory, count)
  return View.new(self, { count }, memory)
end

function Context:pinned(type, count)
  local memory = ffi.new("double[?]", count)
  return self:wrap(type, memory, count), memory
end

-- Tasks

local function pointer_to(view)
  return view:pointer()
end

local function rows_of(view)
  if #view.shape < 2 then
    return view:pointer()
  end
  local rows = {}
  for i = 0, view.shape[1] - 1 do
    rows[i] = view:pointer() + i * view.strides[1]
  end
  return rows
end

--- Submits `task(arguments...)`, with `convert` applied to those that are data.
local function submit_call(context, convert, task, ...)
  local arguments, views = { ... }, {}
  assert(#arguments == select("#", ...), "an argument is nil")
  for k, argument in ipairs(arguments) do
    if getmetatable(argument) == View then
      views[#views + 1], arguments[k] = argument, convert(argument)
    end
  end
  context:submit(views, function()
    task(unpack(arguments))
  end)
end

--- A kernel of the model is a function of the thread's index and the arguments.
function Context:launch(kernel, config, ...)
  local threads = type(config) == "table" and config.threads or config
  submit_call(self, pointer_to, function(...)
    for i = 0, threads - 1 do
      kernel(i, ...)
    end
  end, ...)
end

function Context:parallel_for(range, kernel, ...)
  submit_call(self, rows_of, function(...)
    if type(range) == "number" then
      for i = 0, range - 1 do
        kernel(i, ...)
      end
      return
    end
    for k = 0, range[1] * range[2] - 1 do
      kernel(math.floor(k / range[2]), k % range[2], ...)
    end
  end, ...)
end

function Context:reduce(out, _, count, kernel, ...)
  submit_call(self, rows_of, function(result, ...)
    local sum = out.accumulates and result[0] or 0
    for i = 0, count - 1 do
      sum = sum + kernel(i, ...)
    end
    result[0] = sum
  end, out, ...)
end

function Context:host_launch(body, ...)
  submit_call(self, pointer_to, body, ...)
end

function Context:task(...)
  local accesses = { ... }
  return {
    run = function(_, body)
      self:host_launch(function(...)
        body(nil, ...)
      end, unpack(accesses))
    end,
  }
end

function Context:streams(count)
  local set = {}
  function set.launch(_, kernel, configs, arguments)
    for k = 1, #configs do
      self:launch(kernel, configs[k], unpack(arguments[k]))
    end
  end
  function set.launch_uniform(_, ...)
    for _ = 1, type(count) == "table" and #count or count do
      self:launch(...)
    end
  end
  return set
end

-- Scopes and graphs

function Context:push()
  table.insert(self.scopes, { owner = coroutine.running() })
end

local function graph_of(context, scope)
  local graph = {}
  function graph.launch()
    context:submit({}, function()
      run(scope)
    end)
  end
  function graph.share()
    return graph_of(context, scope)
  end
  function graph.reset()
    graph.launch = nil
  end
  return graph
end

function Context:pop()
  graph_of(self, take(self)).launch()
end

function Context:discard()
  take(self)
end

function Context:scope(body)
  graph_of(self, record(self, body)).launch()
end

function Context:record(body)
  return graph_of(self, record(self, body))
end

function Context:pop_prologue()
  return graph_of(self, take(self))
end
Context.pop_prologue_shared = Context.pop_prologue

function Context.pop_epilogue(_, options)
  options.graph:reset()
end

function Context:launchable_scope(body)
  local graph
  self:push()
  body {
    launch = function()
      graph = graph or self:pop_prologue()
      graph:launch()
    end,
  }
  if not graph then
    self:discard()
  end
end

-- Control flow

local function holds(condition)
  if type(condition) == "function" then
    return condition()
  end
  return condition[0] ~= 0
end

local function loop(context, body, max, goes_on)
  local counter = context:data("i64")
  local tasks, pointer = record(context, body, counter), counter:pointer()
  context:submit({}, function()
    pointer[0] = 0
    while pointer[0] < max and goes_on(pointer[0]) do
      run(tasks)
      pointer[0] = pointer[0] + 1
    end
  end)
  return counter
end

function Context:loop(count, body)
  return loop(self, body, count, function()
    return true
  end)
end

function Context:loop_while(condition, body, options)
  return loop(self, body, options.max, function()
    return holds(condition)
  end)
end

function Context:loop_until(body, condition, options)
  return loop(self, body, options.max, function(pass)
    return pass == 0 or not holds(condition)
  end)
end

function Context:branch(condition, yes, no)
  local arms = { [true] = record(self, yes), [false] = no and record(self, no) or {} }
  self:submit({}, function()
    run(arms[holds(condition)])
  end)
end

return function()
  return setmetatable({ scopes = {}, stores = {} }, Context)
end
