/* The rules that choose a mapping; docs/mapping.md gives them in words, and kernels/ has the
 * drivers that carry them out. Every size is rounded to a few classes, so that a program whose
 * sizes keep changing needs few kernels.
 *
 * MOONFLOW_MAPPING is for tests and benchmarks. "thread" gives each index one thread and no more.
 * "separate" keeps loops from becoming one kernel. "gpu" makes the CPU back end run a GPU's
 * mappings. */
#include "core/tasks/mapping.h"

#include "base/powers.h"
#include "core/tasks/teams.h"

enum {
    EMULATED_MULTIPROCESSORS = 4,
    UNROLL = 4,
    UNROLL_FROM = 1 << 20,
    ALIGN_FROM = 1 << 16,
    WIDE_BYTES = 16,
    MAX_WIDE_COST = 40, /* beyond it, a body is bound by arithmetic and not by memory */
    MAX_UNROLLED_COST = 600,
    MAX_UNROLLED_ACCESSES = 12, /* more are enough to keep memory busy */
    LARGE_SCAN = 1 << 22,       /* from here on, a GPU has enough of the larger tiles */
    BINS_BYTES = 32 << 10,
    SQUARE_BYTES = 40 << 10,
    GATHERING_TILES = 6, /* blocks that fit a multiprocessor with a stencil's 40 registers */
    STOPPABLE_WAVES = 4, /* every block of a grid must start, even after a cancel */
    CPU_GRAIN = 512,
    CPU_TILE = 16,       /* the side of the squares in which a transposed body runs */
    CPU_SCAN_GRAINS = 4, /* in a tile, which must fit a core's cache */
    CPU_ITERATIONS = 16  /* of a loop, that weigh as much as an index */
};

typedef enum mode {
    CHOOSING,
    ONE_THREAD,
    SEPARATE,
    EMULATING
} mode;

static mode forced;

__attribute__((constructor)) static void read_mode(void)
{
    const char *name = getenv("MOONFLOW_MAPPING");
    forced = !name                       ? CHOOSING
             : !strcmp(name, "thread")   ? ONE_THREAD
             : !strcmp(name, "separate") ? SEPARATE
             : !strcmp(name, "gpu")      ? EMULATING
                                         : CHOOSING;
}

bool mf_keeps_kernels_separate(void)
{
    return forced == SEPARATE;
}

