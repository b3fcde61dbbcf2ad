/* Loads a specialisation from the compiler's tables. */
#include "binding/kernels/specialisation.h"

#include <math.h>

#include "binding/lifetime/warning.h"

static const char *const source_names[] = {"kernel", "argument", "upvalue", "environment", "field",
                                           "entry",  "length",   "raw",     "metatable",   "count",
                                           "equal",  "constant", NULL};

static const char *const expectation_names[] = {"number", "integer",  "i64",        "u64",
                                                "data",   "table",    "code",       "same",
                                                "alias",  "contents", "expression", NULL};

static const char *const kind_names[] = {"value", "array", "element", NULL};

static const char *const layout_names[] = {"none",   "",       "",  "", "", [MF_ALONG] = "along",
                                           "across", "ragged", NULL};

static const char *const update_names[] = {
    "none", [MF_SUM] = "atomic_add", "", [MF_MIN] = "atomic_min", "atomic_max", NULL};

MF_LUA_RELEASER(release_body, mf_body_release)

static const mf_lua_class body_class = {.name = "moonflow.body",
                                        .noun = "a compiled kernel",
                                        .size = sizeof(mf_lua_handle),
                                        .release = release_body};

void mf_lua_define_specialisations(lua_State *L)
{
    mf_lua_define(L, &body_class, NULL);
}

/* Each reader takes a field of the table on top of the stack. */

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

/* Those that get the results of a scan or a selection. */
static void describe_outputs(const mf_body_form *form, mf_body_parameter outputs[MF_SELECTS])
{
    bool scans = form->scan == MF_SCANS;
    outputs[0] = (mf_body_parameter){.kind = scans ? MF_BODY_ELEMENT : MF_BODY_ARRAY,
                                     .type = form->result_type,
                                     .rank = 1,
                                     .writes = true,
                                     .always_writes = scans};
    outputs[1] = outputs[0];
    outputs[1].type = form->count_type;
}

/* Pushes the body's handle. */
static mf_lua_handle *load_body(lua_State *L, int compiled, specialisation *made)
{
    mf_body_parameter parameters[MF_MAX_ARGUMENTS + MF_SELECTS];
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
    describe_outputs(&made->form, parameters + made->parameter_count);
    lua_pushvalue(L, compiled);
    mf_body_spec spec = {.name = read_text(L, "name"),
                         .source = read_text(L, "source"),
                         .sites = read_text(L, "sites"),
                         .hints = read_text(L, "hints"),
                         .rank = made->form.rank,
                         .parameters = parameters,
                         .parameter_count = (size_t)made->parameter_count + made->form.scan,
                         .scan = made->form.scan,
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
