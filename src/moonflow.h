/* Moonflow's C interface. Whatever the runtime does, the result is that of running the tasks one
 * at a time in program order.
 *
 * Scopes.    Every task is submitted to a scope. The root runs it; any other scope records it. A
 *            thread's head is the scope of its latest mf_push, or else the root.
 * Errors.    A function that can fail returns a status and leaves a message in mf_last_error(). It
 *            then changes nothing, unless its comment says otherwise. A task's later failure is
 *            returned once: by the next wait of the thread that submitted it, by a wait on data
 *            that it wrote or that was computed from that, or by mf_sync, mf_fence or mf_finalize.
 * Ownership. An object returned through an `out` parameter is the caller's, to be given to the
 *            matching release function; an object returned as a result is borrowed. Arguments are
 *            borrowed for the call: the runtime keeps what it still needs. A release function
 *            accepts NULL and does not block, except for the last reference to a context.
 * Threads.   Every function may be called from any thread, on objects shared between threads,
 *            unless its comment says otherwise. Calls that wait fail with MF_INVALID_STATE while
 *            the calling thread's head is an open scope, and inside a host task.
 * Structs.   Zero-initialise them: zero is every field's default, and `reserved` must stay zero. */
#ifndef MOONFLOW_H
#define MOONFLOW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MF_API __attribute__((visibility("default")))

#define MF_VERSION "0.1.0"

#define MF_MAX_RANK 4              /* dimensions of a datum */
#define MF_MAX_ARGUMENTS 256       /* arguments of one task, and its extra accesses likewise */
#define MF_MAX_ARGUMENT_BYTES 4096 /* the parameters of one kernel */
#define MF_MAX_DEPTH 256           /* scopes and loops inside one another */
#define MF_MAX_STREAMS 128         /* streams of one set or pool */

typedef struct mf_context mf_context;
typedef struct mf_scope mf_scope;
typedef struct mf_data mf_data;
typedef struct mf_module mf_module;
typedef struct mf_kernel mf_kernel;
typedef struct mf_graph mf_graph;
typedef struct mf_place mf_place;
typedef struct mf_resources mf_resources;
typedef struct mf_pool mf_pool;
typedef struct mf_library_task mf_library_task;
typedef struct mf_awaiter mf_awaiter;

/* ---- Errors ---- */

typedef enum mf_status {
    MF_OK = 0,
    MF_INVALID_VALUE = 1, /* a wrong argument, data of another context, a read before any write */
    MF_INVALID_STATE = 2, /* the wrong moment, or a freed, released or finalized object */
    MF_OUT_OF_MEMORY = 3,
    MF_OUT_OF_BOUNDS = 4, /* an index out of range in a Lua kernel */
    MF_COMPILE_ERROR = 5,
    MF_UNSUPPORTED = 6, /* the back end, the driver or the build lacks the feature */
    MF_NO_DEVICE = 7,
    MF_DEVICE_ERROR = 8, /* the device failed a call and is still usable */
    MF_DEVICE_LOST = 9,  /* the device is unusable for the rest of the process */
    MF_IO_ERROR = 10,
    MF_TASK_FAILED = 11, /* a host task, or a Lua kernel's `assert`, reported a failure */
    MF_FORBIDDEN = 12,   /* the host has restricted the module */
    MF_CANCELLED = 13,   /* mf_cancel was called */
    MF_TIMEOUT = 14      /* a wait has given up, and the work goes on */
} mf_status;

/* The stable word for a status, such as "invalid_value". */
MF_API const char *mf_status_name(mf_status status);

/* The cause of this thread's latest failure; valid until its next call. */
MF_API const char *mf_last_error(void);

/* The version of the library that is running, in the form of MF_VERSION. */
MF_API const char *mf_version(void);

/* Something of the caller's that the runtime keeps. `release` (optional) is called once, on any
 * thread and with no lock held, when no task can use `pointer` any more. If the call that was
 * given the payload fails, the payload is released too. */
typedef struct mf_payload {
    void *pointer;
    void (*release)(void *pointer);
} mf_payload;

/* ---- Devices, places and pools ---- */

typedef struct mf_device_info {
    char name[16];   /* "cuda:0", "cpu:0" */
    char model[128]; /* "NVIDIA H200" */
    uint64_t memory_bytes;
    uint32_t multiprocessors; /* cores, on the CPU */
    uint32_t capability;      /* 90 for compute capability 9.0; 0 on the CPU */
    uint64_t reserved[8];
} mf_device_info;

/* Describes the GPUs, then "cpu:0". Fills at most `capacity` entries; *count is how many exist. */
MF_API mf_status mf_devices(mf_device_info *infos, size_t capacity, size_t *count);

