/* Together these call every function of the C interface that can run out of anything. */
#include "trials.h"

#include <unistd.h>

#include "base/error.h"
#include "own.h"

#define ROOT (mf_root(self->context))
#define HEAD (mf_head(self->context))
#define EXPECT(data, value) MF_TRY(expect(__LINE__, (data), (value)))

static mf_status expect(int line, mf_data *data, int expected)
{
    int value = 0;
    MF_TRY(get_uniform(data, &value));
    check_equal(__FILE__, line, "the data", value, expected);
    return MF_OK;
}

static mf_status filled(kit *self, uint64_t count, int value, mf_data **out)
{
    MF_TRY(mf_data_create(self->context, VECTOR(count), out));
    return mf_data_fill(ROOT, *out, &value);
}

static void set_memory(kit *self, int value)
{
    for (int i = 0; i < TRIAL_COUNT; i++)
        self->memory[i] = value;
}

/* Its call takes the context's lock, and then fails with a message of its own. */
static void release_payload(void *payload)
{
    kit *self = payload;
    (void)mf_context_dot(self->context, &(char *){NULL});
    self->payloads--;
}

static mf_payload new_payload(kit *self)
{
    self->payloads++;
    return (mf_payload){self, release_payload};
}

mf_status try_values(kit *self)
{
    mf_data **data = self->data;
    set_memory(self, 3);
    MF_TRY(mf_data_create(self->context, MATRIX(8, 8), &data[0]));
    MF_TRY(mf_data_set_name(data[0], "square"));
    MF_TRY(mf_data_set(ROOT, data[0], self->memory));
    MF_TRY(mf_data_view(data[0], 2, (uint64_t[]){0, 0}, (uint64_t[]){8, 4}, &data[1]));
    MF_TRY(mf_data_view(data[0], 2, (uint64_t[]){0, 4}, (uint64_t[]){8, 4}, &data[2]));
    MF_TRY(mf_data_fill(ROOT, data[1], &(int){5}));
    EXPECT(data[2], 3);
    MF_TRY(mf_data_copy(ROOT, data[2], data[1]));
    MF_TRY(mf_data_reshape(data[0], 1, (uint64_t[]){TRIAL_COUNT}, &data[3]));
    MF_TRY(mf_data_view(data[3], 1, (uint64_t[]){0}, (uint64_t[]){40}, &data[4]));
    MF_TRY(mf_data_view(data[3], 1, (uint64_t[]){24}, (uint64_t[]){40}, &data[5]));
    MF_TRY(add(ROOT, data[4], 1));
    MF_TRY(mf_data_fill(ROOT, data[4], &(int){7}));
    MF_TRY(mf_data_copy(ROOT, data[5], data[4]));
    EXPECT(data[3], 7);
    MF_TRY(mf_data_set(ROOT, data[1], self->memory));
    EXPECT(data[1], 3);
    return MF_OK;
}

mf_status try_wrapped(kit *self)
{
    mf_data **data = self->data;
    mf_payload owner = new_payload(self);
    void *pointer = NULL;
    bool ready = false;
    set_memory(self, 1);
    MF_TRY(mf_data_wrap(self->context, VECTOR(TRIAL_COUNT), self->memory, NULL, &owner, &data[0]));
    MF_TRY(mf_data_pinned(self->context, VECTOR(TRIAL_COUNT), &data[1], &pointer));
    MF_TRY(mf_data_prefetch(data[0], NULL));
    MF_TRY(add(ROOT, data[0], 1));
    MF_TRY(apply(ROOT, "accumulate", data[1], DATA(data[0]), NULL));
    MF_TRY(mf_data_flush(data[1]));
    MF_TRY(mf_data_ready(data[1], &ready));
    MF_TRY(mf_sync(self->context));
    CHECK(self->memory[9] == 2 && ((int *)pointer)[9] == 2);
    set_memory(self, 10);
    MF_TRY(mf_data_touch(data[0]));
    MF_TRY(add(ROOT, data[0], 1));
    MF_TRY(mf_data_detach(data[0]));
    EQUAL(self->memory[9], 11);
    MF_TRY(add(ROOT, data[1], 1));
    MF_TRY(mf_fence(self->context, &pointer));
    MF_TRY(mf_poll(self->context, &ready));
    EXPECT(data[1], 3);
    return MF_OK;
}

