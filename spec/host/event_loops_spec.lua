-- ctx:await in real nginx, Tarantool and luv, and the examples for two of them.
local lfs = require "lfs"
local support = require "spec.support.backends"
local programs = require "spec.support.programs"
local servers = require "spec.support.servers"

-- `salt` makes kernels that no cache has. `served_during` counts the requests that begin and end
-- while another is inside `body`.
local OPENING = [[
local start, sleep = ...
local mf = require "moonflow"
mf.scheduler %q
local ctx, salt = mf.context(), %d
local LONG = ctx.device == "cpu:0" and 6e7 or 1.5e7
local function add(x, steps)
  ctx:parallel_for(1, function(_, x, steps)
    local value = 0
    for _ = 1, steps do value = value * 0.5 + 0.5 end
    x[0] = x[0] + value
  end, x, steps)
end
local x, y = ctx:scalar("f64", 0), ctx:scalar("f64", 0)
add(x, 100)
assert(ctx:await(x) == 1 and ctx:await(y) == 0)
local function served_during(body, other)
  local inside, ended, served = false, false, 0
  local finish = start(function()
    inside = true
    local ok, failure = pcall(body)
    inside, ended = false, true
    assert(ok, failure)
  end)
  while not ended do
    start(function()
      local began_inside = inside
      other()
      served = served + (began_inside and inside and 1 or 0)
    end)()
    sleep(0.005)
  end
  finish()
  return served
end
]]

local EVERYWHERE = [[
-- A long job, while others have jobs of their own.
assert(served_during(function()
  add(x, LONG)
  assert(ctx:await(x) == 2)
end, function()
  add(y, 100)
  ctx:await(y)
end) > 0, "nobody was served during a job")

-- A first compile, and a host task after it.
assert(served_during(function()
  local seen
  ctx:scope(function()
    ctx:parallel_for(1, loadstring("return function(_, x) x[0] = " .. salt .. " end")(), x)
  end)
  ctx:host_launch(function(pointer) seen = pointer[0] end, x:read())
  ctx:await()
  assert(seen == salt)
end, function() end) > 0, "nobody was served during a compile")

-- Many awaiters, and a cancel.
for _, cancels in ipairs { false, true } do
  local requests, waiting, raised = {}, 0, 0
  add(x, 2 * LONG)
  for k = 1, 20 do
    requests[k] = start(function()
      waiting = waiting + 1
      local ok, result = pcall(ctx.await, ctx, x)
      assert(ok and result == salt + 1 or result:find("cancelled"), result)
      raised = raised + (ok and 0 or 1)
    end)
  end
  while cancels and waiting < 20 do sleep(0.001) end
  if cancels then ctx:cancel() end
  for _, finish in ipairs(requests) do finish() end
  assert(raised == (cancels and 20 or 0), raised)
end
ctx:sync()
]]

-- Each leaves an await in the way that its host has for that. The next must still end.
local ONLY = {
  nginx = [[
    add(y, LONG)
    start(function()
      assert(ngx.thread.kill(ngx.thread.spawn(ctx.await, ctx)))
    end)()
  ]],
  Tarantool = [[
    add(y, LONG)
    local fiber = require("fiber").new(ctx.await, ctx)
    fiber:set_joinable(true)
    sleep(0.001)
    fiber:cancel()
    assert(tostring(select(2, fiber:join())):find("cancelled"))
  ]],
  luv = [[
    add(y, LONG)
    local thread = coroutine.create(ctx.await)
    assert(coroutine.resume(thread, ctx))
    assert(coroutine.resume(thread)) -- too early
    string.gsub("x", "x", function() ctx:await() end) -- blocks, since it cannot yield
  ]],
}

local function free_port()
  local uv = require "luv"
  local socket = uv.new_tcp()
  assert(socket:bind("127.0.0.1", 0))
  local port = socket:getsockname().port
  socket:close()
  uv.run()
  return port
end

support.describe("ctx:await", function(device)
  for _, name in ipairs { "nginx", "Tarantool", "luv" } do
    local title = ("lets %s serve others during a job or a compile"):format(name)
    local absence = servers.absence(name)
    if absence then
      pending(title .. absence)
    else
      it(title, function()
        local script = OPENING:format(name:lower(), os.time() * 10 + #name) .. EVERYWHERE
          .. ONLY[name] .. "ctx:await() assert(y:ready()) io.write('done')"
        local status, output, stderr = servers.run(name, device, script)
        assert.same({ 0, "done" }, { status, output }, stderr)
      end)
    end
  end
end)

support.describe("the example", function(device)
  local absence = servers.absence("luv") or servers.absence("nginx")
  if absence then
    return pending("servers" .. absence)
  end

  local folder, port

  before_each(function()
    folder, port = programs.new_folder(), free_port()
  end)

  after_each(function()
    programs.remove(folder)
  end)

  -- With an empty cache, the long request lasts at least as long as its compile.
  local function answers_in_order(...)
    local output = programs.succeed { device = device, "XDG_CACHE_HOME=" .. folder,
      "luajit", "spec/support/http_client.lua", port, ... }
    assert.matches("^200 pong\n200 pong\n400 n must be[^\n]*\n200 3.141592654\n$", output)
  end

  it("hosts/luv answers a ping while it computes", function()
    answers_in_order("luajit", "examples/hosts/luv/server.lua", port)
  end)

  it("hosts/nginx answers a ping while it computes", function()
    local configuration = programs.read("examples/hosts/nginx/nginx.conf")
      :gsub("/usr/lib/nginx", servers.root .. "%0")
      :gsub("8080", port)
      :gsub("lua;;", "lua;" .. servers.root .. "/usr/share/lua/5.1/?.lua;;")
    programs.write(folder .. "/nginx.conf", configuration)
    programs.write(folder .. "/service.lua", programs.read("examples/hosts/nginx/service.lua"))
    -- Started by root, workers would be `nobody`, who cannot read the build.
    local user = lfs.attributes(folder, "uid") == 0 and "user root;" or ""
    answers_in_order("env", servers.library_path(), servers.root .. "/usr/sbin/nginx", "-p", folder,
      "-e", "stderr", "-c", "nginx.conf", "-g", user)
  end)
end)
