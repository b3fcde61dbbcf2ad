/* Running the thread blocks of a CUDA C kernel. */
#ifndef MF_CPU_BLOCK_H
#define MF_CPU_BLOCK_H

#include "cpu/execute.h"

/* Runs the blocks whose linear indices lie in [first, end). False, with the worker's failure
 * set, if one fails. */
bool mf_cpu_run_blocks(mf_cpu_worker_state *worker_state, const mf_kernel_call *call,
                       uint64_t first, uint64_t end);

#endif
