/* Tasks whose body is a Lua function: host tasks and library tasks. A body runs under pcall, so no
 * error crosses the core. While it runs, releases are held and the runtime refuses calls: the core
 * may be half-way through one, or capturing a stream. */
#include "binding/objects/task.h"

#include "binding/lifetime/anchor.h"
#include "binding/lifetime/call.h"
#include "binding/lifetime/context_handle.h"
#include "binding/lifetime/data_handle.h"
#include "binding/lifetime/guard.h"
#include "binding/lifetime/head.h"
#include "binding/objects/foreign_task.h"
#include "binding/objects/place.h"
#include "binding/support/value.h"

/* How a body is called. */
typedef struct calling {
    bool takes_stream; /* as its first argument */
    size_t count;
    struct {
        uint16_t type; /* MF_TOKEN for `void *` */
        bool read_only;
    } pointers[MF_MAX_ARGUMENTS + 1];
} calling;

typedef struct task {
    mf_lua_context *context;
    int body; /* its stack index */
    mf_task_options options;
    mf_access deps[MF_MAX_ARGUMENTS + 1];
    char position[MF_LUA_POSITION_SIZE];
    calling calling;
} task;

/* Notes the body at `body`, and reads the accesses from there to `last`. */
static void check_task(lua_State *L, task *task, int body, int last)
{
    task->context = mf_lua_self(L);
    task->body = body;
    if (last - body > MF_MAX_ARGUMENTS)
        mf_lua_fail(L, MF_INVALID_VALUE, "a task takes at most %d accesses", MF_MAX_ARGUMENTS);
    size_t count = (size_t)(last - body);
    for (size_t k = 0; k < count; k++) {
        int index = body + 1 + (int)k;
        if (!mf_lua_to_access(L, index, &task->deps[k]))
            mf_lua_wrong(L, index, "a dependency", "data or an access");
        mf_type type = mf_data_shape(task->deps[k].data)->type;
        if (type != MF_TOKEN && !task->calling.takes_stream)
            mf_lua_check_allowed(L, task->context->handle.state, "raw pointers");
        task->calling.pointers[k].type = (uint16_t)type;
        task->calling.pointers[k].read_only =
            task->deps[k].mode == MF_READ && !task->calling.takes_stream;
    }
    task->options.deps = task->deps;
    task->options.dep_count = task->calling.count = count;
}

/* Reads `(ctx, name, place, ...)`. */
static void check_name_and_place(lua_State *L, mf_task_options *options)
{
    options->name = lua_isnil(L, 2) ? NULL : mf_lua_check_text(L, 2, "the name");
    options->place = mf_lua_optional_place(L, 3);
}

/* ---- Calling a body ---- */

typedef struct call {
    const calling *calling;
    const mf_lua_anchor *anchor; /* of the body, unless that is on the stack */
    void *stream;
    void *const *pointers;
} call;

/* (call[, body]) */
static int call_body(lua_State *L)
{
    call *call = lua_touserdata(L, 1);
    const calling *calling = call->calling;
    if (call->anchor && !mf_lua_push_anchored(L, call->anchor))
        return luaL_error(L, "its context has been collected");
    luaL_checkstack(L, (int)calling->count + LUA_MINSTACK, NULL);
    if (calling->takes_stream && call->stream)
        mf_lua_push_pointer(L, call->stream, MF_TOKEN, false);
    else if (calling->takes_stream)
        lua_pushnil(L);
    for (size_t k = 0; k < calling->count; k++) {
        mf_type type = calling->pointers[k].type;
        if (type == MF_TOKEN && !call->pointers[k])
            lua_pushnil(L);
        else
            mf_lua_push_pointer(L, call->pointers[k], type, calling->pointers[k].read_only);
    }
    lua_call(L, lua_gettop(L) - 2, 0);
    return 0;
}

static void set_in_task(mf_lua_state *state, bool in_task)
{
    state->in_task = in_task;
    state->holding += in_task ? 1 : -1;
}

/* ---- Host tasks ---- */

typedef struct host_task {
    mf_lua_anchor anchor;
    calling calling;
} host_task;

