/* What plain source tells at a glance. Each answer is false where a macro, an include or anything
 * unusual could make it wrong; that costs only time. */
#ifndef MF_CORE_COMPILE_SURVEY_H
#define MF_CORE_COMPILE_SURVEY_H

#include "core/compile/recipe.h"

typedef struct mf_survey {
    bool lists_all; /* `kernels` has every kernel that is not a template, if the source compiles */
    bool stateless; /* it has no variable that outlives a launch and that kernels can change */
    bool has_constants; /* if `stateless`: whether it has __constant__ variables */
    mf_strings kernels; /* owned */
} mf_survey;

void mf_survey_source(const mf_source *source, mf_survey *out);

/* After a compile_error: if the source seems to hold host code, says so ahead of the message. */
void mf_blame_host_code(const mf_source *source);

#endif
