-- luajit http_client.lua PORT COMMAND...: starts one of the servers in examples/hosts. Sends it a
-- long request and then two short ones, prints the answers as they come, and stops the server.
local uv = require "luv"

local port = tonumber(arg[1])
local status, tries = 1, 0

local server
server = assert(uv.spawn(arg[2], { args = { unpack(arg, 3) }, stdio = { nil, 2, 2 } }, function()
  os.exit(status)
end))

local function after(milliseconds, action)
  uv.new_timer():start(milliseconds, 0, action)
end

local function get(target, on_answer, on_sent)
  local socket, reply = uv.new_tcp(), ""
  socket:connect("127.0.0.1", port, function(refusal)
    if refusal then
      socket:close()
      tries = tries + 1
      return tries < 1000 and after(20, function() get(target, on_answer, on_sent) end)
    end
    socket:write(("GET %s HTTP/1.0\r\n\r\n"):format(target), on_sent)
    socket:read_start(function(_, bytes)
      reply = reply .. (bytes or "")
      if not bytes then
        socket:close()
        io.write(("%s %s"):format(reply:match("^%S+ (%d+).-\r\n\r\n(.*)")))
        on_answer()
      end
    end)
  end)
end

local function stop()
  server:kill("sigterm")
end

get("/ping", function()
  get("/pi?n=1e8", function()
    status = 0
    stop()
  end, function()
    after(20, function() get("/ping", function() get("/pi?n=x", function() end) end) end)
  end)
end)
after(100000, stop)
uv.run()
