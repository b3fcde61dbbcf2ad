/* The generator fills in a struct that kernels/driver.cuh runs: what to load, compute and store at
 * one index, how to fold, and what one thread does at the end. The text holds no size or address,
 * and no name of the script's, so equal work gives an equal kernel. */
#include "core/tasks/generate.h"

#include "base/embedded.h"
#include "core/compile/kernel.h"

enum {
    UNROLL = 4,
    UNROLL_FROM = 1 << 20,
    WARP = 32,
    MAX_COLUMN_TILES = 1024,
    CPU_GRAIN = 512,
    CPU_BLOCKS = 256,
    BLOCKS_PER_MULTIPROCESSOR = 6 /* of a kernel that gathers: about as many as run at once */
};

static const uint64_t *last_dimension(const mf_piece *piece)
{
    return piece->words + MF_WORD_RANGE + (size_t)MF_WORDS_PER_DIMENSION * (piece->body->rank - 1);
}

mf_manner mf_manner_of(const mf_piece *piece)
{
    uint64_t total = piece->words[MF_WORD_TOTAL];
    mf_manner manner = {mf_is_serial(piece) ? 0 : total >= UNROLL_FROM ? UNROLL : 1, 0};
    if (piece->body->rank < 2 || total == 0)
        return manner;
    /* Tiles start on a warp's boundary, and are worth it if they are mostly full. */
    const uint64_t *row = last_dimension(piece);
    uint64_t tiles = (row[0] % WARP + row[1] + MF_GENERATED_BLOCK - 1) / MF_GENERATED_BLOCK;
    if (tiles <= MAX_COLUMN_TILES && 3 * tiles * MF_GENERATED_BLOCK <= 4 * row[1])
        manner.column_tiles = (uint32_t)tiles;
    return manner;
}

/* The fewest blocks, up to `most`, that take as few rounds over `items` as `most` would. */
static uint32_t even_share(uint64_t items, uint64_t size, uint64_t most)
{
    uint64_t tiles = items > size ? (items - 1) / size + 1 : 1;
    uint64_t rounds = (tiles + most - 1) / most;
    return (uint32_t)((tiles + rounds - 1) / rounds);
}

mf_launch_shape mf_generated_shape(const mf_device *device, const mf_piece *lead, bool gathers)
{
    uint64_t total = lead->words[MF_WORD_TOTAL];
    mf_launch_shape shape = {.grid = {1, 1, 1}, .block = {1, 1, 1}};
    if (device->backend->host_addressable) {
        shape.grid[0] = (uint32_t)mf_min(mf_max(total / CPU_GRAIN, 1), CPU_BLOCKS);
        return shape;
    }
    mf_manner manner = mf_manner_of(lead);
    uint64_t most = mf_min((uint64_t)device->info.multiprocessors * BLOCKS_PER_MULTIPROCESSOR,
                           MF_MAX_GATHERING_BLOCKS);
    if (manner.column_tiles) {
        shape.grid[0] = manner.column_tiles;
        shape.grid[1] = even_share(total / last_dimension(lead)[1], mf_max(manner.unroll, 1),
                                   gathers ? mf_max(most / manner.column_tiles, 1) : UINT16_MAX);
    } else if (manner.unroll) {
        shape.grid[0] = even_share(total, (uint64_t)MF_GENERATED_BLOCK * manner.unroll,
                                   gathers ? most : INT32_MAX);
    }
    shape.block[0] = manner.unroll ? MF_GENERATED_BLOCK : 1;
    return shape;
}

bool mf_same_element(const mf_piece *a, const mf_body_slot *x, const mf_piece *b,
                     const mf_body_slot *y)
{
    const mf_operand *p = &a->operands[x->operand];
    const mf_operand *q = &b->operands[y->operand];
    if (x->parameter.kind != MF_BODY_ELEMENT || y->parameter.kind != MF_BODY_ELEMENT ||
        p->datum != q->datum)
        return false;
    for (size_t k = 1; k < a->body->rank; k++)
        if (a->words[x->word + k] != b->words[y->word + k])
            return false;
    return mf_span_of(p->datum, p->region).first == mf_span_of(q->datum, q->region).first;
}

/* Walks the data parameters of the pieces that are not serial. */
typedef struct cursor {
    const mf_piece *piece;
    const mf_piece *end;
    size_t slot;
    size_t position;
} cursor;

