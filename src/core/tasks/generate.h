/* Writes the source of a kernel that runs one or more pieces. */
#ifndef MF_CORE_TASKS_GENERATE_H
#define MF_CORE_TASKS_GENERATE_H

#include "core/tasks/body.h"

/* What a parameter has in place of a cell's number. */
enum {
    MF_NO_CELL = UINT16_MAX
};

typedef struct mf_fusion {
    const mf_piece *pieces;
    size_t count;
    /* By parameter, piece after piece: the position here of the first with the same element. */
    const uint16_t *cells;
    const bool *elided; /* by cell: it has no memory; may be NULL */
    bool gathers;       /* the serial part must wait for every block */
} mf_fusion;

/* Whether two element parameters reach the same element at each index. */
bool mf_same_element(const mf_piece *a, const mf_body_slot *x, const mf_piece *b,
                     const mf_body_slot *y);

/* Gives each element a cell, unless something else in the pieces may reach it and either writes. */
void mf_assign_cells(const mf_piece *pieces, size_t count, uint16_t *cells);

/* How a piece's indices are dealt to threads. With the grid it fixes a reduction's order, so both
 * depend on the range alone. */
typedef struct mf_manner {
    uint32_t unroll;       /* indices a thread; 0 for a serial piece */
    uint32_t column_tiles; /* blocks across a row, if a thread keeps to one column; else 0 */
} mf_manner;

mf_manner mf_manner_of(const mf_piece *piece);

/* For a kernel whose first parallel piece, or else whose first piece, is `lead`. */
mf_launch_shape mf_generated_shape(const mf_device *device, const mf_piece *lead, bool gathers);

mf_status mf_generate(const mf_fusion *fusion, mf_kernel **out);

#endif
