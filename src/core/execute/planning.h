/* Which plan a list runs with. Its first is provisional if better kernels would cost extra
 * compiles. Once that has repeated it gets a successor, whose fused and specialised kernels are
 * compiled in the background, and which then takes its place in the cache. Both give the same bits.
 *
 * Everything here needs the context's lock. */
#ifndef MF_CORE_EXECUTE_PLANNING_H
#define MF_CORE_EXECUTE_PLANNING_H

#include "core/lower/plan.h"

typedef enum mf_demand {
    MF_AUTOMATIC_PLAN, /* the script did not ask for a graph, so a compile takes more runs */
    MF_REQUESTED_PLAN,
    MF_FINAL_PLAN /* it can never be replaced, so it waits for the best kernels */
} mf_demand;

/* The list's cached plan, retained, or NULL. *improvable: mf_improve_plan has something to do. */
mf_plan *mf_find_plan(mf_context *context, const mf_list *list, mf_demand demand, bool *improvable);

/* Takes the next step from *plan, which may be NULL, and leaves there a retained plan whose kernels
 * are loaded. It suspends the lock. */
mf_status mf_improve_plan(mf_context *context, const mf_list *list, mf_demand demand,
                          mf_plan **plan);

/* Starts the compiles that the list's first run would wait for, with the lock suspended. They go on
 * while the caller holds *out, which is left NULL if the list has a plan already. */
mf_status mf_request_plan(mf_context *context, const mf_list *list, mf_plan **out);

#endif
