/* The C interface on one thread: what only a C caller can see or get wrong. */
#include <math.h>

#include "harness.h"

SCENARIO(names_and_devices, "", "names its version, statuses, types, devices and places")
{
    CHECK(strcmp(mf_version(), MF_VERSION) == 0);
    CHECK(strcmp(mf_status_name(MF_FORBIDDEN), "forbidden") == 0);
    CHECK(strcmp(mf_status_name((mf_status)99), "unknown") == 0);
    CHECK(strcmp(mf_type_name(MF_F64), "f64") == 0 && mf_type_size(MF_U16) == 2);
    CHECK(!mf_type_name((mf_type)99) && mf_type_size((mf_type)-1) == 0);

    mf_device_info infos[32];
    size_t count = 0;
    OK(mf_devices(NULL, 0, &count));
    OK(mf_devices(infos, COUNT_OF(infos), &count));
    CHECK(strcmp(infos[count - 1].name, "cpu:0") == 0 && infos[0].memory_bytes > 0);

    mf_context *context = new_context();
    mf_place *places[2] = {NULL, NULL};
    OK(mf_place_device(NULL, &places[0]));
    OK(mf_place_host(&places[1]));
    CHECK(mf_place_equal(places[0], mf_current_place(context)));
    CHECK(!mf_place_equal(places[0], places[1]));
    CHECK(strcmp(mf_place_device_name(places[0]), mf_context_device(context)) == 0);
    CHECK(strcmp(mf_place_kind(places[1]), "host") == 0);
    OK(mf_push_affinity(context, places, 2));
    CHECK(mf_current_affinity(context, &count)[1] == places[1] && count == 2);
    mf_place_release(places[0]);
    mf_place_release(places[1]);
    mf_section_end(mf_section_begin("section"));
    mf_context_release(context);
}

SCENARIO(further_types, "", "registers a struct, and fills and reads data of it")
{
    typedef struct particle {
        uint8_t alive;
        float position[3];
        double mass;
    } particle;
    mf_type vector;
    mf_type type;
    OK(mf_type_vector(MF_F32, 3, &vector));
    mf_field fields[] = {{"alive", MF_U8, offsetof(particle, alive)},
                         {"position", vector, offsetof(particle, position)},
                         {"mass", MF_F64, offsetof(particle, mass)}};
    OK(mf_type_struct(fields, 3, sizeof(particle), &type));
    CHECK(MF_TOKEN == 10 && mf_type_find("vec(f32, 3)") == vector);
    CHECK(mf_type_describe(type)->fields[2].offset == offsetof(particle, mass));
    REFUSED(mf_type_struct(fields, 3, 21, &type), MF_INVALID_VALUE, "24 bytes, not 21");
    REFUSED(mf_type_matrix(vector, 2, 2, &type), MF_INVALID_VALUE, "number type");

    mf_context *context = new_context();
    mf_data *data = NULL;
    particle values[2] = {{1, {2, 3, 4}, 5}};
    OK(mf_data_create(context, &(mf_shape){.type = type, .rank = 1, .extents = {2}}, &data));
    OK(mf_data_fill(mf_root(context), data, &values[0]));
    OK(mf_data_get(data, values));
    CHECK(values[1].alive == 1 && values[1].position[2] == 4 && values[1].mass == 5);
    mf_data_release(data);
    mf_context_release(context);

    for (size_t k = 0; k < MF_MAX_TYPES; k++) {
        if (mf_type_matrix((mf_type)(k / 256), 1, 1 + k % 256, &type) != MF_OK)
            break;
    }
    REFUSED(mf_type_vector(MF_F64, 9, &type), MF_UNSUPPORTED, "at most 1024 element types");
    OK(mf_type_vector(MF_F32, 3, &type));
}

