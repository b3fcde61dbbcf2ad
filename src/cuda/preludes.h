/* Precompiled headers for the preludes of generated sources. NVRTC parses one source at a time in a
 * process, so the time that it spends on a prelude limits parallel compiles.
 *
 * A precompiled header is valid only in the process that made it. So each is an open file with no
 * name, which lasts as long as the process. There are few, since there are few preludes. */
#ifndef MF_CUDA_PRELUDES_H
#define MF_CUDA_PRELUDES_H

#include "base/folder.h"

/* One compile's use of a prelude. All zero if it has none. */
typedef struct mf_prelude_use {
    struct mf_prelude *prelude;
    const char *text;           /* the prelude's, ended by a zero byte */
    char folder[PATH_MAX];      /* where this compile makes the header; empty if it uses one */
    char option[PATH_MAX + 32]; /* for NVRTC */
} mf_prelude_use;

/* Leaves `use` empty while another thread makes the header, or if there are no means for one. */
void mf_prelude_begin(const char *text, size_t size, unsigned capability, mf_prelude_use *use);

void mf_prelude_end(mf_prelude_use *use, bool compiled);

#endif
