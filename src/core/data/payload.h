/* Payloads: a caller's pointer and its release function, as a counted object. */
#ifndef MF_CORE_DATA_PAYLOAD_H
#define MF_CORE_DATA_PAYLOAD_H

#include "base/object.h"
#include "moonflow.h"

typedef struct mf_payload_holder {
    mf_object object;
    mf_payload payload;
} mf_payload_holder;

/* Accepts NULL. */
void mf_payload_release(const mf_payload *payload);

/* An object whose last release releases the payload. On failure the payload is released at once. */
mf_status mf_payload_object(const mf_payload *payload, size_t size, void *out);

/* The payload of such an object; NULL for any other. */
const mf_payload *mf_payload_of(const mf_object *object);

#endif
