/* A block's threads run in order as a plain loop, on one fiber, until one of them has to wait. From
 * then on the block is interleaved: a thread that waits keeps its fiber, and the next one starts on
 * another. So a kernel with no barrier never switches, and nobody has to know that beforehand.
 *
 * Threads that are ready resume in the order in which they were woken, and before new ones start.
 * When no thread can run and some have not ended, the block is deadlocked. A failure abandons all
 * fibers and goes back to the worker. */
#include "cpu/block.h"

#include <stdio.h>
#include <time.h>

#include "base/process.h"
#include "cpu/fiber.h"

enum {
    LANES = MF_CPU_WARP_SIZE,
    THREADS = MF_CPU_MAX_THREADS,
    SHORTEST_SLEEP_NANOSECONDS = 20 * 1000
};

/* Each mask has a bit per lane. */
typedef struct warp {
    unsigned alive;
    unsigned waiting;    /* suspended, for any reason */
    unsigned gathering;  /* waiting for the lanes in their mask */
    unsigned converging; /* waiting until every other lane waits or has ended */
    unsigned masks[LANES];
    unsigned long long values[LANES];
} warp;

typedef struct mf_cpu_processor {
    mf_cpu_block block; /* first, so that a pointer to it is a pointer to this struct */
    const mf_cpu_kernel *kernel;
    mf_cpu_failure *failure; /* borrowed from the worker */
    uint64_t blocks_left;
    void *worker;    /* the worker thread's own fiber, resumed at the end */
    void *abandoned; /* takes the state of a fiber that will not resume */

    /* The rest describes an interleaved block. */
    unsigned thread_count;
    unsigned started;
    unsigned alive;
    unsigned running;
    unsigned arrived; /* threads that wait at the barrier */
    unsigned agreed;  /* of those, the ones with a true predicate */
    unsigned verdict; /* `agreed` at the latest barrier */
    unsigned ready_first;
    unsigned ready_end;
    uint16_t ready[THREADS]; /* a ring */
    warp warps[THREADS / LANES];
    void *suspended[THREADS];
    const mf_cpu_votes *results[THREADS];

    /* A group's votes lie with its last lane, which resumes after all the others have read them. */
    mf_cpu_votes votes[THREADS];
    mf_cpu_stacks stacks;
} processor;

MF_ON_FIBER static void locate(uint64_t rank, const unsigned size[3], unsigned index[3])
{
    for (int axis = 0; axis < 3; axis++) {
        /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): an empty grid or block never runs */
        index[axis] = (unsigned)(rank % size[axis]);
        rank /= size[axis];
    }
}

MF_ON_FIBER static void advance(unsigned index[3], const unsigned size[3])
{
    for (int axis = 0; axis < 3 && ++index[axis] == size[axis]; axis++)
        index[axis] = 0;
}

MF_ON_FIBER static void abandon(processor *self, mf_status status, unsigned rank, const char *cause)
{
    const unsigned *block = self->block.index;
    unsigned thread[3];
    locate(rank, self->block.size, thread);
    self->failure->status = status;
    snprintf(self->failure->message, sizeof self->failure->message,
             "kernel %s, block (%u, %u, %u), thread (%u, %u, %u): %s", self->kernel->name, block[0],
             block[1], block[2], thread[0], thread[1], thread[2], cause);
    mf_cpu_fiber_switch(&self->abandoned, self->worker);
}

MF_ON_FIBER static void fail(mf_cpu_block *block, unsigned rank, const char *cause)
{
    abandon((processor *)block, MF_DEVICE_ERROR, rank, cause);
}

/* The lanes of the warp that starts at `base` whose ranks are under `end`. */
MF_ON_FIBER static unsigned lanes_below(unsigned base, unsigned end)
{
    if (end <= base)
        return 0;
    return end - base >= LANES ? ~0U : (1U << (end - base)) - 1;
}

/* Starts interleaving the block. Thread `rank` is the first to wait, so all before it have
 * ended. */
MF_ON_FIBER static void interleave(processor *self, unsigned rank)
{
    self->block.interleaved = true;
    locate(rank, self->block.size, self->block.first_thread);
    self->running = rank;
    self->started = rank + 1;
    self->alive = self->thread_count - rank;
    self->arrived = 0;
    self->agreed = 0;
    self->ready_first = self->ready_end;
    for (unsigned base = 0; base < self->thread_count; base += LANES) {
        warp *group = &self->warps[base / LANES];
        group->alive = lanes_below(base, self->thread_count) & ~lanes_below(base, rank);
        group->waiting = 0;
        group->gathering = 0;
        group->converging = 0;
    }
}

