/* Flags that change what the source means are translated. Those that only tune a GPU's code are
 * dropped, so that one script serves both back ends. No flag reaches the compiler as it is. */
#include "cpu/options.h"

#include "cpu/workshop.h"

#ifndef MF_CUDA_HOME
#define MF_CUDA_HOME "/usr/local/cuda"
#endif

static const struct {
    const char *name;
    const char *host; /* takes the flag's value */
} translated[] = {
    {"define-macro", "-D"}, {"undefine-macro", "-U"},    {"include-path", "-I"},
    {"std", "-std="},       {"pre-include", "-include"}, {"include", "-include"},
};

static const char dropped[] =
    " arch gpu-architecture dc device-c dw device-w rdc relocatable-device-code ewp"
    " extensible-whole-program G device-debug lineinfo generate-line-info dopt Xptxas ptxas-options"
    " maxrregcount ftz prec-sqrt prec-div fmad use_fast_math extra-device-vectorization"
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

static mf_status add_flag(mf_text *command, const char *flag)
{
    const char *name = flag + strspn(flag, "-");
    size_t size = strcspn(name, "= ");
    const char *value = name + size + (name[size] != '\0');
    if (name == flag + 1 && name[0] && strchr("DUI", name[0]) && name[1]) {
        add_pair(command, (char[]){'-', name[0], '\0'}, name + 1 + strspn(name + 1, "= "));
        return MF_OK;
    }
    for (size_t i = 0; name != flag && *value && i < MF_COUNT_OF(translated); i++) {
        if (strlen(translated[i].name) == size && strncmp(name, translated[i].name, size) == 0) {
            /* The prelude needs C++17, which older CUDA C is good for too. */
            if (strcmp(translated[i].name, "std") != 0 || strncmp(value, "c++2", 4) == 0)
                mf_cpu_add_word(command, translated[i].host, value);
            return MF_OK;
        }
    }
    if (name == flag || size == 0 || !is_dropped(name, size))
        return mf_fail(MF_COMPILE_ERROR, "unrecognized option %s", flag);
    if (strcmp(name, "fmad=false") == 0)
        mf_cpu_add_words(command, "-ffp-contract=off");
    return MF_OK;
}

static void add_source_folder(mf_text *command, const char *path)
{
    const char *slash = strrchr(path, '/');
    mf_cpu_add_words(command, "-iquote");
    mf_text_format(command, "%.*s", slash ? (int)(slash - path) + 1 : 0, path);
    mf_cpu_add_word(command, ".", "");
}

mf_status mf_cpu_add_options(mf_text *command, const mf_source *source)
{
    if (source->path)
        add_source_folder(command, source->path);
    for (const char *const *define = source->defines; *define; define++)
        add_pair(command, "-D", *define);
    for (const char *const *folder = source->include_dirs; *folder; folder++)
        add_pair(command, "-I", *folder);
    for (const char *const *flag = source->flags; *flag; flag++)
        MF_TRY(add_flag(command, *flag));
    return MF_OK;
}
