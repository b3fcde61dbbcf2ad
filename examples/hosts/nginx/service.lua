-- The handler of /pi in nginx.conf, which integrates 4 / (1 + x^2) from 0 to 1 in n steps.
local mf = require "moonflow"
local ngx = require "ngx"

mf.scheduler "nginx"
local ctx = mf.context()

local service = {}

function service.pi()
  local n = tonumber(ngx.var.arg_n or 1e8)
  if not (n and n % 1 == 0 and n >= 1 and n <= 1e11) then
    ngx.status = 400
    return ngx.say("n must be a whole number from 1 to 1e11")
  end
  local sum = ctx:scalar("f64")
  ctx:reduce(sum, "sum", n, function(i)
    local x = (i + 0.5) / n
    return 4 / (1 + x * x)
  end)
  -- The worker serves other requests while the kernel is compiled, and while it runs.
  ngx.say(("%.9f"):format(ctx:await(sum) / n))
end

return service
