/* Heads and the scope tree. A coroutine's head is the scope of its last frame; one without frames
 * takes the head of the coroutines that resumed it. Lua does not say who resumed whom, so if their
 * heads do not lie inside one another, that is an error. Frames of dead and collected coroutines
 * are dropped whenever a search passes over them. */
#include "binding/internal.h"

/* ---- Coroutines ---- */

mf_lua_owner mf_lua_identify(lua_State *L, mf_lua_state *state)
{
    mf_lua_owner owner = {L, 0};
    if (lua_pushthread(L)) {
        lua_pop(L, 1);
        return owner;
    }
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->weak);
    lua_insert(L, -2);
    lua_rawget(L, -2);
    owner.serial = (uint64_t)lua_tonumber(L, -1);
    if (!owner.serial) {
        owner.serial = ++state->serial;
        lua_pushnumber(L, (double)owner.serial);
        lua_pushthread(L);
        lua_rawset(L, -4);
        lua_pushthread(L);
        lua_pushnumber(L, (double)owner.serial);
        lua_rawset(L, -4);
    }
    lua_pop(L, 2);
    return owner;
}

mf_lua_standing mf_lua_standing_of(lua_State *L, mf_lua_state *state, const mf_lua_owner *owner)
{
    if (!owner->serial)
        return owner->thread == L ? MF_LUA_RUNNING : MF_LUA_RESUMER;
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->weak);
    lua_pushnumber(L, (double)owner->serial);
    lua_rawget(L, -2);
    lua_State *thread = lua_tothread(L, -1);
    lua_pop(L, 2);
    if (thread == L)
        return MF_LUA_RUNNING;
    if (!thread)
        return MF_LUA_GONE;
    if (lua_status(thread) == LUA_YIELD)
        return MF_LUA_SUSPENDED;
    lua_Debug call;
    return lua_status(thread) == 0 && lua_getstack(thread, 0, &call) ? MF_LUA_RESUMER : MF_LUA_GONE;
}

/* ---- Frames ---- */

MF_LUA_RELEASER(release_scope, mf_scope_release)

mf_lua_frame mf_lua_take_frame(mf_lua_context *context, size_t index)
{
    mf_lua_frame *frames = context->frames.items;
    mf_lua_frame frame = frames[index];
    memmove(&frames[index], &frames[index + 1], (--context->frames.count - index) * sizeof frame);
    return frame;
}

void mf_lua_drop_frame(mf_lua_context *context, size_t index)
{
    mf_lua_frame frame = mf_lua_take_frame(context, index);
    if (frame.id && mf_scope_is_open(frame.scope))
        (void)mf_scope_discard(frame.scope);
    mf_lua_release(context->handle.state, release_scope, frame.scope);
}

void mf_lua_drop_frames(mf_lua_context *context)
{
    while (context->frames.count)
        mf_lua_drop_frame(context, context->frames.count - 1);
}

void mf_lua_forget_coroutines(mf_lua_context *context)
{
    mf_lua_drop_frames(context);
    free(context->frames.items);
    mf_lua_drop_sections(context);
}

void mf_lua_sweep_frames(lua_State *L, mf_lua_context *context)
{
    for (size_t k = context->frames.count; k-- > 0;) {
        const mf_lua_owner *owner = &context->frames.items[k].owner;
        if (mf_lua_standing_of(L, context->handle.state, owner) == MF_LUA_GONE)
            mf_lua_drop_frame(context, k);
    }
}

static inline mf_lua_frame *own_head(lua_State *L, mf_lua_context *context)
{
    for (size_t k = context->frames.count; k-- > 0;) {
        mf_lua_frame *frame = &context->frames.items[k];
        if (frame->owner.thread != L)
            continue;
        /* The address may be that of a collected coroutine. */
        if (!frame->owner.serial ||
            mf_lua_standing_of(L, context->handle.state, &frame->owner) == MF_LUA_RUNNING)
            return frame;
    }
    return NULL;
}

static bool lies_within(const mf_scope *scope, const mf_scope *outer)
{
    while (scope && scope != outer)
        scope = mf_scope_parent(scope);
    return scope != NULL;
}

static bool is_last_of_owner(const mf_lua_context *context, size_t index)
{
    const mf_lua_frame *frames = context->frames.items;
    for (size_t k = index + 1; k < context->frames.count; k++) {
        if (frames[k].owner.serial == frames[index].owner.serial)
            return false;
    }
    return true;
}

