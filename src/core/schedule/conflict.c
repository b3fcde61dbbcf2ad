/* Conflicts with a job that holds its data for a while are judged by spans, because that is what
 * moves between memories. Tasks of one executor also start in order, since they may share Lua state
 * or a communicator. */
#include "core/schedule/conflict.h"

/* A list with more accesses than this counts as using all of each datum. */
enum {
    EXACT_USES = 256
};

static bool list_holds(const mf_list *list, const mf_operand *operand, bool by_spans)
{
    const mf_slot *slot = mf_list_find(list, operand->datum);
    if (!slot || !(slot->writes || operand->mode & MF_WRITE))
        return false;
    if (!operand->region || list->uses.count > EXACT_USES)
        return true;
    for (size_t i = 0; i < list->uses.count; i++) {
        mf_operand other = mf_use_operand(list, &list->uses.items[i]);
        if (other.datum == operand->datum && (other.mode | operand->mode) & MF_WRITE &&
            (by_spans ? mf_spans_overlap : mf_regions_overlap)(other.region, operand->region))
            return true;
    }
    return false;
}

bool mf_job_shares_data(const mf_job *earlier, const mf_list *list)
{
    const mf_list *other = earlier->list;
    bool by_spans = earlier->running || other->needs_cut || list->needs_cut;
    const mf_list *few = other->uses.count < list->uses.count ? other : list;
    for (size_t i = 0; i < few->uses.count; i++) {
        mf_operand operand = mf_use_operand(few, &few->uses.items[i]);
        if (list_holds(few == list ? other : list, &operand, by_spans))
            return true;
    }
    return false;
}

static bool conflicts(const mf_job *earlier, const mf_list *list)
{
    const mf_list *other = earlier->list;
    return (!earlier->called && other->executor && list->executor &&
            (other->executor == list->executor || other->several_runners ||
             list->several_runners)) ||
           mf_job_shares_data(earlier, list);
}

mf_job *mf_find_conflict(mf_link *link, const mf_list *list)
{
    while (link && !conflicts(mf_job_of(link), list))
        link = link->previous;
    return mf_job_of(link);
}

bool mf_is_apart(const mf_list *list)
{
    for (size_t i = 0; i < list->slots.count; i++) {
        const mf_slot *slot = &list->slots.items[i];
        if (slot->writes ? slot->datum->backlog : slot->datum->backlog_writers)
            return false;
    }
    return !list->executor;
}

bool mf_backlog_blocks(const mf_context *context, const mf_list *list)
{
    return context->backlog.count && !mf_is_apart(list) &&
           mf_find_conflict(context->backlog.last, list);
}

bool mf_backlog_holds(const mf_context *context, const mf_operand *operand)
{
    for (mf_link *link = context->backlog.last; link && operand->datum->backlog;
         link = link->previous)
        if (list_holds(mf_job_of(link)->list, operand, true))
            return true;
    return false;
}

mf_datum *mf_backlog_held_wrap(const mf_context *context)
{
    for (mf_link *link = context->wrapped.first; link && context->backlog.count;
         link = link->next) {
        mf_datum *datum = MF_MEMBER(link, mf_datum, in_context);
        if (mf_backlog_holds(context, &(mf_operand){.datum = datum, .mode = MF_READ}))
            return datum;
    }
    return NULL;
}
