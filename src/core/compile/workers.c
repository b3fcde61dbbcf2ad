#include "core/compile/workers.h"

#include <sched.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/interrupt.h"
#include "base/process.h"

enum {
    MAX_WORKERS = 32,
    STACK_BYTES = 64 << 20 /* compilers recurse deeply */
};

/* glibc's hook for the destructors of thread-local objects. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __cxa_thread_atexit_impl(void (*destructor)(void *), void *object, void *in_library);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t queued = PTHREAD_COND_INITIALIZER;
static pthread_cond_t ended = PTHREAD_COND_INITIALIZER;
static mf_chain queue;
static mf_link *first_optional; /* in the queue, after all urgent work */
static size_t worker_count;
static size_t busy_count;
static atomic_uint pauses;
static atomic_uint_least64_t ended_count;
static _Thread_local const mf_work *current;
static _Thread_local bool has_exit_handler; /* of the current work */

static void enqueue(mf_work *work, bool urgent)
{
    work->state = MF_WORK_QUEUED;
    mf_chain_insert(&queue, &work->in_queue, urgent ? first_optional : NULL);
    if (!urgent && !first_optional)
        first_optional = &work->in_queue;
    pthread_cond_signal(&queued);
}

static void pause_workers(void)
{
    if (mf_forked)
        return;
    pthread_mutex_lock(&lock);
    pauses++;
    while (busy_count)
        pthread_cond_wait(&ended, &lock);
    pthread_mutex_unlock(&lock);
}

static void resume_workers(void)
{
    if (mf_forked)
        return;
    pthread_mutex_lock(&lock);
    pauses--;
    pthread_cond_broadcast(&queued);
    pthread_mutex_unlock(&lock);
}

static void pause_at_exit(void *unused)
{
    (void)unused;
    pause_workers();
}

/* NVRTC crashes if its exit handlers run during a compile. It registers them as it loads and while
 * it compiles, and the newest run first. Only the exiting thread's own destructors run before them
 * all, so the main thread is given one, whichever threads compile. */
__attribute__((constructor)) static void watch_main_thread(void)
{
    static _Thread_local bool checked;
    if (!checked && gettid() == getpid())
        (void)__cxa_thread_atexit_impl(pause_at_exit, NULL, &lock);
    checked = true;
}

/* For an exit by any other thread, each work puts a handler in front once its compiler runs. */
static bool should_stop(void)
{
    if (!has_exit_handler)
        has_exit_handler = atexit(pause_workers) == 0;
    return pauses || current->owner->references == 1;
}

/* Takes the work out of the queue, and lets go of the lock while it runs. */
static void run(mf_work *work)
{
    if (first_optional == &work->in_queue)
        first_optional = first_optional->next;
    mf_chain_remove(&queue, &work->in_queue);
    work->state = MF_WORK_RUNNING;
    pthread_mutex_unlock(&lock);
    bool done = work->owner->references > 1 && work->run(work) == MF_OK;
    pthread_mutex_lock(&lock);
    if (!done && pauses && work == current) {
        enqueue(work, true);
    } else {
        work->state = done ? MF_WORK_DONE : MF_WORK_FAILED;
        ended_count++;
        mf_release(work->owner);
    }
    pthread_cond_broadcast(&ended);
}

static void *serve(void *unused)
{
    mf_interrupt_watch(should_stop);
    pthread_mutex_lock(&lock);
    for (;;) {
        while (pauses || !queue.first)
            pthread_cond_wait(&queued, &lock);
        mf_work *work = MF_MEMBER(queue.first, mf_work, in_queue);
        current = work;
        has_exit_handler = false;
        busy_count++;
        run(work);
        busy_count--;
    }
    return unused;
}

static size_t worker_limit(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0
               ? mf_min((size_t)CPU_COUNT(&allowed), MAX_WORKERS)
               : MAX_WORKERS;
}

bool mf_work_start(mf_work *work, bool urgent, _Atomic(mf_work *) *slot)
{
    pthread_t thread;
    watch_main_thread();
    pthread_mutex_lock(&lock);
    if (worker_count <= busy_count + queue.count && worker_count < worker_limit() &&
        mf_thread_start_sized(&thread, "moonflow-build", STACK_BYTES, serve, NULL) == MF_OK) {
        if (worker_count == 0) {
            pthread_atfork(pause_workers, resume_workers, NULL);
            (void)atexit(pause_workers);
        }
        worker_count++;
    }
    bool started = worker_count && !*slot;
    if (started) {
        mf_retain(work->owner);
        enqueue(work, urgent);
        *slot = work;
    }
    pthread_mutex_unlock(&lock);
    return started;
}

void mf_work_finish(mf_work *work)
{
    pthread_mutex_lock(&lock);
    while (work->state == MF_WORK_RUNNING)
        pthread_cond_wait(&ended, &lock);
    mf_interrupt_test test = mf_interrupt_watch(NULL);
    if (work->state == MF_WORK_QUEUED)
        run(work);
    mf_interrupt_watch(test);
    pthread_mutex_unlock(&lock);
}

static bool has_ended(const mf_work *work)
{
    return work ? work->state >= MF_WORK_DONE : !busy_count && (!queue.count || pauses);
}

bool mf_work_wait(const mf_work *work, long nanoseconds)
{
    if (mf_forked)
        return true;
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += (deadline.tv_nsec + nanoseconds) / 1000000000;
    deadline.tv_nsec = (deadline.tv_nsec + nanoseconds) % 1000000000;
    pthread_mutex_lock(&lock);
    if (!has_ended(work))
        (void)pthread_cond_clockwait(&ended, &lock, CLOCK_MONOTONIC, &deadline);
    bool done = has_ended(work);
    pthread_mutex_unlock(&lock);
    return done;
}

uint64_t mf_compiles_ended(void)
{
    return ended_count;
}

void mf_sleep_until_compile_ends(uint64_t count)
{
    pthread_mutex_lock(&lock);
    while (ended_count == count)
        pthread_cond_wait(&ended, &lock);
    pthread_mutex_unlock(&lock);
}
