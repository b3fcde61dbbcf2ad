/* The backlog: work that has its place in program order but cannot go to a device yet, because the
 * host has something to do first. Everything here needs the context's lock, and all but
 * mf_backlog_add may suspend it. */
#ifndef MF_CORE_SCHEDULE_BACKLOG_H
#define MF_CORE_SCHEDULE_BACKLOG_H

#include "core/schedule/job.h"

/* Queues a prepared or direct list. `place` may be NULL, and so may `plan`, which is from
 * mf_request_compiles. */
mf_status mf_backlog_add(mf_context *context, mf_list *list, mf_place *place, struct mf_plan *plan);

/* Queues a launch whose kernel is being compiled, or that must follow such a launch. Nothing else
 * may be in the backlog before it. */
mf_status mf_backlog_add_compiling(mf_context *context, mf_list *list);

/* Returns when all those launches have gone to their devices. It runs no host task, so it may be
 * called inside one. */
mf_status mf_backlog_await_compiles(mf_context *context);

/* Queues a job that does nothing but keep conflicting work out, until it is finished. */
mf_status mf_backlog_reserve(mf_context *context, mf_list *list, mf_job **out);

/* Runs the jobs that need no waiting. With `own_tasks`, that includes the tasks of this thread's
 * executors. */
mf_status mf_backlog_run(mf_context *context, bool own_tasks);

/* mf_backlog_run for a caller that will call again, so that a long backlog need not be walked to
 * its end. If there is a watch, the caller must review. */
mf_status mf_backlog_poll(mf_context *context, bool own_tasks);

/* mf_backlog_run for the watch, which sees to the jobs that are left. `loads` is as
 * MF_LOAD_CODE. */
mf_status mf_backlog_sweep(mf_context *context, bool loads);

/* Waits until no launch waits for a compile alone. Only a context with a watch has any that
 * mf_backlog_await_compiles does not cover. */
mf_status mf_backlog_launch_all(mf_context *context);

/* mf_backlog_run for the flush thread. Returns whether a job still waits for a condition or a
 * compile. */
bool mf_backlog_advance(mf_context *context);

/* mf_backlog_run after a submission. It also waits if the backlog has grown too long. */
mf_status mf_backlog_relieve(mf_context *context);

/* Waits for every job so far. */
mf_status mf_backlog_drain(mf_context *context);

/* mf_backlog_drain, which stops at a polled task: that may need work that is not submitted yet. */
mf_status mf_backlog_catch_up(mf_context *context);

/* Waits for every job so far but those that need another thread's executor. */
mf_status mf_backlog_finish(mf_context *context);

/* Waits until nothing blocks the list. */
mf_status mf_backlog_await(mf_context *context, const mf_list *list);

/* Waits until no job conflicts with the access. With `own_tasks`, it also waits for all tasks of
 * this thread's executors. */
mf_status mf_backlog_settle(mf_context *context, const mf_operand *operand, bool own_tasks);

/* Drops every job. */
void mf_backlog_close(mf_context *context);

#endif
