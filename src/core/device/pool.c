/* Stream pools. A pool hands out its streams in turn and creates each on first use. Neither a pool
 * nor the registry has a lock: threads that race both create, and the loser destroys its own. */
#include "core/device/pool.h"

#include "base/object.h"
#include "base/process.h"
#include "core/device/device.h"

struct mf_resources {
    mf_object object;
    uint32_t sizes[2];
    _Atomic(mf_pool *) pairs[MF_MAX_DEVICES]; /* owned */
};

mf_status mf_pool_stream(mf_pool *pool, size_t index, mf_stream **out)
{
    *out = pool->streams[index];
    if (*out || pool->borrowed)
        return MF_OK;
    mf_stream *created;
    MF_TRY(MF_CALL(pool->device, stream_create, pool->green, &created));
    if (atomic_compare_exchange_strong(&pool->streams[index], out, created))
        *out = created;
    else
        MF_CALL(pool->device, stream_destroy, created);
    return MF_OK;
}

mf_status mf_pool_next(mf_pool *pool, void **stream)
{
    mf_stream *next;
    MF_TRY(mf_check_process());
    MF_TRY(mf_pool_stream(pool, atomic_fetch_add(&pool->turn, 1) % pool->size, &next));
    *stream = next;
    return MF_OK;
}

size_t mf_pool_size(const mf_pool *pool)
{
    return pool->size;
}

void mf_pool_close(mf_pool *pool)
{
    for (size_t i = 0; i < pool->size && !pool->borrowed && !mf_forked; i++) {
        mf_stream *stream = atomic_exchange(&pool->streams[i], NULL);
        if (stream)
            MF_CALL(pool->device, stream_destroy, stream);
    }
}

static void destroy_resources(void *self)
{
    mf_resources *resources = self;
    for (size_t i = 0; i < MF_MAX_DEVICES; i++) {
        mf_pool *pair = resources->pairs[i];
        for (size_t k = 0; pair && k < 2; k++)
            mf_pool_close(&pair[k]);
        free(pair);
    }
    free(resources);
}

mf_status mf_resources_create(uint32_t compute_streams, uint32_t data_streams, mf_resources **out)
{
    if (compute_streams > MF_MAX_STREAMS || data_streams > MF_MAX_STREAMS)
        return mf_fail(MF_INVALID_VALUE, "a pool holds at most %d streams", MF_MAX_STREAMS);
    mf_resources *resources;
    MF_TRY(MF_NEW(resources, 1));
    mf_object_init(&resources->object, destroy_resources);
    resources->sizes[0] = compute_streams ? compute_streams : MF_DEFAULT_POOL_SIZE;
    resources->sizes[1] = data_streams ? data_streams : MF_DEFAULT_POOL_SIZE;
    *out = resources;
    return MF_OK;
}

mf_status mf_resources_entry(mf_resources *resources, mf_device *device, mf_pool **pair)
{
    *pair = resources->pairs[device->index];
    if (*pair)
        return MF_OK;
    mf_pool *created;
    MF_TRY(MF_NEW(created, 2));
    for (size_t k = 0; k < 2; k++) {
        created[k].device = device;
        created[k].size = resources->sizes[k];
    }
    if (atomic_compare_exchange_strong(&resources->pairs[device->index], pair, created))
        *pair = created;
    else
        free(created);
    return MF_OK;
}

size_t mf_resources_size(mf_resources *resources)
{
    size_t size = 0;
    for (size_t i = 0; i < MF_MAX_DEVICES; i++)
        size += resources->pairs[i] != NULL;
    return size;
}

mf_resources *mf_resources_retain(mf_resources *resources)
{
    return mf_retain(resources);
}

void mf_resources_release(mf_resources *resources)
{
    mf_release(resources);
}
