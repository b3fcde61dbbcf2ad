-- Every block fenced as `lua` in the README and the docs runs by itself, in an empty folder.
-- One fenced as `lua gpu` runs only where there is a GPU.
local support = require "spec.support.backends"
local programs = require "spec.support.programs"

local function snippets_of(page, found)
  local number, open = 0, nil
  for line in io.lines(page) do
    number = number + 1
    local info = line:match("^%s*```%s*(.-)%s*$")
    if not open and info then
      open = { name = ("%s:%d"):format(page, number), info = info }
    elseif info == "" then
      found[#found + 1] = (open.info == "lua" or open.info == "lua gpu") and open or nil
      open = nil
    elseif open then
      open[#open + 1] = line
    end
  end
  assert(not open, page .. " leaves a block open")
end

local snippets = {}
for _, folder in ipairs { ".", "docs" } do
  for _, name in ipairs(programs.list(folder, "%.md$")) do
    snippets_of(folder .. "/" .. name, snippets)
  end
end

local function run(snippet, device)
  local folder = programs.new_folder()
  programs.write(folder .. "/snippet.lua", table.concat(snippet, "\n"))
  local command = { "luajit", "snippet.lua", folder = folder, device = device }
  local status, _, stderr = programs.run(command)
  programs.remove(folder)
  assert.equal(0, status, stderr)
end

support.describe("the snippet", function(device)
  for _, snippet in ipairs(snippets) do
    if snippet.info == "lua" then
      it(snippet.name .. " runs", function()
        run(snippet, device)
      end)
    end
  end
end)

describe("the snippet", function()
  for _, snippet in ipairs(snippets) do
    if snippet.info == "lua gpu" then
      support.gpu_it(snippet.name .. " runs", function()
        run(snippet, "cuda")
      end)
    end
  end
end)
