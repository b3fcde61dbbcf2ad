/* What specialisation.c loads and fit.c tries on a call. A specialisation is a userdata whose
 * environment holds its body's handle and its constants. It refers to no data or closure.
 *
 * Slots, operands and dimensions count from 1 here, as in the compiler. */
#ifndef MF_BINDING_KERNELS_SPECIALISATION_H
#define MF_BINDING_KERNELS_SPECIALISATION_H

#include "binding/kernels/body.h"
#include "binding/support/handle.h"

typedef enum source {
    FROM_KERNEL,
    FROM_ARGUMENT,
    FROM_UPVALUE,
    FROM_ENVIRONMENT,
    FROM_FIELD, /* under a constant */
    FROM_ENTRY, /* under another slot's value */
    FROM_LENGTH,
    FROM_RAW, /* a field, without metamethods */
    FROM_METATABLE,
    FROM_COUNT, /* of all keys */
    FROM_EQUAL, /* whether it is another slot's value */
    FROM_CONSTANT
} source;

typedef enum expectation {
    EXPECT_NUMBER,
    EXPECT_INTEGER,
    EXPECT_I64,
    EXPECT_U64,
    EXPECT_DATA,
    EXPECT_TABLE,
    EXPECT_CODE,
    EXPECT_SAME,
    EXPECT_ALIAS,    /* of an earlier slot */
    EXPECT_CONTENTS, /* a table with the same numbers */
    EXPECT_EXPRESSION
} expectation;

/* The environment has the key of slot k at 2k, and what the slot must equal at 2k + 1. */
enum {
    WARNINGS_ENTRY = 0,
    BODY_ENTRY = 1
};

typedef struct step {
    source from;
    int parent;
    int key;
    expectation expect;
    int alias;
    mf_type type; /* of data, with `rank` */
    uint32_t rank;
} step;

typedef struct formula {
    mf_interval_op op;
    int a; /* an earlier formula; for an input, its slot */
    int b; /* likewise; for an input, its dimension */
    mf_interval constant;
} formula;

typedef struct parameter {
    int slot;
    int dimension; /* of an extent, else 0 */
    bool rounds;   /* a number that is passed as an f32, and may become infinite */
    bool is_element;
} parameter;

/* The three arrays follow it in the same userdata. */
typedef struct specialisation {
    mf_body_form form;
    const mf_lua_handle *body; /* borrowed from the environment */
    formula *formulas;
    step *steps;
    parameter *parameters;
    int length; /* the formula for mf_range.loop_length, or 0 */
    bool warns;
    int formula_count;
    int step_count;
    int parameter_count;
} specialisation;

#endif
