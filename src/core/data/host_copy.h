/* Copies between a datum and the caller's memory. Everything here needs the context's lock. */
#ifndef MF_CORE_DATA_HOST_COPY_H
#define MF_CORE_DATA_HOST_COPY_H

#include "core/data/datum.h"

/* Overwrites a contiguous region on the device state. Beyond MF_STAGED_BYTES, `source` is in use
 * until *mark is reached. */
mf_status mf_store(mf_context *context, const mf_operand *operand, mf_device_state *device_state,
                   const void *source, mf_mark *mark);

/* Starts reading a contiguous region into `target`, which is page-locked or may block the call. */
mf_status mf_load(mf_context *context, const mf_operand *operand, mf_device_state *device_state,
                  void *target, mf_mark *mark);

#endif
