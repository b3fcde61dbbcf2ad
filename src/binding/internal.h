/* What the objects of the binding need from one another, beyond binding.h. */
#ifndef MF_BINDING_INTERNAL_H
#define MF_BINDING_INTERNAL_H

#include "binding/binding.h"

/* ---- module.c ---- */

/* The state, after opening the module if need be. */
mf_lua_state *mf_lua_open(lua_State *L);

/* Each adds its classes, and its functions to the module, to the natives or to Context. */
typedef struct mf_lua_tables {
    int module; /* stack indices */
    int native;
    int context;
} mf_lua_tables;

void mf_lua_register(lua_State *L, int table, const luaL_Reg *functions);
void mf_lua_open_anchors(lua_State *L, mf_lua_state *state);
void mf_lua_open_contexts(lua_State *L, mf_lua_tables *tables);
void mf_lua_open_creation(lua_State *L, const mf_lua_tables *tables);
void mf_lua_open_data(lua_State *L, const mf_lua_tables *tables);
void mf_lua_open_errors(lua_State *L, const mf_lua_tables *tables);
void mf_lua_open_graphs(lua_State *L, const mf_lua_tables *tables);
void mf_lua_open_heads(lua_State *L, const mf_lua_tables *tables);
void mf_lua_open_kernels(lua_State *L, const mf_lua_tables *tables);
void mf_lua_open_launch(lua_State *L, const mf_lua_tables *tables);
void mf_lua_open_places(lua_State *L, const mf_lua_tables *tables);
void mf_lua_open_resources(lua_State *L, const mf_lua_tables *tables);
void mf_lua_open_scopes(lua_State *L, const mf_lua_tables *tables);
void mf_lua_open_sections(lua_State *L, const mf_lua_tables *tables);
void mf_lua_open_sets(lua_State *L, const mf_lua_tables *tables);
void mf_lua_open_tasks(lua_State *L, const mf_lua_tables *tables);

/* ---- error.c ---- */

/* What to do with a failure once a level is closed. */
typedef struct mf_lua_closing {
    enum {
        MF_LUA_RETHROW,
        MF_LUA_NOTIFY,
        MF_LUA_ABORT
    } policy;
    bool wait;
    int graph; /* the stack index of that option, or 0 */
} mf_lua_closing;

mf_lua_closing mf_lua_check_closing(lua_State *L, int index, bool takes_graph);

/* Waits if that was asked for, then gives the first failure to the policy. */
void mf_lua_finish_closing(lua_State *L, mf_lua_context *context, const mf_lua_closing *closing,
                           mf_status status);

/* ---- handle.c ---- */

/* Defines `name`, which calls `release` through the type that mf_lua_class wants. */
#define MF_LUA_RELEASER(name, release)                                                             \
    static void name(void *object)                                                                 \
    {                                                                                              \
        release(object);                                                                           \
    }

/* Handles for what must not leak if Lua raises: memory for free(), and a text of the core's. */
extern const mf_lua_class mf_lua_buffer_class;
extern const mf_lua_class mf_lua_text_class;

/* The class that the value's metatable belongs to, or NULL. */
const mf_lua_class *mf_lua_class_of(lua_State *L, int index);

/* Pushes the table of a class's methods. */
void mf_lua_push_methods(lua_State *L, const mf_lua_class *class);

/* Ends an "__index" function: looks the key up among the methods. */
int mf_lua_find_method(lua_State *L);

/* Whether the second argument, as of "__index", is that string. */
bool mf_lua_key_is(lua_State *L, const char *key);

/* mf_lua_new, for a handle that keeps the context of self, which is of class `parent`, alive. */
void *mf_lua_derive(lua_State *L, const mf_lua_class *class, const mf_lua_class *parent);

/* The same for a context that the host holds. The new handle is all that is pushed. */
void *mf_lua_adopt(lua_State *L, const mf_lua_class *class, mf_context *context);

/* An "__eq" for two handles of `class` that hold one object. */
int mf_lua_same_object(lua_State *L, const mf_lua_class *class);

/* Pushes the handle that mf_lua_intern recorded for `object` and returns it, or pushes nothing. */
void *mf_lua_find(lua_State *L, const mf_lua_class *class, void *object);
void mf_lua_intern(lua_State *L, mf_lua_handle *top);

