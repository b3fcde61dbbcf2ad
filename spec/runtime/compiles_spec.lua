-- Compiles in the background. Each script has an empty disk cache. On the CPU its compiler is a
-- wrapper that holds a compile back for as long as the script says, so no spec depends on timing.
local programs = require "spec.support.programs"
local support = require "spec.support.backends"

local COMPILER = [[
#!/bin/sh
cd "$(dirname "$0")"
echo >> begun
while [ -e held ]; do sleep 0.01; done
[ -e broken ] && { echo "the compiler is broken"; exit 1; }
exec c++ "$@"
]]

local PRELUDE = [[
  local ffi = require "ffi"
  local mf = require "moonflow"
  ffi.cdef "int usleep(unsigned); int fork(void); int waitpid(int, int *, int);"
  local ctx = mf.context()
  local function touch(name) assert(io.open(name, "w")):close() end
  local function hold() touch "held" end
  local function release() os.remove "held" end
  local function begun() return #assert(io.open("begun")):read("*a") end
  local function repeat_until(done, step)
    local deadline = os.time() + 100
    while not done() do
      assert(os.time() < deadline, "it never happened")
      if step then step() end
      ffi.C.usleep(1000)
    end
  end
  local function await_begun(count) repeat_until(function() return begun() >= count end) end
  local n = 5000
  local x, y = ctx:zeros("f64", n), ctx:zeros("f64", n)
  local function add(i, a, b) a[i] = a[i] + b[i] + 1 end
  local function double(i, a) a[i] = 2 * a[i] end
  local function first(data) return data:slice(0, 1):get()[1] end
]]

--- Checks that the script succeeds and leaves no temporary folder.
local function run(device, script)
  local folder = programs.new_folder()
  programs.succeed { "chmod", "+x", programs.write(folder .. "/compiler", COMPILER) }
  local status, _, stderr = programs.run {
    device = device, folder = folder, "XDG_CACHE_HOME=" .. folder, "TMPDIR=" .. folder,
    "CXX=" .. folder .. "/compiler", "timeout", "120", "luajit", "-e", PRELUDE .. script,
  }
  local left = programs.list(folder, "^moonflow%-")
  programs.remove(folder)
  assert.equal(0, status, stderr)
  assert.same({}, left)
end

local FRAMES = [[
  local frames = 0
  local function submit()
    for _ = 1, 3 do ctx:parallel_for(n, add, x, y) end
  end
  local function frame(how)
    how(submit)
    frames = frames + 1
    assert(first(x) == 3 * frames)
  end
  local function at_root(body) body() end
  local function in_scope(body) ctx:scope(body) end
  local function fused() return ctx:stats().fused_tasks > 0 end
]]

describe("A compile that is held back #cpu", function()
  it("lets the script submit more, and keeps the order", function()
    run("cpu", [[
      local other = ctx:data("f64", n):fill(7)
      hold()
      ctx:parallel_for(n, add, x, y)
      ctx:parallel_for(n, double, x)
      ctx:parallel_for(n, add, y, x)
      x:fill(5)
      assert(first(other) == 7 and not ctx:poll())
      release()
      assert(ctx:stats().kernel_launches == 7)
      assert(first(y) == 3 and first(x) == 5)]])
  end)

  it("stalls no frame, and its fused kernel takes over later", function()
    run("cpu", FRAMES .. [[
      frame(at_root)
      hold()
      local before = begun()
      for _ = 1, 50 do frame(at_root) end
      for _ = 1, 5 do frame(in_scope) end
      await_begun(before + 1)
      assert(not fused())
      release()
      repeat_until(fused, function() frame(at_root) end)
      assert(begun() == before + 1)]])
  end)

  it("is given up at a fork, a finalize and an exit", function()
    for _, ending in ipairs { "ctx:finalize()", "os.exit(0)" } do
      run("cpu", FRAMES .. [[
        frame(at_root)
        hold()
        local before = begun()
        for _ = 1, 50 do frame(at_root) end
        await_begun(before + 1)
        local child, status = ffi.C.fork(), ffi.new("int[1]")
        if child == 0 then os.exit(0) end
        assert(ffi.C.waitpid(child, status, 0) == child and status[0] == 0)
        await_begun(before + 2)
      ]] .. ending)
    end
  end)

  it("leaves the plain kernels if it fails, or is reported if there are none", function()
    run("cpu", FRAMES .. [[
      frame(at_root)
      touch "broken"
      local before, warning = begun(), nil
      mf.on_warning = function(text) warning = text end
      repeat_until(function() return warning end, function() frame(at_root) end)
      assert(warning:find("the plain kernels stay"))
      for _ = 1, 50 do frame(at_root) end
      assert(begun() == before + 1 and not fused())
      local ok, problem = pcall(function()
        ctx:parallel_for(n, double, x)
        return first(x)
      end)
      assert(not ok and tostring(problem):find("the compiler is broken"), tostring(problem))]])
  end)
end)

support.describe("Compiles in the background", function(device)
  it("are waited for by an export, whose handle then stays", function()
    run(device, FRAMES .. [[
      for _ = 1, 30 do frame(at_root) end
      local graph = ctx:record(submit)
      local handle = graph:exec()
      frame(function() graph:launch() end)
      assert(fused() and graph:exec() == handle)]])
  end)

  it("specialise a lone kernel once, and none whose sizes keep changing", function()
    run(device, [[
      local function entries()
        local count = 0
        for name in require("lfs").dir("moonflow") do count = count + (#name == 16 and 1 or 0) end
        return count
      end
      local grid, launches = x:reshape(50, 100), 0
      local function launch(rows)
        ctx:parallel_for({ rows, 100 }, function(i, j) grid[i][j] = grid[i][j] + 1 end)
        launches = launches + 1
        assert(first(x) == launches)
      end
      launch(50)
      local before = entries()
      for rows = 42, 49 do launch(rows) end
      repeat_until(function() return entries() > before end, function() launch(50) end)
      for _ = 1, 50 do launch(50) end
      assert(entries() == before + 1 and ctx:stats().graph_launches == 0)]])
  end)
end)
