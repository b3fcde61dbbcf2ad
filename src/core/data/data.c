/* Making data and views, and ending them. Nothing here touches a device. */
#include "core/data/data.h"

#include <inttypes.h>

#include "core/data/payload.h"
#include "core/data/residence.h"

/* Far beyond any memory, and small enough that no sum of sizes overflows. */
#define MAX_BYTES ((uint64_t)1 << 56)

static void destroy_datum(void *self)
{
    mf_datum *datum = self;
    for (mf_name *name = datum->name; name;) {
        mf_name *earlier = name->earlier;
        mf_allotment_close(&name->allotment);
        free(name);
        name = earlier;
    }
    mf_release(datum->quota);
    free(datum->validity.items);
    mf_tracker_free(&datum->written_parts);
    free(datum->known_views);
    free(datum->suspects.items);
    mf_release(datum->mover);
    mf_release(datum->context);
    free(datum);
}

static void free_storage(mf_context *context, mf_deferred_free *deferred)
{
    mf_datum *datum = MF_MEMBER(deferred, mf_datum, deferred);
    mf_datum_drop_instances(context, datum);
    mf_release(datum); /* whoever holds the lock has a reference to the context */
}

static void destroy_view(void *self)
{
    mf_data *data = self;
    if (--data->datum->views == 0)
        mf_datum_free(data->datum);
    mf_release(data->datum);
    free(data);
}

static mf_status make_view(mf_datum *datum, uint64_t origin, const mf_shape *shape, mf_data **out)
{
    mf_data *data;
    MF_TRY(MF_NEW(data, 1));
    mf_object_init(&data->object, destroy_view);
    data->datum = mf_retain(datum);
    datum->views++;
    data->shape = *shape;
    data->count = datum->type != MF_TOKEN;
    for (size_t k = 0; k < shape->rank; k++)
        data->count *= shape->extents[k];
    origin = data->count ? origin : 0;
    data->byte_offset = origin * datum->element_size;
    data->bounds = mf_region_of_view(origin, shape);
    data->region = data->count == datum->count ? NULL : &data->bounds;
    *out = data;
    return MF_OK;
}

/* Checks a shape and gives it the strides of packed data. */
static mf_status pack(mf_type type, size_t rank, const uint64_t *extents, mf_shape *out,
                      uint64_t *count)
{
    if (!mf_type_name(type))
        return mf_fail(MF_INVALID_VALUE, "%d is not an element type", (int)type);
    if (rank > (type == MF_TOKEN ? 0 : MF_MAX_RANK))
        return mf_fail(MF_INVALID_VALUE, "data has at most %d dimensions and a token none, not %zu",
                       MF_MAX_RANK, rank);
    *out = (mf_shape){.type = type, .rank = (uint32_t)rank};
    uint64_t stride = 1;
    *count = type != MF_TOKEN;
    for (size_t k = rank; k-- > 0;) {
        out->extents[k] = extents[k];
        out->strides[k] = stride;
        if (__builtin_mul_overflow(stride, mf_max(extents[k], 1), &stride) ||
            stride > MAX_BYTES / mf_type_size(type))
            return mf_fail(MF_INVALID_VALUE, "the size overflows: data holds at most 2^56 bytes");
        *count *= extents[k];
    }
    return MF_OK;
}

mf_status mf_data_create(mf_context *context, const mf_shape *shape, mf_data **out)
{
    mf_shape packed;
    uint64_t count;
    mf_datum *datum;
    MF_TRY(mf_context_check(context));
    MF_TRY(pack(shape->type, shape->rank, shape->extents, &packed, &count));
    MF_TRY(MF_NEW(datum, 1));
    mf_object_init(&datum->object, destroy_datum); /* free_storage drops this reference */
    datum->uses = 1;
    datum->context = mf_retain(context);
    datum->number = ++context->data_made;
    datum->type = shape->type;
    datum->element_size = (uint32_t)mf_type_size(shape->type);
    datum->count = count;
    datum->written = count == 0;
    datum->unwritten = count;
    datum->deferred.run = free_storage;
    if (make_view(datum, 0, &packed, out) != MF_OK) {
        mf_release(datum);
        return MF_OUT_OF_MEMORY;
    }
    (*out)->original = true;
    return MF_OK;
}

mf_status mf_data_check(const mf_data *data)
{
    const mf_datum *datum = data->datum;
    MF_TRY(mf_context_check(datum->context));
    if (datum->detached)
        return mf_fail(MF_INVALID_STATE, "%s is detached", mf_datum_label(datum).text);
    if (datum->closed)
        return mf_fail(MF_INVALID_STATE, "%s is a temp whose scope is closed",
                       mf_datum_label(datum).text);
    if (datum->freed || data->freed)
        return mf_fail(MF_INVALID_STATE, "%s is freed", mf_datum_label(datum).text);
    return MF_OK;
}

bool mf_explain_refusal(const mf_context *context, const mf_data *data, mf_mode mode)
{
    if (mf_data_check(data) != MF_OK)
        return true;
    if (data->datum->context != context)
        mf_set_error("%s belongs to another context", mf_datum_label(data->datum).text);
    else if (mode - 1u >= MF_READ_WRITE)
        mf_set_error("%d is not an access mode", (int)mode);
    else
        mf_set_error("%s is read-only", mf_datum_label(data->datum).text);
    return false;
}

