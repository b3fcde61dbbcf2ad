-- The calls that run a body inside a scope or a section. They call it from Lua, so that it can
-- yield, and they close what they opened however it ends.
local scopes = {}

---@param Context table
---@param native table
local function install_launchable_scope(Context, native)
  ---@class moonflow.LaunchableScopeState
  ---@field context moonflow.Context? nil once it is released
  ---@field frame number
  ---@field recorded moonflow.Graph?
  local Launchable = { __metatable = "moonflow.launchable_scope" }
  local methods = {}
  Launchable.__index = methods

  ---@param self any
  local function check_self(self)
    if type(self) ~= "table" or getmetatable(self) ~= Launchable.__metatable then
      native.wrong(self, "self", "a launchable scope")
    end
  end

  for _, name in ipairs { "launch", "exec", "graph", "stream", "dot" } do
    methods[name] = function(self, ...)
      check_self(self)
      if not self.context then
        native.fail("invalid_state", "the launchable scope has been released")
      end
      self.recorded = self.recorded or native.close_graph(self.context, self.frame)
      return self.recorded[name](self.recorded, ...)
    end
  end

  local function release(self, ...)
    check_self(self)
    native.check_none(...)
    if self.recorded then
      self.recorded:reset()
    else
      native.abandon(self.context, self.frame)
    end
    self.context, self.recorded = nil, nil
  end
  methods.release = release

  local function finish(scope, ok, ...)
    release(scope)
    if not ok then
      error((...), 0)
    end
    return ...
  end

  function Context:launchable_scope(body, ...)
    native.check_none(...)
    if body ~= nil then
      native.check_callable(body, "the body")
    end
    local scope = setmetatable({ context = self, frame = 0 }, Launchable)
    scope.frame = native.open_graph(self, body ~= nil)
    if body == nil then
      return scope
    end
    return finish(scope, pcall(body, scope))
  end
end

---@param Context table
---@param native table
function scopes.install(_, Context, native)
  local open, close, abandon = native.open, native.close, native.abandon

  local function finish_scope(context, frame, ok, ...)
    if not ok then
      abandon(context, frame)
      error((...), 0)
    end
    close(context, frame)
    return ...
  end

  function Context:scope(body, extra)
    if extra ~= nil then
      native.check_none(extra)
    end
    return finish_scope(self, open(self, body), pcall(body))
  end

  function Context:record(body, ...)
    native.check_none(...)
    native.check_callable(body, "the body")
    local frame = native.open_graph(self, true)
    local ok, result = pcall(body)
    if ok then
      ok, result = pcall(native.close_graph, self, frame)
    end
    if not ok then
      abandon(self, frame)
      error(result, 0)
    end
    return result
  end

  local function finish_section(context, section, ok, ...)
    native.end_section(context, section)
    if not ok then
      error((...), 0)
    end
    return ...
  end

  function Context:section(name, body, ...)
    native.check_none(...)
    native.check_callable(body, "the body")
    return finish_section(self, native.begin_section(self, name), pcall(body))
  end

  install_launchable_scope(Context, native)
end

return scopes
