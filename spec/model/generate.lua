-- Draws a random program. A block is a list of statements, and a statement is a text or a list of
-- texts and blocks, so that a program stays one when statements are taken out.
local Draw = require "spec.model.draw"
local tasks = require "spec.model.tasks"

local BLOCK_BYTES = Draw.BLOCK_BYTES
local MOST_DEPTH = 4
local MOST_PASSES = Draw.MOST_PASSES

local nests = {}

local function kind(weight, draw, where)
  nests[#nests + 1] = { weight = weight, draw = draw, where = where }
end

local function total_weight(kinds)
  local total = 0
  for _, each in ipairs(kinds) do
    total = total + each.weight
  end
  return total
end

--- A kind may stand anywhere, or only outside scopes ("root"), there and with no failure pending
--- ("waits"), or outside all blocks ("top").
local function fits(draw, where)
  return not where or draw.depth == 0
    or draw.scopes == 0 and (where == "root" or where == "waits" and not draw.in_case)
end

local function statement(draw)
  while true do
    local kinds = draw.depth < MOST_DEPTH and draw:chance(26 - 4 * draw.depth) and nests
      or draw.free and draw.scopes > 0 and draw:chance(90) and tasks.generated or tasks
    local left, index = draw:between(0, 9999) / 10000 * total_weight(kinds), 0
    repeat
      index = index + 1
      left = left - kinds[index].weight
    until left < 0
    local result = fits(draw, kinds[index].where) and kinds[index].draw(draw)
    if result then
      return result
    end
  end
end

local function block(draw, changes, fewest, most)
  return draw:inside(changes, function()
    local statements = {}
    for k = 1, draw:between(fewest or 1, most or 5) do
      statements[k] = statement(draw)
    end
    return statements
  end)
end

local function scope(draw, passes)
  passes = draw.passes * math.max(passes or 1, 1)
  draw.peak_passes = math.max(draw.peak_passes, passes)
  return block(draw, { scopes = draw.scopes + 1, passes = passes })
end

local function gap(draw)
  return draw.free and "" or " kit.gap()"
end

-- Scopes

kind(10, function(draw)
  return draw:chance(70) and { "ctx:scope(function()", scope(draw), "end)" }
    or { "do ctx:push()", scope(draw), "ctx:pop() end" }
end)

kind(1, function(draw)
  return { "do ctx:push()", scope(draw), "ctx:pop{wait = true} end" }
end, "waits")

kind(2, function(draw)
  return draw:chance(50) and { "do ctx:push()", scope(draw), "ctx:discard() end" }
    or { "kit.abandon(function()", scope(draw), "error(kit.ABANDONED) end)" }
end)

kind(1, function(draw)
  return draw:chance(50) and { "ctx:section('part', function()", block(draw, {}), "end)" }
    or { "coroutine.wrap(function()", block(draw, {}), "end)()" }
end)

kind(7, function(draw)
  if not draw.several_places then
    return nil
  end
  draw.whole = false
  local place = draw:pick { "other", "other", "third", "own", "stream" }
  local body = block(draw, { on_stream = place == "stream" }, 1, 3)
  return { ("kit.on(kit.places.%s, function()"):format(place), body, "end)" }
end)

--- Wrapped data that a list may still use cannot be detached.
local function note_recorded(draw)
  for datum in pairs(draw.used) do
    datum.recorded = true
  end
end

-- A scope stays open in a suspended coroutine while the root goes on.
kind(2, function(draw)
  local name = draw:name("resume")
  local before = scope(draw)
  local after = scope(draw)
  local between = block(draw, {}, 1, 3)
  return { ("do local %s = coroutine.wrap(function() ctx:scope(function() do"):format(name), before,
    "end coroutine.yield()", after, ("end) end); %s(); do"):format(name), between,
    ("end %s() end"):format(name) }
end, "top")

kind(12, function(draw)
  local name = draw:name("g")
  draw.whole = not draw.host_tasks
  local body = scope(draw)
  note_recorded(draw)
  table.insert(draw.graphs,
    { name = name, blocks = draw.blocks, passes = draw.peak_passes, whole = draw.whole })
  return draw:pick {
    { ("local %s = ctx:record(function()"):format(name), body, "end)" },
    { "ctx:push(); do", body, ("end local %s = ctx:pop_prologue()"):format(name) },
    { "ctx:push(); do", body, ("end local %s = ctx:pop_prologue_shared():share()"):format(name) },
  }
end, "top")

kind(1, function(draw)
  return { "ctx:launchable_scope(function(s)", scope(draw, 2), "s:launch(); s:launch() end)" }
end, "top")

-- Loops and branches

--- Gives the text that prepares a condition, the condition, and the text that renews it.
local function condition(draw)
  local x = draw:slice(draw:datum(), 1).text
  draw.blocks = draw.blocks + 3
  if draw:chance(40) then
    return "", ("kit.indivisible(%s)"):format(x), ""
  end
  local flag = draw:name("flag")
  local renew = ("ctx:launch(kit.cuda.test, 1, %s, %s); "):format(flag, x)
  return ("local %s = ctx:%s('i32'); %s"):format(flag, draw:pick { "data", "temp" }, renew), flag,
    renew
end

--- Gives the start of the statement and of the body, and the body, which can read the counter.
local function loop_parts(draw, passes)
  local counter = draw:use { name = draw:name("pass") }
  table.insert(draw.counters, counter)
  local body = scope(draw, passes)
  return ("local %s = "):format(counter.name),
    ("function(%s)%s"):format(counter.name, gap(draw)), body
end

kind(7, function(draw)
  local passes = draw:pick { 0, 1, 2, 2, 3, 3, 4, 37 }
  if passes * draw.passes > MOST_PASSES then
    return nil
  end
  local start, open, body = loop_parts(draw, passes)
  return { ("%sctx:loop(%d, %s"):format(start, passes, open), body, draw:apart("end)") }
end)

kind(6, function(draw)
  local max = draw:between(0, 4)
  if draw.failing or max * draw.passes > MOST_PASSES then
    return nil
  end
  local prepare, test, renew = condition(draw)
  local start, open, body = loop_parts(draw, max)
  if draw:chance(50) then
    return { ("%s%sctx:loop_while(%s, %s"):format(prepare, start, test, open), body,
      draw:apart(("%send, {max = %d})"):format(renew, max)) }
  end
  return { ("%s%sctx:loop_until(%s"):format(prepare, start, open), body,
    draw:apart(("%send, %s, {max = %d})"):format(renew, test, max)) }
end)

kind(5, function(draw)
  local prepare, test = condition(draw)
  local start = ("%sctx:branch(%s, function()"):format(prepare, test)
  if draw:chance(40) then
    return { start, scope(draw), "end)" }
  end
  return { start, scope(draw), "end, function()", scope(draw), "end)" }
end)

-- A scope is fused once it has come again.
kind(8, function(draw)
  local body = draw:inside({ repeats = draw.repeats + 1 }, function()
    return scope(draw, 2)
  end)
  return { "for turn = 1, 2 do ctx:scope(function()", body, "end) end" }
end, "root")

-- A Lua loop: its scopes come from the cache, and its plain tasks become automatic graphs.
kind(8, function(draw)
  local turns = draw:pick { 2, 3, 6, 6, 8, 24 }
  if turns * draw.passes > MOST_PASSES then
    return nil
  end
  local changes = { repeats = draw.repeats + 1, passes = draw.passes * turns }
  if turns >= 6 then
    changes.host_tasks = false
  end
  local body = block(draw, changes, turns >= 6 and 3 or 1, 5)
  return { ("for turn = 1, %d do"):format(turns), body, "ctx:flush() end" }
end, "root")

-- Failures

--- The parts of a statement with one task that fails on `y`, and whether that runs only once. A
--- failure may end its scope's conditional loops at any pass, so a `failing` scope has none.
local function failing_parts(draw, y)
  if draw.host_tasks and draw:chance(25) then
    return { ("kit.bad_host_task(%s)"):format(y) }, true
  end
  local task = ("%s kit.bad_index(%s);%s"):format(gap(draw), y, gap(draw))
  if draw:chance(35) then
    return { task }, true
  end
  local around = draw:pick {
    { "ctx:scope(function()", "end)" }, { "ctx:record(function()", "end):launch()" },
    { "ctx:loop(3, function()" .. gap(draw), "end)", 3 },
  }
  return draw:inside({ failing = true }, function()
    return { around[1] .. " do", scope(draw, around[3]), "end" .. task .. " do",
      scope(draw, around[3]), "end " .. around[2] }
  end), not around[3]
end

kind(6, function(draw)
  local target = draw:datum()
  draw.blocks, draw.has_failure = draw.blocks + 2, true
  local y = draw:name("spoiled")
  local parts = { ("do local %s = %s; local case = kit.case(%d, function() do"):format(y,
    draw:slice(target, draw:size()).text, draw:label()) }
  local once = draw:inside({ in_case = true }, function()
    local before = block(draw, {}, 0, 2)
    local failing, runs_once = failing_parts(draw, y)
    for _, part in ipairs { before, "end", unpack(failing) } do
      table.insert(parts, part)
    end
    for _, part in ipairs { "do", block(draw, {}, 0, 3), "end end, function()",
      block(draw, {}, 0, 4), "end)" } do
      table.insert(parts, part)
    end
    return runs_once
  end)
  local read = draw:view(draw:chance(40) and target or draw:datum(), draw:pick { 6, 24 }).text
  table.insert(parts, ("case.%s; case.close(%s) end"):format(
    draw:chance(25) and ("resume(%s)"):format(y) or ("read(%s)"):format(read), once))
  -- What the failure has spoiled gets values again, so that later conditions are defined.
  local healing = {}
  for _, datum in ipairs(draw.data) do
    if draw.used[datum] then
      table.insert(healing, ("kit.see(%d, %s:get()); %s:set(kit.values(%d, %s))"):format(
        draw:label(), datum.name, datum.name, datum.size, draw:number()))
    end
  end
  table.insert(parts, healing)
  return parts
end, "top")

-- Whole programs

--- There are few distinct sets of options, so that contexts can be kept for later programs.
local function draw_options(draw, blocks)
  local options = draw:pick {
    {}, {}, {}, {}, { streams = 2 }, { streams = 1 }, { streams = 2, cache_bytes = 30000 },
    { cache_bytes = 1 },
  }
  if draw:chance(6) then
    -- Under `check` a failure is raised by its own call.
    options = { [draw.has_failure and "trace" or draw:pick { "check", "trace" }] = true }
  end
  if draw.tight then
    local step = blocks <= 12 and 2 or 2 ^ math.floor(math.log(blocks, 2) - 1)
    options.memory_bytes = math.ceil(blocks / step) * step * BLOCK_BYTES
  end
  return options
end

--- Looks at all data, in any order.
local function closing(draw, statements)
  local last = #statements
  for _, datum in ipairs(draw.data) do
    table.insert(statements, draw:between(last, #statements) + 1,
      ("kit.see(%d, %s:get())"):format(draw:label(), datum.name))
  end
end

--- The program of a seed: its `statements` and the `options` of its context. The settings are
--- those of check.lua.
return function(seed, settings)
  local draw = Draw.new(seed, settings.free)
  draw.small = settings.small
  draw.tight = draw:chance(25)
  draw.host_tasks = draw:chance(45)
  draw.several_places = draw:chance(50)
  local statements, blocks = {}, 0
  local declared = draw.tight and draw:between(8, 14) or draw:between(3, 5)
  for k = 1, declared + draw:between(4, 20) do
    draw.used, draw.blocks, draw.peak_passes = {}, 0, 1
    statements[k] = k <= declared and tasks.declare(draw) or statement(draw)
    blocks = math.max(blocks, draw.blocks)
  end
  closing(draw, statements)
  return { seed = seed, statements = statements, options = draw_options(draw, blocks) }
end
