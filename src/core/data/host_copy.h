/* Copies between a datum and the caller's memory. Everything here needs the context's lock. */
#ifndef MF_CORE_DATA_HOST_COPY_H
#define MF_CORE_DATA_HOST_COPY_H

#include "core/data/datum.h"

static inline uint64_t mf_contiguous_bytes(const mf_operand *operand)
{
    mf_span span = mf_span_of(operand->datum, operand->region);
    return (span.end - span.first) * operand->datum->element_size;
}

/* Overwrites a contiguous region on the device state. Beyond MF_STAGED_BYTES, `source` is in use
 * until *mark is reached. */
mf_status mf_store(mf_context *context, const mf_operand *operand, mf_device_state *device_state,
                   const void *source, mf_mark *mark);

/* Starts reading a contiguous region into `target`, which is page-locked or may block the call. */
mf_status mf_load(mf_context *context, const mf_operand *operand, mf_device_state *device_state,
                  void *target, mf_mark *mark);

/* The same into any memory, and waits for it, with the lock suspended. */
mf_status mf_read_from_device(mf_context *context, const mf_operand *operand,
                              mf_device_state *device_state, void *target);

/* Waits, with the lock held, until the instance may be accessed. Unless `target` is NULL, it then
 * copies a contiguous region from the instance, which the host must be able to address. */
mf_status mf_read_in_place(mf_context *context, const mf_operand *operand,
                           const mf_instance *instance, void *target);

#endif
