/* The exchange on host memory. */
#include "halo.h"

double halo_run(double *grid, int device, int width, int steps, bool update)
{
    (void)device;
    size_t row = (size_t)width;
    MPI_Barrier(MPI_COMM_WORLD);
    double started = MPI_Wtime();
    for (int step = 0; step < steps; step++) {
        exchange(grid, width);
        for (size_t j = 0; update && j < row; j++) {
            grid[TOP * row + j] = grid[TOP_GHOST * row + j] + 1;
            grid[BOTTOM * row + j] = grid[BOTTOM_GHOST * row + j] + 1;
        }
    }
    return MPI_Wtime() - started;
}
