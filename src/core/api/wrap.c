/* Making data over given memory: the caller's, or page-locked memory of a device state's. */
#include "core/api/wrap.h"

#include "core/data/aliases.h"
#include "core/data/data.h"
#include "core/data/residence.h"
#include "core/device/place.h"
#include "core/schedule/batch.h"
#include "core/schedule/conflict.h"
#include "core/state/lock.h"

/* Host memory that lacks another wrap's results is refused: nobody can tell whether the new wrap
 * is meant to start from those, or from what the caller has put there since. */
static mf_status admit_alias(mf_context *context, mf_datum *datum)
{
    if (!mf_next_alias(datum, NULL))
        return MF_OK;
    mf_batch_flush(context);
    mf_run_deferred_frees(context);
    for (mf_datum *alias = NULL; (alias = mf_next_alias(datum, alias));) {
        datum->barred = MF_READ_WRITE;
        mf_region shared = mf_region_of_span(mf_alias_span(alias, datum, mf_span_of(datum, NULL)));
        mf_operand read = {.datum = alias, .region = &shared, .mode = MF_READ};
        if (mf_wraps_host_memory(alias) &&
            (!mf_instance_has(alias->home, shared.span) || mf_backlog_holds(context, &read)))
            return mf_fail(MF_INVALID_STATE,
                           "the memory overlaps that of %s, whose results are not written back; "
                           "take a view of that data, or first call sync, or detach or free it",
                           mf_datum_label(alias).text);
    }
    return MF_OK;
}

/* Sets the home and writes its first values. This counts as a suspended call, so that a finalize on
 * another thread cannot free the memory meanwhile. */
static mf_status set_home(mf_context *context, mf_datum *datum, const mf_home *home, void **memory)
{
    MF_TRY(mf_datum_set_home(context, datum, home, memory));
    if (!home->pinner)
        return admit_alias(context, datum);
    mf_lock_suspend(context);
    if (home->values)
        memcpy(*memory, home->values, datum->count * datum->element_size);
    else if (home->zeroed)
        memset(*memory, 0, datum->count * datum->element_size);
    mf_lock_resume(context);
    return MF_OK;
}

/* Creates data whose home is `*memory`. With `home->pinner`, the home is new page-locked memory,
 * and its address is stored in `*memory`. */
static mf_status create_with_home(mf_context *context, const mf_shape *shape, const mf_home *home,
                                  void **memory, mf_data **out)
{
    mf_data *data;
    MF_TRY(mf_data_create(context, shape, &data));
    mf_datum *datum = data->datum;
    mf_status status = MF_OK;
    if (datum->type == MF_TOKEN)
        status = mf_fail(MF_INVALID_VALUE, "a token has no memory");
    else if (!home->pinner && datum->count &&
             (!*memory || (uintptr_t)*memory % mf_type_alignment(datum->type)))
        status = mf_fail(MF_INVALID_VALUE, "cannot wrap %p as %s: it is null or misaligned",
                         *memory, mf_type_name(datum->type));
    else if ((status = mf_lock(context)) == MF_OK)
        status = mf_unlock(context, set_home(context, datum, home, memory));
    if (status == MF_OK)
        *out = data;
    else
        mf_release(data);
    return status;
}

mf_status mf_data_wrap(mf_context *context, const mf_shape *shape, void *pointer, mf_place *place,
                       const mf_payload *owner, mf_data **out)
{
    mf_home home = {0};
    MF_TRY(mf_payload_object(owner, sizeof(mf_payload_holder), &home.owner));
    mf_status status = MF_OK;
    if (place && place->kind != MF_PLACE_HOST)
        status = mf_device_state_open(context, place, &home.device_state);
    if (status == MF_OK)
        status = create_with_home(context, shape, &home, &pointer, out);
    mf_release(home.owner);
    return status;
}

mf_status mf_data_pinned(mf_context *context, const mf_shape *shape, mf_data **out, void **pointer)
{
    mf_home home = {.zeroed = true};
    MF_TRY(mf_device_state_open(context, context->place, &home.pinner));
    return create_with_home(context, shape, &home, pointer, out);
}

mf_status mf_data_staging(mf_context *context, mf_device_state *device_state, mf_type type,
                          uint64_t count, const void *values, mf_data **out)
{
    void *memory = NULL;
    mf_shape shape = {.type = type, .rank = 1, .extents = {count}};
    mf_home home = {.pinner = device_state, .fixed = true, .values = values};
    return create_with_home(context, &shape, &home, &memory, out);
}
