/* Unrolling. A pass of a conditional node costs as much as four kernels, so a short loop is
 * recorded as copies of its body, and a long one runs several copies a pass.
 *
 * Legal when the number of passes is fixed and the body does not write the counter. A body that
 * reads the counter is only unrolled whole, with a fill before each copy. */
#include "core/passes/unroll.h"

#include "core/builtin.h"
#include "core/control.h"

enum {
    WHOLE_PASSES = 32,
    WHOLE_TASKS = 256,
    TASKS_PER_PASS = 32
};

static bool is_short(const mf_list *body, const mf_loop *loop)
{
    return loop->max <= WHOLE_PASSES && loop->max * body->tasks.count <= WHOLE_TASKS;
}

static uint64_t copies_per_pass(const mf_list *body)
{
    return TASKS_PER_PASS / mf_max(body->tasks.count, 1);
}

bool mf_can_unroll(const mf_list *body, const mf_loop *loop)
{
    const mf_slot *counter = mf_list_find(body, loop->counter->datum);
    if (loop->condition || (counter && counter->writes))
        return false;
    return is_short(body, loop) || (!counter && copies_per_pass(body) > 1);
}

mf_status mf_unroll(mf_scope *scope, mf_place *place, const mf_list *body, const mf_loop *loop)
{
    uint64_t pass = 0;
    if (!is_short(body, loop)) {
        mf_loop fewer = *loop;
        fewer.max /= copies_per_pass(body);
        pass = fewer.max * copies_per_pass(body);
        MF_TRY(mf_record_device_loop(scope, place, body, &fewer, copies_per_pass(body)));
    }
    for (; pass < loop->max; pass++) {
        if (mf_list_find(body, loop->counter->datum))
            MF_TRY(mf_fill(scope, place, loop->counter, &pass));
        MF_TRY(mf_scope_extend(scope, body, 0, 0));
    }
    MF_TRY(mf_fill(scope, place, loop->counter, &loop->max));
    scope->context->loops_unrolled++;
    return MF_OK;
}
