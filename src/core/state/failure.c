#include "core/state/failure.h"

#include <stdio.h>

#include "core/state/context.h"

void mf_charge_failure(mf_context *context, mf_account *account, uint64_t causes, mf_status status)
{
    /* A device reports its errors to whichever call comes next. */
    bool anyones = !account || status == MF_DEVICE_ERROR || status == MF_DEVICE_LOST;
    mf_failure *failure = anyones ? &context->failure : &account->failure;
    pthread_mutex_lock(&context->small_lock);
    if (failure->status == MF_OK) {
        failure->status = status;
        snprintf(failure->message, sizeof failure->message, "%s", mf_last_error());
    } else {
        failure->further++;
    }
    failure->causes |= causes;
    pthread_mutex_unlock(&context->small_lock);
}

void mf_defer_failure(mf_context *context, mf_status status)
{
    mf_charge_failure(context, NULL, UINT64_MAX, status);
}

mf_status mf_take_kept_failure(mf_context *context, mf_failure *failure, uint64_t causes)
{
    if (failure->status == MF_OK)
        return MF_OK;
    pthread_mutex_lock(&context->small_lock);
    mf_status status = failure->causes & causes ? failure->status : MF_OK;
    if (status != MF_OK) {
        if (failure->further)
            mf_set_error("%s (%zu more failed after it)", failure->message, failure->further);
        else
            mf_set_error("%s", failure->message);
        failure->status = MF_OK;
        failure->further = failure->causes = 0;
    }
    pthread_mutex_unlock(&context->small_lock);
    return status;
}

mf_status mf_fail_cancelled(void)
{
    return mf_fail(MF_CANCELLED, "the work was cancelled, and what it writes is unspecified");
}
