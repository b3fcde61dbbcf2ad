/* The root's door. Work goes on from here to a batch, to the backlog, or to the device. */
#ifndef MF_CORE_SUBMIT_H
#define MF_CORE_SUBMIT_H

#include "core/run.h"

mf_status mf_submit_task(mf_context *context, const mf_draft *draft);

/* Seals the list, and cuts it if it cannot run as one graph. */
mf_status mf_prepare_list(mf_context *context, mf_list *list, bool owns_temps);

/* Runs a prepared list as a graph, or a `direct` one on streams. `place` and `held` may be NULL. */
mf_status mf_submit_list(mf_context *context, mf_list *list, mf_place *place, mf_held *held);

/* Whether no task so far has written any element of a view of partly written data. Needs the lock.
 */
bool mf_reads_unwritten(mf_context *context, const mf_operand *operand);

/* Fails if the list cannot run on its data as that is now. Needs the lock. */
mf_status mf_check_list(mf_context *context, const mf_list *list);

#endif
