#include "core/state/quota.h"

#include <inttypes.h>

#include "base/alloc.h"

struct mf_quota {
    mf_object object;
    atomic_uint_least64_t caps[MF_QUOTA_KINDS]; /* 0 means none */
    atomic_uint_least64_t taken[MF_QUOTA_KINDS];
};

/* What can be given back runs out as memory does, so that the binding collects and tries again. */
static const struct {
    mf_status status;
    const char *unit;
} kinds[MF_QUOTA_KINDS] = {
    [MF_QUOTA_TASKS] = {MF_OUT_OF_MEMORY, "recorded tasks at a time"},
    [MF_QUOTA_COMPILES] = {MF_FORBIDDEN, "compiles"},
    [MF_QUOTA_COPY_BYTES] = {MF_OUT_OF_MEMORY, "bytes of copies, on other devices or kept for set"},
};

mf_status mf_quota_create(mf_quota **out)
{
    MF_TRY(MF_NEW(*out, 1));
    mf_object_init(&(*out)->object, free);
    return MF_OK;
}

void mf_quota_set(mf_quota *quota, mf_quota_kind kind, uint64_t cap)
{
    quota->caps[kind] = cap;
}

void mf_quota_close(mf_quota *quota)
{
    for (size_t kind = 0; quota && kind < MF_QUOTA_KINDS; kind++)
        quota->caps[kind] = 0;
    mf_release(quota);
}

mf_status mf_quota_take(mf_quota *quota, mf_quota_kind kind, uint64_t amount)
{
    if (!quota)
        return MF_OK;
    uint64_t cap = quota->caps[kind];
    uint64_t taken = quota->taken[kind];
    do {
        if (cap && (amount > cap || taken > cap - amount))
            return mf_fail(kinds[kind].status, "the host allows %" PRIu64 " %s", cap,
                           kinds[kind].unit);
    } while (!atomic_compare_exchange_weak(&quota->taken[kind], &taken, taken + amount));
    return MF_OK;
}

void mf_allotment_close(mf_allotment *allotment)
{
    if (!allotment->quota)
        return;
    allotment->quota->taken[allotment->kind] -= allotment->amount;
    mf_release(allotment->quota);
    *allotment = (mf_allotment){0};
}
