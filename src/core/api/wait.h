/* Waiting for all of a context's work. */
#ifndef MF_CORE_API_WAIT_H
#define MF_CORE_API_WAIT_H

#include "moonflow.h"

/* Fails if this thread may not wait now. */
mf_status mf_check_may_wait(mf_context *context, const char *what);

/* Waits for all work and writes back. Needs the lock, and lets go of it meanwhile. */
mf_status mf_wait_for_all(mf_context *context);

#endif
