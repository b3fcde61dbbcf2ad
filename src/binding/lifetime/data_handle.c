#include "binding/lifetime/data_handle.h"

#include "binding/lifetime/pressure.h"
#include "binding/support/handle.h"

MF_LUA_RELEASER(release_data, mf_data_release)

static void finalize_data(lua_State *L, mf_lua_handle *handle)
{
    (void)L;
    mf_lua_undeclare((mf_lua_data *)handle);
}

const mf_lua_class mf_lua_data_class = {"moonflow.data", "data", sizeof(mf_lua_data), release_data,
                                        finalize_data};

const mf_lua_class mf_lua_access_class = {"moonflow.access", "an access", sizeof(mf_lua_data),
                                          release_data, NULL};
