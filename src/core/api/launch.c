/* Launches of CUDA C kernels: the shape and the arguments, checked against the signature. */
#include <inttypes.h>

#include "base/element_types.h"
#include "core/api/scope.h"
#include "core/api/tiles.h"
#include "core/api/variables.h"
#include "core/compile/kernel.h"
#include "core/data/data.h"
#include "core/device/device.h"
#include "core/device/place.h"
#include "core/device/pool.h"

enum {
    DEFAULT_BLOCK = 256,
    MAX_BLOCK_Z = 64,
    MAX_GRID_YZ = 65535
};

static mf_status choose_blocks(const mf_launch_config *config, const mf_function *function,
                               mf_launch_shape *shape)
{
    for (size_t k = 0; k < 3; k++) {
        shape->grid[k] = config->grid[k] ? config->grid[k] : 1;
        shape->block[k] = config->block[k] ? config->block[k] : 1;
    }
    if (!config->block[0]) {
        shape->block[0] = (uint32_t)mf_min(DEFAULT_BLOCK, function->max_threads);
        while (!config->grid[0] && shape->block[0] > 1 && shape->block[0] / 2 >= config->threads)
            shape->block[0] /= 2;
    }
    uint64_t plane = (uint64_t)shape->block[0] * shape->block[1];
    if (plane > function->max_threads || shape->block[2] > MAX_BLOCK_Z ||
        plane * shape->block[2] > function->max_threads)
        return mf_fail(MF_INVALID_VALUE,
                       "a block of %u x %u x %u is too large: at most %u threads, and %d along z",
                       shape->block[0], shape->block[1], shape->block[2], function->max_threads,
                       MAX_BLOCK_Z);
    uint64_t threads = plane * shape->block[2];
    uint64_t blocks = config->grid[0]              ? config->grid[0]
                      : config->threads <= threads ? config->threads != 0
                                                   : (config->threads - 1) / threads + 1;
    if (!config->grid[0] && shape->cluster[0] && blocks <= INT32_MAX)
        blocks = mf_round_up(blocks, shape->cluster[0]);
    if (blocks > INT32_MAX || shape->grid[1] > MAX_GRID_YZ || shape->grid[2] > MAX_GRID_YZ)
        return mf_fail(MF_INVALID_VALUE,
                       "a grid of %" PRIu64 " x %u x %u is too large: at most %d x %d x %d", blocks,
                       shape->grid[1], shape->grid[2], INT32_MAX, MAX_GRID_YZ, MAX_GRID_YZ);
    shape->grid[0] = (uint32_t)blocks;
    shape->shared_bytes = config->shared_bytes;
    if (config->shared_bytes > function->max_shared_bytes)
        return mf_fail(MF_INVALID_VALUE, "%u bytes of shared memory are too many: at most %u",
                       config->shared_bytes, function->max_shared_bytes);
    return MF_OK;
}

static bool asks_for_clusters(const mf_launch_config *config)
{
    return config->cluster[0] | config->cluster[1] | config->cluster[2];
}

static mf_status choose_cluster(const mf_launch_config *config, const mf_function *function,
                                uint8_t cluster[3])
{
    const uint8_t *fixed = function->cluster;
    memcpy(cluster, fixed, sizeof function->cluster);
    for (size_t k = 0; asks_for_clusters(config) && k < 3; k++) {
        if (config->cluster[k] > UINT8_MAX)
            return mf_fail(MF_INVALID_VALUE, "a cluster of %u blocks is too large",
                           config->cluster[k]);
        cluster[k] = (uint8_t)mf_max(config->cluster[k], 1);
        if (fixed[0] && cluster[k] != fixed[k])
            return mf_fail(MF_INVALID_VALUE, "its __cluster_dims__ are %u x %u x %u", fixed[0],
                           fixed[1], fixed[2]);
    }
    return MF_OK;
}

