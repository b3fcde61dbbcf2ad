/* The natives of moonflow.mpi, which checks their arguments. This library links to MPI and not to
 * Moonflow, so that neither has to be there for the other to load. */
#include <lauxlib.h>
#include <lua.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "mpi/transfer.h"

/* The upvalues of every native. */
#define SESSION lua_upvalueindex(1)
#define BINDING lua_upvalueindex(2)

static int close_session(lua_State *L)
{
    mf_session **session = lua_touserdata(L, 1);
    if (*session)
        mf_session_close(*session);
    return 0;
}

static mf_session *session_of(lua_State *L)
{
    mf_session **session = lua_touserdata(L, SESSION);
    const char *problem = NULL;
    mf_status status = *session ? MF_OK : mf_session_open(session, &problem);
    if (status != MF_OK) {
        lua_getfield(L, BINDING, "fail");
        lua_pushstring(L, status == MF_OUT_OF_MEMORY ? "out_of_memory" : "invalid_state");
        lua_pushstring(L, problem);
        lua_call(L, 2, 0);
    }
    return *session;
}

/* join() gives the rank and the size, and the same two on this node. */
static int join(lua_State *L)
{
    const mf_session *session = session_of(L);
    lua_pushinteger(L, session->rank);
    lua_pushinteger(L, session->size);
    lua_pushinteger(L, session->node_rank);
    lua_pushinteger(L, session->node_size);
    return 4;
}

/* exchange_gpus(id) gives the ids that the ranks of this node passed to their first call, as a
 * list. False stands for no GPU. */
static int exchange_gpus(lua_State *L)
{
    static const char none[MF_GPU_ID_SIZE];
    mf_session *session = session_of(L);
    size_t size = 0;
    const char *id = lua_tolstring(L, 1, &size);
    mf_session_exchange_gpus(session, size == MF_GPU_ID_SIZE ? id : none);
    lua_createtable(L, session->node_size, 0);
    for (int rank = 0; rank < session->node_size; rank++) {
        id = session->node_gpus + (size_t)rank * MF_GPU_ID_SIZE;
        if (memcmp(id, none, MF_GPU_ID_SIZE) == 0)
            lua_pushboolean(L, false);
        else
            lua_pushlstring(L, id, MF_GPU_ID_SIZE);
        lua_rawseti(L, -2, rank + 1);
    }
    return 1;
}

/* The greatest tag that every MPI takes. */
#define MOST_TAG 32767

static mf_reduction check_operation(lua_State *L, int index)
{
    return MF_SUM + luaL_checkoption(L, index, "sum", mf_operation_names);
}

/* folds_on_gpu(operation, type) gives whether an allreduce can take device pointers. */
static int folds_on_gpu(lua_State *L)
{
    lua_pushboolean(L, mf_fold_is_built_in(check_operation(L, 1),
                                           luaL_checkoption(L, 2, NULL, mf_element_names)));
    return 1;
}

/* is_cuda_aware() */
static int is_cuda_aware(lua_State *L)
{
    lua_pushboolean(L, mf_session_is_cuda_aware(session_of(L)));
    return 1;
}

/* Reads `(layout, count, peer)`, where the layout has the `name` of the elements, and the type and
 * number of the `units` in each. Without a layout, the side is not used. */
static mf_side check_side(lua_State *L, int index)
{
    if (!lua_toboolean(L, index))
        return (mf_side){0};
    lua_getfield(L, index, "name");
    lua_getfield(L, index, "unit");
    lua_getfield(L, index, "units");
    const char *name = luaL_checkstring(L, -3);
    mf_side side = {.is_used = true,
                    .label.units = luaL_checkint(L, -1),
                    .type = (mf_type)luaL_checkoption(L, -2, NULL, mf_element_names),
                    .peer = luaL_checkint(L, index + 2)};
    side.count = luaL_checkint(L, index + 1) * side.label.units;
    side.label.tag = (int)side.type;
    if (strcmp(name, mf_element_names[side.type]) != 0)
        side.label.tag =
            MF_TOKEN + (int)(mf_hash_bytes(0, name, strlen(name)) % (MOST_TAG - MF_TOKEN));
    snprintf(side.label.name, sizeof side.label.name, "%s", name);
    lua_pop(L, 3);
    return side;
}

/* describe(kind, operation, on GPU, outgoing side..., incoming side...) gives a foreign task. */
static int describe(lua_State *L)
{
    static const char *const kinds[] = {"message", "allreduce", "broadcast", "gather", NULL};
    mf_transfer transfer = {.task = mf_transfer_task,
                            .session = session_of(L),
                            .kind = (mf_transfer_kind)luaL_checkoption(L, 1, NULL, kinds),
                            .operation = check_operation(L, 2),
                            .on_gpu = lua_toboolean(L, 3),
                            .out = check_side(L, 4),
                            .in = check_side(L, 7)};
    *(mf_transfer *)lua_newuserdata(L, sizeof transfer) = transfer;
    return 1;
}

/* The registry holds it, so that a state has one session however often it loads this. */
static void push_session(lua_State *L)
{
    static const char key[] = "moonflow.mpi";
    lua_getfield(L, LUA_REGISTRYINDEX, key);
    if (!lua_isnil(L, -1))
        return;
    lua_pop(L, 1);
    *(mf_session **)lua_newuserdata(L, sizeof(mf_session *)) = NULL;
    lua_newtable(L);
    lua_pushcfunction(L, close_session);
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);
    lua_pushvalue(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, key);
}

MF_API int luaopen_moonflow_mpi_native(lua_State *L);

/* Gives the natives, and the binding's own as `binding`. */
int luaopen_moonflow_mpi_native(lua_State *L)
{
    static const luaL_Reg natives[] = {
        {"join", join},
        {"exchange_gpus", exchange_gpus},
        {"folds_on_gpu", folds_on_gpu},
        {"is_cuda_aware", is_cuda_aware},
        {"describe", describe},
        {NULL, NULL},
    };
    lua_newtable(L);
    push_session(L);
    lua_getfield(L, LUA_REGISTRYINDEX, "moonflow.native");
    if (!lua_istable(L, -1))
        return luaL_error(L, "moonflow: invalid_state: require moonflow.mpi, not its natives");
    lua_getfield(L, -1, "allow");
    lua_pushliteral(L, "MPI");
    lua_call(L, 1, 0);
    lua_pushvalue(L, -1);
    lua_setfield(L, -4, "binding");
    luaL_setfuncs(L, natives, 2);
    return 1;
}
