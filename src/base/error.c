/* The thread's latest message. It has a fixed size, so that reporting a failure cannot fail. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    MESSAGE_BYTES = 8192
};

static _Thread_local char message[MESSAGE_BYTES];

void mf_set_error(const char *format, ...)
{
    char text[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(message, text, strlen(text) + 1);
}

void mf_call_keeping_error(void (*function)(void *), void *argument)
{
    char saved[MESSAGE_BYTES];
    size_t size = strlen(message) + 1;
    memcpy(saved, message, size);
    function(argument);
    memcpy(message, saved, size);
}

const char *mf_last_error(void)
{
    return message;
}

const char *mf_version(void)
{
    return MF_VERSION;
}

const char *mf_status_name(mf_status status)
{
    static const char *const names[] = {"ok",
                                        "invalid_value",
                                        "invalid_state",
                                        "out_of_memory",
                                        "out_of_bounds",
                                        "compile_error",
                                        "unsupported",
                                        "no_device",
                                        "device_error",
                                        "device_lost",
                                        "io_error",
                                        "task_failed",
                                        "forbidden",
                                        "cancelled",
                                        "timeout"};
    return (size_t)status < sizeof names / sizeof *names ? names[status] : "unknown";
}
