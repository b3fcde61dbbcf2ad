/* DLPack: sharing data with other array libraries, without a copy. An exported tensor is a loan of
 * the data's memory, and an imported one is wrapped memory whose owner calls the deleter. */
#include <inttypes.h>
#include <stdio.h>

#include "core/api/interop.h"
#include "core/api/wait.h"
#include "core/data/data.h"

#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>

/* A header from before DLPack 1.0, such as Debian 12's, has the same DLTensor but not this. */
#ifndef DLPACK_MAJOR_VERSION
#define DLPACK_FLAG_BITMASK_READ_ONLY 1u
struct DLManagedTensorVersioned {
    struct {
        uint32_t major;
        uint32_t minor;
    } version;
    void *manager_ctx;
    void (*deleter)(struct DLManagedTensorVersioned *self);
    uint64_t flags;
    DLTensor dl_tensor;
};
#endif

typedef struct DLManagedTensorVersioned managed_tensor;

enum {
    MAJOR_VERSION = 1,
    BOOLEAN_CODE = 6 /* kDLBool, which those headers lack too */
};

#define LEGACY_DEFAULT_STREAM ((void *)0x1)

/* A type is exported as its first row says. */
static const struct {
    mf_type type;
    uint8_t code;
} types[] = {
    {MF_I8, kDLInt},      {MF_I16, kDLInt},           {MF_I32, kDLInt},
    {MF_I64, kDLInt},     {MF_U8, kDLUInt},           {MF_U8, BOOLEAN_CODE},
    {MF_U16, kDLUInt},    {MF_U32, kDLUInt},          {MF_U64, kDLUInt},
    {MF_F16, kDLFloat},   {MF_F32, kDLFloat},         {MF_F64, kDLFloat},
    {MF_BF16, kDLBfloat}, {MF_COMPLEX64, kDLComplex}, {MF_COMPLEX128, kDLComplex},
};

static DLDataType dtype_of_row(size_t row)
{
    return (DLDataType){types[row].code, (uint8_t)(8 * mf_type_size(types[row].type)), 1};
}

/* ---- Export ---- */

typedef struct exported {
    managed_tensor managed;
    int64_t extents[MF_MAX_RANK];
    int64_t strides[MF_MAX_RANK];
} exported;

static void delete_exported(managed_tensor *managed)
{
    if (managed)
        mf_release(managed->manager_ctx);
    free(managed);
}

static mf_status find_dtype(const mf_data *data, DLDataType *out)
{
    for (size_t row = 0; row < MF_COUNT_OF(types); row++) {
        *out = dtype_of_row(row);
        if (types[row].type == data->shape.type)
            return MF_OK;
    }
    return mf_fail(data->shape.type == MF_TOKEN ? MF_INVALID_VALUE : MF_UNSUPPORTED,
                   "DLPack holds only numbers, which the elements of %s are not",
                   mf_datum_label(data->datum).text);
}

mf_status mf_data_to_dlpack(mf_data *data, void *stream, managed_tensor **out)
{
    DLDataType dtype;
    exported *self;
    mf_loan loan;
    MF_TRY(find_dtype(data, &dtype));
    MF_TRY(MF_NEW(self, 1));
    mf_status status = mf_data_lend(data, stream, &loan);
    if (status != MF_OK) {
        free(self);
        return status;
    }
    for (size_t k = 0; k < data->shape.rank; k++) {
        self->extents[k] = (int64_t)data->shape.extents[k];
        self->strides[k] = (int64_t)data->shape.strides[k];
    }
    self->managed = (managed_tensor){
        .version = {MAJOR_VERSION, 0},
        .manager_ctx = loan.owner,
        .deleter = delete_exported,
        .flags = loan.read_only ? DLPACK_FLAG_BITMASK_READ_ONLY : 0,
        .dl_tensor = {.data = loan.address,
                      .device = {loan.gpu ? kDLCUDA : kDLCPU,
                                 loan.gpu ? (int)loan.gpu->ordinal : 0},
                      .ndim = (int)data->shape.rank,
                      .dtype = dtype,
                      .shape = self->extents,
                      .strides = self->strides},
    };
    *out = &self->managed;
    return MF_OK;
}

/* ---- Import ---- */

typedef struct imported {
    mf_object object;
    managed_tensor *managed; /* owned; NULL until the import has succeeded */
} imported;

static void destroy_imported(void *self)
{
    managed_tensor *managed = ((imported *)self)->managed;
    if (managed && managed->deleter)
        managed->deleter(managed);
    free(self);
}

static mf_status find_type(DLDataType dtype, mf_type *out)
{
    for (size_t row = 0; row < MF_COUNT_OF(types); row++) {
        *out = types[row].type;
        if (dtype.code == types[row].code && dtype.bits == dtype_of_row(row).bits &&
            dtype.lanes == 1)
            return MF_OK;
    }
    return mf_fail(MF_UNSUPPORTED, "no element type has DLPack's code %u, %u bits and %u lanes",
                   dtype.code, dtype.bits, dtype.lanes);
}

