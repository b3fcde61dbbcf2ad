-- Starts programs against the build under test, and gives specs a folder to write in.
local lfs = require "lfs"
local support = require "spec.support.backends"

local programs = {}

local function absolute(path)
  return path:find("^/") and path or lfs.currentdir() .. "/" .. path
end

programs.root = lfs.currentdir()
programs.build = absolute(support.build)

--- The folder of public matrices, or nil.
programs.matrices = absolute(os.getenv("MOONFLOW_MATRICES") or "../shared/matrices")
if not lfs.attributes(programs.matrices .. "/karate.mtx") then
  programs.matrices = nil
end
programs.NO_MATRICES = "the public matrices are absent: set MOONFLOW_MATRICES"

function programs.read(path)
  local file = assert(io.open(path, "rb"))
  local bytes = file:read("*a")
  file:close()
  return bytes
end

function programs.write(path, bytes)
  -- Some file systems flush a file that is truncated and rewritten, which slows fuzzing down.
  os.remove(path)
  local file = assert(io.open(path, "wb"))
  assert(file:write(bytes))
  assert(file:close())
  return path
end

--- The names in a folder that match `pattern`, sorted.
function programs.list(folder, pattern)
  local names = {}
  for name in lfs.dir(folder) do
    if name ~= "." and name ~= ".." and name:find(pattern or "") then
      names[#names + 1] = name
    end
  end
  table.sort(names)
  return names
end

function programs.new_folder()
  local path = os.tmpname()
  os.remove(path)
  assert(lfs.mkdir(path))
  return path
end

function programs.remove(path)
  if lfs.symlinkattributes(path, "mode") == "directory" then
    for _, name in ipairs(programs.list(path)) do
      programs.remove(path .. "/" .. name)
    end
  end
  assert(os.remove(path))
end

local function quote(word)
  return "'" .. tostring(word):gsub("'", [['\'']]) .. "'"
end

--- Runs the words of `command`, in `command.folder` and on `command.device` if those are given.
--- Returns the exit status, stdout and stderr.
function programs.run(command)
  local errors = os.tmpname()
  local words = { "cd", quote(command.folder or "."), "&& env",
    quote("LUA_CPATH=" .. programs.build .. "/?.so;" .. package.cpath) }
  if command.device then
    words[#words + 1] = quote("MOONFLOW_DEVICE=" .. command.device)
  end
  for _, word in ipairs(command) do
    words[#words + 1] = quote(word)
  end
  words[#words + 1] = ('</dev/null 2>%s; printf "\\n$?"'):format(quote(errors))
  local pipe = assert(io.popen(table.concat(words, " ")))
  local output, status = pipe:read("*a"):match("^(.*)\n(%d+)$")
  pipe:close()
  local stderr = programs.read(errors)
  os.remove(errors)
  return tonumber(status), output, stderr
end

--- Like `run`, for a program that must succeed; returns stdout and stderr.
function programs.succeed(command)
  local status, output, stderr = programs.run(command)
  if status ~= 0 then
    error(("%s ended with %d:\n%s%s"):format(table.concat(command, " "), status, output, stderr), 2)
  end
  return output, stderr
end

return programs