static mf_status check_residency(const mf_place *place, const mf_function *function,
                                 const mf_launch_shape *shape)
{
    const uint32_t *grid = shape->grid;
    const uint8_t *cluster = shape->cluster;
    if (cluster[0] && (grid[0] % cluster[0] || grid[1] % cluster[1] || grid[2] % cluster[2]))
        return mf_fail(MF_INVALID_VALUE,
                       "a grid of %u x %u x %u does not divide into clusters of %u x %u x %u",
                       grid[0], grid[1], grid[2], cluster[0], cluster[1], cluster[2]);
    const mf_pool *pool = mf_place_pool(place);
    return MF_CALL(place->device, check_residency, pool ? pool->green : NULL, function, shape);
}

static mf_status choose_shape(const mf_launch_config *config, const mf_function *function,
                              const mf_place *place, mf_launch_shape *shape)
{
    /* The common case: a plain thread count. */
    if (!(config->grid[0] | config->grid[1] | config->grid[2] | config->block[0] |
          config->block[1] | config->block[2] | config->shared_bytes | config->cooperative |
          asks_for_clusters(config) | function->cluster[0]) &&
        config->threads > DEFAULT_BLOCK / 2 && config->threads <= UINT32_MAX &&
        function->max_threads >= DEFAULT_BLOCK) {
        uint32_t blocks = (uint32_t)((config->threads - 1) / DEFAULT_BLOCK + 1);
        *shape = (mf_launch_shape){.grid = {blocks, 1, 1}, .block = {DEFAULT_BLOCK, 1, 1}};
        return MF_OK;
    }
    shape->cooperative = config->cooperative;
    MF_TRY(choose_cluster(config, function, shape->cluster));
    MF_TRY(choose_blocks(config, function, shape));
    return mf_needs_residency(shape) && shape->grid[0] ? check_residency(place, function, shape)
                                                       : MF_OK;
}

/* Asked before the kernel is compiled, which for such a kernel would fail less clearly. */
static mf_status check_support(const mf_launch_config *config, const mf_device *device)
{
    if (device->backend->check_residency || !(config->cooperative || asks_for_clusters(config)))
        return MF_OK;
    return mf_fail(MF_UNSUPPORTED, "%s has no %s", device->info.name,
                   config->cooperative ? "cooperative launches" : "thread-block clusters");
}

/* Whether every number in an element is of this type. */
static bool is_made_of(mf_type type, mf_type number)
{
    const mf_type_info *info = mf_type_describe(type);
    for (size_t k = 0; k < info->field_count; k++) {
        if (!is_made_of(info->fields[k].type, number))
            return false;
    }
    return info->field_count || info->component == number;
}

/* The types that C has may stand for anything that is no such type itself, such as the bits of a
 * __half or a quarter of a float4. */
static mf_status check_pointee(const mf_parameter *parameter, mf_type type)
{
    if ((parameter->type >= MF_TOKEN && type < MF_TOKEN) ||
        (parameter->plain_char && (type == MF_I8 || type == MF_U8)))
        return MF_OK;
    if (parameter->type != MF_TOKEN)
        return is_made_of(type, parameter->type)
                   ? MF_OK
                   : mf_fail(MF_INVALID_VALUE, "expected %s data, got %s",
                             mf_type_name(parameter->type), mf_type_name(type));
    if (mf_type_is_record(type) && parameter->pointee_size &&
        parameter->pointee_size != mf_type_size(type))
        return mf_fail(MF_INVALID_VALUE, "expected elements of %u bytes, got %s, which has %zu",
                       parameter->pointee_size, mf_type_name(type), mf_type_size(type));
    return MF_OK;
}

static mf_status pack_data(const mf_context *context, const mf_parameter *parameter,
                           const mf_arg *arg, char *at, mf_operand *operand)
{
    bool constant = parameter->kind == MF_PARAMETER_CONST_POINTER;
    mf_mode mode = arg->mode ? arg->mode : constant ? MF_READ : MF_READ_WRITE;
    MF_TRY(mf_operand_of(context, arg->as.data, mode, parameter->offset, operand));
    mf_type type = operand->datum->type;
    if (type == MF_TOKEN)
        return mf_fail(MF_INVALID_VALUE, "a token has no memory; list it in deps");
    if (parameter->type != type)
        MF_TRY(check_pointee(parameter, type));
    /* The kernel cannot keep a promise to overwrite through a pointer to const. */
    if (constant && mode == MF_WRITE)
        return mf_fail(MF_INVALID_VALUE, "a pointer to const cannot take a write access");
    memcpy(at, &arg->as.data->byte_offset, sizeof(uint64_t));
    return MF_OK;
}

