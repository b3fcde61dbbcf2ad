/* mf_graph_save: takes the plan that the graph settles on, describes its code, data and tasks, and
 * then writes the file. */
#include "core/api/graph.h"
#include "core/api/mover.h"
#include "core/api/values.h"
#include "core/api/wait.h"
#include "core/data/data.h"
#include "core/device/place.h"
#include "core/execute/planning.h"
#include "core/saved/encoding.h"
#include "core/saved/format.h"
#include "core/saved/save_tasks.h"
#include "core/state/lock.h"

/* Every GPU has 48 KiB, of which a kernel's static arrays may take half. */
enum {
    COMMON_SHARED_BYTES = 24 << 10
};

typedef struct saved_data {
    mf_datum *datum; /* borrowed; NULL for bytes of the graph's own */
    uint64_t count;
    mf_saved_contents contents;
} saved_data;

typedef struct saver {
    mf_context *context;
    mf_list *list;    /* retained */
    mf_plan *plan;    /* retained; NULL for an empty list */
    mf_plan *plain;   /* retained: for GPUs that cannot run `plan`; NULL if there are none */
    mf_kernel *mover; /* retained */
    mf_saved_kernels kernels;
    MF_ARRAY(saved_data) data; /* the list's slots first */
    mf_named_data *named;      /* owned, and sorted */
    size_t named_count;
    mf_text names; /* these three are owned */
    mf_text plans;
    mf_text description;
} saver;

static mf_status find_plan(saver *self)
{
    bool improvable;
    MF_TRY(mf_lock(self->context));
    self->plan = mf_find_plan(self->context, self->list, MF_FINAL_PLAN, &improvable);
    return mf_unlock(self->context, improvable ? mf_improve_plan(self->context, self->list,
                                                                 MF_FINAL_PLAN, &self->plan)
                                               : MF_OK);
}

/* Whether lowering has made a kernel that needs more than every GPU has. */
static bool needs_plain_plan(const mf_plan *plan)
{
    for (size_t i = 0; plan && i < plan->nodes.count; i++) {
        const mf_node *node = &plan->nodes.items[i];
        if (node->task_count > 1 &&
            (mf_needs_residency(&node->shape) || node->shape.shared_bytes > COMMON_SHARED_BYTES ||
             node->byte_count > MF_MAX_ARGUMENT_BYTES))
            return true;
    }
    return false;
}

static mf_status put_plan(saver *self, const mf_plan *plan)
{
    size_t arena = self->data.count;
    if (plan) {
        MF_TRY(MF_PUSH(self->data, (saved_data){NULL, plan->arena_bytes, MF_SAVED_SCRATCH}));
        MF_TRY(MF_PUSH(self->data, (saved_data){NULL, plan->workspace_bytes, MF_SAVED_ZEROS}));
    }
    return mf_save_tasks(self->list, plan, arena, &self->kernels, &self->plans);
}

static mf_status put_plans(saver *self)
{
    if (!self->kernels.device->backend->host_addressable && needs_plain_plan(self->plan))
        MF_TRY(mf_plan_create(self->list, true, MF_PLAIN, &self->plain));
    mf_put_number(&self->plans, self->plain ? 2 : 1);
    MF_TRY(put_plan(self, self->plan));
    return self->plain ? put_plan(self, self->plain) : MF_OK;
}

/* ---- Data ---- */

static mf_saved_contents contents_of(const mf_datum *datum)
{
    if (datum->temp)
        return MF_SAVED_ZEROS; /* one outside the arena, as in a restricted state */
    return datum->written && datum->count ? MF_SAVED_STORED : MF_SAVED_UNWRITTEN;
}

/* Data is stored unless a launch overwrites all of it before it reads any. A slot in the arena
 * keeps its number, as empty data. */
