-- The Lua side of the protocol in driver/workers.lua: `worker.lua moonflow|sequential JOB...`.

package.path = (arg[0]:match("^(.*)/") or ".") .. "/../?.lua;" .. package.path

local moonflow = require "moonflow"
local workloads = require "bench.workloads.init"

local mf = arg[1] == "sequential" and require "bench.sequential" or moonflow

for _, job in ipairs(workloads.parse_jobs { unpack(arg, 2) }) do
  local figures, values = workloads.run(mf, job)
  local words = {}
  for name, figure in pairs(figures) do
    words[#words + 1] = ("%s=%.10g"):format(name, figure)
  end
  table.sort(words)
  for _, value in ipairs(values) do
    words[#words + 1] = ("value=%.17g"):format(value)
  end
  print("@ " .. table.concat(words, " "))
  io.flush()
  -- Each job starts as a script of its own would: no garbage, and no traces made for other work.
  jit.flush()
  collectgarbage()
end
