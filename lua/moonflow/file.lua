-- What the file formats share: errors at the script's own line, files that are closed whatever
-- happens, and writes that replace a file whole or not at all.
local ffi = require "ffi"

-- The names are our own, so that they cannot clash with a script's declarations.
ffi.cdef [[
  int mf_file_statx(int folder, const char *path, int flags, unsigned mask, void *out) asm("statx");
  char *mf_file_realpath(const char *path, char *out) asm("realpath");
  int mf_file_access(const char *path, int mode) asm("access");
  int mf_file_fileno(void *stream) asm("fileno");
  int mf_file_fchmod(int descriptor, unsigned mode) asm("fchmod");
  int mf_file_fsync(int descriptor) asm("fsync");
  int mf_file_getpid(void) asm("getpid");
  const char *mf_file_strerror(int code) asm("strerror");
]]
local C = ffi.C

-- Linux gives these, and the layout of `struct statx`, the same values on every architecture.
local AT_FDCWD, STATX_TYPE_AND_MODE, STATX_WORDS, STATX_MODE_WORD = -100, 3, 128, 14
local S_IFMT, S_IFREG, PERMISSIONS, W_OK, EEXIST, PATH_MAX = 0xf000, 0x8000, 0x1ff, 2, 17, 4096

local files = {}

---Raises an error with no position; `files.guard` adds it.
---@param code string
---@param format string
function files.fail(code, format, ...)
  error(("moonflow: %s: %s"):format(code, format:format(...)), 0)
end

---A piece of a file, made fit for a message of one line.
---@param text string
---@return string
function files.quote(text)
  local shown = text:sub(1, 40):gsub("[^ -~]", function(character)
    return ("\\x%02x"):format(character:byte())
  end)
  return '"' .. shown .. (#text > 40 and '..."' or '"')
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

---@class moonflow.File
---@field path string
---@field size integer? nil for a pipe or a device
---@field package handle file*
local File = {}
File.__index = File

---Raises an error that names the file.
---@param code string
---@param format string
function File:fail(code, format, ...)
  files.fail(code, "%s: %s", self.path, format:format(...))
end

---@param count integer
---@return string bytes fewer than `count` only at the end of the file
function File:read(count)
  local bytes, problem = self.handle:read(count)
  if problem then
    self:fail("io_error", "%s", problem)
  end
  return bytes or ""
end

---@param bytes string
function File:write(bytes)
  local ok, problem = self.handle:write(bytes)
  if not ok then
    self:fail("io_error", "%s", problem)
  end
end

local function new_file(path)
  if type(path) ~= "string" then
    files.fail("invalid_value", "the path must be a string, not %s", type(path))
  elseif path == "" or path:find("\0", 1, true) then
    files.fail("invalid_value", "%s is not a path", files.quote(path))
  end
  return setmetatable({ path = path }, File)
end

local function fail_with(file, code)
  file:fail("io_error", "%s", ffi.string(C.mf_file_strerror(code)))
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
    return fail_with(file, code)
  end
  file.handle = handle
  if inspect(path) then
    file.size = handle:seek("end")
    handle:seek("set")
  end
  local ok, result = pcall(body, file)
  handle:close()
  if not ok then
    error(result, 0)
  end
  return result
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
    fail_with(file, ffi.errno())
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
      fail_with(file, code)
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
      fail_with(file, code or ffi.errno())
    end
  end
  local ok, problem = pcall(function()
    local descriptor = C.mf_file_fileno(handle)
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
