/* Modules. mf_kernel_create makes a hidden module for its one kernel. A module's plain kernels lie
 * in one unit; each instance of a template, which cannot be known beforehand, has one of its own.
 *
 * Making a module again gives the same one, unless its source may have variables: those belong to
 * the module, and two that were made apart must not share them. */
#include "core/compile/module.h"

#include <stdio.h>
#include <strings.h>

#include "base/process.h"
#include "core/compile/discover.h"
#include "core/compile/kernel.h"
#include "core/compile/plain_text.h"
#include "core/compile/recent.h"
#include "core/compile/tokens.h"
#include "core/device/device.h"

enum {
    MESSAGE_BYTES = 8192
};

struct mf_module {
    mf_object object;
    mf_program *program; /* retained */
    mf_source_scan scan;
    mf_device *device;             /* the one to compile for first */
    _Atomic(mf_unit *) unit;       /* retained: the plain kernels; NULL until they are needed */
    mf_variable_table *variables;  /* retained */
    pthread_mutex_t lock;          /* guards the list below */
    MF_ARRAY(mf_kernel *) kernels; /* retained: those made from source so far */
};

typedef struct request {
    mf_module *module;
    const char *name; /* NULL: the only kernel */
    const char *signature;
    mf_kernel **out; /* NULL: only compile */
} request;

/* Fails unless the name can be pasted into source as one expression. */
static mf_status check_kernel_name(const char *name)
{
    bool valid = mf_is_word_character(name[0]) || name[0] == ':';
    int depth = 0;
    for (const char *at = name; valid && *at; at++) {
        depth += (*at == '<') - (*at == '>');
        valid = depth >= 0 &&
                (mf_is_word_character(*at) || strchr(depth ? ":<>, *&()[]+-." : ":>", *at));
    }
    if (!valid || depth)
        return mf_fail(MF_INVALID_VALUE, "\"%s\" is not the name of a kernel", name);
    return MF_OK;
}

static void destroy_table(void *self)
{
    mf_variable_table *table = self;
    if (mf_forked)
        return;
    for (size_t i = 0; i < table->entries.count; i++) {
        mf_release(table->entries.items[i].data);
        mf_release(table->entries.items[i].unit);
    }
    free(table->entries.items);
    pthread_mutex_destroy(&table->lock);
    free(table);
}

static void destroy(void *self)
{
    mf_module *module = self;
    if (mf_forked)
        return;
    for (size_t i = 0; i < module->kernels.count; i++)
        mf_release(module->kernels.items[i]);
    free((void *)module->kernels.items);
    mf_release(module->variables);
    mf_release(module->unit);
    mf_release(module->program);
    mf_strings_free(&module->scan.kernels);
    pthread_mutex_destroy(&module->lock);
    free(module);
}

static mf_status get_unit(mf_module *module, mf_device *device, mf_unit **out)
{
    *out = atomic_load(&module->unit);
    if (*out)
        return MF_OK;
    mf_unit *unit;
    if (module->program->compiled)
        MF_TRY(mf_unit_load(module->program, (const char *const[]){NULL}, device, &unit));
    else
        MF_TRY(mf_discover(module->program, &module->scan, device, &unit));
    if (atomic_compare_exchange_strong(&module->unit, out, unit))
        *out = unit;
    else
        mf_release(unit);
    return MF_OK;
}

static mf_kernel *recall(mf_module *module, const char *name)
{
    mf_kernel *found = NULL;
    pthread_mutex_lock(&module->lock);
    for (size_t i = 0; !found && i < module->kernels.count; i++) {
        if (strcmp(module->kernels.items[i]->name, name) == 0)
            found = mf_retain(module->kernels.items[i]);
    }
    pthread_mutex_unlock(&module->lock);
    return found;
}

static mf_status make_kernel(mf_module *module, mf_unit *unit, size_t index, mf_device *device,
                             mf_kernel **out)
{
    mf_kernel *kernel;
    MF_TRY(mf_kernel_of_unit(unit, index, unit->kernels.items[index], NULL, device, &kernel));
    kernel->variables = mf_retain(module->variables);
    pthread_mutex_lock(&module->lock);
    mf_status status = MF_PUSH(module->kernels, kernel);
    pthread_mutex_unlock(&module->lock);
    if (status == MF_OK)
        *out = mf_retain(kernel);
    else
        mf_release(kernel);
    return status;
}

