/* Kernels, and the table that gives equal generated source one kernel. The table holds no
 * references: a kernel leaves it when it is destroyed. */
#include "core/compile/kernel.h"

#include "base/hash.h"
#include "base/process.h"
#include "core/compile/signature.h"
#include "core/compile/tokens.h"
#include "core/device/device.h"

enum {
    BUCKETS = 4096
};

typedef struct generated {
    mf_kernel kernel;
    uint64_t hash;
    struct generated *next;
} generated;

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static generated *table[BUCKETS];

static void free_function(const mf_function *function)
{
    if (function)
        free(function->variables.items);
    free((void *)function);
}

static void destroy(void *self)
{
    mf_kernel *kernel = self;
    if (mf_forked)
        return;
    for (size_t i = 0; i < MF_MAX_DEVICES; i++)
        free_function(kernel->functions[i]);
    mf_release(kernel->variables);
    mf_release(kernel->unit);
    free(kernel->linkage.sites.items);
    free(kernel->parameters);
    free(kernel->name);
    free(kernel);
}

static mf_status initialise(mf_kernel *kernel, mf_unit *unit, size_t index, const char *name)
{
    mf_object_init(&kernel->object, destroy);
    kernel->unit = mf_retain(unit);
    kernel->index = index;
    kernel->name = mf_duplicate(name);
    return kernel->name ? MF_OK : MF_OUT_OF_MEMORY;
}

/* With `first`, the device gives the kernel its signature; later ones must agree with it. */
static mf_status find_function(mf_kernel *kernel, mf_device *device, bool first, mf_function *out)
{
    const mf_program *program = kernel->unit->program;
    mf_image *image;
    const uint64_t *codes = NULL;
    size_t count = 0;
    MF_TRY(mf_unit_image(kernel->unit, device, &image));
    if (program->compiled)
        return MF_CALL(device, function_named, image, kernel->name, kernel->parameters,
                       kernel->parameter_count, out);
    MF_TRY(MF_CALL(device, function, image, kernel->index, out, &codes, &count));
    if (first)
        return mf_signature_from_codes(kernel, codes, count);
    if (!program->generated && !mf_signature_matches(kernel, codes, count))
        return mf_fail(MF_COMPILE_ERROR,
                       "%s has other parameters on %s than where it was first compiled",
                       kernel->name, device->info.name);
    return MF_OK;
}

static mf_status load(mf_kernel *kernel, mf_device *device, bool first, const mf_function **out)
{
    mf_function found = {0};
    mf_function *function;
    MF_TRY(find_function(kernel, device, first, &found));
    MF_TRY(MF_NEW(function, 1));
    *function = found;
    mf_status status = mf_symbols_reach(found.symbols, found.symbol, &function->variables);
    *out = NULL;
    if (status == MF_OK &&
        atomic_compare_exchange_strong(&kernel->functions[device->index], out, function))
        *out = function;
    else
        free_function(function);
    return status;
}

mf_status mf_kernel_load(mf_kernel *kernel, mf_device *device, const mf_function **out)
{
    MF_TRY(mf_check_process());
    return load(kernel, device, false, out);
}

mf_status mf_kernel_of_unit(mf_unit *unit, size_t index, const char *name, const char *signature,
                            mf_device *device, mf_kernel **out)
{
    mf_kernel *kernel;
    const mf_function *function;
    MF_TRY(MF_NEW(kernel, 1));
    mf_status status = initialise(kernel, unit, index, name);
    if (status == MF_OK && signature)
        status = mf_signature_from_text(kernel, signature);
    if (status == MF_OK)
        status = load(kernel, device, true, &function);
    if (status == MF_OK)
        *out = kernel;
    else
        destroy(kernel);
    return status;
}

