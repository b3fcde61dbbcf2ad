/* Specialisations: loading one from the compiler's tables, and trying one on a call. A
 * specialisation is a userdata whose environment holds its body's handle and its constants. It
 * refers to no data or closure.
 *
 * Slots, operands and dimensions count from 1 here, as in the compiler. */
#include <math.h>

#include "binding/kernels/body.h"
#include "binding/lifetime/data_handle.h"
#include "binding/lifetime/warning.h"
#include "binding/support/handle.h"
#include "binding/support/value.h"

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

static const char *const source_names[] = {"kernel", "argument", "upvalue", "environment", "field",
                                           "entry",  "length",   "raw",     "metatable",   "count",
                                           "equal",  "constant", NULL};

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

static const char *const expectation_names[] = {"number", "integer",  "i64",        "u64",
                                                "data",   "table",    "code",       "same",
                                                "alias",  "contents", "expression", NULL};

static const char *const kind_names[] = {"value", "array", "element", NULL};

static const char *const layout_names[] = {"none",   "",       "",  "", "", [MF_ALONG] = "along",
                                           "across", "ragged", NULL};

static const char *const update_names[] = {
    "none", [MF_SUM] = "atomic_add", "", [MF_MIN] = "atomic_min", "atomic_max", NULL};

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

MF_LUA_RELEASER(release_body, mf_body_release)

static const mf_lua_class body_class = {.name = "moonflow.body",
                                        .noun = "a compiled kernel",
                                        .size = sizeof(mf_lua_handle),
                                        .release = release_body};

void mf_lua_define_specialisations(lua_State *L)
{
    mf_lua_define(L, &body_class, NULL);
}

/* ---- Loading. Each reader takes a field of the table on top of the stack. ---- */

static double read_number(lua_State *L, const char *field)
{
    lua_getfield(L, -1, field);
    double number = lua_tonumber(L, -1);
    lua_pop(L, 1);
    return number;
}

static bool read_flag(lua_State *L, const char *field)
{
    lua_getfield(L, -1, field);
    bool flag = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return flag;
}

static int read_option(lua_State *L, const char *field, const char *const *names)
{
    lua_getfield(L, -1, field);
    int option = luaL_checkoption(L, -1, names[0], names);
    lua_pop(L, 1);
    return option;
}

/* Borrowed from the table. */
static const char *read_text(lua_State *L, const char *field)
{
    lua_getfield(L, -1, field);
    const char *text = lua_tostring(L, -1);
    lua_pop(L, 1);
    return text;
}

static int read_length(lua_State *L, const char *field)
{
    lua_getfield(L, -1, field);
    int length = (int)lua_objlen(L, -1);
    lua_pop(L, 1);
    return length;
}

static mf_type read_type(lua_State *L)
{
    const char *name = read_text(L, "type");
    return name ? mf_type_find(name) : MF_TOKEN;
}

/* Pops a slot or an interval and gives its position; 0 for any other value. */
static int pop_position(lua_State *L)
{
    int position = lua_istable(L, -1) ? (int)read_number(L, "position") : 0;
    lua_pop(L, 1);
    return position;
}

static int read_position(lua_State *L, const char *field)
{
    lua_getfield(L, -1, field);
    return pop_position(L);
}

/* Pushes entry k, from 0, of a list of the compiler's specialisation. */
static void push_entry(lua_State *L, int compiled, const char *list, int k)
{
    lua_getfield(L, compiled, list);
    lua_rawgeti(L, -1, k + 1);
    lua_remove(L, -2);
}

static step read_step(lua_State *L, int environment, int slot)
{
    step made = {.from = read_option(L, "source", source_names),
                 .parent = read_position(L, "parent"),
                 .expect = read_option(L, "expect", expectation_names),
                 .alias = read_position(L, "alias"),
                 .type = read_type(L),
                 .rank = (uint32_t)read_length(L, "extents")};
    if (made.from == FROM_FIELD || made.from == FROM_RAW || made.from == FROM_CONSTANT) {
        lua_getfield(L, -1, "key");
        lua_rawseti(L, environment, 2 * slot);
    } else {
        bool by_slot = made.from == FROM_ENTRY || made.from == FROM_EQUAL;
        made.key = by_slot ? read_position(L, "key") : (int)read_number(L, "key");
    }
    lua_getfield(L, -1, "constant");
    lua_rawseti(L, environment, 2 * slot + 1);
    return made;
}

