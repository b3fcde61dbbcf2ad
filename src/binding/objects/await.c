#include "binding/objects/await.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/folder.h"
#include "binding/lifetime/call.h"
#include "binding/lifetime/context_handle.h"
#include "binding/lifetime/data_handle.h"
#include "binding/objects/elements.h"

/* ---- Contexts ---- */

static int context_fd(lua_State *L)
{
    mf_lua_check_arity(L, 1);
    mf_lua_context *context = mf_lua_self(L);
    int fd = -1;
    mf_lua_check_allowed(L, context->handle.state, "descriptors");
    mf_lua_check(L, mf_context_fd(mf_lua_enter(L, context), &fd));
    lua_pushinteger(L, fd);
    return 1;
}

/* join_event_loop(joins) says whether the contexts that the state gets later join. If so, those
 * that it has join now. One that cannot, being finalized for example, says why when it is awaited.
 */
static int join_event_loop(lua_State *L)
{
    mf_lua_state *state = mf_lua_state_of(L);
    state->host.has_scheduler = lua_toboolean(L, 1);
    if (!state->host.has_scheduler)
        return 0;
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->weak);
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
        const mf_lua_context *context = mf_lua_test(L, -1, &mf_lua_context_class);
        if (context && context->root)
            (void)mf_context_join_event_loop(context->handle.object);
    }
    return 0;
}

/* ---- Awaiters ---- */

MF_LUA_RELEASER(release_awaiter, mf_awaiter_release)

static const mf_lua_class awaiter_class = {"moonflow.awaiter", "an awaiter", sizeof(mf_lua_handle),
                                           release_awaiter, NULL};

/* The awaiter that is the first argument. */
static mf_lua_handle *check_awaiter(lua_State *L)
{
    mf_lua_handle *handle = mf_lua_expect(L, 1, &awaiter_class, "the awaiter");
    if (!handle->object)
        mf_lua_fail(L, MF_INVALID_STATE, "the await is over");
    return handle;
}

/* begin_await(ctx, data or nil) gives an awaiter. */
static int begin_await(lua_State *L)
{
    lua_settop(L, 2);
    mf_lua_handle *handle = mf_lua_derive(L, &awaiter_class, &mf_lua_context_class);
    mf_lua_context *context = mf_lua_self(L);
    const mf_lua_data *data =
        lua_isnil(L, 2) ? NULL : mf_lua_expect(L, 2, &mf_lua_data_class, "the argument");
    if (data && data->handle.context != context)
        mf_lua_fail(L, MF_INVALID_VALUE, "the data belongs to another context");
    mf_lua_check_at_root(L, context, "await");
    mf_awaiter *awaiter = NULL;
    mf_lua_check(L, mf_await(context->handle.object, data ? data->handle.object : NULL, &awaiter));
    handle->object = awaiter;
    return 1;
}

/* poll_awaiter(awaiter) gives whether it is done. */
static int poll_awaiter(lua_State *L)
{
    const mf_lua_handle *handle = check_awaiter(L);
    bool done = false;
    mf_lua_enter(L, handle->context);
    mf_lua_leave(L, handle->context, mf_awaiter_poll(handle->object, &done));
    lua_pushboolean(L, done);
    return 1;
}

/* awaiter_fd(awaiter) */
static int awaiter_fd(lua_State *L)
{
    int fd = -1;
    mf_lua_check(L, mf_awaiter_fd(check_awaiter(L)->object, &fd));
    lua_pushinteger(L, fd);
    return 1;
}

/* end_await(awaiter) */
static int end_await(lua_State *L)
{
    mf_lua_handle *handle = check_awaiter(L);
    mf_awaiter_release(handle->object);
    handle->object = NULL;
    return 0;
}

/* ---- A socket for nginx, which can wait only on a connection that it has made ---- */

/* A listening Unix socket, alone in a private folder. */
typedef struct listener {
    mf_lua_handle handle;
    int socket;
    char folder[PATH_MAX];
} listener;

static void close_listener(lua_State *L, mf_lua_handle *handle)
{
    listener *self = (listener *)handle;
    (void)L;
    if (!self->folder[0])
        return;
    close(self->socket);
    mf_folder_remove(self->folder);
}

static const mf_lua_class listener_class = {"moonflow.listener", "a listener", sizeof(listener),
                                            NULL, close_listener};

/* listen() gives a listener and its path. */
static int start_listening(lua_State *L)
{
    listener *self = mf_lua_new(L, &listener_class);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    mf_lua_check(L, mf_folder_create(self->folder));
    self->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int length = snprintf(address.sun_path, sizeof address.sun_path, "%s/await", self->folder);
    bool fits = (size_t)length < sizeof address.sun_path;
    if (self->socket < 0 || !fits ||
        bind(self->socket, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(self->socket, 1) != 0) {
        const char *cause = fits ? strerror(errno) : "$TMPDIR is too long";
        close_listener(L, &self->handle);
        mf_lua_fail(L, MF_IO_ERROR, "cannot make a socket to wait on: %s", cause);
    }
    lua_pushstring(L, address.sun_path);
    return 2;
}

/* accept(awaiter, listener, problem) makes the awaiter signal through the connection, or raises
 * the problem that there was in connecting. It closes the listener. */
static int accept_connection(lua_State *L)
{
    mf_awaiter *awaiter = check_awaiter(L)->object;
    listener *self = mf_lua_expect(L, 2, &listener_class, "the listener");
    int connection = accept4(self->socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    const char *cause = lua_isstring(L, 3) ? lua_tostring(L, 3) : strerror(errno);
    close_listener(L, &self->handle);
    if (connection < 0)
        mf_lua_fail(L, MF_IO_ERROR, "cannot connect a socket to wait on: %s", cause);
    mf_lua_check(L, mf_awaiter_use_socket(awaiter, connection));
    return 0;
}

void mf_lua_open_awaiters(lua_State *L, const mf_lua_tables *tables)
{
    static const luaL_Reg methods[] = {{"fd", context_fd}, {NULL, NULL}};
    static const luaL_Reg natives[] = {
        {"join_event_loop", join_event_loop},
        {"begin_await", begin_await},
        {"poll_awaiter", poll_awaiter},
        {"awaiter_fd", awaiter_fd},
        {"end_await", end_await},
        {"get_awaited", mf_lua_get_awaited},
        {"listen", start_listening},
        {"accept", accept_connection},
        {NULL, NULL},
    };
    mf_lua_define(L, &awaiter_class, NULL);
    mf_lua_define(L, &listener_class, NULL);
    mf_lua_register(L, tables->context, methods);
    mf_lua_register(L, tables->native, natives);
}
