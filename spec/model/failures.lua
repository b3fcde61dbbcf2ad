-- The kit's part for failing tasks. A case has one failing task, and ends once that is raised. Who
-- was told goes into the log like any value.
local kernels = require "spec.model.kernels"

local UNDEFINED = 0 / 0
local FAR = 1000 -- an index outside any view

--- Gives 1 if the call raises the planned failure, else 0.
local function raises(...)
  local ok, failure = pcall(...)
  if ok or failure:find("is read before any write to it") then
    return 0
  end
  assert(failure:find("as planned") or failure:find("index " .. FAR .. " is outside"), failure)
  return 1
end

local function in_coroutine(body)
  return coroutine.wrap(body)()
end

return function(kit, ctx, is_model)
  local far -- data that holds FAR, and that no task writes

  function kit.bad_index(y)
    if is_model then
      return ctx:fail(y)
    end
    ctx:parallel_for(1, kernels.lua.scatter, y, far)
  end

  function kit.bad_host_task(y)
    if is_model then
      return ctx:fail(y)
    end
    ctx:host_launch(function() error("as planned") end, y:rw())
  end

  --- Runs `guilty`, which has the failing task, and then `innocent`, in two coroutines.
  function kit.case(label, guilty, innocent)
    far = far or ctx:from("i32", { FAR, FAR })
    local submitter = coroutine.wrap(function()
      guilty()
      coroutine.yield()
      return raises(far.get, far)
    end)
    submitter()
    in_coroutine(innocent)
    local told = in_coroutine(function() return raises(far.get, far) end)
    kit.see(label, told) -- a bystander never is
    local case = {}

    --- A third coroutine is told if what it reads is spoiled. It may be if that is only suspect.
    function case.read(view)
      local raised = in_coroutine(function() return raises(view.get, view) end)
      kit.see(label, is_model and raised == 0 and UNDEFINED or raised)
      told = told + raised
    end

    --- Once the task that wrote `y` is over, any wait of its submitter's is told.
    function case.resume(y)
      repeat
        ctx:flush()
      until y:ready()
      local raised = submitter()
      kit.see(label, raised)
      told = told + raised
    end

    --- In the end somebody has been told; if the task ran `once`, only one.
    function case.close(once)
      repeat
        local raised = raises(ctx.sync, ctx)
        told = told + raised
      until raised == 0
      kit.see(label, once and told or math.min(told, 1))
    end

    return case
  end
end
