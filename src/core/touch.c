#include "core/touch.h"

#include "core/aliases.h"
#include "core/backlog.h"
#include "core/passes/batch.h"
#include "core/residence.h"

/* ---- Work that joins the backlog ---- */

/* Whether the task, or one inside it, gets pointers to host memory. */
static bool uses_host_memory(const mf_list *list, size_t task)
{
    const void *object = list->details.items[task].object;
    if (list->tasks.items[task].kind == MF_TASK_RUNNER)
        return ((const mf_runner_task *)object)->on_host;
    if (list->tasks.items[task].kind != MF_TASK_CONTROL)
        return false;
    const mf_control *control = object;
    return (control->bodies[0] && control->bodies[0]->runner) ||
           (control->bodies[1] && control->bodies[1]->runner);
}

/* Whether the access will reach the datum's home when its task runs. */
static bool uses_home(const mf_list *list, size_t task, const mf_datum *datum)
{
    if (!uses_host_memory(list, task))
        return false;
    if (list->tasks.items[task].kind == MF_TASK_RUNNER)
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

/* Returns whether the station has what the access needs of the home. It evicts nothing, since the
 * jobs in front need their data first. */
static bool fetch(mf_context *context, const mf_operand *operand, mf_station *station)
{
    mf_operand read = {.datum = operand->datum, .region = operand->region, .mode = MF_READ};
    if (!mf_reads_home(operand))
        return true;
    uint64_t bytes = read.datum->count * read.datum->element_size + MF_BLOCK_ALIGNMENT - 1;
    bool fits = mf_instance_on(read.datum, station) ||
                station->memory.in_use + bytes / MF_BLOCK_ALIGNMENT * MF_BLOCK_ALIGNMENT <=
                    mf_min(station->memory.limit, station->device->info.memory_bytes);
    if (!fits || mf_backlog_holds(context, &read))
        return false;
    mf_instance *instance;
    context->epoch++;
    return mf_keep_device_error(context, mf_make_present(context, &read, station, &instance)) ==
           MF_OK;
}

static bool is_flush(const mf_list *list, size_t task)
{
    return list->tasks.items[task].kind == MF_TASK_RUNNER &&
           !((const mf_runner_task *)list->details.items[task].object)->runner;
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
                       context->stations[list->details.items[task].place->device->index])))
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

/* ---- Touching ---- */

/* Whether a copy into or out of the home is under way. The caller's own streams do not count. */
static mf_status find_copy(mf_context *context, const mf_operand *change, bool *found)
{
    mf_marks *marks = &context->after;
    marks->count = 0;
    MF_TRY(mf_tracker_collect(&change->datum->home->tracker, change->region, MF_WRITE, marks));
    size_t kept = 0;
    for (size_t i = 0; i < marks->count; i++)
        if (!mf_mark_lane(context, marks->items[i])->foreign)
            marks->items[kept++] = marks->items[i];
    marks->count = kept;
    bool reached;
    MF_TRY(mf_marks_query(context, marks, &reached));
    *found = !reached;
    return MF_OK;
}

static mf_status warn_of_change(const mf_datum *datum, const char *when)
{
    return mf_warn(datum->context, NULL,
                   "the memory of %s was changed while %s; wait for the data first (ready, get or "
                   "sync), or use set",
                   mf_datum_label(datum).text, when);
}

static mf_status warn_of_queued_work(const mf_datum *datum)
{
    return warn_of_change(datum, "an earlier task had yet to use it");
}

/* Warns if earlier work may see the change, or undo it. */
static mf_status warn_of_earlier_work(mf_scope *scope, const mf_operand *change)
{
    mf_context *context = scope->context;
    const mf_datum *datum = change->datum;
    if (mf_scope_uses(scope, change))
        return mf_warn(context, NULL,
                       "%s is touched after a task of the open scope has used it, and that task "
                       "will run after the change; use set, which is a task itself",
                       mf_datum_label(datum).text);
    if (!mf_wraps_host_memory(datum))
        return MF_OK;
    bool copying;
    MF_TRY(find_copy(context, change, &copying));
    mf_region awaited =
        mf_region_of_span(mf_span_intersection(datum->awaited, mf_span_of(datum, change->region)));
    bool queued =
        !mf_span_is_empty(awaited.span) &&
        mf_backlog_holds(
            context, &(mf_operand){.datum = change->datum, .region = &awaited, .mode = MF_WRITE});
    if (copying)
        return warn_of_change(datum, "a copy of it was in flight");
    return queued ? warn_of_queued_work(datum) : MF_OK;
}

