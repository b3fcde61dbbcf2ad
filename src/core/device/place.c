/* Making and comparing places. */
#include "core/device/place.h"

#include "base/process.h"
#include "core/device/device.h"
#include "core/device/pool.h"

static void destroy_place(void *self)
{
    mf_place *place = self;
    if (place->pool)
        mf_pool_close(place->pool);
    if (place->pool && place->owns_green && !mf_forked)
        MF_CALL(place->device, green_destroy, place->pool->green);
    free(place->pool);
    mf_release(place->whole);
    free(place);
}

mf_status mf_place_on(mf_device *device, mf_place **out)
{
    mf_place *place;
    MF_TRY(MF_NEW(place, 1));
    mf_object_init(&place->object, destroy_place);
    place->device = device;
    place->member = -1;
    *out = place;
    return MF_OK;
}

mf_status mf_place_device(const char *name, mf_place **out)
{
    mf_device *device;
    MF_TRY(mf_device_open(name, &device));
    return mf_place_on(device, out);
}

mf_status mf_place_host(mf_place **out)
{
    MF_TRY(mf_place_device("cpu", out));
    (*out)->kind = MF_PLACE_HOST;
    return MF_OK;
}

/* A stream place, or a green one if `green` is given. */
static mf_status with_pool(mf_device *device, mf_stream *stream, mf_green *green, mf_place **out)
{
    mf_pool *pool;
    MF_TRY(MF_NEW(pool, 1));
    if (mf_place_on(device, out) != MF_OK) {
        free(pool);
        return MF_OUT_OF_MEMORY;
    }
    pool->device = device;
    pool->green = green;
    pool->borrowed = !green;
    pool->size = green ? MF_DEFAULT_POOL_SIZE : 1;
    pool->streams[0] = stream;
    (*out)->kind = green ? MF_PLACE_GREEN : MF_PLACE_STREAM;
    (*out)->pool = pool;
    return MF_OK;
}

mf_status mf_place_stream(void *stream, mf_place **out)
{
    mf_device *device;
    MF_TRY(mf_device_of_stream(stream, &device));
    return with_pool(device, stream, NULL, out);
}

mf_status mf_place_green(const char *name, uint32_t sm_count, mf_place **out)
{
    mf_device *device;
    mf_green *green;
    MF_TRY(mf_device_open(name, &device));
    if (!device->backend->green_create)
        return mf_fail(MF_UNSUPPORTED, "%s has no green contexts", device->info.name);
    if (sm_count == 0 || sm_count > device->info.multiprocessors)
        return mf_fail(MF_INVALID_VALUE,
                       "a green context on %s takes 1 to %u multiprocessors, not %u",
                       device->info.name, device->info.multiprocessors, sm_count);
    MF_TRY(MF_CALL(device, green_create, sm_count, &green));
    mf_status status = with_pool(device, NULL, green, out);
    if (status == MF_OK)
        (*out)->owns_green = true;
    else
        MF_CALL(device, green_destroy, green);
    return status;
}

mf_status mf_place_green_handle(void *green_context, mf_place **out)
{
    if (!green_context)
        return mf_fail(MF_INVALID_VALUE, "the green context is NULL");
    mf_device *device;
    MF_TRY(mf_device_of_green(green_context, &device));
    return with_pool(device, NULL, green_context, out);
}

const char *mf_place_kind(const mf_place *place)
{
    static const char *const names[] = {"device", "host", "stream", "green"};
    return names[place->kind];
}

const char *mf_place_device_name(const mf_place *place)
{
    return place->device->info.name;
}

bool mf_place_equal(const mf_place *a, const mf_place *b)
{
    if (a->kind != b->kind || a->device != b->device || a->member != b->member)
        return false;
    if (a->kind == MF_PLACE_STREAM)
        return a->pool->streams[0] == b->pool->streams[0];
    return mf_place_pool(a) == mf_place_pool(b);
}

mf_place *mf_place_retain(mf_place *place)
{
    return mf_retain(place);
}

void mf_place_release(mf_place *place)
{
    mf_release(place);
}

mf_status mf_resources_pools(mf_resources *resources, mf_place *place, mf_pool **compute,
                             mf_pool **data)
{
    mf_pool *pair = mf_place_pool(place);
    bool own = pair != NULL;
    if (!own)
        MF_TRY(mf_resources_entry(resources, place->device, &pair));
    *compute = pair;
    *data = own ? pair : pair + 1;
    return MF_OK;
}

mf_status mf_check_places(mf_place *const *places, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!places || !places[i])
            return mf_fail(MF_INVALID_VALUE, "place %zu is NULL", i + 1);
    return MF_OK;
}
