/* The methods of a context that show the tree of scopes and move the head. */
#include "binding/objects/scope_tree.h"

#include "binding/lifetime/context_handle.h"
#include "binding/lifetime/head.h"
#include "binding/support/value.h"

MF_LUA_RELEASER(release_scope, mf_scope_release)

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
    mf_lua_coroutine *running = mf_lua_add_running(L, context);
    mf_scope *scope = lua_isnil(L, 2) ? NULL : check_scope(L, 2, context);
    mf_lua_check(L, MF_RESERVE(running->frames, 1));
    mf_lua_frame *last = mf_lua_last_frame(running);
    if (last && !last->id) {
        mf_lua_drop_frame(context, last);
        last = mf_lua_last_frame(running);
    }
    if (scope && !(last && last->scope == scope))
        mf_lua_add_frame(
            context,
            (mf_lua_frame){.coroutine = running, .scope = mf_scope_retain(scope), .iterations = 1});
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

void mf_lua_open_scope_tree(lua_State *L, const mf_lua_tables *tables)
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
