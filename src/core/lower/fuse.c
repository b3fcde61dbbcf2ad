/* Fusion. A fused kernel has two phases: its parallel pieces run in order at each index, and then
 * one thread delivers the reductions and runs the serial pieces (those with one index) in order.
 *
 * Pieces must have the same gate, or none (see unroll.c). Then a serial piece may always join, and
 * a parallel piece if
 *   - it has the range of the other parallel pieces,
 *   - wherever it conflicts with one of them, both reach the same element at their own index, and
 *   - it does not conflict with the second phase, which it overtakes.
 * Two accesses conflict if they may overlap and one writes. A reduction's result belongs to the
 * second phase. Each operation is the same as before and a reduction keeps its order, so the bits
 * stay.
 *
 * Where a block shares the loops of a few indices, pieces over their rows may follow as a tail, if
 * each conflict is on the index's own row. The rows are then still in the cache.
 *
 * Specialising is done here too: a group, even of one piece, gets its steady sizes as constants. */
#include "core/lower/fuse.h"

#include "core/compile/kernel.h"
#include "core/tasks/generate.h"
#include "core/tasks/joint_mapping.h"
#include "core/tasks/mapping.h"
#include "core/tasks/registers.h"

/* These bound the time of one compile, and the number of compiles for one list. */
enum {
    MAX_PIECES = 32,
    MAX_OPERANDS = 256,
    MAX_SOURCE_BYTES = 48 << 10,
    MAX_COMPILES = 12
};

enum {
    MAX_PARAMETERS = MF_MAX_ARGUMENT_BYTES / sizeof(uint64_t)
};

typedef struct group {
    mf_piece pieces[MAX_PIECES];
    mf_operand operands[MAX_OPERANDS];
    size_t count;
    size_t operand_count;
    size_t parameter_count;
    size_t bytes;
    size_t source_bytes;
    size_t reductions;
    const mf_piece *lead; /* the first parallel piece */
    size_t tail;          /* the first piece of the tail, or 0 */
    mf_joint_mapping joint;
    bool has_serial;
    bool has_constants;
    bool gathers;
} group;

typedef struct fuser {
    mf_plan *plan;
    const mf_list *list;
    uint32_t *total;  /* owned: by slot, its uses */
    uint32_t *stored; /* owned: by slot, the uses that need its memory */
    bool *final;      /* owned: by use, whether nothing later sees the values that it leaves */
    size_t depth;     /* in brackets */
    size_t compiles;
    bool specialise;
    size_t first_fused; /* in the plan's code */
} fuser;

static bool conflict(const mf_operand *a, const mf_operand *b)
{
    return a->datum == b->datum && (a->mode | b->mode) & MF_WRITE &&
           mf_regions_overlap(a->region, b->region);
}

static bool is_result(const mf_piece *piece, size_t operand)
{
    return piece->body->reduction && operand == piece->body->data_count;
}

static const mf_parameter_layout *slot_of(const mf_piece *piece, size_t operand)
{
    for (size_t i = 0; i < piece->body->slot_count; i++)
        if (piece->body->slots[i].parameter.kind != MF_BODY_VALUE &&
            piece->body->slots[i].operand == operand)
            return &piece->body->slots[i];
    return NULL;
}

static bool same_row(const mf_piece *a, const mf_parameter_layout *x, const mf_piece *b,
                     const mf_parameter_layout *y)
{
    const mf_operand *p = &a->operands[x->operand];
    const mf_operand *q = &b->operands[y->operand];
    return x->parameter.own_row && y->parameter.own_row &&
           mf_row_stride(x, a->words) == mf_row_stride(y, b->words) &&
           mf_span_of(p->datum, p->region).first == mf_span_of(q->datum, q->region).first;
}

static bool may_follow(const mf_piece *earlier, size_t a, const mf_piece *later, size_t b)
{
    if (mf_is_serial(later))
        return true;
    if (mf_is_serial(earlier))
        return false;
    if (is_result(later, b) || is_result(earlier, a))
        return is_result(later, b);
    const mf_parameter_layout *x = slot_of(earlier, a);
    const mf_parameter_layout *y = slot_of(later, b);
    bool in_tail = earlier->body->rank < later->body->rank;
    return x && y && (in_tail ? same_row : mf_same_element)(earlier, x, later, y);
}

