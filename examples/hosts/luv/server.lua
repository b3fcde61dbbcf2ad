-- A small HTTP server on luv, which answers /ping while another request awaits its sum.
--
--     luajit examples/hosts/luv/server.lua [port]
--     curl 'localhost:8080/pi?n=1e9' & curl localhost:8080/ping
local mf = require "moonflow"
local uv = require "luv"

mf.scheduler "luv"
local ctx = mf.context()

--- Integrates 4 / (1 + x^2) from 0 to 1 in n steps.
---@param n number
---@return number
local function pi(n)
  local sum = ctx:scalar("f64")
  ctx:reduce(sum, "sum", n, function(i)
    local x = (i + 0.5) / n
    return 4 / (1 + x * x)
  end)
  -- The loop serves other requests while the kernel is compiled, and while it runs.
  return ctx:await(sum) / n
end

---@param target string
---@return string status
---@return string text
local function answer(target)
  local path, n = target:match("^[^?]*"), tonumber(target:match("[?&]n=([^&]*)") or 1e8)
  if path == "/ping" then
    return "200 OK", "pong"
  elseif path ~= "/pi" then
    return "404 Not Found", "try /ping or /pi"
  elseif not (n and n % 1 == 0 and n >= 1 and n <= 1e11) then
    return "400 Bad Request", "n must be a whole number from 1 to 1e11"
  end
  return "200 OK", ("%.9f"):format(pi(n))
end

--- An await suspends a coroutine, so each request gets one.
local function serve(client, request)
  local ok, status, text = pcall(answer, request:match("^GET (%S+)") or "")
  if not ok then
    status, text = "500 Internal Server Error", status
  end
  client:write(("HTTP/1.0 %s\r\n\r\n%s\n"):format(status, text), function() client:close() end)
end

local server = assert(uv.new_tcp())
assert(server:bind("127.0.0.1", tonumber(arg[1] or 8080)))
assert(server:listen(128, function()
  local client, request = assert(uv.new_tcp()), ""
  server:accept(client)
  client:read_start(function(_, bytes)
    request = request .. (bytes or "")
    if request:find("\r\n\r\n") then
      client:read_stop()
      coroutine.wrap(serve)(client, request)
    elseif not bytes or #request > 8192 then
      client:close()
    end
  end)
end))
-- A client that has left must not end the server.
assert(uv.new_signal()):start("sigpipe", function() end)
uv.run()