MF_ON_FIBER static void make_ready(processor *self, unsigned rank)
{
    self->ready[self->ready_end++ % THREADS] = (uint16_t)rank;
}

MF_ON_FIBER static void release_lanes(processor *self, unsigned base, unsigned lanes)
{
    warp *group = &self->warps[base / LANES];
    mf_cpu_votes *votes = &self->votes[base + LANES - 1 - (unsigned)__builtin_clz(lanes)];
    votes->lanes = lanes;
    for (unsigned lane = 0; lane < LANES; lane++) {
        votes->values[lane] = 0;
        if (!(lanes >> lane & 1))
            continue;
        votes->values[lane] = group->values[lane];
        self->results[base + lane] = votes;
        make_ready(self, base + lane);
    }
    group->waiting &= ~lanes;
    group->gathering &= ~lanes;
    group->converging &= ~lanes;
}

MF_ON_FIBER static void check_gathering(processor *self, unsigned base, unsigned mask)
{
    const warp *group = &self->warps[base / LANES];
    unsigned lanes = mask & group->alive;
    if (lanes & ~group->gathering)
        return;
    for (unsigned rest = lanes; rest; rest &= rest - 1) {
        if ((group->masks[__builtin_ctz(rest)] & group->alive) != lanes)
            return;
    }
    release_lanes(self, base, lanes);
}

MF_ON_FIBER static void check_converging(processor *self, unsigned base)
{
    const warp *group = &self->warps[base / LANES];
    if (group->converging && group->waiting == group->alive)
        release_lanes(self, base, group->converging);
}

MF_ON_FIBER static void check_barrier(processor *self)
{
    if (self->arrived != self->alive)
        return;
    self->verdict = self->agreed;
    self->arrived = 0;
    self->agreed = 0;
    for (unsigned base = 0; base < self->thread_count; base += LANES) {
        warp *group = &self->warps[base / LANES];
        for (; group->waiting; group->waiting &= group->waiting - 1)
            make_ready(self, base + (unsigned)__builtin_ctz(group->waiting));
    }
}

MF_ON_FIBER static void end_thread(processor *self)
{
    unsigned base = self->running / LANES * LANES;
    warp *group = &self->warps[base / LANES];
    group->alive &= ~(1U << (self->running % LANES));
    self->alive--;
    for (unsigned rest = group->gathering; rest; rest &= (rest - 1) & group->gathering)
        check_gathering(self, base, group->masks[__builtin_ctz(rest)]);
    check_converging(self, base);
    check_barrier(self);
}

MF_ON_FIBER static void resume_next(processor *self, void **from)
{
    if (self->ready_first == self->ready_end) {
        unsigned base = 0;
        while (!self->warps[base / LANES].gathering)
            base += LANES;
        abandon(self, MF_DEVICE_ERROR,
                base + (unsigned)__builtin_ctz(self->warps[base / LANES].gathering),
                "deadlock: a warp operation waits for lanes of its mask that wait elsewhere");
    }
    self->running = self->ready[self->ready_first++ % THREADS];
    if (from != &self->suspended[self->running])
        mf_cpu_fiber_switch(from, self->suspended[self->running]);
}

MF_ON_FIBER static bool should_start_thread(const processor *self)
{
    return self->ready_first == self->ready_end && self->started < self->thread_count;
}

MF_ON_FIBER static void select_next_thread(processor *self)
{
    self->running = self->started++;
    advance(self->block.first_thread, self->block.size);
}

MF_ON_FIBER static void select_next_block(processor *self)
{
    if (--self->blocks_left == 0)
        return;
    advance(self->block.index, self->block.grid_size);
    self->block.interleaved = false;
    for (int axis = 0; axis < 3; axis++)
        self->block.first_thread[axis] = 0;
}

/* Every fiber runs this. Whichever ends a block's last thread goes on with the next block. */
MF_ON_FIBER static void run_fiber(void *argument, char *stack)
{
    processor *self = argument;
    while (self->blocks_left) {
        self->kernel->run(&self->block);
        if (self->block.interleaved)
            end_thread(self);
        if (!self->block.interleaved || self->alive == 0) {
            select_next_block(self);
        } else if (should_start_thread(self)) {
            select_next_thread(self);
        } else {
            mf_cpu_stack_give(&self->stacks, stack);
            resume_next(self, &self->abandoned);
        }
    }
    mf_cpu_stack_give(&self->stacks, stack);
    mf_cpu_fiber_switch(&self->abandoned, self->worker);
}

