-- The LÖVE example, in a real window on a virtual screen.
local support = require "spec.support.backends"
local programs = require "spec.support.programs"

if programs.run { "sh", "-c", "command -v love && command -v xvfb-run" } ~= 0 then
  pending("inside LÖVE (needs Debian's love, xvfb and xauth)")
  return
end

local function love(device, ...)
  return { device = device, "xvfb-run", "--auto-servernum", "timeout", "-s", "KILL", 120,
    "love", "examples/hosts/love", ... }
end

support.describe("the LÖVE example", function(device)
  it("shows waves that have passed the slits", function()
    local folder = programs.new_folder()
    finally(function() programs.remove(folder) end)
    local output, stderr = programs.succeed(love(device, 100, folder .. "/tank.png"))
    local waves = output:match(device .. ":0: 100 frames, (%d+) pixels of waves[^,]*, 0 wrong\n$")
    assert.is_true((tonumber(waves) or 0) > 5000, output)
    assert.not_matches("moonflow", output .. stderr)
    assert.equal("\137PNG", programs.read(folder .. "/tank.png"):sub(1, 4))
  end)
end)

describe("the LÖVE example", function()
  it("ends with the cause of a failure", function()
    local status, output, stderr = programs.run(love("cuda:99", 1))
    assert.equal(1, status)
    assert.matches("no_device", output .. stderr)
  end)
end)
