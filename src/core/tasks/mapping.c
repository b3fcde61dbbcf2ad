/* The rules that choose a mapping; docs/lua-kernels.md gives them in words, and kernels/ has the
 * drivers that carry them out. Every size is rounded to a few classes, so that a program whose
 * sizes keep changing needs few kernels.
 *
 * MOONFLOW_MAPPING is for tests and benchmarks. "thread" gives each index one thread and no more.
 * "gpu" makes the CPU back end run a GPU's mappings. */
#include "core/tasks/mapping.h"

enum {
    WARP = 32,
    BLOCK = 256,
    MAX_BLOCK = 1024,
    RESIDENT_THREADS = 2048, /* on a multiprocessor */
    EMULATED_MULTIPROCESSORS = 4,
    UNROLL = 4,
    UNROLL_FROM = 1 << 20,
    ALIGN_FROM = 1 << 16,
    WIDE_BYTES = 16,
    LIGHT = 40,  /* a cost: beyond it, a body is bound by arithmetic and not by memory */
    HEAVY = 160, /* beyond this, it needs all the registers that it can get */
    MAX_UNROLLED_COST = 600,
    MAX_UNROLLED_ACCESSES = 12, /* more are enough to keep memory busy */
    MIN_SHARED_LENGTH = 32,
    MIN_RAGGED_LENGTH = 8,
    BATCH = 16,        /* terms that a thread has in flight, */
    BATCH_BYTES = 192, /* and their bytes */
    TILE_BYTES = 32 << 10,
    ROWS_BYTES = 8 << 10,
    BINS_BYTES = 32 << 10,
    SQUARE_BYTES = 40 << 10,
    CPU_GRAIN = 512,
    CPU_BLOCKS = 256
};

typedef enum mode {
    CHOOSING,
    ONE_THREAD,
    EMULATING
} mode;

static mode forced;

__attribute__((constructor)) static void read_mode(void)
{
    const char *name = getenv("MOONFLOW_MAPPING");
    forced = !name                     ? CHOOSING
             : !strcmp(name, "thread") ? ONE_THREAD
             : !strcmp(name, "gpu")    ? EMULATING
                                       : CHOOSING;
}

static uint64_t tune(const char *name, uint64_t value) /* TUNING */
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : value;
}

static unsigned log2_down(uint64_t n)
{
    return n > 1 ? 63 - (unsigned)__builtin_clzll(n) : 0;
}

static unsigned log2_up(uint64_t n)
{
    return n > 1 ? log2_down(n - 1) + 1 : 0;
}

static uint64_t power_below(uint64_t n)
{
    return (uint64_t)1 << log2_down(n);
}

static uint64_t power_above(uint64_t n)
{
    return (uint64_t)1 << log2_up(n);
}

static uint64_t divide_up(uint64_t n, uint64_t by)
{
    return (n + by - 1) / by;
}

static uint64_t clamp(uint64_t n, uint64_t least, uint64_t most)
{
    return mf_max(mf_min(n, most), least);
}

static uint64_t multiprocessors_of(const mf_device *device)
{
    return device->backend->host_addressable ? tune("MF_SMS", EMULATED_MULTIPROCESSORS)
                                             : device->info.multiprocessors;
}

/* The count of the dimension that is `back` before the last, or 1. */
static uint64_t count_from_end(const mf_piece *piece, uint32_t back)
{
    return back < piece->body->rank ? mf_dimension(piece, piece->body->rank - 1 - back)[1] : 1;
}

static const mf_operand *operand_of(const mf_piece *piece, size_t parameter)
{
    const mf_parameter_layout *slot = &piece->body->slots[parameter];
    return slot->parameter.kind == MF_BODY_VALUE ? NULL : &piece->operands[slot->operand];
}

/* Whether another parameter reaches data of this one, and either writes it. */
static bool is_aliased(const mf_piece *piece, size_t parameter)
{
    const mf_operand *own = operand_of(piece, parameter);
    for (size_t i = 0; own && i < piece->body->data_count; i++) {
        const mf_operand *other = &piece->operands[i];
        if (other != own && other->datum == own->datum && (other->mode | own->mode) & MF_WRITE &&
            mf_regions_overlap(own->region, other->region))
            return true;
    }
    return false;
}

