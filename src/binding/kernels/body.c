/* ctx:parallel_for, ctx:reduce and the scans, and the natives that the compiler rests on. A call
 * finds its function's specialisations by the bytecode, and asks lua/moonflow/kernels.lua for
 * another if none fits. */
#include "binding/kernels/body.h"

#include "base/element_types.h"
#include "binding/kernels/arithmetic.h"
#include "binding/kernels/ignored_options.h"
#include "binding/lifetime/call.h"
#include "binding/lifetime/context_handle.h"
#include "binding/lifetime/data_handle.h"
#include "binding/lifetime/head.h"
#include "binding/support/value.h"

/* The upvalues of the functions that `bodies` makes. */
#define SPECIALISATIONS lua_upvalueindex(1) /* a list of specialisations for each bytecode */
#define COMPILE lua_upvalueindex(2)         /* function(request): mf.compiler.Specialisation */
#define REMEMBER lua_upvalueindex(3)        /* function(bytecode, specialisation) */
#define COUNTED lua_upvalueindex(4)         /* function(ctx, out, op, count, ...), or nil */
#define CODE_CACHE lua_upvalueindex(5)

enum {
    UPVALUE_COUNT = 5
};

static const char *const reduction_names[] = {NULL, MF_REDUCTIONS(MF_REDUCTION_NAME)};

#define LISTED(enumerator, name) " " name

/* Pushes an mf.compiler.Request. */
static void push_request(lua_State *L, const mf_body_call *call)
{
    lua_newtable(L);
    lua_pushvalue(L, call->function);
    lua_setfield(L, -2, "fn");
    lua_createtable(L, call->last - call->function, 0);
    for (int k = 1; call->function + k <= call->last; k++) {
        lua_pushvalue(L, call->function + k);
        lua_rawseti(L, -2, k);
    }
    lua_setfield(L, -2, "arguments");
    mf_lua_push_range(L, call->form.rank, &call->range);
    lua_setfield(L, -2, "range");
    lua_pushboolean(L, call->form.condition);
    lua_setfield(L, -2, "condition");
    lua_pushboolean(L, call->form.fast);
    lua_setfield(L, -2, "fast");
    lua_pushboolean(L, call->form.stoppable);
    lua_setfield(L, -2, "stoppable");
    lua_pushboolean(L, call->form.scan == MF_SELECTS);
    lua_setfield(L, -2, "selects");
    if (call->form.reduction != MF_NO_REDUCTION) {
        mf_lua_set_text(L, "reduction", reduction_names[call->form.reduction]);
        mf_lua_set_text(L, "result_type", mf_type_name(call->form.result_type));
    }
    if (call->form.loop_passes)
        mf_lua_set_number(L, "loop_passes", (double)call->form.loop_passes);
}

/* `code` is the stack index of the function's bytecode. Returns that of the specialisation. */
static int compile(lua_State *L, mf_body_call *call, int code)
{
    lua_pushvalue(L, COMPILE);
    push_request(L, call);
    lua_call(L, 1, 1);
    mf_lua_load_specialisation(L, &call->form);
    lua_pushvalue(L, REMEMBER);
    lua_pushvalue(L, code);
    lua_pushvalue(L, -3);
    lua_call(L, 2, 0);
    int specialisation = lua_gettop(L);
    if (!mf_lua_bind_specialisation(L, call))
        mf_lua_fail(L, MF_INVALID_VALUE, "what the kernel captures changes each time it is read");
    return specialisation;
}

/* Returns the stack index of the specialisation. */
static int find_body(lua_State *L, mf_body_call *call)
{
    if (!mf_lua_push_code(L, call->function, CODE_CACHE))
        mf_lua_wrong(L, call->function, "the kernel", "a Lua function");
    int code = lua_gettop(L);
    lua_pushvalue(L, code);
    lua_rawget(L, SPECIALISATIONS);
    int count = (int)lua_objlen(L, -1);
    for (int k = 1; k <= count; k++) {
        lua_rawgeti(L, code + 1, k);
        if (mf_lua_bind_specialisation(L, call))
            return code + 2;
        lua_pop(L, 1);
    }
    return compile(L, call, code);
}

