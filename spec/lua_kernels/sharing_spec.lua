-- One program for each mapping of a GPU's, at sizes that select it. Each runs on a GPU if there
-- is one, and on the emulator, where its source shows the mapping and goes to NVRTC too.
local emulator = require "spec.support.emulator"
local nvrtc = require "spec.support.nvrtc"
local programs = require "spec.support.programs"
local support = require "spec.support.backends"

-- `program(run, array)` runs on plain arrays and then on data; it returns the array to compare.
local SCRIPT = [[
local ffi, mf = require "ffi", require "moonflow"
local function program(run, array)
  %s
end
local function filled(count, value)
  local values = ffi.new("double[?]", count)
  for k = 0, count - 1 do values[k] = value and value(k) or 0 end
  return values
end
local storage = {}
local plain = program(function(range, fn)
  for i = 0, range[1] - 1 do
    for j = 0, (range[2] or 1) - 1 do fn(i, j) end
  end
end, function(shape, value)
  local values, rows = filled(shape[1] * (shape[2] or 1), value), {}
  for i = 0, shape[2] and shape[1] - 1 or -1 do rows[i] = values + i * shape[2] end
  storage[shape[2] and rows or values] = values
  return shape[2] and rows or values
end)
local ctx, tasks = mf.context(), {}
local result = program(function(range, fn) tasks[#tasks + 1] = { range, fn } end,
  function(shape, value)
    return ctx:data("f64", shape):set(filled(shape[1] * (shape[2] or 1), value))
  end)
local graph = ctx:record(function()
  for _, task in ipairs(tasks) do ctx:parallel_for(task[1], task[2]) end
end)
graph:launch()
local got = filled(#result)
result:get(got)
print(ffi.string(got, 8 * #result) == ffi.string(storage[plain], 8 * #result))]]

local ROWS = [[
  local n, m = %d, %d
  local a, y = array({ n, m }, function(k) return math.sin(k) end), array { n }
]]
local SPARSE = [[
  local n = 70
  local starts = array({ n + 1 }, function(i) return 9 * i + (i > 30 and 3000 or 0) end)
  local a, y = array({ 9 * n + 3000 }, function(k) return math.sin(k) end), array { n }
]]

local CASES = {
  { "sums rows in order", "layout = 5.*mf_ordered{}", ROWS:format(37, 531) .. [[
    run({ n }, function(i)
      local sum = 0
      for j = 0, m - 1 do
        if a[i][j] > -0.5 then sum = sum + a[i][j] end
      end
      y[i] = sum
    end)
    return y]] },
  { "sums columns in order, into the element", "layout = 6", ROWS:format(45, 45) .. [[
    run({ m }, function(j)
      for i = n - 1, 0, -1 do y[j] = y[j] + a[i][j] end
    end)
    return y]] },
  { "finds the serial maximum, past NaN and -0", "layout = 5.*mf_any_order<false>%(phis", [[
    local n, m = 6, 300
    local a, y = array({ n, m }, function(k)
      return k % 701 == 350 and 0 / 0 or k > 1500 and (k % 2 - 0.5) * 0 or math.sin(k) / (1 + k % m)
    end), array { n }
    run({ n }, function(i)
      local most = -math.huge
      for j = 0, m - 1 do most = most > a[i][j] and most or a[i][j] end
      y[i] = most
    end)
    return y]] },
  { "shares one long row among blocks", "spans = 1", ROWS:format(1, 140001) .. [[
    run({ n }, function(i)
      local least = 1
      for j = 0, m - 1 do
        if a[i][j] < least then least = a[i][j] end
      end
      y[i] = least
    end)
    return y]] },
  { "lays ragged rows end to end", "layout = 7.*mf_ordered{}", SPARSE .. [[
    run({ n }, function(i)
      local sum = 0
      for k = bit.tobit(starts[i]), bit.tobit(starts[i + 1]) - 1 do sum = sum + a[k] end
      y[i] = sum
    end)
    return y]] },
  { "gives a long ragged row to the whole block", "layout = 7.*mf_never{}", SPARSE .. [[
    run({ n }, function(i)
      local bits = 0
      for k = bit.tobit(starts[i]), bit.tobit(starts[i + 1]) - 1 do
        bits = bit.bxor(bits, math.floor(a[k] * 1e6))
      end
      y[i] = bits
    end)
    return y]] },
  { "runs the next kernel on a block's own rows", "has_tail = 1", ROWS:format(4300, 260) .. [[
    run({ n }, function(i)
      local sum = 0
      for j = 0, m - 1 do sum = sum + a[i][j] end
      y[i] = sum
    end)
    run({ n, m }, function(i, j) a[i][j] = a[i][j] / y[i] end)
    return a]] },
  { "transposes through shared memory", "layout = 4", ROWS:format(70, 133) .. [[
    local b = array({ m, n }, function(k) return k end)
    run({ m, n }, function(j, i) b[j][i] = b[j][i] + a[i][j] end)
    return b]] },
  { "keeps a histogram's bins in each block", "binned = 1", [[
    local bins = array { 7 }
    run({ 40000 }, function(i) mf.atomic_add(bins, i * i % 7, 1) end)
    return bins]] },
}

describe("a GPU's block", function()
  for _, case in ipairs(CASES) do
    local title, wanted, script = case[1], case[2], SCRIPT:format(case[3])

    it(title, function()
      local output, sources = emulator.run(script)
      assert.equal("true\n", output)
      local found = {}
      for _, source in ipairs(sources) do
        local bodies, work = source:match("\n(namespace body0.*)\n(struct mf_work.*)")
        if (work .. bodies):find(wanted) then
          found[#found + 1] = source
        end
      end
      assert.is_true(#found > 0)
      if nvrtc.present then
        nvrtc.assert_compiles(found)
      end
    end)

    support.gpu_it(title, function()
      assert.equal("true\n", (programs.succeed { "luajit", "-e", script, device = "cuda" }))
    end)
  end
end)
