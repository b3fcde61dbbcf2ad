/* Which of a call's sizes are steady enough to be compiled into its kernel. */
#ifndef MF_CORE_TASKS_CONSTANTS_H
#define MF_CORE_TASKS_CONSTANTS_H

#include "moonflow_private.h"

/* Notes a call, and gives its MF_WORD_CONSTANTS. One thread at a time may call it on a body that
 * has `size_words`. */
uint64_t mf_steady_words(mf_body *body, const uint64_t *words);

#endif