static mf_status run_host_task(void *payload, void *const *pointers, bool *done)
{
    const host_task *host = payload;
    mf_lua_state *state = host->anchor.state;
    call call = {&host->calling, &host->anchor, NULL, pointers};
    set_in_task(state, true);
    int failed = lua_cpcall(state->spare, call_body, &call);
    set_in_task(state, false);
    *done = true;
    if (!failed)
        return MF_OK;
    if (lua_type(state->spare, -1) == LUA_TSTRING)
        mf_set_error("%s", lua_tostring(state->spare, -1));
    else
        mf_set_error("the body raised a %s", luaL_typename(state->spare, -1));
    lua_settop(state->spare, 0);
    return MF_TASK_FAILED;
}

static mf_status open_executor(mf_lua_state *state)
{
    return state->executor ? MF_OK : mf_executor_create(&state->executor);
}

static mf_status launch_on_executor(lua_State *L, task *task, mf_scope *scope)
{
    mf_lua_state *state = task->context->handle.state;
    MF_TRY(open_executor(state));
    mf_payload payload = mf_lua_anchor_value(L, task->context, task->body, sizeof(host_task));
    ((host_task *)payload.pointer)->calling = task->calling;
    return mf_executor_launch(scope, state->executor, run_host_task, &payload, &task->options);
}

static mf_scope *scope_of(lua_State *L, task *task)
{
    return mf_lua_task_scope(L, task->context, &task->options, task->position);
}

static mf_status try_host_launch(lua_State *L)
{
    task task = {0};
    mf_lua_renew_guard(L);
    mf_lua_check_callable(L, 2, "the body");
    check_task(L, &task, 2, lua_gettop(L));
    return launch_on_executor(L, &task, scope_of(L, &task));
}

/* ctx:host_launch(fn, accesses...) */
static int host_launch(lua_State *L)
{
    mf_lua_try(L, try_host_launch);
    return 0;
}

/* ---- Foreign tasks ---- */

typedef struct foreign {
    const mf_lua_state *state; /* valid while its executor is open */
    char position[MF_LUA_POSITION_SIZE];
    max_align_t description[];
} foreign;

static mf_status run_foreign(void *payload, void *const *pointers, bool *done)
{
    foreign *self = payload;
    mf_foreign_task *task = (mf_foreign_task *)self->description;
    mf_foreign_call call = {pointers, self->state->closing_contexts > 0, true, ""};
    mf_status status = task->advance(task, &call);
    *done = call.done;
    if (status == MF_OK)
        return MF_OK;
    return mf_fail(status, "%s%s%s", self->position, self->position[0] ? ": " : "", call.problem);
}

static void drop_foreign(void *payload)
{
    mf_foreign_task *task = (mf_foreign_task *)((foreign *)payload)->description;
    task->drop(task);
    free(payload);
}

static mf_status try_foreign_launch(lua_State *L)
{
    static const mf_mode modes[] = {MF_READ, MF_WRITE};
    mf_lua_context *context = mf_lua_self(L);
    mf_lua_state *state = context->handle.state;
    mf_access deps[MF_COUNT_OF(modes)];
    mf_task_options options = {.deps = deps};
    char position[MF_LUA_POSITION_SIZE];
    mf_lua_check_allowed(L, state, "raw pointers");
    luaL_checktype(L, 4, LUA_TUSERDATA);
    for (int k = 0; k < (int)MF_COUNT_OF(modes); k++) {
        if (lua_toboolean(L, 5 + k))
            deps[options.dep_count++] =
                (mf_access){mf_lua_object(L, 5 + k, &mf_lua_data_class, "the data"), modes[k]};
    }
    check_name_and_place(L, &options);
    mf_scope *scope = mf_lua_task_scope(L, context, &options, position);
    MF_TRY(open_executor(state));
    size_t size = lua_objlen(L, 4);
    foreign *self = mf_allocate(1, sizeof *self + size);
    if (!self)
        return MF_OUT_OF_MEMORY;
    self->state = state;
    mf_lua_position(L, self->position);
    memcpy(self->description, lua_touserdata(L, 4), size);
    return mf_executor_launch(scope, state->executor, run_foreign,
                              &(mf_payload){self, drop_foreign}, &options);
}

