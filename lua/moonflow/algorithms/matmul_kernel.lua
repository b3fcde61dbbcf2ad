-- ctx:matmul as Lua kernels, for a restricted state: a cancel cannot end a library's call.
local expression = require "moonflow.algorithms.expression"
local runtime = require "moonflow.algorithms.runtime"
local template = require "moonflow.algorithms.template"

local PRODUCT = [[
  function($indices, c, a, b, first, last, alpha, beta)
    local function term(k) return a$left * b$right end
    local sum = term(first)
    for k = first + 1, last do sum = sum + term(k) end
    c$target = alpha * sum $kept
  end]]

--- The operand as data of that type that `c` does not overlap, and whether that is scratch.
local function as_data(ctx, node, element, c)
  if node.kind == "data" and node.type == element and not runtime.native.overlaps(node.data, c) then
    return node.data, false
  end
  return expression.store(node, ctx:data(element, node.shape)), true
end

--- `batch` has the indices of the result's batch dimensions, and `own` those that follow them.
local function subscripts(shape, batch, own)
  local indices, count = {}, #shape - #own
  for k = 1, count do
    indices[k] = shape[k] == 1 and "0" or batch[#batch - count + k]
  end
  return (count > 0 and template.subscripts(indices) or "") .. template.subscripts(own)
end

--- c = alpha * a * b + beta * c, for checked nodes `a` and `b` whose inner dimension is not empty.
---@param ctx moonflow.Context
---@param c moonflow.Data
---@param element any the type to compute in
---@param alpha number
---@param beta number
return function(ctx, c, a, b, element, alpha, beta)
  local indices = template.names("i", #c.shape)
  local batch = { unpack(indices) }
  local column = #b.shape > 1 and table.remove(batch) or nil
  local row = #a.shape > 1 and table.remove(batch) or nil
  local fields = { indices = indices[1] and indices or "_", target = template.subscripts(indices),
    left = subscripts(a.shape, batch, row and { row, "k" } or { "k" }),
    right = subscripts(b.shape, batch, { "k", column }) }
  local left, left_is_scratch = as_data(ctx, a, element, c)
  local right, right_is_scratch = as_data(ctx, b, element, c)
  local length = a.shape[#a.shape]
  local chunk = math.min(length, runtime.longest_loop())
  for first = 0, length - 1, chunk do
    fields.kept = beta ~= 0 and "+ beta * c" .. fields.target or ""
    ctx:parallel_for(indices[1] and c.shape or 1, template.kernel(template.fill(PRODUCT, fields)),
      c, left, right, first, math.min(first + chunk, length) - 1, alpha, beta)
    beta = 1
  end
  runtime.free(left_is_scratch and left, right_is_scratch and right)
end
