/* Elements between data and Lua numbers, tables or FFI memory: get, set and fill. Tables pass
 * through a packed buffer, so nothing is submitted until every element has been checked. */
#include "binding/objects/elements.h"

#include <inttypes.h>
#include <stdalign.h>
#include <stdio.h>

#include "base/element_types.h"
#include "binding/lifetime/call.h"
#include "binding/lifetime/data_handle.h"
#include "binding/lifetime/head.h"
#include "binding/lifetime/section.h"
#include "binding/support/handle.h"
#include "binding/support/types.h"

/* About what one LuaJIT table can hold. */
#define MOST_TABLE_ENTRIES (UINT64_C(1) << 27)

/* ---- Shapes ---- */

void mf_lua_check_extents(lua_State *L, int first, int last, mf_shape *shape)
{
    bool listed = first == last && lua_istable(L, first);
    size_t rank = listed ? mf_lua_check_list(L, first, INT32_MAX, "the shape")
                         : (size_t)(last < first ? 0 : last - first + 1);
    if (rank > MF_MAX_RANK)
        mf_lua_fail(L, MF_INVALID_VALUE, "data has at most %d dimensions, not %zu", MF_MAX_RANK,
                    rank);
    shape->rank = (uint32_t)rank;
    for (int k = 0; k < (int)rank; k++) {
        if (listed)
            lua_rawgeti(L, first, k + 1);
        else
            lua_pushvalue(L, first + k);
        shape->extents[k] = mf_lua_check_count(L, -1, INT64_MAX, "a dimension");
        lua_pop(L, 1);
    }
}

uint64_t mf_lua_shape_bytes(const mf_shape *shape)
{
    uint64_t bytes = mf_type_size(shape->type);
    for (uint32_t k = 0; k < shape->rank; k++) {
        if (__builtin_mul_overflow(bytes, shape->extents[k], &bytes))
            bytes = UINT64_MAX;
    }
    return bytes;
}

static bool has_only_named_keys(lua_State *L)
{
    lua_pushnil(L);
    if (!lua_next(L, -2))
        return false;
    lua_pop(L, 2);
    return lua_objlen(L, -1) == 0;
}

/* The dimensions that the nested lists at `index` have, going by their first entries. The innermost
 * lists may be the elements themselves, if those are vectors or matrices. */
static uint32_t rank_of_tables(lua_State *L, int index, mf_type type)
{
    mf_type_kind kind = mf_type_describe(type)->kind;
    uint32_t inner = kind == MF_TYPE_MATRIX ? 2 : kind == MF_TYPE_VECTOR;
    uint32_t levels = 0;
    for (lua_pushvalue(L, index); lua_istable(L, -1) && levels <= MF_MAX_RANK + inner; levels++) {
        if (mf_type_is_record(type) && has_only_named_keys(L))
            break;
        lua_rawgeti(L, -1, 1);
        lua_remove(L, -2);
    }
    bool ends_in_number = !lua_istable(L, -1) && !lua_isnil(L, -1);
    lua_pop(L, 1);
    return ends_in_number ? levels - (uint32_t)mf_min(levels, inner) : levels;
}

void mf_lua_measure_tables(lua_State *L, int index, mf_shape *shape)
{
    if (!lua_istable(L, index))
        mf_lua_wrong(L, index, "the elements", "a table");
    shape->rank = rank_of_tables(L, index, shape->type);
    if (shape->rank > MF_MAX_RANK)
        mf_lua_fail(L, MF_INVALID_VALUE, "the tables nest deeper than data's %d dimensions",
                    MF_MAX_RANK);
    lua_pushvalue(L, index);
    for (uint32_t k = 0; k < shape->rank; k++) {
        shape->extents[k] = mf_lua_check_list(L, lua_gettop(L), INT32_MAX, "the table");
        lua_rawgeti(L, -1, 1);
        lua_remove(L, -2);
    }
    lua_pop(L, 1);
}

/* Gives the holder a buffer for the packed elements, if tables can hold that many. */
static char *new_buffer(lua_State *L, mf_lua_handle *holder, const mf_shape *shape)
{
    uint64_t entries = 1;
    for (uint32_t k = 0; k < shape->rank && shape->extents[k]; k++) {
        if (shape->extents[k] > MOST_TABLE_ENTRIES / entries)
            mf_lua_fail(L, MF_INVALID_VALUE,
                        "tables take at most %" PRIu64 " elements; use slices or an FFI array",
                        MOST_TABLE_ENTRIES);
        entries *= shape->extents[k];
    }
    holder->object = mf_allocate(mf_lua_shape_bytes(shape) + 1, 1);
    if (!holder->object)
        mf_lua_raise(L, MF_OUT_OF_MEMORY);
    return holder->object;
}

static void free_buffer(mf_lua_handle *holder)
{
    free(holder->object);
    holder->object = NULL;
}

