-- Runs a script's Lua kernels as a GPU would, on the CPU back end's emulator of blocks.
local programs = require "spec.support.programs"

local emulator = {}

local COMPILER = [[
for word; do
  case $word in */kernel.cu) cp "$word" "%s/$(cksum <"$word" | tr ' ' _).cu" ;; esac
done
exec %s "$@"
]]

--- Returns what the script prints, and the source of each kernel as NVRTC would get it.
function emulator.run(script)
  local folder, sources = programs.new_folder(), {}
  programs.write(folder .. "/compiler", COMPILER:format(folder, os.getenv("CXX") or "c++"))
  local status, output, errors = programs.run { "MOONFLOW_MAPPING=gpu", "XDG_CACHE_HOME=" .. folder,
    "CXX=sh " .. folder .. "/compiler", "luajit", programs.write(folder .. "/script.lua", script),
    device = "cpu" }
  for _, name in ipairs(programs.list(folder, "%.cu$")) do
    local text = programs.read(folder .. "/" .. name)
    sources[#sources + 1] = text:match("#define MF_EMULATED\n(.*\nMF_DEFINE_[%u_]*KERNEL%b())")
  end
  programs.remove(folder)
  assert(status == 0, output .. errors)
  return output, sources
end

return emulator
