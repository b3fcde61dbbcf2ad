/* An entry is a file named by its key's hash: a header, the key, the value. It appears by a rename,
 * so processes need no lock, and a checksum catches whatever a crash or a full disk left behind.
 *
 * Values are code that we run. So a folder or file counts only if it is the user's and nobody else
 * can write it, which is checked on the open descriptor, since a path could change. */
#include "core/compile/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/process.h"

enum {
    BUDGET_BYTES = 256 << 20,
    MAX_ENTRY_BYTES = BUDGET_BYTES / 4,
    MIN_CHARGE_BYTES = 64 << 10, /* the least that an entry counts for, to bound their number */
    HASH_DIGITS = 16,
    NAME_BYTES = 64
};

typedef struct header {
    uint64_t key_bytes;
    uint64_t value_bytes;
    uint64_t checksum; /* of the value; the key is compared */
} header;

typedef struct entry {
    char name[NAME_BYTES];
    struct timespec used;
    uint64_t charge;
} entry;

static bool is_private(const struct stat *file_status)
{
    return file_status->st_uid == geteuid() && !(file_status->st_mode & (S_IWGRP | S_IWOTH));
}

static bool find_folder(char path[PATH_MAX])
{
    const char *base = secure_getenv("XDG_CACHE_HOME");
    if (base && base[0] == '/')
        return snprintf(path, PATH_MAX, "%s/moonflow", base) < PATH_MAX;
    base = secure_getenv("HOME");
    return base && base[0] == '/' &&
           snprintf(path, PATH_MAX, "%s/.cache/moonflow", base) < PATH_MAX;
}

static void make_folders(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
    mkdir(path, S_IRWXU);
}

/* A descriptor, or -1. */
static int open_folder(bool create)
{
    char path[PATH_MAX];
    struct stat file_status;
    if (!find_folder(path))
        return -1;
    if (create)
        make_folders(path);
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || (fstat(folder, &file_status) == 0 && is_private(&file_status)))
        return folder;
    close(folder);
    return -1;
}

static uint64_t hash_of(const mf_text *text)
{
    return mf_hash_bytes(0, text->items, text->count);
}

static void name_entry(const mf_text *key, char name[NAME_BYTES])
{
    snprintf(name, NAME_BYTES, "%0*" PRIx64, HASH_DIGITS, hash_of(key));
}

static bool read_text(int file, uint64_t size, mf_text *text)
{
    *text = (mf_text){.count = size, .capacity = size + 1};
    return MF_NEW(text->items, size + 1) == MF_OK && read(file, text->items, size) == (ssize_t)size;
}

static bool read_entry(int file, const mf_text *key, mf_text *value)
{
    struct stat file_status;
    header header;
    if (fstat(file, &file_status) != 0 || !S_ISREG(file_status.st_mode) ||
        !is_private(&file_status) || read(file, &header, sizeof header) != sizeof header ||
        header.key_bytes != key->count || header.value_bytes > MAX_ENTRY_BYTES ||
        sizeof header + header.key_bytes + header.value_bytes != (uint64_t)file_status.st_size)
        return false;
    mf_text stored = {0};
    bool found = read_text(file, header.key_bytes, &stored) &&
                 memcmp(stored.items, key->items, key->count) == 0 &&
                 read_text(file, header.value_bytes, value) && hash_of(value) == header.checksum;
    mf_text_free(&stored);
    return found;
}

bool mf_disk_cache_read(const mf_text *key, mf_text *value)
{
    char name[NAME_BYTES];
    int folder = open_folder(false);
    if (folder < 0)
        return false;
    name_entry(key, name);
    int file = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    close(folder);
    if (file < 0)
        return false;
    bool found = read_entry(file, key, value);
    if (found)
        futimens(file, NULL); /* the time of last use decides what is evicted */
    else
        mf_text_free(value);
    close(file);
    return found;
}

/* Unfinished files, which a killed process leaves, count as entries and so are evicted in time. */
static bool describe_entry(int folder, const char *name, entry *out)
{
    struct stat file_status;
    if (strspn(name, "0123456789abcdef") != HASH_DIGITS || strlen(name) >= NAME_BYTES ||
        fstatat(folder, name, &file_status, AT_SYMLINK_NOFOLLOW) != 0)
        return false;
    memcpy(out->name, name, strlen(name) + 1);
    out->used = file_status.st_mtim;
    out->charge = mf_max((uint64_t)file_status.st_size, MIN_CHARGE_BYTES);
    return true;
}

static int newest_first(const void *left, const void *right)
{
    const struct timespec *a = &((const entry *)left)->used;
    const struct timespec *b = &((const entry *)right)->used;
    if (a->tv_sec != b->tv_sec)
        return a->tv_sec > b->tv_sec ? -1 : 1;
    return (a->tv_nsec < b->tv_nsec) - (a->tv_nsec > b->tv_nsec);
}

static void evict(DIR *listing)
{
    MF_ARRAY(entry) entries = {0};
    entry found;
    for (const struct dirent *item; (item = readdir(listing));) {
        if (describe_entry(dirfd(listing), item->d_name, &found) &&
            MF_PUSH(entries, found) != MF_OK)
            break;
    }
    if (entries.count)
        qsort(entries.items, entries.count, sizeof found, newest_first);
    uint64_t total = 0;
    for (size_t i = 0; i < entries.count; i++) {
        total += entries.items[i].charge;
        if (total > BUDGET_BYTES)
            unlinkat(dirfd(listing), entries.items[i].name, 0);
    }
    free(entries.items);
}

/* Writing past the process's limit on file size would raise a signal that kills it. */
static bool may_write(uint64_t size)
{
    struct rlimit limit;
    return size <= MAX_ENTRY_BYTES && getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
           size <= limit.rlim_cur;
}

static void write_entry(int folder, const mf_text *key, const mf_text *value)
{
    static atomic_uint serial;
    char name[NAME_BYTES];
    char unfinished[2 * NAME_BYTES];
    header header = {key->count, value->count, hash_of(value)};
    struct iovec parts[] = {
        {&header, sizeof header}, {key->items, key->count}, {value->items, value->count}};
    uint64_t size = sizeof header + key->count + value->count;
    if (!may_write(size))
        return;
    name_entry(key, name);
    snprintf(unfinished, sizeof unfinished, "%s.%x.%x.%" PRIx64, name, (unsigned)getpid(), serial++,
             mf_nanoseconds());
    int file =
        openat(folder, unfinished, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0)
        return;
    bool whole = writev(file, parts, MF_COUNT_OF(parts)) == (ssize_t)size;
    if (close(file) != 0 || !whole || renameat(folder, unfinished, folder, name) != 0)
        unlinkat(folder, unfinished, 0);
}

void mf_disk_cache_write(const mf_text *key, const mf_text *value)
{
    int folder = open_folder(true);
    if (folder < 0)
        return;
    write_entry(folder, key, value);
    DIR *listing = fdopendir(folder);
    if (!listing) {
        close(folder);
        return;
    }
    evict(listing);
    closedir(listing);
}
