/* Signatures. Text is read only for compiled files, where there is no source to ask the compiler
 * about; the back end then checks the layout against the file. */
#include "core/compile/signature.h"

#include "core/compile/kernel.h"
#include "core/compile/tokens.h"
#include "core/device/abi.h"

static mf_status make_room(mf_kernel *kernel, size_t count)
{
    if (count > MF_MAX_ARGUMENTS)
        return mf_fail(MF_INVALID_VALUE, "%s has %zu parameters; the limit is %d", kernel->name,
                       count, MF_MAX_ARGUMENTS);
    return count ? MF_NEW(kernel->parameters, count) : MF_OK;
}

static mf_status append(mf_kernel *kernel, mf_parameter parameter)
{
    uint64_t offset = mf_offset_after(kernel->argument_bytes, &parameter);
    if (offset + parameter.size > MF_MAX_ARGUMENT_BYTES)
        return mf_fail(MF_INVALID_VALUE, "the parameters of %s take more than %d bytes",
                       kernel->name, MF_MAX_ARGUMENT_BYTES);
    parameter.offset = (uint32_t)offset;
    kernel->parameters[kernel->parameter_count++] = parameter;
    kernel->argument_bytes = parameter.offset + parameter.size;
    return MF_OK;
}

mf_status mf_signature_from_codes(mf_kernel *kernel, const uint64_t *codes, size_t count)
{
    MF_TRY(make_room(kernel, count));
    for (size_t i = 0; i < count; i++)
        MF_TRY(append(kernel, mf_decode_parameter(codes[i])));
    return MF_OK;
}

bool mf_signature_matches(const mf_kernel *kernel, const uint64_t *codes, size_t count)
{
    mf_parameter others[MF_MAX_ARGUMENTS];
    if (count != kernel->parameter_count)
        return false;
    mf_lay_out(codes, count, others);
    for (size_t i = 0; i < count; i++) {
        const mf_parameter *known = &kernel->parameters[i];
        if (others[i].kind != known->kind || others[i].type != known->type ||
            others[i].size != known->size || others[i].offset != known->offset)
            return false;
    }
    return true;
}

/* The words of one parameter. */
typedef struct words {
    mf_token name;        /* the first that is no keyword: the type's, or else the parameter's */
    size_t keyword_count; /* of those that make up a number's type */
    uint32_t size;        /* in bytes, as those keywords imply */
    uint32_t stars;
    bool is_float;
    bool is_signed;
    bool is_unsigned;
    bool is_const; /* since the last star */
    bool points_to_const;
} words;

static const struct {
    const char *names;
    mf_type type;
    uint32_t size;
} number_names[] = {
    {"int8_t", MF_I8, 1},
    {"uint8_t uchar bool", MF_U8, 1},
    {"half __half", MF_F16, 2},
    {"__nv_bfloat16", MF_BF16, 2},
    {"int16_t", MF_I16, 2},
    {"uint16_t ushort", MF_U16, 2},
    {"int32_t", MF_I32, 4},
    {"uint32_t uint", MF_U32, 4},
    {"int64_t ptrdiff_t intptr_t ssize_t", MF_I64, 8},
    {"uint64_t size_t uintptr_t ulong cudaTextureObject_t cudaSurfaceObject_t", MF_U64, 8},
};

static const struct {
    const char *names;
    uint32_t size;
    uint32_t alignment;
} struct_names[] = {
    {"char2 uchar2", 2, 2},
    {"half2 __half2 __nv_bfloat162 char4 uchar4 short2 ushort2", 4, 4},
    {"short4 ushort4 int2 uint2 float2 cuFloatComplex cuComplex", 8, 8},
    {"int3 uint3 float3 dim3", 12, 4},
    {"int4 uint4 float4 long2 ulong2 longlong2 ulonglong2 double2 cuDoubleComplex", 16, 16},
    {"double3", 24, 8},
    {"double4", 32, 16},
};

static mf_token next_token(const char **at)
{
    mf_token token = mf_next_token(at);
    while (mf_token_is(token, "\n"))
        token = mf_next_token(at);
    return token;
}

static void read_keyword(words *words, mf_token token)
{
    words->keyword_count++;
    words->is_float |= mf_token_is(token, "float double");
    words->is_signed |= mf_token_is(token, "signed");
    words->is_unsigned |= mf_token_is(token, "unsigned");
    if (mf_token_is(token, "char"))
        words->size = 1;
    else if (mf_token_is(token, "short"))
        words->size = 2;
    else if (mf_token_is(token, "long double"))
        words->size = 8;
}

