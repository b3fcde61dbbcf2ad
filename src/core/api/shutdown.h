/* The end of a script that has not waited for its work: its failures are printed, since no call is
 * left to raise them. The binding's part of this is in moonflow_private.h. */
#ifndef MF_CORE_API_SHUTDOWN_H
#define MF_CORE_API_SHUTDOWN_H

#include "moonflow.h"

/* Between these two calls, `exit` prints the context's failures if a script uses the context. */
void mf_exit_watch(mf_context *context);
void mf_exit_unwatch(mf_context *context);

/* The handler for `atexit`. */
void mf_print_at_exit(void);

#endif
