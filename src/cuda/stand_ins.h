/* The stand-ins for the C and C++ headers that NVRTC lacks, as a folder for its include path.
 *
 * NVRTC also takes headers from memory, but such a name wins over every file: `#include "limits"`
 * in the toolkit's headers, or a user's own "math.h", would get ours. */
#ifndef MF_CUDA_STAND_INS_H
#define MF_CUDA_STAND_INS_H

#include <limits.h>

#include "base/embedded.h"

/* The name that includes the file, or NULL if it is no stand-in. */
const char *mf_stand_in_name(const mf_embedded *file);

/* Makes a private temporary folder of them, and leaves `folder` empty if that cannot be done. */
void mf_stand_ins_write(char folder[PATH_MAX]);

/* Removes such a folder, and leaves `folder` empty. */
void mf_stand_ins_remove(char folder[PATH_MAX]);

#endif