/* Returns whether the token can be part of a parameter. */
static bool read_token(words *words, mf_token token)
{
    if (mf_token_is(token, "* [")) {
        words->stars++;
        words->points_to_const = words->is_const;
        words->is_const = false;
    } else if (mf_token_is(token, "const")) {
        words->is_const = true;
    } else if (mf_token_is(token, "char short int long signed unsigned float double")) {
        read_keyword(words, token);
    } else if (!mf_is_word_character(token.text[0])) {
        return mf_token_is(token, "] :");
    } else if (!mf_token_is(token, "volatile __restrict__ __restrict restrict __grid_constant__ "
                                   "struct enum std cuda") &&
               !words->name.length) {
        words->name = token;
    }
    return true;
}

static mf_parameter by_value(unsigned kind, mf_type type, uint32_t size, uint32_t alignment)
{
    return (mf_parameter){.kind = kind, .type = type, .size = size, .alignment = alignment};
}

/* With size 0 if the words name no type that is known. */
static mf_parameter value_of(const words *words)
{
    if (words->keyword_count) {
        uint32_t size = words->size ? words->size : 4;
        int integer = MF_I8 + 2 * __builtin_ctz(size) + words->is_unsigned;
        int real = size == 4 ? MF_F32 : MF_F64;
        return by_value(MF_PARAMETER_NUMBER, words->is_float ? real : integer, size, size);
    }
    bool is_bool = mf_token_is(words->name, "bool");
    for (size_t i = 0; i < MF_COUNT_OF(number_names); i++) {
        if (mf_token_is(words->name, number_names[i].names))
            return by_value(is_bool ? MF_PARAMETER_BOOL : MF_PARAMETER_NUMBER, number_names[i].type,
                            number_names[i].size, number_names[i].size);
    }
    for (size_t i = 0; i < MF_COUNT_OF(struct_names); i++) {
        if (mf_token_is(words->name, struct_names[i].names))
            return by_value(MF_PARAMETER_STRUCT, MF_TOKEN, struct_names[i].size,
                            struct_names[i].alignment);
    }
    return by_value(MF_PARAMETER_STRUCT, MF_TOKEN, 0, 0);
}

static uint32_t read_size(const char **at, const char *closer)
{
    mf_token token = next_token(at);
    char *end;
    unsigned long size = strtoul(token.text, &end, 10);
    bool valid = end == *at && mf_token_is(next_token(at), closer);
    return valid ? (uint32_t)mf_min(size, MF_MAX_ARGUMENT_BYTES + 1) : 0;
}

/* Reads "size, alignment)". */
static mf_parameter read_struct(const char **at)
{
    uint32_t size = read_size(at, ",");
    uint32_t alignment = read_size(at, ")");
    bool valid = alignment && !(alignment & (alignment - 1)) && size % alignment == 0;
    return by_value(MF_PARAMETER_STRUCT, MF_TOKEN, valid ? size : 0, alignment);
}

/* Reads up to and past the next comma. The result has size 0 if it makes no sense. */
static mf_parameter read_parameter(const char **at, bool *more)
{
    const char *ahead = *at;
    mf_parameter value = {0};
    bool is_struct =
        mf_token_is(next_token(&ahead), "struct") && mf_token_is(next_token(&ahead), "(");
    if (is_struct) {
        value = read_struct(&ahead);
        *at = ahead;
    }
    words words = {0};
    mf_token token;
    while ((token = next_token(at)).length && !mf_token_is(token, ",")) {
        if (!read_token(&words, token))
            return (mf_parameter){0};
    }
    *more = token.length != 0;
    if (!is_struct)
        value = value_of(&words);
    if (!words.stars || (!value.size && !words.name.length))
        return value;
    bool is_char = words.size == 1 && !words.is_signed && !words.is_unsigned;
    return (mf_parameter){.kind = words.points_to_const ? MF_PARAMETER_CONST_POINTER
                                                        : MF_PARAMETER_POINTER,
                          .type = words.stars == 1 ? value.type : MF_TOKEN,
                          .size = sizeof(void *),
                          .alignment = sizeof(void *),
                          .pointee_size = words.stars == 1 ? (uint16_t)value.size : 0,
                          .plain_char = words.stars == 1 && is_char};
}

static bool lists_nothing(const char *at)
{
    mf_token token = next_token(&at);
    return !token.length || (mf_token_is(token, "void") && !next_token(&at).length);
}

mf_status mf_signature_from_text(mf_kernel *kernel, const char *text)
{
    if (lists_nothing(text))
        return MF_OK;
    size_t count = 0;
    const char *at = text;
    for (bool more = true; more; count++) {
        if (!read_parameter(&at, &more).size)
            return mf_fail(MF_INVALID_VALUE,
                           "parameter %zu of the signature \"%s\" is not a number, a pointer, a "
                           "vector type or struct(size, alignment)",
                           count + 1, text);
    }
    MF_TRY(make_room(kernel, count));
    for (bool more = true; more;)
        MF_TRY(append(kernel, read_parameter(&text, &more)));
    return MF_OK;
}
