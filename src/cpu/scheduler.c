/* Two pools of threads run the tasks that are ready. One has a fixed size and runs kernels and
 * copies. The other calls host functions, which may block, so it grows to keep one thread free.
 *
 * Several workers can share a task, which has a seat for each. One task of a pool is open at a
 * time, and its seats are taken and left without the lock. Whoever takes the last opens the next
 * task, and whoever leaves the last finishes this one. No task runs, and no thread is woken, under
 * the lock. */
#include "cpu/scheduler.h"

#include <errno.h>
#include <sched.h>
#include <semaphore.h>
#include <time.h>

#include "base/interrupt.h"
#include "base/powers.h"
#include "base/process.h"
#include "cpu/execute.h"
#include "cpu/hostile.h"
#include "cpu/machine.h"

enum {
    QUEUE_LIMIT = 4096,
    MIN_COMPUTE_THREADS = 4, /* so that streams overlap on the smallest machine too */
    MAX_HOST_THREADS = 256,
    WAKES_AT_ONCE = 4, /* per unlock; the woken workers wake more */
    LOCK_SPINS = 200,
    YIELD_NANOSECONDS = 2 * 1000,
    SPIN_NANOSECONDS = 30 * 1000,
    LONGEST_SPIN_NANOSECONDS = 2 * 1000 * 1000,
    PATIENCE_NANOSECONDS = 50 * 1000 * 1000
};

typedef struct worker {
    sem_t called;
    struct worker *next;
    uint64_t woken_at;
} worker;

typedef struct worker_pool {
    const char *name;
    mf_cpu_queue ready;   /* the tasks that wait to be opened */
    worker *idle;         /* the workers that sleep, the latest first */
    atomic_uint sleepers; /* their number */
    atomic_uint size;     /* threads, those being started included */
    atomic_bool started;
    atomic_size_t demand; /* the seats of all tasks that are ready or running */

    /* Seats are numbered from the pool's start. `open` changes only while none is free. */
    _Alignas(64) atomic_uint_fast64_t taken;
    atomic_uint_fast64_t offered;
    _Atomic(mf_cpu_task *) open;
} worker_pool;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static worker_pool computing = {.name = "moonflow-cpu"};
static worker_pool hosting = {.name = "moonflow-host"};
static size_t queued;   /* the weight of unfinished stream tasks */
static size_t overflow; /* what may be queued beyond the limit, while a host function blocks */
static size_t crowded;  /* threads that wait for room */
static uint64_t tasks_run;
static bool must_broadcast;
static bool driving; /* a thread is running a held task */
static mf_cpu_failure failures[MF_DEVICES_PER_BACKEND];

static void relax(void)
{
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}

/* Pauses for a moment, or gives false once sleeping is the better choice. It soon yields, since the
 * thread that it waits for may have been woken on this very core. */
static bool spin(uint64_t since, uint64_t limit)
{
    uint64_t spent = mf_nanoseconds() - since;
    if (spent < YIELD_NANOSECONDS)
        relax();
    else
        sched_yield();
    return spent < limit;
}

void mf_cpu_lock(void)
{
    for (int i = 0; i < LOCK_SPINS; i++) {
        if (pthread_mutex_trylock(&lock) == 0)
            return;
        relax();
    }
    pthread_mutex_lock(&lock);
}

static bool has_free_seat(const worker_pool *pool)
{
    return pool->taken < pool->offered;
}

static bool can_open(const worker_pool *pool)
{
    return pool->ready.first && !has_free_seat(pool);
}

static bool lacks_workers(const worker_pool *pool)
{
    return pool->idle && pool->size - pool->sleepers < pool->demand && has_free_seat(pool);
}

/* Opens a task if it can, and chooses the workers to wake. */
static size_t dispatch(worker_pool *pool, worker **out)
{
    if (can_open(pool)) {
        mf_cpu_task *task = mf_cpu_queue_pop(&pool->ready);
        mf_cpu_begin(task);
        atomic_store_explicit(&pool->open, task, memory_order_relaxed);
        atomic_store_explicit(&pool->offered, pool->offered + task->seats, memory_order_release);
    }
    size_t count = 0;
    while (count < WAKES_AT_ONCE && lacks_workers(pool)) {
        out[count++] = pool->idle;
        pool->idle = pool->idle->next;
        pool->sleepers--;
    }
    return count;
}

void mf_cpu_unlock(void)
{
    worker *chosen[2 * WAKES_AT_ONCE];
    size_t count = dispatch(&computing, chosen);
    count += dispatch(&hosting, chosen + count);
    bool broadcast = must_broadcast;
    must_broadcast = false;
    pthread_mutex_unlock(&lock);
    for (size_t i = 0; i < count; i++)
        sem_post(&chosen[i]->called);
    if (broadcast)
        pthread_cond_broadcast(&changed);
}

/* Sleeps until something changes, and may return early. Returns false after
 * PATIENCE_NANOSECONDS. */
