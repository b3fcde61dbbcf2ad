/* What the files of the Lua binding share: handles, argument checks, heads and the error path.
 *
 * Any Lua allocation may run finalizers, and a finalizer may drop a handle that is an argument of
 * the running call. So a function makes its result handle first, then checks its arguments, then
 * calls the core, and allocates nothing in between. The checks declared here keep to that: those
 * that must call Lua put every release off meanwhile. Whatever fails raises, and does not return.
 */
#ifndef MF_BINDING_BINDING_H
#define MF_BINDING_BINDING_H

#include <lauxlib.h>
#include <lua.h>

#include "base/alloc.h"
#include "binding/coroutine.h"
#include "moonflow_private.h"

/* The type that LuaJIT reports for cdata, which its headers do not name. */
#define MF_LUA_CDATA 10

/* ---- The module's state in one lua_State ---- */

typedef struct mf_lua_release_later {
    void (*release)(void *object);
    void *object;
} mf_lua_release_later;

typedef struct mf_lua_mailbox mf_lua_mailbox;

/* It lies in a userdata that the registry holds, so it outlives every handle. */
struct mf_lua_state {
    bool restricted;
    mf_lua_limits limits; /* zero unless restricted */
    bool closed;          /* lua_close has finalized the state */
    bool in_task;         /* the body of a host or library task is running */
    unsigned holding;     /* releases wait in `held` while this is not zero */
    MF_ARRAY(mf_lua_release_later) held;
    unsigned closing_contexts; /* those that wait for their last tasks */
    mf_lua_context *dying;     /* contexts collected meanwhile */
    mf_runner *runner;         /* owned; NULL until the first host task */
    lua_State *spare;          /* the coroutine that runs host tasks; the registry holds it */
    lua_State *main_thread;    /* NULL until it has made a call */
    mf_lua_mailbox *mailbox;   /* one reference */
    uint64_t serial;           /* the last number given to a coroutine, frame, context or anchor */
    uint64_t declared_bytes;   /* of the data that has a handle */
    uint64_t settled_bytes; /* the least that declared_bytes has been since the last collection */
    uint64_t capped_bytes;  /* of the data that counts against limits.memory_bytes */
    int module;             /* registry reference: the module's table */
    int pinned;  /* registry reference: environments of contexts that must not be collected */
    int weak;    /* registry reference: a table with weak keys and values */
    int helpers; /* registry reference: the table of moonflow.cdata */
    mf_lua_host host;
};

/* The state of an open module. */
mf_lua_state *mf_lua_state_of(lua_State *L);

/* Raises `forbidden` in a restricted state. `what` reads as in "CUDA C is not allowed". */
void mf_lua_check_allowed(lua_State *L, const mf_lua_state *state, const char *what);

/* ---- Errors ---- */

#define MF_LUA_POSITION_SIZE (LUA_IDSIZE + 16)

/* Writes "script.lua:12" for the innermost caller that is not part of Moonflow, or "". */
void mf_lua_position(lua_State *L, char position[MF_LUA_POSITION_SIZE]);

/* Raises "script.lua:12: moonflow: code: " and mf_last_error(). */
__attribute__((cold)) _Noreturn void mf_lua_raise(lua_State *L, mf_status status);

/* The same with a printf format. */
#define mf_lua_fail(L, status, ...) mf_lua_raise((L), mf_fail((status), __VA_ARGS__))

/* Raises "`what` must be `expected`, not a string", describing the value at `index`. */
__attribute__((cold)) _Noreturn void mf_lua_wrong(lua_State *L, int index, const char *what,
                                                  const char *expected);

static inline void mf_lua_check(lua_State *L, mf_status status)
{
    if (status != MF_OK)
        mf_lua_raise(L, status);
}

/* Checks its arguments and makes one call of the core, which changes nothing if it fails. */
typedef mf_status (*mf_lua_attempt)(lua_State *L);

__attribute__((cold)) void mf_lua_recover(lua_State *L, mf_lua_attempt attempt, int top,
                                          mf_status status);

/* Gives the calling line the warnings that the core holds from mf_warn, as in warning.h. A NULL
 * context means that of the call's first argument. mf_lua_try and mf_lua_leave end with this. */
__attribute__((cold)) void mf_lua_give_warnings(lua_State *L, mf_lua_context *context);