static mf_status add_slots(saver *self)
{
    const mf_list *list = self->list;
    MF_TRY(MF_RESERVE(self->data, list->slots.count));
    for (size_t i = 0; i < list->slots.count; i++) {
        mf_datum *datum = list->slots.items[i].datum;
        if (datum->detached)
            return mf_fail(MF_INVALID_STATE, "%s is detached", mf_datum_label(datum).text);
        self->data.items[i] = list->slots.items[i].in_arena
                                  ? (saved_data){0}
                                  : (saved_data){datum, datum->count, contents_of(datum)};
    }
    self->data.count = list->slots.count;
    const mf_plan *plan = self->plan;
    if (!plan)
        return MF_OK;
    for (size_t i = 0; i < plan->uses.count; i++) {
        const mf_use *use = &plan->uses.items[i];
        if (use->mode == MF_WRITE && !use->region && !list->slots.items[use->slot].needs_value)
            self->data.items[use->slot].contents = MF_SAVED_UNWRITTEN;
    }
    for (size_t i = 0; i < plan->uses.count; i++) {
        saved_data *data = &self->data.items[plan->uses.items[i].slot];
        if (plan->uses.items[i].mode & MF_READ)
            data->contents = contents_of(data->datum);
    }
    return MF_OK;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const mf_named_data *)a)->name, ((const mf_named_data *)b)->name);
}

static mf_status take_names(saver *self, const mf_named_data *named, size_t count)
{
    if (count && !named)
        return mf_fail(MF_INVALID_VALUE, "the list of named data is NULL");
    MF_TRY(MF_NEW(self->named, count));
    for (; self->named_count < count; self->named_count++) {
        mf_named_data entry = named[self->named_count];
        mf_operand operand;
        if (!entry.name || !*entry.name)
            return mf_fail(MF_INVALID_VALUE, "a name of data is empty");
        mf_status status = mf_operand_of(self->context, entry.data, MF_READ, 0, &operand);
        if (status == MF_OK)
            status = mf_data_check(entry.data);
        if (status != MF_OK)
            return mf_fail(status, "'%s': %s", entry.name, mf_last_error());
        self->named[self->named_count] = entry;
    }
    qsort(self->named, count, sizeof *named, by_name);
    for (size_t i = 1; i < count; i++)
        if (by_name(&self->named[i - 1], &self->named[i]) == 0)
            return mf_fail(MF_INVALID_VALUE, "two data are named '%s'", self->named[i].name);
    return MF_OK;
}

static mf_status put_names(saver *self)
{
    mf_put_number(&self->names, self->named_count);
    for (size_t i = 0; i < self->named_count; i++) {
        const mf_data *data = self->named[i].data;
        mf_datum *datum = data->datum;
        size_t index = 0;
        while (index < self->data.count && self->data.items[index].datum != datum)
            index++;
        if (index == self->data.count)
            MF_TRY(MF_PUSH(self->data, (saved_data){datum, datum->count, contents_of(datum)}));
        mf_put_text(&self->names, self->named[i].name);
        mf_put_number(&self->names, index);
        mf_put_number(&self->names, data->read_only);
        mf_put_view(&self->names, &(mf_saved_view){data->bounds.span.first, data->shape});
    }
    return mf_text_status(&self->names);
}

/* Writes the module, from 1, and the name of the variable that the datum wraps; or else 0. */
static void put_variable(saver *self, const mf_datum *datum)
{
    const mf_saved_kernels *kernels = &self->kernels;
    for (size_t i = 0; datum && datum->home && datum->count && i < kernels->kernels.count; i++) {
        const mf_saved_kernel *entry = &kernels->kernels.items[i];
        const mf_symbols *symbols = mf_kernel_loaded(entry->kernel, kernels->device)->symbols;
        for (size_t k = 0; k < symbols->count; k++) {
            const mf_symbol *symbol = &symbols->items[k];
            if (symbol->kind < MF_SYMBOL_CONSTANT || symbol->address != datum->home->memory)
                continue;
            mf_put_number(&self->description, entry->module + 1);
            mf_put_text(&self->description, symbol->name);
            return;
        }
    }
    mf_put_number(&self->description, 0);
}

