/* Compiles with NVRTC. The result is a line for each kernel, then a zero byte, then a cubin (or
 * PTX, for a GPU that is newer than NVRTC). A line holds the kernel's symbol and its signature's
 * codes. If the source has variables, the lines are followed by a form feed and the PTX, which
 * tells who uses them.
 *
 * The codes come from the compiler: we ask for the address of a variable template instantiated on
 * mf_codes<...>, and they appear in its mangled name as "Ly<number>E". */
#include <stdio.h>

#include "base/interrupt.h"
#include "cuda/preludes.h"
#include "cuda/ptx.h"
#include "cuda/stand_ins.h"
#include "cuda/table.h"
#include "cuda/toolkit.h"

#define SIGNATURE_HEADER "kernels/signature.cuh"
#define PRELUDE_HEADER "prelude.h"

enum {
    QUICK_VERSION = 13000, /* from which generated source takes the options that save time */
    REVISION = 2 /* of the options and the format below; a change must miss the disk cache */
};

typedef MF_ARRAY(const char *) string_list;

typedef struct job {
    const mf_source *source;
    nvrtcProgram program;
    bool wants_ptx;
    mf_prelude_use prelude;
    char stand_ins[PATH_MAX]; /* their folder; if empty they are given from memory */
} job;

static mf_status check(nvrtcResult result)
{
    if (result == NVRTC_SUCCESS)
        return MF_OK;
    return mf_fail(result == NVRTC_ERROR_OUT_OF_MEMORY ? MF_OUT_OF_MEMORY : MF_COMPILE_ERROR, "%s",
                   mf_nvrtc.GetErrorString(result));
}

/* The name under which NVRTC is given an embedded file, or NULL if it is not. */
static const char *header_name(const job *job, const mf_embedded *file)
{
    if (mf_stand_in_name(file))
        return job->stand_ins[0] ? NULL : mf_stand_in_name(file);
    bool at_top = strrchr(file->path, '/') == file->path + strlen("kernels");
    return strncmp(file->path, "kernels/", strlen("kernels/")) == 0 && at_top ? file->path : NULL;
}

mf_status mf_cuda_identify(mf_device *device, mf_text *out)
{
    const mf_toolkit *toolkit;
    MF_TRY(mf_toolkit_find(&toolkit));
    mf_text_format(out, "revision %d\nnvrtc %s %lld %lld\nheaders %s\nsm_%u\n", REVISION,
                   toolkit->library, toolkit->size, toolkit->modified, toolkit->headers,
                   device->info.capability);
    return mf_text_status(out);
}

/* Adds the constants that nvcc predefines. The source's macros are defined after our headers, since
 * one such as T=float would break them. */
static mf_status write_text(const job *job, mf_text *text)
{
    const mf_source *source = job->source;
    if (job->prelude.text) {
        mf_text_format(text, "#include \"" PRELUDE_HEADER "\"\n%s\n",
                       source->text + strlen(job->prelude.text));
        return mf_text_status(text);
    }
    if (!source->generated)
        mf_text_put(text, "#include <" SIGNATURE_HEADER ">\n"
                          "#include <cmath>\n#include <limits.h>\n#include <stddef.h>\n"
                          "template <class> __device__ char mf_probe;\n");
    for (const char *const *define = source->defines; *define; define++) {
        int length = (int)strcspn(*define, "=");
        mf_text_format(text, "#define %.*s %s\n", length, *define,
                       (*define)[length] ? *define + length + 1 : "1");
    }
    if (!source->generated)
        mf_text_put(text, "#include <assert.h>\n");
    mf_text_format(text, "#line 1\n%s\n", source->text);
    return mf_text_status(text);
}

static mf_status list_headers(const job *job, string_list *names, string_list *texts)
{
    if (job->prelude.text) {
        MF_TRY(MF_PUSH(*names, PRELUDE_HEADER));
        return MF_PUSH(*texts, job->prelude.text);
    }
    for (const mf_embedded *file = mf_embedded_files; file->path; file++) {
        if (header_name(job, file)) {
            MF_TRY(MF_PUSH(*names, header_name(job, file)));
            MF_TRY(MF_PUSH(*texts, file->text));
        }
    }
    return MF_OK;
}

