-- The Markdown tables of docs/speed.md. A missed target is in bold; a row with no sound figure says
-- why.

local short = require("bench.driver.results").short

local PEERS = { "hand-written", "hand-fused", "CUDASTF", "CuPy", "PyTorch" }

local function find(records, label)
  for i = 2, #records do
    if records[i].label == label then
      return records[i]
    end
  end
end

local function remark(record)
  if record.verdict == "failed" or record.verdict == "skipped" then
    return " (incomplete)"
  end
  return record.note and (" (%s)"):format(record.note:match("^[^:]*")) or ""
end

local function figure(record)
  return record.figure and short(record.figure) .. remark(record) or record.verdict
end

local function ratio(record)
  if not (record and record.ratio) then
    return record and not record.figure and record.verdict or "-"
  end
  return short(record.ratio) .. " x"
end

local function target(record)
  if record.verdict == "missed" then
    return ("**%s, missed**"):format(record.target)
  end
  return record.verdict == "met" and record.target .. ", met" or record.target or "-"
end

local function unit(records)
  return (records[1].unit:gsub("^us", "µs"))
end

local function against_baseline(records)
  local plain, passes = find(records, "optimize = false"), find(records, "Moonflow")
  local label = records[1].label
  return {
    records[1].title, unit(records),
    figure(records[1]) .. (label == "hand-written" and "" or (" (%s)"):format(label)),
    ratio(plain), target(plain), figure(passes), ratio(passes), target(passes),
  }
end

local function against_peers(records)
  local cells, any = { records[1].title, ratio(find(records, "Moonflow")) }, false
  for _, label in ipairs(PEERS) do
    local record = find(records, label)
    any = any or record ~= nil
    cells[#cells + 1] = label == records[1].label and "1 x" or ratio(record)
  end
  return any and cells or nil
end

local function pair(records)
  local function labelled(record)
    return ("%s: %s"):format(record.label, figure(record))
  end
  return {
    records[1].title, unit(records), labelled(records[1]), labelled(records[2]), ratio(records[2]),
    target(records[2]),
  }
end

local PAIR = { "Case", "Unit", "Baseline", "Compared", "Ratio", "Target" }

local SECTIONS = {
  {
    "Beside hand-written CUDA", { launches = true, arrays = true }, against_baseline,
    { "Case", "Unit", "Baseline", "No passes", "Target", "Moonflow", "Ratio", "Target" },
  },
  {
    "Beside the peers, as ratios to the same baselines", { launches = true, arrays = true },
    against_peers, { "Case", "Moonflow", unpack(PEERS) },
  },
  { "The smallest efficient task", { metg = true }, pair, PAIR },
  { "Growth", { scaling = true }, pair, PAIR },
  { "Start-up and the CPU back end", { host = true }, pair, PAIR },
}

local function line(cells)
  return "| " .. table.concat(cells, " | ") .. " |"
end

---@param cases bench.Record[][]
---@return string
return function(cases)
  local sections = {}
  for _, section in ipairs(SECTIONS) do
    local heading, groups, cells_of, columns = unpack(section)
    local lines = { "### " .. heading, "", line(columns), ("|---"):rep(#columns) .. "|" }
    for _, records in ipairs(cases) do
      local cells = groups[records[1].group] and cells_of(records)
      lines[#lines + 1] = cells and line(cells) or nil
    end
    sections[#sections + 1] = #lines > 4 and table.concat(lines, "\n") or nil
  end
  return table.concat(sections, "\n\n")
end
