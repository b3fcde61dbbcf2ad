/* The flush thread: a thread that hands held-back work to the device when the script has gone
 * quiet. It starts when work is first held back, and sleeps for good while there is none. */
#ifndef MF_CORE_SCHEDULE_FLUSH_THREAD_H
#define MF_CORE_SCHEDULE_FLUSH_THREAD_H

#include "moonflow.h"

/* Both need the lock. Stopping suspends it. */
mf_status mf_flush_thread_wake(mf_context *context);
void mf_flush_thread_stop(mf_context *context);

#endif
