-- What each stage has made, as text for mf.explain.

local literal = require "moonflow.compiler.literal"
local refuse = require "moonflow.compiler.refuse"
local structure = require "moonflow.compiler.read.structure"

local format, concat = string.format, table.concat

local show = {}

local function list(items, name)
  local names = {}
  for k, item in ipairs(items) do
    names[k] = name(item)
  end
  return concat(names, ", ")
end

local function register(operand)
  return type(operand) == "number" and "r" .. operand
    or refuse.printable(tostring(operand.cdata and "cdata" or operand.constant))
end

local function statements(body, indent, lines, labels)
  for _, statement in ipairs(body) do
    local label, inner = statement.label, statement.test
    if label and not labels[label] then
      labels[#labels + 1], labels[label] = label, "L" .. #labels + 1
    end
    inner = type(inner) == "table" and inner or statement
    local detail = labels[label] or inner.operator or inner.test or inner.key or inner.index
    lines[#lines + 1] = statement.op ~= "nothing" and format("%s%s%s%s %s", indent,
      statement.writes and statement.writes[1] and list(statement.writes, register) .. " = " or "",
      statement.op, detail and " " .. register { constant = detail } or "",
      list(inner.reads or {}, register)) or nil
    statements(statement.body or {}, indent .. "  ", lines, labels)
    for _, arm in ipairs(statement.taken and { "taken", "skipped" } or {}) do
      lines[#lines + 1] = indent .. tostring((arm == "taken") == inner.jump_if) .. ":"
      statements(statement[arm], indent .. "  ", lines, labels)
    end
  end
  return lines
end

--- The statements of the kernel's own function.
---@param prototype mf.compiler.Prototype
---@return string
function show.code(prototype)
  return concat(statements(structure(prototype).body, "", {}, {}), "\n") .. "\n"
end

local function name(value)
  if value.op == "constant" or value.op == "wide_constant" then
    return literal(value)
  elseif value.op == "capture" then
    return value.slot.name
  elseif value.op == "extent" then
    return format("%s.shape[%d]", value.slot.name, value.dimension)
  end
  return value.op == "index" and "index" .. value.dimension - 1 or "v" .. value.id
end

local function typed(value)
  return format("%s: %s", name(value), value.type)
end

local function instructions(region, indent, lines)
  for _, value in ipairs(region) do
    local results = value.regions and { unpack(value.phis) } or { value.type and value or nil }
    results[#results + 1] = value.counter
    local words = { #results > 0 and list(results, typed) .. " =" or nil }
    words[#words + 1] = value.variant
    words[#words + 1] = value.op == "for" and value.kind or nil
    words[#words + 1] = value.unordered and "unordered" or nil
    words[#words + 1] = value.op
    words[#words + 1] = value.regions and "L" .. value.id or value.target and "L" .. value.target.id
      or value.slot and value.slot.name or value.array and value.array.name
    words[#words + 1] = value.offset and "+" .. value.offset
    words[#words + 1] = #value > 0 and "(" .. list(value, name) .. ")" or nil
    lines[#lines + 1] = indent .. concat(words, " ")
    for k, inner in ipairs(value.regions or {}) do
      lines[#lines + 1] = k > 1 and indent .. (value.op == "if" and "else" or "then") or nil
      instructions(inner, indent .. "  ", lines)
    end
  end
  return lines
end

---@param program mf.compiler.Program
---@return string
function show.program(program)
  return concat(instructions(program.body, "", {}), "\n") .. "\n"
end

return show
