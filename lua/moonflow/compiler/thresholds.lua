-- In `i < n - 1`, with a captured `n` that may be any double, rounds the right side instead of
-- converting the left. The rounding moves to the start of the kernel, from where the host's
-- compiler takes it out of the index loop, and a stencil with boundary tests is then vectorised.

local ARITHMETIC = { add = true, sub = true, mul = true, div = true, neg = true }

-- How to round the double, when it is the left operand and when it is the right one.
local ROUNDINGS = {
  lt = { "last_above", "last_below" },
  le = { "last_down", "last_up" },
  eq = { "exactly", "exactly" },
}

-- Repeats a value in the current block. `copies` has those made so far.
local function copy(graph, value, copies)
  if value.block and not copies[value] then
    local twin = { op = value.op, type = value.type }
    for k, operand in ipairs(value) do
      twin[k] = copy(graph, operand, copies)
    end
    copies[value] = graph:add(twin)
  end
  return copies[value] or value
end

local function find_comparisons(graph)
  local fixed, found = {}, {}
  graph:each(function(value)
    if value.type == "weak" and (not value.block or ARITHMETIC[value.op]) then
      fixed[value] = not value.block or fixed[value[1]] and fixed[value[#value]]
    elseif ROUNDINGS[value.op] and value.operand_type == "f64" then
      local side = value[1].integer and 2 or 1
      if value[3 - side].integer and not value[side].integer and fixed[value[side]] then
        found[#found + 1] = { comparison = value, side = side }
      end
    end
  end)
  return found
end

---@param graph mf.compiler.Graph
---@param intervals mf.compiler.Intervals
return function(graph, intervals)
  local found, entry, copies = find_comparisons(graph), graph.blocks[1], {}
  local later = entry.values
  graph.current, entry.values = entry, {}
  for _, case in ipairs(found) do
    local comparison = case.comparison
    comparison[case.side] = graph:add {
      op = "threshold",
      rounding = ROUNDINGS[comparison.op][case.side],
      integer = true,
      interval = intervals.whole,
      copy(graph, comparison[case.side], copies),
    }
    comparison.op = comparison.op == "lt" and "le" or comparison.op
  end
  for _, value in ipairs(later) do
    table.insert(entry.values, value)
  end
end
