/* Heads and the scope tree. A coroutine's head is the scope of its last frame; one without frames
 * takes the head of the coroutines that resumed it. Their order is not always known, so if their
 * heads do not lie inside one another, that is an error. */
#include "binding/lifetime/head.h"

#include "binding/lifetime/context_handle.h"
#include "binding/lifetime/section.h"

mf_lua_frame *mf_lua_last_frame(const mf_lua_coroutine *coroutine)
{
    if (!coroutine || !coroutine->frames.count)
        return NULL;
    return &coroutine->frames.items[coroutine->frames.count - 1];
}

static bool lies_within(const mf_scope *scope, const mf_scope *outer)
{
    while (scope && scope != outer)
        scope = mf_scope_parent(scope);
    return scope != NULL;
}

static mf_lua_frame *inherited_head(lua_State *L, mf_lua_context *context)
{
    mf_lua_frame *best = NULL;
    for (mf_lua_coroutine *each = mf_lua_resumers(L, context); each; each = each->next_resumer) {
        mf_lua_frame *frame = mf_lua_last_frame(each);
        /* Of two frames of one scope, that of set_head is the later. */
        if (!frame || (best && frame->scope == best->scope && frame->id))
            continue;
        if (!best || lies_within(frame->scope, best->scope))
            best = frame;
        else if (!lies_within(best->scope, frame->scope))
            mf_lua_fail(L, MF_INVALID_STATE,
                        "it is unclear which scope is meant: two coroutines that resumed this one "
                        "have unrelated scopes open; choose one with set_head");
    }
    return best;
}

mf_lua_frame *mf_lua_head(lua_State *L, mf_lua_context *context)
{
    mf_lua_enter(L, context);
    if (!context->coroutines.frame_count)
        return NULL;
    mf_lua_frame *frame = mf_lua_last_frame(mf_lua_running(L, context));
    return frame ? frame : inherited_head(L, context);
}

mf_scope *mf_lua_scope(lua_State *L, mf_lua_context *context)
{
    const mf_lua_frame *head = mf_lua_head(L, context);
    return head ? head->scope : context->root;
}

mf_scope *mf_lua_task_scope(lua_State *L, mf_lua_context *context, mf_task_options *options,
                            char position[MF_LUA_POSITION_SIZE])
{
    mf_scope *scope = mf_lua_scope(L, context);
    if (context->coroutines.section_count)
        options->section = mf_lua_section_label(L, context);
    if (context->wants_positions) {
        mf_lua_position(L, position);
        options->position = position[0] ? position : NULL;
    }
    return scope;
}
