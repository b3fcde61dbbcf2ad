/* Which elements of a datum have been written, for as long as only some have. A task counts as
 * writing all of the view that it is given. Everything here needs the context's lock. */
#ifndef MF_CORE_UNWRITTEN_H
#define MF_CORE_UNWRITTEN_H

#include "core/data.h"

void mf_note_first_writes(mf_datum *datum, const mf_region *region);

static inline void mf_note_written(mf_datum *datum, const mf_region *region)
{
    if (datum->unwritten)
        mf_note_first_writes(datum, region);
}

/* Whether issued work has written parts of the datum, but no element of the access. */
static inline bool mf_is_unwritten(const mf_operand *operand)
{
    const mf_tracker *parts = &operand->datum->written_parts;
    return operand->region && parts->segments && !mf_span_is_empty(operand->region->span) &&
           !mf_tracker_has_marks(parts, operand->region);
}

/* The error for such an access. */
mf_status mf_refuse_unwritten(const mf_operand *operand);

#endif
