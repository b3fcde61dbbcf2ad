local emulator = require "spec.support.emulator"
local nvrtc = require "spec.support.nvrtc"
local programs = require "spec.support.programs"
local support = require "spec.support.backends"
local mf = require "moonflow"

-- Gathers at the top, under conditions and in a loop. Gather k is on line k + 1 and reads at[k].
local COUNT = 270
local lines = { "return function(i, x, at) local sum, first = 0, x[at[0]]" }
for k = 1, COUNT do
  local gather = ("sum = sum + %d * x[at[%d]]"):format(k, k)
  lines[k + 1] = k % 7 == 0 and ("if i > 0 then %s end"):format(gather) or gather
end
lines[100] = "if i == 2 then return sum end " .. lines[100]
lines[150] = "local round = 0 while round < i do round = round + 1 " .. lines[150]
lines[250] = lines[250] .. " end"
local SOURCE = table.concat(lines, "\n") .. " return sum + first end"

support.describe("a kernel with very many checks", function(device)
  it("gives plain Lua's result, and names the line of an index that is out of range", function()
    local ctx, kernel = mf.context { device = device }, assert(load(SOURCE, "=many"))()
    local values, indices, expected = { [0] = 2, 3, 5 }, {}, 0
    for k = 0, COUNT do
      indices[k] = k * k % 3
    end
    for i = 0, 3 do
      expected = expected + kernel(i, values, indices)
    end
    local x, total = ctx:from("f64", { 2, 3, 5 }), ctx:scalar("f64")
    local function run()
      ctx:reduce(total, "sum", 4, kernel, x, ctx:from("i32", { unpack(indices, 0) }))
      return total:get()
    end
    assert.equal(expected, run())
    indices[200] = 77
    support.raises("out_of_bounds", "many:201:.*index 77 ", run)
    pcall(ctx.finalize, ctx)
  end)
end)

describe("a kernel with very many checks", function()
  (nvrtc.present and it or pending)("reaches NVRTC as several functions", function()
    local _, sources = emulator.run(([[
      local ctx = require("moonflow").context()
      local x, at = ctx:from("f64", { 1 }), ctx:data("i32", %d)
      at:set(require("ffi").new("int[?]", #at))
      ctx:reduce(ctx:scalar("f64"), "sum", 4, load(%q)(), x, at)
      ctx:sync()]]):format(COUNT + 1, SOURCE))
    table.sort(sources, function(a, b) return #a > #b end)
    local folder = programs.new_folder()
    finally(function() programs.remove(folder) end)
    assert.is_true(select(2, sources[1]:gsub("!mf_outlined", "")) >= 4)
    local source = ('#include "%s"'):format(programs.write(folder .. "/kernel.cuh", sources[1]))
    nvrtc.assert_compiles { source }
  end)
end)
