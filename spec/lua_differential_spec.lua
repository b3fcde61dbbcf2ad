local ffi = require "ffi"
local random_functions = require "spec.support.random_functions"
local support = require "spec.support.backends"
local mf = require "moonflow"

local TYPES, ROWS = random_functions.TYPES, random_functions.ROWS
local LENGTH, BATCH = 16, 4

local C_TYPES = { f32 = "float", f64 = "double" }
for bits in ("8 16 32 64"):gmatch("%d+") do
  C_TYPES["i" .. bits] = "int" .. bits .. "_t"
  C_TYPES["u" .. bits] = "uint" .. bits .. "_t"
end

local REALS = { 0, -1 / math.huge, 1, -1, 0.1, -2.5, 3, 1e15, 1e-3, 7.25, 0 / 0, math.huge, 2 ^ 53 }
local WHOLES = { 0, 1, -1, 2, 5, 127, -128, 40000, 2 ^ 31 - 1, -2 ^ 31, 2 ^ 40 + 3, -2 ^ 63, 9 }

-- The captured numbers of each run. The last `k` is a fraction, where the others are integers.
local NUMBERS = { { k = 3, a = 2 }, { k = 0, a = -1.75 }, { k = 1.5, a = 0.1 } }

local function random_inputs(seed)
  local generator, inputs = random_functions.generator(seed), {}
  for _, name in ipairs(TYPES) do
    inputs[name] = ffi.new(C_TYPES[name] .. "[?]", LENGTH)
    for i = 0, LENGTH - 1 do
      inputs[name][i] = name:find("f") and generator:pick(REALS) or 0LL + generator:pick(WHOLES)
    end
  end
  return inputs
end

local function new_outputs()
  local outputs = {}
  for _, name in ipairs(TYPES) do
    outputs[name] = ffi.new(("%s[%d][%d]"):format(C_TYPES[name], BATCH * ROWS, LENGTH))
  end
  return outputs
end

-- Several functions share a kernel, because a compile costs more than all the rest.
local function batch_source(first_seed)
  local parts = { "local mf, x, out, n, k, a, yes, no = ...", random_functions.PRELUDE }
  local calls = {}
  for case = 0, BATCH - 1 do
    local body = random_functions.body(first_seed + case, case * ROWS)
    parts[#parts + 1] = ("local function f%d(i) %s end"):format(case, body)
    calls[#calls + 1] = ("f%d(i)"):format(case)
  end
  return table.concat(parts, "\n") .. "\nreturn function(i) " .. table.concat(calls, " ") .. " end"
end

local function instantiate(source, rounding, inputs, outputs, numbers)
  local chunk = assert(loadstring((source:gsub("@", rounding)), "=random"))
  -- The interpreter is the reference: traces differ from it, and between builds, on NaN and -0.
  jit.off(chunk, true)
  return chunk(mf, inputs, outputs, LENGTH, numbers.k, numbers.a, true, false)
end

local function run_plain(source, inputs, numbers)
  local outputs = new_outputs()
  local fn = instantiate(source, "mf.f32", inputs, outputs, numbers)
  for i = 0, LENGTH - 1 do
    fn(i)
  end
  return outputs
end

local function run_kernel(ctx, source, inputs, numbers)
  local x, out, outputs = {}, {}, new_outputs()
  for _, name in ipairs(TYPES) do
    x[name] = ctx:data(name, LENGTH):set(inputs[name])
    out[name] = ctx:zeros(name, BATCH * ROWS, LENGTH)
  end
  ctx:parallel_for(LENGTH, instantiate(source, "", x, out, numbers))
  for _, name in ipairs(TYPES) do
    out[name]:get(outputs[name][0] + 0)
  end
  return outputs
end

local function identical(a, b)
  if type(a) == "number" then
    return a == b and 1 / a == 1 / b or a ~= a and b ~= b
  end
  return a == b
end

local function compare(expected, actual, first_seed, numbers)
  for _, name in ipairs(TYPES) do
    for cell = 0, BATCH * ROWS * LENGTH - 1 do
      local row, i = math.floor(cell / LENGTH), cell % LENGTH
      local want, got = expected[name][row][i], actual[name][row][i]
      if not identical(want, got) then
        local case = math.floor(row / ROWS)
        local body = random_functions.body(first_seed + case, case * ROWS)
        error(("MOONFLOW_SEED=%d, k = %g: out.%s[%d][%d] is %s, not %s, after%s"):format(first_seed,
          numbers.k, name, row, i, got, want, body))
      end
    end
  end
end

support.describe("random functions", function(device)
  it("give the same bits as kernels and in plain LuaJIT", function()
    local ctx = mf.context { device = device }
    local first = random_functions.first_seed()
    for seed = first, first + random_functions.case_count(12) - 1, BATCH do
      local source, inputs = batch_source(seed), random_inputs(seed)
      for _, numbers in ipairs(NUMBERS) do
        local expected = run_plain(source, inputs, numbers)
        compare(expected, run_kernel(ctx, source, inputs, numbers), seed, numbers)
      end
    end
    ctx:finalize()
  end)
end)