static mf_status refuse_name(const mf_strings *names, const char *name)
{
    mf_text list = {0};
    for (size_t i = 0; i < names->count; i++)
        mf_text_format(&list, "%s%s", i ? ", " : "", names->items[i]);
    const char *hint = "overloads cannot be told apart, and a template is named with its "
                       "arguments, such as \"scale<float>\"";
    if (name)
        mf_set_error("the source has no kernel named %s; it has %s (%s)", name,
                     names->count ? mf_text_string(&list) : "none", hint);
    else if (names->count)
        mf_set_error("the source has several kernels, so name one: %s", mf_text_string(&list));
    else
        mf_set_error("the source has no __global__ function to take (%s)", hint);
    mf_text_free(&list);
    return MF_INVALID_VALUE;
}

static mf_status choose(const mf_strings *names, const char *name, size_t *index)
{
    for (*index = 0; *index < names->count; ++*index) {
        if (name ? strcmp(names->items[*index], name) == 0 : names->count == 1)
            return MF_OK;
    }
    return refuse_name(names, name);
}

static mf_status get_instance(const request *request, mf_device *device)
{
    mf_module *module = request->module;
    mf_unit *unit;
    *request->out = recall(module, request->name);
    if (*request->out)
        return MF_OK;
    MF_TRY(
        mf_unit_load(module->program, (const char *const[]){request->name, NULL}, device, &unit));
    mf_status status = make_kernel(module, unit, 0, device, request->out);
    mf_release(unit);
    return status;
}

static mf_status serve_on(const request *request, mf_device *device)
{
    mf_module *module = request->module;
    mf_unit *unit;
    size_t index;
    if (!request->signature && request->name && strchr(request->name, '<'))
        return get_instance(request, device);
    MF_TRY(get_unit(module, device, &unit));
    if (!request->out)
        return MF_OK;
    if (request->signature) {
        MF_TRY(mf_kernel_of_unit(unit, 0, request->name, request->signature, device, request->out));
        (*request->out)->variables = mf_retain(module->variables);
        return MF_OK;
    }
    if (module->program->text.count == 0)
        return mf_fail(MF_INVALID_VALUE, "%s is empty",
                       module->program->path.count ? module->program->path.items : "the source");
    MF_TRY(choose(&unit->kernels, request->name, &index));
    *request->out = recall(module, unit->kernels.items[index]);
    return *request->out ? MF_OK : make_kernel(module, unit, index, device, request->out);
}

/* Compiles for the module's device. If that fails it tries the other back end, since the code may
 * be meant for a context there. */
static mf_status serve(const request *request)
{
    mf_device *first = request->module->device;
    mf_status status = serve_on(request, first);
    if (status != MF_COMPILE_ERROR && status != MF_UNSUPPORTED)
        return status;
    char message[MESSAGE_BYTES];
    mf_device *other;
    snprintf(message, sizeof message, "%s", mf_last_error());
    if (mf_device_open(first->backend->host_addressable ? "cuda" : "cpu", &other) == MF_OK) {
        mf_status second = serve_on(request, other);
        bool only_here = request->module->program->compiled && other->backend->load_foreign;
        if (second == MF_OK || only_here)
            return second;
    }
    return mf_fail(status, "%s", message);
}

static mf_status create(mf_program *program, const mf_source_scan *scan, mf_device *device,
                        mf_module **out)
{
    mf_variable_table *table;
    MF_TRY(MF_NEW(table, 1));
    if (MF_NEW(*out, 1) != MF_OK) {
        free(table);
        return MF_OUT_OF_MEMORY;
    }
    mf_object_init(&table->object, destroy_table);
    pthread_mutex_init(&table->lock, NULL);
    (*out)->variables = table;
    mf_object_init(&(*out)->object, destroy);
    pthread_mutex_init(&(*out)->lock, NULL);
    (*out)->program = mf_retain(program);
    (*out)->scan = *scan;
    (*out)->device = device;
    return MF_OK;
}

