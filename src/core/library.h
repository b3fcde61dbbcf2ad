/* The object of a library task in a scope. */
#ifndef MF_CORE_LIBRARY_H
#define MF_CORE_LIBRARY_H

#include "core/list.h"

typedef struct mf_captured {
    mf_object object;
    mf_device *device;
    mf_capture *capture; /* owned */
    size_t node_count;
    size_t anchored_count;
    mf_datum *anchored[]; /* retained: the data whose addresses the capture holds */
} mf_captured;

#endif
