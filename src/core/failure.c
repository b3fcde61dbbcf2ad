#include "core/failure.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "core/body.h"

/* A station's fault records. Work that finds no account free reports in the common one. */
enum {
    COMMON_RECORD,
    QUIET_RECORD,
    FIRST_ACCOUNT_RECORD,
    RECORD_COUNT = 1024
};

/* ---- Failures that the host has seen ---- */

void mf_charge_failure(mf_context *context, mf_account *account, uint64_t causes, mf_status status)
{
    /* A device reports its errors to whichever call comes next. */
    bool anyones = !account || status == MF_DEVICE_ERROR || status == MF_DEVICE_LOST;
    mf_failure *failure = anyones ? &context->failure : &account->failure;
    pthread_mutex_lock(&context->small_lock);
    if (failure->status == MF_OK) {
        failure->status = status;
        snprintf(failure->message, sizeof failure->message, "%s", mf_last_error());
    } else {
        failure->further++;
    }
    failure->causes |= causes;
    pthread_mutex_unlock(&context->small_lock);
}

void mf_defer_failure(mf_context *context, mf_status status)
{
    mf_charge_failure(context, NULL, UINT64_MAX, status);
}

static mf_status take_seen(mf_context *context, mf_failure *failure, uint64_t causes)
{
    if (failure->status == MF_OK)
        return MF_OK;
    pthread_mutex_lock(&context->small_lock);
    mf_status status = failure->causes & causes ? failure->status : MF_OK;
    if (status != MF_OK) {
        if (failure->further)
            mf_set_error("%s (%zu more failed after it)", failure->message, failure->further);
        else
            mf_set_error("%s", failure->message);
        failure->status = MF_OK;
        failure->further = failure->causes = 0;
    }
    pthread_mutex_unlock(&context->small_lock);
    return status;
}

/* ---- Fault records ---- */

mf_status mf_select_fault(mf_context *context, mf_station *station, bool reports)
{
    if (!station->faults) {
        mf_block *block;
        MF_TRY(
            mf_heap_take_idle(context, &station->staging, RECORD_COUNT * sizeof(mf_fault), &block));
        station->faults = memset(block->memory, 0, RECORD_COUNT * sizeof(mf_fault));
        context->faulting_devices |= (uint64_t)1 << station->device->index;
    }
    const mf_account *account = mf_this_thread.account;
    station->fault = station->faults + (!reports  ? QUIET_RECORD
                                        : account ? account->record
                                                  : COMMON_RECORD);
    return MF_OK;
}

/* The record, on whichever device, that holds a fault of one of those causes; or NULL. */
static volatile mf_fault *find_fault(const mf_context *context, size_t record, uint64_t causes)
{
    for (uint64_t devices = context->faulting_devices; devices; devices &= devices - 1) {
        volatile mf_fault *fault = &context->stations[__builtin_ctzll(devices)]->faults[record];
        uint64_t site = __atomic_load_n(&fault->site, __ATOMIC_ACQUIRE);
        if (site && site != MF_SITE_STOP && mf_kernel_cause(site >> 32) & causes)
            return fault;
    }
    return NULL;
}

static mf_status describe_fault(const volatile mf_fault *fault)
{
    int length;
    const char *site = mf_site_text(fault->site, &length);
    double index = fault->index;
    int64_t extent = fault->extent;
    if (extent < 0)
        return mf_fail(MF_FORBIDDEN, "%.*s: a loop passed the host's limit of %.0f passes", length,
                       site, index);
    return mf_fail(MF_OUT_OF_BOUNDS, "%.*s: index %.17g is outside [0, %" PRId64 ")", length, site,
                   index, extent);
}

void mf_stop_loops(mf_context *context)
{
    for (uint64_t devices = context->faulting_devices; devices; devices &= devices - 1)
        for (size_t record = 0; record < RECORD_COUNT; record++)
            context->stations[__builtin_ctzll(devices)]->faults[record].site = MF_SITE_STOP;
}

/* ---- Accounts ---- */

void mf_set_submitter(const void *coroutine)
{
    mf_this_thread.coroutine = coroutine;
}

/* Odd for a thread, so that it is no coroutine's address. */
static uint64_t current_submitter(void)
{
    mf_thread_state *thread = &mf_this_thread;
    if (thread->coroutine)
        return (uintptr_t)thread->coroutine;
    return 2 * (thread->number ? thread->number : mf_thread_number()) + 1;
}

bool mf_account_failed(mf_context *context, const mf_account *account)
{
    return account &&
           (account->failure.status != MF_OK || find_fault(context, account->record, UINT64_MAX));
}

