/* A datum is the storage of logical data. It has two counts. Its views keep the struct. Its storage
 * is kept by `uses`: one for all the views together until it is freed, and one for each list of
 * tasks that mentions it. */
#ifndef MF_CORE_DATA_DATUM_H
#define MF_CORE_DATA_DATUM_H

#include "core/state/quota.h"
#include "core/streams/device_state.h"

/* The datum's bytes in one memory. */
typedef struct mf_instance {
    struct mf_instance *next; /* owned */
    struct mf_datum *datum;
    mf_device_state *device_state; /* NULL for host memory, and for a token */
    char *memory;
    mf_block *block; /* NULL if the memory is the caller's */
    mf_tracker tracker;
    mf_link in_residents;
    uint64_t epoch;         /* of its latest use */
    mf_allotment allotment; /* if it is a copy that a quota counts */
} mf_instance;

/* From `first` to the next entry, the instances in `holders` have the latest values. */
typedef struct mf_validity {
    uint64_t first;
    uint64_t holders;
} mf_validity;

typedef struct mf_datum {
    mf_object object;
    atomic_size_t uses;
    atomic_size_t views;
    mf_context *context; /* its struct is retained */
    uint64_t number;
    mf_type type;
    uint32_t element_size;
    uint64_t count;
    _Atomic(struct mf_name *) name; /* owned */
    mf_kernel *mover; /* retained, if it comes from a saved graph; see core/api/mover.h */
    bool temp;
    bool scrubbed;         /* each memory that it gets is zeroed first */
    const mf_scope *scope; /* the scope that owns a temp; dangles once the temp is `closed` */
    atomic_bool closed;    /* a temp whose scope is closed */
    _Atomic(mf_object *) watcher; /* retained: released with the last use */
    _Atomic(mf_quota *) quota;    /* retained; may be NULL; set under the context's small lock */
    mf_allotment allotment;       /* if it holds values for `set`; closed with the last use */
    bool fixed; /* page-locked memory that kernels reach in place, from anywhere */
    /* Holders of its device address; it is not evicted while there are any. */
    atomic_uint eviction_locks;
    atomic_bool written;
    atomic_bool read_only;
    atomic_bool freed;
    atomic_bool detached;
    atomic_bool storage_freed; /* `deferred` has been queued */
    mf_deferred_free deferred;

    /* Under the context's lock. */
    mf_link in_context;
    mf_instance *instances;
    mf_instance *home;            /* wrapped memory */
    mf_object *owner;             /* retained: the payload that keeps `home` */
    struct mf_alias_group *group; /* see core/data/aliases.h; NULL unless wrapped */
    mf_link in_group;
    uint8_t barred;     /* the modes of access that must take a turn first; see schedule/turns.h */
    bool touched;       /* the caller has changed `home` at some time */
    mf_span awaited;    /* covers what jobs of the backlog have yet to use in `home` itself */
    uint64_t evictions; /* of any of its instances */
    uint64_t unwritten; /* an upper bound on the elements that no task has written */
    mf_tracker written_parts; /* see core/data/unwritten.h; empty once `unwritten` is 0 */
    uint64_t *known_views;    /* owned; NULL until `written_parts` has had many `searches` */
    unsigned searches;
    MF_ARRAY(mf_validity) validity;
    uint64_t epoch;
    bool untidy;                          /* neighbours in `validity` may be equal */
    size_t backlog;                       /* jobs that mention it */
    size_t backlog_writers;               /* those of them that write it */
    MF_ARRAY(struct mf_suspect) suspects; /* see core/tasks/account.h */
} mf_datum;

/* One access of a task that is not recorded yet. */
typedef struct mf_operand {
    mf_datum *datum;
    const mf_region *region;
    uint16_t
        argument; /* where in the arguments an offset into the datum stands, or MF_NO_ARGUMENT */
    uint8_t mode;
    bool needs_value; /* an error if nothing has written the datum */
} mf_operand;

enum {
    MF_NO_ARGUMENT = UINT16_MAX
};

static inline mf_span mf_span_of(const mf_datum *datum, const mf_region *region)
{
    return region ? region->span : (mf_span){0, datum->count};
}

static inline bool mf_is_contiguous(const mf_region *region)
{
    return !region || region->contiguous;
}

static inline bool mf_wraps_host_memory(const mf_datum *datum)
{
    return datum->home && !datum->home->device_state && !datum->fixed;
}

/* "data 'x'" or "data 7", for messages and pictures. */
typedef struct mf_label {
    char text[96];
} mf_label;

static inline void mf_datum_use(mf_datum *datum)
{
    atomic_fetch_add_explicit(&datum->uses, 1, memory_order_relaxed);
}

/* Earlier names stay, so that another thread can read one without a lock. */
typedef struct mf_name {
    struct mf_name *earlier; /* owned */
    mf_allotment allotment;
    char text[];
} mf_name;

/* Fails unless the datum wraps memory. Needs the lock. */
mf_status mf_check_wrapped(const mf_datum *datum);

/* Fails if the datum has never been written. */
mf_status mf_check_written(const mf_datum *datum);

mf_label mf_datum_label(const mf_datum *datum);

/* The datum's name, or NULL. */
const char *mf_datum_name(const mf_datum *datum);

/* Takes `amount` of the datum's quota, if it has one. On failure there is nothing to close. */
mf_status mf_datum_allot(mf_datum *datum, mf_quota_kind kind, uint64_t amount, mf_allotment *out);

void mf_datum_unuse(mf_datum *datum);

void mf_datum_free(mf_datum *datum);

/* Adds work on a lane to a tracker. Short of memory it blocks instead of failing. */
void mf_track(mf_context *context, mf_instance *instance, const mf_operand *operand, mf_mark mark,
              bool clear);

#endif
