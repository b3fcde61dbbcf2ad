-- ctx:profile, and the table that its result prints as.
local profile = {}

local TIMES = { { 1, "s" }, { 1e-3, "ms" }, { 1e-6, "us" } }
local SIZES = { { 1e12, "TB" }, { 1e9, "GB" }, { 1e6, "MB" }, { 1e3, "kB" }, { 1, "B" } }

-- The last two columns are text, and the others numbers.
local HEADINGS = { "time", "share", "calls", "each", "bytes", "rate", "kernel", "mapping" }

---@param amount number
---@param units { [1]: number, [2]: string }[] largest first
---@return string
local function with_unit(amount, units)
  local k = 1
  while amount < units[k][1] and k < #units do
    k = k + 1
  end
  return string.format("%.1f %s", amount / units[k][1], units[k][2])
end

---@param row moonflow.ProfileRow
---@param total number
---@return string[]
local function cells_of(row, total)
  local named = not string.find(row.name, string.match(row.where, "[^,]*"), 1, true)
  return {
    with_unit(row.seconds, TIMES),
    string.format("%.0f%%", total > 0 and 100 * row.seconds / total or 0),
    string.format("%.0f", row.calls),
    with_unit(row.seconds / row.calls, TIMES),
    with_unit(row.bytes, SIZES),
    row.seconds > 0 and with_unit(row.bytes / row.seconds, SIZES) .. "/s" or "-",
    named and row.name .. " (" .. row.where .. ")" or row.name,
    row.mapping,
  }
end

---@param result moonflow.Profile
---@return string
local function show(result)
  local grid, widths, lines = { HEADINGS }, {}, {}
  for k, row in ipairs(result) do
    grid[k + 1] = cells_of(row, result.seconds)
  end
  for _, cells in ipairs(grid) do
    for k, cell in ipairs(cells) do
      widths[k] = math.max(widths[k] or 0, #cell)
    end
  end
  for number, cells in ipairs(grid) do
    local padded = {}
    for k, cell in ipairs(cells) do
      local padding = string.rep(" ", widths[k] - #cell)
      padded[k] = k < #cells - 1 and padding .. cell or cell .. padding
    end
    lines[#lines + 1] = string.gsub(table.concat(padded, "  "), " +$", "")
    for _, hint in ipairs(number > 1 and result[number - 1].hints or {}) do
      lines[#lines + 1] = string.rep(" ", widths[1] + 2) .. "hint: " .. hint
    end
  end
  lines[#lines + 1] = with_unit(result.seconds, TIMES) .. " in all"
  return table.concat(lines, "\n")
end

---@param text any
---@return string[]
local function lines_of(text)
  local lines = {}
  for line in string.gmatch(text, "[^\n]+") do
    lines[#lines + 1] = line
  end
  return lines
end

---@param rows table as the binding gives them
---@return moonflow.Profile
local function complete(rows)
  rows.seconds = 0
  for _, row in ipairs(rows) do
    row.hints, rows.seconds = lines_of(row.hints), rows.seconds + row.seconds
  end
  return setmetatable(rows, { __tostring = show })
end

---@param Context table
---@param native table
function profile.install(_, Context, native)
  function Context:profile(body, ...)
    native.check_none(...)
    native.check_callable(body, "the body")
    local handle = native.begin_profile(self)
    local ok, result = pcall(body)
    if ok then
      ok, result = pcall(native.end_profile, self, handle)
    end
    native.release_profile(handle)
    if not ok then
      error(result, 0)
    end
    return complete(result)
  end
end

return profile
