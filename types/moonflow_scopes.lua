---@meta _
-- Scopes and launchable graphs.

---@class moonflow.Context
local Context = {}

---@class moonflow.PopOptions
---@field wait? boolean
---@field policy? "rethrow"|"notify"|"abort" What becomes of the first failure.

---@class moonflow.EpilogueOptions: moonflow.PopOptions
---@field graph? moonflow.Graph

--- Opens a scope, for `pop` or `discard` to close.
function Context:push() end

--- Closes the current scope. Popped to the root, it is launched as one cached graph.
---@param options? moonflow.PopOptions
function Context:pop(options) end

--- Closes the current scope and drops its tasks.
function Context:discard() end

--- Calls `body` in a new scope, whose tasks then run as one cached graph, or join the scope around
--- it. If `body` raises, they are dropped.
---@param body fun(): ...
---@return any ...
function Context:scope(body) end

--- The number of tasks in the current scope.
---@return integer
function Context:task_count() end

--- The number of open scopes above the root.
---@return integer
function Context:depth() end

-- The scope tree

---@class moonflow.Scope

--- Where this coroutine's next task goes: its innermost open scope, or else the root.
---@return moonflow.Scope
function Context:head() end

--- Moves this coroutine's head; nil undoes that.
---@param scope moonflow.Scope?
function Context:set_head(scope) end

---@return boolean
function Context:has_head() end

--- The level outside every scope.
---@return moonflow.Scope
function Context:root() end

---@param scope moonflow.Scope
---@return moonflow.Scope?
function Context:parent(scope) end

---@param scope moonflow.Scope
---@return moonflow.Scope[]
function Context:children(scope) end

-- Graphs

---@class moonflow.Launchable
local Launchable = {}

---@param options? { place?: moonflow.Place }
function Launchable:launch(options) end

---@return ffi.cdata* exec The CUgraphExec.
function Launchable:exec() end

---@return ffi.cdata* graph The CUgraph.
function Launchable:graph() end

---@return ffi.cdata* stream On which to launch `exec` or `graph`.
function Launchable:stream() end

--- Graphviz text.
---@return string
function Launchable:dot() end

---@class moonflow.Graph: moonflow.Launchable
local Graph = {}

---@return boolean
function Graph:valid() end

--- Another handle to the same graph.
---@return moonflow.Graph
function Graph:share() end

---@return integer
function Graph:use_count() end

--- Drops this handle's reference.
function Graph:reset() end

--- Writes the graph, its machine code, the data that it reads and `data`, for `ctx:load_graph`.
---@param path string
---@param data? table<string, moonflow.Data>
function Graph:save(path, data) end

--- Reads what `g:save` wrote. The file holds code, so trust it like a shared library.
---@param path string
---@return moonflow.Graph graph
---@return table<string, moonflow.Data> data
function Context:load_graph(path) end

---@class moonflow.LaunchableScope: moonflow.Launchable
local LaunchableScope = {}

function LaunchableScope:release() end

--- Closes a top-level scope into a graph that lives until `pop_epilogue`.
---@return moonflow.Graph
function Context:pop_prologue() end

---@param options? moonflow.EpilogueOptions
function Context:pop_epilogue(options) end

--- Closes a top-level scope into a graph that lives as long as its handles.
---@return moonflow.Graph
function Context:pop_prologue_shared() end

--- Records the tasks of `body` as a graph, and launches nothing.
---@param body fun()
---@return moonflow.Graph
function Context:record(body) end

--- Pushes a scope that becomes a graph at its first launch.
---@return moonflow.LaunchableScope
---@overload fun(self: moonflow.Context, body: fun(scope: moonflow.LaunchableScope): ...): ...
function Context:launchable_scope() end
