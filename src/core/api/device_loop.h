/* Recording a loop as a conditional node. */
#ifndef MF_CORE_API_DEVICE_LOOP_H
#define MF_CORE_API_DEVICE_LOOP_H

#include "core/tasks/list.h"

/* Records into `scope` a conditional node that runs `copies` of the body in each iteration. */
mf_status mf_record_device_loop(mf_scope *scope, mf_place *place, const mf_list *body,
                                const mf_loop *loop, uint64_t copies);

/* The beginning and the end of such a loop. The tasks recorded between them must end with an
 * mf_loop_step. */
mf_status mf_open_device_loop(mf_scope *scope, mf_place *place, const mf_loop *loop);

mf_status mf_close_device_loop(mf_scope *scope, mf_place *place);

/* Records a task that opens or closes a conditional node. It accesses `link`, which the step before
 * it has written, so that the two stay in order. */
mf_status mf_add_bracket(mf_scope *scope, mf_place *place, mf_task_kind kind, const mf_data *link);

#endif
