/* Workers claim a task's blocks in runs that shrink towards the end, so that claims are few, memory
 * is walked in long stretches, and all finish together. Blocks are claimed in rising order, which
 * kernels that wait for earlier blocks rely on. */
#include "cpu/execute.h"

#include "cpu/block.h"
#include "cpu/machine.h"

enum {
    COPY_BLOCK_BYTES = 256 * 1024
};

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
    atomic_store_explicit(&task->next_block, 0, memory_order_relaxed);
}

static bool claim(mf_cpu_task *task, uint64_t *first, uint64_t *end)
{
    uint64_t shares = 4 * (uint64_t)mf_cpu_cores();
    *first = atomic_load_explicit(&task->next_block, memory_order_relaxed);
    do {
        if (*first >= task->block_count)
            return false;
        *end = *first + mf_max((task->block_count - *first) / shares, 1);
    } while (!atomic_compare_exchange_weak_explicit(&task->next_block, first, *end,
                                                    memory_order_relaxed, memory_order_relaxed));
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
    for (uint64_t first, end; claim(task, &first, &end);) {
        if (task->kind == MF_CPU_HOST) {
            task->work.host.function(task->work.host.argument);
        } else if (task->kind == MF_CPU_COPY) {
            copy_blocks(task, first, end);
        } else if (!run_blocks(worker_state, &task->work.kernel, first, end)) {
            atomic_store_explicit(&task->next_block, task->block_count, memory_order_relaxed);
            return false;
        }
    }
    return true;
}
