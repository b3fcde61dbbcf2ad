/* Hooks for the tests that inject faults and drop edges. They exist only under MF_TESTING. */
#ifndef MF_BASE_TESTING_H
#define MF_BASE_TESTING_H

#include "base/error.h"

typedef enum mf_edge_kind {
    MF_READ_AFTER_WRITE = 1,
    MF_WRITE_AFTER_READ,
    MF_WRITE_AFTER_WRITE,
    MF_MEMORY_REUSE
} mf_edge_kind;

#ifdef MF_TESTING

/* Makes the n-th fallible step from now fail, or none for 0. Returns what was left of the count. */
__attribute__((visibility("default"))) long mf_testing_fail_after(long steps);

/* Makes the runtime forget edges of one kind, or none for 0. */
__attribute__((visibility("default"))) void mf_testing_drop_edges(int kind);

bool mf_fault_due(void);
bool mf_edge_dropped(mf_edge_kind kind);

/* mf_fault_due for a function of a back end. It sets the message. */
bool mf_call_fault_due(const char *name);

/* A call of a back end, which is skipped and fails when a fault is due, unless it returns nothing.
 */
#define MF_FALLIBLE(name, call)                                                                    \
    (__builtin_types_compatible_p(__typeof__(call), mf_status) && mf_call_fault_due(name)          \
         ? (__typeof__(call))MF_DEVICE_ERROR                                                       \
         : (call))

#else

#define mf_fault_due() false
#define mf_edge_dropped(kind) false
#define MF_FALLIBLE(name, call) (call)

#endif
#endif
