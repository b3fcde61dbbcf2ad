/* Chooses an NVRTC, once: the first that suits the driver and every GPU, or else the first that
 * suits the driver. An NVRTC of a later major version than the driver makes code that the driver
 * refuses. Its headers must be of its own release, wherever they lie. */
#include "cuda/toolkit.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cuda/table.h"

#ifndef MF_CUDA_HOME
#define MF_CUDA_HOME "/usr/local/cuda"
#endif

#ifdef __aarch64__
#define TARGET_FOLDER "targets/sbsa-linux"
#else
#define TARGET_FOLDER "targets/x86_64-linux"
#endif

enum {
    LEAST_CAPABILITY_OF_13 = 75, /* CUDA 13 has dropped Maxwell, Pascal and Volta */
    NAMED_ROOTS = 6,
    MOST_ROOTS = 32
};

struct mf_nvrtc mf_nvrtc;

typedef struct search {
    const char *roots[MOST_ROOTS]; /* borrowed; some are NULL */
    size_t root_count;
    int newest_major;
    unsigned capability; /* of the oldest GPU that is worth serving */
} search;

static mf_toolkit toolkit;
static char rejection[PATH_MAX + 64]; /* the first NVRTC that was passed over, and why */
static char open_failure[512];

__attribute__((format(printf, 2, 3))) static bool make_path(char path[PATH_MAX], const char *format,
                                                            ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, PATH_MAX, format, arguments);
    va_end(arguments);
    return length < PATH_MAX;
}

/* The length of the folder in an absolute path. */
static int folder_length(const char *path)
{
    return (int)(strrchr(path, '/') - path);
}

static bool builtins_path(char path[PATH_MAX], const char *library, int version)
{
    return make_path(path, "%.*s/libnvrtc-builtins.so.%d.%d", folder_length(library), library,
                     MF_MAJOR_MINOR(version));
}

static unsigned least_capability(int version)
{
    return version >= 13000 ? LEAST_CAPABILITY_OF_13 : MF_LEAST_CAPABILITY;
}

/* ---- The library ---- */

/* The file name of libnvrtc often lacks the minor version, but that of libnvrtc-builtins beside it
 * has it. Returns 0 unless there is exactly one of those. */
static int version_by_builtins(const char *library, int major)
{
    int found = 0;
    char path[PATH_MAX];
    for (int version = major * 1000; version < major * 1000 + 200; version += 10) {
        if (!builtins_path(path, library, version) || access(path, R_OK) != 0)
            continue;
        if (found)
            return 0;
        found = version;
    }
    return found;
}

/* Gives 0 if the library does not load. */
static int version_by_loading(const char *path)
{
    int major = 0;
    int minor = 0;
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return 0;
    __typeof__(nvrtcVersion) *get_version = dlsym(library, "nvrtcVersion");
    if (get_version)
        get_version(&major, &minor);
    dlclose(library);
    return major * 1000 + minor * 10;
}

static void reject(const mf_toolkit *candidate)
{
    if (rejection[0])
        return;
    if (candidate->version)
        snprintf(rejection, sizeof rejection, ", and %s is %d.%d", candidate->library,
                 MF_MAJOR_MINOR(candidate->version));
    else
        snprintf(rejection, sizeof rejection, ", and %s does not load", candidate->library);
}

/* Keeps the library if it is the best so far, and says whether the search is over. */
static bool try_library(const search *search, const char *path, int major)
{
    mf_toolkit candidate = {0};
    struct stat facts;
    if (stat(path, &facts) != 0 || !realpath(path, candidate.library))
        return false;
    candidate.size = facts.st_size;
    candidate.modified = facts.st_mtime;
    candidate.version = version_by_builtins(candidate.library, major);
    if (!candidate.version)
        candidate.version = version_by_loading(candidate.library);
    if (candidate.version < MF_OLDEST_CUDA) {
        reject(&candidate);
        return false;
    }
    bool suits = least_capability(candidate.version) <= search->capability;
    if (suits || !toolkit.version)
        toolkit = candidate;
    return suits;
}