/* A device by name: "auto", "cuda", "cuda:N", "cpu" or "cpu:N". NULL means $MOONFLOW_DEVICE, else
 * "auto". Its tasks run on the streams of the context's registry. */
MF_API mf_status mf_place_device(const char *name, mf_place **out);

/* Host memory. A kernel placed here runs on "cpu:0". */
MF_API mf_status mf_place_host(mf_place **out);

/* The caller's CUstream, which must live until every task placed on it has been handed to the
 * device: in a graph that is at each launch, and behind a Lua host task it is after that task. */
MF_API mf_status mf_place_stream(void *stream, mf_place **out);

/* A new green context with at least `sm_count` of a GPU's multiprocessors. */
MF_API mf_status mf_place_green(const char *device, uint32_t sm_count, mf_place **out);

/* The caller's CUgreenCtx, which must outlive the place and its tasks. */
MF_API mf_status mf_place_green_handle(void *green_context, mf_place **out);

/* Fills `out` with `count` places on distinct streams, each the caller's to release. Entry i lies
 * on `places[i]`, or on the context's current place if `places` is NULL. */
MF_API mf_status mf_stream_set(mf_context *context, mf_place *const *places, size_t count,
                               mf_place **out);

/* "device", "host", "stream" or "green". */
MF_API const char *mf_place_kind(const mf_place *place);

/* The name of the device that runs the place's kernels. */
MF_API const char *mf_place_device_name(const mf_place *place);

/* Whether two places send work to the same streams. */
MF_API bool mf_place_equal(const mf_place *a, const mf_place *b);

/* Adds and drops a reference. */
MF_API mf_place *mf_place_retain(mf_place *place);
MF_API void mf_place_release(mf_place *place);

/* A registry of one {compute, data} pair of stream pools per device; a size of 0 means 4. */
MF_API mf_status mf_resources_create(uint32_t compute_streams, uint32_t data_streams,
                                     mf_resources **out);

/* The number of places that have an entry. */
MF_API size_t mf_resources_size(mf_resources *resources);

/* The pools of a place, borrowed from the registry. A stream or green place lends its own pool. */
MF_API mf_status mf_resources_pools(mf_resources *resources, mf_place *place, mf_pool **compute,
                                    mf_pool **data);

/* Adds and drops a reference. */
MF_API mf_resources *mf_resources_retain(mf_resources *resources);
MF_API void mf_resources_release(mf_resources *resources);

/* The pool's next stream in turn, created on first use and owned by the pool. */
MF_API mf_status mf_pool_next(mf_pool *pool, void **stream);

/* The number of streams that the pool hands out. */
MF_API size_t mf_pool_size(const mf_pool *pool);

/* ---- Contexts ---- */

/* What becomes of a legal call that is almost surely a mistake. */
typedef enum mf_warnings {
    MF_WARNINGS_ON = 0, /* a warning, once per source line */
    MF_WARNINGS_OFF = 1,
    MF_WARNINGS_ERROR = 2 /* the call fails with MF_INVALID_VALUE */
} mf_warnings;

/* Gets "moonflow: warning: ...", after the position if there is one. It runs inside a call on the
 * context, on that call's thread, and must not call Moonflow. */
typedef void (*mf_warning_handler)(void *payload, const char *message);

typedef struct mf_context_options {
    const char *device;      /* as for mf_place_device */
    uint64_t cache_bytes;    /* the budget of the graph cache; 0 means 256 MiB */
    uint64_t memory_bytes;   /* a cap per device; 0 means none */
    mf_resources *resources; /* a registry to share */
    bool no_optimize;        /* switch the optimisations off */
    bool check;              /* wait after each task and name the one that failed */
    bool trace;              /* remember the tasks, for mf_context_dot */
    bool host_loops;         /* the host drives loops; for a GPU that other processes use too */

    mf_warning_handler on_warning; /* NULL prints on stderr; a script's mf.on_warning comes first */
    void *warning_payload;         /* must live as long as the context */
    mf_warnings warnings;
    uint32_t fast_math; /* non-zero: Lua kernels have fast arithmetic unless they say otherwise */
    uint32_t reserved[10];
} mf_context_options;

