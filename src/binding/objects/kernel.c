/* CUDA C kernels and modules. moonflow.sources has turned the options into lists of strings. */
#include "binding/objects/kernel.h"

#include "binding/lifetime/context_handle.h"
#include "binding/lifetime/data_handle.h"
#include "binding/objects/creation.h"
#include "binding/support/value.h"

#define MOST_STRINGS 1024

MF_LUA_RELEASER(release_kernel, mf_kernel_release)
MF_LUA_RELEASER(release_module, mf_module_release)

const mf_lua_class mf_lua_kernel_class = {"moonflow.kernel", "a kernel", sizeof(mf_lua_handle),
                                          release_kernel, NULL};
static const mf_lua_class module_class = {"moonflow.module", "a module", sizeof(mf_lua_handle),
                                          release_module, NULL};

static const char *optional_text(lua_State *L, int index, const char *what)
{
    return !index || lua_isnil(L, index) ? NULL : mf_lua_check_text(L, index, what);
}

/* The strings are borrowed from the list. */
static const char *const *check_strings(lua_State *L, int index, const char *what,
                                        const char *strings[MOST_STRINGS + 1])
{
    size_t count = index ? mf_lua_check_list(L, index, MOST_STRINGS, what) : 0;
    for (size_t k = 0; k < count; k++) {
        lua_rawgeti(L, index, (int)k + 1);
        strings[k] = mf_lua_check_text(L, -1, "an entry of defines, include_dirs or flags");
        lua_pop(L, 1);
    }
    strings[count] = NULL;
    return strings;
}

typedef struct compile_options {
    mf_compile_options core;
    const char *strings[3][MOST_STRINGS + 1];
} compile_options;

static const mf_compile_options *check_options(lua_State *L, int index, compile_options *options)
{
    static const char *const names[] = {"defines", "include_dirs", "flags", "device", NULL};
    int at[4];
    mf_lua_check_options(L, index, names, at);
    options->core = (mf_compile_options){
        .defines = check_strings(L, at[0], names[0], options->strings[0]),
        .include_dirs = check_strings(L, at[1], names[1], options->strings[1]),
        .flags = check_strings(L, at[2], names[2], options->strings[2]),
        .device = optional_text(L, at[3], names[3]),
    };
    return &options->core;
}

/* The handle lies just above the arguments, and is the result. */
static mf_lua_handle *new_result(lua_State *L, const mf_lua_class *class, int arity)
{
    mf_lua_check_allowed(L, mf_lua_state_of(L), "CUDA C");
    mf_lua_check_arity(L, arity);
    return mf_lua_new(L, class);
}

/* kernel(source, name, options) */
static int new_kernel(lua_State *L)
{
    mf_lua_handle *handle = new_result(L, &mf_lua_kernel_class, 3);
    const char *source = mf_lua_check_text(L, 1, "the source");
    const char *name = optional_text(L, 2, "the kernel's name");
    compile_options options;
    mf_kernel *kernel;
    mf_lua_check(L, mf_kernel_create(source, name, check_options(L, 3, &options), &kernel));
    handle->object = kernel;
    lua_settop(L, 4);
    return 1;
}

static int make_module(lua_State *L, const char *what,
                       mf_status (*make)(const char *, const mf_compile_options *, mf_module **))
{
    mf_lua_handle *handle = new_result(L, &module_class, 2);
    const char *text = mf_lua_check_text(L, 1, what);
    compile_options options;
    mf_module *module;
    mf_lua_check(L, make(text, check_options(L, 2, &options), &module));
    handle->object = module;
    lua_settop(L, 3);
    return 1;
}

/* module(source, options) */
static int new_module(lua_State *L)
{
    return make_module(L, "the source", mf_module_create);
}

/* load_module(path, options) */
static int load_module(lua_State *L)
{
    return make_module(L, "the path", mf_module_load);
}

/* m:kernel(name[, signature]) */
static int module_kernel(lua_State *L)
{
    mf_lua_handle *handle = new_result(L, &mf_lua_kernel_class, 3);
    mf_module *module = mf_lua_object(L, 1, &module_class, "self");
    const char *name = mf_lua_check_text(L, 2, "the kernel's name");
    mf_kernel *kernel;
    mf_lua_check(L, mf_module_kernel(module, name, optional_text(L, 3, "the signature"), &kernel));
    handle->object = kernel;
    return 1;
}

/* m:variable(ctx, name, type, dims...) */
static int module_variable(lua_State *L)
{
    mf_lua_check_allowed(L, mf_lua_state_of(L), "CUDA C");
    if (lua_gettop(L) < 4)
        lua_settop(L, 4);
    mf_lua_object(L, 1, &module_class, "self");
    mf_lua_expect(L, 2, &mf_lua_context_class, "the context");
    const char *name = mf_lua_check_text(L, 3, "the variable's name");

    /* To (ctx, type, dims..., m, name), which starts as the other calls that make data do. */
    int last = lua_gettop(L) - 2;
    lua_pushvalue(L, 1);
    lua_pushvalue(L, 3);
    lua_remove(L, 3);
    lua_remove(L, 1);
    mf_shape shape = mf_lua_check_shape(L, last);
    mf_lua_data *data = mf_lua_derive(L, &mf_lua_data_class, &mf_lua_context_class);
    mf_module *module = mf_lua_object(L, last + 1, &module_class, "self");
    mf_context *context = mf_lua_enter(L, data->handle.context);
    mf_data *core;
    mf_lua_check(L, mf_module_variable(module, context, name, &shape, &core));
    data->handle.object = core;
    return 1;
}

static int index_kernel(lua_State *L)
{
    const mf_kernel *kernel = mf_lua_object(L, 1, &mf_lua_kernel_class, "self");
    if (!mf_lua_key_is(L, "name"))
        return 0;
    mf_lua_push_borrowed(L, mf_kernel_name(kernel));
    return 1;
}

void mf_lua_open_kernels(lua_State *L, const mf_lua_tables *tables)
{
    static const luaL_Reg kernel_methods[] = {{"__index", index_kernel}, {NULL, NULL}};
    static const luaL_Reg module_methods[] = {
        {"kernel", module_kernel}, {"variable", module_variable}, {NULL, NULL}};
    static const luaL_Reg natives[] = {
        {"compile_kernel", new_kernel},
        {"compile_module", new_module},
        {"load_module", load_module},
        {NULL, NULL},
    };
    mf_lua_define(L, &mf_lua_kernel_class, kernel_methods);
    mf_lua_define(L, &module_class, module_methods);
    mf_lua_register(L, tables->native, natives);
}