static bool await_change(void)
{
    if (must_broadcast || can_open(&computing) || lacks_workers(&computing) || can_open(&hosting) ||
        lacks_workers(&hosting)) {
        mf_cpu_unlock();
        mf_cpu_lock();
        return true;
    }
    uint64_t end = mf_nanoseconds() + PATIENCE_NANOSECONDS;
    struct timespec deadline = {(time_t)(end / 1000000000), (long)(end % 1000000000)};
    return pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, &deadline) != ETIMEDOUT;
}

static void give_seats(worker_pool *pool, mf_cpu_task *task, unsigned count)
{
    task->seats = count;
    atomic_store_explicit(&task->departures, 0, memory_order_relaxed);
    pool->demand += count;
}

static void offer(mf_cpu_task *task)
{
    worker_pool *pool = task->kind == MF_CPU_HOST ? &hosting : &computing;
    give_seats(pool, task, (unsigned)mf_clamp(task->block_count, 1, mf_cpu_cores()));
    mf_cpu_queue_push(&pool->ready, task);
}

static void note_progress(mf_cpu_progress progress)
{
    for (mf_cpu_task *task; (task = mf_cpu_queue_pop(&progress.runnable));) {
        mf_cpu_plan(task);
        if (mf_cpu_hostile())
            mf_cpu_hold(task);
        else
            offer(task);
    }
    queued -= progress.weight;
    if (queued <= QUEUE_LIMIT / 2)
        overflow = 0;
    must_broadcast |= progress.watched || mf_cpu_hostile();
    must_broadcast |= crowded && progress.weight && queued <= QUEUE_LIMIT / 2;
}

/* Unlocking opens the next task and wakes the workers that it needs. */
static void pass_on(void)
{
    mf_cpu_lock();
    mf_cpu_unlock();
}

/* NULL if no seat is free. */
static mf_cpu_task *take_seat(worker_pool *pool)
{
    for (uint64_t seat = pool->taken, end; seat < (end = pool->offered);) {
        mf_cpu_task *task = pool->open;
        if (!atomic_compare_exchange_weak(&pool->taken, &seat, seat + 1))
            continue;
        if (seat + 1 == end)
            pass_on();
        return task;
    }
    return NULL;
}

/* Does a share of the task, and leaves its seat. Once a worker has left, no block remains. */
static void take_part(worker_pool *pool, mf_cpu_task *task, mf_cpu_worker_state *worker_state)
{
    unsigned seats = task->seats;
    if (task->departures == 0 && !mf_cpu_execute(worker_state, task)) {
        mf_cpu_lock();
        task->failed = true;
        if (failures[task->device->ordinal].status == MF_OK)
            failures[task->device->ordinal] = worker_state->failure;
        mf_cpu_unlock();
    }
    if (++task->departures < seats)
        return;
    mf_cpu_lock();
    mf_cpu_end(task);
    tasks_run++;
    note_progress(mf_cpu_task_finish(task));
    pool->demand -= seats;
    mf_cpu_unlock();
}

/* Waits for a free seat. A thread wakes slowly, and often on a core that is taken. So one that
 * computes spins first, for as long as it has been awake, within limits. */
static void rest(worker_pool *pool, worker *self)
{
    bool computes = pool == &computing;
    bool has_core = computes ? pool->size - pool->sleepers <= mf_cpu_cores()
                             : computing.demand < mf_cpu_cores();
    uint64_t since = mf_nanoseconds();
    uint64_t awake = computes ? since - self->woken_at : 0;
    uint64_t limit = mf_clamp(awake, SPIN_NANOSECONDS, LONGEST_SPIN_NANOSECONDS);
    while (has_core && spin(since, limit))
        if (has_free_seat(pool))
            return;
    mf_cpu_lock();
    bool sleeps = !has_free_seat(pool) && !pool->ready.first;
    if (sleeps) {
        self->next = pool->idle;
        pool->idle = self;
        pool->sleepers++;
    }
    mf_cpu_unlock();
    if (!sleeps)
        return;
    while (sem_wait(&self->called) != 0)
        continue;
    self->woken_at = mf_nanoseconds();
    pass_on();
}

static mf_status add_worker(worker_pool *pool);

/* A host function may block, so a thread is kept free. If none starts, the functions take turns. */
static void call_host(mf_cpu_task *task, mf_cpu_worker_state *worker_state)
{
    static atomic_uint calling;
    calling++;
    while (hosting.size <= calling && hosting.size < MAX_HOST_THREADS &&
           add_worker(&hosting) == MF_OK)
        continue;
    take_part(&hosting, task, worker_state);
    calling--;
}

static void *work(void *argument)
{
    worker_pool *pool = argument;
    worker self = {.woken_at = mf_nanoseconds()};
    mf_cpu_worker_state worker_state = {0};
    sem_init(&self.called, 0, 0);
    mf_cpu_reset_arithmetic();
    for (;;) {
        mf_cpu_task *task = take_seat(pool);
        if (!task)
            rest(pool, &self);
        else if (pool == &hosting)
            call_host(task, &worker_state);
        else
            take_part(pool, task, &worker_state);
    }
    return NULL;
}

