/* Takes source to a loaded image, through the disk cache, and unloads images that nobody needs. */
#include "core/compile/unit.h"

#include <inttypes.h>

#include "base/embedded.h"
#include "base/hash.h"
#include "base/interrupt.h"
#include "base/process.h"
#include "core/compile/disk_cache.h"
#include "core/compile/includes.h"
#include "core/compile/source_scan.h"
#include "core/device/device.h"

enum {
    MANY_DEAD_UNITS = 256
};

typedef mf_status (*compile_step)(mf_device *device, const mf_source *source, mf_text *out);

/* The making of a unit's code for one device, ahead of its loading. */
typedef struct compilation {
    mf_work work;
    mf_device *device;
    mf_text binary;    /* owned */
    atomic_bool taken; /* by the thread that loads the binary, and frees it */
} compilation;

static atomic_bool compiler_has_worked[MF_MAX_DEVICES];
static _Atomic(mf_unit *) dead_units;
static atomic_size_t dead_count;
static uint64_t shipped_hash;

/* The device code that the runtime ships is part of every compilation. */
static void hash_shipped_code(void)
{
    for (const mf_embedded *file = mf_embedded_files; file->path; file++) {
        if (strncmp(file->path, "kernels/", strlen("kernels/")) == 0)
            shipped_hash = mf_hash_bytes(shipped_hash, file->text, file->size);
    }
}

/* Returns whether the key holds all that decides the result. */
static bool make_key(mf_device *device, const mf_source *source, const char *product, mf_text *key)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, hash_shipped_code);
    mf_text_format(key, "%s by moonflow %s %" PRIx64 " for %s\n", product, MF_VERSION, shipped_hash,
                   device->backend->name);
    if (MF_CALL(device, identify, key) != MF_OK)
        return false;
    mf_text_append(key, "", 1);
    mf_source_key(source, key);
    return (source->generated || mf_collect_includes(source, key)) && !key->failed;
}

static mf_status run_cached(mf_device *device, const mf_source *source, const char *product,
                            compile_step step, mf_text *out)
{
    mf_text key = {0};
    mf_text key_after = {0};
    mf_status status = MF_OK;
    bool cacheable = make_key(device, source, product, &key);
    if (!cacheable || !mf_disk_cache_read(&key, out)) {
        status = step(device, source, out);
        if (status == MF_COMPILE_ERROR)
            mf_blame_host_code(source);
        if (status == MF_OK)
            status = mf_text_status(out);
        if (status == MF_OK)
            compiler_has_worked[device->index] = true;
        /* An included file may have been saved while the compiler ran. */
        if (status == MF_OK && cacheable && make_key(device, source, product, &key_after) &&
            key.count == key_after.count && memcmp(key.items, key_after.items, key.count) == 0)
            mf_disk_cache_write(&key, out);
    }
    mf_text_free(&key);
    mf_text_free(&key_after);
    return status;
}

mf_status mf_list_symbols(const mf_program *program, mf_device *device, mf_text *out)
{
    mf_source source = mf_program_source(program, &(mf_strings){0});
    return run_cached(device, &source, "symbols", device->backend->list_kernels, out);
}

static mf_status load_file(const mf_program *program, mf_device *device, mf_image **out)
{
    if (!device->backend->load_foreign)
        return mf_fail(MF_UNSUPPORTED, "%s is compiled for a GPU, and cannot run on %s",
                       program->path.items, device->info.name);
    mf_status status = MF_CALL(device, load_foreign, program->text.items, program->text.count, out);
    return status == MF_OK ? MF_OK
                           : mf_fail(status, "%s: %s", program->path.items, mf_last_error());
}

/* The first form that loads. The last serves the most devices, so its failure is reported. */
static mf_status load_saved(const mf_program *program, mf_device *device, mf_image **out)
{
    if (device->backend != program->saved_backend)
        return mf_fail(MF_UNSUPPORTED, "code that was saved for %s cannot run on %s",
                       program->saved_backend->name, device->info.name);
    mf_status status = mf_fail(MF_UNSUPPORTED, "the saved code is for no device");
    for (size_t i = 0; i < program->saved.count && status != MF_OK; i++)
        status = MF_CALL(device, load_saved, &program->saved.items[i], out);
    return status;
}

bool mf_compiler_has_worked(const mf_device *device)
{
    return compiler_has_worked[device->index];
}

static mf_source source_of(const mf_unit *unit)
{
    mf_source source = mf_program_source(unit->program, &unit->kernels);
    source.form = unit->form;
    return source;
}

static mf_status compile(const mf_unit *unit, mf_device *device, mf_text *binary)
{
    mf_source source = source_of(unit);
    return run_cached(device, &source, "code", device->backend->compile, binary);
}

static mf_status compile_in_background(mf_work *work)
{
    compilation *self = (compilation *)work;
    mf_status status = compile((const mf_unit *)work->owner, self->device, &self->binary);
    if (status != MF_OK)
        mf_text_free(&self->binary);
    return status;
}