static formula read_formula(lua_State *L)
{
    formula made = {.op = read_option(L, "op", mf_interval_names),
                    .a = read_position(L, "slot"),
                    .b = (int)read_number(L, "dimension"),
                    .constant = {read_number(L, "low"), read_number(L, "high")}};
    if (made.op > MF_INTERVAL_EXTENT) {
        lua_rawgeti(L, -1, 1);
        made.a = pop_position(L);
        lua_rawgeti(L, -1, 2);
        made.b = pop_position(L);
    }
    return made;
}

static mf_body_parameter read_parameter(lua_State *L, const step *origin)
{
    mf_body_parameter made = {.kind = read_option(L, "kind", kind_names), .type = read_type(L)};
    if (made.kind == MF_BODY_VALUE)
        return made;
    lua_getfield(L, -1, "slot");
    lua_getfield(L, -1, "use");
    made.rank = origin->rank;
    made.reads = read_flag(L, "reads");
    made.writes = read_flag(L, "writes");
    made.always_writes = read_flag(L, "always_writes");
    made.own_row = read_flag(L, "own_row");
    made.update = read_option(L, "update", update_names);
    lua_pop(L, 2);
    return made;
}

static mf_body_traits read_traits(lua_State *L, specialisation *made)
{
    lua_getfield(L, -1, "traits");
    mf_body_traits traits = {.cost = (uint32_t)fmin(read_number(L, "cost") + 1, 1e9),
                             .accesses = (uint32_t)fmin(read_number(L, "accesses"), 1e9),
                             .loops = read_flag(L, "loops"),
                             .diverges = read_flag(L, "diverges"),
                             .transposed = read_flag(L, "transposed"),
                             .takes_team = read_flag(L, "takes_team"),
                             .has_barriers = read_flag(L, "has_barriers"),
                             .stoppable = made->form.stoppable,
                             .sharing = read_option(L, "sharing", layout_names),
                             .ordered = read_flag(L, "ordered"),
                             .spans_blocks = read_flag(L, "spans_blocks"),
                             .length_in_all = read_flag(L, "length_in_all"),
                             .load_bytes = (uint32_t)read_number(L, "load_bytes"),
                             .term_bytes = (uint32_t)read_number(L, "term_bytes"),
                             .state_bytes = (uint32_t)read_number(L, "state_bytes"),
                             .carried_bytes = (uint32_t)read_number(L, "carried_bytes")};
    made->length = read_position(L, "length");
    lua_pop(L, 1);
    return traits;
}

static specialisation *new_specialisation(lua_State *L, const mf_body_form *form)
{
    specialisation head = {.form = *form,
                           .formula_count = read_length(L, "intervals"),
                           .step_count = read_length(L, "slots"),
                           .parameter_count = read_length(L, "parameters")};
    if (head.formula_count > MF_MAX_INTERVALS || head.step_count > MF_MAX_SLOTS ||
        head.parameter_count > MF_MAX_ARGUMENTS)
        mf_lua_fail(L, MF_COMPILE_ERROR, "the kernel is too large");
    specialisation *made = lua_newuserdata(L, sizeof head + head.formula_count * sizeof(formula) +
                                                  head.step_count * sizeof(step) +
                                                  head.parameter_count * sizeof(parameter));
    *made = head;
    made->formulas = (formula *)(made + 1);
    made->steps = (step *)(made->formulas + head.formula_count);
    made->parameters = (parameter *)(made->steps + head.step_count);
    return made;
}