static bool is_narrow(const mf_piece *piece)
{
    const uint64_t most = (uint64_t)1 << 30;
    bool narrow = piece->words[MF_WORD_TOTAL] <= most;
    for (uint32_t k = 0; k < piece->body->rank; k++)
        narrow &= mf_dimension(piece, k)[0] + most / 2 <= most;
    for (size_t i = 0; i < piece->body->data_count; i++)
        narrow &= piece->operands[i].datum->count < 2 * most;
    return narrow;
}

/* The runtime's own memory is aligned. The caller's may not be. */
static bool is_aligned(const mf_piece *piece)
{
    for (size_t i = 0; i < piece->body->slot_count; i++) {
        const mf_parameter_layout *slot = &piece->body->slots[i];
        const mf_operand *operand = operand_of(piece, i);
        if (operand && slot->parameter.rank > 0 &&
            (operand->datum->home || operand->datum->fixed ||
             piece->words[slot->word] % WIDE_BYTES))
            return false;
    }
    return true;
}

/* ---- One thread an index ---- */

/* A body streams if it reads only its elements and scalars. Returns its widest element, or 0. */
static size_t streamed_bytes(const mf_body *body)
{
    size_t widest = 0;
    for (size_t i = 0; i < body->slot_count; i++) {
        const mf_body_parameter *parameter = &body->slots[i].parameter;
        if (parameter->kind == MF_BODY_ARRAY && parameter->rank > 0 && !parameter->update)
            return 0;
        if (parameter->kind == MF_BODY_ELEMENT)
            widest = mf_max(widest, mf_type_size(parameter->type));
    }
    return widest;
}

static size_t register_bytes(const mf_body *body)
{
    size_t bytes = 0;
    for (size_t i = 0; i < body->slot_count; i++)
        if (body->slots[i].parameter.kind == MF_BODY_ELEMENT)
            bytes += 2 * mf_max(mf_type_size(body->slots[i].parameter.type), 4);
    return bytes;
}

/* The side of the largest square whose registers fit in shared memory, or 0. */
static unsigned square_side(size_t bytes)
{
    for (unsigned side = tune("MF_SQUARE", 2 * WARP); side >= WARP; side /= 2)
        if (bytes * side * (side + 1) <= SQUARE_BYTES)
            return side;
    return 0;
}

static bool mostly_fills(uint64_t used, uint64_t room)
{
    return 4 * used >= 3 * room;
}

static void try_tiles(mf_mapping *mapping, const mf_piece *piece)
{
    const mf_body *body = piece->body;
    uint64_t columns = count_from_end(piece, 0);
    uint64_t rows = count_from_end(piece, 1);
    uint64_t side = square_side(register_bytes(body));
    if (body->traits.transposed && !body->reduction && side && forced != ONE_THREAD &&
        2 * mf_min(rows, columns) >= side) {
        mapping->layout = MF_TRANSPOSED;
        mapping->side = log2_down(side);
        mapping->threads = log2_down(tune("MF_SQUARE_THREADS", 8 * side));
        return;
    }
    /* Neighbours in a square end their loops at more nearly the same time than those in a row. */
    uint64_t widest = body->traits.diverges ? tune("MF_DIVERGE", 8)
                      : body->rank > 2      ? tune("MF_COLUMNS", BLOCK / 4)
                                            : BLOCK;
    uint64_t reach = mf_dimension(piece, body->rank - 1)[0] % WARP + columns;
    for (side = widest; side >= mf_min(widest, WARP); side /= 2) {
        uint64_t high = (1U << mapping->threads) / side * (body->rank > 2 ? 1 : mapping->unroll);
        if (mostly_fills(columns, mf_round_up(reach, side)) &&
            mostly_fills(rows, mf_round_up(rows, high)) &&
            (body->rank < 3 || count_from_end(piece, 2) >= mapping->unroll) &&
            divide_up(reach, side) <= MF_MAX_GATHERING_BLOCKS) {
            mapping->layout = MF_TILES;
            mapping->side = log2_down(side);
            return;
        }
    }
}

