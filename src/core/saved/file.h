/* The outside of a saved graph's file: a header, then sections, each followed by its checksum.
 * Failures do not name the file. */
#ifndef MF_CORE_SAVED_FILE_H
#define MF_CORE_SAVED_FILE_H

#include <limits.h>

#include "base/text.h"

typedef struct mf_saved_file {
    int descriptor;   /* -1 if it is not open */
    uint64_t left;    /* the bytes that may yet be read or written */
    uint64_t sums[4]; /* towards the checksum of the current section */
    mf_text buffers;  /* owned: for two parts of a section */
    char target[PATH_MAX];
    char draft[PATH_MAX]; /* the file being written; empty if there is none */
} mf_saved_file;

/* Both handle the header and the first section, which is the description. mf_saved_close must
 * follow, even if they fail. A created file has another name until it is committed. */
mf_status mf_saved_create(mf_saved_file *file, const char *path, const mf_text *description);
mf_status mf_saved_open(mf_saved_file *file, const char *path, mf_text *description);

/* A section may pass in parts. All but its last must be a multiple of 32 bytes. */
mf_status mf_saved_write(mf_saved_file *file, const void *bytes, size_t size, bool last);

/* Reads a whole section, and hands each part to `use` while a thread reads the next. */
typedef mf_status (*mf_saved_user)(void *argument, const char *bytes, uint64_t offset, size_t size);
mf_status mf_saved_read_parts(mf_saved_file *file, uint64_t size, size_t part, mf_saved_user use,
                              void *argument);

/* Reads a whole section into an empty text. */
mf_status mf_saved_read_text(mf_saved_file *file, uint64_t size, mf_text *out);

/* Puts the file on the disk, and then in its place. */
mf_status mf_saved_commit(mf_saved_file *file);

/* Removes a created file that was not committed. */
void mf_saved_close(mf_saved_file *file);

#define mf_damaged(what) mf_fail(MF_INVALID_VALUE, "the file is damaged: %s", (what))

/* The elements of this size that make a part of a section. */
static inline uint64_t mf_saved_part(uint64_t element_size)
{
    return mf_round_up((4 << 20) / element_size, 32);
}

#endif
