-- Adds assert.data_equal and assert.data_near to busted. Each side is data, an expression, or what
-- `get` would give: nested tables, or one element.

local luassert = require "luassert"
local mf = require "moonflow"
local say = require "say"

local NARROW_FLOATS = { f16 = true, bf16 = true, f32 = true }

---@param value any
---@return boolean
local function is_number(value)
  return type(value) == "number" or type(value) == "cdata" and tonumber(value) ~= nil
end

--- Whether it is a vector, a matrix or a complex number.
---@param value any
---@return boolean
local function has_components(value)
  return type(value) == "table" and rawget(value, "parts") ~= nil and getmetatable(value) ~= nil
end

---@param side any
---@param what string
---@return any elements, string? type of the numbers, if the side has one
local function fetch(side, what)
  local class = getmetatable(side)
  if class == "moonflow.data" or class == "moonflow.expression" then
    local element = side.type
    assert(element ~= "token", what .. " is a token, which has no elements")
    return side:get(), type(element) == "string" and element or element.component
  elseif type(side) ~= "table" and not is_number(side) then
    error(what .. " must be data, an expression, a table or a number, not " .. type(side), 0)
  end
  return side, nil
end

--- A value as the tables that `set` takes in its place.
---@param value any
---@return any
local function as_tables(value)
  if not has_components(value) then
    return value
  end
  local T, list = value.type, {}
  for k = 0, T.count - 1 do
    if T.kind == "matrix" then
      local row = math.floor(k / T.columns) + 1
      list[row] = list[row] or {}
      table.insert(list[row], value.parts[k])
    else
      list[k + 1] = value.parts[k]
    end
  end
  return list
end

---@param value any
---@return string
local function show(value)
  if type(value) == "table" then
    return value[1] == nil and next(value) and "a table" or ("a list of %d"):format(#value)
  elseif type(value) == "number" and tonumber(tostring(value)) ~= value then
    return ("%.17g"):format(value)
  end
  return tostring(value)
end

--- The positions of a list, or the sorted names of both structs' fields.
---@param a table
---@param b table
---@return (integer|string)[]
local function keys_of(a, b)
  local keys, seen = {}, {}
  for _, side in ipairs { a, b } do
    for key in pairs(side) do
      keys[#keys + 1] = not seen[key] and key or nil
      seen[key] = true
    end
  end
  table.sort(keys, function(first, second)
    if type(first) ~= type(second) then
      return type(first) < type(second)
    end
    return first < second
  end)
  return keys
end

---@param path (integer|string)[]
---@return string
local function show_path(path)
  local steps = {}
  for k, key in ipairs(path) do
    steps[k] = type(key) == "number" and ("[%d]"):format(key - 1) or "." .. key
  end
  return #path > 0 and " at " .. table.concat(steps) or ""
end

--- NaN equals NaN. Integers of 64 bits are subtracted before they are rounded to doubles.
---@param a number|ffi.cdata*
---@param b number|ffi.cdata*
---@param tolerance number
---@return boolean
local function agree(a, b, tolerance)
  local x, y = tonumber(a), tonumber(b)
  if x ~= x or y ~= y then
    return x ~= x and y ~= y
  elseif x ~= y and (type(a) == "number" or type(b) == "number" or (x < 0) ~= (y < 0)) then
    return math.abs(x - y) <= tolerance
  end
  return a == b or tonumber(a > b and a - b or b - a) <= tolerance
end

--- How the two differ, or nil. Numbers in a table are first rounded as the other side's data would
--- store them, so that 0.1 equals the f32 that was set from it.
---@param expected any
---@param actual any
---@param tolerance number
---@return string?
local function find_difference(expected, actual, tolerance)
  local wanted, wanted_type = fetch(expected, "the expected value")
  local found, found_type = fetch(actual, "the actual value")
  local rounding = not (wanted_type and found_type) and (wanted_type or found_type)
  local function round(number)
    return NARROW_FLOATS[rounding] and mf.cast(rounding --[[@as "f32"]], number) or number
  end
  local path, total, differing, first = {}, 0, 0, nil
  local function describe(a, b)
    return ("%s: expected %s, got %s"):format(show_path(path), show(a), show(b))
  end
  local function walk(a, b)
    a, b = as_tables(a), as_tables(b)
    if is_number(a) and is_number(b) then
      total = total + 1
      if not agree(round(a), round(b), tolerance) then
        differing, first = differing + 1, first or describe(a, b)
      end
      return nil
    elseif type(a) ~= "table" or type(b) ~= "table" or #a ~= #b then
      return "the shapes differ" .. describe(a, b)
    end
    local keys = #a == 0 and keys_of(a, b)
    for k = 1, keys and #keys or #a do
      local key = keys and keys[k] or k
      path[#path + 1] = key
      local mismatch = walk(a[key], b[key])
      path[#path] = nil
      if mismatch then
        return mismatch
      end
    end
  end
  return walk(wanted, found) or first and ("%d of %d values differ%s, first%s"):format(differing,
    total, tolerance > 0 and " by more than " .. tolerance or "", first)
end

---@param name string
---@param takes_tolerance boolean
local function register(name, takes_tolerance)
  local function check(state, arguments)
    local tolerance = 0
    if takes_tolerance then
      tolerance = arguments[3]
      assert(type(tolerance) == "number" and tolerance >= 0, "the tolerance must be a number >= 0")
    end
    local difference = find_difference(arguments[1], arguments[2], tolerance)
    local note = arguments[takes_tolerance and 4 or 3]
    state.failure_message = (note ~= nil and tostring(note) .. ": " or "")
      .. (difference or "expected a difference, and found none")
    return not difference
  end
  say:set("assertion." .. name, name .. " failed")
  luassert:register("assertion", name, check, "assertion." .. name, "assertion." .. name)
end

register("data_equal", false)
register("data_near", true)

return true
