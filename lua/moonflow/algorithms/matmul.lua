-- ctx:matmul. An operand that the library can reach by strides is used in place: data, a tile, or a
-- transpose of either. Any other is computed into scratch data first.
local blas = require "moonflow.algorithms.blas"
local expression = require "moonflow.algorithms.expression"
local multiply_in_kernels = require "moonflow.algorithms.matmul_kernel"
local runtime = require "moonflow.algorithms.runtime"

local native, refuse, show = runtime.native, runtime.refuse, runtime.show

local matmul = {}

local MAX_SIZE = 2 ^ 31 - 1

--- The data behind a node and the node's strides in it, if it only exchanges that data's axes.
local function strided(node)
  if node.kind == "data" then
    return node.data, node.data.strides
  elseif node.kind ~= "transpose" then
    return nil
  end
  local data, stored = strided(node[1])
  if not stored then
    return nil
  end
  local strides = {}
  for k, axis in ipairs(node.axes) do
    strides[k] = stored[axis]
  end
  return data, strides
end

--- As four dimensions: two of batches, the rows and the columns. A dimension of one has no stride.
---@param gaps table<integer, boolean> which of the last two a vector lacks
local function widen(shape, strides, gaps)
  local sizes, steps, k = {}, {}, #shape
  for dimension = 4, 1, -1 do
    local size = not gaps[dimension] and shape[k]
    sizes[dimension], steps[dimension] = size or 1, size and size > 1 and strides[k] or 0
    k = size and k - 1 or k
  end
  return sizes, steps
end

---@return mf.algorithms.Matrices?
local function matrices_of(element, shape, strides, gaps)
  local sizes, steps = widen(shape, strides, gaps)
  local transposed = steps[4] > 1
  local across, along = transposed and 4 or 3, transposed and 3 or 4
  local leading = math.max(steps[across], sizes[along])
  if steps[along] > 1 then
    return nil
  elseif leading > MAX_SIZE then
    native.fail("unsupported", "matmul takes rows that are less than 2^31 elements apart")
  end
  return { type = tostring(element), transposed = transposed, leading = leading, stride = steps[2],
    outer = steps[1] }
end

local function check_shapes(c, a, b)
  if #a == 0 or #b == 0 then
    refuse("matmul takes matrices and vectors, not scalars")
  end
  local batch = expression.broadcast({ unpack(a, 1, #a - 2) }, { unpack(b, 1, #b - 2) })
  if not batch or a[#a] ~= b[math.max(#b - 1, 1)] then
    refuse("cannot multiply the shapes %s and %s", show(a), show(b))
  end
  ---@cast batch number[]
  batch[#batch + 1] = a[#a - 1]
  batch[#batch + 1] = #b > 1 and b[#b] or nil
  if not runtime.same(c, batch) then
    refuse("the product of %s and %s has the shape %s, not %s", show(a), show(b), show(batch),
      show(c))
  elseif math.max(a[#a], unpack(c)) > MAX_SIZE then
    native.fail("unsupported", "matmul takes dimensions below 2^31")
  end
end

local function check_types(c, a, b)
  local number = runtime.NUMBERS[a]
  if not (number and number.real or runtime.COMPLEX[tostring(a)]) then
    refuse("matmul takes floating-point or complex data, not %s", tostring(a))
  elseif a ~= b or c ~= a and not (number and number.half and c == "f32") then
    refuse("matmul takes data of one type, not %s = %s * %s; use cast", tostring(c), tostring(a),
      tostring(b))
  end
end

--- Makes an operand ready for the library. Gives its data, its matrices, and whether it is scratch.
---@return any, any, boolean
local function prepare(ctx, node, element, gaps, c)
  local data, strides = strided(node)
  local matrices = data and node.type == element and not native.overlaps(data, c)
    and matrices_of(element, node.shape, strides, gaps)
  if matrices then
    return data, matrices, false
  end
  data = expression.store(node, ctx:data(element, node.shape))
  return data, matrices_of(element, node.shape, data.strides, gaps), true
end

local function multiply(ctx, c, a, b, element, alpha, beta)
  if native.limits() then
    return multiply_in_kernels(ctx, c, a, b, element, alpha, beta)
  end
  local a_gaps, b_gaps = { [3] = #a.shape == 1 }, { [4] = #b.shape == 1 }
  local c_gaps = { [3] = a_gaps[3], [4] = b_gaps[4] }
  local sizes = widen(c.shape, c.strides, c_gaps)
  local product = { batches = sizes[1], count = sizes[2], m = sizes[3], n = sizes[4],
    k = a.shape[#a.shape], alpha = alpha, beta = beta, fast = native.has_fast_math(ctx),
    c = matrices_of(c.type, c.shape, c.strides, c_gaps) }
  local left, right, left_is_scratch, right_is_scratch
  left, product.a, left_is_scratch = prepare(ctx, a, element, a_gaps, c)
  right, product.b, right_is_scratch = prepare(ctx, b, element, b_gaps, c)
  local is_one_batch = true
  for _, matrices in ipairs { product.a, product.b, product.c } do
    is_one_batch = is_one_batch and matrices.outer == product.count * matrices.stride
  end
  if is_one_batch and product.batches * product.count <= MAX_SIZE then
    product.batches, product.count = 1, product.batches * product.count
  end
  local on_gpu, device = runtime.on_gpu(ctx)
  local accesses = { beta == 0 and c:write() or c:rw(), left:read(), right:read(),
    updated = beta ~= 0 and c }
  runtime.library_task(ctx, "matmul", accesses, on_gpu and blas.on_gpu or blas.on_host, product,
    device)
  runtime.free(left_is_scratch and left, right_is_scratch and right)
end

--- ctx:matmul(c, a, b[, options])
function matmul.matmul(ctx, c, left, right, given, ...)
  runtime.check_data(ctx, c, "c")
  local a, b = expression.node_of(left, "a"), expression.node_of(right, "b")
  local options = runtime.check_options(given, { alpha = "number", beta = "number" }, ...)
  local alpha, beta = options.alpha or 1, options.beta or 0
  if not rawequal(a.context, ctx) or not rawequal(b.context, ctx) then
    refuse("an operand of matmul belongs to another context")
  end
  check_types(c.type, a.type, b.type)
  check_shapes(c.shape, a.shape, b.shape)
  local number = runtime.NUMBERS[a.type]
  if #c == 0 then
    return
  elseif a.shape[#a.shape] == 0 and beta == 0 then
    c:fill(number and 0 or c.type(0, 0))
  elseif a.shape[#a.shape] == 0 then
    c:copy(c * beta)
  elseif not (number and number.half) or runtime.on_gpu(ctx) and not native.limits() then
    multiply(ctx, c, a, b, a.type, alpha, beta)
  elseif c.type == "f32" then -- only the GPU's library has 16-bit types
    multiply(ctx, c, a, b, "f32", alpha, beta)
  else
    local wide = beta == 0 and ctx:data("f32", c.shape) or c:cast("f32"):eval()
    multiply(ctx, wide, a, b, "f32", alpha, beta)
    expression.store(expression.node_of(wide), c)
    wide:free()
  end
end

return matmul
