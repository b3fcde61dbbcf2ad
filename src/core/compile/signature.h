/* A kernel's parameters: from the compiler's codes, or from a C parameter list. */
#ifndef MF_CORE_COMPILE_SIGNATURE_H
#define MF_CORE_COMPILE_SIGNATURE_H

#include "moonflow.h"

/* Each sets the parameters and argument_bytes of a kernel that has none yet. */
mf_status mf_signature_from_codes(mf_kernel *kernel, const uint64_t *codes, size_t count);
mf_status mf_signature_from_text(mf_kernel *kernel, const char *text);

bool mf_signature_matches(const mf_kernel *kernel, const uint64_t *codes, size_t count);

#endif
