/* A sandbox for scripts that the host does not trust: copy this file and sandbox.c. A script runs
 * in a Lua state of its own, with caps on its memory and a watchdog on its time. Whatever it does,
 * the host can go on using the context. */
#ifndef SANDBOX_H
#define SANDBOX_H

#include <moonflow.h>

typedef struct sandbox_limits {
    double seconds;    /* for the script and all its work, compiles included */
    size_t heap_bytes; /* of the Lua heap, of which the module and its compiler need a few MB */
    mf_lua_limits moonflow;
} sandbox_limits;

typedef struct sandbox_result {
    bool succeeded;
    bool timed_out;
    char message[512]; /* the script's error */
} sandbox_result;

/* Runs the source file with `ctx` and a view of `data` as its arguments, and waits for its work. If
 * it fails, all work on the context is cancelled, and the values of `data` are unspecified. */
sandbox_result sandbox_run(const char *path, mf_data *data, const sandbox_limits *limits);

#endif
