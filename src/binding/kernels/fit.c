/* Tries a specialisation on a call: fetches its slots, checks them and its claims about the range,
 * and makes the body's arguments. Slot k lies on the stack at `base` + k, and the environment at
 * `base`. */
#include <math.h>

#include "binding/kernels/specialisation.h"
#include "binding/lifetime/data_handle.h"
#include "binding/support/value.h"

static int count_keys(lua_State *L, int table)
{
    int count = 0;
    for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1))
        count++;
    return count;
}

/* Replaces the key on top of the stack with its value. An __index function may raise for a key that
 * an earlier call's table had, and the specialisation then does not fit. */
static bool get_field(lua_State *L, int table)
{
    int key = lua_gettop(L);
    if (!lua_istable(L, table) || !luaL_getmetafield(L, table, "__index") ||
        !lua_isfunction(L, -1)) {
        lua_settop(L, key);
        lua_gettable(L, table);
        return true;
    }
    lua_pushvalue(L, key);
    lua_rawget(L, table);
    if (lua_isnil(L, -1)) {
        lua_pop(L, 1);
        lua_pushvalue(L, table);
        lua_pushvalue(L, key);
        if (lua_pcall(L, 2, 1, 0) != 0)
            return false;
    }
    lua_replace(L, key);
    lua_settop(L, key);
    return true;
}

static bool fetch(lua_State *L, const step *from, int base, int slot, const mf_body_call *call)
{
    int parent = base + from->parent;
    switch (from->from) {
    case FROM_KERNEL:
        lua_pushvalue(L, call->function);
        break;
    case FROM_ARGUMENT:
        if (call->function + from->key <= call->last)
            lua_pushvalue(L, call->function + from->key);
        else
            lua_pushnil(L);
        break;
    case FROM_UPVALUE:
        if (!lua_getupvalue(L, parent, from->key))
            lua_pushnil(L);
        break;
    case FROM_ENVIRONMENT:
        lua_getfenv(L, parent);
        break;
    case FROM_FIELD:
        lua_rawgeti(L, base, 2 * slot);
        return get_field(L, parent);
    case FROM_ENTRY:
        lua_pushvalue(L, base + from->key);
        return get_field(L, parent);
    case FROM_LENGTH:
        lua_pushnumber(L, (double)lua_objlen(L, parent));
        break;
    case FROM_RAW:
        lua_rawgeti(L, base, 2 * slot);
        lua_rawget(L, parent);
        break;
    case FROM_METATABLE:
        if (!lua_getmetatable(L, parent))
            lua_pushnil(L);
        break;
    case FROM_COUNT:
        lua_pushinteger(L, count_keys(L, parent));
        break;
    case FROM_EQUAL:
        lua_pushboolean(L, lua_rawequal(L, parent, base + from->key));
        break;
    case FROM_CONSTANT:
        lua_rawgeti(L, base, 2 * slot);
        break;
    }
    return true;
}

/* Compares the two values on top of the stack. Zeros of different signs differ. */
static bool are_identical(lua_State *L)
{
    return lua_rawequal(L, -1, -2) &&
           (lua_type(L, -1) != LUA_TNUMBER ||
            !signbit(lua_tonumber(L, -1)) == !signbit(lua_tonumber(L, -2)));
}

static bool is_constant(lua_State *L, int base, int slot)
{
    lua_rawgeti(L, base, 2 * slot + 1);
    bool same = are_identical(L);
    lua_pop(L, 1);
    return same;
}

static bool has_contents(lua_State *L, int base, int slot)
{
    int top = lua_gettop(L);
    bool same = true;
    lua_rawgeti(L, base, 2 * slot + 1);
    for (lua_pushnil(L); same && lua_next(L, top + 1); lua_pop(L, 2)) {
        lua_pushvalue(L, -2);
        lua_rawget(L, base + slot);
        same = lua_type(L, -2) != LUA_TNUMBER || are_identical(L);
    }
    lua_settop(L, top);
    return same;
}

/* Data is left to find_data, because this may run Lua. */
static bool meets(lua_State *L, const step *wanted, int base, int slot, int code_cache, mf_arg *out)
{
    expectation expect = wanted->expect;
    int index = base + slot;
    switch (expect) {
    case EXPECT_NUMBER:
    case EXPECT_INTEGER: {
        if (lua_type(L, index) != LUA_TNUMBER)
            return false;
        double number = lua_tonumber(L, index);
        *out = (mf_arg){.kind = MF_ARG_NUMBER, .as.number = number};
        return expect == EXPECT_NUMBER ||
               (fabs(number) <= (double)MF_MAX_EXACT && number == (double)(int64_t)number);
    }
    case EXPECT_I64:
    case EXPECT_U64:
        return mf_lua_to_number(L, index, out) &&
               out->kind == (expect == EXPECT_I64 ? MF_ARG_SIGNED : MF_ARG_UNSIGNED);
    case EXPECT_DATA:
        return true;
    case EXPECT_TABLE:
        return lua_istable(L, index);
    case EXPECT_ALIAS:
        return lua_rawequal(L, index, base + wanted->alias);
    case EXPECT_CONTENTS:
        return lua_istable(L, index) && has_contents(L, base, slot);
    case EXPECT_EXPRESSION:
        return mf_lua_is_expression(L, index);
    case EXPECT_CODE: {
        if (!mf_lua_push_code(L, index, code_cache))
            return false;
        bool same = is_constant(L, base, slot);
        lua_pop(L, 1);
        return same;
    }
    default:
        *out = (mf_arg){.kind = MF_ARG_NUMBER, .as.number = lua_tonumber(L, index)};
        return is_constant(L, base, slot);
    }
}

