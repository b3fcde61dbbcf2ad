/* The halo exchange in C, as halo.lua loads it. The ranks form a ring, and each holds ROWS rows: a
 * ghost, an edge, the inside, an edge and a ghost. */
#ifndef BENCH_MPI_HALO_H
#define BENCH_MPI_HALO_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

enum {
    TOP_GHOST,
    TOP,
    INSIDE,
    BOTTOM,
    BOTTOM_GHOST,
    ROWS
};

/* Does `steps` exchanges on the values in `grid`. With `update`, each edge then becomes its ghost
 * plus 1. Returns the seconds that the steps took. */
__attribute__((visibility("default"))) double halo_run(double *grid, int device, int width,
                                                       int steps, bool update);

static inline void exchange(double *grid, int width)
{
    int rank;
    int size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int above = (rank + size - 1) % size;
    int below = (rank + 1) % size;
    size_t row = (size_t)width;
    MPI_Request requests[4];
    MPI_Status statuses[4];
    MPI_Irecv(grid + BOTTOM_GHOST * row, width, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(grid + TOP_GHOST * row, width, MPI_DOUBLE, above, 1, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(grid + TOP * row, width, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(grid + BOTTOM * row, width, MPI_DOUBLE, below, 1, MPI_COMM_WORLD, &requests[3]);
    MPI_Waitall(4, requests, statuses);
}

#endif
