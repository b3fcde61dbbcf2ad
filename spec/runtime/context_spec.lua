local support = require "spec.support.backends"
local fixtures = require "spec.support.fixtures"
local mf = require "moonflow"
local programs = require "spec.support.programs"

local kernels, ONE, raises = fixtures.kernels, fixtures.ONE, support.raises

describe("the module", function()
  it("lists the devices, with the CPU last", function()
    local devices = mf.devices()
    local cpu = devices[#devices]
    assert.equal("cpu:0", cpu.name)
    assert.is_true(cpu.memory_bytes > 0 and cpu.multiprocessors > 0)
    assert.is_string(cpu.model)
    assert.matches("^%d+%.%d+%.%d+$", mf.version)
  end)

  it("lets a script require its submodules, and none of their parts", function()
    local output = programs.succeed { "luajit", "-e", [[
      require "moonflow.mtx"
      local names = {}
      for _, modules in ipairs { package.preload, package.loaded } do
        for name in pairs(modules) do
          names[#names + 1] = name:match("^moonflow%.(.*)")
        end
      end
      table.sort(names)
      io.write(table.concat(names, " "))]] }
    assert.equal("busted mpi mtx mtx npy", output)
  end)

  it("refuses unknown options and devices", function()
    raises("invalid_value", "unknown option 'devise'", function()
      mf.context { devise = "cpu" }
    end)
    raises("invalid_value", "tpu", function()
      mf.context { device = "tpu" }
    end)
    raises("invalid_value", "optimize must be true or false", function()
      mf.context { optimize = 0 }
    end)
  end)

  it("refuses a GPU that is not there", function()
    raises("no_device", nil, function()
      mf.context { device = support.has_gpu and "cuda:63" or "cuda" }
    end)
  end)
end)

fixtures.describe("a context", function(device, current)
  local ctx
  current(function(context)
    ctx = context
  end)

  it("names its device", function()
    assert.equal(device .. ":0", ctx.device)
  end)

  it("runs kernels in program order", function()
    local x, y = ctx:data("f64", 1000):fill(1), ctx:zeros("f64", 1000)
    for _ = 1, 3 do
      ctx:launch(kernels.axpy, 1000, 1000, 2, x, y)
      ctx:launch(kernels.axpy, 1000, 1000, 1, y, x)
    end
    assert.same({ 41, 30 }, { x:get()[1000], ctx:wait(y)[1] })
  end)

  it("takes a grid and a block in up to three dimensions", function()
    local total = ctx:scalar("u32")
    ctx:launch(kernels.count, { grid = { 2, 3, 4 }, block = { 5, 2 } }, total)
    ctx:launch(kernels.count, { threads = 9, block = 4 }, total)
    ctx:launch(kernels.count, 0, total)
    assert.equal(240 + 12, total:get())
  end)

  it("passes structs, 64-bit integers and booleans by value", function()
    local pair = require("ffi").new("struct { double scale; int offset; }", 2, 3)
    local out = ctx:scalar("i64")
    ctx:launch(kernels.by_value, ONE, pair, 2LL ^ 60, true, out)
    assert.is_true(out:get() == -(2LL ^ 60 + 6))
  end)

  it("takes defines as a list or by name", function()
    local source = "__global__ void k(double *y) { *y = A + B + C; }"
    local y = ctx:scalar("f64")
    ctx:launch(mf.kernel(source, { defines = { "A=1", B = 0.5, C = "10", D = false } }), ONE, y)
    assert.equal(11.5, y:get())
  end)

  it("counts tasks and bytes", function()
    local x = ctx:zeros("f64", 1024)
    local before = ctx:stats()
    ctx:launch(kernels.add, 1024, 1024, 1, x)
    x:get()
    local after = ctx:stats()
    assert.equal(1, after.tasks - before.tasks)
    assert.equal(1, after.kernel_launches - before.kernel_launches)
    assert.is_true(after.bytes_in_use >= 8192 and after.bytes_peak >= after.bytes_in_use)
    assert.is_true(after.bytes_copied >= 8192)
  end)

  it("flushes, fences and polls without blocking", function()
    local y = ctx:scalar("f64")
    fixtures.behind_gate(ctx, function(gate, closed)
      ctx:launch(kernels.gated, ONE, gate, y)
      ctx:flush()
      assert.equal("cdata", type(ctx:fence()))
      assert.is_false(closed and ctx:poll())
      assert.is_false(closed and y:ready())
    end)
    assert.is_true(ctx:poll() and y:ready())
    assert.equal(2, y:get())
  end)

  it("waits for one datum alone", function()
    local slow, fast = ctx:scalar("f64"), ctx:scalar("f64")
    ctx:sync()
    fixtures.behind_gate(ctx, function(gate)
      ctx:launch(kernels.add, ONE, 1, 1, fast)
      ctx:launch(kernels.gated, ONE, gate, slow)
      assert.is_true(fast:get() > 0)
    end)
    assert.equal(2, slow:get())
  end)

  it("reads finished data while every compute stream is busy", function()
    local narrow = mf.context { device = device, resources = mf.resources { compute = 1 } }
    local done, slow = narrow:scalar("f64", 7), narrow:scalar("f64")
    fixtures.behind_gate(narrow, function(gate)
      narrow:launch(kernels.gated, ONE, gate, slow)
      assert.equal(7, done:get())
    end)
    assert.equal(2, slow:get())
    narrow:finalize()
  end)

  it("can be finalized twice, and used never again", function()
    local x, graph = ctx:zeros("f64", 4), ctx:record(function() end)
    ctx:finalize()
    ctx:finalize()
    for _, use in ipairs {
      function() ctx:sync() end,
      function() ctx:data("f64", 1) end,
      function() ctx:push() end,
      function() ctx:depth() end,
      function() ctx:stats() end,
      function() ctx:launch(kernels.add, 4, 4, 1, x) end,
      function() x:get() end,
      function() x:fill(1) end,
      function() graph:launch() end,
    } do
      raises("invalid_state", nil, use)
    end
    assert.is_false(graph:valid())
    assert.equal(4, #x)
  end)

  it("stays alive through its data", function()
    local x = mf.context({ device = device }):from("i32", { 1, 2 })
    fixtures.collect()
    assert.same({ 1, 2 }, x:get())
  end)

  it("is collected even if its host tasks and wrapped memory refer to it", function()
    local alive, calls = setmetatable({}, { __mode = "k" }), 0
    do
      local other = mf.context { device = device }
      local x = other:wrap("f64", require("ffi").new("double[4]"), 4, { owner = other })
      local owner = { other, x }
      owner.graph = other:record(function()
        other:host_launch(function()
          calls = calls + #owner
        end, x)
      end)
      owner.graph:launch()
      other:push()
      alive[other] = true
    end
    fixtures.collect()
    assert.is_nil(next(alive))
    assert.equal(2, calls)
  end)

  it("labels the tasks of a section in its picture", function()
    local traced = mf.context { device = device, trace = true }
    local x = traced:zeros("f64", 4):named("pressure")
    local result = traced:section("outer part", function()
      return traced:section("inner part", function()
        traced:launch(kernels.add, { threads = 4, name = "bump" }, 4, 1, x)
        return 7
      end)
    end)
    assert.equal(7, result)
    for _, text in ipairs { "digraph", "outer part", "inner part", "bump", "pressure" } do
      assert.matches(text, traced:dot())
    end
    traced:finalize()
  end)
end)
