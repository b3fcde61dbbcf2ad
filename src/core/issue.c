/* The plain path: one task, one launch. */
#include "core/issue.h"

#include "core/body.h"
#include "core/host.h"
#include "core/residence.h"
#include "core/trace.h"

mf_status mf_bind(mf_context *context, const mf_list *list, mf_uses uses, mf_station *station)
{
    MF_TRY(MF_RESERVE(context->bound, list->slots.count));
    context->epoch++;
    for (size_t i = 0; i < uses.count; i++) {
        mf_operand operand = mf_use_operand(list, &uses.items[i]);
        mf_binding *binding = &context->bound.items[uses.items[i].slot];
        MF_TRY(mf_make_present(context, &operand, station, &binding->instance));
        binding->address = (uintptr_t)binding->instance->memory;
    }
    return MF_OK;
}

mf_status mf_collect(mf_context *context, const mf_list *list, mf_uses uses, mf_marks *after)
{
    after->count = 0;
    for (size_t i = 0; i < uses.count; i++) {
        const mf_use *use = &uses.items[i];
        MF_TRY(mf_tracker_collect(&context->bound.items[use->slot].instance->tracker,
                                  mf_use_region(list, use), use->mode, after));
    }
    mf_marks_prune(context, after);
    return MF_OK;
}

void mf_clear_writes(mf_context *context, const mf_list *list, mf_uses uses)
{
    for (size_t i = 0; i < uses.count; i++) {
        const mf_use *use = &uses.items[i];
        if (use->mode & MF_WRITE) /* marks that could not be cleared only order too much */
            (void)mf_tracker_clear(&context->bound.items[use->slot].instance->tracker,
                                   mf_use_region(list, use));
    }
}

void mf_commit(mf_context *context, const mf_list *list, mf_uses uses, mf_mark mark)
{
    for (size_t i = 0; i < uses.count; i++) {
        mf_operand operand = mf_use_operand(list, &uses.items[i]);
        mf_instance *instance = context->bound.items[uses.items[i].slot].instance;
        mf_track(context, instance, &operand, mark, false);
        mf_note_access(&operand, instance);
    }
}

void mf_compose(const mf_context *context, const mf_list *list, const mf_task *task, char *out)
{
    memcpy(out, list->bytes.items + task->first_byte, task->byte_count);
    for (size_t i = task->first_use; i < task->first_use + task->use_count; i++) {
        const mf_use *use = &list->uses.items[i];
        if (use->argument == MF_NO_ARGUMENT)
            continue;
        uint64_t address;
        memcpy(&address, out + use->argument, sizeof address);
        address += context->bound.items[use->slot].address;
        memcpy(out + use->argument, &address, sizeof address);
    }
}

static mf_status open_workspace(mf_context *context, mf_station *station, mf_lane *lane)
{
    if (lane->workspace)
        return MF_OK;
    mf_block *block;
    MF_TRY(mf_heap_take_idle(context, &station->internal,
                             mf_workspace_bytes(MF_MAX_GATHERING_BLOCKS, 1), &block));
    mf_status status = mf_lane_zero(context, lane, block, MF_WORKSPACE_HEADER);
    if (status == MF_OK)
        lane->workspace = block;
    else
        mf_heap_give(block);
    return status;
}