typedef struct mf_stats {
    uint64_t tasks;            /* tasks submitted or recorded */
    uint64_t kernel_launches;  /* after fusion; a device loop or branch counts its kernels once */
    uint64_t graph_launches;   /* automatic ones included */
    uint64_t instantiations;   /* executable graphs built */
    uint64_t cache_hits;       /* executable graphs found in the cache */
    uint64_t bytes_in_use;     /* device memory that holds data */
    uint64_t bytes_peak;       /* the most that bytes_in_use has been */
    uint64_t bytes_copied;     /* between the host and devices, and between devices */
    uint64_t bytes_reserved;   /* device memory taken from the driver, in use or pooled */
    uint64_t cache_bytes;      /* the estimated size of the graph cache */
    uint64_t nodes_patched;    /* graph nodes whose arguments or launch shape were updated */
    uint64_t evictions;        /* data moved to the host to make room */
    uint64_t automatic_graphs; /* graph launches that replaced tasks at the root */
    uint64_t fused_tasks;      /* tasks that ran inside another task's kernel */
    uint64_t overlapped_edges; /* kernels launched before their predecessor had ended */
    uint64_t unrolled_loops;   /* loops that qualified for unrolling, fused ones too */
    uint64_t fused_loops;      /* device loops that were launched as one kernel */
    uint64_t reserved[15];
} mf_stats;

/* `options` may be NULL. */
MF_API mf_status mf_context_create(const mf_context_options *options, mf_context **out);

/* Adds and drops a reference. Dropping the last waits for the work in flight, discards open scopes
 * and frees everything, but writes no wrapped memory back. */
MF_API mf_context *mf_context_retain(mf_context *context);
MF_API void mf_context_release(mf_context *context);

/* mf_sync, then frees everything even if that failed. A second call does nothing; any other use is
 * MF_INVALID_STATE. Handles must still be released. */
MF_API mf_status mf_finalize(mf_context *context);

/* The name of the context's default device. */
MF_API const char *mf_context_device(const mf_context *context);

/* The context's registry. */
MF_API mf_resources *mf_context_resources(const mf_context *context);

/* The context's counters. Hands batched work to the device first. */
MF_API mf_status mf_context_stats(mf_context *context, mf_stats *stats);

/* Waits for all work and writes wrapped memory back. */
MF_API mf_status mf_sync(mf_context *context);

/* The same, or MF_TIMEOUT after so many seconds. The work then goes on. */
MF_API mf_status mf_sync_within(mf_context *context, double seconds);

/* A stream of the context's, ordered after all work so far. Waits only for Lua host tasks and for
 * loops that the host drives. */
MF_API mf_status mf_fence(mf_context *context, void **stream);

/* Hands all work to the device, without waiting. */
MF_API mf_status mf_flush(mf_context *context);

/* mf_flush, then runs this thread's Lua host tasks that are ready. *idle: nothing is left. */
MF_API mf_status mf_poll(mf_context *context, bool *idle);

/* A descriptor that is readable when mf_poll has something to do or report, which clears it. It is
 * the context's until that is finalized: do not read or close it. After this call or mf_await,
 * launches leave their compiles to the background (docs/event-loops.md). */
MF_API mf_status mf_context_fd(mf_context *context, int *fd);

/* Begins a wait that does not block: for `data`, or as mf_sync if that is NULL. Call
 * mf_awaiter_poll whenever the awaiter's own descriptor is readable, which it is at first, until
 * that sets *done or fails. One thread at a time may use an awaiter, and a context may have any
 * number. The release closes the descriptor, and may come early: the work goes on. */
MF_API mf_status mf_await(mf_context *context, mf_data *data, mf_awaiter **out);
MF_API mf_status mf_awaiter_fd(mf_awaiter *awaiter, int *fd);
MF_API mf_status mf_awaiter_poll(mf_awaiter *awaiter, bool *done);
MF_API void mf_awaiter_release(mf_awaiter *awaiter);

/* Ends the work so far: drops what waits for the host, and ends loops at their next iteration. The
 * kernels of a restricted state end too. The next wait gives MF_CANCELLED, and what those tasks
 * write is unspecified. Later work runs as usual. Any thread may call it, and it never waits. */
MF_API mf_status mf_cancel(mf_context *context);

/* Makes `places[0]` this thread's default place on the context, until the matching pop. */
MF_API mf_status mf_push_affinity(mf_context *context, mf_place *const *places, size_t count);
MF_API mf_status mf_pop_affinity(mf_context *context);

/* The places of this thread's latest mf_push_affinity, valid until its pop; *count may be 0. */
MF_API mf_place *const *mf_current_affinity(mf_context *context, size_t *count);

/* This thread's default place. */
MF_API mf_place *mf_current_place(mf_context *context);

/* ---- Scopes ----
 *
 * A scope takes its place in program order when it is closed. mf_push and mf_pop move the thread's
 * head; pass mf_head(context) to submit there. The mf_scope_ functions leave the head alone. */

/* The root, which lives as long as the context. */
MF_API mf_scope *mf_root(mf_context *context);

