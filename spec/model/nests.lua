-- Draws a program of loops and branches that lie side by side and inside each other, in two graphs
-- that run at once. The programs of generate.lua share too much data to make such shapes often.
local Draw = require "spec.model.draw"

local CELLS = 48
local MOST_DEPTH = 3
local MOST_BRACKETS = 12 -- in one graph

--- A part of `cells`, which is a `name`, a `first` index and a `count`.
local function part(draw, cells, most)
  local count = draw:between(1, math.min(cells.count, most))
  local first = cells.first + draw:between(0, cells.count - count)
  return { name = cells.name, first = first, count = count,
    text = ("%s:slice(%d, %d)"):format(cells.name, first, count) }
end

local function task(draw, cells)
  local y = part(draw, cells, draw:chance(15) and CELLS or 1)
  local x = ("source:slice(0, %d)"):format(y.count)
  local format = draw:pick { "kit.mix(%d, %s, %s, %s)", "kit.mix(%d, %s, %s, %s)",
    "ctx:parallel_for(%d, kit.lua.mix, %s, %s, %s); kit.gap()" }
  if draw.free then -- Lua kernels alone, which meet in each other's cells
    x = draw:chance(50) and x or ("others:slice(0, %d)"):format(y.count)
    format = draw:pick { "ctx:parallel_for(%d, kit.lua.mix, %s, %s, %s)",
      "ctx:parallel_for(%d, kit.lua.mix_first, %s, %s, %s)" }
    return (draw:chance(30) and ("others:slice(0, %d):copy(%s); "):format(y.count, y.text) or "")
      .. format:format(y.count, y.text, x, draw:number())
  elseif draw:chance(draw.libraries) then
    format = draw:chance(80) and "kit.library_copy(%d, %s, %s)"
      or "kit.library_nothing(%d, %s, %s)"
  end
  return format:format(y.count, y.text, x, draw:number())
end

local block

local function bracket(draw, cells, depth)
  draw.brackets = draw.brackets + 1
  local own = part(draw, cells, draw:pick { 1, 4, 12 })
  local flag = draw:pick { "yes", "yes", "yes", "no" }
  local gap = draw.free and "" or "; kit.gap()"
  local options = ("{max = %d})"):format(draw:between(1, 3)) .. gap
  if draw:chance(20) then -- which becomes one kernel, or else is unrolled behind gates
    local body = ("ctx:parallel_for(1, kit.lua.mix, %s, source, 7)%s")
      :format(own.text, draw:chance(70) and "; kit.ballast()" or "")
    return ("ctx:loop_while(%s, function() %s end, %s"):format(flag, body, options)
  end
  local body = block(draw, own, depth + 1)
  return draw:pick {
    { ("ctx:loop_while(%s, function()"):format(flag), body, "end, " .. options },
    { ("ctx:loop(%d, function()"):format(draw:between(1, 3)), body, "end)" .. gap },
    { ("ctx:branch(%s, function()"):format(flag), body, "end)" .. gap },
  }
end

function block(draw, cells, depth)
  local statements = {}
  for k = 1, draw:between(1, draw.free and 4 or draw:pick { 2, 5, 5, 14, 40 }) do
    local nests = depth < MOST_DEPTH and draw.brackets < MOST_BRACKETS and draw:chance(35)
    statements[k] = nests and bracket(draw, cells, depth) or task(draw, cells)
  end
  return statements
end

--- The program of a seed, as generate.lua gives it.
return function(seed, settings)
  local draw = Draw.new(seed, settings.free)
  draw.libraries = draw:pick { 0, 0, 15 }
  local statements = { "local yes, no = ctx:scalar('i32', 1), ctx:scalar('i32', 0)",
    ("local source = ctx:from('i32', kit.values(%d, 1))"):format(CELLS) }
  for _, name in ipairs { "a", "b" } do
    draw.brackets = 0
    table.insert(statements, ("local %s = ctx:zeros('i32', %d)"):format(name, CELLS))
    table.insert(statements, ("local others = ctx:from('i32', kit.values(%d, 2))"):format(CELLS))
    table.insert(statements, { ("local on_%s = ctx:record(function()"):format(name),
      block(draw, { name = name, first = 0, count = CELLS }, 0), "end)" })
  end
  table.insert(statements, "for _ = 1, 3 do on_a:launch(); on_b:launch() end")
  table.insert(statements, "kit.see(1, a:get()); kit.see(2, b:get())")
  return { seed = seed, statements = statements, options = {} }
end
