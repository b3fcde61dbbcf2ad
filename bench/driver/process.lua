-- A child process whose output, errors included, is read line by line under a deadline. No shell
-- is involved.

local ffi = require "ffi"
local clock = require "bench.clock"

-- Declarations are global to a Lua state, so these have names of their own.
ffi.cdef [[
  typedef struct { int descriptor; short wanted, happened; } bench_poll_entry;
  extern char **bench_environ __asm__("environ");
  int bench_actions_init(void *actions) __asm__("posix_spawn_file_actions_init");
  int bench_actions_dup2(void *actions, int, int) __asm__("posix_spawn_file_actions_adddup2");
  int bench_actions_destroy(void *actions) __asm__("posix_spawn_file_actions_destroy");
  int bench_spawn(int *pid, const char *file, void *actions, void *attributes,
                  const char **arguments, char **environment) __asm__("posix_spawnp");
  int bench_pipe2(int descriptors[2], int flags) __asm__("pipe2");
  int bench_poll(bench_poll_entry *entries, unsigned long count, int milliseconds) __asm__("poll");
  long bench_read(int descriptor, void *buffer, size_t size) __asm__("read");
  int bench_close(int descriptor) __asm__("close");
  int bench_kill(int pid, int signal) __asm__("kill");
  int bench_waitpid(int pid, int *status, int options) __asm__("waitpid");
  char *bench_strerror(int code) __asm__("strerror");
]]

local C = ffi.C
local O_CLOEXEC, POLLIN, SIGKILL = 0x80000, 1, 9
local CHUNK = 4096

---@class bench.Process
---@field pid integer
---@field output integer
---@field pending string
---@field ended boolean? its output has been read to the end
local Process = {}
Process.__index = Process

---@param command string[]
---@return bench.Process?
---@return string? cause
local function start(command)
  local ends, pid = ffi.new("int[2]"), ffi.new("int[1]")
  assert(C.bench_pipe2(ends, O_CLOEXEC) == 0, "cannot make a pipe")
  local actions = ffi.new("uint64_t[32]") -- larger than any libc's posix_spawn_file_actions_t
  local arguments = ffi.new("const char *[?]", #command + 1)
  for i, word in ipairs(command) do
    arguments[i - 1] = word
  end
  C.bench_actions_init(actions)
  C.bench_actions_dup2(actions, ends[1], 1)
  C.bench_actions_dup2(actions, ends[1], 2)
  local code = C.bench_spawn(pid, command[1], actions, nil, arguments, C.bench_environ)
  C.bench_actions_destroy(actions)
  C.bench_close(ends[1])
  if code ~= 0 then
    C.bench_close(ends[0])
    return nil, ("cannot run %s: %s"):format(command[1], ffi.string(C.bench_strerror(code)))
  end
  return setmetatable({ pid = pid[0], output = ends[0], pending = "" }, Process), nil
end

function Process:read_more(deadline)
  local entry = ffi.new("bench_poll_entry", self.output, POLLIN, 0)
  local milliseconds = math.max(0, math.ceil((deadline - clock.now()) * 1000))
  if C.bench_poll(entry, 1, milliseconds) > 0 then
    local buffer = ffi.new("char[?]", CHUNK)
    local count = C.bench_read(self.output, buffer, CHUNK)
    self.ended = count <= 0
    self.pending = self.pending .. (count > 0 and ffi.string(buffer, count) or "\n")
  end
end

---The next line that is not empty, or nil once the output has ended or the deadline has passed.
---@param deadline number
---@return string?
function Process:line(deadline)
  while true do
    local line, rest = self.pending:match("^\n*([^\n]+)\n(.*)$")
    if line then
      self.pending = rest
      return line
    elseif self.ended or clock.now() >= deadline then
      return nil
    end
    self:read_more(deadline)
  end
end

---Waits for the process, after killing it if its output is still open.
---@return integer status its exit code
---@return integer signal that ended it, or 0
function Process:finish()
  if not self.ended then
    C.bench_kill(self.pid, SIGKILL)
  end
  local status = ffi.new("int[1]")
  C.bench_waitpid(self.pid, status, 0)
  C.bench_close(self.output)
  return math.floor(status[0] / 256) % 256, status[0] % 128
end

return { start = start }