/* This thread's head, or the root if it has none. */
MF_API mf_scope *mf_head(mf_context *context);

/* Whether this thread has a head. */
MF_API bool mf_has_head(mf_context *context);

/* Moves this thread's head to an open scope or the root; NULL removes the head. */
MF_API mf_status mf_set_head(mf_context *context, mf_scope *scope);

/* Opens a scope under the head and makes it the head. */
MF_API mf_status mf_push(mf_context *context);

/* mf_scope_close, mf_scope_discard and mf_scope_to_graph on the head, which moves to its parent. */
MF_API mf_status mf_pop(mf_context *context);
MF_API mf_status mf_discard(mf_context *context);
MF_API mf_status mf_pop_graph(mf_context *context, mf_graph **out);

/* Opens a scope under `parent`. Releasing an open scope's last reference discards it. */
MF_API mf_status mf_scope_open(mf_scope *parent, mf_scope **out);

/* Hands the scope's tasks to its parent; the root launches them as a cached graph and does not
 * block. The scope is closed even on failure. Scopes still open under it can only be discarded. */
MF_API mf_status mf_scope_close(mf_scope *scope);

/* Closes the scope and drops its tasks. */
MF_API mf_status mf_scope_discard(mf_scope *scope);

/* Closes a scope whose parent is the root, into a graph that is not yet instantiated. */
MF_API mf_status mf_scope_to_graph(mf_scope *scope, mf_graph **out);

typedef struct mf_loop {
    mf_data *counter;   /* an i64 scalar: the iterations done, during and after the loop */
    mf_data *condition; /* a scalar, true if non-zero; NULL for exactly `max` iterations */
    bool until;         /* stop after an iteration that leaves it true; else go on while it is */
    uint64_t max;       /* the most iterations; UINT64_MAX for no limit */
    uint64_t reserved[2];
} mf_loop;

/* Closes the scope, even on failure, as the body of a loop in its parent. */
MF_API mf_status mf_scope_close_loop(mf_scope *body, const mf_loop *loop);

/* Closes two scopes of one parent, even on failure, as the arms of a branch. `no` may be NULL. */
MF_API mf_status mf_scope_close_branch(mf_scope *yes, mf_scope *no, mf_data *condition);

/* The scope's context, and its parent (NULL for the root). */
MF_API mf_context *mf_scope_context(const mf_scope *scope);
MF_API mf_scope *mf_scope_parent(const mf_scope *scope);

/* The open scopes directly under `scope`, oldest first. Fills at most `capacity` entries, each the
 * caller's to release, and returns how many exist. */
MF_API size_t mf_scope_children(mf_scope *scope, mf_scope **out, size_t capacity);

/* Whether the scope still takes tasks. */
MF_API bool mf_scope_is_open(const mf_scope *scope);

/* The number of scopes between this one and the root, itself included; 0 for the root. */
MF_API size_t mf_scope_depth(const mf_scope *scope);

/* The tasks submitted to this scope; a closed child counts as one. */
MF_API uint64_t mf_scope_task_count(const mf_scope *scope);

/* Adds and drops a reference. */
MF_API mf_scope *mf_scope_retain(mf_scope *scope);
MF_API void mf_scope_release(mf_scope *scope);

/* ---- Logical data ---- */

typedef enum mf_type {
    MF_I8,
    MF_U8,
    MF_I16,
    MF_U16,
    MF_I32,
    MF_U32,
    MF_I64,
    MF_U64,
    MF_F32,
    MF_F64,
    MF_TOKEN, /* no storage */
    MF_F16,
    MF_BF16,
    MF_COMPLEX64,
    MF_COMPLEX128,
    MF_MAX_TYPES = 1024 /* vectors, matrices and structs take the values up to this one */
} mf_type;

#define MF_MAX_COMPONENTS 256     /* the numbers in one element */
#define MF_MAX_ELEMENT_BYTES 2048 /* and its size */

typedef enum mf_type_kind {
    MF_TYPE_NUMBER,
    MF_TYPE_TOKEN,
    MF_TYPE_COMPLEX,
    MF_TYPE_VECTOR,
    MF_TYPE_MATRIX, /* row-major */
    MF_TYPE_STRUCT
} mf_type_kind;

typedef struct mf_field {
    const char *name;
    mf_type type;
    size_t offset;
} mf_field;

/* Any type but a struct is `rows` times `columns` numbers of the type `component`. */
typedef struct mf_type_info {
    const char *name;
    mf_type_kind kind;
    mf_type component;
    uint32_t rows;
    uint32_t columns;
    size_t size;
    size_t alignment;
    const mf_field *fields;
    size_t field_count;
} mf_type_info;