MF_ON_FIBER static void start_next(processor *self, void **from)
{
    char *stack = mf_cpu_stack_take(&self->stacks);
    select_next_thread(self);
    if (!stack)
        abandon(self, MF_OUT_OF_MEMORY, self->running, "the host cannot allocate its stack");
    mf_cpu_fiber_start(from, stack, run_fiber, self);
}

MF_ON_FIBER static void suspend(processor *self, unsigned rank)
{
    check_converging(self, rank / LANES * LANES);
    if (should_start_thread(self))
        start_next(self, &self->suspended[rank]);
    else
        resume_next(self, &self->suspended[rank]);
}

MF_ON_FIBER static processor *interleaved(mf_cpu_block *block, unsigned rank)
{
    if (!block->interleaved)
        interleave((processor *)block, rank);
    return (processor *)block;
}

MF_ON_FIBER static unsigned barrier(mf_cpu_block *block, unsigned rank, int predicate)
{
    processor *self = interleaved(block, rank);
    self->warps[rank / LANES].waiting |= 1U << (rank % LANES);
    self->arrived++;
    self->agreed += predicate != 0;
    check_barrier(self);
    suspend(self, rank);
    return self->verdict;
}

MF_ON_FIBER static const mf_cpu_votes *gather(mf_cpu_block *block, unsigned rank, unsigned mask,
                                              unsigned long long value)
{
    processor *self = interleaved(block, rank);
    warp *group = &self->warps[rank / LANES];
    unsigned lane = rank % LANES;
    group->values[lane] = value;
    group->waiting |= 1U << lane;
    if (mask) {
        group->masks[lane] = mask | 1U << lane;
        group->gathering |= 1U << lane;
        check_gathering(self, rank - lane, group->masks[lane]);
    } else {
        group->converging |= 1U << lane;
    }
    suspend(self, rank);
    return self->results[rank];
}

/* Suspends the thread for that long. The block's other threads run first, up to their own sleep, so
 * that the sleeps overlap instead of adding up. */
MF_ON_FIBER static unsigned long long sleep_thread(mf_cpu_block *block, unsigned rank,
                                                   unsigned nanoseconds)
{
    processor *self = interleaved(block, rank);
    uint64_t now = mf_nanoseconds();
    uint64_t end = now + nanoseconds;
    make_ready(self, rank);
    if (self->started < self->thread_count)
        start_next(self, &self->suspended[rank]);
    else
        resume_next(self, &self->suspended[rank]);
    while (nanoseconds && (now = mf_nanoseconds()) < end) {
        struct timespec rest = {(time_t)((end - now) / 1000000000),
                                (long)((end - now) % 1000000000)};
        if (end - now >= SHORTEST_SLEEP_NANOSECONDS)
            nanosleep(&rest, NULL);
    }
    return now;
}

static void describe_launch(processor *self, const mf_kernel_call *call, uint64_t first)
{
    const mf_cpu_function *function = call->function->handle;
    const mf_launch_shape *shape = &call->shape;
    self->kernel = function->kernel;
    self->thread_count = shape->block[0] * shape->block[1] * shape->block[2];
    self->block = (mf_cpu_block){.arguments = call->arguments,
                                 .barrier = barrier,
                                 .gather = gather,
                                 .pause = sleep_thread,
                                 .fail = fail};
    memcpy(self->block.grid_size, shape->grid, sizeof shape->grid);
    memcpy(self->block.size, shape->block, sizeof shape->block);
    locate(first, self->block.grid_size, self->block.index);
}

bool mf_cpu_run_blocks(mf_cpu_worker_state *worker_state, const mf_kernel_call *call,
                       uint64_t first, uint64_t end)
{
    if (!worker_state->processor)
        worker_state->processor = mf_allocate(1, sizeof(processor));
    processor *self = worker_state->processor;
    char *stack = self ? mf_cpu_stack_take(&self->stacks) : NULL;
    if (!stack) {
        worker_state->failure =
            (mf_cpu_failure){MF_OUT_OF_MEMORY, "the host cannot allocate a kernel's stack"};
        return false;
    }
    describe_launch(self, call, first);
    self->failure = &worker_state->failure;
    self->blocks_left = end - first;
    mf_cpu_fiber_start(&self->worker, stack, run_fiber, self);
    if (self->blocks_left)
        mf_cpu_stacks_reclaim(&self->stacks);
    return self->blocks_left == 0;
}
