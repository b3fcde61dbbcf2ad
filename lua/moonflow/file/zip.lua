-- Reads and writes zip archives with libarchive. A member is a part of its file, and its name is
-- only ever text: nothing is unpacked to the disk.
local ffi = require "ffi"
local files = require "moonflow.file"

local open_library = require "moonflow.shared_library" {
  purpose = "a .npz file", install = "Debian's libarchive13", files = { "libarchive.so.13" },
}

ffi.cdef [[
  const char *mf_zip_error(void *archive) asm("archive_error_string");
  int mf_zip_errno(void *archive) asm("archive_errno");
  int mf_zip_free(void *archive) asm("archive_free");

  void *mf_zip_reader(void) asm("archive_read_new");
  int mf_zip_read_format(void *archive) asm("archive_read_support_format_zip_seekable");
  int mf_zip_read_open(void *archive, int descriptor, size_t block) asm("archive_read_open_fd");
  int mf_zip_read_header(void *archive, void **entry) asm("archive_read_next_header");
  ptrdiff_t mf_zip_read(void *archive, void *target, size_t) asm("archive_read_data");

  void *mf_zip_writer(void) asm("archive_write_new");
  int mf_zip_write_format(void *archive) asm("archive_write_set_format_zip");
  int mf_zip_write_options(void *archive, const char *) asm("archive_write_set_options");
  int mf_zip_write_open(void *archive, int descriptor) asm("archive_write_open_fd");
  int mf_zip_write_header(void *archive, void *entry) asm("archive_write_header");
  ptrdiff_t mf_zip_write(void *archive, const void *source, size_t) asm("archive_write_data");
  int mf_zip_write_close(void *archive) asm("archive_write_close");

  void *mf_zip_entry(void) asm("archive_entry_new");
  void mf_zip_entry_free(void *entry) asm("archive_entry_free");
  const char *mf_zip_name(void *entry) asm("archive_entry_pathname");
  int64_t mf_zip_size(void *entry) asm("archive_entry_size");
  void mf_zip_set_name(void *entry, const char *) asm("archive_entry_copy_pathname");
  void mf_zip_set_size(void *entry, int64_t) asm("archive_entry_set_size");
  void mf_zip_set_mode(void *entry, unsigned) asm("archive_entry_set_mode");

  void *mf_zip_newlocale(int categories, const char *name, void *base) asm("newlocale");
  void *mf_zip_uselocale(void *locale) asm("uselocale");
  int64_t mf_zip_lseek(int descriptor, int64_t offset, int whence) asm("lseek");
]]

local END_OF_ARCHIVE, BLOCK_BYTES, MOST_AT_ONCE = 1, 2 ^ 16, 2 ^ 30
local READABLE_FILE, LC_CTYPE_MASK, SEEK_SET = tonumber("100644", 8), 1, 0
local EMPTY_ARCHIVE = "PK\5\6" .. ("\0"):rep(18)
local UTF8_LOCALE = ffi.C.mf_zip_newlocale(LC_CTYPE_MASK, "C.UTF-8", nil)

local zip = {}

---libarchive converts names to and from the thread's locale, which is the host's to choose.
local function in_utf8(call, ...)
  local previous = ffi.C.mf_zip_uselocale(UTF8_LOCALE)
  local result = call(...)
  ffi.C.mf_zip_uselocale(previous)
  return result
end

---Lends `body` a new reader or writer, and a function that raises its failures about a file.
local function with_archive(create, code, prefix, body)
  local library = open_library()
  local archive = library[create]()
  if archive == nil then
    files.fail("out_of_memory", "the host has no room for an archive")
  end
  local function check(file, result)
    if result < 0 and code == "io_error" and library.mf_zip_errno(archive) > 0 then
      file:fail_with(library.mf_zip_errno(archive))
    elseif result < 0 then
      local cause = library.mf_zip_error(archive)
      file:fail(code, "%s: %s", prefix,
        cause ~= nil and files.printable(ffi.string(cause)) or "no cause is given")
    end
    return tonumber(result)
  end
  return files.finally(function() library.mf_zip_free(archive) end, body, library, archive, check)
end

---Calls `visit` with each member, which it may read. The size is what the archive claims.
---@param file moonflow.File
---@param visit fun(name: string, member: moonflow.File)
function zip.read(file, visit)
  -- libarchive does not recognise an archive that is nothing but its closing record.
  if file.size == #EMPTY_ARCHIVE and file:peek(file.size) == EMPTY_ARCHIVE then
    return
  end
  local prefix = "the zip archive is truncated, damaged or encrypted"
  with_archive("mf_zip_reader", "invalid_value", prefix, function(library, archive, check)
    local entry = ffi.new("void *[1]")
    ffi.C.mf_zip_lseek(file:descriptor(), 0, SEEK_SET)
    check(file, library.mf_zip_read_format(archive))
    check(file, library.mf_zip_read_open(archive, file:descriptor(), BLOCK_BYTES))
    while check(file, in_utf8(library.mf_zip_read_header, archive, entry)) ~= END_OF_ARCHIVE do
      local name = in_utf8(library.mf_zip_name, entry[0])
      name = name ~= nil and ffi.string(name) or ""
      local member = file:part(name)
      member.size = tonumber(library.mf_zip_size(entry[0]))
      function member.read_some(_, target, count)
        return check(member, library.mf_zip_read(archive, target, math.min(count, MOST_AT_ONCE)))
      end
      visit(name, member)
    end
  end)
end

---Writes an archive, uncompressed. `add` starts a member, which must then get exactly `size` bytes.
---@param file moonflow.File
---@param body fun(add: fun(name: string, size: integer): moonflow.File)
function zip.write(file, body)
  local prefix = "the archive cannot be written"
  with_archive("mf_zip_writer", "io_error", prefix, function(library, archive, check)
    local function write_from(member, source, count)
      local bytes = ffi.cast("const char *", source)
      for done = 0, count - 1, MOST_AT_ONCE do
        check(member, library.mf_zip_write(archive, bytes + done,
          math.min(count - done, MOST_AT_ONCE)))
      end
    end
    check(file, library.mf_zip_write_format(archive))
    check(file, in_utf8(library.mf_zip_write_options, archive,
      "zip:compression=store,zip:hdrcharset=UTF-8"))
    check(file, library.mf_zip_write_open(archive, file:descriptor()))
    body(function(name, size)
      local member, entry = file:part(name), library.mf_zip_entry()
      library.mf_zip_set_name(entry, name)
      library.mf_zip_set_size(entry, size)
      library.mf_zip_set_mode(entry, READABLE_FILE)
      local status = in_utf8(library.mf_zip_write_header, archive, entry)
      library.mf_zip_entry_free(entry)
      check(member, status)
      member.write_from = write_from
      return member
    end)
    check(file, library.mf_zip_write_close(archive))
  end)
end

return zip
