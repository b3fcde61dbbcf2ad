/* Beginning and ending a profile. */
#include "core/api/wait.h"
#include "core/state/loading.h"
#include "core/state/lock.h"
#include "core/streams/timeline.h"

mf_status mf_profile_begin(mf_context *context, mf_profile **out)
{
    mf_profile *profile;
    MF_TRY(mf_check_may_wait(context, "profile"));
    MF_TRY(mf_sync(context));
    mf_await_compiles(context);
    MF_TRY(mf_profile_create(context, &profile));
    mf_status status = mf_lock(context);
    if (status == MF_OK)
        status = mf_unlock(context, mf_timeline_attach(context, profile));
    if (status == MF_OK)
        *out = profile;
    else
        mf_release(profile);
    return status;
}

mf_status mf_profile_end(mf_profile *profile, const mf_profile_row **rows, size_t *count)
{
    if (!profile->ended) {
        mf_context *context = profile->context;
        MF_TRY(mf_check_may_wait(context, "profile"));
        MF_TRY(mf_sync(context));
        mf_await_compiles(context);
        MF_TRY(mf_lock(context));
        mf_timeline_detach(context, profile);
        profile->ended = true;
        mf_profile_sort(profile);
        MF_TRY(mf_unlock(context, MF_OK));
        MF_TRY(mf_sync(context)); /* measuring may have failed */
    }
    *rows = profile->rows.items;
    *count = profile->rows.count;
    return MF_OK;
}

void mf_profile_release(mf_profile *profile)
{
    mf_release(profile);
}
