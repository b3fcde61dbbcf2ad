/* The operations of allreduce, with the results of ctx:reduce. MPI's own differ: min and max drop
 * NaN, Open MPI saturates some sums of small integers, and MPICH 4.0 compares unsigned integers as
 * signed. So only floating-point sums and products are left to MPI. */
#ifndef MF_MPI_FOLD_H
#define MF_MPI_FOLD_H

#include <mpi.h>

#include "../../kernels/layout.h"
#include "moonflow.h"

/* The names from MF_SUM on. Ends with NULL. */
extern const char *const mf_operation_names[];

typedef struct mf_folds {
    MPI_Op operations[MF_ANY + 1]; /* by mf_reduction */
} mf_folds;

void mf_folds_open(mf_folds *folds);
void mf_folds_close(mf_folds *folds);

/* Whether the operation is MPI's own. The others work on host memory alone. */
bool mf_fold_is_built_in(mf_reduction operation, mf_type type);

MPI_Op mf_fold_choose(const mf_folds *folds, mf_reduction operation, mf_type type);

/* The fold over a single rank, for which MPI calls no operation. */
void mf_fold_alone(mf_reduction operation, mf_type type, void *values, int count);

#endif
