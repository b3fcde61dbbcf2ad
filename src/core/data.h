/* Logical data. A datum is the storage; an mf_data is one view of it, and the first is the whole.
 *
 * A datum has two counts. Its views keep the struct. Its storage is kept by `uses`: one for all the
 * views together until it is freed, and one for each list of tasks that mentions it. */
#ifndef MF_CORE_DATA_H
#define MF_CORE_DATA_H

#include "core/context.h"

/* The datum's bytes in one memory. */
typedef struct mf_instance {
    struct mf_instance *next; /* owned */
    struct mf_datum *datum;
    mf_station *station; /* NULL for host memory, and for a token */
    char *memory;
    mf_block *block; /* NULL if the memory is the caller's */
    mf_tracker tracker;
    mf_link in_residents;
    uint64_t epoch; /* of its latest use */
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
    bool temp;
    bool scrubbed;         /* each memory that it gets is zeroed first */
    const mf_scope *scope; /* a temp's, to compare with while it is not `closed` */
    atomic_bool closed;
    _Atomic(mf_object *) watcher; /* retained: released with the last use */
    bool fixed;          /* page-locked memory that kernels reach in place, from anywhere */
    atomic_uint anchors; /* holders of an address in it, who forbid eviction */
    atomic_bool written;
    atomic_bool read_only;
    atomic_bool freed;
    atomic_bool detached;
    atomic_bool buried;
    mf_grave grave;

    /* Under the context's lock. */
    mf_link in_context;
    mf_instance *instances;
    mf_instance *home;            /* wrapped memory */
    mf_object *owner;             /* retained: the payload that keeps `home` */
    struct mf_alias_group *group; /* see core/aliases.h; NULL unless wrapped */
    mf_link in_group;
    uint8_t barred;           /* the modes of access that need a claim first; see core/claims.h */
    bool touched;             /* the caller has changed `home` at some time */
    mf_span awaited;          /* holds what jobs of the backlog have yet to use in `home` itself */
    uint64_t evictions;       /* of any of its instances */
    uint64_t unwritten;       /* at least as many elements as no task has written */
    mf_tracker written_parts; /* see core/unwritten.h; empty once `unwritten` is 0 */
    uint64_t *known_views;    /* owned; NULL until `written_parts` has had many `searches` */
    unsigned searches;
    MF_ARRAY(mf_validity) validity;
    uint64_t epoch;
    bool untidy;                          /* neighbours in `validity` may be equal */
    size_t backlog;                       /* jobs that mention it */
    size_t backlog_writers;               /* those of them that write it */
    MF_ARRAY(struct mf_suspect) suspects; /* see core/failure.h */
} mf_datum;

struct mf_data {
    mf_object object;
    mf_datum *datum;         /* retained */
    const mf_region *region; /* `bounds`, or NULL if that is everything */
    uint64_t byte_offset;
    uint64_t count;
    atomic_bool freed;
    atomic_bool read_only;
    bool original; /* freeing it frees the datum */
    mf_shape shape;
    mf_region bounds;
};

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

/* Sets the message for an access that is refused. Returns whether that is because the data is dead.
 */
bool mf_explain_refusal(const mf_context *context, const mf_data *data, mf_mode mode);

/* Checks an access of a task of `context`. */
static inline mf_status mf_operand_of(const mf_context *context, const mf_data *data, mf_mode mode,
                                      size_t argument, mf_operand *out)
{
    if (!data)
        return mf_fail(MF_INVALID_VALUE, "the data is NULL");
    mf_datum *datum = data->datum;
    if (datum->context != context || datum->freed || data->freed || mode - 1u >= MF_READ_WRITE ||
        (mode & MF_WRITE && (datum->read_only || data->read_only)))
        return mf_explain_refusal(context, data, mode) ? MF_INVALID_STATE : MF_INVALID_VALUE;
    *out = (mf_operand){datum, data->region, (uint16_t)argument, (uint8_t)mode, mode == MF_READ};
    return MF_OK;
}

/* The accesses in `options->deps`. With `pointers`, one per access is laid out there, and the first
 * stands at `argument` in the task's arguments. */
mf_status mf_operands_of_deps(const mf_context *context, const mf_task_options *options,
                              mf_operand *out, uint64_t *pointers, size_t argument);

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
    return datum->home && !datum->home->station && !datum->fixed;
}

/* Fails unless the datum wraps memory. Needs the lock. */
mf_status mf_check_wrapped(const mf_datum *datum);

/* Fails if the datum has never been written. */
mf_status mf_check_written(const mf_datum *datum);

/* "data 'x'" or "data 7", for messages and pictures. */
typedef struct mf_label {
    char text[96];
} mf_label;

mf_label mf_datum_label(const mf_datum *datum);

/* The datum's name, or NULL. */
const char *mf_datum_name(const mf_datum *datum);

static inline void mf_datum_use(mf_datum *datum)
{
    atomic_fetch_add_explicit(&datum->uses, 1, memory_order_relaxed);
}

void mf_datum_unuse(mf_datum *datum);
void mf_datum_free(mf_datum *datum);

/* Fixed data over idle page-locked memory of the station's, for a task's own purposes. It
 * starts as a copy of `values`, unless that is NULL. */
mf_status mf_data_staging(mf_context *context, mf_station *station, mf_type type, uint64_t count,
                          const void *values, mf_data **out);

/* Accepts NULL. */
void mf_payload_release(const mf_payload *payload);

/* An object whose last release releases the payload. On failure the payload is released at once. */
mf_status mf_payload_object(const mf_payload *payload, size_t size, void *out);

/* The payload of such an object; NULL for any other. */
const mf_payload *mf_payload_of(const mf_object *object);

typedef struct mf_payload_holder {
    mf_object object;
    mf_payload payload;
} mf_payload_holder;

#endif
