-- The Markdown tables of docs/speed.md. A row with no sound figure says why.

local results = require "bench.driver.results"

local short = results.short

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

local function unit(records)
  return (records[1].unit:gsub("^us", "µs"))
end

local function against_baseline(records)
  local plain, passes = find(records, "optimize = false"), find(records, "Moonflow")
  local label = records[1].label
  return {
    records[1].title, unit(records),
    figure(records[1]) .. (label == "hand-written" and "" or (" (%s)"):format(label)),
    ratio(plain), figure(passes), ratio(passes),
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
  }
end

local function against_fused(records)
  local fused, ours = find(records, "hand-fused"), find(records, "Moonflow")
  return fused and {
    records[1].title, unit(records), figure(fused), figure(ours),
    fused.figure and ours.figure and short(ours.figure / fused.figure) .. " x" or "-",
  }
end

local function both_rules(records)
  return {
    records[1].title, figure(records[1]), ratio(find(records, "Moonflow")),
    ratio(find(records, "fast")),
  }
end

local function real_workload(records)
  local cells = both_rules(records)
  cells[1] = cells[1] .. (records[1].unit:match("per step") and ", per step" or "")
  cells[5], cells[6] = ratio(find(records, "Warp")), ratio(find(records, "torch.compile"))
  return cells
end

--- Makes the function that gives the last line of a table with these rows' ratios.
local function geometric_means(labels)
  return function(cases)
    local cells = { "**Geometric mean**", "" }
    for _, label in ipairs(labels) do
      local value, count = results.mean_ratio(cases, label)
      cells[#cells + 1] = value
        and short(value) .. " x" .. (count < #cases and (" (of %d)"):format(count) or "") or "-"
    end
    return cells
  end
end

local PAIR = { "Case", "Unit", "Baseline", "Compared", "Ratio" }

-- A heading, the groups, a case's cells, the columns, and the cells of a last line.
local SECTIONS = {
  {
    "Real workloads", { kernels = true, algorithms = true }, real_workload,
    { "Workload", "Baseline, µs", "Exact", "Fast", "Warp", "`torch.compile`" },
    geometric_means { "Moonflow", "fast", "Warp", "torch.compile" },
  },
  {
    "Other programs, beside one thread for each index", { sweep = true }, both_rules,
    { "Program", "One thread, µs", "Exact", "Fast" }, geometric_means { "Moonflow", "fast" },
  },
  { "Loops as one kernel", { loops = true }, pair, PAIR },
  { "The library", { library = true }, pair, PAIR },
  { "Vectors, structs and tables", { values = true }, pair, PAIR },
  { "Real workloads on the CPU back end", { cpu = true }, pair, PAIR },
  { "Waiting for the compiler", { compiles = true }, pair, PAIR },
  {
    "Beside hand-written CUDA", { launches = true, arrays = true }, against_baseline,
    { "Case", "Unit", "Baseline", "No passes", "Moonflow", "Ratio" },
  },
  {
    "Beside the peers, as ratios to the same baselines", { launches = true, arrays = true },
    against_peers, { "Case", "Moonflow", unpack(PEERS) },
  },
  {
    "Beside code that is fused by hand", { launches = true, arrays = true }, against_fused,
    { "Case", "Unit", "Hand-fused", "Moonflow", "Ratio" },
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
    local heading, groups, cells_of, columns, last_cells = unpack(section)
    local lines = { "### " .. heading, "", line(columns), ("|---"):rep(#columns) .. "|" }
    local shown = {}
    for _, records in ipairs(cases) do
      local cells = groups[records[1].group] and cells_of(records)
      if cells then
        lines[#lines + 1], shown[#shown + 1] = line(cells), records
      end
    end
    lines[#lines + 1] = last_cells and line(last_cells(shown)) or nil
    sections[#sections + 1] = #shown > 0 and table.concat(lines, "\n") or nil
  end
  return table.concat(sections, "\n\n")
end
