#include "core/schedule/wrapped.h"

#include "core/data/residence.h"
#include "core/device/place.h"
#include "core/schedule/backlog.h"
#include "core/schedule/conflict.h"

/* Whether the task, or one inside it, gets pointers to host memory. */
static bool uses_host_memory(const mf_list *list, size_t task)
{
    const void *object = list->details.items[task].object;
    if (list->tasks.items[task].kind == MF_TASK_EXECUTOR)
        return ((const mf_executor_task *)object)->on_host;
    if (list->tasks.items[task].kind != MF_TASK_CONTROL)
        return false;
    const mf_control *control = object;
    return (control->bodies[0] && control->bodies[0]->executor) ||
           (control->bodies[1] && control->bodies[1]->executor);
}

/* Whether the access will reach the datum's home when its task runs. */
static bool uses_home(const mf_list *list, size_t task, const mf_datum *datum)
{
    if (!uses_host_memory(list, task))
        return false;
    if (list->tasks.items[task].kind == MF_TASK_EXECUTOR)
        return true;
    const mf_control *control = list->details.items[task].object;
    for (size_t arm = 0; arm < 2; arm++) {
        const mf_list *body = control->bodies[arm];
        for (size_t inner = 0; body && inner < body->tasks.count; inner++) {
            mf_uses uses = mf_uses_of(body, inner, inner + 1);
            for (size_t i = 0; i < uses.count; i++)
                if (body->slots.items[uses.items[i].slot].datum == datum &&
                    uses_home(body, inner, datum))
                    return true;
        }
    }
    return false;
}

/* Returns whether the device state has what the access needs of the home. It evicts nothing, since
 * the jobs in front need their data first. */
static bool fetch(mf_context *context, const mf_operand *operand, mf_device_state *device_state)
{
    mf_operand read = {.datum = operand->datum, .region = operand->region, .mode = MF_READ};
    if (!mf_reads_home(operand))
        return true;
    uint64_t bytes = read.datum->count * read.datum->element_size + MF_BLOCK_ALIGNMENT - 1;
    bool fits = mf_instance_on(read.datum, device_state) ||
                device_state->memory.in_use + bytes / MF_BLOCK_ALIGNMENT * MF_BLOCK_ALIGNMENT <=
                    mf_min(device_state->memory.limit, device_state->device->info.memory_bytes);
    if (!fits || mf_backlog_holds(context, &read))
        return false;
    mf_instance *instance;
    context->epoch++;
    return mf_keep_device_error(context,
                                mf_make_present(context, &read, device_state, &instance)) == MF_OK;
}

static bool is_flush(const mf_list *list, size_t task)
{
    return list->tasks.items[task].kind == MF_TASK_EXECUTOR &&
           !((const mf_executor_task *)list->details.items[task].object)->executor;
}

mf_urgency mf_fetch_wrapped(mf_context *context, const mf_list *list)
{
    mf_urgency urgency = MF_NOT_URGENT;
    for (size_t i = 0; context->wrapped.first && i < list->slots.count; i++)
        if (!list->slots.items[i].datum->backlog)
            list->slots.items[i].datum->awaited = (mf_span){0, 0};
    for (size_t task = 0; context->wrapped.first && task < list->tasks.count; task++) {
        mf_uses uses = mf_uses_of(list, task, task + 1);
        for (size_t i = 0; i < uses.count; i++) {
            mf_operand operand = mf_use_operand(list, &uses.items[i]);
            mf_datum *datum = operand.datum;
            if (!mf_wraps_host_memory(datum) ||
                (!uses_home(list, task, datum) &&
                 fetch(context, &operand,
                       context->device_states[list->details.items[task].place->device->index])))
                continue;
            datum->awaited = mf_span_hull(datum->awaited, mf_span_of(datum, operand.region));
            if (!datum->home->block && !is_flush(list, task))
                urgency = mf_max(urgency, datum->touched ? MF_RUN_NOW : MF_RUN_IF_READY);
        }
    }
    return urgency;
}

mf_status mf_meet_urgency(mf_context *context, mf_urgency urgency)
{
    if (urgency == MF_NOT_URGENT || mf_this_thread.in_task)
        return MF_OK;
    return urgency == MF_RUN_NOW ? mf_backlog_catch_up(context) : mf_backlog_run(context, true);
}
