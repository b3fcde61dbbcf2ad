/* A loop may be one kernel if all its tasks are generated, those of its inner loops and branches
 * too. loop_choice.c says when it pays.
 *
 * The tasks are grouped as for fusion, and each group is a stage. The kernel's blocks play the
 * blocks of each stage's own launch, under their own numbers, so that every fold keeps its order
 * and the results keep their bits. All threads take the same way through the loops and branches: a
 * failed check ends only its index, and so leaves no thread at a barrier. */
#include "core/lower/loop_kernel.h"

#include "core/compile/kernel.h"
#include "core/device/place.h"
#include "core/lower/loop_barriers.h"
#include "core/lower/loop_memory.h"
#include "core/lower/loop_source.h"
#include "core/tasks/registers.h"

/* The task before a loop's bracket starts its counter, and belongs to it. */
size_t mf_loop_kernel_tasks(const mf_list *list, size_t first)
{
    if (first + 1 == list->tasks.count || list->tasks.items[first + 1].kind != MF_TASK_WHILE)
        return 0;
    size_t end = mf_list_bracket_end(list, first + 1) + 1;
    return mf_choose_loop(list, first, end, list->place->device, &(mf_loop_choice){0}) ? end - first
                                                                                       : 0;
}

static mf_status add_action(mf_loop_layout *loop, mf_action_kind kind, const mf_stage *stage,
                            size_t piece)
{
    return MF_PUSH(loop->actions,
                   (mf_action){.kind = kind, .stage = stage, .piece = (uint32_t)piece});
}

/* Where the accesses of a piece begin. */
typedef struct cursor {
    size_t piece;
    size_t word;
    size_t position; /* among the group's parameters */
} cursor;

/* Gives the latest action the piece's result, or else its other accesses. */
static mf_status add_accesses(mf_loop_layout *loop, const mf_group *group, cursor at, bool result)
{
    const mf_piece *piece = &group->pieces[at.piece];
    const mf_body *body = piece->body;
    mf_mapping mapping = group->joint.mapping;
    mf_uses uses =
        mf_uses_of(loop->list, group->first_task + at.piece, group->first_task + at.piece + 1);
    bool keeps_threads = !mf_is_serial(piece) && at.piece < group->fusion.tail &&
                         mapping.layout != MF_TRANSPOSED && !mapping.blocks && !mapping.scans;
    for (size_t i = 0; i < uses.count; i++) {
        const mf_parameter_layout *parameter = mf_parameter_of(piece, i);
        size_t number = parameter
                            ? group->registers[at.position + (size_t)(parameter - body->slots)]
                            : MF_NO_REGISTER;
        if (mf_is_result(piece, i) != result || (number != MF_NO_REGISTER && group->elided[number]))
            continue;
        size_t argument = uses.items[i].argument;
        mf_loop_access access = {
            .use = &uses.items[i],
            .action = (uint32_t)loop->actions.count - 1,
            .piece = piece,
            .parameter = parameter,
            .word = argument == MF_NO_ARGUMENT ? 0 : at.word + argument / sizeof(uint64_t),
            .owned = keeps_threads && parameter && parameter->parameter.kind == MF_BODY_ELEMENT};
        MF_TRY(MF_PUSH(loop->accesses, access));
    }
    return MF_OK;
}

/* As in the group's own kernel: the sweep, the deliveries and then the serial pieces. */
static mf_status add_actions(mf_loop_layout *loop, const mf_stage *stage)
{
    const mf_group *group = &stage->group;
    if (group->lead)
        MF_TRY(add_action(loop, MF_SWEEP, stage, 0));
    for (mf_action_kind kind = MF_SWEEP; kind <= MF_RUN_SERIAL; kind++) {
        for (cursor at = {.word = stage->first_word}; at.piece < group->count; at.piece++) {
            const mf_piece *piece = &group->pieces[at.piece];
            bool takes_part = kind == MF_DELIVER ? piece->body->reduction != MF_NO_REDUCTION
                                                 : mf_is_serial(piece) == (kind == MF_RUN_SERIAL);
            if (takes_part && kind != MF_SWEEP)
                MF_TRY(add_action(loop, kind, stage, at.piece));
            if (takes_part)
                MF_TRY(add_accesses(loop, group, at, kind == MF_DELIVER));
            at.word += piece->body->word_count;
            at.position += piece->body->slot_count;
        }
    }
    return MF_OK;
}

