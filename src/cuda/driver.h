/* The CUDA driver, opened at first use. Each entry point is fetched at the version of its type, so
 * the header that we were built with does not decide what is called. None is newer than 12.4. */
#ifndef MF_CUDA_DRIVER_H
#define MF_CUDA_DRIVER_H

#include <cuda.h>
#include <cudaTypedefs.h>

#include "core/device/backend.h"

/* Versions are written as in cuda.h. This is the oldest driver, and the oldest NVRTC. */
#define MF_OLDEST_CUDA 12040

/* The two arguments for "%d.%d". */
#define MF_MAJOR_MINOR(version) (version) / 1000, (version) % 1000 / 10

#define MF_DRIVER_FUNCTIONS(X)                                                                     \
    X(CtxEnablePeerAccess, 4000)                                                                   \
    X(CtxFromGreenCtx, 12040)                                                                      \
    X(CtxGetCurrent, 4000)                                                                         \
    X(CtxGetDevice, 2000)                                                                          \
    X(CtxPopCurrent, 4000)                                                                         \
    X(CtxPushCurrent, 4000)                                                                        \
    X(DevResourceGenerateDesc, 12040)                                                              \
    X(DevSmResourceSplitByCount, 12040)                                                            \
    X(DeviceCanAccessPeer, 4000)                                                                   \
    X(DeviceGet, 2000)                                                                             \
    X(DeviceGetAttribute, 2000)                                                                    \
    X(DeviceGetCount, 2000)                                                                        \
    X(DeviceGetDevResource, 12040)                                                                 \
    X(DeviceGetName, 2000)                                                                         \
    X(DevicePrimaryCtxRelease, 11000)                                                              \
    X(DevicePrimaryCtxRetain, 7000)                                                                \
    X(DeviceTotalMem, 3020)                                                                        \
    X(EventCreate, 2000)                                                                           \
    X(EventDestroy, 4000)                                                                          \
    X(EventElapsedTime, 2000)                                                                      \
    X(EventQuery, 2000)                                                                            \
    X(EventRecord, 2000)                                                                           \
    X(EventSynchronize, 2000)                                                                      \
    X(GetErrorName, 6000)                                                                          \
    X(GetErrorString, 6000)                                                                        \
    X(GraphAddNode, 12030)                                                                         \
    X(GraphChildGraphNodeGetGraph, 10000)                                                          \
    X(GraphConditionalHandleCreate, 12030)                                                         \
    X(GraphCreate, 10000)                                                                          \
    X(GraphDestroy, 10000)                                                                         \
    X(GraphExecChildGraphNodeSetParams, 11010)                                                     \
    X(GraphExecDestroy, 10000)                                                                     \
    X(GraphExecHostNodeSetParams, 10020)                                                           \
    X(GraphExecKernelNodeSetParams, 12000)                                                         \
    X(GraphGetNodes, 10000)                                                                        \
    X(GraphInstantiateWithFlags, 11040)                                                            \
    X(GraphKernelNodeSetAttribute, 11000)                                                          \
    X(GraphLaunch, 10000)                                                                          \
    X(GraphMemcpyNodeGetParams, 10000)                                                             \
    X(GraphNodeGetType, 10000)                                                                     \
    X(GreenCtxCreate, 12040)                                                                       \
    X(GreenCtxGetDevResource, 12040)                                                               \
    X(GreenCtxDestroy, 12040)                                                                      \
    X(Init, 2000)                                                                                  \
    X(KernelGetAttribute, 12000)                                                                   \
    X(KernelGetFunction, 12000)                                                                    \
    X(KernelGetName, 12030)                                                                        \
    X(KernelGetParamInfo, 12040)                                                                   \
    X(KernelSetAttribute, 12000)                                                                   \
    X(LaunchHostFunc, 10000)                                                                       \
    X(LaunchKernel, 4000)                                                                          \
    X(LaunchKernelEx, 11060)                                                                       \
    X(LibraryEnumerateKernels, 12040)                                                              \
    X(LibraryGetKernel, 12000)                                                                     \
    X(LibraryGetKernelCount, 12040)                                                                \
    X(LibraryGetModule, 12000)                                                                     \
    X(LibraryLoadData, 12000)                                                                      \
    X(LibraryUnload, 12000)                                                                        \
    X(MemAlloc, 3020)                                                                              \
    X(MemFree, 3020)                                                                               \
    X(MemFreeHost, 2000)                                                                           \
    X(MemHostAlloc, 2020)                                                                          \
    X(MemsetD8Async, 3020)                                                                         \
    X(MemcpyAsync, 4000)                                                                           \
    X(ModuleGetGlobal, 3020)                                                                       \
    X(OccupancyMaxActiveBlocksPerMultiprocessor, 6050)                                             \
    X(OccupancyMaxActiveClusters, 11070)                                                           \
    X(OccupancyMaxPotentialClusterSize, 11070)                                                     \
    X(PointerGetAttribute, 4000)                                                                   \
    X(StreamBeginCapture, 10010)                                                                   \
    X(StreamCreate, 2000)                                                                          \
    X(StreamDestroy, 4000)                                                                         \
    X(StreamEndCapture, 10000)                                                                     \
    X(StreamGetCtx, 9020)                                                                          \
    X(StreamGetGreenCtx, 12040)                                                                    \
    X(StreamSynchronize, 2000)                                                                     \
    X(StreamWaitEvent, 3020)                                                                       \
    X(ThreadExchangeStreamCaptureMode, 10010)

