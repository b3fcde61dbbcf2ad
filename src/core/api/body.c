/* Making bodies, and packing a call of one into a task. */
#include <inttypes.h>

#include "base/element_types.h"
#include "base/process.h"
#include "core/api/scope.h"
#include "core/data/data.h"
#include "core/device/place.h"
#include "core/state/sites.h"
#include "core/tasks/constants.h"
#include "core/tasks/mapping.h"
#include "core/tasks/variants.h"

#define MAX_TOTAL ((uint64_t)1 << 62)

/* With fewer indices and iterations, a kernel's time is that of its launch. */
#define SPECIALISE_FROM 4096

#define SITE_BYTES_PER_COMPILE 65536

static void destroy_body(void *self)
{
    mf_body *body = self;
    mf_free_variants(body);
    mf_release(body->quota);
    free(body->name);
    free(body->source);
    free(body->hints);
    free(body->slots);
    free(body->history);
    free(body);
}

static uint32_t words_of(const mf_body_parameter *parameter)
{
    if (parameter->kind == MF_BODY_VALUE)
        return (uint32_t)((mf_type_size(parameter->type) + 7) / 8);
    return mf_max(parameter->kind == MF_BODY_ARRAY ? 2 * parameter->rank : parameter->rank, 1);
}

static uint64_t words_between(uint32_t first, uint32_t end)
{
    uint64_t words = 0;
    for (uint32_t k = first; k < end && k < MF_WORD_TOTAL + MF_MAX_CONSTANT_WORDS; k++)
        words |= (uint64_t)1 << (k - MF_WORD_TOTAL);
    return words;
}

/* A line of elements, with no loop, has no arithmetic on sizes to save. */
static uint64_t find_size_words(const mf_body *body)
{
    uint64_t words =
        words_between(MF_WORD_TOTAL, MF_WORD_RANGE + MF_WORDS_PER_DIMENSION * body->rank);
    bool pays = body->rank > 1 || body->traits.loops;
    for (const mf_parameter_layout *slot = body->slots; slot < body->slots + body->slot_count;
         slot++) {
        const mf_body_parameter *parameter = &slot->parameter;
        bool is_size = parameter->kind == MF_BODY_VALUE && parameter->type == MF_I64;
        if (is_size || parameter->kind != MF_BODY_VALUE)
            words |= words_between(slot->word + !is_size, slot->word + words_of(parameter));
        pays |= is_size || parameter->rank > 1;
    }
    return pays && body->traits.cost ? words : 0;
}

static mf_status lay_out(mf_body *body, const mf_body_spec *spec)
{
    body->name = mf_duplicate(spec->name);
    body->source = mf_duplicate(spec->source);
    body->hints = mf_duplicate(spec->hints ? spec->hints : "");
    if (!body->name || !body->source || !body->hints)
        return MF_OUT_OF_MEMORY;
    MF_TRY(MF_NEW(body->slots, spec->parameter_count));
    body->word_count = MF_WORD_RANGE + MF_WORDS_PER_DIMENSION * spec->rank;
    for (size_t i = 0; i < spec->parameter_count; i++) {
        mf_body_parameter parameter = spec->parameters[i];
        parameter.rank = parameter.kind == MF_BODY_ELEMENT ? spec->rank
                         : parameter.kind == MF_BODY_ARRAY ? parameter.rank
                                                           : 0;
        /* Blocks keep copies only of the types that have atomics of their own. */
        parameter.update = parameter.type < MF_TOKEN ? parameter.update : MF_NO_REDUCTION;
        if (!mf_type_size(parameter.type) || parameter.rank > MF_MAX_RANK)
            return mf_fail(MF_INVALID_VALUE,
                           "parameter %zu of %s has no element type, or too many dimensions", i + 1,
                           spec->name);
        body->slots[i] = (mf_parameter_layout){parameter, body->word_count, body->data_count};
        body->word_count += words_of(&parameter);
        body->updates |= parameter.update != MF_NO_REDUCTION;
        body->data_count += parameter.kind != MF_BODY_VALUE;
    }
    body->word_count += body->reduction ? 2 : 0;
    body->size_words = find_size_words(body);
    if (spec->parameter_count > MF_MAX_ARGUMENTS ||
        body->word_count * sizeof(uint64_t) > MF_MAX_ARGUMENT_BYTES)
        return mf_fail(MF_INVALID_VALUE,
                       "%s uses too many data and numbers: at most %d, in %d bytes", spec->name,
                       MF_MAX_ARGUMENTS, MF_MAX_ARGUMENT_BYTES);
    return mf_intern_sites(spec->sites ? spec->sites : "", &body->sites);
}

