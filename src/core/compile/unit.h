/* A unit is code that is compiled and loaded as one: a program, the kernels wanted from it, and an
 * image on each device that has needed one. Its kernels share its __device__ variables. */
#ifndef MF_CORE_COMPILE_UNIT_H
#define MF_CORE_COMPILE_UNIT_H

#include "core/compile/program.h"
#include "core/compile/workers.h"

typedef struct mf_unit {
    mf_object object;
    mf_program *program; /* retained */
    mf_strings kernels;
    unsigned form; /* see mf_source; one that is not 0 is never loaded */
    _Atomic(mf_image *) images[MF_MAX_DEVICES];
    mf_device *devices[MF_MAX_DEVICES];              /* set by whoever set the image */
    _Atomic(mf_work *) compilations[MF_MAX_DEVICES]; /* owned; see mf_unit_request */
    struct mf_unit *next_dead;
} mf_unit;

/* Copies `kernels`, which ends with NULL. Compiles nothing. */
mf_status mf_unit_create(mf_program *program, const char *const *kernels, mf_unit **out);

/* Compiles, or reads from the disk cache, and loads, unless that has been done. */
mf_status mf_unit_image(mf_unit *unit, mf_device *device, mf_image **out);

/* Fills `out` with what the back end's `compile` makes of the unit. */
mf_status mf_unit_binary(mf_unit *unit, mf_device *device, mf_text *out);

/* Reads the unit's code from the disk cache, or else starts to compile it in the background, so
 * that mf_unit_image has only to load it. Fails if there is no compiler. Other failures are left
 * for mf_unit_image to meet again and report. */
mf_status mf_unit_request(mf_unit *unit, mf_device *device, bool urgent);

/* Whether some compile for the device has succeeded in this process. */
bool mf_compiler_has_worked(const mf_device *device);

/* The back end's list_kernels, through the disk cache. */
mf_status mf_list_symbols(const mf_program *program, mf_device *device, mf_text *out);

/* mf_kernels_collect, if so much is queued that nobody seems to be calling it. */
void mf_units_collect_if_many(void);

/* Unloads the images of released units. Unloading can block, so a release only queues it. Call this
 * with no lock held, where the caller has waited anyway. */
void mf_kernels_collect(void);

#endif
