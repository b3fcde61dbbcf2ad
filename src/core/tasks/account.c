#include "core/tasks/account.h"

#include <stdio.h>

#include "base/hash.h"
#include "core/state/thread.h"
#include "core/streams/fault.h"
#include "core/tasks/body.h"

/* ---- Accounts ---- */

/* Even, so that it is no scope's hash. */
#define LOOPS_THAT_CANNOT_FAIL 2

/* Odd for a thread, so that it is no coroutine's address. */
static uint64_t current_submitter(void)
{
    mf_thread_activity *thread = &mf_this_thread;
    if (thread->coroutine)
        return (uintptr_t)thread->coroutine;
    return 2 * (thread->number ? thread->number : mf_thread_number()) + 1;
}

bool mf_account_failed(mf_context *context, const mf_account *account)
{
    return account && (account->failure.status != MF_OK ||
                       mf_find_fault(context, account->record, UINT64_MAX));
}

static bool is_cancelled(const mf_context *context, const mf_account *account)
{
    return account->submitter && account->cancels != context->cancels;
}

static void close_if_settled(mf_context *context, mf_account *account)
{
    if (!account->submitter || account->object.references > 1)
        return;
    if (is_cancelled(context, account)) {
        if (!account->reported)
            return;
        account->failure = (mf_failure){0};
    }
    for (volatile mf_fault *fault;
         account->reported && (fault = mf_find_fault(context, account->record, UINT64_MAX));)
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
    size_t record = MF_FIRST_ACCOUNT_RECORD + context->accounts.count;
    if (record == MF_RECORD_COUNT || MF_RESERVE(context->accounts, 1) != MF_OK ||
        MF_NEW(account, 1) != MF_OK)
        return NULL;
    mf_object_init(&account->object, free);
    account->record = record;
    context->accounts.items[context->accounts.count++] = account;
    return account;
}

/* Reuses the first closed account, so that a cached graph usually keeps its fault record and needs
 * no patch. */
mf_account *mf_account_open(mf_context *context, uint64_t loops)
{
    uint64_t submitter = current_submitter();
    mf_account *closed = NULL;
    for (size_t i = 0; i < context->accounts.count; i++) {
        mf_account *account = context->accounts.items[i];
        if (account->submitter == submitter && account->loops == loops && !account->reported &&
            !is_cancelled(context, account))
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
        closed->cancels = context->cancels;
        context->open_accounts++;
    }
    return closed;
}

/* A failure ends the loops of its account, so a scope with loops shares none with other work. The
 * data that it writes tells it from other scopes, and is the same at each launch of a graph. Loops
 * that cannot fail need an account only to be cancelled, and all share one. */
mf_account *mf_account_for_list(mf_context *context, const mf_list *list)
{
    if (!list->causes && !list->needs_cut && !list->parts.count && !context->backlog.count)
        return list->has_loop ? mf_account_open(context, LOOPS_THAT_CANNOT_FAIL) : NULL;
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

void mf_pass_on_suspects(const mf_task_request *request, mf_account *account)
{
    mf_account *gathered = NULL;
    gather(&gathered, account, account ? mf_kernel_cause(request->task.body->sites) : 0);
    for (size_t i = 0; i < request->task.use_count; i++)
        gather_input(&gathered, &request->operands[i]);
    for (size_t i = 0; i < request->task.use_count; i++)
        if (request->operands[i].mode & MF_WRITE && !is_marked(gathered, &request->operands[i]))
            mark_output(gathered, &request->operands[i], replaces_values(&request->operands[i]));
    forget_gathered(gathered);
}

/* A list counts as one task. In a longer one, a write may lie in a branch that is not taken. */
void mf_list_pass_on_suspects(mf_context *context, const mf_list *list, mf_account *account,
                              uint64_t causes)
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

/* Whether the account's cancel was yet to be reported. */
static bool report_cancel(const mf_context *context, mf_account *account)
{
    bool news = is_cancelled(context, account) && !account->reported;
    account->reported |= news;
    return news;
}

/* One wait reports a cancel for all the accounts that concern it; with `everyones`, for all. */
static mf_status take_cancel(mf_context *context, const mf_operand *operand, bool everyones)
{
    uint64_t cancels = context->cancels;
    if (!cancels)
        return MF_OK;
    bool news = context->cancels_raised != cancels;
    context->cancels_raised = cancels;
    if (news)
        mf_restart_common_record(context);
    for (size_t i = 0; operand && i < operand->datum->suspects.count; i++)
        if (bears_on(&operand->datum->suspects.items[i], operand))
            news |= report_cancel(context, operand->datum->suspects.items[i].account);
    uint64_t submitter = current_submitter();
    for (size_t i = 0; context->open_accounts && i < context->accounts.count; i++) {
        mf_account *account = context->accounts.items[i];
        if (everyones || account->submitter == submitter || account->untracked)
            news |= report_cancel(context, account);
    }
    if (news)
        mf_flush_outputs(context);
    return news ? mf_fail_cancelled() : MF_OK;
}

/* Cancelled work reads unspecified values, so its failures mean nothing. */
static mf_status take_from(mf_context *context, mf_account *account, uint64_t causes)
{
    mf_flush_outputs(context);
    if (account && is_cancelled(context, account))
        return MF_OK;
    MF_TRY(mf_take_kept_failure(context, account ? &account->failure : &context->failure, causes));
    volatile mf_fault *fault =
        mf_find_fault(context, account ? account->record : MF_COMMON_RECORD, causes);
    if (!fault || (account && account->reported))
        return MF_OK;
    mf_status status = mf_describe_fault(fault);
    if (account && account->loops)
        account->reported = true;
    else
        fault->site = 0;
    return status;
}

mf_status mf_take_failure_of(mf_context *context, const mf_operand *operand)
{
    MF_TRY(take_cancel(context, operand, false));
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
    MF_TRY(take_cancel(context, NULL, true));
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
