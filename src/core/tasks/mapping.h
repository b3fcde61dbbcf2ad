/* How a generated kernel deals its indices to threads. */
#ifndef MF_CORE_TASKS_MAPPING_H
#define MF_CORE_TASKS_MAPPING_H

#include "core/tasks/body.h"

/* Sets the piece's MF_WORD_MAPPING. `loop_length` is that of its longest loop that may be shared.
 * The choice rests on the device, the body and the sizes alone, since it fixes the order of a
 * reduction and of a fast sum. */
void mf_choose_mapping(const mf_device *device, const mf_piece *piece, double loop_length,
                       uint64_t *words);

/* The mapping of a fused kernel, while pieces are added to it. */
typedef struct mf_joint_mapping {
    mf_mapping mapping;
    bool started;
    bool fixed; /* another mapping would change a result */
    bool loops;
    size_t register_bytes;
} mf_joint_mapping;

/* Adds a piece, unless no mapping suits it and the others. One in the `tail` brings no layout. */
bool mf_join_mapping(mf_joint_mapping *joint, const mf_piece *piece, bool tail);

/* Whether the blocks that share a kernel's loops should also run `piece` on their own rows. */
bool mf_suits_tail(const mf_device *device, mf_mapping mapping, const mf_piece *piece);

/* What a block needs to share the loops of bodies with these traits. */
typedef struct mf_team_memory {
    unsigned tiled; /* a thread's terms in one tile */
    unsigned bytes;
    unsigned resident; /* the blocks that a multiprocessor should have registers for */
} mf_team_memory;

mf_team_memory mf_team_memory_for(mf_mapping mapping, const mf_body_traits *traits);

/* For a kernel whose first parallel piece, or else whose first piece, is `lead`. */
mf_launch_shape mf_generated_shape(const mf_device *device, mf_mapping mapping,
                                   const mf_piece *lead, bool gathers);

#endif