static bool find_data(lua_State *L, const specialisation *tried, int base, mf_arg *values)
{
    for (int slot = 1; slot <= tried->step_count; slot++) {
        const step *wanted = &tried->steps[slot - 1];
        if (wanted->expect != EXPECT_DATA)
            continue;
        mf_access access;
        if (!mf_lua_to_access(L, base + slot, &access) || !access.data)
            return false;
        const mf_shape *shape = mf_data_shape(access.data);
        if (shape->type != wanted->type || shape->rank != wanted->rank)
            return false;
        values[slot] = (mf_arg){.kind = MF_ARG_DATA, .as.data = access.data};
    }
    return true;
}

static uint64_t extent_of(const mf_arg *data, int dimension)
{
    return mf_data_shape(data->as.data)->extents[dimension - 1];
}

static mf_interval evaluate_input(const formula *input, const mf_arg *values, const mf_range *range)
{
    switch (input->op) {
    case MF_INTERVAL_NUMBER:
        return mf_interval_between(values[input->a].as.number, values[input->a].as.number);
    case MF_INTERVAL_INDEX:
        return (mf_interval){(double)range->first[input->b - 1],
                             (double)(range->end[input->b - 1] - 1)};
    case MF_INTERVAL_EXTENT: {
        double extent = (double)extent_of(&values[input->a], input->b);
        return (mf_interval){extent, extent};
    }
    default:
        return input->constant;
    }
}

static bool claims_hold(const specialisation *tried, const mf_arg *values, mf_range *range)
{
    mf_interval results[tried->formula_count + 1];
    results[0].high = 0;
    for (int k = 1; k <= tried->formula_count; k++) {
        const formula *next = &tried->formulas[k - 1];
        if (next->op <= MF_INTERVAL_EXTENT)
            results[k] = evaluate_input(next, values, range);
        else
            results[k] = mf_interval_apply(next->op, results[next->a], results[next->b]);
        if (next->op >= MF_INTERVAL_INSIDE && results[k].low != 1)
            return false;
    }
    range->loop_length = results[tried->length].high;
    return true;
}

static bool serves(const mf_body_form *own, const mf_body_form *wanted)
{
    return own->rank == wanted->rank && own->reduction == wanted->reduction &&
           own->scan == wanted->scan && own->count_type == wanted->count_type &&
           own->result_type == wanted->result_type && own->condition == wanted->condition &&
           own->fast == wanted->fast && own->loop_passes == wanted->loop_passes &&
           own->stoppable == wanted->stoppable && (!own->empty || wanted->empty);
}

static bool fits(lua_State *L, const specialisation *tried, mf_body_call *call, mf_arg *values)
{
    luaL_checkstack(L, tried->step_count + LUA_MINSTACK, "a kernel's captures");
    lua_getfenv(L, -1);
    int base = lua_gettop(L);
    for (int slot = 1; slot <= tried->step_count; slot++) {
        const step *next = &tried->steps[slot - 1];
        if (!fetch(L, next, base, slot, call))
            return false;
        /* The caller found the specialisation by the kernel's own code. */
        if (next->from != FROM_KERNEL &&
            !meets(L, next, base, slot, call->code_cache, &values[slot]))
            return false;
    }
    return find_data(L, tried, base, values) && tried->body->tag &&
           (call->form.empty || claims_hold(tried, values, &call->range));
}

bool mf_lua_bind_specialisation(lua_State *L, mf_body_call *call)
{
    const specialisation *tried = lua_touserdata(L, -1);
    int top = lua_gettop(L);
    mf_arg values[MF_MAX_SLOTS + 1];
    if (!tried || !serves(&tried->form, &call->form) || !fits(L, tried, call, values)) {
        lua_settop(L, top);
        return false;
    }
    call->body = tried->body->object;
    call->warns = tried->warns;
    call->arg_count = (size_t)tried->parameter_count;
    for (int k = 0; k < tried->parameter_count; k++) {
        parameter from = tried->parameters[k];
        call->args[k] = values[from.slot];
        if (from.dimension) {
            uint64_t extent = extent_of(&values[from.slot], from.dimension);
            call->args[k] = (mf_arg){.kind = MF_ARG_UNSIGNED, .as.unsigned_integer = extent};
        } else if (from.rounds) {
            call->args[k].as.number = (float)values[from.slot].as.number;
        }
    }
    return true;
}
