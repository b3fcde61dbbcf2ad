#include "binding/lifetime/closing.h"

#include <stdio.h>
#include <time.h>

#include "binding/lifetime/anchor.h"
#include "binding/lifetime/context_handle.h"
#include "binding/lifetime/pin.h"
#include "binding/support/interrupt.h"

/* No Lua call can raise this failure any more, so print it rather than lose it. A cancel is no
 * news to the program that asked for it. */
static void print_failure(mf_status status)
{
    if (status != MF_OK && status != MF_CANCELLED)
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

MF_LUA_RELEASER(release_context, mf_context_release)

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
    mf_executor *executor = context->handle.state->executor;
    if (mf_context_check(core) != MF_OK)
        return;
    mf_lua_forbid_interrupt();
    if (!context->shared)
        mf_abandon_if_interrupted(core);
    if (executor) {
        mf_executor_claim(executor);
        print_failure(mf_executor_drain(core, executor));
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
    mf_lua_set_pinned(L, context, true);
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
    mf_lua_uncount_context(context);
    mf_warnings_hold(context->handle.object, false);
    mf_lua_set_pinned(L, context, false);
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->weak);
    lua_pushnumber(L, (double)context->serial);
    lua_pushnil(L);
    lua_rawset(L, -3);
    lua_pop(L, 2);
}

void mf_lua_run_deferred(lua_State *L, mf_lua_state *state)
{
    /* Close contexts first: the held releases include their own references. */
    while (state->dying) {
        mf_lua_context *context = state->dying;
        state->dying = context->next_dying;
        mf_lua_close_context(L, context);
    }
    while (state->held.count) {
        mf_lua_release_later later = state->held.items[--state->held.count];
        later.release(later.object);
    }
    mf_lua_empty_mailbox(L, state);
}

void mf_lua_open_closing(lua_State *L)
{
    mf_lua_define(L, &remains_class, NULL);
}

bool mf_lua_collect(lua_State *L, mf_lua_state *state)
{
    if (!lua_gc(L, LUA_GCISRUNNING, 0))
        return false;
    lua_gc(L, LUA_GCCOLLECT, 0);
    mf_lua_settle(L, state);
    state->settled_bytes = state->declared_bytes;
    return true;
}
