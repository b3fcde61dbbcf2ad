/* The struct of a scope, a node in the tree of lists that are being recorded. It is in this layer
 * because the context embeds the root; its functions are in api/scope.c. */
#ifndef MF_CORE_STATE_SCOPE_H
#define MF_CORE_STATE_SCOPE_H

#include "base/alloc.h"
#include "base/chain.h"
#include "base/object.h"

struct mf_scope {
    mf_object object;
    mf_context *context;     /* kept by the root, which every scope retains through its parent */
    struct mf_scope *parent; /* retained */
    struct mf_quota *quota;  /* retained; may be NULL */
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

#endif
