#include "core/saved/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/folder.h"
#include "core/saved/format.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files are little-endian");

/* As in PNG, a transfer as text changes these bytes. */
#define MAGIC "\x89MFG\r\n\x1a\n"

typedef struct header {
    char magic[8];
    uint32_t version;
    uint32_t interface;
    uint64_t description_bytes;
} header;

/* Not base/hash.h, which is free to change. A step is one to one, so damage within one word is
 * always found. Its 1 keeps zeros from summing to zero. */
static uint64_t step(uint64_t sum, uint64_t word)
{
    sum = (sum ^ word) * 0x9e3779b97f4a7c15U + 1;
    return sum ^ sum >> 29;
}

/* Four sums take the words in turn, so that their multiplications overlap. */
static void add_to_checksum(mf_saved_file *file, const char *bytes, size_t size)
{
    uint64_t sums[] = {file->sums[0], file->sums[1], file->sums[2], file->sums[3]};
    for (size_t at = 0; at < size; at += sizeof sums) {
        uint64_t words[MF_COUNT_OF(sums)] = {0};
        if (size - at >= sizeof words)
            memcpy(words, bytes + at, sizeof words);
        else
            memcpy(words, bytes + at, size - at);
#pragma GCC unroll 4
        for (size_t k = 0; k < MF_COUNT_OF(sums); k++)
            sums[k] = step(sums[k], words[k]);
    }
    memcpy(file->sums, sums, sizeof sums);
}

static uint64_t end_checksum(mf_saved_file *file)
{
    uint64_t checksum = 0;
    for (size_t k = 0; k < MF_COUNT_OF(file->sums); k++) {
        checksum = step(checksum, file->sums[k]);
        file->sums[k] = 0;
    }
    return checksum;
}

static mf_status fail_with_errno(void)
{
    return mf_fail(MF_IO_ERROR, "%s", strerror(errno));
}

void mf_saved_close(mf_saved_file *file)
{
    if (file->descriptor >= 0)
        close(file->descriptor);
    if (file->draft[0])
        unlink(file->draft);
}

/* ---- Writing ---- */

/* Writing past the process's limit on file size would raise a signal that kills it. */
static mf_status put(mf_saved_file *file, const void *bytes, size_t size)
{
    if (size > file->left)
        return mf_fail(MF_IO_ERROR, "%s", strerror(EFBIG));
    file->left -= size;
    return mf_write_all(file->descriptor, bytes, size, "the file");
}

mf_status mf_saved_write(mf_saved_file *file, const void *bytes, size_t size, bool last)
{
    add_to_checksum(file, bytes, size);
    MF_TRY(put(file, bytes, size));
    if (!last)
        return MF_OK;
    uint64_t checksum = end_checksum(file);
    return put(file, &checksum, sizeof checksum);
}

/* Beside the target, since only a rename within one file system is atomic. */
static mf_status open_draft(mf_saved_file *file)
{
    static atomic_uint serial;
    const char *slash = strrchr(file->target, '/');
    int folder = slash ? (int)(slash + 1 - file->target) : 0;
    do {
        errno = ENAMETOOLONG;
        if (snprintf(file->draft, PATH_MAX, "%.*s.moonflow-%d-%u.tmp", folder, file->target,
                     (int)getpid(), ++serial) < PATH_MAX)
            file->descriptor = open(file->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (file->descriptor < 0 && errno == EEXIST);
    if (file->descriptor >= 0)
        return MF_OK;
    file->draft[0] = '\0';
    return fail_with_errno();
}

/* A file that is there keeps its permissions, and a symbolic link to it stays. */
mf_status mf_saved_create(mf_saved_file *file, const char *path, const mf_text *description)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &limit);
    *file = (mf_saved_file){.descriptor = -1, .left = limit.rlim_cur};
    struct stat facts;
    bool exists = stat(path, &facts) == 0;
    if (exists && !S_ISREG(facts.st_mode))
        return mf_fail(MF_IO_ERROR, "not a regular file");
    if (exists && (!realpath(path, file->target) || access(file->target, W_OK) != 0))
        return fail_with_errno();
    if (!exists && snprintf(file->target, PATH_MAX, "%s", path) >= PATH_MAX)
        return mf_fail(MF_IO_ERROR, "%s", strerror(ENAMETOOLONG));
    MF_TRY(open_draft(file));
    if (exists) /* some file systems have no permissions, which is no reason to fail */
        fchmod(file->descriptor, facts.st_mode & ACCESSPERMS);
    header start = {MAGIC, MF_SAVED_VERSION, MF_SAVED_INTERFACE, description->count};
    MF_TRY(put(file, &start, sizeof start));
    return mf_saved_write(file, description->items, description->count, true);
}

