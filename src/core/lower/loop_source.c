/* Each stage is a namespace with the Work that its own kernel would have. One function then does
 * the actions, through the `all` of kernels/loop_gpu.cuh or loop_cpu.cuh. A stage runs on a copy of
 * its words, in which the addresses of data on chip are replaced. Sizes are further words, so that
 * loops of other sizes can share the kernel. */
#include "core/lower/loop_source.h"

#include <inttypes.h>

#include "core/compile/kernel.h"

typedef struct writer {
    const mf_loop_layout *loop;
    mf_plan *plan;
    mf_text text;
    size_t first_word; /* the kernel's own, among the plan's */
    uint32_t *words;   /* owned: by slot, the first own word of a copy in shared memory */
    mf_status status;
} writer;

/* Gives the word's number among the kernel's arguments. */
static uint32_t add_word(writer *self, uint64_t word)
{
    if (self->status == MF_OK)
        self->status = MF_PUSH(self->plan->words, word);
    return self->loop->word_count + (uint32_t)(self->plan->words.count - 1 - self->first_word);
}

static const char *type_of(const writer *self, const mf_loop_access *access)
{
    return mf_type_device_name(self->loop->list->slots.items[access->use->slot].datum->type);
}

static size_t number_of(const mf_loop_layout *loop, const mf_stage *stage)
{
    size_t number = 0;
    while (loop->stages.items[number] != stage)
        number++;
    return number;
}

/* ---- Stages ---- */

static void write_address(writer *self, const mf_stage *stage, const mf_loop_access *access)
{
    const mf_loop_datum *datum = &self->loop->data[access->use->slot];
    if (!access->word || datum->residence == MF_IN_MEMORY)
        return;
    mf_text_format(&self->text, "own.w[%u] = ", access->word - stage->first_word);
    if (datum->residence == MF_IN_REGISTERS)
        mf_text_format(&self->text, "u64(&s%u);\n", datum->cover->word);
    else if (access->use->region == datum->cover->use->region)
        mf_text_format(&self->text, "all.on_chip(w[%u]);\n", self->words[access->use->slot]);
    else
        mf_text_format(&self->text, "all.on_chip(w[%u] + (w[%u] - w[%u]));\n",
                       self->words[access->use->slot], access->word, datum->cover->word);
    /* The only element of a scalar is at index 0, and a register has no other. */
    if (datum->residence != MF_IN_REGISTERS || !access->parameter ||
        access->parameter->parameter.kind != MF_BODY_ELEMENT)
        return;
    size_t range = access->word - access->parameter->word - stage->first_word + MF_WORD_RANGE;
    for (size_t k = 0; k < access->piece->body->rank; k++)
        mf_text_format(&self->text, "own.w[%zu] = 0;\n", range + MF_WORDS_PER_DIMENSION * k);
}

/* Where one piece has its range compiled in, so may others over that range, with no more compiles.
 */
static bool has_constant_range(const mf_loop_layout *loop, const mf_piece *piece)
{
    for (size_t i = 0; i < loop->accesses.count; i++) {
        const mf_piece *other = loop->accesses.items[i].piece;
        if (other->words[MF_WORD_CONSTANTS] & 1 && mf_same_range(piece, other))
            return true;
    }
    return false;
}

static void write_range(writer *self, const mf_group *group)
{
    size_t first = 0;
    for (const mf_piece *piece = group->pieces; piece < group->lead; piece++)
        first += piece->body->word_count;
    size_t end = MF_WORD_RANGE + MF_WORDS_PER_DIMENSION * group->lead->body->rank;
    for (size_t k = MF_WORD_TOTAL; k < end; k++)
        mf_text_format(&self->text, "own.w[%zu] = %" PRIu64 "ULL;\n", first + k,
                       group->lead->words[k]);
}

