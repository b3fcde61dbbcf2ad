-- Unpacks gzip with zlib, a block at a time, so that pipes work and the text is never held whole.
local ffi = require "ffi"
local files = require "moonflow.file"

local open_zlib = require "moonflow.shared_library" {
  purpose = "a gzip file", install = "Debian's zlib1g", files = { "libz.so.1" },
}

ffi.cdef [[
  typedef struct {
    const char *next_in; unsigned avail_in; unsigned long total_in;
    char *next_out; unsigned avail_out; unsigned long total_out;
    const char *msg; void *state, *zalloc, *zfree, *opaque;
    int data_type; unsigned long adler, reserved;
  } mf_gzip_stream;
  int mf_gzip_start(mf_gzip_stream *, int bits, const char *version, int size) asm("inflateInit2_");
  int mf_gzip_inflate(mf_gzip_stream *, int flush) asm("inflate");
  int mf_gzip_reset(mf_gzip_stream *) asm("inflateReset");
  int mf_gzip_end(mf_gzip_stream *) asm("inflateEnd");
]]

local OK, STREAM_END, GZIP_ONLY, BLOCK_BYTES = 0, 1, 16 + 15, 2 ^ 16

-- A file may always expand to this much. Text of numbers seldom shrinks more than tenfold.
local ALLOWED_BYTES = 2 ^ 26

local gzip = {}

---@param start string the first bytes of a file
---@return boolean
function gzip.recognises(start)
  return start:find("^\31\139") ~= nil
end

---Returns a `read_some` for the contents. Several members in a row count as one, as for gunzip.
local function inflater(zlib, stream, file, block, options)
  local packed, unpacked, between_members = #block, 0, false
  stream.next_in, stream.avail_in = block, #block
  return function(_, target, count)
    stream.next_out, stream.avail_out = target, count
    while stream.avail_out == count do
      if stream.avail_in == 0 then
        block = file:read(BLOCK_BYTES)
        stream.next_in, stream.avail_in, packed = block, #block, packed + #block
        if block == "" then
          return between_members and 0
            or file:fail("invalid_value", "truncated: the compressed data ends early")
        end
      end
      local status = zlib.mf_gzip_inflate(stream, 0)
      between_members = status == STREAM_END
      if between_members then
        zlib.mf_gzip_reset(stream)
      elseif status ~= OK then
        file:fail("invalid_value", "the compressed data is damaged: %s",
          stream.msg ~= nil and ffi.string(stream.msg) or "zlib's error " .. status)
      end
    end
    unpacked = unpacked + count - stream.avail_out
    file:check_expansion(unpacked, file.size or packed, ALLOWED_BYTES, options)
    return count - stream.avail_out
  end
end

---Calls `body` with the unpacked contents, and returns what that returns.
---@param file moonflow.File
---@param start string what has been read from the file already
---@param options moonflow.ReadOptions
---@param body fun(contents: moonflow.File): any
---@return any
function gzip.read(file, start, options, body)
  local zlib, stream = open_zlib(), ffi.new("mf_gzip_stream")
  if zlib.mf_gzip_start(stream, GZIP_ONLY, "1", ffi.sizeof(stream)) ~= OK then
    files.fail("out_of_memory", "the host has no room to unpack a file")
  end
  local contents = file:part()
  contents.read_some = inflater(zlib, stream, file, start, options)
  return files.finally(function() zlib.mf_gzip_end(stream) end, body, contents)
end

return gzip