typedef enum mf_mode {
    MF_INFER = 0, /* from the kernel's signature; MF_READ_WRITE where there is none */
    MF_READ = 1,
    MF_WRITE = 2, /* a promise to overwrite every element */
    MF_READ_WRITE = 3
} mf_mode;

typedef struct mf_access {
    mf_data *data;
    mf_mode mode;
} mf_access;

/* Row-major. `strides` is in elements, and is ignored where a shape is an argument. */
typedef struct mf_shape {
    mf_type type;
    uint32_t rank; /* 0 for a scalar */
    uint64_t extents[MF_MAX_RANK];
    uint64_t strides[MF_MAX_RANK];
} mf_shape;

/* "f64" and 8 for MF_F64; NULL and 0 for a value that is no type. */
MF_API const char *mf_type_name(mf_type type);
MF_API size_t mf_type_size(mf_type type);

/* NULL for a value that is no type. The result lives as long as the process. */
MF_API const mf_type_info *mf_type_describe(mf_type type);

/* The type of this name among those made so far, or else MF_TOKEN. */
MF_API mf_type mf_type_find(const char *name);

/* Further types, for the whole process and from any thread. Equal layouts give the same value, but
 * it may differ from one run to the next. Vectors and matrices are aligned as their components. */
MF_API mf_status mf_type_vector(mf_type component, size_t length, mf_type *out);
MF_API mf_status mf_type_matrix(mf_type component, size_t rows, size_t columns, mf_type *out);

/* A struct, laid out as C does. Unless `size` is 0, it and the offsets are checked against that
 * layout: pass sizeof and offsetof. The fields are copied. */
MF_API mf_status mf_type_struct(const mf_field *fields, size_t count, size_t size, mf_type *out);

/* Data that is allocated at first use, or a token. */
MF_API mf_status mf_data_create(mf_context *context, const mf_shape *shape, mf_data **out);

/* Data private to `scope`, whose memory is reused once its last task is done. */
MF_API mf_status mf_data_temp(mf_scope *scope, const mf_shape *shape, mf_data **out);

/* Data over the caller's memory: host memory if `place` is NULL or the host, else memory of that
 * device, which is used in place. `owner` (optional) is released when the memory is let go.
 * Wraps of one context may overlap, and take turns; but host memory that lacks another wrap's
 * results is refused. */
MF_API mf_status mf_data_wrap(mf_context *context, const mf_shape *shape, void *pointer,
                              mf_place *place, const mf_payload *owner, mf_data **out);

/* Data over zeroed page-locked host memory, which lives until the data is freed or finalized. */
MF_API mf_status mf_data_pinned(mf_context *context, const mf_shape *shape, mf_data **out,
                                void **pointer);

/* A tile: `count[k]` elements from `first[k]` in the first `rank` dimensions, all of the rest. */
MF_API mf_status mf_data_view(mf_data *data, size_t rank, const uint64_t *first,
                              const uint64_t *count, mf_data **out);

/* Contiguous data under another shape with as many elements. */
MF_API mf_status mf_data_reshape(mf_data *data, size_t rank, const uint64_t *extents,
                                 mf_data **out);

/* The shape, the number of elements and the context; valid even after mf_data_free. */
MF_API const mf_shape *mf_data_shape(const mf_data *data);
MF_API uint64_t mf_data_count(const mf_data *data);
MF_API mf_context *mf_data_context(const mf_data *data);

/* Names the datum, and all its views, in messages and pictures. The text is copied. */
MF_API mf_status mf_data_set_name(mf_data *data, const char *name);

/* Refuses later writes: to the whole datum, or only through this view and views made from it. */
MF_API mf_status mf_data_set_read_only(mf_data *data);

/* Refuses later use, of the datum and all its views or of this view alone. Memory goes back to the
 * pool once no task or graph needs it. The handle must still be released. */
MF_API void mf_data_free(mf_data *data);

/* Adds and drops a reference. */
MF_API mf_data *mf_data_retain(mf_data *data);
MF_API void mf_data_release(mf_data *data);

/* Tasks that set every element to the one at `value`, copy all elements from packed host memory
 * (which is read during the call), and copy data of the same type and number of elements. */
MF_API mf_status mf_data_fill(mf_scope *scope, mf_data *data, const void *value);
MF_API mf_status mf_data_set(mf_scope *scope, mf_data *data, const void *source);
MF_API mf_status mf_data_copy(mf_scope *scope, mf_data *data, mf_data *source);

/* Waits for the data's writers, writes it back if it is wrapped, and copies its elements, packed,
 * to `target` unless that is NULL. For a token it waits for every task that uses it. */
