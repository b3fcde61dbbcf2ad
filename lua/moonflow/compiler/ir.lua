-- The compiler's form of a kernel: typed values, each assigned once, in nested regions.
--
-- A region is a list of instructions. An instruction is also the value that it computes, and has
-- its operands in its list part. A leaf, such as a constant or a captured number, is in no region.
-- Four instructions, the constructs, hold regions:
--
--   if      two, chosen by its operand
--   block   one, run once
--   loop    one, run until an exit leaves it
--   for     one, run for each value of its `counter`. Its last operands are the start, the limit
--           and the step
--
-- A construct has `phis`, the values that depend on the way taken, and `edges`, the instructions
-- whose operand k gives phi k its value. An `exit` is an edge of its `target`: it goes on after an
-- `if` or a `block`, and starts the next iteration of a `loop` or a `for`. These two are their own
-- first edge. A `for` ends with its phis as they then are.
--
-- A value is visible to the end of its region. Every region ends in an `exit`, a `return`, or a
-- construct that never ends. operations.lua lists all instructions.

local refuse = require "moonflow.compiler.refuse"

---@class mf.compiler.Value
---@field op string a row of operations.lua
---@field id integer
---@field kind? string number or boolean; for other kinds, see specialise/values.lua
---@field type? string a row of elements.lua, "bool" or, before Narrow, "weak"
---@field where string the script's line
---@field region? mf.compiler.Region
---@field regions? mf.compiler.Region[]
---@field phis? mf.compiler.Value[] each has its `owner`, and its `position` here
---@field edges? mf.compiler.Value[]
---@field slot? mf.compiler.Slot the data or the number that it takes from the script
---@field [integer] mf.compiler.Value
---@field [string] any

---@class mf.compiler.Region
---@field closed? boolean it is complete, so what is added now cannot see its values
---@field [integer] mf.compiler.Value

---@class mf.compiler.Program
---@field body mf.compiler.Region
---@field leaves mf.compiler.Value[]
---@field region mf.compiler.Region where instructions are added
---@field where string the line that they get
---@field count integer
---@field limit number on `count`, which bounds the time of a compile
---@field [string] any
local Program = {}
Program.__index = Program

local ir = {}

---@param where string
---@param limit number
---@return mf.compiler.Program
function ir.new(where, limit)
  local body = {}
  local program = { body = body, region = body, leaves = {}, count = 0, where = where }
  program.limit = limit
  return setmetatable(program, Program)
end

--- Counts a unit of work.
---@return integer id
function Program:spend()
  self.count = self.count + 1
  if self.count > self.limit then
    refuse.at(self.where, "the kernel is too large: compiling it takes over %d steps",
      self.limit)
  end
  return self.count
end

--- Adds to the `warnings` that the script gets with its kernel.
---@param where string
---@param format string
function Program:warn(where, format, ...)
  table.insert(self.warnings, { where = where, text = string.format(format, ...) })
end

--- Gives a value its number and its line, and puts it nowhere.
---@param value table
---@return mf.compiler.Value
function Program:name(value)
  value.id, value.where = self:spend(), self.where
  return value
end

