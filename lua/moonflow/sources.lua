-- The front of mf.kernel, mf.module and mf.load_module: optional arguments, and `defines` as a map.
local sources = {}

---@param mf table
---@param native table
function sources.install(mf, _, native)
  ---@return string? definition nil for `false`
  local function definition(name, value)
    local kind = type(value)
    if type(name) ~= "string" then
      native.wrong(name, "a key of defines", "a name or a position in the list")
    elseif kind == "boolean" then
      return value and name or nil
    elseif kind == "number" then
      return name .. "=" .. string.format("%.17g", value)
    elseif kind ~= "string" then
      native.wrong(value, "the value of " .. name, "a string, a number or a boolean")
    end
    return name .. "=" .. value
  end

  --- Listed entries keep their order and named ones are sorted, so the disk cache finds them again.
  local function list_defines(defines)
    local list, named = {}, {}
    for k, text in ipairs(defines) do
      list[k] = text
    end
    for name, value in next, defines do
      if list[name] == nil then
        named[#named + 1] = definition(name, value)
      end
    end
    table.sort(named)
    for _, text in ipairs(named) do
      list[#list + 1] = text
    end
    return list
  end

  local function normalize(options)
    if type(options) ~= "table" or type(rawget(options, "defines")) ~= "table" then
      return options
    end
    local result = {}
    for key, value in next, options do
      result[key] = value
    end
    result.defines = list_defines(options.defines)
    return result
  end

  function mf.kernel(source, name, options, ...)
    if type(name) == "table" and options == nil then
      name, options = nil, name
    end
    return native.compile_kernel(source, name, normalize(options), ...)
  end

  function mf.module(source, options, ...)
    return native.compile_module(source, normalize(options), ...)
  end

  function mf.load_module(path, options, ...)
    return native.load_module(path, normalize(options), ...)
  end
end

return sources
