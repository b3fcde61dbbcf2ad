/* Failures. A status travels up by return value; its message stays with the thread. */
#ifndef MF_BASE_ERROR_H
#define MF_BASE_ERROR_H

#include <string.h>

#include "moonflow.h"

#define MF_TRY(call)                                                                               \
    do {                                                                                           \
        mf_status tried_ = (call);                                                                 \
        if (tried_ != MF_OK)                                                                       \
            return tried_;                                                                         \
    } while (0)

/* Sets the thread's message and gives `status`. The arguments may include mf_last_error(). */
#define mf_fail(status, ...) (mf_set_error(__VA_ARGS__), (status))

__attribute__((cold, format(printf, 1, 2))) void mf_set_error(const char *format, ...);

/* Runs a caller's code, whose own failures must not replace the thread's message. */
void mf_call_keeping_error(void (*function)(void *), void *argument);

/* Refuses a struct whose `reserved` array is not zero, so that a later version can give it a
 * meaning. */
#define MF_CHECK_RESERVED(options) mf_check_zero((options)->reserved, sizeof(options)->reserved)

static inline mf_status mf_check_zero(const void *bytes, size_t size)
{
    static const uint64_t zeros[8];
    if (memcmp(bytes, zeros, size) != 0)
        return mf_fail(MF_INVALID_VALUE,
                       "a reserved field is not zero; zero-initialise the struct");
    return MF_OK;
}

#endif
