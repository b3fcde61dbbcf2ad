/* The driver takes code without its size, and so reads past the end of a file that is cut short. */
#ifndef MF_CUDA_FORMATS_H
#define MF_CUDA_FORMATS_H

#include "base/error.h"

/* MF_OK for PTX text, and for a cubin or fatbin whose tables all point inside `size` bytes. */
mf_status mf_check_code(const char *code, size_t size);

#endif
