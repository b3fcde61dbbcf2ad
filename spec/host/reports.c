/* Who is told of a late failure, and of a warning. */
#include "harness.h"

static mf_status refuse(void *payload, void *const *pointers)
{
    (void)payload;
    (void)pointers;
    return MF_IO_ERROR;
}

typedef struct readers {
    mf_data *unrelated;
    mf_data *derived;
} readers;

static void read_unrelated(int index, void *shared)
{
    (void)index;
    const readers *data = shared;
    for (bool idle = false; !idle;)
        OK(mf_poll(mf_data_context(data->unrelated), &idle));
    EQUAL(value_of(data->unrelated), 7);
}

static void read_derived(int index, void *shared)
{
    (void)index;
    int value;
    REFUSED(get_uniform(((const readers *)shared)->derived, &value), MF_TASK_FAILED, "io_error");
}

SCENARIO(failure_finds_its_reader, "threads",
         "returns a host task's failure to its own thread or a reader of its data, and no other")
{
    mf_context *context = new_context();
    mf_data *written = new_data(context, VECTOR(4), 0);
    readers data = {new_data(context, VECTOR(4), 7), new_data(context, VECTOR(4), 0)};
    for (int round = 0; round < 4; round++) {
        int value;
        bool in_scope = round >= 2;
        OK(in_scope ? mf_push(context) : MF_OK);
        OK(mf_host_launch(mf_head(context), refuse, NULL, ON({written, MF_READ_WRITE})));
        OK(in_scope ? mf_pop(context) : MF_OK);
        OK(mf_data_copy(mf_root(context), data.derived, written));
        in_threads(1, read_unrelated, &data);
        if (round % 2)
            in_threads(1, read_derived, &data);
        else
            REFUSED(get_uniform(data.unrelated, &value), MF_TASK_FAILED, "io_error");
        OK(mf_sync(context));
    }
    mf_data_release(written);
    mf_data_release(data.unrelated);
    mf_data_release(data.derived);
    mf_context_release(context);
}

static void count_warning(void *count, const char *message)
{
    CHECK(strstr(message, "moonflow: warning: argument 2 of ") == message);
    ++*(int *)count;
}

SCENARIO(warnings_reach_the_handler, "",
         "gives a warning to its handler once, not at all, or as an error, as the options say")
{
    for (mf_warnings mode = MF_WARNINGS_ON; mode <= MF_WARNINGS_ERROR; mode++) {
        int count = 0;
        mf_context *context = NULL;
        mf_data *tile = NULL;
        OK(mf_context_create(&(mf_context_options){.on_warning = count_warning,
                                                   .warning_payload = &count,
                                                   .warnings = mode},
                             &context));
        mf_data *data = new_data(context, MATRIX(2, 77), 0);
        OK(mf_data_view(data, 2, (uint64_t[]){0, 0}, (uint64_t[]){2, 2}, &tile));
        for (int i = 0; i < 2; i++)
            EQUAL(add(mf_root(context), tile, 1),
                  mode == MF_WARNINGS_ERROR ? MF_INVALID_VALUE : MF_OK);
        EQUAL(count, mode == MF_WARNINGS_ON);
        mf_data_release(tile);
        mf_data_release(data);
        mf_context_release(context);
    }
    mf_context *context = NULL;
    REFUSED(mf_context_create(&(mf_context_options){.warnings = MF_WARNINGS_ERROR + 1}, &context),
            MF_INVALID_VALUE, "mf_warnings");
}
