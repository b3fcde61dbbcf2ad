/* The process's worker threads, which all CPU devices share. */
#ifndef MF_CPU_SCHEDULER_H
#define MF_CPU_SCHEDULER_H

#include "cpu/task.h"

/* Guards all tasks, streams and events. Unlocking wakes the workers that are now needed. */
void mf_cpu_lock(void);
void mf_cpu_unlock(void);

/* Starts the threads for a kind of task, so that running one cannot fail for want of them. */
mf_status mf_cpu_prepare(mf_cpu_task_kind kind);

/* Holds work back and runs it in an order that the seed decides; 0 ends that. */
void mf_cpu_set_seed(uint64_t seed);

/* The rest need the lock, and all but the first two may let go of it for a while. */

/* Takes over a task with two edges, puts it after *chain and `other`, and makes it the end of the
 * chain. Either may be NULL. */
void mf_cpu_submit(mf_cpu_task *task, mf_cpu_task **chain, mf_cpu_task *other);

/* The failure of a kernel on the device, if there is one that nobody has been told of. */
mf_status mf_cpu_take_failure(const mf_device *device);

/* Blocks while too much is queued. */
void mf_cpu_make_room(void);

/* Both tell whether the task is done, and accept NULL, which is. A wait may be interrupted. */
bool mf_cpu_query(mf_cpu_task *task);
bool mf_cpu_wait(mf_cpu_task *task);

#endif
