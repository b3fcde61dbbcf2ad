local fixtures = require "spec.support.fixtures"
local support = require "spec.support.backends"
local mutate = require "spec.support.mutate"
local programs = require "spec.support.programs"
local lfs = require "lfs"

local python = require "spec.support.python" "import numpy"

local function file_with(header, elements)
  return "\147NUMPY\1\0" .. string.char(#header % 256, math.floor(#header / 256)) .. header
    .. elements
end

local function array(description, shape, elements, order)
  local header = "{'descr': %s, 'fortran_order': %s, 'shape': %s, }\n"
  return file_with(header:format(description, order or "False", shape), elements)
end

fixtures.describe(".npy files", function(device, current)
  local ctx, folder, path
  current(function(context)
    ctx = context
    folder = programs.new_folder()
    path = folder .. "/a 'name' $(x).npy"
  end)

  after_each(function()
    programs.remove(folder)
  end)

  local function load(bytes)
    return ctx:load(programs.write(path, bytes))
  end

  local function refuses(code, pattern, bytes)
    return support.raises(code, pattern, function()
      load(bytes)
    end)
  end

  it("keep NumPy's bits through a load and a save, in every type, version and order", function()
    if not python then
      return pending("NumPy is not installed")
    end
    programs.succeed { python, "spec/support/npy_peer.py", "write", folder }
    local names = programs.list(folder)
    for _, name in ipairs(names) do
      ctx:load(folder .. "/" .. name):save(folder .. "/" .. name .. ".saved")
    end
    assert.is_true(#names > 300)
    assert.equal(#names .. "\n",
      (programs.succeed { python, "spec/support/npy_peer.py", "compare", folder }))
  end)

  it("are loaded row-major and in the host's byte order", function()
    local data = load(array("'>i2'", "(2, 3)", "\0\1\0\4\0\2\0\5\1\0\255\255", "True"))
    assert.equal("i16", data.type)
    assert.same({ { 1, 2, 256 }, { 4, 5, -1 } }, data:get())
  end)

  it("may have their keys in any order, with other quotes and Python 2's integers", function()
    local header = '{"shape":(1L,2L),\n "fortran_order" : False,"descr":"u1"}'
    assert.same({ { 7, 8 } }, load(file_with(header, "\7\8")):get())
  end)

  it("hold a tile's own elements, after the work on it", function()
    local data = ctx:from("f32", { { 1, 2, 3 }, { 4, 5, 6 } })
    data:slice(1, 1):fill(9)
    data:view({ 0, 2 }, { 1, 2 }):save(path)
    assert.same({ { 2, 3 }, { 9, 9 } }, ctx:load(path):get())
  end)

  it("are refused with the cause when they are unsupported", function()
    refuses("unsupported", '"<c32"', array("'<c32'", "()", ("\0"):rep(32)))
    refuses("unsupported", '"<f16"', array("'<f16'", "()", ("\0"):rep(16)))
    refuses("unsupported", '"|O"', array("'|O'", "()", "pickled"))
    refuses("unsupported", "structured", array("[('a', '<i4')]", "()", "\0\0\0\0"))
    refuses("unsupported", "5 dimensions", array("'|u1'", "(1, 1, 1, 1, 1)", "\0"))
    refuses("unsupported", "version 4.0", "\147NUMPY\4\0\0\0\0\0")
    refuses("invalid_value", "not a .npy file", "1,2,3\n4,5,6\n")
    refuses("invalid_value", "shape", array("'|u1'", "(-1,)", "\0"))
    refuses("invalid_value", "shape", array("'|u1'", "(1 2)", "\0\0"))
  end)

  it("are refused once a copy as text has changed their line ends", function()
    refuses("invalid_value", "copied as text", (array("'|u1'", "(2,)", "ab"):gsub("\n", "\r\n")))
  end)

  it("are called truncated wherever they are cut", function()
    local bytes = array("'<u2'", "(3,)", "aabbcc")
    for length = 0, #bytes - 1 do
      refuses("invalid_value", "truncated", bytes:sub(1, length))
    end
  end)

  it("are refused by their header when it claims more than they hold", function()
    refuses("invalid_value", "claims 8000000000000000 bytes",
      array("'<f8'", "(1000000000000000,)", "\0"))
    refuses("invalid_value", "claims", array("'<f8'", "(4294967296, 4294967296)", ""))
    refuses("invalid_value", "claims", array("'<f8'", "(0, " .. ("9"):rep(400) .. ")", ""))
    refuses("invalid_value", "claims", "\147NUMPY\2\0\255\255\255\255{")
  end)

  it("raise errors at the script's line", function()
    local line = debug.getinfo(1, "l").currentline + 1
    local message = support.raises("io_error", "No such file", function() ctx:load(path) end)
    assert.matches("^[^:]*npy_spec.lua:" .. line .. ": moonflow: io_error: [^:]*: [^:]*$", message)
    support.raises("invalid_value", nil, function() ctx:load() end)
    support.raises("invalid_value", nil, function() ctx:zeros("u8", 1):save({}) end)
    support.raises("invalid_value", nil, function() ctx:token():save(path) end)
    support.raises("io_error", "No such file", function() ctx:zeros("u8", 1):save(path .. "/x") end)
    support.raises("io_error", "not a regular", function() ctx:zeros("u8", 1):save(folder) end)
    assert.same({}, programs.list(folder))
  end)

  it("are left as they were when the data to save cannot be read", function()
    programs.write(path, "old")
    support.raises("invalid_value", nil, function() ctx:data("f64", 4):save(path) end)
    assert.equal("old", programs.read(path))
    assert.equal(1, #programs.list(folder))
  end)

  it("are left as they were when the disk takes only half", function()
    programs.write(path, "old")
    local script = [[
      local ffi = require "ffi"
      ffi.cdef "int setrlimit(int resource, const long limits[2]); void *signal(int, intptr_t);"
      local RLIMIT_FSIZE, SIGXFSZ, SIG_IGN = 1, 25, 1
      local data = require("moonflow").context():zeros("f64", 4096)
      data:get()
      ffi.C.signal(SIGXFSZ, SIG_IGN)
      ffi.C.setrlimit(RLIMIT_FSIZE, ffi.new("long[2]", 16384))
      print(pcall(data.save, data, %q))]]
    local output = programs.succeed { "luajit", "-e", script:format(path), device = device }
    assert.matches("^false.*moonflow: io_error: .*File too large", output)
    assert.equal("old", programs.read(path))
    assert.equal(1, #programs.list(folder))
  end)

  it("keep their permissions and symbolic links when they are replaced", function()
    programs.succeed { "chmod", "640", programs.write(path, "old") }
    assert(lfs.link(path, folder .. "/link", true))
    ctx:scalar("f64", 2.5):save(folder .. "/link")
    assert.equal("link", lfs.symlinkattributes(folder .. "/link", "mode"))
    assert.equal("rw-r-----", lfs.attributes(path, "permissions"))
    assert.equal(2.5, ctx:load(path):get())
  end)

  it("give data no larger than themselves, or a named error, when they are damaged", function()
    local samples = {
      array("'>f4'", "(2, 3, 2)", ("abcd"):rep(12), "True"),
      array("'<i8'", "(3,)", ("abcdefgh"):rep(9)),
      array("'|b1'", "()", "\1"),
    }
    local words = { ",", "0", "18446744073709551617", "(", ")", "'", "True", "\0", " 1,", "%s" }
    local accepted, rounds = 0, 2000 * mutate.scale
    math.randomseed(1)
    for round = 1, rounds do
      local bytes = mutate.bytes(samples[round % #samples + 1], words)
      local ok, result = pcall(load, bytes)
      if ok then
        accepted = accepted + 1
        assert(#result * result.type:sub(2) / 8 < #bytes)
        result:free()
      else
        assert(result:find("moonflow: [%l_]+: [^\n]*$"), ("%s from %q"):format(result, bytes))
      end
    end
    assert.is_true(accepted > rounds / 100 and accepted < rounds / 2)
  end)
end)
