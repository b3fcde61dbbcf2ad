#include "core/api/device_loop.h"

#include "core/api/builtin.h"
#include "core/api/scope.h"
#include "core/data/data.h"
#include "core/state/thread.h"

mf_status mf_add_bracket(mf_scope *scope, mf_place *place, mf_task_kind kind, const mf_data *link)
{
    mf_operand operand = {link ? link->datum : NULL, link ? link->region : NULL, MF_NO_ARGUMENT,
                          MF_READ_WRITE, false};
    return mf_submit(
        scope, &(mf_task_request){.task = {.kind = kind, .use_count = link != NULL},
                                  .detail.place = place,
                                  .options = &(mf_task_options){.section = mf_this_thread.section},
                                  .operands = &operand});
}

mf_status mf_open_device_loop(mf_scope *scope, mf_place *place, const mf_loop *loop)
{
    MF_TRY(mf_loop_step(scope, place, loop, true, NULL));
    return mf_add_bracket(scope, place, MF_TASK_WHILE, loop->counter);
}

mf_status mf_close_device_loop(mf_scope *scope, mf_place *place)
{
    return mf_add_bracket(scope, place, MF_TASK_END, NULL);
}

mf_status mf_record_device_loop(mf_scope *scope, mf_place *place, const mf_list *body,
                                const mf_loop *loop, uint64_t copies)
{
    MF_TRY(mf_open_device_loop(scope, place, loop));
    for (uint64_t i = 0; i < copies; i++)
        MF_TRY(mf_scope_extend(scope, body, 1, 0));
    MF_TRY(mf_loop_step(scope, place, loop, false, NULL));
    return mf_close_device_loop(scope, place);
}
