/* Stream pools and their registry. */
#ifndef MF_CORE_DEVICE_POOL_H
#define MF_CORE_DEVICE_POOL_H

#include "core/device/backend.h"

enum {
    MF_DEFAULT_POOL_SIZE = 4
};

struct mf_pool {
    mf_device *device;
    mf_green *green;
    uint32_t size;
    bool borrowed; /* its one stream is the caller's */
    atomic_uint turn;
    _Atomic(mf_stream *) streams[MF_MAX_STREAMS];
};

/* Stream `index`, created if this is its first use. */
mf_status mf_pool_stream(mf_pool *pool, size_t index, mf_stream **out);

/* Destroys the streams. */
void mf_pool_close(mf_pool *pool);

/* The device's compute and data pools, in that order. */
mf_status mf_resources_entry(mf_resources *resources, mf_device *device, mf_pool **pair);

#endif
