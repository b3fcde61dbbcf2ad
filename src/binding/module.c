/* luaopen_moonflow and the module's state. Opening builds the natives, then lets moonflow.boot add
 * the parts that are written in Lua. It happens once per lua_State, and touches no device. */
#include "binding/module.h"

#include <lualib.h>

#include "base/embedded.h"
#include "base/object.h"
#include "binding/kernels/body.h"
#include "binding/lifetime/anchor.h"
#include "binding/lifetime/closing.h"
#include "binding/lifetime/context_handle.h"
#include "binding/lifetime/guard.h"
#include "binding/objects/algorithms.h"
#include "binding/objects/await.h"
#include "binding/objects/context.h"
#include "binding/objects/creation.h"
#include "binding/objects/data.h"
#include "binding/objects/display.h"
#include "binding/objects/dlpack.h"
#include "binding/objects/graph.h"
#include "binding/objects/kernel.h"
#include "binding/objects/launch.h"
#include "binding/objects/place.h"
#include "binding/objects/profile.h"
#include "binding/objects/resources.h"
#include "binding/objects/scope.h"
#include "binding/objects/scope_tree.h"
#include "binding/objects/section.h"
#include "binding/objects/stream_set.h"
#include "binding/objects/swap.h"
#include "binding/objects/task.h"
#include "binding/objects/warning.h"
#include "binding/support/interpreter.h"
#include "binding/support/types.h"

/* Where C modules such as moonflow.mpi find the natives. */
static const char natives_key[] = "moonflow.native";

/* What a script can require. The other embedded modules are no part of the interface. */
static const char *const submodules[] = {"moonflow.busted", "moonflow.mpi", "moonflow.mtx",
                                         "moonflow.npy"};

#define NAME_SIZE 128

/* The state is older than every handle, so lua_close finalizes it after them. */
static int close_state(lua_State *L)
{
    mf_lua_state *state = lua_touserdata(L, 1);
    mf_lua_settle(L, state);
    state->closed = true;
    if (state->executor)
        mf_executor_close(state->executor);
    state->executor = NULL;
    mf_release(state->mailbox);
    state->mailbox = NULL;
    mf_quota_close(state->quota);
    state->quota = NULL;
    free(state->held.items);
    memset(&state->held, 0, sizeof state->held);
    return 0;
}

static mf_lua_state *new_state(lua_State *L)
{
    mf_lua_state *state = mf_lua_new_state(L, close_state);
    state->serial = MF_LUA_FIRST_SERIAL;
    state->settle = mf_lua_run_deferred;

    lua_newtable(L);
    lua_newtable(L);
    lua_pushliteral(L, "kv");
    lua_setfield(L, -2, "__mode");
    lua_setmetatable(L, -2);
    state->weak = luaL_ref(L, LUA_REGISTRYINDEX);
    lua_newtable(L);
    state->pinned = luaL_ref(L, LUA_REGISTRYINDEX);
    state->spare = lua_newthread(L);
    luaL_ref(L, LUA_REGISTRYINDEX);
    return state;
}

/* ---- Embedded modules ---- */

/* Gives "lua/moonflow/a.lua" and "lua/moonflow/a/init.lua" the chunk name "=moonflow.a". False for
 * a file that is no module. */
static bool chunk_name(const mf_embedded *file, char name[NAME_SIZE])
{
    static const char folder[] = "lua/";
    const char *path = file->path + sizeof folder - 1;
    const char *suffix = strrchr(file->path, '.');
    if (strncmp(file->path, folder, sizeof folder - 1) != 0 || !suffix ||
        strcmp(suffix, ".lua") != 0 || suffix - path > NAME_SIZE - 2)
        return false;
    const char *last_slash = strrchr(file->path, '/');
    if (strcmp(last_slash, "/init.lua") == 0)
        suffix = last_slash;
    *name++ = '=';
    for (; path < suffix; path++)
        *name++ = (char)(*path == '/' ? '.' : *path);
    *name = '\0';
    return true;
}

static const mf_embedded *find_module(const char *module, char name[NAME_SIZE])
{
    for (const mf_embedded *file = mf_embedded_files; file->path; file++) {
        if (chunk_name(file, name) && strcmp(name + 1, module) == 0)
            return file;
    }
    return NULL;
}

/* embedded(name[, before, after]) compiles a module between two texts, or gives nothing. */
static int load_embedded(lua_State *L)
{
    char name[NAME_SIZE];
    const mf_embedded *file = find_module(luaL_checkstring(L, 1), name);
    if (!file)
        return 0;
    lua_pushfstring(L, "%s%s%s", luaL_optstring(L, 2, ""), file->text, luaL_optstring(L, 3, ""));
    if (luaL_loadbuffer(L, lua_tostring(L, -1), lua_objlen(L, -1), name) != 0)
        return lua_error(L);
    return 1;
}