---@param value table
---@return mf.compiler.Value
function Program:leaf(value)
  self.leaves[#self.leaves + 1] = self:name(value)
  return value
end

---@param value table
---@param region? mf.compiler.Region the current one by default
---@return mf.compiler.Value
function Program:add(value, region)
  return ir.append(region or self.region, self:name(value))
end

---@param constant number|boolean
---@param type_name? string
---@return mf.compiler.Value
function Program:constant(constant, type_name)
  type_name = type(constant) == "boolean" and "bool" or type_name or "weak"
  return self:leaf { op = "constant", kind = type(constant), constant = constant, type = type_name }
end

--- A constant in the type that indices and sizes have before Narrow.
---@param constant number
---@return mf.compiler.Value
function Program:integer(constant)
  return self:constant(constant, self.integer_type)
end

--- The leaf of the kernel's index along a dimension, if it has one.
---@param dimension integer from 1
---@return mf.compiler.Value?
function Program:index(dimension)
  for _, leaf in ipairs(self.leaves) do
    if leaf.op == "index" and leaf.dimension == dimension then
      return leaf
    end
  end
end

--- Adds a construct, without its regions.
---@param value table
---@return mf.compiler.Value
function Program:construct(value)
  value.regions, value.phis = {}, {}
  value.edges = { ir.repeats(value) and value or nil }
  return self:add(value)
end

--- Adds a region to a construct, with the instructions that `fill` adds.
---@param construct mf.compiler.Value
---@param fill fun(region: mf.compiler.Region)
function Program:nest(construct, fill)
  local outer, region = self.region, {}
  table.insert(construct.regions, region)
  self.region = region
  fill(region)
  region.closed = true
  self.region = outer
end

--- Adds a phi, whose operands the caller then gives to the edges.
---@param construct mf.compiler.Value
---@param phi table
---@return mf.compiler.Value
function Program:phi(construct, phi)
  phi.op, phi.owner, phi.position = "phi", construct, #construct.phis + 1
  construct.phis[phi.position] = self:name(phi)
  return phi
end

--- Puts an instruction at the end of a region.
---@param region mf.compiler.Region
---@param value mf.compiler.Value
---@return mf.compiler.Value
function ir.append(region, value)
  region[#region + 1] = value
  value.region = region
  return value
end

--- Makes an `exit` an edge of a construct.
---@param exit mf.compiler.Value
---@param target mf.compiler.Value
function ir.link(exit, target)
  exit.target = target
  table.insert(target.edges, exit)
end

---@param value mf.compiler.Value
---@return boolean
function ir.repeats(value)
  return value.op == "loop" or value.op == "for"
end

--- The start, the limit and the step of a `for`.
---@param loop mf.compiler.Value
---@return mf.compiler.Value, mf.compiler.Value, mf.compiler.Value
function ir.bounds(loop)
  return loop[#loop - 2], loop[#loop - 1], loop[#loop]
end

--- Whether an instruction added now could use `value`.
---@param value mf.compiler.Value
---@return boolean
function ir.is_visible(value)
  local owner = value.owner
  if owner and (value.op == "counter" or owner.op == "loop") then
    return not (owner.regions[1] and owner.regions[1].closed)
  end
  local region = (owner or value).region
  return not (region and region.closed)
end

--- What a value is computed from: for a phi, its operands on all edges.
---@param value mf.compiler.Value
---@return mf.compiler.Value[]
function ir.sources(value)
  if value.op == "counter" then
    return { ir.bounds(value.owner) }
  elseif value.op ~= "phi" then
    return value
  end
  local list = {}
  for k, edge in ipairs(value.owner.edges) do
    list[k] = edge[value.position]
  end
  return list
end

local NONE = {}

--- Calls `visit` on the instructions of a list and on all values inside them. Operands come
--- first, except along the edges that repeat a loop.
---@param list mf.compiler.Value[]
---@param visit fun(value: mf.compiler.Value)
function ir.each(list, visit)
  for _, value in ipairs(list) do
    visit(value)
    if value.regions then
      local repeats = ir.repeats(value)
      ir.each(value.counter and { value.counter } or NONE, visit)
      ir.each(repeats and value.phis or NONE, visit)
      for _, region in ipairs(value.regions) do
        ir.each(region, visit)
      end
      ir.each(not repeats and value.phis or NONE, visit)
    end
  end
end

--- Likewise on a whole program, leaves first.
---@param visit fun(value: mf.compiler.Value)
function Program:each(visit)
  ir.each(self.leaves, visit)
  ir.each(self.body, visit)
end

--- Whether `test` holds for an instruction or for any value inside it.
---@param value mf.compiler.Value
---@param test fun(value: mf.compiler.Value): any
---@return boolean
function ir.holds_any(value, test)
  local found = false
  ir.each({ value }, function(inner)
    found = found or test(inner) and true or false
  end)
  return found
end

--- Whether some way out of a construct skips the instruction after it.
---@param construct mf.compiler.Value
---@return boolean
function ir.escapes(construct)
  local inside = {}
  return ir.holds_any(construct, function(value)
    inside[value] = true
    return value.op == "return" or value.op == "exit" and not inside[value.target]
  end)
end

--- Calls `visit` on the instructions that run whenever their region does, a `for`'s body left out.
---@param region mf.compiler.Region
---@param visit fun(value: mf.compiler.Value)
function ir.each_certain(region, visit)
  for _, value in ipairs(region) do
    visit(value)
    if value.op == "block" or value.op == "loop" then
      ir.each_certain(value.regions[1], visit)
    end
    if value.regions and ir.escapes(value) then
      return
    end
  end
end

--- Whether `test` holds for a value or for any that it is computed from. The conditions that
--- choose a phi's operand count too. `known` remembers the answers.
---@param value mf.compiler.Value
---@param test fun(value: mf.compiler.Value): any
---@param known table<mf.compiler.Value, boolean>
---@return boolean
function ir.depends(value, test, known)
  local pending, seen = { value }, { [value] = true }
  local function add(source)
    pending[#pending + 1] = not seen[source] and known[source] ~= false and source or nil
    seen[source] = true
  end
  while #pending > 0 do
    local next_value = table.remove(pending)
    if known[next_value] or test(next_value) then
      known[value] = true
      return true
    end
    for _, source in ipairs(ir.sources(next_value)) do
      add(source)
    end
    ir.each({ next_value.op == "phi" and next_value.owner or nil }, function(inner)
      add(inner.op == "if" and inner[1] or inner.counter or next_value)
    end)
  end
  for source in pairs(seen) do
    known[source] = known[source] or false
  end
  return false
end

return ir
