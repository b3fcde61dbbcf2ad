/* The coroutines that have scopes or sections open on a context, and which of them resumed the one
 * that runs. No coroutine is kept alive. One that has ended or been collected loses its record, and
 * so its scopes, when a search comes across it.
 *
 * A request of nginx or a fiber of Tarantool is called a flow; moonflow.hosts gives them numbers,
 * and elsewhere a scheduler's `current` may name them.
 * Functions that take a lua_State may ask it, with releases held, and may drop records. */
#ifndef MF_BINDING_LIFETIME_COROUTINE_H
#define MF_BINDING_LIFETIME_COROUTINE_H

#include "base/chain.h"
#include "binding/support/state.h"

typedef struct mf_lua_coroutine mf_lua_coroutine;

/* A scope that a coroutine has opened, or has chosen with set_head. */
typedef struct mf_lua_frame {
    mf_lua_coroutine *coroutine; /* whose frame it is */
    mf_scope *scope;             /* one reference */
    uint64_t id;                 /* 0 if set_head made the frame, which does not own the scope */
    uint64_t iterations;         /* the most that the loops recorded so far repeat any one task */
    bool has_body;               /* only the call that runs the body may close it */
} mf_lua_frame;

typedef struct mf_lua_section {
    char *label; /* owned */
    uint64_t id;
    uint64_t range;
} mf_lua_section;

struct mf_lua_coroutine {
    lua_State *thread;                 /* dangles once the coroutine is collected */
    uint64_t serial;                   /* its key in the weak table; 0 for the main thread */
    uint64_t flow;                     /* the one in which it last called the context, or 0 */
    MF_ARRAY(mf_lua_frame) frames;     /* outermost first */
    MF_ARRAY(mf_lua_section) sections; /* likewise */
    mf_lua_coroutine *next_resumer;    /* in the list that mf_lua_resumers gives */
    mf_link in_all;
    mf_link in_thread_bucket;
    mf_link in_flow_bucket;
};

/* A context's records, which it owns. Zeroed, it is empty. */
typedef struct mf_lua_coroutines {
    mf_chain all;
    struct mf_lua_bucket *buckets; /* owned: the records again, hashed by thread and by flow */
    mf_lua_coroutine *main;        /* that of the main thread once it has been found, or NULL */
    size_t bucket_count;           /* a power of two */
    size_t frame_count;            /* over all records */
    size_t section_count;
    size_t searches; /* since the last sweep */
} mf_lua_coroutines;

/* The running coroutine's record, or NULL. It does not raise. */
mf_lua_coroutine *mf_lua_running(lua_State *L, mf_lua_context *context);

/* The same, made if need be. */
mf_lua_coroutine *mf_lua_add_running(lua_State *L, mf_lua_context *context);

/* The records of the coroutines that resumed the running one, directly or not, in no particular
 * order. It does not raise. */
mf_lua_coroutine *mf_lua_resumers(lua_State *L, mf_lua_context *context);

/* Goes through all records: NULL gives the first, and the last gives NULL. */
mf_lua_coroutine *mf_lua_next_coroutine(const mf_lua_context *context, mf_lua_coroutine *previous);

/* Adds a frame to its coroutine, which must have room for it. */
void mf_lua_add_frame(mf_lua_context *context, mf_lua_frame frame);

/* Removes a frame, whose reference becomes the caller's. The frames before it do not move. */
mf_lua_frame mf_lua_take_frame(mf_lua_context *context, mf_lua_frame *frame);

/* Removes a frame, and discards its scope if it owns one that is still open. */
void mf_lua_drop_frame(mf_lua_context *context, mf_lua_frame *frame);

/* Drops the frames of every coroutine. */
void mf_lua_drop_frames(mf_lua_context *context);

/* Drops the frames and sections of coroutines that are gone. */
void mf_lua_sweep_frames(lua_State *L, mf_lua_context *context);

/* Ends the coroutine's innermost section. */
void mf_lua_drop_section(mf_lua_context *context, mf_lua_coroutine *coroutine);

/* Drops all frames and sections, and frees the memory that held them. */
void mf_lua_forget_coroutines(mf_lua_context *context);

/* Adds set_host and set_current to the table of natives. */
void mf_lua_open_coroutines(lua_State *L, int natives);

#endif
