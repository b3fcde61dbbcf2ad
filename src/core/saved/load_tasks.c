#include "core/saved/load_tasks.h"

#include "core/data/data.h"
#include "core/device/device.h"
#include "core/device/place.h"
#include "core/saved/format.h"
#include "core/state/sites.h"
#include "core/tasks/linkage.h"

typedef struct site_table {
    uint32_t number; /* the process's */
    bool empty;
} site_table;

typedef struct reader {
    mf_context *context;
    mf_cursor *cursor;
    const mf_loaded *loaded;
    mf_list *list;
    MF_ARRAY(site_table) sites;
    size_t depth;
    uint8_t brackets[MF_MAX_DEPTH]; /* the kinds of those that are open */

    /* Of the current task. The arrays are owned. */
    MF_ARRAY(mf_operand) operands;
    MF_ARRAY(mf_region) regions;
    uint64_t words[MF_MAX_NODE_BYTES / sizeof(uint64_t)];
} reader;

static mf_status take_sites(reader *self)
{
    for (size_t count = mf_take_count(self->cursor); count > 0; count--) {
        const char *text = mf_take_text(self->cursor);
        site_table table = {.empty = !*text};
        MF_TRY(mf_cursor_status(self->cursor));
        MF_TRY(mf_intern_sites(text, &table.number));
        MF_TRY(MF_PUSH(self->sites, table));
    }
    return MF_OK;
}

static mf_status take_access(reader *self, const mf_task *task, mf_operand *out, mf_region *region)
{
    mf_cursor *cursor = self->cursor;
    size_t index = mf_take_index(cursor, self->loaded->data.count);
    uint64_t flags = mf_take_number(cursor, MF_SAVED_ACCESS_FLAGS);
    uint64_t word = mf_take_number(cursor, task->byte_count / sizeof(uint64_t));
    mf_require(cursor, flags & (MF_SAVED_READS | MF_SAVED_WRITES), "an access has no mode");
    MF_TRY(mf_cursor_status(cursor));
    mf_datum *datum = self->loaded->data.items[index]->datum;
    *out = (mf_operand){
        .datum = datum,
        .argument = word ? (uint16_t)((word - 1) * sizeof(uint64_t)) : MF_NO_ARGUMENT,
        .mode = (flags & MF_SAVED_READS ? MF_READ : 0) | (flags & MF_SAVED_WRITES ? MF_WRITE : 0),
        .needs_value = flags & MF_SAVED_NEEDS_VALUE};
    if (!(flags & MF_SAVED_HAS_VIEW))
        return MF_OK;
    mf_saved_view view;
    MF_TRY(mf_take_view(cursor, datum->type, datum->count, &view));
    *region = mf_region_of_view(view.origin, &view.shape);
    bool whole = region->contiguous && region->span.end - region->span.first >= datum->count;
    out->region = whole ? NULL : region;
    return MF_OK;
}

static mf_status take_accesses(reader *self, mf_task_request *request)
{
    size_t count = mf_take_count(self->cursor);
    MF_TRY(MF_RESERVE(self->operands, count));
    MF_TRY(MF_RESERVE(self->regions, count));
    for (size_t i = 0; i < count; i++)
        MF_TRY(
            take_access(self, &request->task, &self->operands.items[i], &self->regions.items[i]));
    request->task.use_count = (uint32_t)count;
    request->operands = self->operands.items;
    return mf_cursor_status(self->cursor);
}

static void take_shape(mf_cursor *cursor, mf_launch_shape *shape)
{
    for (size_t k = 0; k < 3; k++) {
        shape->grid[k] = (uint32_t)mf_take_number(cursor, k ? UINT16_MAX : INT32_MAX);
        shape->block[k] = (uint32_t)mf_take_number(cursor, UINT16_MAX);
        shape->cluster[k] = (uint8_t)mf_take_number(cursor, UINT8_MAX);
        mf_require(cursor,
                   shape->grid[k] && shape->block[k] && !shape->cluster[k] == !shape->cluster[0] &&
                       shape->grid[k] % mf_max(shape->cluster[k], 1) == 0,
                   "a launch has an impossible shape");
    }
    shape->shared_bytes = (uint32_t)mf_take_number(cursor, UINT32_MAX);
}

/* Loads the kernel. The device may be smaller than the one that saved the launch. A grid that may
 * shrink is sized when the graph is built. */
static mf_status fit_to_device(mf_device *device, mf_kernel *kernel, const mf_launch_shape *shape)
{
    const mf_function *function;
    if ((shape->cluster[0] && !device->has_clusters) ||
        (shape->cooperative && (kernel->linkage.shrinks ? !device->has_grid_barriers
                                                        : !device->backend->check_residency)))
        return mf_fail(MF_UNSUPPORTED, "it needs %s, which %s lacks",
                       shape->cluster[0] ? "thread-block clusters" : "cooperative launches",
                       device->info.model);
    MF_TRY(mf_kernel_function(kernel, device, &function));
    uint64_t threads = (uint64_t)shape->block[0] * shape->block[1] * shape->block[2];
    if (threads > function->max_threads || shape->shared_bytes > function->max_shared_bytes)
        return mf_fail(MF_UNSUPPORTED,
                       "its blocks have %u bytes of shared memory and %lu threads, and %s allows "
                       "%u and %u",
                       shape->shared_bytes, threads, device->info.model, function->max_shared_bytes,
                       function->max_threads);
    if (!mf_needs_residency(shape) || kernel->linkage.shrinks)
        return MF_OK;
    mf_status status = MF_CALL(device, check_residency, NULL, function, shape);
    return status == MF_INVALID_VALUE ? MF_UNSUPPORTED : status;
}

