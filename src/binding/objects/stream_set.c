/* Stream sets. A launch whose arguments are refused here counts as one that fails in the core: the
 * earlier ones run, the later ones do not, and the error gives its index. */
#include "binding/objects/stream_set.h"

#include "binding/lifetime/context_handle.h"
#include "binding/lifetime/head.h"
#include "binding/lifetime/warning.h"
#include "binding/objects/kernel.h"
#include "binding/objects/launch.h"
#include "binding/objects/place.h"
#include "binding/support/value.h"

typedef struct stream_set {
    size_t count;
    mf_place *places[MF_MAX_STREAMS]; /* one reference each */
} stream_set;

static void release_set(void *object)
{
    stream_set *set = object;
    while (set->count)
        mf_place_release(set->places[--set->count]);
    free(set);
}

static const mf_lua_class set_class = {"moonflow.streams", "a stream set", sizeof(mf_lua_handle),
                                       release_set, NULL};

/* ctx:streams(n) and ctx:streams{place, ...} */
static int streams(lua_State *L)
{
    mf_lua_check_arity(L, 2);
    mf_lua_handle *handle = mf_lua_derive(L, &set_class, &mf_lua_context_class);
    mf_place *places[MF_MAX_STREAMS];
    bool listed = lua_istable(L, 2);
    size_t count = listed ? mf_lua_check_list(L, 2, MF_MAX_STREAMS, "the list of places")
                          : mf_lua_check_count(L, 2, MF_MAX_STREAMS, "the number of streams");
    if (count == 0)
        mf_lua_fail(L, MF_INVALID_VALUE, "a stream set cannot be empty");
    for (size_t k = 0; listed && k < count; k++) {
        lua_rawgeti(L, 2, (int)k + 1);
        places[k] = mf_lua_object(L, -1, &mf_lua_place_class, "an entry of the list");
        lua_pop(L, 1);
    }
    mf_context *context = mf_lua_enter(L, handle->context);
    stream_set *set;
    mf_lua_check(L, MF_NEW(set, 1));
    handle->object = set;
    mf_lua_check(L, mf_stream_set(context, listed ? places : NULL, count, set->places));
    set->count = count;
    return 1;
}

static const stream_set *self(lua_State *L)
{
    return mf_lua_object(L, 1, &set_class, "self");
}

static int length(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer)self(L)->count);
    return 1;
}

static int index_set(lua_State *L)
{
    if (lua_type(L, 2) != LUA_TNUMBER)
        return mf_lua_find_method(L);
    mf_lua_handle *place = mf_lua_new(L, &mf_lua_place_class);
    const stream_set *set = self(L);
    double key = lua_tonumber(L, 2);
    if (!(key >= 1 && key <= (double)set->count) || key != (double)(size_t)key)
        return 0;
    place->object = mf_place_retain(set->places[(size_t)key - 1]);
    return 1;
}

/* ---- Launching ---- */

static void check_config(lua_State *L, int index, mf_launch_config *config,
                         mf_access deps[MF_MAX_ARGUMENTS])
{
    mf_lua_check_config(L, index, config, deps);
    if (config->task.place)
        mf_lua_fail(L, MF_INVALID_VALUE, "the set gives each launch its place");
}

static mf_kernel *check_kernel(lua_State *L)
{
    self(L);
    mf_lua_check_allowed(L, mf_lua_state_of(L), "CUDA C");
    return mf_lua_object(L, 2, &mf_lua_kernel_class, "the kernel");
}

static void launch_first(lua_State *L, mf_set_launch *launches, size_t count)
{
    mf_kernel *kernel = check_kernel(L);
    const mf_lua_handle *handle = lua_touserdata(L, 1);
    mf_task_options common = {0};
    char position[MF_LUA_POSITION_SIZE];
    mf_scope *scope = mf_lua_task_scope(L, handle->context, &common, position);
    for (size_t k = 0; k < count; k++) {
        launches[k].config.task.place = self(L)->places[k];
        launches[k].config.task.section = common.section;
        launches[k].config.task.position = common.position;
    }
    size_t launched = 0;
    mf_status status = mf_launch_set(scope, kernel, launches, count, &launched);
    if (status != MF_OK)
        mf_lua_fail(L, status, "launch %zu of the set: %s", launched + 1, mf_last_error());
    if (mf_held_warnings)
        mf_lua_give_warnings(L, handle->context);
}