static mf_access check_result(lua_State *L, int index)
{
    mf_access result;
    if (!mf_lua_to_access(L, index, &result))
        mf_lua_wrong(L, index, "the result of a reduction", "a scalar");
    if (mf_data_count(result.data) != 1 || mf_data_shape(result.data)->type == MF_TOKEN ||
        result.mode == MF_READ)
        mf_lua_fail(L, MF_INVALID_VALUE, "the result of a reduction must be a scalar to write");
    return result;
}

/* Tokens and explicit accesses among the arguments order the task, whatever the function does. */
static size_t find_deps(lua_State *L, const mf_body_call *call, mf_access deps[MF_MAX_ARGUMENTS])
{
    size_t count = 0;
    for (int index = call->function + 1; index <= call->last; index++) {
        mf_access *access = &deps[count];
        count += mf_lua_to_access(L, index, access) &&
                 (access->mode != MF_INFER || mf_data_shape(access->data)->type == MF_TOKEN);
    }
    return count;
}

/* `call` has its form and range. Returns the stack index of the specialisation. */
static int bind_call(lua_State *L, mf_body_call *call, int function)
{
    const mf_lua_context *self = mf_lua_self(L);
    call->function = function;
    call->form.fast = mf_lua_unwrap_kernel(L, function, self->fast);
    int top = lua_gettop(L);
    call->last = top < function ? function : (int)mf_min(top, function + MF_MAX_ARGUMENTS);
    mf_lua_check_arity(L, call->last);
    call->code_cache = CODE_CACHE;
    call->form.stoppable = self->handle.state->restricted;
    call->form.loop_passes = self->handle.state->limits.loop_passes;
    for (uint32_t k = 0; k < call->form.rank; k++)
        call->form.empty |= call->range.first[k] == call->range.end[k];
    if (call->last > function && lua_istable(L, call->last))
        mf_lua_warn_of_ignored_options(L, function, call->form.rank, call->last);
    return find_body(L, call);
}

static mf_data *check_output(lua_State *L, int index)
{
    return mf_lua_object(L, index, &mf_lua_data_class, "the result");
}

/* `result` is a stack index, or 0. A scan's outputs follow the context. */
static mf_status submit(lua_State *L, mf_body_call *call, int function, int result)
{
    int specialisation = bind_call(L, call, function);
    if (call->warns)
        mf_lua_give_specialisation_warnings(L, specialisation, mf_lua_self(L));

    /* Finding the body may have run Lua, so the handles are taken only now. */
    mf_access out = result ? check_result(L, result) : (mf_access){0};
    for (int k = 0; k < (int)call->form.scan; k++)
        call->args[call->arg_count++] =
            (mf_arg){.kind = MF_ARG_DATA, .as.data = check_output(L, 2 + k)};
    mf_access deps[MF_MAX_ARGUMENTS];
    mf_task_options options = {.deps = deps, .dep_count = find_deps(L, call, deps)};
    char position[MF_LUA_POSITION_SIZE];
    mf_scope *scope = mf_lua_task_scope(L, mf_lua_self(L), &options, position);
    return mf_for_each(scope, call->body, &call->range, call->args, call->arg_count,
                       result ? &out : NULL, &options);
}

static mf_status try_parallel_for(lua_State *L)
{
    mf_body_call call;
    mf_lua_self(L);
    call.form = (mf_body_form){.rank = mf_lua_check_range(L, 2, &call.range)};
    return submit(L, &call, 3, 0);
}

static mf_reduction check_reduction(lua_State *L, int index, mf_type type)
{
    const char *name = mf_lua_check_text(L, index, "the operation of a reduction");
    mf_reduction reduction = MF_SUM;
    while (reduction <= MF_ANY && strcmp(name, reduction_names[reduction]) != 0)
        reduction++;
    if (reduction > MF_ANY)
        mf_lua_fail(L, MF_INVALID_VALUE,
                    "\"%.40s\" is not one of the reductions:" MF_REDUCTIONS(LISTED), name);
    if (reduction >= MF_BAND && reduction <= MF_BXOR && mf_type_is_float(type))
        mf_lua_fail(L, MF_INVALID_VALUE, "%s needs a scalar of an integer type, not %s", name,
                    mf_type_name(type));
    return reduction;
}

