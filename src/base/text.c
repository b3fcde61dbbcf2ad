/* Growable text. */
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static bool make_room(mf_text *text, size_t size)
{
    text->failed = text->failed || MF_RESERVE(*text, size + 1) != MF_OK;
    return !text->failed;
}

void mf_text_append(mf_text *text, const void *bytes, size_t size)
{
    if (!make_room(text, size))
        return;
    if (size)
        memcpy(text->items + text->count, bytes, size);
    text->count += size;
    text->items[text->count] = '\0';
}

void mf_text_put(mf_text *text, const char *string)
{
    mf_text_append(text, string, strlen(string));
}

void mf_text_format(mf_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (!make_room(text, size))
        return;
    va_start(arguments, format);
    vsnprintf(text->items + text->count, size + 1, format, arguments);
    va_end(arguments);
    text->count += size;
}

mf_status mf_text_status(const mf_text *text)
{
    return text->failed ? mf_fail(MF_OUT_OF_MEMORY, "the host cannot allocate a text") : MF_OK;
}

void mf_text_free(mf_text *text)
{
    free(text->items);
    *text = (mf_text){0};
}

static mf_status read_all(mf_text *text, int file, const char *path)
{
    struct stat facts;
    if (fstat(file, &facts) != 0 || !S_ISREG(facts.st_mode))
        return mf_fail(MF_IO_ERROR, "cannot read %s: not a regular file", path);
    char chunk[16384];
    for (;;) {
        ssize_t size = read(file, chunk, sizeof chunk);
        if (size < 0 && errno == EINTR)
            continue;
        if (size < 0)
            return mf_fail(MF_IO_ERROR, "cannot read %s: %s", path, strerror(errno));
        mf_text_append(text, chunk, (size_t)size);
        if (size == 0 || text->failed)
            return mf_text_status(text);
    }
}

mf_status mf_text_read_file(mf_text *text, const char *path)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return mf_fail(MF_IO_ERROR, "cannot open %s: %s", path, strerror(errno));
    mf_status status = read_all(text, file, path);
    close(file);
    return status;
}