static mf_status create_program(job *job)
{
    mf_text text = {0};
    string_list names = {0};
    string_list texts = {0};
    mf_status status = write_text(job, &text);
    if (status == MF_OK)
        status = list_headers(job, &names, &texts);
    if (status == MF_OK)
        status = check(mf_nvrtc.CreateProgram(&job->program, text.items,
                                              job->source->path ? job->source->path : "source",
                                              (int)names.count, texts.items, names.items));
    mf_text_free(&text);
    free((void *)names.items);
    free((void *)texts.items);
    return status;
}

/* The newest, or the oldest, architecture that NVRTC knows and the device can run. */
static mf_status choose_architecture(const mf_device *device, bool oldest, int *chosen)
{
    int count = 0;
    int *known;
    MF_TRY(check(mf_nvrtc.GetNumSupportedArchs(&count)));
    MF_TRY(MF_NEW(known, (size_t)count));
    mf_status status = check(mf_nvrtc.GetSupportedArchs(known));
    *chosen = 0;
    for (int i = 0; i < count; i++) {
        bool better = !*chosen || (oldest ? known[i] < *chosen : known[i] > *chosen);
        if (better && known[i] >= MF_LEAST_CAPABILITY && known[i] <= (int)device->info.capability)
            *chosen = known[i];
    }
    free(known);
    if (status == MF_OK && *chosen == 0)
        return mf_fail(MF_UNSUPPORTED, "this NVRTC is too new for %s (compute capability %u.%u)",
                       device->info.model, device->info.capability / 10,
                       device->info.capability % 10);
    return status;
}

static bool has_flag(const mf_source *source, const char *short_name, const char *long_name)
{
    for (const char *const *flag = source->flags; *flag; flag++) {
        if (strncmp(*flag, short_name, strlen(short_name)) == 0 ||
            strncmp(*flag, long_name, strlen(long_name)) == 0)
            return true;
    }
    return false;
}

/* Raises an older -std to C++17, which our headers need and older CUDA C compiles under. */
static const char *modernise(const char *flag)
{
    const char *standard = strstr(flag, "-std=c++");
    return standard && standard[strlen("-std=c++")] != '2' ? "-std=c++17" : flag;
}

static void add_option(mf_text *options, const char *start, const char *middle, const char *end)
{
    mf_text_format(options, "%s%s%s%c", start, middle, end, '\0');
}

/* Each option ends with a zero byte. */
static mf_status write_options(const mf_device *device, const job *job, mf_text *options)
{
    const mf_source *source = job->source;
    const mf_toolkit *toolkit;
    int architecture;
    MF_TRY(mf_toolkit_find(&toolkit));
    MF_TRY(choose_architecture(device, source->form == MF_OLDEST_PTX, &architecture));
    bool native = !job->wants_ptx && architecture == (int)device->info.capability;
    if (!has_flag(source, "-arch", "--gpu-architecture"))
        mf_text_format(options, "-arch=%s_%d%c", native ? "sm" : "compute", architecture, '\0');
    if (!has_flag(source, "-std", "--std"))
        add_option(options, "-std=c++17", "", "");
    if (!has_flag(source, "-default-device", "--device-as-default-execution-space"))
        add_option(options, "-default-device", "", "");
    /* Warnings are turned off: they would show only in a failure's message, and crowd out the
     * errors. */
    if (!has_flag(source, "-Werror", "--warning-as-error"))
        add_option(options, "-w", "", "");
    if (source->generated)
        add_option(options, "--fmad=false", "", "");
    /* Generated code needs none of the declarations that --minimal leaves out, and is kept in our
     * own cache. Under 12.4 the one option changes the code, and the other is unknown. */
    if (source->generated && toolkit->version >= QUICK_VERSION) {
        add_option(options, "--minimal", "", "");
        add_option(options, "--no-cache", "", "");
    }
    if (job->prelude.text)
        add_option(options, job->prelude.option, "", "");
    for (const char *const *folder = source->include_dirs; *folder; folder++)
        add_option(options, "--include-path=", *folder, "");
    if (job->stand_ins[0])
        add_option(options, "--include-path=", job->stand_ins, "");
    if (toolkit->headers[0]) {
        add_option(options, "--include-path=", toolkit->headers, "");
        add_option(options, "--include-path=", toolkit->cccl, "");
    }
    for (const char *const *flag = source->flags; *flag; flag++)
        add_option(options, modernise(*flag), "", "");
    return mf_text_status(options);
}