static void choose_threads(mf_mapping *mapping, const mf_piece *piece)
{
    const mf_body *body = piece->body;
    bool large = piece->words[MF_WORD_TOTAL] >= UNROLL_FROM && !body->traits.loops;
    mapping->layout = MF_LINE;
    bool small =
        body->traits.cost <= MAX_UNROLLED_COST && body->traits.accesses <= MAX_UNROLLED_ACCESSES;
    mapping->unroll = large && small ? tune("MF_UNROLL", UNROLL) : 1;
    if (body->rank > 1 && piece->words[MF_WORD_TOTAL] > 0)
        try_tiles(mapping, piece);
    /* A reduction's order must not depend on where its data lies. */
    size_t bytes =
        large && body->rank == 1 && body->traits.cost <= LIGHT ? streamed_bytes(body) : 0;
    if (bytes && 4 % bytes == 0 && (body->reduction || mapping->aligned) && forced != ONE_THREAD &&
        mf_dimension(piece, 0)[0] % WIDE_BYTES == 0) {
        mapping->width = WIDE_BYTES / bytes;
        mapping->unroll =
            bytes == 4 ? (body->reduction && body->traits.accesses == 1 ? UNROLL : 2) : 1;
    }
}

/* ---- Shared loops ---- */

typedef struct team {
    uint64_t rows;
    uint64_t lanes;
    uint64_t blocks; /* that share each row's loop */
} team;

static team team_along(const mf_body_traits *traits, uint64_t total, uint64_t length,
                       uint64_t multiprocessors)
{
    uint64_t lanes = power_below(clamp(length / BATCH, 4, tune("MF_LANES", BLOCK)));
    if (traits->ordered) {
        /* The more rows, the more of a warp is busy while the owners fold. */
        uint64_t rows = power_below(clamp(total / (2 * multiprocessors), 1, tune("MF_ROWS", 16)));
        lanes = mf_min(lanes, BLOCK / rows);
    } else if (total * lanes < multiprocessors * RESIDENT_THREADS / 2) {
        lanes = power_below(clamp(length / BATCH, lanes, MAX_BLOCK));
    }
    return (team){mf_max(BLOCK / lanes, 1), lanes, 1};
}

static team team_across(const mf_body_traits *traits, uint64_t total, uint64_t length,
                        uint64_t multiprocessors)
{
    uint64_t rows = power_above(mf_min(total, tune("MF_ACROSS_ROWS", WARP)));
    uint64_t wanted = mf_min(multiprocessors * RESIDENT_THREADS / total, length / 8);
    uint64_t lanes = power_below(clamp(tune("MF_ACROSS_LANES", wanted), 2,
                                       (traits->ordered ? MAX_BLOCK / 2 : MAX_BLOCK) / rows));
    return (team){mf_max(rows, BLOCK / lanes), lanes, 1};
}

static team choose_team(const mf_piece *piece, uint64_t length, uint64_t multiprocessors)
{
    const mf_body_traits *traits = &piece->body->traits;
    uint64_t total = piece->words[MF_WORD_TOTAL];
    bool fills_device = total >= multiprocessors * RESIDENT_THREADS / 2;
    if (traits->sharing == MF_RAGGED) {
        uint64_t rows =
            power_below(clamp(total / (4 * multiprocessors), 1, tune("MF_RAGGED_ROWS", BLOCK)));
        return length >= MIN_RAGGED_LENGTH * (fills_device ? 1 : 2) ? (team){rows, BLOCK / rows, 1}
                                                                    : (team){0};
    }
    if (length < MIN_SHARED_LENGTH ||
        (fills_device && (traits->sharing == MF_ACROSS || traits->cost > HEAVY)))
        return (team){0};
    team chosen = (traits->sharing == MF_ALONG ? team_along : team_across)(traits, total, length,
                                                                           multiprocessors);
    uint64_t groups = divide_up(total, chosen.rows);
    uint64_t partial_bytes = groups * chosen.rows * (traits->carried_bytes + sizeof(uint64_t));
    if (traits->spans_blocks && !piece->body->reduction && groups <= MF_MAX_SPANNING_GROUPS)
        chosen.blocks = power_below(mf_min(
            mf_min(multiprocessors * RESIDENT_THREADS / (groups * chosen.rows * chosen.lanes),
                   length / (4 * chosen.lanes * BATCH)),
            (MF_MAX_WORKSPACE - MF_WORKSPACE_PARTIALS) / partial_bytes));
    return chosen;
}

