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
    char target[PATH_MAX];
    char draft[PATH_MAX]; /* the file being written; empty if there is none */
} mf_saved_file;

/* Both handle the header and the first section, which is the description. mf_saved_close must
 * follow, even if they fail. A created file has another name until it is committed. */
mf_status mf_saved_create(mf_saved_file *file, const char *path, const mf_text *description);
mf_status mf_saved_open(mf_saved_file *file, const char *path, mf_text *description);

/* A section may pass in parts. All but its last must be a multiple of 32 bytes. */
mf_status mf_saved_write(mf_saved_file *file, const void *bytes, size_t size, bool last);
mf_status mf_saved_read(mf_saved_file *file, void *bytes, size_t size, bool last);

/* Reads a whole section into an empty text. */
mf_status mf_saved_read_text(mf_saved_file *file, uint64_t size, mf_text *out);

/* Fails unless the file has this many more bytes. */
mf_status mf_saved_expect(const mf_saved_file *file, uint64_t size);

/* Puts the file on the disk, and then in its place. */
mf_status mf_saved_commit(mf_saved_file *file);

/* Removes a created file that was not committed. */
void mf_saved_close(mf_saved_file *file);

#define mf_damaged(what) mf_fail(MF_INVALID_VALUE, "the file is damaged: %s", (what))

/* The elements of this size that make a part of a section. */
static inline uint64_t mf_saved_part(uint64_t element_size)
{
    return mf_round_up((512 << 10) / element_size, 32);
}

#endif
