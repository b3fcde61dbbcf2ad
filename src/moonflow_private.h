/* What the Lua binding needs beyond moonflow.h. It is neither installed nor exported, because it
 * ties the Lua compiler to the kernel generator, and both are free to change. */
#ifndef MOONFLOW_PRIVATE_H
#define MOONFLOW_PRIVATE_H

#include <stdatomic.h>

#include "../kernels/layout.h"
#include "moonflow.h"

/* ---- Bodies ----
 *
 * A body is the work of one index, from which the core generates kernels, alone or fused. Its
 * source is C++17 that compiles under NVRTC and on the host, after the files of kernels/
 * that src/core/tasks/generate.c lists, inside a namespace of its own. It includes nothing, and
 * defines
 *
 *     template <class E0, ...>     // one per element parameter, if there are any
 *     MF_INLINE R run(const mf_guard &guard, i64 index0, ..., parameters...);
 *
 * where R is `result_type` for a reduction or a scan, mf_choice<result_type> for a selection, and
 * void otherwise. */

typedef struct mf_body mf_body;

typedef enum mf_body_kind {
    MF_BODY_VALUE,  /* `T value` */
    MF_BODY_ARRAY,  /* `const mf_array<T, rank> &array`; the body checks its own indices */
    MF_BODY_ELEMENT /* `E &element`, with get() and set(v): the element at the body's own index */
} mf_body_kind;

typedef struct mf_body_parameter {
    mf_body_kind kind;
    mf_type type;
    uint32_t rank; /* of an array; an element's data has the body's rank */
    bool reads;    /* may see a value that the body did not write */
    bool writes;
    bool always_writes;  /* an element that every index writes */
    bool own_row;        /* its first index is always the body's first */
    mf_reduction update; /* what the atomics fold with, if they are all that touches it */
} mf_body_parameter;

/* A scan or a selection has a range of one dimension, from 0 and below 2^31. It ends with as many
 * parameters as its enumerator says, which `run` does not get: the results go there. */
typedef enum mf_scan_kind {
    MF_NO_SCAN,
    MF_SCANS = 1,  /* an element gets the `reduction` of the results up to its index */
    MF_SELECTS = 2 /* an array gets the chosen results, or site 0 fails; another their number */
} mf_scan_kind;

/* What the choice of a mapping needs to know of a body. */
typedef struct mf_body_traits {
    uint32_t cost;     /* roughly its instructions, with a long loop's body counted once */
    uint32_t accesses; /* those of them that reach memory */
    bool loops;        /* it has a long loop */
    bool diverges;     /* one whose length depends on what it computes */
    bool transposed;   /* its arrays mostly run along the last index but one */
    bool takes_team;   /* its guard is an mf_team, by value, and its long loops call mf_share */
    bool stoppable;    /* mf_cancel ends it; its own loops test an mf_stopper */

    /* MF_ALONG, MF_ACROSS or MF_RAGGED if its loops may be shared, and else 0. */
    mf_layout sharing;
    bool ordered;           /* one of them must fold in order */
    bool spans_blocks;      /* it has one, which several blocks may share */
    bool length_in_all;     /* mf_range.loop_length is of all indices together */
    uint32_t load_bytes;    /* the most that one iteration loads, */
    uint32_t term_bytes;    /* and hands to the fold; */
    uint32_t state_bytes;   /* that a loop needs of its index, */
    uint32_t carried_bytes; /* and carries from one iteration to the next */
} mf_body_traits;

typedef struct mf_quota mf_quota;

typedef struct mf_body_spec {
    const char *name;
    const char *source;
    const char *sites; /* line k describes guard.fail(k, ...), as "script.lua:12: x" */
    const char *hints; /* for a profile, one a line; may be NULL */
    uint32_t rank;     /* indices; with none, one thread runs the body once */
    const mf_body_parameter *parameters;
    size_t parameter_count;
    mf_reduction reduction;
    mf_scan_kind scan;
    mf_type result_type; /* the type that the results are folded or stored in */
    mf_body_traits traits;
    mf_quota *quota; /* that its compiles count against; may be NULL */
} mf_body_spec;

typedef struct mf_range {
    int64_t first[MF_MAX_RANK];
    int64_t end[MF_MAX_RANK];
    double loop_length; /* of the body's longest loop that may be shared */
} mf_range;

