#include "cpu/instructions.h"

#include "cpu/machine.h"

#define MARK "moonflow runs this on "

#if defined __x86_64__
#define ARCHITECTURE "x86-64"
#elif defined __aarch64__
#define ARCHITECTURE "aarch64"
#else
#define ARCHITECTURE "other"
#endif

/* The extensions that a compiler uses unasked: the macro that it defines, and Linux's name. */
static const char *const extensions[][2] = {
    {"__SSE3__", "pni"},
    {"__SSSE3__", "ssse3"},
    {"__SSE4_1__", "sse4_1"},
    {"__SSE4_2__", "sse4_2"},
    {"__SSE4A__", "sse4a"},
    {"__POPCNT__", "popcnt"},
    {"__LZCNT__", "abm"},
    {"__MOVBE__", "movbe"},
    {"__BMI__", "bmi1"},
    {"__BMI2__", "bmi2"},
    {"__ADX__", "adx"},
    {"__TBM__", "tbm"},
    {"__XOP__", "xop"},
    {"__F16C__", "f16c"},
    {"__FMA__", "fma"},
    {"__FMA4__", "fma4"},
    {"__GFNI__", "gfni"},
    {"__AVX__", "avx"},
    {"__AVX2__", "avx2"},
    {"__AVXVNNI__", "avx_vnni"},
    {"__AVX512F__", "avx512f"},
    {"__AVX512BW__", "avx512bw"},
    {"__AVX512CD__", "avx512cd"},
    {"__AVX512DQ__", "avx512dq"},
    {"__AVX512ER__", "avx512er"},
    {"__AVX512VL__", "avx512vl"},
    {"__AVX512BF16__", "avx512_bf16"},
    {"__AVX512BITALG__", "avx512_bitalg"},
    {"__AVX512FP16__", "avx512_fp16"},
    {"__AVX512IFMA__", "avx512ifma"},
    {"__AVX512VBMI__", "avx512vbmi"},
    {"__AVX512VBMI2__", "avx512_vbmi2"},
    {"__AVX512VNNI__", "avx512_vnni"},
    {"__AVX512VPOPCNTDQ__", "avx512_vpopcntdq"},
    {"__ARM_FEATURE_ATOMICS", "atomics"},
    {"__ARM_FEATURE_BF16_VECTOR_ARITHMETIC", "bf16"},
    {"__ARM_FEATURE_COMPLEX", "fcma"},
    {"__ARM_FEATURE_DOTPROD", "asimddp"},
    {"__ARM_FEATURE_FP16_FML", "asimdfhm"},
    {"__ARM_FEATURE_FP16_SCALAR_ARITHMETIC", "fphp"},
    {"__ARM_FEATURE_FP16_VECTOR_ARITHMETIC", "asimdhp"},
    {"__ARM_FEATURE_MATMUL_INT8", "i8mm"},
    {"__ARM_FEATURE_QRDMX", "asimdrdm"},
    {"__ARM_FEATURE_RCPC", "lrcpc"},
    {"__ARM_FEATURE_SHA3", "sha3"},
    {"__ARM_FEATURE_SVE", "sve"},
    {"__ARM_FEATURE_SVE2", "sve2"},
};

void mf_cpu_write_instructions(mf_text *source)
{
    mf_text_put(source, "\nextern \"C\" __attribute__((visibility(\"default\"))) const char "
                        "mf_cpu_instructions[] = \"" MARK ARCHITECTURE "\"\n");
    for (size_t i = 0; i < MF_COUNT_OF(extensions); i++)
        mf_text_format(source, "#ifdef %s\n\" %s\"\n#endif\n", extensions[i][0], extensions[i][1]);
    mf_text_put(source, ";\n");
}

mf_status mf_cpu_read_instructions(const char *library, size_t size, mf_text *out)
{
    const char *note = memmem(library, size, MARK, strlen(MARK));
    if (!note)
        return mf_fail(MF_COMPILE_ERROR, "the compiled code does not list its instructions");
    note += strlen(MARK);
    mf_text_append(out, note, strnlen(note, size - (size_t)(note - library)));
    return mf_text_status(out);
}

static bool has_word(const char *words, const char *word, size_t length)
{
    for (const char *at = words; *at; at += strspn(at, " ")) {
        size_t own = strcspn(at, " ");
        if (own == length && memcmp(at, word, length) == 0)
            return true;
        at += own;
    }
    return false;
}

mf_status mf_cpu_check_instructions(const char *list)
{
    size_t length = strcspn(list, " ");
    if (!has_word(ARCHITECTURE, list, length))
        return mf_fail(MF_UNSUPPORTED, "the code is for %.*s, and this CPU is " ARCHITECTURE,
                       (int)length, list);
    mf_text missing = {0};
    for (list += length; *(list += strspn(list, " ")); list += length) {
        length = strcspn(list, " ");
        if (!has_word(mf_cpu_extensions(), list, length))
            mf_text_format(&missing, " %.*s", (int)length, list);
    }
    mf_status status = mf_text_status(&missing);
    if (missing.count)
        status = mf_fail(MF_UNSUPPORTED,
                         "%s lacks instructions that the code has:%s; save it for an older CPU, "
                         "with a -march flag in CXX",
                         mf_cpu_model(), missing.items);
    mf_text_free(&missing);
    return status;
}
