local ffi = require "ffi"
local lfs = require "lfs"
local support = require "spec.support.backends"
local programs = require "spec.support.programs"

ffi.cdef [[
  int disk_cache_chmod(const char *path, unsigned mode) asm("chmod");
  int disk_cache_chown(const char *path, int user, int group) asm("chown");
  unsigned disk_cache_user(void) asm("geteuid");
]]

local IS_ROOT = ffi.C.disk_cache_user() == 0

local function chmod(path, octal)
  assert(ffi.C.disk_cache_chmod(path, tonumber(octal, 8)) == 0)
end

-- Prints what the kernel in the file arg[1] writes, then whether NVRTC was loaded.
local SCRIPT = [[
  local mf = require "moonflow"
  local ctx = mf.context()
  local x = ctx:scalar("i32")
  ctx:launch(mf.load_module(arg[1], { defines = { arg[2] } }):kernel "k", 1, x)
  print(x:get(), io.open("/proc/self/maps"):read("*a"):find("libnvrtc") ~= nil)]]

support.describe("the disk cache", function(device)
  local folder, cache

  local function write_kernel(value, header)
    programs.write(folder .. "/k.cu",
      ("%s\n__global__ void k(int *x) { *x = %s; }\n"):format(header or "", value))
  end

  local function command(define)
    return { "XDG_CACHE_HOME=" .. folder .. "/cache", "luajit", "run.lua", "k.cu", define,
      folder = folder, device = device }
  end

  local function run(define)
    local value, compiler = programs.succeed(command(define)):match("^(%d+)\t(%a+)\n$")
    return tonumber(value), compiler == "true"
  end

  --- The entries that hold the kernel's source, and not the runtime's own code.
  local function entries()
    local paths = {}
    for _, name in ipairs(lfs.attributes(cache) and programs.list(cache) or {}) do
      local path = cache .. "/" .. name
      if lfs.attributes(path, "size") < 2 ^ 24 and programs.read(path):find("void k%(int") then
        paths[#paths + 1] = path
      end
    end
    return paths
  end

  --- Whether a run compiles the kernel and stores it, which replaces the entry's file.
  local function rewrites(entry)
    local before = lfs.attributes(entry, "ino")
    assert.equal(7, (run()))
    return lfs.attributes(entry, "ino") ~= before
  end

  local function fill()
    assert.equal(7, (run()))
    assert.equal(1, #entries())
    return entries()[1]
  end

  before_each(function()
    folder = programs.new_folder()
    cache = folder .. "/cache/moonflow"
    programs.write(folder .. "/run.lua", SCRIPT)
    write_kernel(7)
  end)

  after_each(function()
    programs.remove(folder)
  end)

  it("serves a second process, which does not load the compiler, and is private", function()
    local entry = fill()
    assert.is_false(rewrites(entry))
    assert.same({ 7, false }, { run() })
    assert.equal("rwx------", lfs.attributes(cache, "permissions"))
    assert.equal("rw-------", lfs.attributes(entry, "permissions"))
  end)

  it("tells sources and options apart", function()
    write_kernel "VALUE"
    assert.same({ 1, 2, 1 }, { (run "VALUE=1"), (run "VALUE=2"), (run "VALUE=1") })
    write_kernel "VALUE + 2"
    assert.equal(3, (run "VALUE=1"))
  end)

  it("sees a change in an include of an include, and an include that appears", function()
    write_kernel("VALUE", '# /* a comment */ inc\\\nlude "outer.h"')
    programs.write(folder .. "/outer.h", [[
      #if __has_include("optional.h")
      #include "optional.h"
      #else
      #include "inner.h"
      #endif
    ]])
    programs.write(folder .. "/inner.h", "#define VALUE 1\n")
    assert.equal(1, (run()))
    assert.is_true(#entries() > 0)
    programs.write(folder .. "/inner.h", "#define VALUE 2\n")
    assert.equal(2, (run()))
    programs.write(folder .. "/optional.h", "#define VALUE 3\n")
    assert.equal(3, (run()))
  end)

  it("does not keep source whose include is named by a macro", function()
    write_kernel("VALUE", '#define HEADER "value.h"\n#include HEADER')
    programs.write(folder .. "/value.h", "#define VALUE 1\n")
    assert.equal(1, (run()))
    assert.same({}, entries())
  end)

  it("replaces an entry that is truncated or damaged", function()
    local entry = fill()
    local bytes = programs.read(entry)
    local flipped = bytes:sub(1, -101) .. string.char(255 - bytes:byte(-100)) .. bytes:sub(-99)
    for _, damaged in ipairs { "", bytes:sub(1, -2), flipped } do
      programs.write(entry, damaged)
      assert.is_true(rewrites(entry))
    end
  end)

  it("does not load an entry that others can write", function()
    local entry = fill()
    chmod(entry, "620")
    assert.is_true(rewrites(entry))
  end)

  it("neither reads nor writes a folder that others can write", function()
    local entry = fill()
    chmod(cache, "777")
    assert(lfs.touch(entry, 1000, 1000))
    assert.is_false(rewrites(entry))
    assert.equal(1000, lfs.attributes(entry, "modification"))
  end)

  if IS_ROOT then
    it("does not load an entry of another user", function()
      local entry = fill()
      assert.equal(0, ffi.C.disk_cache_chown(entry, 12345, -1))
      assert.is_true(rewrites(entry))
    end)
  else
    pending("does not load an entry of another user (needs root)")
  end

  it("does without a folder that cannot be made or written", function()
    programs.write(folder .. "/cache", "a file")
    assert.equal(7, (run()))
    assert(os.remove(folder .. "/cache"))
    assert(lfs.mkdir(folder .. "/cache"))
    assert(lfs.mkdir(cache))
    chmod(cache, "500")
    assert.equal(7, (run()))
    chmod(cache, "700")
  end)

  it("leaves nothing behind when an entry cannot be stored", function()
    local entry = fill()
    local names = programs.list(cache)
    assert(os.remove(entry))
    assert(lfs.mkdir(entry))
    assert.equal(7, (run()))
    assert.same(names, programs.list(cache))
  end)

  it("lets several processes fill it at once", function()
    local race = command()
    table.insert(race, 2, "sh")
    table.insert(race, 3, "-c")
    table.insert(race, 4, '"$@" & "$@" & "$@" & wait')
    table.insert(race, 5, "sh")
    assert.equal("777", (programs.succeed(race):gsub("%D", "")))
    assert.same({}, programs.list(cache, "%."))
    assert.is_false(rewrites(entries()[1]))
  end)

  it("evicts the least recently used entries, and no file of somebody else's", function()
    local entry = fill()
    local function plant(name, time)
      local file = assert(io.open(cache .. "/" .. name, "wb"))
      assert(file:seek("set", 200 * 2 ^ 20))
      assert(file:write "x")
      assert(file:close())
      assert(lfs.touch(cache .. "/" .. name, time, time))
    end
    plant("notes", 1000)
    plant(("a"):rep(16), 2000)
    plant(("b"):rep(16), 3000)
    assert(lfs.touch(entry, 500, 500))
    run()
    run "ANOTHER"
    assert.same({ ("b"):rep(16) }, programs.list(cache, "^[ab]+$"))
    assert.truthy(lfs.attributes(cache .. "/notes"))
    assert.truthy(lfs.attributes(entry))
  end)
end)
