/* The natives serve the calls that take a body, such as ctx:scope. They name their frame by its id,
 * so they close their own scope whatever the body did to the head. A frame is taken off its context
 * before the core closes the scope, because closing may run host tasks. */
#include "binding/objects/scope.h"

#include <inttypes.h>

#include "binding/lifetime/call.h"
#include "binding/lifetime/context_handle.h"
#include "binding/lifetime/data_handle.h"
#include "binding/lifetime/head.h"
#include "binding/lifetime/section.h"
#include "binding/objects/policy.h"
#include "binding/support/value.h"

/* ---- Finding frames ---- */

/* The frame that owns `scope` or has that id; the other of the two is zero. */
static mf_lua_frame *find_in(const mf_lua_coroutine *coroutine, const mf_scope *scope, uint64_t id)
{
    for (size_t k = coroutine ? coroutine->frames.count : 0; k-- > 0;) {
        mf_lua_frame *frame = &coroutine->frames.items[k];
        if (frame->id && (frame->id == id || frame->scope == scope))
            return frame;
    }
    return NULL;
}

/* The same among all coroutines, starting with `likeliest`, which may be NULL. */
static mf_lua_frame *find_frame(const mf_lua_context *context, const mf_lua_coroutine *likeliest,
                                const mf_scope *scope, uint64_t id)
{
    mf_lua_frame *frame = find_in(likeliest, scope, id);
    for (mf_lua_coroutine *each = NULL; !frame && (each = mf_lua_next_coroutine(context, each));)
        frame = find_in(each, scope, id);
    return frame;
}

static mf_lua_frame *frame_with_id(lua_State *L, mf_lua_context *context, int index)
{
    double id = lua_tonumber(L, index);
    if (!(id >= 1 && id <= (double)context->handle.state->serial))
        return NULL;
    return find_frame(context, mf_lua_running(L, context), NULL, (uint64_t)id);
}

static mf_lua_frame *owner_of(const mf_lua_context *context, mf_lua_frame *head)
{
    return head->id ? head : find_frame(context, head->coroutine, head->scope, 0);
}

static mf_lua_frame *last_frame_beside(const mf_lua_frame *frame)
{
    return &frame->coroutine->frames.items[frame->coroutine->frames.count - 1];
}

/* Drops the frames that the same coroutine made after this one. */
static void drop_later_frames(mf_lua_context *context, const mf_lua_frame *frame)
{
    while (last_frame_beside(frame) != frame)
        mf_lua_drop_frame(context, last_frame_beside(frame));
}

static bool has_later_scope(const mf_lua_frame *frame)
{
    for (const mf_lua_frame *later = last_frame_beside(frame); later != frame; later--) {
        if (later->id)
            return true;
    }
    return false;
}

/* The frame whose id is at `index`, which must be the innermost that its coroutine has opened. */
static mf_lua_frame *check_frame(lua_State *L, mf_lua_context *context, int index)
{
    mf_context *core = mf_lua_enter(L, context);
    mf_lua_frame *frame = frame_with_id(L, context, index);
    if (!frame) {
        mf_lua_check(L, mf_context_check(core));
        mf_lua_fail(L, MF_INVALID_STATE, "the scope has been closed already");
    }
    bool unbalanced = has_later_scope(frame);
    if (unbalanced && !frame->has_body)
        mf_lua_fail(L, MF_INVALID_STATE, "a scope inside this one is still open");
    drop_later_frames(context, frame);
    if (unbalanced) {
        mf_lua_drop_frame(context, frame);
        mf_lua_fail(L, MF_INVALID_STATE, "the body pushed a scope and did not pop it");
    }
    return frame;
}

/* The head, which must be a scope that `call` may close. */
static mf_lua_frame *check_head(lua_State *L, mf_lua_context *context, const char *call)
{
    mf_lua_frame *head = mf_lua_head(L, context);
    if (!head || head->scope == context->root) {
        mf_lua_check(L, mf_context_check(context->handle.object));
        mf_lua_fail(L, MF_INVALID_STATE, "%s at the root: no scope is open", call);
    }
    const mf_lua_frame *owner = owner_of(context, head);
    if (owner && owner->has_body)
        mf_lua_fail(L, MF_INVALID_STATE, "%s inside a body: its scope closes when it returns",
                    call);
    return head;
}

/* Moves the head to its parent. The caller gets the old frame and its reference. */
static mf_lua_frame take_head(mf_lua_context *context, mf_lua_frame *head)
{
    mf_lua_frame *owner = owner_of(context, head);
    if (owner == head)
        return mf_lua_take_frame(context, head);
    mf_lua_frame taken = *head;
    head->scope = mf_scope_retain(mf_scope_parent(taken.scope));
    if (!owner)
        return taken;
    mf_scope_release(taken.scope);
    return mf_lua_take_frame(context, owner);
}