/* Calls `release` now, or at the next mf_lua_settle if releases are being held. */
void mf_lua_release(mf_lua_state *state, void (*release)(void *object), void *object);

/* Does what was put off. It may run Lua, and no borrowed pointer may be in use. */
void mf_lua_settle(lua_State *L, mf_lua_state *state);

/* lua_call, with releases held. */
void mf_lua_call_holding(lua_State *L, mf_lua_state *state, int arguments, int results);

/* ---- value.c ---- */

typedef struct mf_lua_memory {
    void *address;
    uint64_t size; /* UINT64_MAX if it is not known */
    bool read_only;
} mf_lua_memory;

/* Whether the value is an FFI pointer, array or struct, or a light userdata. It raises for memory
 * whose elements are numbers of another size or kind than `type`; MF_TOKEN takes any. */
bool mf_lua_to_memory(lua_State *L, int index, mf_type type, mf_lua_memory *out);

/* A CUDA handle. */
void *mf_lua_check_address(lua_State *L, int index, const char *what);

/* Pushes `type *`, or `void *` for MF_TOKEN. */
void mf_lua_push_pointer(lua_State *L, const void *address, mf_type type, bool read_only);

/* Pushes a 64-bit integer: a number where that is exact, else cdata. */
void mf_lua_push_integer(lua_State *L, uint64_t bits, bool is_signed);

/* Pushes a text that belongs to a handle. lua_pushstring would run finalizers before it copies. */
static inline void mf_lua_push_borrowed(lua_State *L, const char *text)
{
    char copy[512];
    lua_pushlstring(L, copy, strnlen(strncpy(copy, text, sizeof copy - 1), sizeof copy - 1));
}

bool mf_lua_check_boolean(lua_State *L, int index, const char *what);
void mf_lua_check_callable(lua_State *L, int index, const char *what);

/* Pushes the values of an options table, or of nil, and sets slots[k] to the stack index of the one
 * called names[k], or to 0. `names` ends with NULL. */
void mf_lua_check_options(lua_State *L, int index, const char *const *names, int *slots);

/* The length of a table that has the keys 1 to n and no others. */
size_t mf_lua_check_list(lua_State *L, int index, size_t max, const char *what);

/* ---- context.c ---- */

/* The slots of a context's environment, which every handle of the context shares. */
enum {
    MF_LUA_HANDLE_SLOT = 1,
    MF_LUA_GUARD_SLOT,
    MF_LUA_PROLOGUES_SLOT,
    MF_LUA_FIRST_SERIAL
};

/* Pushes the environment with that serial and returns true, or pushes nothing. */
bool mf_lua_push_environment(lua_State *L, mf_lua_state *state, uint64_t serial);

/* Notes that the host can reach the context. */
void mf_lua_share(lua_State *L, mf_lua_context *context);

/* Keeps the context from the collector exactly while the host may depend on its Lua values. */
void mf_lua_update_pin(lua_State *L, mf_lua_context *context);

/* Drops the open scopes, runs the host tasks that are left and lets go of every Lua value. */
void mf_lua_close_context(lua_State *L, mf_lua_context *context);

/* Raises unless the context can be called now, and lets this thread run the state's host tasks. */
static inline mf_context *mf_lua_enter(lua_State *L, mf_lua_context *context)
{
    mf_lua_state *state = context->handle.state;
    if (state->in_task)
        mf_lua_fail(L, MF_INVALID_STATE, "the body of a task cannot call its runtime");
    if (!context->root)
        mf_lua_fail(L, MF_INVALID_STATE, "the context has been collected");
    if (state->runner)
        mf_runner_claim(state->runner);
    if (!state->main_thread) {
        state->main_thread = lua_pushthread(L) ? L : NULL;
        lua_pop(L, 1);
    }
    mf_set_submitter(L == state->main_thread ? NULL : L);
    return context->handle.object;
}

/* mf_lua_enter for a call that waits or fences, which is an error inside an open scope. */
mf_context *mf_lua_enter_root(lua_State *L, mf_lua_context *context, const char *call);

/* Ends a call that may have run host tasks. */
void mf_lua_leave(lua_State *L, mf_lua_context *context, mf_status status);

/* ---- head.c ---- */

/* The frame that is the running coroutine's head, or NULL. Valid until the frames change. */
mf_lua_frame *mf_lua_head(lua_State *L, mf_lua_context *context);

/* ---- scope.c ---- */

