#include "core/saved/save_kernels.h"

#include "base/interrupt.h"
#include "core/device/device.h"
#include "core/saved/encoding.h"
#include "core/saved/format.h"

/* The forms compile side by side. The first is the device's own, which the disk cache may have. */
static mf_status add_module(mf_saved_kernels *self, mf_unit *unit, size_t *index)
{
    for (*index = 0; *index < self->modules.count; ++*index)
        if (self->modules.items[*index].unit == unit)
            return MF_OK;
    MF_TRY(MF_PUSH(self->modules, (mf_saved_module){.unit = unit}));
    mf_unit **forms = self->modules.items[*index].forms;
    unsigned count = (unsigned)mf_min(self->device->backend->portable_forms + 1, MF_MAX_FORMS);
    for (unsigned form = 0; !unit->program->compiled && form < count; form++) {
        MF_TRY(mf_unit_create(unit->program, mf_strings_list(&unit->kernels), &forms[form]));
        forms[form]->form = form;
        MF_TRY(mf_unit_request(forms[form], self->device, true));
    }
    return MF_OK;
}

mf_status mf_saved_kernels_add(mf_saved_kernels *self, mf_kernel *kernel, size_t *index)
{
    for (*index = 0; *index < self->kernels.count; ++*index)
        if (self->kernels.items[*index].kernel == kernel)
            return MF_OK;
    size_t module;
    MF_TRY(add_module(self, kernel->unit, &module));
    return MF_PUSH(self->kernels, (mf_saved_kernel){.kernel = kernel, .module = module});
}

/* Flags that name an architecture make all forms alike, so a target is kept only once. */
static mf_status add_code(mf_device *device, mf_codes *codes, const mf_text *binary, bool foreign)
{
    mf_code *code;
    MF_TRY(mf_codes_add(codes, &code));
    MF_TRY(MF_CALL(device, extract, binary, foreign, code));
    if (codes->count > 1 && strcmp(code[-1].target.items, code->target.items) == 0) {
        mf_text_free(&code->target);
        mf_text_free(&code->bytes);
        codes->count--;
    }
    return MF_OK;
}

/* Source that needs a newer GPU does not compile in the last form, which is then left out. */
static mf_status collect(mf_device *device, mf_saved_module *module)
{
    const mf_program *program = module->unit->program;
    if (program->compiled && !program->saved_backend)
        return add_code(device, &module->codes, &program->text, true);
    mf_status status = MF_OK;
    for (unsigned form = 0; status == MF_OK && form < MF_MAX_FORMS && module->forms[form]; form++) {
        mf_text binary = {0};
        status = mf_unit_binary(module->forms[form], device, &binary);
        if (status == MF_OK)
            status = add_code(device, &module->codes, &binary, false);
        else if (status == MF_COMPILE_ERROR && form > 0 &&
                 form == device->backend->portable_forms && !mf_interrupted())
            status = MF_OK;
        mf_text_free(&binary);
    }
    return status;
}

static const mf_codes *codes_of(const mf_saved_module *module)
{
    const mf_program *program = module->unit->program;
    return program->saved_backend ? &program->saved : &module->codes;
}

/* A generated kernel has one parameter, which holds all its words. */
static void put_parameters(mf_text *out, const mf_kernel *kernel)
{
    mf_parameter words = {.size = kernel->argument_bytes, .alignment = sizeof(uint64_t)};
    bool generated = kernel->unit->program->generated;
    const mf_parameter *parameters = generated ? &words : kernel->parameters;
    size_t count = generated ? 1 : kernel->parameter_count;
    mf_put_number(out, count);
    for (size_t i = 0; i < count; i++) {
        mf_put_number(out, parameters[i].size);
        mf_put_number(out, parameters[i].alignment);
    }
}

static mf_status put_kernel(mf_text *out, const mf_saved_kernel *entry, mf_device *device)
{
    const mf_function *function;
    MF_TRY(mf_kernel_function(entry->kernel, device, &function));
    const mf_linkage *linkage = &entry->linkage;
    mf_put_number(out, entry->module);
    mf_put_text(out, function->name);
    put_parameters(out, entry->kernel);
    mf_put_number(out, (linkage->overlaps ? MF_SAVED_OVERLAPS : 0) |
                           (linkage->loops ? MF_SAVED_LOOPS : 0) |
                           (linkage->shrinks ? MF_SAVED_SHRINKS : 0));
    mf_put_number(out, linkage->fault);
    mf_put_number(out, linkage->condition);
    mf_put_number(out, linkage->sites.count);
    for (size_t i = 0; i < linkage->sites.count; i++)
        mf_put_number(out, linkage->sites.items[i]);
    return MF_OK;
}

mf_status mf_saved_kernels_describe(mf_saved_kernels *self, mf_text *out)
{
    mf_put_number(out, self->modules.count);
    for (size_t i = 0; i < self->modules.count; i++) {
        MF_TRY(collect(self->device, &self->modules.items[i]));
        const mf_codes *codes = codes_of(&self->modules.items[i]);
        mf_put_number(out, codes->count);
        for (size_t k = 0; k < codes->count; k++) {
            mf_put_text(out, codes->items[k].target.items);
            mf_put_number(out, codes->items[k].bytes.count);
        }
    }
    mf_put_number(out, self->kernels.count);
    for (size_t i = 0; i < self->kernels.count; i++)
        MF_TRY(put_kernel(out, &self->kernels.items[i], self->device));
    return MF_OK;
}

mf_status mf_saved_kernels_write(const mf_saved_kernels *self, mf_saved_file *file)
{
    for (size_t i = 0; i < self->modules.count; i++) {
        const mf_codes *codes = codes_of(&self->modules.items[i]);
        for (const mf_code *code = codes->items; code < codes->items + codes->count; code++)
            MF_TRY(mf_saved_write(file, code->bytes.items, code->bytes.count, true));
    }
    return MF_OK;
}

void mf_saved_kernels_free(mf_saved_kernels *self)
{
    for (size_t i = 0; i < self->modules.count; i++) {
        for (size_t form = 0; form < MF_MAX_FORMS; form++)
            mf_release(self->modules.items[i].forms[form]);
        mf_codes_free(&self->modules.items[i].codes);
    }
    for (size_t i = 0; i < self->kernels.count; i++)
        free(self->kernels.items[i].linkage.sites.items);
    free(self->modules.items);
    free(self->kernels.items);
}
