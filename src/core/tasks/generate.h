/* Writes the source of a kernel that runs one or more pieces. */
#ifndef MF_CORE_TASKS_GENERATE_H
#define MF_CORE_TASKS_GENERATE_H

#include "core/tasks/body.h"

typedef struct mf_fusion {
    const mf_piece *pieces;
    size_t count;
    size_t tail; /* the pieces from here on run after the others, on a block's own rows or tile */
    mf_mapping mapping;
    const uint16_t *registers; /* by parameter; see mf_assign_registers */
    const bool *elided;        /* by register: it has no memory; may be NULL */
    bool gathers;              /* the serial part must wait for every block */
    bool specialised;          /* the words in MF_WORD_CONSTANTS are compiled in */
} mf_fusion;

mf_status mf_generate(const mf_fusion *fusion, mf_kernel **out);

/* Charges a kernel that is new to `quota`, which may be NULL. On failure, releases it. */
mf_status mf_count_compile(mf_quota *quota, mf_kernel **kernel);

/* The parts of that source, which a loop kernel is made of too. A Work defines `mf_work`, and
 * `mf_tail`, which is void if there is none. */
void mf_write_prelude(mf_mapping mapping, bool for_loop, mf_text *out);
void mf_write_work(const mf_fusion *fusion, mf_text *out);

/* The shared memory that a block of the Work needs on a GPU. */
uint32_t mf_block_memory_bytes(const mf_fusion *fusion);

#endif
