/* Which elements of a datum have been written, for as long as only some have. A task counts as
 * writing all of the view that it is given. Everything here needs the context's lock. */
#ifndef MF_CORE_DATA_UNWRITTEN_H
#define MF_CORE_DATA_UNWRITTEN_H

#include <inttypes.h>

#include "core/data/datum.h"

/* The slow halves of the two functions below. */
void mf_note_written_part(mf_datum *datum, const mf_region *region);
bool mf_is_unwritten_part(mf_datum *datum, const mf_region *region);

static inline void mf_note_written(mf_datum *datum, const mf_region *region)
{
    if (datum->unwritten)
        mf_note_written_part(datum, region);
}

/* Whether issued work has written parts of the datum, but no element of the access. */
static inline bool mf_is_unwritten(const mf_operand *operand)
{
    return operand->region && operand->datum->written_parts.segments &&
           mf_is_unwritten_part(operand->datum, operand->region);
}

/* The error for such an access. */
static inline mf_status mf_refuse_unwritten(const mf_operand *operand)
{
    return mf_fail(MF_INVALID_VALUE,
                   "the view of %s from element %" PRIu64 " is read before any write to it",
                   mf_datum_label(operand->datum).text, operand->region->span.first);
}

#endif
