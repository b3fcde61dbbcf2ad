/* The variables that a body can reach are listed before and after it runs: its upvalues, and those
 * of the functions and the fields of the tables that they hold. The search is cut short at fixed
 * bounds, since it is paid at every recording and a swap that it misses only goes unreported. */
#include "binding/objects/swap.h"

#include "binding/lifetime/context_handle.h"
#include "binding/lifetime/data_handle.h"
#include "binding/lifetime/warning.h"

#define MOST_VARIABLES 64
#define MOST_FIELDS 16 /* of one table */
#define MOST_VALUES 96
#define MOST_DEPTH 2

/* The addresses are only compared. */
typedef struct variable {
    const void *holder; /* an upvalue, or a table */
    int field;          /* the position in that table */
    const void *data;
} variable;

typedef struct search {
    size_t values; /* looked at so far */
    size_t count;
    variable variables[MOST_VARIABLES];
} search;

static bool is_same_variable(const variable *a, const variable *b)
{
    return a->holder == b->holder && a->field == b->field;
}

static const variable *find_variable(const search *search, const variable *wanted)
{
    for (size_t k = 0; k < search->count; k++) {
        if (is_same_variable(&search->variables[k], wanted))
            return &search->variables[k];
    }
    return NULL;
}

/* Looks at the value on top of the stack, which `variable` holds. */
static void note_if_data(lua_State *L, search *search, variable variable)
{
    search->values++;
    variable.data = mf_lua_test(L, -1, &mf_lua_data_class);
    if (variable.data && search->count < MOST_VARIABLES && !find_variable(search, &variable))
        search->variables[search->count++] = variable;
}

static bool holds_variables(lua_State *L, int index)
{
    return lua_istable(L, index) || (lua_isfunction(L, index) && !lua_iscfunction(L, index));
}

/* Notes the data in the function or table at `index`, and pushes the functions and tables. */
static void search_holder(lua_State *L, search *search, int index)
{
    if (lua_istable(L, index)) {
        lua_pushnil(L);
        for (int field = 1; lua_next(L, index); field++) {
            note_if_data(L, search, (variable){lua_topointer(L, index), field, NULL});
            if (holds_variables(L, -1))
                lua_insert(L, -2);
            else
                lua_pop(L, 1);
            if (field == MOST_FIELDS) {
                lua_pop(L, 1);
                break;
            }
        }
        return;
    }
    for (int number = 1; lua_getupvalue(L, index, number); number++) {
        note_if_data(L, search, (variable){lua_upvalueid(L, index, number), 0, NULL});
        if (!holds_variables(L, -1))
            lua_pop(L, 1);
    }
}

/* Searches breadth first, with the stack as the queue. */
static void search_body(lua_State *L, search *search, int body)
{
    search->values = search->count = 0;
    int top = lua_gettop(L);
    luaL_checkstack(L, 2 * MOST_VALUES + LUA_MINSTACK, NULL);
    if (holds_variables(L, body))
        lua_pushvalue(L, body);
    for (int depth = 0, next = top + 1; depth <= MOST_DEPTH; depth++) {
        for (int last = lua_gettop(L); next <= last && search->values < MOST_VALUES; next++)
            search_holder(L, search, next);
    }
    lua_settop(L, top);
}

/* Whether some variables have passed their data round in a circle. */
static bool has_swap(const variable *before, size_t count, const search *after)
{
    struct {
        const void *from;
        const void *to;
    } moves[MOST_VARIABLES];
    size_t moved = 0;
    for (size_t k = 0; k < count; k++) {
        const variable *now = find_variable(after, &before[k]);
        if (now && now->data != before[k].data) {
            moves[moved].from = before[k].data;
            moves[moved++].to = now->data;
        }
    }
    for (size_t first = 0; first < moved; first++) {
        size_t at = first;
        for (size_t length = 0; at < moved && length < moved; length++) {
            const void *data = moves[at].to;
            if (data == moves[first].from)
                return true;
            for (at = 0; at < moved && moves[at].from != data;)
                at++;
        }
    }
    return false;
}

/* note_variables(body) gives what check_swaps needs, or nothing if no swap is possible. */
static int note_variables(lua_State *L)
{
    search before;
    search_body(L, &before, 1);
    if (before.count < 2)
        return 0;
    size_t size = before.count * sizeof(variable);
    memcpy(lua_newuserdata(L, size), before.variables, size);
    return 1;
}

/* check_swaps(ctx, body, noted, text) */
static int check_swaps(lua_State *L)
{
    search after;
    search_body(L, &after, 2);
    if (has_swap(lua_touserdata(L, 3), lua_objlen(L, 3) / sizeof(variable), &after))
        mf_lua_warn(L, mf_lua_self(L), NULL, lua_tostring(L, 4));
    return 0;
}

void mf_lua_open_swaps(lua_State *L, int natives)
{
    static const luaL_Reg functions[] = {
        {"note_variables", note_variables},
        {"check_swaps", check_swaps},
        {NULL, NULL},
    };
    mf_lua_register(L, natives, functions);
}
