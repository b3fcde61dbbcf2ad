/* Runs a saved graph with no Lua and no compiler. NAME=NUMBER fills that data before the launch,
 * and NAME prints it afterwards.
 *
 *     luajit examples/cg.lua --save=cg.mfg
 *     cc examples/saved/run.c $(pkg-config --cflags --libs moonflow) -o run
 *     ./run cg.mfg goal=1e-6 iterations */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <moonflow.h>

typedef union number {
    int32_t i32;
    int64_t i64;
    float f32;
    double f64;
} number;

static void quit(const char *message, const char *detail)
{
    fprintf(stderr, "run: %s%s\n", message, detail);
    exit(EXIT_FAILURE);
}

static void check(mf_status status)
{
    if (status != MF_OK)
        quit(mf_last_error(), "");
}

static double milliseconds(void)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

/* The default, "auto", passes over a GPU that there is no compiler for. So name the device. */
static mf_place *start_driver(void)
{
    mf_device_info first;
    size_t count;
    mf_place *place;
    const char *name = getenv("MOONFLOW_DEVICE");
    if (!name || !*name) {
        check(mf_devices(&first, 1, &count));
        name = first.name;
    }
    check(mf_place_device(name, &place));
    return place;
}

static mf_data *find(mf_graph *graph, const char *name)
{
    mf_data *data;
    check(mf_graph_data(graph, name, &data));
    mf_type type = mf_data_shape(data)->type;
    if (type != MF_I32 && type != MF_I64 && type != MF_F32 && type != MF_F64)
        quit("this example handles i32, i64, f32 and f64, not ", mf_type_name(type));
    return data;
}

static void fill(mf_graph *graph, const char *name, const char *text)
{
    mf_data *data = find(graph, name);
    mf_type type = mf_data_shape(data)->type;
    char *end;
    number value;
    if (type == MF_I32)
        value.i32 = (int32_t)strtol(text, &end, 10);
    else if (type == MF_I64)
        value.i64 = strtoll(text, &end, 10);
    else if (type == MF_F32)
        value.f32 = strtof(text, &end);
    else
        value.f64 = strtod(text, &end);
    if (end == text || *end)
        quit("not a number of that data's type: ", text);
    check(mf_data_fill(mf_root(mf_graph_context(graph)), data, &value));
    mf_data_release(data);
}

static void print(mf_graph *graph, const char *name)
{
    mf_data *data = find(graph, name);
    mf_type type = mf_data_shape(data)->type;
    void *values = calloc(mf_data_count(data) + 1, sizeof(number));
    if (!values)
        quit("no memory for ", name);
    check(mf_data_get(data, values));
    printf("%s:", name);
    for (uint64_t i = 0; i < mf_data_count(data); i++) {
        if (type == MF_I32 || type == MF_I64)
            printf(" %ld", type == MF_I32 ? ((int32_t *)values)[i] : ((int64_t *)values)[i]);
        else
            printf(" %.17g", type == MF_F32 ? ((float *)values)[i] : ((double *)values)[i]);
    }
    printf("\n");
    free(values);
    mf_data_release(data);
}

int main(int count, char **words)
{
    if (count < 2)
        quit("usage: run FILE [NAME=NUMBER]... [NAME]...", "");
    mf_place *place = start_driver();
    double started = milliseconds();

    mf_context *context;
    mf_graph *graph;
    check(
        mf_context_create(&(mf_context_options){.device = mf_place_device_name(place)}, &context));
    check(mf_graph_load(context, words[1], &graph));
    double loaded = milliseconds();

    int word = 2;
    for (char *sign; word < count && (sign = strchr(words[word], '=')); word++) {
        *sign = '\0';
        fill(graph, words[word], sign + 1);
    }
    check(mf_graph_launch(mf_root(context), graph, NULL));
    double launched = milliseconds();
    check(mf_sync(context));
    printf("device: %s\n", mf_context_device(context));
    printf("ready: %.2f ms after the driver's start, of which %.2f ms to load\n",
           launched - started, loaded - started);
    printf("run: %.2f ms\n", milliseconds() - launched);
    for (; word < count; word++)
        print(graph, words[word]);

    mf_graph_release(graph);
    check(mf_finalize(context));
    mf_context_release(context);
    mf_place_release(place);
    return EXIT_SUCCESS;
}
