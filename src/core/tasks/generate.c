/* The generator fills in a struct that a driver in kernels/ runs: what to load, compute and store
 * at one index, how to fold, and what one thread does at the end. The text holds no address and no
 * name of the script's, and a size only if asked to, so equal work gives an equal kernel. */
#include "core/tasks/generate.h"

#include <inttypes.h>

#include "base/embedded.h"
#include "core/compile/kernel.h"
#include "core/tasks/mapping.h"
#include "core/tasks/registers.h"
#include "core/tasks/teams.h"

/* The members of the struct, written side by side. */
enum {
    FIX,
    REGISTERS,
    FOLDS,
    BINS,
    TEND_BINS,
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
    mf_text bodies;
    mf_text structs;
    mf_text sections[SECTIONS];
    size_t word;      /* where the current piece's words begin */
    size_t position;  /* and its parameters */
    unsigned updates; /* the parameters so far that have an `update` */
    bool serial;      /* the current piece is */
} writer;

/* Pieces with one body share its text. */
static size_t write_body(writer *self, size_t index)
{
    const mf_piece *pieces = self->fusion->pieces;
    for (size_t i = 0; i < index; i++)
        if (strcmp(pieces[i].body->source, pieces[index].body->source) == 0)
            return i;
    mf_text_format(&self->bodies, "namespace body%zu {\n%s\n}\n", index,
                   pieces[index].body->source);
    return index;
}

static size_t alignment_of(const writer *self, const mf_body_parameter *parameter)
{
    bool aligned = self->fusion->mapping.aligned && parameter->rank > 0 && !self->serial;
    return aligned ? 16 : mf_type_alignment(parameter->type);
}

static void write_element(const writer *self, mf_text *out, const mf_parameter_layout *slot)
{
    mf_text_format(out, "mf_element<%s, %zu>(w + %zu, at)",
                   mf_type_device_name(slot->parameter.type), alignment_of(self, &slot->parameter),
                   self->word + slot->word);
}

static void write_array(const writer *self, mf_text *out, const mf_parameter_layout *slot)
{
    mf_text_format(out, "mf_array_at<%s, %zu, %u>(w + %zu)",
                   mf_type_device_name(slot->parameter.type), alignment_of(self, &slot->parameter),
                   slot->parameter.rank, self->word + slot->word);
}

static void write_register(writer *self, const mf_parameter_layout *slot, size_t number, bool first)
{
    bool elided = self->fusion->elided && self->fusion->elided[number];
    if (first)
        mf_text_format(&self->sections[REGISTERS], "mf_register_element<%s> r%zu;\n",
                       mf_type_device_name(slot->parameter.type), number);
    if (first && !elided) {
        mf_text_format(&self->sections[STORE], "r.r%zu.store(", number);
        write_element(self, &self->sections[STORE], slot);
        mf_text_put(&self->sections[STORE], ");\n");
    }
    /* A load that an earlier piece makes needless is the compiler's to drop. */
    if (slot->parameter.reads && !elided) {
        mf_text_format(&self->sections[LOAD], "r.r%zu.load(", number);
        write_element(self, &self->sections[LOAD], slot);
        mf_text_put(&self->sections[LOAD], ");\n");
    }
}

static void write_bins(writer *self, mf_text *out, const mf_parameter_layout *slot, size_t position)
{
    mf_text_format(&self->sections[BINS], "mf_bins<%s, %d, %u, %u> b%zu;\n",
                   mf_type_name(slot->parameter.type), (int)slot->parameter.update,
                   1U << self->fusion->mapping.capacity, 1U << self->fusion->mapping.copies,
                   position);
    mf_text_format(&self->sections[TEND_BINS], "b.b%zu.tend(", position);
    write_array(self, &self->sections[TEND_BINS], slot);
    mf_text_put(&self->sections[TEND_BINS], ", deliver, thread, count);\n");
    mf_text_format(out, "static_cast<bins *>(seat.bins)->b%zu.in_place_of", position);
}

static void write_argument(writer *self, mf_text *out, const mf_parameter_layout *slot,
                           size_t position)
{
    const char *type = mf_type_device_name(slot->parameter.type);
    size_t number = self->fusion->registers[position];
    mf_text_put(out, ", ");
    if (slot->parameter.kind == MF_BODY_VALUE) {
        mf_text_format(out, "mf_value_at<%s>(w + %zu)", type, self->word + slot->word);
    } else if (slot->parameter.kind == MF_BODY_ARRAY) {
        if (slot->parameter.update && self->updates < MF_MAX_BINNED &&
            self->fusion->mapping.binned >> self->updates++ & 1)
            write_bins(self, out, slot, position);
        mf_text_put(out, "(");
        write_array(self, out, slot);
        mf_text_put(out, ")");
    } else if (number == MF_NO_REGISTER) {
        mf_text_format(out, "mf_lvalue(mf_memory_element<%s>{", type);
        write_element(self, out, slot);
        mf_text_put(out, "})");
    } else {
        mf_text_format(out, "r.r%zu", number);
        write_register(self, slot, number, number == position);
    }
}

