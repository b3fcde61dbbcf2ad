/* Loops and branches, for the passes that rewrite them. */
#ifndef MF_CORE_CONTROL_H
#define MF_CORE_CONTROL_H

#include "core/list.h"

/* Records into `scope` a conditional node that runs `copies` of the body at each pass. */
mf_status mf_record_device_loop(mf_scope *scope, mf_place *place, const mf_list *body,
                                const mf_loop *loop, uint64_t copies);

/* Its first and last parts. What lies between must end in an mf_loop_step. */
mf_status mf_open_device_loop(mf_scope *scope, mf_place *place, const mf_loop *loop);
mf_status mf_close_device_loop(mf_scope *scope, mf_place *place);

#endif