static mf_status try_reduce(lua_State *L)
{
    mf_body_call call;
    mf_lua_self(L);
    mf_type type = mf_data_shape(check_result(L, 2).data)->type;
    call.form = (mf_body_form){.reduction = check_reduction(L, 3, type), .result_type = type};
    call.form.rank = mf_lua_check_range(L, 4, &call.range);
    return submit(L, &call, 5, 2);
}

static mf_status try_scan(lua_State *L)
{
    mf_body_call call;
    mf_lua_self(L);
    mf_type type = mf_data_shape(check_output(L, 2))->type;
    call.form = (mf_body_form){.reduction = MF_SUM, .scan = MF_SCANS, .result_type = type};
    if (lua_isstring(L, 3)) {
        call.form.reduction = check_reduction(L, 3, type);
    } else {
        call.form.scan = MF_SELECTS;
        call.form.count_type = mf_data_shape(check_output(L, 3))->type;
    }
    call.form.rank = mf_lua_check_range(L, 4, &call.range);
    return submit(L, &call, 5, 0);
}

static mf_status try_evaluate(lua_State *L)
{
    mf_body_call call;
    call.form = (mf_body_form){.condition = true};
    call.range = (mf_range){0};
    return submit(L, &call, 2, 0);
}

static bool is_counted(lua_State *L, int range)
{
    mf_access count;
    return lua_type(L, range) == LUA_TUSERDATA && mf_lua_to_access(L, range, &count) &&
           !lua_isnil(L, COUNTED);
}

static int call_counted(lua_State *L)
{
    mf_lua_self(L);
    lua_pushvalue(L, COUNTED);
    lua_insert(L, 1);
    lua_call(L, lua_gettop(L) - 1, 0);
    return 0;
}

static int parallel_for(lua_State *L)
{
    if (is_counted(L, 2)) {
        for (int absent = 0; absent < 2; absent++) {
            lua_pushnil(L);
            lua_insert(L, 2);
        }
        return call_counted(L);
    }
    mf_lua_try(L, try_parallel_for);
    return 0;
}

static int reduce(lua_State *L)
{
    if (is_counted(L, 4)) {
        check_reduction(L, 3, mf_data_shape(check_result(L, 2).data)->type);
        return call_counted(L);
    }
    mf_lua_try(L, try_reduce);
    return 0;
}

/* scan(ctx, out, op, n, fn, args...), or with a `count` in place of `op` to select what `fn`
 * returns. lua/moonflow/algorithms/scan.lua checks that the core can do it. */
static int scan(lua_State *L)
{
    mf_lua_try(L, try_scan);
    return 0;
}

/* evaluate(ctx, fn, out) */
static int evaluate(lua_State *L)
{
    mf_lua_try(L, try_evaluate);
    return 0;
}

/* overlap(ctx, data, range, fn, args...) tells what a kernel touches of the data, without running
 * it: nothing, only the element at its "own" index, or "other" elements. */
static int overlap(lua_State *L)
{
    mf_body_call call;
    call.form = (mf_body_form){.rank = mf_lua_check_range(L, 3, &call.range)};
    int specialisation = bind_call(L, &call, 4);
    const mf_data *data = mf_lua_object(L, 2, &mf_lua_data_class, "the data");
    bool touches = false;
    bool strays = false;
    for (size_t k = 0; k < call.arg_count; k++) {
        if (call.args[k].kind != MF_ARG_DATA || !mf_data_overlaps(call.args[k].as.data, data))
            continue;
        touches = true;
        strays |= call.form.rank != 1 || !mf_lua_takes_element(L, specialisation, k) ||
                  mf_data_byte_offset(call.args[k].as.data) != mf_data_byte_offset(data);
    }
    lua_pushstring(L, strays ? "other" : touches ? "own" : NULL);
    return 1;
}

