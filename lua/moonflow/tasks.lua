-- The builder of library tasks. It only collects; nothing reaches the runtime before `run`.
local tasks = {}

local MOST_ACCESSES = 256

---@param Context table
---@param native table
function tasks.install(_, Context, native)
  local methods, depth = {}, Context.depth
  local Builder = { __index = methods, __metatable = "moonflow.task" }

  local function check_self(self)
    if type(self) ~= "table" or getmetatable(self) ~= Builder.__metatable then
      native.wrong(self, "self", "a task")
    elseif not self.context then
      native.fail("invalid_state", "the task has been run already")
    end
  end

  function methods:add_deps(...)
    check_self(self)
    local added, count, accesses = { ... }, select("#", ...), self.accesses
    if #accesses + count > MOST_ACCESSES then
      native.fail("invalid_value", "a task takes at most " .. MOST_ACCESSES .. " accesses")
    end
    for k = 1, count do
      local kind = native.kind(added[k])
      if kind ~= "data" and kind ~= "access" then
        native.wrong(added[k], "a dependency", "data or an access")
      end
    end
    for k = 1, count do
      accesses[#accesses + 1] = added[k]
    end
    return self
  end

  function methods:named(name, ...)
    check_self(self)
    native.check_none(...)
    native.check_text(name, "the name")
    self.name = name
    return self
  end

  function methods:on(place, ...)
    check_self(self)
    native.check_none(...)
    if native.kind(place) ~= "place" then
      native.wrong(place, "the place", "a place")
    end
    self.place = place
    return self
  end

  function methods:scratch(bytes, ...)
    check_self(self)
    native.check_none(...)
    native.check_count(bytes, "the scratch size")
    -- The body expects the pointer even if a library asks for no workspace.
    self.scratch_bytes = bytes == 0 and 1 or bytes
    return self
  end

  function methods:run(body, ...)
    check_self(self)
    native.check_none(...)
    native.allow("library tasks")
    local context, accesses = self.context, self.accesses
    native.library_task(context, self.name, self.place, self.scratch_bytes, body, unpack(accesses))
    self.context, self.accesses, self.place = nil, nil, nil
  end

  local add_deps = methods.add_deps

  function Context:task(...)
    native.allow("library tasks")
    depth(self) -- refuses anything but a usable context
    local builder = { context = self, accesses = {}, scratch_bytes = 0 }
    return add_deps(setmetatable(builder, Builder), ...)
  end
end

return tasks
