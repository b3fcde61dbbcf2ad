-- Loaded before a program, puts it under an event loop: each context has its descriptor, and every
-- sync and wait is an await.
local ffi, mf = require "ffi", require "moonflow"
ffi.cdef [[int awaiting_poll(int *entry, unsigned long count, int milliseconds) asm("poll");]]
mf.scheduler { wait = function(fd)
  assert(ffi.C.awaiting_poll(ffi.new("int[2]", fd, 1), 1, 60000) == 1, "never woken")
end }
local new_context = mf.context
function mf.context(...)
  local ctx = new_context(...)
  local methods = debug.getmetatable(ctx).__index
  methods.sync, methods.wait = methods.await, methods.await
  ctx:fd()
  return ctx
end
