/* Private temporary folders, for the files that a compiler reads and writes. */
#ifndef MF_BASE_FOLDER_H
#define MF_BASE_FOLDER_H

#include <limits.h>

#include "base/error.h"

/* Makes a folder in $TMPDIR, or else in /tmp. A failure leaves `folder` empty. */
mf_status mf_folder_create(char folder[PATH_MAX]);

/* Removes the folder with all that it holds, and leaves `folder` empty. It may be empty already. */
void mf_folder_remove(char folder[PATH_MAX]);

/* Gives the path of the file `name` in the folder. */
mf_status mf_folder_path(const char *folder, const char *name, char path[PATH_MAX]);

/* Writes a file, and makes any subfolders that `name` mentions. */
mf_status mf_folder_write(const char *folder, const char *name, const void *bytes, size_t size);

/* Writes to a file descriptor. `what` names the file in the message of a failure. */
mf_status mf_write_all(int file, const void *bytes, size_t size, const char *what);

#endif
