/* Lending a datum's memory to code that may outlive the context.
 *
 * The memory leaves the context's pool for a counted owner, and from then on the datum wraps it. So
 * it is never moved or reused, and it is freed by whoever lets go of the owner last. */
#ifndef MF_CORE_DATA_LENDING_H
#define MF_CORE_DATA_LENDING_H

#include "core/data/datum.h"

/* Makes the instance its datum's home, if there is none yet, and has the datum's `owner` keep the
 * home's memory. Needs the context's lock. */
mf_status mf_lend_instance(mf_context *context, mf_instance *instance);

#endif
