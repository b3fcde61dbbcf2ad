/* From source to a shared object. CUDA C is compiled as C++ after kernels/cpu/prelude.h, and what
 * else must be known about it is read from the object file, never from the source:
 *
 * - To list kernels, __global__ gives a function an alignment that nothing else has.
 * - __shared__ is thread_local, so an `extern __shared__` array is an undefined thread-local
 *   symbol. All of those are then defined as names of one buffer.
 * - Its relocations tell which kernel uses which variable. So the result for CUDA C is the shared
 *   object, then the object file, then the size of that as a uint64_t. Generated code has no
 *   variables, and a size of 0. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "../../kernels/cpu/abi.h"
#include "base/embedded.h"
#include "base/hash.h"
#include "cpu/build_directory.h"
#include "cpu/cpu.h"
#include "cpu/instructions.h"
#include "cpu/machine.h"
#include "cpu/object.h"
#include "cpu/options.h"

#define LISTING_ALIGNMENT 4096
#define QUOTED(value) #value
#define DIGITS(value) QUOTED(value)

#define COMMON_FLAGS                                                                               \
    "-std=c++17 -fno-math-errno -fPIC -fno-exceptions -fno-rtti -pipe -w "                         \
    "-fdiagnostics-color=never "
#define GENERATED_FLAGS                                                                            \
    COMMON_FLAGS "-DMF_CPU -O3 -ffp-contract=off -fno-trapping-math -fopenmp-simd "

/* CUDA C casts pointers freely. The two checks turn what a GPU survives, and the host would not,
 * into device errors. */
#define CUDA_FLAGS                                                                                 \
    COMMON_FLAGS "-c -x c++ -fvisibility=hidden -ffp-contract=fast -fno-strict-aliasing "          \
                 "-fno-threadsafe-statics -fno-stack-protector -U_FORTIFY_SOURCE -Wno-narrowing "  \
                 "-ftls-model=local-dynamic -ffunction-sections -fdata-sections "
#define KERNEL_FLAGS "-O3 -fsanitize=integer-divide-by-zero,return -fno-sanitize-recover=all "
#define LISTING_FLAGS "-O0 -DMF_LISTING_ALIGNMENT=" DIGITS(LISTING_ALIGNMENT) " "

/* Without it, GCC calls an initialiser that does not exist for `extern __shared__` in a template.
 */
#define GCC_FLAG "-fno-extern-tls-init"

/* Device code needs no C++ library, and linking is quicker without it. */
#define LINK_FLAGS "-shared -nodefaultlibs -Wl,-z,defs,-z,noexecstack,--gc-sections -lm -lgcc -lc "

/* The prelude has all that these declare. */
static const char *const empty_headers[] = {"builtin_types.h",
                                            "common_functions.h",
                                            "cuda.h",
                                            "cuda_runtime_api.h",
                                            "device_atomic_functions.h",
                                            "device_types.h",
                                            "device_functions.h",
                                            "driver_types.h",
                                            "device_launch_parameters.h",
                                            "host_defines.h",
                                            "math_functions.h",
                                            "vector_functions.h",
                                            "vector_types.h"};

static bool is_prelude(const mf_embedded *file)
{
    return strstr(file->path, "kernels/cpu/") == file->path ||
           strcmp(file->path, "kernels/signature.cuh") == 0 ||
           strcmp(file->path, "kernels/nvrtc/limits.h") == 0 ||
           strcmp(file->path, "kernels/nvrtc/math.h") == 0;
}

static void identify_file(mf_text *out, const char *path)
{
    struct stat facts;
    if (stat(path, &facts) == 0)
        mf_text_format(out, "%s %jd %jd.%ld\n", path, (intmax_t)facts.st_size,
                       (intmax_t)facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec);
}

static uint64_t hash_prelude(void)
{
    static atomic_uint_fast64_t known;
    uint64_t hash = known;
    if (hash)
        return hash;
    for (const mf_embedded *file = mf_embedded_files; file->path; file++) {
        if (is_prelude(file))
            hash = mf_hash_bytes(hash, file->text, file->size);
    }
    known = hash;
    return hash;
}

mf_status mf_cpu_identify(mf_device *device, mf_text *out)
{
    (void)device;
    mf_text compiler = {0};
    mf_text header = {0};
    mf_text_format(&header, "%s/include/cuda.h", mf_cpu_toolkit());
    mf_status status = mf_text_status(&header);
    if (status == MF_OK)
        status = mf_cpu_find_compiler(&compiler);
    if (status == MF_OK) {
        mf_text_format(out, "cpu " MF_VERSION " %" PRIx64 " %" PRIx64 "\n", mf_cpu_features(),
                       hash_prelude());
        mf_text_put(out, GENERATED_FLAGS CUDA_FLAGS KERNEL_FLAGS LINK_FLAGS "\n");
        for (size_t at = 0; at < compiler.count; at += strlen(compiler.items + at) + 1)
            mf_text_format(out, "%s\n", compiler.items + at);
        identify_file(out, compiler.items);
        identify_file(out, header.items);
        status = mf_text_status(out);
    }
    mf_text_free(&compiler);
    mf_text_free(&header);
    return status;
}

