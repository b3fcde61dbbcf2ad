-- Turns the scenarios of the C host in spec/host into specs. A scenario's traits say where it runs:
--   gpu      only on a GPU          cpu      only on the CPU back end
--   faults   needs the test hooks   threads  under ThreadSanitizer too
-- Every scenario that needs no GPU also runs under the address and undefined-behaviour sanitizers.
local lfs = require "lfs"
local support = require "spec.support.backends"
local programs = require "spec.support.programs"

local host = {}

local SANITIZERS = { address = "ASan, LSan and UBSan", thread = "ThreadSanitizer" }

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

--- Declares the specs in `busted`, a spec file's environment: those that inject faults, or the rest.
function host.declare(busted, title, faults)
  local plain = faults and "testing" or "."
  busted.describe(title, function()
    for _, scenario in ipairs(scenarios_of(faults)) do
      local sentence = scenario.sentence
      -- A sweep of faults is long, and proves no more for being run twice.
      if not scenario.gpu and not (faults and not absence_of "address") then
        busted.it(sentence .. " #cpu", runner(plain, scenario, "cpu"))
      end
      if not scenario.cpu and support.has_gpu then
        busted.it(sentence .. " #cuda", runner(plain, scenario, "cuda"))
      elseif not scenario.cpu then
        busted.pending(sentence .. " #cuda (needs a CUDA GPU)")
      end
      for _, variant in ipairs { not scenario.gpu and "address" or nil, scenario.threads and "thread" or nil } do
        local name, absence = ("%s, under %s #cpu"):format(sentence, SANITIZERS[variant]),
          absence_of(variant)
        if absence then
          busted.pending(("%s (%s)"):format(name, absence))
        else
          busted.it(name, runner(variant, scenario, "cpu"))
        end
      end
    end
  end)
end

return host
