/* The ranges that Lua kernels run over: a count, a list of counts, or a box. */
#include <math.h>

#include "binding/kernels/body.h"
#include "binding/support/handle.h"
#include "binding/support/value.h"

typedef struct box {
    mf_lua_handle handle; /* of nothing */
    uint32_t rank;
    mf_range range;
} box;

static const mf_lua_class box_class = {
    .name = "moonflow.box", .noun = "a box", .size = sizeof(box)};

uint32_t mf_lua_check_range(lua_State *L, int index, mf_range *range)
{
    const box *given = mf_lua_test(L, index, &box_class);
    if (given) {
        *range = given->range;
        return given->rank;
    }
    *range = (mf_range){0};
    int type = lua_type(L, index);
    if (type == LUA_TNUMBER || type == MF_LUA_CDATA) {
        range->end[0] = (int64_t)mf_lua_check_count(L, index, MF_MAX_EXACT, "the range");
        return 1;
    }
    if (type != LUA_TTABLE)
        mf_lua_wrong(L, index, "the range", "a count, a list of counts or a box");
    uint32_t rank = (uint32_t)mf_lua_check_list(L, index, MF_MAX_RANK, "the range");
    for (uint32_t k = 0; k < rank; k++) {
        lua_rawgeti(L, index, (int)k + 1);
        uint64_t count = mf_lua_check_count(L, lua_gettop(L), MF_MAX_EXACT, "a count of the range");
        range->end[k] = (int64_t)count;
        lua_pop(L, 1);
    }
    return rank;
}

void mf_lua_push_range(lua_State *L, uint32_t rank, const mf_range *range)
{
    lua_createtable(L, (int)rank, 0);
    for (uint32_t k = 0; k < rank; k++) {
        lua_createtable(L, 2, 0);
        lua_pushnumber(L, (double)range->first[k]);
        lua_rawseti(L, -2, 1);
        lua_pushnumber(L, (double)range->end[k]);
        lua_rawseti(L, -2, 2);
        lua_rawseti(L, -2, (int)k + 1);
    }
}

static int64_t check_end(lua_State *L, int pair, int which)
{
    lua_rawgeti(L, pair, which);
    double end = lua_type(L, -1) == LUA_TNUMBER ? lua_tonumber(L, -1) : NAN;
    if (!(fabs(end) <= (double)MF_MAX_EXACT) || end != floor(end))
        mf_lua_wrong(L, lua_gettop(L), "an end of a box", "a whole number from -2^51 to 2^51");
    lua_pop(L, 1);
    return (int64_t)end;
}

/* mf.box({lo, hi}, ...). Like a `for` loop, a side whose ends have crossed is empty. */
static int new_box(lua_State *L)
{
    int rank = lua_gettop(L);
    if (rank < 1 || rank > MF_MAX_RANK)
        mf_lua_fail(L, MF_INVALID_VALUE, "a box has 1 to %d sides, not %d", MF_MAX_RANK, rank);
    box *made = mf_lua_new(L, &box_class);
    made->rank = (uint32_t)rank;
    for (int k = 0; k < rank; k++) {
        if (!lua_istable(L, k + 1) || mf_lua_check_list(L, k + 1, 2, "a side of a box") != 2)
            mf_lua_wrong(L, k + 1, "a side of a box", "a pair {lo, hi}");
        int64_t first = check_end(L, k + 1, 1);
        int64_t end = check_end(L, k + 1, 2);
        made->range.first[k] = first;
        made->range.end[k] = end > first ? end : first;
    }
    return 1;
}

/* The sides of a box, or nothing for another value. */
static int box_range(lua_State *L)
{
    const box *given = mf_lua_test(L, 1, &box_class);
    if (given)
        mf_lua_push_range(L, given->rank, &given->range);
    return given != NULL;
}

void mf_lua_open_boxes(lua_State *L)
{
    static const luaL_Reg functions[] = {{"box", new_box}, {"box_range", box_range}, {NULL, NULL}};
    mf_lua_define(L, &box_class, NULL);
    mf_lua_register(L, lua_gettop(L), functions);
}
