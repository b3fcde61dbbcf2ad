/* Sleepers: threads that wait in the operating system for a mark, a compile, a time or a knock, and
 * then call a function under the context's lock. Neither a device nor a compiler has a descriptor,
 * so this is how their progress reaches one.
 *
 * A thread sleeps on one thing at a time, and is used again. So there are about as many as there
 * are busy lanes. Everything here needs the context's lock. */
#ifndef MF_CORE_SCHEDULE_SLEEPERS_H
#define MF_CORE_SCHEDULE_SLEEPERS_H

#include <semaphore.h>

#include "core/streams/lane.h"

typedef struct mf_sleepers {
    mf_context *context;
    void (*on_wake)(mf_context *context); /* also when the device is lost; never after the close */
    mf_chain all;
    sem_t knocks;
} mf_sleepers;

void mf_sleepers_open(mf_sleepers *sleepers, mf_context *context, void (*on_wake)(mf_context *));

/* Each of these four brings about a call of `on_wake` no later than it says, and perhaps earlier.
 * Whoever still waits must then ask again. */

/* When the mark is reached or its device fails; but not if it is *reached already. */
mf_status mf_wake_at_mark(mf_sleepers *sleepers, mf_mark mark, bool *reached);

/* When mf_compiles_ended() differs from `ended`. */
mf_status mf_wake_after_compile(mf_sleepers *sleepers, uint64_t ended);

/* After so long, or when the time of an earlier such call is up. */
mf_status mf_wake_after(mf_sleepers *sleepers, uint64_t nanoseconds);

/* At the next knock, which any thread may give without the lock. */
mf_status mf_wake_at_knock(mf_sleepers *sleepers);
void mf_knock(mf_sleepers *sleepers);

/* Tells the threads to end. One that sleeps on a mark counts as a suspended call until it wakes. */
void mf_sleepers_close(mf_sleepers *sleepers);

#endif