static mf_status find_shape(const DLTensor *tensor, mf_shape *out)
{
    if (tensor->ndim < 0 || (tensor->ndim > 0 && !tensor->shape))
        return mf_fail(MF_INVALID_VALUE, "the tensor has no valid shape");
    if (tensor->ndim > MF_MAX_RANK)
        return mf_fail(MF_UNSUPPORTED, "the tensor has %d dimensions; data has at most %d",
                       tensor->ndim, MF_MAX_RANK);
    *out = (mf_shape){.rank = (uint32_t)tensor->ndim};
    uint64_t count = 1;
    bool row_major = true;
    for (int k = tensor->ndim - 1; k >= 0; k--) {
        if (tensor->shape[k] < 0)
            return mf_fail(MF_INVALID_VALUE, "the tensor has a dimension of %" PRId64,
                           tensor->shape[k]);
        out->extents[k] = (uint64_t)tensor->shape[k];
        row_major &=
            !tensor->strides || out->extents[k] == 1 || (uint64_t)tensor->strides[k] == count;
        count *= out->extents[k];
    }
    if (!row_major && count)
        return mf_fail(MF_UNSUPPORTED, "the tensor is not contiguous and row-major; make it so "
                                       "first, as with contiguous() or ascontiguousarray()");
    return find_type(tensor->dtype, &out->type);
}

static bool is_on_gpu(DLDevice device)
{
    return device.device_type == kDLCUDA || device.device_type == kDLCUDAManaged;
}

/* A context on the CPU uses host memory in place. For one on a GPU it is wrapped host memory. */
static mf_status find_place(const mf_context *context, DLDevice device, mf_place **out)
{
    if (is_on_gpu(device)) {
        char name[32];
        (void)snprintf(name, sizeof name, "cuda:%d", device.device_id);
        return mf_place_device(name, out);
    }
    if (device.device_type != kDLCPU && device.device_type != kDLCUDAHost)
        return mf_fail(MF_UNSUPPORTED,
                       "the tensor is on DLPack's device type %d, not on the CPU "
                       "or a CUDA GPU",
                       (int)device.device_type);
    const char *own = mf_context_device(context);
    return strncmp(own, "cpu", 3) == 0 ? mf_place_device(own, out) : mf_place_host(out);
}

static mf_status wrap_tensor(mf_context *context, const DLTensor *tensor, imported *owner,
                             mf_data **out)
{
    mf_shape shape;
    mf_place *place;
    MF_TRY(find_shape(tensor, &shape));
    MF_TRY(find_place(context, tensor->device, &place));
    char *address = tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL;
    mf_status status = mf_data_wrap(context, &shape, address, place,
                                    &(mf_payload){mf_retain(owner), mf_release}, out);
    mf_place_release(place);
    return status;
}

mf_status mf_data_from_dlpack(mf_context *context, managed_tensor *tensor, void *stream,
                              mf_data **out)
{
    MF_TRY(mf_check_may_wait(context, "from_dlpack"));
    if (!tensor)
        return mf_fail(MF_INVALID_VALUE, "the tensor is NULL");
    if (tensor->version.major != MAJOR_VERSION)
        return mf_fail(MF_UNSUPPORTED, "the tensor is no DLManagedTensorVersioned of version 1; "
                                       "in Python, ask for it with max_version=(1, 0)");
    imported *owner;
    mf_data *data = NULL;
    MF_TRY(MF_NEW(owner, 1));
    mf_object_init(&owner->object, destroy_imported);
    mf_status status = wrap_tensor(context, &tensor->dl_tensor, owner, &data);
    if (status == MF_OK && is_on_gpu(tensor->dl_tensor.device))
        status = mf_data_acquire_stream(data, stream ? stream : LEGACY_DEFAULT_STREAM);
    if (status == MF_OK && tensor->flags & DLPACK_FLAG_BITMASK_READ_ONLY)
        status = mf_data_set_read_only(data);
    if (status == MF_OK) {
        owner->managed = tensor;
        *out = data;
    } else {
        mf_release(data);
    }
    mf_release(owner);
    return status;
}

#else

static mf_status lacks_header(void)
{
    return mf_fail(MF_UNSUPPORTED, "DLPack needs its header: install Debian's libdlpack-dev, then "
                                   "build Moonflow again, after make clean");
}

mf_status mf_data_to_dlpack(mf_data *data, void *stream, struct DLManagedTensorVersioned **out)
{
    (void)data;
    (void)stream;
    (void)out;
    return lacks_header();
}

mf_status mf_data_from_dlpack(mf_context *context, struct DLManagedTensorVersioned *tensor,
                              void *stream, mf_data **out)
{
    (void)context;
    (void)tensor;
    (void)stream;
    (void)out;
    return lacks_header();
}

#endif
