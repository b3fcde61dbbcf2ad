/* Scopes: the tree of lists that are being recorded. */
#ifndef MF_CORE_SCOPE_H
#define MF_CORE_SCOPE_H

#include "base/alloc.h"
#include "base/object.h"
#include "core/chain.h"

struct mf_scope {
    mf_object object;
    mf_context *context;     /* kept by the root, which every scope retains through its parent */
    struct mf_scope *parent; /* retained */
    size_t depth;
    atomic_bool open;
    atomic_uint_least64_t task_count;

    /* Under `busy`, since threads may share a head. */
    atomic_flag busy;
    struct mf_list *list;              /* owned; NULL once closed, and at the root */
    MF_ARRAY(struct mf_datum *) temps; /* retained */
    uint64_t recorded;                 /* tasks */

    /* Under the context's small lock. A child holds no reference to itself here. */
    mf_chain children;
    mf_link in_parent;
};

struct mf_draft;
struct mf_operand;
struct mf_list;

extern const mf_task_options mf_no_options;

/* Fails unless the scope takes tasks. Gives the place for a task, opened. */
mf_status mf_scope_admit(mf_scope *scope, const mf_task_options *options, mf_place **place);

/* Fails for a temp that is not of this scope or an enclosing one, or is read before any write. */
mf_status mf_check_temps(const mf_scope *scope, const struct mf_operand *operands, size_t count);

/* Whether a task recorded in the scope, or in one around it, uses an element of the access. */
bool mf_scope_uses(mf_scope *scope, const struct mf_operand *operand);

/* Records the task, or at the root runs it. */
mf_status mf_submit(mf_scope *scope, const struct mf_draft *draft);

/* Adds a list's tasks to a scope that is not the root, as `count` tasks lying `loops` brackets
 * deep. */
mf_status mf_scope_extend(mf_scope *scope, const struct mf_list *list, unsigned loops,
                          uint64_t count);

/* Closes the scope and hands over its list, whose temps end here. */
mf_status mf_scope_take(mf_scope *scope, struct mf_list **out);

/* Closes a scope of the runtime's own, which stands for `count` tasks. The root makes no graph of
 * it. */
mf_status mf_scope_close_direct(mf_scope *scope, uint64_t count);

/* An empty list, reused if possible; and the way to drop any list. Neither needs the lock. */
mf_status mf_spare_list(mf_context *context, struct mf_list **out);
void mf_recycle_list(mf_context *context, struct mf_list *list);

#endif
