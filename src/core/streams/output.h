/* What generated kernels print. Threads put lines in page-locked memory (mf_print, in
 * kernels/atomics.cuh), and the host writes them to the standard output when it waits.
 *
 * A line holds only numbers. Its text is its site's, in which the byte 1 and a letter stand for a
 * newline (n) or the next value: b, i or u, by its type. A double has a format instead, as in
 * 0.14g. */
#ifndef MF_CORE_STREAMS_OUTPUT_H
#define MF_CORE_STREAMS_OUTPUT_H

#include "moonflow.h"

enum {
    MF_OUTPUT_LINES = 1024,
    MF_LINE_VALUES = 30
};

typedef struct mf_output_line {
    uint64_t site; /* 0 if the line is free, and 1 while a thread fills it */
    uint64_t ticket;
    uint64_t values[MF_LINE_VALUES];
} mf_output_line;

/* It starts as zeros. */
typedef struct mf_output {
    uint64_t tickets;    /* the lines begun so far; only the device changes it */
    uint64_t pending;    /* set after each line */
    uint64_t overflowed; /* a line found its place taken, so no more are begun */
    mf_output_line lines[MF_OUTPUT_LINES];
} mf_output;

/* Writes out the complete lines, oldest first, and frees them. Kernels may be running. */
void mf_flush_output(mf_output *output);

#endif
