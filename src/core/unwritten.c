#include "core/unwritten.h"

#include <inttypes.h>

/* The marks say only that something is there, so one is enough. */
static mf_status add_once(void *self, mf_marks *set, mf_mark mark)
{
    (void)self;
    return set->count ? MF_OK : MF_PUSH(*set, mark);
}

void mf_note_first_writes(mf_datum *datum, const mf_region *region)
{
    static const mf_mark_policy policy = {add_once, NULL};
    mf_tracker *parts = &datum->written_parts;
    if (region && mf_span_is_empty(region->span))
        return;
    /* Parts that overlap earlier ones are not counted, so the count reaches zero late or never. */
    if (region && !mf_tracker_has_marks(parts, region))
        datum->unwritten -= mf_min(datum->unwritten, mf_region_count(region));
    /* Short of memory, all counts as written. */
    if (!region || !datum->unwritten ||
        mf_tracker_add(parts, region, MF_WRITE, 1, &policy) != MF_OK) {
        datum->unwritten = 0;
        mf_tracker_free(parts);
    }
}

mf_status mf_refuse_unwritten(const mf_operand *operand)
{
    return mf_fail(MF_INVALID_VALUE,
                   "the view of %s from element %" PRIu64 " is read before any write to it",
                   mf_datum_label(operand->datum).text, operand->region->span.first);
}
