/* The table of functions through which the core uses a back end.
 *
 * Every function may be called from any thread, and leaves the thread's CUDA context as it found
 * it. A call that fails has put nothing on a stream. The core destroys nothing that work in flight
 * still uses, except streams and events, and never uses one graph from two threads at once. */
#ifndef MF_CORE_DEVICE_BACKEND_H
#define MF_CORE_DEVICE_BACKEND_H

#include <stdatomic.h>

#include "base/text.h"
#include "core/device/symbols.h"

enum {
    MF_DEVICES_PER_BACKEND = 16,
    MF_MAX_DEVICES = 2 * MF_DEVICES_PER_BACKEND,
    MF_MAX_NODE_BYTES = 16 << 10 /* the arguments of a generated kernel in a graph */
};

/* Opaque to the core. On CUDA a stream is a CUstream, so that users' streams pass for one. */
typedef struct mf_stream mf_stream;
typedef struct mf_event mf_event;
typedef struct mf_green mf_green;
typedef struct mf_image mf_image;       /* loaded code */
typedef struct mf_dag mf_dag;           /* a graph and, once instantiated, its executable */
typedef struct mf_subgraph mf_subgraph; /* the inside of a conditional node */
typedef struct mf_dag_node mf_dag_node;
typedef struct mf_capture mf_capture; /* what a stream recorded */
typedef struct mf_backend mf_backend;

/* Lives, once opened, as long as the process. */
typedef struct mf_device {
    const mf_backend *backend;
    unsigned ordinal; /* within the back end */
    unsigned index;   /* within the process, under MF_MAX_DEVICES */
    mf_device_info info;
    /* These five are set by `open`. */
    uint32_t shared_bytes;  /* the most that a block can opt in to; 0 on the CPU */
    bool overlaps_launches; /* has programmatic dependent launch */
    bool has_clusters;
    bool has_grid_barriers;     /* generated kernels may be cooperative */
    bool repeats;               /* its order is seeded, so the clock must not decide any call */
    _Atomic(const char *) lost; /* static text: why the back end first gave MF_DEVICE_LOST */
    void *state;                /* the back end's */
} mf_device;

/* One parameter of a kernel, as the compiler sees it. */
typedef struct mf_parameter {
    enum {
        MF_PARAMETER_NUMBER,
        MF_PARAMETER_BOOL,
        MF_PARAMETER_POINTER,
        MF_PARAMETER_CONST_POINTER,
        MF_PARAMETER_STRUCT
    } kind;
    mf_type type; /* of the number or the pointee; MF_TOKEN where any type will do */
    uint32_t size;
    uint32_t alignment;
    uint32_t offset;       /* in the packed arguments: the next multiple of `alignment` */
    uint16_t pointee_size; /* 0 if it is not known */
    bool plain_char; /* it points to `char`, whose sign depends on the machine: i8 and u8 will do */
} mf_parameter;

typedef struct mf_function {
    void *handle;     /* the back end's; lives as long as the image */
    const char *name; /* by which `function_named` finds it; the image's */
    uint32_t max_threads;
    uint32_t max_shared_bytes; /* dynamic */
    uint8_t cluster[3];        /* what __cluster_dims__ asks for, or zeros */
    const mf_symbols *symbols; /* the image's */
    size_t symbol;             /* its own among them; MF_NO_SYMBOL if it can use no variable */
    mf_references variables;   /* those that it uses, which the core works out and owns */
} mf_function;

typedef struct mf_launch_shape {
    uint32_t grid[3];
    uint32_t block[3];
    uint32_t shared_bytes;
    uint8_t cluster[3]; /* in blocks; all zero for no clusters */
    bool cooperative;
} mf_launch_shape;

/* Whether the launch needs several blocks to run at the same time. */
static inline bool mf_needs_residency(const mf_launch_shape *shape)
{
    return shape->cluster[0] || shape->cooperative;
}

typedef struct mf_kernel_call {
    const mf_function *function;
    mf_launch_shape shape;
    const void *arguments; /* packed; copied during the call */
    size_t argument_bytes;
    bool plain_stream; /* for `launch`: stream_create made it, with no green context */
} mf_kernel_call;

typedef struct mf_source {
    const char *text;
    const char *path; /* for messages and `#include "..."`; NULL for a string */
    /* Each list ends with NULL and is never NULL itself. */
    const char *const *defines;
    const char *const *include_dirs;
    const char *const *flags;
    const char *const *kernels; /* C++ expressions that name the kernels wanted */
    /* Made by the core from kernels/range.cuh: needs no prelude and no signature, and must keep
     * IEEE results (no contraction). Its one kernel is `extern "C"`. On CUDA that is a __global__
     * function; on the CPU, where MF_CPU is defined, it is
     *     void mf_generated(const void *arguments, uint64_t block, uint64_t block_count);
     * called once for each block of grid[0], in any order. */
    bool generated;
    unsigned form; /* 0 for the device's own code; else one of the back end's `portable_forms` */
} mf_source;

