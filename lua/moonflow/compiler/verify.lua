-- States what a valid program is. It runs after every stage, so that a fault of the compiler's
-- ends as an error and not as a wrong kernel.

local elements = require "moonflow.compiler.elements"
local ir = require "moonflow.compiler.ir"
local operations = require "moonflow.compiler.operations"

local function expect(holds, value, complaint)
  if not holds then
    error(string.format("%s v%d (%s) %s", value.op, value.id, value.where, complaint), 0)
  end
end

local function check_types(value, lowered)
  local row = operations[value.op]
  expect(not value.type or elements[value.type], value, "has an unknown type")
  expect(not lowered or value.type ~= "weak", value, "has no machine type")
  for _, operand in ipairs(value) do
    expect(operand.type, value, "has an operand with no value")
    expect(not (lowered and row.infix) or operand.type == value[1].type, value, "mixes types")
  end
  local memory = row.access and value.slot or #value > 0 and value.array
  expect(not memory or (value.offset or 0) + elements[value.element].bytes <= memory.layout.size,
    value, "reaches past its element")
  expect(value.op ~= "if" or value[1].type == "bool", value, "needs a boolean")
end

local function check_edges(construct, lowered)
  for _, edge in ipairs(construct.edges) do
    expect(edge == construct or edge.target == construct, edge, "is an edge of another construct")
    expect(#edge == #construct.phis + (edge.op == "for" and 3 or 0), edge, "does not fit its phis")
    for k, phi in ipairs(construct.phis) do
      expect(phi.owner == construct and phi.position == k, phi, "is out of place")
      expect(not lowered or edge[k].type == phi.type, phi, "is given another type")
    end
  end
end

local check_region

-- Adds to `added` what stays visible after the construct.
local function check_construct(value, visible, lowered, added)
  -- These regions run one after another, and each sees the values of those before it.
  local chained = value.exports or value.kind == "shared"
  local inner = value.exports and added or { value, value.counter }
  check_edges(value, lowered)
  for _, phi in ipairs(value.phis) do
    table.insert(value.op == "loop" and inner or added, phi)
    visible[phi] = ir.repeats(value)
  end
  visible[value], visible[value.counter or value] = true, true
  for _, region in ipairs(value.regions) do
    check_region(region, visible, lowered, chained and inner)
  end
  for _, phi in ipairs(value.phis) do
    visible[phi] = true
  end
  for _, gone in ipairs(inner ~= added and inner or {}) do
    visible[gone] = nil
  end
end

-- With `outliving`, the region's values go to that list and stay visible.
function check_region(region, visible, lowered, outliving)
  local added = outliving or {}
  for position, value in ipairs(region) do
    local row = operations[value.op]
    expect(row and #value == (row.arity or #value), value, "is no operation with these operands")
    expect(value.region == region, value, "is in another region")
    for _, operand in ipairs(value) do
      expect(visible[operand], value, "cannot see an operand")
    end
    check_types(value, lowered)
    local ends = value.op == "exit" or value.op == "return"
    expect(value.op ~= "exit" or visible[value.target], value, "is outside its target")
    expect(not ends or position == #region, value, "is not last")
    expect(ends or outliving or position < #region or value.regions, value, "ends a region")
    if value.regions then
      check_construct(value, visible, lowered, added)
    else
      visible[value], added[#added + 1] = true, value
    end
  end
  for _, value in ipairs(outliving and {} or added) do
    visible[value] = nil
  end
end

--- Raises a plain error if the program is not valid.
---@param program mf.compiler.Program
---@param lowered boolean it has been through Narrow
return function(program, lowered)
  local visible = {}
  for _, leaf in ipairs(program.leaves) do
    visible[leaf] = true
  end
  check_region(program.body, visible, lowered)
end
