-- What the C core knows of each element type, and the Lua objects that go with it. No script can
-- reach a layout, so the compiler may take its offsets on trust.

---@class mf.values.Field
---@field name string
---@field offset integer
---@field code integer
---@field layout mf.values.Layout

---@class mf.values.Layout
---@field code integer the mf_type
---@field name string
---@field device_name string in the source of a kernel
---@field kind "number"|"complex"|"vector"|"matrix"|"struct"
---@field size integer
---@field alignment integer
---@field component string of all but a struct, which are `count` such numbers, row by row
---@field count integer
---@field rows integer
---@field columns integer
---@field fields mf.values.Field[] of a struct
---@field fields_by_name table<string, mf.values.Field>
---@field object any what `data.type` gives: a number's name, or a type object
---@field metatable table of the values of all but a number

local layouts = { code_by_object = {}, code_by_metatable = {} }

local native, define

---@param natives table
---@param define_objects fun(layout: mf.values.Layout): table, table the type and the metatable
function layouts.open(natives, define_objects)
  native, define = natives, define_objects
end

---@param find fun(key: any): any
---@return table
local function remembered(find)
  return setmetatable({}, {
    __index = function(known, key)
      known[key] = find(key)
      return rawget(known, key)
    end,
  })
end

---@type table<integer, mf.values.Layout>
layouts.by_code = remembered(function(code)
  local layout = native.describe_type(code)
  layout.object = layout.name
  layout.fields_by_name = layout.fields and {}
  for _, field in ipairs(layout.fields or {}) do
    field.layout = layouts.by_code[field.code]
    layout.fields_by_name[field.name] = field
  end
  if layout.kind ~= "number" then
    layout.object, layout.metatable = define(layout)
    layouts.code_by_object[layout.object], layouts.code_by_metatable[layout.metatable] = code, code
  end
  return layout
end)

layouts.object_by_code = remembered(function(code)
  return layouts.by_code[code].object
end)

layouts.metatable_by_code = remembered(function(code)
  return layouts.by_code[code].metatable
end)

local code_by_name = remembered(function(name)
  local found = native.describe_type(name)
  return found and found.code
end)

--- The layout of a type, given its name or its object; nil for anything else.
---@param name any
---@return mf.values.Layout
function layouts.of(name)
  local code = type(name) == "string" and code_by_name[name] or layouts.code_by_object[name]
  return code and layouts.by_code[code]
end

return layouts
