/* Creating contexts, waiting for them, and their statistics. */
#include "binding/objects/context.h"

#include <inttypes.h>

#include "binding/lifetime/call.h"
#include "binding/lifetime/closing.h"
#include "binding/lifetime/context_handle.h"
#include "binding/lifetime/data_handle.h"
#include "binding/lifetime/pin.h"
#include "binding/objects/elements.h"
#include "binding/objects/resources.h"
#include "binding/objects/warning.h"

/* About what a cached plan and its executable take for a task. */
#define CACHE_BYTES_PER_TASK 4096

/* ---- Lifetime ---- */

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

/* Gives the context its own copy of the method table, with `device` in it, so that no __index
 * function is needed. */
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

void mf_lua_complete_context(lua_State *L, mf_lua_context *context)
{
    mf_lua_state *state = context->handle.state;
    mf_context *core = context->handle.object;
    set_device_field(L, mf_context_device(core));
    context->handle.context = context;
    context->serial = ++state->serial;
    context->fast = mf_context_has_fast_math(context->handle.object);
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
    if (state->host.has_scheduler)
        (void)mf_context_join_event_loop(core); /* an await would report the failure */
}

/* Reads the option `math`, and returns whether it is "fast". */
static bool check_math(lua_State *L, int index)
{
    const char *rule = mf_lua_check_text(L, index, "math");
    if (strcmp(rule, "exact") != 0 && strcmp(rule, "fast") != 0)
        mf_lua_fail(L, MF_INVALID_VALUE, "math must be 'exact' or 'fast', not '%.64s'", rule);
    return rule[0] == 'f';
}

/* May collect garbage, so it comes before the arguments are read. */
static void check_context_cap(lua_State *L, mf_lua_state *state)
{
    uint64_t cap = state->limits.contexts;
    if (cap && state->own_contexts >= cap)
        mf_lua_collect(L, state);
    if (cap && state->own_contexts >= cap)
        mf_lua_fail(L, MF_FORBIDDEN, "the host allows %" PRIu64 " contexts at a time", cap);
}

/* A trace and the graph cache keep tasks that no scope holds any more. */
static void apply_task_cap(lua_State *L, const mf_lua_state *state, mf_context_options *options)
{
    if (!state->limits.tasks)
        return;
    if (options->trace)
        mf_lua_check_allowed(L, state, "a trace, which keeps every task");
    uint64_t most = mf_min(state->limits.tasks, UINT32_MAX) * CACHE_BYTES_PER_TASK;
    options->cache_bytes = options->cache_bytes ? mf_min(options->cache_bytes, most) : most;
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
        MATH,
        OPTIONS
    };
    static const char *const names[] = {
        "device", "cache_bytes", "memory_bytes", "resources", "optimize", "check",
        "trace",  "host_loops",  "warnings",     "math",      NULL};
    mf_lua_check_arity(L, 1);
    mf_lua_state *state = mf_lua_state_of(L);
    check_context_cap(L, state);
    mf_lua_context *context = mf_lua_new(L, &mf_lua_context_class);
    int at[OPTIONS];
    mf_lua_check_options(L, 1, names, at);
    mf_context_options options = {0};
    if (at[DEVICE])
        options.device = mf_lua_check_text(L, at[DEVICE], "device");
    /* The core reads 0 as "use the default", so pass 1, which is also too small for any graph. */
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
    options.fast_math = at[MATH] && check_math(L, at[MATH]);

    apply_task_cap(L, state, &options);

    mf_context *core;
    mf_lua_check(L, mf_context_create_holding(&options, &core));
    context->handle.object = core;
    lua_settop(L, 2);
    mf_lua_complete_context(L, context);
    context->counted = true;
    state->own_contexts++;
    mf_lua_give_warnings(L, context);
    return 1;
}

mf_context *mf_lua_check_context(lua_State *L, int index)
{
    mf_lua_context *context = mf_lua_expect(L, index, &mf_lua_context_class, "the value");
    mf_lua_share(L, context);
    return context->handle.object;
}

/* ---- Waiting ---- */

/* Self, for a method with no other argument. */
static mf_lua_context *only_self(lua_State *L)
{
    mf_lua_check_arity(L, 1);
    return mf_lua_self(L);
}

/* ctx:sync([options]) */
static int sync_context(lua_State *L)
{
    static const char *const names[] = {"timeout", NULL};
    mf_lua_check_arity(L, 2);
    int timeout = 0;
    if (!lua_isnil(L, 2))
        mf_lua_check_options(L, 2, names, &timeout);
    if (timeout && lua_type(L, timeout) != LUA_TNUMBER)
        mf_lua_wrong(L, timeout, "timeout", "a number of seconds");
    mf_lua_context *context = mf_lua_self(L);
    mf_context *core = mf_lua_enter_root(L, context, "sync");
    mf_lua_leave(L, context,
                 timeout ? mf_sync_within(core, lua_tonumber(L, timeout)) : mf_sync(core));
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

static int cancel(lua_State *L)
{
    mf_lua_check(L, mf_cancel(mf_lua_enter(L, only_self(L))));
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
    mf_lua_check_at_root(L, context, "wait");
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
    mf_status status = mf_finalize(core);
    if (mf_context_is_finalized(core))
        mf_lua_uncount_context(context);
    mf_lua_leave(L, context, status);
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
        STAT(fused_loops),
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
        {"sync", sync_context}, {"fence", fence},   {"flush", flush},
        {"poll", poll_context}, {"cancel", cancel}, {"wait", wait_for_data},
        {"finalize", finalize}, {"stats", stats},   {"dot", dot},
        {NULL, NULL},
    };
    static const luaL_Reg functions[] = {{"context", new_context}, {NULL, NULL}};
    mf_lua_define(L, &mf_lua_context_class, methods);
    mf_lua_register(L, tables->module, functions);
    mf_lua_push_methods(L, &mf_lua_context_class);
    tables->context = lua_gettop(L);
}
