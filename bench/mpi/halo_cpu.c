/* The exchange on host memory. */
#include "halo.h"

static void follow(double *restrict edge, const double *restrict ghost, size_t width)
{
    for (size_t j = 0; j < width; j++)
        edge[j] = ghost[j] + 1;
}

double halo_run(double *grid, int device, int width, int steps, bool update)
{
    (void)device;
    size_t row = (size_t)width;
    MPI_Barrier(MPI_COMM_WORLD);
    double started = MPI_Wtime();
    for (int step = 0; step < steps; step++) {
        exchange(grid, width);
        if (!update)
            continue;
        follow(grid + TOP * row, grid + TOP_GHOST * row, row);
        follow(grid + BOTTOM * row, grid + BOTTOM_GHOST * row, row);
    }
    return MPI_Wtime() - started;
}