mf_status mf_saved_commit(mf_saved_file *file)
{
    if (fsync(file->descriptor) != 0 || rename(file->draft, file->target) != 0)
        return fail_with_errno();
    file->draft[0] = '\0';
    return MF_OK;
}

/* ---- Reading ---- */

mf_status mf_saved_expect(const mf_saved_file *file, uint64_t size)
{
    return size <= file->left ? MF_OK : mf_damaged("it is cut short");
}

static mf_status take(mf_saved_file *file, void *bytes, size_t size)
{
    MF_TRY(mf_saved_expect(file, size));
    for (size_t done = 0; done < size;) {
        ssize_t count = read(file->descriptor, (char *)bytes + done, size - done);
        if (count == 0)
            return mf_damaged("it is cut short");
        if (count < 0 && errno != EINTR)
            return fail_with_errno();
        done += count > 0 ? (size_t)count : 0;
    }
    file->left -= size;
    return MF_OK;
}

mf_status mf_saved_read(mf_saved_file *file, void *bytes, size_t size, bool last)
{
    MF_TRY(take(file, bytes, size));
    add_to_checksum(file, bytes, size);
    if (!last)
        return MF_OK;
    uint64_t stored;
    MF_TRY(take(file, &stored, sizeof stored));
    return stored == end_checksum(file) ? MF_OK : mf_damaged("a checksum is wrong");
}

mf_status mf_saved_read_text(mf_saved_file *file, uint64_t size, mf_text *out)
{
    MF_TRY(mf_saved_expect(file, size));
    MF_TRY(MF_NEW(out->items, size + 1));
    out->count = size;
    out->capacity = size + 1;
    return mf_saved_read(file, out->items, size, true);
}

static mf_status check_magic(const header *start)
{
    if (memcmp(start->magic, MAGIC, sizeof start->magic) == 0)
        return MF_OK;
    if (memmem(start->magic, sizeof start->magic, "MFG", strlen("MFG")))
        return mf_damaged("its first bytes are changed, as by a transfer in text mode");
    if (memcmp(start->magic, "\x1f\x8b", 2) == 0 || memcmp(start->magic, "PK", 2) == 0)
        return mf_fail(MF_INVALID_VALUE,
                       "not a saved graph, but a compressed file; unpack it first");
    return mf_fail(MF_INVALID_VALUE, "not a saved graph");
}

mf_status mf_saved_open(mf_saved_file *file, const char *path, mf_text *description)
{
    struct stat facts;
    *file = (mf_saved_file){.descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    if (file->descriptor < 0 || fstat(file->descriptor, &facts) != 0)
        return fail_with_errno();
    if (!S_ISREG(facts.st_mode))
        return mf_fail(MF_IO_ERROR, "not a regular file");
    file->left = (uint64_t)facts.st_size;
    header start = {0};
    MF_TRY(take(file, start.magic, mf_min(sizeof start.magic, file->left)));
    MF_TRY(check_magic(&start));
    MF_TRY(take(file, (char *)&start + sizeof start.magic, sizeof start - sizeof start.magic));
    if (!start.version || !start.interface)
        return mf_damaged("it has no version");
    if (start.version > MF_SAVED_VERSION || start.interface > MF_SAVED_INTERFACE)
        return mf_fail(MF_UNSUPPORTED,
                       "the file has format %u and kernel interface %u, and Moonflow " MF_VERSION
                       " reads up to %d and %d; use a later release",
                       start.version, start.interface, MF_SAVED_VERSION, MF_SAVED_INTERFACE);
    return mf_saved_read_text(file, start.description_bytes, description);
}
