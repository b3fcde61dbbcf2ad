-- Puts a run's tables into a Markdown page, and its chart beside the page as an SVG file.

package.path = (arg[0]:match("^(.*)/") or ".") .. "/../?.lua;" .. package.path

local chart = require "bench.report.chart"
local results = require "bench.driver.results"
local tables = require "bench.report.tables"

local USAGE = "usage: report.lua PAGE.md RESULTS.tsv...  (a later file replaces a case whole)"
local FIRST, LAST = "<!-- results -->", "<!-- end of results -->"

local function check(ok, message)
  return ok or error(message, 0)
end

local function merge(paths)
  local machine, cases, position = nil, {}, {}
  for _, path in ipairs(paths) do
    local measured_on, read = results.read(path)
    machine = machine or measured_on
    check(not measured_on:match("tiny sizes$"), path .. " comes from a run with --small")
    check(measured_on == machine, path .. " was measured on another machine: " .. measured_on)
    for _, records in ipairs(read) do
      position[records[1].case] = position[records[1].case] or #cases + 1
      cases[position[records[1].case]] = records
    end
  end
  return machine, cases
end

local function write(path, text)
  local file = check(io.open(path, "w"))
  check(file:write(text))
  check(file:close())
end

local function main(page, ...)
  local stem = check(... and page:match("^(.*)%.md$"), USAGE)
  local machine, cases = merge { ... }
  local file = check(io.open(page))
  local text = file:read("*a")
  file:close()
  local _, first = text:find(FIRST, 1, true)
  local last = first and text:find(LAST, first, true)
  check(last, ("%s lacks the lines %s and %s"):format(page, FIRST, LAST))

  local parts = { ("Measured on: %s."):format(machine) }
  local svg = chart(machine, cases)
  if svg then
    write(stem .. ".svg", svg)
    parts[2] = ("![Times as ratios to the baseline](%s.svg)"):format(stem:match("[^/]*$"))
  end
  parts[#parts + 1] = tables(cases)
  write(page, text:sub(1, first) .. "\n" .. table.concat(parts, "\n\n") .. "\n" .. text:sub(last))
end

local ok, message = pcall(main, ...)
if not ok then
  io.stderr:write("report: ", message, "\n")
  os.exit(1)
end
