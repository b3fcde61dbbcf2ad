/* Flags that change what the source means are translated. Those that only tune a GPU's code are
 * dropped, so that one script serves both back ends. No flag reaches the compiler as it is. */
#include "cpu/options.h"

#include "cpu/build_directory.h"

#ifndef MF_CUDA_HOME
#define MF_CUDA_HOME "/usr/local/cuda"
#endif

static const char dropped[] =
    " arch gpu-architecture dc device-c dw device-w rdc relocatable-device-code ewp"
    " extensible-whole-program G device-debug lineinfo generate-line-info dopt Xptxas ptxas-options"
    " maxrregcount ftz prec-sqrt prec-div use_fast_math extra-device-vectorization"
    " modify-stack-limit dlto dlink-time-opt builtin-move-forward builtin-initializer-list w"
    " disable-warnings restrict default-device device-as-default-execution-space device-int128"
    " device-float128 opt-info optimization-info err-no display-error-number no-err-no"
    " no-display-error-number diag-error diag-suppress diag-warn brief-diag brief-diagnostics"
    " split-compile minimal Ofc Ofast-compile pch no-cache no-source-include time warning-as-error"
    " Werror ";

const char *mf_cpu_toolkit(void)
{
    const char *home = getenv("CUDA_HOME");
    return home && *home ? home : MF_CUDA_HOME;
}

static bool is_dropped(const char *name, size_t size)
{
    for (const char *at = dropped; (at = memmem(at + 1, strlen(at + 1), name, size));) {
        if (at[-1] == ' ' && at[size] == ' ')
            return true;
    }
    return false;
}

static void add_pair(mf_text *command, const char *flag, const char *value)
{
    mf_cpu_add_word(command, flag, "");
    mf_cpu_add_word(command, value, "");
}

/* A blank line follows, so that a value which ends in a backslash cannot continue on the next. */
static void add_define(mf_text *macros, const char *define)
{
    size_t size = strcspn(define, "=\n");
    const char *value = define[size] == '=' ? define + size + 1 : "1";
    mf_text_format(macros, "#define %.*s %.*s\n\n", (int)size, define, (int)strcspn(value, "\n"),
                   value);
}

/* The value of `flag` if it is the option with that short or long name, else NULL. A one-letter
 * option needs nothing before its value. */
static const char *value_of(const char *flag, const char *brief, const char *full)
{
    const char *name = strstr(flag, full) == flag ? full : brief;
    if (strstr(flag, name) != flag)
        return NULL;
    const char *rest = flag + strlen(name);
    const char *value = rest + strspn(rest, "= ");
    return *value && (value != rest || strlen(name) == 2) ? value : NULL;
}

static mf_status drop_flag(const char *flag)
{
    const char *name = flag + strspn(flag, "-");
    size_t size = strcspn(name, "= ");
    if (name == flag || size == 0 || !is_dropped(name, size))
        return mf_fail(MF_COMPILE_ERROR, "unrecognized option %s", flag);
    return MF_OK;
}

static mf_status add_flag(mf_text *command, mf_text *macros, const char *flag)
{
    const char *value;
    if ((value = value_of(flag, "-D", "--define-macro")))
        add_define(macros, value);
    else if ((value = value_of(flag, "-U", "--undefine-macro")))
        mf_text_format(macros, "#undef %.*s\n\n", (int)strcspn(value, "\n"), value);
    else if ((value = value_of(flag, "-I", "--include-path")))
        add_pair(command, "-I", value);
    else if ((value = value_of(flag, "-include", "--pre-include")))
        add_pair(command, "-include", value);
    else if ((value = value_of(flag, "-fmad", "--fmad")))
        mf_cpu_add_word(command, "-ffp-contract=", strcmp(value, "false") == 0 ? "off" : "fast");
    else if ((value = value_of(flag, "-std", "--std"))) /* the prelude needs C++17 at least */
        mf_cpu_add_word(command, "-std=", strstr(value, "c++2") == value ? value : "c++17");
    else
        return drop_flag(flag);
    return MF_OK;
}

static void add_source_folder(mf_text *command, const char *path)
{
    const char *slash = strrchr(path, '/');
    mf_cpu_add_words(command, "-iquote");
    mf_text_format(command, "%.*s", slash ? (int)(slash - path) + 1 : 0, path);
    mf_cpu_add_word(command, ".", "");
}

mf_status mf_cpu_add_options(mf_text *command, mf_text *macros, const mf_source *source)
{
    if (source->path)
        add_source_folder(command, source->path);
    for (const char *const *define = source->defines; *define; define++)
        add_define(macros, *define);
    for (const char *const *folder = source->include_dirs; *folder; folder++)
        add_pair(command, "-I", *folder);
    for (const char *const *flag = source->flags; *flag; flag++)
        MF_TRY(add_flag(command, macros, *flag));
    return MF_OK;
}
