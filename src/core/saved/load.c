/* mf_graph_load: goes through the description once, and reads each section where it is mentioned.
 * No section is used before its checksum is checked, except that contents are copied in parts.
 * No kernel runs. */
#include "core/api/graph.h"
#include "core/api/mover.h"
#include "core/api/values.h"
#include "core/api/wait.h"
#include "core/compile/kernel.h"
#include "core/data/data.h"
#include "core/device/abi.h"
#include "core/device/place.h"
#include "core/saved/file.h"
#include "core/saved/format.h"
#include "core/saved/load_tasks.h"

typedef struct loader {
    mf_context *context;
    mf_device *device;
    mf_saved_file file;
    mf_text description; /* owned */
    mf_cursor cursor;
    bool may_overlap;
    MF_ARRAY(mf_unit *) modules; /* retained */
    mf_loaded loaded;
    mf_kernel *mover;
    mf_graph *graph; /* retained */
} loader;

/* The code for a GPU older than the one that saved it may not wait on an overlapped edge. */
static mf_status take_origin(loader *self)
{
    mf_take_text(&self->cursor); /* the release */
    const char *backend = mf_take_text(&self->cursor);
    const char *model = mf_take_text(&self->cursor);
    self->may_overlap = mf_take_number(&self->cursor, UINT32_MAX) <= self->device->info.capability;
    MF_TRY(mf_cursor_status(&self->cursor));
    if (strcmp(backend, self->device->backend->name) != 0)
        return mf_fail(MF_UNSUPPORTED,
                       "it was saved on a %s device (%s), and the context's device is %s", backend,
                       model, self->device->info.name);
    return MF_OK;
}

/* ---- Code ---- */

static mf_status take_codes(loader *self, mf_codes *codes)
{
    for (size_t count = mf_take_count(&self->cursor); count > 0; count--) {
        mf_code *code;
        MF_TRY(mf_codes_add(codes, &code));
        mf_text_put(&code->target, mf_take_text(&self->cursor));
        uint64_t size = mf_take_number(&self->cursor, UINT64_MAX);
        MF_TRY(mf_cursor_status(&self->cursor));
        MF_TRY(mf_text_status(&code->target));
        MF_TRY(mf_saved_read_text(&self->file, size, &code->bytes));
    }
    return mf_cursor_status(&self->cursor);
}

static mf_status take_module(loader *self)
{
    mf_program *program;
    MF_TRY(MF_RESERVE(self->modules, 1));
    MF_TRY(mf_program_create("", 0, NULL, NULL, &program));
    program->compiled = true;
    program->saved_backend = self->device->backend;
    mf_status status = take_codes(self, &program->saved);
    if (status == MF_OK)
        status = mf_unit_create(program, (const char *const[]){NULL},
                                &self->modules.items[self->modules.count]);
    self->modules.count += status == MF_OK;
    mf_release(program);
    return status;
}

/* Gives their number. Their kind says that they are no pointers to check. */
static size_t take_parameters(mf_cursor *cursor, mf_parameter *parameters)
{
    size_t count = mf_take_number(cursor, MF_MAX_ARGUMENTS);
    uint64_t end = 0;
    for (mf_parameter *each = parameters; each < parameters + count; each++) {
        *each = (mf_parameter){.kind = MF_PARAMETER_STRUCT, .type = MF_TOKEN};
        each->size = (uint32_t)mf_take_number(cursor, MF_MAX_NODE_BYTES);
        each->alignment = (uint32_t)mf_max(mf_take_number(cursor, MF_MAX_NODE_BYTES), 1);
        each->offset = (uint32_t)mf_offset_after(end, each);
        end = (uint64_t)each->offset + each->size;
    }
    mf_require(cursor, end <= MF_MAX_NODE_BYTES, "a kernel's parameters are too large");
    return count;
}

static mf_status take_linkage(loader *self, mf_kernel *kernel)
{
    mf_cursor *cursor = &self->cursor;
    mf_linkage *linkage = &kernel->linkage;
    size_t words = kernel->argument_bytes / sizeof(uint64_t);
    uint64_t flags = mf_take_number(cursor, MF_SAVED_KERNEL_FLAGS);
    linkage->overlaps = flags & MF_SAVED_OVERLAPS && self->may_overlap;
    linkage->loops = flags & MF_SAVED_LOOPS;
    linkage->shrinks = flags & MF_SAVED_SHRINKS;
    linkage->fault = (uint16_t)mf_take_number(cursor, words);
    linkage->condition = (uint16_t)mf_take_number(cursor, words);
    for (size_t count = mf_take_count(cursor); count > 0; count--) {
        uint16_t word = (uint16_t)mf_take_number(cursor, words);
        mf_require(cursor, word > 0, "a kernel's sites have no place");
        MF_TRY(MF_PUSH(linkage->sites, word));
    }
    mf_require(cursor,
               linkage->fault || !(linkage->condition || linkage->sites.count ||
                                   kernel->argument_bytes > MF_MAX_ARGUMENT_BYTES),
               "a generated kernel takes no fault record");
    return mf_cursor_status(cursor);
}

