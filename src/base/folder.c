/* Makes, fills and removes temporary folders. */
#include "base/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

mf_status mf_folder_create(char folder[PATH_MAX])
{
    const char *parent = secure_getenv("TMPDIR");
    parent = parent && *parent ? parent : "/tmp";
    /* "./" keeps a compiler from taking a relative path for an option. */
    snprintf(folder, PATH_MAX, "%s%s/moonflow-XXXXXX", *parent == '/' ? "" : "./", parent);
    if (mkdtemp(folder))
        return MF_OK;
    folder[0] = '\0';
    return mf_fail(MF_IO_ERROR, "cannot make a folder in %s to compile in: %s", parent,
                   strerror(errno));
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *walk)
{
    (void)facts;
    (void)kind;
    (void)walk;
    remove(path);
    return 0;
}

void mf_folder_remove(char folder[PATH_MAX])
{
    if (folder[0])
        nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    folder[0] = '\0';
}

mf_status mf_folder_path(const char *folder, const char *name, char path[PATH_MAX])
{
    if (snprintf(path, PATH_MAX, "%s/%s", folder, name) >= PATH_MAX)
        return mf_fail(MF_IO_ERROR, "the path of the temporary folder is too long");
    return MF_OK;
}

mf_status mf_write_all(int file, const void *bytes, size_t size, const char *what)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(file, (const char *)bytes + done, size - done);
        if (written < 0 && errno != EINTR)
            return mf_fail(MF_IO_ERROR, "cannot write %s: %s", what, strerror(errno));
        done += written > 0 ? (size_t)written : 0;
    }
    return MF_OK;
}

mf_status mf_folder_write(const char *folder, const char *name, const void *bytes, size_t size)
{
    char path[PATH_MAX];
    MF_TRY(mf_folder_path(folder, name, path));
    for (char *slash = path + strlen(folder); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file < 0)
        return mf_fail(MF_IO_ERROR, "cannot create %s: %s", path, strerror(errno));
    mf_status status = mf_write_all(file, bytes, size, path);
    close(file);
    return status;
}
