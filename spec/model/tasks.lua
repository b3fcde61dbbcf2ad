-- The statements that hold no other. Each kind has a `weight`, perhaps a place `where` alone it may
-- stand (see generate.lua), and a function that draws its text, or gives nil if it does not fit.
local tasks = {}

local LARGE = 300000 -- elements: temps share memory only once they are large

-- The kinds that the passes can rewrite, of which free programs mostly consist.
tasks.generated = {}

local function kind(weight, draw, where)
  tasks[#tasks + 1] = { weight = weight, draw = draw, where = where }
end

local function generated(weight, draw)
  kind(weight, draw)
  table.insert(tasks.generated, tasks[#tasks])
end

local function remove(list, item)
  for k = #list, 1, -1 do
    if list[k] == item then
      table.remove(list, k)
    end
  end
end

-- CUDA C

kind(30, function(draw)
  local count = draw:chance(10) and 1 or draw:size()
  local y, x = draw:pair("view", count)
  return ("kit.%s(%d, %s, %s, %s)"):format(draw:pick { "mix", "mix", "assign" }, count, y, x,
    draw:number())
end)

-- Launches on whole data take a shorter way to their streams.
kind(8, function(draw)
  local launches = {}
  for k = 1, draw:between(3, 8) do
    local y, x = draw:pair("slice", 24)
    launches[k] = ("kit.%s(24, %s, %s, %s)"):format(draw:pick { "mix", "assign" }, y, x,
      draw:number())
  end
  return table.concat(launches, "; ")
end, "root")

--- What a stream set is made from. The caller's stream has no others to offer.
local function streams(draw, count)
  if draw.on_stream or draw.several_places and count == 2 and draw:chance(50) then
    draw.whole = false
    return count == 2 and draw:pick {
      "{kit.places.own, kit.places.other}", "{kit.places.stream, kit.places.own}" }
  end
  return count
end

kind(5, function(draw)
  local parts = draw:between(1, 3) * 2
  local count = parts * draw:between(1, 4)
  local y, x = draw:pair("slice", count)
  local set = streams(draw, parts)
  return set and ("kit.mix_parts(%s, %d, %d, %s, %s, %s)"):format(set, parts, count, y, x,
    draw:number())
end)

kind(2, function(draw)
  local count = draw:size()
  local set = streams(draw, draw:between(1, 3))
  return set and ("ctx:streams(%s):launch_uniform(kit.cuda.add, %d, %d, %s, %s)"):format(set, count,
    count, draw:number(), draw:slice(draw:datum(), count).text)
end)

kind(12, function(draw)
  local counter = draw:pick(draw.counters)
  return counter and ("ctx:launch(kit.cuda.count, 1, %s, %s)"):format(
    draw:slice(draw:datum(), 1).text, draw:use(counter).name)
end)

kind(8, function(draw)
  local token = draw:pick(draw.tokens)
  if not token then
    return nil
  elseif draw.host_tasks and draw:chance(20) then
    return ("kit.host_see_behind(%d, %s, %s)"):format(draw:label(), token.name, token.memory)
  end
  local view = draw:view(draw:datum(), 4).text
  if draw:chance(50) then
    return ("kit.mix(4, %s, %s, %s, {%s:read()})"):format(view, token.memory, draw:number(),
      token.name)
  end
  return ("kit.mix(4, %s, %s, %s, {%s:%s()})"):format(token.memory, view, draw:number(), token.name,
    draw:pick { "rw", "write" })
end)

-- The module's variables. Each device has its own copy of one that is not taken as data.
kind(14, function(draw)
  if not draw.variable then
    return nil
  end
  local count = draw:size()
  local view = draw:slice(draw:datum(draw.variable), count).text
  draw.blocks = draw.blocks + 2
  if not draw.several_places and draw:chance(35) then
    return draw:pick {
      ("ctx:launch(kit.cuda.to_hidden, 1, %s, 1, %s)"):format(draw:number(), view),
      ("ctx:launch(kit.cuda.from_hidden, 1, %s, %s)"):format(draw:number(), view),
    }
  elseif draw:chance(15) then
    return draw:apart(("kit.weights:set(kit.values(24, %s))"):format(draw:number()))
  end
  return ("ctx:launch(kit.cuda.%s_variable, %d, %d, %s, %s)"):format(draw:pick { "to", "from" },
    count, count, draw:number(), view)
end)

-- Generated kernels

local function parallel_for(draw, count, name, y, x)
  return ("ctx:parallel_for(%d, kit.lua.%s, %s, %s, %s%s)"):format(count, name, y, x, draw:number(),
    name:find("^mix_next") and ", " .. count or "")
end

local function tile_for(draw, extents, y, x)
  return ("ctx:parallel_for({%d, %d}, kit.lua.mix_tile, %s, %s, %s)"):format(extents[1], extents[2],
    y, x, draw:number())
end

local function reduce(draw, count, out, x)
  return ("ctx:reduce(%s:reshape()%s, 'sum', %d, kit.lua.digest, %s)"):format(out,
    draw:pick { "", ":rw()" }, count, x)
end

generated(20, function(draw)
  local count = draw:size()
  local name = draw:pick { "mix", "assign", "mix_even", "mix_next", "mix_first" }
  if name == "mix_next" then
    name = name .. ({ "", "_across", "_along", "_ragged" })[#draw.counters % 2 * 2 + count % 2 + 1]
  end
  return draw:apart(parallel_for(draw, count, name, draw:pair("slice", count)))
end)

generated(4, function(draw)
  local extents = draw:extents(draw.free and 4 or draw:size(), 2)
  return draw:apart(tile_for(draw, extents, draw:pair("tile", extents)))
end)

generated(4, function(draw)
  local count = draw:size()
  local out = draw:slice(draw:datum(), 1)
  return draw:apart(reduce(draw, count, out.text, draw:slice(draw:datum(out.datum), count).text))
end)

-- Neighbours that meet in `y`, and so fuse only if both see it alike.
generated(14, function(draw)
  local count = draw:size()
  local y = draw:slice(draw:datum(), count)
  local x = draw:slice(draw:datum(y.datum), count)
  local z = draw:datum(y.datum, x.datum)
  local again = draw:slice(y.datum, count)
  local function shared(view)
    return view.shape:overlaps(y.shape) and view.text or y.text
  end
  local first = parallel_for(draw, count, "mix", y.text, x.text)
  local one, row = draw:slice(z, 1).text, draw:slice(z, count).text
  local second = draw:pick {
    parallel_for(draw, count, "mix", row, shared(again)),
    parallel_for(draw, count, "mix_next", row, y.text),
    reduce(draw, count, one, shared(again)),
    reduce(draw, count, one, y.text) .. "; " .. parallel_for(draw, count, "mix_first", x.text, one),
  }
  return draw:apart(first .. "; " .. second)
end)

-- A temp that fusion leaves without memory.
generated(4, function(draw)
  local count = draw:size()
  local y = draw:slice(draw:datum(), count)
  local x = draw:slice(draw:datum(y.datum), count)
  draw.blocks = draw.blocks + 1
  return draw:apart(("do local t = ctx:temp('i32', %d); %s; %s end"):format(count,
    parallel_for(draw, count, "assign", "t", x.text),
    parallel_for(draw, count, "mix", y.text, "t")))
end)

generated(2, function(draw)
  local counter = draw.free and draw:pick(draw.counters)
  return counter and parallel_for(draw, draw.count, "add_passes",
    draw:slice(draw:datum(), draw.count).text, draw:use(counter).name)
end)

-- A loop whose body has no gap, so that it can be unrolled though it has a condition.
generated(4, function(draw)
  if draw.failing then
    return nil
  end
  local count = draw:size()
  local target = draw:datum()
  local y, x = draw:slice(target, count).text, draw:slice(draw:datum(target), count).text
  local counter = draw:use { name = draw:name("pass") }
  local body = ("function() %s end"):format(parallel_for(draw, count, "mix", y, x))
  local test = ("kit.indivisible(%s:slice(0, 1))"):format(y)
  table.insert(draw.counters, counter)
  draw.blocks = draw.blocks + 2
  return draw:apart(("local %s = ctx:loop_%s, {max = %d})"):format(counter.name, draw:pick {
    ("while(%s, %s"):format(test, body), ("until(%s, %s"):format(body, test),
  }, draw:between(2, 11)))
end)

generated(6, function(draw)
  local view = draw:view(draw:datum(), draw:size())
  return draw:apart(("%s:fill(%s)"):format(view.text, draw:number()))
end)

generated(6, function(draw)
  local count = draw:size()
  return draw:apart(("%s:set(kit.values(%d, %s))"):format(draw:view(draw:datum(), count).text,
    count, draw:number()))
end)

-- The two may overlap. Each pair of shapes that passes through a temp is one more fused kernel.
generated(8, function(draw)
  local count = draw:size()
  local y, x = draw:slice(draw:datum(), count).text, draw:slice(draw:datum(), count).text
  if draw.free or draw.scopes + draw.repeats == 0 then
    y, x = draw:view(draw:datum(), count).text, draw:view(draw:datum(), count).text
  elseif draw:chance(50) then
    y, x = draw:pair("tile", draw:extents(count, 2))
  end
  draw.blocks = draw.blocks + 1
  return draw:apart(("%s:copy(%s)"):format(y, x))
end)

kind(1, function(draw)
  local y, x = draw:datum().name .. ":slice(5, 0)", draw:datum().name .. ":slice(24, 0)"
  return draw:pick {
    ("%s:copy(%s):fill(1)"):format(y, x),
    ("kit.mix(0, %s, %s, 1)"):format(y, x),
    parallel_for(draw, 0, "mix", y, x),
    draw.host_tasks and ("kit.host_mix(0, %s, %s, 1, 0)"):format(y, x) or nil,
  }
end)

-- Host and library tasks

kind(12, function(draw)
  local count = draw:size()
  if not draw.host_tasks then
    return nil
  elseif draw:chance(35) then
    return ("kit.host_see(%d, %d, %s)"):format(draw:label(), count,
      draw:slice(draw:datum(), count).text)
  end
  local y, x = draw:pair("view", count)
  return ("kit.host_mix(%d, %s, %s, %s, %d)"):format(count, y, x, draw:number(), draw:between(0, 1))
end)

-- A captured one pins its buffers, which a tight program has no room for.
kind(4, function(draw)
  local count = draw:size()
  return draw.host_tasks and not (draw.tight and draw.scopes > 0)
    and ("kit.library_copy(%d, %s, %s)"):format(count, draw:pair("slice", count))
end)

-- Making and ending data

local function declare_wrapped(draw, datum)
  datum.memory, datum.pinned = draw:name("m"), draw:chance(40)
  if datum.pinned then
    return ("local %s, %s = ctx:pinned('i32', %d)"):format(datum.name, datum.memory, datum.size)
  end
  local placed = draw:chance(25)
  local wrap = ("ctx:wrap('i32', %s, %d%s)"):format(datum.memory, datum.size,
    placed and ", {place = kit.places.other}" or "")
  -- The host changes restless memory at any time, with no wait.
  datum.restless = not placed and draw:chance(60)
  datum.alias = draw:chance(40) and { name = draw:name("alias"), size = datum.size }
  return ("local %s = kit.memory(%d, %s); local %s = %s%s%s"):format(datum.memory, datum.size,
    draw:number(), datum.name, wrap, datum.restless and ":touch()" or "",
    datum.alias and ("; local %s = %s%s"):format(datum.alias.name, wrap,
      datum.restless and ":touch()" or "") or "")
end

--- It may be written only in part, and is then undefined in the rest.
local function declare_computed(draw, datum)
  local temp = draw.scopes > 0 and draw:chance(80)
  local large = temp and not (draw.tight or draw.small) and draw:chance(30)
  datum.size = 24
  local made = large and ("temp('i32', %d):slice(0, 24)"):format(LARGE)
    or (temp and "temp" or "data") .. "('i32', 24)"
  local count = draw:chance(8) and 12 or 24
  local y, x = draw:slice(datum, count).text, draw:slice(draw:datum(), count).text
  return ("local %s = ctx:%s; %s"):format(datum.name, made,
    draw.free and parallel_for(draw, count, "assign", y, x)
      or ("kit.assign(%d, %s, %s, %s)"):format(count, y, x, draw:number()))
end

function tasks.declare(draw)
  local datum = { name = draw:name("d"), size = draw:pick { 24, 24, 48 } }
  local text
  if draw.depth == 0 and not draw.variable and draw:chance(8) then
    datum.size, draw.variable = 24, datum
    text = ("local %s = kit.variables(%s)"):format(datum.name, draw:number())
  elseif draw.depth == 0 and draw:chance(30) then
    text = declare_wrapped(draw, datum)
  elseif #draw.data == 0 or draw:chance(20) then
    text = ("local %s = ctx:from('i32', kit.values(%d, %s))"):format(datum.name, datum.size,
      draw:number())
  elseif draw:chance(15) then
    text = ("local %s = ctx:zeros('i32', %d)"):format(datum.name, datum.size)
  else
    text = declare_computed(draw, datum)
  end
  table.insert(draw.data, draw:use(datum))
  return draw:apart(text)
end

generated(10, tasks.declare)

kind(2, function(draw)
  local token = { name = draw:name("t"), memory = draw:name("m") }
  table.insert(draw.tokens, token)
  return ("local %s, %s = ctx:token(), kit.raw_memory()"):format(token.name, token.memory)
end, "top")

kind(5, function(draw)
  local datum = #draw.data > 3 and draw:pick(draw.data)
  if not datum then
    return nil
  end
  remove(draw.data, datum)
  if datum.memory and not datum.pinned and not datum.recorded then
    return ("%s:detach(); kit.see_memory(%d, %s, 0, %d)"):format(datum.name, draw:label(),
      datum.memory, datum.size)
  end
  return datum.name .. (draw:chance(85) and ":free()" or " = nil; collectgarbage()")
end, "top")

kind(3, function(draw)
  local a = draw:datum()
  local b = draw:datum(a)
  return not (a.memory or b.memory or a == draw.variable or b == draw.variable) and a.size == b.size
    and ("%s, %s = %s, %s"):format(a.name, b.name, b.name, a.name)
end, "root")

kind(0.1, function()
  return "collectgarbage()"
end)

-- Waiting, and the caller's memory

kind(5, function(draw)
  local view = draw:view(draw:datum(), draw:size())
  draw.blocks = draw.blocks + 1
  return ("kit.get(%d, %s, %d)"):format(draw:label(), view.text, view.shape.count)
end, "waits")

kind(3, function(draw)
  return ("ctx:%s()"):format(draw:pick { "flush", "flush", "poll", "poll", "fence", "sync" })
end, "waits")

kind(2, function(draw)
  local token = draw:pick(draw.tokens)
  return token and ("ctx:wait(%s); kit.see_memory(%d, %s, 0, 4)"):format(token.name, draw:label(),
    token.memory)
end, "waits")

kind(4, function(draw)
  local view = draw:view(draw:datum(), draw:size())
  local calls = { "prefetch()", "prefetch(kit.places.other)", "ready()", "release(kit.stream)",
    "prefetch(kit.places.host)", "flush()", "acquire(kit.stream)" } -- these start a write-back
  return ("%s:%s"):format(view.text, calls[draw:between(1, view.datum.restless and 4 or #calls)])
end, "root")

kind(10, function(draw)
  local datum = draw:pick(draw.data)
  if not datum.memory then
    return nil
  end
  local view = draw:slice(draw:use(datum), draw:size())
  local span = ("%s, %d, %d"):format(datum.memory, view.shape.origin, view.shape.count)
  local see = ("kit.see_memory(%d, %s)"):format(draw:label(), span)
  local change = ("kit.change(%s, %s, %s)"):format(view.text, span, draw:number())
  local settle = ("%s:flush(); kit.await(%s)"):format(view.text, datum.name)
    .. (datum.alias and ("; kit.await(%s)"):format(datum.alias.name) or "")
  return draw:pick {
    ("%s:get(); %s"):format(view.text, see),
    ("ctx:sync(); %s; %s"):format(see, change),
    ("%s; %s"):format(settle, see),
    ("%s; %s"):format(settle, change),
  }
end, "waits")

kind(90, function(draw)
  local datum = draw:pick(draw.data)
  if not datum.restless then
    return nil
  end
  local view = draw:slice(datum.alias and draw:chance(30) and datum.alias or datum, draw:size())
  return ("kit.change(%s, %s, %d, %d, %s)"):format(view.text, datum.memory, view.shape.origin,
    view.shape.count, draw:number())
end, "root")

-- A second wrap of the same memory, which one scope could not mix with the first.
kind(90, function(draw)
  local datum = draw:pick(draw.data)
  if not datum.alias then
    return nil
  end
  local count = draw:size()
  local views = { draw:view(draw:use(datum.alias), count).text,
    draw:view(draw:datum(datum), count).text }
  local target = draw:between(1, 2)
  local on_host = draw.host_tasks and draw:chance(30)
  return ("kit.%s(%d, %s, %s, %s%s)"):format(on_host and "host_mix" or "mix", count, views[target],
    views[3 - target], draw:number(), on_host and ", 1" or "")
end, "root")

-- Launchable graphs

kind(14, function(draw)
  local graph = draw:pick(draw.graphs)
  if not graph or draw.failing or graph.passes * draw.passes > draw.MOST_PASSES then
    return nil
  end
  draw.blocks = draw.blocks + graph.blocks
  draw.peak_passes = math.max(draw.peak_passes, graph.passes * draw.passes)
  local placed = draw.scopes == 0 and graph.whole and draw:chance(20)
  draw.whole = draw.whole and graph.whole
  return ("%s:launch(%s)"):format(graph.name, placed and "{place = kit.places.stream}" or "")
end)

kind(1.5, function(draw)
  local graph = draw:pick(draw.graphs)
  remove(draw.graphs, graph)
  return graph and draw:pick {
    graph.name .. ":reset()",
    ("ctx:pop_epilogue{graph = %s}"):format(graph.name),
    graph.name .. " = nil; collectgarbage()",
  }
end, "top")

return tasks