static void free_compilation(mf_work *work)
{
    compilation *self = (compilation *)work;
    if (self && !self->taken)
        mf_text_free(&self->binary);
    free(self);
}

static bool read_cached(const mf_unit *unit, mf_device *device, mf_text *binary)
{
    mf_source source = source_of(unit);
    mf_text key = {0};
    bool found = make_key(device, &source, "code", &key) && mf_disk_cache_read(&key, binary);
    mf_text_free(&key);
    return found;
}

static mf_status check_compiler(mf_device *device)
{
    mf_text identity = {0};
    mf_status status = MF_CALL(device, identify, &identity);
    mf_text_free(&identity);
    return status;
}

mf_status mf_unit_request(mf_unit *unit, mf_device *device, bool urgent)
{
    _Atomic(mf_work *) *slot = &unit->compilations[device->index];
    if (*slot || unit->images[device->index] || unit->program->compiled)
        return MF_OK;
    compilation *self;
    MF_TRY(MF_NEW(self, 1));
    self->work.run = compile_in_background;
    self->work.owner = &unit->object;
    self->device = device;
    bool kept;
    mf_status status = MF_OK;
    if (read_cached(unit, device, &self->binary)) {
        self->work.state = MF_WORK_DONE;
        kept = atomic_compare_exchange_strong(slot, &(mf_work *){NULL}, &self->work);
    } else {
        status = check_compiler(device);
        kept = status == MF_OK && mf_work_start(&self->work, urgent, slot);
    }
    if (!kept)
        free_compilation(&self->work);
    return status;
}

static bool take_requested(const mf_unit *unit, const mf_device *device, mf_text *binary)
{
    compilation *self = (compilation *)unit->compilations[device->index];
    if (!self)
        return false;
    mf_work_finish(&self->work);
    if (self->work.state != MF_WORK_DONE || atomic_exchange(&self->taken, true))
        return false;
    *binary = self->binary;
    return true;
}

mf_status mf_unit_binary(mf_unit *unit, mf_device *device, mf_text *out)
{
    return take_requested(unit, device, out) ? MF_OK : compile(unit, device, out);
}

/* An interrupted wait leaves its work to go on, so it must not stop a compile that it has begun. */
static mf_status load_source(mf_unit *unit, mf_device *device, mf_image **out)
{
    mf_text binary = {0};
    mf_interrupt_test test = mf_interrupt_watch(NULL);
    mf_status status = mf_unit_binary(unit, device, &binary);
    mf_interrupt_watch(test);
    if (status == MF_OK)
        status = MF_CALL(device, load, binary.items, binary.count, out);
    mf_text_free(&binary);
    return status;
}

mf_status mf_unit_image(mf_unit *unit, mf_device *device, mf_image **out)
{
    *out = atomic_load(&unit->images[device->index]);
    if (*out)
        return MF_OK;
    mf_image *image = NULL;
    MF_TRY(unit->program->saved_backend ? load_saved(unit->program, device, &image)
           : unit->program->compiled    ? load_file(unit->program, device, &image)
                                        : load_source(unit, device, &image));
    if (atomic_compare_exchange_strong(&unit->images[device->index], out, image)) {
        unit->devices[device->index] = device;
        *out = image;
    } else {
        MF_CALL(device, unload, image);
    }
    return MF_OK;
}

static void free_unit(mf_unit *unit)
{
    for (size_t i = 0; i < MF_MAX_DEVICES; i++) {
        if (unit->devices[i])
            MF_CALL(unit->devices[i], unload, unit->images[i]);
        free_compilation(unit->compilations[i]);
    }
    mf_release(unit->program);
    mf_strings_free(&unit->kernels);
    free(unit);
}

static void destroy(void *self)
{
    mf_unit *unit = self;
    bool loaded = false;
    for (size_t i = 0; i < MF_MAX_DEVICES; i++)
        loaded = loaded || unit->devices[i];
    if (!loaded) {
        free_unit(unit);
        return;
    }
    dead_count++;
    unit->next_dead = atomic_load(&dead_units);
    while (!atomic_compare_exchange_weak(&dead_units, &unit->next_dead, unit))
        continue;
}

void mf_kernels_collect(void)
{
    if (mf_forked || !atomic_load_explicit(&dead_units, memory_order_relaxed))
        return;
    for (mf_unit *unit = atomic_exchange(&dead_units, NULL), *next; unit; unit = next) {
        next = unit->next_dead;
        free_unit(unit);
        dead_count--;
    }
}

void mf_units_collect_if_many(void)
{
    if (dead_count >= MANY_DEAD_UNITS)
        mf_kernels_collect();
}

mf_status mf_unit_create(mf_program *program, const char *const *kernels, mf_unit **out)
{
    mf_unit *unit;
    MF_TRY(MF_NEW(unit, 1));
    mf_object_init(&unit->object, destroy);
    unit->program = mf_retain(program);
    for (; *kernels; kernels++) {
        if (mf_strings_add(&unit->kernels, *kernels) != MF_OK) {
            free_unit(unit);
            return MF_OUT_OF_MEMORY;
        }
    }
    *out = unit;
    return MF_OK;
}