static void write_constants(writer *self, const mf_piece *piece)
{
    uint64_t constants = self->fusion->specialised ? piece->words[MF_WORD_CONSTANTS] : 0;
    for (; constants; constants &= constants - 1) {
        size_t k = MF_WORD_TOTAL + (size_t)__builtin_ctzll(constants);
        mf_text_format(&self->sections[FIX], "w[%zu] = %" PRIu64 "ULL;\n", self->word + k,
                       piece->words[k]);
    }
}

/* All threads of a team call a body that shares its loops. Any other body is the owners' alone. */
static void write_call(writer *self, mf_text *out, size_t index)
{
    const mf_body *body = self->fusion->pieces[index].body;
    mf_text_put(out, body->traits.takes_team ? "{ " : "if (seat.owns) { ");
    if (self->serial)
        mf_text_format(out, "const auto at = mf_locate<%u>(w + %zu, 0); ", body->rank, self->word);
    mf_text_format(out, "%sbody%zu::run(",
                   body->reduction || body->scan ? "const auto result = " : "",
                   write_body(self, index));
    if (body->traits.takes_team)
        mf_text_format(out, "mf_team<%s>{mf_guard_at(w, %zu), seat.owns, seat}",
                       self->serial ? "mf_alone" : "mf_work", self->word);
    else
        mf_text_format(out, "mf_guard_at(w, %zu)", self->word);
    for (size_t k = 0; k < body->rank; k++)
        mf_text_format(out, ", at.index[%zu]", k);
    for (size_t i = 0; i < mf_count_taken(body); i++)
        write_argument(self, out, &body->slots[i], self->position + i);
    mf_text_put(out, "); ");
}

/* The type of the term tells kernels/scan.cuh where the results go. */
static void write_term(writer *self, const mf_body *body)
{
    const mf_parameter_layout *out = &body->slots[mf_count_taken(body)];
    const char *type = mf_type_device_name(body->result_type);
    if (body->scan == MF_SCANS)
        mf_text_format(&self->sections[REGISTERS], "mf_scanned<%s, %d, %zu> term;\n", type,
                       (int)body->scan_operation, self->word + out->word);
    else
        mf_text_format(&self->sections[REGISTERS], "mf_selected<%s, %s, %zu, %zu, %zu> term;\n",
                       type, mf_type_device_name(out[1].parameter.type), self->word,
                       self->word + out[0].word, self->word + out[1].word);
    mf_text_put(&self->sections[RUN], "r.term.result = result; ");
}

static void write_piece(writer *self, size_t index)
{
    const mf_piece *piece = &self->fusion->pieces[index];
    const mf_body *body = piece->body;
    self->serial = mf_is_serial(piece);
    mf_text *out = &self->sections[self->serial ? SERIAL : RUN];
    write_constants(self, piece);
    if (self->serial)
        mf_text_format(out, "if constexpr (Pieces >> %zu & 1) ", index);
    write_call(self, out, index);
    if (body->reduction) {
        mf_text_format(&self->sections[FOLDS], "mf_fold<%s, %d> f%zu;\n",
                       mf_type_device_name(body->result_type), (int)body->reduction, index);
        mf_text_format(&self->sections[COMBINE], "f.f%zu.add(g.f%zu.value);\n", index, index);
        mf_text_format(&self->sections[FINISH],
                       "if constexpr (Pieces >> %zu & 1) f.f%zu.deliver(w + %zu);\n", index, index,
                       self->word + body->word_count - 2);
        mf_text_format(out, "if (seat.owns) f.f%zu.add(result); ", index);
    }
    if (body->scan)
        write_term(self, body);
    mf_text_put(out, "}\n");
    self->word += body->word_count;
    self->position += body->slot_count;
}

static mf_team_memory team_memory(const mf_fusion *fusion)
{
    mf_body_traits most = {0};
    for (size_t i = 0; i < fusion->tail; i++) {
        const mf_body_traits *traits = &fusion->pieces[i].body->traits;
        mf_mapping own = mf_mapping_of(fusion->pieces[i].words);
        if (own.layout < MF_ALONG)
            continue;
        most.ordered |= traits->ordered;
        most.term_bytes = mf_max(most.term_bytes, traits->term_bytes);
        most.state_bytes = mf_max(most.state_bytes, traits->state_bytes);
        most.carried_bytes = mf_max(most.carried_bytes, traits->carried_bytes);
    }
    return most.term_bytes ? mf_team_memory_for(fusion->mapping, &most) : (mf_team_memory){0};
}

