-- The model's data: a window on an array of doubles, with the methods of the real thing. A value
-- that the interface leaves undefined is NaN, which arithmetic spreads and comparisons ignore. One
-- that comes from a failed task has a fraction, which spreads too, until the failure is raised.
local ffi = require "ffi"

local UNDEFINED = 0 / 0

local View = {}
local methods = {}

function View.__index(view, key)
  if key ~= 0 then
    return methods[key]
  end
  local value = view:pointer()[0]
  assert(value % 1 == 0, "a condition is undefined")
  return value
end

local function packed(shape)
  local strides, count = {}, 1
  for k = #shape, 1, -1 do
    strides[k], count = count, count * shape[k]
  end
  return strides, count
end

local function derive(view, origin, shape, strides)
  assert(not view.store.freed, "the data is freed")
  local own_strides, count = packed(shape)
  return setmetatable({
    context = view.context,
    store = view.store,
    origin = origin,
    shape = shape,
    strides = strides or own_strides,
    count = count,
  }, View)
end

--- Data that holds no more than `most` elements, however large its shape is.
function View.new(context, shape, values, most)
  local view = derive({ context = context, store = { values = values } }, 0, shape)
  if not values then
    view.count = math.min(view.count, most)
    view.store.values = ffi.new("double[?]", view.count, UNDEFINED)
  end
  view.store.count = view.count
  if context then
    table.insert(context.stores, view.store) -- tasks hold bare pointers
  end
  return view
end

View.UNDEFINED = UNDEFINED

function methods:pointer()
  return self.store.values + self.origin
end

--- Where the i-th element lies, counted from the first.
function methods:offset(i)
  local shape, offset = self.shape, 0
  for k = #shape, 1, -1 do
    offset = offset + i % shape[k] * self.strides[k]
    i = math.floor(i / shape[k])
  end
  return offset
end

function methods:overlaps(other)
  local taken = {}
  for i = 0, self.count - 1 do
    taken[self.origin + self:offset(i)] = true
  end
  for i = 0, other.count - 1 do
    if taken[other.origin + other:offset(i)] then
      return true
    end
  end
  return false
end

function methods:view(...)
  local origin, shape = self.origin, { unpack(self.shape) }
  for k, side in ipairs { ... } do
    assert(side[1] + side[2] <= shape[k], "a view lies outside its data")
    origin, shape[k] = origin + side[1] * self.strides[k], side[2]
  end
  return derive(self, origin, shape, self.strides)
end

function methods:slice(first, count)
  return self:view { first, count }
end

function methods:reshape(...)
  return derive(self, self.origin, { ... })
end

function methods:split(parts)
  local views, size = {}, self.shape[1] / parts
  for k = 1, parts do
    views[k] = self:slice((k - 1) * size, size)
  end
  return views
end

function methods:get()
  local values, pointer, tainted = {}, self:pointer(), false
  for i = 1, self.count do
    values[i] = pointer[self:offset(i - 1)]
    tainted = tainted or values[i] % 1 > 0
  end
  self.context:wait(self, tainted)
  return values
end

local function store(view, value_at)
  view.context:submit({ view }, function()
    local values, pointer = {}, view:pointer()
    for i = 1, view.count do
      values[i] = value_at(i)
    end
    for i = 1, view.count do
      pointer[view:offset(i - 1)] = values[i]
    end
  end)
  return view
end

function methods:fill(value)
  return store(self, function()
    return value
  end)
end

function methods:set(values)
  return store(self, function(i)
    return values[i]
  end)
end

function methods:copy(source)
  assert(not source.store.freed, "the data is freed")
  return store(self, function(i)
    return source:pointer()[source:offset(i - 1)]
  end)
end

function methods:free()
  self.store.freed = true
end

function methods:detach()
  self.store.freed = true
end

function methods:rw()
  local access = derive(self, self.origin, self.shape, self.strides)
  access.accumulates = true
  return access
end

-- Only the runtime cares about these.
for name in ("read write touch flush prefetch acquire release ready"):gmatch("%a+") do
  methods[name] = function(view)
    return view
  end
end

return View
