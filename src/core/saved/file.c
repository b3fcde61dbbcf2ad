#include "core/saved/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/folder.h"
#include "base/process.h"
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
    mf_text_free(&file->buffers);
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

static mf_status expect(const mf_saved_file *file, uint64_t size)
{
    return size <= file->left ? MF_OK : mf_damaged("it is cut short");
}

/* One read, which any thread may do. */
typedef struct fetch {
    int descriptor;
    char *bytes;
    size_t size;
    size_t done;
    int error; /* 0 if it is complete, or the file has ended */
} fetch;

static void *run_fetch(void *argument)
{
    fetch *self = argument;
    for (ssize_t count = 1; self->done < self->size && count != 0 && !self->error;) {
        count = read(self->descriptor, self->bytes + self->done, self->size - self->done);
        self->done += count > 0 ? (size_t)count : 0;
        self->error = count < 0 && errno != EINTR ? errno : 0;
    }
    return NULL;
}

static mf_status end_fetch(mf_saved_file *file, const fetch *ended)
{
    if (ended->error)
        return mf_fail(MF_IO_ERROR, "%s", strerror(ended->error));
    file->left -= ended->done;
    return ended->done == ended->size ? MF_OK : mf_damaged("it is cut short");
}

static mf_status take(mf_saved_file *file, void *bytes, size_t size)
{
    fetch now = {.descriptor = file->descriptor, .bytes = bytes, .size = size};
    MF_TRY(expect(file, size));
    run_fetch(&now);
    return end_fetch(file, &now);
}

static mf_status check_sum(mf_saved_file *file)
{
    uint64_t stored = 0;
    MF_TRY(take(file, &stored, sizeof stored));
    return stored == end_checksum(file) ? MF_OK : mf_damaged("a checksum is wrong");
}

mf_status mf_saved_read_parts(mf_saved_file *file, uint64_t size, size_t part, mf_saved_user use,
                              void *argument)
{
    MF_TRY(expect(file, size));
    part = mf_min(part, size);
    MF_TRY(MF_RESERVE(file->buffers, 2 * part));
    char *bytes = file->buffers.items;
    char *other = bytes + part;
    MF_TRY(take(file, bytes, part));
    for (uint64_t offset = 0; offset < size; offset += part) {
        size_t length = mf_min(part, size - offset);
        fetch next = {file->descriptor, other, mf_min(part, size - offset - length), 0, 0};
        pthread_t reader;
        bool is_last = next.size == 0;
        if (!is_last)
            MF_TRY(mf_thread_start(&reader, "mf-read", run_fetch, &next));
        add_to_checksum(file, bytes, length);
        mf_status status = use(argument, bytes, offset, length);
        if (!is_last)
            pthread_join(reader, NULL);
        MF_TRY(status);
        MF_TRY(end_fetch(file, &next));
        other = bytes;
        bytes = next.bytes;
    }
    return check_sum(file);
}

mf_status mf_saved_read_text(mf_saved_file *file, uint64_t size, mf_text *out)
{
    MF_TRY(expect(file, size));
    MF_TRY(MF_NEW(out->items, size + 1));
    out->count = size;
    out->capacity = size + 1;
    MF_TRY(take(file, out->items, size));
    add_to_checksum(file, out->items, size);
    return check_sum(file);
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
