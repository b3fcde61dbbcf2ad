/* The warning about tiles. A CUDA C kernel gets only the address of a tile's first element, and
 * will read the wrong elements unless it knows how far apart the rows lie. */
#ifndef MF_CORE_API_TILES_H
#define MF_CORE_API_TILES_H

#include "moonflow.h"

/* Warns if an argument is a tile that is not contiguous, and its stride is neither among the
 * `packed` arguments nor in the kernel's source. */
mf_status mf_check_tiles(mf_context *context, mf_kernel *kernel, const mf_arg *args,
                         const char *packed);

#endif
