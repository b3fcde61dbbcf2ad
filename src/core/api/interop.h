/* Lending data to the caller's own code. */
#ifndef MF_CORE_API_INTEROP_H
#define MF_CORE_API_INTEROP_H

#include "base/object.h"
#include "core/device/backend.h"

typedef struct mf_loan {
    void *address;    /* of the first element; NULL if there is none */
    mf_device *gpu;   /* NULL for memory that the host can use */
    mf_object *owner; /* retained, or NULL: keeps the memory */
    bool read_only;
} mf_loan;

/* Brings the data up to date where it wraps memory, or else on the current device, and lends that
 * memory; see core/data/lending.h. If it is a GPU's, `stream` is ordered after the tasks on the
 * data. Otherwise, or if `stream` is NULL, the call waits for them. */
mf_status mf_data_lend(mf_data *data, void *stream, mf_loan *out);

#endif