void mf_lua_note_iterations(mf_lua_context *context, const mf_scope *scope, uint64_t iterations)
{
    if (iterations <= 1 || scope == context->root)
        return;
    for (mf_lua_coroutine *each = NULL; (each = mf_lua_next_coroutine(context, each));) {
        for (size_t k = 0; k < each->frames.count; k++) {
            mf_lua_frame *frame = &each->frames.items[k];
            if (frame->scope == scope)
                frame->iterations = mf_max(frame->iterations, iterations);
        }
    }
}

/* ---- Opening ---- */

static int open_under(lua_State *L, mf_lua_context *context, mf_scope *parent, bool has_body)
{
    mf_lua_state *state = context->handle.state;
    mf_lua_frame frame = {.iterations = 1, .has_body = has_body};
    frame.coroutine = mf_lua_add_running(L, context);
    frame.id = ++state->serial;
    mf_lua_check(L, MF_RESERVE(frame.coroutine->frames, 1));
    mf_lua_check(L, mf_scope_open(parent, &frame.scope));
    mf_scope_set_quota(frame.scope, state->quota);
    mf_lua_add_frame(context, frame);
    lua_pushnumber(L, (double)frame.id);
    return 1;
}

static int push(lua_State *L)
{
    mf_lua_check_arity(L, 1);
    mf_lua_context *context = mf_lua_self(L);
    open_under(L, context, mf_lua_scope(L, context), false);
    return 0;
}

/* open(ctx, body) gives the frame's id. */
static int open_body(lua_State *L)
{
    mf_lua_context *context = mf_lua_self(L);
    mf_lua_check_callable(L, 2, "the body");
    return open_under(L, context, mf_lua_scope(L, context), true);
}

/* open_graph(ctx, has_body) opens a scope that is to become a graph. */
static int open_graph(lua_State *L)
{
    mf_lua_context *context = mf_lua_self(L);
    if (mf_lua_scope(L, context) != context->root)
        mf_lua_fail(L, MF_INVALID_STATE,
                    "only a top-level scope can become a graph, and a scope is open");
    return open_under(L, context, context->root, lua_toboolean(L, 2));
}

/* open_beside(ctx, id) opens the second arm of a branch. */
static int open_beside(lua_State *L)
{
    mf_lua_context *context = mf_lua_self(L);
    return open_under(L, context, mf_scope_parent(check_frame(L, context, 2)->scope), true);
}

/* ---- Closing ---- */

static mf_status close_frame(mf_lua_context *context, mf_lua_frame frame)
{
    mf_lua_note_iterations(context, mf_scope_parent(frame.scope), frame.iterations);
    mf_status status = mf_scope_close(frame.scope);
    mf_scope_release(frame.scope);
    return status;
}

/* ctx:pop([options]) */
static int pop(lua_State *L)
{
    mf_lua_check_arity(L, 2);
    mf_lua_context *context = mf_lua_self(L);
    mf_lua_closing closing = mf_lua_check_closing(L, 2, false);
    mf_status status = close_frame(context, take_head(context, check_head(L, context, "pop")));
    mf_lua_finish_closing(L, context, &closing, status);
    return 0;
}

static int discard(lua_State *L)
{
    mf_lua_check_arity(L, 1);
    mf_lua_context *context = mf_lua_self(L);
    mf_lua_frame frame = take_head(context, check_head(L, context, "discard"));
    mf_status status = mf_scope_is_open(frame.scope) ? mf_scope_discard(frame.scope) : MF_OK;
    mf_scope_release(frame.scope);
    mf_lua_leave(L, context, status);
    return 0;
}

/* close(ctx, id) */
static int close_body(lua_State *L)
{
    mf_lua_context *context = mf_lua_self(L);
    mf_lua_frame frame = mf_lua_take_frame(context, check_frame(L, context, 2));
    mf_lua_leave(L, context, close_frame(context, frame));
    return 0;
}

/* abandon(ctx, id) discards the scope and those inside it, if it is still there. It never raises,
 * since another error is on its way. */
static int abandon(lua_State *L)
{
    mf_lua_context *context = mf_lua_test(L, 1, &mf_lua_context_class);
    mf_lua_frame *frame = context ? frame_with_id(L, context, 2) : NULL;
    if (frame) {
        drop_later_frames(context, frame);
        mf_lua_drop_frame(context, frame);
    }
    return 0;
}