/* Copies the spec; compiles nothing. */
mf_status mf_body_create(const mf_body_spec *spec, mf_body **out);
void mf_body_release(mf_body *body);

/* Runs the body over the range. Arguments are checked against the parameters, and an element's data
 * must cover the range (else MF_OUT_OF_BOUNDS). `result` is a reduction's scalar, accumulated under
 * MF_READ_WRITE and otherwise overwritten. `result` and `options` may be NULL. */
mf_status mf_for_each(mf_scope *scope, mf_body *body, const mf_range *range, const mf_arg *args,
                      size_t arg_count, const mf_access *result, const mf_task_options *options);

/* ---- Executors ----
 *
 * An executor stands for a lua_State. Its tasks run only on the thread that last claimed it, inside
 * a call of that thread that waits, fences, polls or submits, and with no lock held. */

typedef struct mf_executor mf_executor;

/* An executor's function may clear *done to be called again, after other ready tasks have had a
 * turn. A failure's message is taken from mf_last_error(). */
typedef mf_status (*mf_executor_function)(void *payload, void *const *pointers, bool *done);

mf_status mf_executor_create(mf_executor **out);
void mf_executor_claim(mf_executor *executor);

/* Drops the caller's reference. Tasks that are left fail instead of running. */
void mf_executor_close(mf_executor *executor);

/* A task on `options->deps`, whose pointers lie in the memory of `options->place`: the host's if
 * that is NULL. The data is complete when the function is called. */
mf_status mf_executor_launch(mf_scope *scope, mf_executor *executor, mf_executor_function function,
                             const mf_payload *payload, const mf_task_options *options);

/* Waits until the context has no task of this executor left. */
mf_status mf_executor_drain(mf_context *context, mf_executor *executor);

/* ---- Event loops ---- */

/* From now on launches leave their compiles to the background. */
mf_status mf_context_join_event_loop(mf_context *context);

/* Makes an awaiter with no descriptor signal by writing to the socket, which it takes over. */
mf_status mf_awaiter_use_socket(mf_awaiter *awaiter, int socket);

/* mf_data_get, which does not wait for those of this thread's host tasks that write other data. */
mf_status mf_data_get_awaited(mf_data *data, void *target);

/* ---- Failures ---- */

/* Names the coroutine that this thread's next calls come from; NULL stands for the thread itself.
 * A task's failure is raised to whoever submitted it (core/tasks/account.h). */
void mf_set_submitter(const void *coroutine);

bool mf_context_is_finalized(const mf_context *context);

/* Says that a restricted state uses the context. From then on mf_cancel also ends its fills, its
 * copies and its waits for a compile. */
void mf_context_restrict(mf_context *context);

/* The caps of mf_lua_limits that the core enforces. */
typedef enum mf_quota_kind {
    MF_QUOTA_TASKS,
    MF_QUOTA_COMPILES,
    MF_QUOTA_COPY_BYTES,
    MF_QUOTA_KINDS
} mf_quota_kind;

mf_status mf_quota_create(mf_quota **out);
void mf_quota_set(mf_quota *quota, mf_quota_kind kind, uint64_t cap);

/* Lifts the caps, since the host may go on using the state's data, and releases the quota. */
void mf_quota_close(mf_quota *quota);

/* Counts against the quota what is recorded in a scope that has just been opened. The scopes that
 * are opened inside it inherit the quota. */
void mf_scope_set_quota(mf_scope *scope, mf_quota *quota);

/* Counts the data's later copies and names against the quota, in place of any other. */
void mf_data_set_quota(mf_data *data, mf_quota *quota);

/* Prints on stderr, and so takes, every failure that has happened. It waits for nothing. */
void mf_print_failures(mf_context *context);

/* If a wait was interrupted and nothing has been submitted since: drops the work that has not
 * reached a device, and ends the loops that have. The context is then good only for closing. */
void mf_abandon_if_interrupted(mf_context *context);

/* ---- Warnings ----
 *
 * The steps of mf_warn (core/state/warning.h), for a binding that knows the line and has a listener
 * of its own. Where a context may be NULL, that stands for the process. */

#define MF_WARNING_MESSAGE_SIZE 1200

typedef struct mf_warning {
    char where[128]; /* "script.lua:12", or "" */
    char text[1024];
} mf_warning;

