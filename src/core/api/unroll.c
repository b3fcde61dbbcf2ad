/* Unrolling. An iteration of a conditional node costs as much as four kernels, so a short loop is
 * recorded as copies of its body, and a long one runs several copies in each iteration.
 *
 * A fixed loop is legal to unroll if its body does not write the counter. A body that reads the
 * counter is only unrolled whole, with a fill before each copy.
 *
 * A loop with a condition is legal to unroll if its body has only generated kernels, since those
 * can be gated. A gate is an i64 in device memory; a kernel whose gate is 0 returns at once. Each
 * copy has its own gate and its own test of the condition, and the test that ends the loop zeroes
 * the gates of the later copies. */
#include "core/api/unroll.h"

#include "core/api/builtin.h"
#include "core/api/device_loop.h"
#include "core/api/scope.h"
#include "core/data/data.h"
#include "core/tasks/body.h"

enum {
    WHOLE_ITERATIONS = 32,
    WHOLE_TASKS = 256,
    TASKS_PER_ITERATION = 32,
    MOST_GATES = 8
};

bool mf_unrolls_whole(const mf_list *body, const mf_loop *loop)
{
    return !loop->condition && loop->max <= WHOLE_ITERATIONS &&
           loop->max * body->tasks.count <= WHOLE_TASKS;
}

static uint64_t copies_per_iteration(const mf_list *body)
{
    return TASKS_PER_ITERATION / mf_max(body->tasks.count, 1);
}

static uint64_t gate_count(const mf_list *body, const mf_loop *loop)
{
    for (size_t i = 0; i < body->tasks.count; i++)
        if (!body->tasks.items[i].body || body->tasks.items[i].body->sets_condition)
            return 0;
    return mf_min(mf_min(TASKS_PER_ITERATION / (body->tasks.count + 1), MOST_GATES), loop->max);
}

bool mf_can_unroll(const mf_list *body, const mf_loop *loop)
{
    const mf_slot *counter = mf_list_find(body, loop->counter->datum);
    if (loop->condition)
        return gate_count(body, loop) > 1;
    if (counter && counter->writes)
        return false;
    return mf_unrolls_whole(body, loop) || (!counter && copies_per_iteration(body) > 1);
}

/* Appends a copy of a task to `gated`, with the gate as its last access. */
static mf_status add_gated(mf_list *gated, const mf_list *from, size_t index, const mf_data *gate)
{
    const mf_task *task = &from->tasks.items[index];
    uint64_t words[MF_MAX_ARGUMENT_BYTES / sizeof(uint64_t)];
    mf_operand operands[2 * MF_MAX_ARGUMENTS + 2];
    memcpy(words, mf_task_words(from, task), task->byte_count);
    words[MF_WORD_GATE] = gate->byte_offset;
    for (size_t i = 0; i < task->use_count; i++)
        operands[i] = mf_use_operand(from, &from->uses.items[task->first_use + i]);
    operands[task->use_count] =
        (mf_operand){gate->datum, gate->region, MF_GATE_ARGUMENT, MF_READ, false};
    mf_task_text text = mf_list_text(from, index);
    mf_task_options options = {
        .name = text.name, .section = text.section, .position = text.position};
    mf_task_request request = {*task, from->details.items[index], &options, operands, words};
    request.task.use_count++;
    return mf_list_append(gated, &request);
}

/* One copy of the body and its step, which are first recorded without the gate. */
static mf_status record_copy(mf_scope *scope, mf_scope *copy, mf_place *place, const mf_list *body,
                             const mf_loop *loop, mf_data *const *gates, mf_list *gated)
{
    MF_TRY(mf_scope_extend(copy, body, 0, 0));
    MF_TRY(mf_loop_step(copy, place, loop, false, gates[1]));
    for (size_t i = 0; i < copy->list->tasks.count; i++)
        MF_TRY(add_gated(gated, copy->list, i, gates[0]));
    return mf_scope_extend(scope, gated, 1, 0);
}

static mf_status add_copy(mf_scope *scope, mf_place *place, const mf_list *body,
                          const mf_loop *loop, mf_data *all_gates, uint64_t index)
{
    mf_data *gates[2] = {NULL, NULL}; /* its own, and the later ones */
    mf_scope *copy = NULL;
    mf_list *gated = NULL;
    mf_status status = mf_data_view(all_gates, 1, &index, &(uint64_t){1}, &gates[0]);
    if (status == MF_OK)
        status = mf_data_view(all_gates, 1, &(uint64_t){index + 1},
                              &(uint64_t){all_gates->count - index - 1}, &gates[1]);
    if (status == MF_OK)
        status = mf_scope_open(scope, &copy);
    if (status == MF_OK)
        status = mf_list_create(&gated);
    if (status == MF_OK)
        status = record_copy(scope, copy, place, body, loop, gates, gated);
    mf_release(gated);
    mf_release(copy);
    mf_release(gates[0]);
    mf_release(gates[1]);
    return status;
}

static mf_status unroll_gated(mf_scope *scope, mf_place *place, const mf_list *body,
                              const mf_loop *loop)
{
    mf_data *gates;
    uint64_t count = gate_count(body, loop);
    MF_TRY(mf_data_temp(scope, &(mf_shape){.type = MF_I64, .rank = 1, .extents = {count}}, &gates));
    mf_status status = mf_fill(scope, place, gates, &(int64_t){1});
    if (status == MF_OK)
        status = mf_open_device_loop(scope, place, loop);
    for (uint64_t i = 0; i < count && status == MF_OK; i++)
        status = add_copy(scope, place, body, loop, gates, i);
    mf_release(gates);
    return status == MF_OK ? mf_close_device_loop(scope, place) : status;
}

static mf_status unroll_fixed(mf_scope *scope, mf_place *place, const mf_list *body,
                              const mf_loop *loop)
{
    uint64_t iteration = 0;
    if (!mf_unrolls_whole(body, loop)) {
        mf_loop fewer = *loop;
        fewer.max /= copies_per_iteration(body);
        iteration = fewer.max * copies_per_iteration(body);
        MF_TRY(mf_record_device_loop(scope, place, body, &fewer, copies_per_iteration(body)));
    }
    for (; iteration < loop->max; iteration++) {
        if (mf_list_find(body, loop->counter->datum))
            MF_TRY(mf_fill(scope, place, loop->counter, &iteration));
        MF_TRY(mf_scope_extend(scope, body, 0, 0));
    }
    return mf_fill(scope, place, loop->counter, &loop->max);
}

mf_status mf_unroll(mf_scope *scope, mf_place *place, const mf_list *body, const mf_loop *loop)
{
    return (loop->condition ? unroll_gated : unroll_fixed)(scope, place, body, loop);
}