static void open_stage(writer *self, const mf_stage *stage)
{
    const mf_loop_layout *loop = self->loop;
    const mf_group *group = &stage->group;
    mf_text_format(&self->text,
                   "{\nusing namespace stage%zu;\n"
                   "auto own = mf_own_words<mf_work, mf_tail, %u, %zu>(w);\n",
                   number_of(loop, stage), stage->first_word, group->bytes / sizeof(uint64_t));
    for (size_t i = 0; i < loop->accesses.count; i++)
        if (loop->actions.items[loop->accesses.items[i].action].stage == stage)
            write_address(self, stage, &loop->accesses.items[i]);
    if (group->lead && has_constant_range(loop, group->lead))
        write_range(self, group);
    if (group->pieces[group->count - 1].body->sets_condition)
        mf_text_format(&self->text, "own.w[%zu] = u64(&go);\n",
                       group->bytes / sizeof(uint64_t) - 1);
    mf_text_put(&self->text, "mf_work::folds folds;\n");
}

/* Writes the grid argument of a stage's sweep. */
static void write_grid(writer *self, const mf_group *group)
{
    const uint32_t *grid = group->shape.grid;
    uint64_t cost = 0;
    for (size_t i = 0; i < group->count; i++)
        cost += mf_is_serial(&group->pieces[i]) ? 0 : mf_loop_cost(group->pieces[i].body);
    uint32_t workers = mf_loop_workers(self->plan->device, cost, grid[0]);
    uint32_t sizes[] = {grid[0], group->joint.mapping.for_gpu ? grid[1] : workers, grid[2]};
    bool is_constant = has_constant_range(self->loop, group->lead);
    for (size_t k = 0; k < MF_COUNT_OF(sizes); k++)
        mf_text_format(&self->text, is_constant ? "%s%u" : "%su32(w[%u])", k ? ", " : "{",
                       is_constant ? sizes[k] : add_word(self, sizes[k]));
    mf_text_put(&self->text, "}");
}

/* The owners of an access's elements pass them on: to the other blocks, or back to memory. */
static void write_forwarding(writer *self, const mf_loop_access *access, bool back)
{
    const mf_stage *stage = self->loop->actions.items[access->action].stage;
    mf_text_format(&self->text, "all.forward<mf_work, %u, %s, %u, %d>(own, w[%u], ", stage->sharers,
                   type_of(self, access), access->word - stage->first_word, back, access->word);
    write_grid(self, &stage->group);
    mf_text_put(&self->text, ");\n");
}

static void write_sweep(writer *self, size_t index)
{
    const mf_loop_layout *loop = self->loop;
    const mf_action *action = &loop->actions.items[index];
    mf_text_format(&self->text, "folds = all.sweep<mf_work, mf_tail, %u, %d>(own, ",
                   action->stage->sharers, action->barrier_after);
    write_grid(self, &action->stage->group);
    mf_text_put(&self->text, ");\n");
    for (size_t i = 0; i < loop->accesses.count; i++) {
        const mf_loop_access *access = &loop->accesses.items[i];
        if (access->action == index && mf_spreads(loop, access))
            write_forwarding(self, access, false);
    }
}

static void write_action(writer *self, size_t index)
{
    const mf_action *action = &self->loop->actions.items[index];
    mf_text_put(&self->text, action->barrier_before ? "all.barrier();\n" : "");
    if (action->kind == MF_SWEEP) {
        write_sweep(self, index);
        return;
    }
    mf_text_format(&self->text, "if (%s) mf_work::finish<%uU>(own.w, folds, all.alone);\n",
                   action->by_all ? "true" : "all.leads()", 1U << action->piece);
    if (action->stage->group.pieces[action->piece].body->sets_condition && !action->by_all)
        mf_text_put(&self->text, "go = all.from_leader(go);\n");
}

/* A bracket follows the step that sets its condition, and a loop's body ends with another. A step
 * that reads more than its counter tests a condition. */
static void write_actions(writer *self)
{
    const mf_loop_layout *loop = self->loop;
    const mf_stage *stage = NULL;
    for (size_t i = 0; i < loop->actions.count; i++) {
        const mf_action *action = &loop->actions.items[i];
        const mf_body *last = stage ? stage->group.pieces[stage->group.count - 1].body : NULL;
        mf_text_put(&self->text, stage && stage != action->stage ? "}\n" : "");
        if (action->stage && stage != action->stage)
            open_stage(self, action->stage);
        stage = action->stage;
        if (stage)
            write_action(self, i);
        else if (action->kind != MF_CLOSE)
            mf_text_put(&self->text,
                        action->kind == MF_OPEN_LOOP ? "MF_ROLLED while (go) {\n" : "if (go) {\n");
        else if (last && last->sets_condition)
            mf_text_format(&self->text, "go = go && all.goes_on(%d);\n}\n", last->data_count > 1);
        else
            mf_text_put(&self->text, "}\n");
    }
}