static bool try_team(mf_mapping *mapping, const mf_piece *piece, uint64_t length,
                     uint64_t multiprocessors)
{
    const mf_body_traits *traits = &piece->body->traits;
    for (size_t i = 0; i < piece->body->slot_count; i++)
        if (is_aliased(piece, i))
            return false;
    team chosen = choose_team(piece, length, multiprocessors);
    uint64_t threads = chosen.rows * chosen.lanes;
    uint64_t widest = mf_max(traits->term_bytes, traits->carried_bytes);
    if (!threads || (threads + 4 * chosen.rows) * widest > TILE_BYTES ||
        chosen.rows * (traits->state_bytes + 3 * sizeof(uint64_t)) > ROWS_BYTES + BLOCK * 8)
        return false;
    uint64_t held_bytes =
        traits->ordered ? traits->load_bytes + traits->term_bytes : traits->load_bytes * 3 / 4;
    uint64_t batch =
        clamp(tune("MF_BB", BATCH_BYTES) / mf_max(held_bytes, 1), 1, tune("MF_BATCH", BATCH));
    batch = power_below(traits->cost > HEAVY || traits->sharing == MF_RAGGED ? batch / 2 : batch);
    uint64_t width = batch >= 4 && length % 4 == 0 && traits->sharing != MF_RAGGED ? 4 : 1;
    /* As few rounds as the largest batch would need, and as little idling as they allow. */
    uint64_t packs = divide_up(length, chosen.lanes * width);
    mapping->unroll =
        traits->sharing == MF_RAGGED ? batch : divide_up(packs, divide_up(packs, batch / width));
    mapping->layout = traits->sharing;
    mapping->width = width;
    mapping->threads = log2_down(threads);
    mapping->side = log2_down(chosen.rows);
    mapping->blocks = log2_down(chosen.blocks);
    return true;
}

mf_team_memory mf_team_memory_for(mf_mapping mapping, const mf_body_traits *traits)
{
    unsigned threads = 1U << mapping.threads;
    unsigned rows = 1U << mapping.side;
    unsigned tiled = mapping.unroll * mapping.width;
    /* An unordered loop needs a tile only if it meets NaN or -0. */
    if (!traits->ordered && mapping.layout != MF_RAGGED)
        tiled = mf_min(tiled, 2);
    while (tiled > 1 && (threads * tiled + 4 * rows) * traits->term_bytes > TILE_BYTES + 1024)
        tiled /= 2;
    unsigned tile = (threads * tiled + 4 * rows) * traits->term_bytes;
    unsigned row = mf_round_up(traits->state_bytes, 8) + 3 * sizeof(uint64_t);
    return (mf_team_memory){tiled,
                            mf_max(tile, threads * traits->carried_bytes) + rows * row +
                                threads / WARP * 12 + 64,
                            traits->cost <= HEAVY ? tune("MF_MINRES", MAX_BLOCK) / threads : 1};
}

/* ---- Bins ---- */

/* Gives each block a copy of the small arrays that the body only updates, if a block makes many
 * more updates than it takes to deliver them. */
static void try_bins(mf_mapping *mapping, const mf_piece *piece, uint64_t updates_per_block)
{
    size_t bytes = 0; /* of one element of each */
    for (size_t i = 0, seen = 0; i < piece->body->slot_count && seen < MF_MAX_BINNED; i++) {
        const mf_parameter_layout *slot = &piece->body->slots[i];
        if (!slot->parameter.update)
            continue;
        const mf_operand *operand = operand_of(piece, i);
        mf_span span = mf_span_of(operand->datum, operand->region);
        unsigned capacity = mf_max(log2_up(span.end - span.first), mf_max(mapping->capacity, 4));
        size_t size = mf_type_size(slot->parameter.type);
        if (mf_is_contiguous(operand->region) && capacity < 16 && !is_aliased(piece, i) &&
            (bytes + size) << capacity <= BINS_BYTES &&
            4 * (span.end - span.first) <= updates_per_block) {
            mapping->binned |= 1U << seen;
            mapping->capacity = capacity;
            bytes += size;
        }
        seen++;
    }
    /* More copies keep a warp's threads apart, while all blocks still fit a multiprocessor. */
    uint64_t room =
        mf_min(BINS_BYTES / 2 / mf_max(bytes, 1), updates_per_block / 4) >> mapping->capacity;
    mapping->copies =
        mapping->for_gpu && bytes ? log2_down(mf_min(room, tune("MF_COPIES", WARP))) : 0;
}

