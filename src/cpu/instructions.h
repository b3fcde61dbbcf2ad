/* Which instructions a shared object may hold. Its compiler knows, so every source ends with a
 * note that lists them: the architecture, then Linux's names for its extensions. */
#ifndef MF_CPU_INSTRUCTIONS_H
#define MF_CPU_INSTRUCTIONS_H

#include "base/text.h"

/* Appends the source of the note. */
void mf_cpu_write_instructions(mf_text *source);

/* Appends the list in a shared object's note, such as "x86-64 ssse3 avx". */
mf_status mf_cpu_read_instructions(const char *library, size_t size, mf_text *out);

/* Fails, and names what is missing, unless this processor has all in such a list. */
mf_status mf_cpu_check_instructions(const char *list);

#endif