static bool try_folder(const search *search, const char *folder)
{
    char path[PATH_MAX];
    for (int major = search->newest_major; major >= MF_OLDEST_CUDA / 1000; major--) {
        if (folder[0] == '/' && make_path(path, "%s/libnvrtc.so.%d", folder, major) &&
            try_library(search, path, major))
            return true;
    }
    return false;
}

static bool try_roots(const search *search, size_t first, size_t end)
{
    static const char *const folders[] = {"lib64", "lib", TARGET_FOLDER "/lib"};
    char folder[PATH_MAX];
    for (size_t root = first; root < end; root++) {
        for (size_t i = 0; search->roots[root] && i < MF_COUNT_OF(folders); i++) {
            if (search->roots[root][0] &&
                make_path(folder, "%s/%s", search->roots[root], folders[i]) &&
                try_folder(search, folder))
                return true;
        }
    }
    return false;
}

/* Searches $LD_LIBRARY_PATH folder by folder, since dlopen would find only the first library of a
 * name. */
static bool try_library_path(const search *search)
{
    char folder[PATH_MAX];
    for (const char *at = secure_getenv("LD_LIBRARY_PATH"); at && *at; at += *at == ':') {
        int length = (int)strcspn(at, ":");
        if (make_path(folder, "%.*s", length, at) && try_folder(search, folder))
            return true;
        at += length;
    }
    return false;
}

/* Comes late, because the loader tells where a library is only by loading it. */
static bool try_loader(const search *search)
{
    bool found = false;
    for (int major = search->newest_major; !found && major >= MF_OLDEST_CUDA / 1000; major--) {
        char name[32];
        snprintf(name, sizeof name, "libnvrtc.so.%d", major);
        void *library = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
        struct link_map *map = NULL;
        found = library && dlinfo(library, RTLD_DI_LINKMAP, (void *)&map) == 0 &&
                try_library(search, map->l_name, major);
        if (library && !found)
            dlclose(library);
    }
    return found;
}

/* ---- The headers ---- */

/* Gives 0 unless the folder holds the headers that kernels include. */
static int version_of_headers(const char *folder)
{
    static const char definition[] = "#define CUDA_VERSION ";
    char path[PATH_MAX];
    char line[256];
    int version = 0;
    bool complete = make_path(path, "%s/cuda_fp16.h", folder) && access(path, R_OK) == 0;
    FILE *file = complete && make_path(path, "%s/cuda.h", folder) ? fopen(path, "re") : NULL;
    if (!file)
        return 0;
    while (!version && fgets(line, sizeof line, file)) {
        if (strncmp(line, definition, strlen(definition)) == 0)
            version = (int)strtol(line + strlen(definition), NULL, 10);
    }
    fclose(file);
    return version;
}

/* Failing NVRTC's own release, the newest earlier one of its major version will do. */
static void try_headers(const char *root, int *best)
{
    static const char *const folders[] = {"include", TARGET_FOLDER "/include",
                                          "../cuda_runtime/include"}; /* as in a Python wheel */
    char folder[PATH_MAX];
    for (size_t i = 0; root && root[0] == '/' && i < MF_COUNT_OF(folders); i++) {
        if (*best == toolkit.version || !make_path(folder, "%s/%s", root, folders[i]))
            return;
        int version = version_of_headers(folder);
        if (version > *best && version <= toolkit.version &&
            version / 1000 == toolkit.version / 1000 && realpath(folder, toolkit.headers))
            *best = version;
    }
}

static void find_headers(const search *search)
{
    char own_root[PATH_MAX];
    int best = 0;
    if (make_path(own_root, "%.*s/..", folder_length(toolkit.library), toolkit.library))
        try_headers(own_root, &best);
    for (size_t i = 0; i < search->root_count; i++)
        try_headers(search->roots[i], &best);
}