static bool same_range(const mf_piece *a, const mf_piece *b)
{
    size_t size = (size_t)a->body->rank * MF_WORDS_PER_DIMENSION * sizeof(uint64_t);
    return a->body->rank == b->body->rank &&
           memcmp(a->words + MF_WORD_RANGE, b->words + MF_WORD_RANGE, size) == 0;
}

static const mf_operand *gate_of(const mf_piece *piece)
{
    const mf_operand *last =
        piece->operand_count ? &piece->operands[piece->operand_count - 1] : NULL;
    return last && last->argument == MF_WORD_GATE * sizeof(uint64_t) ? last : NULL;
}

static bool same_gate(const mf_piece *a, const mf_piece *b)
{
    const mf_operand *x = gate_of(a);
    const mf_operand *y = gate_of(b);
    return x && y ? x->datum == y->datum && mf_regions_overlap(x->region, y->region) : x == y;
}

static bool may_share_kernel(const mf_piece *earlier, const mf_piece *later, bool *gathers)
{
    for (size_t a = 0; a < earlier->operand_count; a++) {
        for (size_t b = 0; b < later->operand_count; b++) {
            if (!conflict(&earlier->operands[a], &later->operands[b]))
                continue;
            if (!may_follow(earlier, a, later, b))
                return false;
            *gathers |= mf_is_serial(later) && !mf_is_serial(earlier);
        }
    }
    return true;
}

static bool may_start_tail(const group *self, const mf_piece *piece, const mf_device *device)
{
    return self->lead && self->lead->body->rank == 1 && !self->reductions && !self->has_serial &&
           mf_suits_tail(device, self->joint.mapping, piece) &&
           memcmp(mf_dimension(self->lead, 0), mf_dimension(piece, 0), 2 * sizeof(uint64_t)) == 0;
}

static bool may_join(const group *self, const mf_piece *piece, bool in_tail, bool *gathers)
{
    *gathers = mf_needs_workspace(piece->body, piece->words);
    if (self->count && !same_gate(self->pieces, piece))
        return false;
    if (self->tail
            ? !in_tail || !same_range(&self->pieces[self->tail], piece)
            : !in_tail && !mf_is_serial(piece) && self->lead && !same_range(self->lead, piece))
        return false;
    for (size_t i = 0; i < self->count; i++)
        if (!may_share_kernel(&self->pieces[i], piece, gathers))
            return false;
    return true;
}

static bool try_add(group *self, const mf_list *list, size_t index, const mf_device *device)
{
    const mf_task *task = &list->tasks.items[index];
    if (!task->body || self->count == MAX_PIECES ||
        self->operand_count + task->use_count > MAX_OPERANDS ||
        self->bytes + task->byte_count > MF_MAX_ARGUMENT_BYTES)
        return false;
    size_t source_bytes = self->source_bytes + strlen(task->body->source);
    size_t reductions = self->reductions + (task->body->reduction != MF_NO_REDUCTION);
    mf_operand *operands = self->operands + self->operand_count;
    for (size_t i = 0; i < task->use_count; i++)
        operands[i] = mf_use_operand(list, &list->uses.items[task->first_use + i]);
    mf_piece *piece = &self->pieces[self->count];
    *piece = (mf_piece){task->body, mf_task_words(list, task), operands, task->use_count};
    bool gathers;
    bool in_tail = may_start_tail(self, piece, device);
    if ((self->count && source_bytes > MAX_SOURCE_BYTES) || reductions > MF_MAX_FUSED_REDUCTIONS ||
        !may_join(self, piece, in_tail, &gathers) || !mf_join_mapping(&self->joint, piece, in_tail))
        return false;
    self->tail = in_tail && !self->tail ? self->count : self->tail;
    self->has_serial |= mf_is_serial(piece);
    self->has_constants |= piece->words[MF_WORD_CONSTANTS] != 0;
    self->count++;
    self->operand_count += task->use_count;
    self->parameter_count += task->body->slot_count;
    self->bytes += task->byte_count;
    self->source_bytes = source_bytes;
    self->reductions = reductions;
    self->gathers |= gathers;
    self->lead = self->lead || mf_is_serial(piece) ? self->lead : piece;
    return true;
}

