/* `host` lists the scenarios, and `host NAME [DEVICE]` runs one. */
#include <inttypes.h>
#include <malloc.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

enum {
    DEADLOCK_SECONDS = 600,
    MOST_THREADS = 16
};

const char *device;
bool on_gpu;

static scenario *scenarios;

void enrol(scenario *entry)
{
    scenario **link = &scenarios;
    while (*link)
        link = &(*link)->next;
    *link = entry;
}

void fail(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%d: ", file, line);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _exit(EXIT_FAILURE);
}

void check_equal(const char *file, int line, const char *text, int64_t actual, int64_t expected)
{
    if (actual != expected)
        fail(file, line, "%s is %" PRId64 ", not %" PRId64, text, actual, expected);
}

void check_status(const char *file, int line, mf_status actual, mf_status expected,
                  const char *words)
{
    if (actual != expected || (actual != MF_OK && !strstr(mf_last_error(), words)))
        fail(file, line, "expected %s '%s', got %s '%s'", mf_status_name(expected), words,
             mf_status_name(actual), actual == MF_OK ? "" : mf_last_error());
}

void nap(unsigned microseconds)
{
    usleep(microseconds);
}

typedef struct worker {
    pthread_t thread;
    pthread_barrier_t *start;
    void (*body)(int index, void *shared);
    void *shared;
    int index;
} worker;

static void *work(void *argument)
{
    worker *self = argument;
    pthread_barrier_wait(self->start);
    self->body(self->index, self->shared);
    return NULL;
}

void in_threads(int count, void (*body)(int index, void *shared), void *shared)
{
    worker workers[MOST_THREADS];
    pthread_barrier_t start;
    CHECK(count <= MOST_THREADS);
    pthread_barrier_init(&start, NULL, (unsigned)count);
    for (int i = 0; i < count; i++) {
        workers[i] = (worker){.start = &start, .body = body, .shared = shared, .index = i};
        CHECK(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
    }
    for (int i = 0; i < count; i++)
        pthread_join(workers[i].thread, NULL);
    pthread_barrier_destroy(&start);
}

int in_child(void (*body)(void *shared), void *shared)
{
    fflush(NULL);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        alarm(DEADLOCK_SECONDS);
        body(shared);
        exit(EXIT_SUCCESS);
    }
    int status = 0;
    CHECK(waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/* A sanitizer replaces malloc, and has a count of its own. */
__attribute__((weak)) size_t __sanitizer_get_current_allocated_bytes(void);

int64_t heap_bytes(void)
{
    if (__sanitizer_get_current_allocated_bytes)
        return (int64_t)__sanitizer_get_current_allocated_bytes();
    struct mallinfo2 heap = mallinfo2();
    return (int64_t)(heap.uordblks + heap.hblkhd);
}

/* The runtime's threads live on, for which ThreadSanitizer would wait a second at each exit. */
__attribute__((visibility("default"))) const char *__tsan_default_options(void)
{
    return "atexit_sleep_ms=0 halt_on_error=1";
}

int main(int count, char **arguments)
{
    device = count > 2 ? arguments[2] : "cpu";
    on_gpu = strncmp(device, "cuda", strlen("cuda")) == 0;
    setenv("MOONFLOW_DEVICE", device, 1);
    alarm(DEADLOCK_SECONDS);
    for (const scenario *entry = scenarios; entry; entry = entry->next) {
        if (count == 1) {
            printf("%s\t%s\t%s\n", entry->name, entry->traits, entry->sentence);
        } else if (strcmp(entry->name, arguments[1]) == 0) {
            entry->run();
            return EXIT_SUCCESS;
        }
    }
    if (count > 1)
        fail(__FILE__, __LINE__, "no scenario is called %s", arguments[1]);
    return EXIT_SUCCESS;
}
