local ffi = require "ffi"
local support = require "spec.support.backends"
local fixtures = require "spec.support.fixtures"
local mf = require "moonflow"

local kernels = fixtures.kernels
local N = 2 ^ 15
local BYTES = 8 * N
local ROOM = 4 -- data that fit

support.describe("Data larger than the device", function(device)
  local ctx

  before_each(function()
    ctx = mf.context { device = device, memory_bytes = ROOM * BYTES }
  end)

  after_each(function()
    assert.is_true(ctx:stats().bytes_peak <= ROOM * BYTES)
    ctx:finalize()
  end)

  --- Data filled with 1, 2, 3 and so on.
  local function numbered(count)
    local data = {}
    for k = 1, count do
      data[k] = ctx:data("f64", N):fill(k)
    end
    return data
  end

  local function assert_all(expected, data)
    local values = ffi.new("double[?]", #data)
    data:get(values)
    for i = 0, #data - 1 do
      if values[i] ~= expected then
        assert.equal(expected, values[i])
      end
    end
  end

  local function add(x, y)
    ctx:launch(kernels.axpy, N, N, 1, x, y)
  end

  local WAYS = {
    ["at the root"] = add,
    ["in cached scopes"] = function(x, y)
      ctx:scope(function()
        local between = ctx:temp("f64", N):copy(x)
        add(between, y)
      end)
    end,
    ["in loops that the host drives"] = function(x, y)
      ctx:loop(2, function()
        ctx:host_launch(function() end, y:read())
        ctx:launch(kernels.axpy, N, N, 0.5, x, y)
      end)
    end,
  }
  for way, step in pairs(WAYS) do
    it("computes with three times the cap " .. way, function()
      local data, expected = numbered(3 * ROOM), {}
      for round = 1, 8 do
        for k = 1, #data do
          local from = k % #data + 1
          step(data[from], data[k])
          expected[k] = (round == 1 and k or expected[k]) + (expected[from] or from)
        end
      end
      for k = 1, #data do
        assert_all(expected[k], data[k])
      end
      assert.is_true(ctx:stats().evictions >= 8 * 2 * ROOM)
    end)
  end

  it("keeps launchable graphs right while their data comes and goes", function()
    local data, graphs = numbered(3 * ROOM), {}
    for k = 2, #data do
      graphs[k] = ctx:record(function()
        add(data[1], data[k])
      end)
    end
    for _ = 1, 5 do
      for k = 2, #data do
        graphs[k]:launch()
      end
    end
    for k = 2, #data do
      assert_all(k + 5, data[k])
    end
    assert.is_true(ctx:stats().instantiations <= #data)
  end)

  it("evicts the least recently used, and copies only what has changed", function()
    local data = numbered(ROOM)
    local function copied_by(k)
      local before = ctx:stats().bytes_copied
      ctx:launch(kernels.assign, 1, 1, data[k], data[1])
      ctx:sync()
      return (ctx:stats().bytes_copied - before) / BYTES
    end
    assert.equal(0, copied_by(2))
    data[5] = ctx:data("f64", N):fill(5)
    assert.same({ 0, 0, 0 }, { copied_by(2), copied_by(4), copied_by(5) })
    assert.equal(2, copied_by(3)) -- 2 goes out and 3 comes in
    assert.same({ 0, 0 }, { copied_by(4), copied_by(5) })
    assert.equal(1, copied_by(2)) -- the host still has 3
  end)

  it("evicts wrapped data to the caller's memory", function()
    local memory = ffi.new("double[?]", N, 7)
    local wrapped = ctx:wrap("f64", memory, N)
    ctx:launch(kernels.add, N, N, 1, wrapped)
    local others = numbered(ROOM)
    add(others[1], wrapped)
    ctx:sync()
    assert.same({ 9, 9 }, { memory[0], memory[N - 1] })
  end)

  it("evicts data that a pending host task is to see", function()
    local data, seen = numbered(ROOM), nil
    ctx:host_launch(function(a, b, c)
      seen = a[0] + b[0] + c[N - 1]
    end, data[1]:read(), data[2]:read(), data[3]:read())
    local more = numbered(2)
    add(more[1], more[2])
    assert_all(3, more[2])
    assert.equal(6, seen)
  end)

  it("makes room for a queued task by dropping data that has just died", function()
    local token, data = ctx:token(), numbered(ROOM)
    ctx:host_launch(function()
      data[1]:free()
    end, token)
    local late = ctx:data("f64", N)
    ctx:launch(kernels.assign, { threads = N, deps = { token } }, N, data[2], late)
    assert_all(2, late)
  end)

  describe("refuses with the sizes, and loses nothing, for", function()
    local data

    local function assert_refused(body)
      data = numbered(ROOM + 1)
      local message = support.raises("out_of_memory", ("%d"):format(ROOM * BYTES), body)
      assert.matches("cannot hold %d+ more bytes", message)
      assert.equal(0, ctx:depth())
      add(data[1], data[2])
      for k = 1, #data do
        assert_all(k == 2 and 3 or k, data[k])
      end
    end

    local function touch_all()
      for k = 2, #data do
        add(data[1], data[k])
      end
    end

    it("a datum larger than the cap", function()
      assert_refused(function()
        ctx:zeros("f64", ROOM * N + 1)
      end)
    end)

    it("a task whose data do not fit together", function()
      assert_refused(function()
        ctx:launch(kernels.add, { threads = N, deps = data }, N, 1, data[1])
      end)
    end)

    it("a scope whose data do not", function()
      assert_refused(function()
        ctx:scope(touch_all)
      end)
    end)

    it("a graph whose data do not", function()
      assert_refused(function()
        ctx:record(touch_all):launch()
      end)
    end)

    it("a scope whose temps do not", function()
      assert_refused(function()
        ctx:scope(function()
          local large = ctx:temp("f64", ROOM * N)
          ctx:launch(kernels.assign, N, N, data[1], large)
          add(large, data[2])
        end)
      end)
    end)
  end)
end)