static mf_status take_launch(reader *self, mf_task_request *request)
{
    mf_cursor *cursor = self->cursor;
    size_t index = mf_take_index(cursor, self->loaded->kernels.count);
    uint64_t flags = mf_take_number(cursor, MF_SAVED_LAUNCH_FLAGS);
    take_shape(cursor, &request->detail.shape);
    size_t size;
    const char *arguments = mf_take_bytes(cursor, &size);
    MF_TRY(mf_cursor_status(cursor));
    mf_kernel *kernel = self->loaded->kernels.items[index];
    mf_require(cursor, size == kernel->argument_bytes, "a launch has the wrong arguments");
    MF_TRY(mf_cursor_status(cursor));
    memcpy(self->words, arguments, size);
    for (size_t i = 0; i < kernel->linkage.sites.count; i++) {
        uint64_t *word = &self->words[kernel->linkage.sites.items[i] - 1];
        mf_require(cursor, *word < self->sites.count, "a launch has unknown sites");
        MF_TRY(mf_cursor_status(cursor));
        site_table table = self->sites.items[*word];
        *word = table.number;
        kernel->linkage.causes |= table.empty ? 0 : mf_kernel_cause(table.number);
    }
    request->task = (mf_task){.kernel = kernel,
                              .byte_count = (uint16_t)size,
                              .flags = flags & MF_SAVED_PEER ? MF_TASK_PEER : 0};
    request->detail.shape.cooperative = flags & MF_SAVED_COOPERATIVE;
    mf_status status = fit_to_device(request->detail.place->device, kernel, &request->detail.shape);
    return status == MF_OK
               ? MF_OK
               : mf_fail(status, "the task '%s': %s", request->options->name, mf_last_error());
}

/* A kernel that sets a condition comes just before its bracket, or else lies in its loop. */
static void check_order(reader *self, const mf_task *task)
{
    const mf_list *list = self->list;
    const mf_task *before = list->tasks.count ? &list->tasks.items[list->tasks.count - 1] : NULL;
    bool follows_step = before && mf_sets_condition(before);
    bool in_loop = self->depth && self->brackets[self->depth - 1] == MF_TASK_WHILE;
    bool fits = mf_opens_bracket(task) ? follows_step && self->depth < MF_MAX_DEPTH
                                       : !follows_step || in_loop;
    fits &= task->kind != MF_TASK_END || self->depth > 0;
    if (task->flags & MF_TASK_PEER)
        fits &= before && before->kernel && !follows_step && !mf_sets_condition(task);
    mf_require(self->cursor, fits, "its tasks are out of order");
    if (fits && mf_opens_bracket(task))
        self->brackets[self->depth++] = task->kind;
    self->depth -= fits && task->kind == MF_TASK_END;
}

static mf_status take_task(reader *self)
{
    static const uint8_t kinds[] = {[MF_SAVED_KERNEL] = MF_TASK_KERNEL,
                                    [MF_SAVED_WHILE] = MF_TASK_WHILE,
                                    [MF_SAVED_IF] = MF_TASK_IF,
                                    [MF_SAVED_END] = MF_TASK_END};
    mf_task_options options = {0};
    mf_task_request request = {.task.kind = kinds[mf_take_number(self->cursor, MF_SAVED_END)],
                               .detail.place = self->context->place,
                               .options = &options,
                               .arguments = self->words};
    if (request.task.kind != MF_TASK_END) {
        options.name = mf_take_text(self->cursor);
        options.section = mf_take_text(self->cursor);
        options.position = mf_take_text(self->cursor);
        if (request.task.kind == MF_TASK_KERNEL)
            MF_TRY(take_launch(self, &request));
        MF_TRY(take_accesses(self, &request));
    }
    check_order(self, &request.task);
    MF_TRY(mf_cursor_status(self->cursor));
    if (request.task.kind == MF_TASK_WHILE && self->context->host_loops)
        return mf_fail(MF_UNSUPPORTED, "it has a loop on the device, which host_loops forbids");
    return mf_list_append(self->list, &request);
}

static mf_status take_tasks(reader *self)
{
    MF_TRY(take_sites(self));
    for (size_t count = mf_take_count(self->cursor); count > 0; count--)
        MF_TRY(take_task(self));
    mf_require(self->cursor, self->depth == 0, "a loop or branch has no end");
    check_order(self, &(mf_task){.kind = MF_TASK_KERNEL});
    mf_require(self->cursor, self->cursor->at == self->cursor->end, "a plan is too long");
    return mf_cursor_status(self->cursor);
}

mf_status mf_load_tasks(mf_context *context, mf_cursor *cursor, const mf_loaded *loaded,
                        mf_list *list)
{
    reader self = {.context = context, .cursor = cursor, .loaded = loaded, .list = list};
    mf_status status = take_tasks(&self);
    free(self.sites.items);
    free(self.operands.items);
    free(self.regions.items);
    return status;
}