static mf_status pack_value(const mf_parameter *parameter, const mf_arg *arg, char *at)
{
    if (arg->kind == MF_ARG_BYTES && !arg->as.pointer)
        return mf_fail(MF_INVALID_VALUE, "the bytes are NULL");
    switch (parameter->kind) {
    case MF_PARAMETER_NUMBER:
        if (arg->kind == MF_ARG_BYTES && arg->size == 2 && mf_type_is_half(parameter->type)) {
            memcpy(at, arg->as.pointer, arg->size);
            return MF_OK;
        }
        if (parameter->type != MF_F64 || arg->kind != MF_ARG_NUMBER)
            return mf_convert(arg, parameter->type, at);
        memcpy(at, &arg->as.number, sizeof(double));
        return MF_OK;
    case MF_PARAMETER_BOOL:
        if (arg->kind == MF_ARG_BYTES && arg->size == 1)
            memcpy(at, arg->as.pointer, 1);
        else if (mf_convert(arg, MF_U8, at) != MF_OK)
            *at = 2;
        return (unsigned char)*at <= 1 ? MF_OK
                                       : mf_fail(MF_INVALID_VALUE, "expected a boolean, 0 or 1");
    case MF_PARAMETER_STRUCT:
        if (arg->kind != MF_ARG_BYTES)
            return mf_fail(MF_INVALID_VALUE, "expected a struct of %u bytes", parameter->size);
        if (arg->size != parameter->size)
            return mf_fail(MF_INVALID_VALUE, "expected a struct of %u bytes, got %zu",
                           parameter->size, arg->size);
        memcpy(at, arg->as.pointer, arg->size);
        return MF_OK;
    default:
        if (arg->kind != MF_ARG_POINTER)
            return mf_fail(MF_INVALID_VALUE, "expected data or a pointer");
        memcpy(at, &arg->as.pointer, sizeof(void *));
        return MF_OK;
    }
}

/* A task request and what it points to. */
typedef struct packed_launch {
    mf_task_request request;
    const mf_function *function;
    mf_operand operands[2 * MF_MAX_ARGUMENTS];
    char arguments[MF_MAX_ARGUMENT_BYTES];
} packed_launch;

static mf_status pack_arguments(mf_context *context, mf_kernel *kernel, const mf_arg *args,
                                size_t count, packed_launch *out)
{
    if (count != kernel->parameter_count)
        return mf_fail(MF_INVALID_VALUE, "%s takes %u argument%s, got %zu", kernel->name,
                       kernel->parameter_count, kernel->parameter_count == 1 ? "" : "s", count);
    if (count > MF_MAX_ARGUMENTS || kernel->argument_bytes > MF_MAX_ARGUMENT_BYTES)
        return mf_fail(MF_INVALID_VALUE, "%s has more than %d parameters or %d bytes of them",
                       kernel->name, MF_MAX_ARGUMENTS, MF_MAX_ARGUMENT_BYTES);
    memset(out->arguments, 0, kernel->argument_bytes); /* the padding is compared too */
    for (size_t i = 0; i < count; i++) {
        const mf_parameter *parameter = &kernel->parameters[i];
        char *at = out->arguments + parameter->offset;
        bool pointer = parameter->kind == MF_PARAMETER_POINTER ||
                       parameter->kind == MF_PARAMETER_CONST_POINTER;
        mf_status status = pointer && args[i].kind == MF_ARG_DATA
                               ? pack_data(context, parameter, &args[i], at,
                                           &out->operands[out->request.task.use_count++])
                               : pack_value(parameter, &args[i], at);
        if (status != MF_OK)
            return mf_fail(status, "argument %zu of %s: %s", i + 1, kernel->name, mf_last_error());
    }
    for (size_t i = 0; i < out->request.task.use_count; i++) {
        if (!mf_is_contiguous(out->operands[i].region))
            return mf_check_tiles(context, kernel, args, out->arguments);
    }
    return MF_OK;
}

