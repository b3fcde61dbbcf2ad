#include "core/tasks/variants.h"

#include "core/compile/kernel.h"
#include "core/tasks/generate.h"
#include "core/tasks/registers.h"

enum {
    WORTH_SPECIALISING = 16 /* launches in a row on a stream */
};

/* Steady sizes that a variant has been launched with. There are few, and one thread at a time uses
 * them: see core/tasks/constants.h. */
typedef struct specialisation {
    struct specialisation *next; /* owned */
    mf_kernel *kernel;           /* retained; NULL until it is worth a compile */
    unsigned launches;
    uint64_t constants;                    /* as MF_WORD_CONSTANTS */
    uint64_t sizes[MF_MAX_CONSTANT_WORDS]; /* the words from MF_WORD_TOTAL on */
} specialisation;

typedef struct mf_variant {
    struct mf_variant *next;         /* owned */
    mf_kernel *kernel;               /* retained */
    specialisation *specialisations; /* owned */
    mf_mapping mapping;
    atomic_bool serves_distinct; /* it is the one for calls in which no datum comes twice */
    uint16_t registers[];        /* by parameter */
} mf_variant;

void mf_free_variants(mf_body *body)
{
    for (mf_variant *variant = body->variants, *next; variant; variant = next) {
        while (variant->specialisations) {
            specialisation *first = variant->specialisations;
            variant->specialisations = first->next;
            mf_release(first->kernel);
            free(first);
        }
        next = variant->next;
        mf_release(variant->kernel);
        free(variant);
    }
}

static mf_status generate(const mf_variant *variant, const mf_piece *piece, bool specialised,
                          mf_kernel **out)
{
    return mf_generate(&(mf_fusion){.pieces = piece,
                                    .count = 1,
                                    .tail = 1,
                                    .mapping = variant->mapping,
                                    .registers = variant->registers,
                                    .gathers = piece->body->reduction,
                                    .specialised = specialised},
                       out);
}

static mf_status find_or_add(mf_body *body, const mf_piece *piece, mf_mapping mapping,
                             mf_variant **out)
{
    uint16_t registers[MF_MAX_ARGUMENTS];
    size_t size = body->slot_count * sizeof *registers;
    mf_assign_registers(piece, 1, 0, registers);
    for (*out = body->variants; *out; *out = (*out)->next)
        if (memcmp(&(*out)->mapping, &mapping, sizeof mapping) == 0 &&
            memcmp((*out)->registers, registers, size) == 0)
            return MF_OK;
    mf_variant *variant = mf_allocate(1, sizeof *variant + size);
    if (!variant)
        return MF_OUT_OF_MEMORY;
    variant->mapping = mapping;
    memcpy(variant->registers, registers, size);
    mf_status status = generate(variant, piece, false, &variant->kernel);
    if (status != MF_OK) {
        free(variant);
        return status;
    }
    variant->next = body->variants;
    while (!atomic_compare_exchange_weak(&body->variants, &variant->next, variant))
        continue;
    *out = variant;
    return MF_OK;
}

static bool has_distinct_data(const mf_piece *piece)
{
    for (size_t i = 1; i < piece->body->data_count; i++)
        for (size_t k = 0; k < i; k++)
            if (piece->operands[i].datum == piece->operands[k].datum)
                return false;
    return true;
}

/* With distinct data, as most calls have, the registers follow from the body and the mapping. */
static mf_status find_plain(mf_body *body, const mf_piece *piece, mf_variant **out)
{
    mf_mapping mapping = mf_mapping_of(piece->words);
    mapping.blocks = mapping.blocks != 0; /* their number is the grid's affair */
    bool distinct = has_distinct_data(piece);
    for (*out = body->variants; distinct && *out; *out = (*out)->next)
        if ((*out)->serves_distinct && memcmp(&(*out)->mapping, &mapping, sizeof mapping) == 0)
            return MF_OK;
    MF_TRY(find_or_add(body, piece, mapping, out));
    if (distinct)
        (*out)->serves_distinct = true;
    return MF_OK;
}

static bool has_sizes(const specialisation *self, const uint64_t *words)
{
    bool same = self->constants == words[MF_WORD_CONSTANTS];
    for (uint64_t rest = self->constants; same && rest; rest &= rest - 1)
        same = self->sizes[__builtin_ctzll(rest)] == words[MF_WORD_TOTAL + __builtin_ctzll(rest)];
    return same;
}

static mf_status find_specialisation(mf_variant *variant, const mf_piece *piece,
                                     specialisation **out)
{
    for (*out = variant->specialisations; *out; *out = (*out)->next)
        if (has_sizes(*out, piece->words))
            return MF_OK;
    MF_TRY(MF_NEW(*out, 1));
    (*out)->constants = piece->words[MF_WORD_CONSTANTS];
    memcpy((*out)->sizes, piece->words + MF_WORD_TOTAL,
           mf_min(piece->body->word_count - MF_WORD_TOTAL, MF_MAX_CONSTANT_WORDS) *
               sizeof(uint64_t));
    (*out)->next = variant->specialisations;
    variant->specialisations = *out;
    return MF_OK;
}

/* Replaces *kernel if the call's sizes have a kernel of their own that is compiled. */
static mf_status specialise(mf_variant *variant, const mf_piece *piece, mf_device *device,
                            mf_kernel **kernel)
{
    specialisation *self;
    MF_TRY(find_specialisation(variant, piece, &self));
    if (self->launches < WORTH_SPECIALISING) {
        self->launches++;
        return MF_OK;
    }
    if (!self->kernel)
        MF_TRY(generate(variant, piece, true, &self->kernel));
    MF_TRY(mf_kernel_request(self->kernel, device, false));
    if (!mf_kernel_is_compiling(self->kernel, device) &&
        !mf_kernel_has_failed(self->kernel, device))
        *kernel = self->kernel;
    return MF_OK;
}

mf_status mf_find_variant(mf_body *body, const mf_piece *piece, mf_device *device,
                          mf_launch_way way, mf_kernel **out)
{
    mf_variant *variant;
    MF_TRY(find_plain(body, piece, &variant));
    *out = variant->kernel;
    if (!piece->words[MF_WORD_CONSTANTS])
        return MF_OK;
    if (way == MF_ON_STREAM) {
        (void)specialise(variant, piece, device, out); /* else the plain kernel will do */
        return MF_OK;
    }
    /* A batch is known by its kernels, so they must not keep changing. */
    for (specialisation *each = variant->specialisations; each; each = each->next)
        each->launches = 0;
    return MF_OK;
}
