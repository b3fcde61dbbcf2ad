-- Control flow on the device: loops and branches. A body is recorded once, into a scope. A
-- condition that is a function becomes a task that writes a flag, and one more scope holds that
-- task together with the loop or branch, so that they are launched, or discarded, as one.
local kernels = require "moonflow.kernels"

local control = {}

local SWAP_IN_LOOP = "the loop's body swaps variables that hold data, but it is called only once, "
  .. "to be recorded, so every pass uses the same data; record two steps and loop half as often"
local SWAP_IN_BRANCH = "an arm of the branch swaps variables that hold data, but it is called to "
  .. "be recorded, whichever arm the device takes; copy the data in the arm instead"

---@param Context table
---@param native table
function control.install(_, Context, native)
  local scope, data, temp = Context.scope, Context.data, Context.temp

  --- Opens a frame for `body` and calls `record`, which must close it. Nothing is allocated outside
  --- the pcall while the frame is open, so it is discarded also if Lua runs out of memory.
  local function guarded(context, body, record)
    local frame = native.open(context, body)
    local ok, failure = pcall(record, frame)
    if not ok then
      native.abandon(context, frame)
      error(failure, 0)
    end
  end

  --- Calls `body`, and warns if it swaps variables.
  local function call_watching(context, warning, body, ...)
    local noted = native.note_variables(body)
    body(...)
    if noted then
      native.check_swaps(context, body, noted, warning)
    end
  end

  --- Calls `use` with a scalar and with a function that brings it up to date.
  local function with_condition(context, condition, use)
    if native.kind(condition) == "data" then
      return use(condition, function() end)
    elseif type(condition) ~= "function" then
      native.wrong(condition, "the condition", "a scalar or a function")
    end
    return scope(context, function()
      local flag = temp(context, "i32")
      return use(flag, function()
        kernels.evaluate(context, flag, condition)
      end)
    end)
  end

  ---@return any max
  local function check_max(options)
    if options == nil then
      return nil
    elseif type(options) ~= "table" then
      native.wrong(options, "the options", "a table")
    end
    for key in next, options do
      if key ~= "max" then
        native.fail("invalid_value", "unknown option '" .. tostring(key) .. "'; the option is max")
      end
    end
    local max = rawget(options, "max")
    if max ~= nil then
      native.check_count(max, "max")
    end
    return max
  end

  local function record_loop(context, body, max, flag, update, stop_when_true)
    local counter = data(context, "i64")
    guarded(context, body, function(frame)
      if max and max <= 1 then
        body(counter)
      else
        call_watching(context, SWAP_IN_LOOP, body, counter)
      end
      if update then
        update()
      end
      native.close_loop(context, frame, counter, max, flag, stop_when_true)
    end)
    return counter
  end

  function Context:loop(count, body, ...)
    native.check_none(...)
    native.check_count(count, "the number of passes")
    return record_loop(self, body, count)
  end

  function Context:loop_while(condition, body, options, ...)
    native.check_none(...)
    native.check_callable(body, "the body")
    local max = check_max(options)
    return with_condition(self, condition, function(flag, update)
      update()
      return record_loop(self, body, max, flag, update, false)
    end)
  end

  function Context:loop_until(body, condition, options, ...)
    native.check_none(...)
    native.check_callable(body, "the body")
    local max = check_max(options)
    return with_condition(self, condition, function(flag, update)
      return record_loop(self, body, max, flag, update, true)
    end)
  end

  function Context:branch(condition, yes, no, ...)
    native.check_none(...)
    native.check_callable(yes, "the first arm")
    if no ~= nil then
      native.check_callable(no, "the second arm")
    end
    with_condition(self, condition, function(flag, update)
      update()
      guarded(self, yes, function(first)
        call_watching(self, SWAP_IN_BRANCH, yes)
        local second = no and native.open_beside(self, first)
        if no then
          call_watching(self, SWAP_IN_BRANCH, no)
        end
        native.close_branch(self, flag, first, second)
      end)
    end)
  end
end

return control
