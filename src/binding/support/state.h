/* The module's state in one lua_State, and the releases that it puts off. Every file of the binding
 * keeps to one rule:
 *
 * Any Lua allocation may run finalizers, and a finalizer may drop a handle that is an argument of
 * the running call. So a function makes its result handle first, then checks its arguments, then
 * calls the core, and allocates nothing in between. Checks that must call Lua put every release off
 * meanwhile. */
#ifndef MF_BINDING_SUPPORT_STATE_H
#define MF_BINDING_SUPPORT_STATE_H

#include <lauxlib.h>
#include <lua.h>

#include "base/alloc.h"
#include "moonflow_private.h"

typedef struct mf_lua_context mf_lua_context;

typedef struct mf_lua_state mf_lua_state;

/* What is known of the program that runs a state's coroutines. Zeroed, it is a plain one. */
typedef struct mf_lua_host {
    lua_State *main; /* NULL until the main thread has been seen */
    int current;     /* registry references to the fields of a moonflow.Host, or 0 */
    int resume;
    int resumed;
    bool recognised;    /* nginx or Tarantool, whose `current` a scheduler does not replace */
    bool has_scheduler; /* mf.scheduler has been given one */
} mf_lua_host;

/* The type that LuaJIT reports for cdata, which its headers do not name. */
#define MF_LUA_CDATA 10

typedef struct mf_lua_release_later {
    void (*release)(void *object);
    void *object;
} mf_lua_release_later;

typedef struct mf_lua_mailbox mf_lua_mailbox;

/* The state lies in a userdata that the registry holds, so it outlives every handle. */
struct mf_lua_state {
    bool restricted;
    mf_lua_limits limits;  /* zero unless restricted */
    mf_quota *quota;       /* owned; NULL unless `limits` has a cap that the core enforces */
    uint64_t own_contexts; /* that the script has made, and that are open */
    bool closed;           /* lua_close has finalized the state */
    bool in_task;          /* the body of a host or library task is running */
    unsigned holding;      /* releases wait in `held` while this is not zero */
    MF_ARRAY(mf_lua_release_later) held;
    unsigned closing_contexts; /* contexts that are being closed, and wait for their last tasks */
    mf_lua_context *dying;     /* contexts collected while `holding`, which mf_lua_settle closes */
    mf_executor *executor;     /* owned; NULL until the first host task */
    lua_State *spare;          /* the coroutine that runs host tasks; the registry holds it */
    lua_State *main_thread;    /* NULL until it has made a call */
    mf_lua_mailbox *mailbox;   /* one reference */
    uint64_t serial;           /* the last number given to a coroutine, frame, context or anchor */
    uint64_t declared_bytes;   /* of the data that has a handle */
    uint64_t settled_bytes; /* the least that declared_bytes has been since the last collection */
    uint64_t capped_bytes;  /* of the data that counts against limits.memory_bytes */
    unsigned added_types;   /* the element types that this state was the first to make */
    int module;             /* registry reference: the module's table */
    int pinned;  /* registry reference: environments of contexts that must not be collected */
    int weak;    /* registry reference: a table with weak keys and values */
    int helpers; /* registry reference: the table of mf_lua_helper */
    mf_lua_host host;
    void (*settle)(lua_State *L, mf_lua_state *state); /* mf_lua_run_deferred */
};

/* The tables that each mf_lua_open_* function adds to: the module, the natives and the methods of
 * a context. */
typedef struct mf_lua_tables {
    int module; /* stack indices */
    int native;
    int context;
} mf_lua_tables;

/* Puts an empty state in the registry. lua_close calls `finalize` on it. */
mf_lua_state *mf_lua_new_state(lua_State *L, lua_CFunction finalize);

/* Runs the releases and closes the contexts that were put off. It may run Lua, so no borrowed
 * pointer may be in use. */
static inline void mf_lua_settle(lua_State *L, mf_lua_state *state)
{
    if (!state->holding)
        state->settle(L, state);
}

/* The state of an open module. */
mf_lua_state *mf_lua_state_of(lua_State *L);

void mf_lua_register(lua_State *L, int table, const luaL_Reg *functions);

/* Calls `release` now, or at the next mf_lua_settle if releases are being held. */
void mf_lua_release(mf_lua_state *state, void (*release)(void *object), void *object);

/* lua_call, with releases held. */
void mf_lua_call_holding(lua_State *L, mf_lua_state *state, int arguments, int results);

#endif
