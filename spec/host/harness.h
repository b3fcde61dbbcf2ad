/* What the scenarios of the C host share. A scenario runs alone in its process, on the device in
 * $MOONFLOW_DEVICE, and a check that fails ends the process. All data is i32. */
#ifndef HOST_HARNESS_H
#define HOST_HARNESS_H

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "moonflow.h"

/* ---- Scenarios ---- */

typedef struct scenario {
    const char *name;
    const char *traits; /* words that tell spec/support/host.lua where it runs */
    const char *sentence;
    void (*run)(void);
    struct scenario *next;
} scenario;

void enrol(scenario *entry);

#define SCENARIO(name, traits, sentence)                                                           \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void enrol_##name(void)                                    \
    {                                                                                              \
        static scenario entry = {#name, (traits), (sentence), (name), NULL};                       \
        enrol(&entry);                                                                             \
    }                                                                                              \
    static void name(void)

extern const char *device;
extern bool on_gpu;

/* ---- Checks ---- */

__attribute__((noreturn, format(printf, 3, 4))) void fail(const char *file, int line,
                                                          const char *format, ...);
void check_equal(const char *file, int line, const char *text, int64_t actual, int64_t expected);
void check_status(const char *file, int line, mf_status actual, mf_status expected,
                  const char *words);

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, "%s", #condition))
#define EQUAL(actual, expected)                                                                    \
    check_equal(__FILE__, __LINE__, #actual, (int64_t)(actual), (int64_t)(expected))
#define OK(call) check_status(__FILE__, __LINE__, (call), MF_OK, "")
#define REFUSED(call, status, words) check_status(__FILE__, __LINE__, (call), (status), (words))

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* ---- Shorthands ---- */

#define VECTOR(count) (&(mf_shape){.type = MF_I32, .rank = 1, .extents = {(count)}})
#define MATRIX(rows, columns)                                                                      \
    (&(mf_shape){.type = MF_I32, .rank = 2, .extents = {(rows), (columns)}})
#define DATA(value) ((mf_arg){.kind = MF_ARG_DATA, .as.data = (value)})
#define INTEGER(value) ((mf_arg){.kind = MF_ARG_SIGNED, .as.signed_integer = (value)})
#define ON(...)                                                                                    \
    (&(mf_task_options){.deps = (mf_access[]){__VA_ARGS__},                                        \
                        .dep_count = COUNT_OF(((mf_access[]){__VA_ARGS__}))})

/* A kernel of the harness's module, borrowed for good. All take (int n, int *x, ...):
 *     add(int v): x += v    store(int v): x = v    accumulate(const int *y): x += y
 *     below(const int *y, int limit): x = y < limit */
mf_kernel *kernel(const char *name);

/* Launch those kernels over all of `data`. `place` may be NULL. */
mf_status apply(mf_scope *scope, const char *name, mf_data *data, mf_arg second, mf_place *place);
mf_status add(mf_scope *scope, mf_data *data, int value);
mf_status below(mf_scope *scope, mf_data *flag, mf_data *data, int limit);

mf_context *new_context(void);
mf_data *new_data(mf_context *context, const mf_shape *shape, int value);
mf_data *new_counter(mf_context *context);
mf_data *slice(mf_data *data, uint64_t first, uint64_t count);

/* Gets the data, whose elements must all be equal. */
mf_status get_uniform(mf_data *data, int *value);
int value_of(mf_data *data);

/* A payload that counts. Its task adds 1 to the first element of its first access, if it has one.
 */
typedef struct tally {
    atomic_int calls;
    atomic_int releases;
    atomic_int calls_at_release;
    atomic_bool held; /* the task waits until this is cleared */
} tally;

mf_payload tally_payload(tally *counts);
mf_status launch_tally(mf_scope *scope, tally *counts, const mf_task_options *options);

/* ---- The process ---- */

void nap(unsigned microseconds);

/* Runs `body` on `count` threads that start together. */
void in_threads(int count, void (*body)(int index, void *shared), void *shared);

/* Runs `body` in a forked child, and gives its exit status. */
int in_child(void (*body)(void *shared), void *shared);

/* What malloc has handed out and not got back. */
int64_t heap_bytes(void);

#endif
