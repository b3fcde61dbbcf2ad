/* The parts are the longest runs of tasks that one device can hold in a graph, and the tasks
 * between them. They share their temps, which therefore become ordinary data.
 *
 * A task that packs or unpacks a temp for the executor's task beside it is an escort. It gets a
 * part of its own, so that the executor's task waits only for the packing, and other work does not
 * wait for the executor. */
#include "core/tasks/cut.h"

#include "core/device/place.h"
#include "core/tasks/linkage.h"
#include "core/tasks/seal.h"

enum {
    NEIGHBOURS = 24
};

/* Peers stay together, and so do a bracket and the step before it. */
static size_t unit_end(const mf_list *list, size_t task)
{
    return mf_sets_condition(&list->tasks.items[task]) ? mf_list_bracket_end(list, task + 1) + 1
                                                       : mf_list_peers_end(list, task);
}

static bool is_executor_task(const mf_list *list, size_t task)
{
    return task < list->tasks.count && list->tasks.items[task].kind == MF_TASK_EXECUTOR;
}

static bool shares_temp_with_executor(const mf_list *list, size_t task, size_t neighbour)
{
    if (!is_executor_task(list, neighbour))
        return false;
    mf_uses uses = mf_uses_of(list, task, task + 1);
    mf_uses others = mf_uses_of(list, neighbour, neighbour + 1);
    for (size_t i = 0; i < uses.count * others.count; i++) {
        uint32_t slot = uses.items[i / others.count].slot;
        if (slot == others.items[i % others.count].slot && list->slots.items[slot].datum->temp)
            return true;
    }
    return false;
}

static bool is_escort(const mf_list *list, size_t task)
{
    return task < list->tasks.count && list->tasks.items[task].kind < MF_TASK_HOST &&
           (shares_temp_with_executor(list, task, task - 1) ||
            shares_temp_with_executor(list, task, task + 1));
}

static bool stands_alone(const mf_list *list, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++)
        if (list->tasks.items[i].kind >= MF_TASK_EXECUTOR ||
            mf_place_pool(list->details.items[i].place))
            return true;
    return end == first + 1 && is_escort(list, first);
}

static mf_status add_part(mf_list *list, size_t first, size_t end, bool alone)
{
    if (first == end)
        return MF_OK;
    mf_list *part;
    MF_TRY(MF_RESERVE(list->parts, 1));
    MF_TRY(mf_list_create(&part));
    list->parts.items[list->parts.count++] = part;
    MF_TRY(mf_list_extend(part, list, first, end - first, 0));
    const mf_task *task = part->tasks.items;
    bool needs_graph = task->kernel && task->kernel->linkage.fault; /* only that links it */
    part->direct = alone && task->kind <= MF_TASK_HOST && !needs_graph;
    return mf_list_seal(part, false);
}

static bool is_host_side(const mf_list *list, size_t task)
{
    return is_executor_task(list, task) || is_escort(list, task);
}

/* Whether tasks `first` up to `end` conflict with the executor's tasks and escorts that begin at
 * `task`. `step` is 1 to look forwards and -1 to look backwards. */
static bool meets_host(const mf_list *list, size_t first, size_t end, size_t task, int step)
{
    mf_uses uses = mf_uses_of(list, first, end);
    for (size_t seen = 0; seen < NEIGHBOURS && is_host_side(list, task);
         seen++, task += (size_t)step) {
        mf_uses others = mf_uses_of(list, task, task + 1);
        for (size_t i = 0; i < uses.count * others.count; i++) {
            const mf_use *a = &uses.items[i / others.count];
            const mf_use *b = &others.items[i % others.count];
            if (a->slot == b->slot && (a->mode | b->mode) & MF_WRITE &&
                (is_executor_task(list, task) ? mf_spans_overlap : mf_regions_overlap)(
                    mf_use_region(list, a), mf_use_region(list, b)))
                return true;
        }
    }
    return false;
}

static mf_status add_stretch(mf_list *list, size_t first, size_t end, bool overlap)
{
    size_t head_end = first;
    while (overlap && is_host_side(list, first - 1) && head_end < end &&
           !meets_host(list, head_end, unit_end(list, head_end), first - 1, -1))
        head_end = unit_end(list, head_end);
    size_t tail = end;
    if (overlap && is_host_side(list, end)) {
        tail = head_end;
        for (size_t task = head_end; task < end; task = unit_end(list, task))
            if (meets_host(list, task, unit_end(list, task), end, 1))
                tail = unit_end(list, task);
    }
    MF_TRY(add_part(list, first, head_end, false));
    MF_TRY(add_part(list, head_end, tail, false));
    return add_part(list, tail, end, false);
}

/* Spans that cover what the parts so far do with a slot. */
typedef struct reach {
    mf_span used;
    mf_span written;
} reach;

static void widen(mf_span *span, mf_span other)
{
    span->first = span->end ? mf_min(span->first, other.first) : other.first;
    span->end = mf_max(span->end, other.end);
}

static reach *reach_of(const mf_list *list, reach *reaches, const mf_operand *operand)
{
    return &reaches[mf_list_find(list, operand->datum) - list->slots.items];
}

/* A token has no elements, yet orders its tasks. */
static mf_span extent_of(const mf_operand *operand)
{
    return operand->region ? operand->region->span : (mf_span){0, UINT64_MAX};
}

/* Marks the parts that conflict with no earlier part. The backlog would otherwise compare each of
 * them with all the earlier ones. */
static mf_status find_leading_parts(mf_list *list)
{
    reach *reaches;
    MF_TRY(MF_NEW(reaches, list->slots.count + 1));
    for (size_t i = 0; i < list->parts.count; i++) {
        mf_list *part = list->parts.items[i];
        part->leads = !part->executor;
        for (size_t k = 0; k < part->uses.count; k++) {
            mf_operand operand = mf_use_operand(part, &part->uses.items[k]);
            const reach *before = reach_of(list, reaches, &operand);
            mf_span rival = operand.mode & MF_WRITE ? before->used : before->written;
            mf_span own = extent_of(&operand);
            part->leads &= own.end <= rival.first || rival.end <= own.first;
        }
        for (size_t k = 0; k < part->uses.count; k++) {
            mf_operand operand = mf_use_operand(part, &part->uses.items[k]);
            reach *after = reach_of(list, reaches, &operand);
            widen(&after->used, extent_of(&operand));
            if (operand.mode & MF_WRITE)
                widen(&after->written, extent_of(&operand));
        }
    }
    free(reaches);
    return MF_OK;
}

mf_status mf_cut(mf_list *list, bool singly, bool overlap)
{
    size_t run = 0;
    for (size_t task = 0, end; task < list->tasks.count; task = end) {
        end = unit_end(list, task);
        bool alone = singly || stands_alone(list, task, end);
        if (alone ||
            list->details.items[task].place->device != list->details.items[run].place->device) {
            MF_TRY(add_stretch(list, run, task, overlap));
            run = alone ? end : task;
        }
        if (alone)
            MF_TRY(add_part(list, task, end, true));
    }
    MF_TRY(add_stretch(list, run, list->tasks.count, overlap));
    return find_leading_parts(list);
}
