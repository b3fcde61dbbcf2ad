/* Finds out which kernels a source has, and compiles them. */
#ifndef MF_CORE_COMPILE_DISCOVER_H
#define MF_CORE_COMPILE_DISCOVER_H

#include "core/compile/source_scan.h"
#include "core/compile/unit.h"

/* A unit, loaded on `device`, with every kernel that a bare name refers to. That leaves out
 * templates and overloads. */
mf_status mf_discover(mf_program *program, const mf_source_scan *scan, mf_device *device,
                      mf_unit **out);

/* A unit with these kernels, loaded on `device`. */
mf_status mf_unit_load(mf_program *program, const char *const *kernels, mf_device *device,
                       mf_unit **out);

#endif
