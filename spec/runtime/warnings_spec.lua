local support = require "spec.support.backends"
local programs = require "spec.support.programs"
local mf = require "moonflow"

local SOURCE = [[
  struct layout { int stride; };
  __global__ void untold(const float *v, int columns, float *out) { *out = v[columns]; }
  __global__ void literal(const float *v, float *out) { *out = v[17]; }
  __global__ void packed(const float *v, layout by, float *out) { *out = v[by.stride]; }
]]

support.describe("a warning", function(device)
  local ctx, heard, module, tile, out

  local function open(warnings)
    ctx = mf.context { device = device, warnings = warnings }
    tile, out = ctx:zeros("f32", 3, 9):view({ 0, 3 }, { 0, 4 }), ctx:scalar("f32", 5)
  end

  --- Runs lines of "script.lua", the first of which is line 2.
  local function script(text)
    local chunk = assert(loadstring("local ctx, untold, tile, out = ...\n" .. text, "@script.lua"))
    chunk(ctx, module:kernel "untold", tile, out)
  end

  setup(function() module = mf.module(SOURCE, { device = device }) end)

  before_each(function()
    heard = {}
    mf.on_warning = function(message) heard[#heard + 1] = message end
    open()
  end)

  after_each(function()
    mf.on_warning = nil
    ctx:finalize()
  end)

  it("names the line and the remedy, and lets the call go ahead", function()
    script "ctx:launch(untold, 1, tile, 4, out)"
    assert.equal(1, #heard)
    assert.matches("^script.lua:2: moonflow: warning: argument 1 .* are 9 elements .* Pass",
      heard[1])
    assert.equal(0, out:get())
  end)

  it("comes once for each line, at the root, in scopes, graphs, loops and stream sets", function()
    script [[for _ = 1, 3 do ctx:launch(untold, 1, tile, 4, out)
      ctx:scope(function() ctx:launch(untold, 1, tile, 4, out) end)
      ctx:record(function() ctx:launch(untold, 1, tile, 4, out) end):launch()
      ctx:loop(2, function() ctx:launch(untold, 1, tile, 4, out) end)
      ctx:streams(1):launch(untold, { 1 }, { { tile, 4, out } }) end]]
    for k, message in ipairs(heard) do
      heard[k] = tonumber(message:match "^script.lua:(%d+):")
    end
    assert.same({ 2, 3, 4, 5, 6 }, heard)
  end)

  it("is left out where warnings are off", function()
    ctx:finalize()
    open "off"
    script "ctx:launch(untold, 1, tile, 4, out) ctx:parallel_for(1, function() end, { grid = 1 })"
    assert.same({ {}, 0 }, { heard, out:get() })
  end)

  it("fails the call, every time, where warnings are errors", function()
    ctx:finalize()
    open "error"
    for _ = 1, 2 do
      support.raises("invalid_value", "^script.lua:2: .*stride", function()
        script "ctx:launch(untold, 1, tile, 4, out)"
      end)
      support.raises("invalid_value", "^script.lua:2: .*'block'", function()
        script "ctx:parallel_for(1, function() out[0] = 1 end, { block = 64 })"
      end)
    end
    assert.same({ {}, 5 }, { heard, out:get() })
  end)

  it("has no other modes", function()
    support.raises("invalid_value", "'on', 'off' or 'error'", function()
      mf.context { device = device, warnings = "all" }
    end)
  end)

  it("may be turned into an error by its listener", function()
    mf.on_warning = function(message) error("no: " .. message, 0) end
    assert.matches("^no: script", select(2, pcall(script, "ctx:launch(untold, 1, tile, 4, out)")))
    assert.equal(7, out:fill(7):get())
  end)

  it("goes to stderr if nobody listens", function()
    local status, output, stderr = programs.run { "luajit", "-e", [[
      require("moonflow").context():parallel_for(1, function() end, { block = 64 })]],
      device = device }
    assert.same({ 0, "" }, { status, output })
    assert.matches("^%(command line%):1: moonflow: warning: the option 'block' [^\n]*\n$", stderr)
  end)

  it("spares a tile whose stride the kernel may know, and a view with no gaps", function()
    local untold, wide = module:kernel "untold", ctx:zeros("f32", 3, 17)
    local layout = require("ffi").new("struct { int stride; }", 9)
    ctx:launch(untold, 1, tile, 9, out)
    ctx:launch(untold, 1, wide:view({ 0, 3 }, { 0, 4 }), 17LL, out)
    ctx:launch(module:kernel "literal", 1, wide:view({ 0, 3 }, { 0, 4 }), out)
    ctx:launch(module:kernel "packed", 1, tile, layout, out)
    ctx:launch(untold, 1, tile:view({ 1, 1 }, { 0, 4 }), 2, out)
    ctx:launch(untold, 1, wide:slice(1, 2), 2, out)
    assert.same({}, heard)
  end)

  it("is given for launch options after a Lua kernel that does not take them", function()
    script [[ctx:parallel_for(1, function(i) out[i] = 1 end, { block = 64 })
      ctx:reduce(out, "sum", { 2, 2 }, function(i, j, k) return i + j + k end, 1, { name = "sum" })
      ctx:parallel_for(1, function(i, given) out[i] = given.block end, { block = 64 })]]
    assert.equal(2, #heard)
    assert.matches("^script.lua:2: .*'block' is ignored", heard[1])
    assert.matches("^script.lua:3: .*'name' is ignored", heard[2])
    assert.equal(64, out:get())
  end)
end)
