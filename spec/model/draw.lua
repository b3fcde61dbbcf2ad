-- The state of a program that is being drawn from a seed: its variables, where the next statement
-- stands, and how much memory one statement at the root can need.
local View = require "spec.model.view"

local Draw = {}
Draw.__index = Draw

Draw.MOST_PASSES = 40 -- of one statement
Draw.BLOCK_BYTES = 256 -- what one small datum takes

local SIZES = { 2, 2, 3, 4, 4, 6, 6, 8, 12, 24 }
local MODULUS = 2 ^ 31 - 1

function Draw.new(seed, free)
  local self = setmetatable({
    state = seed * 7919 % (MODULUS - 1) + 1,
    free = free, -- whether any neighbours may be fused
    serial = 0,
    data = {}, -- each has a `name` and a `size`; `memory` names what it wraps
    graphs = {},
    tokens = {},
    counters = {},
    depth = 0, -- of blocks
    scopes = 0,
    repeats = 0,
    passes = 1, -- how often a statement here can run
    used = {},
    blocks = 0, -- of memory, for the statement at the root
  }, Draw)
  for _ = 1, 3 do
    self.state = bit.bxor(self:between(0, MODULUS - 2), self.state / 2 ^ 13) % (MODULUS - 1) + 1
  end
  self.count = self:pick { 12, 24 }
  return self
end

function Draw:between(low, high)
  self.state = self.state * 48271 % MODULUS
  return low + math.floor(self.state / MODULUS * (high - low + 1))
end

function Draw:chance(percent)
  return self:between(1, 100) <= percent
end

function Draw:pick(list)
  return list[self:between(1, #list)]
end

function Draw:name(prefix)
  self.serial = self.serial + 1
  return prefix .. self.serial
end

function Draw:label()
  return tonumber(self:name(""))
end

--- The text of a small number, which inside a Lua loop may change with every turn.
function Draw:number()
  local number = self:between(1, 99)
  return self.repeats > 0 and self:chance(50) and "turn + " .. number or number
end

--- Free programs keep to one size, so that neighbours do meet in one element.
function Draw:size()
  if self.free and self:chance(90) then
    return self:chance(12) and 1 or self.count
  end
  return self:pick(SIZES)
end

function Draw:use(datum)
  if not self.used[datum] then
    self.used[datum], self.blocks = true, self.blocks + 1
  end
  return datum
end

--- A datum other than those given. The newest and those of this statement are favoured.
function Draw:datum(...)
  for try = 1, 100 do
    local datum = self:chance(20) and self.data[#self.data] or self:pick(self.data)
    local taken = self.tight and self.blocks >= 3 and try < 20 and not self.used[datum]
    for k = 1, select("#", ...) do
      taken = taken or select(k, ...) == datum
    end
    if not taken then
      return self:use(datum)
    end
  end
  error("too few data")
end

local function whole(datum)
  return { text = datum.name, datum = datum, shape = View.new(nil, { datum.size }, true) }
end

local function apply(view, method, ...)
  local words = { ... }
  for k, word in ipairs(words) do
    words[k] = type(word) == "table" and ("{%d, %d}"):format(word[1], word[2]) or word
  end
  view.text = ("%s:%s(%s)"):format(view.text, method, table.concat(words, ", "))
  view.shape = view.shape[method](view.shape, ...)
  return view
end

--- A view has its `text`, its `datum`, and its `shape` as a view of the model.
function Draw:slice(datum, count)
  if count == datum.size then
    return whole(datum)
  end
  local first = self:between(0, datum.size - count)
  local aligned = self:chance(self.free and 85 or 50)
  return apply(whole(datum), "slice", aligned and first - first % count or first, count)
end

--- A tile of these extents, in a reshaped slice that may start anywhere.
function Draw:tile(datum, extents)
  local outer, total, sides = { unpack(extents) }, 1, {}
  for _, extent in ipairs(extents) do
    total = total * extent
  end
  for _ = 1, 8 do
    local k = self:between(1, #outer)
    if total / outer[k] * (outer[k] + 1) <= datum.size then
      total, outer[k] = total / outer[k] * (outer[k] + 1), outer[k] + 1
    end
  end
  if #extents == 2 and extents[1] <= 4 and extents[2] <= 6 and self:chance(50) then
    outer, total = { datum.size / 6, 6 }, datum.size -- tiles of one grid can be told apart
  end
  for k, extent in ipairs(extents) do
    sides[k] = { self:between(0, outer[k] - extent), extent }
  end
  return apply(apply(self:slice(datum, total), "reshape", unpack(outer)), "view", unpack(sides))
end

--- `rank` extents whose product is `count`.
function Draw:extents(count, rank)
  local extents = {}
  for k = 1, rank - 1 do
    repeat
      extents[k] = self:between(1, 4)
    until count % extents[k] == 0
    count = count / extents[k]
  end
  extents[rank] = count
  return extents
end

--- Any view of `count` elements.
function Draw:view(datum, count)
  if self:chance(50) then
    return self:slice(datum, count)
  end
  return self:tile(datum, self:extents(count, self:chance(75) and 2 or 3))
end

--- A target and a source that share no element, each made by `self[method](self, datum, shape)`.
function Draw:pair(method, shape)
  local target = self[method](self, self:datum(), shape)
  local source = self[method](self, self:datum(), shape)
  if source.datum == target.datum and source.shape:overlaps(target.shape) then
    source = self[method](self, self:datum(target.datum), shape)
  end
  return target.text, source.text
end

--- Runs `draw` with some fields changed, and then forgets the variables that it has declared.
function Draw:inside(changes, draw)
  local saved, data, counters = {}, #self.data, #self.counters
  changes.depth = self.depth + 1
  for key, value in pairs(changes) do
    saved[key], self[key] = self[key], value
  end
  local result = draw()
  for key in pairs(changes) do
    self[key] = saved[key]
  end
  self.data = { unpack(self.data, 1, data) }
  self.counters = { unpack(self.counters, 1, counters) }
  return result
end

--- The statement, followed by a gap wherever it could be fused with the next.
function Draw:apart(text)
  local fusable = not self.free and (self.scopes > 0 or self.repeats > 0)
  return fusable and text .. "; kit.gap()" or text
end

return Draw
