-- Runs a script inside nginx or Tarantool, as .ci/hosts unpacks them, or under luv. In each it is
-- given `start(fn)`, which runs `fn` as a request, fiber or coroutine of its own and returns a
-- function that waits for its end, and `sleep(seconds)`.
local lfs = require "lfs"
local programs = require "spec.support.programs"

local servers = {}

local cache = os.getenv("XDG_CACHE_HOME") or (os.getenv("HOME") or "") .. "/.cache"
local root = cache .. "/moonflow-ci/hosts"

servers.root = root

--- Why "nginx", "Tarantool" or "luv" cannot run here, as the end of a title, or false if it can.
function servers.absence(name)
  if name == "luv" then
    return not package.searchpath("luv", package.cpath) and " (needs luv: install lua-luv)"
  end
  return not lfs.attributes(root) and " (needs nginx and Tarantool: run .ci/hosts)"
end

local NGINX_CONFIGURATION = [[
load_module $root/usr/lib/nginx/modules/ndk_http_module.so;
load_module $root/usr/lib/nginx/modules/ngx_http_lua_module.so;
daemon off;
master_process off;
pid nginx.pid;
events { worker_connections 900; }
http {
  access_log off;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
  uwsgi_temp_path temp; scgi_temp_path temp;
  lua_package_path "./?.lua;$root/usr/share/lua/5.1/?.lua;;";
  init_worker_by_lua_block { require("driver").run($port) }
  server {
    listen 127.0.0.1:$port backlog=900;
    location / { content_by_lua_block { require("driver").serve() } }
  }
}
]]

-- The script runs in a timer, and sends its requests to the server that it runs in.
local NGINX_DRIVER = [[
local handlers, port = {}, nil

local function start(handler)
  handlers[#handlers + 1] = handler
  local number, socket = #handlers, ngx.socket.tcp()
  assert(socket:connect("127.0.0.1", port))
  assert(socket:send("GET /" .. number .. " HTTP/1.0\r\n\r\n"))
  return function()
    local reply = assert(socket:receive("*a"))
    socket:close()
    assert(reply:find("^HTTP/1.1 200"), reply)
  end
end

return {
  serve = function() handlers[tonumber(ngx.var.uri:sub(2))]() end,
  run = function(listening)
    port = listening
    ngx.timer.at(0, function()
      local ok, failure = pcall(assert(loadfile("script.lua")), start, ngx.sleep)
      io.stderr:write(ok and "" or tostring(failure))
      os.exit(ok and 0 or 1)
    end)
  end,
}
]]

local TARANTOOL_DRIVER = [[
local fiber = require "fiber"

local function start(body)
  local started = fiber.new(body)
  started:set_joinable(true)
  return function() assert(started:join()) end
end

assert(loadfile("script.lua"))(start, fiber.sleep)
os.exit(0)
]]

local LUV_DRIVER = [[
local uv = require "luv"

local function resume_after(thread, seconds)
  local timer = uv.new_timer()
  timer:start(seconds * 1000, 0, function()
    timer:close()
    assert(coroutine.resume(thread))
  end)
end

local function sleep(seconds)
  uv.update_time()
  resume_after(coroutine.running(), seconds)
  coroutine.yield()
end

local function start(body)
  local ended, waiting
  resume_after(coroutine.create(function()
    body()
    ended = true
    return waiting and resume_after(waiting, 0)
  end), 0)
  return function()
    waiting = not ended and coroutine.running()
    return waiting and coroutine.yield()
  end
end

start(function()
  assert(loadfile("script.lua"))(start, sleep)
  os.exit(0)
end)
uv.run()
error("the loop has run dry")
]]

--- The setting of LD_LIBRARY_PATH that the unpacked programs need.
function servers.library_path()
  local libraries = root .. "/usr/lib/" .. programs.list(root .. "/usr/lib", "%-linux%-")[1]
  local inherited = os.getenv("LD_LIBRARY_PATH")
  return "LD_LIBRARY_PATH=" .. libraries .. (inherited and ":" .. inherited or "")
end

local function run(folder, device, ...)
  return programs.run { folder = folder, device = device, "timeout", "-s", "KILL", 120, "env", ... }
end

local function run_nginx(folder, device)
  programs.write(folder .. "/driver.lua", NGINX_DRIVER)
  local status, output, stderr
  for port = 20000 + os.time() % 10000, 30010 do
    local values = { root = root, port = port }
    programs.write(folder .. "/nginx.conf", (NGINX_CONFIGURATION:gsub("%$(%l+)", values)))
    status, output, stderr = run(folder, device, servers.library_path(), root .. "/usr/sbin/nginx",
      "-p", folder, "-e", "stderr", "-c", "nginx.conf", "-g", "error_log stderr;")
    if not stderr:find("Address already in use", 1, true) then
      break
    end
  end
  return status, output, stderr
end

local function run_tarantool(folder, device)
  programs.write(folder .. "/driver.lua", TARANTOOL_DRIVER)
  return run(folder, device, servers.library_path(), root .. "/usr/bin/tarantool", "driver.lua")
end

local function run_luv(folder, device)
  programs.write(folder .. "/driver.lua", LUV_DRIVER)
  return run(folder, device, "luajit", "driver.lua")
end

local RUNNERS = { nginx = run_nginx, Tarantool = run_tarantool, luv = run_luv }

--- Runs `source` in "nginx", "Tarantool" or "luv". Returns the exit status, stdout and stderr.
function servers.run(name, device, source)
  local folder = programs.new_folder()
  programs.write(folder .. "/script.lua", source)
  local status, output, stderr = RUNNERS[name](folder, device)
  programs.remove(folder)
  return status, output, stderr
end

return servers