/* set:launch_uniform(kernel, config, args...) */
static int launch_uniform(lua_State *L)
{
    int top = lua_gettop(L);
    mf_set_launch launches[MF_MAX_STREAMS];
    mf_access deps[MF_MAX_ARGUMENTS];
    mf_arg args[MF_MAX_ARGUMENTS];
    check_kernel(L);
    check_config(L, 3, &launches[0].config, deps);
    launches[0].args = args;
    launches[0].arg_count = mf_lua_check_arguments(L, 4, top, args);
    size_t count = self(L)->count;
    for (size_t k = 1; k < count; k++)
        launches[k] = launches[0];
    launch_first(L, launches, count);
    return 0;
}

/* Pushes a copy of the bytes, as a userdata. */
static void *keep(lua_State *L, const void *bytes, size_t size)
{
    return memcpy(lua_newuserdata(L, size), bytes, size);
}

/* (launch, config, args): fills in the launch, and returns a table of all that it points into. */
static int convert_launch(lua_State *L)
{
    mf_set_launch *launch = lua_touserdata(L, 1);
    mf_access deps[MF_MAX_ARGUMENTS];
    mf_arg args[MF_MAX_ARGUMENTS];
    check_config(L, 2, &launch->config, deps);
    int count = (int)mf_lua_check_list(L, 3, MF_MAX_ARGUMENTS, "its arguments");
    int first = lua_gettop(L) + 1;
    luaL_checkstack(L, count + LUA_MINSTACK, NULL);
    for (int k = 1; k <= count; k++)
        lua_rawgeti(L, 3, k);
    launch->arg_count = mf_lua_check_arguments(L, first, lua_gettop(L), args);
    launch->args = keep(L, args, launch->arg_count * sizeof *args);
    if (launch->config.task.dep_count)
        launch->config.task.deps = keep(L, deps, launch->config.task.dep_count * sizeof *deps);
    int top = lua_gettop(L);
    lua_createtable(L, top, 0);
    lua_insert(L, 1);
    for (; top > 0; top--)
        lua_rawseti(L, 1, top);
    return 1;
}

/* Returns how many launches were converted; if not all, the next one's error is on the stack. */
static size_t convert_launches(lua_State *L, mf_set_launch *launches, size_t count)
{
    mf_lua_state *state = mf_lua_state_of(L);
    size_t done = 0;
    state->holding++;
    for (; done < count; done++) {
        lua_pushvalue(L, 5);
        lua_pushlightuserdata(L, &launches[done]);
        lua_rawgeti(L, 3, (int)done + 1);
        lua_rawgeti(L, 4, (int)done + 1);
        if (lua_pcall(L, 3, 1, 0) != 0)
            break;
    }
    state->holding--;
    return done;
}

/* set:launch(kernel, configs, args) */
static int launch(lua_State *L)
{
    mf_lua_check_arity(L, 4);
    lua_pushcfunction(L, convert_launch);
    luaL_checkstack(L, MF_MAX_STREAMS + LUA_MINSTACK, NULL);
    check_kernel(L);
    size_t count = self(L)->count;
    size_t configs = mf_lua_check_list(L, 3, INT32_MAX, "the configurations");
    size_t lists = mf_lua_check_list(L, 4, INT32_MAX, "the argument lists");
    if (configs != count || lists != count)
        mf_lua_fail(L, MF_INVALID_VALUE,
                    "the set has %zu streams, for %zu configurations and %zu argument lists", count,
                    configs, lists);
    mf_set_launch launches[MF_MAX_STREAMS];
    size_t converted = convert_launches(L, launches, count);
    if (converted > 0)
        launch_first(L, launches, converted);
    if (converted == count)
        return 0;
    static const char code[] = "moonflow: invalid_value: ";
    const char *cause = lua_type(L, -1) == LUA_TSTRING ? strstr(lua_tostring(L, -1), code) : NULL;
    if (!cause)
        return lua_error(L);
    mf_lua_fail(L, MF_INVALID_VALUE, "launch %zu of the set: %s", converted + 1,
                cause + sizeof code - 1);
}

void mf_lua_open_stream_sets(lua_State *L, const mf_lua_tables *tables)
{
    static const luaL_Reg methods[] = {
        {"launch", launch}, {"launch_uniform", launch_uniform},
        {"__len", length},  {"__index", index_set},
        {NULL, NULL},
    };
    static const luaL_Reg context_methods[] = {{"streams", streams}, {NULL, NULL}};
    mf_lua_define(L, &set_class, methods);
    mf_lua_register(L, tables->context, context_methods);
}