static bool settle(cursor *at)
{
    for (; at->piece < at->end; at->piece++, at->slot = 0)
        for (; at->slot < at->piece->body->slot_count; at->slot++, at->position++)
            if (at->piece->body->slots[at->slot].parameter.kind != MF_BODY_VALUE &&
                !mf_is_serial(at->piece))
                return true;
    return false;
}

static void step(cursor *at)
{
    at->slot++;
    at->position++;
}

static const mf_body_slot *slot_at(const cursor *at)
{
    return &at->piece->body->slots[at->slot];
}

static const mf_operand *operand_at(const cursor *at)
{
    return &at->piece->operands[slot_at(at)->operand];
}

static uint16_t cell_for(cursor all, const cursor *element)
{
    const mf_operand *own = operand_at(element);
    size_t first = element->position;
    bool written = false;
    bool reached = false;
    for (; settle(&all); step(&all)) {
        const mf_operand *other = operand_at(&all);
        if (other->datum != own->datum)
            continue;
        bool same = mf_same_element(element->piece, slot_at(element), all.piece, slot_at(&all));
        bool overlaps = same || mf_regions_overlap(own->region, other->region);
        first = same ? mf_min(first, all.position) : first;
        reached |= overlaps && !same;
        written |= overlaps && other->mode & MF_WRITE;
    }
    return reached && written ? MF_NO_CELL : (uint16_t)first;
}

void mf_assign_cells(const mf_piece *pieces, size_t count, uint16_t *cells)
{
    cursor all = {pieces, pieces + count, 0, 0};
    for (size_t i = 0, position = 0; i < count; i++)
        for (size_t k = 0; k < pieces[i].body->slot_count; k++)
            cells[position++] = MF_NO_CELL;
    for (cursor at = all; settle(&at); step(&at))
        if (slot_at(&at)->parameter.kind == MF_BODY_ELEMENT)
            cells[at.position] = cell_for(all, &at);
}

/* The members of the struct, written side by side. */
enum {
    BODIES,
    CELLS,
    FOLDS,
    LOAD,
    RUN,
    STORE,
    COMBINE,
    FINISH,
    SERIAL,
    SECTIONS
};

typedef struct writer {
    const mf_fusion *fusion;
    mf_text sections[SECTIONS];
    size_t word;     /* where the current piece's words begin */
    size_t position; /* and its parameters */
} writer;

/* Pieces with one body share its text. */
static size_t write_body(writer *self, size_t index)
{
    const mf_piece *pieces = self->fusion->pieces;
    for (size_t i = 0; i < index; i++)
        if (strcmp(pieces[i].body->source, pieces[index].body->source) == 0)
            return i;
    mf_text_format(&self->sections[BODIES], "namespace body%zu {\n%s\n}\n", index,
                   pieces[index].body->source);
    return index;
}

static void write_cell(writer *self, const mf_body_slot *slot, size_t cell, bool first)
{
    const char *type = mf_type_name(slot->parameter.type);
    bool elided = self->fusion->elided && self->fusion->elided[cell];
    size_t word = self->word + slot->word;
    if (first) {
        mf_text_format(&self->sections[CELLS], "mf_cell<%s> c%zu;\n", type, cell);
        if (!elided)
            mf_text_format(&self->sections[STORE],
                           "if (c.c%zu.dirty) *mf_element<%s>(w + %zu, at) = c.c%zu.value;\n", cell,
                           type, word, cell);
    }
    /* A load that an earlier piece makes needless is the compiler's to drop. */
    if (slot->parameter.reads && !elided)
        mf_text_format(&self->sections[LOAD], "c.c%zu.value = *mf_element<%s>(w + %zu, at);\n",
                       cell, type, word);
}

static void write_argument(writer *self, mf_text *out, const mf_body_slot *slot, size_t position)
{
    const char *type = mf_type_name(slot->parameter.type);
    size_t word = self->word + slot->word;
    size_t cell = self->fusion->cells[position];
    if (slot->parameter.kind == MF_BODY_VALUE) {
        mf_text_format(out, ", mf_bits<%s>(w[%zu])", type, word);
    } else if (slot->parameter.kind == MF_BODY_ARRAY) {
        mf_text_format(out, ", mf_array_at<%s, %u>(w + %zu)", type, slot->parameter.rank, word);
    } else if (cell == MF_NO_CELL) {
        mf_text_format(out, ", mf_lvalue(mf_direct<%s>{mf_element<%s>(w + %zu, at)})", type, type,
                       word);
    } else {
        mf_text_format(out, ", c.c%zu", cell);
        write_cell(self, slot, cell, cell == position);
    }
}

