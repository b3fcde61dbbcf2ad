#include "core/data/payload.h"

#include "base/alloc.h"

void mf_payload_release(const mf_payload *payload)
{
    if (payload && payload->release)
        mf_call_keeping_error(payload->release, payload->pointer);
}

static void destroy_holder(void *self)
{
    mf_payload_holder *holder = self;
    mf_payload_release(&holder->payload);
    free(holder);
}

mf_status mf_payload_object(const mf_payload *payload, size_t size, void *out)
{
    mf_payload_holder *holder = mf_allocate(1, size);
    if (!holder) {
        mf_payload_release(payload);
        return MF_OUT_OF_MEMORY;
    }
    mf_object_init(&holder->object, destroy_holder);
    holder->payload = payload ? *payload : (mf_payload){0};
    memcpy(out, &holder, sizeof(void *));
    return MF_OK;
}

const mf_payload *mf_payload_of(const mf_object *object)
{
    return object->destroy == destroy_holder ? &((const mf_payload_holder *)object)->payload : NULL;
}
