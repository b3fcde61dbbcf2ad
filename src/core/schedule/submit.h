/* Submitting work at the root. From here it goes to a batch, to the backlog, or to the device. */
#ifndef MF_CORE_SCHEDULE_SUBMIT_H
#define MF_CORE_SCHEDULE_SUBMIT_H

#include "core/execute/run.h"

mf_status mf_submit_task(mf_context *context, const mf_task_request *request);

/* Seals the list, and cuts it if it cannot run as one graph. */
mf_status mf_prepare_list(mf_context *context, mf_list *list, bool owns_temps);

/* Runs a prepared list as a graph, or a `direct` one on streams. `place` and `held` may be NULL. */
mf_status mf_submit_list(mf_context *context, mf_list *list, mf_place *place, mf_graph_state *held);

/* Whether no task so far has written any element of a view of partly written data. Needs the lock.
 */
bool mf_reads_unwritten(mf_context *context, const mf_operand *operand);

/* Fails if the list cannot run on its data as that is now. Needs the lock. */
mf_status mf_check_list(mf_context *context, const mf_list *list);

/* What the flush thread does with the lock held: advances the backlog and, if the script has gone
 * `quiet`, flushes the batch. Returns whether to be called again. */
bool mf_flush_held_work(mf_context *context, bool quiet);

#endif