/* Closes the head, or the frame whose id is at `index` unless that is 0, into a graph. */
mf_graph *mf_lua_close_graph(lua_State *L, mf_lua_context *context, int index, uint64_t *passes);

/* Notes that a task of the scope runs up to `passes` times per launch. */
void mf_lua_note_passes(mf_lua_context *context, const mf_scope *scope, uint64_t passes);

/* ---- section.c ---- */

/* The label of the running coroutine's innermost section, or NULL. */
const char *mf_lua_section_label(lua_State *L, mf_lua_context *context);

/* These stand around a call that takes no options, to put its tasks in that section. Nothing
 * between them may raise. The second gives its argument. */
void mf_lua_label_begin(lua_State *L, mf_lua_context *context);
mf_status mf_lua_label_end(mf_status status);

/* ---- anchor.c ---- */

/* Keeps a Lua value in its context's environment for as long as the core holds the payload. */
typedef struct mf_lua_anchor {
    struct mf_lua_anchor *next;
    mf_lua_mailbox *mailbox; /* one reference, until the anchor is posted there */
    mf_lua_state *state;     /* for the owner's thread only, and until lua_close */
    uint64_t context;        /* the serial of the environment, or 0 */
    uint64_t key;
    uint64_t capped_bytes; /* its share of the state's */
} mf_lua_anchor;

/* Renews the guard of self, a context; see anchor.c. It allocates, so it comes before the checks.
 */
void mf_lua_renew_guard(lua_State *L);

/* A payload that points at `size` zeroed bytes, starting with an anchor for the value at `index`.
 * The caller must hand it to the core. */
mf_payload mf_lua_anchor_value(lua_State *L, mf_lua_context *context, int index, size_t size);

/* A payload that counts `bytes` against the state's cap until it is released. */
mf_status mf_lua_anchor_bytes(mf_lua_state *state, uint64_t bytes, mf_payload *out);

/* Pushes the anchored value and returns true, unless its context is closed. */
bool mf_lua_push_anchored(lua_State *L, const mf_lua_anchor *anchor);

/* Whether `owner` is an anchor of `context`, an mf_lua_context. */
bool mf_lua_is_anchor_of(const mf_payload *owner, void *context);

/* Lets go of the values whose payloads have been released. */
void mf_lua_empty_mailbox(lua_State *L, mf_lua_state *state);

/* ---- pressure.c ---- */

/* A full collection, unless the collector is stopped or running a finalizer. */
bool mf_lua_collect(lua_State *L, mf_lua_state *state);

/* Collects as the creation of `bytes` of data on self, a context, calls for; enforces the cap. */
void mf_lua_make_room(lua_State *L, uint64_t bytes);

/* Counts new data, and stops counting it. */
void mf_lua_declare(lua_State *L, mf_lua_data *data, uint64_t bytes);
void mf_lua_undeclare(mf_lua_data *data);

/* ---- elements.c ---- */

/* Methods of data. */
int mf_lua_get(lua_State *L);
int mf_lua_set(lua_State *L);
int mf_lua_fill(lua_State *L);
int mf_lua_copy(lua_State *L);

/* Raises unless the memory can hold the shape's elements. */
void mf_lua_check_room(lua_State *L, const mf_lua_memory *memory, const mf_shape *shape);

/* Sets the rank and the extents from the first entries of the nested tables at `index`. */
void mf_lua_measure_tables(lua_State *L, int index, mf_shape *shape);

/* The extents of a shape: the values from `first` to `last`, or one list of them. */
void mf_lua_check_extents(lua_State *L, int first, int last, mf_shape *shape);

/* The bytes of its elements, or UINT64_MAX if there are more than that. */
uint64_t mf_lua_shape_bytes(const mf_shape *shape);

/* ---- kernel.c, launch.c, place.c, resources.c ---- */

extern const mf_lua_class mf_lua_kernel_class;
extern const mf_lua_class mf_lua_place_class;
extern const mf_lua_class mf_lua_resources_class;

/* Reads a thread count or a table. What `config` points at lies in `deps` or on the Lua stack. */
void mf_lua_check_config(lua_State *L, int index, mf_launch_config *config,
                         mf_access deps[MF_MAX_ARGUMENTS]);

/* The place at `index`, borrowed; NULL if that is 0 or holds nil. */
mf_place *mf_lua_optional_place(lua_State *L, int index);

#endif