/* Frees the text. */
static mf_status write_text(const mf_cpu_build_directory *directory, const char *name,
                            mf_text *text)
{
    mf_status status = mf_text_status(text);
    if (status == MF_OK)
        status = mf_cpu_build_directory_write(directory, name, text->items, text->count);
    mf_text_free(text);
    return status;
}

/* Code is for this processor, unless the compiler's command names another. */
static void add_architecture(mf_text *arguments, const mf_cpu_build_directory *directory)
{
    if (!memmem(directory->compiler.items, directory->compiler.count, "-march=", strlen("-march=")))
        mf_cpu_add_words(arguments, "-march=native");
}

/* Frees the arguments, and appends the product to `out`. */
static mf_status make(const mf_cpu_build_directory *directory, mf_text *arguments,
                      const char *product, mf_text *out)
{
    mf_status status = mf_cpu_build_directory_run(directory, arguments, product);
    mf_text_free(arguments);
    return status == MF_OK ? mf_cpu_build_directory_read(directory, product, out) : status;
}

static mf_status write_prelude(const mf_cpu_build_directory *directory)
{
    for (const mf_embedded *file = mf_embedded_files; file->path; file++) {
        if (is_prelude(file))
            MF_TRY(mf_cpu_build_directory_write(directory, file->path, file->text, file->size));
    }
    for (size_t i = 0; i < MF_COUNT_OF(empty_headers); i++) {
        char name[128];
        snprintf(name, sizeof name, "kernels/cpu/include/%s", empty_headers[i]);
        MF_TRY(mf_cpu_build_directory_write(directory, name, "", 0));
    }
    return MF_OK;
}

static void put_literal(mf_text *text, const char *string)
{
    mf_text_put(text, "\"");
    for (const unsigned char *at = (const unsigned char *)string; *at; at++)
        mf_text_format(text, *at < ' ' || strchr("\"\\?", *at) ? "\\%03o" : "%c", *at);
    mf_text_put(text, "\"");
}

static void put_kernel_table(mf_text *text, const char *const *kernels)
{
    mf_text_put(text, "\n\n#line 1 \"the kernel's name\"\nMF_CPU_KERNELS = {");
    for (; *kernels; kernels++) {
        mf_text_put(text, "MF_CPU_KERNEL(");
        put_literal(text, *kernels);
        mf_text_format(text, ", %s), ", *kernels);
    }
    mf_text_put(text, "{}};\n");
}

static mf_status write_source(const mf_cpu_build_directory *directory, const mf_source *source,
                              bool listing)
{
    mf_text text = {0};
    if (source->path) {
        mf_text_put(&text, "#line 1 ");
        put_literal(&text, source->path);
        mf_text_put(&text, "\n");
    }
    mf_text_put(&text, source->text);
    if (!listing) {
        put_kernel_table(&text, source->kernels);
        mf_cpu_write_instructions(&text);
    }
    return write_text(directory, "kernel.cu", &text);
}

/* The source's macros are defined after the prelude, since a macro named T, say, would break it. */
static void add_includes(mf_text *arguments, const mf_cpu_build_directory *directory)
{
    mf_cpu_add_words(arguments, "-include");
    mf_cpu_add_file(arguments, directory, "kernels/cpu/prelude.h");
    mf_cpu_add_words(arguments, "-include");
    mf_cpu_add_file(arguments, directory, "kernels/cpu/macros.h");
    mf_cpu_add_words(arguments, "-I");
    mf_cpu_add_file(arguments, directory, "kernels/cpu/include");
    mf_cpu_add_words(arguments, "-idirafter");
    mf_cpu_add_word(arguments, mf_cpu_toolkit(), "/include");
    mf_cpu_add_words(arguments, "-idirafter");
    mf_cpu_add_word(arguments, mf_cpu_toolkit(), "/include/cccl");
}

static mf_status apply_options(const mf_cpu_build_directory *directory, const mf_source *source,
                               mf_text *arguments)
{
    mf_text macros = {0};
    mf_status status = mf_cpu_add_options(arguments, &macros, source);
    mf_text_put(&macros, "#include \"assertion.h\"\n");
    if (status == MF_OK)
        return write_text(directory, "kernels/cpu/macros.h", &macros);
    mf_text_free(&macros);
    return status;
}

static mf_status run_compiler(const mf_cpu_build_directory *directory, const mf_source *source,
                              const char *stage_flags, const char *own_flags, mf_text *object)
{
    mf_text arguments = {0};
    add_architecture(&arguments, directory);
    mf_cpu_add_words(&arguments, CUDA_FLAGS);
    mf_cpu_add_words(&arguments, stage_flags);
    mf_cpu_add_words(&arguments, own_flags);
    add_includes(&arguments, directory);
    mf_status status = apply_options(directory, source, &arguments);
    if (status != MF_OK) {
        mf_text_free(&arguments);
        return status;
    }
    mf_cpu_add_file(&arguments, directory, "kernel.cu");
    return make(directory, &arguments, "kernel.o", object);
}

