-- Random shapes and types, against NumPy. $MOONFLOW_FUZZ and $MOONFLOW_SEED give a longer run.
local ffi = require "ffi"
local mf = require "moonflow"
local programs = require "spec.support.programs"
local random_functions = require "spec.support.random_functions"
local support = require "spec.support.backends"

local python = require "spec.support.python" "import numpy"
if not python then
  pending("algorithms against NumPy (needs python3-numpy)")
  return
end

local TYPES = { "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f16", "f32", "f64" }
local C_TYPES = { f32 = "float", f64 = "double", complex64 = "float", complex128 = "double" }
local TOLERANCES = { f16 = 4e-3, f32 = 1e-4, f64 = 1e-12, complex64 = 1e-4, complex128 = 1e-12 }

local function pick(list)
  return list[math.random(#list)]
end

local function shape_of(rank, sizes)
  local shape = {}
  for k = 1, rank do
    shape[k] = pick(sizes)
  end
  return shape
end

local function bytes_of(data)
  return #data * tostring(data.type):match("%d+") / 8
end

support.describe("NumPy agrees with", function(device)
  local ctx, folder, lines, files

  local function random(name, shape, special)
    local data, values = ctx:data(name, shape), {}
    local real, complex = not name:find("^[iu]"), name:find("^c")
    for k = 1, #data * (complex and 2 or 1) do
      values[k] = real and math.random(-400, 400) / 64 or math.random(name:find("u") and 0 or -99,
        99)
      if special and real and math.random(40) == 1 then
        values[k] = pick { 0 / 0, 1 / 0, -1 / 0, 0, -1 / math.huge }
      end
    end
    local memory = complex and ffi.new(C_TYPES[name] .. "[?]", #values + 1, values)
    return #data == 0 and data:set(ffi.new("char[1]"))
      or complex and data:set(ffi.cast("void *", memory))
      or data:set(values)
  end

  local function write(data)
    local bytes = ffi.new("char[?]", bytes_of(data) + 1)
    data:get(bytes)
    files = files + 1
    return ("%s %s %s"):format(tostring(data.type), table.concat(data.shape, ","),
      programs.write(folder .. "/" .. files, ffi.string(bytes, bytes_of(data))))
  end

  local function expect(formula, tolerance, ...)
    local fields = { formula, tolerance or 0 }
    for k, data in ipairs { ... } do
      fields[k + 2] = write(data)
    end
    lines[#lines + 1] = table.concat(fields, "\t") .. "\n"
  end

  local function cases(name, count, body)
    it(name, function()
      ctx, folder, lines, files = mf.context { device = device }, programs.new_folder(), {}, 0
      finally(function()
        ctx:finalize()
        programs.remove(folder)
      end)
      local first = random_functions.first_seed()
      for seed = first, first + random_functions.case_count(count) - 1 do
        math.randomseed(seed)
        body()
      end
      assert.equal("", (programs.succeed { python, "spec/support/numpy_peer.py",
        programs.write(folder .. "/cases", table.concat(lines)) }))
    end)
  end

  cases("operators, in values, types and broadcasting", 6, function()
    local shape = shape_of(math.random(4), { 0, 1, 2, 3, 5, 7, 3, 5 })
    local other = { unpack(shape, math.random(#shape)) }
    other[math.random(#other)] = 1
    local a, b = random(pick(TYPES), shape), random(pick(TYPES), other)
    local formula = pick { "a + b", "(a - b) * a", "a / b", "-a * b + 3", "(a * b) / 2", "a * 0.5" }
    expect(formula, 0, loadstring("local a, b = ... return " .. formula)(a, b):eval(), a, b)
  end)

  cases("the reductions of an axis or of all", 7, function()
    local shape = shape_of(math.random(3), { 1, 2, 5, 33 })
    shape[math.random(#shape)] = pick { 1, 7, 2049, 5000 }
    local name = pick { "sum", "mean", "min", "max", "argmin", "argmax" }
    local adds, axis = name == "sum" or name == "mean", math.random(0, #shape)
    local a = random(pick(TYPES), shape, not adds)
    local result = a[name](a, axis > 0 and axis or nil)
    expect(("a%s.%s(%s)"):format(adds and a.type:find("f") and ".astype('f8')" or "", name,
      axis > 0 and axis - 1 or ""), adds and TOLERANCES[result.type], result, a)
  end)

  cases("scan and select", 2, function()
    local a = random(pick(TYPES), { pick { 0, 1, 17, 4097, 30001 } }, true)
    local op, out, count = pick { "sum", "min", "max" }, ctx:data(a.type, #a), ctx:scalar("i64")
    ctx:scan(out, op, #a, function(i) return a[i] end)
    local rounds = op == "sum" and TOLERANCES[a.type]
    expect(("np.%s.accumulate(a, dtype=%s)"):format(op == "sum" and "add" or op .. "imum",
      rounds and "'f8'" or "a.dtype"), rounds, out, a)
    ctx:select(out, count, #a, function(i) return a[i] > 2, a[i] end)
    expect("a[a > 2]", 0, out:slice(0, count:get()), a)
  end)

  cases("sort", 2, function()
    local a = random(pick(TYPES), { pick { 0, 1, 300, 6145, 20011 } }, true)
    local b, descending = random(pick(TYPES), a.shape), math.random(2) == 1
    local keys, values = a:eval(), b:eval()
    ctx:sort(keys, values, { descending = descending })
    local order = ("[stable_order(a, %s)]"):format(descending and "True" or "False")
    expect("a" .. order, 0, keys, a)
    expect("b" .. order, 0, values, a, b)
  end)

  cases("matmul", 40, function()
    local name = pick { "f32", "f64", "f32", "f64", "complex64", "complex128" }
    local m, n, k = unpack(shape_of(3, { 0, 1, 1, 2, 3, 17, 40 }))
    local batch = shape_of(math.random(0, 2), { 1, 2, 3 })
    local function operand(rows, columns)
      local form = math.random(4)
      if form == 1 then
        return random(name, { k })
      end
      local shape, axes = { unpack(batch, math.random(#batch + 1)) }, {}
      shape[#shape + 1], shape[#shape + 2] = form == 2 and columns or rows, 50
      local sides = {}
      for axis, size in ipairs(shape) do
        sides[axis], axes[axis] = axis < #shape and { 0, size }
          or { 3, form == 2 and rows or columns }, axis
      end
      axes[#axes - 1], axes[#axes] = #axes, #axes - 1
      local tile = random(name, shape):view(unpack(sides))
      return tile, form == 2 and tile:transpose(unpack(axes))
    end
    local a, a_turned = operand(m, k)
    local b, b_turned = operand(k, n)
    local shape = { unpack(batch, #batch - math.max(#a.shape, #b.shape, 2) + 3) }
    shape[#shape + 1] = #a.shape > 1 and m or nil
    shape[#shape + 1] = #b.shape > 1 and n or nil
    local c, beta = random(name, shape), k > 0 and pick { 0, 0.5 } or 0
    local out = ctx:data(name, shape):copy(c)
    ctx:matmul(out, a_turned or a, b_turned or b, { alpha = 2, beta = beta })
    expect(("2 * a%s @ b%s + %s * c"):format(a_turned and ".swapaxes(-1, -2)" or "",
      b_turned and ".swapaxes(-1, -2)" or "", beta), TOLERANCES[name], out, a, b, c)
  end)

  cases("fft", 6, function()
    local real, complex = unpack(pick { { "f32", "complex64" }, { "f64", "complex128" } })
    local shape = shape_of(math.random(4), { 1, 2, 3, 7, 8, 12 })
    local dimensions, half = math.random(#shape), { unpack(shape) }
    half[#half] = math.floor(half[#half] / 2) + 1
    local axes = ("axes=range(-%d, 0)"):format(dimensions)
    local function transform(x, name, sizes, inverse)
      local out = ctx:data(name, sizes)
      ctx:fft(out, x, { dimensions = dimensions, inverse = inverse })
      return out
    end
    local z, x = random(complex, shape), random(real, shape)
    local spectrum = transform(x, complex, half)
    expect("np.fft.fftn(a, " .. axes .. ")", TOLERANCES[real], transform(z, complex, shape), z)
    expect("np.fft.ifftn(a, " .. axes .. ")", TOLERANCES[real], transform(z, complex, shape, true),
      z)
    expect("a", TOLERANCES[real], transform(spectrum, real, shape, true), x)
    expect("np.fft.rfftn(a, " .. axes .. ")", TOLERANCES[real], spectrum, x)
  end)
end)
