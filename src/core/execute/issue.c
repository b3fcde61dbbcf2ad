/* Running tasks without a graph: one launch per task. */
#include "core/execute/issue.h"

#include "core/compile/kernel.h"
#include "core/data/residence.h"
#include "core/device/device.h"
#include "core/device/place.h"
#include "core/execute/describe.h"
#include "core/execute/invocation.h"
#include "core/state/thread.h"
#include "core/streams/fault.h"
#include "core/streams/timeline.h"
#include "core/tasks/account.h"
#include "core/tasks/body.h"

mf_status mf_bind(mf_context *context, const mf_list *list, mf_uses uses,
                  mf_device_state *device_state)
{
    MF_TRY(MF_RESERVE(context->bound, list->slots.count));
    context->epoch++;
    for (size_t i = 0; i < uses.count; i++) {
        mf_operand operand = mf_use_operand(list, &uses.items[i]);
        mf_bound_slot *bound = &context->bound.items[uses.items[i].slot];
        MF_TRY(mf_make_present(context, &operand, device_state, &bound->instance));
        bound->address = (uintptr_t)bound->instance->memory;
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

static void add_address(char *arguments, size_t at, uint64_t base)
{
    if (at == MF_NO_ARGUMENT)
        return;
    uint64_t address;
    memcpy(&address, arguments + at, sizeof address);
    address += base;
    memcpy(arguments + at, &address, sizeof address);
}

void mf_compose(const mf_context *context, const mf_list *list, const mf_task *task, char *out)
{
    memcpy(out, list->bytes.items + task->first_byte, task->byte_count);
    if (task->kind == MF_TASK_HOST)
        mf_invocation_charge(out, mf_this_thread.account);
    for (size_t i = task->first_use; i < task->first_use + task->use_count; i++) {
        const mf_use *use = &list->uses.items[i];
        add_address(out, use->argument, context->bound.items[use->slot].address);
    }
}

/* Makes one of the lane's workspaces hold `bytes`. A new one is zero. */
static mf_status open_workspace(mf_context *context, mf_device_state *device_state, mf_lane *lane,
                                uint64_t bytes, mf_block **workspace)
{
    if (*workspace && (*workspace)->size >= bytes)
        return MF_OK;
    mf_block *block;
    MF_TRY(mf_heap_take_idle(context, &device_state->internal, bytes, &block));
    mf_status status = mf_lane_zero(context, lane, block, block->size);
    if (status != MF_OK) {
        mf_heap_give(block);
        return status;
    }
    if (*workspace)
        mf_heap_give_after(*workspace, mf_lane_tail(lane));
    *workspace = block;
    return MF_OK;
}

/* A task with its addresses in its arguments, ready for a stream. */
typedef struct ready_task {
    const mf_task *task;
    const mf_detail *detail;
    const mf_list *list; /* with `index`, for the timeline; NULL only if there is none */
    size_t index;
    uint64_t words[MF_MAX_ARGUMENT_BYTES / sizeof(uint64_t)];
} ready_task;

static mf_status fill_header(mf_context *context, mf_device_state *device_state, mf_lane *lane,
                             const mf_body *body, uint64_t *words)
{
    mf_block **workspace = NULL;
    if (mf_needs_workspace(body->reduction, mf_mapping_of(words))) {
        uint64_t ledger = mf_ledger_bytes(words);
        workspace = ledger ? &lane->ledger : &lane->workspace;
        MF_TRY(open_workspace(context, device_state, lane, ledger ? ledger : MF_MAX_WORKSPACE,
                              workspace));
    }
    if (body->checks)
        MF_TRY(mf_select_fault(context, device_state));
    words[MF_WORD_FAULT] = (uintptr_t)device_state->fault;
    words[MF_WORD_WORKSPACE] = workspace ? (uintptr_t)(*workspace)->memory : 0;
    return MF_OK;
}

static inline mf_status launch(mf_context *context, mf_device_state *device_state, mf_lane *lane,
                               ready_task *ready, mf_mark *mark)
{
    const mf_task *task = ready->task;
    mf_object *invocation = NULL;
    if (task->body)
        MF_TRY(fill_header(context, device_state, lane, task->body, ready->words));
    mf_timeline_begin(context, lane);
    if (task->kind == MF_TASK_KERNEL) {
        mf_kernel_call call = {mf_kernel_loaded(task->kernel, device_state->device),
                               ready->detail->shape, ready->words, task->byte_count,
                               !lane->foreign};
        MF_TRY(MF_CALL(device_state->device, launch, lane->stream, &call));
        context->stats.kernel_launches++;
    } else if (task->kind == MF_TASK_HOST) {
        MF_TRY(mf_invocation_create(context, ready->words, task->byte_count, &invocation));
        mf_status status =
            MF_CALL(device_state->device, call_host, lane->stream, mf_invoke, invocation);
        if (status != MF_OK) {
            mf_release(invocation);
            return status;
        }
    }
    if (context->timeline && task->kind != MF_TASK_LIBRARY)
        mf_timeline_end_task(context, lane, ready->list, ready->index);
    *mark = mf_lane_finish(context, lane, ready->detail->place);
    if (task->kernel)
        mf_keep_until(context, *mark, task->kernel);
    if (ready->detail->object)
        mf_keep_until(context, *mark, ready->detail->object);
    if (invocation)
        mf_keep_until(context, *mark, invocation);
    mf_release(invocation);
    if ((invocation || (task->body && task->body->checks)) && mf_this_thread.account)
        mf_keep_until(context, *mark, mf_this_thread.account);
    /* Filled or copied data often feeds several tasks. An event here lets them start on different
     * lanes without waiting for each other. */
    if (task->body && task->body->prepares)
        (void)mf_lane_record(lane);
    return MF_OK;
}

static mf_status issue_one(mf_context *context, const mf_list *list, size_t index,
                           mf_device_state *device_state, mf_lane **lane, mf_mark *mark)
{
    ready_task ready;
    ready.task = &list->tasks.items[index];
    ready.detail = &list->details.items[index];
    ready.list = list;
    ready.index = index;
    mf_compose(context, list, ready.task, (char *)ready.words);
    MF_TRY(mf_collect(context, list, mf_uses_of(list, index, index + 1), &context->after));
    MF_TRY(mf_device_state_lane(context, device_state, ready.detail->place, &context->after, lane));
    MF_TRY(mf_lane_follow(context, *lane, &context->after));
    return launch(context, device_state, *lane, &ready, mark);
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
    mf_device_state *device_state =
        context->device_states[list->details.items[first].place->device->index];
    mf_lane *chosen;
    MF_TRY(MF_RESERVE(context->issued, end - first));
    MF_TRY(mf_bind(context, list, mf_uses_of(list, first, end), device_state));
    mf_mark *marks = context->issued.items;
    mf_status status = MF_OK;
    size_t count = 0;
    while (first + count < end && status == MF_OK) {
        status = issue_one(context, list, first + count, device_state, lane ? lane : &chosen,
                           &marks[count]);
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

static mf_status issue_through_list(mf_context *context, const mf_task_request *request)
{
    mf_status status = mf_list_append(context->single, request);
    if (status == MF_OK)
        status = mf_issue(context, context->single, 0, 1, NULL);
    mf_list_clear(context->single);
    return status;
}

/* Raises *latest to the marks, and says whether they all lie on its lane. */
static inline bool share_lane(const mf_context *context, const mf_marks *marks, mf_mark *latest)
{
    for (size_t i = 0; i < marks->count; i++) {
        mf_mark mark = marks->items[i];
        if (mf_mark_reached(context, mark))
            continue;
        if (*latest && mark >> MF_TICK_BITS != *latest >> MF_TICK_BITS)
            return false;
        *latest = mf_max(*latest, mark);
    }
    return true;
}

/* Whether the access needs no copy, and waits for one lane at most: that of *latest. */
static inline bool is_simple(const mf_context *context, const mf_device_state *device_state,
                             const mf_operand *operand, mf_mark *latest)
{
    const mf_instance *instance = mf_sole_instance(operand->datum, device_state);
    if (!instance || operand->region || instance->tracker.segments)
        return false;
    return share_lane(context, &instance->tracker.writers, latest) &&
           (!(operand->mode & MF_WRITE) || share_lane(context, &instance->tracker.readers, latest));
}

mf_status mf_issue_request(mf_context *context, const mf_task_request *request)
{
    mf_device_state *device_state = context->device_states[request->detail.place->device->index];
    const mf_operand *operands = request->operands;
    size_t count = request->task.use_count;
    mf_mark latest = 0;
    bool simple = !context->check && !context->timeline;
    for (size_t i = 0; simple && i < count; i++)
        simple = is_simple(context, device_state, &operands[i], &latest);
    if (!simple)
        return issue_through_list(context, request);

    ready_task ready;
    ready.task = &request->task;
    ready.detail = &request->detail;
    ready.list = NULL;
    ready.index = 0;
    memcpy(ready.words, request->arguments, request->task.byte_count);
    for (size_t i = 0; i < count; i++)
        add_address((char *)ready.words, operands[i].argument,
                    (uintptr_t)operands[i].datum->instances->memory);
    mf_marks after = {&latest, latest != 0, 1};
    mf_lane *lane;
    mf_mark mark;
    MF_TRY(mf_device_state_lane(context, device_state, request->detail.place, &after, &lane));
    if (lane != mf_mark_lane(context, latest) || lane->foreign)
        MF_TRY(mf_lane_follow(context, lane, &after));
    MF_TRY(launch(context, device_state, lane, &ready, &mark));
    for (size_t i = 0; i < count; i++)
        mf_track_whole(context, operands[i].datum->instances, operands[i].mode, mark);
    return MF_OK;
}