/* Appends what a pair of NVRTC's functions gives. */
static mf_status fetch(const job *job, nvrtcResult (*get_size)(nvrtcProgram, size_t *),
                       nvrtcResult (*get)(nvrtcProgram, char *), mf_text *out)
{
    size_t size = 0;
    MF_TRY(check(get_size(job->program, &size)));
    char *bytes;
    MF_TRY(MF_NEW(bytes, size + 1));
    mf_status status = size ? check(get(job->program, bytes)) : MF_OK;
    mf_text_append(out, bytes, size);
    free(bytes);
    return status == MF_OK ? mf_text_status(out) : status;
}

static mf_status report(const job *job, nvrtcResult result)
{
    mf_text log = {0};
    mf_status status = fetch(job, mf_nvrtc.GetProgramLogSize, mf_nvrtc.GetProgramLog, &log);
    if (status == MF_OK) {
        int length = (int)strlen(log.items);
        while (length && log.items[length - 1] == '\n')
            length--;
        status = check(result);
        if (length)
            mf_set_error("%.*s", length, log.items);
    }
    mf_text_free(&log);
    return status;
}

static int cancels(void *payload, void *reserved)
{
    (void)payload;
    (void)reserved;
    return mf_interrupted();
}

static mf_status run(const mf_device *device, const job *job)
{
    mf_text options = {0};
    string_list list = {0};
    mf_status status = write_options(device, job, &options);
    for (size_t at = 0; status == MF_OK && at < options.count; at += strlen(options.items + at) + 1)
        status = MF_PUSH(list, options.items + at);
    if (status == MF_OK && mf_interruptible() && mf_nvrtc.SetFlowCallback)
        status = check(mf_nvrtc.SetFlowCallback(job->program, cancels, NULL));
    if (status == MF_OK) {
        nvrtcResult result = mf_nvrtc.CompileProgram(job->program, (int)list.count, list.items);
        status = result == NVRTC_SUCCESS ? MF_OK : report(job, result);
    }
    mf_text_free(&options);
    free((void *)list.items);
    return status;
}

/* Before compiling, with `lowered` NULL, registers an expression; afterwards gives its symbol. */
static mf_status name(const job *job, const char *kernel, bool probe, const char **lowered)
{
    mf_text expression = {0};
    mf_text_format(&expression, probe ? "&mf_probe<mf_signature_of<decltype(&%s)>>" : "&%s",
                   kernel);
    mf_status status = mf_text_status(&expression);
    if (status == MF_OK)
        status = check(lowered ? mf_nvrtc.GetLoweredName(job->program, expression.items, lowered)
                               : mf_nvrtc.AddNameExpression(job->program, expression.items));
    mf_text_free(&expression);
    return status;
}

static mf_status write_kernel_line(const job *job, const char *kernel, mf_text *out)
{
    const char *symbol = NULL;
    const char *probe = NULL;
    MF_TRY(name(job, kernel, false, &symbol));
    MF_TRY(name(job, kernel, true, &probe));
    mf_text_put(out, symbol);
    for (const char *code = strstr(probe, "Ly"); code; code = strstr(code + 2, "Ly"))
        mf_text_format(out, " %.*s", (int)strspn(code + 2, "0123456789"), code + 2);
    mf_text_put(out, "\n");
    return MF_OK;
}

