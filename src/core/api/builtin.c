/* The built-in bodies, made on first use for each element type and rank, and kept for good. */
#include "core/api/builtin.h"

#include "core/data/data.h"
#include "core/state/thread.h"
#include "core/tasks/body.h"

typedef enum builtin {
    FILL,
    COPY,
    UNCHECKED_COPY,
    COUNT,
    COUNT_AND_TEST,
    COUNT_TEST_AND_SHUT,
    BRANCH,
    BUILTINS
} builtin;

#define SCALAR(of, read, written)                                                                  \
    {                                                                                              \
        .kind = MF_BODY_ARRAY, .type = (of), .reads = (read), .writes = (written)                  \
    }
#define VALUE(of)                                                                                  \
    {                                                                                              \
        .kind = MF_BODY_VALUE, .type = (of)                                                        \
    }
#define TARGET                                                                                     \
    {                                                                                              \
        .kind = MF_BODY_ELEMENT, .type = MF_TOKEN, .writes = true, .always_writes = true           \
    }
#define SOURCE                                                                                     \
    {                                                                                              \
        .kind = MF_BODY_ELEMENT, .type = MF_TOKEN, .reads = true                                   \
    }

/* MF_TOKEN stands for the element type, which the text calls T. */
static const struct {
    const char *name;
    const char *templates;
    const char *text; /* from after the indices */
    size_t count;
    mf_body_parameter parameters[7];
} models[BUILTINS] = {
    {"fill",
     "template <class E>",
     "E &target, T value) { target.set(value); }",
     2,
     {TARGET, VALUE(MF_TOKEN)}},
    {"copy",
     "template <class E, class F>",
     "E &target, F &source) { target.set(source.get()); }",
     2,
     {TARGET, SOURCE}},
    {"copy",
     "template <class E, class F>",
     "E &target, F &source) { target.set(source.get()); }",
     2,
     {TARGET, SOURCE}},
    {"loop",
     "",
     "const mf_array<i64, 0> &counter, u8 first, u64 max, u64 condition) {\n"
     "    mf_set_condition(condition, mf_step_loop(guard, counter.data, first, max, false)); }",
     4,
     {SCALAR(MF_I64, false, true), VALUE(MF_U8), VALUE(MF_U64), VALUE(MF_U64)}},
    {"loop",
     "",
     "const mf_array<i64, 0> &counter, u8 first, u64 max, const mf_array<T, 0> &test, u8 until,\n"
     "u64 condition) {\n"
     "    mf_set_condition(condition, mf_step_loop(guard, counter.data, first, max, true) &&\n"
     "        (*test.data != 0) != until); }",
     6,
     {SCALAR(MF_I64, false, true), VALUE(MF_U8), VALUE(MF_U64), SCALAR(MF_TOKEN, true, false),
      VALUE(MF_U8), VALUE(MF_U64)}},
    {"loop",
     "",
     "const mf_array<i64, 0> &counter, u8 first, u64 max, const mf_array<T, 0> &test, u8 until,\n"
     "const mf_array<i64, 1> &gates, u64 condition) {\n"
     "    bool go = mf_step_loop(guard, counter.data, first, max, true) &&\n"
     "        (*test.data != 0) != until;\n"
     "    for (i64 i = 0; i < gates.extent[0] && !go; i++) gates.data[i] = 0;\n"
     "    mf_set_condition(condition, go); }",
     7,
     {SCALAR(MF_I64, false, true),
      VALUE(MF_U8),
      VALUE(MF_U64),
      SCALAR(MF_TOKEN, true, false),
      VALUE(MF_U8),
      {.kind = MF_BODY_ARRAY, .type = MF_I64, .rank = 1, .writes = true},
      VALUE(MF_U64)}},
    {"branch",
     "",
     "const mf_array<i32, 0> &flag, const mf_array<T, 0> &test, u8 invert, u64 condition) {\n"
     "    *flag.data = *test.data != 0;\n"
     "    mf_set_condition(condition, *flag.data != invert); }",
     4,
     {SCALAR(MF_I32, false, true), SCALAR(MF_TOKEN, true, false), VALUE(MF_U8), VALUE(MF_U64)}},
};

static mf_status create(builtin which, mf_type type, uint32_t rank, bool stoppable, mf_body **out)
{
    mf_body_parameter parameters[MF_COUNT_OF(models->parameters)];
    for (size_t i = 0; i < models[which].count; i++) {
        parameters[i] = models[which].parameters[i];
        parameters[i].type = parameters[i].type == MF_TOKEN ? type : parameters[i].type;
    }
    mf_text source = {0};
    mf_text_format(&source, "typedef %s T;\n%s MF_INLINE void run(const mf_guard &guard, ",
                   mf_type_device_name(type), models[which].templates);
    for (size_t k = 0; k < rank; k++)
        mf_text_put(&source, "i64, ");
    mf_text_put(&source, models[which].text);
    mf_status status = mf_text_status(&source);
    if (status == MF_OK)
        status = mf_body_create(&(mf_body_spec){.name = models[which].name,
                                                .source = source.items,
                                                .rank = rank,
                                                .parameters = parameters,
                                                .parameter_count = models[which].count,
                                                .traits.stoppable = stoppable},
                                out);
    mf_text_free(&source);
    MF_TRY(status);
    (*out)->prepares = which < COUNT;
    (*out)->sets_condition = which >= COUNT;
    (*out)->reads_unwritten = which == UNCHECKED_COPY;
    return MF_OK;
}

