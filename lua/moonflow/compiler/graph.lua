-- A kernel as a graph of blocks in static single assignment form. Numbers and booleans are values
-- of the graph; data, tables and functions exist only while it is built.
--
-- A branch leads to two blocks of its own, so a block with phis is entered only by jumps. `blocks`
-- lists a block after its dominators and after all its predecessors but a loop's back edges.

local refuse = require "moonflow.compiler.refuse"

---@class mf.compiler.Value
---@field kind string number, boolean, nil, data, token, shape, table, function, builtin or mixed
---@field op? string what computes a number or boolean, from the operands in the list part
---@field id? integer
---@field block? mf.compiler.Block none for a leaf, which is known when the kernel starts
---@field where? string
---@field name? string what the script calls it
---@field type? string set by the types stage
---@field integer? boolean set by the integers stage, with `interval`
---@field [integer] mf.compiler.Value
---@field [string] any

---@class mf.compiler.Fact
---@field condition mf.compiler.Value
---@field holds boolean
---@field outer? mf.compiler.Fact

---@class mf.compiler.Block
---@field id integer
---@field phis mf.compiler.Value[] each has one operand per predecessor
---@field values mf.compiler.Value[]
---@field predecessors mf.compiler.Block[]
---@field dominator? mf.compiler.Block
---@field depth integer in the tree of dominators
---@field facts? mf.compiler.Fact the outcomes of the branches that lead here
---@field jump? mf.compiler.Block
---@field condition? mf.compiler.Value with `yes` and `no`
---@field [string] any

---@class mf.compiler.Graph
---@field blocks mf.compiler.Block[]
---@field leaves mf.compiler.Value[]
---@field current mf.compiler.Block where values are added
---@field exit? mf.compiler.Block what every return leads to; none if the kernel never ends
---@field where string the line being translated
---@field count integer
local Graph = {}
Graph.__index = Graph

local MAX_SIZE = 20000

Graph.NIL = { kind = "nil" }

---@param where string
---@return mf.compiler.Graph
function Graph.new(where)
  local graph = setmetatable({ blocks = {}, leaves = {}, count = 0, where = where }, Graph)
  graph.current = graph:block()
  return graph
end

--- Counts a unit of work, which is how compile time stays bounded.
---@return integer id
function Graph:spend()
  self.count = self.count + 1
  if self.count > MAX_SIZE then
    refuse.at(self.where, "the kernel is too large: over %d operations, counting every call's",
      MAX_SIZE)
  end
  return self.count
end

---@param dominator? mf.compiler.Block
---@return mf.compiler.Block
function Graph:block(dominator)
  return {
    id = self:spend(),
    phis = {},
    values = {},
    predecessors = {},
    dominator = dominator,
    depth = dominator and dominator.depth + 1 or 0,
    facts = dominator and dominator.facts,
  }
end

function Graph:adopt(value, list, block)
  value.kind = value.kind or "number"
  value.id = self:spend()
  value.where = self.where
  value.block = block
  list[#list + 1] = value
  return value
end

---@param value table
---@return mf.compiler.Value
function Graph:leaf(value)
  return self:adopt(value, self.leaves)
end

---@param value table
---@return mf.compiler.Value
function Graph:add(value)
  return self:adopt(value, self.current.values, self.current)
end

--- A phi of the current block.
---@param value table
---@return mf.compiler.Value
function Graph:phi(value)
  value.op = "phi"
  return self:adopt(value, self.current.phis, self.current)
end

---@param constant number|boolean
---@return mf.compiler.Value
function Graph:constant(constant)
  return self:leaf { op = "constant", kind = type(constant), constant = constant }
end

--- Ends `block` with a jump.
---@param block mf.compiler.Block
---@param target mf.compiler.Block
function Graph:jump(block, target)
  block.jump = target
  table.insert(target.predecessors, block)
  table.insert(self.blocks, block)
end

--- Ends the current block with a branch.
---@param condition mf.compiler.Value
---@return mf.compiler.Block yes, mf.compiler.Block no
function Graph:branch(condition)
  local block = self.current
  block.condition = condition
  table.insert(self.blocks, block)
  for _, arm in ipairs { "yes", "no" } do
    block[arm] = self:block(block)
    block[arm].predecessors[1] = block
    block[arm].facts = { condition = condition, holds = arm == "yes", outer = block.facts }
  end
  return block.yes, block.no
end

local function common_dominator(a, b)
  while a ~= b do
    if a.depth < b.depth then
      a, b = b, a
    end
    a = a.dominator
  end
  return a
end

--- Ends `blocks` with jumps to a new block, which becomes the current one.
---@param blocks mf.compiler.Block[]
function Graph:join(blocks)
  local dominator = blocks[1]
  for _, block in ipairs(blocks) do
    dominator = common_dominator(dominator, block)
  end
  self.current = self:block(dominator)
  for _, block in ipairs(blocks) do
    self:jump(block, self.current)
  end
end

--- The blocks that run on every path to `block`, itself included, as a set.
---@param block? mf.compiler.Block
---@param top? mf.compiler.Block where to stop, left out
---@return table<mf.compiler.Block, boolean>
function Graph.dominators(block, top)
  local set = {}
  while block and block ~= top do
    set[block] = true
    block = block.dominator
  end
  return set
end

--- Calls `visit` on every value, operands first except around a loop.
---@param visit fun(value: mf.compiler.Value)
function Graph:each(visit)
  for _, leaf in ipairs(self.leaves) do
    visit(leaf)
  end
  for _, block in ipairs(self.blocks) do
    for _, phi in ipairs(block.phis) do
      visit(phi)
    end
    for _, value in ipairs(block.values) do
      visit(value)
    end
  end
end

return Graph
