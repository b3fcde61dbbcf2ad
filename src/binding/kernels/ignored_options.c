#include "binding/kernels/ignored_options.h"

#include "binding/lifetime/context_handle.h"
#include "binding/lifetime/warning.h"

static bool has_parameter(lua_State *L, int function, int number)
{
    lua_pushvalue(L, function);
    bool found = lua_getlocal(L, NULL, number) != NULL;
    lua_pop(L, 1);
    return found;
}

void mf_lua_warn_of_ignored_options(lua_State *L, int function, uint32_t rank, int last)
{
    static const char *const options[] = {"grid",  "block", "threads", "shared",     "deps",
                                          "place", "name",  "cluster", "cooperative"};
    if (!lua_isfunction(L, function) || has_parameter(L, function, (int)rank + last - function))
        return;
    for (size_t k = 0; k < MF_COUNT_OF(options); k++) {
        lua_pushstring(L, options[k]);
        lua_rawget(L, last);
        bool given = !lua_isnil(L, -1);
        lua_pop(L, 1);
        if (!given)
            continue;
        const char *text = lua_pushfstring(
            L,
            "the option '%s' is ignored: a Lua kernel takes no launch options, and what "
            "follows it is passed to it. Remove the table; ctx:push_affinity chooses a "
            "place, and an access after the kernel adds a dependency",
            options[k]);
        mf_lua_warn(L, mf_lua_self(L), NULL, text);
        lua_pop(L, 1);
        return;
    }
}
