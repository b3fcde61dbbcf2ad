/* Defining classes, and making and checking their handles. */
#ifndef MF_BINDING_SUPPORT_HANDLE_H
#define MF_BINDING_SUPPORT_HANDLE_H

#include "binding/support/class.h"
#include "binding/support/error.h"

/* The same, or an error that calls the value `what`. */
static inline void *mf_lua_expect(lua_State *L, int index, const mf_lua_class *class,
                                  const char *what)
{
    void *handle = mf_lua_test(L, index, class);
    if (!handle)
        mf_lua_wrong(L, index, what, class->noun);
    return handle;
}

/* The `object` of such a handle. */
static inline void *mf_lua_object(lua_State *L, int index, const mf_lua_class *class,
                                  const char *what)
{
    return ((mf_lua_handle *)mf_lua_expect(L, index, class, what))->object;
}

/* Defines `name`, which calls `release` through the type that mf_lua_class wants. */
#define MF_LUA_RELEASER(name, release)                                                             \
    static void name(void *object)                                                                 \
    {                                                                                              \
        release(object);                                                                           \
    }

/* Registers the class's metatable. `methods` may be NULL; names that start with "__" go in the
 * metatable. An "__index" among them gets the table of the others as its upvalue. */
void mf_lua_define(lua_State *L, const mf_lua_class *class, const luaL_Reg *methods);

/* Pushes a zeroed handle. The caller then stores a reference in `object`. */
void *mf_lua_new(lua_State *L, const mf_lua_class *class);

/* Handles that own a temporary, so that it does not leak if Lua raises: memory for free(), and a
 * string for mf_string_release. */
extern const mf_lua_class mf_lua_buffer_class;

extern const mf_lua_class mf_lua_text_class;

/* Pushes the table of a class's methods. */
void mf_lua_push_methods(lua_State *L, const mf_lua_class *class);

/* Ends an "__index" function: looks the key up among the methods. */
int mf_lua_find_method(lua_State *L);

/* Whether the key in an "__index" call, its second argument, is that string. */
bool mf_lua_key_is(lua_State *L, const char *key);

/* mf_lua_new for a method's result. Checks that self (argument 1) is of class `parent`, and makes
 * the new handle keep self's context alive. */
void *mf_lua_derive(lua_State *L, const mf_lua_class *class, const mf_lua_class *parent);

/* An "__eq" for two handles of `class` that hold one object. */
int mf_lua_same_object(lua_State *L, const mf_lua_class *class);

/* Pushes the handle that mf_lua_intern recorded for `object` and returns it, or pushes nothing. */
void *mf_lua_find(lua_State *L, const mf_lua_class *class, void *object);

void mf_lua_intern(lua_State *L, mf_lua_handle *top);

/* Makes the handle on top of the stack share the environment of the one at `index`. */
void mf_lua_inherit(lua_State *L, mf_lua_handle *handle, int index);

#endif
