/* What a library needs from the process that loads it: fork detection, threads and a clock. */
#ifndef MF_BASE_PROCESS_H
#define MF_BASE_PROCESS_H

#include <pthread.h>

#include "base/error.h"

/* True in a child forked after the runtime first opened a device. Its threads, locks and driver
 * state did not survive, so there calls fail and releases free nothing. */
extern bool mf_forked;

/* Called before the first device is opened. */
void mf_watch_forks(void);

static inline mf_status mf_check_process(void)
{
    if (mf_forked)
        return mf_fail(MF_INVALID_STATE,
                       "the process was forked after it had used Moonflow; fork first, or exec");
    return MF_OK;
}

/* Starts a thread that blocks asynchronous signals, so that they go to the host's threads. */
mf_status mf_thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                          void *argument);

/* The same with a stack of this size, or of the default size for 0. */
mf_status mf_thread_start_sized(pthread_t *thread, const char *name, size_t stack_bytes,
                                void *(*run)(void *), void *argument);

/* Monotonic time. */
uint64_t mf_nanoseconds(void);

#endif
