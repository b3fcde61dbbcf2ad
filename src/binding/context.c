/* Contexts. A state has one handle per context, which holds the coroutines' heads. Every handle of
 * the context shares its environment, a table that holds the context's handle in turn. */
#include <stdio.h>
#include <time.h>

#include "binding/internal.h"
#include "binding/interrupt.h"
#include "binding/warning.h"

/* ---- Lifetime ---- */

bool mf_lua_push_environment(lua_State *L, mf_lua_state *state, uint64_t serial)
{
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->weak);
    lua_pushnumber(L, (double)serial);
    lua_rawget(L, -2);
    lua_remove(L, -2);
    if (lua_istable(L, -1))
        return true;
    lua_pop(L, 1);
    return false;
}

static void set_pinned(lua_State *L, mf_lua_context *context, bool pinned)
{
    mf_lua_state *state = context->handle.state;
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->pinned);
    lua_pushnumber(L, (double)context->serial);
    if (!pinned || !mf_lua_push_environment(L, state, context->serial))
        lua_pushnil(L);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}

void mf_lua_update_pin(lua_State *L, mf_lua_context *context)
{
    if (context->shared && context->root)
        set_pinned(L, context, context->anchors > 0);
}

void mf_lua_share(lua_State *L, mf_lua_context *context)
{
    if (context->shared)
        return;
    context->shared = true;
    mf_lua_update_pin(L, context);
}

MF_LUA_RELEASER(release_context, mf_context_release)

/* No call is left to raise it, and a failure is never dropped. */
static void print_failure(mf_status status)
{
    if (status != MF_OK)
        fprintf(stderr, "moonflow: %s: %s\n", mf_status_name(status), mf_last_error());
}

/* Whether a context that is closing has no work left, or cannot be asked. */
static bool is_idle(mf_context *core)
{
    bool idle = true;
    mf_status status = mf_context_check(core) == MF_OK ? mf_poll(core, &idle) : MF_OK;
    print_failure(status);
    return idle;
}

static void finalize_remains(lua_State *L, mf_lua_handle *handle);

/* Keeps a collected context until the next collection. */
static const mf_lua_class remains_class = {"moonflow.remains", "a collected context",
                                           sizeof(mf_lua_handle), release_context,
                                           finalize_remains};

/* Unlike mf_sync, this writes no wrapped memory back. After a script's error, `luajit` collects
 * garbage before it prints the message. So where no script is running, work that needs nothing of
 * Lua's is left to a later collection, or to the end of lua_close. */
static void await_end(lua_State *L, const mf_lua_state *state, mf_context *core, bool needs_lua)
{
    char position[MF_LUA_POSITION_SIZE];
    mf_lua_position(L, position);
    while (!is_idle(core)) {
        if (!needs_lua && !position[0] && !state->closed) {
            mf_lua_handle *remains = mf_lua_new(L, &remains_class);
            remains->object = mf_context_retain(core);
            mf_warnings_hold(core, true);
            lua_pop(L, 1);
            break;
        }
        nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
    }
    mf_print_failures(core);
}

static void finalize_remains(lua_State *L, mf_lua_handle *handle)
{
    await_end(L, handle->state, handle->object, false);
    mf_warnings_hold(handle->object, false);
}

static void finish_work(lua_State *L, mf_lua_context *context)
{
    mf_context *core = context->handle.object;
    mf_runner *runner = context->handle.state->runner;
    if (mf_context_check(core) != MF_OK)
        return;
    mf_lua_forbid_interrupt();
    if (!context->shared)
        mf_abandon_if_interrupted(core);
    if (runner) {
        mf_runner_claim(runner);
        print_failure(mf_runner_drain(core, runner));
    }
    if (!context->shared)
        await_end(L, context->handle.state, core, context->anchors > 0);
    if (context->anchors)
        mf_context_disown(core, mf_lua_is_anchor_of, context);
}

