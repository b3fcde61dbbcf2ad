/* Tells the collector about memory that it cannot see, and keeps a restricted state under its cap.
 * A collection is due once the declared data has grown by a slack, which is large beside the Lua
 * heap (so that collecting costs little per byte) and small beside the device. */
#include "binding/lifetime/pressure.h"

#include <inttypes.h>

#include "binding/lifetime/anchor.h"
#include "binding/lifetime/call.h"
#include "binding/lifetime/closing.h"
#include "binding/lifetime/context_handle.h"
#include "binding/lifetime/head.h"

#define LEAST_SLACK (UINT64_C(256) << 20)
#define SLACK_PER_HEAP_BYTE 16
#define SLACKS_PER_DEVICE 8
#define SMALLEST_BLOCK 256

/* Data is allocated at first use, so its size may be absurd. This keeps the sum from wrapping. */
#define MOST_COUNTED (UINT64_C(1) << 40)

static uint64_t slack(lua_State *L, const mf_lua_state *state, const mf_context *context)
{
    uint64_t heap = (uint64_t)lua_gc(L, LUA_GCCOUNT, 0) << 10;
    uint64_t wanted =
        mf_max(mf_max(LEAST_SLACK, heap * SLACK_PER_HEAP_BYTE), state->settled_bytes / 2);
    return mf_min(wanted, mf_context_capacity(context) / SLACKS_PER_DEVICE);
}

/* Each datum counts as at least one block, so that many tiny ones cannot exceed the cap
 * unnoticed. So do tokens and empty data, if the host caps the runtime's records too. */
static uint64_t charge_for(const mf_lua_state *state, uint64_t bytes)
{
    return bytes || state->limits.tasks ? mf_max(bytes, SMALLEST_BLOCK) : 0;
}

static bool fits(const mf_lua_state *state, uint64_t bytes)
{
    return bytes <= state->limits.memory_bytes &&
           state->capped_bytes <= state->limits.memory_bytes - bytes;
}

/* Lets the tasks that any context holds back go on, since they keep their data. No failure is
 * taken: each stays for its own context's next wait. */
static void hand_on_work(lua_State *L, mf_lua_state *state)
{
    MF_ARRAY(mf_context *) contexts = {0};
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->weak);
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
        const mf_lua_handle *handle = mf_lua_test(L, -1, &mf_lua_context_class);
        if (handle && handle->object && MF_PUSH(contexts, handle->object) == MF_OK)
            mf_context_retain(handle->object);
    }
    lua_pop(L, 1);
    for (size_t i = 0; i < contexts.count; i++) {
        if (mf_flush(contexts.items[i]) == MF_OK && state->executor)
            (void)mf_executor_drain(contexts.items[i], state->executor);
        (void)mf_flush(contexts.items[i]);
        mf_context_release(contexts.items[i]);
    }
    free((void *)contexts.items);
    mf_lua_settle(L, state);
}

/* Dropped data counts until its tasks are done, so the last resort is to wait for them. */
static void enforce_cap(lua_State *L, mf_lua_state *state, uint64_t bytes)
{
    if (!fits(state, bytes))
        mf_lua_settle(L, state);
    if (!fits(state, bytes))
        mf_lua_collect(L, state);
    if (!fits(state, bytes))
        hand_on_work(L, state);
    mf_lua_context *context = mf_lua_self(L);
    if (!fits(state, bytes) && bytes <= state->limits.memory_bytes &&
        mf_lua_scope(L, context) == context->root)
        mf_lua_leave(L, context, mf_sync(context->handle.object));
    if (!fits(state, bytes))
        mf_lua_fail(L, MF_OUT_OF_MEMORY,
                    "%" PRIu64 " bytes more would pass the host's cap of %" PRIu64
                    " bytes, with %" PRIu64 " in use",
                    bytes, state->limits.memory_bytes, state->capped_bytes);
}

void mf_lua_make_room(lua_State *L, uint64_t bytes)
{
    mf_lua_context *context = mf_lua_self(L);
    mf_lua_state *state = context->handle.state;
    mf_context *core = mf_lua_enter(L, context);
    mf_lua_check(L, mf_context_check(core));
    uint64_t growth = state->declared_bytes - state->settled_bytes + mf_min(bytes, MOST_COUNTED);
    if (growth > slack(L, state, core))
        mf_lua_collect(L, state);
    if (state->limits.memory_bytes)
        enforce_cap(L, state, charge_for(state, bytes));
}

void mf_lua_declare(lua_State *L, mf_lua_data *data, uint64_t bytes)
{
    mf_lua_state *state = data->handle.state;
    if (state->restricted)
        mf_data_scrub(data->handle.object);
    mf_data_set_quota(data->handle.object, state->quota);
    if (state->limits.memory_bytes) {
        mf_payload payload;
        mf_lua_check(L, mf_lua_anchor_bytes(state, charge_for(state, bytes), &payload));
        mf_data_watch(data->handle.object, &payload);
    }
    mf_lua_declare_bytes(state, &data->bytes, bytes);
}

void mf_lua_undeclare(mf_lua_data *data)
{
    mf_lua_undeclare_bytes(data->handle.state, &data->bytes);
}

void mf_lua_declare_bytes(mf_lua_state *state, uint64_t *share, uint64_t bytes)
{
    *share = mf_min(bytes, MOST_COUNTED);
    state->declared_bytes += *share;
}

void mf_lua_undeclare_bytes(mf_lua_state *state, uint64_t *share)
{
    state->declared_bytes -= *share;
    state->settled_bytes = mf_min(state->settled_bytes, state->declared_bytes);
    *share = 0;
}
