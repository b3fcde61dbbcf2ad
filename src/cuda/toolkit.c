/* Finds the toolkit and opens NVRTC, each once. An NVRTC of a later major version than the driver
 * makes code that the driver refuses, so it is passed over. */
#include "cuda/toolkit.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cuda/driver.h"

#ifndef MF_CUDA_HOME
#define MF_CUDA_HOME "/usr/local/cuda"
#endif

#ifdef __aarch64__
#define TARGET_FOLDER "targets/sbsa-linux"
#else
#define TARGET_FOLDER "targets/x86_64-linux"
#endif

enum {
    OLDEST_MAJOR = 12
};

struct mf_nvrtc mf_nvrtc;

static mf_toolkit toolkit;
static char open_failure[512];

static bool join_path(char path[PATH_MAX], const char *folder, const char *name)
{
    return snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX;
}

static bool accept_library(const char *path)
{
    struct stat facts;
    if (stat(path, &facts) != 0 || !realpath(path, toolkit.library)) {
        toolkit.library[0] = '\0';
        return false;
    }
    toolkit.size = facts.st_size;
    toolkit.modified = facts.st_mtime;
    return true;
}

static bool accept_headers(const char *root)
{
    static const char *const folders[] = {"include", TARGET_FOLDER "/include"};
    char path[PATH_MAX];
    for (size_t i = 0; root && i < MF_COUNT_OF(folders); i++) {
        if (join_path(toolkit.headers, root, folders[i]) &&
            join_path(path, toolkit.headers, "cuda_fp16.h") && access(path, R_OK) == 0)
            return true;
    }
    toolkit.headers[0] = '\0';
    return false;
}

static bool find_under(const char *root, const char *name)
{
    static const char *const folders[] = {"lib64", "lib", TARGET_FOLDER "/lib"};
    char folder[PATH_MAX];
    char path[PATH_MAX];
    for (size_t i = 0; root && root[0] == '/' && i < MF_COUNT_OF(folders); i++) {
        if (join_path(folder, root, folders[i]) && join_path(path, folder, name) &&
            accept_library(path)) {
            accept_headers(root);
            return true;
        }
    }
    return false;
}

/* The last resort, because the loader tells where a library is only by loading it. */
static bool find_by_loader(const char *name)
{
    void *library = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
    struct link_map *map = NULL;
    return library && dlinfo(library, RTLD_DI_LINKMAP, (void *)&map) == 0 &&
           accept_library(map->l_name);
}

static void library_folder(char folder[PATH_MAX])
{
    memcpy(folder, toolkit.library, PATH_MAX);
    *strrchr(folder, '/') = '\0';
}

static void find_other_headers(const char *const *roots, size_t count)
{
    char folder[PATH_MAX];
    char parent[PATH_MAX];
    library_folder(folder);
    if (join_path(parent, folder, "..") && accept_headers(parent))
        return;
    for (size_t i = 0; i < count && !accept_headers(roots[i]); i++)
        continue;
}

static void find_once(void)
{
    const char *const roots[] = {
        secure_getenv("CUDA_HOME"),    secure_getenv("CUDA_PATH"), MF_CUDA_HOME,
        secure_getenv("CONDA_PREFIX"), "/usr/local/cuda",          "/usr"};
    int newest = (mf_driver.version ? mf_driver.version : CUDA_VERSION) / 1000;
    bool found = false;
    for (size_t i = 0; !found && i <= MF_COUNT_OF(roots); i++) {
        for (int major = newest; !found && major >= OLDEST_MAJOR; major--) {
            char name[32];
            snprintf(name, sizeof name, "libnvrtc.so.%d", major);
            found = i < MF_COUNT_OF(roots) ? find_under(roots[i], name) : find_by_loader(name);
        }
    }
    if (found && !toolkit.headers[0])
        find_other_headers(roots, MF_COUNT_OF(roots));
}

mf_status mf_toolkit_find(const mf_toolkit **out)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_once);
    *out = &toolkit;
    if (!toolkit.library[0])
        return mf_fail(MF_UNSUPPORTED,
                       "no NVRTC for CUDA %d or earlier was found; install the CUDA Toolkit, or "
                       "set CUDA_HOME to its folder",
                       mf_driver.version / 1000);
    return MF_OK;
}

/* NVRTC asks the loader for this by name, which fails off the loader's path unless it is loaded. */
static void open_builtins(void)
{
    int major = 0;
    int minor = 0;
    char name[64];
    char folder[PATH_MAX];
    char path[PATH_MAX];
    mf_nvrtc.Version(&major, &minor);
    snprintf(name, sizeof name, "libnvrtc-builtins.so.%d.%d", major, minor);
    library_folder(folder);
    if (join_path(path, folder, name))
        dlopen(path, RTLD_LAZY | RTLD_LOCAL);
}

static void open_once(void)
{
    void *library = dlopen(toolkit.library, RTLD_LAZY | RTLD_LOCAL);
    bool complete = library != NULL;
#define FETCH(name) complete = complete && (mf_nvrtc.name = dlsym(library, "nvrtc" #name));
    MF_NVRTC_FUNCTIONS(FETCH)
#undef FETCH
    if (complete)
        open_builtins();
    else
        snprintf(open_failure, sizeof open_failure, "cannot open NVRTC: %s", dlerror());
}

mf_status mf_nvrtc_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const mf_toolkit *found;
    MF_TRY(mf_toolkit_find(&found));
    pthread_once(&once, open_once);
    return open_failure[0] ? mf_fail(MF_UNSUPPORTED, "%s", open_failure) : MF_OK;
}
