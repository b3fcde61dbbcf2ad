-- Reads the Graphviz text that Moonflow writes.
local dot = {}

local function label_of(line)
  local text = line:match('label="(.*)'):gsub("\\(.)", function(escaped)
    return escaped == "n" and "\n" or escaped == '"' and "\0" or escaped
  end)
  return (text:match('^[^"]*'):gsub("%z", '"'):gsub("&amp;", "&"))
end

--- Gives `nodes`, each with a `label`, the `clusters` around it (their labels, joined by "/") and
--- its `successors`; `edges`, each with `from`, `to` and `dashed`; and the labels of `clusters`.
function dot.parse(text)
  local picture, by_name, open = { nodes = {}, edges = {}, clusters = {} }, {}, {}
  for line in text:gmatch("[^\n]+") do
    local name, target = line:match("^(n%d+) "), line:match("^n%d+ %-> (n%d+)")
    if target then
      local edge = { from = by_name[name], to = by_name[target], dashed = line:find("dashed") }
      table.insert(picture.edges, edge)
      table.insert(edge.from.successors, edge.to)
    elseif name then
      local clusters = table.concat(open, "/")
      by_name[name] = { label = label_of(line), clusters = clusters, successors = {} }
      table.insert(picture.nodes, by_name[name])
    elseif line:find("^label=") then
      table.insert(open, label_of(line))
      table.insert(picture.clusters, open[#open])
    elseif line == "}" then
      table.remove(open)
    end
  end
  return picture
end

--- The nodes whose labels hold `text`.
function dot.find(picture, text)
  local found = {}
  for _, node in ipairs(picture.nodes) do
    found[#found + 1] = node.label:find(text, 1, true) and node or nil
  end
  return found
end

--- Whether a path of one edge or more leads from one node to the other.
function dot.reaches(from, to, seen)
  seen = seen or {}
  for _, successor in ipairs(from.successors) do
    if not seen[successor] then
      seen[successor] = true
      if successor == to or dot.reaches(successor, to, seen) then
        return true
      end
    end
  end
  return false
end

return dot