static uint64_t count_binned_bytes(const mf_fusion *fusion)
{
    const mf_body *body = fusion->pieces->body; /* such a piece has a kernel to itself */
    uint64_t bytes = 0;
    for (size_t i = 0, seen = 0; i < body->slot_count && seen < MF_MAX_BINNED; i++)
        if (body->slots[i].parameter.update && fusion->mapping.binned >> seen++ & 1)
            bytes += mf_type_size(body->slots[i].parameter.type);
    return bytes << fusion->mapping.capacity << fusion->mapping.copies;
}

uint32_t mf_block_memory_bytes(const mf_fusion *fusion)
{
    uint64_t side = 1U << fusion->mapping.side;
    uint64_t bytes = team_memory(fusion).bytes + count_binned_bytes(fusion);
    for (size_t i = 0; fusion->mapping.layout == MF_TRANSPOSED && i < fusion->count; i++)
        if (!mf_is_serial(&fusion->pieces[i]))
            bytes += mf_register_bytes(fusion->pieces[i].body) * side * (side + 1);
    if (fusion->mapping.layout == MF_TRANSPOSED)
        bytes = mf_max(bytes, side * (side + 1));
    for (const mf_piece *piece = fusion->pieces; piece < fusion->pieces + fusion->count; piece++)
        if (piece->body->scan)
            bytes = MF_SCAN_SHARED_BYTES +
                    (mf_type_size(piece->body->result_type) * fusion->mapping.unroll
                     << fusion->mapping.threads);
    return fusion->mapping.for_gpu ? (uint32_t)mf_round_up(bytes, 16) : 0;
}

static void write_mapping(const mf_fusion *fusion, mf_text *out)
{
    mf_mapping mapping = fusion->mapping;
    mf_team_memory memory = team_memory(fusion);
    bool has_loops = false;
    for (size_t i = 0; i < fusion->count; i++)
        has_loops |= fusion->pieces[i].body->traits.loops;
    mf_text_format(out,
                   "static constexpr int layout = %u, threads = %u, side = %u, unroll = %u, "
                   "width = %u, tiled = %u, shared_bytes = %u, resident = %u;\n"
                   "static constexpr bool gathers = %d, spans = %d, binned = %d, has_tail = %d, "
                   "specialised = %d, stoppable = %d, has_loops = %d, scans = %d;\n",
                   mapping.layout, 1U << mapping.threads,
                   mapping.for_gpu || mapping.scans ? 1U << mapping.side : 1, mapping.unroll,
                   mapping.width, memory.tiled, mf_block_memory_bytes(fusion), mapping.resident,
                   fusion->gathers, mapping.blocks != 0, mapping.binned != 0,
                   fusion->tail < fusion->count, fusion->specialised, mapping.stoppable, has_loops,
                   mapping.scans);
}

/* Writes the struct for pieces `first` up to `end`, which have one range unless they are serial. */
static void write_struct(writer *self, const char *name, size_t first, size_t end)
{
    const mf_piece *lead = NULL;
    size_t lead_word = 0;
    for (size_t i = first; i < end; i++) {
        if (!lead && !mf_is_serial(&self->fusion->pieces[i])) {
            lead = &self->fusion->pieces[i];
            lead_word = self->word;
        }
        write_piece(self, i);
    }
    const char *parts[SECTIONS];
    for (size_t i = 0; i < SECTIONS; i++) {
        parts[i] = mf_text_string(&self->sections[i]);
        self->structs.failed |= self->sections[i].failed;
    }
    mf_text_format(&self->structs, "struct %s {\n", name);
    if (first == 0)
        write_mapping(self->fusion, &self->structs);
    mf_text_format(
        &self->structs,
        "static constexpr int range = %zu, rank = %u;\n"
        "static constexpr bool folding = %d, loads = %d;\n"
        "typedef const mf_point<rank> &point;\n"
        "struct registers {\n%s};\n"
        "struct folds {\n%s};\n"
        "struct bins {\n%s};\n"
        "static MF_INLINE void fix(u64 *w) {\n%s}\n"
        "static MF_INLINE void tend_bins(const u64 *w, bins &b, bool deliver, int thread, int "
        "count) "
        "{\n%s}\n"
        "static MF_INLINE void load(const u64 *w, point at, registers &r) {\n%s}\n"
        "static MF_INLINE void run(const u64 *w, point at, registers &r, folds &f, mf_seat &seat) "
        "{\n%s}\n"
        "static MF_INLINE void store(const u64 *w, point at, const registers &r) {\n%s}\n"
        "static MF_INLINE void combine(folds &f, const folds &g) {\n%s}\n"
        "template <u32 Pieces>\n"
        "static MF_INLINE void finish(const u64 *w, folds &f, mf_seat &seat) {\n%s%s}\n"
        "};\n",
        lead_word, lead ? lead->body->rank : 0, *parts[FOLDS] != '\0', *parts[LOAD] != '\0',
        parts[REGISTERS], parts[FOLDS], parts[BINS], parts[FIX], parts[TEND_BINS], parts[LOAD],
        parts[RUN], parts[STORE], parts[COMBINE], parts[FINISH], parts[SERIAL]);
    for (size_t i = 0; i < SECTIONS; i++) {
        mf_text_free(&self->sections[i]);
        self->sections[i] = (mf_text){0};
    }
}

