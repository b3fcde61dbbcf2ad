/* Kernels written in Lua, as the binding sees them. The compiler (lua/moonflow/compiler) turns a
 * function into a specialisation: a body, the steps that fetch its arguments from a closure, and
 * what must hold of them for the body to be right. A call looks for a specialisation that fits, and
 * allocates nothing if there is one. */
#ifndef MF_BINDING_KERNELS_BODY_H
#define MF_BINDING_KERNELS_BODY_H

#include "binding/support/state.h"

#define MF_MAX_SLOTS 512
#define MF_MAX_INTERVALS 4096

/* The largest index, and the largest double that a kernel treats as an integer. */
#define MF_MAX_EXACT (INT64_C(1) << 51)

/* ---- interval.c ---- */

/* Both ends are finite, or else both are infinite. */
typedef struct mf_interval {
    double low;
    double high;
} mf_interval;

typedef enum mf_interval_op {
    /* The inputs, which are the caller's to supply. */
    MF_INTERVAL_CONSTANT,
    MF_INTERVAL_NUMBER,
    MF_INTERVAL_INDEX,
    MF_INTERVAL_EXTENT,

    MF_INTERVAL_ADD,
    MF_INTERVAL_SUB,
    MF_INTERVAL_MUL,
    MF_INTERVAL_DIV,
    MF_INTERVAL_MOD, /* of integers */
    MF_INTERVAL_MIN,
    MF_INTERVAL_MAX,
    MF_INTERVAL_ABS,
    MF_INTERVAL_FLOOR,
    MF_INTERVAL_CEIL,
    MF_INTERVAL_UNION,
    MF_INTERVAL_SPAN, /* from a's low end to b's high end */

    /* What is left of an integer in a, once it is known to be so related to a number in b. */
    MF_INTERVAL_BELOW,
    MF_INTERVAL_ABOVE,
    MF_INTERVAL_AT_MOST,
    MF_INTERVAL_AT_LEAST,
    MF_INTERVAL_EXCEPT,

    /* Tests, which give 1 or 0. */
    MF_INTERVAL_INSIDE,
    MF_INTERVAL_INDEXES /* all of a, truncated, is an index for the extent b */
} mf_interval_op;

/* In the order of mf_interval_op; ends with NULL. */
extern const char *const mf_interval_names[];

mf_interval mf_interval_between(double low, double high);
mf_interval mf_interval_apply(mf_interval_op op, mf_interval a, mf_interval b);

/* ---- bytecode.c ---- */

/* Pushes a table that remembers the code of recent functions, without keeping them alive. */
void mf_lua_new_code_cache(lua_State *L);

/* Pushes the bytecode of the value at `index` and returns true, or pushes nothing if that is no Lua
 * function. Closures of one function give one string. Both indices must be absolute. */
bool mf_lua_push_code(lua_State *L, int index, int cache);

/* ---- specialisation.c ---- */

/* What a call is, apart from the values that its function captures. */
typedef struct mf_body_form {
    uint32_t rank;
    mf_reduction reduction;
    mf_scan_kind scan;
    mf_type result_type;
    mf_type count_type; /* of a selection */
    bool fast;          /* its arithmetic */
    bool condition;     /* the function's boolean goes to the first argument */
    bool empty;         /* the range is empty, so the claims about it say nothing */
    bool stoppable;     /* mf_cancel must end it */
    uint64_t loop_passes;
} mf_body_form;

typedef struct mf_body_call {
    mf_body_form form;
    mf_range range;
    int function; /* stack indices; the arguments follow the function, up to `last` */
    int last;
    int code_cache;
    mf_body *body; /* borrowed from the specialisation that fits, as `args` are from the stack */
    bool warns;    /* the specialisation has warnings */
    size_t arg_count;
    mf_arg args[MF_MAX_ARGUMENTS + MF_SELECTS];
} mf_body_call;

void mf_lua_define_specialisations(lua_State *L);

/* Replaces the compiler's mf.compiler.Specialisation, on top of the stack, by a specialisation for
 * calls of `form`. */
void mf_lua_load_specialisation(lua_State *L, const mf_body_form *form);

/* Gives the warnings of the specialisation at `index`. */
void mf_lua_give_specialisation_warnings(lua_State *L, int index, mf_lua_context *context);

/* Whether a parameter of the specialisation at `index` is only the element at the kernel's index.
 */
bool mf_lua_takes_element(lua_State *L, int index, size_t position);

/* ---- fit.c ---- */

/* Whether the specialisation on top of the stack fits. If so, fills in the body and its arguments,
 * and leaves values on the stack that keep them alive. It may run metamethods of captured tables.
 */
bool mf_lua_bind_specialisation(lua_State *L, mf_body_call *call);

/* ---- range.c ---- */

/* Reads a count, a list of counts or a box, and returns the rank. */
uint32_t mf_lua_check_range(lua_State *L, int index, mf_range *range);

/* Pushes a list of {first, end}. */
void mf_lua_push_range(lua_State *L, uint32_t rank, const mf_range *range);

/* Adds `box` and `box_range` to the table on top of the stack. */
void mf_lua_open_boxes(lua_State *L);

/* Adds the natives behind Lua kernels to the table on top of the stack. */
void mf_lua_open_bodies(lua_State *L);

#endif
