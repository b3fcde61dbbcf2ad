/* The names of kernels. */
#ifndef MF_CORE_COMPILE_NAMES_H
#define MF_CORE_COMPILE_NAMES_H

#include "base/text.h"

/* Appends the name, such as "physics::step", of the function with this symbol. Returns whether that
 * name is all it takes to refer to it: for an instance of a template it is not. */
bool mf_name_of_symbol(const char *symbol, mf_text *out);

/* Fails unless the name can be pasted into source as one expression. */
mf_status mf_check_kernel_name(const char *name);

#endif
