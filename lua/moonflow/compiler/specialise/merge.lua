-- What the script's variables hold where paths meet. Numbers and booleans that differ become phis.
-- A row, a closure or a list of results is merged part by part. Anything else that differs becomes
-- a value of the kind "mixed", which is an error only if it is used.

local ir = require "moonflow.compiler.ir"
local refuse = require "moonflow.compiler.refuse"

local merge = {}

merge.NIL = { kind = "nil" }

local function is_logical(value)
  return value.kind == "boolean" or value.kind == "nil"
end

--- The kind of a phi that could hold `value`, if there is one.
---@param value mf.compiler.Value
---@return string?
function merge.phi_kind(value)
  return is_logical(value) and "boolean" or value.kind == "number" and "number" or nil
end

--- Gives a phi its operand on one edge. It takes nil for false, and remembers that it did.
---@param program mf.compiler.Program
---@param phi mf.compiler.Value
---@param edge mf.compiler.Value
---@param value mf.compiler.Value
function merge.feed(program, phi, edge, value)
  phi.may_be_nil = phi.may_be_nil or value.may_be_nil or value.kind == "nil"
  edge[phi.position] = value.kind == "nil" and program:constant(false) or value
end

local function are_alike(a, b)
  if merge.phi_kind(a) or a.kind ~= b.kind then
    return merge.phi_kind(a) and merge.phi_kind(a) == merge.phi_kind(b)
  end
  return a == b or a.kind == "list" or a.origin and a.origin == b.origin and #a == #b
end

local function mixed(a, b)
  local earlier = a.kind == "mixed" and a or b.kind == "mixed" and b
  return earlier or { kind = "mixed",
    name = string.format("%s or %s, depending on the path", refuse.describe(a), refuse.describe(b)) }
end

local function merge_parts(program, construct, values, same)
  local count, merged = 0, {}
  for _, value in ipairs(values) do
    count = math.max(count, #value)
  end
  for key, field in pairs(values[1]) do
    merged[key] = field
  end
  for position = 1, count do
    local parts = {}
    for k, value in ipairs(values) do
      parts[k] = value[position] or merge.NIL
    end
    merged[position] = merge.values(program, construct, parts)
    same = same and merged[position] == parts[1]
  end
  return same and values[1] or merged
end

--- The one value that stands for `values` after a construct, one for each of its edges.
---@param program mf.compiler.Program
---@param construct mf.compiler.Value
---@param values mf.compiler.Value[]
---@return mf.compiler.Value
function merge.values(program, construct, values)
  local first, same = values[1], true
  for _, value in ipairs(values) do
    if not are_alike(first, value) then
      return mixed(first, value)
    end
    same = same and (value == first or value.kind == "nil" and first.kind == "nil")
  end
  local kind = merge.phi_kind(first)
  if not kind then
    return merge_parts(program, construct, values, same)
  elseif same and ir.is_visible(first) then
    return first
  end
  local phi = program:phi(construct, { kind = kind })
  for k, value in ipairs(values) do
    merge.feed(program, phi, construct.edges[k], value)
  end
  return phi
end

return merge
