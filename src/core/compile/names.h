/* The names of kernels: from a linker's symbol, and guessed from source text. */
#ifndef MF_CORE_COMPILE_NAMES_H
#define MF_CORE_COMPILE_NAMES_H

#include "base/text.h"

/* Appends the name, such as "physics::step", of the function with this symbol. Returns whether that
 * name is all it takes to refer to it: for an instance of a template it is not. */
bool mf_name_of_symbol(const char *symbol, mf_text *out);

/* Appends, one a line, the names of the __global__ functions that `source` defines, and returns
 * true, if the text is so plain that it can hold no others. A guess still needs the compiler. */
bool mf_guess_kernels(const char *source, mf_text *out);

#endif
