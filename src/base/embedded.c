/* Look-up in the table that tools/embed writes. */
#include "base/embedded.h"

#include <string.h>

const mf_embedded *mf_embedded_find(const char *path)
{
    for (const mf_embedded *file = mf_embedded_files; file->path; file++)
        if (strcmp(file->path, path) == 0)
            return file;
    return NULL;
}
