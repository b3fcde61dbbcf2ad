-- Adds the algorithms and expressions to the module. Each loads when it is first called.
local runtime = require "moonflow.algorithms.runtime"

local algorithms = {}

---@param module string
---@param name string
---@return function
local function lazily(module, name)
  local path = "moonflow.algorithms." .. module
  return function(...)
    return require(path)[name](...)
  end
end

--- ctx:reduce, which leaves to the core what that folds itself: one number, by a built-in
--- operation.
local function front_of_reduce(native)
  local reduce, general = runtime.reduce, lazily("reduce", "reduce")
  local is_number = setmetatable({}, { __mode = "k" })
  return function(ctx, out, op, ...)
    if not is_number[out] then
      local is_plain = native.is_plain_result(out)
      if is_plain == nil then
        return reduce(ctx, out, op, ...)
      end
      is_number[out] = is_plain or nil
    end
    if is_number[out] and type(op) == "string" and op ~= "argmin" and op ~= "argmax" then
      return reduce(ctx, out, op, ...)
    end
    return general(ctx, out, op, ...)
  end
end

---@param mf table the module
---@param Context table
---@param native table
function algorithms.install(mf, Context, native)
  runtime.connect(mf, Context, native)
  Context.reduce = front_of_reduce(native)
  for name, module in pairs { scan = "scan", offsets = "scan", select = "scan", sort = "sort",
    matmul = "matmul", fft = "fft" } do
    Context[name] = lazily(module, name)
  end

  mf.map = lazily("expression", "map")
  for _, name in ipairs(runtime.METAMETHODS) do
    native.set_data_metamethod("__" .. name, lazily("expression", name))
  end
  for _, name in ipairs(runtime.METHODS) do
    native.Data[name] = lazily("expression", name)
  end
  local copy, assign, nodes = native.Data.copy, lazily("expression", "assign"), runtime.nodes
  function native.Data.copy(data, source, ...)
    if nodes[source] then
      return assign(data, source, ...)
    end
    return copy(data, source, ...)
  end
end

return algorithms