uint64_t mf_multiprocessors(const mf_device *device)
{
    return device->backend->host_addressable ? EMULATED_MULTIPROCESSORS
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

static bool has_aliases(const mf_piece *piece)
{
    for (size_t i = 0; i < piece->body->slot_count; i++)
        if (is_aliased(piece, i))
            return true;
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

size_t mf_register_bytes(const mf_body *body)
{
    size_t bytes = 0;
    for (size_t i = 0; i < body->slot_count; i++)
        if (body->slots[i].parameter.kind == MF_BODY_ELEMENT)
            bytes += 2 * mf_max(mf_type_size(body->slots[i].parameter.type), 4);
    return bytes;
}

unsigned mf_square_side(size_t bytes)
{
    for (unsigned side = 2 * MF_WARP; side >= MF_WARP; side /= 2)
        if (bytes * side * (side + 1) <= SQUARE_BYTES)
            return side;
    return 0;
}

static bool mostly_fills(uint64_t used, uint64_t room)
{
    return 4 * used >= 3 * room;
}

static void try_tiles(mf_mapping *mapping, const mf_piece *piece, uint64_t multiprocessors)
{
    const mf_body *body = piece->body;
    uint64_t columns = count_from_end(piece, 0);
    uint64_t rows = count_from_end(piece, 1);
    uint64_t side = mf_square_side(mf_register_bytes(body));
    if (body->traits.transposed && !body->reduction && side && forced != ONE_THREAD &&
        piece->words[MF_WORD_TOTAL] >= multiprocessors * MF_BLOCK &&
        2 * mf_min(rows, columns) >= side && columns / side <= UINT16_MAX) {
        mapping->layout = MF_TRANSPOSED;
        mapping->side = mf_log2_down(side);
        mapping->threads = mf_log2_down(8 * side);
        return;
    }
    /* Neighbours in a square end their loops at more nearly the same time than those in a row. */
    uint64_t widest = body->traits.diverges ? 8 : body->rank > 2 ? MF_BLOCK / 4 : MF_BLOCK;
    uint64_t reach = mf_dimension(piece, body->rank - 1)[0] % MF_WARP + columns;
    for (side = widest; side >= mf_min(widest, MF_WARP); side /= 2) {
        uint64_t high = (1U << mapping->threads) / side * (body->rank > 2 ? 1 : mapping->unroll);
        if (mostly_fills(columns, mf_round_up(reach, side)) &&
            mostly_fills(rows, mf_round_up(rows, high)) &&
            (body->rank < 3 || count_from_end(piece, 2) >= mapping->unroll) &&
            mf_divide_up(reach, side) <= MF_MAX_GATHERING_BLOCKS) {
            mapping->layout = MF_TILES;
            mapping->side = mf_log2_down(side);
            return;
        }
    }
}

static void choose_threads(mf_mapping *mapping, const mf_piece *piece, uint64_t multiprocessors)
{
    const mf_body *body = piece->body;
    bool large = piece->words[MF_WORD_TOTAL] >= UNROLL_FROM && !body->traits.loops;
    mapping->layout = MF_LINE;
    /* A few threads with long loops can have many registers, for loads in flight. */
    mapping->resident =
        body->traits.loops && piece->words[MF_WORD_TOTAL] <= multiprocessors * MF_BLOCK;
    bool small =
        body->traits.cost <= MAX_UNROLLED_COST && body->traits.accesses <= MAX_UNROLLED_ACCESSES;
    mapping->unroll = large && small ? UNROLL : 1;
    if (body->rank > 1 && piece->words[MF_WORD_TOTAL] > 0)
        try_tiles(mapping, piece, multiprocessors);
    /* A reduction's order must not depend on where its data lies. */
    size_t bytes =
        large && body->rank == 1 && body->traits.cost <= MAX_WIDE_COST ? streamed_bytes(body) : 0;
    if (bytes && 4 % bytes == 0 && (body->reduction || mapping->aligned) && forced != ONE_THREAD &&
        mf_dimension(piece, 0)[0] % WIDE_BYTES == 0) {
        mapping->width = WIDE_BYTES / bytes;
        mapping->unroll = bytes == 4 ? 2 : 1;
    }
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
        unsigned capacity = mf_max(mf_log2_up(span.end - span.first), mf_max(mapping->capacity, 4));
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
    mapping->copies = mapping->for_gpu && bytes ? mf_log2_down(mf_min(room, MF_WARP)) : 0;
}

/* ---- Scans ---- */

/* A GPU's thread takes an odd number of packs of 16 bytes; see kernels/scan_gpu.cuh. */
static void choose_scan(mf_mapping *mapping, const mf_piece *piece)
{
    unsigned packs = piece->words[MF_WORD_TOTAL] < LARGE_SCAN ? 3 : 7;
    mapping->layout = MF_LINE;
    mapping->unroll = packs * WIDE_BYTES / mf_max(mf_type_size(piece->body->result_type), 4);
}

/* ---- The choice ---- */

static uint64_t resident_blocks(const mf_device *device, mf_mapping mapping)
{
    return mf_min(mf_multiprocessors(device) * MF_RESIDENT_THREADS >> mapping.threads,
                  MF_MAX_GATHERING_BLOCKS);
}

/* Blocks that gather share the range out once, so a second, thin wave of them is slow. The kernel's
 * registers cannot be consulted, since a reduction's order must not depend on them. */
static uint64_t gathering_blocks(const mf_device *device, mf_mapping mapping)
{
    uint64_t most = resident_blocks(device, mapping);
    uint64_t tiles = mf_multiprocessors(device) * GATHERING_TILES;
    return mapping.layout == MF_TILES ? mf_min(most, tiles) : most;
}

static uint64_t cpu_blocks(mf_mapping mapping, uint64_t total)
{
    return mf_clamp(total >> mapping.side, 1, MF_CPU_BLOCKS);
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
    mapping.stoppable = body->traits.stoppable;
    mapping.emulated = device->backend->host_addressable && !on_host;
    mapping.aligned = !on_host && (double)total * (double)length >= ALIGN_FROM && is_aligned(piece);
    mapping.scans = body->scan != MF_NO_SCAN;
    bool shared = !on_host && body->traits.sharing && forced != ONE_THREAD && total > 0 &&
                  !body->scan && !has_aliases(piece) &&
                  mf_try_team(&mapping, piece, length, mf_multiprocessors(device));
    if (!shared && (total != 1 || body->reduction || body->scan)) {
        if (on_host) {
            uint64_t weight = body->traits.sharing ? length / CPU_ITERATIONS
                              : body->traits.loops ? 8
                                                   : 1;
            mapping.layout = MF_ROWS;
            mapping.unroll = body->traits.transposed && !body->reduction ? CPU_TILE : 1;
            mapping.side =
                mf_log2_down((body->scan ? CPU_SCAN_GRAINS : 1) * CPU_GRAIN / mf_max(weight, 1));
        } else {
            mapping.threads = mf_log2_down(MF_BLOCK);
            if (body->scan)
                choose_scan(&mapping, piece);
            else
                choose_threads(&mapping, piece, mf_multiprocessors(device));
        }
        if (body->updates && mapping.layout != MF_TRANSPOSED && forced != ONE_THREAD && !body->scan)
            try_bins(
                &mapping, piece,
                total / (on_host ? cpu_blocks(mapping, total) : gathering_blocks(device, mapping)));
    }
    memcpy(&words[MF_WORD_MAPPING], &mapping, sizeof mapping);
}

/* ---- The grid ---- */

/* The fewest blocks, up to `most`, that take as few rounds over `items` as `most` would. */
static uint32_t even_share(uint64_t items, uint64_t size, uint64_t most)
{
    uint64_t parts = mf_max(mf_divide_up(items, size), 1);
    return (uint32_t)(parts <= most ? parts
                                    : mf_divide_up(parts, mf_divide_up(parts, mf_max(most, 1))));
}

static void shape_boxes(mf_launch_shape *shape, mf_mapping mapping, const mf_piece *lead,
                        uint64_t most)
{
    uint32_t rank = lead->body->rank;
    bool tiles = mapping.layout == MF_TILES;
    uint64_t side = 1U << mapping.side;
    uint64_t high = tiles ? shape->block[0] / side * (rank > 2 ? 1 : mapping.unroll) : side;
    uint64_t reach =
        (tiles ? mf_dimension(lead, rank - 1)[0] % MF_WARP : 0) + count_from_end(lead, 0);
    uint64_t layers =
        mf_divide_up(count_from_end(lead, 2), tiles ? mapping.unroll : 1) * count_from_end(lead, 3);
    shape->grid[0] = (uint32_t)mf_divide_up(reach, side);
    most /= shape->grid[0];
    shape->grid[1] = even_share(count_from_end(lead, 1), high, mf_clamp(most, 1, UINT16_MAX));
    shape->grid[2] = even_share(layers, 1, mf_clamp(most / shape->grid[1], 1, UINT16_MAX));
}

mf_launch_shape mf_generated_shape(const mf_device *device, mf_mapping mapping,
                                   const mf_piece *lead, bool gathers)
{
    uint64_t total = lead->words[MF_WORD_TOTAL];
    mf_launch_shape shape = {.grid = {1, 1, 1}, .block = {1U << mapping.threads, 1, 1}};
    uint64_t most = mapping.scans               ? INT32_MAX
                    : gathers || mapping.binned ? gathering_blocks(device, mapping)
                    : mapping.stoppable         ? STOPPABLE_WAVES * resident_blocks(device, mapping)
                                                : INT32_MAX;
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
