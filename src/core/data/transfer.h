/* Copies between the instances of a datum. Everything here needs the context's lock. */
#ifndef MF_CORE_DATA_TRANSFER_H
#define MF_CORE_DATA_TRANSFER_H

#include "core/data/datum.h"

/* Up to this size, a caller's bytes pass through page-locked memory and nothing blocks. */
enum {
    MF_STAGED_BYTES = 1 << 20
};

typedef enum mf_transfer_kind {
    MF_FOR_ACCESS,
    MF_FOR_EVICTION
} mf_transfer_kind;

/* Starts a copy on the data pool. The caller may change its wrapped pageable memory at any time, so
 * an upload from there and an eviction to there are done with that memory on return. */
mf_status mf_transfer(mf_context *context, mf_instance *to, mf_instance *from, mf_span span,
                      mf_transfer_kind kind);

/* Chooses a transfer lane for a copy that follows context->after. Uploads and downloads use
 * different lanes, so that an upload does not queue behind a download that waits for a kernel. */
mf_status mf_choose_data_lane(mf_context *context, const mf_device_state *device_state,
                              bool download, mf_lane **out);

/* Copies to the device through page-locked memory, so the caller may reuse `source` at once. */
mf_status mf_upload_staged(mf_context *context, mf_device_state *device_state, mf_lane *lane,
                           void *target, const void *source, uint64_t bytes);

#endif
