/* Only the name part of the Itanium C++ mangling is read; types never are. */
#include "core/device/abi.h"

#define ANONYMOUS_NAMESPACE "_GLOBAL__N"

bool mf_name_of_symbol(const char *symbol, mf_text *out)
{
    if (strncmp(symbol, "_Z", 2) != 0) {
        mf_text_put(out, symbol);
        return true;
    }
    const char *at = symbol + 2;
    bool nested = *at == 'N';
    const char *separator = "";
    at += nested;
    do {
        at += *at == 'L'; /* static */
        char *part;
        size_t length = strtoul(at, &part, 10);
        if (length == 0 || strnlen(part, length) < length)
            return false;
        if (strncmp(part, ANONYMOUS_NAMESPACE, strlen(ANONYMOUS_NAMESPACE)) != 0) {
            mf_text_format(out, "%s%.*s", separator, (int)length, part);
            separator = "::";
        }
        at = part + length;
    } while (nested && *at != 'E' && *at != 'I');
    return *at != 'I';
}

mf_parameter mf_decode_parameter(uint64_t code)
{
    unsigned kind = code & 0x7f;
    bool points = kind == MF_PARAMETER_POINTER || kind == MF_PARAMETER_CONST_POINTER;
    return (mf_parameter){.kind = kind,
                          .plain_char = code & 0x80,
                          .type = (mf_type)(code >> 8 & 0xff),
                          .alignment = code >> 16 & 0xffff,
                          .size = points ? sizeof(void *) : (uint32_t)(code >> 32),
                          .pointee_size = points ? (uint16_t)(code >> 48) : 0};
}

uint64_t mf_offset_after(uint64_t end, const mf_parameter *parameter)
{
    return mf_round_up(end, mf_max(parameter->alignment, 1));
}

void mf_lay_out(const uint64_t *codes, size_t count, mf_parameter *out)
{
    for (size_t i = 0; i < count; i++) {
        out[i] = mf_decode_parameter(codes[i]);
        out[i].offset =
            (uint32_t)mf_offset_after(i ? out[i - 1].offset + out[i - 1].size : 0, &out[i]);
    }
}
