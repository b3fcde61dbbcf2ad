-- Turns the scenarios of the C host in spec/host into specs. A scenario's traits say where it runs:
--   gpu      only on a GPU          cpu      only on the CPU back end
--   faults   needs the test hooks   threads  under ThreadSanitizer too
-- Every scenario that needs no GPU also runs under the address and undefined-behaviour sanitizers.
local lfs = require "lfs"
local support = require "spec.support.backends"
local programs = require "spec.support.programs"

local host = {}

local function program(variant)
  return ("%s/%s/host"):format(programs.build, variant)
end

local function scenarios_of(faults)
  local found = {}
  local listing = programs.succeed { program "testing" }
  for name, traits, sentence in listing:gmatch("(.-)\t(.-)\t(.-)\n") do
    local scenario = { name = name, sentence = sentence }
    for trait in traits:gmatch("%a+") do
      scenario[trait] = true
    end
    found[#found + 1] = (scenario.faults or false) == faults and scenario or nil
  end
  assert(#found > 0, "the host has no scenarios")
  return found
end

--- A scenario passes if it ends well and says nothing on stderr.
local function runner(variant, scenario, device)
  return function()
    local _, stderr = programs.succeed { program(variant), scenario.name, device }
    assert(stderr == "", stderr)
  end
end

local function absence_of(variant)
  if os.getenv("SANITIZE") == "0" then
    return "SANITIZE=0"
  end
  return not lfs.attributes(program(variant)) and "the sanitizer's runtime is missing" or nil
end

local function declare_scenario(busted, scenario)
  local function declare(suffix, variant, device, absence)
    if absence then
      busted.pending(("%s%s #%s (%s)"):format(scenario.sentence, suffix, device, absence))
    else
      busted.it(("%s%s #%s"):format(scenario.sentence, suffix, device),
        runner(variant, scenario, device))
    end
  end

  local plain = scenario.faults and "testing" or "."
  if not scenario.cpu then
    declare("", plain, "cuda", not support.has_gpu and "needs a CUDA GPU")
  end
  if scenario.gpu then
    return
  end
  -- A sweep of faults is long, and the sanitized one shows all that the plain one does.
  if not scenario.faults or absence_of "address" then
    declare("", plain, "cpu")
  end
  declare(", under ASan, LSan and UBSan", "address", "cpu", absence_of "address")
  if scenario.threads then
    declare(", under ThreadSanitizer", "thread", "cpu", absence_of "thread")
  end
end

--- Declares the scenarios that inject faults, or the rest, in a spec file's environment.
function host.declare(busted, title, faults)
  busted.describe(title, function()
    for _, scenario in ipairs(scenarios_of(faults)) do
      declare_scenario(busted, scenario)
    end
  end)
end

return host
