/* The driver takes code without its size, and so reads past the end of a file that is cut short. */
#ifndef MF_CUDA_FORMATS_H
#define MF_CUDA_FORMATS_H

#include "core/device/symbols.h"

/* MF_OK for PTX text, and for a cubin or fatbin whose tables all point inside `size` bytes. */
mf_status mf_check_code(const char *code, size_t size);

/* The symbols of code that has passed that check and ends with a zero byte, without addresses.
 * Machine code does not tell which kernel uses what, so there one nameless function stands for all
 * kernels, and uses every variable. If even the variables are hidden by compression, a nameless one
 * stands for them. */
mf_status mf_read_symbols(const char *code, size_t size, mf_symbols *out);

#endif
