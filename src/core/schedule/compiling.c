#include "core/schedule/compiling.h"

#include "core/compile/kernel.h"
#include "core/data/residence.h"
#include "core/device/place.h"
#include "core/schedule/backlog.h"
#include "core/schedule/conflict.h"
#include "core/state/loading.h"

/* Waiting launches keep data alive that the script has freed, so they are few, and only while most
 * memory is unused. */
enum {
    MAX_WAITING = 64,
    MEMORY_SHARE = 4
};

/* The process's first compile is waited for, so that a compiler that cannot work is reported by the
 * call. Under an event loop only a missing one is. */
mf_status mf_load_or_request(const mf_context *context, mf_kernel *kernel, mf_device *device,
                             bool *compiling)
{
    if (kernel->unit->program->generated && !context->check && mf_compiler_has_worked(device))
        MF_TRY(mf_kernel_request(kernel, device, true));
    *compiling = context->has_event_loop || mf_kernel_is_compiling(kernel, device);
    return *compiling ? MF_OK : mf_load_kernel(context, kernel, device);
}

static bool is_one_launch(const mf_list *list)
{
    return list->direct && list->tasks.count == 1 && list->tasks.items[0].kernel;
}

static bool follows_compile(const mf_context *context, const mf_list *list)
{
    return context->compile_jobs && mf_backlog_blocks(context, list);
}

bool mf_meets_compile(const mf_context *context, const mf_list *list)
{
    return follows_compile(context, list) ||
           (is_one_launch(list) &&
            !mf_kernel_loaded(list->tasks.items[0].kernel, list->place->device));
}

/* The caller may look at wrapped memory, and at memory whose address it has, without a call. A
 * restricted state's data, which is scrubbed, counts against its cap until its launches are over.
 */
static bool may_wait(const mf_context *context, const mf_list *list)
{
    if (!is_one_launch(list) || list->place->kind != MF_PLACE_DEVICE || context->check ||
        context->has_event_loop || context->backlog.count != context->compile_jobs ||
        context->compile_jobs >= MAX_WAITING)
        return false;
    const mf_device_state *device_state = context->device_states[list->place->device->index];
    uint64_t bytes = device_state->memory.in_use;
    for (size_t i = 0; i < list->slots.count; i++) {
        const mf_datum *datum = list->slots.items[i].datum;
        bool present = mf_instance_on(datum, device_state);
        if (datum->home || datum->fixed || datum->scrubbed || (datum->backlog && !present))
            return false;
        bytes += present ? 0 : datum->count * datum->element_size;
    }
    return bytes <= mf_min(device_state->memory.limit, device_state->device->info.memory_bytes) /
                        MEMORY_SHARE;
}

static mf_status take_memory(mf_context *context, const mf_list *list)
{
    context->epoch++;
    for (size_t i = 0; i < list->uses.count; i++) {
        mf_operand operand = mf_use_operand(list, &list->uses.items[i]);
        mf_instance *instance;
        if (!operand.datum->backlog)
            MF_TRY(mf_make_present(context, &operand,
                                   context->device_states[list->place->device->index], &instance));
    }
    return MF_OK;
}

mf_status mf_queue_or_compile(mf_context *context, mf_list *list, bool *queued)
{
    *queued = may_wait(context, list);
    if (!*queued)
        return follows_compile(context, list) ? mf_backlog_await_compiles(context)
                                              : mf_load_unlocked(context, list);
    MF_TRY(take_memory(context, list));
    return mf_backlog_add_compiling(context, list);
}

/* Whether the caller may order work of its own after the list without a call: on a stream, or
 * through an address. */
static bool must_launch_now(const mf_list *list, const mf_place *place)
{
    bool must = place && place->kind != MF_PLACE_DEVICE;
    for (size_t i = 0; i < list->tasks.count; i++)
        must |= list->details.items[i].place->kind != MF_PLACE_DEVICE;
    for (size_t i = 0; i < list->slots.count; i++)
        must |= list->slots.items[i].datum->fixed;
    return must;
}

mf_status mf_compile_in_background(mf_context *context, const mf_list *list, const mf_place *place,
                                   bool exposed, mf_plan **plan, bool *compiling)
{
    if (list->parts.count || list->tasks.items[0].kind == MF_TASK_EXECUTOR)
        return MF_OK; /* each of its jobs starts its own compiles */
    MF_TRY(mf_request_compiles(context, list, plan));
    *compiling = mf_needs_loading(list, *plan);
    if ((*compiling || context->backlog.count) &&
        (exposed || context->check || must_launch_now(list, place))) {
        *compiling = false;
        if (mf_backlog_blocks(context, list))
            MF_TRY(mf_backlog_launch_all(context));
    }
    return list->direct && !*compiling ? mf_load_unlocked(context, list) : MF_OK;
}
