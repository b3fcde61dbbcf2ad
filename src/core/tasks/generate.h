/* Writes the source of a kernel that runs one or more pieces. */
#ifndef MF_CORE_TASKS_GENERATE_H
#define MF_CORE_TASKS_GENERATE_H

#include "core/tasks/body.h"

typedef struct mf_fusion {
    const mf_piece *pieces;
    size_t count;
    size_t tail; /* the pieces from here on run after the others, on a block's own rows */
    mf_mapping mapping;
    const uint16_t *registers; /* by parameter; see mf_assign_registers */
    const bool *elided;        /* by register: it has no memory; may be NULL */
    bool gathers;              /* the serial part must wait for every block */
    bool specialised;          /* the words in MF_WORD_CONSTANTS are compiled in */
} mf_fusion;

mf_status mf_generate(const mf_fusion *fusion, mf_kernel **out);

#endif
