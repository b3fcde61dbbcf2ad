/* Runs scripts in the sandbox, one after another on one context. Each gets 1,000 zeroed doubles.
 *
 * In a checkout, `make sandbox` runs it. From an installed copy of this folder:
 *
 *     cc *.c $(pkg-config --cflags --libs moonflow luajit) -o /tmp/sandbox
 *     /tmp/sandbox SECONDS SCRIPT [SECONDS SCRIPT]... */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "sandbox.h"

enum {
    COUNT = 1000
};

static void check(mf_status status)
{
    if (status != MF_OK) {
        fprintf(stderr, "sandbox: %s: %s\n", mf_status_name(status), mf_last_error());
        exit(EXIT_FAILURE);
    }
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void run(mf_data *data, double seconds, const char *path)
{
    /* The watchdog bounds loops, so `loop_passes` is not needed. */
    sandbox_limits limits = {.seconds = seconds,
                             .heap_bytes = 64 << 20,
                             .moonflow = {.memory_bytes = 16 << 20,
                                          .tasks = 10000,
                                          .contexts = 1,
                                          .compiles = 200,
                                          .copy_bytes = 1 << 20}};
    double values[COUNT] = {0};
    check(mf_data_set(mf_root(mf_data_context(data)), data, values));
    double start = now();
    sandbox_result result = sandbox_run(path, data, &limits);
    if (result.timed_out) {
        printf("%s: stopped %.0f ms after its time was up\n", path,
               1e3 * (now() - start - seconds));
    } else if (!result.succeeded) {
        printf("%s: failed: %s\n", path, result.message);
    } else {
        check(mf_data_get(data, values));
        printf("%s: the last value is %g\n", path, values[COUNT - 1]);
    }
}

int main(int argc, char **argv)
{
    if (argc < 3 || argc % 2 == 0) {
        fprintf(stderr, "usage: sandbox SECONDS SCRIPT [SECONDS SCRIPT]...\n");
        return EXIT_FAILURE;
    }
    mf_context *context;
    mf_data *data;
    /* The graph cache is the host's, and keeps what the scripts have launched. */
    check(mf_context_create(&(mf_context_options){.cache_bytes = 32 << 20}, &context));
    check(
        mf_data_create(context, &(mf_shape){.type = MF_F64, .rank = 1, .extents = {COUNT}}, &data));
    for (int i = 1; i < argc; i += 2) {
        char *end;
        double seconds = strtod(argv[i], &end);
        if (*end || !(seconds > 0 && seconds < 1e6)) {
            fprintf(stderr, "sandbox: '%s' is not a time in seconds\n", argv[i]);
            exit(EXIT_FAILURE);
        }
        run(data, seconds, argv[i + 1]);
    }
    mf_data_release(data);
    mf_context_release(context);
    return EXIT_SUCCESS;
}
