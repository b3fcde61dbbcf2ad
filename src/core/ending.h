/* The end of a script that has not waited for its work: its failures are printed, since no call is
 * left to raise them. The binding's part of this is in moonflow_private.h. */
#ifndef MF_CORE_ENDING_H
#define MF_CORE_ENDING_H

#include "core/context.h"

/* From the one call to the other, `exit` prints the context's failures if a script uses it. */
void mf_exit_watch(mf_context *context);
void mf_exit_unwatch(mf_context *context);

/* Called once the device's driver is up, so that the printing comes before the driver's own exit.
 */
void mf_exit_prepare(const mf_device *device);

#endif
