#include "core/state/warning.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/hash.h"
#include "core/state/context.h"

enum {
    MOST_HELD = 16
};

atomic_size_t mf_held_warnings;

static mf_warning_log *log_of(mf_context *context)
{
    static mf_warning_log of_process = {.lock = PTHREAD_MUTEX_INITIALIZER};
    return context ? &context->warnings : &of_process;
}

mf_status mf_warning_log_open(mf_warning_log *log, const mf_context_options *options)
{
    pthread_mutex_init(&log->lock, NULL);
    log->mode = options->warnings;
    log->handler = options->on_warning;
    log->payload = options->warning_payload;
    if ((unsigned)log->mode > MF_WARNINGS_ERROR)
        return mf_fail(MF_INVALID_VALUE, "%d is not a value of mf_warnings", (int)log->mode);
    return MF_OK;
}

void mf_warning_log_close(mf_warning_log *log)
{
    free(log->held.items);
    free(log->given.items);
    pthread_mutex_destroy(&log->lock);
}

mf_status mf_warning_check(mf_context *context, const mf_warning *warning, bool *wanted)
{
    mf_warnings mode = log_of(context)->mode;
    *wanted = mode == MF_WARNINGS_ON;
    if (mode != MF_WARNINGS_ERROR)
        return MF_OK;
    return mf_fail(MF_INVALID_VALUE, "%s%s%s (warnings are errors in this context)", warning->where,
                   warning->where[0] ? ": " : "", warning->text);
}

/* Adds the hash to the sorted list, and tells whether it was missing. */
static bool add_given(mf_warning_log *log, uint64_t hash)
{
    size_t low = 0;
    for (size_t high = log->given.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (log->given.items[middle] == hash)
            return false;
        if (log->given.items[middle] < hash)
            low = middle + 1;
        else
            high = middle;
    }
    if (MF_RESERVE(log->given, 1) == MF_OK) {
        uint64_t *at = log->given.items + low;
        memmove(at + 1, at, (log->given.count++ - low) * sizeof *at);
        *at = hash;
    }
    return true;
}

bool mf_warning_is_new(mf_context *context, const mf_warning *warning)
{
    mf_warning_log *log = log_of(context);
    const char *key = warning->where[0] ? warning->where : warning->text;
    pthread_mutex_lock(&log->lock);
    bool is_new = add_given(log, mf_hash_bytes(0, key, strlen(key)));
    pthread_mutex_unlock(&log->lock);
    return is_new;
}

void mf_warning_format(const mf_warning *warning, char message[MF_WARNING_MESSAGE_SIZE])
{
    snprintf(message, MF_WARNING_MESSAGE_SIZE, "%s%smoonflow: warning: %s", warning->where,
             warning->where[0] ? ": " : "", warning->text);
}

void mf_warning_print(mf_context *context, const char *message)
{
    const mf_warning_log *log = log_of(context);
    if (log->handler)
        log->handler(log->payload, message);
    else
        fprintf(stderr, "%s\n", message);
}

static void give(mf_context *context, const mf_warning *warning)
{
    char message[MF_WARNING_MESSAGE_SIZE];
    if (!mf_warning_is_new(context, warning))
        return;
    mf_warning_format(warning, message);
    mf_warning_print(context, message);
}

static bool is_held(const mf_warning_log *log, const mf_warning *warning)
{
    for (size_t i = 0; i < log->held.count; i++) {
        const mf_warning *held = &log->held.items[i];
        if (strcmp(held->where, warning->where) == 0 && strcmp(held->text, warning->text) == 0)
            return true;
    }
    return false;
}

/* False if no script will take the warning. */
static bool hold(mf_warning_log *log, const mf_warning *warning)
{
    pthread_mutex_lock(&log->lock);
    bool held = is_held(log, warning);
    if (!held && log->scripts && log->held.count < MOST_HELD) {
        held = MF_PUSH(log->held, *warning) == MF_OK;
        mf_held_warnings += held;
    }
    pthread_mutex_unlock(&log->lock);
    return held;
}

mf_status mf_warn(mf_context *context, const char *where, const char *format, ...)
{
    mf_warning warning;
    snprintf(warning.where, sizeof warning.where, "%s", where ? where : "");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(warning.text, sizeof warning.text, format, arguments);
    va_end(arguments);
    bool wanted;
    MF_TRY(mf_warning_check(context, &warning, &wanted));
    if (wanted && !hold(log_of(context), &warning))
        give(context, &warning);
    return MF_OK;
}

bool mf_warning_take(mf_context *context, mf_warning *out)
{
    mf_warning_log *log = log_of(context);
    pthread_mutex_lock(&log->lock);
    bool found = log->held.count > 0;
    if (found) {
        *out = log->held.items[0];
        memmove(log->held.items, log->held.items + 1, --log->held.count * sizeof *out);
        mf_held_warnings--;
    }
    pthread_mutex_unlock(&log->lock);
    return found;
}

void mf_warnings_hold(mf_context *context, bool held)
{
    mf_warning_log *log = log_of(context);
    pthread_mutex_lock(&log->lock);
    log->scripts += held ? 1 : (size_t)-1;
    bool abandoned = log->scripts == 0;
    pthread_mutex_unlock(&log->lock);
    for (mf_warning warning; abandoned && mf_warning_take(context, &warning);)
        give(context, &warning);
}
