/* Running a task's blocks, on one thread and with no lock held. */
#ifndef MF_CPU_EXECUTE_H
#define MF_CPU_EXECUTE_H

#include "../../kernels/cpu/abi.h"
#include "cpu/task.h"

/* What an mf_function's handle points to. One of the two is set. */
typedef struct mf_cpu_function {
    void (*generated)(const void *arguments, uint64_t block, uint64_t block_count);
    const mf_cpu_kernel *kernel;
} mf_cpu_function;

typedef struct mf_cpu_failure {
    mf_status status;
    char message[1024];
} mf_cpu_failure;

/* What a worker keeps from one task to the next. It starts zeroed and is never freed. */
typedef struct mf_cpu_worker_state {
    struct mf_cpu_processor *processor;
    mf_cpu_failure failure;
} mf_cpu_worker_state;

/* Divides a task that is about to run into blocks. */
void mf_cpu_plan(mf_cpu_task *task);

/* Before a task's first worker starts, and after its last has left. These two need the scheduler's
 * lock. */
void mf_cpu_begin(mf_cpu_task *task);
void mf_cpu_end(mf_cpu_task *task);

/* Claims and runs blocks until none is left. False, with the worker's failure set, if one fails;
 * the unclaimed ones are then dropped. */
bool mf_cpu_execute(mf_cpu_worker_state *worker_state, mf_cpu_task *task);

#endif