MF_API mf_status mf_data_get(mf_data *data, void *target);

/* Declares that the caller has changed the wrapped host memory. Earlier tasks see pageable memory
 * as it was at their call. It warns where they may not, as under a copy of page-locked memory. */
MF_API mf_status mf_data_touch(mf_data *data);

/* Waits, writes back and lets go of wrapped memory. Graphs that use it become invalid. */
MF_API mf_status mf_data_detach(mf_data *data);

/* Orders later tasks on the data after what is now on the caller's stream. */
MF_API mf_status mf_data_acquire_stream(mf_data *data, void *stream);

/* Orders the caller's stream after the tasks on the data. */
MF_API mf_status mf_data_release_stream(mf_data *data, void *stream);

struct DLManagedTensorVersioned;

/* The data's own memory as a DLPack tensor, valid until its deleter is called, whatever becomes of
 * the context; wrapped memory is kept only as far as its `owner` keeps it. From now on the data
 * counts as wrapping that memory. On a GPU `stream` is ordered after the tasks on the data. If it
 * is NULL, and in host memory, the call waits for them. */
MF_API mf_status mf_data_to_dlpack(mf_data *data, void *stream,
                                   struct DLManagedTensorVersioned **out);

/* Wraps a contiguous DLPack tensor and takes it over: its deleter is called like the `release` of a
 * payload. If the call fails the tensor stays the caller's. On a GPU, tasks on the data follow what
 * is now on `stream` (NULL: CUDA's legacy default stream). */
MF_API mf_status mf_data_from_dlpack(mf_context *context, struct DLManagedTensorVersioned *tensor,
                                     void *stream, mf_data **out);

/* Starts a copy to `place` (NULL: the current one) on the data pool. */
MF_API mf_status mf_data_prefetch(mf_data *data, mf_place *place);

/* Starts the write-back of wrapped host memory on the data pool. */
MF_API mf_status mf_data_flush(mf_data *data);

/* Whether no task or copy that uses the data is left. Does not block. */
MF_API mf_status mf_data_ready(mf_data *data, bool *ready);

/* ---- Kernels ---- */

/* Each list ends with NULL, or is NULL. */
typedef struct mf_compile_options {
    const char *const *defines; /* "NAME" or "NAME=value" */
    const char *const *include_dirs;
    const char *const *flags; /* NVRTC's; the CPU back end takes those that mean something to it */
    const char *device;       /* the device to compile for first, as for mf_place_device */
    uint64_t reserved[4];
} mf_compile_options;

/* Compiles the only __global__ function of `source`, or the one named, such as "scale<float>".
 * Other devices compile it when they first launch it. `name` and `options` may be NULL. */
MF_API mf_status mf_kernel_create(const char *source, const char *name,
                                  const mf_compile_options *options, mf_kernel **out);

/* Compiles CUDA C whose kernels share its __device__ variables. */
MF_API mf_status mf_module_create(const char *source, const mf_compile_options *options,
                                  mf_module **out);

/* Reads a .cu, .ptx, .cubin or .fatbin file. */
MF_API mf_status mf_module_load(const char *path, const mf_compile_options *options,
                                mf_module **out);

/* A kernel of the module. A compiled file needs `signature`, the C parameter list such as
 * "int n, const double *x"; for source it is NULL. */
MF_API mf_status mf_module_kernel(mf_module *module, const char *name, const char *signature,
                                  mf_kernel **out);

/* A __device__ or __constant__ variable of the module as data, whose size must be the variable's.
 * Tasks on the data, and the kernels that use the variable, are in program order. */
MF_API mf_status mf_module_variable(mf_module *module, mf_context *context, const char *name,
                                    const mf_shape *shape, mf_data **out);

/* The kernel's name. */
MF_API const char *mf_kernel_name(const mf_kernel *kernel);

/* Adds and drops a reference. */
MF_API mf_kernel *mf_kernel_retain(mf_kernel *kernel);
MF_API void mf_kernel_release(mf_kernel *kernel);
MF_API mf_module *mf_module_retain(mf_module *module);
MF_API void mf_module_release(mf_module *module);

/* ---- Tasks ---- */

typedef enum mf_arg_kind {
    MF_ARG_DATA,
    MF_ARG_NUMBER,
    MF_ARG_SIGNED,
    MF_ARG_UNSIGNED,
    MF_ARG_POINTER, /* passed as it is, with no ordering */
    MF_ARG_BYTES    /* a struct by value */
} mf_arg_kind;