static mf_status take_kernel(loader *self)
{
    mf_parameter parameters[MF_MAX_ARGUMENTS];
    size_t module = mf_take_index(&self->cursor, self->modules.count);
    const char *name = mf_take_text(&self->cursor);
    size_t count = take_parameters(&self->cursor, parameters);
    MF_TRY(mf_cursor_status(&self->cursor));
    MF_TRY(MF_RESERVE(self->loaded.kernels, 1));
    mf_kernel *kernel;
    MF_TRY(mf_kernel_of_saved(self->modules.items[module], name, parameters, count, &kernel));
    self->loaded.kernels.items[self->loaded.kernels.count++] = kernel;
    return take_linkage(self, kernel);
}

static mf_status take_mover(loader *self)
{
    size_t index = mf_take_index(&self->cursor, self->loaded.kernels.count);
    MF_TRY(mf_cursor_status(&self->cursor));
    self->mover = self->loaded.kernels.items[index];
    if (!mf_is_mover(self->mover))
        return mf_damaged("it has no kernel for fills and copies");
    const mf_function *function;
    return mf_kernel_function(self->mover, self->device, &function);
}

/* ---- Data ---- */

static mf_status wrap_variable(loader *self, mf_unit *unit, const mf_shape *shape, mf_data **out)
{
    const char *name = mf_take_text(&self->cursor);
    mf_image *image;
    MF_TRY(mf_cursor_status(&self->cursor));
    MF_TRY(mf_unit_image(unit, self->device, &image));
    const mf_symbols *symbols = self->device->backend->symbols(image);
    size_t index = mf_symbols_find(symbols, name, strlen(name));
    const mf_symbol *symbol = index == MF_NO_SYMBOL ? NULL : &symbols->items[index];
    if (!symbol || symbol->kind < MF_SYMBOL_CONSTANT || shape->type == MF_TOKEN ||
        shape->extents[0] > symbol->bytes / mf_type_size(shape->type))
        return mf_fail(MF_UNSUPPORTED, "the code for %s lacks the variable %s",
                       self->device->info.model, name);
    mf_payload owner = {.pointer = mf_retain(unit), .release = mf_release};
    return mf_data_wrap(self->context, shape, symbol->address, self->context->place, &owner, out);
}

static mf_status set_part(void *argument, const char *bytes, uint64_t offset, size_t size)
{
    mf_datum *datum = argument;
    return mf_datum_set(
        datum, bytes,
        (mf_span){offset / datum->element_size, (offset + size) / datum->element_size});
}

static mf_status start_data(loader *self, mf_data *data, mf_saved_contents contents)
{
    mf_datum *datum = data->datum;
    datum->mover = mf_retain(self->mover);
    if (contents == MF_SAVED_STORED)
        return mf_saved_read_parts(&self->file, data->count * datum->element_size,
                                   mf_saved_part(datum->element_size) * datum->element_size,
                                   set_part, datum);
    if (contents == MF_SAVED_UNWRITTEN)
        return MF_OK;
    datum->written = true;
    datum->unwritten = 0;
    datum->scrubbed = contents == MF_SAVED_ZEROS;
    datum->closed = datum->temp = contents == MF_SAVED_SCRATCH;
    return MF_OK;
}

static mf_status take_data(loader *self)
{
    mf_cursor *cursor = &self->cursor;
    mf_shape shape = {0};
    const char *name = mf_take_text(cursor);
    MF_TRY(mf_take_type(cursor, &shape.type));
    shape.rank = shape.type != MF_TOKEN;
    shape.extents[0] = mf_take_number(cursor, shape.rank ? UINT64_MAX : 0);
    mf_saved_contents contents = (mf_saved_contents)mf_take_number(cursor, MF_SAVED_SCRATCH);
    bool read_only = mf_take_number(cursor, 1);
    size_t module = mf_take_number(cursor, contents <= MF_SAVED_STORED ? self->modules.count : 0);
    mf_require(cursor, shape.extents[0] || contents != MF_SAVED_STORED, "empty data has contents");
    MF_TRY(mf_cursor_status(cursor));
    MF_TRY(MF_RESERVE(self->loaded.data, 1));
    mf_data *data;
    MF_TRY(module ? wrap_variable(self, self->modules.items[module - 1], &shape, &data)
                  : mf_data_create(self->context, &shape, &data));
    self->loaded.data.items[self->loaded.data.count++] = data;
    if (*name)
        MF_TRY(mf_data_set_name(data, name));
    MF_TRY(start_data(self, data, contents));
    data->datum->read_only = read_only;
    return MF_OK;
}

