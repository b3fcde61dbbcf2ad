/* Quotas: the caps of mf_lua_limits that the core enforces. A restricted state has one, which its
 * scopes, data and bodies retain. Any thread may call these, with or without a lock. */
#ifndef MF_CORE_STATE_QUOTA_H
#define MF_CORE_STATE_QUOTA_H

#include "base/object.h"
#include "moonflow_private.h"

/* What one holder has taken of a quota. Zeroed, it has no quota and counts nothing. */
typedef struct mf_allotment {
    mf_quota *quota; /* retained */
    mf_quota_kind kind;
    uint64_t amount;
} mf_allotment;

/* Takes `amount` for good, or fails and takes nothing. `quota` may be NULL. */
mf_status mf_quota_take(mf_quota *quota, mf_quota_kind kind, uint64_t amount);

/* Adds to the allotment, or fails and changes nothing. */
static inline mf_status mf_allot(mf_allotment *allotment, uint64_t amount)
{
    if (!allotment->quota)
        return MF_OK;
    mf_status status = mf_quota_take(allotment->quota, allotment->kind, amount);
    allotment->amount += status == MF_OK ? amount : 0;
    return status;
}

/* Gives all of it back, and zeroes it. */
void mf_allotment_close(mf_allotment *allotment);

/* The tasks that a name or a label counts as, beside the one that it belongs to. */
static inline uint64_t mf_tasks_for_text(size_t bytes)
{
    return bytes / 1024;
}

#endif
