/* Forks, threads and time. */
#include "base/process.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <time.h>

#include "base/testing.h"

bool mf_forked;

static void note_fork(void)
{
    mf_forked = true;
}

static void register_handler(void)
{
    pthread_atfork(NULL, NULL, note_fork);
}

void mf_watch_forks(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_handler);
}

mf_status mf_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    return mf_thread_start_sized(thread, name, 0, run, argument);
}

mf_status mf_thread_start_sized(pthread_t *thread, const char *name, size_t stack_bytes,
                                void *(*run)(void *), void *argument)
{
    static const int synchronous[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
    sigset_t blocked;
    sigset_t saved;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof synchronous / sizeof *synchronous; i++)
        sigdelset(&blocked, synchronous[i]);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (stack_bytes)
        pthread_attr_setstacksize(&attributes, stack_bytes);
    pthread_sigmask(SIG_SETMASK, &blocked, &saved);
    int error = mf_fault_due() ? EAGAIN : pthread_create(thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    pthread_attr_destroy(&attributes);
    if (error)
        return mf_fail(MF_OUT_OF_MEMORY, "cannot start a thread: %s", strerror(error));
    pthread_setname_np(*thread, name);
    return MF_OK;
}

uint64_t mf_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}
