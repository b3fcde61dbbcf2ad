/* The most recent modules, so that making one again in a loop costs only a comparison of keys. */
#ifndef MF_CORE_COMPILE_RECENT_H
#define MF_CORE_COMPILE_RECENT_H

#include "base/text.h"

/* A new reference to the module that was kept under the key, or NULL. */
mf_module *mf_recent_find(const mf_text *key);

/* Takes the key's bytes, and a reference of its own to the module. */
void mf_recent_keep(mf_text *key, mf_module *module);

#endif