/* Pushes the body's handle. */
static mf_lua_handle *load_body(lua_State *L, int compiled, specialisation *made)
{
    mf_body_parameter parameters[MF_MAX_ARGUMENTS];
    for (int k = 0; k < made->parameter_count; k++) {
        push_entry(L, compiled, "parameters", k);
        int slot = read_position(L, "slot");
        parameters[k] = read_parameter(L, &made->steps[slot - 1]);
        made->parameters[k] =
            (parameter){slot, (int)read_number(L, "dimension"),
                        parameters[k].kind == MF_BODY_VALUE && parameters[k].type == MF_F32,
                        parameters[k].kind == MF_BODY_ELEMENT};
        lua_pop(L, 1);
    }
    lua_pushvalue(L, compiled);
    mf_body_spec spec = {.name = read_text(L, "name"),
                         .source = read_text(L, "source"),
                         .sites = read_text(L, "sites"),
                         .hints = read_text(L, "hints"),
                         .rank = made->form.rank,
                         .parameters = parameters,
                         .parameter_count = (size_t)made->parameter_count,
                         .reduction = made->form.reduction,
                         .result_type = made->form.result_type,
                         .traits = read_traits(L, made),
                         .quota = mf_lua_state_of(L)->quota};
    lua_pop(L, 1);
    mf_lua_handle *handle = mf_lua_new(L, &body_class);
    mf_body *body = NULL;
    mf_lua_check(L, mf_body_create(&spec, &body));
    handle->object = body;
    return handle;
}

void mf_lua_load_specialisation(lua_State *L, const mf_body_form *form)
{
    int compiled = lua_gettop(L);
    specialisation *made = new_specialisation(L, form);
    lua_createtable(L, 2 * made->step_count + 1, 0);
    int environment = lua_gettop(L);
    for (int k = 0; k < made->step_count; k++) {
        push_entry(L, compiled, "slots", k);
        made->steps[k] = read_step(L, environment, k + 1);
        lua_pop(L, 1);
    }
    for (int k = 0; k < made->formula_count; k++) {
        push_entry(L, compiled, "intervals", k);
        made->formulas[k] = read_formula(L);
        lua_pop(L, 1);
    }
    made->body = load_body(L, compiled, made);
    lua_rawseti(L, environment, BODY_ENTRY);
    lua_getfield(L, compiled, "warnings");
    made->warns = lua_objlen(L, -1) > 0;
    lua_rawseti(L, environment, WARNINGS_ENTRY);
    lua_setfenv(L, -2);
    lua_replace(L, compiled);
}

void mf_lua_give_specialisation_warnings(lua_State *L, int index, mf_lua_context *context)
{
    lua_getfenv(L, index);
    lua_rawgeti(L, -1, WARNINGS_ENTRY);
    for (int k = 1; k <= (int)lua_objlen(L, -1); k++) {
        lua_rawgeti(L, -1, k);
        mf_lua_warn(L, context, read_text(L, "where"), read_text(L, "text"));
        lua_pop(L, 1);
    }
    lua_pop(L, 2);
}

bool mf_lua_takes_element(lua_State *L, int index, size_t position)
{
    const specialisation *made = lua_touserdata(L, index);
    return made->parameters[position].is_element;
}

/* ---- Binding. Slot k lies on the stack at `base` + k, and the environment at `base`. ---- */

static int count_keys(lua_State *L, int table)
{
    int count = 0;
    for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1))
        count++;
    return count;
}

/* Replaces the key on top of the stack with its value. An __index function may raise for a key that
 * an earlier call's table had, and the specialisation then does not fit. */
static bool get_field(lua_State *L, int table)
{
    int key = lua_gettop(L);
    if (!lua_istable(L, table) || !luaL_getmetafield(L, table, "__index") ||
        !lua_isfunction(L, -1)) {
        lua_settop(L, key);
        lua_gettable(L, table);
        return true;
    }
    lua_pushvalue(L, key);
    lua_rawget(L, table);
    if (lua_isnil(L, -1)) {
        lua_pop(L, 1);
        lua_pushvalue(L, table);
        lua_pushvalue(L, key);
        if (lua_pcall(L, 2, 1, 0) != 0)
            return false;
    }
    lua_replace(L, key);
    lua_settop(L, key);
    return true;
}

