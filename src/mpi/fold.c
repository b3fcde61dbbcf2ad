#include "mpi/fold.h"

#include "base/element_types.h"
#include "mpi/transfer.h"

const char *const mf_operation_names[] = {MF_REDUCTIONS(MF_REDUCTION_NAME) NULL};

/* NOLINTBEGIN(bugprone-macro-parentheses,bugprone-branch-clone): it misreads these macros */

/* Stores an expression of the two elements `a` and `b` in place of `b`. */
#define EACH(T, expression)                                                                        \
    _Pragma("omp simd") for (int i = 0; i < count; i++)                                            \
    {                                                                                              \
        T a = ((const T *)theirs)[i];                                                              \
        T b = ((T *)mine)[i];                                                                      \
        ((T *)mine)[i] = (T)(expression);                                                          \
    }                                                                                              \
    return

#define INTEGER_FOLD(T)                                                                            \
    static void fold_##T(mf_reduction operation, const void *theirs, void *mine, int count)        \
    {                                                                                              \
        switch (operation) {                                                                       \
        case MF_SUM:                                                                               \
            EACH(T, (uint64_t)a + (uint64_t)b);                                                    \
        case MF_PRODUCT:                                                                           \
            EACH(T, (uint64_t)a *(uint64_t)b);                                                     \
        case MF_MIN:                                                                               \
            EACH(T, a < b ? a : b);                                                                \
        case MF_MAX:                                                                               \
            EACH(T, a > b ? a : b);                                                                \
        case MF_BAND:                                                                              \
            EACH(T, (a & b));                                                                      \
        case MF_BOR:                                                                               \
            EACH(T, a | b);                                                                        \
        case MF_BXOR:                                                                              \
            EACH(T, a ^ b);                                                                        \
        case MF_ALL:                                                                               \
            EACH(T, (a && b));                                                                     \
        default:                                                                                   \
            EACH(T, a || b);                                                                       \
        }                                                                                          \
    }

/* Two ranks may fold the same pair in opposite orders, and must get the same bits. The comparison
 * is made both ways and the bits are joined, which keeps a NaN and counts -0 as less than 0. */
#define REAL_FOLD(T, Bits)                                                                         \
    static T least_##T(T a, T b)                                                                   \
    {                                                                                              \
        union {                                                                                    \
            T value;                                                                               \
            Bits bits;                                                                             \
        } first = {a < b ? a : b}, second = {b < a ? b : a};                                       \
        first.bits |= second.bits;                                                                 \
        return first.value;                                                                        \
    }                                                                                              \
                                                                                                   \
    static void fold_##T(mf_reduction operation, const void *theirs, void *mine, int count)        \
    {                                                                                              \
        if (operation == MF_MIN) {                                                                 \
            EACH(T, least_##T(a, b));                                                              \
        }                                                                                          \
        EACH(T, -least_##T(-a, -b));                                                               \
    }

INTEGER_FOLD(int8_t)
INTEGER_FOLD(uint8_t)
INTEGER_FOLD(int16_t)
INTEGER_FOLD(uint16_t)
INTEGER_FOLD(int32_t)
INTEGER_FOLD(uint32_t)
INTEGER_FOLD(int64_t)
INTEGER_FOLD(uint64_t)
REAL_FOLD(float, uint32_t)
REAL_FOLD(double, uint64_t)

/* NOLINTEND(bugprone-macro-parentheses,bugprone-branch-clone) */

#define TYPED_FOLD(enumerator, name, type, ...) [enumerator] = fold_##type,

static void (*const typed_folds[])(mf_reduction, const void *, void *,
                                   int) = {MF_ELEMENT_TYPES(TYPED_FOLD)};

static mf_type type_of(MPI_Datatype datatype)
{
    mf_type type = MF_I8;
    while (type < MF_F64 && mf_element_datatype(type) != datatype)
        type++;
    return type;
}

/* MPI gives a function no argument of ours, so each operation has its own. */
#define USER_FUNCTION(reduction, name)                                                             \
    static void apply_##reduction(void *theirs, void *mine, int *count, MPI_Datatype *datatype)    \
    {                                                                                              \
        typed_folds[type_of(*datatype)](reduction, theirs, mine, *count);                          \
    }
MF_REDUCTIONS(USER_FUNCTION) /* NOLINT(readability-non-const-parameter): the type is MPI's */

void mf_folds_open(mf_folds *folds)
{
#define CREATE(reduction, name)                                                                    \
    MPI_Op_create(apply_##reduction, true, &folds->operations[reduction]);
    MF_REDUCTIONS(CREATE)
}

void mf_folds_close(mf_folds *folds)
{
    for (int i = MF_SUM; i <= MF_ANY; i++)
        MPI_Op_free(&folds->operations[i]);
}

bool mf_fold_is_built_in(mf_reduction operation, mf_type type)
{
    return mf_type_is_float(type) && (operation == MF_SUM || operation == MF_PRODUCT);
}

MPI_Op mf_fold_choose(const mf_folds *folds, mf_reduction operation, mf_type type)
{
    if (!mf_fold_is_built_in(operation, type))
        return folds->operations[operation];
    return operation == MF_SUM ? MPI_SUM : MPI_PROD;
}

void mf_fold_alone(mf_reduction operation, mf_type type, void *values, int count)
{
    if (operation == MF_ALL || operation == MF_ANY)
        typed_folds[type](operation, values, values, count);
}
