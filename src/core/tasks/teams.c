/* A team is a block of rows x lanes threads: it takes `rows` indices, and gives each `lanes`
 * threads. The numbers here come from the sweep of `make bench`. */
#include "core/tasks/teams.h"

#include "base/powers.h"

enum {
    MIN_LENGTH = 32,
    MIN_RAGGED_LENGTH = 8,
    MIN_CROWDED_LENGTH = 256, /* of an ordered loop, where the indices alone are many */
    MAX_ORDERED_ROWS = 16,
    BATCH = 16,        /* terms that a thread has in flight, */
    BATCH_BYTES = 192, /* and the bytes that it holds of them */
    BATCH_COST = 4096, /* which bounds its code */
    TILE_BYTES = 33 << 10,
    ROWS_BYTES = 10 << 10,
    ROW_OVERHEAD = 24
};

typedef struct team {
    uint64_t rows; /* 0 for no team */
    uint64_t lanes;
    uint64_t blocks; /* that share each row's loop */
} team;

typedef struct sizes {
    uint64_t total;
    uint64_t length;
    uint64_t multiprocessors;
    uint64_t enough; /* threads to keep the device busy */
} sizes;

static bool writes_arrays(const mf_body *body)
{
    for (size_t i = 0; i < body->slot_count; i++)
        if (body->slots[i].parameter.kind == MF_BODY_ARRAY && body->slots[i].parameter.writes)
            return true;
    return false;
}

static team team_along(const mf_body *body, sizes of)
{
    uint64_t lanes = mf_power_below(mf_clamp(of.length / BATCH, 4, MF_BLOCK));
    if (body->traits.ordered) {
        /* The cache serves short rows well enough, unless they are written. */
        if (2 * of.total >= of.enough && of.length < MIN_CROWDED_LENGTH && !writes_arrays(body))
            return (team){0};
        /* The more rows, the more of a warp is busy while the owners fold. */
        uint64_t rows = mf_clamp(of.total / (2 * of.multiprocessors), 1, MAX_ORDERED_ROWS);
        lanes = mf_min(lanes, MF_BLOCK / mf_power_below(rows));
    } else if (of.total * lanes < of.enough) {
        lanes = mf_power_below(mf_clamp(of.length / BATCH, lanes, MF_MAX_BLOCK));
    }
    return (team){mf_max(MF_BLOCK / lanes, 1), lanes, 1};
}

static team team_across(const mf_body *body, sizes of)
{
    bool ordered = body->traits.ordered;
    if (of.total >= of.enough)
        return (team){0};
    /* An ordered loop cannot span blocks, so it has narrower ones, down to a sector of memory. */
    uint64_t rows =
        ordered ? mf_power_below(mf_clamp(of.total / of.multiprocessors, 8, MF_WARP)) : MF_WARP;
    rows = mf_clamp(mf_power_above(of.total), 1, rows);
    uint64_t wanted = mf_min((ordered ? 1 : 2) * of.enough / of.total, of.length / 8);
    uint64_t lanes =
        mf_power_below(mf_clamp(wanted, 2, (ordered ? MF_MAX_BLOCK / 2 : MF_MAX_BLOCK) / rows));
    return (team){mf_max(rows, MF_BLOCK / lanes), lanes, 1};
}

/* The length is only a mean, so the rows are as many as still give every multiprocessor work. */
static team team_ragged(sizes of)
{
    if (of.length < (uint64_t)MIN_RAGGED_LENGTH * (of.total >= of.enough ? 1 : 2))
        return (team){0};
    uint64_t rows = mf_power_below(mf_clamp(of.total / (4 * of.multiprocessors), 1, MF_BLOCK));
    return (team){rows, MF_BLOCK / rows, 1};
}

static team choose_team(const mf_body *body, sizes of)
{
    const mf_body_traits *traits = &body->traits;
    if (traits->sharing == MF_RAGGED)
        return team_ragged(of);
    if (of.length < MIN_LENGTH || (of.total >= of.enough && traits->cost > MF_HEAVY_COST))
        return (team){0};
    team chosen = traits->sharing == MF_ALONG ? team_along(body, of) : team_across(body, of);
    if (!chosen.rows || !traits->spans_blocks || body->reduction ||
        of.total > chosen.rows * MF_MAX_SPANNING_GROUPS)
        return chosen;
    uint64_t rows = mf_round_up(of.total, chosen.rows);
    uint64_t resident = 2 * of.enough / (rows * chosen.lanes);
    uint64_t worthwhile = of.length / (4 * chosen.lanes * BATCH);
    uint64_t room = (MF_MAX_WORKSPACE - MF_WORKSPACE_PARTIALS) /
                    (rows * (traits->carried_bytes + sizeof(uint64_t)));
    chosen.blocks = mf_power_below(mf_min(mf_min(resident, worthwhile), room));
    return chosen;
}