mf_graph *mf_lua_close_graph(lua_State *L, mf_lua_context *context, int index, uint64_t *iterations)
{
    mf_lua_frame *head =
        index ? check_frame(L, context, index) : check_head(L, context, "a prologue");
    if (mf_scope_depth(head->scope) > 1)
        mf_lua_fail(L, MF_INVALID_STATE,
                    "only a top-level scope can become a graph, and this one is nested");
    mf_lua_frame frame = take_head(context, head);
    mf_graph *graph = NULL;
    mf_status status = mf_scope_to_graph(frame.scope, &graph);
    mf_scope_release(frame.scope);
    mf_lua_check(L, status);
    *iterations = frame.iterations;
    return graph;
}

/* ---- Control flow ---- */

/* Applies the host's cap, which bounds how often any task runs: nested loops multiply. */
static uint64_t capped_iterations(lua_State *L, uint64_t cap, uint64_t max, uint64_t inner)
{
    uint64_t allowed = cap / inner;
    if (max == UINT64_MAX && (allowed > 1 || inner == 1))
        return allowed;
    if (max > allowed)
        mf_lua_fail(L, MF_FORBIDDEN, "the host allows %" PRIu64 " passes%s", cap,
                    inner > 1 ? ", which nested loops share; give each a small enough max" : "");
    return max;
}

/* close_loop(ctx, id, counter, max or nil, condition or nil, until) */
static int close_loop(lua_State *L)
{
    mf_lua_context *context = mf_lua_self(L);
    uint64_t cap = context->handle.state->limits.loop_passes;
    mf_loop loop = {.max = UINT64_MAX, .until = lua_toboolean(L, 6)};
    loop.counter = mf_lua_object(L, 3, &mf_lua_data_class, "the counter");
    if (!lua_isnoneornil(L, 4))
        loop.max = mf_lua_check_count(L, 4, INT64_MAX, "the number of passes");
    if (!lua_isnoneornil(L, 5))
        loop.condition = mf_lua_object(L, 5, &mf_lua_data_class, "the condition");
    mf_lua_frame *body = check_frame(L, context, 2);
    if (cap) {
        loop.max = capped_iterations(L, cap, loop.max, body->iterations);
        mf_lua_note_iterations(context, mf_scope_parent(body->scope), loop.max * body->iterations);
    }
    mf_lua_frame frame = mf_lua_take_frame(context, body);
    mf_lua_label_begin(L, context);
    mf_status status = mf_lua_label_end(mf_scope_close_loop(frame.scope, &loop));
    mf_scope_release(frame.scope);
    mf_lua_leave(L, context, status);
    return 0;
}

/* close_branch(ctx, condition, yes id, no id or nil) */
static int close_branch(lua_State *L)
{
    mf_lua_context *context = mf_lua_self(L);
    mf_data *condition = mf_lua_object(L, 2, &mf_lua_data_class, "the condition");
    bool has_no = !lua_isnoneornil(L, 4);
    mf_lua_frame *last = check_frame(L, context, has_no ? 4 : 3);
    mf_lua_frame *first = find_in(last->coroutine, NULL, (uint64_t)lua_tonumber(L, 3));
    if (!first || (has_no && first == last))
        mf_lua_fail(L, MF_INVALID_STATE, "the first arm has been closed already");
    mf_lua_frame no = has_no ? mf_lua_take_frame(context, last) : (mf_lua_frame){0};
    mf_lua_frame yes = mf_lua_take_frame(context, first);
    mf_lua_note_iterations(context, mf_scope_parent(yes.scope),
                           mf_max(yes.iterations, no.iterations));
    mf_lua_label_begin(L, context);
    mf_status status = mf_lua_label_end(mf_scope_close_branch(yes.scope, no.scope, condition));
    mf_scope_release(no.scope);
    mf_scope_release(yes.scope);
    mf_lua_leave(L, context, status);
    return 0;
}

void mf_lua_open_scopes(lua_State *L, const mf_lua_tables *tables)
{
    static const luaL_Reg methods[] = {
        {"push", push},
        {"pop", pop},
        {"discard", discard},
        {NULL, NULL},
    };
    static const luaL_Reg natives[] = {
        {"open", open_body},          {"open_graph", open_graph},
        {"open_beside", open_beside}, {"close", close_body},
        {"close_loop", close_loop},   {"close_branch", close_branch},
        {"abandon", abandon},         {NULL, NULL},
    };
    mf_lua_register(L, tables->context, methods);
    mf_lua_register(L, tables->native, natives);
}
