/* The classes of the binding's userdata, and telling which one a value has. */
#ifndef MF_BINDING_SUPPORT_CLASS_H
#define MF_BINDING_SUPPORT_CLASS_H

#include "binding/support/state.h"

/* The start of every userdata of the binding. */
typedef struct mf_lua_handle {
    uintptr_t tag;           /* its address XOR its class's address; zero once it is finalized */
    void *object;            /* one reference, or NULL */
    mf_lua_state *state;     /* borrowed */
    mf_lua_context *context; /* kept alive by the userdata's environment; may be NULL */
} mf_lua_handle;

typedef struct mf_lua_class {
    const char *name;                                      /* "moonflow.kernel" */
    const char *noun;                                      /* "a kernel" */
    size_t size;                                           /* of the userdata */
    void (*release)(void *object);                         /* drops `object`; may be NULL */
    void (*finalize)(lua_State *L, mf_lua_handle *handle); /* runs before `release`; may be NULL */
} mf_lua_class;

/* The handle at `index` if it is of that class, else NULL. Safe on any value. */
static inline void *mf_lua_test(lua_State *L, int index, const mf_lua_class *class)
{
    mf_lua_handle *handle = lua_touserdata(L, index);
    if (!handle || lua_objlen(L, index) != class->size)
        return NULL;
    return handle->tag == ((uintptr_t)handle ^ (uintptr_t) class) ? handle : NULL;
}

/* The class that the value's metatable belongs to, or NULL. */
const mf_lua_class *mf_lua_class_of(lua_State *L, int index);

#endif