/* Adds `value` to the first datum, through a temp, in two scopes. It leaves the outer one open. */
static mf_status record_sum(kit *self, int value, mf_data **temp)
{
    MF_TRY(mf_push(self->context));
    MF_TRY(mf_data_temp(HEAD, VECTOR(TRIAL_COUNT), temp));
    MF_TRY(mf_data_fill(HEAD, *temp, &value));
    MF_TRY(mf_push(self->context));
    MF_TRY(apply(HEAD, "accumulate", self->data[0], DATA(*temp), NULL));
    return mf_pop(self->context);
}

mf_status try_scopes(kit *self)
{
    MF_TRY(filled(self, TRIAL_COUNT, 0, &self->data[0]));
    for (int round = 1; round <= 3; round++) {
        MF_TRY(record_sum(self, round, &self->data[round]));
        MF_TRY(mf_pop(self->context));
    }
    EXPECT(self->data[0], 6);
    return MF_OK;
}

mf_status try_graphs(kit *self)
{
    void *handle = NULL;
    MF_TRY(filled(self, TRIAL_COUNT, 0, &self->data[0]));
    MF_TRY(record_sum(self, 2, &self->data[1]));
    MF_TRY(mf_pop_graph(self->context, &self->graph));
    MF_TRY(mf_graph_launch(ROOT, self->graph, NULL));
    MF_TRY(mf_scope_open(ROOT, &self->scopes[0]));
    MF_TRY(mf_graph_launch(self->scopes[0], self->graph, NULL));
    MF_TRY(mf_scope_close(self->scopes[0]));
    MF_TRY(mf_graph_dot(self->graph, &self->text));
    CHECK(strstr(self->text, "accumulate") && strrchr(self->text, '}'));
    MF_TRY(mf_graph_handle(self->graph, &handle));
    MF_TRY(mf_graph_exec(self->graph, &handle));
    MF_TRY(mf_graph_stream(self->graph, &handle));
    MF_TRY(mf_graph_launch(ROOT, self->graph, NULL));
    EXPECT(self->data[0], 6);
    return MF_OK;
}

/* Closes the first scope, which adds to the first datum, as a loop that takes that to `limit`. */
static mf_status close_loop_below(kit *self, int limit)
{
    mf_data **data = self->data;
    MF_TRY(filled(self, 1, 1, &data[1]));
    MF_TRY(mf_data_create(self->context, &(mf_shape){.type = MF_I64}, &data[2]));
    MF_TRY(below(self->scopes[0], data[1], data[0], limit));
    return mf_scope_close_loop(self->scopes[0],
                               &(mf_loop){.counter = data[2], .condition = data[1], .max = 100});
}

mf_status try_control(kit *self)
{
    mf_data **data = self->data;
    mf_scope **scopes = self->scopes;
    MF_TRY(filled(self, TRIAL_COUNT, 0, &data[0]));
    MF_TRY(mf_scope_open(ROOT, &scopes[0]));
    MF_TRY(add(scopes[0], data[0], 1));
    MF_TRY(close_loop_below(self, 5));
    MF_TRY(mf_scope_open(ROOT, &scopes[1]));
    MF_TRY(mf_scope_open(ROOT, &scopes[2]));
    MF_TRY(add(scopes[1], data[0], 10));
    MF_TRY(add(scopes[2], data[0], 100));
    MF_TRY(mf_scope_close_branch(scopes[1], scopes[2], data[1]));
    EXPECT(data[0], 105);
    return MF_OK;
}

mf_status try_profile(kit *self)
{
    mf_profile *profile;
    const mf_profile_row *rows = NULL;
    size_t count = 0;
    MF_TRY(mf_profile_begin(self->context, &profile));
    mf_status status = try_control(self);
    if (status == MF_OK)
        status = mf_profile_end(profile, &rows, &count);
    uint64_t most_calls = 0;
    for (size_t i = 0; i < count; i++) {
        CHECK(i == 0 || rows[i].seconds <= rows[i - 1].seconds);
        most_calls = rows[i].calls > most_calls ? rows[i].calls : most_calls;
    }
    CHECK(status != MF_OK || most_calls >= 5);
    mf_profile_release(profile);
    return status;
}

