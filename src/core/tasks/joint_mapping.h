/* The one mapping of a kernel that has several pieces. */
#ifndef MF_CORE_JOINT_MAPPING_H
#define MF_CORE_JOINT_MAPPING_H

#include "core/tasks/body.h"

typedef struct mf_joint_mapping {
    mf_mapping mapping;
    bool started;
    bool fixed; /* another mapping would change a result */
    bool loops;
    size_t register_bytes;
    uint64_t weight; /* what its parallel pieces would add to a scan */
} mf_joint_mapping;

/* Whether two mappings deal a range's indices to the same threads. */
bool mf_same_layout(mf_mapping a, mf_mapping b);

/* Adds a piece, unless no mapping suits it and the others. One in the `tail` brings no layout. */
bool mf_join_mapping(mf_joint_mapping *joint, const mf_piece *piece, bool tail);

/* Whether the blocks of a kernel should also run `piece`: on their own rows if they share its
 * loops, and on their own tiles if they scan. */
bool mf_suits_tail(const mf_device *device, mf_mapping mapping, const mf_piece *lead,
                   const mf_piece *piece);

#endif
