-- What only a GPU would run: on the CPU back end's emulator of blocks, and through NVRTC.
local emulator = require "spec.support.emulator"
local nvrtc = require "spec.support.nvrtc"
local programs = require "spec.support.programs"
local support = require "spec.support.backends"

local SCRIPT = [[
local mf = require "moonflow"
local ctx, n = mf.context(), 4096 * 33 + 5
local sums, count = ctx:data("i64", n), ctx:data("i32")
ctx:scan(sums, "sum", n, function(i) return i * 70000 end)
for i, sum in ipairs(sums:get()) do
  assert(sum == 70000 * i * (i - 1) / 2)
end

local keys = ctx:data("f32", 12000)
ctx:select(keys, count, 36000, function(i) return i % 3 == 1, i * 7919 % 101 - 50 end)
local before, places = keys:get(), {}
assert(count:get() == #keys)
for k, key in ipairs(before) do
  places[k] = k
  assert(key == (3 * k - 2) * 7919 % 101 - 50)
end

local values = ctx:from("i32", places)
ctx:sort(keys, values, { descending = true })
table.sort(places, function(a, b)
  return before[a] > before[b] or before[a] == before[b] and a < b
end)
assert(table.concat(values:get(), " ") == table.concat(places, " "))

local total = ctx:scalar("f64")
ctx:reduce(total, "sum", count:fill(n), function(i) return i end)
assert(total:get() == n * (n - 1) / 2)

local function neighbours()
  local flags = ctx:temp("u8", 3000)
  ctx:parallel_for(3000, function(i) flags[i] = values[i] % 2 end)
  ctx:scan(sums, "sum", 3000, function(i) return flags[i] end)
  ctx:parallel_for(3000, function(i) values[i] = sums[i] - i end)
end
ctx:scope(neighbours)
ctx:loop(2, function() -- with more tiles in all than a block's shared memory holds
  neighbours()
  for _, name in ipairs { "f32", "f64", "u32", "i16" } do
    local more = ctx:temp(name, 3000)
    ctx:scan(more, "max", 3000, function(i) return i end)
  end
end)
assert(ctx:stats().fused_loops == 1)
print(keys:get()[1])]]

-- From 2^22 indices on, tiles are larger.
local LARGE = [[
local mf = require "moonflow"
local ctx, n = mf.context(), 2 ^ 22 + 77
local right, count = ctx:scalar("u8"), ctx:scalar("i32")
for name in string.gmatch(..., "%w+") do
  local x = ctx:data(name, n)
  ctx:scan(x, "sum", n, function(i) return i % 3 end)
  ctx:reduce(right, "all", n, function(i)
    return x[i] == mf.cast(name, i + (i % 3 == 2 and 1 or 0))
  end)
  assert(right:get() == 1, name)
  ctx:select(x, count, n, function(i) return i % 5 < 2, i % 101 end)
  ctx:reduce(right, "all", count, function(k)
    return x[k] == (math.floor(k / 2) * 5 + k % 2) % 101
  end)
  assert(right:get() == 1 and count:get() == math.floor(n / 5) * 2 + 1, name)
end]]

describe("the GPU's scan, select and sort", function()
  local function large(device, types)
    programs.succeed { "MOONFLOW_MAPPING=gpu", "luajit", "-e",
      ("loadstring(%q)(%q)"):format(LARGE, types), device = device }
  end

  it("are right in large tiles under the emulator", function()
    large("cpu", "i32")
  end)

  support.gpu_it("are right in large tiles of each width", function()
    large("cuda", "u8 i16 f32 f64")
  end)

  it("give plain Lua's results beside random neighbours, under the emulator", function()
    local fused = programs.succeed { "MOONFLOW_MAPPING=gpu", "luajit",
      "spec/support/random_scans.lua", 1, 8, device = "cpu" }
    assert.is_true(tonumber(fused) > 0)
  end)

  it("are right under the emulator, and compile under NVRTC", function()
    local output, sources = emulator.run(SCRIPT)
    assert.equal("50\n", output)
    if not nvrtc.present then
      pending("(needs a build with the CUDA Toolkit)")
    end
    local scans = {}
    for _, source in ipairs(sources) do
      if source:find("mf_tile_scan") then
        scans[#scans + 1] = source
      end
    end
    assert.equal(4, #scans)
    nvrtc.assert_compiles(scans)
    for _, defines in ipairs { "KEY u8\n#define IS_SIGNED\n#define ITEMS 22",
      "KEY u64\n#define INFINITE 0x7ff0000000000000\n#define VALUE u64\n#define ITEMS 14" } do
      local source = "#define " .. defines .. "\n" .. programs.read("kernels/sort.cu")
      nvrtc.assert_compiles({ source }, "move_keys")
    end
  end)
end)
