-- ctx:fft. The libraries get contiguous data of one precision; anything else passes through
-- scratch.
local expression = require "moonflow.algorithms.expression"
local runtime = require "moonflow.algorithms.runtime"
local transforms = require "moonflow.algorithms.transforms"

local native, refuse, show, COMPLEX = runtime.native, runtime.refuse, runtime.show, runtime.COMPLEX

local fft = {}

local function halved(shape)
  local half = { unpack(shape) }
  half[#half] = math.floor(half[#half] / 2) + 1
  return half
end

--- The kind of transform, the type that the library reads, and the shape with every frequency.
local function classify(out, x, inverse)
  local real, from_complex = COMPLEX[tostring(out.type)], COMPLEX[tostring(x.type)]
  if not from_complex and not runtime.NUMBERS[x.type] then
    refuse("fft takes real or complex data, not %s", tostring(x.type))
  elseif real and not from_complex and not inverse and runtime.same(out.shape, halved(x.shape)) then
    return "from_real", real, x.shape
  elseif real and runtime.same(out.shape, x.shape) then
    return "complex", out.type, x.shape
  elseif real then
    refuse("the transform of %s %s cannot have the shape %s", tostring(x.type), show(x.shape),
      show(out.shape))
  elseif not inverse or out.type ~= "f32" and out.type ~= "f64" then
    refuse("out must be complex, or f32 or f64 for an inverse transform, not %s",
      tostring(out.type))
  elseif not runtime.same(x.shape, halved(out.shape)) then
    refuse("the inverse transform to real data of the shape %s takes %s, not %s", show(out.shape),
      show(halved(out.shape)), show(x.shape))
  end
  return "to_real", runtime.mf[out.type == "f32" and "complex64" or "complex128"], out.shape
end

--- cuFFT needs even real data to be aligned as a complex number.
local function suits_library(data, double)
  return runtime.is_contiguous(data) and native.byte_offset(data) % (double and 16 or 8) == 0
end

--- ctx:fft(out, x[, options])
function fft.fft(ctx, out, input, given, ...)
  native.allow("fft, whose plans take memory outside the cap")
  runtime.check_data(ctx, out, "out")
  local x = expression.node_of(input, "x")
  local options = runtime.check_options(given, { inverse = "boolean", dimensions = "number" }, ...)
  local rank = #x.shape
  local dimensions = options.dimensions or rank
  if not rawequal(x.context, ctx) then
    refuse("x belongs to another context")
  elseif not x.shape[dimensions] or #out.shape == 0 then
    refuse("cannot transform %.14g dimensions of the shape %s into %s", dimensions, show(x.shape),
      show(out.shape))
  end
  local kind, element, shape = classify(out, x, options.inverse)
  local transform = { kind = kind, inverse = options.inverse or false, recorded = ctx:depth() > 0,
    double = out.type == "f64" or tostring(out.type) == "complex128",
    sizes = { unpack(shape, rank - dimensions + 1) }, count = runtime.product(shape, 1,
    rank - dimensions) }
  local points = runtime.product(transform.sizes)
  if points == 0 then
    refuse("a transform needs at least one point, but the shape is %s", show(shape))
  elseif transform.count == 0 then
    return
  end

  -- A transform to real data destroys its input.
  local source = x.kind == "data" and x.type == element and kind ~= "to_real"
    and suits_library(x.data, transform.double) and x.data
  local target = suits_library(out, transform.double) and out or ctx:data(out.type, out.shape)
  local in_place = source and kind == "complex"
    and native.byte_offset(source) == native.byte_offset(target)
  local copy = (not source or not in_place and native.overlaps(source, target))
    and expression.store(x, ctx:data(element, x.shape))
  local accesses = { target:write(), copy and copy:rw() or x.data:read(),
    updated = in_place and source }
  local on_gpu, device = runtime.on_gpu(ctx)
  runtime.library_task(ctx, "fft", accesses, on_gpu and transforms.on_gpu or transforms.on_host,
    transform, device)
  if transform.inverse then
    out:copy(target * (1 / points))
  elseif not rawequal(target, out) then
    out:copy(target)
  end
  runtime.free(copy, not rawequal(target, out) and target)
end

return fft