/* bodies(specialisations, compile, remember, counted) gives parallel_for, reduce, evaluate,
 * overlap and scan. */
static int bodies(lua_State *L)
{
    static const lua_CFunction functions[] = {parallel_for, reduce, evaluate, overlap, scan};
    lua_settop(L, UPVALUE_COUNT - 1);
    mf_lua_new_code_cache(L);
    for (size_t k = 0; k < MF_COUNT_OF(functions); k++) {
        for (int upvalue = 1; upvalue <= UPVALUE_COUNT; upvalue++)
            lua_pushvalue(L, upvalue);
        lua_pushcclosure(L, functions[k], UPVALUE_COUNT);
    }
    return MF_COUNT_OF(functions);
}

/* ---- The compiler's host; see mf.compiler.Host ---- */

static int host_bytecode(lua_State *L)
{
    lua_settop(L, 1);
    mf_lua_new_code_cache(L);
    return mf_lua_push_code(L, 1, 2);
}

static int host_upvalue(lua_State *L)
{
    return lua_getupvalue(L, 1, luaL_checkint(L, 2)) != NULL;
}

static int host_environment(lua_State *L)
{
    lua_getfenv(L, 1);
    return 1;
}

static int host_metatable(lua_State *L)
{
    return lua_getmetatable(L, 1);
}

static int host_is_expression(lua_State *L)
{
    lua_pushboolean(L, mf_lua_is_expression(L, 1));
    return 1;
}

static int host_length(lua_State *L)
{
    lua_pushnumber(L, (double)lua_objlen(L, 1));
    return 1;
}

static int host_inspect(lua_State *L)
{
    mf_arg number;
    if (mf_lua_to_number(L, 1, &number) && number.kind != MF_ARG_NUMBER) {
        lua_pushstring(L, number.kind == MF_ARG_SIGNED ? "i64" : "u64");
        return 1;
    }
    mf_access access;
    if (!mf_lua_to_access(L, 1, &access) || !access.data)
        return 0;
    mf_shape shape = *mf_data_shape(access.data);
    lua_pushliteral(L, "data");
    lua_pushstring(L, shape.type == MF_TOKEN ? "token" : mf_type_name(shape.type));
    lua_createtable(L, (int)shape.rank, 0);
    for (uint32_t k = 0; k < shape.rank; k++) {
        lua_pushnumber(L, (double)shape.extents[k]);
        lua_rawseti(L, -2, (int)k + 1);
    }
    return 3;
}

static int host_interval(lua_State *L)
{
    mf_interval_op op = luaL_checkoption(L, 1, NULL, mf_interval_names);
    mf_interval a = mf_interval_between(luaL_checknumber(L, 2), luaL_checknumber(L, 3));
    mf_interval b = mf_interval_between(luaL_checknumber(L, 4), luaL_checknumber(L, 5));
    mf_interval result = mf_interval_apply(op, a, b);
    lua_pushnumber(L, result.low);
    lua_pushnumber(L, result.high);
    return 2;
}

void mf_lua_open_bodies(lua_State *L)
{
    static const luaL_Reg natives[] = {{"bodies", bodies}, {NULL, NULL}};
    static const luaL_Reg host[] = {{"bytecode", host_bytecode},
                                    {"upvalue", host_upvalue},
                                    {"environment", host_environment},
                                    {"metatable", host_metatable},
                                    {"is_expression", host_is_expression},
                                    {"length", host_length},
                                    {"inspect", host_inspect},
                                    {"interval", host_interval},
                                    {NULL, NULL}};
    mf_lua_define_specialisations(L);
    mf_lua_open_boxes(L);
    mf_lua_open_arithmetic(L);
    mf_lua_register(L, lua_gettop(L), natives);
    lua_newtable(L);
    mf_lua_register(L, lua_gettop(L), host);
    mf_lua_set_number(L, "max_slots", MF_MAX_SLOTS);
    mf_lua_set_number(L, "max_intervals", MF_MAX_INTERVALS);
    mf_lua_set_number(L, "max_parameters", MF_MAX_ARGUMENTS);
    lua_setfield(L, -2, "compiler_host");
}
