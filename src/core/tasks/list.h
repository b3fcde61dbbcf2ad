/* Lists of task records: the body of a scope, a batch, or one task on its way to a stream.
 *
 * Tasks refer to data by slot: an index into `slots`, which has each datum once. So `tasks`,
 * `uses`, `regions` and `key_words` describe the work without naming buffers or numbers, and
 * together form the plan key. Its structs have no padding, so that keys compare as bytes. A sealed
 * list never changes, and threads may share it. */
#ifndef MF_CORE_TASKS_LIST_H
#define MF_CORE_TASKS_LIST_H

#include "core/data/datum.h"

typedef enum mf_task_kind {
    MF_TASK_KERNEL,
    MF_TASK_HOST,
    MF_TASK_LIBRARY,
    /* Opens a bracket, which MF_TASK_END closes; the task before it sets its condition. */
    MF_TASK_WHILE,
    MF_TASK_IF, /* likewise */
    MF_TASK_END,
    MF_TASK_EXECUTOR,
    MF_TASK_CONTROL /* a loop or branch that the host drives */
} mf_task_kind;

enum {
    MF_TASK_PEER = 1,       /* unordered with the task before it */
    MF_TASK_NOT_IN_LOOP = 2 /* a conditional node may not hold it */
};

typedef struct mf_task {
    mf_kernel *kernel;
    mf_body *body; /* of a generated kernel */
    uint32_t first_use;
    uint32_t use_count;
    uint32_t first_byte;
    uint16_t byte_count;
    uint8_t kind;
    uint8_t flags;
} mf_task;

/* One access of a recorded task. */
typedef struct mf_use {
    uint32_t slot;
    uint32_t region; /* an index plus 1, or 0 for the whole datum */
    uint16_t argument;
    uint8_t mode;
    uint8_t needs_value;
} mf_use;

/* The parts of a task that are not in the plan key. */
typedef struct mf_detail {
    mf_launch_shape shape;
    uint32_t label; /* the offset in `text` of its name, section and position, plus 1; or 0 */
    mf_place *place;
    void *object; /* by kind: mf_payload_holder, mf_captured, mf_executor_task or mf_control */
} mf_detail;

/* One datum of a list, with a summary of its accesses. */
typedef struct mf_slot {
    mf_datum *datum; /* the list holds one of its `uses` */
    bool writes;
    bool needs_value;    /* read before the list writes it */
    bool in_arena;       /* a temp that needs memory only while the list runs; set when sealed */
    uint16_t loop_depth; /* the brackets around the scope that a temp belongs to */
} mf_slot;

typedef struct mf_list {
    mf_object object;
    MF_ARRAY(mf_task) tasks;
    MF_ARRAY(mf_use) uses;
    MF_ARRAY(mf_region) regions;
    MF_ARRAY(uint64_t) key_words; /* the rest of the plan key; set when sealed */
    MF_ARRAY(mf_detail) details;
    MF_ARRAY(mf_slot) slots;
    MF_ARRAY(char) bytes;
    MF_ARRAY(char) text;
    mf_objects code;    /* retained: kernels and bodies */
    mf_objects objects; /* retained: places and the details' objects */

    mf_allotment allotment; /* for its tasks and its scope's temps */

    struct mf_index_entry *index; /* finds slots and retained objects by address */
    size_t index_size;
    uint32_t generation;

    mf_place *place;       /* of the first task */
    mf_executor *executor; /* of its executors' tasks, at any depth */
    bool several_runners;
    bool needs_cut;   /* cannot be one graph */
    bool not_in_loop; /* cannot be a conditional node's body */
    bool has_key_words;
    bool has_loop;   /* on the device or driven by the host */
    uint64_t causes; /* of the failures that its tasks may report; see state/failure.h */
    bool disjoint;   /* no regions overlap, so the plan key omits them; set when sealed */
    bool direct;     /* a part that goes straight to a stream */
    bool leads;      /* a part that conflicts with no earlier part of its list */
    uint64_t hash;
    MF_ARRAY(struct mf_list *) parts; /* owned: what a sealed list is cut into, if it is */
} mf_list;

/* A task that is checked and ready to be recorded. */
typedef struct mf_task_request {
    mf_task task; /* `first_use` and `first_byte` are not set yet */
    mf_detail detail;
    const mf_task_options *options;
    const mf_operand *operands;
    const void *arguments;
} mf_task_request;

/* A task's texts, each possibly empty, and its name never so. */
typedef struct mf_task_text {
    const char *name;
    const char *section;
    const char *position;
} mf_task_text;

mf_status mf_list_create(mf_list **out);

/* Empties a list that is not shared, and keeps its memory. */
void mf_list_clear(mf_list *list);

mf_status mf_list_append(mf_list *list, const mf_task_request *request);

/* Appends tasks of another list. `loops` is the number of brackets that will enclose them here. */
mf_status mf_list_extend(mf_list *list, const mf_list *from, size_t first, size_t count,
                         unsigned loops);

/* For a list that goes straight to streams. It may compile, so the lock must not be held. */
mf_status mf_list_load_kernels(const mf_context *context, const mf_list *list);

/* Adds 1 or -1 to the eviction locks of its data. */
void mf_list_lock_eviction(const mf_list *list, int change);

/* The datum's slot, or NULL. */
const mf_slot *mf_list_find(const mf_list *list, const mf_datum *datum);

mf_task_text mf_list_text(const mf_list *list, size_t task);

/* The task that closes the bracket that `task` opens. */
size_t mf_list_bracket_end(const mf_list *list, size_t task);

/* The task after `task` and its peers. */
size_t mf_list_peers_end(const mf_list *list, size_t task);

static inline bool mf_opens_bracket(const mf_task *task)
{
    return task->kind == MF_TASK_WHILE || task->kind == MF_TASK_IF;
}

static inline const mf_region *mf_use_region(const mf_list *list, const mf_use *use)
{
    return use->region ? &list->regions.items[use->region - 1] : NULL;
}

static inline mf_operand mf_use_operand(const mf_list *list, const mf_use *use)
{
    return (mf_operand){list->slots.items[use->slot].datum, mf_use_region(list, use), use->argument,
                        use->mode, use->needs_value};
}

typedef struct mf_uses {
    const mf_use *items;
    size_t count;
} mf_uses;

/* The uses of tasks `first` up to `end`, which is greater. */
static inline mf_uses mf_uses_of(const mf_list *list, size_t first, size_t end)
{
    const mf_task *last = &list->tasks.items[end - 1];
    size_t start = list->tasks.items[first].first_use;
    size_t count = last->first_use + last->use_count - start;
    return (mf_uses){count ? &list->uses.items[start] : NULL, count};
}

/* The arguments of a task that has a body. */
static inline const uint64_t *mf_task_words(const mf_list *list, const mf_task *task)
{
    return (const uint64_t *)(const void *)(list->bytes.items + task->first_byte);
}

/* An empty list, reused if possible; and the way to drop any list. Neither needs the lock. */
mf_status mf_spare_list(mf_context *context, struct mf_list **out);

void mf_recycle_list(mf_context *context, struct mf_list *list);

#endif
