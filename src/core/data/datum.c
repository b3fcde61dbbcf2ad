#include "core/data/datum.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/state/lock.h"

void mf_datum_unuse(mf_datum *datum)
{
    if (atomic_fetch_sub_explicit(&datum->uses, 1, memory_order_acq_rel) != 1)
        return;
    /* Only a race between a free and a use can bring the count here twice. */
    if (atomic_exchange(&datum->storage_freed, true))
        return;
    /* Now, since the deferred free may run much later. */
    mf_release(atomic_exchange(&datum->watcher, NULL));
    mf_allotment_close(&datum->allotment);
    mf_defer_free(datum->context, &datum->deferred);
}

mf_status mf_datum_allot(mf_datum *datum, mf_quota_kind kind, uint64_t amount, mf_allotment *out)
{
    *out = (mf_allotment){.kind = kind};
    if (!datum->quota)
        return MF_OK;
    pthread_mutex_lock(&datum->context->small_lock);
    out->quota = mf_retain(datum->quota);
    pthread_mutex_unlock(&datum->context->small_lock);
    mf_status status = mf_allot(out, amount);
    if (status != MF_OK)
        mf_allotment_close(out);
    return status;
}

void mf_datum_free(mf_datum *datum)
{
    if (!atomic_exchange(&datum->freed, true))
        mf_datum_unuse(datum);
}

mf_status mf_check_wrapped(const mf_datum *datum)
{
    return datum->home
               ? MF_OK
               : mf_fail(MF_INVALID_VALUE, "%s does not wrap memory", mf_datum_label(datum).text);
}

mf_status mf_check_written(const mf_datum *datum)
{
    if (datum->written)
        return MF_OK;
    return mf_fail(MF_INVALID_VALUE, "%s is read before any write", mf_datum_label(datum).text);
}

const char *mf_datum_name(const mf_datum *datum)
{
    const mf_name *name = datum->name;
    return name ? name->text : NULL;
}

mf_label mf_datum_label(const mf_datum *datum)
{
    mf_label label;
    const char *name = mf_datum_name(datum);
    if (name)
        snprintf(label.text, sizeof label.text, "data '%.80s'", name);
    else
        snprintf(label.text, sizeof label.text, "data %" PRIu64, datum->number);
    return label;
}

void mf_track(mf_context *context, mf_instance *instance, const mf_operand *operand, mf_mark mark,
              bool clear)
{
    /* Marks that could not be cleared only order too much. */
    if (clear && operand->mode & MF_WRITE)
        (void)mf_tracker_clear(&instance->tracker, operand->region);
    if (mark && mf_tracker_add(&instance->tracker, operand->region, operand->mode, mark,
                               &mf_lane_policy) != MF_OK)
        mf_lanes_block(context);
}
