/* Reading and writing the storage that a graph holds. */
#ifndef MF_CORE_API_VALUES_H
#define MF_CORE_API_VALUES_H

#include "core/data/datum.h"

/* mf_data_get of a span, which works after the datum's views are freed. A span that nothing has
 * written reads as zeros. The default device must be open. */
mf_status mf_datum_get(mf_datum *datum, void *target, mf_span span);

/* Stores a span of a new datum on the default device, by a copy, so that no kernel runs. */
mf_status mf_datum_set(mf_datum *datum, const void *source, mf_span span);

#endif