/* Filled in by mf_driver_open, and constant from then on. */
extern struct mf_driver {
    int version; /* 12040 for 12.4; 0 without a driver */
    unsigned device_count;
    bool sees_no_gpu; /* there is no driver, or it says so; other failures may hide a GPU */
#define MF_DECLARE(name, version) PFN_cu##name##_v##version name;
    MF_DRIVER_FUNCTIONS(MF_DECLARE)
#undef MF_DECLARE
} mf_driver;

/* Set once a graph has a WHILE node, which a driver can fail on a shared GPU
 * (core/lower/spacers.c). */
extern atomic_bool mf_has_device_loops;

/* Fails with the reason why there is no GPU to use. */
mf_status mf_driver_open(void);

/* An mf_device's `state`. */
typedef struct mf_gpu {
    CUdevice handle;
    CUcontext context; /* the primary one, retained for good */
    int shared_bytes;  /* the most that a block can have */
    int has_clusters;
    int has_cooperative_launch;
} mf_gpu;

static inline const mf_gpu *mf_gpu_of(const mf_device *device)
{
    return device->state;
}

/* Sets the message for a failed call, and marks the device (which may be NULL) if it is lost. */
__attribute__((cold)) mf_status mf_driver_failure(mf_device *device, CUresult result,
                                                  const char *function);

static inline mf_status mf_driver_status(mf_device *device, CUresult result, const char *function)
{
    return result == CUDA_SUCCESS ? MF_OK : mf_driver_failure(device, result, function);
}

/* What a call has changed about its thread. */
typedef struct mf_visit {
    bool pushed;
    CUstreamCaptureMode mode;
} mf_visit;

/* Makes `context` current. It also relaxes the thread's capture mode: otherwise our allocations and
 * waits would break a capture that the host has begun, on any thread, in the global mode. */
static inline CUresult mf_visit_begin(mf_visit *visit, CUcontext context)
{
    CUcontext current = NULL;
    visit->mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    mf_driver.ThreadExchangeStreamCaptureMode(&visit->mode);
    mf_driver.CtxGetCurrent(&current);
    CUresult result = current == context ? CUDA_SUCCESS : mf_driver.CtxPushCurrent(context);
    visit->pushed = current != context && result == CUDA_SUCCESS;
    return result;
}

static inline void mf_visit_end(mf_visit *visit)
{
    CUcontext popped;
    if (visit->pushed)
        mf_driver.CtxPopCurrent(&popped);
    mf_driver.ThreadExchangeStreamCaptureMode(&visit->mode);
}

/* Calls the driver with `context` current, and gives its CUresult. */
#define MF_DRIVER_IN(context, function, ...)                                                       \
    __extension__({                                                                                \
        mf_visit visit_;                                                                           \
        CUresult result_ = mf_visit_begin(&visit_, (context));                                     \
        if (result_ == CUDA_SUCCESS)                                                               \
            result_ = mf_driver.function(__VA_ARGS__);                                             \
        mf_visit_end(&visit_);                                                                     \
        result_;                                                                                   \
    })

/* The same in the device's context; and that as a status. */
#define MF_DRIVER_RESULT(device, function, ...)                                                    \
    MF_DRIVER_IN(mf_gpu_of(device)->context, function, __VA_ARGS__)
#define MF_DRIVER(device, function, ...)                                                           \
    mf_driver_status((device), MF_DRIVER_RESULT(device, function, __VA_ARGS__), #function)

/* For frequent calls whose handles identify their context. It skips making the context current,
 * which costs 0.1 us. A failed call has done nothing, so it is repeated with the context current,
 * in case this driver needs that. */
#define MF_DRIVER_DIRECT(device, possible, function, ...)                                          \
    ((possible) && mf_driver.function(__VA_ARGS__) == CUDA_SUCCESS                                 \
         ? MF_OK                                                                                   \
         : MF_DRIVER(device, function, __VA_ARGS__))

/* NULL and the two named default streams belong to whichever context is current. */
static inline bool mf_knows_context(const void *stream)
{
    return stream && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD;
}

/* For calls that need no context. */
#define MF_DRIVER_PLAIN(function, ...)                                                             \
    mf_driver_status(NULL, mf_driver.function(__VA_ARGS__), #function)

/* For calls that destroy something. It ignores failures, and leaves the thread's message as it
 * is. */
#define MF_DRIVER_QUIETLY(device, function, ...)                                                   \
    ((void)MF_DRIVER_RESULT(device, function, __VA_ARGS__))

#endif
