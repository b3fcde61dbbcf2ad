-- Reads Matrix Market files into compressed sparse rows, in time and memory linear in the file.
-- Anything ambiguous is an error that names the line.
local Entries = require "moonflow.mtx.entries"
local Scanner = require "moonflow.mtx.scanner"
local files = require "moonflow.file"
local gzip = require "moonflow.file.gzip"

local mtx = {}

-- Empty rows take memory but no room in the file. A header may claim this many rows or columns
-- beyond those that its entries could fill.
local SPARE_ROWS = 2 ^ 24
local BANNER_BYTES = 4096

local FIELDS = {
  real = true, double = true, integer = true, ["unsigned-integer"] = true, pattern = true,
}

-- The least value of each field of whole numbers. Beyond 2^53 a double no longer holds them all.
local LEAST = { integer = -2 ^ 53, ["unsigned-integer"] = 0 }

-- The factor from an entry to its mirror image. A real Hermitian matrix is symmetric.
local MIRRORS = { general = 0, symmetric = 1, hermitian = 1, ["skew-symmetric"] = -1, skew = -1 }

local OTHER_FILES = {
  ["^$"] = "the file is empty",
  ["^\31\139"] = "the file is compressed twice: unpack it with gunzip",
  ["ustar[%z ]"] = "the file is a tar archive: unpack it with tar",
  ["^\255\254"] = "the file is UTF-16: save it as UTF-8",
  ["^\254\255"] = "the file is UTF-16: save it as UTF-8",
}

local function read_banner(file, first_bytes)
  local start = Scanner.with_plain_spaces(first_bytes):gsub("^\239\187\191", "")
  local words = start:lower():match("^%s*%%%%?[ \t]*matrixmarket([^\r\n]*)")
  if not words then
    local cause = "not a Matrix Market file: it does not start with %%MatrixMarket"
    for pattern, better in pairs(OTHER_FILES) do
      cause = start:find(pattern) and better or cause
    end
    file:fail("invalid_value", "%s", cause)
  end
  local object, format, field, symmetry = words:match("^%s+(%S+)%s+(%S+)%s+(%S+)%s+(%S+)%s*$")
  if not object then
    file:fail("invalid_value", "the banner must name an object, a format, a field and a symmetry, "
      .. "not %s", files.quote(words:match("^%s*(.*)")))
  elseif object ~= "matrix" then
    file:fail("unsupported", "the file holds a %s, not a matrix", files.quote(object))
  elseif field == "complex" then
    file:fail("unsupported", "the matrix is complex; real, integer and pattern ones can be read")
  elseif format ~= "coordinate" and format ~= "array" then
    file:fail("invalid_value", "unknown format %s", files.quote(format))
  elseif not FIELDS[field] or (field == "pattern" and format == "array") then
    file:fail("invalid_value", "unknown field %s for the %s format", files.quote(field), format)
  elseif not MIRRORS[symmetry] then
    file:fail("invalid_value", "unknown symmetry %s", files.quote(symmetry))
  end
  local header = {
    dense = format == "array", field = field, symmetry = symmetry, mirror = MIRRORS[symmetry],
  }
  header.fields_per_entry = header.dense and 1 or field == "pattern" and 2 or 3
  return header, Scanner.new(file, start)
end

local function read_number(scanner, index)
  local text = scanner.fields[index]
  local value = tonumber(text) or tonumber((text:gsub("[dD]", "e")))
  if not (value and math.abs(value) < math.huge) then
    scanner:fail("invalid_value", "%s is not a finite number", scanner:quote(index))
  end
  return value
end

local function read_whole(scanner, index, what, least, most)
  local value = read_number(scanner, index)
  if value < least or value > most or value ~= math.floor(value) then
    scanner:fail("invalid_value", "%s is %s, not a whole number from %d to %d",
      what, scanner:quote(index), least, most)
  end
  return value
end

local function read_sizes(scanner, header)
  local found = scanner:next()
  if found == 0 then
    scanner.file:fail("invalid_value", "truncated: the line of sizes is missing")
  elseif found ~= (header.dense and 2 or 3) then
    scanner:fail("invalid_value", "expected the numbers of %s, found %d fields from %s",
      header.dense and "rows and columns" or "rows, columns and entries",
      found, scanner:quote(1))
  end
  local rows = read_whole(scanner, 1, "the number of rows", 0, 2 ^ 53)
  local columns = read_whole(scanner, 2, "the number of columns", 0, 2 ^ 53)
  if header.mirror ~= 0 and rows ~= columns then
    scanner:fail("invalid_value", "a %s matrix must be square, not %d x %d",
      header.symmetry, rows, columns)
  end
  header.rows, header.columns = rows, columns
  if header.dense then
    header.count = header.mirror == 0 and rows * columns or rows * (rows + header.mirror) / 2
  else
    header.count = read_whole(scanner, 3, "the number of entries", 0, 2 ^ 53)
  end