static mf_status launch(mf_context *context, const mf_list *list, size_t index, mf_station *station,
                        mf_lane *lane, mf_mark *mark)
{
    const mf_task *task = &list->tasks.items[index];
    const mf_detail *detail = &list->details.items[index];
    uint64_t words[MF_MAX_ARGUMENT_BYTES / sizeof(uint64_t)];
    mf_compose(context, list, task, (char *)words);
    if (task->body) {
        if (task->body->reduction)
            MF_TRY(open_workspace(context, station, lane));
        if (task->body->checks)
            MF_TRY(mf_station_open_fault(context, station));
        words[MF_WORD_FAULT] = (uintptr_t)station->fault;
        words[MF_WORD_WORKSPACE] = task->body->reduction ? (uintptr_t)lane->workspace->memory : 0;
    }
    mf_object *invocation = NULL;
    mf_status status = MF_OK;
    mf_timeline_begin(context, lane);
    if (task->kind == MF_TASK_KERNEL) {
        mf_kernel_call call = {mf_kernel_loaded(task->kernel, station->device), detail->shape,
                               words, task->byte_count};
        status = MF_CALL(station->device, launch, lane->stream, &call);
        context->stats.kernel_launches += status == MF_OK;
    } else if (task->kind == MF_TASK_HOST) {
        MF_TRY(mf_invocation_create(context, words, task->byte_count, &invocation));
        status = MF_CALL(station->device, call_host, lane->stream, mf_invoke, invocation);
    }
    if (status == MF_OK) {
        if (context->timeline && task->kind != MF_TASK_LIBRARY)
            mf_timeline_end(context, lane, mf_list_text(list, index).name);
        *mark = mf_lane_finish(context, lane, detail->place);
        void *needed[] = {task->kernel, invocation, detail->object};
        for (size_t i = 0; i < MF_COUNT_OF(needed); i++)
            if (needed[i])
                mf_keep_until(context, *mark, needed[i]);
    }
    mf_release(invocation);
    return status;
}

static mf_status issue_one(mf_context *context, const mf_list *list, size_t index,
                           mf_station *station, mf_lane **lane, mf_mark *mark)
{
    MF_TRY(mf_collect(context, list, mf_uses_of(list, index, index + 1), &context->after));
    MF_TRY(
        mf_station_lane(context, station, list->details.items[index].place, &context->after, lane));
    MF_TRY(mf_lane_follow(context, *lane, &context->after));
    MF_TRY(launch(context, list, index, station, *lane, mark));
    /* What a fill has prepared often feeds several tasks, which should not wait for each other. */
    const mf_body *body = list->tasks.items[index].body;
    if (body && body->prepares)
        (void)mf_lane_record(*lane);
    return MF_OK;
}

mf_status mf_check_task(mf_context *context, const mf_list *list, size_t task, mf_mark mark)
{
    mf_status status = mf_marks_block(context, &(mf_marks){&mark, 1, 1});
    if (status == MF_OK)
        status = mf_take_failure(context);
    if (status == MF_OK)
        return MF_OK;
    mf_task_text text = mf_list_text(list, task);
    return mf_fail(status, "task %s%s%s failed: %s", text.name, *text.position ? " at " : "",
                   text.position, mf_last_error());
}

mf_status mf_issue(mf_context *context, const mf_list *list, size_t first, size_t end,
                   mf_lane **lane)
{
    mf_station *station = context->stations[list->details.items[first].place->device->index];
    mf_lane *chosen;
    MF_TRY(MF_RESERVE(context->issued, end - first));
    MF_TRY(mf_bind(context, list, mf_uses_of(list, first, end), station));
    mf_mark *marks = context->issued.items;
    mf_status status = MF_OK;
    size_t count = 0;
    while (first + count < end && status == MF_OK) {
        status =
            issue_one(context, list, first + count, station, lane ? lane : &chosen, &marks[count]);
        if (status != MF_OK)
            break;
        if (context->check)
            status = mf_check_task(context, list, first + count, marks[count]);
        count++;
    }
    if (count)
        mf_clear_writes(context, list, mf_uses_of(list, first, first + count));
    for (size_t i = 0; i < count; i++)
        mf_commit(context, list, mf_uses_of(list, first + i, first + i + 1), marks[i]);
    return status;
}

mf_status mf_issue_all(mf_context *context, const mf_list *list)
{
    for (size_t first = 0, end; first < list->tasks.count; first = end) {
        end = mf_list_peers_end(list, first);
        MF_TRY(mf_issue(context, list, first, end, NULL));
    }
    return MF_OK;
}
