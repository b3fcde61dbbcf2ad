/* The head and the affinity that each thread has on a context. */
#ifndef MF_CORE_API_THREAD_STATE_H
#define MF_CORE_API_THREAD_STATE_H

#include "moonflow.h"

/* Drops every thread's head and affinity. */
void mf_thread_states_close(mf_context *context);

/* Moves the head to its parent, and gives the old one, retained. At the root a thread has none. */
mf_scope *mf_leave_head(mf_context *context);

#endif
