/* Data over page-locked memory, for the runtime's own use. */
#ifndef MF_CORE_API_WRAP_H
#define MF_CORE_API_WRAP_H

#include "core/streams/device_state.h"

/* Fixed data over idle page-locked memory of the device state's, for a task's own purposes. It
 * starts as a copy of `values`, unless that is NULL. */
mf_status mf_data_staging(mf_context *context, mf_device_state *device_state, mf_type type,
                          uint64_t count, const void *values, mf_data **out);

#endif
