-- ctx:fd, ctx:await, mf.scheduler and ctx:sync with a timeout, under a small event loop.
local ffi = require "ffi"
local lfs = require "lfs"
local support = require "spec.support.backends"
local programs = require "spec.support.programs"
local stand_in = require "spec.support.stand_in_driver"
local mf = require "moonflow"

local raises = support.raises

ffi.cdef [[
  typedef struct { int fd; short events, returned; } await_spec_entry;
  int await_spec_poll(await_spec_entry *, unsigned long count, int milliseconds) asm("poll");
]]

local PATIENCE = 60000

--- The position of a readable descriptor, or nil.
local function readable(fds, milliseconds)
  local entries = ffi.new("await_spec_entry[?]", #fds)
  for k, fd in ipairs(fds) do
    entries[k - 1].fd, entries[k - 1].events = fd, 1
  end
  ffi.C.await_spec_poll(entries, #fds, milliseconds)
  for k = 1, #fds do
    if entries[k - 1].returned ~= 0 then
      return k
    end
  end
end

--- Runs the functions as coroutines that yield descriptors. Returns how often they were woken.
local function run(...)
  local threads, fds, wakes = {}, {}, 0
  local function resume(thread)
    local _, fd = assert(coroutine.resume(thread))
    if coroutine.status(thread) == "suspended" then
      threads[#threads + 1], fds[#fds + 1] = thread, fd
    end
  end
  for _, body in ipairs { ... } do
    resume(coroutine.create(body))
  end
  while #threads > 0 do
    local k = assert(readable(fds, PATIENCE), "no awaiter was woken")
    wakes = wakes + 1
    table.remove(fds, k)
    resume(table.remove(threads, k))
  end
  return wakes
end

local function open_descriptors()
  local count = 0
  for name in lfs.dir("/proc/self/fd") do
    local target = lfs.symlinkattributes("/proc/self/fd/" .. name, "target")
    count = count + (target == "anon_inode:[eventfd]" and 1 or 0)
  end
  return count
end

-- Adds 1 to x, after so many steps that must follow one another.
local function add_slowly(_, x, steps)
  local value = 0
  for _ = 1, steps do
    value = value * 0.5 + 0.5
  end
  x[0] = x[0] + value
end

local function store_at(_, x, index)
  x[index] = 1
end

support.describe("an event loop", function(device)
  local LONG, SHORT = device == "cpu" and 6e7 or 1.5e7, 100
  local ctx, x, y

  local function add(data, steps)
    ctx:parallel_for(1, add_slowly, data, steps)
  end

  before_each(function()
    ctx = mf.context { device = device }
    x, y = ctx:scalar("f64", 0), ctx:scalar("f64", 0)
    add(x, SHORT)
    add(y, SHORT)
    ctx:sync()
  end)

  after_each(function()
    mf.scheduler(nil)
    ctx:finalize()
  end)

  it("leaves later contexts alone once the scheduler is removed", function()
    mf.scheduler { wait = coroutine.yield }
    mf.scheduler(nil)
    local later = mf.context { device = device, memory_bytes = 2 ^ 20 }
    support.raises("out_of_memory", nil, function()
      later:scope(function() later:data("u8", 2 ^ 21):fill(1) end)
    end)
    later:finalize()
  end)

  describe("with the context's descriptor", function()
    local function poll_until_idle()
      local polls = 0
      repeat
        assert(readable({ ctx:fd() }, PATIENCE), "the descriptor did not become readable")
        polls = polls + 1
      until ctx:poll()
      return polls
    end

    it("is woken once, when the work has ended, and poll clears it", function()
      local fd = ctx:fd()
      assert.is_nil(readable({ fd }, 5))
      for _ = 1, 2 do
        add(x, LONG)
        assert.equal(1, poll_until_idle())
        assert.is_nil(readable({ fd }, 5))
      end
      assert.same({ 3, fd }, { x:get(), ctx:fd() })
    end)

    it("hears of work from before the descriptor, and of batched launches", function()
      add(x, LONG)
      poll_until_idle()
      for _ = 1, 300 do
        add(x, SHORT)
      end
      poll_until_idle()
      assert.equal(302, x:get())
    end)

    it("is woken to run a host task, and again for the work after it", function()
      local seen
      ctx:fd()
      add(x, LONG)
      ctx:host_launch(function(pointer) seen = pointer[0] end, x:read())
      add(x, LONG)
      assert.equal(2, poll_until_idle())
      assert.same({ 2, 3 }, { seen, x:get() })
    end)

    it("is woken by a failure while other work goes on", function()
      local list = ctx:zeros("i32", 4)
      ctx:parallel_for(1, store_at, list, 0)
      ctx:sync()
      ctx:fd()
      add(x, LONG)
      local index = ctx:scalar("i32", 9)
      ctx:parallel_for(1, function() list[index[0]] = 1 end)
      raises("out_of_bounds", nil, poll_until_idle)
      poll_until_idle()
      assert.equal(2, x:get())
    end)

    it("loses it at finalize", function()
      collectgarbage()
      local before = open_descriptors()
      ctx:fd()
      add(x, LONG)
      ctx:poll()
      ctx:finalize()
      assert.equal(before, open_descriptors())
      raises("invalid_state", "finalized", function() ctx:fd() end)
    end)
  end)

  describe("with a timeout", function()
    it("gets `timeout`, and the work goes on", function()
      add(x, LONG)
      raises("timeout", "within 0 s", function() ctx:sync { timeout = 0 } end)
      raises("timeout", "goes on", function() ctx:sync { timeout = 0.001 } end)
      ctx:sync { timeout = math.huge }
      assert.is_true(x:ready())
      ctx:sync { timeout = 0 }
      assert.equal(2, x:get())
    end)

    it("runs host tasks, writes back and raises failures, as sync does", function()
      local memory = ffi.new("double[1]", 5)
      local wrapped = ctx:wrap("f64", memory, 1)
      ctx:host_launch(function(pointer) pointer[0] = pointer[0] * 2 end, wrapped:rw())
      add(wrapped, SHORT)
      ctx:sync { timeout = 60 }
      assert.equal(11, memory[0])
      ctx:host_launch(function() error("broken") end, x:read())
      raises("task_failed", "broken", function() ctx:sync { timeout = 60 } end)
    end)

    it("refuses one that is no time", function()
      for _, timeout in ipairs { -1, 0 / 0, "1", true } do
        raises("invalid_value", "timeout", function() ctx:sync { timeout = timeout } end)
      end
      raises("invalid_value", "timout", function() ctx:sync { timout = 1 } end)
    end)
  end)

  it("blocks in an await if there is no scheduler", function()
    add(x, SHORT)
    assert.equal(2, ctx:await(x))
    add(x, SHORT)
    assert.equal(0, select("#", ctx:await()))
    assert.is_true(x:ready())
  end)

  describe("with a scheduler", function()
    before_each(function()
      mf.scheduler { wait = coroutine.yield }
    end)

    it("serves a short job while a long one is awaited, and wakes each once", function()
      local order = {}
      local function request(name, data, steps)
        return function()
          add(data, steps)
          local value = ctx:await(data)
          order[#order + 1] = name .. value
        end
      end
      assert.is_true(run(request("long", x, LONG), request("short", y, SHORT)) <= 2)
      assert.same({ "short2", "long2" }, order)
    end)

    it("does not hold an await for data behind another request's host task", function()
      local order = {}
      run(function()
        add(x, LONG)
        ctx:host_launch(function() order[#order + 1] = "task" end, x:read())
        ctx:await(x)
        order[#order + 1] = "long"
      end, function()
        add(y, SHORT)
        ctx:await(y)
        order[#order + 1] = "short"
      end)
      assert.same({ "short", "task", "long" }, order)
    end)

    it("wakes any number of awaiters, and closes their descriptors", function()
      collectgarbage()
      local before, requests, sum = open_descriptors(), {}, 0
      add(x, LONG)
      for k = 1, 200 do
        requests[k] = function()
          if k % 2 == 0 then
            ctx:await()
          end
          local value = ctx:await(x)
          sum = sum + value
        end
      end
      run(unpack(requests))
      assert.same({ 400, before }, { sum, open_descriptors() })
    end)

    it("writes wrapped memory back", function()
      local memory = ffi.new("double[1]", 5)
      local wrapped = ctx:wrap("f64", memory, 1)
      run(function()
        add(wrapped, LONG)
        ctx:await()
        assert.equal(6, memory[0])
        add(wrapped, SHORT)
        assert.same({ 7 }, ctx:await(wrapped))
        assert.equal(7, memory[0])
      end)
    end)

    it("advances a loop that the host drives", function()
      local seen = {}
      run(function()
        ctx:loop(3, function()
          add(x, LONG / 20)
          ctx:host_launch(function(pointer) seen[#seen + 1] = pointer[0] end, x:read())
        end)
        ctx:await()
      end)
      assert.same({ 2, 3, 4 }, seen)
    end)

    it("raises a failure in the awaiter whose work it was", function()
      local finished
      add(x, LONG)
      run(function()
        ctx:await()
        finished = true
      end, function()
        ctx:host_launch(function() error("broken") end, x:read())
        raises("task_failed", "broken", function() ctx:await() end)
      end)
      assert.is_true(finished)
    end)

    it("goes on when an awaiter is never resumed", function()
      collectgarbage()
      local before, ran = open_descriptors(), false
      add(x, LONG)
      ctx:host_launch(function() ran = true end, x:read())
      coroutine.wrap(function() ctx:await() end)()
      run(function() ctx:await() end)
      assert.is_true(ran)
      collectgarbage()
      ctx:poll()
      assert.equal(before, open_descriptors())
    end)

    it("tells an awaiter that its data is freed, or its context finalized", function()
      add(x, LONG)
      run(function()
        raises("invalid_state", "freed", function() ctx:await(x) end)
      end, function() x:free() end)
      add(y, LONG)
      run(function()
        raises("invalid_state", "finalized", function() ctx:await() end)
      end, function() ctx:finalize() end)
    end)

    it("wakes every awaiter at a cancel, and the context stays usable", function()
      local fd = ctx:fd()
      add(x, LONG)
      ctx:host_launch(function() error("not dropped") end, x:read())
      local function request(data)
        return function()
          raises("cancelled", nil, function() ctx:await(data) end)
        end
      end
      run(request(x), request(nil), request(nil), function() ctx:cancel() end)
      run(function()
        add(y, SHORT)
        ctx:await()
      end)
      assert.same({ 2, true }, { y:get(), ctx:poll() })
      ctx:cancel()
      assert.is_not_nil(readable({ fd }, PATIENCE))
      raises("cancelled", nil, function() ctx:poll() end)
    end)

    it("passes on the scheduler's own error", function()
      mf.scheduler { wait = function() error("no loop", 0) end }
      add(x, LONG)
      assert.same({ false, "no loop" }, { pcall(ctx.await, ctx) })
      assert.equal(2, x:get())
    end)

    it("keeps a scope from other requests, which `current` names", function()
      local request = "first"
      mf.scheduler { wait = coroutine.yield, current = function() return request end }
      local function depth_in(name)
        return coroutine.wrap(function()
          request = name
          local depth = ctx:depth()
          request = "first"
          return depth
        end)()
      end
      -- As on the main thread of a host, there is no yielding from here.
      local depths
      ("x"):gsub("x", function()
        ctx:scope(function() depths = { depth_in("first"), depth_in("second") } end)
      end)
      assert.same({ 1, 0 }, depths)
    end)

    it("refuses what is no await", function()
      local other = mf.context { device = device }
      raises("invalid_value", "must be data", function() ctx:await(1) end)
      raises("invalid_value", "another context", function() other:await(x) end)
      raises("invalid_state", "await is not allowed inside", function()
        ctx:scope(function() ctx:await() end)
      end)
      ctx:host_launch(function() ctx:await() end, x:read())
      raises("task_failed", "body of a task", function() ctx:sync() end)
      other:finalize()
    end)
  end)

  it("gets the model's results from random programs", function()
    local cpath = ("LUA_CPATH=%s/testing/?.so;%s/?.so;;"):format(programs.build, programs.build)
    local output = programs.succeed { cpath, "luajit", "-lspec.support.awaiting",
      "spec/model/run.lua", device, 1, 40, "--reuse" }
    assert.matches("40 programs agree", output)
  end)

  -- In a process of its own, with an empty cache, so that each kernel is compiled.
  it("awaits the first compile of a launch, a scope, a loop and a graph", function()
    local folder = programs.new_folder()
    local output = programs.succeed { device = device, "XDG_CACHE_HOME=" .. folder, "luajit",
      "-e", [[
      local ffi, mf = require "ffi", require "moonflow"
      ffi.cdef "int poll(int *entry, unsigned long count, int milliseconds);"
      local waits = 0
      mf.scheduler { wait = function(fd)
        waits = waits + 1
        assert(ffi.C.poll(ffi.new("int[2]", fd, 1), 1, 60000) == 1)
      end }
      local ctx, memory = mf.context(), ffi.new("double[1]", 1)
      local x = ctx:wrap("f64", memory, 1)
      for _, submit in ipairs {
        function() ctx:parallel_for(1, function(i) x[i] = x[i] + 1 end) end,
        function()
          ctx:scope(function() ctx:parallel_for(1, function(i) x[i] = x[i] * 3 end) end)
        end,
        function()
          ctx:loop(2, function() ctx:parallel_for(1, function(i) x[i] = x[i] - 1 end) end)
        end,
        function()
          ctx:record(function() ctx:parallel_for(1, function(i) x[i] = x[i] / 8 end) end):launch()
        end,
      } do
        local launches = ctx:stats().kernel_launches
        waits = 0
        submit()
        assert(ctx:stats().kernel_launches == launches, "the call waited for its compile")
        ctx:await()
        assert(waits >= 1 and waits <= 4, waits)
        io.write(memory[0], " ")
      end
      ctx:parallel_for(1, function(i) x[i] = -x[i] end)
      local launches = ctx:stats().kernel_launches
      ctx:flush()
      io.write(ctx:stats().kernel_launches - launches, " ", x:get()[1])]] }
    programs.remove(folder)
    assert.equal("2 6 4 0.5 1 -0.5", output)
  end)
end)

describe("mf.scheduler", function()
  it("refuses what is no scheduler, and hosts that are not there", function()
    for description, cause in pairs { libev = "unknown scheduler", [1] = "a name or a table",
      [{}] = "wait must be", [{ wait = print, current = 1 }] = "current must be",
      [{ wait = print, sleep = print }] = "unknown field 'sleep'" } do
      raises("invalid_value", cause, function() mf.scheduler(description) end)
    end
    raises("unsupported", "inside nginx", function() mf.scheduler "nginx" end)
    raises("unsupported", "inside Tarantool", function() mf.scheduler "tarantool" end)
  end)
end)

describe("an await on a GPU", function()
  if not stand_in.present then
    return pending("under " .. stand_in.ABSENT)
  end

  -- A `set` is work for a stream that needs no kernel.
  local function awaited(result)
    return programs.succeed { device = "cuda", "LD_LIBRARY_PATH=" .. stand_in.folder,
      "WORK=" .. result, "luajit", "-e", [[
      local ffi, mf = require "ffi", require "moonflow"
      ffi.cdef "int poll(int *entry, unsigned long count, int milliseconds); void end_work(void);"
      local function is_readable(fd, milliseconds)
        return ffi.C.poll(ffi.new("int[2]", fd, 1), 1, milliseconds) == 1
      end
      mf.scheduler { wait = coroutine.yield }
      local ctx = mf.context()
      local fd, x, awaiters = ctx:fd(), ctx:data("f64", 2), {}
      x:set { 1, 2 }
      for k = 1, 2 do
        local resume = coroutine.wrap(function() return select(2, pcall(ctx.await, ctx)) end)
        awaiters[k] = { resume = resume, fd = resume() }
      end
      assert(not is_readable(awaiters[1].fd, 20) and not is_readable(fd, 0))
      ffi.load("libcuda.so.1").end_work()
      for _, awaiter in ipairs(awaiters) do
        assert(is_readable(awaiter.fd, 60000))
        io.write((awaiter.resume() or "moonflow: ok"):match("moonflow: ([%l_]+)"), " ")
      end
      assert(is_readable(fd, 60000))
      io.write(tostring(pcall(ctx.poll, ctx)), " ", tostring(is_readable(fd, 20)))]] }
  end

  it("sleeps on a blocking event until the work ends", function()
    assert.equal("ok ok true false", (awaited(0)))
  end)

  it("wakes everybody when the work fails", function()
    local ILLEGAL_ADDRESS = 700
    assert.equal("device_lost device_lost false false", (awaited(ILLEGAL_ADDRESS)))
  end)

  it("names the cause in every later error", function()
    assert.matches("device_lost: cuda:0 has failed .*: error 700\n$", (programs.succeed {
      device = "cuda", "LD_LIBRARY_PATH=" .. stand_in.folder, "WORK=700", "luajit", "-e", [[
      local ffi, ctx = require "ffi", require("moonflow").context()
      ffi.cdef "void end_work(void);"
      ctx:data("f64", 2):set { 1, 2 }
      ffi.load("libcuda.so.1").end_work()
      assert(not pcall(ctx.sync, ctx))
      print((select(2, pcall(ctx.sync, ctx))))]] }))
  end)
end)