mf_status mf_body_create(const mf_body_spec *spec, mf_body **out)
{
    MF_TRY(mf_check_process());
    if (spec->rank > MF_MAX_RANK)
        return mf_fail(MF_INVALID_VALUE, "a range has at most %d dimensions", MF_MAX_RANK);
    if (spec->reduction && !mf_type_is_number(spec->result_type))
        return mf_fail(MF_INVALID_VALUE, "this reduction needs a number for its result, not %s",
                       mf_type_name(spec->result_type));
    if (spec->reduction >= MF_BAND && spec->reduction <= MF_BXOR && spec->result_type >= MF_F32)
        return mf_fail(MF_INVALID_VALUE, "a bitwise reduction needs an integer scalar, not %s",
                       mf_type_name(spec->result_type));
    /* This pays for its first kernel, and for its sites, which are kept for good. */
    size_t site_bytes = spec->sites ? strlen(spec->sites) : 0;
    MF_TRY(mf_quota_take(spec->quota, MF_QUOTA_COMPILES, 1 + site_bytes / SITE_BYTES_PER_COMPILE));
    mf_body *body;
    MF_TRY(MF_NEW(body, 1));
    mf_object_init(&body->object, destroy_body);
    body->quota = mf_retain(spec->quota);
    body->checks = (spec->sites && *spec->sites) || spec->traits.stoppable;
    body->rank = spec->rank;
    body->slot_count = spec->parameter_count;
    body->reduction = spec->scan ? MF_NO_REDUCTION : spec->reduction;
    body->scan = spec->scan;
    body->scan_operation = spec->reduction;
    body->result_type = spec->result_type;
    body->traits = spec->traits;
    mf_status status = lay_out(body, spec);
    if (status == MF_OK)
        *out = body;
    else
        mf_release(body);
    return status;
}

void mf_body_release(mf_body *body)
{
    mf_release(body);
}

static mf_status pack_range(const mf_body *body, const mf_range *range, uint64_t *words)
{
    uint64_t total = 1;
    bool overflow = false;
    bool empty = false;
    for (size_t k = 0; k < body->rank; k++) {
        uint64_t *dimension = &words[MF_WORD_RANGE + MF_WORDS_PER_DIMENSION * k];
        dimension[0] = (uint64_t)range->first[k];
        dimension[1] = range->end[k] > range->first[k]
                           ? (uint64_t)range->end[k] - (uint64_t)range->first[k]
                           : 0;
        dimension[2] = k && dimension[1] ? UINT64_MAX / dimension[1] : 0;
        overflow |= __builtin_mul_overflow(total, dimension[1], &total) || total > MAX_TOTAL;
        empty |= dimension[1] == 0;
    }
    words[MF_WORD_FAULT] = words[MF_WORD_WORKSPACE] = words[MF_WORD_GATE] = 0;
    words[MF_WORD_SITES] = body->sites;
    words[MF_WORD_TOTAL] = total;
    return overflow && !empty ? mf_fail(MF_INVALID_VALUE, "a range holds at most 2^62 indices")
                              : MF_OK;
}

static mf_status pack_data(const mf_context *context, const mf_parameter_layout *slot,
                           const mf_data *data, uint64_t *words, mf_operand *operand)
{
    const mf_body_parameter *parameter = &slot->parameter;
    MF_TRY(mf_operand_of(context, data, parameter->writes ? MF_READ_WRITE : MF_READ,
                         slot->word * sizeof *words, operand));
    const mf_shape *shape = &data->shape;
    if (shape->type != parameter->type || shape->rank != parameter->rank)
        return mf_fail(MF_INVALID_VALUE, "expected %s data of %u dimensions, got %s of %u",
                       mf_type_name(parameter->type), parameter->rank, mf_type_name(shape->type),
                       shape->rank);
    operand->needs_value = parameter->reads;
    uint64_t *at = &words[slot->word];
    *at++ = data->byte_offset;
    for (size_t k = 0; parameter->kind == MF_BODY_ARRAY && k < shape->rank; k++)
        *at++ = shape->extents[k];
    for (size_t k = 0; k + 1 < shape->rank; k++)
        *at++ = shape->strides[k];
    if (parameter->kind != MF_BODY_ELEMENT || words[MF_WORD_TOTAL] == 0)
        return MF_OK;
    for (size_t k = 0; k < shape->rank; k++) {
        const uint64_t *dimension = &words[MF_WORD_RANGE + MF_WORDS_PER_DIMENSION * k];
        if (dimension[0] > shape->extents[k] || dimension[1] > shape->extents[k] - dimension[0])
            return mf_fail(MF_OUT_OF_BOUNDS,
                           "%" PRIu64 " indices from %" PRId64 " reach outside [0, %" PRIu64 ")",
                           dimension[1], (int64_t)dimension[0], shape->extents[k]);
    }
    if (parameter->always_writes && !parameter->reads && words[MF_WORD_TOTAL] == data->count)
        operand->mode = MF_WRITE;
    return MF_OK;
}