static mf_status put_data(saver *self)
{
    mf_text *out = &self->description;
    mf_put_number(out, self->data.count);
    MF_TRY(mf_lock(self->context)); /* a detach takes a datum's home away */
    for (size_t i = 0; i < self->data.count; i++) {
        const saved_data *data = &self->data.items[i];
        mf_put_text(out, data->datum ? mf_datum_name(data->datum) : NULL);
        mf_put_type(out, data->datum ? data->datum->type : MF_U8);
        mf_put_number(out, data->count);
        mf_put_number(out, data->contents);
        mf_put_number(out, data->datum && data->datum->read_only);
        put_variable(self, data->datum);
    }
    return mf_unlock(self->context, MF_OK);
}

static mf_status write_contents(mf_saved_file *file, mf_datum *datum)
{
    uint64_t part = mf_min(mf_saved_part(datum->element_size), datum->count);
    char *buffer;
    MF_TRY(MF_NEW(buffer, part * datum->element_size));
    mf_status status = MF_OK;
    for (uint64_t first = 0; status == MF_OK && first < datum->count; first += part) {
        uint64_t end = mf_min(first + part, datum->count);
        status = mf_datum_get(datum, buffer, (mf_span){first, end});
        if (status == MF_OK)
            status = mf_saved_write(file, buffer, (end - first) * datum->element_size,
                                    end == datum->count);
    }
    free(buffer);
    return status;
}

/* ---- The file ---- */

static mf_status describe(saver *self)
{
    mf_text *out = &self->description;
    const mf_device *device = self->kernels.device;
    size_t mover;
    MF_TRY(add_slots(self));
    MF_TRY(put_names(self));
    MF_TRY(put_plans(self));
    MF_TRY(mf_mover_generate(&self->mover));
    MF_TRY(mf_saved_kernels_add(&self->kernels, self->mover, &mover));
    mf_put_text(out, MF_VERSION);
    mf_put_text(out, device->backend->name);
    mf_put_text(out, device->info.model);
    mf_put_number(out, device->info.capability);
    MF_TRY(mf_saved_kernels_describe(&self->kernels, out));
    mf_put_number(out, mover);
    MF_TRY(put_data(self));
    mf_text_append(out, self->plans.items, self->plans.count);
    mf_text_append(out, self->names.items, self->names.count);
    return mf_text_status(out);
}

static mf_status write_file(saver *self, mf_saved_file *file, const char *path)
{
    MF_TRY(mf_saved_create(file, path, &self->description));
    MF_TRY(mf_saved_kernels_write(&self->kernels, file));
    for (size_t i = 0; i < self->data.count; i++)
        if (self->data.items[i].contents == MF_SAVED_STORED)
            MF_TRY(write_contents(file, self->data.items[i].datum));
    return mf_saved_commit(file);
}

static mf_status save(saver *self, const char *path, const mf_named_data *named, size_t count)
{
    mf_context *context = self->context;
    mf_device_state *device_state;
    MF_TRY(mf_check_may_wait(context, "save a graph"));
    MF_TRY(take_names(self, named, count));
    MF_TRY(mf_check_savable(self->list));
    MF_TRY(mf_device_state_open(context, context->place, &device_state));
    self->kernels.device = (self->list->place ? self->list->place : context->place)->device;
    if (self->list->tasks.count)
        MF_TRY(find_plan(self));
    MF_TRY(describe(self));
    mf_saved_file file;
    mf_status status = write_file(self, &file, path);
    mf_saved_close(&file);
    return status;
}

mf_status mf_graph_save(mf_graph *graph, const char *path, const mf_named_data *data, size_t count)
{
    if (!path || !*path)
        return mf_fail(MF_INVALID_VALUE, "the path is empty");
    saver self = {0};
    MF_TRY(mf_graph_list(graph, &self.list));
    self.context = mf_graph_context(graph);
    mf_status status = save(&self, path, data, count);
    mf_saved_kernels_free(&self.kernels);
    free(self.data.items);
    free(self.named);
    mf_text_free(&self.names);
    mf_text_free(&self.plans);
    mf_text_free(&self.description);
    mf_release(self.mover);
    mf_release(self.plan);
    mf_release(self.plain);
    mf_release(self.list);
    return status == MF_OK ? MF_OK : mf_fail(status, "cannot save %s: %s", path, mf_last_error());
}