static inline mf_status pack(mf_scope *scope, mf_kernel *kernel, const mf_launch_config *config,
                             const mf_arg *args, size_t count, packed_launch *out)
{
    if (!kernel || (count && !args))
        return mf_fail(MF_INVALID_VALUE, "the kernel or its list of arguments is NULL");
    mf_task_request *request = &out->request;
    request->task = (mf_task){.kernel = kernel, .byte_count = (uint16_t)kernel->argument_bytes};
    request->detail.object = NULL;
    request->options = &config->task;
    request->operands = out->operands;
    request->arguments = out->arguments;
    MF_TRY(MF_CHECK_RESERVED(config));
    MF_TRY(mf_scope_admit(scope, &config->task, &request->detail.place));
    MF_TRY(check_support(config, request->detail.place->device));
    MF_TRY(pack_arguments(scope->context, kernel, args, count, out));
    if (config->task.dep_count) {
        MF_TRY(mf_operands_of_deps(scope->context, &config->task,
                                   out->operands + request->task.use_count, NULL, 0));
        request->task.use_count += (uint32_t)config->task.dep_count;
    }
    MF_TRY(mf_kernel_function(kernel, request->detail.place->device, &out->function));
    mf_status status =
        choose_shape(config, out->function, request->detail.place, &request->detail.shape);
    return status == MF_OK ? MF_OK
                           : mf_fail(status, "launch of %s: %s", kernel->name, mf_last_error());
}

static inline mf_status submit(mf_scope *scope, const packed_launch *launch)
{
    if (!launch->request.detail.shape.grid[0])
        return MF_OK;
    if (launch->function->variables.count)
        return mf_submit_with_variables(scope, &launch->request, launch->function);
    return mf_submit(scope, &launch->request);
}

mf_status mf_launch(mf_scope *scope, mf_kernel *kernel, const mf_launch_config *config,
                    const mf_arg *args, size_t arg_count)
{
    packed_launch launch;
    MF_TRY(pack(scope, kernel, config, args, arg_count, &launch));
    return submit(scope, &launch);
}

/* Peers share one device's memory. Launches on different devices are ordered by their data. */
static mf_status add_peer(mf_scope *set, mf_kernel *kernel, const mf_set_launch *request)
{
    packed_launch launch;
    MF_TRY(pack(set, kernel, &request->config, request->args, request->arg_count, &launch));
    const mf_list *list = set->list;
    if (list->tasks.count && list->details.items[list->tasks.count - 1].place->device ==
                                 launch.request.detail.place->device)
        launch.request.task.flags = MF_TASK_PEER;
    for (size_t i = 0; set->depth == 1 && i < launch.request.task.use_count; i++)
        if (launch.operands[i].needs_value)
            MF_TRY(mf_check_written(launch.operands[i].datum));
    return submit(set, &launch);
}

mf_status mf_launch_set(mf_scope *scope, mf_kernel *kernel, const mf_set_launch *launches,
                        size_t count, size_t *launched)
{
    size_t good = 0;
    launched = launched ? launched : &good;
    *launched = 0;
    if (count == 0)
        return mf_fail(MF_INVALID_VALUE, "the stream set is empty");
    mf_scope *set;
    MF_TRY(mf_scope_open(scope, &set));
    mf_status refusal = MF_OK;
    while (*launched < count && (refusal = add_peer(set, kernel, &launches[*launched])) == MF_OK)
        ++*launched;
    char *reason = refusal == MF_OK ? NULL : mf_duplicate(mf_last_error());
    mf_status status = mf_scope_close_direct(set, set->recorded);
    mf_release(set);
    if (status != MF_OK)
        *launched = 0;
    else if (refusal != MF_OK)
        status = mf_fail(refusal, "%s", reason ? reason : "a launch of the set was refused");
    free(reason);
    return status;
}
