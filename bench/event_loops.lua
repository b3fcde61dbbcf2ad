-- How long other requests wait while one waits for Moonflow, in nginx, Tarantool and luv.
--
--     .ci/hosts && luajit bench/event_loops.lua [device]
--
-- In each host a client sleeps for 1 ms and then makes a request over loopback, again and again. A
-- delay is the time of both, less the 1 ms, so it holds whatever has stalled the loop. Meanwhile
-- one request submits a kernel that is not in the disk cache, and later a job of about a second.
local servers = require "spec.support.servers"

local PINGS = {
  nginx = [[
    local function ping() start(function() end)() end
  ]],
  Tarantool = [[
    local socket = require "socket"
    local server = socket.tcp_server("127.0.0.1", 0, function(peer)
      while peer:write(peer:read("\n")) do end
    end)
    local client = socket.tcp_connect("127.0.0.1", server:name().port)
    local function ping()
      client:write("ping\n")
      assert(client:read("\n") == "ping\n")
    end
  ]],
  luv = [[
    local uv = require "luv"
    local server = uv.new_tcp()
    server:bind("127.0.0.1", 0)
    server:listen(8, function()
      local peer = uv.new_tcp()
      server:accept(peer)
      peer:read_start(function(_, bytes) return bytes and peer:write(bytes) or peer:close() end)
    end)
    local function ping()
      local thread, client = coroutine.running(), uv.new_tcp()
      client:connect("127.0.0.1", server:getsockname().port, function()
        client:write("ping\n")
        client:read_start(function()
          client:close()
          assert(coroutine.resume(thread))
        end)
      end)
      coroutine.yield()
    end
  ]],
}

local MEASURE = [[
local now, mf = dofile(clock_path).now, require "moonflow"
mf.scheduler(scheduler)
local ctx = mf.context()
local term = loadstring(("return function(i) return 1 / (i + %d) end"):format(salt))()

local function measure(label, body)
  local delays, ended, began = {}, false, now()
  local finish = start(function()
    sleep(0.01)
    body()
    ended = true
  end)
  while not ended do
    local before = now()
    sleep(0.001)
    ping()
    delays[#delays + 1] = math.max(0, (now() - before) * 1000 - 1)
  end
  finish()
  table.sort(delays)
  io.write(("%-24s %6.2f s %7d %8.2f %8.2f %8.2f\n"):format(label, now() - began, #delays,
    delays[math.ceil(#delays / 2)], delays[math.ceil(#delays * 0.99)], delays[#delays]))
end

local function sum(count)
  local total = ctx:scalar("f64")
  ctx:reduce(total, "sum", count, term)
  return ctx:await(total)
end

measure("no work", function() sleep(1) end)
measure("first compile", function() sum(2 ^ 26) end)
local began = now()
sum(2 ^ 26)
local count = math.floor(2 ^ 26 / (now() - began))
sum(count)
measure("long job", function() sum(count) end)
]]

local device = arg[1] or "auto"
local HEADING = "%-24s %8s %7s %8s %8s %8s"

for _, name in ipairs { "nginx", "Tarantool", "luv" } do
  local absence = servers.absence(name)
  if absence then
    print(name .. absence)
  else
    for _, awaits in ipairs { true, false } do
      print(HEADING:format(name .. (awaits and ", awaiting" or ", blocking"), "time", "pings",
        "median", "99%", "most ms"))
      local settings = ("local start, sleep = ... local clock_path, scheduler, salt = %q, %s, %d\n")
        :format(require("lfs").currentdir() .. "/bench/clock.lua",
          awaits and ("%q"):format(name:lower()) or "nil", os.time())
      local status, output, stderr = servers.run(name, device, settings .. PINGS[name] .. MEASURE)
      assert(status == 0, stderr)
      print(output)
    end
  end
end
