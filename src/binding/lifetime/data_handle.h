/* The handles of data and of accesses. */
#ifndef MF_BINDING_LIFETIME_DATA_HANDLE_H
#define MF_BINDING_LIFETIME_DATA_HANDLE_H

#include "binding/support/class.h"

/* A datum, or an access to one such as `d:read()`. */
typedef struct mf_lua_data {
    mf_lua_handle handle; /* of an mf_data */
    mf_mode mode;         /* MF_INFER for a datum */
    uint64_t bytes;       /* its share of declared_bytes */
} mf_lua_data;

extern const mf_lua_class mf_lua_data_class;

extern const mf_lua_class mf_lua_access_class;

/* Whether the value is data (MF_INFER) or an access. */
static inline bool mf_lua_to_access(lua_State *L, int index, mf_access *out)
{
    const mf_lua_data *data = mf_lua_test(L, index, &mf_lua_data_class);
    if (!data)
        data = mf_lua_test(L, index, &mf_lua_access_class);
    if (data)
        *out = (mf_access){data->handle.object, data->mode};
    return data != NULL;
}

#endif