/* Runs `attempt` and raises its failure. Out of memory, it collects garbage and runs it again. */
static inline void mf_lua_try(lua_State *L, mf_lua_attempt attempt)
{
    int top = lua_gettop(L);
    mf_status status = attempt(L);
    if (status != MF_OK)
        mf_lua_recover(L, attempt, top, status);
    if (mf_held_warnings)
        mf_lua_give_warnings(L, NULL);
}

/* ---- Handles ---- */

/* The start of every userdata of the binding. */
typedef struct mf_lua_handle {
    uintptr_t tag;           /* its own address ^ its class's; zero once it is finalized */
    void *object;            /* one reference, or NULL */
    mf_lua_state *state;     /* borrowed */
    mf_lua_context *context; /* kept alive by the userdata's environment; may be NULL */
} mf_lua_handle;

typedef struct mf_lua_class {
    const char *name;                                      /* "moonflow.kernel" */
    const char *noun;                                      /* "a kernel" */
    size_t size;                                           /* of the userdata */
    void (*release)(void *object);                         /* drops `object`; may be NULL */
    void (*finalize)(lua_State *L, mf_lua_handle *handle); /* runs before that; may be NULL */
} mf_lua_class;

/* Registers the class's metatable. `methods` may be NULL; names that start with "__" go in the
 * metatable. An "__index" among them gets the table of the others as its upvalue. */
void mf_lua_define(lua_State *L, const mf_lua_class *class, const luaL_Reg *methods);

/* Pushes a zeroed handle. The caller then stores a reference in `object`. */
void *mf_lua_new(lua_State *L, const mf_lua_class *class);

/* The handle at `index` if it is of that class, else NULL. Safe on any value. */
static inline void *mf_lua_test(lua_State *L, int index, const mf_lua_class *class)
{
    mf_lua_handle *handle = lua_touserdata(L, index);
    if (!handle || lua_objlen(L, index) != class->size)
        return NULL;
    return handle->tag == ((uintptr_t)handle ^ (uintptr_t) class) ? handle : NULL;
}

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

/* ---- Contexts and heads ---- */

struct mf_lua_context {
    mf_lua_handle handle; /* of an mf_context */
    mf_scope *root;       /* borrowed; NULL once the context is closed */
    mf_lua_coroutines coroutines;
    bool wants_positions;
    uint64_t serial; /* the key of its environment in the weak table */
    mf_lua_context *next_dying;
    bool shared;       /* the host may hold the context too */
    size_t anchors;    /* Lua values that the core still needs */
    const void *guard; /* the userdata whose finalizer closes the context first */
};

extern const mf_lua_class mf_lua_context_class;

/* The context that a method was called on. */
static inline mf_lua_context *mf_lua_self(lua_State *L)
{
    return mf_lua_expect(L, 1, &mf_lua_context_class, "self");
}

/* The scope that the running coroutine submits to, borrowed. Call it after the other checks. */
mf_scope *mf_lua_scope(lua_State *L, mf_lua_context *context);

/* mf_lua_scope, which also sets the section and the position of `options`. `position` is room for
 * the latter. */
mf_scope *mf_lua_task_scope(lua_State *L, mf_lua_context *context, mf_task_options *options,
                            char position[MF_LUA_POSITION_SIZE]);

/* ---- Data ---- */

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

/* ---- Values ---- */

/* Whether the value is a number or numeric cdata; gives MF_ARG_NUMBER, _SIGNED or _UNSIGNED. */
bool mf_lua_to_number(lua_State *L, int index, mf_arg *out);

/* A whole number from 0 to `max`, which is at most INT64_MAX. */
uint64_t mf_lua_check_count(lua_State *L, int index, uint64_t max, const char *what);

/* A string with no zero byte in it, borrowed from the Lua value. */
const char *mf_lua_check_text(lua_State *L, int index, const char *what);

/* Converts the values from `first` to `last` to a kernel's arguments, and returns their number.
 * Bytes are borrowed from the Lua values. */
size_t mf_lua_check_arguments(lua_State *L, int first, int last, mf_arg args[MF_MAX_ARGUMENTS]);

/* Raises if the call has more than `count` arguments, self included, and pads it with nils. */
void mf_lua_check_arity(lua_State *L, int count);

/* Adds the natives behind Lua kernels to the table on top of the stack. */
void mf_lua_open_bodies(lua_State *L);

#endif