SCENARIO(scope_tree, "", "keeps the tree of scopes, with and without a head")
{
    mf_context *context = new_context();
    mf_data *data = new_data(context, VECTOR(1), 1);
    mf_scope *root = mf_root(context);
    mf_scope *scopes[3] = {NULL};
    mf_scope *found[1] = {NULL};
    OK(mf_scope_open(root, &scopes[0]));
    OK(mf_scope_open(root, &scopes[1]));
    OK(mf_scope_open(scopes[0], &scopes[2]));
    CHECK(!mf_has_head(context) && mf_head(context) == root && !mf_scope_parent(root));
    CHECK(mf_scope_parent(scopes[2]) == scopes[0] && mf_scope_context(scopes[2]) == context);
    CHECK(mf_scope_children(root, found, 1) == 2 && found[0] == scopes[0]);
    mf_scope_release(found[0]);

    /* A scope takes its place in program order when it is closed. */
    OK(add(scopes[0], data, 10));
    OK(apply(scopes[1], "store", data, INTEGER(5), NULL));
    OK(add(scopes[2], data, 100));
    EQUAL(value_of(data), 1);
    OK(mf_scope_close(scopes[1]));
    OK(mf_scope_close(scopes[0]));
    REFUSED(mf_scope_close(scopes[2]), MF_INVALID_STATE, "closed");
    REFUSED(add(scopes[0], data, 1), MF_INVALID_STATE, "closed");
    REFUSED(mf_set_head(context, scopes[0]), MF_INVALID_STATE, "closed");
    EQUAL(value_of(data), 15);
    for (size_t i = 0; i < COUNT_OF(scopes); i++)
        mf_scope_release(scopes[i]);

    REFUSED(mf_pop(context), MF_INVALID_STATE, "root");
    for (int i = 0; i < MF_MAX_DEPTH; i++)
        OK(mf_push(context));
    REFUSED(mf_push(context), MF_INVALID_STATE, "deep");
    REFUSED(mf_sync(context), MF_INVALID_STATE, "open scope");
    REFUSED(mf_finalize(context), MF_INVALID_STATE, "open scope");
    REFUSED(mf_pop_graph(context, &(mf_graph *){NULL}), MF_INVALID_STATE, "top-level");
    EQUAL(mf_scope_depth(mf_head(context)), MF_MAX_DEPTH);
    mf_data_release(data);
    mf_context_release(context);
}

SCENARIO(handles_outlive_context, "", "refuses handles that outlive their context, and frees them")
{
    mf_context *context = new_context();
    int value = 1;
    mf_data *data = NULL;
    mf_graph *graph = NULL;
    mf_scope *scope = NULL;
    OK(mf_data_wrap(context, VECTOR(1), &value, NULL, NULL, &data));
    OK(mf_push(context));
    OK(add(mf_head(context), data, 1));
    OK(mf_pop_graph(context, &graph));
    OK(mf_graph_launch(mf_root(context), graph, NULL));
    OK(mf_scope_open(mf_root(context), &scope));
    OK(add(scope, data, 1));
    CHECK(mf_graph_retain(graph) == graph && mf_graph_use_count(graph) == 2);
    CHECK(mf_graph_context(graph) == context && mf_data_context(data) == context);
    mf_context_release(context);
    EQUAL(value, 1); /* only a finalize writes back */

    REFUSED(mf_data_get(data, &value), MF_INVALID_STATE, "finalized");
    REFUSED(mf_data_prefetch(data, NULL), MF_INVALID_STATE, "finalized");
    REFUSED(mf_graph_launch(scope, graph, NULL), MF_INVALID_STATE, "finalized");
    REFUSED(mf_graph_exec(graph, &(void *){NULL}), MF_INVALID_STATE, "finalized");
    REFUSED(mf_scope_close(scope), MF_INVALID_STATE, "finalized");
    CHECK(!mf_graph_valid(graph) && mf_data_shape(data)->extents[0] == 1);
    mf_scope_release(scope);
    mf_data_release(data);
    mf_graph_release(graph);
    mf_graph_release(graph);
}

