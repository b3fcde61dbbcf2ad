/* Fault records: page-locked memory in which generated kernels report a failed check. Each device
 * state has an array of them. Kernels also learn there that their work is cancelled. Everything
 * here but mf_stop_work needs the context's lock. */
#ifndef MF_CORE_STREAMS_FAULT_H
#define MF_CORE_STREAMS_FAULT_H

#include "core/streams/device_state.h"

/* Where generated kernels report a failed check; see mf_guard in kernels/range.cuh. */
typedef struct mf_fault {
    uint64_t site;
    double index;
    int64_t extent;
    int64_t point[MF_MAX_RANK]; /* where an assertion failed; `index` is then the rank */
    struct mf_output *output;   /* the device state's */
    uint64_t stop;              /* see kernels/stop.cuh */
    uint64_t serves;            /* 1 + the `cancels` of the work that last used it; 0 if none has */
} mf_fault;

/* The extents of the failures that are no bad index. Any other negative one is a loop's limit. */
enum {
    MF_FAULT_NO_ENTRY = -2,
    MF_FAULT_ASSERTION = -3
};

/* A device state's fault records. Work that finds no account free reports in the common one. */
enum {
    MF_COMMON_RECORD,
    MF_FIRST_ACCOUNT_RECORD,
    MF_RECORD_COUNT = 1024
};

/* Makes sure that the device state has a `fault`. */
mf_status mf_device_state_open_fault(mf_context *context, mf_device_state *device_state);

/* Points device state->fault at the record for the work that is about to launch: that of this
 * thread's account, or else the common one. */
mf_status mf_select_fault(mf_context *context, mf_device_state *device_state);

/* Counts a cancel, and stops every record. Each stays so until later work selects it. */
void mf_stop_work(mf_context *context);

/* Lets the common record serve again after a cancel. If it is in use, that blocks until the lanes
 * are idle. */
void mf_restart_common_record(mf_context *context);

/* Forgets the records, whose memory is about to be freed. */
void mf_close_faults(mf_context *context);

/* The record, on whichever device, that holds a fault of one of those causes; or NULL. */
volatile mf_fault *mf_find_fault(const mf_context *context, size_t record, uint64_t causes);

/* Writes out what kernels have printed so far. */
void mf_flush_outputs(const mf_context *context);

/* Sets the message for a fault, and returns its status. */
mf_status mf_describe_fault(const volatile mf_fault *fault);

#endif
