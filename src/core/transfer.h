/* Copies: between instances, and between a datum and the caller's memory. Everything here needs the
 * context's lock. */
#ifndef MF_CORE_TRANSFER_H
#define MF_CORE_TRANSFER_H

#include "core/data.h"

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

/* Overwrites a contiguous region on the station. Beyond MF_STAGED_BYTES, `source` is in use until
 * *mark is reached. */
mf_status mf_store(mf_context *context, const mf_operand *operand, mf_station *station,
                   const void *source, mf_mark *mark);

/* Starts reading a contiguous region into `target`, which is page-locked or may block the call. */
mf_status mf_load(mf_context *context, const mf_operand *operand, mf_station *station, void *target,
                  mf_mark *mark);

#endif