typedef struct mf_arg {
    mf_arg_kind kind;
    mf_mode mode; /* for data */
    size_t size;  /* for bytes */
    union {
        mf_data *data;
        double number;
        int64_t signed_integer;
        uint64_t unsigned_integer;
        const void *pointer; /* for a pointer, and for bytes */
    } as;
} mf_arg;

/* What any task may carry. Text is copied. */
typedef struct mf_task_options {
    mf_place *place; /* NULL: the current place */
    const char *name;
    const char *section;  /* a group in pictures; a newline separates nested ones */
    const char *position; /* "script.lua:12", for messages */
    const mf_access *deps;
    size_t dep_count;
    uint64_t reserved[2];
} mf_task_options;

/* With a zero grid, `threads` is rounded up to whole blocks and 0 launches nothing. A zero block
 * lets the runtime choose. A zero y or z means 1. */
typedef struct mf_launch_config {
    uint64_t threads;
    uint32_t grid[3];
    uint32_t block[3];
    uint32_t shared_bytes;
    uint32_t cluster[3];  /* blocks per thread-block cluster; all zero for no clusters */
    uint32_t cooperative; /* non-zero: all blocks are resident, so the grid may synchronise */
    uint32_t reserved[1];
    mf_task_options task;
} mf_launch_config;

/* Launches a kernel, with its arguments checked against its signature. */
MF_API mf_status mf_launch(mf_scope *scope, mf_kernel *kernel, const mf_launch_config *config,
                           const mf_arg *args, size_t arg_count);

typedef struct mf_set_launch {
    mf_launch_config config; /* its place comes from mf_stream_set */
    const mf_arg *args;
    size_t arg_count;
} mf_set_launch;

/* Launches that are not ordered among themselves. One that fails stops the later ones, while the
 * earlier ones run; *launched (optional) is how many those are. */
MF_API mf_status mf_launch_set(mf_scope *scope, mf_kernel *kernel, const mf_set_launch *launches,
                               size_t count, size_t *launched);

/* `pointers` has one host pointer per access, laid out with the data's strides; NULL for a token.
 * Anything but MF_OK is reported by the next wait. */
typedef mf_status (*mf_host_function)(void *payload, void *const *pointers);

/* A host task on `options->deps`: a host node, run on a thread of the driver's or the runtime's. It
 * must call neither CUDA nor Moonflow. `payload` may be NULL. */
MF_API mf_status mf_host_launch(mf_scope *scope, mf_host_function function,
                                const mf_payload *payload, const mf_task_options *options);

/* Begins a task on `options->deps` whose work the caller puts on a stream, with the device's CUDA
 * context current until the end. In a scope the stream is being captured. On the CPU back end the
 * call waits for the data and the stream is NULL, and a scope gives MF_UNSUPPORTED. */
MF_API mf_status mf_library_begin(mf_scope *scope, const mf_task_options *options,
                                  uint64_t scratch_bytes, mf_library_task **out);

/* The task's stream, and its pointers: one per access, then the scratch memory if it has any. */
MF_API void *mf_library_stream(const mf_library_task *task);
MF_API void *const *mf_library_pointers(const mf_library_task *task);

/* Ends and frees the task, on the thread that began it. Without `keep`, a scope drops it. */
MF_API mf_status mf_library_end(mf_library_task *task, bool keep);

/* ---- Launchable graphs ---- */

/* Launches the graph, or adds it to `scope` if that is not the root. `place` may be NULL. */
MF_API mf_status mf_graph_launch(mf_scope *scope, mf_graph *graph, mf_place *place);

/* The CUgraphExec and the CUgraph, which the graph owns. Each call orders mf_graph_stream after
 * the graph's inputs and pins its buffers; later tasks are ordered after what the caller then puts
 * on that stream. MF_UNSUPPORTED for a graph that the host drives. */
MF_API mf_status mf_graph_exec(mf_graph *graph, void **exec);
MF_API mf_status mf_graph_handle(mf_graph *graph, void **handle);

/* The stream on which to launch those two. */
MF_API mf_status mf_graph_stream(mf_graph *graph, void **stream);

/* Whether the graph can be launched. */
MF_API bool mf_graph_valid(mf_graph *graph);

/* Frees the graph's tasks now, for every holder. References must still be released. */
MF_API void mf_graph_invalidate(mf_graph *graph);

/* The graph's context, and the number of references to the graph. */
MF_API mf_context *mf_graph_context(const mf_graph *graph);
MF_API size_t mf_graph_use_count(const mf_graph *graph);

/* Adds and drops a reference. Launches in flight finish. */
MF_API mf_graph *mf_graph_retain(mf_graph *graph);
MF_API void mf_graph_release(mf_graph *graph);