SCENARIO(null_handles, "", "accepts NULL in every release, and refuses it for a handle to use")
{
    mf_context_release(NULL);
    mf_scope_release(NULL);
    mf_data_release(NULL);
    mf_data_free(NULL);
    mf_kernel_release(NULL);
    mf_module_release(NULL);
    mf_graph_release(NULL);
    mf_place_release(NULL);
    mf_resources_release(NULL);
    mf_string_release(NULL);

    mf_context *context = new_context();
    mf_scope *root = mf_root(context);
    mf_data *data = new_data(context, VECTOR(2), 1);
    mf_place *places[] = {mf_current_place(context), NULL};
    mf_launch_config config = {.threads = 1};
    mf_arg args[] = {INTEGER(1), DATA(NULL), INTEGER(1)};
    REFUSED(mf_launch(root, NULL, &config, NULL, 0), MF_INVALID_VALUE, "NULL");
    REFUSED(mf_launch(root, kernel("add"), &config, args, 3), MF_INVALID_VALUE, "NULL");
    REFUSED(mf_launch(root, kernel("add"), &config, NULL, 3), MF_INVALID_VALUE, "NULL");
    REFUSED(mf_launch(root, kernel("add"), &(mf_launch_config){.reserved = {1}}, args, 3),
            MF_INVALID_VALUE, "reserved");
    REFUSED(mf_context_create(&(mf_context_options){.reserved = {0, 1}}, &(mf_context *){NULL}),
            MF_INVALID_VALUE, "reserved");
    REFUSED(mf_graph_launch(root, NULL, NULL), MF_INVALID_VALUE, "NULL");
    REFUSED(mf_data_fill(root, NULL, &(int){0}), MF_INVALID_VALUE, "NULL");
    REFUSED(mf_data_fill(root, data, NULL), MF_INVALID_VALUE, "NULL");
    REFUSED(mf_data_set(root, data, NULL), MF_INVALID_VALUE, "NULL");
    REFUSED(mf_data_copy(root, data, NULL), MF_INVALID_VALUE, "NULL");
    REFUSED(mf_library_begin(root, &(mf_task_options){.dep_count = 1}, 0, &(mf_library_task *){0}),
            MF_INVALID_VALUE, "NULL");
    REFUSED(mf_push_affinity(context, places, 2), MF_INVALID_VALUE, "NULL");
    REFUSED(mf_stream_set(context, places, 2, (mf_place *[2]){0}), MF_INVALID_VALUE, "NULL");
    REFUSED(mf_place_green_handle(NULL, places), MF_INVALID_VALUE, "NULL");
    REFUSED(mf_kernel_create(NULL, NULL, NULL, &(mf_kernel *){0}), MF_INVALID_VALUE, "");
    REFUSED(mf_module_load(NULL, NULL, &(mf_module *){0}), MF_INVALID_VALUE, "");
    EQUAL(value_of(data), 1);
    mf_data_release(data);
    mf_context_release(context);
}

SCENARIO(shapes_out_of_range, "", "refuses shapes, views, places and pools that are out of range")
{
    mf_context *context = new_context();
    mf_data *data = new_data(context, MATRIX(2, 3), 1);
    mf_data *out = NULL;
    mf_place *set[MF_MAX_STREAMS + 1];
    const uint64_t huge[] = {UINT64_MAX, UINT64_MAX, 1, 1, 1};
    const uint64_t ones[] = {1, 1, 1};
    REFUSED(mf_data_create(context, &(mf_shape){.type = 99}, &out), MF_INVALID_VALUE, "type");
    REFUSED(mf_data_create(context, &(mf_shape){.rank = 5}, &out), MF_INVALID_VALUE, "dimensions");
    REFUSED(mf_data_create(context, MATRIX(1ULL << 32, 1ULL << 32), &out), MF_INVALID_VALUE,
            "overflows");
    REFUSED(mf_data_view(data, 3, ones, ones, &out), MF_INVALID_VALUE, "dimensions");
    REFUSED(mf_data_view(data, 2, ones, huge, &out), MF_INVALID_VALUE, "outside");
    REFUSED(mf_data_view(data, 2, huge, ones, &out), MF_INVALID_VALUE, "outside");
    REFUSED(mf_data_reshape(data, 5, huge, &out), MF_INVALID_VALUE, "dimensions");
    REFUSED(mf_data_reshape(data, 2, ones, &out), MF_INVALID_VALUE, "reshape");
    REFUSED(mf_data_wrap(context, VECTOR(1), (char *)ones + 1, NULL, NULL, &out), MF_INVALID_VALUE,
            "misaligned");
    REFUSED(mf_data_touch(data), MF_INVALID_VALUE, "does not wrap");
    CHECK(!out);
    REFUSED(mf_place_device("tpu", set), MF_INVALID_VALUE, "tpu");
    REFUSED(mf_place_device("cpu:99999999999999999999", set), MF_NO_DEVICE, "the last is");
    REFUSED(mf_place_green("cpu", 1, set), MF_UNSUPPORTED, "green");
    REFUSED(mf_stream_set(context, NULL, COUNT_OF(set), set), MF_INVALID_VALUE, "at most");
    REFUSED(mf_push_affinity(context, set, 0), MF_INVALID_VALUE, "affinity");
    REFUSED(mf_pop_affinity(context), MF_INVALID_STATE, "affinity");
    REFUSED(mf_resources_create(1, MF_MAX_STREAMS + 1, &(mf_resources *){0}), MF_INVALID_VALUE,
            "at most");
    mf_data_release(data);
    mf_context_release(context);
}

