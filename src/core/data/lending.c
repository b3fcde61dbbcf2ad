#include "core/data/lending.h"

#include "base/process.h"
#include "core/data/aliases.h"
#include "core/data/payload.h"
#include "core/device/device.h"
#include "core/state/lock.h"

typedef struct allocation {
    mf_payload_holder holder;
    mf_device *device;
    mf_memory_kind kind;
    void *memory;
} allocation;

static void deallocate(void *pointer)
{
    const allocation *self = pointer;
    if (!mf_forked)
        MF_CALL(self->device, deallocate, self->kind, self->memory);
}

static mf_status become_home(mf_context *context, mf_instance *instance)
{
    mf_datum *datum = instance->datum;
    datum->home = instance;
    mf_status status = mf_aliases_add(context, datum);
    if (status != MF_OK) {
        datum->home = NULL;
        return status;
    }
    mf_chain_remove(&instance->device_state->residents, &instance->in_residents);
    mf_chain_remove(&context->data, &datum->in_context);
    mf_chain_insert(&context->wrapped, &datum->in_context, NULL);
    return MF_OK;
}

mf_status mf_lend_instance(mf_context *context, mf_instance *instance)
{
    mf_block *block = instance->block;
    if (!block)
        return MF_OK;
    allocation *owner;
    MF_TRY(mf_payload_object(NULL, sizeof *owner, (void *)&owner));
    mf_status status = instance->datum->home ? MF_OK : become_home(context, instance);
    if (status != MF_OK) {
        mf_release(owner);
        return status;
    }
    owner->holder.payload = (mf_payload){owner, deallocate};
    owner->device = block->heap->device;
    owner->kind = block->heap->kind;
    owner->memory = block->memory;
    instance->datum->owner = &owner->holder.object;
    instance->block = NULL;
    mf_heap_forget(block);
    return MF_OK;
}
