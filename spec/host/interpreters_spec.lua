-- What Moonflow says when it is loaded into a Lua that it cannot run on.
local programs = require "spec.support.programs"

local NEEDED = "moonflow: unsupported: Moonflow needs LuaJIT 2%.1 with its FFI, and "

describe("opening Moonflow", function()
  local folder
  before_each(function() folder = programs.new_folder() end)
  after_each(function() programs.remove(folder) end)

  local function it_with(program, title, body)
    if programs.run { program, "-v" } == 0 then
      it(title, body)
    else
      pending(("%s (needs %s)"):format(title, program))
    end
  end

  local function try(module)
    return ("print(pcall(require, %q))"):format(module)
  end

  for _, lua in ipairs { "lua5.1", "lua5.2", "lua5.3", "lua5.4" } do
    it_with(lua, "under " .. lua .. " raises an error that names LuaJIT", function()
      for _, module in ipairs { "moonflow", "moonflow.npy" } do
        local said = programs.succeed { lua, "-e", try(module) }
        assert.matches("^false.*" .. NEEDED .. "this is another Lua", said)
      end
    end)
  end

  -- LuaJIT 2.0 has the functions of Lua 5.1 and these, but no lua_isyieldable.
  it_with("lua5.1", "with the functions of LuaJIT 2.0 says that it is too old", function()
    programs.write(folder .. "/old.c", "void luaJIT_setmode(void) {} void luaopen_ffi(void) {}")
    programs.succeed { "cc", "-shared", "-fPIC", "old.c", "-o", "old.so", folder = folder }
    local preload = "LD_PRELOAD=" .. folder .. "/old.so"
    local said = programs.succeed { preload, "lua5.1", "-e", try("moonflow") }
    assert.matches("^false.*" .. NEEDED .. "this LuaJIT is older", said)
  end)

  it("in a host that hides LuaJIT says how to link it, and the host lives", function()
    programs.succeed { "cc", "spec/support/private_lua.c", "-ldl", "-o", folder .. "/host" }
    local output, stderr = programs.succeed { folder .. "/host", "libluajit-5.1.so.2" }
    assert.equal("alive", output)
    assert.matches(NEEDED .. "this program hides its Lua functions.*export%-dynamic", stderr)
  end)
end)
