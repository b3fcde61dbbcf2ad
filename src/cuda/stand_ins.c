/* Writes and removes the folder of stand-ins. They lie at most one folder down. */
#include "cuda/stand_ins.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREFIX "kernels/nvrtc/"

const char *mf_stand_in_name(const mf_embedded *file)
{
    return strncmp(file->path, PREFIX, strlen(PREFIX)) == 0 ? file->path + strlen(PREFIX) : NULL;
}

static bool locate(const char *folder, const mf_embedded *file, char path[PATH_MAX],
                   char parent[PATH_MAX])
{
    if (snprintf(path, PATH_MAX, "%s/%s", folder, mf_stand_in_name(file)) >= PATH_MAX)
        return false;
    snprintf(parent, PATH_MAX, "%.*s", (int)(strrchr(path, '/') - path), path);
    return true;
}

static bool write_file(const char *folder, const mf_embedded *file)
{
    char path[PATH_MAX];
    char parent[PATH_MAX];
    if (!locate(folder, file, path, parent))
        return false;
    mkdir(parent, S_IRWXU);
    int out = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (out < 0)
        return false;
    bool whole = write(out, file->text, file->size) == (ssize_t)file->size;
    return close(out) == 0 && whole;
}

void mf_stand_ins_write(char folder[PATH_MAX])
{
    const char *parent = secure_getenv("TMPDIR");
    snprintf(folder, PATH_MAX, "%s/moonflow-XXXXXX", parent && parent[0] == '/' ? parent : "/tmp");
    if (!mkdtemp(folder))
        folder[0] = '\0';
    for (const mf_embedded *file = mf_embedded_files; folder[0] && file->path; file++) {
        if (mf_stand_in_name(file) && !write_file(folder, file))
            mf_stand_ins_remove(folder);
    }
}

/* Each folder goes with its last file. */
void mf_stand_ins_remove(char folder[PATH_MAX])
{
    char path[PATH_MAX];
    char parent[PATH_MAX];
    if (!folder[0])
        return;
    for (const mf_embedded *file = mf_embedded_files; file->path; file++) {
        if (mf_stand_in_name(file) && locate(folder, file, path, parent)) {
            unlink(path);
            rmdir(parent);
        }
    }
    rmdir(folder);
    folder[0] = '\0';
}
