-- What the file formats share: errors at the script's own line, files that are closed whatever
-- happens, a limit on expansion, and writes that replace a file whole or not at all.
local ffi = require "ffi"

-- The names are our own, so that they cannot clash with a script's declarations.
ffi.cdef [[
  int mf_file_statx(int folder, const char *path, int flags, unsigned mask, void *out) asm("statx");
  char *mf_file_realpath(const char *path, char *out) asm("realpath");
  int mf_file_access(const char *path, int mode) asm("access");
  int mf_file_fileno(void *stream) asm("fileno");
  size_t mf_file_fread(void *target, size_t size, size_t count, void *stream) asm("fread");
  size_t mf_file_fwrite(const void *source, size_t size, size_t count, void *stream) asm("fwrite");
  int mf_file_ferror(void *stream) asm("ferror");
  int mf_file_fchmod(int descriptor, unsigned mode) asm("fchmod");
  int mf_file_fsync(int descriptor) asm("fsync");
  int mf_file_getpid(void) asm("getpid");
  const char *mf_file_strerror(int code) asm("strerror");
]]
local C = ffi.C

-- Linux gives these, and the layout of `struct statx`, the same values on every architecture.
local AT_FDCWD, STATX_TYPE_AND_MODE, STATX_WORDS, STATX_MODE_WORD = -100, 3, 128, 14
local S_IFMT, S_IFREG, PERMISSIONS, W_OK, EEXIST, PATH_MAX = 0xf000, 0x8000, 0x1ff, 2, 17, 4096

-- Compressed data may expand to this many times its size.
local MOST_EXPANSION = 100
local MOST_NAME_SHOWN = 120

local files = {}

---Raises an error with no position; `files.guard` adds it.
---@param code string
---@param format string
---@return any never
function files.fail(code, format, ...)
  error(("moonflow: %s: %s"):format(code, format:format(...)), 0)
end

---Text from a file, with all but printable ASCII escaped.
---@param text string
---@return string
function files.printable(text)
  return (text:gsub("[^ -~]", function(character)
    return ("\\x%02x"):format(character:byte())
  end))
end

