-- The chart of docs/speed.md: a line for each case, with each contender's time as a ratio to the
-- baseline on a logarithmic axis. Marks differ in shape as well as in colour.

local short = require("bench.driver.results").short

local WIDTH, LEFT, RIGHT, TOP, STEP = 900, 280, 810, 100, 24
local INK, FAINT, BLUE = "#1f2328", "#59636e", "#0b62d6"

-- Each mark is drawn around the origin. The last is on top.
local SERIES = {
  { "PyTorch", '<path d="M0,-5.5 5.5,4.5 -5.5,4.5Z" fill="#cc79a7"/>' },
  { "CuPy", '<path d="M0,-6 6,0 0,6 -6,0Z" fill="#009e73"/>' },
  { "CUDASTF", '<path d="M-4.5,-4.5h9v9h-9Z" fill="#e69f00"/>' },
  { "hand-fused", '<path d="M0,-8v16" stroke="' .. INK .. '" stroke-width="2"/>' },
  { "optimize = false", '<circle r="6" fill="none" stroke="' .. BLUE .. '" stroke-width="1.5"/>' },
  { "Moonflow", '<circle r="4.5" fill="' .. BLUE .. '"/>' },
}

local function text(x, y, anchor, colour, content, style)
  local escaped = content:gsub("[&<>]", { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;" })
  return ('<text x="%.1f" y="%.1f" text-anchor="%s" fill="%s"%s>%s</text>')
    :format(x, y, anchor, colour, style or "", escaped)
end

local function mark(series, x, y)
  return ('<g transform="translate(%.1f %.1f)">%s</g>'):format(x, y, series[2])
end

-- The cases that have Moonflow's ratio, and the powers of two that enclose all ratios.
local function collect(cases)
  local lines, low, high = {}, -1, 1
  for _, records in ipairs(cases) do
    local ratios, group = {}, records[1].group
    for _, record in ipairs(records) do
      ratios[record.label] = record.ratio
    end
    if ratios.Moonflow and (group == "launches" or group == "arrays") then
      lines[#lines + 1] = { title = records[1].title, ratios = ratios }
      for _, ratio in pairs(ratios) do
        low = math.min(low, math.floor(math.log(ratio, 2)))
        high = math.max(high, math.ceil(math.log(ratio, 2)))
      end
    end
  end
  return lines, low, high
end

local function draw_heading(put, machine)
  put(text(16, 28, "start", INK, "Time as a ratio to hand-written CUDA (further left is faster)",
    ' font-size="16" font-weight="600"'))
  put(text(16, 48, "start", FAINT, machine))
  local x = 22
  for i = #SERIES, 1, -1 do
    put(mark(SERIES[i], x, 72))
    put(text(x + 12, 76, "start", INK, SERIES[i][1]))
    x = x + 44 + 6.6 * #SERIES[i][1]
  end
  put(text(WIDTH - 16, TOP - 8, "end", BLUE, "Moonflow"))
end

local function draw_axis(put, position, low, high, bottom)
  for power = low, high do
    local x = position(2 ^ power)
    put(('<path d="M%.1f,%dV%d" stroke="%s"/>'):format(x, TOP, bottom,
      power == 0 and FAINT or "#d8dee4"))
    local label = power < 0 and "1/" .. 2 ^ -power or 2 ^ power .. " x"
    put(text(x, bottom + 18, "middle", power == 0 and INK or FAINT, label))
  end
end

---@param machine string
---@param cases bench.Record[][]
---@return string? svg nil if no case can be drawn
return function(machine, cases)
  local lines, low, high = collect(cases)
  local parts, bottom = {}, TOP + STEP * #lines
  local function put(part)
    parts[#parts + 1] = part
  end
  local function position(ratio)
    return LEFT + (RIGHT - LEFT) * (math.log(ratio, 2) - low) / (high - low)
  end
  put(('<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-size="13" '
    .. 'font-family="Helvetica, Arial, sans-serif">'):format(WIDTH, bottom + 34))
  put('<rect width="100%" height="100%" fill="#fff"/>')
  for i = 0, #lines - 1, 2 do
    put(('<rect x="8" y="%d" width="%d" height="%d" fill="#f6f8fa"/>')
      :format(TOP + STEP * i, WIDTH - 16, STEP))
  end
  draw_heading(put, machine)
  draw_axis(put, position, low, high, bottom)
  for i, line in ipairs(lines) do
    local y = TOP + STEP * (i - 0.5)
    put(text(16, y + 4, "start", INK, line.title))
    put(text(WIDTH - 16, y + 4, "end", BLUE, short(line.ratios.Moonflow) .. " x"))
    for _, series in ipairs(SERIES) do
      local ratio = line.ratios[series[1]]
      put(ratio and mark(series, position(ratio), y))
    end
  end
  put("</svg>\n")
  return #lines > 0 and table.concat(parts, "\n") or nil
end