static mf_status write_ptx_with_variables(const job *job, mf_text *out)
{
    mf_text ptx = {0};
    mf_symbols symbols = {0};
    mf_status status = fetch(job, mf_nvrtc.GetPTXSize, mf_nvrtc.GetPTX, &ptx);
    if (status == MF_OK)
        status = mf_ptx_symbols(mf_text_string(&ptx), &symbols);
    bool has_variables = false;
    for (size_t i = 0; i < symbols.count; i++)
        has_variables |= symbols.items[i].kind != MF_SYMBOL_CODE;
    if (has_variables)
        mf_text_format(out, "\f%s", ptx.items);
    mf_symbols_free(&symbols);
    mf_text_free(&ptx);
    return status;
}

static mf_status build(const mf_device *device, job *job, mf_text *out)
{
    static const char *const none[] = {NULL};
    const char *const *kernels = job->source->generated ? none : job->source->kernels;
    for (const char *const *kernel = kernels; *kernel; kernel++) {
        MF_TRY(name(job, *kernel, false, NULL));
        MF_TRY(name(job, *kernel, true, NULL));
    }
    MF_TRY(run(device, job));
    for (const char *const *kernel = kernels; *kernel; kernel++)
        MF_TRY(write_kernel_line(job, *kernel, out));
    if (job->source->generated)
        mf_text_put(out, MF_GENERATED_NAME "\n");
    else
        MF_TRY(write_ptx_with_variables(job, out));
    mf_text_append(out, "", 1);
    MF_TRY(mf_text_status(out));
    size_t code_start = out->count;
    MF_TRY(fetch(job, mf_nvrtc.GetCUBINSize, mf_nvrtc.GetCUBIN, out));
    if (out->count == code_start)
        MF_TRY(fetch(job, mf_nvrtc.GetPTXSize, mf_nvrtc.GetPTX, out));
    return MF_OK;
}

static mf_status list_entries(const mf_device *device, job *job, mf_text *out)
{
    static const char marker[] = ".entry ";
    mf_text ptx = {0};
    MF_TRY(run(device, job));
    mf_status status = fetch(job, mf_nvrtc.GetPTXSize, mf_nvrtc.GetPTX, &ptx);
    for (const char *at = mf_text_string(&ptx); status == MF_OK && (at = strstr(at, marker));) {
        at += strlen(marker);
        mf_text_format(out, "%.*s\n", (int)strcspn(at, "( \n"), at);
    }
    mf_text_free(&ptx);
    return status == MF_OK ? mf_text_status(out) : status;
}

static mf_status with_program(const mf_device *device, job *job, mf_text *out,
                              mf_status (*use)(const mf_device *, struct job *, mf_text *))
{
    MF_TRY(mf_nvrtc_open());
    if (!job->source->generated)
        mf_stand_ins_write(job->stand_ins);
    mf_status status = create_program(job);
    if (status == MF_OK) {
        status = use(device, job, out);
        mf_nvrtc.DestroyProgram(&job->program);
    }
    mf_stand_ins_remove(job->stand_ins);
    return status;
}

mf_status mf_cuda_list_kernels(mf_device *device, const mf_source *source, mf_text *out)
{
    return with_program(device, &(job){.source = source, .wants_ptx = true}, out, list_entries);
}

mf_status mf_cuda_compile(mf_device *device, const mf_source *source, mf_text *out)
{
    const mf_toolkit *toolkit;
    MF_TRY(mf_toolkit_find(&toolkit));
    job job = {.source = source, .wants_ptx = source->form != 0};
    const char *end =
        source->generated && !job.wants_ptx ? strstr(source->text, MF_END_OF_PRELUDE) : NULL;
    if (end && toolkit->version >= QUICK_VERSION)
        mf_prelude_begin(source->text, (size_t)(end - source->text), device->info.capability,
                         &job.prelude);
    mf_status status = with_program(device, &job, out, build);
    mf_prelude_end(&job.prelude, status == MF_OK);
    /* The header's file may be at fault, as on a full disk. */
    if (status == MF_COMPILE_ERROR && job.prelude.text && !mf_interrupted())
        return with_program(device, &(struct job){.source = source}, out, build);
    return status;
}