static mf_status pack_parameter(const mf_context *context, const mf_parameter_layout *slot,
                                const mf_arg *arg, uint64_t *words, mf_operand *operands)
{
    if (slot->parameter.kind != MF_BODY_VALUE)
        return arg->kind == MF_ARG_DATA
                   ? pack_data(context, slot, arg->as.data, words, &operands[slot->operand])
                   : mf_fail(MF_INVALID_VALUE, "expected data");
    words[slot->word + words_of(&slot->parameter) - 1] = 0;
    if (arg->kind != MF_ARG_BYTES || arg->size != mf_type_size(slot->parameter.type))
        return mf_convert(arg, slot->parameter.type, &words[slot->word]);
    memcpy(&words[slot->word], arg->as.pointer, arg->size);
    return MF_OK;
}

static mf_status pack_result(const mf_context *context, const mf_body *body,
                             const mf_access *result, uint64_t *words, mf_operand *operand)
{
    size_t word = body->word_count - 2;
    if (!result || result->mode == MF_READ)
        return mf_fail(MF_INVALID_VALUE, "a reduction needs a scalar that it may write");
    bool accumulates = result->mode == MF_READ_WRITE;
    MF_TRY(mf_operand_of(context, result->data, accumulates ? MF_READ_WRITE : MF_WRITE,
                         word * sizeof *words, operand));
    if (result->data->count != 1 || result->data->shape.type != body->result_type)
        return mf_fail(MF_INVALID_VALUE, "the result of the reduction must be one %s",
                       mf_type_name(body->result_type));
    operand->needs_value = accumulates;
    words[word] = result->data->byte_offset;
    words[word + 1] = accumulates;
    return MF_OK;
}

static mf_launch_way likely_way(const mf_scope *scope)
{
    const mf_context *context = scope->context;
    bool on_stream = scope->depth == 0 && context->optimize && !context->check &&
                     !atomic_load_explicit(&context->batching, memory_order_relaxed);
    return on_stream ? MF_ON_STREAM : MF_IN_PLAN;
}

mf_status mf_for_each(mf_scope *scope, mf_body *body, const mf_range *range, const mf_arg *args,
                      size_t arg_count, const mf_access *result, const mf_task_options *options)
{
    uint64_t words[MF_MAX_ARGUMENT_BYTES / sizeof(uint64_t)];
    mf_operand operands[2 * MF_MAX_ARGUMENTS + 1];
    mf_task_request request = {
        .options = options ? options : &mf_no_options, .operands = operands, .arguments = words};
    MF_TRY(mf_scope_admit(scope, request.options, &request.detail.place));
    if (arg_count != body->slot_count)
        return mf_fail(MF_INVALID_VALUE, "%s takes %zu arguments, got %zu", body->name,
                       body->slot_count, arg_count);
    MF_TRY(pack_range(body, range, words));
    for (size_t i = 0; i < arg_count; i++)
        MF_TRY(pack_parameter(scope->context, &body->slots[i], &args[i], words, operands));
    size_t count = body->data_count;
    for (size_t i = 0; body->reads_unwritten && i < count; i++)
        operands[i].needs_value = false;
    if (body->reduction)
        MF_TRY(pack_result(scope->context, body, result, words, &operands[count++]));
    MF_TRY(mf_operands_of_deps(scope->context, request.options, operands + count, NULL, 0));
    count += request.options->dep_count;
    if (words[MF_WORD_TOTAL] == 0 && !body->reduction)
        return MF_OK;

    request.task = (mf_task){.body = body,
                             .use_count = (uint32_t)count,
                             .byte_count = (uint16_t)(body->word_count * sizeof *words)};
    mf_piece piece = {body, words, operands, count};
    mf_device *device = request.detail.place->device;
    mf_choose_mapping(device, &piece, range->loop_length, words);
    bool is_large = (double)words[MF_WORD_TOTAL] * (1 + range->loop_length) >= SPECIALISE_FROM;
    words[MF_WORD_CONSTANTS] = body->size_words && is_large ? mf_steady_words(body, words) : 0;
    MF_TRY(mf_find_variant(body, &piece, device, likely_way(scope), &request.task.kernel));
    request.detail.shape =
        mf_generated_shape(device, mf_mapping_of(words), &piece, body->reduction);
    return mf_submit(scope, &request);
}
