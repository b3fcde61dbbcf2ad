/* Launchable graphs. A handle holds one reference, which reset drops. The graphs of pop_prologue
 * also wait in a list in the context's environment, and keep their reference until the epilogue. */
#include "binding/objects/graph.h"

#include <sys/stat.h>

#include "binding/lifetime/call.h"
#include "binding/lifetime/context_handle.h"
#include "binding/lifetime/head.h"
#include "binding/lifetime/pin.h"
#include "binding/lifetime/pressure.h"
#include "binding/objects/place.h"
#include "binding/objects/policy.h"
#include "binding/objects/scope.h"
#include "binding/support/value.h"

/* The entry of that list which holds the latest graph of pop_prologue_shared, in a weak table.
 * It is the last entry when the list is empty. */
#define SHARED_ENTRY 0

typedef struct graph_handle {
    mf_lua_handle handle; /* of an mf_graph; NULL after a reset */
    uint64_t iterations;  /* see mf_lua_frame */
    uint64_t bytes;       /* of a loaded graph: its share of declared_bytes */
    bool awaits_epilogue;
    bool is_reset;
} graph_handle;

MF_LUA_RELEASER(release_graph, mf_graph_release)

static void finalize_graph(lua_State *L, mf_lua_handle *handle)
{
    (void)L;
    mf_lua_undeclare_bytes(handle->state, &((graph_handle *)handle)->bytes);
}

const mf_lua_class mf_lua_graph_class = {"moonflow.graph", "a graph", sizeof(graph_handle),
                                         release_graph, finalize_graph};

static graph_handle *self(lua_State *L)
{
    return mf_lua_expect(L, 1, &mf_lua_graph_class, "self");
}

static mf_graph *check_held(lua_State *L, const graph_handle *graph)
{
    if (graph->is_reset)
        mf_lua_fail(L, MF_INVALID_STATE, "the graph has been released");
    return graph->handle.object;
}

mf_graph *mf_lua_check_graph(lua_State *L, int index)
{
    const graph_handle *graph = mf_lua_expect(L, index, &mf_lua_graph_class, "the value");
    mf_lua_share(L, graph->handle.context);
    return check_held(L, graph);
}

/* ---- Ownership ---- */

static void drop_reference(graph_handle *graph)
{
    void *object = graph->handle.object;
    graph->is_reset = true;
    if (!object || graph->awaits_epilogue)
        return;
    graph->handle.object = NULL;
    mf_lua_release(graph->handle.state, release_graph, object);
}

static int reset(lua_State *L)
{
    mf_lua_check_arity(L, 1);
    drop_reference(self(L));
    return 0;
}

static int share(lua_State *L)
{
    mf_lua_check_arity(L, 1);
    graph_handle *copy = mf_lua_derive(L, &mf_lua_graph_class, &mf_lua_graph_class);
    copy->handle.object = mf_graph_retain(check_held(L, self(L)));
    copy->iterations = self(L)->iterations;
    return 1;
}

static int use_count(lua_State *L)
{
    mf_lua_check_arity(L, 1);
    mf_lua_settle(L, mf_lua_state_of(L));
    const graph_handle *graph = self(L);
    lua_pushnumber(L, graph->is_reset ? 0 : (double)mf_graph_use_count(graph->handle.object));
    return 1;
}

static int valid(lua_State *L)
{
    mf_lua_check_arity(L, 1);
    const graph_handle *graph = self(L);
    lua_pushboolean(L, !graph->is_reset && mf_graph_valid(graph->handle.object));
    return 1;
}

/* ---- Prologues and epilogues ---- */

/* Closes the head, or the frame whose id is at `index`, and pushes its graph. */
static graph_handle *push_closed(lua_State *L, int index)
{
    graph_handle *graph = mf_lua_derive(L, &mf_lua_graph_class, &mf_lua_context_class);
    graph->handle.object = mf_lua_close_graph(L, graph->handle.context, index, &graph->iterations);
    return graph;
}

static int push_prologues(lua_State *L)
{
    lua_getfenv(L, 1);
    lua_rawgeti(L, -1, MF_LUA_PROLOGUES_SLOT);
    lua_remove(L, -2);
    return lua_gettop(L);
}

/* close_graph(ctx, id) */
static int close_graph(lua_State *L)
{
    lua_settop(L, 2);
    push_closed(L, 2);
    return 1;
}

static int pop_prologue(lua_State *L)
{
    mf_lua_check_arity(L, 1);
    graph_handle *graph = push_closed(L, 0);
    int list = push_prologues(L);
    lua_pushvalue(L, 2);
    lua_rawseti(L, list, (int)lua_objlen(L, list) + 1);
    graph->awaits_epilogue = true;
    lua_settop(L, 2);
    return 1;
}

