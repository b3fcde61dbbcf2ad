/* Launches whose blocks must run at the same time: clusters and cooperative grids. */
#ifndef MF_CUDA_RESIDENCY_H
#define MF_CUDA_RESIDENCY_H

#include "cuda/driver.h"

enum {
    MF_LAUNCH_ATTRIBUTES = 2
};

/* The shape as the driver takes it, with no stream. It points to `attributes`. */
CUlaunchConfig mf_launch_config_of(const mf_launch_shape *shape,
                                   CUlaunchAttribute attributes[MF_LAUNCH_ATTRIBUTES]);

/* Opts in to the largest clusters that the GPU has, and gives the kernel's __cluster_dims__. */
mf_status mf_prepare_clusters(mf_device *device, CUkernel kernel, uint8_t required[3]);

#endif