/* foreign_open(ctx) */
static int foreign_open(lua_State *L)
{
    mf_lua_renew_guard(L);
    return 0;
}

/* foreign_launch(ctx, name, place, description, source, target); see foreign_task.h. */
static int foreign_launch(lua_State *L)
{
    mf_lua_try(L, try_foreign_launch);
    return 0;
}

/* ---- Library tasks ---- */

/* The CPU back end has no stream to capture, so in a scope the body runs at each launch. */
static mf_status record_on_cpu(lua_State *L, task *task, mf_scope *scope, uint64_t scratch_bytes)
{
    if (!scratch_bytes)
        return launch_on_executor(L, task, scope);
    mf_data *scratch;
    mf_shape shape = {.type = MF_U8, .rank = 1, .extents = {scratch_bytes}};
    MF_TRY(mf_data_temp(scope, &shape, &scratch));
    ((mf_lua_handle *)lua_touserdata(L, -1))->object = scratch;
    task->deps[task->options.dep_count++] = (mf_access){scratch, MF_WRITE};
    return launch_on_executor(L, task, scope);
}

/* call_body lies on the stack, under the handle for a scratch temp. */
static mf_status run_library_task(lua_State *L, task *task, mf_scope *scope, uint64_t scratch_bytes)
{
    mf_lua_state *state = task->context->handle.state;
    call call = {.calling = &task->calling};
    lua_pop(L, 1);
    lua_pushlightuserdata(L, &call);
    lua_pushvalue(L, task->body);
    mf_library_task *library;
    MF_TRY(mf_library_begin(scope, &task->options, scratch_bytes, &library));
    call.stream = mf_library_stream(library);
    call.pointers = mf_library_pointers(library);
    set_in_task(state, true);
    int failed = lua_pcall(L, 2, 0, 0);
    set_in_task(state, false);
    mf_status status = mf_library_end(library, !failed);
    if (failed)
        lua_error(L);
    /* The body has run, so this failure must not lead to another attempt. */
    mf_lua_leave(L, task->context, status);
    return MF_OK;
}

static mf_status try_library_task(lua_State *L)
{
    int last = lua_gettop(L);
    task task = {.calling.takes_stream = true};
    mf_lua_renew_guard(L);
    lua_pushcfunction(L, call_body);
    mf_lua_new(L, &mf_lua_access_class);
    mf_lua_check_callable(L, 5, "the body");
    check_task(L, &task, 5, last);
    check_name_and_place(L, &task.options);
    uint64_t scratch_bytes = mf_lua_check_count(L, 4, INT64_MAX, "the scratch size");
    if (scratch_bytes)
        task.calling.pointers[task.calling.count++].type = MF_TOKEN;
    mf_scope *scope = scope_of(L, &task);
    MF_TRY(mf_context_check(task.context->handle.object));
    mf_place *place = task.options.place;
    if (!place)
        place = mf_current_place(task.context->handle.object);
    if (scope == task.context->root || strncmp(mf_place_device_name(place), "cpu", 3) != 0)
        return run_library_task(L, &task, scope, scratch_bytes);
    task.options.place = place;
    return record_on_cpu(L, &task, scope, scratch_bytes);
}

/* library_task(ctx, name, place, scratch bytes, fn, accesses...). It works in a restricted state,
 * for the module's own bodies; the caller refuses a script's. */
static int library_task(lua_State *L)
{
    if (lua_gettop(L) < 5)
        lua_settop(L, 5);
    mf_lua_try(L, try_library_task);
    return 0;
}

void mf_lua_open_tasks(lua_State *L, const mf_lua_tables *tables)
{
    static const luaL_Reg methods[] = {{"host_launch", host_launch}, {NULL, NULL}};
    static const luaL_Reg natives[] = {
        {"foreign_open", foreign_open},
        {"foreign_launch", foreign_launch},
        {"library_task", library_task},
        {NULL, NULL},
    };
    mf_lua_register(L, tables->context, methods);
    mf_lua_register(L, tables->native, natives);
}
