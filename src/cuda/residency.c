/* A grid barrier never ends unless all blocks are resident, so that is checked before each launch
 * is recorded. The driver would refuse only later, when a batch or a graph goes out. */
#include "cuda/residency.h"

#include <inttypes.h>

#include "cuda/arguments.h"
#include "cuda/table.h"

CUlaunchConfig mf_launch_config_of(const mf_launch_shape *shape,
                                   CUlaunchAttribute attributes[MF_LAUNCH_ATTRIBUTES])
{
    unsigned count = 0;
    if (shape->cluster[0])
        attributes[count++] = (CUlaunchAttribute){
            .id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
            .value.clusterDim = {shape->cluster[0], shape->cluster[1], shape->cluster[2]}};
    if (shape->cooperative)
        attributes[count++] =
            (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1};
    return (CUlaunchConfig){.gridDimX = shape->grid[0],
                            .gridDimY = shape->grid[1],
                            .gridDimZ = shape->grid[2],
                            .blockDimX = shape->block[0],
                            .blockDimY = shape->block[1],
                            .blockDimZ = shape->block[2],
                            .sharedMemBytes = shape->shared_bytes,
                            .attrs = attributes,
                            .numAttrs = count};
}

mf_status mf_prepare_clusters(mf_device *device, CUkernel kernel, uint8_t required[3])
{
    static const CUfunction_attribute dimensions[] = {CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH,
                                                      CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT,
                                                      CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH};
    const mf_gpu *gpu = mf_gpu_of(device);
    if (!gpu->has_clusters)
        return MF_OK;
    for (size_t k = 0; k < 3; k++) {
        int size = 0;
        MF_TRY(MF_DRIVER(device, KernelGetAttribute, &size, dimensions[k], kernel, gpu->handle));
        required[k] = (uint8_t)mf_min((uint64_t)size, UINT8_MAX);
    }
    return MF_DRIVER(device, KernelSetAttribute,
                     CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1, kernel, gpu->handle);
}

/* How many blocks can be resident in whole clusters. Fails if not even one cluster can. */
static mf_status count_in_clusters(mf_device *device, CUcontext context, CUkernel kernel,
                                   mf_launch_shape shape, uint64_t *blocks)
{
    CUlaunchAttribute attributes[MF_LAUNCH_ATTRIBUTES];
    CUfunction function = NULL;
    int size = shape.cluster[0] * shape.cluster[1] * shape.cluster[2];
    int count = 0;
    shape.cooperative = false;
    CUlaunchConfig config = mf_launch_config_of(&shape, attributes);
    CUresult result = MF_DRIVER_IN(context, KernelGetFunction, &function, kernel);
    MF_TRY(mf_driver_status(device, result, "KernelGetFunction"));
    result = MF_DRIVER_IN(context, OccupancyMaxActiveClusters, &count, function, &config);
    if (result != CUDA_ERROR_INVALID_CLUSTER_SIZE)
        MF_TRY(mf_driver_status(device, result, "OccupancyMaxActiveClusters"));
    *blocks = (uint64_t)count * (uint64_t)size;
    if (count > 0)
        return MF_OK;
    config.numAttrs = 0;
    (void)MF_DRIVER_IN(context, OccupancyMaxPotentialClusterSize, &count, function, &config);
    return mf_fail(MF_INVALID_VALUE, "a cluster of %d such blocks is too large: at most %d", size,
                   count);
}

/* How many blocks can be resident, clusters aside. */
static mf_status count_blocks(mf_device *device, mf_green *green, CUfunction function,
                              const mf_launch_shape *shape, uint64_t *blocks)
{
    CUdevResource part = {.sm.smCount = device->info.multiprocessors};
    int threads = (int)(shape->block[0] * shape->block[1] * shape->block[2]);
    int each = 0;
    if (green)
        MF_TRY(MF_DRIVER(device, GreenCtxGetDevResource, (CUgreenCtx)green, &part,
                         CU_DEV_RESOURCE_TYPE_SM));
    MF_TRY(MF_DRIVER(device, OccupancyMaxActiveBlocksPerMultiprocessor, &each, function, threads,
                     shape->shared_bytes));
    *blocks = (uint64_t)each * part.sm.smCount;
    return MF_OK;
}

mf_status mf_cuda_count_resident(mf_device *device, mf_green *green, const mf_function *function,
                                 const mf_launch_shape *shape, uint64_t *blocks)
{
    const mf_gpu *gpu = mf_gpu_of(device);
    const mf_entry_point *entry = function->handle;
    if (shape->cluster[0] && !gpu->has_clusters)
        return mf_fail(MF_UNSUPPORTED, "%s has no thread-block clusters", device->info.model);
    if (shape->cooperative && !gpu->has_cooperative_launch)
        return mf_fail(MF_UNSUPPORTED, "%s has no cooperative launches", device->info.model);
    CUcontext context;
    uint64_t in_clusters = UINT64_MAX;
    MF_TRY(mf_context_for(device, green, &context));
    if (shape->cluster[0])
        MF_TRY(count_in_clusters(device, context, entry->kernel, *shape, &in_clusters));
    *blocks = UINT64_MAX;
    if (shape->cooperative || !shape->cluster[0])
        MF_TRY(count_blocks(device, green, entry->function, shape, blocks));
    *blocks = mf_min(*blocks, in_clusters);
    return MF_OK;
}

mf_status mf_cuda_check_residency(mf_device *device, mf_green *green, const mf_function *function,
                                  const mf_launch_shape *shape)
{
    uint64_t most;
    MF_TRY(mf_cuda_count_resident(device, green, function, shape, &most));
    uint64_t blocks = (uint64_t)shape->grid[0] * shape->grid[1] * shape->grid[2];
    if (shape->cooperative && blocks > most)
        return mf_fail(MF_INVALID_VALUE,
                       "a cooperative grid of %" PRIu64
                       " blocks cannot be resident: at most %" PRIu64 " such blocks can",
                       blocks, most);
    return MF_OK;
}