---A piece of a file, made fit for a message of one line.
---@param text string
---@param most integer? how many of its bytes to show
---@return string
function files.quote(text, most)
  most = most or 40
  return '"' .. files.printable(text:sub(1, most)) .. (#text > most and '..."' or '"')
end

---An unsigned integer in `count` bytes, the lowest first.
---@param value integer
---@param count integer
---@return string
function files.integer_bytes(value, count)
  local bytes = {}
  for k = 1, count do
    bytes[k], value = value % 256, math.floor(value / 256)
  end
  return string.char(unpack(bytes))
end

---@param options any
---@return moonflow.ReadOptions
function files.check_options(options)
  if options ~= nil and type(options) ~= "table" then
    files.fail("invalid_value", "the options must be a table, not %s", type(options))
  end
  for key, value in pairs(options or {}) do
    if key ~= "unpacked_bytes" then
      files.fail("invalid_value", "unknown option %s; the only one is unpacked_bytes",
        files.quote(tostring(key)))
    elseif type(value) ~= "number" or value ~= value or value < 0 then
      files.fail("invalid_value", "unpacked_bytes must be a number that is not negative")
    end
  end
  return options or {}
end

---Calls `body` and then `clean_up`, even if `body` has failed. Returns the first result of `body`.
---@param clean_up fun()
---@param body function
---@return any
function files.finally(clean_up, body, ...)
  local ok, result = pcall(body, ...)
  clean_up()
  if not ok then
    error(result, 0)
  end
  return result
end

---Calls `body`, and raises its failure at the script's line. Reach it by tail calls only.
---@param body function
---@return any
function files.guard(body, ...)
  local ok, result = pcall(body, ...)
  if ok then
    return result
  elseif result == "not enough memory" then
    error("moonflow: out_of_memory: the host has no room for the file's contents", 2)
  end
  local message = type(result) == "string" and result:match("moonflow: [%l_]+: .*")
  error(message or result, message and 2 or 0)
end

---An open file, or a part of one, such as a member of an archive. All reading goes through
---`read_some` and all writing through `write_from`, which a part replaces with its own.
---@class moonflow.File
---@field path string
---@field size integer? nil for a pipe, a device or unpacked text
---@field package handle file*
local File = {}
File.__index = File

---Raises an error that names the file.
---@param code string
---@param format string
---@return any never
function File:fail(code, format, ...)
  files.fail(code, "%s: %s", self.path, format:format(...))
end

---Raises `io_error` with the system's words for an errno.
---@param code integer
---@return any never
function File:fail_with(code)
  self:fail("io_error", "%s", ffi.string(C.mf_file_strerror(code)))
end

---@param name string? what its errors call it, after the file's path
---@return moonflow.File
function File:part(name)
  local path = name and self.path .. ": " .. files.quote(name, MOST_NAME_SHOWN) or self.path
  return setmetatable({ path = path }, File)
end

---@return integer
function File:descriptor()
  return C.mf_file_fileno(self.handle)
end

---@param target ffi.cdata*
---@param count integer
---@return integer count 0 only at the end of the file
function File:read_some(target, count)
  local done = C.mf_file_fread(target, 1, count, self.handle)
  local code = ffi.errno()
  if done < count and C.mf_file_ferror(self.handle) ~= 0 then
    self:fail_with(code)
  end
  return tonumber(done) --[[@as integer]]
end

local function fill(file, target, count)
  local done, more = 0, 1
  while done < count and more > 0 do
    more = file:read_some(target + done, count - done)
    done = done + more
  end
  return done
end

---@param count integer
---@return string bytes fewer than `count` only at the end of the file
function File:read(count)
  local buffer = ffi.new("char[?]", count)
  return ffi.string(buffer, fill(self, buffer, count))
end

---@param target ffi.cdata* a pointer to bytes
---@param count integer
function File:read_into(target, count)
  if fill(self, target, count) < count then
    self:fail("invalid_value", "truncated: the file ends early")
  end
end

---@param count integer
---@return string
function File:read_exactly(count)
  local buffer = ffi.new("char[?]", count)
  self:read_into(buffer, count)
  return ffi.string(buffer, count)
end

---Reads an unsigned integer of `count` bytes, the lowest first.
---@param count integer
---@return integer
function File:read_integer(count)
  local bytes, value = self:read_exactly(count), 0
  for k = count, 1, -1 do
    value = 256 * value + bytes:byte(k)
  end
  return value
end

---The first bytes of a regular file that has not been read yet. They will be read again.
---@param count integer
---@return string
function File:peek(count)
  if not self.size then
    self:fail("io_error", "not a regular file")
  end
  local start = self:read(count)
  self.handle:seek("set")
  return start
end

---Fails if `packed` bytes of the file expand to more than the options, or else the default, allow.
---@param unpacked integer
---@param packed integer
---@param allowed integer what the format allows by default, however small the file
---@param options moonflow.ReadOptions
function File:check_expansion(unpacked, packed, allowed, options)
  local limit = options.unpacked_bytes or math.max(allowed, MOST_EXPANSION * packed)
  if unpacked > limit then
    self:fail("unsupported", "it expands to more than the limit of %.0f bytes; if you trust it, "
      .. "raise the option unpacked_bytes", limit)
  end
end

---@param source ffi.cdata*|string
---@param count integer
function File:write_from(source, count)
  if C.mf_file_fwrite(source, 1, count, self.handle) < count then
    self:fail_with(ffi.errno())
  end
end

---@param bytes string
function File:write(bytes)
  self:write_from(bytes, #bytes)
end

local function new_file(path)
  if type(path) ~= "string" then
    files.fail("invalid_value", "the path must be a string, not %s", type(path))
  elseif path == "" or path:find("\0", 1, true) then
    files.fail("invalid_value", "%s is not a path", files.quote(path))
  end
  return setmetatable({ path = path }, File)
end

---@return boolean? regular nil if there is no such file
---@return integer? permissions
local function inspect(path)
  local status = ffi.new("uint16_t[?]", STATX_WORDS)
  if C.mf_file_statx(AT_FDCWD, path, 0, STATX_TYPE_AND_MODE, status) == 0 then
    local mode = status[STATX_MODE_WORD]
    return bit.band(mode, S_IFMT) == S_IFREG, bit.band(mode, PERMISSIONS)
  end
end

---Opens a file for `body`, and returns what that returns.
---@param path string
---@param body fun(file: moonflow.File): any
---@return any
function files.read(path, body)
  local file = new_file(path)
  local handle, _, code = io.open(path, "rb")
  if not handle then
    return file:fail_with(code --[[@as integer]])
  end
  file.handle = handle
  if inspect(path) then
    file.size = handle:seek("end")
    handle:seek("set")
  end
  return files.finally(function() handle:close() end, body, file)
end

---The path behind any symbolic link, which is kept, and the permissions of the file that is there.
local function find_target(file)
  local regular, permissions = inspect(file.path)
  if regular == nil then
    return file.path
  elseif not regular then
    file:fail("io_error", "not a regular file")
  end
  local real = ffi.new("char[?]", PATH_MAX)
  if C.mf_file_realpath(file.path, real) == nil or C.mf_file_access(real, W_OK) ~= 0 then
    file:fail_with(ffi.errno())
  end
  return ffi.string(real), permissions
end

---Creates a file beside `target`, since only a rename within one file system is atomic.
local function open_draft(file, target)
  local folder = target:match("^.*/") or ""
  for attempt = 1, math.huge do
    local draft = ("%s.moonflow-%d-%d.tmp"):format(folder, C.mf_file_getpid(), attempt)
    ---@diagnostic disable-next-line: param-type-mismatch -- C11's "x": fail if the file exists
    local handle, _, code = io.open(draft, "wbx")
    if handle then
      return draft, handle
    elseif code ~= EEXIST then
      file:fail_with(code)
    end
  end
end

---Has `body` write a new file, which takes the place of `path` only once it is all on the disk.
---@param path string
---@param body fun(file: moonflow.File)
function files.replace(path, body)
  local file = new_file(path)
  local target, permissions = find_target(file)
  local draft, handle = open_draft(file, target)
  file.handle = handle
  local function check(ok, _, code)
    if not ok then
      file:fail_with(code or ffi.errno())
    end
  end
  local ok, problem = pcall(function()
    local descriptor = file:descriptor()
    if permissions then
      -- Some file systems have no permissions, which is no reason to lose the data.
      C.mf_file_fchmod(descriptor, permissions)
    end
    body(file)
    check(handle:flush())
    check(C.mf_file_fsync(descriptor) == 0)
    check(os.rename(draft, target))
  end)
  handle:close()
  if not ok then
    os.remove(draft)
    error(problem, 0)
  end
end

return files
