/* Trials: uses of the C interface that may fail at any step. A trial stops at the first failure and
 * returns it. Until then it checks every value that it reads. */
#ifndef HOST_TRIALS_H
#define HOST_TRIALS_H

#include "harness.h"

enum {
    TRIAL_COUNT = 64 /* elements of most data */
};

/* All that a trial makes, for whoever runs it to release. */
typedef struct kit {
    mf_context *context;
    mf_data *data[8];
    mf_scope *scopes[3];
    mf_place *places[4];
    mf_graph *graph;
    mf_resources *resources;
    char *text;
    void *stream; /* borrowed: one of the host's */
    int memory[TRIAL_COUNT];
    atomic_int payloads; /* handed over, and not released yet */
} kit;

typedef mf_status (*trial)(kit *self);

/* Writes `value` to the data's first element, by a library task. */
mf_status store_as_library(mf_scope *scope, mf_data *data, int value);

mf_status try_values(kit *self);
mf_status try_wrapped(kit *self);
mf_status try_scopes(kit *self);
mf_status try_graphs(kit *self);
mf_status try_saving(kit *self);
mf_status try_control(kit *self);
mf_status try_profile(kit *self);
mf_status try_host_tasks(kit *self);
mf_status try_awaits(kit *self);
mf_status try_library_tasks(kit *self);
mf_status try_places(kit *self);
mf_status try_dlpack(kit *self);
mf_status try_batches(kit *self);
mf_status try_eviction(kit *self);

#endif