static int pop_prologue_shared(lua_State *L)
{
    mf_lua_check_arity(L, 1);
    lua_newtable(L);
    lua_rawgeti(L, LUA_REGISTRYINDEX, mf_lua_state_of(L)->weak);
    lua_getmetatable(L, -1);
    lua_setmetatable(L, 2);
    lua_settop(L, 2);
    push_closed(L, 0);
    lua_pushvalue(L, 3);
    lua_rawseti(L, 2, 1);
    int list = push_prologues(L);
    lua_pushvalue(L, 2);
    lua_rawseti(L, list, SHARED_ENTRY);
    lua_settop(L, 3);
    return 1;
}

/* Pushes the graph that pop_epilogue ends when it is given none: the latest prologue's. */
static const graph_handle *push_latest(lua_State *L, int list)
{
    lua_rawgeti(L, list, (int)lua_objlen(L, list));
    if (lua_istable(L, -1))
        lua_rawgeti(L, -1, 1);
    const graph_handle *graph = mf_lua_test(L, -1, &mf_lua_graph_class);
    if (!graph || !graph->handle.object ||
        !(graph->awaits_epilogue || mf_graph_valid(graph->handle.object)))
        mf_lua_fail(L, MF_INVALID_STATE, "pop_epilogue without a graph of pop_prologue");
    return graph;
}

/* Takes the graph off the list, if it is there. */
static void strike(lua_State *L, int list, const mf_graph *object)
{
    int count = (int)lua_objlen(L, list);
    for (int at = count; at > 0; at--) {
        lua_rawgeti(L, list, at);
        graph_handle *graph = mf_lua_test(L, -1, &mf_lua_graph_class);
        lua_pop(L, 1);
        if (!graph || graph->handle.object != object)
            continue;
        for (; at <= count; at++) {
            lua_rawgeti(L, list, at + 1);
            lua_rawseti(L, list, at);
        }
        graph->awaits_epilogue = false;
        drop_reference(graph);
        return;
    }
}

/* ctx:pop_epilogue([options]) */
static int pop_epilogue(lua_State *L)
{
    mf_lua_check_arity(L, 2);
    mf_lua_context *context = mf_lua_self(L);
    mf_lua_closing closing = mf_lua_check_closing(L, 2, true);
    mf_status status = mf_context_check(mf_lua_enter(L, context));
    int list = push_prologues(L);
    const graph_handle *graph = closing.graph
                                    ? mf_lua_expect(L, closing.graph, &mf_lua_graph_class, "graph")
                                    : push_latest(L, list);
    if (graph->handle.context != context)
        mf_lua_fail(L, MF_INVALID_VALUE, "the graph belongs to another context");
    mf_graph *object = graph->handle.object;
    if (!object)
        mf_lua_fail(L, MF_INVALID_STATE, "the graph has been released");
    mf_graph_invalidate(object);
    strike(L, list, object);
    mf_lua_finish_closing(L, context, &closing, status);
    return 0;
}

/* ---- Launching ---- */

static mf_status try_launch(lua_State *L)
{
    static const char *const names[] = {"place", NULL};
    const graph_handle *graph = self(L);
    int place;
    mf_lua_check_options(L, 2, names, &place);
    mf_place *where = mf_lua_optional_place(L, place);
    mf_scope *scope = mf_lua_scope(L, graph->handle.context);
    mf_lua_note_iterations(graph->handle.context, scope, graph->iterations);
    return mf_graph_launch(scope, check_held(L, graph), where);
}

static int launch(lua_State *L)
{
    mf_lua_check_arity(L, 2);
    mf_lua_try(L, try_launch);
    return 0;
}

/* `fence` names the call if it orders the support stream, which is an error in a scope. */
static int push_raw(lua_State *L, const char *fence, mf_status (*get)(mf_graph *, void **))
{
    mf_lua_check_arity(L, 1);
    const graph_handle *graph = self(L);
    mf_lua_check_allowed(L, graph->handle.state, "CUDA handles");
    if (fence)
        mf_lua_enter_root(L, graph->handle.context, fence);
    else
        mf_lua_enter(L, graph->handle.context);
    void *handle = NULL;
    mf_lua_leave(L, graph->handle.context, get(check_held(L, graph), &handle));
    mf_lua_push_pointer(L, handle, MF_TOKEN, false);
    return 1;
}

static int exec(lua_State *L)
{
    return push_raw(L, "exec", mf_graph_exec);
}

static int topology(lua_State *L)
{
    return push_raw(L, "graph", mf_graph_handle);
}

static int stream(lua_State *L)
{
    return push_raw(L, NULL, mf_graph_stream);
}

