/* The disk cache: bytes under a key. It is only a matter of speed, so nothing here fails. */
#ifndef MF_CORE_COMPILE_DISK_CACHE_H
#define MF_CORE_COMPILE_DISK_CACHE_H

#include "base/text.h"

/* Fills the empty `value`, if the key is there. */
bool mf_disk_cache_read(const mf_text *key, mf_text *value);

void mf_disk_cache_write(const mf_text *key, const mf_text *value);

#endif
