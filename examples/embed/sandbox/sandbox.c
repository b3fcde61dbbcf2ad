/* Three things end a script. An allocator caps the Lua heap, mf_lua_restrict caps what Moonflow
 * holds for it, and a watchdog thread ends its time: Lua code through an instruction hook, and
 * kernels, compiles and waits through mf_cancel. */
#include "sandbox.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#include <lauxlib.h>
#include <lua.h>
#include <luajit.h>
#include <lualib.h>

enum {
    HOOK_INSTRUCTIONS = 1000
};

static const double cancel_period = 0.01; /* seconds */

/* Gives the script's globals. Nothing in them loads code, reaches the process, or runs Lua where
 * the hook cannot: in a finalizer, an error handler or a long call of the C library. */
static const char environment[] =
    "local mf, ctx = ...\n"
    "local function pick(from, names)\n"
    "  local chosen = {}\n"
    "  for name in names:gmatch '%S+' do chosen[name] = from[name] end\n"
    "  return chosen\n"
    "end\n"
    "local globals = pick(_G, [[assert error getmetatable ipairs next pairs pcall print rawequal\n"
    "  rawget rawset select setmetatable tonumber tostring type unpack bit coroutine math]])\n"
    /* A pattern can take exponential time. */
    "globals.string = pick(string, 'byte char format len lower rep reverse sub upper')\n"
    "globals.table = pick(table, 'concat remove')\n"
    "function globals.table.insert(list, ...)\n"
    "  local at = select('#', ...) < 2 and 1 or ...\n"
    "  assert(type(at) == 'number' and at >= 1, 'position out of bounds')\n"
    "  return table.insert(list, ...)\n"
    "end\n"
    "function globals.table.sort(list, less)\n"
    "  return table.sort(list, function(a, b)\n"
    "    if less then return less(a, b) end\n"
    "    return a < b\n"
    "  end)\n"
    "end\n"
    /* The watchdog knows one context, which the script must leave open. */
    "globals.mf = {}\n"
    "for name, value in pairs(mf) do globals.mf[name] = value end\n"
    "globals.mf.context, globals.mf.on_warning = nil\n"
    "debug.getmetatable(ctx).__index.finalize = nil\n"
    "debug.setmetatable('', { __index = globals.string, __metatable = false })\n"
    "return globals\n";

typedef struct sandbox {
    const char *path;
    mf_data *data;
    mf_context *context;
    const sandbox_limits *limits;

    lua_Alloc allocate; /* the state's own allocator */
    void *allocator;
    size_t heap_bytes;

    atomic_bool expired;
    pthread_mutex_t lock;
    pthread_cond_t ended;
    bool running; /* under `lock` */
} sandbox;

static void *allocate_capped(void *argument, void *memory, size_t old_size, size_t size)
{
    sandbox *self = argument;
    if (size > old_size && self->heap_bytes + (size - old_size) > self->limits->heap_bytes)
        return NULL;
    void *moved = self->allocate(self->allocator, memory, old_size, size);
    if (moved || size == 0)
        self->heap_bytes += size - old_size;
    return moved;
}

/* The hook. It also runs at every call, which might else begin a long wait. Once the time is up it
 * raises at every instruction, so a script cannot catch the error and go on. */
static void check_time(lua_State *state, lua_Debug *event)
{
    (void)event;
    void *argument;
    lua_getallocf(state, &argument);
    if (!((sandbox *)argument)->expired)
        return;
    lua_sethook(state, check_time, LUA_MASKCOUNT, 1);
    luaL_error(state, "out of time");
}

static struct timespec from_now(double seconds)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    long long nanoseconds = time.tv_nsec + (long long)(seconds * 1e9);
    return (struct timespec){time.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
}