static mf_status increment(void *payload, void *const *pointers)
{
    CHECK(((kit *)payload)->payloads > 0);
    ++*(int *)pointers[0];
    return MF_OK;
}

static mf_status launch_increment(kit *self, mf_scope *scope)
{
    mf_payload payload = new_payload(self);
    return mf_host_launch(scope, increment, &payload, ON({self->data[0], MF_READ_WRITE}));
}

mf_status try_host_tasks(kit *self)
{
    MF_TRY(filled(self, 1, 0, &self->data[0]));
    MF_TRY(launch_increment(self, ROOT));
    MF_TRY(mf_push(self->context));
    MF_TRY(launch_increment(self, HEAD));
    MF_TRY(mf_pop(self->context));
    MF_TRY(mf_scope_open(ROOT, &self->scopes[0]));
    MF_TRY(launch_increment(self, self->scopes[0]));
    MF_TRY(close_loop_below(self, 4));
    MF_TRY(add(ROOT, self->data[0], 10));
    EXPECT(self->data[0], 14);
    return MF_OK;
}

mf_status try_awaits(kit *self)
{
    int fd;
    MF_TRY(mf_context_fd(self->context, &fd));
    MF_TRY(filled(self, 1, 0, &self->data[0]));
    MF_TRY(mf_scope_open(ROOT, &self->scopes[0]));
    MF_TRY(launch_increment(self, self->scopes[0]));
    MF_TRY(close_loop_below(self, 4));
    MF_TRY(mf_sync_within(self->context, 60));
    EXPECT(self->data[0], 4);
    return MF_OK;
}

mf_status store_as_library(mf_scope *scope, mf_data *data, int value)
{
    mf_library_task *task = NULL;
    MF_TRY(mf_library_begin(scope, ON({data, MF_WRITE}), 100, &task));
    int *pointer = mf_library_pointers(task)[0];
    if (on_gpu)
        CUDA(cuMemsetD32Async, pointer, (unsigned)value, 1, mf_library_stream(task));
    else
        *pointer = value;
    return mf_library_end(task, true);
}

mf_status try_library_tasks(kit *self)
{
    MF_TRY(filled(self, 1, 0, &self->data[0]));
    MF_TRY(store_as_library(ROOT, self->data[0], 4));
    MF_TRY(add(ROOT, self->data[0], 1));
    EXPECT(self->data[0], 5);
    if (!on_gpu)
        return MF_OK;
    MF_TRY(mf_push(self->context));
    MF_TRY(store_as_library(HEAD, self->data[0], 8));
    MF_TRY(mf_pop(self->context));
    EXPECT(self->data[0], 8);
    return MF_OK;
}

static mf_status add_to_halves(kit *self)
{
    mf_set_launch launches[2];
    mf_arg args[2][3];
    MF_TRY(mf_stream_set(self->context, NULL, 1, &self->places[2]));
    MF_TRY(mf_stream_set(self->context, &self->places[0], 1, &self->places[3]));
    for (uint64_t i = 0, half = TRIAL_COUNT / 2; i < 2; i++) {
        MF_TRY(mf_data_view(self->data[0], 1, &(uint64_t){i * half}, &half, &self->data[1 + i]));
        args[i][0] = INTEGER((int64_t)half);
        args[i][1] = DATA(self->data[1 + i]);
        args[i][2] = INTEGER(1);
        launches[i] =
            (mf_set_launch){{.threads = half, .task.place = self->places[2 + i]}, args[i], 3};
    }
    return mf_launch_set(ROOT, kernel("add"), launches, 2, NULL);
}