/* CUDA 13 keeps CCCL in a subfolder, and Python has a wheel for it. */
static void find_cccl(void)
{
    static const char *const folders[] = {"cccl", "../../cuda_cccl/include", "."};
    char folder[PATH_MAX];
    for (size_t i = 0; i < MF_COUNT_OF(folders); i++) {
        if (make_path(folder, "%s/%s", toolkit.headers, folders[i]) &&
            realpath(folder, toolkit.cccl))
            return;
    }
}

/* ---- The choice ---- */

static int newest_major(void)
{
    return (mf_driver.version ? mf_driver.version : CUDA_VERSION) / 1000;
}

static unsigned oldest_capability(void)
{
    unsigned oldest = UINT_MAX;
    for (unsigned i = 0; i < mf_driver.device_count; i++) {
        mf_device_info info;
        if (mf_cuda_describe(i, &info) == MF_OK && info.capability >= MF_LEAST_CAPABILITY)
            oldest = (unsigned)mf_min(oldest, info.capability);
    }
    return oldest;
}

static void find_once(void)
{
    search search = {.roots = {secure_getenv("CUDA_HOME"), secure_getenv("CUDA_PATH"), MF_CUDA_HOME,
                               secure_getenv("CONDA_PREFIX"), "/usr/local/cuda", "/usr"},
                     .root_count = NAMED_ROOTS,
                     .newest_major = newest_major(),
                     .capability = oldest_capability()};
    glob_t installed = {0};
    glob("/usr/local/cuda-*", 0, NULL, &installed);
    for (size_t i = installed.gl_pathc; i > 0 && search.root_count < MOST_ROOTS; i--)
        search.roots[search.root_count++] = installed.gl_pathv[i - 1];
    if (!try_roots(&search, 0, NAMED_ROOTS) && !try_library_path(&search) && !try_loader(&search))
        try_roots(&search, NAMED_ROOTS, search.root_count);
    if (toolkit.version)
        find_headers(&search);
    if (toolkit.headers[0])
        find_cccl();
    globfree(&installed);
}

mf_status mf_toolkit_find(const mf_toolkit **out)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_once);
    *out = &toolkit;
    if (!toolkit.version)
        return mf_fail(MF_UNSUPPORTED,
                       "no NVRTC from 12.4 to %d.x was found for this driver%s; install such "
                       "a CUDA Toolkit, or set CUDA_HOME to its folder",
                       newest_major(), rejection);
    return MF_OK;
}

mf_status mf_toolkit_check(const mf_device_info *gpu)
{
    const mf_toolkit *found;
    if (gpu->capability < MF_LEAST_CAPABILITY)
        return mf_fail(MF_UNSUPPORTED,
                       "%s has compute capability %u.%u; Moonflow needs 6.0 or later", gpu->model,
                       gpu->capability / 10, gpu->capability % 10);
    MF_TRY(mf_toolkit_find(&found));
    if (gpu->capability < least_capability(found->version))
        return mf_fail(MF_UNSUPPORTED,
                       "NVRTC %d.%d is too new for %s (compute capability %u.%u)%s; install a CUDA "
                       "Toolkit from 12.4 to 12.9, or set CUDA_HOME to its folder",
                       MF_MAJOR_MINOR(found->version), gpu->model, gpu->capability / 10,
                       gpu->capability % 10, rejection);
    return MF_OK;
}

/* NVRTC asks the loader for this by name, which fails off the loader's path unless it is loaded. */
static void open_builtins(void)
{
    char path[PATH_MAX];
    if (builtins_path(path, toolkit.library, toolkit.version))
        dlopen(path, RTLD_LAZY | RTLD_LOCAL);
}

static void open_once(void)
{
    void *library = dlopen(toolkit.library, RTLD_LAZY | RTLD_LOCAL);
    bool complete = library != NULL;
#define FETCH(name) complete = complete && (mf_nvrtc.name = dlsym(library, "nvrtc" #name));
    MF_NVRTC_FUNCTIONS(FETCH)
#undef FETCH
    mf_nvrtc.SetFlowCallback = complete ? dlsym(library, "nvrtcSetFlowCallback") : NULL;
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
