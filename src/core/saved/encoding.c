#include "core/saved/encoding.h"

#include "core/saved/file.h"
#include "core/saved/format.h"

/* No data has more elements, so products of sizes below it can be checked by division. */
#define MAX_ELEMENTS ((uint64_t)1 << 56)

/* ---- Numbers and texts ---- */

void mf_put_number(mf_text *out, uint64_t number)
{
    do {
        uint8_t byte = (number & 0x7f) | (number > 0x7f ? 0x80 : 0);
        mf_text_append(out, &byte, 1);
    } while (number >>= 7);
}

void mf_put_bytes(mf_text *out, const void *bytes, size_t size)
{
    mf_put_number(out, size);
    mf_text_append(out, bytes, size);
}

void mf_put_text(mf_text *out, const char *text)
{
    text = text ? text : "";
    mf_text_append(out, text, strlen(text) + 1);
}

mf_status mf_cursor_status(const mf_cursor *cursor)
{
    return cursor->damage ? mf_damaged(cursor->damage) : MF_OK;
}

void mf_require(mf_cursor *cursor, bool holds, const char *damage)
{
    if (holds || cursor->damage)
        return;
    cursor->damage = damage;
    cursor->at = cursor->end;
}

uint64_t mf_take_number(mf_cursor *cursor, uint64_t most)
{
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 63 && cursor->at < cursor->end; shift += 7) {
        uint8_t byte = (uint8_t)*cursor->at++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80 && number <= most)
            return number;
        if (byte < 0x80)
            break;
    }
    mf_require(cursor, false, "a number is missing or out of range");
    return 0;
}

size_t mf_take_index(mf_cursor *cursor, size_t count)
{
    mf_require(cursor, count > 0, "it refers to an empty list");
    return mf_take_number(cursor, count - 1);
}

size_t mf_take_count(mf_cursor *cursor)
{
    uint64_t count = mf_take_number(cursor, UINT32_MAX);
    mf_require(cursor, count <= (uint64_t)(cursor->end - cursor->at), "a list is cut short");
    return cursor->damage ? 0 : count;
}

const char *mf_take_bytes(mf_cursor *cursor, size_t *size)
{
    *size = mf_take_count(cursor);
    cursor->at += *size;
    return cursor->at - *size;
}

const char *mf_take_text(mf_cursor *cursor)
{
    const char *text = cursor->at;
    const char *end = memchr(text, '\0', (size_t)(cursor->end - text));
    mf_require(cursor, end, "a text has no end");
    if (!end)
        return "";
    cursor->at = end + 1;
    return text;
}

/* ---- Types ---- */

void mf_put_type(mf_text *out, mf_type type)
{
    const mf_type_info *info = mf_type_describe(type);
    if (info->kind == MF_TYPE_STRUCT) {
        mf_put_number(out, MF_SAVED_STRUCT);
        mf_put_number(out, info->field_count);
        for (size_t i = 0; i < info->field_count; i++) {
            mf_put_text(out, info->fields[i].name);
            mf_put_type(out, info->fields[i].type);
        }
    } else if (info->kind == MF_TYPE_VECTOR || info->kind == MF_TYPE_MATRIX) {
        mf_put_number(out, info->kind == MF_TYPE_VECTOR ? MF_SAVED_VECTOR : MF_SAVED_MATRIX);
        mf_put_text(out, mf_type_name(info->component));
        mf_put_number(out, info->rows);
        if (info->kind == MF_TYPE_MATRIX)
            mf_put_number(out, info->columns);
    } else {
        mf_put_number(out, MF_SAVED_NAMED_TYPE);
        mf_put_text(out, info->name);
    }
}

static mf_type take_named_type(mf_cursor *cursor)
{
    const char *name = mf_take_text(cursor);
    mf_type type = mf_type_find(name);
    mf_require(cursor, type <= MF_COMPLEX128 && strcmp(mf_type_name(type), name) == 0,
               "an element type is unknown");
    return type;
}

static mf_status take_type(mf_cursor *cursor, unsigned depth, mf_type *out);

static mf_status take_struct(mf_cursor *cursor, unsigned depth, mf_type *out)
{
    size_t count = mf_take_number(cursor, MF_MAX_COMPONENTS);
    mf_require(cursor, depth < MF_MAX_TYPES, "structs nest too deep");
    mf_field *fields;
    MF_TRY(MF_NEW(fields, count));
    mf_status status = mf_cursor_status(cursor);
    for (size_t i = 0; status == MF_OK && i < count; i++) {
        fields[i].name = mf_take_text(cursor);
        status = take_type(cursor, depth + 1, &fields[i].type);
    }
    if (status == MF_OK)
        status = mf_type_struct(fields, count, 0, out);
    free(fields);
    return status;
}

static mf_status take_type(mf_cursor *cursor, unsigned depth, mf_type *out)
{
    uint64_t kind = mf_take_number(cursor, MF_SAVED_STRUCT);
    if (kind == MF_SAVED_STRUCT)
        return take_struct(cursor, depth, out);
    *out = take_named_type(cursor);
    size_t rows = kind != MF_SAVED_NAMED_TYPE ? mf_take_number(cursor, MF_MAX_COMPONENTS) : 0;
    size_t columns = kind == MF_SAVED_MATRIX ? mf_take_number(cursor, MF_MAX_COMPONENTS) : 0;
    MF_TRY(mf_cursor_status(cursor));
    if (kind == MF_SAVED_NAMED_TYPE)
        return MF_OK;
    return kind == MF_SAVED_VECTOR ? mf_type_vector(*out, rows, out)
                                   : mf_type_matrix(*out, rows, columns, out);
}

mf_status mf_take_type(mf_cursor *cursor, mf_type *out)
{
    return take_type(cursor, 0, out);
}

/* ---- Views ---- */

void mf_put_view(mf_text *out, const mf_saved_view *view)
{
    mf_put_number(out, view->origin);
    mf_put_number(out, view->shape.rank);
    for (uint32_t k = 0; k < view->shape.rank; k++) {
        mf_put_number(out, view->shape.extents[k]);
        mf_put_number(out, view->shape.strides[k]);
    }
}

/* Whether each dimension fits in a step of the one before it, as in a tile of packed data. */
static bool is_tile(const mf_shape *shape)
{
    uint64_t room = MAX_ELEMENTS;
    for (uint32_t k = 0; k < shape->rank; room = shape->strides[k++]) {
        uint64_t stride = shape->strides[k];
        if (!stride || (k && room % stride) || shape->extents[k] > room / stride)
            return false;
    }
    return shape->rank == 0 || room == 1;
}

mf_status mf_take_view(mf_cursor *cursor, mf_type type, uint64_t count, mf_saved_view *out)
{
    mf_shape *shape = &out->shape;
    *out = (mf_saved_view){.origin = mf_take_number(cursor, count), .shape.type = type};
    shape->rank = (uint32_t)mf_take_number(cursor, type == MF_TOKEN ? 0 : MF_MAX_RANK);
    uint64_t last = out->origin;
    bool empty = type == MF_TOKEN;
    for (uint32_t k = 0; k < shape->rank; k++) {
        shape->extents[k] = mf_take_number(cursor, MAX_ELEMENTS);
        shape->strides[k] = mf_take_number(cursor, MAX_ELEMENTS);
        last += (shape->extents[k] - 1) * shape->strides[k];
        empty |= shape->extents[k] == 0;
    }
    mf_require(cursor, is_tile(shape) && (empty || last < count), "a view lies outside its data");
    return mf_cursor_status(cursor);
}