/* It cancels again and again, since a call that is under way may submit more work. */
static void *watch(void *argument)
{
    sandbox *self = argument;
    struct timespec deadline = from_now(self->limits->seconds);
    pthread_mutex_lock(&self->lock);
    while (self->running) {
        if (pthread_cond_timedwait(&self->ended, &self->lock, &deadline) == 0 || !self->running)
            continue;
        self->expired = true;
        (void)mf_cancel(self->context);
        deadline = from_now(cancel_period);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

/* Under lua_cpcall, since every call here may raise. */
static int run_script(lua_State *state)
{
    sandbox *self = lua_touserdata(state, 1);
    luaL_openlibs(state);
    luaJIT_setmode(state, 0, LUAJIT_MODE_ENGINE | LUAJIT_MODE_OFF); /* traces call no hook */
    mf_lua_restrict(state, &self->limits->moonflow);
    if (luaL_loadfilex(state, self->path, "t") != 0 || luaL_loadstring(state, environment) != 0)
        return lua_error(state);
    luaopen_moonflow(state);
    mf_lua_push_context(state, self->context);
    lua_call(state, 2, 1);
    lua_setfenv(state, 2);

    /* Keep the handle until lua_close: its finalizer would run host tasks, with no hook. */
    mf_lua_push_context(state, self->context);
    luaL_ref(state, LUA_REGISTRYINDEX);
    mf_lua_push_context(state, self->context);
    mf_lua_push_data(state, self->data);
    lua_sethook(state, check_time, LUA_MASKCALL | LUA_MASKCOUNT, HOOK_INSTRUCTIONS);
    lua_call(state, 2, 0);
    mf_status status = mf_sync(self->context);
    if (status != MF_OK)
        luaL_error(state, "moonflow: %s: %s", mf_status_name(status), mf_last_error());
    return 0;
}

static void note_failure(sandbox_result *result, const char *message)
{
    result->succeeded = false;
    snprintf(result->message, sizeof result->message, "%s", message);
}

static void run_in_new_state(sandbox *self, sandbox_result *result)
{
    lua_State *state = luaL_newstate();
    if (!state) {
        note_failure(result, "not enough memory");
        return;
    }
    self->allocate = lua_getallocf(state, &self->allocator);
    self->heap_bytes = 1024 * (size_t)(lua_gc(state, LUA_GCCOUNT, 0) + 1);
    lua_setallocf(state, allocate_capped, self);
    if (lua_cpcall(state, run_script, self) != 0) {
        bool is_text = lua_type(state, -1) == LUA_TSTRING;
        note_failure(result, is_text ? lua_tostring(state, -1) : "an error that is no string");
        (void)mf_cancel(self->context); /* or lua_close would run what the script has left */
    }
    lua_sethook(state, NULL, 0, 0);
    lua_setallocf(state, self->allocate, self->allocator);
    lua_close(state);
}

static void run_watched(sandbox *self, sandbox_result *result)
{
    pthread_t watchdog;
    self->running = true;
    if (pthread_create(&watchdog, NULL, watch, self) != 0) {
        note_failure(result, "cannot start the watchdog");
        return;
    }
    run_in_new_state(self, result);
    pthread_mutex_lock(&self->lock);
    self->running = false;
    pthread_cond_signal(&self->ended);
    pthread_mutex_unlock(&self->lock);
    pthread_join(watchdog, NULL);

    /* No cancel can come any more, so this wait takes the last. */
    mf_status status = mf_sync(self->context);
    if (status != MF_OK && result->succeeded)
        note_failure(result, mf_last_error());
    result->timed_out = self->expired && !result->succeeded;
}

sandbox_result sandbox_run(const char *path, mf_data *data, const sandbox_limits *limits)
{
    sandbox_result result = {.succeeded = true};
    sandbox self = {.path = path, .context = mf_data_context(data), .limits = limits};

    /* The wait keeps the host's earlier work from a cancel. The view keeps its data from `free`. */
    const mf_shape *shape = mf_data_shape(data);
    const uint64_t origin[MF_MAX_RANK] = {0};
    if (mf_sync(self.context) != MF_OK ||
        mf_data_view(data, shape->rank, origin, shape->extents, &self.data) != MF_OK) {
        note_failure(&result, mf_last_error());
        return result;
    }
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&self.ended, &monotonic);
    pthread_mutex_init(&self.lock, NULL);
    run_watched(&self, &result);
    pthread_mutex_destroy(&self.lock);
    pthread_cond_destroy(&self.ended);
    pthread_condattr_destroy(&monotonic);
    mf_data_release(self.data);
    return result;
}