static bool fetch(lua_State *L, const step *from, int base, int slot, const mf_body_call *call)
{
    int parent = base + from->parent;
    switch (from->from) {
    case FROM_KERNEL:
        lua_pushvalue(L, call->function);
        break;
    case FROM_ARGUMENT:
        if (call->function + from->key <= call->last)
            lua_pushvalue(L, call->function + from->key);
        else
            lua_pushnil(L);
        break;
    case FROM_UPVALUE:
        if (!lua_getupvalue(L, parent, from->key))
            lua_pushnil(L);
        break;
    case FROM_ENVIRONMENT:
        lua_getfenv(L, parent);
        break;
    case FROM_FIELD:
        lua_rawgeti(L, base, 2 * slot);
        return get_field(L, parent);
    case FROM_ENTRY:
        lua_pushvalue(L, base + from->key);
        return get_field(L, parent);
    case FROM_LENGTH:
        lua_pushnumber(L, (double)lua_objlen(L, parent));
        break;
    case FROM_RAW:
        lua_rawgeti(L, base, 2 * slot);
        lua_rawget(L, parent);
        break;
    case FROM_METATABLE:
        if (!lua_getmetatable(L, parent))
            lua_pushnil(L);
        break;
    case FROM_COUNT:
        lua_pushinteger(L, count_keys(L, parent));
        break;
    case FROM_EQUAL:
        lua_pushboolean(L, lua_rawequal(L, parent, base + from->key));
        break;
    case FROM_CONSTANT:
        lua_rawgeti(L, base, 2 * slot);
        break;
    }
    return true;
}

/* Compares the two values on top of the stack. Zeros of different signs differ. */
static bool are_identical(lua_State *L)
{
    return lua_rawequal(L, -1, -2) &&
           (lua_type(L, -1) != LUA_TNUMBER ||
            !signbit(lua_tonumber(L, -1)) == !signbit(lua_tonumber(L, -2)));
}

static bool is_constant(lua_State *L, int base, int slot)
{
    lua_rawgeti(L, base, 2 * slot + 1);
    bool same = are_identical(L);
    lua_pop(L, 1);
    return same;
}

static bool has_contents(lua_State *L, int base, int slot)
{
    int top = lua_gettop(L);
    bool same = true;
    lua_rawgeti(L, base, 2 * slot + 1);
    for (lua_pushnil(L); same && lua_next(L, top + 1); lua_pop(L, 2)) {
        lua_pushvalue(L, -2);
        lua_rawget(L, base + slot);
        same = lua_type(L, -2) != LUA_TNUMBER || are_identical(L);
    }
    lua_settop(L, top);
    return same;
}

/* Data is left to find_data, because this may run Lua. */
static bool meets(lua_State *L, const step *wanted, int base, int slot, int code_cache, mf_arg *out)
{
    expectation expect = wanted->expect;
    int index = base + slot;
    switch (expect) {
    case EXPECT_NUMBER:
    case EXPECT_INTEGER: {
        if (lua_type(L, index) != LUA_TNUMBER)
            return false;
        double number = lua_tonumber(L, index);
        *out = (mf_arg){.kind = MF_ARG_NUMBER, .as.number = number};
        return expect == EXPECT_NUMBER ||
               (fabs(number) <= (double)MF_MAX_EXACT && number == (double)(int64_t)number);
    }
    case EXPECT_I64:
    case EXPECT_U64:
        return mf_lua_to_number(L, index, out) &&
               out->kind == (expect == EXPECT_I64 ? MF_ARG_SIGNED : MF_ARG_UNSIGNED);
    case EXPECT_DATA:
        return true;
    case EXPECT_TABLE:
        return lua_istable(L, index);
    case EXPECT_ALIAS:
        return lua_rawequal(L, index, base + wanted->alias);
    case EXPECT_CONTENTS:
        return lua_istable(L, index) && has_contents(L, base, slot);
    case EXPECT_EXPRESSION:
        return mf_lua_is_expression(L, index);
    case EXPECT_CODE: {
        if (!mf_lua_push_code(L, index, code_cache))
            return false;
        bool same = is_constant(L, base, slot);
        lua_pop(L, 1);
        return same;
    }
    default:
        *out = (mf_arg){.kind = MF_ARG_NUMBER, .as.number = lua_tonumber(L, index)};
        return is_constant(L, base, slot);
    }
}