/* Makes the home the only holder of the span. */
static mf_status take_from_home(mf_context *context, mf_datum *datum, mf_span span)
{
    mf_region region = mf_region_of_span(span);
    mf_operand write = {.datum = datum, .region = &region, .mode = MF_WRITE};
    mf_instance *home;
    MF_TRY(mf_make_present(context, &write, datum->home->station, &home));
    mf_note_access(&write, home);
    datum->touched = true;
    return MF_OK;
}

/* Row by row, so that what lies between a tile's rows keeps its newer values. */
static mf_status take_rows(mf_context *context, const mf_data *data)
{
    size_t outer = mf_is_contiguous(data->region) ? 0 : data->shape.rank - 1;
    uint64_t length = outer ? data->shape.extents[outer] : data->count;
    context->epoch++;
    for (uint64_t row = 0; row * length < data->count; row++) {
        uint64_t first = data->bounds.span.first;
        for (uint64_t k = outer, rest = row; k-- > 0; rest /= data->shape.extents[k])
            first += rest % data->shape.extents[k] * data->shape.strides[k];
        mf_span span = {first, first + length};
        MF_TRY(take_from_home(context, data->datum, span));
        for (mf_datum *alias = NULL; (alias = mf_next_alias(data->datum, alias));)
            if (!alias->detached)
                MF_TRY(take_from_home(context, alias, mf_alias_span(alias, data->datum, span)));
    }
    return MF_OK;
}

static mf_status warn_for_all_wraps(mf_scope *scope, const mf_operand *change)
{
    MF_TRY(warn_of_earlier_work(scope, change));
    mf_span span = mf_span_of(change->datum, change->region);
    for (mf_datum *alias = NULL; (alias = mf_next_alias(change->datum, alias));) {
        mf_region region = mf_region_of_span(mf_alias_span(alias, change->datum, span));
        if (!mf_span_is_empty(region.span))
            MF_TRY(warn_of_earlier_work(
                scope, &(mf_operand){.datum = alias, .region = &region, .mode = MF_WRITE}));
    }
    return MF_OK;
}

static mf_status settle_all_wraps(mf_context *context, const mf_operand *change)
{
    MF_TRY(mf_backlog_settle(context, change, false));
    for (mf_datum *alias = NULL; (alias = mf_next_alias(change->datum, alias));) {
        if (!alias->backlog)
            continue;
        mf_operand whole = {.datum = mf_retain(alias), .mode = MF_WRITE};
        mf_status status = mf_backlog_settle(context, &whole, false);
        mf_release_later(context, alias);
        MF_TRY(status);
        alias = NULL; /* the group may have changed meanwhile */
    }
    mf_batch_flush(context);
    return MF_OK;
}

static uint64_t evictions_of_all_wraps(const mf_datum *datum)
{
    uint64_t count = datum->evictions;
    for (const mf_datum *alias = NULL; (alias = mf_next_alias(datum, alias));)
        count += alias->evictions;
    return count;
}

static mf_status touch(mf_scope *scope, const mf_data *data, const mf_operand *change)
{
    MF_TRY(mf_check_wrapped(data->datum));
    MF_TRY(warn_for_all_wraps(scope, change));
    uint64_t evictions = evictions_of_all_wraps(data->datum);
    MF_TRY(settle_all_wraps(scope->context, change));
    MF_TRY(mf_check_wrapped(data->datum));
    /* The jobs that have just run may have pushed the data out, over the change. */
    if (mf_wraps_host_memory(data->datum) && evictions_of_all_wraps(data->datum) > evictions)
        MF_TRY(warn_of_queued_work(data->datum));
    return take_rows(scope->context, data);
}

mf_status mf_data_touch_from(mf_scope *scope, mf_data *data)
{
    mf_context *context = data->datum->context;
    mf_operand change;
    MF_TRY(mf_context_check(context));
    MF_TRY(mf_operand_of(context, data, MF_READ, MF_NO_ARGUMENT, &change));
    MF_TRY(mf_check_temps(&context->root, &change, 1));
    change.mode = MF_WRITE;
    MF_TRY(mf_lock(context));
    return mf_unlock(context, touch(scope, data, &change));
}

mf_status mf_data_touch(mf_data *data)
{
    return mf_data_touch_from(mf_head(data->datum->context), data);
}
