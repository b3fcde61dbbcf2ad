-- Lua kernels from text. A kernel has no `...` and indexes data once per dimension, so the
-- algorithms write theirs out for each rank, type and number of arguments. A text holds fixed words
-- and numbers only: whatever is the script's reaches the kernel as an argument.
local helpers = require("moonflow.kernels").helpers
local runtime = require "moonflow.algorithms.runtime"

local native, mf = runtime.native, runtime.mf

local template = {}

local MAX_KERNELS = 1024
local OPENING = "local cast, bitcast, tonumber, floor, min, bit, getmetatable, call, term, "
  .. "selected = ... return "

local kernels, kernel_count = {}, 0

--- Replaces each $name by that field, a list by its entries with commas between them.
---@param text string
---@param fields table<string, any>
---@return string
function template.fill(text, fields)
  return (string.gsub(text, "%$([%a_]+)", function(name)
    local field = fields[name]
    return type(field) == "table" and table.concat(field, ", ") or field or ""
  end))
end

--- Such as {"i1", "i2"}, followed by the entries of `rest`.
---@param prefix string
---@param count integer
---@param rest? string[]
---@return string[]
function template.names(prefix, count, rest)
  local names = {}
  for k = 1, count do
    names[k] = prefix .. k
  end
  for k, name in ipairs(rest or {}) do
    names[count + k] = name
  end
  return names
end

--- Such as "[i1][i2]", or "[0]" for a scalar.
---@param indices string[]
---@return string
function template.subscripts(indices)
  return "[" .. (indices[1] and table.concat(indices, "][") or "0") .. "]"
end

--- The function that a text defines. It counts as written on the script's line that is running, so
--- that is what errors and profiles name, and each line has its own share of compiled bodies.
---@param text string
---@return function
function template.kernel(text)
  local position = native.position()
  local key = position .. text
  if not kernels[key] then
    local file, line = string.match(position, "^(.*):(%d+)$")
    local source = string.rep("\n", (tonumber(line) or 1) - 1) .. OPENING
      .. string.gsub(text, "%s+", " ")
    local chunk, problem = loadstring(source, "=" .. (file or "?"))
    if not chunk then
      native.fail("compile_error", "the kernel is too large: " .. problem)
    elseif kernel_count == MAX_KERNELS then
      kernels, kernel_count = {}, 0
    end
    ---@cast chunk function
    kernels[key] = chunk(mf.cast, mf.bitcast, tonumber, math.floor, math.min, bit, getmetatable,
      helpers.call, helpers.term, helpers.selected)
    kernel_count = kernel_count + 1
  end
  return kernels[key]
end

local function unchanged(kernel)
  return kernel
end

--- Takes a script's kernel out of mf.fast or mf.exact.
---@param kernel any
---@param what? string
---@return function fn
---@return fun(kernel: function): function rule gives another kernel the same arithmetic
function template.unwrap(kernel, what)
  local fn, fast = native.unwrap(kernel)
  if type(fn) ~= "function" then
    native.wrong(kernel, what or "the kernel", "a Lua function")
  end
  return fn, fn == kernel and unchanged or fast and mf.fast or mf.exact
end

return template
