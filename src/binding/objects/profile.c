/* The natives under ctx:profile. */
#include "binding/objects/profile.h"

#include "binding/lifetime/call.h"
#include "binding/lifetime/context_handle.h"
#include "binding/support/value.h"

static void release_profile(lua_State *L, mf_lua_handle *handle)
{
    (void)L;
    if (!handle->object)
        return;
    mf_profile_release(handle->object);
    handle->object = NULL;
    handle->context->wants_positions--;
}

static const mf_lua_class profile_class = {"moonflow.profile", "a profile", sizeof(mf_lua_handle),
                                           NULL, release_profile};

/* begin_profile(ctx) gives the profile's handle. */
static int begin_profile(lua_State *L)
{
    mf_lua_context *context = mf_lua_self(L);
    mf_lua_handle *handle = mf_lua_derive(L, &profile_class, &mf_lua_context_class);
    mf_profile *profile = NULL;
    mf_status status = mf_profile_begin(mf_lua_enter_root(L, context, "profile"), &profile);
    handle->object = profile;
    context->wants_positions += profile != NULL;
    mf_lua_leave(L, context, status);
    return 1;
}

/* end_profile(ctx, profile) gives the rows, each with its hints as one text. */
static int end_profile(lua_State *L)
{
    mf_lua_context *context = mf_lua_self(L);
    mf_profile *profile = mf_lua_object(L, 2, &profile_class, "the profile");
    const mf_profile_row *rows = NULL;
    size_t count = 0;
    mf_lua_enter_root(L, context, "profile");
    mf_lua_leave(L, context, mf_profile_end(profile, &rows, &count));
    lua_createtable(L, (int)count, 1);
    for (size_t i = 0; i < count; i++) {
        lua_newtable(L);
        mf_lua_set_text(L, "where", rows[i].where);
        mf_lua_set_text(L, "name", rows[i].name);
        mf_lua_set_text(L, "mapping", rows[i].mapping);
        mf_lua_set_text(L, "hints", rows[i].hints);
        mf_lua_set_number(L, "calls", (double)rows[i].calls);
        mf_lua_set_number(L, "bytes", (double)rows[i].bytes);
        mf_lua_set_number(L, "seconds", rows[i].seconds);
        lua_rawseti(L, -2, (int)i + 1);
    }
    return 1;
}

/* release_profile(profile) never raises. */
static int drop_profile(lua_State *L)
{
    mf_lua_handle *handle = mf_lua_test(L, 1, &profile_class);
    if (handle)
        release_profile(L, handle);
    return 0;
}

void mf_lua_open_profiles(lua_State *L, const mf_lua_tables *tables)
{
    static const luaL_Reg natives[] = {
        {"begin_profile", begin_profile},
        {"end_profile", end_profile},
        {"release_profile", drop_profile},
        {NULL, NULL},
    };
    mf_lua_define(L, &profile_class, NULL);
    mf_lua_register(L, tables->native, natives);
}