/* The terms that a thread takes in a round. */
static uint64_t choose_batch(const mf_body_traits *traits, uint64_t each)
{
    uint64_t bytes =
        traits->ordered ? traits->load_bytes + traits->term_bytes : traits->load_bytes * 3 / 4;
    uint64_t batch = mf_power_below(mf_clamp(BATCH_BYTES / mf_max(bytes, 1), 1, BATCH));
    batch = mf_min(batch, mf_power_below(BATCH_COST / traits->cost));
    bool last_round_idles = each < 4 * batch && each % batch != 0;
    if (traits->cost > MF_HEAVY_COST || traits->sharing == MF_RAGGED || last_round_idles)
        batch = mf_divide_up(batch, 2);
    return traits->sharing == MF_RAGGED ? batch : mf_min(batch, mf_power_above(each));
}

/* A thread waits for memory once in each round, so a row of under two batches takes a single one.
 */
static bool takes_one_round(const mf_body_traits *traits, team chosen, uint64_t each)
{
    return traits->sharing == MF_ALONG && !traits->ordered && traits->cost <= MF_HEAVY_COST &&
           chosen.lanes >= MF_WARP && each > BATCH && each < (uint64_t)2 * BATCH &&
           each * traits->load_bytes <= (uint64_t)2 * BATCH_BYTES;
}

/* The blocks that a multiprocessor should have registers for, or 0 to leave it to the compiler. */
static unsigned choose_resident(const mf_body_traits *traits, uint64_t threads)
{
    if (traits->cost > MF_HEAVY_COST)
        return 0;
    if (traits->ordered || traits->sharing == MF_RAGGED)
        return MF_MAX_BLOCK / threads;
    return traits->sharing == MF_ACROSS ? MF_MAX_BLOCK * 3 / 4 / threads : 0;
}

bool mf_try_team(mf_mapping *mapping, const mf_piece *piece, uint64_t length,
                 uint64_t multiprocessors)
{
    const mf_body_traits *traits = &piece->body->traits;
    team chosen =
        choose_team(piece->body, (sizes){piece->words[MF_WORD_TOTAL], length, multiprocessors,
                                         multiprocessors * MF_RESIDENT_THREADS / 2});
    uint64_t threads = chosen.rows * chosen.lanes;
    uint64_t widest = mf_max(traits->term_bytes, traits->carried_bytes);
    if (!threads || (threads + 4 * chosen.rows) * widest > TILE_BYTES ||
        chosen.rows * (traits->state_bytes + ROW_OVERHEAD + 8) > ROWS_BYTES)
        return false;
    uint64_t each = mf_divide_up(length, chosen.lanes);
    bool at_once = takes_one_round(traits, chosen, each);
    uint64_t batch = at_once ? mf_round_up(each, 4) : choose_batch(traits, each);
    mapping->layout = traits->sharing;
    mapping->width = batch >= 4 && length % 4 == 0 && traits->sharing != MF_RAGGED ? 4 : 1;
    mapping->unroll = batch / mapping->width;
    mapping->threads = mf_log2_down(threads);
    mapping->side = mf_log2_down(chosen.rows);
    mapping->blocks = mf_log2_down(chosen.blocks);
    mapping->resident = at_once ? 1 : choose_resident(traits, threads);
    return true;
}

/* At least the size of mf_sharing::Memory, which asserts so. */
mf_team_memory mf_team_memory_for(mf_mapping mapping, const mf_body_traits *traits)
{
    uint64_t threads = 1U << mapping.threads;
    uint64_t rows = 1U << mapping.side;
    unsigned tiled = mapping.unroll * mapping.width;
    /* An unordered loop needs a tile only if it meets NaN or -0. */
    if (!traits->ordered && mapping.layout != MF_RAGGED)
        tiled = mf_min(tiled, 2);
    while (tiled > 1 && (threads * tiled + 4 * rows) * traits->term_bytes > TILE_BYTES)
        tiled /= 2;
    uint64_t tile = (threads * tiled + 4 * rows) * traits->term_bytes;
    uint64_t bytes = mf_max(tile, threads * traits->carried_bytes) +
                     rows * (mf_round_up(traits->state_bytes, 8) + ROW_OVERHEAD) +
                     threads / MF_WARP * 12 + 64;
    return (mf_team_memory){tiled, (unsigned)bytes};
}