static void close_if_settled(mf_context *context, mf_account *account)
{
    if (!account->submitter || account->object.references > 1)
        return;
    for (volatile mf_fault *fault;
         account->reported && (fault = find_fault(context, account->record, UINT64_MAX));)
        fault->site = 0;
    account->reported = false;
    if (mf_account_failed(context, account))
        return;
    account->submitter = 0;
    account->untracked = false;
    account->closings++;
    context->open_accounts--;
}

static mf_account *add_account(mf_context *context)
{
    mf_account *account;
    size_t record = FIRST_ACCOUNT_RECORD + context->accounts.count;
    if (record == RECORD_COUNT || MF_RESERVE(context->accounts, 1) != MF_OK ||
        MF_NEW(account, 1) != MF_OK)
        return NULL;
    mf_object_init(&account->object, free);
    account->record = record;
    context->accounts.items[context->accounts.count++] = account;
    return account;
}

/* It takes the first that is closed, so that a graph mostly finds its record where it was. */
mf_account *mf_account_open(mf_context *context, uint64_t loops)
{
    uint64_t submitter = current_submitter();
    mf_account *closed = NULL;
    for (size_t i = 0; i < context->accounts.count; i++) {
        mf_account *account = context->accounts.items[i];
        if (account->submitter == submitter && account->loops == loops && !account->reported)
            return account;
        if (closed)
            continue;
        close_if_settled(context, account);
        closed = account->submitter ? NULL : account;
    }
    closed = closed ? closed : add_account(context);
    if (closed) {
        closed->submitter = submitter;
        closed->loops = loops;
        context->open_accounts++;
    }
    return closed;
}

/* A failure ends the loops of its account, so a scope with loops shares none with other work. The
 * data that it writes tells it from other scopes, and is the same at each launch of a graph. */
mf_account *mf_account_for_list(mf_context *context, const mf_list *list)
{
    if (!list->causes && !list->needs_cut && !list->parts.count && !context->backlog.count)
        return NULL;
    uint64_t loops = 0;
    for (size_t i = 0; list->has_loop && i < list->slots.count; i++)
        if (list->slots.items[i].writes)
            loops = mf_hash_word(loops, list->slots.items[i].datum->number) | 1;
    return mf_account_open(context, loops);
}

/* ---- Suspects ---- */

static bool is_current(const mf_suspect *suspect)
{
    return suspect->closings == suspect->account->closings;
}

static bool bears_on(const mf_suspect *suspect, const mf_operand *operand)
{
    mf_span span = mf_span_of(operand->datum, operand->region);
    return is_current(suspect) &&
           (!operand->region || (suspect->span.first < span.end && span.first < suspect->span.end));
}

/* `gathered` is a list through the accounts. */
static void gather(mf_account **gathered, mf_account *account, uint64_t causes)
{
    if (!account || !causes)
        return;
    if (!account->gathered) {
        account->next_gathered = *gathered;
        *gathered = account;
    }
    account->gathered |= causes;
}

static inline void gather_input(mf_account **gathered, const mf_operand *operand)
{
    for (size_t i = 0; operand->mode & MF_READ && i < operand->datum->suspects.count; i++) {
        const mf_suspect *suspect = &operand->datum->suspects.items[i];
        if (bears_on(suspect, operand))
            gather(gathered, suspect->account, suspect->causes);
    }
}

/* With `replaces`, the elements' earlier values are gone, and their suspects with them. */
static void mark_output(mf_account *gathered, const mf_operand *operand, bool replaces)
{
    mf_datum *datum = operand->datum;
    mf_span span = mf_span_of(datum, operand->region);
    size_t kept = 0;
    for (size_t i = 0; i < datum->suspects.count; i++) {
        mf_suspect *suspect = &datum->suspects.items[i];
        if (!is_current(suspect) ||
            (replaces && span.first <= suspect->span.first && suspect->span.end <= span.end))
            continue;
        suspect->account->position = kept;
        datum->suspects.items[kept++] = *suspect;
    }
    datum->suspects.count = kept;
    for (mf_account *account = gathered; account; account = account->next_gathered) {
        mf_suspect *suspect =
            account->position < kept ? &datum->suspects.items[account->position] : NULL;
        if (suspect && suspect->account == account) {
            suspect->causes |= account->gathered;
            suspect->span.first = mf_min(suspect->span.first, span.first);
            suspect->span.end = mf_max(suspect->span.end, span.end);
        } else if (MF_PUSH(datum->suspects, (mf_suspect){account, account->closings,
                                                         account->gathered, span}) != MF_OK) {
            account->untracked = true;
        }
    }
}

