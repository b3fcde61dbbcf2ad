/* The files under kernels/ and lua/, which the build copies into the library. */
#ifndef MF_BASE_EMBEDDED_H
#define MF_BASE_EMBEDDED_H

#include <stddef.h>

typedef struct mf_embedded {
    const char *path; /* from the project's root, such as "kernels/range.cuh" */
    const char *text; /* ends in a zero byte that `size` does not count */
    size_t size;
} mf_embedded;

/* Ends with an entry whose path is NULL. */
extern const mf_embedded mf_embedded_files[];

/* NULL if there is no such file. */
const mf_embedded *mf_embedded_find(const char *path);

#endif
