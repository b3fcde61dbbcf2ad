/* Opens libcuda once, and turns its results into statuses. */
#include "cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

enum {
    /* Results that the 12.4 header has no name for. */
    ERROR_CALL_REQUIRES_NEWER_DRIVER = 36,
    ERROR_CONTAINED = 226,
    ERROR_TENSOR_MEMORY_LEAK = 721
};

struct mf_driver mf_driver;
atomic_bool mf_has_device_loops;

static char absence[512]; /* why there is no GPU; empty if there is one */

static mf_status fetch_functions(PFN_cuGetProcAddress_v12000 fetch)
{
    static const struct {
        const char *name;
        int version;
        void *slot;
    } functions[] = {
#define ENTRY(name, version) {"cu" #name, version, (void *)&mf_driver.name},
        MF_DRIVER_FUNCTIONS(ENTRY)
#undef ENTRY
    };
    for (size_t i = 0; i < MF_COUNT_OF(functions); i++) {
        void *address = NULL;
        fetch(functions[i].name, &address, functions[i].version, CU_GET_PROC_ADDRESS_LEGACY_STREAM,
              NULL);
        if (!address)
            return mf_fail(MF_NO_DEVICE, "the CUDA driver lacks %s", functions[i].name);
        memcpy(functions[i].slot, (void *)&address, sizeof address);
    }
    return MF_OK;
}

static mf_status open_library(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    mf_driver.sees_no_gpu = !library;
    if (!library)
        return mf_fail(MF_NO_DEVICE, "no CUDA driver is installed (%s)", dlerror());
    PFN_cuInit_v2000 initialise = dlsym(library, "cuInit");
    PFN_cuDriverGetVersion_v2020 get_version = dlsym(library, "cuDriverGetVersion");
    PFN_cuGetProcAddress_v12000 fetch = dlsym(library, "cuGetProcAddress_v2");
    int version = 0;
    if (!initialise || !get_version || get_version(&version) != CUDA_SUCCESS)
        return mf_fail(MF_NO_DEVICE, "libcuda.so.1 is a stub, not a CUDA driver");
    mf_driver.sees_no_gpu = initialise(0) == CUDA_ERROR_NO_DEVICE;
    if (version < MF_OLDEST_CUDA || !fetch)
        return mf_fail(MF_NO_DEVICE, "the driver is for CUDA %d.%d; Moonflow needs 12.4 or later",
                       MF_MAJOR_MINOR(version));
    mf_driver.version = version;
    return fetch_functions(fetch);
}

static mf_status count_devices(void)
{
    int count = 0;
    MF_TRY(open_library());
    MF_TRY(MF_DRIVER_PLAIN(Init, 0));
    MF_TRY(MF_DRIVER_PLAIN(DeviceGetCount, &count));
    mf_driver.device_count = (unsigned)mf_min((unsigned)count, MF_DEVICES_PER_BACKEND);
    mf_driver.sees_no_gpu = count == 0;
    return count ? MF_OK : mf_fail(MF_NO_DEVICE, "the CUDA driver sees no GPU");
}

static void open_once(void)
{
    if (count_devices() != MF_OK)
        snprintf(absence, sizeof absence, "%s", mf_last_error());
}

mf_status mf_driver_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_once);
    return absence[0] ? mf_fail(MF_NO_DEVICE, "%s", absence) : MF_OK;
}

static mf_status status_of(int result)
{
    switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
        return MF_OUT_OF_MEMORY;
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_INVALID_HANDLE:
    case CUDA_ERROR_INVALID_CLUSTER_SIZE:
    case CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES:
        return MF_INVALID_VALUE;
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_INVALID_PTX:
    case CUDA_ERROR_INVALID_SOURCE:
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
        return MF_COMPILE_ERROR;
    case CUDA_ERROR_NOT_SUPPORTED:
    case ERROR_CALL_REQUIRES_NEWER_DRIVER:
        return MF_UNSUPPORTED;
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_CONTEXT_IS_DESTROYED:
    case CUDA_ERROR_DEINITIALIZED:
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_EXTERNAL_DEVICE:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case ERROR_CONTAINED:
    case ERROR_TENSOR_MEMORY_LEAK:
        return MF_DEVICE_LOST;
    default:
        return MF_DEVICE_ERROR;
    }
}

mf_status mf_driver_failure(mf_device *device, CUresult result, const char *function)
{
    const char *name = NULL;
    const char *meaning = NULL;
    mf_driver.GetErrorName(result, &name);
    mf_driver.GetErrorString(result, &meaning);
    mf_status status = status_of((int)result);
    meaning = meaning ? meaning : "an unknown failure";
    if (device && status == MF_DEVICE_LOST)
        atomic_compare_exchange_strong(&device->lost, &(const char *){NULL}, meaning);
    const char *advice = result == CUDA_ERROR_LAUNCH_FAILED && mf_has_device_loops
                             ? "; if other processes use this GPU, set the option host_loops"
                             : "";
    return mf_fail(status, "%s (%s from cu%s)%s", meaning, name ? name : "no known code", function,
                   advice);
}
