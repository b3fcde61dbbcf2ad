/* Kernels: a signature, and a function on each device that has launched it. No lock is held while
 * one is compiled; two threads that race may both compile, and one result is kept. */
#ifndef MF_CORE_COMPILE_KERNEL_H
#define MF_CORE_COMPILE_KERNEL_H

#include "core/compile/unit.h"

/* What a body tells of a generated kernel, for one that comes from a saved graph and has no body.
 * It is all zero for any other kernel. Positions count the arguments' 64-bit words, from 1. */
typedef struct mf_linkage {
    uint64_t causes;          /* of the failures that it may report; see state/failure.h */
    uint16_t fault;           /* where it takes the fault record, or 0 */
    uint16_t condition;       /* where it takes the condition that it sets, or 0 */
    bool overlaps;            /* it may be at either end of an overlapped edge */
    bool loops;               /* it runs a device loop, which a failure ends */
    bool shrinks;             /* see mf_grid_may_shrink */
    MF_ARRAY(uint16_t) sites; /* owned: where it takes the number of a table of sites */
} mf_linkage;

struct mf_kernel {
    mf_object object;
    char *name;               /* owned */
    mf_parameter *parameters; /* owned; none for a generated kernel */
    uint32_t parameter_count;
    uint32_t argument_bytes;             /* up to the end of the last parameter */
    struct mf_unit *unit;                /* retained: the code that it lies in */
    size_t index;                        /* in the unit */
    struct mf_variable_table *variables; /* retained: its module's; NULL for a generated kernel */
    _Atomic(uint64_t) known_number;      /* the latest that mf_kernel_mentions has found */
    mf_linkage linkage;
    _Atomic(const mf_function *) functions[MF_MAX_DEVICES];
};

/* Compiles, or reads from the disk cache, and loads. */
mf_status mf_kernel_load(mf_kernel *kernel, mf_device *device, const mf_function **out);

/* The kernel's function on the device if it is loaded, else NULL. */
static inline const mf_function *mf_kernel_loaded(mf_kernel *kernel, const mf_device *device)
{
    return atomic_load_explicit(&kernel->functions[device->index], memory_order_acquire);
}

static inline mf_status mf_kernel_function(mf_kernel *kernel, mf_device *device,
                                           const mf_function **out)
{
    *out = mf_kernel_loaded(kernel, device);
    return *out ? MF_OK : mf_kernel_load(kernel, device, out);
}

/* Starts the compile that loading the kernel would need; see mf_unit_request. */
static inline mf_status mf_kernel_request(mf_kernel *kernel, mf_device *device, bool urgent)
{
    return mf_unit_request(kernel->unit, device, urgent);
}

/* Whether the compile that was requested has yet to end. */
static inline bool mf_kernel_is_compiling(const mf_kernel *kernel, const mf_device *device)
{
    const mf_work *work = kernel->unit->compilations[device->index];
    return work && work->state < MF_WORK_DONE;
}

/* Whether it has failed. Loading the kernel then compiles again. */
static inline bool mf_kernel_has_failed(const mf_kernel *kernel, const mf_device *device)
{
    const mf_work *work = kernel->unit->compilations[device->index];
    return work && work->state == MF_WORK_FAILED && !kernel->unit->images[device->index];
}

/* A generated kernel whose blocks wait for each other gives the same bits with fewer of them. */
static inline bool mf_grid_may_shrink(const mf_kernel *kernel)
{
    return kernel->unit->program->generated || kernel->linkage.shrinks;
}

/* Whether the number, which is not 0, is written out in the kernel's source or its defines. */
bool mf_kernel_mentions(mf_kernel *kernel, uint64_t number);

/* A kernel for generated source (see mf_source.generated), which is compiled at its first use.
 * While one is alive, equal source gives that same kernel. */
mf_status mf_kernel_generate(const char *source, const char *name, uint32_t argument_bytes,
                             mf_kernel **out);

/* The kernel called `name` in a unit of saved code, not loaded yet. It copies the parameters. */
mf_status mf_kernel_of_saved(mf_unit *unit, const char *name, const mf_parameter *parameters,
                             size_t count, mf_kernel **out);

/* Kernel `index` of the unit, loaded on `device`, which gives it its signature. In a compiled file
 * it is the one called `name`, with the parameters that `signature` lists. */
mf_status mf_kernel_of_unit(mf_unit *unit, size_t index, const char *name, const char *signature,
                            mf_device *device, mf_kernel **out);

#endif
