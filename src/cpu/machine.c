/* Facts about the host, each read once. */
#include "cpu/machine.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "base/hash.h"

static pthread_once_t once = PTHREAD_ONCE_INIT;
static uint64_t capacity;
static uint64_t features;
static char model[128] = "CPU";
static char extensions[8192];

unsigned mf_cpu_cores(void)
{
    static atomic_uint known;
    unsigned cores = atomic_load_explicit(&known, memory_order_relaxed);
    if (cores)
        return cores;
    cpu_set_t allowed;
    long count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);
    atomic_compare_exchange_strong(&known, &cores, count > 0 ? (unsigned)count : 1);
    return atomic_load(&known);
}

/* UINT64_MAX if the file is missing or holds no number. */
static uint64_t read_limit(const char *path)
{
    char line[32] = "";
    FILE *file = fopen(path, "re");
    if (!file)
        return UINT64_MAX;
    uint64_t limit = fgets(line, sizeof line, file) ? strtoull(line, NULL, 10) : 0;
    fclose(file);
    return limit ? limit : UINT64_MAX;
}

/* An eighth is left for the rest of the process and the system. */
static void read_memory(void)
{
    uint64_t bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    bytes = mf_min(bytes, read_limit("/sys/fs/cgroup/memory.max"));
    bytes = mf_min(bytes, read_limit("/sys/fs/cgroup/memory/memory.limit_in_bytes"));
    capacity = bytes - bytes / 8;
}

static void note_processor_line(const char *line)
{
    static const char *const keys[] = {"vendor_id", "cpu family",      "model",   "flags",
                                       "Features",  "CPU implementer", "CPU part"};
    for (size_t i = 0; i < MF_COUNT_OF(keys); i++) {
        if (strncmp(line, keys[i], strlen(keys[i])) == 0)
            features = mf_hash_bytes(features, line, strlen(line));
    }
    sscanf(line, "model name : %127[^\n]", model);
    sscanf(line, "flags : %8191[^\n]", extensions);
    sscanf(line, "Features : %8191[^\n]", extensions);
}

static void read_facts(void)
{
    read_memory();
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file)
        return;
    char line[8192];
    while (fgets(line, sizeof line, file) && line[0] != '\n')
        note_processor_line(line);
    fclose(file);
}

uint64_t mf_cpu_capacity(void)
{
    pthread_once(&once, read_facts);
    return capacity;
}

const char *mf_cpu_model(void)
{
    pthread_once(&once, read_facts);
    return model;
}

uint64_t mf_cpu_features(void)
{
    pthread_once(&once, read_facts);
    return features;
}

const char *mf_cpu_extensions(void)
{
    pthread_once(&once, read_facts);
    return extensions;
}

void mf_cpu_reset_arithmetic(void)
{
    fesetenv(FE_DFL_ENV);
}