end

local function check_claims(file, header)
  local longest = math.max(header.rows, header.columns)
  if file.size and 2 * header.fields_per_entry * header.count > file.size then
    file:fail("invalid_value",
      "truncated: the header claims %.0f entries, but the file has %d bytes",
      header.count, file.size)
  elseif longest > math.min(SPARE_ROWS + 2 * header.count, Entries.MOST) then
    file:fail("unsupported", "%d x %d is too large for a matrix of %.0f entries",
      header.rows, header.columns, header.count)
  end
end

---Moves to the next entry, of which `done` came before, and returns its value.
local function read_entry(scanner, header, done)
  local found, wanted = scanner:next(), header.fields_per_entry
  if found ~= wanted then
    local line = scanner.line
    if found == 0 or (found < wanted and scanner:next() == 0) then
      scanner.file:fail("invalid_value", "truncated: the file ends after %d of %.0f entries",
        done, header.count)
    end
    scanner.line = line
    scanner:fail("invalid_value", "expected %d numbers on the line, found %d", wanted, found)
  elseif header.field == "pattern" then
    return 1
  elseif LEAST[header.field] then
    return read_whole(scanner, wanted, "the value", LEAST[header.field], 2 ^ 53)
  end
  return read_number(scanner, wanted)
end

local function read_coordinates(scanner, header, entries)
  for done = 0, header.count - 1 do
    local value = read_entry(scanner, header, done)
    local row = read_whole(scanner, 1, "the row", 1, header.rows)
    local column = read_whole(scanner, 2, "the column", 1, header.columns)
    if header.mirror < 0 and row == column and value ~= 0 then
      scanner:fail("invalid_value", "the diagonal of a skew-symmetric matrix must be zero")
    end
    entries:add(row - 1, column - 1, value)
  end
end

---Column by column; under a symmetry, from the diagonal (or, if skew, just below it) down.
local function read_array(scanner, header, entries)
  local done = 0
  for column = 0, header.columns - 1 do
    local top = header.mirror == 0 and 0 or header.mirror > 0 and column or column + 1
    for row = top, header.rows - 1 do
      local value = read_entry(scanner, header, done)
      if value ~= 0 then
        entries:add(row, column, value)
      end
      done = done + 1
    end
  end
end

---The stored value at a position, or nil.
local function find(matrix, row, column)
  local low, high = matrix.offsets[row], matrix.offsets[row + 1] - 1
  while low <= high do
    local middle = math.floor((low + high) / 2)
    if matrix.indices[middle] == column then
      return matrix.values[middle]
    elseif matrix.indices[middle] < column then
      low = middle + 1
    else
      high = middle - 1
    end
  end
end

---Either triangle may hold an entry. Were it in both, mirroring would silently double it.
local function refuse_both_sides(file, header, entries)
  local given
  for k = 0, entries.count - 1 do
    local row, column = entries.rows[k], entries.columns[k]
    if row < column then
      given = given or entries:compress(header.rows, header.columns)
      if find(given, column, row) then
        file:fail("invalid_value", 'a %s file gives both (%d, %d) and (%d, %d): keep one, or say '
          .. '"general"', header.symmetry, row + 1, column + 1, column + 1, row + 1)
      end
    end
  end
end

local function add_mirror_images(entries, factor)
  for k = 0, entries.count - 1 do
    if entries.rows[k] ~= entries.columns[k] then
      entries:add(entries.columns[k], entries.rows[k], factor * entries.values[k])
    end
  end
end

local function read_matrix(file, first_bytes)
  local header, scanner = read_banner(file, first_bytes)
  read_sizes(scanner, header)
  check_claims(file, header)
  local entries = Entries.new()
  local read_entries = header.dense and read_array or read_coordinates
  read_entries(scanner, header, entries)
  if scanner:next() ~= 0 then
    scanner:fail("invalid_value", "the file goes on after the %d entries that its header claims",
      header.count)
  end
  if header.mirror ~= 0 then
    refuse_both_sides(file, header, entries)
    add_mirror_images(entries, header.mirror)
  end
  return entries:compress(header.rows, header.columns)
end

local function read(path, options)
  -- A call that was given more values, as by `read(text:gsub(...))`, ignores them.
  options = files.check_options(type(options) == "table" and options or nil)
  return files.read(path, function(file)
    local first_bytes = file:read(BANNER_BYTES)
    if not gzip.recognises(first_bytes) then
      return read_matrix(file, first_bytes)
    end
    return gzip.read(file, first_bytes, options, function(text)
      return read_matrix(text, text:read(BANNER_BYTES))
    end)
  end)
end

---Reads a file, which gzip may have compressed. Symmetries are expanded, repeats summed, and the
---entries of a pattern are 1.
---@param path string
---@param options moonflow.ReadOptions?
---@return moonflow.Matrix
function mtx.read(path, options)
  return files.guard(read, path, options)
end

return mtx