static void close_later(lua_State *L, mf_lua_context *context)
{
    mf_lua_state *state = context->handle.state;
    if (!context->root)
        return;
    context->root = NULL;
    set_pinned(L, context, true);
    context->next_dying = state->dying;
    state->dying = context;
}

void mf_lua_close_context(lua_State *L, mf_lua_context *context)
{
    mf_lua_state *state = context->handle.state;
    if (state->holding) {
        close_later(L, context);
        return;
    }
    if (!mf_lua_push_environment(L, state, context->serial))
        return;
    context->root = NULL;
    mf_lua_forget_coroutines(context);
    state->closing_contexts++;
    finish_work(L, context);
    state->closing_contexts--;
    mf_warnings_hold(context->handle.object, false);
    set_pinned(L, context, false);
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->weak);
    lua_pushnumber(L, (double)context->serial);
    lua_pushnil(L);
    lua_rawset(L, -3);
    lua_pop(L, 2);
}

static void finalize_handle(lua_State *L, mf_lua_handle *handle)
{
    mf_lua_context *context = (mf_lua_context *)handle;
    /* If it is waiting to be closed, that must happen while its reference is still there. */
    mf_lua_settle(L, handle->state);
    if (context->root)
        mf_lua_close_context(L, context);
}

const mf_lua_class mf_lua_context_class = {"moonflow.context", "a context", sizeof(mf_lua_context),
                                           release_context, finalize_handle};

/* Replaces the table on top of the stack by a copy. */
static void copy_table(lua_State *L)
{
    lua_newtable(L);
    for (lua_pushnil(L); lua_next(L, -3); lua_rawset(L, -4)) {
        lua_pushvalue(L, -2);
        lua_insert(L, -2);
    }
    lua_remove(L, -2);
}

/* A metatable of its own lets `device` sit among the methods, which a plain table then serves. */
static void set_device_field(lua_State *L, const char *device)
{
    lua_getmetatable(L, -1);
    copy_table(L);
    lua_getfield(L, -1, "__index");
    copy_table(L);
    lua_pushstring(L, device);
    lua_setfield(L, -2, "device");
    lua_setfield(L, -2, "__index");
    lua_setmetatable(L, -2);
}

/* Completes the new handle on top of the stack, whose `object` is set. */
static void complete(lua_State *L, mf_lua_context *context)
{
    mf_lua_state *state = context->handle.state;
    mf_context *core = context->handle.object;
    set_device_field(L, mf_context_device(core));
    context->handle.context = context;
    context->serial = ++state->serial;
    context->wants_positions = mf_context_wants_positions(core);

    lua_newtable(L);
    lua_pushvalue(L, -2);
    lua_rawseti(L, -2, MF_LUA_HANDLE_SLOT);
    lua_newtable(L);
    lua_rawseti(L, -2, MF_LUA_PROLOGUES_SLOT);
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->weak);
    lua_pushnumber(L, (double)context->serial);
    lua_pushvalue(L, -3);
    lua_rawset(L, -3);
    lua_pop(L, 1);
    lua_setfenv(L, -2);

    mf_lua_intern(L, &context->handle);
    context->root = mf_root(core);
}

