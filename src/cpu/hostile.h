/* The hostile order ($MOONFLOW_CPU_SEED): tasks run in a seeded order that their edges allow, so
 * that a missing edge gives a wrong result. Everything here needs the scheduler's lock. */
#ifndef MF_CPU_HOSTILE_H
#define MF_CPU_HOSTILE_H

#include "cpu/task.h"

/* Seed 0 turns the hostile order off. No task may be held at the time. */
void mf_cpu_seed_order(uint64_t seed);
bool mf_cpu_hostile(void);

/* Notes a stream task's place in program order. `previous` is the unfinished one before it. */
void mf_cpu_rank(mf_cpu_task *task, const mf_cpu_task *previous);

void mf_cpu_hold(mf_cpu_task *task);

/* The held task to run next, or NULL. */
mf_cpu_task *mf_cpu_release_held(void);

void mf_cpu_change_tactics(void);
bool mf_cpu_toss(void);

#ifdef MF_TESTING
/* Does what $MOONFLOW_CPU_SEED does, from now on; 0 switches the hostile order off. */
MF_API void mf_testing_cpu_seed(unsigned long seed);
#endif

#endif
