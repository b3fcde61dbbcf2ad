/* ctx:launch, the hot path: with numbers and data it allocates nothing and interns no string. */
#include "binding/objects/launch.h"

#include "binding/lifetime/call.h"
#include "binding/lifetime/context_handle.h"
#include "binding/lifetime/data_handle.h"
#include "binding/lifetime/head.h"
#include "binding/objects/kernel.h"
#include "binding/objects/place.h"
#include "binding/support/types.h"

size_t mf_lua_check_arguments(lua_State *L, int first, int last, mf_arg args[MF_MAX_ARGUMENTS])
{
    if (last - first >= MF_MAX_ARGUMENTS)
        mf_lua_fail(L, MF_INVALID_VALUE, "a task takes at most %d arguments", MF_MAX_ARGUMENTS);
    size_t count = 0;
    for (int index = first; index <= last; index++) {
        mf_arg *arg = &args[count++];
        mf_access access;
        if (lua_type(L, index) == LUA_TNUMBER)
            *arg = (mf_arg){.kind = MF_ARG_NUMBER, .as.number = lua_tonumber(L, index)};
        else if (mf_lua_to_access(L, index, &access))
            *arg = (mf_arg){.kind = MF_ARG_DATA, .mode = access.mode, .as.data = access.data};
        else if (!mf_lua_value_to_argument(L, index, arg))
            mf_lua_check_rare_argument(L, index, count, arg);
    }
    return count;
}

static uint32_t check_size(lua_State *L, int index, const char *what)
{
    uint32_t size = (uint32_t)mf_lua_check_count(L, index, INT32_MAX, what);
    if (size == 0)
        mf_lua_fail(L, MF_INVALID_VALUE, "%s must be at least 1 in every dimension", what);
    return size;
}

static void check_dimensions(lua_State *L, int index, const char *what, uint32_t sizes[3])
{
    if (!lua_istable(L, index)) {
        sizes[0] = check_size(L, index, what);
        return;
    }
    size_t count = mf_lua_check_list(L, index, 3, what);
    if (count == 0)
        mf_lua_fail(L, MF_INVALID_VALUE, "%s must be a number or {x, y, z}", what);
    for (size_t k = 0; k < count; k++) {
        lua_rawgeti(L, index, (int)k + 1);
        sizes[k] = check_size(L, -1, what);
        lua_pop(L, 1);
    }
}

static size_t check_deps(lua_State *L, int index, mf_access deps[MF_MAX_ARGUMENTS])
{
    size_t count = mf_lua_check_list(L, index, MF_MAX_ARGUMENTS, "deps");
    for (size_t k = 0; k < count; k++) {
        lua_rawgeti(L, index, (int)k + 1);
        if (!mf_lua_to_access(L, -1, &deps[k]))
            mf_lua_wrong(L, -1, "an entry of deps", "data or an access");
        lua_pop(L, 1);
    }
    return count;
}

static void check_config_table(lua_State *L, int index, mf_launch_config *config,
                               mf_access deps[MF_MAX_ARGUMENTS])
{
    enum {
        GRID,
        BLOCK,
        THREADS,
        SHARED,
        CLUSTER,
        COOPERATIVE,
        PLACE,
        NAME,
        DEPS,
        OPTIONS
    };
    static const char *const names[] = {"grid",        "block", "threads", "shared", "cluster",
                                        "cooperative", "place", "name",    "deps",   NULL};
    int at[OPTIONS];
    mf_lua_check_options(L, index, names, at);
    if (!at[GRID] == !at[THREADS])
        mf_lua_fail(L, MF_INVALID_VALUE, "a launch configuration needs either grid or threads");
    if (at[GRID])
        check_dimensions(L, at[GRID], "grid", config->grid);
    else
        config->threads = mf_lua_check_count(L, at[THREADS], INT64_MAX, "threads");
    if (at[BLOCK])
        check_dimensions(L, at[BLOCK], "block", config->block);
    if (at[SHARED])
        config->shared_bytes = (uint32_t)mf_lua_check_count(L, at[SHARED], INT32_MAX, "shared");
    if (at[CLUSTER])
        check_dimensions(L, at[CLUSTER], "cluster", config->cluster);
    if (at[COOPERATIVE] && !lua_isboolean(L, at[COOPERATIVE]))
        mf_lua_wrong(L, at[COOPERATIVE], "cooperative", "a boolean");
    config->cooperative = at[COOPERATIVE] && lua_toboolean(L, at[COOPERATIVE]);
    if (at[NAME])
        config->task.name = mf_lua_check_text(L, at[NAME], "name");
    config->task.place = mf_lua_optional_place(L, at[PLACE]);
    if (at[DEPS]) {
        config->task.deps = deps;
        config->task.dep_count = check_deps(L, at[DEPS], deps);
    }
}

void mf_lua_check_config(lua_State *L, int index, mf_launch_config *config,
                         mf_access deps[MF_MAX_ARGUMENTS])
{
    static const mf_launch_config defaults;
    *config = defaults;
    if (lua_istable(L, index))
        check_config_table(L, index, config, deps);
    else
        config->threads = mf_lua_check_count(L, index, INT64_MAX, "the thread count");
}

static mf_status try_launch(lua_State *L)
{
    int top = lua_gettop(L);
    mf_lua_context *context = mf_lua_self(L);
    if (context->handle.state->restricted)
        mf_lua_check_allowed(L, context->handle.state, "CUDA C");
    mf_kernel *kernel = mf_lua_object(L, 2, &mf_lua_kernel_class, "the kernel");
    mf_launch_config config;
    mf_access deps[MF_MAX_ARGUMENTS];
    mf_arg args[MF_MAX_ARGUMENTS];
    char position[MF_LUA_POSITION_SIZE];
    mf_lua_check_config(L, 3, &config, deps);
    size_t count = mf_lua_check_arguments(L, 4, top, args);
    mf_scope *scope = mf_lua_task_scope(L, context, &config.task, position);
    return mf_launch(scope, kernel, &config, args, count);
}

/* ctx:launch(kernel, config, args...) */
static int launch(lua_State *L)
{
    mf_lua_try(L, try_launch);
    return 0;
}

void mf_lua_open_launch(lua_State *L, const mf_lua_tables *tables)
{
    static const luaL_Reg methods[] = {{"launch", launch}, {NULL, NULL}};
    mf_lua_register(L, tables->context, methods);
}
