/* Device names, and opening a device once. */
#include "core/device/device.h"

#include <stdio.h>
#include <unistd.h>

#include "base/process.h"
#include "moonflow_private.h"

static const mf_backend *const backends[] = {
    &mf_cpu_backend,
#ifdef MF_WITH_CUDA
    &mf_cuda_backend,
#endif
};

enum {
    CPU,
    CUDA
};

static mf_device devices[MF_MAX_DEVICES];
static atomic_bool opened[MF_MAX_DEVICES];
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;

static unsigned count_devices(unsigned kind)
{
    mf_watch_forks();
    if (kind < MF_COUNT_OF(backends))
        return (unsigned)mf_min(backends[kind]->count(), MF_DEVICES_PER_BACKEND);
    mf_set_error("this build of Moonflow has no CUDA back end");
    return 0;
}

static mf_status describe(unsigned kind, unsigned ordinal, mf_device_info *info)
{
    *info = (mf_device_info){0};
    MF_TRY(backends[kind]->describe(ordinal, info));
    snprintf(info->name, sizeof info->name, "%s:%u", backends[kind]->name, ordinal);
    return MF_OK;
}

static mf_status open_once(unsigned kind, unsigned ordinal, unsigned index)
{
    if (opened[index])
        return MF_OK;
    mf_device *device = &devices[index];
    device->backend = backends[kind];
    device->ordinal = ordinal;
    device->index = index;
    MF_TRY(describe(kind, ordinal, &device->info));
    MF_TRY(device->backend->open(device));
    opened[index] = true;
    return MF_OK;
}

static mf_status open_device(unsigned kind, unsigned long ordinal, mf_device **out)
{
    const char *name = kind == CPU ? "cpu" : "cuda";
    unsigned count = count_devices(kind);
    if (count == 0)
        return mf_fail(MF_NO_DEVICE, "no CUDA device: %s", mf_last_error());
    if (ordinal >= count)
        return mf_fail(MF_NO_DEVICE, "no device %s:%lu; the last is %s:%u", name, ordinal, name,
                       count - 1);
    unsigned index = kind * MF_DEVICES_PER_BACKEND + (unsigned)ordinal;
    mf_status status = MF_OK;
    if (!opened[index]) {
        pthread_mutex_lock(&opening);
        status = open_once(kind, (unsigned)ordinal, index);
        pthread_mutex_unlock(&opening);
    }
    *out = &devices[index];
    return status;
}

/* Matches "prefix" and "prefix:N". */
static bool parse(const char *name, const char *prefix, unsigned long *ordinal)
{
    size_t length = strlen(prefix);
    *ordinal = 0;
    if (strncmp(name, prefix, length) != 0)
        return false;
    if (name[length] == '\0')
        return true;
    const char *digits = name + length + 1;
    if (name[length] != ':' || !*digits || digits[strspn(digits, "0123456789")])
        return false;
    *ordinal = strtoul(digits, NULL, 10);
    return true;
}

/* Gives MF_NO_DEVICE if the machine has no GPU, and MF_UNSUPPORTED if it has an unusable one. */
static mf_status check_gpu(void)
{
    mf_watch_forks();
#ifdef MF_WITH_CUDA
    return mf_cuda_backend.check_usable();
#else
    if (access("/dev/nvidiactl", F_OK) != 0)
        return MF_NO_DEVICE;
    return mf_fail(MF_UNSUPPORTED, "this build of Moonflow has no CUDA back end; build it again "
                                   "with a CUDA Toolkit of 12.4 or later");
#endif
}

static const char *name_or_default(const char *name)
{
    if (name)
        return name;
    name = getenv("MOONFLOW_DEVICE");
    return name && *name ? name : "auto";
}

const char *mf_device_passed_over(const char *name)
{
    bool chooses = strcmp(name_or_default(name), "auto") == 0 && !mf_forked;
    return chooses && check_gpu() == MF_UNSUPPORTED ? mf_last_error() : NULL;
}

mf_status mf_device_open(const char *name, mf_device **out)
{
    MF_TRY(mf_check_process());
    const char *origin = name ? "" : " in MOONFLOW_DEVICE";
    name = name_or_default(name);
    unsigned long ordinal;
    if (strcmp(name, "auto") == 0)
        return open_device(check_gpu() == MF_OK ? CUDA : CPU, 0, out);
    if (parse(name, "cuda", &ordinal))
        return open_device(CUDA, ordinal, out);
    if (parse(name, "cpu", &ordinal))
        return open_device(CPU, ordinal, out);
    return mf_fail(MF_INVALID_VALUE, "unknown device '%s'%s; use auto, cuda, cuda:N, cpu or cpu:N",
                   name, origin);
}

mf_status mf_device_of_stream(void *stream, mf_device **out)
{
    MF_TRY(mf_check_process());
    unsigned ordinal;
    if (backends[CPU]->stream_owner(stream, &ordinal) == MF_OK)
        return open_device(CPU, ordinal, out);
    if (count_devices(CUDA) == 0)
        return mf_fail(MF_INVALID_VALUE, "%p is not a stream", stream);
    MF_TRY(backends[MF_COUNT_OF(backends) - 1]->stream_owner(stream, &ordinal));
    return open_device(CUDA, ordinal, out);
}

mf_status mf_device_of_green(void *green, mf_device **out)
{
    MF_TRY(mf_check_process());
    unsigned ordinal;
    if (count_devices(CUDA) == 0)
        return mf_fail(MF_UNSUPPORTED, "green contexts need a GPU: %s", mf_last_error());
    MF_TRY(backends[MF_COUNT_OF(backends) - 1]->green_owner(green, &ordinal));
    return open_device(CUDA, ordinal, out);
}

mf_status mf_devices(mf_device_info *infos, size_t capacity, size_t *count)
{
    MF_TRY(mf_check_process());
    unsigned gpus = count_devices(CUDA);
    for (unsigned i = 0; i <= gpus && i < capacity; i++)
        MF_TRY(i < gpus ? describe(MF_COUNT_OF(backends) - 1, i, &infos[i])
                        : describe(CPU, 0, &infos[i]));
    *count = gpus + 1;
    return MF_OK;
}

uint64_t mf_section_begin(const char *name)
{
    const mf_backend *backend = backends[MF_COUNT_OF(backends) - 1];
    return backend->range_begin ? backend->range_begin(name) : 0;
}

void mf_section_end(uint64_t range)
{
    const mf_backend *backend = backends[MF_COUNT_OF(backends) - 1];
    if (backend->range_end)
        backend->range_end(range);
}
