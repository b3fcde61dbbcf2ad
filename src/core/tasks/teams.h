/* The mappings in which a block's threads share loops; kernels/share.cuh carries them out. */
#ifndef MF_CORE_TEAMS_H
#define MF_CORE_TEAMS_H

#include "core/tasks/body.h"

enum {
    MF_WARP = 32,
    MF_BLOCK = 256, /* the usual number of threads */
    MF_MAX_BLOCK = 1024,
    MF_RESIDENT_THREADS = 2048, /* on a multiprocessor */
    MF_HEAVY_COST = 160         /* such a body is bound by arithmetic, and needs its registers */
};

/* Fills in `mapping` and returns true, if sharing loops of `length` beats one thread an index. */
bool mf_try_team(mf_mapping *mapping, const mf_piece *piece, uint64_t length,
                 uint64_t multiprocessors);

/* What a block needs to share the loops of bodies with these traits. */
typedef struct mf_team_memory {
    unsigned tiled; /* a thread's terms in one tile */
    unsigned bytes;
} mf_team_memory;

mf_team_memory mf_team_memory_for(mf_mapping mapping, const mf_body_traits *traits);

#endif