/* ---- The choice ---- */

static uint64_t resident_blocks(const mf_device *device, mf_mapping mapping)
{
    return mf_min(multiprocessors_of(device) * tune("MF_RESIDENT", RESIDENT_THREADS) >>
                      mapping.threads,
                  MF_MAX_GATHERING_BLOCKS);
}

static uint64_t cpu_blocks(mf_mapping mapping, uint64_t total)
{
    return clamp(total >> mapping.side, 1, CPU_BLOCKS);
}

void mf_choose_mapping(const mf_device *device, const mf_piece *piece, double loop_length,
                       uint64_t *words)
{
    const mf_body *body = piece->body;
    uint64_t total = words[MF_WORD_TOTAL];
    if (body->traits.length_in_all)
        loop_length /= (double)mf_max(total, 1);
    uint64_t length = loop_length >= 1 && loop_length <= 0x1p52 ? (uint64_t)loop_length : 1;
    bool on_host = device->backend->host_addressable && forced != EMULATING;
    mf_mapping mapping = {.unroll = 1, .width = 1, .narrow = is_narrow(piece)};
    mapping.for_gpu = !on_host;
    mapping.emulated = device->backend->host_addressable && !on_host;
    mapping.aligned = !on_host && (double)total * (double)length >= ALIGN_FROM && is_aligned(piece);
    bool shared = !on_host && body->traits.sharing && forced != ONE_THREAD && total > 0 &&
                  try_team(&mapping, piece, length, multiprocessors_of(device));
    if (!shared && (total != 1 || body->reduction)) {
        if (on_host) {
            uint64_t weight = body->traits.sharing ? length / BATCH : body->traits.loops ? 8 : 1;
            mapping.layout = MF_ROWS;
            mapping.side = log2_down(CPU_GRAIN / mf_max(weight, 1));
        } else {
            mapping.threads = log2_down(tune("MF_BLOCK", BLOCK));
            choose_threads(&mapping, piece);
        }
        if (body->updates && mapping.layout != MF_TRANSPOSED && forced != ONE_THREAD)
            try_bins(&mapping, piece,
                     total /
                         (on_host ? cpu_blocks(mapping, total) : resident_blocks(device, mapping)));
    }
    memcpy(&words[MF_WORD_MAPPING], &mapping, sizeof mapping);
}

static bool same_layout(mf_mapping a, mf_mapping b)
{
    return a.layout == b.layout && a.threads == b.threads && a.side == b.side &&
           a.unroll == b.unroll && a.width == b.width;
}

/* Of two mappings that are free to change, that of the piece with more to do at an index. */
static bool is_preferred(mf_mapping a, mf_mapping b)
{
    if (a.layout == MF_ROWS)
        return a.side < b.side;
    if (a.layout == MF_TRANSPOSED || b.layout == MF_TRANSPOSED)
        return a.layout == MF_TRANSPOSED;
    return a.unroll * a.width < b.unroll * b.width;
}