/* ---- The whole ---- */

static void write_copy(writer *self, const mf_loop_access *cover, bool back)
{
    const mf_loop_datum *datum = &self->loop->data[cover->use->slot];
    if (datum->residence == MF_IN_REGISTERS) {
        mf_text_format(&self->text, "all.%s(s%u, w[%u]);\n", back ? "store" : "load", cover->word,
                       cover->word);
    } else if (back && datum->writer) {
        open_stage(self, self->loop->actions.items[datum->writer->action].stage);
        write_forwarding(self, datum->writer, true);
        mf_text_put(&self->text, "}\n");
    } else {
        mf_text_format(&self->text, "all.copy<%s, %d>(w + %u, w[%u]);\n", type_of(self, cover),
                       back, self->words[cover->use->slot], cover->word);
    }
}

/* A scalar's variable is named after the word of its cover. */
static void write_copies(writer *self, bool back)
{
    const mf_loop_layout *loop = self->loop;
    for (size_t i = 0; i < loop->accesses.count; i++) {
        const mf_loop_access *access = &loop->accesses.items[i];
        const mf_loop_datum *datum = &loop->data[access->use->slot];
        if (datum->cover != access || datum->residence == MF_IN_MEMORY)
            continue;
        if (!back && datum->residence == MF_IN_REGISTERS) {
            mf_text_format(&self->text, "%s s%u = {};\n", type_of(self, access), access->word);
        } else if (!back) {
            self->words[access->use->slot] = add_word(self, datum->offset);
            add_word(self, datum->count);
        }
        if (!datum->local && (!back || datum->written))
            write_copy(self, access, back);
    }
}

static void write_loop(writer *self)
{
    const mf_loop_layout *loop = self->loop;
    mf_text *out = &self->text;
    mf_write_prelude(loop->choice.mapping, true, out);
    for (size_t i = 0; i < loop->stages.count; i++) {
        mf_text_format(out, "namespace stage%zu {\n", i);
        mf_write_work(&loop->stages.items[i]->group.fusion, out);
        mf_text_put(out, "}\n");
    }
    mf_text_format(out,
                   "typedef mf_loop_threads<%d, %u, %u> mf_all;\n"
                   "MF_INLINE void mf_whole_loop(const u64 *w, mf_all &all) {\nu32 go = 0;\n",
                   (int)loop->choice.span, loop->choice.threads, loop->fold_words);
    write_copies(self, false);
    mf_text_put(out, "all.begin();\n");
    write_actions(self);
    mf_text_put(out, "all.end();\n");
    write_copies(self, true);
    mf_text_put(out, "}\n");
}

static mf_quota *find_quota(const mf_loop_layout *loop)
{
    for (size_t i = 0; i < loop->stages.count; i++) {
        const mf_group *group = &loop->stages.items[i]->group;
        for (size_t k = 0; k < group->count; k++)
            if (group->pieces[k].body->quota)
                return group->pieces[k].body->quota;
    }
    return NULL;
}

mf_status mf_generate_loop(const mf_loop_layout *loop, mf_plan *plan, mf_kernel **out)
{
    writer self = {.loop = loop, .plan = plan, .first_word = plan->words.count};
    MF_TRY(MF_NEW(self.words, loop->list->slots.count));
    write_loop(&self);
    size_t words = loop->word_count + plan->words.count - self.first_word;
    mf_text_format(&self.text, "MF_DEFINE_LOOP_KERNEL(mf_all, mf_whole_loop, %zu)\n", words);
    mf_status status = self.status == MF_OK ? mf_text_status(&self.text) : self.status;
    if (status == MF_OK)
        status =
            mf_kernel_generate(self.text.items, "loop", (uint32_t)(words * sizeof(uint64_t)), out);
    if (status == MF_OK)
        status = mf_count_compile(find_quota(loop), out);
    mf_text_free(&self.text);
    free(self.words);
    return status;
}