static mf_status add_worker(worker_pool *pool)
{
    pthread_t thread;
    pool->size++;
    mf_status status = mf_thread_start(&thread, pool->name, work, pool);
    if (status == MF_OK)
        pthread_detach(thread);
    else
        pool->size--;
    return status;
}

mf_status mf_cpu_prepare(mf_cpu_task_kind kind)
{
    static pthread_mutex_t adding = PTHREAD_MUTEX_INITIALIZER;
    worker_pool *pool = kind == MF_CPU_HOST ? &hosting : &computing;
    if (pool->started)
        return MF_OK;
    uint64_t wanted = pool == &hosting ? 2 : mf_max(mf_cpu_cores(), MIN_COMPUTE_THREADS);
    mf_status status = MF_OK;
    pthread_mutex_lock(&adding);
    while (status == MF_OK && pool->size < wanted)
        status = add_worker(pool);
    pool->started = status == MF_OK;
    pthread_mutex_unlock(&adding);
    return status;
}

/* Runs one task that the hostile order holds, on this thread unless it is a host function. A host
 * function gets some time to finish before anything else runs, so the order repeats unless it
 * blocks. */
static bool drive(void)
{
    static mf_cpu_worker_state worker_state;
    mf_cpu_task *task = driving ? NULL : mf_cpu_release_held();
    if (!task)
        return false;
    driving = true;
    if (task->kind == MF_CPU_HOST) {
        uint64_t before = tasks_run;
        offer(task);
        while (tasks_run == before && await_change())
            continue;
    } else {
        give_seats(&computing, task, 1);
        mf_cpu_unlock();
        take_part(&computing, task, &worker_state);
        mf_cpu_lock();
    }
    driving = false;
    must_broadcast = true;
    return true;
}

void mf_cpu_set_seed(uint64_t seed)
{
    mf_cpu_lock();
    for (mf_cpu_task *task; (task = mf_cpu_release_held());)
        offer(task);
    mf_cpu_seed_order(seed);
    mf_cpu_unlock();
}

void mf_cpu_submit(mf_cpu_task *task, mf_cpu_task **chain, mf_cpu_task *other)
{
    mf_cpu_task *previous = *chain;
    bool follows = !mf_cpu_task_done(previous);
    if (follows)
        mf_cpu_task_follow(task, previous);
    if (!mf_cpu_task_done(other))
        mf_cpu_task_follow(task, other);
    if (mf_cpu_hostile())
        mf_cpu_rank(task, follows ? previous : NULL);
    task->references += 2; /* the chain's, and its own until it finishes */
    *chain = task;
    mf_cpu_task_release(previous);
    queued += task->weight;
    if (task->awaited == 0)
        note_progress(mf_cpu_task_start(task));
}

mf_status mf_cpu_take_failure(const mf_device *device)
{
    mf_cpu_failure *failure = &failures[device->ordinal];
    mf_status status = failure->status;
    failure->status = MF_OK;
    return status == MF_OK ? MF_OK : mf_fail(status, "%s", failure->message);
}

/* A host function may be waiting for the very thread that submits. So when nothing else runs and
 * nothing finishes, the queue is allowed to grow. */
void mf_cpu_make_room(void)
{
    if (queued < QUEUE_LIMIT + overflow)
        return;
    crowded++;
    while (queued > QUEUE_LIMIT / 2 + overflow) {
        uint64_t before = tasks_run;
        if (!drive() && !await_change() && tasks_run == before && computing.demand == 0)
            overflow += QUEUE_LIMIT;
    }
    crowded--;
}

/* Under the hostile order a query runs one held task, half of the time. The core polls often, so
 * running all would undo the order; but a loop of queries must still end. */
bool mf_cpu_query(mf_cpu_task *task)
{
    if (mf_cpu_task_done(task))
        return true;
    if (!mf_cpu_hostile() || !mf_cpu_toss())
        return false;
    mf_cpu_task_retain(task);
    drive();
    bool done = mf_cpu_task_done(task);
    mf_cpu_task_release(task);
    return done;
}

bool mf_cpu_wait(mf_cpu_task *task)
{
    if (mf_cpu_task_done(task))
        return true;
    mf_cpu_task_retain(task);
    if (mf_cpu_hostile()) {
        mf_cpu_change_tactics();
    } else if (computing.demand < mf_cpu_cores()) {
        mf_cpu_unlock();
        for (uint64_t since = mf_nanoseconds();
             !mf_cpu_task_done(task) && spin(since, SPIN_NANOSECONDS);)
            continue;
        mf_cpu_lock();
    }
    task->watched = true;
    while (!mf_cpu_task_done(task) && !mf_interrupted()) {
        if (!drive())
            await_change();
    }
    bool done = mf_cpu_task_done(task);
    mf_cpu_task_release(task);
    return done;
}