typedef struct outlook {
    size_t task;    /* of the next use, plus 1 */
    size_t segment; /* between brackets */
    bool overwrites;
    bool final; /* for the uses of `task` */
} outlook;

/* A use is final if the next one, with no bracket between, overwrites everything; or if none
 * follows. */
static mf_status find_final_uses(fuser *self)
{
    const mf_list *list = self->list;
    outlook *ahead;
    MF_TRY(MF_NEW(ahead, list->slots.count));
    for (size_t i = list->tasks.count, segment = 0; i-- > 0;) {
        const mf_task *task = &list->tasks.items[i];
        segment += mf_opens_bracket(task) || task->kind == MF_TASK_END;
        for (size_t k = task->first_use; k < task->first_use + task->use_count; k++) {
            const mf_use *use = &list->uses.items[k];
            outlook *next = &ahead[use->slot];
            if (next->task != i + 1)
                *next = (outlook){i + 1, segment, true,
                                  !next->task || (next->overwrites && next->segment == segment)};
            next->overwrites &= use->mode == MF_WRITE && !use->region;
            self->final[k] = next->final;
            self->stored[use->slot] = ++self->total[use->slot];
        }
    }
    free(ahead);
    return MF_OK;
}

/* The number of uses that a register takes off its temp's memory: all that the group has, or none.
 * The register must not begin with values from before the group, nor leave any that something later
 * sees.
 */
static uint32_t count_elided(const fuser *self, const group *fused, const uint16_t *registers,
                             size_t number, const mf_body_parameter *first, const mf_datum *datum,
                             size_t first_use)
{
    const mf_slot *slot = mf_list_find(self->list, datum);
    uint32_t members = 0;
    uint32_t uses = 0;
    bool final = false;
    for (size_t i = 0; i < fused->parameter_count; i++)
        members += registers[i] == number;
    for (size_t i = 0; i < fused->operand_count; i++) {
        uses += fused->operands[i].datum == datum;
        final = fused->operands[i].datum == datum ? self->final[first_use + i] : final;
    }
    bool sole_user = uses == self->total[slot - self->list->slots.items];
    bool overwrites = first->always_writes && !first->reads;
    bool undefined = slot->loop_depth >= self->depth; /* at the start of each pass */
    bool confined = sole_user ? overwrites || undefined : overwrites && undefined && final;
    return slot->in_arena && members == uses && confined ? uses : 0;
}

/* Fills `savings` with the uses that each register takes off the temp in `slots`. */
static void find_elided(const fuser *self, const group *fused, const uint16_t *registers,
                        size_t first_use, uint32_t *savings, uint32_t *slots)
{
    size_t position = 0;
    for (const mf_piece *piece = fused->pieces; piece < fused->pieces + fused->count; piece++) {
        for (size_t i = 0; i < piece->body->slot_count; i++, position++) {
            savings[position] = 0;
            if (registers[position] != position)
                continue;
            const mf_parameter_layout *parameter = &piece->body->slots[i];
            const mf_datum *datum = piece->operands[parameter->operand].datum;
            slots[position] = (uint32_t)(mf_list_find(self->list, datum) - self->list->slots.items);
            savings[position] = count_elided(self, fused, registers, position,
                                             &parameter->parameter, datum, first_use);
        }
    }
}

/* Keeps the kernel, unless it would be one compile too many. */
static mf_status adopt(fuser *self, mf_kernel *kernel, bool *adopted)
{
    mf_objects *code = &self->plan->code;
    *adopted = true;
    if (!mf_kernel_loaded(kernel, self->plan->device)) {
        for (size_t i = self->first_fused; i < code->count; i++)
            if (code->items[i] == &kernel->object)
                return MF_OK;
        *adopted = self->compiles++ < MAX_COMPILES;
    }
    if (*adopted) {
        MF_TRY(MF_PUSH(*code, &kernel->object));
        mf_retain(kernel);
    }
    return MF_OK;
}