/* The blocks of a stage that run at a time each have their own part of shared memory. */
static void share_memory(mf_loop_layout *loop, mf_stage *stage)
{
    uint32_t bytes = mf_block_memory_bytes(&stage->group.fusion);
    stage->sharers = loop->choice.threads / stage->group.shape.block[0];
    if (bytes)
        stage->sharers = (uint32_t)mf_min(stage->sharers, loop->choice.shared_bytes / bytes);
    loop->shared_bytes = mf_max(loop->shared_bytes, stage->sharers * bytes);
}

static mf_status add_stage(mf_loop_layout *loop, mf_grouping *grouping, size_t depth, size_t *task,
                           size_t end)
{
    mf_stage *stage;
    MF_TRY(MF_RESERVE(loop->stages, 1));
    MF_TRY(MF_NEW(stage, 1));
    loop->stages.items[loop->stages.count++] = stage;
    mf_group *group = &stage->group;
    mf_group_open(grouping, *task, end, group);
    mf_group_close(grouping, depth, group->has_constants, group);
    mf_group_adopt(grouping, group);
    *task += group->count;
    stage->first_word = loop->word_count;
    loop->word_count += (uint32_t)(group->bytes / sizeof(uint64_t));
    loop->fold_words = (uint32_t)mf_max(loop->fold_words, group->reductions);
    share_memory(loop, stage);
    return add_actions(loop, stage);
}

static mf_status lay_out(mf_loop_layout *loop, mf_grouping *grouping, size_t depth,
                         const mf_node *step)
{
    size_t end = step->first_task + step->task_count;
    mf_choose_loop(loop->list, step->first_task, end, grouping->plan->device, &loop->choice);
    for (size_t task = step->first_task, inside = depth; task < end;) {
        mf_task_kind kind = loop->list->tasks.items[task].kind;
        if (kind == MF_TASK_KERNEL) {
            MF_TRY(add_stage(loop, grouping, inside, &task, end));
            continue;
        }
        mf_action_kind opening = kind == MF_TASK_WHILE ? MF_OPEN_LOOP : MF_OPEN_BRANCH;
        MF_TRY(add_action(loop, kind == MF_TASK_END ? MF_CLOSE : opening, NULL, 0));
        inside = kind == MF_TASK_END ? inside - 1 : inside + 1;
        task++;
    }
    MF_TRY(MF_NEW(loop->data, loop->list->slots.count));
    mf_place_loop_data(loop, depth);
    return mf_place_barriers(loop);
}

static void shape_step(const mf_loop_layout *loop, mf_node *step)
{
    const mf_loop_choice *choice = &loop->choice;
    uint64_t ledger = 0;
    bool spans = false;
    for (size_t i = 0; i < loop->stages.count; i++) {
        const mf_group *group = &loop->stages.items[i]->group;
        spans |= group->joint.mapping.blocks != 0;
        for (size_t k = 0; k < group->count; k++)
            ledger = mf_max(ledger, mf_ledger_bytes(group->pieces[k].words));
    }
    step->has_workspace = true;
    step->workspace_bytes = MF_LOOP_WORKSPACE(choice->span, loop->fold_words) +
                            (spans || ledger ? MF_MAX_WORKSPACE : 0) + (uint32_t)ledger;
    step->shape = (mf_launch_shape){.grid = {choice->blocks, 1, 1},
                                    .block = {choice->threads, 1, 1},
                                    .shared_bytes = loop->shared_bytes};
    if (choice->mapping.emulated)
        step->shape =
            (mf_launch_shape){.grid = {1, 1, 1}, .block = {choice->blocks * choice->threads, 1, 1}};
    else if (choice->span == MF_CLUSTER_SPAN)
        memcpy(step->shape.cluster, (uint8_t[]){(uint8_t)choice->blocks, 1, 1}, 3);
    else
        step->shape.cooperative = choice->span == MF_GRID_SPAN;
}

mf_status mf_make_loop_kernel(mf_grouping *grouping, size_t depth, mf_node *step)
{
    mf_plan *plan = grouping->plan;
    mf_loop_layout loop = {.list = grouping->list};
    step->first_word = (uint32_t)plan->words.count;
    mf_status status = MF_RESERVE(plan->code, 1);
    if (status == MF_OK)
        status = lay_out(&loop, grouping, depth, step);
    if (status == MF_OK)
        status = mf_generate_loop(&loop, plan, &step->kernel);
    if (status == MF_OK) {
        plan->code.items[plan->code.count++] = &step->kernel->object;
        step->word_count = (uint32_t)plan->words.count - step->first_word;
        step->byte_count = step->kernel->argument_bytes;
        shape_step(&loop, step);
    }
    for (size_t i = 0; i < loop.stages.count; i++)
        free(loop.stages.items[i]);
    free(loop.stages.items);
    free(loop.actions.items);
    free(loop.accesses.items);
    free(loop.data);
    return status;
}