static bool find_data(lua_State *L, const specialisation *tried, int base, mf_arg *values)
{
    for (int slot = 1; slot <= tried->step_count; slot++) {
        const step *wanted = &tried->steps[slot - 1];
        if (wanted->expect != EXPECT_DATA)
            continue;
        mf_access access;
        if (!mf_lua_to_access(L, base + slot, &access) || !access.data)
            return false;
        const mf_shape *shape = mf_data_shape(access.data);
        if (shape->type != wanted->type || shape->rank != wanted->rank)
            return false;
        values[slot] = (mf_arg){.kind = MF_ARG_DATA, .as.data = access.data};
    }
    return true;
}

static uint64_t extent_of(const mf_arg *data, int dimension)
{
    return mf_data_shape(data->as.data)->extents[dimension - 1];
}

static mf_interval evaluate_input(const formula *input, const mf_arg *values, const mf_range *range)
{
    switch (input->op) {
    case MF_INTERVAL_NUMBER:
        return mf_interval_between(values[input->a].as.number, values[input->a].as.number);
    case MF_INTERVAL_INDEX:
        return (mf_interval){(double)range->first[input->b - 1],
                             (double)(range->end[input->b - 1] - 1)};
    case MF_INTERVAL_EXTENT: {
        double extent = (double)extent_of(&values[input->a], input->b);
        return (mf_interval){extent, extent};
    }
    default:
        return input->constant;
    }
}

static bool claims_hold(const specialisation *tried, const mf_arg *values, mf_range *range)
{
    mf_interval results[tried->formula_count + 1];
    results[0].high = 0;
    for (int k = 1; k <= tried->formula_count; k++) {
        const formula *next = &tried->formulas[k - 1];
        if (next->op <= MF_INTERVAL_EXTENT)
            results[k] = evaluate_input(next, values, range);
        else
            results[k] = mf_interval_apply(next->op, results[next->a], results[next->b]);
        if (next->op >= MF_INTERVAL_INSIDE && results[k].low != 1)
            return false;
    }
    range->loop_length = results[tried->length].high;
    return true;
}

static bool serves(const mf_body_form *own, const mf_body_form *wanted)
{
    return own->rank == wanted->rank && own->reduction == wanted->reduction &&
           own->result_type == wanted->result_type && own->condition == wanted->condition &&
           own->fast == wanted->fast && own->loop_passes == wanted->loop_passes &&
           own->stoppable == wanted->stoppable && (!own->empty || wanted->empty);
}

static bool fits(lua_State *L, const specialisation *tried, mf_body_call *call, mf_arg *values)
{
    luaL_checkstack(L, tried->step_count + LUA_MINSTACK, "a kernel's captures");
    lua_getfenv(L, -1);
    int base = lua_gettop(L);
    for (int slot = 1; slot <= tried->step_count; slot++) {
        const step *next = &tried->steps[slot - 1];
        if (!fetch(L, next, base, slot, call))
            return false;
        /* The caller found the specialisation by the kernel's own code. */
        if (next->from != FROM_KERNEL &&
            !meets(L, next, base, slot, call->code_cache, &values[slot]))
            return false;
    }
    return find_data(L, tried, base, values) && tried->body->tag &&
           (call->form.empty || claims_hold(tried, values, &call->range));
}

bool mf_lua_bind_specialisation(lua_State *L, mf_body_call *call)
{
    const specialisation *tried = lua_touserdata(L, -1);
    int top = lua_gettop(L);
    mf_arg values[MF_MAX_SLOTS + 1];
    if (!tried || !serves(&tried->form, &call->form) || !fits(L, tried, call, values)) {
        lua_settop(L, top);
        return false;
    }
    call->body = tried->body->object;
    call->warns = tried->warns;
    call->arg_count = (size_t)tried->parameter_count;
    for (int k = 0; k < tried->parameter_count; k++) {
        parameter from = tried->parameters[k];
        call->args[k] = values[from.slot];
        if (from.dimension) {
            uint64_t extent = extent_of(&values[from.slot], from.dimension);
            call->args[k] = (mf_arg){.kind = MF_ARG_UNSIGNED, .as.unsigned_integer = extent};
        } else if (from.rounds) {
            call->args[k].as.number = (float)values[from.slot].as.number;
        }
    }
    return true;
}
