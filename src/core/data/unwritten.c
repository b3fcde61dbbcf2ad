/* A tracker holds the written parts. A program repeats its views, so the hashes of those that the
 * tracker has answered for are kept, and spare a launch the search. */
#include "core/data/unwritten.h"

#include "base/hash.h"

enum {
    KNOWN_VIEWS = 2048,
    SEARCHES_BEFORE_KNOWING = 32
};

static inline uint64_t hash_of(const mf_region *region, mf_mode mode)
{
    uint64_t hash = mf_hash_word(0, mode);
    hash = mf_hash_word(mf_hash_word(hash, region->span.first), region->span.end);
    for (size_t k = 1; k < region->level_count; k++)
        hash = mf_hash_word(mf_hash_word(hash, region->levels[k].pitch), region->levels[k].high);
    return hash;
}

static bool is_known(const mf_datum *datum, uint64_t hash)
{
    return datum->known_views && datum->known_views[hash % KNOWN_VIEWS] == hash;
}

static void make_known(mf_datum *datum, uint64_t hash)
{
    /* Without the table, all is only slower. */
    if (!datum->known_views && ++datum->searches > SEARCHES_BEFORE_KNOWING)
        datum->known_views = calloc(KNOWN_VIEWS, sizeof *datum->known_views);
    if (datum->known_views)
        datum->known_views[hash % KNOWN_VIEWS] = hash;
}

/* The marks say only that something is there, so one is enough. */
static mf_status add_once(void *self, mf_marks *set, mf_mark mark)
{
    (void)self;
    return set->count ? MF_OK : MF_PUSH(*set, mark);
}

/* Returns false once all the datum counts as written, as it does short of memory. */
static bool add_part(mf_datum *datum, const mf_region *region)
{
    static const mf_mark_policy policy = {add_once, NULL};
    uint64_t hash = hash_of(region, MF_WRITE);
    if (is_known(datum, hash) || mf_span_is_empty(region->span))
        return true;
    make_known(datum, hash);
    /* Parts that overlap earlier ones are not counted, so the count reaches zero late or never. */
    if (!mf_tracker_has_marks(&datum->written_parts, region))
        datum->unwritten -= mf_min(datum->unwritten, mf_region_count(region));
    return datum->unwritten &&
           mf_tracker_add(&datum->written_parts, region, MF_WRITE, 1, &policy) == MF_OK;
}

void mf_note_written_part(mf_datum *datum, const mf_region *region)
{
    if (region && add_part(datum, region))
        return;
    datum->unwritten = 0;
    mf_tracker_free(&datum->written_parts);
    free(datum->known_views);
    datum->known_views = NULL;
}

bool mf_is_unwritten_part(mf_datum *datum, const mf_region *region)
{
    uint64_t hash = hash_of(region, MF_READ);
    if (is_known(datum, hash) || mf_span_is_empty(region->span))
        return false;
    if (!mf_tracker_has_marks(&datum->written_parts, region))
        return true;
    make_known(datum, hash);
    return false;
}
