-- A spec for a kernel. Run it in this folder: busted --lua=luajit smooth_spec.lua
local mf = require "moonflow"
local smooth = require "smooth"
require "moonflow.busted"

describe("smooth", function()
  local ctx

  before_each(function()
    ctx = mf.context()
  end)

  after_each(function()
    ctx:finalize() -- raises a failure of a kernel that no test has met
  end)

  local function smoothed(x)
    return smooth(ctx, ctx:data(x.type, #x), x)
  end

  it("spreads a spike over its neighbours", function()
    assert.data_equal({ 0, 1, 1, 1, 0 }, smoothed(ctx:from("f32", { 0, 0, 3, 0, 0 })))
  end)

  it("repeats the values at the ends", function()
    assert.data_near({ 4 / 3, 7 / 3, 10 / 3 }, smoothed(ctx:from("f32", { 1, 2, 4 })), 1e-6)
  end)

  it("leaves constant data as it is, at any size", function()
    for _, n in ipairs { 1, 2, 1000 } do
      local x = ctx:data("f32", n):fill(5)
      assert.data_equal(x, smoothed(x))
    end
  end)
end)
