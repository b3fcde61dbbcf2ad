local fixtures = require "spec.support.fixtures"
local support = require "spec.support.backends"
local find_python = require "spec.support.python"
local mutate = require "spec.support.mutate"
local programs = require "spec.support.programs"

local PEERS = {
  npz = find_python "import numpy",
  safetensors = find_python "import ml_dtypes, safetensors.numpy",
}

local function integer(value, count)
  return count == 0 and ""
    or string.char(value % 256) .. integer(math.floor(value / 256), count - 1)
end

local function tensors(header, bytes)
  return integer(#header, 8) .. header .. (bytes or "")
end

local function tensor(name, dtype, shape, first, last)
  return ('"%s":{"dtype":"%s","shape":%s,"data_offsets":[%s,%s]}'):format(
    name, dtype, shape, first, last)
end

local function one_tensor(dtype, shape, size, bytes)
  return tensors("{" .. tensor("a", dtype, shape, 0, size) .. "}", bytes)
end

local function npy(shape, elements)
  local header = "{'descr': '|u1', 'fortran_order': False, 'shape': " .. shape .. "}\n"
  return "\147NUMPY\1\0" .. integer(#header, 2) .. header .. elements
end

local function crc32(bytes)
  local crc = -1
  for k = 1, #bytes do
    crc = bit.bxor(crc, bytes:byte(k))
    for _ = 1, 8 do
      crc = bit.bxor(bit.rshift(crc, 1), bit.band(-bit.band(crc, 1), 0xedb88320))
    end
  end
  return bit.bnot(crc) % 2 ^ 32
end

--- An archive of members `{name, bytes, claims = size}`, each deflated as one literal block.
local function zip(members)
  local body, directory = "", ""
  for _, member in ipairs(members) do
    local name, bytes = member[1], member[2]
    local packed = "\1" .. integer(#bytes, 2) .. integer(0xffff - #bytes, 2) .. bytes
    local fields = "\20\0\0\0\8\0\0\0\33\0" .. integer(crc32(bytes), 4) .. integer(#packed, 4)
      .. integer(member.claims or #bytes, 4) .. integer(#name, 2) .. "\0\0"
    directory = directory .. "PK\1\2\20\3" .. fields .. ("\0"):rep(10) .. integer(#body, 4) .. name
    body = body .. "PK\3\4" .. fields .. name .. packed
  end
  return body .. directory .. "PK\5\6\0\0\0\0" .. integer(#members, 2):rep(2)
    .. integer(#directory, 4) .. integer(#body, 4) .. "\0\0"
end

local function values_of(named)
  local values = {}
  for name, data in pairs(named) do
    values[name] = data:get()
  end
  return values
end

fixtures.describe("files of named arrays", function(device, current)
  local ctx, folder, path
  current(function(context)
    ctx = context
    folder = programs.new_folder()
    path = folder .. "/no extension"
  end)

  after_each(function()
    programs.remove(folder)
  end)

  local function load(bytes, options)
    return ctx:load(programs.write(path, bytes), options)
  end

  local function refuses(code, pattern, bytes, options)
    return support.raises(code, pattern, function()
      load(bytes, options)
    end)
  end

  for _, kind in ipairs { "npz", "safetensors" } do
    describe("as ." .. kind, function()
      local target

      before_each(function()
        target = folder .. "/a." .. kind
      end)

      it("keep the bits and names that Python wrote, through a load and a save", function()
        if not PEERS[kind] then
          return pending("needs Python with NumPy, safetensors and ml_dtypes: set MOONFLOW_PYTHON")
        end
        local peer = "spec/support/arrays_peer.py"
        programs.succeed { PEERS[kind], peer, "write", kind, folder }
        for _, name in ipairs(programs.list(folder)) do
          ctx:save(folder .. "/saved-" .. name, ctx:load(folder .. "/" .. name))
        end
        local count = programs.succeed { PEERS[kind], peer, "compare", kind, folder }
        assert.equal(kind == "npz" and 216 or 108, tonumber(count))
      end)

      it("hold views and scalars after the work on them, and are told by content", function()
        local data = ctx:from("f32", { { 1, 2, 3 }, { 4, 5, 6 } })
        data:slice(1, 1):fill(9)
        ctx:save(target, { tile = data:view({ 0, 2 }, { 1, 2 }), ["é\t"] = ctx:scalar("i8", -3) })
        assert(os.rename(target, folder .. "/b.npy"))
        assert.same({ tile = { { 2, 3 }, { 9, 9 } }, ["é\t"] = -3 },
          values_of(ctx:load(folder .. "/b.npy")))
      end)

      it("are left as they were when something cannot be saved", function()
        local good = ctx:zeros("u8", 4)
        local function fails(code, pattern, named)
          support.raises(code, pattern, function() ctx:save(target, named) end)
        end
        programs.write(target, "old")
        fails("invalid_value", "before any write", { a = good, b = ctx:data("u8", 4) })
        fails("invalid_value", '"b" is a token', { a = good, b = ctx:token() })
        fails("invalid_value", "'b' must be data", { a = good, b = { 1, 2 } })
        fails("invalid_value", "a name must be", { good })
        fails("invalid_value", "a table of data", good)
        fails("invalid_value", "not UTF%-8", { ["gr\246\223e"] = good })
        fails("invalid_value", "name", { [kind == "npz" and "a\\b" or "__metadata__"] = good })
        fails("unsupported", "format lacks",
          { a = ctx:zeros(kind == "npz" and "bf16" or "complex128", 1) })
        assert.equal("old", programs.read(target))
        assert.equal(1, #programs.list(folder))
      end)

      it("are left as they were when the disk takes only half", function()
        programs.write(target, "old")
        local script = [[
          local ffi = require "ffi"
          ffi.cdef "int setrlimit(int resource, const long limits[2]); void *signal(int, intptr_t);"
          local RLIMIT_FSIZE, SIGXFSZ, SIG_IGN = 1, 25, 1
          local ctx = require("moonflow").context()
          local data = ctx:zeros("f64", 4096)
          data:get()
          ffi.C.signal(SIGXFSZ, SIG_IGN)
          ffi.C.setrlimit(RLIMIT_FSIZE, ffi.new("long[2]", 16384))
          print(pcall(ctx.save, ctx, %q, { a = data }))]]
        local output = programs.succeed { "luajit", "-e", script:format(target), device = device }
        assert.matches("^false.*moonflow: io_error: .*File too large", output)
        assert.equal("old", programs.read(target))
        assert.equal(1, #programs.list(folder))
      end)

      it("are refused wherever they are cut", function()
        ctx:save(target, { a = ctx:zeros("u16", 3), b = ctx:zeros("u8", 2) })
        local bytes = programs.read(target)
        for length = 0, #bytes - 1 do
          refuses("invalid_value", length > 8 and "truncated" or nil, bytes:sub(1, length))
        end
      end)

      it("give data no larger than themselves, or a named error, when damaged", function()
        ctx:save(target, { a = ctx:zeros("f32", 2, 3), ["b/é"] = ctx:scalar("i64", 7) })
        local samples = {
          programs.read(target),
          kind == "npz" and zip { { "a.npy", npy("(2, 2)", "abcd") }, { "b", npy("()", "e") } }
            or one_tensor("U8", "[4,50]", 200, ("x"):rep(200)),
        }
        local words = { ",", "0", "-1", "1e99", "[", "{", '"', "\\u0000", "null", "\255\255", "%s" }
        local accepted, rounds = 0, 1500 * mutate.scale
        math.randomseed(1)
        for round = 1, rounds do
          -- Half the rounds keep the length, without which few files would get past their offsets.
          local sample = samples[round % 2 + 1]
          local bytes, at = mutate.bytes(sample, words), math.random(#sample)
          if round % 4 < 2 then
            local code = math.random(2) == 1 and math.random(0, 255) or math.random(48, 57)
            bytes = sample:sub(1, at - 1) .. string.char(code) .. sample:sub(at + 1)
          end
          local ok, result = pcall(load, bytes)
          if not ok then
            assert(result:find("moonflow: [%l_]+: [ -~]*$"), ("%s from %q"):format(result, bytes))
          else
            accepted = accepted + 1
            for _, data in pairs(result) do
              assert(#data < #bytes)
              data:free()
            end
          end
        end
        assert.is_true(accepted > rounds / 100 and accepted < rounds / 2)
      end)
    end)
  end

  it("are saved only under a name that says their kind", function()
    support.raises("invalid_value", "must end in", function() ctx:save(path, {}) end)
    assert.same({}, programs.list(folder))
  end)

  it("are told from what is often mistaken for them", function()
    refuses("invalid_value", "git lfs pull", "version https://git-lfs.github.com/spec/v1\noid")
    refuses("unsupported", "PyTorch", zip { { "model/data.pkl", "\128\2" } })
    refuses("invalid_value", "not a .npy file, a", "<!DOCTYPE html>\n<html>")
  end)

  describe("from .safetensors", function()
    it("may have any order, spacing, escapes and metadata in the header", function()
      local header = ' {\r\n"__metadata__": {"k": "v"}, ' .. tensor("\\u00e9", "BOOL", "[]", 2, 3)
        .. ",\n" .. tensor("b", "I16", "[ 1 ]", 0, 2) .. "}  "
      assert.same({ ["é"] = 1, b = { -2 } }, values_of(load(tensors(header, "\254\255\1"))))
    end)

    it("are refused when the header claims more than they hold", function()
      refuses("invalid_value", "claims 18446744073709551616", ("\255"):rep(8) .. "{}")
      refuses("invalid_value", "claims 8000000000000000 bytes of data",
        one_tensor("F64", "[1000000000000000]", "8000000000000000", "x"))
      refuses("invalid_value", '"a": its shape claims',
        one_tensor("U8", "[4294967296,4294967296]", 0))
      refuses("invalid_value", "a dimension", one_tensor("U8", "[0,1e300]", 0))
      refuses("unsupported", "the limit is", tensors("{" .. (" "):rep(2 ^ 24) .. "}"))
    end)

    it("are refused when the header is unsound", function()
      local a = tensor("a", "U8", "[2]", 0, 2)
      local function with(other, bytes)
        return tensors("{" .. a .. "," .. other .. "}", bytes)
      end
      refuses("invalid_value", "duplicate", with(a, "xx"))
      refuses("invalid_value", "starts at byte 1", with(tensor("b", "U8", "[2]", 1, 3), "xxx"))
      refuses("invalid_value", "starts at byte 3", with(tensor("b", "U8", "[1]", 3, 4), "xxxx"))
      refuses("invalid_value", "goes on", tensors("{" .. a .. "}", "xxx"))
      refuses("invalid_value", "depth", tensors('{"a":' .. ("["):rep(1e5)))
      for _, shape in ipairs { "{}", "[-1]", "[0.5]", "[null]", '["1"]', "1" } do
        refuses("invalid_value", "valid dtype, shape", one_tensor("U8", shape, 1, "x"))
      end
      refuses("unsupported", '"a": elements of type "F8_E4M3"', one_tensor("F8_E4M3", "[]", 1, "x"))
      refuses("unsupported", '"a": 5 dimensions', one_tensor("U8", "[1,1,1,1,1]", 1, "x"))
    end)
  end)

  describe("from .npz", function()
    local SEVEN = npy("()", "\7")

    it("keep their names as text, and lose what an archiver has added", function()
      local archive = zip {
        { "../../x.npy", SEVEN }, { "d/", "" }, { "d/%s$(y)", SEVEN },
        { "__MACOSX/d/._y.npy", "\0\5" }, { "d/.DS_Store", "\0" },
      }
      assert.same({ ["../../x"] = 7, ["d/%s$(y)"] = 7 }, values_of(load(archive)))
      assert.same({ "no extension" }, programs.list(folder))
    end)

    it("are refused when a member is damaged, repeated or no array", function()
      local archive = zip { { "a.npy", npy("(3,)", "xyz") } }
      refuses("invalid_value", '"a.npy": .*CRC', (archive:gsub("xyz", "xYz")))
      refuses("invalid_value", "two arrays", zip { { "a.npy", SEVEN }, { "a", SEVEN } })
      refuses("invalid_value", '"\\x0a.txt": not a .npy', zip { { "\n.txt", "some notes" } })
    end)

    it("are refused when a member holds more or less than it claims", function()
      refuses("invalid_value", "claims 9000 bytes", zip { { "a", npy("(9000,)", "x") } })
      refuses("invalid_value", '"a": ', zip { { "a", npy("(9000,)", "x"), claims = 1e4 } })
      refuses("invalid_value", '"a": ', zip { { "a", SEVEN .. ("x"):rep(999), claims = #SEVEN } })
    end)

    it("are refused unread when they expand past the limit, which an option sets", function()
      refuses("unsupported", "limit of 1073741824 bytes.*unpacked_bytes",
        zip { { "a", "", claims = 2 ^ 29 }, { "b", "", claims = 2 ^ 29 + 1 } })
      local archive = zip { { "a", SEVEN } }
      refuses("unsupported", "limit", archive, { unpacked_bytes = #SEVEN - 1 })
      assert.equal(7, load(archive, { unpacked_bytes = #SEVEN }).a:get())
      refuses("invalid_value", "unknown option", archive, { limit = 1 })
      refuses("invalid_value", "must be a number", archive, { unpacked_bytes = "1" })
    end)
  end)
end)
