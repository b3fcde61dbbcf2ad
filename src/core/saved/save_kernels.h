/* The kernels of a graph that is being saved, and their code. */
#ifndef MF_CORE_SAVED_SAVE_KERNELS_H
#define MF_CORE_SAVED_SAVE_KERNELS_H

#include "core/compile/kernel.h"
#include "core/saved/file.h"

enum {
    MF_MAX_FORMS = 3
};

typedef struct mf_saved_module {
    mf_unit *unit;                /* borrowed */
    mf_unit *forms[MF_MAX_FORMS]; /* retained: the unit in each form, while that is compiled */
    mf_codes codes;               /* owned; empty if the unit is saved code already */
} mf_saved_module;

typedef struct mf_saved_kernel {
    mf_kernel *kernel; /* borrowed */
    size_t module;
    mf_linkage linkage; /* owns its sites */
} mf_saved_kernel;

typedef struct mf_saved_kernels {
    mf_device *device;
    MF_ARRAY(mf_saved_module) modules;
    MF_ARRAY(mf_saved_kernel) kernels;
} mf_saved_kernels;

/* Finds the kernel's entry. A new one has no linkage, and starts the compiles of its module. */
mf_status mf_saved_kernels_add(mf_saved_kernels *self, mf_kernel *kernel, size_t *index);

/* Waits for the compiles, loads the kernels, and appends the lists of modules and kernels to a
 * description. */
mf_status mf_saved_kernels_describe(mf_saved_kernels *self, mf_text *out);

/* Writes the sections of the code. */
mf_status mf_saved_kernels_write(const mf_saved_kernels *self, mf_saved_file *file);

void mf_saved_kernels_free(mf_saved_kernels *self);

#endif
