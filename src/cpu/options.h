/* Translates a source's NVRTC options into options for the host's C++ compiler. */
#ifndef MF_CPU_OPTIONS_H
#define MF_CPU_OPTIONS_H

#include "core/device/backend.h"

/* Appends to a command, and to the text of a header that sets the source's macros. A flag that
 * NVRTC would not know is a compile error. */
mf_status mf_cpu_add_options(mf_text *command, mf_text *macros, const mf_source *source);

/* The CUDA Toolkit's folder, which may not exist. */
const char *mf_cpu_toolkit(void);

#endif