bool mf_join_mapping(mf_joint_mapping *joint, const mf_piece *piece, bool tail)
{
    mf_mapping own = mf_mapping_of(piece->words);
    mf_mapping old = joint->started ? joint->mapping : own;
    mf_joint_mapping next = *joint;
    bool fixed = piece->body->reduction || own.layout >= MF_ALONG;
    bool takes_over = false;
    if (joint->started && (own.binned || own.blocks || old.binned || old.blocks))
        return false;
    if (own.layout != MF_SERIAL && !tail) {
        /* A loop that is not shared would run on the owners alone. */
        bool loops = piece->body->traits.loops && own.layout < MF_ALONG;
        if ((fixed && joint->fixed && !same_layout(own, old)) ||
            (own.layout >= MF_ALONG && joint->loops) || (old.layout >= MF_ALONG && loops))
            return false;
        takes_over = !joint->fixed && (fixed || old.layout == MF_SERIAL || is_preferred(own, old));
        next.fixed |= fixed;
        next.loops |= loops;
        next.register_bytes += register_bytes(piece->body);
    }
    next.started = true;
    next.mapping = takes_over ? own : old;
    next.mapping.narrow = own.narrow && old.narrow;
    next.mapping.aligned =
        (own.aligned || own.layout == MF_SERIAL) && (old.aligned || old.layout == MF_SERIAL);
    if (next.mapping.layout == MF_TRANSPOSED) {
        unsigned side = square_side(next.register_bytes);
        if (!side)
            return false;
        next.mapping.side = mf_min(next.mapping.side, log2_down(side));
    }
    *joint = next;
    return true;
}

bool mf_suits_tail(const mf_device *device, mf_mapping mapping, const mf_piece *piece)
{
    const mf_body *body = piece->body;
    return mapping.layout == MF_ALONG && body->rank == 2 && !body->reduction &&
           !body->traits.loops && !body->traits.transposed && tune("MF_TAIL", 1) &&
           count_from_end(piece, 1) >> mapping.side >= 2 * multiprocessors_of(device) &&
           count_from_end(piece, 0) >= (uint64_t)mapping.width << (mapping.threads - mapping.side);
}

/* ---- The grid ---- */

/* The fewest blocks, up to `most`, that take as few rounds over `items` as `most` would. */
static uint32_t even_share(uint64_t items, uint64_t size, uint64_t most)
{
    uint64_t parts = mf_max(divide_up(items, size), 1);
    return (uint32_t)(parts <= most ? parts : divide_up(parts, divide_up(parts, mf_max(most, 1))));
}

static void shape_boxes(mf_launch_shape *shape, mf_mapping mapping, const mf_piece *lead,
                        uint64_t most)
{
    uint32_t rank = lead->body->rank;
    bool tiles = mapping.layout == MF_TILES;
    uint64_t side = 1U << mapping.side;
    uint64_t high = tiles ? shape->block[0] / side * (rank > 2 ? 1 : mapping.unroll) : side;
    uint64_t reach = (tiles ? mf_dimension(lead, rank - 1)[0] % WARP : 0) + count_from_end(lead, 0);
    uint64_t layers =
        divide_up(count_from_end(lead, 2), tiles ? mapping.unroll : 1) * count_from_end(lead, 3);
    shape->grid[0] = (uint32_t)divide_up(reach, side);
    most /= shape->grid[0];
    shape->grid[1] = even_share(count_from_end(lead, 1), high, clamp(most, 1, UINT16_MAX));
    shape->grid[2] = even_share(layers, 1, clamp(most / shape->grid[1], 1, UINT16_MAX));
}

mf_launch_shape mf_generated_shape(const mf_device *device, mf_mapping mapping,
                                   const mf_piece *lead, bool gathers)
{
    uint64_t total = lead->words[MF_WORD_TOTAL];
    mf_launch_shape shape = {.grid = {1, 1, 1}, .block = {1U << mapping.threads, 1, 1}};
    uint64_t most = gathers || mapping.binned ? resident_blocks(device, mapping) : INT32_MAX;
    switch (mapping.layout) {
    case MF_SERIAL:
        break;
    case MF_ROWS:
        shape.grid[0] = (uint32_t)cpu_blocks(mapping, total);
        break;
    case MF_LINE:
        shape.grid[0] =
            even_share(total, (uint64_t)shape.block[0] * mapping.unroll * mapping.width, most);
        break;
    case MF_TILES:
    case MF_TRANSPOSED:
        shape_boxes(&shape, mapping, lead, most == INT32_MAX ? UINT64_MAX : most);
        break;
    default:
        shape.grid[0] = even_share(total, 1U << mapping.side, most);
        shape.grid[1] = 1U << mapping.blocks;
    }
    return shape;
}
