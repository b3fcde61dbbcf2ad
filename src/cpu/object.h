/* Questions about the ELF files that the C++ compiler makes. */
#ifndef MF_CPU_OBJECT_H
#define MF_CPU_OBJECT_H

#include "base/text.h"
#include "core/device/symbols.h"

/* The first three append symbols of an object file, one a line. */

/* The functions that lie in a section of their own with at least this alignment. */
mf_status mf_cpu_aligned_functions(const mf_text *object, uint64_t alignment, mf_text *out);

/* The thread-local variables that are used and not defined. */
mf_status mf_cpu_undefined_thread_locals(const mf_text *object, mf_text *out);

/* The variables with external linkage. */
mf_status mf_cpu_global_variables(const mf_text *object, mf_text *out);

/* Fills `out` with a symbol for each section of an object file in which every function and variable
 * has a section of its own. Any reference may be a write, since a relocation does not tell. */
mf_status mf_cpu_read_symbols(const char *object, size_t size, mf_symbols *out);

/* Fills `out` with the variables of a shared object, and no references. */
mf_status mf_cpu_read_variables(const char *library, size_t size, mf_symbols *out);

/* Gives the symbols their addresses in the shared object that is loaded at `base`. */
mf_status mf_cpu_locate_symbols(const char *library, size_t size, uintptr_t base,
                                mf_symbols *symbols);

#endif
