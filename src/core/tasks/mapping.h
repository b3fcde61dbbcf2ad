/* How a generated kernel deals its indices to threads. */
#ifndef MF_CORE_TASKS_MAPPING_H
#define MF_CORE_TASKS_MAPPING_H

#include "core/tasks/body.h"

/* Sets the piece's MF_WORD_MAPPING. `loop_length` is that of its longest loop that may be shared.
 * The choice rests on the device, the body and the sizes alone, since it fixes the order of a
 * reduction and of a fast sum. */
void mf_choose_mapping(const mf_device *device, const mf_piece *piece, double loop_length,
                       uint64_t *words);

/* Whether MOONFLOW_MAPPING forbids loop kernels. */
bool mf_keeps_kernels_separate(void);

/* Those of the GPU that the device is, or that it emulates. */
uint64_t mf_multiprocessors(const mf_device *device);

/* What a body's elements take of a square of MF_TRANSPOSED, at each index; and the side of the
 * largest square that has so much, or 0. */
size_t mf_register_bytes(const mf_body *body);
unsigned mf_square_side(size_t bytes);

/* For a kernel whose first parallel piece, or else whose first piece, is `lead`. */
mf_launch_shape mf_generated_shape(const mf_device *device, mf_mapping mapping,
                                   const mf_piece *lead, bool gathers);

#endif