void mf_write_prelude(mf_mapping mapping, bool for_loop, mf_text *out)
{
    const char *const files[] = {
        "kernels/layout.h",
        "kernels/range.cuh",
        "kernels/elements.cuh",
        "kernels/lua.cuh",
        "kernels/fast.cuh",
        "kernels/atomics.cuh",
        "kernels/stop.cuh",
        "kernels/work.cuh",
        for_loop && mapping.for_gpu ? "kernels/loop_block.cuh" : NULL,
        mapping.for_gpu ? "kernels/block.cuh" : "kernels/driver_cpu.cuh",
        mapping.for_gpu ? "kernels/driver_gpu.cuh" : NULL,
        mapping.layout >= MF_ALONG ? "kernels/share.cuh" : NULL,
        mapping.scans ? "kernels/scan.cuh" : NULL,
        mapping.scans && mapping.for_gpu ? "kernels/scan_gpu.cuh" : NULL,
        mapping.scans && !mapping.for_gpu ? "kernels/scan_cpu.cuh" : NULL,
        for_loop && mapping.for_gpu ? "kernels/loop_folds.cuh" : NULL,
        for_loop && mapping.for_gpu ? "kernels/loop_mail.cuh" : NULL,
        for_loop && mapping.for_gpu ? "kernels/loop_gpu.cuh" : NULL,
        for_loop && !mapping.for_gpu ? "kernels/loop_cpu.cuh" : NULL,
    };
    mf_text_put(out, mapping.emulated ? MF_EMULATED_MARK : "");
    mf_text_put(out, mapping.narrow ? "#define MF_NARROW\n" : "");
    mf_text_put(out, for_loop ? "#define MF_LOOP_KERNEL\n" : "");
    for (size_t i = 0; i < MF_COUNT_OF(files); i++)
        mf_text_put(out, files[i] ? mf_embedded_find(files[i])->text : "");
    mf_text_put(out, MF_END_OF_PRELUDE);
}

mf_status mf_count_compile(mf_quota *quota, mf_kernel **kernel)
{
    mf_status status =
        (*kernel)->object.references > 1 ? MF_OK : mf_quota_take(quota, MF_QUOTA_COMPILES, 1);
    if (status != MF_OK) {
        mf_release(*kernel);
        *kernel = NULL;
    }
    return status;
}

void mf_write_work(const mf_fusion *fusion, mf_text *out)
{
    writer self = {.fusion = fusion};
    write_struct(&self, "mf_work", 0, fusion->tail);
    if (fusion->tail < fusion->count)
        write_struct(&self, "mf_tail", fusion->tail, fusion->count);
    else
        mf_text_put(&self.structs, "typedef void mf_tail;\n");
    mf_text_format(out, "%s%s", mf_text_string(&self.bodies), mf_text_string(&self.structs));
    out->failed |= self.bodies.failed || self.structs.failed;
    mf_text_free(&self.bodies);
    mf_text_free(&self.structs);
}

mf_status mf_generate(const mf_fusion *fusion, mf_kernel **out)
{
    mf_text source = {0};
    size_t words = 0;
    mf_quota *quota = NULL;
    for (size_t i = 0; i < fusion->count; i++) {
        words += fusion->pieces[i].body->word_count;
        quota = quota ? quota : fusion->pieces[i].body->quota;
    }
    mf_write_prelude(fusion->mapping, false, &source);
    mf_write_work(fusion, &source);
    mf_text_format(&source, "MF_DEFINE_KERNEL(mf_work, mf_tail, %zu)\n", words);
    mf_status status = mf_text_status(&source);
    if (status == MF_OK)
        status = mf_kernel_generate(source.items, fusion->pieces->body->name,
                                    (uint32_t)(words * sizeof(uint64_t)), out);
    if (status == MF_OK && fusion->pieces->body->variants) /* a body's first is counted already */
        status = mf_count_compile(quota, out);
    mf_text_free(&source);
    return status;
}
