/* The arguments of the mover: the one kernel that fills and copies data of any type and shape, and
 * that a saved graph carries. Files hold it compiled, so this layout never changes. This is both C
 * and C++, and includes nothing. */
#ifndef MF_MOVER_H
#define MF_MOVER_H

enum {
    MF_MOVER_DIMENSIONS = 3, /* of rows */
    MF_MOVER_VALUE_WORDS = 256
};

/* It moves units of 1, 2, 4 or 8 bytes, in which lengths and strides are counted. */
typedef struct mf_move {
    unsigned long long target;
    unsigned long long source; /* unused in a fill */
    unsigned long long unit_bytes;
    unsigned long long value_units; /* of the element to fill with; 0 in a copy */
    unsigned long long total;
    unsigned long long row_length;
    unsigned long long extents[MF_MOVER_DIMENSIONS]; /* the innermost first */
    unsigned long long target_strides[MF_MOVER_DIMENSIONS];
    unsigned long long source_strides[MF_MOVER_DIMENSIONS];
    union {
        unsigned char of_1[8 * MF_MOVER_VALUE_WORDS];
        unsigned short of_2[4 * MF_MOVER_VALUE_WORDS];
        unsigned int of_4[2 * MF_MOVER_VALUE_WORDS];
        unsigned long long of_8[MF_MOVER_VALUE_WORDS];
    } value;
} mf_move;

#endif
