/* GPUs, their memory and their green contexts. A GPU is used through its primary context, which the
 * host's own CUDA code shares. An mf_green is a CUgreenCtx. */
#include <pthread.h>

#include "cuda/table.h"

static pthread_mutex_t opened_lock = PTHREAD_MUTEX_INITIALIZER;
static mf_gpu opened[MF_DEVICES_PER_BACKEND]; /* by ordinal; the context is NULL until then */

unsigned mf_cuda_count(void)
{
    return mf_driver_open() == MF_OK ? mf_driver.device_count : 0;
}

static mf_status get_attribute(CUdevice handle, CUdevice_attribute attribute, int *value)
{
    return MF_DRIVER_PLAIN(DeviceGetAttribute, value, attribute, handle);
}

mf_status mf_cuda_describe(unsigned ordinal, mf_device_info *info)
{
    CUdevice handle;
    size_t bytes;
    int multiprocessors;
    int major;
    int minor;
    MF_TRY(mf_driver_open());
    MF_TRY(MF_DRIVER_PLAIN(DeviceGet, &handle, (int)ordinal));
    MF_TRY(MF_DRIVER_PLAIN(DeviceGetName, info->model, (int)sizeof info->model, handle));
    MF_TRY(MF_DRIVER_PLAIN(DeviceTotalMem, &bytes, handle));
    MF_TRY(get_attribute(handle, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &multiprocessors));
    MF_TRY(get_attribute(handle, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major));
    MF_TRY(get_attribute(handle, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor));
    info->memory_bytes = bytes;
    info->multiprocessors = (uint32_t)multiprocessors;
    info->capability = (uint32_t)(major * 10 + minor);
    return MF_OK;
}

/* Only a matter of speed: without it the driver copies through the host. */
static void enable_peer(const mf_gpu *gpu, const mf_gpu *peer)
{
    int possible = 0;
    mf_driver.DeviceCanAccessPeer(&possible, gpu->handle, peer->handle);
    if (possible)
        (void)MF_DRIVER_IN(gpu->context, CtxEnablePeerAccess, peer->context, 0);
}

static void join_opened(unsigned ordinal, const mf_gpu *gpu)
{
    mf_gpu others[MF_DEVICES_PER_BACKEND];
    pthread_mutex_lock(&opened_lock);
    memcpy(others, opened, sizeof others);
    if (!opened[ordinal].context)
        opened[ordinal] = *gpu;
    pthread_mutex_unlock(&opened_lock);
    for (unsigned i = 0; i < MF_DEVICES_PER_BACKEND; i++) {
        if (i != ordinal && others[i].context) {
            enable_peer(gpu, &others[i]);
            enable_peer(&others[i], gpu);
        }
    }
}

mf_status mf_cuda_open(mf_device *device)
{
    mf_gpu gpu;
    int major;
    int under_mps;
    MF_TRY(mf_driver_open());
    MF_TRY(MF_DRIVER_PLAIN(DeviceGet, &gpu.handle, (int)device->ordinal));
    MF_TRY(get_attribute(gpu.handle, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major));
    MF_TRY(get_attribute(gpu.handle, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
                         &gpu.shared_bytes));
    MF_TRY(get_attribute(gpu.handle, CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH, &gpu.has_clusters));
    MF_TRY(get_attribute(gpu.handle, CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH,
                         &gpu.has_cooperative_launch));
    MF_TRY(get_attribute(gpu.handle, CU_DEVICE_ATTRIBUTE_MPS_ENABLED, &under_mps));
    MF_TRY(MF_DRIVER_PLAIN(DevicePrimaryCtxRetain, &gpu.context, gpu.handle));
    join_opened(device->ordinal, &gpu);
    device->state = &opened[device->ordinal];
    device->overlaps_launches = major >= 9;
    device->shared_bytes = (uint32_t)gpu.shared_bytes;
    device->has_clusters = gpu.has_clusters;
    device->has_grid_barriers = gpu.has_cooperative_launch && major >= 7 && !under_mps;
    return MF_OK;
}

mf_status mf_cuda_enter(mf_device *device)
{
    return mf_driver_status(device, mf_driver.CtxPushCurrent(mf_gpu_of(device)->context),
                            "CtxPushCurrent");
}

void mf_cuda_leave(mf_device *device)
{
    (void)device;
    CUcontext popped;
    mf_driver.CtxPopCurrent(&popped);
}