static void write_piece(writer *self, size_t index)
{
    const mf_piece *piece = &self->fusion->pieces[index];
    const mf_body *body = piece->body;
    bool serial = mf_is_serial(piece);
    mf_text *out = &self->sections[serial ? SERIAL : RUN];
    mf_text_put(out, "{ ");
    if (serial)
        mf_text_format(out, "const auto at = mf_locate<%u>(w + %zu, 0); ", body->rank, self->word);
    if (body->reduction) {
        mf_text_format(&self->sections[FOLDS], "mf_fold<%s, %d> f%zu;\n",
                       mf_type_name(body->result_type), (int)body->reduction, index);
        mf_text_format(&self->sections[COMBINE], "f.f%zu.add(g.f%zu.value);\n", index, index);
        mf_text_format(&self->sections[FINISH], "f.f%zu.deliver(w + %zu);\n", index,
                       self->word + body->word_count - 2);
        mf_text_format(out, "f.f%zu.add", index);
    }
    mf_text_format(out, "(body%zu::run(mf_guard_at(w, %zu)", write_body(self, index), self->word);
    for (size_t k = 0; k < body->rank; k++)
        mf_text_format(out, ", at.index[%zu]", k);
    for (size_t i = 0; i < body->slot_count; i++)
        write_argument(self, out, &body->slots[i], self->position + i);
    mf_text_put(out, ")); }\n");
    self->word += body->word_count;
    self->position += body->slot_count;
}

static void write_source(writer *self, mf_text *out)
{
    static const char *const preludes[] = {"kernels/range.cuh", "kernels/lua.cuh",
                                           "kernels/driver.cuh"};
    const mf_fusion *fusion = self->fusion;
    const mf_piece *lead = NULL;
    size_t lead_word = 0;
    for (size_t i = 0; i < fusion->count; i++) {
        if (!lead && !mf_is_serial(&fusion->pieces[i])) {
            lead = &fusion->pieces[i];
            lead_word = self->word;
        }
        write_piece(self, i);
    }
    for (size_t i = 0; i < MF_COUNT_OF(preludes); i++)
        mf_text_put(out, mf_embedded_find(preludes[i])->text);
    mf_manner manner = lead ? mf_manner_of(lead) : (mf_manner){0, 0};
    const char *parts[SECTIONS];
    for (size_t i = 0; i < SECTIONS; i++) {
        parts[i] = mf_text_string(&self->sections[i]);
        out->failed |= self->sections[i].failed;
    }
    mf_text_format(out,
                   "%sstruct mf_work {\n"
                   "static constexpr int words = %zu, range = %zu, rank = %u, unroll = %u;\n"
                   "static constexpr bool gathers = %d, folding = %d, tiled = %d;\n"
                   "typedef const mf_point<rank> &point;\n"
                   "struct cells {\n%s};\n"
                   "struct folds {\n%s};\n"
                   "static MF_INLINE void load(const u64 *w, point at, cells &c) {\n%s}\n"
                   "static MF_INLINE void run(const u64 *w, point at, cells &c, folds &f) {\n%s}\n"
                   "static MF_INLINE void store(const u64 *w, point at, const cells &c) {\n%s}\n"
                   "static MF_INLINE void combine(folds &f, const folds &g) {\n%s}\n"
                   "static MF_INLINE void finish(const u64 *w, folds &f) {\n%s%s}\n"
                   "};\nMF_DEFINE_KERNEL(mf_work)\n",
                   parts[BODIES], self->word, lead_word, lead ? lead->body->rank : 0, manner.unroll,
                   fusion->gathers, *parts[FOLDS] != '\0', manner.column_tiles != 0, parts[CELLS],
                   parts[FOLDS], parts[LOAD], parts[RUN], parts[STORE], parts[COMBINE],
                   parts[FINISH], parts[SERIAL]);
}

mf_status mf_generate(const mf_fusion *fusion, mf_kernel **out)
{
    writer self = {.fusion = fusion};
    mf_text source = {0};
    write_source(&self, &source);
    mf_status status = mf_text_status(&source);
    if (status == MF_OK)
        status = mf_kernel_generate(source.items, fusion->pieces->body->name,
                                    (uint32_t)(self.word * sizeof(uint64_t)), out);
    for (size_t i = 0; i < SECTIONS; i++)
        mf_text_free(&self.sections[i]);
    mf_text_free(&source);
    return status;
}
