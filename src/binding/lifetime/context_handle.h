/* The handle of a context. A state has one per context, which holds the coroutines' heads. Every
 * handle of the context shares its environment, a table that holds the context's handle in turn. */
#ifndef MF_BINDING_LIFETIME_CONTEXT_HANDLE_H
#define MF_BINDING_LIFETIME_CONTEXT_HANDLE_H

#include "binding/lifetime/coroutine.h"
#include "binding/support/handle.h"

struct mf_lua_context {
    mf_lua_handle handle; /* of an mf_context */
    mf_scope *root;       /* borrowed; NULL once the context is closed */
    mf_lua_coroutines coroutines;
    size_t wants_positions; /* its open profiles, and 1 if the core reads positions */
    bool fast;              /* the arithmetic of its kernels */
    uint64_t serial;        /* the key of its environment in the weak table */
    mf_lua_context *next_dying;
    bool shared;       /* the host may hold the context too */
    bool counted;      /* among its state's `own_contexts` */
    size_t anchors;    /* Lua values that the core still needs */
    const void *guard; /* the userdata whose finalizer closes the context first */
};

extern const mf_lua_class mf_lua_context_class;

/* The context that a method was called on. */
static inline mf_lua_context *mf_lua_self(lua_State *L)
{
    return mf_lua_expect(L, 1, &mf_lua_context_class, "self");
}

static inline void mf_lua_uncount_context(mf_lua_context *context)
{
    context->handle.state->own_contexts -= context->counted;
    context->counted = false;
}

/* The slots of a context's environment, which every handle of the context shares. */
enum {
    MF_LUA_HANDLE_SLOT = 1,
    MF_LUA_GUARD_SLOT,
    MF_LUA_PROLOGUES_SLOT,
    MF_LUA_FIRST_SERIAL
};

/* Raises unless the context can be called now, and lets this thread run the state's host tasks. */
static inline mf_context *mf_lua_enter(lua_State *L, mf_lua_context *context)
{
    mf_lua_state *state = context->handle.state;
    if (state->in_task)
        mf_lua_fail(L, MF_INVALID_STATE, "the body of a task cannot call its runtime");
    if (!context->root)
        mf_lua_fail(L, MF_INVALID_STATE, "the context has been collected");
    if (state->executor)
        mf_executor_claim(state->executor);
    if (!state->main_thread) {
        state->main_thread = lua_pushthread(L) ? L : NULL;
        lua_pop(L, 1);
    }
    mf_set_submitter(L == state->main_thread ? NULL : L);
    if (state->restricted)
        mf_context_restrict(context->handle.object);
    return context->handle.object;
}

#endif