mf_status try_places(kit *self)
{
    mf_pool *pools[2];
    void *stream = NULL;
    MF_TRY(mf_place_device("cpu:1", &self->places[0]));
    MF_TRY(mf_place_stream(self->stream, &self->places[1]));
    MF_TRY(mf_resources_create(1, 1, &self->resources));
    MF_TRY(mf_resources_pools(self->resources, self->places[0], &pools[0], &pools[1]));
    MF_TRY(mf_pool_next(pools[0], &stream));
    MF_TRY(filled(self, TRIAL_COUNT, 0, &self->data[0]));
    MF_TRY(add_to_halves(self));
    MF_TRY(mf_data_release_stream(self->data[0], self->stream));
    MF_TRY(mf_data_acquire_stream(self->data[0], self->stream));
    MF_TRY(mf_push(self->context));
    MF_TRY(apply(HEAD, "add", self->data[0], INTEGER(10), self->places[1]));
    MF_TRY(mf_push_affinity(self->context, self->places, 1));
    mf_status status = add(HEAD, self->data[0], 100);
    OK(mf_pop_affinity(self->context));
    MF_TRY(status);
    MF_TRY(mf_pop(self->context));
    EXPECT(self->data[0], 111);
    return MF_OK;
}

/* Where DLPack's header is missing, there is nothing to try. */
mf_status try_dlpack(kit *self)
{
#if __has_include(<dlpack/dlpack.h>)
    struct DLManagedTensorVersioned *tensor;
    struct head {
        uint32_t version[2];
        void *manager;
        void (*deleter)(struct DLManagedTensorVersioned *);
    };
    MF_TRY(filled(self, TRIAL_COUNT, 1, &self->data[0]));
    MF_TRY(mf_data_to_dlpack(self->data[0], self->stream, &tensor));
    mf_status status = mf_data_from_dlpack(self->context, tensor, self->stream, &self->data[1]);
    if (status != MF_OK) {
        ((struct head *)tensor)->deleter(tensor);
        return status;
    }
    MF_TRY(add(ROOT, self->data[1], 10));
    EXPECT(self->data[0], 11);
#endif
    (void)self;
    return MF_OK;
}

static mf_status save_and_load(kit *self, const char *path)
{
    MF_TRY(filled(self, TRIAL_COUNT, 1, &self->data[0]));
    MF_TRY(mf_push(self->context));
    MF_TRY(mf_data_temp(HEAD, VECTOR(TRIAL_COUNT), &self->data[1]));
    MF_TRY(mf_data_copy(HEAD, self->data[1], self->data[0]));
    MF_TRY(apply(HEAD, "accumulate", self->data[0], DATA(self->data[1]), NULL));
    MF_TRY(mf_pop_graph(self->context, &self->graph));
    MF_TRY(mf_graph_save(self->graph, path, &(mf_named_data){"x", self->data[0]}, 1));
    mf_graph_release(self->graph);
    self->graph = NULL;
    MF_TRY(mf_graph_load(self->context, path, &self->graph));
    MF_TRY(mf_graph_data(self->graph, "x", &self->data[2]));
    MF_TRY(mf_graph_launch(ROOT, self->graph, NULL));
    EXPECT(self->data[2], 2);
    return MF_OK;
}

mf_status try_saving(kit *self)
{
    char path[] = "/dev/shm/moonflow-saved-XXXXXX"; /* where a save waits for no disk */
    CHECK(close(mkstemp(path)) == 0);
    mf_status status = save_and_load(self, path);
    unlink(path);
    return status;
}

mf_status try_batches(kit *self)
{
    MF_TRY(filled(self, TRIAL_COUNT, 0, &self->data[0]));
    for (int round = 1; round <= 6; round++) {
        for (int i = 0; i < 5; i++)
            MF_TRY(add(ROOT, self->data[0], round));
        MF_TRY(mf_flush(self->context));
    }
    EXPECT(self->data[0], 5 * 21);
    return MF_OK;
}

/* For a context that has room for two of the data, and keeps a trace. */
mf_status try_eviction(kit *self)
{
    for (int i = 0; i < 4; i++)
        MF_TRY(filled(self, TRIAL_COUNT, i, &self->data[i]));
    for (int i = 1; i < 4; i++)
        MF_TRY(apply(ROOT, "accumulate", self->data[0], DATA(self->data[i]), NULL));
    EXPECT(self->data[0], 6);
    EXPECT(self->data[1], 1);
    MF_TRY(mf_context_dot(self->context, &self->text));
    CHECK(strstr(self->text, "accumulate") && strrchr(self->text, '}'));
    return MF_OK;
}
