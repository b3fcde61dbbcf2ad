/* Fibers: stacks, and a switch between them that saves only what a call must preserve. */
#ifndef MF_CPU_FIBER_H
#define MF_CPU_FIBER_H

#include <stdbool.h>
#include <stddef.h>

#include "../../kernels/cpu/abi.h"

/* For functions that run on a fiber. It turns sanitizers off: they track a thread's stack frames,
 * and switching or abandoning a stack confuses them. A fiber touches only what its own thread
 * owns. */
#if __has_attribute(disable_sanitizer_instrumentation)
#define MF_ON_FIBER __attribute__((disable_sanitizer_instrumentation, no_sanitize("address")))
#else
#define MF_ON_FIBER __attribute__((no_sanitize("address", "thread")))
#endif

/* Stacks are mapped as they are needed, and kept. Starts zeroed. */
typedef struct mf_cpu_stacks {
    char *all[MF_CPU_MAX_THREADS]; /* their tops */
    char *unused[MF_CPU_MAX_THREADS];
    unsigned count;
    unsigned unused_count;
} mf_cpu_stacks;

/* The top of a stack, or NULL if there is no memory for one. */
char *mf_cpu_stack_take(mf_cpu_stacks *stacks);
void mf_cpu_stack_give(mf_cpu_stacks *stacks, char *top);

/* Takes back the stacks of abandoned fibers. */
void mf_cpu_stacks_reclaim(mf_cpu_stacks *stacks);

/* Both suspend the caller into *from. The first resumes `to`; the second calls `entry`, which must
 * not return, on a new stack. */
void mf_cpu_fiber_switch(void **from, void *to);
void mf_cpu_fiber_start(void **from, char *top, void (*entry)(void *argument, char *top),
                        void *argument);

#endif
