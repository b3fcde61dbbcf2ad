-- tostring(data): its address, name, type and shape, and then its values if they can be had.

local layouts = require "moonflow.values.layouts"
local text_of = require("moonflow.values.text").of

local display = {}

-- Data of more elements shows only so many entries at each end of a dimension, as in NumPy.
local MOST_ELEMENTS, EDGE = 1000, 3

---@param data moonflow.Data
---@param peek fun(data: moonflow.Data, offset: integer): any
---@return string? text nil if some element cannot be read
local function show_values(data, peek)
  local shape, strides, layout = data.shape, data.strides, layouts.of(data.type)
  local function show(level, offset)
    if level > #shape then
      local value = peek(data, offset)
      return value and text_of(layout, value)
    end
    local entries, index = {}, 0
    while index < shape[level] do
      if #data > MOST_ELEMENTS and index == EDGE and shape[level] > 2 * EDGE then
        entries[#entries + 1], index = "...", shape[level] - EDGE
      end
      local entry = show(level + 1, offset + index * strides[level])
      if not entry then
        return nil
      end
      entries[#entries + 1], index = entry, index + 1
    end
    local between = level < #shape and string.rep("\n", #shape - level) .. string.rep(" ", level)
    return "{" .. table.concat(entries, "," .. (between or " ")) .. "}"
  end
  return #data == 0 and "{}" or show(1, 0)
end

---@param native table
function display.install(_, _, native)
  native.set_data_metamethod("__tostring", function(data)
    local text, name = native.identify(data)
    if not name then
      return text
    end
    text = text .. (name == "" and " " or " '" .. name .. "' ") .. tostring(data.type)
    if data.type == "token" then
      return text
    end
    local extents, values = {}, show_values(data, native.peek)
    for k, extent in ipairs(data.shape) do
      extents[k] = string.format("%.0f", extent)
    end
    text = #extents > 0 and text .. "[" .. table.concat(extents, ", ") .. "]" or text
    return values and text .. (#extents > 1 and #data > 0 and "\n" or " ") .. values or text
  end)
end

return display