/* The loader in package.preload, whose upvalue is the module's name. */
static int load_for_script(lua_State *L)
{
    const char *name = lua_tostring(L, lua_upvalueindex(1));
    mf_lua_check_allowed(L, mf_lua_state_of(L), lua_pushfstring(L, "the module %s", name));
    lua_getfield(L, LUA_REGISTRYINDEX, natives_key);
    lua_getfield(L, -1, "script_require");
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_call(L, 1, 1);
    return 1;
}

static void push_package_table(lua_State *L, const char *key)
{
    luaL_findtable(L, LUA_REGISTRYINDEX, key, 0);
}

static void set_loader(lua_State *L, const char *module)
{
    push_package_table(L, "_PRELOAD");
    lua_pushstring(L, module);
    lua_pushcclosure(L, load_for_script, 1);
    lua_setfield(L, -2, module);
    lua_pop(L, 1);
}

static void for_each_module(lua_State *L, void (*visit)(lua_State *L, const char *module))
{
    char name[NAME_SIZE];
    for (const mf_embedded *file = mf_embedded_files; file->path; file++) {
        if (chunk_name(file, name))
            visit(L, name + 1);
    }
}

/* ---- Natives for the Lua layers ---- */

/* kind(value) gives "context", "data", "access", "graph" and so on, or nil. */
static int kind(lua_State *L)
{
    const mf_lua_class *class = mf_lua_class_of(L, 1);
    if (class && mf_lua_test(L, 1, class))
        lua_pushstring(L, strchr(class->name, '.') + 1);
    else
        lua_pushnil(L);
    return 1;
}

/* limits() gives whether the state is restricted, and its cap on loop passes or 0. */
static int limits(lua_State *L)
{
    const mf_lua_state *state = mf_lua_state_of(L);
    lua_pushboolean(L, state->restricted);
    lua_pushnumber(L, (double)state->limits.loop_passes);
    return 2;
}

/* check_count(value, what) */
static int check_count(lua_State *L)
{
    mf_lua_check_count(L, 1, INT64_MAX, luaL_checkstring(L, 2));
    return 0;
}

/* check_text(value, what) */
static int check_text(lua_State *L)
{
    mf_lua_check_text(L, 1, luaL_checkstring(L, 2));
    return 0;
}

/* check_callable(value, what) */
static int check_callable(lua_State *L)
{
    mf_lua_check_callable(L, 1, luaL_checkstring(L, 2));
    return 0;
}

/* check_none(...) refuses arguments that a call has no use for. */
static int check_none(lua_State *L)
{
    mf_lua_check_arity(L, 0);
    return 0;
}

/* ---- Opening ---- */

static void open_natives(lua_State *L, mf_lua_tables *tables)
{
    static const luaL_Reg natives[] = {
        {"kind", kind},
        {"limits", limits},
        {"check_count", check_count},
        {"check_text", check_text},
        {"check_callable", check_callable},
        {"check_none", check_none},
        {"embedded", load_embedded},
        {"open_ffi", luaopen_ffi},
        {NULL, NULL},
    };
    mf_lua_register(L, tables->native, natives);
    mf_lua_define(L, &mf_lua_buffer_class, NULL);
    mf_lua_define(L, &mf_lua_text_class, NULL);
    mf_lua_open_contexts(L, tables);
    mf_lua_open_awaiters(L, tables);
    mf_lua_open_coroutines(L, tables->native);
    mf_lua_open_creation(L, tables);
    mf_lua_open_data(L, tables);
    mf_lua_open_display(L, tables);
    mf_lua_open_dlpack(L, tables);
    mf_lua_open_algorithms(L, tables);
    mf_lua_open_errors(L, tables);
    mf_lua_open_graphs(L, tables);
    mf_lua_open_scope_tree(L, tables);
    mf_lua_open_kernels(L, tables);
    mf_lua_open_launch(L, tables);
    mf_lua_open_places(L, tables);
    mf_lua_open_profiles(L, tables);
    mf_lua_open_resources(L, tables);
    mf_lua_open_scopes(L, tables);
    mf_lua_open_sections(L, tables);
    mf_lua_open_stream_sets(L, tables);
    mf_lua_open_swaps(L, tables->native);
    mf_lua_open_tasks(L, tables);
    mf_lua_open_types(L, tables);
    mf_lua_open_warnings(L, tables->native);
    lua_pushvalue(L, tables->native);
    mf_lua_open_bodies(L);
    lua_pop(L, 1);
}