mf_status mf_cuda_allocate(mf_device *device, mf_memory_kind kind, uint64_t bytes, void **out)
{
    bytes = mf_max(bytes, 1);
    if (kind == MF_PINNED_MEMORY)
        return MF_DRIVER(device, MemHostAlloc, out, bytes,
                         CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
    CUdeviceptr address = 0;
    MF_TRY(MF_DRIVER(device, MemAlloc, &address, bytes));
    *out = (void *)(uintptr_t)address;
    return MF_OK;
}

void mf_cuda_deallocate(mf_device *device, mf_memory_kind kind, void *memory)
{
    if (kind == MF_PINNED_MEMORY)
        MF_DRIVER_QUIETLY(device, MemFreeHost, memory);
    else
        MF_DRIVER_QUIETLY(device, MemFree, (uintptr_t)memory);
}

static mf_status ordinal_of(CUcontext context, unsigned *ordinal)
{
    CUdevice owner = 0;
    MF_TRY(mf_driver_status(NULL, MF_DRIVER_IN(context, CtxGetDevice, &owner), "CtxGetDevice"));
    for (*ordinal = 0; *ordinal < mf_driver.device_count; ++*ordinal) {
        CUdevice handle;
        MF_TRY(MF_DRIVER_PLAIN(DeviceGet, &handle, (int)*ordinal));
        if (handle == owner)
            return MF_OK;
    }
    return mf_fail(MF_UNSUPPORTED, "Moonflow uses the first %d GPUs only", MF_DEVICES_PER_BACKEND);
}

static mf_status check_primary(CUcontext context, unsigned ordinal)
{
    CUdevice handle;
    CUcontext primary;
    MF_TRY(MF_DRIVER_PLAIN(DeviceGet, &handle, (int)ordinal));
    MF_TRY(MF_DRIVER_PLAIN(DevicePrimaryCtxRetain, &primary, handle));
    mf_driver.DevicePrimaryCtxRelease(handle);
    if (context != primary)
        return mf_fail(MF_INVALID_VALUE, "the stream is not of its GPU's primary context");
    return MF_OK;
}

mf_status mf_cuda_stream_owner(void *handle, unsigned *ordinal)
{
    MF_TRY(mf_driver_open());
    CUstream stream = handle;
    CUcontext context = NULL;
    if (!mf_knows_context(stream)) {
        /* As in the CUDA runtime, these mean the current GPU, or else the first. */
        MF_TRY(MF_DRIVER_PLAIN(CtxGetCurrent, &context));
        *ordinal = 0;
        if (!context)
            return MF_OK;
    } else {
        CUgreenCtx green = NULL;
        if (mf_driver.StreamGetGreenCtx(stream, &green) == CUDA_SUCCESS && green)
            return mf_cuda_green_owner(green, ordinal);
        MF_TRY(MF_DRIVER_PLAIN(StreamGetCtx, stream, &context));
    }
    MF_TRY(ordinal_of(context, ordinal));
    return check_primary(context, *ordinal);
}

mf_status mf_cuda_green_create(mf_device *device, uint32_t sm_count, mf_green **out)
{
    CUdevice handle = mf_gpu_of(device)->handle;
    CUdevResource all = {0};
    CUdevResource part = {0};
    CUdevResourceDesc description = NULL;
    unsigned groups = 1;
    MF_TRY(MF_DRIVER(device, DeviceGetDevResource, handle, &all, CU_DEV_RESOURCE_TYPE_SM));
    if (sm_count == 0 || sm_count > all.sm.smCount)
        return mf_fail(MF_INVALID_VALUE,
                       "a green context on %s has 1 to %u multiprocessors, not %u",
                       device->info.name, all.sm.smCount, sm_count);
    /* A count that rounds up past the whole GPU cannot be split off, and gets all of it. */
    CUresult split = MF_DRIVER_RESULT(device, DevSmResourceSplitByCount, &part, &groups, &all, NULL,
                                      0, sm_count);
    if (split == CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION || (split == CUDA_SUCCESS && !groups))
        part = all;
    else
        MF_TRY(mf_driver_status(device, split, "DevSmResourceSplitByCount"));
    MF_TRY(MF_DRIVER(device, DevResourceGenerateDesc, &description, &part, 1));
    return MF_DRIVER(device, GreenCtxCreate, (CUgreenCtx *)out, description, handle,
                     CU_GREEN_CTX_DEFAULT_STREAM);
}

void mf_cuda_green_destroy(mf_device *device, mf_green *green)
{
    MF_DRIVER_QUIETLY(device, GreenCtxDestroy, (CUgreenCtx)green);
}

mf_status mf_context_for(mf_device *device, mf_green *green, CUcontext *out)
{
    if (green)
        return MF_DRIVER(device, CtxFromGreenCtx, out, (CUgreenCtx)green);
    *out = mf_gpu_of(device)->context;
    return MF_OK;
}

mf_status mf_cuda_green_owner(void *handle, unsigned *ordinal)
{
    CUcontext context = NULL;
    MF_TRY(mf_driver_open());
    MF_TRY(MF_DRIVER_PLAIN(CtxFromGreenCtx, &context, handle));
    return ordinal_of(context, ordinal);
}
