/* The element types that C has too, in the order of mf_type, and the tests that sort all types. */
#ifndef MF_BASE_ELEMENT_TYPES_H
#define MF_BASE_ELEMENT_TYPES_H

#include "moonflow.h"

/* X(enumerator, name, C type, least integer, greatest integer, MPI datatype) */
#define MF_ELEMENT_TYPES(X)                                                                        \
    X(MF_I8, i8, int8_t, INT8_MIN, INT8_MAX, MPI_INT8_T)                                           \
    X(MF_U8, u8, uint8_t, 0, UINT8_MAX, MPI_UINT8_T)                                               \
    X(MF_I16, i16, int16_t, INT16_MIN, INT16_MAX, MPI_INT16_T)                                     \
    X(MF_U16, u16, uint16_t, 0, UINT16_MAX, MPI_UINT16_T)                                          \
    X(MF_I32, i32, int32_t, INT32_MIN, INT32_MAX, MPI_INT32_T)                                     \
    X(MF_U32, u32, uint32_t, 0, UINT32_MAX, MPI_UINT32_T)                                          \
    X(MF_I64, i64, int64_t, INT64_MIN, INT64_MAX, MPI_INT64_T)                                     \
    X(MF_U64, u64, uint64_t, 0, UINT64_MAX, MPI_UINT64_T)                                          \
    X(MF_F32, f32, float, 0, 0, MPI_FLOAT)                                                         \
    X(MF_F64, f64, double, 0, 0, MPI_DOUBLE)

static inline bool mf_type_is_half(mf_type type)
{
    return type == MF_F16 || type == MF_BF16;
}

static inline bool mf_type_is_float(mf_type type)
{
    return type == MF_F32 || type == MF_F64 || mf_type_is_half(type);
}

static inline bool mf_type_is_number(mf_type type)
{
    return (size_t)type < MF_TOKEN || mf_type_is_half(type);
}

/* A record is an element of several numbers: a complex number, a vector, a matrix or a struct. */
static inline bool mf_type_is_record(mf_type type)
{
    return type >= MF_COMPLEX64;
}

#endif