static mf_status close_loop(mf_context *context, mf_loop loop)
{
    mf_scope *body = NULL;
    OK(mf_scope_open(mf_root(context), &body));
    mf_status status = mf_scope_close_loop(body, &loop);
    CHECK(!mf_scope_is_open(body));
    mf_scope_release(body);
    return status;
}

SCENARIO(tasks_out_of_range, "", "refuses arguments, accesses and loops that are out of range")
{
    mf_context *context = new_context();
    mf_context *other = new_context();
    mf_scope *root = mf_root(context);
    mf_data *data = new_data(context, VECTOR(2), 1);
    mf_data *counter = new_counter(context);
    const mf_arg wrong[] = {{.kind = 99},
                            {.kind = MF_ARG_NUMBER, .as.number = NAN},
                            {.kind = MF_ARG_UNSIGNED, .as.unsigned_integer = 1ULL << 31},
                            {.kind = MF_ARG_BYTES, .size = 3, .as.pointer = "abc"},
                            {.kind = MF_ARG_BYTES, .size = sizeof(int)},
                            DATA(data)};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        REFUSED(apply(root, "add", data, wrong[i], NULL), MF_INVALID_VALUE, "argument 3 of add");
    REFUSED(add(mf_root(other), data, 1), MF_INVALID_VALUE, "another context");
    REFUSED(mf_set_head(other, root), MF_INVALID_VALUE, "another context");

    mf_arg args[] = {INTEGER(2), DATA(data), INTEGER(1)};
    const mf_launch_config configs[] = {{.threads = UINT64_MAX},
                                        {.grid = {1, 65536}},
                                        {.grid = {1}, .block = {65536, 65536, 2}},
                                        {.grid = {1}, .shared_bytes = UINT32_MAX},
                                        {.grid = {1}, .task = *ON({data, 7})},
                                        {.grid = {1}, .task.dep_count = MF_MAX_ARGUMENTS + 1}};
    for (size_t i = 0; i < COUNT_OF(configs); i++)
        REFUSED(mf_launch(root, kernel("add"), &configs[i], args, 3), MF_INVALID_VALUE, "");
    mf_set_launch launches[] = {{{.threads = 2}, args, 3}, {{.threads = 2}, args, 2}};
    size_t launched = 0;
    REFUSED(mf_launch_set(root, kernel("add"), launches, 0, NULL), MF_INVALID_VALUE, "empty");
    REFUSED(mf_launch_set(root, kernel("add"), launches, 2, &launched), MF_INVALID_VALUE, "got 2");
    EQUAL(launched, 1);

    REFUSED(close_loop(context, (mf_loop){.max = 1}), MF_INVALID_VALUE, "counter");
    REFUSED(close_loop(context, (mf_loop){.counter = counter, .until = true}), MF_INVALID_VALUE,
            "condition");
    REFUSED(close_loop(context, (mf_loop){.counter = counter, .condition = data}), MF_INVALID_VALUE,
            "scalar");
    EQUAL(value_of(data), 2);
    mf_data_release(data);
    mf_data_release(counter);
    mf_context_release(context);
    mf_context_release(other);
}
