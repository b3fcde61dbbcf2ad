-- Builds and runs nvrtc_probe.c, which needs the CUDA Toolkit but no GPU.
local assert = require "luassert"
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

--- Asserts that each of one or more sources gives a cubin for sm_90. `kernel` names their kernel,
--- unless it is a generated one.
function nvrtc.assert_compiles(sources, kernel)
  assert.is_true(#sources > 0, "there is no source to compile")
  local folder = programs.new_folder()
  local ok, failure = pcall(function()
    local probe = nvrtc.build_probe(folder)
    for _, source in ipairs(sources) do
      local path = programs.write(folder .. "/source.cu", source)
      assert.matches("cubin\n$", probe("compile-file", 90, path, kernel or "mf_generated"))
    end
  end)
  programs.remove(folder)
  if not ok then
    error(failure, 0)
  end
end

return nvrtc
