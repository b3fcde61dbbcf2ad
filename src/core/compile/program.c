/* Programs, and the checks of compile options. */
#include "core/compile/program.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "core/compile/tokens.h"

mf_status mf_strings_add(mf_strings *strings, const char *text)
{
    MF_TRY(MF_RESERVE(*strings, 2));
    strings->items[strings->count] = mf_duplicate(text);
    if (!strings->items[strings->count])
        return MF_OUT_OF_MEMORY;
    strings->items[++strings->count] = NULL;
    return MF_OK;
}

void mf_strings_free(mf_strings *strings)
{
    for (size_t i = 0; i < strings->count; i++)
        free(strings->items[i]);
    free((void *)strings->items);
    *strings = (mf_strings){0};
}

const char *const *mf_strings_list(const mf_strings *strings)
{
    static const char *const none[] = {NULL};
    return strings->count ? (const char *const *)strings->items : none;
}

mf_status mf_codes_add(mf_codes *codes, mf_code **out)
{
    MF_TRY(MF_PUSH(*codes, (mf_code){0}));
    *out = &codes->items[codes->count - 1];
    return MF_OK;
}

void mf_codes_free(mf_codes *codes)
{
    for (size_t i = 0; i < codes->count; i++) {
        mf_text_free(&codes->items[i].target);
        mf_text_free(&codes->items[i].bytes);
    }
    free(codes->items);
    *codes = (mf_codes){0};
}

static mf_status make_absolute(const char *path, mf_text *out)
{
    char folder[PATH_MAX];
    if (path[0] != '/') {
        if (!getcwd(folder, sizeof folder))
            return mf_fail(MF_IO_ERROR, "cannot locate %s: %s", path, strerror(errno));
        mf_text_format(out, "%s/", folder);
    }
    mf_text_put(out, path);
    return mf_text_status(out);
}

static mf_status add_include_dir(mf_program *program, const char *folder)
{
    mf_text path = {0};
    mf_status status = make_absolute(folder, &path);
    if (status == MF_OK)
        status = mf_strings_add(&program->include_dirs, path.items);
    mf_text_free(&path);
    return status;
}

static mf_status add_define(mf_program *program, const char *define)
{
    const char *end = define;
    while (mf_is_word_character(*end))
        end++;
    if (end == define || !strchr("=(", *end) || strpbrk(define, "\r\n") ||
        define[strlen(define) - 1] == '\\')
        return mf_fail(MF_INVALID_VALUE, "a define is NAME or NAME=value, on one line, not \"%s\"",
                       define);
    return mf_strings_add(&program->defines, define);
}

/* The value of the flag at `*flag` if it has one of these names. It may be the next entry. */
static const char *take_value(const char *const **flag, const char *short_name,
                              const char *long_name)
{
    const char *name = (**flag)[1] == '-' ? long_name : short_name;
    if (strncmp(**flag, name, strlen(name)) != 0)
        return NULL;
    const char *value = **flag + strlen(name);
    value += strspn(value, "= ");
    return *value || !(*flag)[1] ? value : *++*flag;
}

static mf_status add_flags(mf_program *program, const char *const *flag)
{
    for (; flag && *flag; flag++) {
        if ((*flag)[0] != '-')
            return mf_fail(MF_INVALID_VALUE, "a flag starts with '-', unlike \"%s\"", *flag);
        const char *define = take_value(&flag, "-D", "--define-macro");
        const char *folder = define ? NULL : take_value(&flag, "-I", "--include-path");
        if (define)
            MF_TRY(add_define(program, define));
        else if (folder)
            MF_TRY(add_include_dir(program, folder));
        else
            MF_TRY(mf_strings_add(&program->flags, *flag));
    }
    return MF_OK;
}

static mf_status add_options(mf_program *program, const mf_compile_options *options)
{
    MF_TRY(MF_CHECK_RESERVED(options));
    for (const char *const *define = options->defines; define && *define; define++)
        MF_TRY(add_define(program, *define));
    for (const char *const *folder = options->include_dirs; folder && *folder; folder++)
        MF_TRY(add_include_dir(program, *folder));
    return add_flags(program, options->flags);
}

static void destroy(void *self)
{
    mf_program *program = self;
    mf_text_free(&program->text);
    mf_text_free(&program->path);
    mf_strings_free(&program->defines);
    mf_strings_free(&program->include_dirs);
    mf_strings_free(&program->flags);
    mf_codes_free(&program->saved);
    free(program);
}

mf_status mf_program_create(const char *text, size_t size, const char *path,
                            const mf_compile_options *options, mf_program **out)
{
    mf_program *program;
    MF_TRY(MF_NEW(program, 1));
    mf_object_init(&program->object, destroy);
    mf_text_append(&program->text, text, size);
    mf_status status = mf_text_status(&program->text);
    if (status == MF_OK && path)
        status = make_absolute(path, &program->path);
    if (status == MF_OK && options)
        status = add_options(program, options);
    if (status == MF_OK)
        *out = program;
    else
        destroy(program);
    return status;
}

mf_source mf_program_source(const mf_program *program, const mf_strings *kernels)
{
    return (mf_source){.text = program->text.items,
                       .path = program->path.items,
                       .defines = mf_strings_list(&program->defines),
                       .include_dirs = mf_strings_list(&program->include_dirs),
                       .flags = mf_strings_list(&program->flags),
                       .kernels = mf_strings_list(kernels),
                       .generated = program->generated};
}

static void put_entry(mf_text *key, const char *tag, const char *text)
{
    mf_text_put(key, tag);
    mf_text_append(key, text, strlen(text) + 1);
}

static void put_list(mf_text *key, const char *tag, const char *const *list)
{
    for (; *list; list++)
        put_entry(key, tag, *list);
}

void mf_source_key(const mf_source *source, mf_text *key)
{
    put_entry(key, source->generated ? "generated " : "source ", source->text);
    put_entry(key, "path ", source->path ? source->path : "");
    put_list(key, "define ", source->defines);
    put_list(key, "folder ", source->include_dirs);
    put_list(key, "flag ", source->flags);
    put_list(key, "kernel ", source->kernels);
    if (source->form)
        mf_text_format(key, "form %u", source->form);
}
