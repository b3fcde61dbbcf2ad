-- The results file: a `# machine` line, a header, then one record a line, separated by tabs.

local results = {}

local COLUMNS = {
  "case", "group", "title", "unit", "label", "figure", "ratio", "target", "verdict", "checked",
  "note",
}
local NUMERIC = { figure = true, ratio = true }

---Three significant digits, with no exponent.
---@param number number
---@return string
function results.short(number)
  local decimals = number >= 99.95 and 0 or number >= 9.995 and 1 or number >= 0.09995 and 2 or 3
  return ("%." .. decimals .. "f"):format(number)
end

---The geometric mean of the ratios of the rows with that label, and their number.
---@param cases bench.Record[][]
---@param label string
---@return number?
---@return integer
function results.mean_ratio(cases, label)
  local sum, count = 0, 0
  for _, records in ipairs(cases) do
    for _, record in ipairs(records) do
      if record.label == label and record.ratio then
        sum, count = sum + math.log(record.ratio), count + 1
      end
    end
  end
  return count > 0 and math.exp(sum / count) or nil, count
end

---@param path string
---@param machine string
---@param cases bench.Record[][]
function results.write(path, machine, cases)
  local file = assert(io.open(path, "w"))
  assert(file:write("# ", machine, "\n", table.concat(COLUMNS, "\t"), "\n"))
  for _, records in ipairs(cases) do
    for _, record in ipairs(records) do
      local cells = {}
      for i, column in ipairs(COLUMNS) do
        local value = record[column] or ""
        cells[i] = type(value) == "number" and ("%.6g"):format(value) or value:gsub("%c", " ")
      end
      assert(file:write(table.concat(cells, "\t"), "\n"))
    end
  end
  assert(file:close())
end

local function parse_record(line)
  local record, index = {}, 0
  for cell in (line .. "\t"):gmatch("(.-)\t") do
    index = index + 1
    local column = COLUMNS[index]
    if column and cell ~= "" then
      record[column] = NUMERIC[column] and tonumber(cell) or cell
    end
  end
  return index == #COLUMNS and record or nil
end

---@param path string
---@return string machine
---@return bench.Record[][] cases
function results.read(path)
  local next_line = io.lines(path)
  local machine = (next_line() or ""):match("^# (.*)")
  if not machine or next_line() ~= table.concat(COLUMNS, "\t") then
    error(path .. " is not a results file", 0)
  end
  local cases = {}
  for line in next_line do
    local record = parse_record(line) or error(path .. " has a malformed line: " .. line, 0)
    if #cases == 0 or cases[#cases][1].case ~= record.case then
      cases[#cases + 1] = {}
    end
    table.insert(cases[#cases], record)
  end
  return machine, cases
end

return results