static void forget_gathered(mf_account *gathered)
{
    for (; gathered; gathered = gathered->next_gathered)
        gathered->gathered = 0;
}

static bool replaces_values(const mf_operand *operand)
{
    return operand->mode == MF_WRITE && mf_is_contiguous(operand->region);
}

/* Whether the datum's one suspect is just what marking all of it would leave. So it mostly is, when
 * a script repeats its tasks. */
static inline bool is_marked(const mf_account *gathered, const mf_operand *operand)
{
    const mf_datum *datum = operand->datum;
    const mf_suspect *only = datum->suspects.items;
    if (!gathered || datum->suspects.count != 1)
        return !gathered && datum->suspects.count == 0;
    return only->account == gathered && !gathered->next_gathered && is_current(only) &&
           only->causes == gathered->gathered && only->span.end - only->span.first == datum->count;
}

void mf_track_draft(const mf_draft *draft, mf_account *account)
{
    mf_account *gathered = NULL;
    gather(&gathered, account, account ? mf_kernel_cause(draft->task.body->sites) : 0);
    for (size_t i = 0; i < draft->task.use_count; i++)
        gather_input(&gathered, &draft->operands[i]);
    for (size_t i = 0; i < draft->task.use_count; i++)
        if (draft->operands[i].mode & MF_WRITE && !is_marked(gathered, &draft->operands[i]))
            mark_output(gathered, &draft->operands[i], replaces_values(&draft->operands[i]));
    forget_gathered(gathered);
}

/* A list counts as one task. In a longer one, a write may lie in a branch that is not taken. */
void mf_track_list(mf_context *context, const mf_list *list, mf_account *account, uint64_t causes)
{
    if (!context->open_accounts)
        return;
    mf_account *gathered = NULL;
    gather(&gathered, account, list->causes | causes);
    for (size_t i = 0; i < list->uses.count; i++) {
        mf_operand operand = mf_use_operand(list, &list->uses.items[i]);
        gather_input(&gathered, &operand);
    }
    bool surely_runs = list->tasks.count == 1 && list->tasks.items->kind != MF_TASK_CONTROL;
    for (size_t i = 0; i < list->uses.count; i++) {
        mf_operand operand = mf_use_operand(list, &list->uses.items[i]);
        if (operand.mode & MF_WRITE && !list->slots.items[list->uses.items[i].slot].in_arena)
            mark_output(gathered, &operand, surely_runs && replaces_values(&operand));
    }
    forget_gathered(gathered);
}

/* ---- Taking a failure ---- */

static mf_status take_from(mf_context *context, mf_account *account, uint64_t causes)
{
    MF_TRY(take_seen(context, account ? &account->failure : &context->failure, causes));
    volatile mf_fault *fault =
        find_fault(context, account ? account->record : COMMON_RECORD, causes);
    if (!fault || (account && account->reported))
        return MF_OK;
    mf_status status = describe_fault(fault);
    if (account && account->loops)
        account->reported = true;
    else
        fault->site = 0;
    return status;
}

mf_status mf_take_failure_of(mf_context *context, const mf_operand *operand)
{
    MF_TRY(take_from(context, NULL, UINT64_MAX));
    if (!context->open_accounts)
        return MF_OK;
    for (size_t i = 0; operand && i < operand->datum->suspects.count; i++) {
        const mf_suspect *suspect = &operand->datum->suspects.items[i];
        if (bears_on(suspect, operand))
            MF_TRY(take_from(context, suspect->account, suspect->causes));
    }
    uint64_t submitter = current_submitter();
    for (size_t i = 0; i < context->accounts.count; i++) {
        mf_account *account = context->accounts.items[i];
        if (account->submitter == submitter || account->untracked)
            MF_TRY(take_from(context, account, UINT64_MAX));
        close_if_settled(context, account);
    }
    return MF_OK;
}

mf_status mf_take_failure(mf_context *context)
{
    MF_TRY(mf_take_failure_of(context, NULL));
    for (size_t i = 0; context->open_accounts && i < context->accounts.count; i++)
        MF_TRY(take_from(context, context->accounts.items[i], UINT64_MAX));
    return MF_OK;
}

mf_status mf_take_all_failures(mf_context *context)
{
    mf_failure first = {.status = mf_take_failure(context)};
    if (first.status == MF_OK)
        return MF_OK;
    snprintf(first.message, sizeof first.message, "%s", mf_last_error());
    while (mf_take_failure(context) != MF_OK)
        first.further++;
    return first.further
               ? mf_fail(first.status, "%s (%zu more failed)", first.message, first.further)
               : mf_fail(first.status, "%s", first.message);
}