/* The warnings that all contexts hold, so that one load tells that there are none. */
extern __attribute__((visibility("hidden"))) atomic_size_t mf_held_warnings;

/* Makes the context hold its warnings for mf_warning_take, or undoes one such call. */
void mf_warnings_hold(mf_context *context, bool held);

/* mf_context_create and mf_warnings_hold in one, so that the creation's warnings are held too. */
mf_status mf_context_create_holding(const mf_context_options *options, mf_context **out);

/* Removes the oldest held warning, if there is one. */
bool mf_warning_take(mf_context *context, mf_warning *out);

/* Fails if warnings are errors; else tells whether they are on. */
mf_status mf_warning_check(mf_context *context, const mf_warning *warning, bool *wanted);

/* True the first time for each line, or for each text that has no line. */
bool mf_warning_is_new(mf_context *context, const mf_warning *warning);

/* Makes the message, and hands it to the context's handler or to stderr. */
void mf_warning_format(const mf_warning *warning, char message[MF_WARNING_MESSAGE_SIZE]);
void mf_warning_print(mf_context *context, const char *message);

/* ---- Odds and ends ---- */

/* If `name` (as for mf_place_device) means "auto", and that passes over a GPU, gives the cause,
 * which lasts as long as the thread's message. Otherwise NULL. */
const char *mf_device_passed_over(const char *name);

/* The bytes that the default device may hold: its memory, or the context's cap. */
uint64_t mf_context_capacity(const mf_context *context);

bool mf_context_has_fast_math(const mf_context *context);

/* Whether anything reads mf_task_options.position, which takes time to find. */
bool mf_context_wants_positions(const mf_context *context);

/* MF_OK unless the context is finalized, its device lost or the process a forked child. */
mf_status mf_context_check(const mf_context *context);

/* MF_OK unless the data is freed, detached or the temp of a closed scope, or its context fails. */
mf_status mf_data_check(const mf_data *data);

/* The name that it was given, or NULL. It lasts as long as the data. */
const char *mf_data_name(const mf_data *data);

/* Waits for the element that lies `offset` elements after the data's first, and copies it. It takes
 * no failure, and writes no wrapped memory back. */
mf_status mf_data_peek(mf_data *data, uint64_t offset, void *target);

/* The view of one entry of the first dimension, without that dimension. */
mf_status mf_data_entry(mf_data *data, uint64_t index, mf_data **out);

/* Whether two views may share an element, and where one starts in its storage. */
bool mf_data_overlaps(const mf_data *a, const mf_data *b);
uint64_t mf_data_byte_offset(const mf_data *data);

/* Releases the payload when the datum's storage is gone: when no view, task or graph needs it.
 * The release may come under the context's lock. */
void mf_data_watch(mf_data *data, const mf_payload *payload);

/* mf_data_touch, for a caller whose tasks go to `scope`. */
mf_status mf_data_touch_from(mf_scope *scope, mf_data *data);

/* Makes elements that were never written read as zeros, not as what the memory held before. The
 * data must be new. A temp then gets memory of its own. */
void mf_data_scrub(mf_data *data);

/* Waits for the wrapped data whose owner matches, and detaches it without writing back. */
void mf_context_disown(mf_context *context, bool (*matches)(const mf_payload *owner, void *who),
                       void *who);

/* The section of this thread's fills, copies, sets, loops and branches, whose calls take no
 * options. It is borrowed until the next call; NULL for none. */
void mf_section_adopt(const char *section);

/* mf_type_vector, mf_type_matrix or mf_type_struct, by the kind of `wanted`. It sets *added if the
 * type is new. If `added` is NULL, a new type is MF_FORBIDDEN. */
mf_status mf_type_intern(const mf_type_info *wanted, bool *added, mf_type *out);

/* Of a type that exists: its alignment, and its name in a body's source. */
size_t mf_type_alignment(mf_type type);
const char *mf_type_device_name(mf_type type);

/* The value of an element of a number type; and the nearest MF_F16 or MF_BF16, as bits. */
double mf_number_at(mf_type type, const void *element);
uint16_t mf_half_from(mf_type type, double value);

/* Converts a number to one element at `out`, or fails if it does not fit the type. */
mf_status mf_convert(const mf_arg *number, mf_type type, void *out);

#endif