static mf_status take_name(loader *self)
{
    const char *name = mf_take_text(&self->cursor);
    size_t index = mf_take_index(&self->cursor, self->loaded.data.count);
    bool read_only = mf_take_number(&self->cursor, 1);
    MF_TRY(mf_cursor_status(&self->cursor));
    mf_data *whole = self->loaded.data.items[index];
    mf_saved_view view;
    mf_data *data;
    MF_TRY(mf_take_view(&self->cursor, whole->shape.type, whole->count, &view));
    MF_TRY(mf_data_check(whole));
    if (!mf_data_name(whole))
        MF_TRY(mf_data_set_name(whole, name));
    MF_TRY(mf_data_derive(whole, view.origin, &view.shape, &data));
    data->read_only = read_only;
    mf_status status = mf_graph_add_data(self->graph, name, data);
    mf_release(data);
    return status;
}

/* ---- The file ---- */

static mf_status take_each(loader *self, mf_status (*take)(loader *self))
{
    for (size_t count = mf_take_count(&self->cursor); count > 0; count--)
        MF_TRY(take(self));
    return mf_cursor_status(&self->cursor);
}

static mf_status try_plan(loader *self, mf_cursor *plan)
{
    mf_list *list;
    MF_TRY(mf_list_create(&list));
    mf_status status = mf_load_tasks(self->context, plan, &self->loaded, list);
    if (status == MF_OK)
        return mf_graph_of_list(self->context, list, &self->graph);
    mf_release(list);
    return status;
}

/* The first plan that the device can run. The driver may refuse a kernel in several ways. */
static mf_status take_plans(loader *self)
{
    mf_status status = mf_damaged("it has no plan");
    bool goes_on = true;
    for (size_t count = mf_take_count(&self->cursor); count > 0; count--) {
        size_t size;
        const char *start = mf_take_bytes(&self->cursor, &size);
        if (goes_on)
            status = try_plan(self, &(mf_cursor){.at = start, .end = start + size});
        goes_on = status == MF_UNSUPPORTED || status == MF_COMPILE_ERROR;
    }
    MF_TRY(mf_cursor_status(&self->cursor));
    return status;
}

static mf_status load(loader *self, const char *path)
{
    mf_device_state *device_state;
    MF_TRY(mf_saved_open(&self->file, path, &self->description));
    self->cursor = (mf_cursor){.at = self->description.items,
                               .end = self->description.items + self->description.count};
    MF_TRY(take_origin(self));
    MF_TRY(mf_device_state_open(self->context, self->context->place, &device_state));
    MF_TRY(take_each(self, take_module));
    MF_TRY(take_each(self, take_kernel));
    MF_TRY(take_mover(self));
    MF_TRY(take_each(self, take_data));
    MF_TRY(take_plans(self));
    MF_TRY(take_each(self, take_name));
    if (self->cursor.at != self->cursor.end || self->file.left)
        return mf_damaged("there are bytes after its end");
    return MF_OK;
}

static void free_loader(loader *self)
{
    mf_saved_close(&self->file);
    for (size_t i = 0; i < self->loaded.data.count; i++)
        mf_release(self->loaded.data.items[i]);
    for (size_t i = 0; i < self->loaded.kernels.count; i++)
        mf_release(self->loaded.kernels.items[i]);
    for (size_t i = 0; i < self->modules.count; i++)
        mf_release(self->modules.items[i]);
    free((void *)self->loaded.data.items);
    free((void *)self->loaded.kernels.items);
    free((void *)self->modules.items);
    mf_text_free(&self->description);
}

mf_status mf_graph_load(mf_context *context, const char *path, mf_graph **out)
{
    if (!context || !path || !out)
        return mf_fail(MF_INVALID_VALUE,
                       "the context, the path or the place for the result is NULL");
    MF_TRY(mf_context_check(context));
    MF_TRY(mf_check_may_wait(context, "load a graph"));
    mf_units_collect_if_many();
    loader self = {.context = context, .device = context->place->device};
    mf_status status = load(&self, path);
    free_loader(&self);
    if (status == MF_OK) {
        *out = self.graph;
        return MF_OK;
    }
    mf_release(self.graph);
    return mf_fail(status, "cannot load %s: %s", path, mf_last_error());
}
