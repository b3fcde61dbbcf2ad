local support = require "spec.support.backends"
local mutate = require "spec.support.mutate"
local programs = require "spec.support.programs"
local mtx = require "moonflow.mtx"

local GENERAL = "%%MatrixMarket matrix coordinate real general\n"

local function banner(words)
  return "%%MatrixMarket matrix " .. words .. "\n"
end

--- The matrix as nested tables, after checking every promise of the CSR form.
local function dense(matrix)
  assert(matrix.offsets[0] == 0 and matrix.offsets[matrix.rows] == matrix.count)
  local rows = {}
  for i = 1, matrix.rows do
    rows[i] = {}
    for j = 1, matrix.columns do
      rows[i][j] = 0
    end
    local previous = -1
    assert(matrix.offsets[i - 1] <= matrix.offsets[i])
    for k = matrix.offsets[i - 1], matrix.offsets[i] - 1 do
      assert(previous < matrix.indices[k] and matrix.indices[k] < matrix.columns)
      previous = matrix.indices[k]
      rows[i][previous + 1] = matrix.values[k]
    end
  end
  return rows
end

describe("the Matrix Market reader", function()
  local path = os.tmpname()

  teardown(function()
    os.remove(path)
  end)

  local function read(text)
    return mtx.read(programs.write(path, text))
  end

  local function refuses(code, pattern, text)
    return support.raises(code, pattern, function()
      read(text)
    end)
  end

  it("sorts entries, sums repeats and leaves empty rows empty", function()
    local matrix = read(GENERAL .. "4 3 5\n3 3 1\n1 2 2\n3 1 4\n3 3 0.5\n1 1 -1\n")
    assert.same({ { -1, 2, 0 }, { 0, 0, 0 }, { 4, 0, 1.5 }, { 0, 0, 0 } }, dense(matrix))
    assert.equal(4, matrix.count)
  end)

  it("expands symmetric and skew files, whichever triangle holds an entry", function()
    assert.same({ { 1, 2, 3 }, { 2, 0, 0 }, { 3, 0, 0 } },
      dense(read(banner "coordinate integer symmetric" .. "3 3 3\n1 1 1\n2 1 2\n1 3 3\n")))
    assert.same({ { 0, -2 }, { 2, 0 } },
      dense(read(banner "coordinate real skew-symmetric" .. "2 2 1\n2 1 2\n")))
  end)

  it("reads the unsigned integers that SciPy writes, and no negative one", function()
    local coordinate = banner "coordinate unsigned-integer symmetric" .. "2 2 1\n"
    assert.same({ { 0, 2 ^ 32 }, { 2 ^ 32, 0 } }, dense(read(coordinate .. "2 1 4294967296\n")))
    assert.same({ { 4, 255 } },
      dense(read(banner "array unsigned-integer general" .. "1 2\n4\n255\n")))
    refuses("invalid_value", ":3: the value is .*from 0 to", coordinate .. "2 1 -1\n")
    refuses("invalid_value", ":3: the value is", coordinate .. "2 1 18446744073709551615\n")
  end)

  it("gives the entries of a pattern the value 1", function()
    assert.same({ { 0, 1 }, { 1, 1 } },
      dense(read(banner "coordinate pattern symmetric" .. "2 2 2\n2 1\n2 2\n")))
  end)

  it("reads arrays column by column, and stores no zeros", function()
    local matrix = read(banner "array real general" .. "2 3\n1\n2\n0\n4\n5\n6\n")
    assert.same({ { 1, 0, 5 }, { 2, 4, 6 } }, dense(matrix))
    assert.equal(5, matrix.count)
    assert.same({ { 1, 2 }, { 2, 3 } },
      dense(read(banner "array integer symmetric" .. "2 2\n1\n2\n3")))
    assert.same({ { 0, -1, -2 }, { 1, 0, -3 }, { 2, 3, 0 } },
      dense(read(banner "array real skew-symmetric" .. "3 3\n1\n2\n3\n")))
  end)

  it("reads matrices with no entries or no rows", function()
    assert.same({ { 0 }, { 0 } }, dense(read(GENERAL .. "2 1 0\n")))
    assert.same({}, dense(read(GENERAL .. "0 0 0\n")))
  end)

  it("reads the same matrix however the text is laid out", function()
    local plain = GENERAL .. "% note\n2 2 2\n1 2 1.5e2\n2 1 -2.5e-1\n"
    local forms = {
      plain:upper(), plain:lower(), "\239\187\191" .. plain, "\n" .. plain, plain:sub(1, -2),
      plain:gsub("\n", "\r\n"), plain:gsub("\n", "\r"), plain:gsub("\n", "\n\n  \n"),
      plain:gsub(" ", "\t"), plain:gsub(" ", " \t  "), plain:gsub("\n", " \n "),
      plain:gsub("5e", "5D"), plain:gsub("5e", "5d"), plain:gsub("1.5e2", "+150."),
      plain:gsub("e2\n", "e2 %% why\n%% between\n"), (plain:gsub("\n1 2", "\n001 2.0")),
    }
    for _, text in ipairs(forms) do
      assert.same({ { 0, 150 }, { -0.25, 0 } }, dense(read(text)), text)
    end
  end)

  it("takes no-break spaces for spaces, and never for a part of a number", function()
    assert.same({ { 0, 1.5 } }, dense(read((GENERAL .. "1 2 1\n1 2 1.5\n"):gsub(" ", "\194\160"))))
    refuses("invalid_value", ":3: expected 3 numbers", GENERAL .. "1 2 1\n1 2 1\194\160000\n")
  end)

  it("keeps every digit, and its count of lines, across its blocks", function()
    local count, lines = 90000, {}
    for k = 1, count do
      lines[k] = ("%d 1 %.17g"):format(k, k / 7)
    end
    local text = GENERAL .. count .. " 1 " .. count .. "\n" .. table.concat(lines, "\r\n")
    local matrix, wrong = read(text), 0
    for k = 1, count do
      wrong = wrong + (matrix.values[k - 1] == k / 7 and 0 or 1)
    end
    assert.equal(0, wrong)
    refuses("invalid_value", ":" .. count + 2 .. ": ", text .. "x")
  end)

  it("reads from a pipe", function()
    programs.write(path, GENERAL .. "1 1 1\n1 1 7\n")
    local script = 'require "moonflow" print(require("moonflow.mtx").read("/dev/stdin").values[0])'
    assert.equal("7\n",
      (programs.succeed { "sh", "-c", 'cat "$1" | luajit -e "$2"', "sh", path, script }))
  end)

  it("agrees with the public matrices' known sizes", function()
    if not programs.matrices then
      return pending(programs.NO_MATRICES)
    end
    for name, sizes in pairs { ["1138_bus"] = { 1138, 4054 }, pts5ldd03 = { 161, 745 } } do
      local matrix = mtx.read(("%s/%s.mtx"):format(programs.matrices, name))
      assert.same(sizes, { matrix.rows, matrix.count })
    end
  end)

  it("names the line and the cause of a bad entry", function()
    local cases = {
      ["3 1 1.0"] = 'the row is "3", not a whole number from 1 to 2',
      ["1.0000000000000002 1 1.0"] = 'the row is "1.0000000000000002", not a whole number',
      ["1 0 1.0"] = 'the column is "0"',
      ["1.5 1 1"] = 'the row is "1.5"',
      ["1 1 1,5"] = '"1,5" is not a finite number',
      ["1 1 nan"] = '"nan" is not a finite number',
      ["1 1 -nan(0x5800000001000)"] = '"-nan(0x5800000001000)" is not a finite number',
      ["1 1 -NAN(0x7ffffffffffff)"] = '"-NAN(0x7ffffffffffff)" is not a finite number',
      ["1 1 1e999"] = '"1e999" is not a finite number',
      ["1 1 1\0"] = '"1\\x00" is not a finite number',
      ["1 1 1 2"] = "expected 3 numbers on the line, found 4",
      ["1     1"] = "expected 3 numbers on the line, found 2",
    }
    for line, cause in pairs(cases) do
      local message = refuses("invalid_value", nil, GENERAL .. "2 2 2\n" .. line .. "\n2 2 1\n")
      assert.matches(path .. ":3: " .. cause, message, nil, true)
    end
  end)

  it("refuses files that contradict their banner or their sizes", function()
    refuses("invalid_value", "goes on after the 1 entries", GENERAL .. "2 2 1\n1 1 1\n2 2 1\n")
    refuses("invalid_value", "rows is \"%-2\"", GENERAL .. "-2 2 0\n")
    refuses("invalid_value", "must be square", banner "coordinate real symmetric" .. "2 3 0\n")
    refuses("invalid_value", "both %(1, 2%) and %(2, 1%)",
      banner "coordinate real symmetric" .. "2 2 2\n1 2 1\n2 1 1\n")
    refuses("invalid_value", "diagonal", banner "coordinate real skew-symmetric" .. "1 1 1\n1 1 1")
    refuses("invalid_value", "whole number", banner "array integer general" .. "1 1\n0.5\n")
  end)

  it("says what a file is, when it is something else", function()
    refuses("unsupported", "complex", banner "coordinate complex hermitian" .. "1 1 1\n1 1 1 0\n")
    refuses("unsupported", '"vector"', "%%MatrixMarket vector coordinate real general\n")
    refuses("invalid_value", "unknown symmetry", banner "coordinate real upper")
    refuses("invalid_value", "empty", "")
    refuses("invalid_value", "compressed", "\31\139\8\0")
    refuses("invalid_value", "UTF%-16", "\255\254%\0%\0")
    refuses("invalid_value", "not a Matrix Market file", "1,2\n3,4\n")
    refuses("invalid_value", "a line is longer", GENERAL .. ("1"):rep(2 ^ 21))
  end)

  it("calls a file truncated wherever it is cut", function()
    local text = GENERAL .. "9 9 3\n1 1 1\n2 2 2\n3 3 3"
    refuses("invalid_value", "truncated", GENERAL)
    for length = #GENERAL + 5, #text - 1 do
      refuses("invalid_value", "truncated", text:sub(1, length))
    end
  end)

  it("allocates nothing for a header that claims more than its file holds", function()
    finally(function()
      collectgarbage("restart")
    end)
    collectgarbage("stop")
    local before = collectgarbage("count")
    refuses("invalid_value", "claims 100000000 entries", GENERAL .. "9 9 100000000\n1 1 1\n")
    refuses("invalid_value", "truncated", banner "array real general" .. "1e15 1e15\n1\n")
    refuses("unsupported", "too large", GENERAL .. "200000000 200000000 1\n1 1 1\n")
    assert.is_true(collectgarbage("count") - before < 8192)
  end)

  describe("under gzip", function()
    local TEXT = GENERAL .. "2 2 2\n1 1 4\n2 1 -1\n"

    local function gzip(text)
      return (programs.succeed { "gzip", "-nc", programs.write(path, text) })
    end

    it("reads long files, several members and pipes", function()
      local lines = { GENERAL .. "1 1 200000" }
      for k = 1, 200000 do
        lines[k + 1] = "1 1 " .. k
      end
      assert.same({ { 200000 * 200001 / 2 } }, dense(read(gzip(table.concat(lines, "\r\n")))))
      local members = gzip(TEXT:sub(1, 9)) .. gzip(TEXT:sub(10)) .. gzip("")
      assert.same({ { 4, 0 }, { -1, 0 } }, dense(read(members)))
      local script = 'print(require("moonflow.mtx").read("/dev/stdin").values[1])'
      local output = programs.succeed { "sh", "-c", 'cat "$0" | luajit -e "$1"', path, script }
      assert.equal("-1\n", output)
    end)

    it("refuses a file that is cut, fails its checksum or holds an archive", function()
      local bytes = gzip(TEXT)
      for length = 2, #bytes - 1 do
        refuses("invalid_value", "truncated", bytes:sub(1, length))
      end
      refuses("invalid_value", "damaged", bytes:sub(1, -9) .. "crc!" .. bytes:sub(-4))
      refuses("invalid_value", "tar archive", gzip(("\0"):rep(257) .. "ustar\0"))
    end)

    it("stops at the limit on expansion, which an option sets", function()
      local comments = gzip(("%" .. ("x"):rep(1022) .. "\n"):rep(1024))
      refuses("unsupported", "limit of 67108864 bytes", gzip(TEXT) .. comments:rep(100))
      programs.write(path, gzip(TEXT))
      assert.equal(2, mtx.read(path, { unpacked_bytes = #TEXT }).count)
      support.raises("unsupported", "limit", function() mtx.read(path, { unpacked_bytes = 9 }) end)
    end)

    it("gives the same matrix or a named error of one line for damaged files", function()
      local sample = gzip(TEXT)
      math.randomseed(1)
      for _ = 1, 1000 * mutate.scale do
        local bytes = mutate.bytes(sample, { "\0", "\31\139\8", "\255\255" })
        local ok, result = pcall(read, bytes)
        if ok then
          assert.same({ { 4, 0 }, { -1, 0 } }, dense(result))
        else
          assert(result:find("moonflow: [%l_]+: [^\n]*$"), ("%s from %q"):format(result, bytes))
        end
      end
    end)
  end)

  it("raises at the script's line, for a bad path too", function()
    local line = debug.getinfo(1, "l").currentline + 2
    local message = support.raises("io_error", "missing: No such file", function()
      mtx.read(path .. ".missing")
    end)
    assert.matches("^[^:]*mtx_spec.lua:" .. line .. ": moonflow: ", message)
    support.raises("io_error", "directory", function() mtx.read("/") end)
    support.raises("invalid_value", "must be a string", function() mtx.read(7) end)
    support.raises("invalid_value", "not a path", function() mtx.read(path .. "\0x") end)
  end)

  it("gives a sound matrix or a named error of one line for damaged files", function()
    local samples = {
      GENERAL .. "% c\n3 4 5\n1 1 1.5\n3 4 -2D1\n2 2 1e-3\n1 1 7\n3 1 8\n",
      banner "coordinate pattern symmetric" .. "5 5 4\r\n2 1\r\n3 3\r\n5 2\r\n1 4\r\n",
      banner "array integer skew-symmetric" .. "4 4\n1\n2\n3\n4\n5\n6\n",
    }
    local words = { "-", "\n", "\r", " ", "%", "0", "4294967297", "1e308", "inf", "\0", ".", "%s" }
    local accepted, rounds = 0, 3000 * mutate.scale
    math.randomseed(1)
    for round = 1, rounds do
      local text = mutate.bytes(samples[round % #samples + 1], words)
      local ok, result = pcall(read, text)
      if not ok then
        assert(result:find("moonflow: [%l_]+: [^\n]*$"), ("%s from %q"):format(result, text))
      elseif (result.rows + 1) * result.columns < 1e5 then
        accepted = accepted + 1
        dense(result)
      end
    end
    assert.is_true(accepted > rounds / 100 and accepted < rounds / 2)
  end)
end)
