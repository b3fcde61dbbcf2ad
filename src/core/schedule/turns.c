#include "core/schedule/turns.h"

#include "core/data/aliases.h"
#include "core/data/residence.h"
#include "core/schedule/backlog.h"
#include "core/schedule/batch.h"
#include "core/state/lock.h"
#include "core/tasks/account.h"

/* Ends the alias's turn, so that another wrap can make an access of that mode. */
static mf_status end_turn(mf_context *context, mf_datum *alias, mf_mode mode)
{
    MF_TRY(mf_backlog_settle(context, &(mf_operand){.datum = alias, .mode = mode}, false));
    mf_batch_flush(context);
    if (!alias->home || alias->detached || alias->storage_freed)
        return MF_OK;
    mf_instance *home;
    context->epoch++;
    MF_TRY(mf_make_present(context, &(mf_operand){.datum = alias, .mode = MF_READ},
                           alias->home->device_state, &home));
    alias->barred |= mode & MF_WRITE ? MF_READ_WRITE : MF_WRITE;
    mf_marks marks = {0};
    mf_status status = mf_tracker_collect(&home->tracker, NULL, mode, &marks);
    if (status == MF_OK)
        status = mf_marks_wait(context, &marks);
    free(marks.items);
    return status;
}

/* A failure that concerns the alias's values now concerns the datum's. */
static void inherit_suspects(mf_datum *datum, mf_datum *alias)
{
    if (!datum->home || !alias->home)
        return;
    mf_region from = mf_region_of_span(mf_alias_span(alias, datum, mf_span_of(datum, NULL)));
    mf_region to = mf_region_of_span(mf_alias_span(datum, alias, from.span));
    mf_operand operands[] = {{.datum = alias, .region = &from, .mode = MF_READ},
                             {.datum = datum, .region = &to, .mode = MF_READ_WRITE}};
    mf_pass_on_suspects(&(mf_task_request){.task = {.use_count = 2}, .operands = operands}, NULL);
}

mf_status mf_take_turn(mf_context *context, mf_datum *datum, mf_mode mode)
{
    if (!(datum->barred & mode))
        return MF_OK;
    /* The group may change while the lock is let go. */
    MF_ARRAY(mf_datum *) aliases = {0};
    mf_status status = MF_OK;
    for (mf_datum *alias = NULL; status == MF_OK && (alias = mf_next_alias(datum, alias));)
        if ((status = MF_PUSH(aliases, alias)) == MF_OK)
            mf_retain(alias);
    for (size_t i = 0; i < aliases.count; i++) {
        if (status == MF_OK)
            status = end_turn(context, aliases.items[i], mode);
        if (datum->barred & MF_READ)
            inherit_suspects(datum, aliases.items[i]);
        mf_release_later(context, aliases.items[i]);
    }
    free((void *)aliases.items);
    MF_TRY(status);
    if (datum->barred & MF_READ) {
        MF_TRY(mf_backlog_settle(context, &(mf_operand){.datum = datum, .mode = MF_WRITE}, false));
        mf_batch_flush(context);
        mf_forget_copies(datum);
    }
    datum->barred &= mode & MF_WRITE ? 0 : MF_WRITE;
    return MF_OK;
}

/* What a list does to some elements of a datum. */
typedef struct usage {
    mf_span used;
    mf_span written;
    size_t first_task;
    size_t last_task;
} usage;

static usage usage_of(const mf_list *list, const mf_datum *datum, mf_span within)
{
    usage result = {.first_task = SIZE_MAX};
    for (size_t task = 0; task < list->tasks.count; task++) {
        mf_uses uses = mf_uses_of(list, task, task + 1);
        for (size_t i = 0; i < uses.count; i++) {
            mf_operand operand = mf_use_operand(list, &uses.items[i]);
            mf_span span = mf_span_intersection(within, mf_span_of(datum, operand.region));
            if (operand.datum != datum || mf_span_is_empty(span))
                continue;
            result.used = mf_span_hull(result.used, span);
            if (operand.mode & MF_WRITE)
                result.written = mf_span_hull(result.written, span);
            result.first_task = mf_min(result.first_task, task);
            result.last_task = task;
        }
    }
    return result;
}

static bool has_control_flow(const mf_list *list)
{
    for (size_t i = 0; i < list->tasks.count; i++)
        if (mf_opens_bracket(&list->tasks.items[i]) || list->tasks.items[i].kind == MF_TASK_CONTROL)
            return true;
    return false;
}

/* Whether the list may use through `other` what it writes through `writer`. One task may read one
 * wrap and write another; and host memory is read from a copy, which is made before a graph runs.
 */
static bool can_share(const mf_list *list, const mf_datum *writer, const mf_datum *other)
{
    usage writes = usage_of(list, writer, mf_alias_span(writer, other, mf_span_of(other, NULL)));
    usage uses = usage_of(list, other, mf_alias_span(other, writer, writes.written));
    if (mf_span_is_empty(uses.used))
        return true;
    if (!mf_span_is_empty(uses.written) || has_control_flow(list))
        return false;
    bool copied = !other->home->device_state && !writer->home->device_state && !list->needs_cut;
    return uses.last_task <= writes.first_task && (copied || uses.first_task == writes.last_task);
}

/* Sets *mixed if the list writes a wrap and uses an alias of it. */
static mf_status check_sharing(const mf_list *list, bool *mixed)
{
    for (size_t i = 0; i < list->slots.count; i++) {
        const mf_datum *writer = list->slots.items[i].datum;
        for (const mf_datum *other = NULL;
             list->slots.items[i].writes && (other = mf_next_alias(writer, other));) {
            if (!mf_list_find(list, other))
                continue;
            *mixed = true;
            if (!can_share(list, writer, other))
                return mf_fail(MF_INVALID_VALUE,
                               "%s and %s wrap memory that overlaps, and one task or scope writes "
                               "the first and uses the second; wrap it once and take views",
                               mf_datum_label(writer).text, mf_datum_label(other).text);
        }
    }
    return MF_OK;
}

static mf_mode mode_of(const mf_slot *slot)
{
    return slot->writes ? MF_READ_WRITE : MF_READ;
}

mf_status mf_take_turns(mf_context *context, const mf_list *list)
{
    const mf_slot *slots = list->slots.items;
    bool out_of_turn = false;
    for (size_t i = 0; i < list->slots.count; i++)
        out_of_turn |= (slots[i].datum->barred & mode_of(&slots[i])) != 0;
    if (!out_of_turn)
        return MF_OK;
    bool mixed = false;
    MF_TRY(check_sharing(list, &mixed));
    for (size_t i = 0; i < list->slots.count; i++)
        MF_TRY(mf_take_turn(context, slots[i].datum, mode_of(&slots[i])));
    /* After such a list it is nobody's turn. */
    for (size_t i = 0; mixed && i < list->slots.count; i++)
        if (mf_next_alias(slots[i].datum, NULL))
            slots[i].datum->barred = MF_READ_WRITE;
    return MF_OK;
}