/* mf.context([options]) */
static int new_context(lua_State *L)
{
    enum {
        DEVICE,
        CACHE_BYTES,
        MEMORY_BYTES,
        RESOURCES,
        OPTIMIZE,
        CHECK,
        TRACE,
        HOST_LOOPS,
        WARNINGS,
        OPTIONS
    };
    static const char *const names[] = {"device",   "cache_bytes", "memory_bytes", "resources",
                                        "optimize", "check",       "trace",        "host_loops",
                                        "warnings", NULL};
    mf_lua_check_arity(L, 1);
    mf_lua_context *context = mf_lua_new(L, &mf_lua_context_class);
    int at[OPTIONS];
    mf_lua_check_options(L, 1, names, at);
    mf_context_options options = {0};
    if (at[DEVICE])
        options.device = mf_lua_check_text(L, at[DEVICE], "device");
    /* The core reads 0 as its default, and one byte holds no graph either. */
    if (at[CACHE_BYTES])
        options.cache_bytes =
            mf_max(1, mf_lua_check_count(L, at[CACHE_BYTES], INT64_MAX, "cache_bytes"));
    if (at[MEMORY_BYTES])
        options.memory_bytes = mf_lua_check_count(L, at[MEMORY_BYTES], INT64_MAX, "memory_bytes");
    if (at[RESOURCES])
        options.resources = mf_lua_object(L, at[RESOURCES], &mf_lua_resources_class, "resources");
    options.no_optimize = at[OPTIMIZE] && !mf_lua_check_boolean(L, at[OPTIMIZE], "optimize");
    options.check = at[CHECK] && mf_lua_check_boolean(L, at[CHECK], "check");
    options.trace = at[TRACE] && mf_lua_check_boolean(L, at[TRACE], "trace");
    options.host_loops = at[HOST_LOOPS] && mf_lua_check_boolean(L, at[HOST_LOOPS], "host_loops");
    if (at[WARNINGS])
        options.warnings = mf_lua_check_warnings(L, at[WARNINGS]);

    mf_context *core;
    mf_lua_check(L, mf_context_create_holding(&options, &core));
    context->handle.object = core;
    lua_settop(L, 2);
    complete(L, context);
    mf_lua_give_warnings(L, context);
    return 1;
}

void mf_lua_push_context(lua_State *L, mf_context *core)
{
    mf_lua_open(L);
    if (!core)
        mf_lua_fail(L, MF_INVALID_VALUE, "the host pushed a null context");
    mf_lua_context *context = mf_lua_find(L, &mf_lua_context_class, core);
    if (!context) {
        context = mf_lua_new(L, &mf_lua_context_class);
        context->handle.object = mf_context_retain(core);
        complete(L, context);
        mf_warnings_hold(core, true);
    }
    mf_lua_share(L, context);
}

mf_context *mf_lua_check_context(lua_State *L, int index)
{
    mf_lua_context *context = mf_lua_expect(L, index, &mf_lua_context_class, "the value");
    mf_lua_share(L, context);
    return context->handle.object;
}

/* ---- Waiting ---- */

static void check_at_root(lua_State *L, mf_lua_context *context, const char *call)
{
    if (mf_lua_scope(L, context) != context->root)
        mf_lua_fail(L, MF_INVALID_STATE, "%s is not allowed inside an open scope", call);
}

mf_context *mf_lua_enter_root(lua_State *L, mf_lua_context *context, const char *call)
{
    check_at_root(L, context, call);
    mf_lua_allow_interrupt(context->handle.state);
    return context->handle.object;
}

void mf_lua_leave(lua_State *L, mf_lua_context *context, mf_status status)
{
    mf_lua_check(L, status);
    mf_lua_forbid_interrupt();
    if (mf_held_warnings)
        mf_lua_give_warnings(L, context);
    mf_lua_settle(L, context->handle.state);
}

/* Self, for a method with no other argument. */
static mf_lua_context *only_self(lua_State *L)
{
    mf_lua_check_arity(L, 1);
    return mf_lua_self(L);
}

static int sync_context(lua_State *L)
{
    mf_lua_context *context = only_self(L);
    mf_lua_leave(L, context, mf_sync(mf_lua_enter_root(L, context, "sync")));
    return 0;
}

static int fence(lua_State *L)
{
    mf_lua_context *context = only_self(L);
    void *stream = NULL;
    mf_lua_check_allowed(L, context->handle.state, "raw streams");
    mf_lua_leave(L, context, mf_fence(mf_lua_enter_root(L, context, "fence"), &stream));
    mf_lua_push_pointer(L, stream, MF_TOKEN, false);
    return 1;
}

