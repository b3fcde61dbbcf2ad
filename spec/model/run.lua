-- The model check, from the root of the checkout:
--   luajit spec/model/run.lua DEVICE FIRST_SEED COUNT [FLAG...]
-- It stops at the first failure and prints a script that repeats it.
local USAGE = [[
usage: luajit spec/model/run.lua DEVICE FIRST_SEED COUNT [FLAG...]
  --free       let any neighbours fuse; most programs then compile new kernels
  --nests      draw only wide nests of loops and branches, which are hard on a GPU's driver
  --reuse      keep contexts, with their caches and memory, from one program to the next
  --threads    on the CPU, use worker threads instead of the hostile order
  --drop=EDGE  make the runtime forget read_after_write, write_after_read, write_after_write or
               memory_reuse edges; needs a build with -DMF_TESTING
  --seconds=N  stop early after so long
  --show       print each program before it runs, to find one that crashes
]]

local FLAGS = { free = 1, nests = 1, reuse = 1, threads = 1, drop = 1, seconds = 1, show = 1 }

package.cpath = package.cpath .. ";" .. (os.getenv("MOONFLOW_BUILD") or "build") .. "/?.so"

local settings, first, count = { device = arg[1] }, tonumber(arg[2]), tonumber(arg[3])
local understood = first and count and first >= 1
for k = 4, #arg do
  local name, value = arg[k]:match("^%-%-(%a+)=?(.*)$")
  understood = understood and FLAGS[name]
  settings[name or k] = value == "" or value
end
if not understood then
  io.stderr:write(USAGE)
  os.exit(2)
end

local begin = require "spec.model.watchdog"(120)
local check = require("spec.model.check").new(settings)
local started = os.time()
local deadline, done = started + (tonumber(settings.seconds) or math.huge), 0
while done < count and os.time() < deadline do
  local seed = first + done
  begin("seed " .. seed)
  local failure, script = check:seed(seed)
  if failure then
    io.write(("-- seed %d: %s\n"):format(seed, (failure:gsub("\n", "\n-- "))), script)
    os.exit(1)
  end
  done = done + 1
end
print(("%d programs agree with the model on %s (%d s, %.0f s of processor time)"):format(done,
  settings.device, os.time() - started, os.clock()))
print(check:close())
