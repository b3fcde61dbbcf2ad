/* Wrapped host memory that the caller changes. A task must see the memory as it was at the task's
 * call, and `touch` comes only after a change. So pageable memory is read during that call: by the
 * upload (transfer.c), or here for work that joins the backlog. Where that cannot be, as for a
 * copy of page-locked memory, `touch` (api/touch.c) warns. Everything here needs the context's
 * lock. */
#ifndef MF_CORE_SCHEDULE_WRAPPED_H
#define MF_CORE_SCHEDULE_WRAPPED_H

#include "core/tasks/list.h"

/* What the backlog must do about wrapped memory before a submission returns. */
typedef enum mf_urgency {
    MF_NOT_URGENT,
    MF_RUN_IF_READY, /* a job uses pageable memory in place */
    MF_RUN_NOW       /* the same, and the caller has touched that memory before */
} mf_urgency;

/* Uploads what a list that is about to join the backlog reads from wrapped host memory. */
mf_urgency mf_fetch_wrapped(mf_context *context, const mf_list *list);

/* Runs the backlog as far as the urgency asks. It may let go of the lock. */
mf_status mf_meet_urgency(mf_context *context, mf_urgency urgency);

#endif
