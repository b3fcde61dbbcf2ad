#include "core/state/sites.h"

#include <pthread.h>

#include "base/alloc.h"

/* Tables of sites are kept for good, since a kernel may report one after its body is gone. There
 * are only as many as the scripts have distinct kernels. */
static pthread_mutex_t sites_lock = PTHREAD_MUTEX_INITIALIZER;

static MF_ARRAY(char *) site_tables;

mf_status mf_intern_sites(const char *sites, uint32_t *number)
{
    mf_status status = MF_OK;
    pthread_mutex_lock(&sites_lock);
    size_t index = 0;
    while (index < site_tables.count && strcmp(site_tables.items[index], sites) != 0)
        index++;
    if (index == site_tables.count && (status = MF_RESERVE(site_tables, 1)) == MF_OK) {
        site_tables.items[index] = mf_duplicate(sites);
        site_tables.count += site_tables.items[index] != NULL;
        status = site_tables.items[index] ? MF_OK : MF_OUT_OF_MEMORY;
    }
    pthread_mutex_unlock(&sites_lock);
    *number = (uint32_t)index + 1;
    return status;
}

const char *mf_site_text(uint64_t site, int *length)
{
    uint64_t index = (site >> 32) - 1;
    pthread_mutex_lock(&sites_lock);
    const char *text = index < site_tables.count ? site_tables.items[index] : "";
    pthread_mutex_unlock(&sites_lock);
    for (uint32_t line = (uint32_t)site; line > 0 && strchr(text, '\n'); line--)
        text = strchr(text, '\n') + 1;
    *length = (int)strcspn(text, "\n");
    return text;
}
