/* Warnings: legal calls that are almost surely mistakes.
 *
 * Each source line is warned about once. A warning goes at once to the context's handler, or to
 * stderr. While a script uses the context it is held instead, since no Lua can run inside the core:
 * the binding takes it when the call returns, and adds the script's line. */
#ifndef MF_CORE_STATE_WARNING_H
#define MF_CORE_STATE_WARNING_H

#include <pthread.h>

#include "base/alloc.h"
#include "moonflow_private.h"

typedef struct mf_warning_log {
    mf_warnings mode;
    mf_warning_handler handler;
    void *payload; /* the caller's */

    pthread_mutex_t lock;  /* guards the rest */
    atomic_size_t scripts; /* Lua states that take the held warnings */
    MF_ARRAY(mf_warning) held;
    MF_ARRAY(uint64_t) given; /* sorted hashes of the lines that have had a warning */
} mf_warning_log;

/* Warns, with the remedy in the text. `where` is "script.lua:12", or NULL for the running call.
 * Under MF_WARNINGS_ERROR it fails, so call it before anything is changed. The context's lock may
 * be held. With a NULL context the mode is "on", and lines are remembered for the process. */
__attribute__((cold, format(printf, 3, 4))) mf_status
mf_warn(mf_context *context, const char *where, const char *format, ...);

mf_status mf_warning_log_open(mf_warning_log *log, const mf_context_options *options);
void mf_warning_log_close(mf_warning_log *log);

#endif
