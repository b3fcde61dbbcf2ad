-- Builds and runs nvrtc_probe.c, which needs the CUDA Toolkit but no GPU.
local programs = require "spec.support.programs"

local nvrtc = {}

local compiler = programs.read(programs.build .. "/flags"):gsub("\n", "")

nvrtc.present = compiler:find("MF_WITH_CUDA") ~= nil

--- Builds the probe in `folder`, and returns a function that runs it there and gives its output.
function nvrtc.build_probe(folder)
  programs.succeed { "sh", "-c", compiler .. ' "$@"', "sh", "spec/support/nvrtc_probe.c",
    programs.build .. "/libmoonflow.a", "-ldl", "-o", folder .. "/probe" }
  return function(...)
    return (programs.succeed { "TMPDIR=" .. folder, folder .. "/probe", ... })
  end
end

return nvrtc
