-- The scenarios in spec/host, whose sentences stand beside their code, and the C in the docs.
local support = require "spec.support.backends"
local host = require "spec.support.host"
local programs = require "spec.support.programs"

host.declare(getfenv(), "inside a C host, the runtime", false)

support.describe("the program in docs/c.md", function(device)
  it("compiles without a warning, links without Lua and prints what the page shows", function()
    local page, folder = programs.read "docs/c.md", programs.new_folder()
    finally(function() programs.remove(folder) end)
    programs.succeed {
      "cc", "-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-Isrc",
      programs.write(folder .. "/roots.c", page:match "```c\n(.-)```"),
      programs.build .. "/libmoonflow.a", "-pthread", "-ldl", "-lm", "-o", folder .. "/roots",
    }
    assert.equal(page:match "```text\n(.-)```",
      (programs.succeed { folder .. "/roots", device = device }))
  end)
end)
