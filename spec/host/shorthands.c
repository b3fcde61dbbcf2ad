/* The kernels, data and host tasks that the scenarios work with. */
#include <pthread.h>

#include "harness.h"

static const char source[] =
    "#define EACH int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n)\n"
    "__global__ void add(int n, int *x, int v) { EACH x[i] += v; }\n"
    "__global__ void store(int n, int *x, int v) { EACH x[i] = v; }\n"
    "__global__ void accumulate(int n, int *x, const int *y) { EACH x[i] += y[i]; }\n"
    "__global__ void below(int n, int *x, const int *y, int limit) { EACH x[i] = y[i] < limit; }\n";

static const char *const names[] = {"add", "store", "accumulate", "below"};
static mf_kernel *kernels[COUNT_OF(names)];

static void compile(void)
{
    mf_module *module = NULL;
    OK(mf_module_create(source, NULL, &module));
    for (size_t i = 0; i < COUNT_OF(names); i++)
        OK(mf_module_kernel(module, names[i], NULL, &kernels[i]));
    mf_module_release(module);
}

mf_kernel *kernel(const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, compile);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(names[i], name) == 0)
            return kernels[i];
    fail(__FILE__, __LINE__, "no kernel is called %s", name);
}

mf_status apply(mf_scope *scope, const char *name, mf_data *data, mf_arg second, mf_place *place)
{
    mf_launch_config config = {.threads = mf_data_count(data), .task.place = place};
    mf_arg args[] = {INTEGER((int64_t)config.threads), DATA(data), second};
    args[1].mode = strcmp(name, "store") == 0 ? MF_WRITE : MF_INFER;
    return mf_launch(scope, kernel(name), &config, args, COUNT_OF(args));
}

mf_status add(mf_scope *scope, mf_data *data, int value)
{
    return apply(scope, "add", data, INTEGER(value), NULL);
}

mf_status below(mf_scope *scope, mf_data *flag, mf_data *data, int limit)
{
    mf_arg args[] = {INTEGER(1), DATA(flag), DATA(data), INTEGER(limit)};
    return mf_launch(scope, kernel("below"), &(mf_launch_config){.threads = 1}, args,
                     COUNT_OF(args));
}

mf_context *new_context(void)
{
    mf_context *context = NULL;
    OK(mf_context_create(NULL, &context));
    return context;
}

mf_data *new_data(mf_context *context, const mf_shape *shape, int value)
{
    mf_data *data = NULL;
    OK(mf_data_create(context, shape, &data));
    OK(mf_data_fill(mf_root(context), data, &value));
    return data;
}

mf_data *new_counter(mf_context *context)
{
    mf_data *data = NULL;
    OK(mf_data_create(context, &(mf_shape){.type = MF_I64}, &data));
    return data;
}

mf_data *slice(mf_data *data, uint64_t first, uint64_t count)
{
    mf_data *view = NULL;
    OK(mf_data_view(data, 1, &first, &count, &view));
    return view;
}

mf_status get_uniform(mf_data *data, int *value)
{
    int *values = calloc(mf_data_count(data), sizeof *values);
    CHECK(values);
    mf_status status = mf_data_get(data, values);
    for (size_t i = 0; status == MF_OK && i < mf_data_count(data); i++)
        EQUAL(values[i], values[0]);
    *value = values[0];
    free(values);
    return status;
}

int value_of(mf_data *data)
{
    int value = 0;
    OK(get_uniform(data, &value));
    return value;
}

static void count_release(void *payload)
{
    tally *counts = payload;
    counts->calls_at_release = counts->calls;
    counts->releases++;
}

mf_payload tally_payload(tally *counts)
{
    return (mf_payload){counts, count_release};
}

static mf_status count_call(void *payload, void *const *pointers)
{
    (void)pointers;
    tally *counts = payload;
    while (counts->held)
        nap(100);
    counts->calls++;
    return MF_OK;
}

static mf_status count_and_add(void *payload, void *const *pointers)
{
    ++*(int *)pointers[0];
    return count_call(payload, pointers);
}

mf_status launch_tally(mf_scope *scope, tally *counts, const mf_task_options *options)
{
    mf_payload payload = tally_payload(counts);
    bool has_data = options && options->dep_count;
    return mf_host_launch(scope, has_data ? count_and_add : count_call, &payload, options);
}
