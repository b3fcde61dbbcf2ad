/* What a source reads besides its own text. */
#ifndef MF_CORE_COMPILE_INCLUDES_H
#define MF_CORE_COMPILE_INCLUDES_H

#include "core/device/backend.h"

/* Appends the path and contents of each of the user's files that the source may include. Returns
 * false if there is no telling which those are, or if the source depends on the clock. */
bool mf_collect_includes(const mf_source *source, mf_text *out);

#endif
