/* Where data lives: its instances, the copies between them, and eviction.
 *
 * Each instance has a tracker of its own, and a copy is a read of one and a write of another, so
 * tasks on different devices are ordered by the copies between them. Everything here needs the
 * context's lock, and an operation begins by advancing the context's epoch. */
#ifndef MF_CORE_DATA_RESIDENCE_H
#define MF_CORE_DATA_RESIDENCE_H

#include "core/data/datum.h"

typedef struct mf_home {
    mf_device_state *device_state; /* whose memory is wrapped; NULL for the host's */
    /* Allocates page-locked memory as the home; NULL to wrap the caller's. */
    mf_device_state *pinner;
    mf_object *owner;
    bool fixed;
    bool zeroed;        /* page-locked memory starts as zeros, */
    const void *values; /* or as a copy of these */
} mf_home;

/* Gives a new datum its wrapped memory. */
mf_status mf_datum_set_home(mf_context *context, mf_datum *datum, const mf_home *home,
                            void **memory);

/* Gives up every instance. */
void mf_datum_drop_instances(mf_context *context, mf_datum *datum);

/* The instance on the device state (NULL: the host), or NULL. */
mf_instance *mf_instance_on(const mf_datum *datum, const mf_device_state *device_state);

/* The instance on the device state if it is the only one and has all the values, else NULL. */
static inline mf_instance *mf_sole_instance(const mf_datum *datum,
                                            const mf_device_state *device_state)
{
    mf_instance *instance = datum->instances;
    bool sole = instance && !instance->next && instance->device_state == device_state &&
                datum->validity.count == 1 && datum->validity.items[0].holders;
    return sole ? instance : NULL;
}

/* An instance that has the latest values of the whole span, or NULL. */
mf_instance *mf_instance_holding(const mf_datum *datum, mf_span span);

bool mf_instance_has(const mf_instance *instance, mf_span span);

/* Whether the access needs values that only wrapped host memory has. */
bool mf_reads_home(const mf_operand *operand);

/* Leaves wrapped memory as the only holder of the values that it has. */
void mf_forget_copies(mf_datum *datum);

/* Allocates the instance if need be, and starts the copies that the access needs. */
mf_status mf_make_present(mf_context *context, const mf_operand *operand,
                          mf_device_state *device_state, mf_instance **out);

/* Updates validity after an access, which mf_make_present must have prepared in this epoch. */
void mf_note_access(const mf_operand *operand, const mf_instance *instance);

/* The fast form of mf_track and mf_note_access, for an access to the whole of a sole instance whose
 * tracker is undivided. */
void mf_track_whole(mf_context *context, mf_instance *instance, mf_mode mode, mf_mark mark);

/* Allocates device memory for data, evicting other data if need be. */
mf_status mf_take_memory(mf_context *context, mf_device_state *device_state, uint64_t bytes,
                         const mf_lane *lane, mf_block **out);

/* Starts bringing all wrapped device memory up to date, and with `host` all host memory too. */
mf_status mf_write_back_all(mf_context *context, bool host);

/* Appends the marks of every instance that an access must wait for. */
mf_status mf_collect_everywhere(const mf_operand *operand, mf_marks *out);

void mf_residence_close(mf_context *context);

#endif
