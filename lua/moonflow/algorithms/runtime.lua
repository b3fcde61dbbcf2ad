-- What the algorithms share: the natives, the number types, checks of arguments, and scratch data.

---@class mf.algorithms.Number
---@field bits integer
---@field real? boolean a floating-point type
---@field half? boolean one that computes as f32
---@field signed? boolean an integer type with a sign
---@field most number the largest count that it holds exactly

---@class mf.algorithms.Runtime
---@field native table
---@field mf table<string, any> a copy of the module, which no script can change
---@field reduce function the core's own
local runtime = {}

---@type table<any, mf.algorithms.Number>
runtime.NUMBERS = {
  f16 = { bits = 16, real = true, half = true, most = 2 ^ 11 },
  bf16 = { bits = 16, real = true, half = true, most = 2 ^ 8 },
  f32 = { bits = 32, real = true, most = 2 ^ 24 },
  f64 = { bits = 64, real = true, most = 2 ^ 53 },
}
for _, bits in ipairs { 8, 16, 32, 64 } do
  runtime.NUMBERS["i" .. bits] = { bits = bits, signed = true, most = 2 ^ (bits - 1) - 1 }
  runtime.NUMBERS["u" .. bits] = { bits = bits, most = 2 ^ bits - 1 }
end

--- The type of the parts of each complex type, by its name.
runtime.COMPLEX = { complex64 = "f32", complex128 = "f64" }

--- The functions of expression.lua that both data and expressions have.
runtime.METAMETHODS = { "add", "sub", "mul", "div", "mod", "pow", "unm" }
runtime.METHODS = { "cast", "transpose", "eval", "sum", "mean", "min", "max", "argmin", "argmax" }

--- The node behind each expression that a script holds.
---@type table<any, mf.algorithms.Node>
runtime.nodes = setmetatable({}, { __mode = "k" })

local native

---@param mf table
---@param Context table
---@param natives table
function runtime.connect(mf, Context, natives)
  native, runtime.native, runtime.reduce, runtime.mf = natives, natives, Context.reduce, {}
  for name, value in pairs(mf) do
    runtime.mf[name] = value
  end
end

---@param format string
function runtime.refuse(format, ...)
  native.fail("invalid_value", string.format(format, ...))
end

---@param shape number[]
---@return string
function runtime.show(shape)
  return "{" .. table.concat(shape, ", ") .. "}"
end

---@param shape number[]
---@param first? integer
---@param last? integer
---@return number
function runtime.product(shape, first, last)
  local count = 1
  for k = first or 1, last or #shape do
    count = count * shape[k]
  end
  return count
end

---@param a number[]
---@param b number[]
---@return boolean
function runtime.same(a, b)
  for k = 1, math.max(#a, #b) do
    if a[k] ~= b[k] then
      return false
    end
  end
  return true
end

---@param data moonflow.Data
---@return boolean
function runtime.is_contiguous(data)
  local shape, strides = data.shape, data.strides
  for k = 1, #shape do
    if shape[k] > 1 and strides[k] ~= runtime.product(shape, k + 1) then
      return false
    end
  end
  return true
end

--- Raises unless `value` is usable data of the context.
---@param ctx any
---@param value any
---@param what string
---@param rank? integer
---@return moonflow.Data
function runtime.check_data(ctx, value, what, rank)
  if native.kind(ctx) ~= "context" then
    native.wrong(ctx, "self", "a context")
  elseif native.kind(value) ~= "data" then
    native.wrong(value, what, "data")
  elseif value.type == "token" then
    runtime.refuse("%s must be data, not a token", what)
  elseif not rawequal(native.context_of(value), ctx) then
    runtime.refuse("%s belongs to another context", what)
  elseif rank and #value.shape ~= rank then
    runtime.refuse("%s must have %d dimension, but its shape is %s", what, rank,
      runtime.show(value.shape))
  end
  return value
end

---@param value any
---@param what string
---@return number
function runtime.check_count(value, what)
  native.check_count(value, what)
  return tonumber(value) --[[@as number]]
end

--- A copy of a table of options, or of nil.
---@param options any
---@param kinds table<string, string> the Lua type of each option
---@return table
function runtime.check_options(options, kinds, ...)
  native.check_none(...)
  if options ~= nil and type(options) ~= "table" then
    native.wrong(options, "the options", "a table")
  end
  local checked = {}
  for key, value in next, options or checked do
    if not kinds[key] then
      local names = {}
      for name in pairs(kinds) do
        names[#names + 1] = name
      end
      table.sort(names)
      runtime.refuse("unknown option '%s'; the options are: %s", tostring(key),
        table.concat(names, " "))
    elseif type(value) ~= kinds[key] then
      native.wrong(value, key, "a " .. kinds[key])
    end
    checked[key] = value
  end
  return checked
end

--- Whether tasks now go to a GPU, and the device's name.
---@param ctx moonflow.Context
---@return boolean
---@return string
function runtime.on_gpu(ctx)
  local device = ctx:current_place().device
  return string.find(device, "^cuda") ~= nil, device
end

local emulating = os and os.getenv and os.getenv("MOONFLOW_MAPPING") == "gpu"

--- Whether generated kernels take their form for a GPU, which the CPU back end can emulate.
---@param ctx moonflow.Context
---@return boolean
function runtime.maps_as_gpu(ctx)
  return emulating or (runtime.on_gpu(ctx))
end

--- The longest loop to give one index, which leaves most of a host's cap to the script's own loops.
---@return number
function runtime.longest_loop()
  local _, cap = native.limits()
  return cap > 0 and math.max(math.floor(cap / 4), 2) or math.huge
end

--- Gives back scratch data as soon as its tasks have run, and not when it is collected.
---@param ... moonflow.Data|false|nil
function runtime.free(...)
  for k = 1, select("#", ...) do
    local data = select(k, ...)
    if data then
      data:free()
    end
  end
end

--- Submits a library task. `prepare(...)` gives its body and the bytes of its workspace, if it has
--- one, whose pointer follows those of the accesses. Their field `updated` is data that the task
--- reads before it writes it, and which must therefore have a value.
---@param ctx moonflow.Context
---@param name string
---@param accesses table
---@param prepare fun(...): function, number?
function runtime.library_task(ctx, name, accesses, prepare, ...)
  local workspace
  local submitted, failure = pcall(function(...)
    local body, bytes = prepare(...)
    workspace = bytes and bytes > 0 and ctx:data("u8", bytes)
    accesses[#accesses + 1] = workspace and workspace:write() or nil
    if not accesses.updated then
      return native.library_task(ctx, name, nil, 0, body, unpack(accesses))
    end
    native.library_task(ctx, name, nil, 0, function(stream, _, ...)
      body(stream, ...)
    end, accesses.updated:read(), unpack(accesses))
  end, ...)
  runtime.free(workspace)
  if not submitted then
    local code, message = string.match(tostring(failure), "^moonflow: ([%l_]+): (.*)")
    if code then
      native.fail(code, message)
    end
    error(failure, 0)
  end
end

return runtime
