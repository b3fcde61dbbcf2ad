/* Saved graphs from C, and the fuzzing of their loader. */
#include <sys/uio.h>
#include <unistd.h>

#include "harness.h"

enum {
    SIZE_AT = 16,
    DESCRIPTION_AT = 24,
    ROUNDS = 2500
};

static char path[] = "/tmp/moonflow-saved-XXXXXX";

SCENARIO(saves_and_loads, "", "saves a graph, and loads it with data of its own")
{
    mf_context *context = new_context();
    mf_data *x = new_data(context, VECTOR(64), 1);
    mf_data *half = slice(x, 32, 32);
    mf_graph *graph;
    OK(mf_push(context));
    OK(add(mf_head(context), half, 2));
    OK(mf_pop_graph(context, &graph));
    CHECK(close(mkstemp(path)) == 0);
    REFUSED(mf_graph_save(graph, path, NULL, 1), MF_INVALID_VALUE, "NULL");
    REFUSED(mf_graph_save(graph, path, &(mf_named_data){"x", NULL}, 1), MF_INVALID_VALUE, "NULL");
    REFUSED(mf_graph_save(graph, path, (mf_named_data[]){{"x", x}, {"x", half}}, 2),
            MF_INVALID_VALUE, "two data are named 'x'");
    OK(mf_graph_save(graph, path, (mf_named_data[]){{"x", x}, {"half", half}}, 2));
    CHECK(!mf_graph_data_name(graph, 0));
    mf_graph_release(graph);

    mf_data *loaded;
    OK(mf_graph_load(context, path, &graph));
    unlink(path);
    CHECK(!strcmp(mf_graph_data_name(graph, 0), "half") && !mf_graph_data_name(graph, 2));
    REFUSED(mf_graph_data(graph, "y", &loaded), MF_INVALID_VALUE, "it has half, x");
    OK(mf_graph_data(graph, "half", &loaded));
    OK(mf_graph_launch(mf_root(context), graph, NULL));
    mf_graph_release(graph);
    EQUAL(value_of(loaded), 3);
    EQUAL(value_of(x), 1);
    OK(mf_data_fill(mf_root(context), loaded, &(int){7}));
    EQUAL(value_of(loaded), 7);
    mf_data_release(loaded);
    mf_data_release(half);
    mf_data_release(x);
    mf_context_release(context);
}

#ifdef __x86_64__

static uint64_t step(uint64_t sum, uint64_t word)
{
    sum = (sum ^ word) * 0x9e3779b97f4a7c15U + 1;
    return sum ^ sum >> 29;
}

/* As docs/saved-graphs.md gives it. */
static uint64_t checksum(const unsigned char *bytes, size_t size)
{
    uint64_t sums[4] = {0};
    for (size_t at = 0; at < size || at % 32; at += 8) {
        uint64_t word = 0;
        if (at < size)
            memcpy(&word, bytes + at, size - at < 8 ? size - at : 8);
        sums[at / 8 % 4] = step(sums[at / 8 % 4], word);
    }
    return step(step(step(step(0, sums[0]), sums[1]), sums[2]), sums[3]);
}

static size_t draw(size_t count)
{
    static unsigned short seed[3] = {1, 8, 0};
    return (size_t)nrand48(seed) % count;
}

/* Changes, removes or inserts a few bytes. There is room for more. */
static void mutate(unsigned char *bytes, uint64_t *size)
{
    static const unsigned char huge[] = {255, 255, 255, 255, 255, 255, 255, 127};
    size_t at = draw(*size);
    size_t count = 1 + draw(sizeof huge);
    switch (draw(6)) {
    case 0:
        count = count < *size - at ? count : 0;
        memmove(bytes + at, bytes + at + count, (*size -= count) - at);
        break;
    case 1:
        memmove(bytes + at + count - 1, bytes + at, *size - at);
        memcpy(bytes + at, huge + sizeof huge - count, count);
        *size += count - 1;
        break;
    case 2:
        bytes[at] = (unsigned char)draw(256);
        break;
    case 3:
        bytes[at] = (unsigned char)draw(4);
        break;
    default:
        bytes[at] += draw(2) ? 1 : -1;
    }
}

/* Gives whether it loaded. Drawing a graph lowers it, which relies on the loader's checks. It is
 * not launched, since its arguments may be anything. */
static bool try_file(mf_context *context)
{
    mf_graph *graph;
    char *text = NULL;
    mf_status status = mf_graph_load(context, path, &graph);
    if (status != MF_OK) {
        CHECK(strstr(mf_last_error(), "cannot load /tmp/"));
        return false;
    }
    status = mf_graph_dot(graph, &text);
    CHECK(status == MF_OK || status == MF_OUT_OF_MEMORY);
    mf_string_release(text);
    mf_graph_release(graph);
    return true;
}

/* The description gets a right checksum, so that the damage reaches the parser. */
SCENARIO(fuzzes_saved_graphs, "cpu", "loads or refuses a saved graph with any damage")
{
    static unsigned char file[1 << 20];
    static unsigned char description[1 << 16];
    FILE *stream = fopen("spec/files/saved/version1-cpu.mfg", "rb");
    CHECK(stream);
    size_t file_size = fread(file, 1, sizeof file, stream);
    fclose(stream);
    uint64_t original;
    memcpy(&original, file + SIZE_AT, sizeof original);
    size_t rest = DESCRIPTION_AT + original + sizeof(uint64_t);

    mf_context *context = new_context();
    const char *scale = getenv("MOONFLOW_FUZZ");
    long rounds = ROUNDS * (scale ? strtol(scale, NULL, 10) : 1);
    long loaded = 0;
    int descriptor = mkstemp(path);
    for (long round = 0; round < rounds; round++) {
        uint64_t size = original;
        memcpy(description, file + DESCRIPTION_AT, size);
        for (size_t edits = round ? 1 + draw(3) : 0; edits > 0; edits--)
            mutate(description, &size);
        uint64_t sum = checksum(description, size);
        struct iovec parts[] = {{file, SIZE_AT},
                                {&size, sizeof size},
                                {description, size},
                                {&sum, sizeof sum},
                                {file + rest, file_size - rest}};
        CHECK(ftruncate(descriptor, pwritev(descriptor, parts, COUNT_OF(parts), 0)) == 0);
        loaded += try_file(context);
        CHECK(loaded > 0);
        OK(mf_sync(context));
    }
    CHECK(loaded > rounds / 20 && loaded < rounds - rounds / 4);
    close(descriptor);
    unlink(path);
    mf_context_release(context);
}

#endif
