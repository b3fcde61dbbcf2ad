/* Places: where a task runs. A place belongs to no context, and never changes. */
#ifndef MF_CORE_DEVICE_PLACE_H
#define MF_CORE_DEVICE_PLACE_H

#include "base/object.h"
#include "core/device/backend.h"

struct mf_place {
    mf_object object;
    enum {
        MF_PLACE_DEVICE,
        MF_PLACE_HOST,
        MF_PLACE_STREAM,
        MF_PLACE_GREEN
    } kind;
    mf_device *device;
    int member;    /* its stream's number if it belongs to a stream set, else -1 */
    mf_pool *pool; /* owned, by a stream or green place that has no `whole` */
    bool owns_green;
    struct mf_place *whole; /* retained: the green place of which this is one stream */
};

mf_status mf_place_on(mf_device *device, mf_place **out);

/* Fails unless a caller's list holds `count` places. */
mf_status mf_check_places(mf_place *const *places, size_t count);

/* The streams of a stream place or a green place. NULL for a place that uses the context's
 * pools. */
static inline mf_pool *mf_place_pool(const mf_place *place)
{
    return place->whole ? place->whole->pool : place->pool;
}

#endif
