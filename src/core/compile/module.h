/* What a module keeps for core/api/variables.c. */
#ifndef MF_CORE_COMPILE_MODULE_H
#define MF_CORE_COMPILE_MODULE_H

#include <pthread.h>

#include "core/compile/unit.h"

/* The data that stands, in one context, for one image's copy of a variable. */
typedef struct mf_variable {
    mf_unit *unit;           /* retained */
    const mf_symbol *symbol; /* the image's */
    mf_data *data;           /* retained */
    const char *name;        /* the data's original name, which is the same on every back end */
    bool taken;              /* mf_module_variable has given it to a caller, as `type` */
    mf_type type;
} mf_variable;

/* Shared by a module and its kernels. */
typedef struct mf_variable_table {
    mf_object object;
    pthread_mutex_t lock;
    MF_ARRAY(mf_variable) entries;
} mf_variable_table;

/* The unit of the module's plain kernels, and its table. Both are borrowed. */
void mf_module_parts(const mf_module *module, mf_unit **unit, mf_variable_table **table);

#endif
