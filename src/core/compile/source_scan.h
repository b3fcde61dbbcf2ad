/* A quick scan of source without the compiler. Each answer is false where a macro, an include or
 * anything unusual could make it wrong; the caller then takes a slower way. */
#ifndef MF_CORE_COMPILE_SOURCE_SCAN_H
#define MF_CORE_COMPILE_SOURCE_SCAN_H

#include "core/compile/program.h"

typedef struct mf_source_scan {
    bool lists_all; /* `kernels` has every kernel that is not a template, if the source compiles */
    bool stateless; /* it has no variable that outlives a launch and that kernels can change */
    bool has_constants; /* if `stateless`: whether it has __constant__ variables */
    mf_strings kernels; /* owned */
} mf_source_scan;

void mf_scan_source(const mf_source *source, mf_source_scan *out);

/* After a compile_error: if the source seems to hold host code, says so ahead of the message. */
void mf_blame_host_code(const mf_source *source);

#endif
