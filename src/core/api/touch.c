/* mf_data_touch, with which the caller says that it has changed wrapped memory. It warns if earlier
 * work may see the change or undo it; see schedule/wrapped.h. */
#include "core/api/scope.h"
#include "core/data/aliases.h"
#include "core/data/data.h"
#include "core/data/residence.h"
#include "core/schedule/backlog.h"
#include "core/schedule/batch.h"
#include "core/schedule/conflict.h"
#include "core/state/lock.h"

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
    MF_TRY(mf_make_present(context, &write, datum->home->device_state, &home));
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