/* Tries GCC's flag first. A compiler's name does not tell whether it is GCC, but any other refuses
 * the flag at once. */
static mf_status make_object(const mf_cpu_build_directory *directory, const mf_source *source,
                             bool listing, mf_text *object)
{
    const char *stage_flags = listing ? LISTING_FLAGS : KERNEL_FLAGS;
    MF_TRY(write_prelude(directory));
    MF_TRY(write_source(directory, source, listing));
    mf_status status = run_compiler(directory, source, stage_flags, GCC_FLAG, object);
    if (status == MF_COMPILE_ERROR && strstr(mf_last_error(), GCC_FLAG))
        status = run_compiler(directory, source, stage_flags, "", object);
    return status;
}

static mf_status write_shared_memory(const mf_cpu_build_directory *directory,
                                     const mf_text *symbols)
{
    mf_text text = {0};
    mf_text_put(&text, ".section .tbss, \"awT\", %nobits\n.balign 1024\n");
    for (const char *at = symbols->items; *at; at = strchr(at, '\n') + 1) {
        int size = (int)strcspn(at, "\n");
        mf_text_format(&text, ".globl %.*s\n.hidden %.*s\n%.*s:\n", size, at, size, at, size, at);
    }
    mf_text_format(&text, ".zero %d\n", MF_CPU_MAX_SHARED_BYTES);
    return write_text(directory, "shared.s", &text);
}

/* A variable that no kernel uses is kept too, since it can still be taken as data. */
static void keep_variables(mf_text *arguments, char *variables)
{
    while (variables && *variables)
        mf_cpu_add_word(arguments, "-Wl,-u,", strsep(&variables, "\n"));
}

static mf_status link_object(const mf_cpu_build_directory *directory, const mf_text *shared,
                             mf_text *variables, mf_text *out)
{
    mf_text arguments = {0};
    if (shared->count) {
        MF_TRY(write_shared_memory(directory, shared));
        mf_cpu_add_file(&arguments, directory, "shared.s");
    }
    mf_cpu_add_file(&arguments, directory, "kernel.o");
    mf_cpu_add_words(&arguments, LINK_FLAGS);
    keep_variables(&arguments, variables->items);
    return make(directory, &arguments, "kernel.so", out);
}

static mf_status append_object(const mf_text *object, mf_text *out)
{
    uint64_t size = object->count;
    mf_text_append(out, mf_text_string(object), size);
    mf_text_append(out, &size, sizeof size);
    return mf_text_status(out);
}

static mf_status compile_cuda(const mf_cpu_build_directory *directory, const mf_source *source,
                              mf_text *out)
{
    mf_text object = {0};
    mf_text shared = {0};
    mf_text variables = {0};
    mf_status status = make_object(directory, source, false, &object);
    if (status == MF_OK)
        status = mf_cpu_undefined_thread_locals(&object, &shared);
    if (status == MF_OK)
        status = mf_cpu_global_variables(&object, &variables);
    if (status == MF_OK)
        status = link_object(directory, &shared, &variables, out);
    if (status == MF_OK)
        status = append_object(&object, out);
    mf_text_free(&variables);
    mf_text_free(&shared);
    mf_text_free(&object);
    return status;
}

static mf_status compile_generated(const mf_cpu_build_directory *directory, const mf_source *source,
                                   mf_text *out)
{
    if (strncmp(source->text, MF_EMULATED_MARK, strlen(MF_EMULATED_MARK)) == 0) {
        mf_source emulated = *source;
        emulated.flags = (const char *const[]){"--fmad=false", NULL};
        return compile_cuda(directory, &emulated, out);
    }
    mf_text text = {0};
    mf_text_put(&text, source->text);
    mf_cpu_write_instructions(&text);
    MF_TRY(write_text(directory, "generated.cc", &text));
    mf_text arguments = {0};
    add_architecture(&arguments, directory);
    mf_cpu_add_file(&arguments, directory, "generated.cc");
    mf_cpu_add_words(&arguments, GENERATED_FLAGS LINK_FLAGS);
    MF_TRY(make(directory, &arguments, "kernel.so", out));
    return append_object(&(mf_text){0}, out);
}

mf_status mf_cpu_compile(mf_device *device, const mf_source *source, mf_text *out)
{
    (void)device;
    mf_cpu_build_directory directory = {0};
    mf_status status = mf_cpu_build_directory_open(&directory);
    if (status == MF_OK)
        status = (source->generated ? compile_generated : compile_cuda)(&directory, source, out);
    mf_cpu_build_directory_close(&directory);
    return status;
}

mf_status mf_cpu_list_kernels(mf_device *device, const mf_source *source, mf_text *out)
{
    (void)device;
    mf_cpu_build_directory directory = {0};
    mf_text object = {0};
    mf_status status = mf_cpu_build_directory_open(&directory);
    if (status == MF_OK)
        status = make_object(&directory, source, true, &object);
    if (status == MF_OK)
        status = mf_cpu_aligned_functions(&object, LISTING_ALIGNMENT, out);
    mf_text_free(&object);
    mf_cpu_build_directory_close(&directory);
    return status;
}
