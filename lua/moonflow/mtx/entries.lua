-- A growing list of (row, column, value), and its conversion to compressed sparse rows by two
-- counting sorts. It grows as entries are added, whatever count a file's header claims.
local ffi = require "ffi"
local files = require "moonflow.file"

-- One FFI array holds less than 2 GiB.
local MOST = 2 ^ 28 - 2 ^ 10

---@class moonflow.Entries
---@field count integer
---@field rows ffi.cdata*
---@field columns ffi.cdata*
---@field values ffi.cdata*
---@field private capacity integer
local Entries = { MOST = MOST }
Entries.__index = Entries

---@return moonflow.Entries
function Entries.new()
  return setmetatable({ count = 0, capacity = 0 }, Entries)
end

---@private
function Entries:grow()
  if self.count == MOST then
    files.fail("unsupported", "a matrix may have at most %d entries", MOST)
  end
  self.capacity = math.min(math.max(2 * self.capacity, 1024), MOST)
  local function grown(ctype, size, old)
    local new = ffi.new(ctype, self.capacity)
    if old then
      ffi.copy(new, old, self.count * size)
    end
    return new
  end
  self.rows = grown("int32_t[?]", 4, self.rows)
  self.columns = grown("int32_t[?]", 4, self.columns)
  self.values = grown("double[?]", 8, self.values)
end

---@param row integer from 0
---@param column integer from 0
---@param value number
function Entries:add(row, column, value)
  local count = self.count
  if count == self.capacity then
    self:grow()
  end
  self.rows[count], self.columns[count], self.values[count] = row, column, value
  self.count = count + 1
end

---Where each key's run starts once `keys` is sorted, with one more entry for the end.
local function run_starts(keys, count, key_count)
  local starts = ffi.new("int32_t[?]", key_count + 1)
  for k = 0, count - 1 do
    starts[keys[k] + 1] = starts[keys[k] + 1] + 1
  end
  for key = 1, key_count do
    starts[key] = starts[key] + starts[key - 1]
  end
  return starts
end

---Sums neighbours in one column, in place. `offsets[i]` comes in as the end of row i.
local function merge_repeats(matrix)
  local offsets, indices, values = matrix.offsets, matrix.indices, matrix.values
  local first, kept = 0, 0
  for row = 0, matrix.rows - 1 do
    local stop, start = offsets[row], kept
    for k = first, stop - 1 do
      if kept > start and indices[kept - 1] == indices[k] then
        values[kept - 1] = values[kept - 1] + values[k]
      else
        indices[kept], values[kept] = indices[k], values[k]
        kept = kept + 1
      end
    end
    offsets[row], first = start, stop
  end
  offsets[matrix.rows], matrix.count = kept, kept
end

---Repeated entries are summed in the order in which they were added.
---@param rows integer
---@param columns integer
---@return moonflow.Matrix
function Entries:compress(rows, columns)
  local count = self.count
  local by_column = ffi.new("int32_t[?]", count)
  local next_slot = run_starts(self.columns, count, columns)
  for k = 0, count - 1 do
    local column = self.columns[k]
    by_column[next_slot[column]] = k
    next_slot[column] = next_slot[column] + 1
  end
  local offsets = run_starts(self.rows, count, rows)
  local indices, values = ffi.new("int32_t[?]", count), ffi.new("double[?]", count)
  for position = 0, count - 1 do
    local k = by_column[position]
    local slot = offsets[self.rows[k]]
    indices[slot], values[slot] = self.columns[k], self.values[k]
    offsets[self.rows[k]] = slot + 1
  end
  local matrix = {
    rows = rows, columns = columns, count = count,
    offsets = offsets, indices = indices, values = values,
  }
  merge_repeats(matrix)
  return matrix
end

return Entries