static int dot(lua_State *L)
{
    mf_lua_check_arity(L, 1);
    mf_lua_handle *holder = mf_lua_new(L, &mf_lua_text_class);
    char *text;
    mf_lua_check(L, mf_graph_dot(check_held(L, self(L)), &text));
    holder->object = text;
    lua_pushstring(L, text);
    return 1;
}

/* ---- Files ---- */

/* Pushes a table that keeps the names and data of the one at `index` alive, and returns how many
 * those are. */
static size_t push_named(lua_State *L, int index)
{
    if (!lua_isnil(L, index) && !lua_istable(L, index))
        mf_lua_wrong(L, index, "the named data", "a table");
    size_t count = 0;
    lua_newtable(L);
    int copy = lua_gettop(L);
    for (lua_pushnil(L); lua_istable(L, index) && lua_next(L, index); count++) {
        mf_lua_expect(L, copy + 2, &mf_lua_data_class, mf_lua_check_text(L, copy + 1, "a name"));
        lua_pushvalue(L, -2);
        lua_insert(L, -2);
        lua_rawset(L, copy);
    }
    lua_settop(L, copy);
    return count;
}

/* g:save(path[, {name = data, ...}]) */
static int save(lua_State *L)
{
    mf_lua_check_arity(L, 3);
    const graph_handle *graph = self(L);
    mf_lua_check_allowed(L, graph->handle.state, "file access");
    const char *path = mf_lua_check_text(L, 2, "the path");
    size_t count = push_named(L, 3);
    mf_named_data *named = lua_newuserdata(L, count * sizeof *named);
    lua_pushnil(L);
    for (size_t i = 0; lua_next(L, 4); lua_pop(L, 1))
        named[i++] = (mf_named_data){lua_tostring(L, -2),
                                     mf_lua_object(L, lua_gettop(L), &mf_lua_data_class, "data")};
    mf_lua_enter_root(L, graph->handle.context, "save");
    mf_lua_leave(L, graph->handle.context, mf_graph_save(check_held(L, graph), path, named, count));
    return 0;
}

/* Takes the context, the path, and the handle that gets the graph. */
static mf_status try_load(lua_State *L)
{
    graph_handle *graph = mf_lua_expect(L, 3, &mf_lua_graph_class, "the graph");
    mf_context *context = mf_lua_enter_root(L, graph->handle.context, "load_graph");
    mf_graph *core = NULL;
    mf_status status = mf_graph_load(context, lua_tostring(L, 2), &core);
    graph->handle.object = core;
    return status;
}

/* g, data = ctx:load_graph(path). The file's size stands for the memory that the graph holds. */
static int load_graph(lua_State *L)
{
    mf_lua_check_arity(L, 2);
    mf_lua_check_allowed(L, mf_lua_self(L)->handle.state, "file access");
    struct stat facts;
    uint64_t bytes = stat(mf_lua_check_text(L, 2, "the path"), &facts) == 0 ? facts.st_size : 0;
    mf_lua_make_room(L, bytes);
    graph_handle *graph = mf_lua_derive(L, &mf_lua_graph_class, &mf_lua_context_class);
    mf_lua_try(L, try_load);
    mf_lua_declare_bytes(graph->handle.state, &graph->bytes, bytes);
    lua_newtable(L);
    const char *name;
    for (size_t i = 0; (name = mf_graph_data_name(graph->handle.object, i)); i++) {
        mf_lua_handle *handle = mf_lua_derive(L, &mf_lua_data_class, &mf_lua_context_class);
        mf_data *data;
        mf_lua_check(L, mf_graph_data(graph->handle.object, name, &data));
        handle->object = data;
        lua_setfield(L, -2, name);
    }
    return 2;
}

void mf_lua_open_graphs(lua_State *L, const mf_lua_tables *tables)
{
    static const luaL_Reg methods[] = {
        {"launch", launch},       {"exec", exec},   {"graph", topology},
        {"stream", stream},       {"valid", valid}, {"share", share},
        {"use_count", use_count}, {"reset", reset}, {"dot", dot},
        {"save", save},           {NULL, NULL},
    };
    static const luaL_Reg context_methods[] = {
        {"pop_prologue", pop_prologue},
        {"pop_prologue_shared", pop_prologue_shared},
        {"pop_epilogue", pop_epilogue},
        {"load_graph", load_graph},
        {NULL, NULL},
    };
    static const luaL_Reg natives[] = {{"close_graph", close_graph}, {NULL, NULL}};
    mf_lua_define(L, &mf_lua_graph_class, methods);
    mf_lua_register(L, tables->context, context_methods);
    mf_lua_register(L, tables->native, natives);
}
