/* Stream sets: places that are each narrowed to a stream of their own. */
#include "core/device/place.h"
#include "core/device/pool.h"
#include "moonflow_private.h"

static bool taken(const mf_place *place, mf_place *const *others, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (mf_place_equal(place, others[i]))
            return true;
    return false;
}

/* Narrows `place` to one stream that no earlier member of the set has. */
static mf_status add_member(mf_place *place, mf_place **set, size_t index)
{
    if (place->kind == MF_PLACE_STREAM || place->member >= 0) {
        if (taken(place, set, index))
            return mf_fail(MF_INVALID_VALUE, "place %zu of the set repeats a stream", index + 1);
        set[index] = mf_retain(place);
        return MF_OK;
    }
    mf_place *member;
    MF_TRY(mf_place_on(place->device, &member));
    member->kind = place->kind;
    member->whole = place->pool ? mf_retain(place) : NULL;
    member->member = 0;
    while (taken(member, set, index))
        member->member++;
    if (place->pool && member->member >= MF_DEFAULT_POOL_SIZE) {
        mf_release(member);
        return mf_fail(MF_INVALID_VALUE, "a green place has only %d streams", MF_DEFAULT_POOL_SIZE);
    }
    set[index] = member;
    return MF_OK;
}

mf_status mf_stream_set(mf_context *context, mf_place *const *places, size_t count, mf_place **out)
{
    MF_TRY(mf_context_check(context));
    if (count > MF_MAX_STREAMS)
        return mf_fail(MF_INVALID_VALUE, "a set holds at most %d streams, not %zu", MF_MAX_STREAMS,
                       count);
    MF_TRY(mf_check_places(places, places ? count : 0));
    for (size_t i = 0; i < count; i++) {
        mf_status status = add_member(places ? places[i] : mf_current_place(context), out, i);
        if (status == MF_OK)
            continue;
        while (i > 0)
            mf_release(out[--i]);
        return status;
    }
    return MF_OK;
}