/* (): builds the module, in a call of its own so that it has a fresh stack. */
static int build(lua_State *L)
{
    mf_lua_state *state = mf_lua_state_of(L);
    mf_lua_tables tables = {.module = 1, .native = 2};
    lua_newtable(L);
    lua_newtable(L);
    lua_pushliteral(L, MF_VERSION);
    lua_setfield(L, tables.module, "version");
    mf_lua_open_anchors(L, state);
    mf_lua_open_guards(L);
    mf_lua_open_closing(L);
    open_natives(L, &tables);

    lua_pushcfunction(L, load_embedded);
    lua_pushliteral(L, "moonflow.boot");
    lua_call(L, 1, 1);
    lua_call(L, 0, 1);
    lua_pushvalue(L, tables.module);
    lua_pushvalue(L, tables.context);
    lua_pushvalue(L, tables.native);
    push_package_table(L, "_LOADED");
    push_package_table(L, "_PRELOAD");
    lua_call(L, 5, 1);
    state->helpers = luaL_ref(L, LUA_REGISTRYINDEX);

    lua_pushvalue(L, tables.native);
    lua_setfield(L, LUA_REGISTRYINDEX, natives_key);
    for (size_t i = 0; i < MF_COUNT_OF(submodules); i++)
        set_loader(L, submodules[i]);
    lua_pushvalue(L, tables.module);
    state->module = luaL_ref(L, LUA_REGISTRYINDEX);
    return 0;
}

mf_lua_state *mf_lua_open(lua_State *L)
{
    /* The host's own calls, such as mf_lua_push_context, have no way to fail without Lua. */
    if (!mf_lua_check_interpreter(L))
        exit(EXIT_FAILURE);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    mf_lua_state *state = mf_lua_state_of(L);
    if (!state)
        state = new_state(L);
    if (state->module == LUA_NOREF) {
        lua_pushcfunction(L, build);
        lua_call(L, 0, 0);
    }
    return state;
}

int luaopen_moonflow(lua_State *L)
{
    if (!mf_lua_check_interpreter(L))
        return 0;
    lua_rawgeti(L, LUA_REGISTRYINDEX, mf_lua_open(L)->module);
    return 1;
}

/* `require` looks for these in this library when a script asks for a submodule first. */
MF_API int luaopen_moonflow_busted(lua_State *L);
MF_API int luaopen_moonflow_mpi(lua_State *L);
MF_API int luaopen_moonflow_mtx(lua_State *L);
MF_API int luaopen_moonflow_npy(lua_State *L);

static int open_submodule(lua_State *L, const char *module)
{
    if (!mf_lua_check_interpreter(L))
        return 0;
    mf_lua_open(L);
    lua_pushstring(L, module);
    lua_pushcclosure(L, load_for_script, 1);
    lua_call(L, 0, 1);
    return 1;
}

int luaopen_moonflow_busted(lua_State *L)
{
    return open_submodule(L, "moonflow.busted");
}

int luaopen_moonflow_mpi(lua_State *L)
{
    return open_submodule(L, "moonflow.mpi");
}

int luaopen_moonflow_mtx(lua_State *L)
{
    return open_submodule(L, "moonflow.mtx");
}

int luaopen_moonflow_npy(lua_State *L)
{
    return open_submodule(L, "moonflow.npy");
}

/* ---- Restricting ---- */

static void withdraw(lua_State *L, const char *module)
{
    set_loader(L, module);
    push_package_table(L, "_LOADED");
    lua_pushnil(L);
    lua_setfield(L, -2, module);
    lua_pop(L, 1);
}

static uint64_t tighter(uint64_t cap, uint64_t other)
{
    return cap && other ? mf_min(cap, other) : mf_max(cap, other);
}

static void tighten(lua_State *L, mf_lua_state *state, const mf_lua_limits *limits)
{
    mf_lua_limits *own = &state->limits;
    mf_lua_check(L, MF_CHECK_RESERVED(limits));
    own->memory_bytes = tighter(own->memory_bytes, limits->memory_bytes);
    own->loop_passes = tighter(own->loop_passes, limits->loop_passes);
    own->tasks = tighter(own->tasks, limits->tasks);
    own->contexts = tighter(own->contexts, limits->contexts);
    own->compiles = tighter(own->compiles, limits->compiles);
    own->copy_bytes = tighter(own->copy_bytes, limits->copy_bytes);
    if (!own->tasks && !own->compiles && !own->copy_bytes)
        return;
    if (!state->quota)
        mf_lua_check(L, mf_quota_create(&state->quota));
    mf_quota_set(state->quota, MF_QUOTA_TASKS, own->tasks);
    mf_quota_set(state->quota, MF_QUOTA_COMPILES, own->compiles);
    mf_quota_set(state->quota, MF_QUOTA_COPY_BYTES, own->copy_bytes);
}

void mf_lua_restrict(lua_State *L, const mf_lua_limits *limits)
{
    mf_lua_state *state = mf_lua_open(L);
    state->restricted = true;
    if (limits)
        tighten(L, state, limits);
    for_each_module(L, withdraw);
    withdraw(L, "moonflow.mpi_native");
}
