-- The text of an element of any type, for tostring and print. Kernels run this too.

local text = {}

-- Enough digits to tell most values apart, and too few to show the error of a decimal fraction.
local FORMATS = { f16 = "%.4g", bf16 = "%.3g", f32 = "%.7g" }

--- A number with its sign, even if it is NaN. The compiler knows this function.
---@param pattern string
---@param number number
---@return string
function text.signed(pattern, number)
  local digits = string.format(pattern, number)
  return string.find(digits, "^-") and digits or "+" .. digits
end
local signed = text.signed

local function of_number(name, number, pattern)
  if name == "i64" or name == "u64" then
    return tostring(number)
  end
  return string.format(pattern, number)
end

local function of_components(layout, parts)
  local pattern, texts, rows = layout.component == "f32" and "%.7g" or "%.14g", {}, {}
  if layout.kind == "complex" then
    return string.format(pattern, parts[0]) .. signed(pattern, parts[1]) .. "i"
  end
  for k = 1, layout.count do
    texts[k] = of_number(layout.component, parts[k - 1], pattern)
  end
  for row = 1, layout.rows do
    rows[row] = table.concat(texts, ", ", (row - 1) * layout.columns + 1, row * layout.columns)
  end
  if layout.kind == "matrix" then
    return "((" .. table.concat(rows, "), (") .. "))"
  end
  return "(" .. table.concat(rows, ", ") .. ")"
end

---@param layout mf.values.Layout
---@param value any
---@return string
function text.of(layout, value)
  if layout.kind == "number" then
    return of_number(layout.name, value, FORMATS[layout.name] or "%.16g")
  elseif layout.kind ~= "struct" then
    return of_components(layout, value.parts)
  end
  local fields = {}
  for k = 1, #layout.fields do
    local field = layout.fields[k]
    fields[k] = field.name .. " = " .. text.of(field.layout, value[field.name])
  end
  return "{" .. table.concat(fields, ", ") .. "}"
end

return text
