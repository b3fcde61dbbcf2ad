/* Aliases: wrapped data whose memory overlaps. Everything here needs the context's lock.
 *
 * A context keeps its wrapped data in groups with disjoint address ranges, in a search tree. Two
 * data that overlap are always in one group; most groups have one member. */
#ifndef MF_CORE_DATA_ALIASES_H
#define MF_CORE_DATA_ALIASES_H

#include "core/data/datum.h"

/* Adds a datum that has its home. */
mf_status mf_aliases_add(mf_context *context, mf_datum *datum);

/* Accepts a datum that was never added. */
void mf_aliases_remove(mf_context *context, mf_datum *datum);

/* The next datum after `previous` (NULL: the first) whose memory overlaps the datum's, or NULL. */
mf_datum *mf_next_alias(const mf_datum *datum, const mf_datum *previous);

/* The elements of `to` that share a byte with these elements of `from`; possibly none. */
mf_span mf_alias_span(const mf_datum *to, const mf_datum *from, mf_span span);

#endif
