local ffi = require "ffi"
local support = require "spec.support.backends"
local fixtures = require "spec.support.fixtures"
local mf = require "moonflow"

local kernels, raises = fixtures.kernels, support.raises

local GIB = 2 ^ 30

fixtures.describe("logical data", function(device, current)
  local ctx
  current(function(context)
    ctx = context
  end)

  it("has a type, a shape, strides and a length", function()
    local d = ctx:data("f32", 2, 3, 4)
    assert.same({ "f32", { 2, 3, 4 }, { 12, 4, 1 }, 24 }, { d.type, d.shape, d.strides, #d })
    assert.same(d.shape, ctx:data("i8", d.shape).shape)
    assert.same({ 5 }, ctx:data("i8", 5LL).shape)
    assert.same({ {}, 1 }, { ctx:scalar("u8").shape, #ctx:scalar("u8") })
  end)

  it("holds the extremes of every type, and nothing beyond", function()
    for type, range in pairs {
      i8 = { -128, 127 },
      u8 = { 0, 255 },
      i16 = { -32768, 32767 },
      u16 = { 0, 65535 },
      i32 = { -2 ^ 31, 2 ^ 31 - 1 },
      u32 = { 0, 2 ^ 32 - 1 },
    } do
      local d = ctx:from(type, range)
      for _, value in ipairs { range[1] - 1, range[2] + 1, 0.5, 0 / 0 } do
        raises("invalid_value", nil, function() d:fill(value) end)
        raises("invalid_value", "entry %[2%]", function() d:set { 1, value } end)
      end
      assert.same(range, d:get())
    end
    assert.same({ 0.5, math.huge }, ctx:from("f32", { 0.5, math.huge }):get())
  end)

  it("gives 64-bit integers as numbers where that is exact, else as cdata", function()
    local got = ctx:from("i64", { -2 ^ 53, 2LL ^ 53 + 1, -2LL ^ 63 }):get()
    assert.equal(-2 ^ 53, got[1])
    assert.is_true(ffi.istype("int64_t", got[2]) and got[2] == 2LL ^ 53 + 1 and got[3] == -2LL ^ 63)
    local largest = ctx:scalar("u64", -1ULL):get()
    assert.is_true(ffi.istype("uint64_t", largest) and largest == -1ULL)
  end)

  it("takes its shape from nested tables, and refuses ragged or cyclic ones", function()
    local rows = { { 1, 2, 3 }, { 4, 5, 6 } }
    local d = ctx:from("i32", rows)
    assert.same(rows, d:get())
    assert.same({ { 6, 5, 4 }, { 3, 2, 1 } }, d:set({ 6, 5, 4, 3, 2, 1 }):get())
    local cyclic = {}
    cyclic[1] = cyclic
    for _, bad in ipairs { { { 1, 2 }, { 3 } }, { 1, { 2 } }, { { 1 }, 2 }, { 1, "2" }, cyclic } do
      raises("invalid_value", nil, function() ctx:from("f64", bad) end)
    end
    raises("invalid_value", "length 2", function() d:set { 1, 2 } end)
  end)

  it("may be empty", function()
    assert.same({}, ctx:from("f64", {}):get())
    assert.same({ {}, {} }, ctx:zeros("f64", 2, 0):get())
    ctx:launch(kernels.add, 0, 0, 1, ctx:zeros("f64", 0))
  end)

  it("copies a table or FFI memory at the call", function()
    local values, array = { 1, 2 }, ffi.new("double[2]", 3, 4)
    local a, b = ctx:data("f64", 2):set(values), ctx:data("f64", 2):set(array)
    values[1], array[0] = 9, 9
    assert.same({ { 1, 2 }, { 3, 4 } }, { a:get(), b:get() })
    b:copy(a):get(array)
    assert.same({ 1, 2 }, { array[0], array[1] })
  end)

  it("gives a number for a NaN whose bits LuaJIT uses for another value", function()
    local ones = ffi.new("int64_t[2]", -1)
    for _, name in ipairs { "f16", "bf16", "f32", "f64" } do
      local d = ctx:data(name, 2):set(ffi.cast("void *", ones))
      assert.equal("nan", tostring(d:get()[2]))
      assert.matches("{nan, nan}", tostring(d), nil, true)
    end
  end)

  it("checks the size and the type of FFI memory", function()
    local d = ctx:zeros("f64", 4)
    local rows = ffi.new("double[2][4]", { { 1, 2, 3, 4 }, { 5, 6, 7, 8 } })
    assert.same({ 5, 6, 7, 8 }, d:set(rows[1]):get())
    for _, method in ipairs { d.get, d.set } do
      raises("invalid_value", "has 24 bytes", function() method(d, ffi.new("double[?]", 3)) end)
      raises("invalid_value", "4%-byte floats", function() method(d, ffi.new("float[8]")) end)
      raises("invalid_value", "null", function() method(d, ffi.new("double *")) end)
      raises("invalid_value", nil, function() method(d, ffi.typeof("double[4]")) end)
    end
    raises("invalid_value", "const", function() d:get(ffi.cast("const double *", rows)) end)
  end)

  it("cannot be read before it is written, or written once it is read-only", function()
    local x, y = ctx:data("f64", 4):named("unborn"), ctx:zeros("f64", 4)
    raises("invalid_value", "unborn", function() x:get() end)
    raises("invalid_value", "unborn", function() ctx:launch(kernels.assign, 4, 4, x, y) end)
    y:read_only()
    assert.is_false(pcall(y.fill, y, 1))
    assert.is_false(pcall(ctx.launch, ctx, kernels.add, 4, 4, 1, y))
    ctx:launch(kernels.assign, 4, 4, y, x:write())
    assert.same({ 0, 0, 0, 0 }, x:get())
  end)

  it("can be freed while tasks and graphs use it", function()
    local x, y = ctx:data("f64", 4):fill(2), ctx:zeros("f64", 4)
    local graph = ctx:record(function()
      ctx:launch(kernels.axpy, 4, 4, 1, x, y)
    end)
    ctx:launch(kernels.axpy, 4, 4, 1, x, y)
    x:free()
    x:free()
    ctx:data("f64", 4):fill(100)
    graph:launch()
    assert.equal(4, y:get()[1])
    raises("invalid_state", nil, function() x:get() end)
  end)

  it("refuses sizes that are negative, fractional, NaN or too large", function()
    for _, dims in ipairs {
      { -1 }, { 0.5 }, { 0 / 0 }, { 2 ^ 63 }, { -1LL }, { 2 ^ 32, 2 ^ 32 }, { 1, 1, 1, 1, 1 },
    } do
      raises("invalid_value", nil, function() ctx:data("f64", unpack(dims)) end)
    end
    raises("invalid_value", "FFI array", function() ctx:data("u8", 2 ^ 40, 0):get() end)
  end)

  it("addresses more than 2^32 bytes", function()
    local d = ctx:data("u8", 2 ^ 32 + 5)
    -- On the CPU, filling it all would take that much of the machine's memory.
    local filled = device == "cpu" and d:slice(2 ^ 32 - 3, 8) or d
    filled:fill(7)
    d:slice(2 ^ 32 + 3, 1):fill(9)
    assert.same({ 7, 9, 7 }, d:slice(2 ^ 32 + 2, 3):get())
  end)

  it("keeps a bounded peak when 1,000 buffers of 1 GiB are dropped", function()
    local total = ctx:scalar("f64")
    for _ = 1, 1000 do
      local part = ctx:data("f64", GIB / 8):slice(0, 1):fill(1)
      ctx:launch(kernels.axpy, 1, 1, 1, part, total)
    end
    assert.equal(1000, total:get())
    assert.is_true(ctx:stats().bytes_peak <= 4 * GIB)
  end)

  it("leaves a stopped collector stopped", function()
    collectgarbage("stop")
    local witness = setmetatable({ {} }, { __mode = "v" })
    for _ = 1, 8 do
      ctx:data("u8", GIB)
    end
    local running, survivor = collectgarbage("isrunning"), witness[1]
    collectgarbage("restart")
    assert.is_false(running)
    assert.is_table(survivor)
  end)

  it("orders tasks that share only a token", function()
    local flag, token, seen = fixtures.flags(ctx, 1), ctx:token(), ctx:scalar("f64")
    local function pair(value)
      local writing = { grid = 1, block = 1, deps = { token:write() } }
      ctx:launch(kernels.slow_write, writing, flag(), value)
      ctx:launch(kernels.observe, { grid = 1, block = 1, deps = { token:read() } }, flag(), seen)
    end
    pair(1)
    assert.equal(1, seen:get())
    ctx:scope(function() pair(2) end)
    assert.equal(2, seen:get())
    ctx:scope(function()
      ctx:scope(function() pair(3) end)
    end)
    assert.is_nil(ctx:wait(token))
    assert.same({ 3, 3 }, { flag()[0], seen:get() })
  end)

  describe("views", function()
    it("slice and split along the first dimension", function()
      local d = ctx:from("i32", { 0, 1, 2, 3, 4, 5, 6 })
      assert.same({ 2, 3 }, d:slice(1, 5):slice(1, 2):get())
      local parts = d:split(3)
      for k, expected in ipairs { { 0, 1, 2 }, { 3, 4 }, { 5, 6 } } do
        assert.same(expected, parts[k]:get())
      end
      assert.equal(0, #d:split(9)[9])
      raises("invalid_value", nil, function() d:slice(5, 3) end)
      raises("invalid_value", nil, function() d:split(0) end)
      raises("invalid_value", nil, function() ctx:scalar("i32"):slice(0, 1) end)
    end)

    it("are ordered where they overlap", function()
      local d = ctx:zeros("f64", 6)
      ctx:launch(kernels.add, 4, 4, 1, d:slice(0, 4))
      ctx:launch(kernels.scale, 4, 4, 10, d:slice(2, 4))
      ctx:launch(kernels.add, 6, 6, 2, d)
      assert.same({ 3, 3, 12, 12, 2, 2 }, d:get())
    end)

    it("are independent where they do not", function()
      local d = ctx:zeros("f64", 4, 4)
      local function touch(name, rows, columns)
        local tile = d:view(rows, columns)
        ctx:launch(kernels.add_tile, { threads = 4, name = name }, 2, 2, 4, 1, tile)
      end
      local graph = ctx:record(function()
        touch("left", { 0, 2 }, { 0, 2 })
        touch("right", { 0, 2 }, { 2, 2 })
        touch("middle", { 1, 2 }, { 1, 2 })
      end)
      assert.is_false(fixtures.has_path(graph:dot(), "left", "right"))
      assert.is_true(fixtures.has_path(graph:dot(), "left", "middle"))
      graph:launch()
      assert.same({ { 1, 1, 1, 1 }, { 1, 2, 2, 1 }, { 0, 1, 1, 0 }, { 0, 0, 0, 0 } }, d:get())
    end)

    it("get, set, fill and copy a tile", function()
      local d = ctx:zeros("i16", 3, 4)
      local tile = d:view({ 1, 2 }, { 1, 2 })
      assert.same({ { 2, 2 }, { 4, 1 } }, { tile.shape, tile.strides })
      tile:set { { 1, 2 }, { 3, 4 } }
      d:view({ 0, 3 }, { 0, 1 }):fill(7)
      d:view({ 1, 2 }, { 3, 1 }):copy(tile:view({ 0, 2 }, { 0, 1 }))
      assert.same({ { 7, 0, 0, 0 }, { 7, 1, 2, 1 }, { 7, 3, 4, 3 } }, d:get())
      assert.same({ { 1, 2 }, { 3, 4 } }, tile:get())
    end)

    it("reshape contiguous data only", function()
      local d = ctx:from("i32", { 1, 2, 3, 4, 5, 6 })
      local matrix = d:reshape(2, 3)
      matrix:slice(1, 1):fill(0)
      assert.same({ 1, 2, 3, 0, 0, 0 }, d:get())
      raises("invalid_value", nil, function() d:reshape(4, 2) end)
      raises("invalid_value", nil, function() matrix:view({ 0, 2 }, { 0, 2 }):reshape(4) end)
    end)

    it("outlive the handle of their datum", function()
      local view = ctx:from("i32", { 1, 2, 3 }):slice(1, 2)
      fixtures.collect()
      assert.same({ 2, 3 }, view:get())
    end)
  end)

  describe("that is partly written", function()
    local d
    before_each(function()
      ctx:data("f64", 8, 8):fill(42):free()
      d = ctx:data("f64", 8, 8):named("grid")
    end)
    after_each(function()
      mf.on_warning = nil
    end)

    local function refuses(view)
      raises("invalid_value", "'grid' from element %d+ is read before any write", function()
        view:get()
      end)
    end

    for name, write in pairs {
      fill = function(row) row:fill(1) end,
      set = function(row) row:set { 1, 1, 1, 1, 1, 1, 1, 1 } end,
      ["a graph"] = function(row) ctx:record(function() row:fill(1) end):launch() end,
      ["a loop"] = function(row) ctx:loop(40, function() row:fill(1) end) end,
      ["a host task"] = function(row)
        ctx:host_launch(function(p) for i = 0, 7 do p[i] = 1 end end, row:write())
      end,
    } do
      it(("by %s refuses a view with no written element, and gives any other"):format(name),
        function()
          write(d:slice(2, 1))
          assert.equal(1, ctx:data("f64", 8):copy(d:slice(2, 1)):get()[8])
          refuses(d:slice(0, 2))
          refuses(d:reshape(64):slice(24, 1))
          refuses(d:view({ 3, 4 }, { 1, 2 }))
          assert.equal(1, d:get()[3][1])
          assert.equal(1, d:view({ 1, 2 }, { 1, 2 }):get()[2][2])
          assert.same({}, d:slice(7, 0):get())
        end)
    end

    it("tells tiles of the same rows apart, until all are written", function()
      local left, right = d:view({ 0, 8 }, { 0, 4 }), d:view({ 0, 8 }, { 4, 4 })
      left:fill(1)
      left:fill(2)
      refuses(right)
      right:view({ 0, 4 }, { 0, 4 }):fill(3)
      refuses(right:view({ 4, 4 }, { 0, 4 }))
      right:fill(4)
      assert.same({ { 2, 4 } }, d:view({ 7, 1 }, { 3, 2 }):get())
    end)

    it("still tells them apart when the same views come many times", function()
      local rows = d:split(8)
      rows[1]:fill(1)
      for _ = 1, 200 do
        rows[3]:copy(rows[1])
        rows[1]:copy(rows[3])
      end
      refuses(rows[2])
      assert.equal(1, rows[2]:copy(rows[3]):get()[1][8])
    end)

    it("counts a kernel that is given all of it as writing all", function()
      d:slice(0, 1):fill(1)
      ctx:launch(kernels.assign, 64, 64, ctx:zeros("f64", 64), d)
      assert.equal(0, d:slice(7, 1):get()[1][1])
    end)

    it("warns of a task that reads an unwritten view, in a scope too", function()
      local warnings, out = {}, ctx:data("f64", 8)
      mf.on_warning = function(text) table.insert(warnings, text) end
      d:slice(0, 1):fill(1)
      ctx:scope(function()
        d:slice(1, 1):fill(1)
        ctx:launch(kernels.assign, 8, 8, d:slice(1, 1), out)
      end)
      assert.same({}, warnings)
      ctx:launch(kernels.assign, 8, 8, d:slice(5, 1), out)
      ctx:scope(function() out:copy(d:slice(6, 1)) end)
      assert.equal(2, #warnings)
      assert.matches("reads a view of data 'grid' that nothing has written", warnings[2])
    end)
  end)

  describe("wrapped memory", function()
    local array, d
    before_each(function()
      array = ffi.new("double[4]", 1, 2, 3, 4)
      d = ctx:wrap("f64", array, 4)
      ctx:launch(kernels.add, 4, 4, 10, d)
    end)

    for name, finish in pairs {
      sync = function() ctx:sync() end,
      finalize = function() ctx:finalize() end,
      get = function() d:get() end,
      detach = function() d:detach() end,
      flush = function()
        d:flush()
        repeat until d:ready()
      end,
    } do
      it("is written back by " .. name, function()
        finish()
        assert.same({ 11, 14 }, { array[0], array[3] })
      end)
    end

    it("is read again after touch", function()
      ctx:sync()
      array[0] = 100
      d:touch():prefetch()
      ctx:launch(kernels.add, 4, 4, 1, d)
      assert.same({ 101, 13, 14, 15 }, d:get())
    end)

    it("is never written by the collector", function()
      local kept = ffi.new("double[1]", 5)
      mf.context({ device = device }):wrap("f64", kept, 1):fill(6)
      fixtures.collect()
      assert.equal(5, kept[0])
    end)

    it("keeps the cdata and the owner alive until it is detached", function()
      local alive = setmetatable({}, { __mode = "v" })
      collectgarbage("stop")
      alive[1], alive[2] = ffi.new("double[2]", 1, 2), {}
      local wrapped = ctx:wrap("f64", alive[1], 2, { owner = alive[2] })
      collectgarbage("restart")
      fixtures.collect()
      assert.is_true(alive[1] ~= nil and alive[2] ~= nil)
      wrapped:detach()
      fixtures.collect()
      assert.is_nil(next(alive))
    end)

    it("invalidates the graphs that use it when it is detached", function()
      local graph = ctx:record(function() d:fill(0) end)
      d:detach()
      assert.is_false(graph:valid())
      raises("invalid_state", nil, function() graph:launch() end)
      raises("invalid_state", nil, function() d:get() end)
    end)

    it("must be large enough, and is read-only if it is const", function()
      raises("invalid_value", "has 32 bytes", function() ctx:wrap("f64", array, 5) end)
      local constant = ctx:wrap("f64", ffi.new("const double[2][2]", { { 1, 2 } }), { 2, 2 })
      assert.is_false(pcall(constant.fill, constant, 0))
      assert.same({ { 1, 2 }, { 1, 2 } }, constant:get())
    end)

    it("can be pinned memory, which its pointer keeps alive", function()
      local pinned, pointer = ctx:pinned("f64", 2)
      pointer[1] = 5
      ctx:launch(kernels.add, 2, 2, 1, pinned:touch())
      pinned = nil -- luacheck: ignore 311
      fixtures.collect()
      ctx:sync()
      assert.same({ 1, 6 }, { pointer[0], pointer[1] })
    end)
  end)
end)
