/* Decoding a compiled kernel's symbol and the codes of its parameters. Both the core and the back
 * ends use this. */
#ifndef MF_CORE_DEVICE_ABI_H
#define MF_CORE_DEVICE_ABI_H

#include "core/device/backend.h"

/* Appends the name, such as "physics::step", of the function or variable with this symbol. Returns
 * whether that name is all it takes to refer to it: for an instance of a template it is not. */
bool mf_name_of_symbol(const char *symbol, mf_text *out);

/* A code of kernels/signature.cuh, as a parameter with no offset yet. */
mf_parameter mf_decode_parameter(uint64_t code);

/* Where the parameter lies if the one before it ends at `end`. */
uint64_t mf_offset_after(uint64_t end, const mf_parameter *parameter);

/* Fills in `count` parameters, offsets included. */
void mf_lay_out(const uint64_t *codes, size_t count, mf_parameter *out);

#endif
