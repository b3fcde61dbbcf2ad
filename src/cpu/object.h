/* Questions about an object file that the compiler has just made. Each appends symbols, one a line.
 */
#ifndef MF_CPU_OBJECT_H
#define MF_CPU_OBJECT_H

#include "base/text.h"

/* The functions that lie in a section of their own with at least this alignment. */
mf_status mf_cpu_aligned_functions(const mf_text *object, uint64_t alignment, mf_text *out);

/* The thread-local variables that are used and not defined. */
mf_status mf_cpu_undefined_thread_locals(const mf_text *object, mf_text *out);

#endif