mf_status mf_operands_of_deps(const mf_context *context, const mf_task_options *options,
                              mf_operand *out, uint64_t *pointers, size_t argument)
{
    if (options->dep_count > MF_MAX_ARGUMENTS)
        return mf_fail(MF_INVALID_VALUE, "a task takes at most %d accesses, not %zu",
                       MF_MAX_ARGUMENTS, options->dep_count);
    if (options->dep_count && !options->deps)
        return mf_fail(MF_INVALID_VALUE, "the list of accesses is NULL");
    for (size_t i = 0; i < options->dep_count; i++) {
        const mf_access *access = &options->deps[i];
        size_t at = pointers ? argument + i * sizeof *pointers : MF_NO_ARGUMENT;
        mf_status status = mf_operand_of(context, access->data,
                                         access->mode ? access->mode : MF_READ_WRITE, at, &out[i]);
        if (status != MF_OK)
            return mf_fail(status, "access %zu: %s", i + 1, mf_last_error());
        if (pointers)
            pointers[i] = access->data->byte_offset;
    }
    return MF_OK;
}

mf_status mf_data_derive(const mf_data *data, uint64_t origin, const mf_shape *shape, mf_data **out)
{
    MF_TRY(make_view(data->datum, origin, shape, out));
    (*out)->read_only = data->read_only;
    return MF_OK;
}

mf_status mf_data_view(mf_data *data, size_t rank, const uint64_t *first, const uint64_t *count,
                       mf_data **out)
{
    MF_TRY(mf_data_check(data));
    mf_shape shape = data->shape;
    if (rank > shape.rank)
        return mf_fail(MF_INVALID_VALUE, "cannot cut %zu dimensions of data that has %u", rank,
                       shape.rank);
    uint64_t origin = data->bounds.span.first;
    for (size_t k = 0; k < rank; k++) {
        if (first[k] > shape.extents[k] || count[k] > shape.extents[k] - first[k])
            return mf_fail(MF_INVALID_VALUE,
                           "%" PRIu64 " elements from %" PRIu64
                           " lie outside dimension %zu, which has %" PRIu64,
                           count[k], first[k], k + 1, shape.extents[k]);
        origin += first[k] * shape.strides[k];
        shape.extents[k] = count[k];
    }
    return mf_data_derive(data, origin, &shape, out);
}

mf_status mf_data_reshape(mf_data *data, size_t rank, const uint64_t *extents, mf_data **out)
{
    mf_shape shape;
    uint64_t count;
    MF_TRY(mf_data_check(data));
    MF_TRY(pack(data->shape.type, rank, extents, &shape, &count));
    if (!mf_is_contiguous(data->region))
        return mf_fail(MF_INVALID_VALUE, "cannot reshape a tile that is not contiguous");
    if (count != data->count)
        return mf_fail(MF_INVALID_VALUE, "cannot reshape %" PRIu64 " elements into %" PRIu64,
                       data->count, count);
    return mf_data_derive(data, data->bounds.span.first, &shape, out);
}

const mf_shape *mf_data_shape(const mf_data *data)
{
    return &data->shape;
}

uint64_t mf_data_count(const mf_data *data)
{
    return data->count;
}

mf_context *mf_data_context(const mf_data *data)
{
    return data->datum->context;
}

const char *mf_data_name(const mf_data *data)
{
    return mf_datum_name(data->datum);
}

mf_status mf_data_set_name(mf_data *data, const char *name)
{
    MF_TRY(mf_data_check(data));
    const char *current = mf_datum_name(data->datum);
    if (current && strcmp(current, name) == 0)
        return MF_OK;
    size_t size = strlen(name) + 1;
    mf_name *entry = mf_allocate(1, sizeof *entry + size);
    if (!entry)
        return MF_OUT_OF_MEMORY;
    mf_status status =
        mf_datum_allot(data->datum, MF_QUOTA_TASKS, (current != NULL) + mf_tasks_for_text(size),
                       &entry->allotment);
    if (status != MF_OK) {
        free(entry);
        return status;
    }
    memcpy(entry->text, name, size);
    entry->earlier = atomic_exchange(&data->datum->name, entry);
    return MF_OK;
}

mf_status mf_data_set_read_only(mf_data *data)
{
    MF_TRY(mf_data_check(data));
    *(data->original ? &data->datum->read_only : &data->read_only) = true;
    return MF_OK;
}

void mf_data_watch(mf_data *data, const mf_payload *payload)
{
    mf_object *watcher;
    if (mf_payload_object(payload, sizeof(mf_payload_holder), &watcher) == MF_OK)
        mf_release(atomic_exchange(&data->datum->watcher, watcher));
}

void mf_data_set_quota(mf_data *data, mf_quota *quota)
{
    mf_datum *datum = data->datum;
    if (!quota || datum->quota == quota)
        return;
    pthread_mutex_lock(&datum->context->small_lock);
    mf_release(atomic_exchange(&datum->quota, mf_retain(quota)));
    pthread_mutex_unlock(&datum->context->small_lock);
}

void mf_data_scrub(mf_data *data)
{
    data->datum->scrubbed = true;
}

void mf_data_free(mf_data *data)
{
    if (!data)
        return;
    data->freed = true;
    if (data->original)
        mf_datum_free(data->datum);
}

mf_data *mf_data_retain(mf_data *data)
{
    return mf_retain(data);
}

void mf_data_release(mf_data *data)
{
    mf_release(data);
}
