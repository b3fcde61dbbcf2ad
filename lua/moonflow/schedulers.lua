-- The schedulers that ctx:await gives its thread to: the three that are built in, and the user's.

--- Polls the awaiter to its end. `suspend` returns once the awaiter is signalled.
---@alias moonflow.AwaitLoop fun(awaiter: userdata, suspend: function)

--- Calls `loop` with the awaiter and the scheduler's way to suspend.
--- Returns false instead where the caller cannot be suspended.
---@alias moonflow.Suspender fun(awaiter: userdata, loop: moonflow.AwaitLoop): boolean

local DAY_IN_MILLISECONDS = 24 * 60 * 60 * 1000

---@param native table
---@param wait fun(fd: integer)
---@return moonflow.Suspender
local function through_descriptor(native, wait)
  return function(awaiter, loop)
    local fd = native.awaiter_fd(awaiter)
    loop(awaiter, function()
      wait(fd)
    end)
    return true
  end
end

---@type table<string, fun(native: table): moonflow.Suspender>
local BUILT_IN = {}

function BUILT_IN.luv(native)
  local found, uv = pcall(native.script_require, "luv")
  if not found then
    native.fail("unsupported", "the scheduler 'luv' needs the module luv (on Debian, lua-luv)")
  end
  local suspender = through_descriptor(native, function(fd)
    local thread, handle = coroutine.running(), assert(uv.new_poll(fd))
    local function close()
      if not handle:is_closing() then
        handle:close()
      end
    end
    handle:start("r", function()
      close()
      local ok, failure = coroutine.resume(thread)
      if not ok then
        error(debug.traceback(thread, failure), 0)
      end
    end)
    coroutine.yield()
    close() -- in case something else has resumed the coroutine
  end)
  return function(awaiter, loop)
    ---@diagnostic disable-next-line: deprecated (LuaJIT has it)
    return coroutine.isyieldable() and suspender(awaiter, loop)
  end
end

function BUILT_IN.nginx(native)
  local ngx = native.loaded.ngx
  if not ngx then
    native.fail("unsupported", "the scheduler 'nginx' works only inside nginx")
  end
  local new_socket = ngx.socket.tcp
  return function(awaiter, loop)
    local has_sockets, socket = pcall(new_socket)
    if not has_sockets then
      return false
    end
    local listener, path = native.listen()
    socket:settimeout(DAY_IN_MILLISECONDS)
    native.accept(awaiter, listener, select(2, socket:connect("unix:" .. path)))
    local ok, failure = pcall(loop, awaiter, function()
      local _, problem = socket:receiveany(64)
      if problem and problem ~= "timeout" then
        native.fail("io_error", "the socket of an await has failed: " .. problem)
      end
    end)
    socket:close()
    if not ok then
      error(failure, 0)
    end
    return true
  end
end

function BUILT_IN.tarantool(native)
  if not native.loaded.tarantool then
    native.fail("unsupported", "the scheduler 'tarantool' works only inside Tarantool")
  end
  local iowait = native.script_require("socket").iowait
  local test_cancel = native.loaded.fiber.testcancel
  return through_descriptor(native, function(fd)
    iowait(fd, "R")
    test_cancel()
  end)
end

--- Checks the argument of mf.scheduler.
---@param description any
---@param native table
---@return moonflow.Suspender
---@return function? current
return function(description, native)
  if type(description) == "string" then
    if not BUILT_IN[description] then
      native.fail("invalid_value", ("unknown scheduler '%s'; those built in are luv, nginx and "
        .. "tarantool"):format(description))
    end
    return BUILT_IN[description](native)
  elseif type(description) ~= "table" then
    native.wrong(description, "the scheduler", "a name or a table")
  end
  for key in pairs(description) do
    if key ~= "wait" and key ~= "current" then
      native.fail("invalid_value", ("unknown field '%s'; a scheduler has wait and current")
        :format(tostring(key)))
    end
  end
  local wait, current = rawget(description, "wait"), rawget(description, "current")
  native.check_callable(wait, "wait")
  if current ~= nil then
    native.check_callable(current, "current")
  end
  return through_descriptor(native, wait), current
end