static int flush(lua_State *L)
{
    mf_lua_context *context = only_self(L);
    mf_lua_leave(L, context, mf_flush(mf_lua_enter(L, context)));
    return 0;
}

static int poll_context(lua_State *L)
{
    mf_lua_context *context = only_self(L);
    bool idle = false;
    mf_lua_leave(L, context, mf_poll(mf_lua_enter(L, context), &idle));
    lua_pushboolean(L, idle);
    return 1;
}

static int wait_for_data(lua_State *L)
{
    mf_lua_check_arity(L, 2);
    mf_lua_context *context = mf_lua_self(L);
    const mf_lua_data *data = mf_lua_expect(L, 2, &mf_lua_data_class, "the argument");
    if (data->handle.context != context)
        mf_lua_fail(L, MF_INVALID_VALUE, "the data belongs to another context");
    check_at_root(L, context, "wait");
    lua_remove(L, 1);
    return mf_lua_get(L);
}

static int finalize(lua_State *L)
{
    mf_lua_context *context = only_self(L);
    mf_context *core = mf_lua_enter(L, context);
    /* Where the device is lost, closing must work whatever was left open. */
    if (mf_context_check(core) == MF_OK)
        mf_lua_enter_root(L, context, "finalize");
    mf_lua_drop_frames(context);
    mf_lua_leave(L, context, mf_finalize(core));
    return 0;
}

/* ---- Seeing what happened ---- */

#define STAT(name)                                                                                 \
    {                                                                                              \
#name, offsetof(mf_stats, name)                                                            \
    }

static int stats(lua_State *L)
{
    static const struct {
        const char *name;
        size_t offset;
    } fields[] = {
        STAT(tasks),
        STAT(kernel_launches),
        STAT(graph_launches),
        STAT(instantiations),
        STAT(cache_hits),
        STAT(bytes_in_use),
        STAT(bytes_peak),
        STAT(bytes_copied),
        STAT(bytes_reserved),
        STAT(cache_bytes),
        STAT(nodes_patched),
        STAT(evictions),
        STAT(automatic_graphs),
        STAT(fused_tasks),
        STAT(overlapped_edges),
        STAT(unrolled_loops),
    };
    mf_lua_settle(L, mf_lua_state_of(L));
    mf_lua_context *context = only_self(L);
    mf_context *core = mf_lua_enter(L, context);
    mf_stats counters = {0};
    mf_lua_sweep_frames(L, context);
    mf_lua_check(L, mf_context_stats(core, &counters));
    lua_createtable(L, 0, MF_COUNT_OF(fields));
    for (size_t k = 0; k < MF_COUNT_OF(fields); k++) {
        lua_pushnumber(L, (double)*(uint64_t *)((char *)&counters + fields[k].offset));
        lua_setfield(L, -2, fields[k].name);
    }
    return 1;
}

static int dot(lua_State *L)
{
    mf_lua_check_arity(L, 1);
    mf_lua_handle *holder = mf_lua_new(L, &mf_lua_text_class);
    char *text;
    mf_lua_check(L, mf_context_dot(mf_lua_enter(L, mf_lua_self(L)), &text));
    holder->object = text;
    lua_pushstring(L, text);
    return 1;
}

void mf_lua_open_contexts(lua_State *L, mf_lua_tables *tables)
{
    static const luaL_Reg methods[] = {
        {"sync", sync_context},
        {"fence", fence},
        {"flush", flush},
        {"poll", poll_context},
        {"wait", wait_for_data},
        {"finalize", finalize},
        {"stats", stats},
        {"dot", dot},
        {NULL, NULL},
    };
    static const luaL_Reg functions[] = {{"context", new_context}, {NULL, NULL}};
    mf_lua_define(L, &mf_lua_context_class, methods);
    mf_lua_define(L, &remains_class, NULL);
    mf_lua_register(L, tables->module, functions);
    mf_lua_push_methods(L, &mf_lua_context_class);
    tables->context = lua_gettop(L);
}