/* The FFI memory at index 2, which must have room for the elements. */
static bool to_elements(lua_State *L, const mf_shape *shape, mf_lua_memory *memory)
{
    if (!mf_lua_to_memory(L, 2, shape->type, memory))
        return false;
    mf_lua_check_allowed(L, mf_lua_state_of(L), "raw pointers");
    mf_lua_check_room(L, memory, shape);
    return true;
}

void mf_lua_check_room(lua_State *L, const mf_lua_memory *memory, const mf_shape *shape)
{
    uint64_t bytes = mf_lua_shape_bytes(shape);
    if (!memory->address && bytes)
        mf_lua_fail(L, MF_INVALID_VALUE, "the pointer is null");
    if (memory->size < bytes)
        mf_lua_fail(L, MF_INVALID_VALUE,
                    "the memory has %" PRIu64 " bytes, and the elements take %" PRIu64,
                    memory->size, bytes);
}

/* Self, which must be usable. */
static const mf_lua_data *check_self(lua_State *L)
{
    const mf_lua_data *data = mf_lua_expect(L, 1, &mf_lua_data_class, "self");
    mf_lua_check(L, mf_data_check(data->handle.object));
    return data;
}

static const mf_shape *check_elements(lua_State *L, const mf_lua_data *data)
{
    const mf_shape *shape = mf_data_shape(data->handle.object);
    if (shape->type == MF_TOKEN)
        mf_lua_fail(L, MF_INVALID_VALUE, "a token has no elements");
    return shape;
}

/* ---- To Lua ---- */

/* Pushes the elements of dimension `level` onwards, and returns the address after them. */
static const char *unpack(lua_State *L, const mf_shape *shape, uint32_t level, const char *at)
{
    if (level < shape->rank) {
        int extent = (int)shape->extents[level];
        lua_createtable(L, extent, 0);
        for (int k = 1; k <= extent; k++) {
            at = unpack(L, shape, level + 1, at);
            lua_rawseti(L, -2, k);
        }
        return at;
    }
    mf_lua_push_element(L, shape->type, at);
    return at + mf_type_size(shape->type);
}

typedef mf_status (*getter)(mf_data *data, void *target);

static void wait_into(lua_State *L, const mf_lua_data *data, getter get, void *target)
{
    mf_lua_enter_root(L, data->handle.context, "get");
    mf_lua_leave(L, data->handle.context, get(data->handle.object, target));
}

static int get_into_memory(lua_State *L)
{
    const mf_lua_data *data = check_self(L);
    mf_lua_memory memory;
    if (!to_elements(L, check_elements(L, data), &memory))
        mf_lua_wrong(L, 2, "the target", "an FFI array or pointer");
    if (memory.read_only)
        mf_lua_fail(L, MF_INVALID_VALUE, "the target is const");
    wait_into(L, data, mf_data_get, memory.address);
    return 1;
}

static int get_tables(lua_State *L, getter get)
{
    mf_lua_handle *holder = mf_lua_new(L, &mf_lua_buffer_class);
    const mf_lua_data *data = check_self(L);
    mf_shape shape = *mf_data_shape(data->handle.object);
    char *buffer = new_buffer(L, holder, &shape);
    wait_into(L, data, get, buffer);
    unpack(L, &shape, 0, buffer);
    free_buffer(holder);
    return 1;
}

static int get_values(lua_State *L, getter get)
{
    const mf_lua_data *data = check_self(L);
    mf_shape shape = *mf_data_shape(data->handle.object);
    if (shape.type == MF_TOKEN) {
        wait_into(L, data, get, NULL);
        return 0;
    }
    if (shape.rank > 0)
        return get_tables(L, get);
    alignas(16) char value[MF_MAX_ELEMENT_BYTES];
    wait_into(L, data, get, value);
    unpack(L, &shape, 0, value);
    return 1;
}

int mf_lua_get(lua_State *L)
{
    mf_lua_check_arity(L, 2);
    return lua_isnil(L, 2) ? get_values(L, mf_data_get) : get_into_memory(L);
}

int mf_lua_get_awaited(lua_State *L)
{
    return get_values(L, mf_data_get_awaited);
}

/* ---- From Lua ---- */

typedef struct packer {
    mf_shape shape;
    size_t element_size;
    char *at;
    int path[MF_MAX_RANK]; /* the keys that lead to the value in hand */
} packer;

static const char *describe_path(const packer *packer, uint32_t level, char text[64])
{
    int length = snprintf(text, 64, level ? "entry " : "the table");
    for (uint32_t k = 0; k < level; k++)
        length += snprintf(text + length, 64 - (size_t)length, "[%d]", packer->path[k]);
    return text;
}

