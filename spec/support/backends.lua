-- Runs specs on every back end that is present, and finds the build that they test.
local assert = require "luassert"

local support = {}

support.build = os.getenv("MOONFLOW_BUILD") or "build"

-- $MOONFLOW_BUILD wins over LUA_CPATH, and LUA_CPATH over the default folder.
if os.getenv("MOONFLOW_BUILD") or not os.getenv("LUA_CPATH") then
  package.cpath = support.build .. "/?.so;" .. package.cpath
else
  package.cpath = package.cpath .. ";" .. support.build .. "/?.so"
end

local mf = require "moonflow"

support.has_gpu = mf.devices()[1].name:find("^cuda") ~= nil
support.devices = support.has_gpu and { "cpu", "cuda" } or { "cpu" }

local NO_GPU = " (needs a CUDA GPU)"

--- One describe block per back end. `body` gets "cpu" or "cuda".
function support.describe(title, body)
  local busted = getfenv(body)
  for _, device in ipairs(support.devices) do
    busted.describe(("%s #%s"):format(title, device), setfenv(function()
      -- busted gives each block an environment of its own, which `body` must share.
      setfenv(body, getfenv(1))(device)
    end, busted))
  end
  if not support.has_gpu then
    busted.pending(title .. " #cuda" .. NO_GPU)
  end
end

--- A spec that is pending where there is no GPU.
function support.gpu_it(name, body)
  local busted = getfenv(body)
  if support.has_gpu then
    busted.it(name .. " #cuda", body)
  else
    busted.pending(name .. NO_GPU)
  end
end

--- Asserts that `body` raises the status `code` with a message that matches `pattern` (a Lua
--- pattern, or nil for any), and returns the message.
function support.raises(code, pattern, body)
  local ok, message = pcall(body)
  assert(not ok, ("expected the error %s, but the call succeeded"):format(code))
  assert.matches("moonflow: " .. code .. ": ", tostring(message), nil, true)
  if pattern then
    assert.matches(pattern, message)
  end
  return message
end

return support
