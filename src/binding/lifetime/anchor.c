/* Lua values that the core depends on: wrapped cdata and the functions of host tasks.
 *
 * They are kept in their context's environment, not in the registry, so that a context which only
 * they refer to can be collected. The core releases a payload on any thread, even after lua_close,
 * so a release only posts the anchor to a mailbox, which the state's own thread empties. */
#include "binding/lifetime/anchor.h"

#include "base/object.h"
#include "binding/lifetime/context_handle.h"
#include "binding/lifetime/pin.h"

struct mf_lua_mailbox {
    mf_object object;
    _Atomic(mf_lua_anchor *) posted; /* owned */
};

static void destroy_mailbox(void *self)
{
    mf_lua_mailbox *mailbox = self;
    for (mf_lua_anchor *anchor = mailbox->posted, *next; anchor; anchor = next) {
        next = anchor->next;
        free(anchor);
    }
    free(mailbox);
}

static void post(void *payload)
{
    mf_lua_anchor *anchor = payload;
    mf_lua_mailbox *mailbox = anchor->mailbox;
    anchor->next = atomic_load(&mailbox->posted);
    while (!atomic_compare_exchange_weak(&mailbox->posted, &anchor->next, anchor))
        continue;
    mf_release(mailbox);
}

static mf_lua_anchor *new_anchor(mf_lua_state *state, size_t size)
{
    mf_lua_anchor *anchor = mf_allocate(1, size);
    if (anchor) {
        anchor->mailbox = mf_retain(state->mailbox);
        anchor->state = state;
    }
    return anchor;
}

/* Pops a value into the environment under it, and pops that too. */
static void store(lua_State *L, uint64_t key)
{
    lua_pushnumber(L, (double)key);
    lua_insert(L, -2);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}

mf_payload mf_lua_anchor_value(lua_State *L, mf_lua_context *context, int index, size_t size)
{
    mf_lua_state *state = context->handle.state;
    uint64_t key = ++state->serial;
    /* Make the Lua calls first: if one raised after the allocation, that would leak. */
    lua_getfenv(L, 1);
    lua_pushvalue(L, index);
    store(L, key);
    context->anchors++;
    mf_lua_update_pin(L, context);
    mf_lua_anchor *anchor = new_anchor(state, size);
    if (!anchor) {
        lua_getfenv(L, 1);
        lua_pushnil(L);
        store(L, key);
        context->anchors--;
        mf_lua_update_pin(L, context);
        mf_lua_raise(L, MF_OUT_OF_MEMORY);
    }
    anchor->context = context->serial;
    anchor->key = key;
    return (mf_payload){anchor, post};
}

mf_status mf_lua_anchor_bytes(mf_lua_state *state, uint64_t bytes, mf_payload *out)
{
    mf_lua_anchor *anchor = new_anchor(state, sizeof *anchor);
    if (!anchor)
        return MF_OUT_OF_MEMORY;
    anchor->capped_bytes = bytes;
    state->capped_bytes += bytes;
    *out = (mf_payload){anchor, post};
    return MF_OK;
}

bool mf_lua_push_anchored(lua_State *L, const mf_lua_anchor *anchor)
{
    if (!mf_lua_push_environment(L, anchor->state, anchor->context))
        return false;
    lua_pushnumber(L, (double)anchor->key);
    lua_rawget(L, -2);
    lua_remove(L, -2);
    return true;
}

bool mf_lua_is_anchor_of(const mf_payload *owner, void *context)
{
    const mf_lua_context *mine = context;
    const mf_lua_anchor *anchor = owner->pointer;
    return owner->release == post && anchor->mailbox == mine->handle.state->mailbox &&
           anchor->context == mine->serial;
}

static void let_go(lua_State *L, mf_lua_state *state, const mf_lua_anchor *anchor)
{
    state->capped_bytes -= anchor->capped_bytes;
    if (!mf_lua_push_environment(L, state, anchor->context))
        return;
    lua_rawgeti(L, -1, MF_LUA_HANDLE_SLOT);
    mf_lua_context *context = lua_touserdata(L, -1);
    lua_pop(L, 1);
    lua_pushnil(L);
    store(L, anchor->key);
    if (--context->anchors == 0)
        mf_lua_update_pin(L, context);
}

void mf_lua_empty_mailbox(lua_State *L, mf_lua_state *state)
{
    if (!state->mailbox || !atomic_load_explicit(&state->mailbox->posted, memory_order_relaxed))
        return;
    mf_lua_anchor *anchor = atomic_exchange(&state->mailbox->posted, NULL);
    for (mf_lua_anchor *next; anchor; anchor = next) {
        next = anchor->next;
        let_go(L, state, anchor);
        free(anchor);
    }
}

/* ---- Guards ---- */

void mf_lua_open_anchors(lua_State *L, mf_lua_state *state)
{
    if (state->mailbox)
        return;
    mf_lua_check(L, MF_NEW(state->mailbox, 1));
    mf_object_init(&state->mailbox->object, destroy_mailbox);
}