mf_status mf_kernel_of_saved(mf_unit *unit, const char *name, const mf_parameter *parameters,
                             size_t count, mf_kernel **out)
{
    mf_kernel *kernel;
    MF_TRY(MF_NEW(kernel, 1));
    mf_status status = initialise(kernel, unit, 0, name);
    if (status == MF_OK)
        status = MF_NEW(kernel->parameters, count);
    for (size_t i = 0; status == MF_OK && i < count; i++) {
        kernel->parameters[kernel->parameter_count++] = parameters[i];
        kernel->argument_bytes = parameters[i].offset + parameters[i].size;
    }
    if (status == MF_OK)
        *out = kernel;
    else
        destroy(kernel);
    return status;
}

static void destroy_generated(void *self)
{
    generated *entry = self;
    if (mf_forked)
        return;
    pthread_mutex_lock(&table_lock);
    generated **link = &table[entry->hash % BUCKETS];
    while (*link != entry)
        link = &(*link)->next;
    *link = entry->next;
    pthread_mutex_unlock(&table_lock);
    destroy(self);
}

static mf_status create_unit(const char *source, mf_unit **out)
{
    mf_program *program;
    MF_TRY(mf_program_create(source, strlen(source), NULL, NULL, &program));
    program->generated = true;
    mf_status status = mf_unit_create(program, (const char *const[]){MF_GENERATED_NAME, NULL}, out);
    mf_release(program);
    return status;
}

static mf_status create_generated(const char *source, const char *name, generated **out)
{
    mf_unit *unit;
    MF_TRY(create_unit(source, &unit));
    mf_status status = MF_NEW(*out, 1);
    if (status == MF_OK) {
        status = initialise(&(*out)->kernel, unit, 0, name);
        if (status != MF_OK)
            destroy(*out);
    }
    mf_release(unit);
    return status;
}

/* With the table's lock held. */
static mf_status find_or_add(const char *source, uint64_t hash, const char *name,
                             uint32_t argument_bytes, mf_kernel **out)
{
    generated **bucket = &table[hash % BUCKETS];
    generated *entry = *bucket;
    while (entry &&
           !(entry->hash == hash && strcmp(entry->kernel.unit->program->text.items, source) == 0 &&
             mf_try_retain(entry)))
        entry = entry->next;
    if (!entry) {
        MF_TRY(create_generated(source, name, &entry));
        entry->kernel.object.destroy = destroy_generated;
        entry->kernel.argument_bytes = argument_bytes;
        entry->hash = hash;
        entry->next = *bucket;
        *bucket = entry;
    }
    *out = &entry->kernel;
    return MF_OK;
}

mf_status mf_kernel_generate(const char *source, const char *name, uint32_t argument_bytes,
                             mf_kernel **out)
{
    MF_TRY(mf_check_process());
    uint64_t hash = mf_hash_bytes(0, source, strlen(source));
    pthread_mutex_lock(&table_lock);
    mf_status status = find_or_add(source, hash, name, argument_bytes, out);
    pthread_mutex_unlock(&table_lock);
    return status;
}

static bool has_number(const char *text, uint64_t number)
{
    for (mf_token token; (token = mf_next_token(&text)).length;) {
        if (mf_is_word_character(*token.text) && strtoull(token.text, NULL, 0) == number)
            return true;
    }
    return false;
}

bool mf_kernel_mentions(mf_kernel *kernel, uint64_t number)
{
    const mf_program *program = kernel->unit->program;
    bool found = kernel->known_number == number || has_number(kernel->name, number) ||
                 has_number(program->text.items, number);
    for (size_t i = 0; !found && i < program->defines.count; i++)
        found = has_number(program->defines.items[i], number);
    if (found)
        kernel->known_number = number;
    return found;
}

const char *mf_kernel_name(const mf_kernel *kernel)
{
    return kernel ? kernel->name : NULL;
}

mf_kernel *mf_kernel_retain(mf_kernel *kernel)
{
    return mf_retain(kernel);
}

void mf_kernel_release(mf_kernel *kernel)
{
    mf_release(kernel);
}