/* Packs the value on top of the stack, which stands for dimension `level` onwards, and pops it. */
static void pack(lua_State *L, packer *packer, uint32_t level)
{
    char where[64];
    if (level == packer->shape.rank) {
        mf_status status = mf_lua_pop_element(L, packer->shape.type, packer->at);
        if (status != MF_OK)
            mf_lua_fail(L, status, "%s%s", describe_path(packer, level, where), mf_last_error());
        packer->at += packer->element_size;
        return;
    }
    uint64_t extent = packer->shape.extents[level];
    if (!lua_istable(L, -1))
        mf_lua_wrong(L, -1, describe_path(packer, level, where), "a table");
    if (lua_objlen(L, -1) != extent)
        mf_lua_fail(L, MF_INVALID_VALUE, "%s has length %zu, and the shape asks for %" PRIu64,
                    describe_path(packer, level, where), lua_objlen(L, -1), extent);
    for (int k = 1; k <= (int)extent; k++) {
        packer->path[level] = k;
        lua_rawgeti(L, -1, k);
        pack(L, packer, level + 1);
    }
    lua_pop(L, 1);
}

static mf_status write_with(lua_State *L, const mf_lua_data *data,
                            mf_status (*task)(mf_scope *, mf_data *, const void *),
                            const void *values)
{
    mf_scope *scope = mf_lua_scope(L, data->handle.context);
    mf_lua_label_begin(L, data->handle.context);
    return mf_lua_label_end(task(scope, data->handle.object, values));
}

static mf_status set_tables(lua_State *L)
{
    mf_lua_handle *holder = mf_lua_new(L, &mf_lua_buffer_class);
    const mf_lua_data *data = check_self(L);
    packer packer = {.shape = *check_elements(L, data)};
    packer.element_size = mf_type_size(packer.shape.type);
    packer.at = new_buffer(L, holder, &packer.shape);
    uint32_t rank = rank_of_tables(L, 2, packer.shape.type);
    uint64_t count = mf_data_count(data->handle.object);
    if (rank == 0 && count != 1)
        return mf_fail(MF_INVALID_VALUE, "set takes one value only for one element; use fill");
    if (rank <= 1) {
        /* One flat list serves any shape. */
        packer.shape.rank = rank;
        packer.shape.extents[0] = count;
    }
    lua_pushvalue(L, 2);
    pack(L, &packer, 0);
    mf_status status = write_with(L, check_self(L), mf_data_set, holder->object);
    free_buffer(holder);
    return status;
}

static mf_status fill(lua_State *L)
{
    const mf_lua_data *data = check_self(L);
    mf_type type = check_elements(L, data)->type;
    mf_arg number;
    alignas(16) char value[MF_MAX_ELEMENT_BYTES];
    if (!mf_type_is_record(type)) {
        if (!mf_lua_to_number(L, 2, &number))
            mf_lua_wrong(L, 2, "the value", "a number");
        MF_TRY(mf_convert(&number, type, value));
        return write_with(L, data, mf_data_fill, value);
    }
    memset(value, 0, mf_type_size(type));
    if (lua_type(L, 2) != LUA_TNUMBER || lua_tonumber(L, 2) != 0) {
        lua_pushvalue(L, 2);
        mf_status status = mf_lua_pop_element(L, type, value);
        if (status != MF_OK)
            return mf_fail(status, "the value%s", mf_last_error());
    }
    return write_with(L, check_self(L), mf_data_fill, value);
}

static mf_status set(lua_State *L)
{
    if (lua_istable(L, 2))
        return set_tables(L);
    const mf_lua_data *data = check_self(L);
    mf_lua_memory memory;
    mf_arg number;
    if (to_elements(L, check_elements(L, data), &memory))
        return write_with(L, data, mf_data_set, memory.address);
    if (!mf_lua_to_number(L, 2, &number))
        mf_lua_wrong(L, 2, "the value", "a number, a table or FFI memory");
    if (mf_data_count(data->handle.object) != 1)
        return mf_fail(MF_INVALID_VALUE, "set takes a number only for one element; use fill");
    return fill(L);
}

static int submit(lua_State *L, mf_lua_attempt attempt)
{
    mf_lua_check_arity(L, 2);
    mf_lua_try(L, attempt);
    lua_settop(L, 1);
    return 1;
}

int mf_lua_set(lua_State *L)
{
    return submit(L, set);
}

int mf_lua_fill(lua_State *L)
{
    return submit(L, fill);
}

static mf_status copy(lua_State *L)
{
    const mf_lua_data *data = check_self(L);
    mf_data *source = mf_lua_object(L, 2, &mf_lua_data_class, "the source");
    mf_scope *scope = mf_lua_scope(L, data->handle.context);
    mf_lua_label_begin(L, data->handle.context);
    return mf_lua_label_end(mf_data_copy(scope, data->handle.object, source));
}

int mf_lua_copy(lua_State *L)
{
    return submit(L, copy);
}