/* Machine code as a saved graph carries it: in a standard format, with the words that say which
 * devices can run it. docs/saved-graphs.md lists them. */
typedef struct mf_code {
    mf_text target;
    mf_text bytes;
} mf_code;

#define MF_GENERATED_NAME "mf_generated"

/* Generated source that starts with this line is in its GPU form. The CPU back end runs it as it
 * does CUDA C, so that specs reach that form without a GPU. */
#define MF_EMULATED_MARK "#define MF_EMULATED\n"

/* In generated source, follows the part that many kernels have in common. */
#define MF_END_OF_PRELUDE "// The prelude ends here.\n"

typedef enum mf_node_kind {
    MF_NODE_KERNEL,
    MF_NODE_HOST,
    MF_NODE_CAPTURE,
    MF_NODE_EMPTY,
    MF_NODE_SPACER, /* an empty kernel; see lower/spacers.c */
    MF_NODE_WHILE,
    MF_NODE_IF
} mf_node_kind;

typedef struct mf_node_spec {
    mf_node_kind kind;
    mf_kernel_call kernel;
    void (*host_function)(void *argument);
    void *host_argument;
    mf_capture *capture; /* copied */
    uint64_t condition;
} mf_node_spec;

typedef enum mf_event_kind {
    MF_PLAIN_EVENT,
    MF_TIMED_EVENT,
    MF_SLEEPING_EVENT /* a wait for it does not spin */
} mf_event_kind;

typedef enum mf_memory_kind {
    MF_DEVICE_MEMORY,
    MF_PINNED_MEMORY /* host memory that every device of the back end can address, at one address */
} mf_memory_kind;

struct mf_backend {
    const char *name;
    bool host_addressable; /* the host can use device memory directly */

    /* Devices. `count` is how many can be opened; with none it leaves the reason as the message.
     * `describe` fills in all but the name, without opening the device. */
    unsigned (*count)(void);
    mf_status (*describe)(unsigned ordinal, mf_device_info *info);
    mf_status (*open)(mf_device *device);

    /* Optional: whether "auto" may take the first device. Gives MF_NO_DEVICE if the machine has
     * none, and MF_UNSUPPORTED with the cause if it has one that cannot run kernels. */
    mf_status (*check_usable)(void);

    /* Optional: makes the device's context current for a caller's code, and undoes that. */
    mf_status (*enter)(mf_device *device);
    void (*leave)(mf_device *device);

    /* Memory, aligned to 256 bytes. */
    mf_status (*allocate)(mf_device *device, mf_memory_kind kind, uint64_t bytes, void **out);
    void (*deallocate)(mf_device *device, mf_memory_kind kind, void *memory);

    /* Optional: whether the caller's host memory is page-locked, so that its copies do not block.
     */
    bool (*is_page_locked)(mf_device *device, const void *memory);

    /* Streams. They do not synchronise with CUDA's default stream. `green` may be NULL.
     * `stream_owner` identifies a caller's handle, and fails for one that is not this back end's.
     */
    mf_status (*stream_create)(mf_device *device, mf_green *green, mf_stream **out);
    void (*stream_destroy)(mf_device *device, mf_stream *stream);
    mf_status (*stream_owner)(void *handle, unsigned *ordinal);
    mf_status (*stream_synchronize)(mf_device *device, mf_stream *stream);

    /* Events. A wait refers to the latest record at the time of the call; the event may belong to
     * another device of the back end, and be recorded again at once. `event_sleep` is
     * `event_synchronize`, but a failure of the work is left for the next query to report too. */
    mf_status (*event_create)(mf_device *device, mf_event_kind kind, mf_event **out);
    void (*event_destroy)(mf_device *device, mf_event *event);
    mf_status (*event_record)(mf_device *device, mf_event *event, mf_stream *stream);
    mf_status (*event_query)(mf_device *device, mf_event *event, bool *done);
    mf_status (*event_synchronize)(mf_device *device, mf_event *event);
    mf_status (*event_sleep)(mf_device *device, mf_event *event);
    mf_status (*event_elapsed)(mf_device *device, mf_event *from, mf_event *to, double *seconds);
    mf_status (*stream_wait)(mf_device *device, mf_stream *stream, mf_event *event);

    /* Work. `copy` takes any two addresses of the host or of the back end's devices, and may block
     * if one is pageable. */
    mf_status (*copy)(mf_device *device, mf_stream *stream, void *target, const void *source,
                      uint64_t bytes);
    mf_status (*zero)(mf_device *device, mf_stream *stream, void *target,
                      uint64_t bytes); /* unless host_addressable */
    mf_status (*launch)(mf_device *device, mf_stream *stream, const mf_kernel_call *call);
    mf_status (*call_host)(mf_device *device, mf_stream *stream, void (*function)(void *),
                           void *argument);

