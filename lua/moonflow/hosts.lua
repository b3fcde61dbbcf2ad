-- Recognises the hosts that schedule Lua themselves, so that a scope stays with the request or
-- fiber that opened it. src/binding/lifetime/coroutine.c acts on what is found here.
local hosts = {}

---@class moonflow.Host
---@field current fun(): integer numbers the request or fiber that runs; no number is used twice
---@field resume function? the host's own, which suspends its caller while the coroutine runs
---@field resumed table<thread, thread>? what each coroutine last gave to `resume`

--- nginx's `resume` leaves no trace of its argument, so a function that notes it is put in its
--- place. That place is inside coroutine.resume, of which modules may hold copies already.
---@param resume function
---@return table<thread, thread>
local function watch_resumes(resume)
  local resumed, running = setmetatable({}, { __mode = "kv" }), coroutine.running
  local function note_and_resume(thread, ...)
    resumed[running() or resumed] = thread
    return resume(thread, ...)
  end
  for index = 1, debug.getinfo(coroutine.resume, "u").nups do
    if select(2, debug.getupvalue(coroutine.resume, index)) == resume then
      debug.setupvalue(coroutine.resume, index, note_and_resume)
    end
  end
  return resumed
end

--- nginx reuses both the thread and the address of a request that has ended, but not its ngx.ctx.
--- Each phase of a request runs by itself, and so gets a number of its own.
---@param ngx table
---@return moonflow.Host
local function nginx(ngx)
  local requests, count = setmetatable({}, { __mode = "k" }), 0
  local function current()
    local request, phase = ngx.ctx, ngx.get_phase()
    local phases = requests[request] or {}
    if not phases[phase] then
      count = count + 1
      requests[request], phases[phase] = phases, count
    end
    return phases[phase]
  end
  local resume = rawget(coroutine, "__resume")
  return { current = current, resume = resume, resumed = watch_resumes(resume) }
end

---@param native table
function hosts.install(_, _, native)
  local loaded = native.loaded
  if loaded.ngx and coroutine and rawget(coroutine, "__resume") then
    native.set_host(nginx(loaded.ngx))
  elseif loaded.tarantool and loaded.fiber then
    native.set_host { current = loaded.fiber.id }
  end
end

return hosts