static mf_status submit(mf_scope *scope, mf_place *place, builtin which, const mf_shape *shape,
                        const mf_arg *args)
{
    static _Atomic(mf_body *) bodies[2][MF_MAX_TYPES][BUILTINS][MF_MAX_RANK + 1];
    /* The runtime's own fills name a place, and must run whole: a loop's end may depend on them. */
    bool stoppable = scope->context->restricted && !place;
    _Atomic(mf_body *) *slot = &bodies[stoppable][shape->type][which][shape->rank];
    if (!*slot) {
        mf_body *created;
        mf_body *none = NULL;
        MF_TRY(create(which, shape->type, shape->rank, stoppable, &created));
        if (!atomic_compare_exchange_strong(slot, &none, created))
            mf_release(created);
    }
    mf_range range = {0};
    for (size_t k = 0; k < shape->rank; k++)
        range.end[k] = (int64_t)shape->extents[k];
    return mf_for_each(scope, *slot, &range, args, models[which].count, NULL,
                       &(mf_task_options){.place = place, .section = mf_this_thread.section});
}

/* An argument for contiguous data under the extents of `model`. It borrows `view`. */
static mf_arg reshaped(mf_data *data, const mf_shape *model, mf_data *view)
{
    if (!mf_is_contiguous(data->region))
        return (mf_arg){.kind = MF_ARG_DATA, .as.data = data};
    *view = (mf_data){.datum = data->datum,
                      .region = data->region,
                      .byte_offset = data->byte_offset,
                      .count = data->count,
                      .freed = data->freed,
                      .read_only = data->read_only,
                      .shape = *model};
    view->shape.type = data->shape.type;
    for (uint64_t k = model->rank, stride = 1; k-- > 0; stride *= model->extents[k])
        view->shape.strides[k] = stride;
    return (mf_arg){.kind = MF_ARG_DATA, .as.data = view};
}

/* Contiguous data is one row, whatever its shape, so that few kernels serve. */
static mf_shape working_shape(const mf_data *data)
{
    return mf_is_contiguous(data->region) ? (mf_shape){data->shape.type, 1, {data->count}, {1}}
                                          : data->shape;
}

static mf_arg whole_number(uint64_t value)
{
    return (mf_arg){.kind = MF_ARG_UNSIGNED, .as.unsigned_integer = value};
}

mf_status mf_fill(mf_scope *scope, mf_place *place, mf_data *data, const void *value)
{
    mf_data view;
    mf_shape shape = working_shape(data);
    mf_arg args[] = {
        reshaped(data, &shape, &view),
        {.kind = MF_ARG_BYTES, .size = data->datum->element_size, .as.pointer = value}};
    return submit(scope, place, FILL, &shape, args);
}

static mf_status copy(mf_scope *scope, mf_place *place, builtin which, mf_data *target,
                      mf_data *source)
{
    mf_data views[2];
    mf_shape shape = working_shape(mf_is_contiguous(target->region) ? source : target);
    mf_arg args[] = {reshaped(target, &shape, &views[0]), reshaped(source, &shape, &views[1])};
    return submit(scope, place, which, &shape, args);
}

mf_status mf_copy(mf_scope *scope, mf_place *place, mf_data *target, mf_data *source)
{
    return copy(scope, place, COPY, target, source);
}

mf_status mf_copy_unchecked(mf_scope *scope, mf_place *place, mf_data *target, mf_data *source)
{
    return copy(scope, place, UNCHECKED_COPY, target, source);
}

mf_status mf_loop_step(mf_scope *scope, mf_place *place, const mf_loop *loop, bool first,
                       mf_data *gates)
{
    mf_data views[2];
    bool tests = loop->condition && !(first && loop->until);
    mf_shape scalar = {.type = tests ? loop->condition->shape.type : MF_I64};
    mf_arg args[] = {reshaped(loop->counter, &scalar, &views[0]),
                     whole_number(first),
                     whole_number(loop->max),
                     tests ? reshaped(loop->condition, &scalar, &views[1]) : whole_number(0),
                     whole_number(loop->until),
                     gates ? (mf_arg){.kind = MF_ARG_DATA, .as.data = gates} : whole_number(0),
                     whole_number(0)};
    return submit(scope, place,
                  gates   ? COUNT_TEST_AND_SHUT
                  : tests ? COUNT_AND_TEST
                          : COUNT,
                  &scalar, args);
}

mf_status mf_branch_step(mf_scope *scope, mf_place *place, mf_data *flag, mf_data *condition,
                         bool invert)
{
    mf_data views[2];
    mf_shape scalar = {.type = condition->shape.type};
    mf_arg args[] = {reshaped(flag, &scalar, &views[0]), reshaped(condition, &scalar, &views[1]),
                     whole_number(invert), whole_number(0)};
    return submit(scope, place, BRANCH, &scalar, args);
}
