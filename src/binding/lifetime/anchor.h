/* Anchors: Lua values that are kept alive while the core needs them. */
#ifndef MF_BINDING_LIFETIME_ANCHOR_H
#define MF_BINDING_LIFETIME_ANCHOR_H

#include "binding/support/state.h"

/* Keeps a Lua value in its context's environment for as long as the core holds the payload. */
typedef struct mf_lua_anchor {
    struct mf_lua_anchor *next;
    mf_lua_mailbox *mailbox; /* one reference, until the anchor is posted there */
    mf_lua_state *state;     /* for the owner's thread only, and until lua_close */
    uint64_t context;        /* the serial of the environment, or 0 */
    uint64_t key;
    uint64_t capped_bytes; /* its share of the state's `capped_bytes` */
} mf_lua_anchor;

void mf_lua_open_anchors(lua_State *L, mf_lua_state *state);

/* A payload that points at `size` zeroed bytes, starting with an anchor for the value at `index`.
 * The caller must hand it to the core. */
mf_payload mf_lua_anchor_value(lua_State *L, mf_lua_context *context, int index, size_t size);

/* A payload that counts `bytes` against the state's cap until it is released. */
mf_status mf_lua_anchor_bytes(mf_lua_state *state, uint64_t bytes, mf_payload *out);

/* Pushes the anchored value and returns true, unless its context is closed. */
bool mf_lua_push_anchored(lua_State *L, const mf_lua_anchor *anchor);

/* Whether `owner` is an anchor of `context`, an mf_lua_context. */
bool mf_lua_is_anchor_of(const mf_payload *owner, void *context);

/* Lets go of the values whose payloads have been released. */
void mf_lua_empty_mailbox(lua_State *L, mf_lua_state *state);

#endif
