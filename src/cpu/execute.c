/* A task's blocks are cut into a stretch for each core. A worker begins with its own core's, so
 * that from one kernel to the next the data stays in that core's cache, and then helps with the
 * others. It claims runs that shrink towards a stretch's end, so that claims are few and all finish
 * together. CUDA C has one stretch, since a block there may wait for earlier ones. */
#include "cpu/execute.h"

#include <sched.h>

#include "cpu/block.h"
#include "cpu/machine.h"

enum {
    COPY_BLOCK_BYTES = 256 * 1024,
    MAX_STRETCHES = 64,
    MAX_CUT_TASKS = 8 /* at a time; the others have one stretch */
};

typedef struct mf_cpu_stretches {
    bool in_use;
    unsigned count;
    struct {
        _Alignas(64) atomic_uint_fast64_t claimed; /* in a cache line of its own */
    } each[MAX_STRETCHES];
} mf_cpu_stretches;

static mf_cpu_stretches tables[MAX_CUT_TASKS];

static bool copy_overlaps(const mf_cpu_work *work)
{
    uintptr_t target = (uintptr_t)work->copy.target;
    uintptr_t source = (uintptr_t)work->copy.source;
    return mf_max(target, source) - mf_min(target, source) < work->copy.bytes;
}

void mf_cpu_plan(mf_cpu_task *task)
{
    const mf_cpu_work *work = &task->work;
    task->block_count = 1;
    if (task->kind == MF_CPU_KERNEL) {
        const uint32_t *grid = work->kernel.shape.grid;
        task->block_count = (uint64_t)grid[0] * grid[1] * grid[2];
    } else if (task->kind == MF_CPU_COPY && !copy_overlaps(work)) {
        task->block_count = (work->copy.bytes + COPY_BLOCK_BYTES - 1) / COPY_BLOCK_BYTES;
    }
    atomic_store_explicit(&task->claimed, 0, memory_order_relaxed);
}

static bool is_cuda_c(const mf_cpu_task *task)
{
    return task->kind == MF_CPU_KERNEL &&
           ((const mf_cpu_function *)task->work.kernel.function->handle)->kernel;
}

void mf_cpu_begin(mf_cpu_task *task)
{
    unsigned count = (unsigned)mf_min(mf_min(task->block_count, mf_cpu_cores()), MAX_STRETCHES);
    if (count < 2 || is_cuda_c(task))
        return;
    for (size_t i = 0; i < MAX_CUT_TASKS && !task->stretches; i++)
        task->stretches = tables[i].in_use ? NULL : &tables[i];
    if (!task->stretches)
        return;
    task->stretches->in_use = true;
    task->stretches->count = count;
    for (unsigned i = 0; i < count; i++)
        atomic_store_explicit(&task->stretches->each[i].claimed, 0, memory_order_relaxed);
}

void mf_cpu_end(mf_cpu_task *task)
{
    if (task->stretches)
        task->stretches->in_use = false;
    task->stretches = NULL;
}

/* Claims blocks of one of `count` stretches. */
static bool claim(mf_cpu_task *task, unsigned stretch, unsigned count, uint64_t *first,
                  uint64_t *end)
{
    atomic_uint_fast64_t *claimed =
        task->stretches ? &task->stretches->each[stretch].claimed : &task->claimed;
    uint64_t start = task->block_count * stretch / count;
    uint64_t length = task->block_count * (stretch + 1) / count - start;
    uint64_t shares = 4 * (uint64_t)mf_cpu_cores() / count;
    uint64_t before = atomic_load_explicit(claimed, memory_order_relaxed);
    uint64_t after;
    do {
        if (before >= length)
            return false;
        after = before + mf_max((length - before) / shares, 1);
    } while (!atomic_compare_exchange_weak_explicit(claimed, &before, after, memory_order_relaxed,
                                                    memory_order_relaxed));
    *first = start + before;
    *end = start + after;
    return true;
}

static void copy_blocks(const mf_cpu_task *task, uint64_t first, uint64_t end)
{
    const mf_cpu_work *work = &task->work;
    uint64_t from = first * COPY_BLOCK_BYTES;
    uint64_t to = end == task->block_count ? work->copy.bytes : end * COPY_BLOCK_BYTES;
    memmove(work->copy.target + from, work->copy.source + from, to - from);
}

static bool run_blocks(mf_cpu_worker_state *worker_state, const mf_kernel_call *call,
                       uint64_t first, uint64_t end)
{
    const mf_cpu_function *function = call->function->handle;
    if (function->kernel)
        return mf_cpu_run_blocks(worker_state, call, first, end);
    for (uint64_t block = first; block < end; block++)
        function->generated(call->arguments, block, call->shape.grid[0]);
    return true;
}

bool mf_cpu_execute(mf_cpu_worker_state *worker_state, mf_cpu_task *task)
{
    unsigned count = task->stretches ? task->stretches->count : 1;
    unsigned own = count > 1 ? (unsigned)sched_getcpu() % count : 0;
    for (unsigned k = 0; k < count; k++) {
        for (uint64_t first, end; claim(task, (own + k) % count, count, &first, &end);) {
            if (task->kind == MF_CPU_HOST) {
                task->work.host.function(task->work.host.argument);
            } else if (task->kind == MF_CPU_COPY) {
                copy_blocks(task, first, end);
            } else if (!run_blocks(worker_state, &task->work.kernel, first, end)) {
                atomic_store_explicit(&task->claimed, task->block_count, memory_order_relaxed);
                return false;
            }
        }
    }
    return true;
}
