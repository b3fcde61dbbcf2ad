/* Automatic graphs at the root. Everything here needs the context's lock, and accepts a context
 * without the pass. */
#ifndef MF_CORE_SCHEDULE_BATCH_H
#define MF_CORE_SCHEDULE_BATCH_H

#include "core/tasks/list.h"

mf_status mf_batch_open(mf_context *context);
void mf_batch_close(mf_context *context);

/* Takes a kernel task into the batch; or flushes the batch, and returns false. The task's
 * account may be NULL. */
bool mf_batch_offer(mf_context *context, const mf_task_request *request, mf_account *account);

/* Hands the batch to the device. Failures are deferred. */
void mf_batch_flush(mf_context *context);

bool mf_batch_is_empty(const mf_context *context);

/* Flushes the batch and ends the burst. Call it when the script stops submitting, to wait or to do
 * something else. */
void mf_batch_end_burst(mf_context *context);

/* mf_unlock, after building the graph of a batch that has proved to repeat. */
mf_status mf_batch_unlock(mf_context *context, mf_status status);

#endif