static mf_status merge(fuser *self, const group *fused, bool specialised, mf_node *step)
{
    uint16_t registers[MAX_PARAMETERS];
    bool elided[MAX_PARAMETERS] = {false};
    uint32_t slots[MAX_PARAMETERS] = {0};
    size_t tail = fused->tail ? fused->tail : fused->count;
    mf_assign_registers(fused->pieces + tail, fused->count - tail,
                        mf_assign_registers(fused->pieces, tail, 0, registers), registers);
    uint32_t savings[MAX_PARAMETERS] = {0};
    find_elided(self, fused, registers, self->list->tasks.items[step->first_task].first_use,
                savings, slots);
    for (size_t i = 0; i < fused->parameter_count; i++)
        elided[i] = savings[i] != 0;
    mf_kernel *kernel;
    bool adopted;
    mf_mapping mapping = fused->joint.mapping;
    MF_TRY(mf_generate(&(mf_fusion){fused->pieces, fused->count, tail, mapping, registers, elided,
                                    fused->gathers && !mapping.blocks, specialised},
                       &kernel));
    mf_status status = adopt(self, kernel, &adopted);
    if (status == MF_OK && adopted) {
        step->kernel = kernel;
        step->task_count = (uint32_t)fused->count;
        step->byte_count = (uint32_t)fused->bytes;
        step->gathers = fused->gathers;
        step->shape = mf_generated_shape(self->plan->device, mapping,
                                         fused->lead ? fused->lead : fused->pieces,
                                         fused->gathers && !mapping.blocks);
        for (size_t i = 0; i < fused->parameter_count; i++)
            if (elided[i])
                self->plan->placements[slots[i]].elided =
                    (self->stored[slots[i]] -= savings[i]) == 0;
    }
    mf_release(kernel);
    return status;
}

static mf_status fuse_all(fuser *self, mf_nodes *steps, group *fused)
{
    const mf_list *list = self->list;
    MF_TRY(MF_NEW(self->total, list->slots.count));
    MF_TRY(MF_NEW(self->stored, list->slots.count));
    MF_TRY(MF_NEW(self->final, list->uses.count));
    MF_TRY(find_final_uses(self));
    steps->count = 0;
    for (size_t task = 0; task < list->tasks.count;) {
        memset(&fused->count, 0, sizeof *fused - offsetof(group, count));
        while (task + fused->count < list->tasks.count &&
               try_add(fused, list, task + fused->count, self->plan->device))
            continue;
        mf_node step = steps->items[task];
        self->depth += mf_is_conditional(&step);
        self->depth -= step.kind == MF_NODE_EMPTY;
        bool specialised = fused->has_constants && (self->specialise || self->depth > 0);
        self->plan->provisional |= fused->has_constants && !specialised;
        if (fused->count > 1 || specialised)
            MF_TRY(merge(self, fused, specialised, &step));
        steps->items[steps->count++] = step;
        size_t end = task + mf_max(fused->count, 1);
        for (task += step.task_count; task < end; task++) /* a group that was not adopted */
            steps->items[steps->count++] = steps->items[task];
    }
    return MF_OK;
}

mf_status mf_fuse(mf_plan *plan, const mf_list *list, bool specialise, mf_nodes *steps)
{
    fuser self = {
        .plan = plan, .list = list, .specialise = specialise, .first_fused = plan->code.count};
    group *fused;
    MF_TRY(MF_NEW(fused, 1));
    mf_status status = fuse_all(&self, steps, fused);
    free(self.total);
    free(self.stored);
    free(self.final);
    free(fused);
    return status;
}

/* Counts distinct kernels that are not loaded, up to a number beyond which the answer is the same.
 */
typedef struct tally {
    const mf_kernel *kernels[MAX_COMPILES];
    size_t count;
} tally;

static void count_missing(tally *missing, mf_kernel *kernel, const mf_device *device)
{
    for (size_t i = 0; i < missing->count; i++)
        if (missing->kernels[i] == kernel)
            return;
    if (missing->count < MAX_COMPILES && !mf_kernel_loaded(kernel, device))
        missing->kernels[missing->count++] = kernel;
}

bool mf_fusion_is_free(const mf_plan *plan, const mf_list *list)
{
    tally fused = {0};
    tally alone = {0};
    for (const mf_node *node = plan->nodes.items; node < plan->nodes.items + plan->nodes.count;
         node++) {
        if (node->task_count < 2)
            continue;
        count_missing(&fused, node->kernel, plan->device);
        for (size_t i = 0; i < node->task_count; i++)
            count_missing(&alone, list->tasks.items[node->first_task + i].kernel, plan->device);
    }
    return fused.count <= alone.count;
}