    /* Code. The first three append to `out`, which the core may keep on disk.
     * `identify`: all that decides the compiler's output besides the mf_source. It is cheap.
     * `list_kernels`: the symbols of the __global__ functions, as linked, one a line.
     * `compile`: a binary that `load` takes, with the source's `kernels` in it. */
    mf_status (*identify)(mf_device *device, mf_text *out);
    mf_status (*list_kernels)(mf_device *device, const mf_source *source, mf_text *out);
    mf_status (*compile)(mf_device *device, const mf_source *source, mf_text *out);
    mf_status (*load)(mf_device *device, const void *binary, size_t size, mf_image **out);
    void (*unload)(mf_device *device, mf_image *image);
    const mf_symbols *(*symbols)(const mf_image *image);

    /* Kernel `index` of the source's list, and the codes of kernels/signature.cuh for its
     * parameters, borrowed from the image. */
    mf_status (*function)(mf_device *device, mf_image *image, size_t index, mf_function *out,
                          const uint64_t **codes, size_t *code_count);

    /* Optional: PTX, cubin and fatbin files. */
    mf_status (*load_foreign)(mf_device *device, const void *binary, size_t size, mf_image **out);

    /* Saved code. `extract` takes what `compile` made, or with `foreign` such a file. `load_saved`
     * gives MF_UNSUPPORTED if the device is not of the code's target. */
    unsigned portable_forms; /* how many forms serve other devices; each serves more of them */
    mf_status (*extract)(mf_device *device, const mf_text *binary, bool foreign, mf_code *out);
    mf_status (*load_saved)(mf_device *device, const mf_code *code, mf_image **out);

    /* A kernel of foreign or saved code. On CUDA the parameters' layout is compared with the
     * kernel's own. */
    mf_status (*function_named)(mf_device *device, mf_image *image, const char *name,
                                const mf_parameter *parameters, size_t count, mf_function *out);

    /* Optional: fails unless the blocks of a cluster, or all of a cooperative grid, can be resident
     * at once. `green` may be NULL. */
    mf_status (*check_residency)(mf_device *device, mf_green *green, const mf_function *function,
                                 const mf_launch_shape *shape);

    /* With `check_residency`: the most blocks of the shape that can be resident at once. */
    mf_status (*count_resident)(mf_device *device, mf_green *green, const mf_function *function,
                                const mf_launch_shape *shape, uint64_t *blocks);

    /* Graphs. `body` is NULL at the top level; `after` holds distinct nodes of the same body. With
     * `overlapped`, the node and its only predecessor are generated kernels. A conditional node
     * gives its `inside`, and reads a condition that a kernel sets before each test: by
     * cudaGraphSetConditional on CUDA, and on the CPU by storing to the uint32_t at that address.
     */
    mf_status (*dag_create)(mf_device *device, mf_dag **out);
    void (*dag_destroy)(mf_device *device, mf_dag *dag);
    mf_status (*dag_confine)(mf_device *device, mf_dag *dag, mf_green *green); /* while empty */
    mf_status (*dag_condition)(mf_device *device, mf_dag *dag, uint64_t *condition);
    mf_status (*dag_add)(mf_device *device, mf_dag *dag, mf_subgraph *body,
                         const mf_node_spec *spec, mf_dag_node *const *after, size_t after_count,
                         bool overlapped, mf_dag_node **out, mf_subgraph **inside);
    mf_status (*dag_instantiate)(mf_device *device, mf_dag *dag);

    /* Changes a kernel, host or capture node of an instantiated graph for later launches only. A
     * kernel keeps its function, its clusters and whether it is cooperative. MF_UNSUPPORTED asks
     * the core to build the graph again. */
    mf_status (*dag_patch)(mf_device *device, mf_dag *dag, mf_dag_node *node,
                           const mf_node_spec *spec);

    /* Launches of one graph run one after another, whatever their streams. */
    mf_status (*dag_launch)(mf_device *device, mf_dag *dag, mf_stream *stream);

    /* Optional: the CUgraph and the CUgraphExec (NULL before instantiation). */
    void (*dag_handles)(mf_dag *dag, void **graph, void **exec);

    /* Optional: stream capture, in a mode that does not disturb other threads. `capture_end` leaves
     * the stream usable even if it fails. `fits_loop`: the nodes are legal in a conditional body.
     */
    mf_status (*capture_begin)(mf_device *device, mf_stream *stream);
    mf_status (*capture_end)(mf_device *device, mf_stream *stream, mf_capture **out,
                             size_t *node_count, bool *fits_loop);
    void (*capture_destroy)(mf_device *device, mf_capture *capture);

    /* Optional: green contexts. `green_owner` identifies a caller's handle. */
    mf_status (*green_create)(mf_device *device, uint32_t sm_count, mf_green **out);
    void (*green_destroy)(mf_device *device, mf_green *green);
    mf_status (*green_owner)(void *handle, unsigned *ordinal);

    /* Optional: a profiler's ranges. They work with no device open. */
    uint64_t (*range_begin)(const char *name);
    void (*range_end)(uint64_t range);
};

extern const mf_backend mf_cpu_backend;
extern const mf_backend mf_cuda_backend; /* only under MF_WITH_CUDA */

#endif
