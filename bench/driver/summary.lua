-- What a run prints at its end: a line for each row, or in brief a line for each case.

local results = require "bench.driver.results"

local summary = {}

local function is_absent(record)
  return record.verdict == "skipped" and not record.figure
end

local function print_record(record)
  local ratio = record.ratio and results.short(record.ratio) .. " x" or ""
  local verdict = record.verdict or ""
  local line = ("  %-17s %7s %7s %s %s %s %s"):format(record.label,
    record.figure and results.short(record.figure) or "-", ratio, record.checked and "=" or " ",
    record.target and ("target %-7s"):format(record.target) or "",
    (verdict == "met" or verdict == "skipped") and verdict or verdict:upper(),
    (record.note or ""):sub(1, 200))
  print((line:gsub("%s+$", "")))
end

local function print_in_full(judged)
  print("Each row: figure, ratio to the first row, and '=' if another contender's values agree.")
  for _, records in ipairs(judged) do
    local heading = ("%s: %s (%s)\n"):format(records[1].case, records[1].title, records[1].unit)
    for _, record in ipairs(records) do
      if not is_absent(record) then
        io.write(heading)
        heading = ""
        print_record(record)
      end
    end
  end
end

local function brief_cell(record)
  local wants_ratio = not record.target or record.target:match(" x$")
  local text = record.ratio and wants_ratio and results.short(record.ratio)
    or record.figure and ("(%s)"):format(results.short(record.figure))
  return record.verdict == "missed" and ("%s>%s"):format(text, record.target:gsub(" x$", ""))
    or (record.verdict == "failed" or record.verdict == "wrong") and record.verdict:upper()
    or text or "-"
end

-- A table with a column for each label.
local function print_group(cases)
  local labels, seen, width = {}, {}, #"geometric mean"
  for _, records in ipairs(cases) do
    width = math.max(width, #records[1].case)
    for i = 2, #records do
      local label = records[i].label
      if not seen[label] and not is_absent(records[i]) then
        labels[#labels + 1], seen[label] = label, true
      end
    end
  end
  local function print_line(name, first, cell_of)
    local line = ("%-" .. width .. "s %9s"):format(name, first)
    for _, label in ipairs(labels) do
      line = line .. (" %" .. math.max(#label, 11) .. "s"):format(cell_of(label) or "-")
    end
    return #labels > 0 and print(line)
  end
  print_line(cases[1][1].group, "baseline", tostring)
  for _, records in ipairs(cases) do
    local cells = {}
    for _, record in ipairs(records) do
      cells[record.label] = brief_cell(record)
    end
    local baseline = cells[records[1].label]:gsub("[()]", "")
    print_line(records[1].case, baseline, function(label) return cells[label] end)
  end
  print_line("geometric mean", "", function(label)
    local mean = results.mean_ratio(cases, label)
    return mean and results.short(mean)
  end)
end

local function print_in_brief(judged)
  print("Ratios to the baseline; 'a>b' missed the target b, and '(a)' is a figure, not a ratio.")
  local group = {}
  for i, records in ipairs(judged) do
    group[#group + 1] = records
    if not judged[i + 1] or judged[i + 1][1].group ~= records[1].group then
      print_group(group)
      group = {}
    end
  end
  for _, records in ipairs(judged) do
    for _, record in ipairs(records) do
      if record.verdict == "failed" or record.verdict == "wrong" then
        print(("%s, %s: %s"):format(record.case, record.label, record.note:sub(1, 200)))
      end
    end
  end
end

-- Skipped rows are gathered by their reason.
local function print_totals(judged, brief)
  local skipped, reasons, count = {}, {}, { met = 0, missed = 0, failed = 0, wrong = 0 }
  for _, records in ipairs(judged) do
    for _, record in ipairs(records) do
      if is_absent(record) then
        local names = skipped[record.note] or {}
        reasons[#reasons + 1] = #names == 0 and record.note or nil
        names[#names + 1] = names[#names] ~= record.case and record.case or nil
        skipped[record.note] = names
      elseif count[record.verdict] then
        count[record.verdict] = count[record.verdict] + 1
      end
    end
  end
  for _, reason in ipairs(reasons) do
    local names = skipped[reason]
    local which = brief and "rows of " .. #names .. " cases" or table.concat(names, " ")
    print(("Skipped (%s): %s"):format(reason, which))
  end
  print(("Targets: %d met, %d missed. Rows that failed: %d; with wrong values: %d."):format(
    count.met, count.missed, count.failed, count.wrong))
end

---@param judged bench.Record[][]
---@param brief boolean
function summary.print(judged, brief)
  local print_cases = brief and print_in_brief or print_in_full
  print_cases(judged)
  print_totals(judged, brief)
end

return summary