static mf_lua_frame *inherited_head(lua_State *L, mf_lua_context *context)
{
    mf_lua_sweep_frames(L, context);
    mf_lua_frame *best = NULL;
    for (size_t k = 0; k < context->frames.count; k++) {
        mf_lua_frame *frame = &context->frames.items[k];
        if (mf_lua_standing_of(L, context->handle.state, &frame->owner) != MF_LUA_RESUMER ||
            !is_last_of_owner(context, k))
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
    if (!context->frames.count)
        return NULL;
    mf_lua_frame *frame = own_head(L, context);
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
    if (context->sections.count)
        options->section = mf_lua_section_label(L, context);
    if (context->wants_positions) {
        mf_lua_position(L, position);
        options->position = position[0] ? position : NULL;
    }
    return scope;
}

/* ---- The scope tree ---- */

static const mf_lua_class scope_class = {"moonflow.scope", "a scope", sizeof(mf_lua_handle),
                                         release_scope, NULL};

/* Self, which must be usable, for a method with `arity` arguments. */
static mf_lua_context *usable_self(lua_State *L, int arity)
{
    if (arity)
        mf_lua_check_arity(L, arity);
    mf_lua_context *context = mf_lua_self(L);
    mf_lua_check(L, mf_context_check(mf_lua_enter(L, context)));
    return context;
}

static mf_scope *check_scope(lua_State *L, int index, const mf_lua_context *context)
{
    const mf_lua_handle *handle = mf_lua_expect(L, index, &scope_class, "the argument");
    if (handle->context != context)
        mf_lua_fail(L, MF_INVALID_VALUE, "the scope belongs to another context");
    if (!mf_scope_is_open(handle->object))
        mf_lua_fail(L, MF_INVALID_STATE, "the scope is closed");
    return handle->object;
}

/* Makes the top of the stack, a new handle, the one handle of `scope`. */
static int give_scope(lua_State *L, mf_lua_handle *handle, mf_scope *scope)
{
    if (!scope) {
        lua_pushnil(L);
    } else if (!mf_lua_find(L, &scope_class, scope)) {
        handle->object = mf_scope_retain(scope);
        mf_lua_intern(L, handle);
    }
    return 1;
}

static mf_lua_handle *new_scope(lua_State *L, int arity)
{
    mf_lua_check_arity(L, arity);
    return mf_lua_derive(L, &scope_class, &mf_lua_context_class);
}

static int head(lua_State *L)
{
    mf_lua_handle *handle = new_scope(L, 1);
    return give_scope(L, handle, mf_lua_scope(L, usable_self(L, 0)));
}

static int root(lua_State *L)
{
    mf_lua_handle *handle = new_scope(L, 1);
    return give_scope(L, handle, usable_self(L, 0)->root);
}

static int parent(lua_State *L)
{
    mf_lua_handle *handle = new_scope(L, 2);
    return give_scope(L, handle, mf_scope_parent(check_scope(L, 2, usable_self(L, 0))));
}

typedef struct scope_list {
    size_t count;
    mf_scope *scopes[]; /* one reference each */
} scope_list;

static void release_list(void *object)
{
    scope_list *list = object;
    while (list->count)
        mf_scope_release(list->scopes[--list->count]);
    free(list);
}

static const mf_lua_class list_class = {"moonflow.scopes", "a list of scopes",
                                        sizeof(mf_lua_handle), release_list, NULL};

static int children(lua_State *L)
{
    mf_lua_check_arity(L, 2);
    mf_lua_handle *holder = mf_lua_new(L, &list_class);
    mf_lua_context *context = usable_self(L, 0);
    mf_lua_sweep_frames(L, context);
    mf_scope *scope = check_scope(L, 2, context);
    size_t capacity = mf_scope_children(scope, NULL, 0);
    scope_list *list = mf_allocate(1, sizeof *list + capacity * sizeof(mf_scope *));
    if (!list)
        mf_lua_raise(L, MF_OUT_OF_MEMORY);
    holder->object = list;
    list->count = mf_min(capacity, mf_scope_children(scope, list->scopes, capacity));
    lua_newtable(L);
    int result = lua_gettop(L);
    for (size_t k = 0; k < list->count; k++) {
        give_scope(L, mf_lua_derive(L, &scope_class, &mf_lua_context_class), list->scopes[k]);
        lua_rawseti(L, result, (int)k + 1);
        lua_settop(L, result);
    }
    return 1;
}

/* ctx:set_head(scope or nil) */
static int set_head(lua_State *L)
{
    mf_lua_context *context = usable_self(L, 2);
    mf_scope *scope = lua_isnil(L, 2) ? NULL : check_scope(L, 2, context);
    mf_lua_owner owner = mf_lua_identify(L, context->handle.state);
    mf_lua_check(L, MF_RESERVE(context->frames, 1));
    const mf_lua_frame *last = own_head(L, context);
    if (last && !last->id) {
        mf_lua_drop_frame(context, (size_t)(last - context->frames.items));
        last = own_head(L, context);
    }
    if (scope && !(last && last->scope == scope))
        context->frames.items[context->frames.count++] =
            (mf_lua_frame){.owner = owner, .scope = mf_scope_retain(scope), .passes = 1};
    return 0;
}

static int has_head(lua_State *L)
{
    lua_pushboolean(L, mf_lua_head(L, usable_self(L, 1)) != NULL);
    return 1;
}

static int depth(lua_State *L)
{
    lua_pushnumber(L, (double)mf_scope_depth(mf_lua_scope(L, usable_self(L, 1))));
    return 1;
}

static int task_count(lua_State *L)
{
    lua_pushnumber(L, (double)mf_scope_task_count(mf_lua_scope(L, usable_self(L, 1))));
    return 1;
}

void mf_lua_open_heads(lua_State *L, const mf_lua_tables *tables)
{
    static const luaL_Reg methods[] = {
        {"head", head},         {"root", root},
        {"parent", parent},     {"children", children},
        {"set_head", set_head}, {"has_head", has_head},
        {"depth", depth},       {"task_count", task_count},
        {NULL, NULL},
    };
    mf_lua_define(L, &scope_class, NULL);
    mf_lua_define(L, &list_class, NULL);
    mf_lua_register(L, tables->context, methods);
}