/* ---- Saved graphs ----
 *
 * A file holds a graph's machine code, so it is to be trusted like a shared library. */

typedef struct mf_named_data {
    const char *name;
    mf_data *data;
} mf_named_data;

/* Writes the graph as it runs, its code, the contents of the data that it reads, and `count` named
 * data. Waits for those data and for compiles. The file is replaced whole or not at all. A graph
 * with a host task or a library task, or one that the host drives, is MF_UNSUPPORTED. */
MF_API mf_status mf_graph_save(mf_graph *graph, const char *path, const mf_named_data *data,
                               size_t count);

/* Reads such a file for the context's device, with data of its own. It needs no compiler, and
 * neither does filling, setting, copying or getting that data. Another kind of device is
 * MF_UNSUPPORTED, and a damaged file MF_INVALID_VALUE. */
MF_API mf_status mf_graph_load(mf_context *context, const char *path, mf_graph **out);

/* The data that was saved under this name. */
MF_API mf_status mf_graph_data(mf_graph *graph, const char *name, mf_data **out);

/* The names in order, or NULL past the last. They last as long as the graph. */
MF_API const char *mf_graph_data_name(const mf_graph *graph, size_t index);

/* ---- Seeing what happened ---- */

/* Graphviz text of a graph, or of all tasks of a context made with `trace`. */
MF_API mf_status mf_graph_dot(mf_graph *graph, char **out);
MF_API mf_status mf_context_dot(mf_context *context, char **out);

/* Frees such a text. */
MF_API void mf_string_release(char *text);

typedef struct mf_profile mf_profile;

/* One kernel of a profile. No text is NULL. */
typedef struct mf_profile_row {
    const char *where;   /* "script.lua:12", or empty */
    const char *name;    /* of a fused kernel, its tasks' names with " + " between them */
    const char *mapping; /* how its indices are assigned to threads, in words */
    const char *hints;   /* one a line */
    uint64_t calls;
    uint64_t bytes; /* read and written, in all calls */
    double seconds; /* in all calls */
    uint64_t reserved[5];
} mf_profile_row;

/* Times each kernel that the context runs between the two calls, in graphs and device loops too.
 * Both wait as mf_sync does, and for compiles in the background. The context must be kept until the
 * end. The rows come slowest first, and last until the release, which also stops a profile that has
 * not ended. */
MF_API mf_status mf_profile_begin(mf_context *context, mf_profile **out);
MF_API mf_status mf_profile_end(mf_profile *profile, const mf_profile_row **rows, size_t *count);
MF_API void mf_profile_release(mf_profile *profile);

/* Opens an NVTX range, and closes it on any thread. Both do nothing without a profiler. */
MF_API uint64_t mf_section_begin(const char *name);
MF_API void mf_section_end(uint64_t range);

/* ---- Lua ----
 *
 * These run on the thread that owns the state and, like Lua's own, raise Lua errors. */

struct lua_State;

/* Pushes the module's table, and puts its submodules in package.preload. */
MF_API int luaopen_moonflow(struct lua_State *state);

/* Push a handle that holds a reference of its own. They open the module if need be. */
MF_API void mf_lua_push_context(struct lua_State *state, mf_context *context);
MF_API void mf_lua_push_data(struct lua_State *state, mf_data *data);
MF_API void mf_lua_push_graph(struct lua_State *state, mf_graph *graph);

/* The object behind the handle at `index`, borrowed from it. */
MF_API mf_context *mf_lua_check_context(struct lua_State *state, int index);
MF_API mf_data *mf_lua_check_data(struct lua_State *state, int index);
MF_API mf_graph *mf_lua_check_graph(struct lua_State *state, int index);

/* 0 means no cap. docs/embedding.md says how each is counted. */
typedef struct mf_lua_limits {
    uint64_t memory_bytes; /* all the data that the script has alive */
    uint64_t loop_passes;  /* iterations of a device loop, and of the loops in a kernel */
    uint64_t tasks;        /* that its scopes and graphs hold at one time */
    uint64_t contexts;     /* that it has made, and that are still open */
    uint64_t compiles;     /* of its kernels, over the state's whole life */
    uint64_t copy_bytes; /* of data on any device but its context's, and of values kept for `set` */
    uint64_t reserved[2];
} mf_lua_limits;

/* Restricts the module in this state, for good, to memory-safe use: no CUDA C, raw pointers, file
 * access or "abort". mf_cancel ends its kernels. `limits` may be NULL. The rest of a sandbox is up
 * to the host; examples/embed/sandbox has one. */
MF_API void mf_lua_restrict(struct lua_State *state, const mf_lua_limits *limits);

#ifdef __cplusplus
}
#endif

#endif
