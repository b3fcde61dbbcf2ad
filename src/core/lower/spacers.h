/* Adds empty kernels to loop bodies, to avoid a fault in the driver. */
#ifndef MF_CORE_LOWER_SPACERS_H
#define MF_CORE_LOWER_SPACERS_H

#include "core/lower/plan.h"

mf_status mf_add_spacers(mf_plan *plan);

#endif
