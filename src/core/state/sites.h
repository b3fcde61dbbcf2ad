/* Sites: the places in Lua kernels where a check can fail. A kernel reports a site's number, and
 * this turns it back into text. */
#ifndef MF_CORE_STATE_SITES_H
#define MF_CORE_STATE_SITES_H

#include "moonflow.h"

/* The text of a site that a kernel has reported. It does not end at *length. */
const char *mf_site_text(uint64_t site, int *length);

/* Keeps a copy of a table of sites, one a line, and gives the number that kernels report it by. */
mf_status mf_intern_sites(const char *sites, uint32_t *number);

#endif
