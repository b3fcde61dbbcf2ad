-- ctx:await and mf.scheduler. An await's loop is in Lua, so that the scheduler can yield in it.
local await = {}

-- Each holds a descriptor of the host's. A restricted state's further awaits block.
local MOST_RESTRICTED_AWAITS = 256

---@param mf table
---@param Context table
---@param native table
function await.install(mf, Context, native)
  local sync, wait = Context.sync, Context.wait
  local poll_awaiter = native.poll_awaiter
  local scheduler ---@type moonflow.Suspender?
  local restricted_awaits = setmetatable({}, { __mode = "k" })

  function mf.scheduler(description, ...)
    native.check_none(...)
    native.allow("a change of scheduler")
    if description == nil then
      scheduler = nil
      native.set_current(nil)
      native.join_event_loop(false)
      return
    end
    local suspender, current = require "moonflow.schedulers"(description, native)
    scheduler = suspender
    native.set_current(current)
    native.join_event_loop(true)
    require "moonflow.compiler.pipeline" -- now, and not in the first request
  end

  ---@param awaiter userdata
  ---@return boolean
  local function admit(awaiter)
    if not native.limits() then
      return true
    end
    local count = 0
    for _ in pairs(restricted_awaits) do
      count = count + 1
    end
    restricted_awaits[awaiter] = count < MOST_RESTRICTED_AWAITS or nil
    return count < MOST_RESTRICTED_AWAITS
  end

  ---@param awaiter userdata
  ---@param suspend fun()
  local function suspend_until_done(awaiter, suspend)
    repeat
      suspend()
    until poll_awaiter(awaiter)
  end

  --- Returns false if the caller cannot be suspended.
  ---@param awaiter userdata
  ---@param suspender moonflow.Suspender
  ---@return boolean
  local function finish(awaiter, suspender)
    if poll_awaiter(awaiter) then
      return true
    end
    return admit(awaiter) and suspender(awaiter, suspend_until_done)
  end

  function Context:await(data, ...)
    native.check_none(...)
    if scheduler then
      local awaiter = native.begin_await(self, data)
      local ok, result = pcall(finish, awaiter, scheduler)
      restricted_awaits[awaiter] = nil
      native.end_await(awaiter)
      if not ok then
        error(result, 0)
      elseif result and data ~= nil then
        return native.get_awaited(data)
      elseif result then
        return
      end
    end
    if data == nil then
      return sync(self)
    end
    return wait(self, data)
  end
end

return await