/* Nobody can set the __constant__ variables of a `hidden` module, that of a lone kernel. */
static mf_status find_or_create(mf_program *program, mf_device *device, bool hidden,
                                mf_module **out)
{
    mf_source_scan scan = {0};
    if (program->compiled)
        return create(program, &scan, device, out);
    mf_source source = mf_program_source(program, &(mf_strings){0});
    mf_text key = {0};
    mf_scan_source(&source, &scan);
    mf_text_put(&key, device->info.name);
    mf_source_key(&source, &key);
    bool shared = scan.stateless && (hidden || !scan.has_constants) && !key.failed;
    *out = shared ? mf_recent_find(&key) : NULL;
    bool found = *out != NULL;
    mf_status status = found ? MF_OK : create(program, &scan, device, out);
    if (found || status != MF_OK)
        mf_strings_free(&scan.kernels);
    else if (shared)
        mf_recent_keep(&key, *out);
    mf_text_free(&key);
    return status;
}

static bool has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

static bool is_compiled_file(const char *path)
{
    return has_extension(path, ".ptx") || has_extension(path, ".cubin") ||
           has_extension(path, ".fatbin");
}

/* Compiles nothing. */
static mf_status open_module(const char *text, size_t size, const char *path,
                             const mf_compile_options *options, bool hidden, mf_module **out)
{
    mf_device *device;
    mf_program *program;
    MF_TRY(mf_check_process());
    MF_TRY(mf_device_open(options ? options->device : NULL, &device));
    mf_units_collect_if_many();
    MF_TRY(mf_program_create(text, size, path, options, &program));
    program->compiled = path && is_compiled_file(path);
    mf_status status =
        program->compiled ? MF_OK : mf_make_plain_text(&program->text, path ? path : "the source");
    if (status == MF_OK)
        status = find_or_create(program, device, hidden, out);
    mf_release(program);
    return status;
}

static mf_status compile_module(const char *text, size_t size, const char *path,
                                const mf_compile_options *options, mf_module **out)
{
    mf_module *module;
    MF_TRY(open_module(text, size, path, options, false, &module));
    mf_status status = serve(&(request){.module = module});
    if (status == MF_OK)
        *out = module;
    else
        mf_release(module);
    return status;
}

mf_status mf_module_create(const char *source, const mf_compile_options *options, mf_module **out)
{
    if (!source || !out)
        return mf_fail(MF_INVALID_VALUE, "a module needs source, and a place for the result");
    return compile_module(source, strlen(source), NULL, options, out);
}

mf_status mf_module_load(const char *path, const mf_compile_options *options, mf_module **out)
{
    if (!path || !out)
        return mf_fail(MF_INVALID_VALUE, "a module needs a path, and a place for the result");
    if (!is_compiled_file(path) && !has_extension(path, ".cu") && !has_extension(path, ".cuh"))
        return mf_fail(MF_INVALID_VALUE, "%s is not a .cu, .cuh, .ptx, .cubin or .fatbin file",
                       path);
    mf_text contents = {0};
    mf_status status = mf_text_read_file(&contents, path);
    if (status == MF_OK)
        status = compile_module(contents.items, contents.count, path, options, out);
    mf_text_free(&contents);
    return status;
}

mf_status mf_module_kernel(mf_module *module, const char *name, const char *signature,
                           mf_kernel **out)
{
    MF_TRY(mf_check_process());
    if (!module || !out)
        return mf_fail(MF_INVALID_VALUE, "a kernel needs a module, and a place for the result");
    if (module->program->compiled && (!name || !signature))
        return mf_fail(MF_INVALID_VALUE, "a kernel of a compiled file needs its name and its "
                                         "signature, such as \"int n, const double *x\"");
    if (!module->program->compiled && signature)
        return mf_fail(MF_INVALID_VALUE, "a kernel in source takes no signature: it has its own");
    if (name && !signature)
        MF_TRY(check_kernel_name(name));
    mf_kernel *kernel = NULL;
    MF_TRY(serve(&(request){module, name, signature, &kernel}));
    *out = kernel;
    return MF_OK;
}

mf_status mf_kernel_create(const char *source, const char *name, const mf_compile_options *options,
                           mf_kernel **out)
{
    if (!source)
        return mf_fail(MF_INVALID_VALUE, "a kernel needs source");
    mf_module *module;
    MF_TRY(open_module(source, strlen(source), NULL, options, true, &module));
    mf_status status = mf_module_kernel(module, name, NULL, out);
    mf_release(module);
    return status;
}

void mf_module_parts(const mf_module *module, mf_unit **unit, mf_variable_table **table)
{
    *unit = module->unit;
    *table = module->variables;
}

mf_module *mf_module_retain(mf_module *module)
{
    return mf_retain(module);
}

void mf_module_release(mf_module *module)
{
    mf_release(module);
}
