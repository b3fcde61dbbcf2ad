#include "core/execute/invocation.h"

#include "base/alloc.h"
#include "core/state/thread.h"

typedef struct invocation {
    mf_object object;
    mf_context *context; /* which waits for the call before it ends */
    mf_host_call call;
} invocation;

mf_status mf_invocation_create(mf_context *context, const void *arguments, size_t size,
                               mf_object **out)
{
    invocation *self;
    MF_TRY(MF_NEW(self, 1));
    mf_object_init(&self->object, free);
    self->context = context;
    memcpy(&self->call, arguments, size);
    *out = &self->object;
    return MF_OK;
}

void mf_invocation_charge(char *arguments, const mf_account *account)
{
    uintptr_t address = (uintptr_t)account;
    memcpy(arguments + offsetof(mf_host_call, account), &address, sizeof address);
}

void mf_invoke(void *argument)
{
    invocation *self = argument;
    mf_this_thread.in_host_node++;
    mf_status status = self->call.function(self->call.payload, self->call.pointers);
    mf_this_thread.in_host_node--;
    if (status != MF_OK)
        mf_charge_failure(
            self->context, self->call.account, MF_CAUSE_HOST,
            mf_fail(MF_TASK_FAILED, "a host task returned %s", mf_status_name(status)));
}
